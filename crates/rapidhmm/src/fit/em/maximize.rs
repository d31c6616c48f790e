//! The M-step of a whole model, and the objective that it climbs.

use crate::emission::{dirichlet_log_prior, maximize_simplex};
use crate::error::require;
use crate::transition::{Rule, with_prior};
use crate::{Domain, Model, Parameter, Result, Start, Statistics};

impl Model {
    /// The M-step: moves the parameters that are not fixed to the maximum of Q, or towards it, given the
    /// statistics that [`expect`](Self::expect) found under this model. Sums that were taken about the old
    /// parameters are rewritten about the new ones.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, Model, emission::Categorical};
    ///
    /// let mut model = Model::from_emissions(vec![Emission::new(Categorical { symbols: 2 }, 1, 1)?])?;
    /// let mut statistics = model.expect(&Data::column(&[0_u8, 1, 1, 1])?)?;
    /// model.maximize(&mut statistics)?;
    /// assert_eq!(model.emissions[0].parameters()["probabilities"], [0.25, 0.75]);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn maximize(&mut self, statistics: &mut Statistics) -> Result<()> {
        require!(
            statistics.start.len() == self.states()
                && statistics.moves.len() == self.transitions.moves().count()
                && statistics.emissions.len() == self.emissions.len(),
            "the statistics are those of another model"
        );
        if let Start::Free(startprob) = &mut self.start
            && !startprob.fixed
        {
            let counts = with_prior(startprob, &statistics.start);
            maximize_simplex(startprob.values_mut(), counts.iter().copied(), None);
        }
        let firsts = matches!(self.start, Start::Stationary).then_some(&statistics.start[..]);
        self.transitions.maximize(&statistics.moves, firsts, &mut statistics.covariates)?;
        for (emission, sums) in self.emissions.iter_mut().zip(&mut statistics.emissions) {
            emission.family().clone().maximize(emission.parameters_mut(), sums);
        }
        Ok(())
    }

    /// The term that the priors add to the log-likelihood in the objective of a fit.
    pub fn log_prior(&self) -> f64 {
        let start =
            if let Start::Free(startprob) = &self.start { dirichlet_log_prior(startprob) } else { 0.0 };
        let moves =
            if let Rule::Constant(transmat) = self.transitions.rule() { Some(transmat) } else { None };
        let emissions =
            self.emissions.iter().map(|emission| emission.family().log_prior(emission.parameters()));
        start + moves.map_or(0.0, dirichlet_log_prior) + emissions.sum::<f64>()
    }

    /// Whether a Dirichlet prior is below one. Its density then has no upper bound, and the M-step, which
    /// sets rare outcomes to zero, climbs no objective.
    pub(in crate::fit) fn has_sparse_prior(&self) -> bool {
        let below_one = |parameter: &Parameter| {
            !parameter.fixed && parameter.prior().is_some_and(|prior| prior.total.iter().any(|&x| x < 0.0))
        };
        let simplexes = self.parameters().filter(|parameter| parameter.domain() == Domain::Simplex);
        simplexes.chain(self.transitions.parameter()).any(below_one)
    }

    /// Σ γₜ: the expected number of frames in each state.
    pub(in crate::fit) fn occupancy(&self, statistics: &Statistics) -> Vec<f64> {
        let (moves, mut visits) = (self.transitions.moves(), statistics.start.clone());
        moves.iter().zip(&statistics.moves).for_each(|((_, target), count)| visits[target] += count);
        visits
    }
}
