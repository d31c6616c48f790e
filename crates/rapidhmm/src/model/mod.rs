//! A hidden Markov model: a start, transitions, an end, and one emission for each group of columns.

mod columns;
mod ends;
mod entries;
mod evidence;
mod inference;
mod labelled;
mod likelihood;
mod parameters;
mod paths;
mod renumber;
mod start_regression;
mod statistics;

use std::borrow::Cow;

pub use columns::{Column, Role};
pub use ends::{End, Start};
pub(crate) use evidence::Observed;
pub use likelihood::Likelihood;
pub use parameters::Owner;
pub use paths::StateIndex;
pub use start_regression::StartRegression;
pub use statistics::Statistics;

use crate::error::require;
use crate::simd::Row;
use crate::transition::stationary_distribution;
use crate::{
    Axis, Density, Domain, Emission, Error, Frames, Moves, Parameter, Result, Transitions, vectorized,
};

/// A hidden Markov model. Given the state, the emissions are independent of each other.
///
/// Its [parts](ModelParts) can be read as fields, as in `model.emissions[0]`. They always fit together, because they
/// change only through methods that check them, such as [`set`](Self::set) and [`update`](Self::update).
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) parts: ModelParts,
}

/// The parts of a [`Model`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelParts {
    /// The distribution of each sequence's first state.
    pub start: Start,
    /// How the state moves on.
    pub transitions: Transitions,
    /// What is known of each sequence's last state.
    pub end: End,
    /// What each state emits.
    pub emissions: Vec<Emission>,
}

impl std::ops::Deref for Model {
    type Target = ModelParts;

    fn deref(&self) -> &ModelParts {
        &self.parts
    }
}

impl Model {
    /// A model of these parts, if they agree on the number of states. Its end is open.
    pub fn new(start: Start, transitions: Transitions, emissions: Vec<Emission>) -> Result<Self> {
        Self::from_parts(ModelParts { start, transitions, end: End::Open, emissions })
    }

    /// A model with these emissions, a free start and all moves allowed, ready to be fitted.
    pub fn from_emissions(emissions: Vec<Emission>) -> Result<Self> {
        let states = emissions.first().map_or(1, Emission::states);
        Self::new(Start::free(states)?, Transitions::new(Moves::all(states)?)?, emissions)
    }

    /// The model with another end.
    pub fn with_end(self, end: End) -> Result<Self> {
        self.rebuilt(|parts| parts.end = end)
    }

    /// The model after a change to its parts, if they still fit together.
    ///
    /// ```
    /// use rapidhmm::{Emission, Model, Start, emission::Poisson};
    ///
    /// let model = Model::from_emissions(vec![Emission::new(Poisson, 2, 1)?])?;
    /// assert!(model.clone().rebuilt(|parts| parts.start = Start::Stationary).is_ok());
    /// assert!(model.rebuilt(|parts| parts.emissions.clear()).is_err());
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn rebuilt(mut self, change: impl FnOnce(&mut ModelParts)) -> Result<Self> {
        change(&mut self.parts);
        Self::from_parts(self.parts)
    }

    /// The parts, for building another model from.
    pub fn into_parts(self) -> ModelParts {
        self.parts
    }

    /// A model of these parts, if they fit together.
    pub fn from_parts(parts: ModelParts) -> Result<Self> {
        let states = parts.transitions.moves().states();
        require!(!parts.emissions.is_empty(), "a model needs at least one emission");
        for emission in &parts.emissions {
            let (name, count) = (emission.family().name(), emission.states());
            let cause = if emission.emission_of().is_some() { ", going by emission_of" } else { "" };
            require!(
                count == states,
                "the {name} emission has {count} states{cause}, but transmat has {states}"
            );
        }
        if let Some(count) = parts.start.logit().map(|regression| regression.parameters.states()) {
            require!(count == states, "start_coefficients has {count} states, but transmat has {states}");
        }
        let startprob = parts.start.parameter().filter(|_| parts.start.logit().is_none());
        for parameter in startprob.into_iter().chain(parts.end.parameter()) {
            let (name, count) = (parameter.name(), parameter.values().len());
            require!(
                parameter.axes() == [Axis::State(states)],
                "{name} has {count} states, but transmat has {states}"
            );
            let is_probability = matches!(parameter.domain(), Domain::Simplex | Domain::Probability);
            require!(is_probability, "{name} must hold probabilities");
        }
        if let End::Weights(weights) = &parts.end {
            require!(
                weights.len() == states && weights.iter().all(|weight| (0.0..=1.0).contains(weight)),
                "the end needs a weight from 0 to 1 for each of the {states} states"
            );
        }
        require!(
            parts.start.parameter().is_some() || parts.transitions.is_homogeneous(),
            "a stationary start needs constant transitions"
        );
        if parts.transitions.durations().is_some() {
            require!(
                !matches!(parts.start, Start::Stationary),
                "a model with durations begins a new stay at each sequence's first row, so its start cannot be \
                 stationary; leave the start free"
            );
            require!(
                parts.end.parameter().is_none(),
                "a model with durations has no probability of stopping after each row; name the states that a \
                 sequence may end in, or add an absorbing state"
            );
            require!(
                parts.emissions.iter().all(|emission| emission.columns() != ["durations"]),
                "the parameters of a column named \"durations\" would have the names of the stays' own; rename it"
            );
        }
        Ok(Self { parts })
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.transitions.moves().states()
    }

    /// Each emission's density.
    pub(crate) fn densities(&self) -> Result<Vec<Box<dyn Density + '_>>> {
        self.emissions.iter().map(Emission::density).collect()
    }

    /// π, the probability of each first state, unless it depends on covariates.
    pub fn start_probabilities(&self) -> Result<Cow<'_, [f64]>> {
        match &self.start {
            Start::Free(startprob) => Ok(startprob.values().into()),
            Start::Stationary => self.stationary_distribution().map(Cow::Owned),
            Start::Regression(regression) => Err(Error::Input(format!(
                "the first state depends on {}, so each sequence has start probabilities of its own",
                regression.covariates().join(", ")
            ))),
        }
    }

    /// π for a sequence whose first row has these values of the start's [covariates](Start::covariates).
    pub fn start_at(&self, covariates: &[f64]) -> Result<Cow<'_, [f64]>> {
        let (width, found) = (self.start.covariates().len(), covariates.len());
        require!(found == width, "the start reads {width} column(s), but {found} value(s) were given");
        let Some(regression) = self.start.logit() else { return self.start_probabilities() };
        for (name, &value) in regression.covariates().iter().zip(covariates) {
            let support = crate::Support::Covariate;
            require!(
                support.admits(value),
                "the start was given {value:?} for {name:?}, which is not {support}"
            );
        }
        let logs = regression.log_probabilities(&Frames::from_table(covariates, width));
        Ok(logs.iter().map(|log| log[0].exp()).collect())
    }

    /// The start as the recursions take it. That of a regression is all ones, since its probabilities are a factor of
    /// the first row's likelihood.
    pub(crate) fn start_weights(&self) -> Result<Cow<'_, [f64]>> {
        if self.start.logit().is_some() {
            Ok(vec![1.0; self.states()].into())
        } else {
            self.start_probabilities()
        }
    }

    /// A typical value of each covariate in the latest fit: the transitions' (and their elapsed time), the start's, and
    /// then each emission's.
    /// Statistics merge only if they were taken about the same centre.
    pub fn centre(&self) -> Vec<f64> {
        let parts = [&**self.transitions.parameters()]
            .into_iter()
            .chain(self.start.logit().map(|one| &one.parameters));
        let parts = parts.chain(self.emissions.iter().map(Emission::parameters));
        parts.flat_map(|parameters| parameters.centre()).copied().collect()
    }

    /// Sets as much of the [`centre`](Self::centre) as there are values for.
    pub fn set_centre(&mut self, centre: &[f64]) {
        let (parts, values) = (&mut self.parts, &mut centre.iter().copied());
        parts.transitions.parameters_mut().set_centre(values);
        if let Start::Regression(regression) = &mut parts.start {
            regression.parameters.set_centre(values);
        }
        parts.emissions.iter_mut().for_each(|emission| emission.parameters_mut().set_centre(values));
    }

    /// The long-run share of time in each state.
    pub fn stationary_distribution(&self) -> Result<Vec<f64>> {
        if self.transitions.is_homogeneous()
            && let Some(shares) = self.transitions.long_run_shares(&[])?
        {
            return Ok(shares);
        }
        let changing =
            || Error::Input("transitions that change with time have no stationary distribution".into());
        stationary_distribution(self.transitions.moves(), &self.transitions.constant().ok_or_else(changing)?)
    }

    /// The weight of each last state, unless the end is open.
    pub(crate) fn end_weights(&self) -> Option<&[f64]> {
        self.end.weights()
    }

    /// The weight of each move, if it is the same at every row. A move's *weight* is its probability, times the
    /// probability that the sequence does not stop in its origin.
    pub(crate) fn constant_weights(&self) -> Option<Cow<'_, [f64]>> {
        self.transitions.constant().map(|probabilities| self.going_on(probabilities))
    }

    /// The weight of each move into a row that has these values in the columns that the transitions read.
    pub(crate) fn weights_at(&self, columns: &[f64]) -> Result<Cow<'_, [f64]>> {
        self.transitions.at(columns).map(|probabilities| self.going_on(probabilities))
    }

    /// Writes the log-weight of every move, for each step of the columns that the transitions read.
    pub(crate) fn log_weights(&self, columns: &Frames, out: &mut [Row]) {
        let moves = self.transitions.moves();
        self.transitions.log_weights(columns, out);
        for (origin, stop) in self.stopping().enumerate() {
            let going_on = (-stop).ln_1p();
            vectorized!(s => for step in out.chunks_exact_mut(moves.count()) {
                for log in &mut step[moves.out_of(origin)] {
                    *log = (log.load(s) + going_on).row();
                }
            });
        }
    }

    fn going_on<'a>(&self, mut weights: Cow<'a, [f64]>) -> Cow<'a, [f64]> {
        for (origin, stop) in self.stopping().enumerate() {
            let row = &mut weights.to_mut()[self.transitions.moves().out_of(origin)];
            row.iter_mut().for_each(|weight| *weight *= 1.0 - stop);
        }
        weights
    }

    /// The probability of stopping in each state; nothing if the model has none.
    fn stopping(&self) -> impl Iterator<Item = f64> {
        self.end.parameter().into_iter().flat_map(Parameter::values).copied()
    }
}
