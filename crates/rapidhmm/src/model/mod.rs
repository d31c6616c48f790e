//! A hidden Markov model: a start, transitions, and one emission for each group of columns.

mod columns;
mod evidence;
mod inference;
mod paths;
mod statistics;

use std::borrow::Cow;

pub use columns::{Column, Role};
pub(crate) use evidence::Observed;
pub(crate) use inference::{table, total};
pub use paths::StateIndex;
pub use statistics::Statistics;

use crate::error::require;
use crate::transition::stationary_distribution;
use crate::{Density, Domain, Emission, Moves, Parameter, Result, Transitions};

/// A hidden Markov model. Given the state, the emissions are independent of each other.
#[derive(Clone, Debug)]
pub struct Model {
    /// The distribution of each sequence's first state.
    pub start: Start,
    /// How the state moves on.
    pub transitions: Transitions,
    /// What each state emits.
    pub emissions: Vec<Emission>,
}

/// The distribution of each sequence's first state.
#[derive(Clone, Debug)]
pub enum Start {
    /// The parameter `startprob`.
    Free(Parameter),
    /// The stationary distribution of the transitions, which have to be constant.
    Stationary,
}

impl Start {
    /// Probabilities that are not yet given.
    pub fn free(states: usize) -> Result<Self> {
        Parameter::new("startprob", Domain::Simplex, &[states]).map(Self::Free)
    }

    /// These probabilities.
    pub fn given(probabilities: &[f64]) -> Result<Self> {
        Self::holding(Domain::Simplex, probabilities)
    }

    /// Weights from 0 to 1 that need not sum to one.
    pub fn unnormalized(weights: &[f64]) -> Result<Self> {
        Self::holding(Domain::Probability, weights)
    }

    fn holding(domain: Domain, values: &[f64]) -> Result<Self> {
        let mut startprob = Parameter::new("startprob", domain, &[values.len()])?;
        startprob.set(values)?;
        Ok(Self::Free(startprob))
    }
}

impl Model {
    /// A model of these parts, if they agree on the number of states.
    pub fn new(start: Start, transitions: Transitions, emissions: Vec<Emission>) -> Result<Self> {
        let model = Self { start, transitions, emissions };
        model.check()?;
        Ok(model)
    }

    /// A model with these emissions, a free start and all moves allowed, ready to be fitted.
    pub fn from_emissions(emissions: Vec<Emission>) -> Result<Self> {
        let states = emissions.first().map_or(1, |emission| emission.parameters().states());
        Self::new(Start::free(states)?, Transitions::new(Moves::all(states)?)?, emissions)
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.transitions.moves().states()
    }

    /// Fails unless the parts fit together.
    pub fn check(&self) -> Result<()> {
        let states = self.states();
        self.transitions.check()?;
        require!(!self.emissions.is_empty(), "a model needs at least one emission");
        for emission in &self.emissions {
            let (name, count) = (emission.family().name(), emission.parameters().states());
            require!(count == states, "the {name} emission has {count} states, but transmat has {states}");
        }
        match &self.start {
            Start::Free(startprob) => {
                let count = startprob.values().len();
                require!(count == states, "startprob has {count} states, but transmat has {states}");
            }
            Start::Stationary => {
                require!(
                    self.transitions.constant().is_some(),
                    "a stationary start needs constant transitions"
                );
            }
        }
        Ok(())
    }

    /// Each emission's density, if the parts fit together.
    pub(crate) fn densities(&self) -> Result<Vec<Box<dyn Density + '_>>> {
        self.check()?;
        self.emissions.iter().map(Emission::density).collect()
    }

    /// π, the probability of each first state.
    pub fn start_probabilities(&self) -> Result<Cow<'_, [f64]>> {
        match &self.start {
            Start::Free(startprob) => Ok(startprob.values().into()),
            Start::Stationary => self.stationary_distribution().map(Cow::Owned),
        }
    }

    /// The long-run share of time in each state.
    pub fn stationary_distribution(&self) -> Result<Vec<f64>> {
        let changing = || {
            crate::Error::Input("transitions that change with time have no stationary distribution".into())
        };
        stationary_distribution(self.transitions.moves(), self.transitions.constant().ok_or_else(changing)?)
    }

    /// Every parameter: the start's, the transitions', and then each emission's.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        let start = if let Start::Free(startprob) = &self.start { Some(startprob) } else { None };
        let emissions = self.emissions.iter().flat_map(|emission| emission.parameters().list());
        start.into_iter().chain(self.transitions.parameter()).chain(emissions)
    }

    /// Every parameter, in the same order, for changing.
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let start = if let Start::Free(startprob) = &mut self.start { Some(startprob) } else { None };
        let emissions = self.emissions.iter_mut().flat_map(|emission| emission.parameters_mut().list_mut());
        start.into_iter().chain(self.transitions.parameter_mut()).chain(emissions)
    }
}
