//! How many numbers a fit estimates, and the criteria that charge for them.

use crate::transition::Rule;
use crate::{Domain, Model, Parameter, Start};

impl Model {
    /// The number of values that a fit is free to choose. Fixed parameters count for nothing, and neither do
    /// moves that do not exist or a stationary start.
    ///
    /// ```
    /// use rapidhmm::{Emission, Model, emission::Categorical};
    ///
    /// let dice = Model::from_emissions(vec![Emission::new(Categorical { symbols: 6 }, 2, 1)?])?;
    /// assert_eq!(dice.free_parameters(), 1 + 2 + 2 * 5);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn free_parameters(&self) -> usize {
        let start = if let Start::Free(startprob) = &self.start { freedom(startprob) } else { 0 };
        let choices = self.transitions.moves().count() - self.states();
        let moves = match self.transitions.rule() {
            _ if self.transitions.parameter().is_none_or(|parameter| parameter.fixed) => 0,
            Rule::Logit(logit) => choices * (logit.covariates().len() + 1),
            _ => choices,
        };
        let emissions = self.emissions.iter().flat_map(|emission| emission.parameters().list());
        start + moves + emissions.map(freedom).sum::<usize>()
    }

    /// Akaike's information criterion, for data with this log-likelihood. Lower is better.
    pub fn aic(&self, log_likelihood: f64) -> f64 {
        2.0 * self.free_parameters() as f64 - 2.0 * log_likelihood
    }

    /// The Bayesian information criterion, for this many frames with this log-likelihood. Lower is better.
    pub fn bic(&self, log_likelihood: f64, frames: usize) -> f64 {
        self.free_parameters() as f64 * (frames as f64).ln() - 2.0 * log_likelihood
    }
}

fn freedom(parameter: &Parameter) -> usize {
    let (size, last) = (parameter.values().len(), parameter.shape().last().copied().unwrap_or(1));
    match parameter.domain() {
        _ if parameter.fixed => 0,
        Domain::Simplex => size - size / last,
        Domain::Covariance => size / last * (last + 1) / 2,
        _ => size,
    }
}
