//! What forecasts and one-step predictions have in common.

use super::{Forecast, OneStep};
use crate::Result;

/// The distributions of some rows before they are seen, from a model or from a mixture.
pub trait Prediction: Send + Sync {
    /// The probability of each state: rows × states.
    fn state_probabilities(&self) -> &[f64];

    /// The expected value of each observed column: rows × columns. For an angle it is the mean direction, and for a
    /// categorical column it is NaN.
    fn mean(&self) -> Result<Vec<f64>>;

    /// The least value that each observed column stays at or below with each of these probabilities:
    /// levels × rows × columns.
    fn quantiles(&self, levels: &[f64]) -> Result<Vec<f64>>;

    /// The probability of each symbol of a categorical or binary column: rows × symbols.
    fn probabilities(&self, column: usize) -> Result<Vec<f64>>;

    /// The log-density of each row under its prediction. A forecast has no rows to show, and so none.
    fn log_density(&self) -> &[f64] {
        &[]
    }
}

impl Prediction for Forecast {
    fn state_probabilities(&self) -> &[f64] {
        self.state_probabilities()
    }

    fn mean(&self) -> Result<Vec<f64>> {
        Ok(self.mean().to_vec())
    }

    fn quantiles(&self, levels: &[f64]) -> Result<Vec<f64>> {
        self.quantiles(levels)
    }

    fn probabilities(&self, column: usize) -> Result<Vec<f64>> {
        self.probabilities(column)
    }
}

impl Prediction for OneStep {
    fn state_probabilities(&self) -> &[f64] {
        self.state_probabilities()
    }

    fn mean(&self) -> Result<Vec<f64>> {
        self.mean()
    }

    fn quantiles(&self, levels: &[f64]) -> Result<Vec<f64>> {
        self.quantiles(levels)
    }

    fn probabilities(&self, column: usize) -> Result<Vec<f64>> {
        self.probabilities(column)
    }

    fn log_density(&self) -> &[f64] {
        self.log_density()
    }
}
