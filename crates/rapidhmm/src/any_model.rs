//! A model or a mixture, for programs that take either.

use crate::analysis::{ErrorMethod, Estimates, Prediction, Summary};
use crate::fit::{Criteria, Selectable};
use crate::{Data, Dataset, FitOptions, FitReport, Mixture, Model, Result, StateIndex};

/// Whatever a model file may hold. Each method is the one of that name on [`Model`] and on [`Mixture`].
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a program holds only a few")]
pub enum AnyModel {
    /// One model for all sequences.
    Single(Model),
    /// One of several models for each sequence.
    Mixture(Mixture),
}

macro_rules! either {
    ($any:expr, $model:ident => $work:expr) => {
        match $any {
            AnyModel::Single($model) => $work,
            AnyModel::Mixture($model) => $work,
        }
    };
}

impl AnyModel {
    /// The model itself, or the mixture's [layout](Mixture::layout).
    pub fn layout(&self) -> &Model {
        self.mixture().map_or(&self.models()[0], Mixture::layout)
    }

    /// The mixture, if it is one.
    pub fn mixture(&self) -> Option<&Mixture> {
        if let Self::Mixture(mixture) = self { Some(mixture) } else { None }
    }

    /// The model itself, or that of each cluster.
    pub fn models(&self) -> &[Model] {
        match self {
            Self::Single(model) => std::slice::from_ref(model),
            Self::Mixture(mixture) => mixture.models(),
        }
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        either!(self, model => model.states())
    }

    /// The number of values that a fit is free to choose.
    pub fn free_parameters(&self) -> usize {
        either!(self, model => model.free_parameters())
    }

    /// The log-likelihood of each sequence.
    pub fn score_sequences(&self, data: &Data) -> Result<Vec<f64>> {
        either!(self, model => model.score_sequences(data))
    }

    /// Writes each state's probability given the rows so far, and returns the log-likelihood.
    pub fn filter_into(&self, data: &Data, filtered: &mut [f64]) -> Result<f64> {
        either!(self, model => model.filter_into(data, filtered))
    }

    /// Writes each state's probability given the whole sequence, and returns the log-likelihood.
    pub fn posteriors_into(&self, data: &Data, posteriors: &mut [f64]) -> Result<f64> {
        either!(self, model => model.posteriors_into(data, posteriors))
    }

    /// Writes the likeliest path, and returns its log-probability with the data.
    pub fn viterbi_into<T: StateIndex>(&self, data: &Data, path: &mut [T]) -> Result<f64> {
        either!(self, model => model.viterbi_into(data, path))
    }

    /// Writes the one-step-ahead normal pseudo-residuals.
    pub fn residuals_into(&self, data: &Data, seed: u64, out: &mut [f64]) -> Result<()> {
        either!(self, model => model.residuals_into(data, seed, out))
    }

    /// Looks `steps` rows past the end of the last sequence.
    pub fn forecast(&self, data: &Data, steps: usize, future: Option<&Data>) -> Result<Box<dyn Prediction>> {
        either!(self, model => Ok(Box::new(model.forecast(data, steps, future)?)))
    }

    /// The free values with their standard errors and intervals.
    pub fn estimates_by(&self, data: &Data, level: f64, method: ErrorMethod) -> Result<Estimates> {
        either!(self, model => model.estimates_by(data, level, method))
    }

    /// The parameters as tables.
    pub fn summary(&self) -> Summary {
        either!(self, model => model.summary())
    }

    /// The text of a model file with no notes.
    pub fn to_json(&self) -> Result<String> {
        either!(self, model => model.to_json())
    }
}

impl Selectable for AnyModel {
    fn fit(&mut self, data: &dyn Dataset, options: &FitOptions) -> Result<FitReport> {
        either!(self, model => model.fit(data, options))
    }

    fn score(&self, data: &dyn Dataset) -> Result<f64> {
        either!(self, model => Selectable::score(model, data))
    }

    fn criteria_at(&self, log_likelihood: f64, data: &dyn Dataset) -> Result<Criteria> {
        either!(self, model => model.criteria_at(log_likelihood, data))
    }
}
