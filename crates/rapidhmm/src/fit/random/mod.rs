//! The fit of a model that has random effects.
//!
//! The usual search runs with the effects held, and [`ascent`] takes its winner to a maximum of the marginal
//! likelihood. A search that pools the levels can mistake them for states, when they differ by more than the states
//! do. So one also runs at the effects that a model with a single state finds, and the better of the two fits wins.

mod ascent;
mod curvature;
mod spreads;

use self::ascent::Ascent;
use super::bounds::{REOPENED, keep_inside};
use super::dataset::has_labels;
use super::em::unless_invalid;
use super::init::rows;
use super::{Dataset, FitOptions, FitReport, Optimum, Progress, needs_a_guess, order};
use crate::error::require;
use crate::regression::NEW_LEVEL;
use crate::regression::laplace::{Blocks, Laplace, in_memory};
use crate::{Data, Emission, Error, Model, Owner, Parameter, Result};

/// Fits whose log-likelihoods differ by less than this have reached one optimum.
const SAME_OPTIMUM: f64 = 0.01;
/// The gain at which the fit of a single state is good enough for a first guess.
const ROUGH_GAIN: f64 = 0.1;
/// The most times that the levels of one start look for better modes.
const MOST_RESTARTS: usize = 12;

impl Model {
    /// [`fit`](Self::fit), by marginal likelihood.
    pub(super) fn fit_marginal(&mut self, data: &dyn Dataset, options: &FitOptions) -> Result<FitReport> {
        let blocks = Blocks::of(self, in_memory(data)?)?;
        require!(
            !self.parameters().any(Parameter::has_sparse_prior),
            "random() cannot be combined with a prior below one, which asks for exact zeros"
        );
        if let Some(spread) = self.parameters().find(|one| one.is_spread() && one.fixed && !one.given) {
            return Err(Error::parameter(spread.name(), "is held, so it must be given a value"));
        }
        let searches = self.parameters().any(|one| one.random().is_none() && needs_a_guess(one));
        let (mut runs, mut starts, mut failure) = (Vec::<Ascent>::new(), 0, None);
        let firsts = self.first_effects(blocks.data, options)?;
        for (left, mut start) in (1..=firsts.len()).rev().zip(firsts) {
            let n_init = options.n_init.map(|wanted| wanted.saturating_sub(starts).div_ceil(left).max(1));
            let share = FitOptions { n_init, ..*options };
            let search = searches.then(|| start.search_at_held_effects(data, &share, starts)).transpose()?;
            starts += search.as_ref().map_or(1, |search| search.starts);
            let agreeing = search.and_then(|search| Some(search.optima.first()?.starts)).unwrap_or(1);
            let mut reopened = start.with_random_held(true);
            reopened.reopen(data, REOPENED);
            reopened.take_random_from(&start);
            let best = runs.iter().filter(|run| !run.is_degenerate()).map(Ascent::objective).reduce(f64::max);
            let laplace = spreads::warmed_up(&blocks, reopened.calibrated(data)?, options);
            match laplace.and_then(|laplace| climb(laplace, options, best)) {
                Ok(run) => runs.push(Ascent { starts: agreeing, ..run }),
                Err(error) if super::em::is_invalid(&error) => failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        runs.sort_by(|a, b| {
            a.is_degenerate().cmp(&b.is_degenerate()).then(b.objective().total_cmp(&a.objective()))
        });
        let mut optima = optima(&runs);
        let Some(mut winner) = runs.into_iter().next() else {
            return Err(failure.expect("there is always a first start"));
        };

        let mut model = winner.laplace.model.clone();
        self.sort_states_of(&mut model, data, options, searches)?;
        if model.start.parameters() != winner.laplace.model.start.parameters()
            && model.start.parameters().len() > 1
        {
            // The first state's effects are now against another reference, which makes a slightly different model.
            winner = Ascent::run(Laplace::new(&blocks, model)?, options, None)?;
            model = winner.laplace.model.clone();
        }
        let mut inside = model.with_random_held(true);
        keep_inside(&mut inside, self, data, winner.laplace.statistics.log_likelihood)?;
        inside.take_random_from(&model);
        let Laplace { model, log_likelihood, .. } = spreads::with_zeros(Laplace::new(&blocks, inside)?)?;
        optima[0].log_likelihood = log_likelihood;
        self.take_on(model);
        Ok(FitReport { optima, ..winner.into_report(log_likelihood, starts, options) })
    }

    /// The model at each set of effects that a fit sets out from.
    fn first_effects(&self, data: &Data, options: &FitOptions) -> Result<Vec<Self>> {
        let mut terms = self.owned_parameters().filter(|(_, one)| one.random_term().is_some());
        let is_fitted = self
            .parameters()
            .any(|one| one.random_term().is_some() && one.values().iter().any(|&u| u != 0.0));
        if self.states() == 1 || is_fitted || !terms.any(|(owner, _)| owner.emission().is_some()) {
            return Ok(vec![self.clone()]);
        }
        let alone = |own: &Emission| Emission::of(own.family().clone(), 1, own.width());
        let mut single = Self::from_emissions(self.emissions.iter().map(alone).collect::<Result<_>>()?)?;
        let rows = Data::new(data.columns(0..self.transition_columns().start))?;
        let rows = rows.with_sequences(data.sequences().view())?;
        let rows = data.weights().into_iter().try_fold(rows, Data::with_weights)?;
        let rough = FitOptions { tol: Some(ROUGH_GAIN), n_init: Some(1), ..FitOptions::default() };
        if unless_invalid(single.fit(&rows, &rough))?.is_none() {
            return Ok(vec![self.clone()]);
        }
        let mut shifted = self.clone();
        for (ours, theirs) in shifted.parts.emissions.iter_mut().zip(&single.emissions) {
            let pairs = ours.parameters_mut().list_mut().iter_mut().zip(theirs.parameters().list());
            for (ours, theirs) in pairs.filter(|(ours, _)| ours.random_term().is_some()) {
                ours.values_mut()
                    .iter_mut()
                    .zip(theirs.values().iter().cycle())
                    .for_each(|(to, from)| *to = *from);
            }
        }
        Ok(if options.n_init == Some(1) { vec![shifted] } else { vec![shifted, self.clone()] })
    }

    /// Fits all other parameters as if the effects were known.
    fn search_at_held_effects(
        &mut self,
        data: &dyn Dataset,
        options: &FitOptions,
        earlier_starts: usize,
    ) -> Result<FitReport> {
        // The steps that are told are those of the marginal likelihood.
        let tell = |news| {
            if let Progress::Search { starts, log_likelihood } = news {
                options.tell(Progress::Search { starts: earlier_starts + starts, log_likelihood });
            }
        };
        let mut held = self.with_random_held(false);
        let report =
            held.fit_conditional(data, &FitOptions { order_by: None, progress: Some(&tell), ..*options })?;
        held.take_random_from(self);
        *self = held;
        Ok(report)
    }

    /// A copy in which no random term's values can change. Unless they count as `given`, they tell no states apart.
    fn with_random_held(&self, given: bool) -> Self {
        let mut held = self.clone();
        held.parameters_mut()
            .filter(|one| one.random().is_some())
            .for_each(|one| (one.fixed, one.given) = (true, given));
        held
    }

    fn take_random_from(&mut self, other: &Self) {
        let pairs = self.parameters_mut().zip(other.parameters());
        pairs.filter(|(ours, _)| ours.random().is_some()).for_each(|(ours, theirs)| ours.clone_from(theirs));
    }

    /// Numbers the states of a fit of this model as any fit does, going by a level whose effects are zero.
    fn sort_states_of(
        &self,
        fitted: &mut Self,
        data: &dyn Dataset,
        options: &FitOptions,
        searched: bool,
    ) -> Result<()> {
        if let Some(name) = options.order_by {
            return order::sort_by(fitted, name);
        }
        if !searched || has_labels(data)? {
            return Ok(());
        }
        let mut inputs = rows::inputs(self, &self.calibration_sample(data)?.data);
        for (index, (emission, (observed, _))) in
            self.emissions.iter().zip(self.emission_columns()).enumerate()
        {
            for term in emission.parameters().list().iter().filter_map(Parameter::random_term) {
                let place = self.codes_of(Owner::Emission(index), term) - observed.start;
                inputs[index][place..]
                    .iter_mut()
                    .step_by(emission.input_width())
                    .for_each(|code| *code = NEW_LEVEL);
            }
        }
        order::sort_states(fitted, self, &inputs)
    }
}

/// An [ascent](Ascent::run) before and after which the levels move to better modes, for as long as they find any.
fn climb<'a>(mut laplace: Laplace<'a>, options: &FitOptions, rival: Option<f64>) -> Result<Ascent<'a>> {
    let mut restarts = 0..if options.n_iter == Some(0) { 0 } else { MOST_RESTARTS };
    let mut improved = |laplace: &Laplace<'a>| -> Result<_> {
        let better = restarts.next().map(|_| unless_invalid(laplace.at_better_modes())).transpose()?;
        better.flatten().flatten().map(|better| spreads::roughly_fitted(better, options)).transpose()
    };
    loop {
        while let Some(better) = improved(&laplace)? {
            laplace = better;
        }
        let run = Ascent::run(laplace, options, rival)?;
        match improved(&run.laplace)? {
            Some(better) => laplace = better,
            None => return Ok(run),
        }
    }
}

/// The distinct optima of runs that are sorted with the best first. Those that were given up count towards none.
fn optima(runs: &[Ascent]) -> Vec<Optimum> {
    let mut optima = Vec::<Optimum>::new();
    for run in
        runs.iter().enumerate().filter(|(rank, run)| *rank == 0 || run.has_converged).map(|(_, run)| run)
    {
        let (log_likelihood, degenerate) = (run.laplace.log_likelihood, run.is_degenerate());
        match optima.last_mut().filter(|last| (last.log_likelihood - log_likelihood).abs() < SAME_OPTIMUM) {
            Some(last) => last.starts += run.starts,
            None => optima.push(Optimum { log_likelihood, starts: run.starts, degenerate }),
        }
    }
    optima
}
