//! How each sequence begins and how it ends.

use super::StartRegression;
use crate::error::require;
use crate::regression::Predictor;
use crate::{Axis, Domain, Parameter, Result};

/// The distribution of each sequence's first state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Start {
    /// The parameter `startprob`.
    Free(Parameter),
    /// The stationary distribution of the transitions, which have to be constant.
    Stationary,
    /// A multinomial logit of covariates in each sequence's first row.
    Regression(StartRegression),
}

impl Start {
    /// Probabilities that are not yet given.
    pub fn free(states: usize) -> Result<Self> {
        Parameter::new("startprob", Domain::Simplex, &[Axis::State(states)]).map(Self::Free)
    }

    /// These probabilities.
    pub fn given(probabilities: &[f64]) -> Result<Self> {
        per_state("startprob", Domain::Simplex, probabilities).map(Self::Free)
    }

    /// Weights from 0 to 1 that need not sum to one.
    pub fn unnormalized(weights: &[f64]) -> Result<Self> {
        per_state("startprob", Domain::Probability, weights).map(Self::Free)
    }

    /// A multinomial logit whose coefficients are not yet given. It takes neither shared terms nor offsets.
    pub fn regression(states: usize, predictor: Predictor) -> Result<Self> {
        StartRegression::new(states, predictor).map(Self::Regression)
    }

    /// The names of the columns that the probabilities depend on.
    pub fn covariates(&self) -> &[String] {
        self.logit().map_or(&[], StartRegression::covariates)
    }

    pub(crate) fn logit(&self) -> Option<&StartRegression> {
        if let Self::Regression(regression) = self { Some(regression) } else { None }
    }

    /// The parameter `startprob` or `start_coefficients`. A stationary start has none.
    pub fn parameter(&self) -> Option<&Parameter> {
        self.parameters().first()
    }

    /// That [parameter](Self::parameter), followed by those of any random terms.
    pub fn parameters(&self) -> &[Parameter] {
        match self {
            Self::Free(startprob) => std::slice::from_ref(startprob),
            Self::Stationary => &[],
            Self::Regression(regression) => regression.parameters.list(),
        }
    }

    pub(crate) fn parameter_mut(&mut self) -> Option<&mut Parameter> {
        self.parameters_mut().first_mut()
    }

    pub(crate) fn parameters_mut(&mut self) -> &mut [Parameter] {
        match self {
            Self::Free(startprob) => std::slice::from_mut(startprob),
            Self::Stationary => &mut [],
            Self::Regression(regression) => regression.parameters.list_mut(),
        }
    }
}

/// What the model says of each sequence's last state.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum End {
    /// Nothing: a sequence may be cut off anywhere.
    #[default]
    Open,
    /// A weight from 0 to 1 for each last state, which multiplies the probability of a path that ends there.
    Weights(Vec<f64>),
    /// The parameter `endprob`: the probability that a sequence stops after a row in each state. The transitions
    /// are then given that it goes on.
    Free(Parameter),
}

impl End {
    /// Every sequence ends in one of the `last` states. The likelihood is that of the data and of ending there.
    pub fn within(states: usize, last: &[usize]) -> Result<Self> {
        require!(!last.is_empty(), "end must name at least one state");
        let mut weights = vec![0.0; states];
        for &state in last {
            require!(state < states, "end names state {state}, but the model has only {states} state(s)");
            weights[state] = 1.0;
        }
        Ok(Self::Weights(weights))
    }

    /// Probabilities of stopping that are not yet given.
    pub fn free(states: usize) -> Result<Self> {
        Parameter::new("endprob", Domain::Probability, &[Axis::State(states)]).map(Self::Free)
    }

    /// These probabilities of stopping.
    pub fn given(probabilities: &[f64]) -> Result<Self> {
        per_state("endprob", Domain::Probability, probabilities).map(Self::Free)
    }

    /// The parameter `endprob`, if there is one.
    pub fn parameter(&self) -> Option<&Parameter> {
        if let Self::Free(endprob) = self { Some(endprob) } else { None }
    }

    pub(crate) fn parameter_mut(&mut self) -> Option<&mut Parameter> {
        if let Self::Free(endprob) = self { Some(endprob) } else { None }
    }

    /// The weight of each last state, unless the end is open.
    pub fn weights(&self) -> Option<&[f64]> {
        match self {
            Self::Open => None,
            Self::Weights(weights) => Some(weights),
            Self::Free(endprob) => Some(endprob.values()),
        }
    }

    /// The M-step: each state's share of `visits` that were a sequence's last row.
    pub(crate) fn maximize(&mut self, lasts: &[f64], mut visits: Vec<f64>) {
        let Self::Free(endprob) = self else { return };
        let mut lasts = lasts.to_vec();
        if let Some(prior) = endprob.prior() {
            lasts.iter_mut().zip(&prior.total).for_each(|(last, extra)| *last += extra);
            visits.iter_mut().zip(&prior.weight).for_each(|(visits, extra)| *visits += extra);
        }
        endprob.pool(&mut lasts);
        endprob.pool(&mut visits);
        for (state, (last, visits)) in lasts.into_iter().zip(visits).enumerate() {
            if visits > 0.0 && !endprob.is_held(state) {
                endprob.values_mut()[state] = (last / visits).clamp(0.0, 1.0);
            }
        }
    }

    /// The term that a beta prior on the probabilities of stopping adds to the objective.
    pub(crate) fn log_prior(&self) -> f64 {
        let Some((endprob, prior)) = self.parameter().and_then(|endprob| Some((endprob, endprob.prior()?)))
        else {
            return 0.0;
        };
        let terms = endprob.values().iter().zip(prior.total.iter().zip(&prior.weight));
        let going_on = terms
            .filter(|(stop, _)| **stop < 1.0)
            .map(|(stop, (total, weight))| (weight - total) * (-stop).ln_1p());
        endprob.dirichlet_log_prior() + going_on.sum::<f64>()
    }
}

fn per_state(name: &'static str, domain: Domain, values: &[f64]) -> Result<Parameter> {
    let mut parameter = Parameter::new(name, domain, &[Axis::State(values.len())])?;
    parameter.set(values)?;
    Ok(parameter)
}
