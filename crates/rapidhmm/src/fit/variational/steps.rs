//! The E-step, the M-step and the lower bound.

use super::wishart::Wishart;
use super::{Hyperparameters, dirichlet};
use crate::error::require;
use crate::{Data, Emission, Error, Model, Prior, Result, Start, Statistics, Transitions};

/// A model, its priors and its data.
pub(super) struct VariationalFit<'a> {
    /// The user's model, with no values, floors or priors of its own.
    model: Model,
    data: &'a Data<'a>,
    pub prior: Hyperparameters,
    /// None for symbols.
    wishart: Option<Wishart>,
}

impl<'a> VariationalFit<'a> {
    pub fn new(original: &Model, data: &'a Data, prior: &Hyperparameters) -> Result<Self> {
        let (states, moves, emission) =
            (original.states(), original.transitions.moves(), &original.emissions[0]);
        let (family, wishart) = (emission.family(), Wishart::of(emission));
        require!(
            matches!(original.start, Start::Free(_))
                && original.transitions.matrix().is_some()
                && original.emissions.len() == 1
                && family.conjugate().is_some(),
            "a variational fit needs a free start, constant transitions and one categorical or Gaussian \
             emission without regressors"
        );
        require!(
            original.end.weights().is_none()
                && emission.emission_of().is_none()
                && !original.parameters().any(crate::Parameter::is_constrained),
            "a variational fit takes no end, no emission_of, and no single values that are held or shared"
        );
        let bare = Emission::of(family.clone(), states, emission.width())?;
        let mut model = Model::new(Start::free(states)?, Transitions::new(moves.clone())?, vec![bare])?;
        model.log_likelihood(data)?;
        for row in data.sequences().iter().flatten() {
            require!(
                !data.row(row).any(f64::is_nan),
                "row {row} has a missing value, which a variational fit cannot take"
            );
        }

        // The uniform distributions of a new model are the default concentrations.
        let mut uniform = model.parameters().map(|parameter| parameter.values().to_vec());
        let mut defaults = Hyperparameters::default();
        [defaults.startprob, defaults.transmat] = [(); 2].map(|()| uniform.next().unwrap_or_default());
        match &wishart {
            Some(wishart) => wishart.set_defaults(data, &mut defaults),
            None => defaults.emissionprob = uniform.next().unwrap_or_default(),
        }
        drop(uniform);
        model
            .parameters_mut()
            .zip(original.parameters())
            .for_each(|(ours, theirs)| ours.fixed = theirs.fixed);
        let problem = Self { model, data, prior: defaults, wishart };
        problem.check(prior, "prior")?;
        Ok(Self { prior: prior.or(problem.prior), ..problem })
    }

    /// Fails unless each array is empty, or of the right size and in its domain.
    pub fn check(&self, given: &Hyperparameters, role: &str) -> Result<()> {
        for ((name, values), (_, like)) in given.arrays().into_iter().zip(self.prior.arrays()) {
            let refuse = |problem: String| Err(Error::parameter(&format!("{name}_{role}"), problem));
            let least = match (name, &self.wishart) {
                ("means" | "scale", _) => f64::NEG_INFINITY,
                ("dof", Some(wishart)) => wishart.width as f64 - 1.0,
                _ => 0.0,
            };
            if values.is_empty() {
                continue;
            } else if values.len() != like.len() {
                return refuse(format!("must hold {} values, but has {}", like.len(), values.len()));
            } else if let Some(value) = values.iter().find(|value| !value.is_finite() || **value <= least) {
                return refuse(format!("must be finite and above {least}, but holds {value}"));
            } else if name == "scale" && self.model.emissions[0].parameters().list()[1].check(values).is_err()
            {
                return refuse("must be positive definite".into());
            }
        }
        Ok(())
    }

    /// The model to make guesses for: nothing is held, and the means of a given emission posterior are given.
    pub fn anchored(&self, given: &Hyperparameters) -> Model {
        let mut model = self.model.clone();
        model.parameters_mut().for_each(|parameter| parameter.fixed = false);
        let first = &mut model.parts.emissions[0].parameters_mut().list_mut()[0];
        let symbols = first.values().len() / self.model.states();
        let values = if self.wishart.is_some() {
            given.means.clone()
        } else {
            dirichlet::means(given.emissionprob.chunks(symbols))
        };
        if !values.is_empty() {
            first.values_mut().copy_from_slice(&values);
            first.given = true;
        }
        model
    }

    /// The posterior that a guess's expected counts give, where none is given.
    pub fn start(&self, guess: &Model, given: &Hyperparameters) -> Result<Hyperparameters> {
        let mut posterior = self.prior.clone();
        self.update(guess.clone(), guess.expect(self.data)?, &mut posterior)?;
        self.wishart.iter().for_each(|wishart| wishart.soften(&mut posterior));
        Ok(given.or(posterior))
    }

    /// The rows of a table with one value a move.
    fn rows<'v>(&self, values: &'v [f64]) -> impl Iterator<Item = &'v [f64]> {
        (0..self.model.states()).map(|origin| &values[self.model.transitions.moves().out_of(origin)])
    }

    fn symbols(&self) -> usize {
        (self.prior.emissionprob.len() / self.model.states()).max(1)
    }

    /// The model at the posterior's means.
    pub fn means(&self, posterior: &Hyperparameters) -> Result<Model> {
        let mut arrays = vec![
            dirichlet::means([&posterior.startprob[..]]),
            dirichlet::means(self.rows(&posterior.transmat)),
        ];
        match &self.wishart {
            Some(wishart) => arrays.extend([posterior.means.clone(), wishart.covariances(posterior)]),
            None => arrays.push(dirichlet::means(posterior.emissionprob.chunks(self.symbols()))),
        }
        let mut model = self.model.clone();
        model.parameters_mut().zip(arrays).try_for_each(|(parameter, values)| parameter.set(&values))?;
        Ok(model)
    }

    /// One E-step and one M-step. Returns the lower bound before them.
    pub fn step(&self, posterior: &mut Hyperparameters) -> Result<f64> {
        let (mut model, prior, symbols) = (self.means(posterior)?, &self.prior, self.symbols());
        let mut divergence = dirichlet::divergence([&posterior.startprob[..]], [&prior.startprob[..]])
            + dirichlet::divergence(self.rows(&posterior.transmat), self.rows(&prior.transmat));
        // exp E[ln b] is a proper density times a factor for each state.
        let log_factors = match &self.wishart {
            Some(wishart) => {
                divergence += wishart.divergence(posterior, prior);
                wishart.log_factors(posterior)
            }
            None => {
                let rows = posterior.emissionprob.chunks(symbols);
                divergence += dirichlet::divergence(rows.clone(), prior.emissionprob.chunks(symbols));
                let table = model.parts.emissions[0].parameters_mut().list_mut()[0].values_mut();
                table.chunks_mut(symbols).zip(rows).map(|(out, row)| dirichlet::factorize(row, out)).collect()
            }
        };

        // Those factors go with the moves into the state, less the largest, which every frame shares.
        let (largest, moves) =
            (log_factors.iter().copied().fold(f64::MIN, f64::max), self.model.transitions.moves());
        let weight =
            |(log, state): (f64, usize)| (log + log_factors[state] - largest).exp().max(dirichlet::LEAST);
        let start: Vec<_> = dirichlet::expected_logs(&posterior.startprob).zip(0..).map(weight).collect();
        let logs = self.rows(&posterior.transmat).flat_map(dirichlet::expected_logs);
        let weights: Vec<_> = logs.zip(moves.iter().map(|(_, target)| target)).map(weight).collect();
        let transitions = Transitions::unnormalized(moves.clone(), &weights)?;
        let weighted = Model::new(Start::unnormalized(&start)?, transitions, model.emissions.clone())?;

        let statistics = weighted.expect(self.data)?;
        let bound = statistics.log_likelihood + largest * self.data.frames() as f64 - divergence;
        self.update(model, statistics, posterior)?;
        Ok(bound)
    }

    /// Sets the posterior of each parameter that is not fixed in `model`, under whose emission the statistics
    /// were taken.
    fn update(
        &self,
        mut model: Model,
        mut statistics: Statistics,
        posterior: &mut Hyperparameters,
    ) -> Result<()> {
        let (prior, visits) = (&self.prior, model.occupancy(&statistics));
        let is_free: Vec<_> = model.parameters().map(|parameter| !parameter.fixed).collect();
        let sum = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a + b).collect();
        if is_free[0] {
            posterior.startprob = sum(&prior.startprob, &statistics.start);
        }
        if is_free[1] {
            posterior.transmat = sum(&prior.transmat, &statistics.moves);
        }

        let emission = &mut model.parts.emissions[0];
        let priors = match &self.wishart {
            Some(wishart) => wishart.as_data(prior).into(),
            None => vec![Prior { total: prior.emissionprob.clone(), weight: prior.emissionprob.clone() }],
        };
        for (parameter, prior) in emission.parameters_mut().list_mut().iter_mut().zip(priors) {
            parameter.floor.clear();
            parameter.set_prior(prior)?;
        }
        emission.family().clone().maximize(emission.parameters_mut(), &mut statistics.emissions[0]);
        let estimates = emission.parameters().list();
        match &self.wishart {
            Some(wishart) => wishart.update(estimates, &visits, prior, posterior),
            None if is_free[2] => {
                let rows = estimates[0]
                    .values()
                    .chunks(self.symbols())
                    .zip(prior.emissionprob.chunks(self.symbols()));
                let counts = rows.zip(visits).flat_map(|((shares, prior), visits)| {
                    let total = visits + prior.iter().sum::<f64>();
                    shares.iter().map(move |share| share * total)
                });
                posterior.emissionprob = counts.collect();
            }
            None => {}
        }
        Ok(())
    }
}
