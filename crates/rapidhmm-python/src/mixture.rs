//! Mixtures. To Python one is a [`Model`] too, so that it reads tables, pickles and travels to workers as any other.

use pyo3::prelude::*;
use rapidhmm::analysis::ErrorMethod;
use rapidhmm::{AnyModel, Mixture};

use crate::array::{Array, Floats, copied};
use crate::data::Data;
use crate::error::{Result, invalid};
use crate::formula;
use crate::model::Model;
use crate::runtime::threads;

/// Evaluates `$work` with `$own` as the library's mixture if the model is one, and otherwise as the library's model.
macro_rules! either {
    ($model:expr, $own:ident => $work:expr) => {
        match (&$model.mixture, &$model.inner) {
            (Some($own), _) => $work,
            (None, $own) => $work,
        }
    };
}
pub(crate) use either;

impl Model {
    pub fn single(inner: rapidhmm::Model, threads: Option<usize>) -> Self {
        Self { inner, mixture: None, threads }
    }

    pub fn of(any: AnyModel, threads: Option<usize>) -> Self {
        match any {
            AnyModel::Single(model) => Self::single(model, threads),
            AnyModel::Mixture(mixture) => {
                Self { inner: mixture.layout().clone(), mixture: Some(mixture), threads }
            }
        }
    }

    /// A copy of the library's model or mixture.
    pub fn any(&self) -> AnyModel {
        self.mixture.clone().map_or_else(|| AnyModel::Single(self.inner.clone()), AnyModel::Mixture)
    }

    fn as_mixture(&self) -> Result<&Mixture> {
        self.mixture.as_ref().ok_or_else(|| invalid("the model is not a mixture"))
    }
}

/// The mixture of these models. `covariates` is a predictor, and the values may be left for a fit to find.
#[pyfunction]
pub fn mixture(
    models: Vec<PyRef<'_, Model>>,
    covariates: Option<&Bound<'_, PyAny>>,
    weights: Option<&Bound<'_, PyAny>>,
    coefficients: Option<&Bound<'_, PyAny>>,
    n_jobs: Option<isize>,
) -> Result<Model> {
    let mut mixture = Mixture::new(models.iter().map(|model| model.inner.clone()).collect())?;
    if let Some(covariates) = covariates {
        mixture = mixture.with_covariates(formula::predictor(covariates)?)?;
    }
    if let Some(weights) = weights {
        let (name, shape) = ("cluster_weights_", [models.len()]);
        mixture = mixture.with_weights(Floats::new(weights, name)?.shaped(&shape, name)?)?;
    }
    if let Some(coefficients) = coefficients {
        let (name, shape) = ("cluster_coefficients_", [models.len(), 1 + mixture.covariates().len()]);
        mixture = mixture.with_coefficients(Floats::new(coefficients, name)?.shaped(&shape, name)?)?;
    }
    Ok(Model::of(AnyModel::Mixture(mixture), threads(n_jobs)?))
}

/// A mixture's parts.
#[derive(IntoPyObject)]
pub struct Parts<'py> {
    models: Vec<Model>,
    weights: Array<'py>,
    coefficients: Option<Array<'py>>,
    covariates: Vec<String>,
}

/// The `models`, `weights`, `coefficients` and `covariates` of a mixture; None for any other model.
#[pyfunction]
pub fn mixture_parts<'py>(py: Python<'py>, model: &Model) -> Result<Option<Parts<'py>>> {
    let Some(mixture) = &model.mixture else { return Ok(None) };
    let shape = [mixture.clusters(), 1 + mixture.covariates().len()];
    Ok(Some(Parts {
        models: mixture.models().iter().map(|own| Model::single(own.clone(), model.threads)).collect(),
        weights: copied(py, &shape[..1], mixture.weights())?,
        coefficients: mixture.coefficients().map(|values| copied(py, &shape, values)).transpose()?,
        covariates: mixture.covariates().into(),
    }))
}

/// The probability of each cluster at these values of the mixture's own covariates.
#[pyfunction]
pub fn cluster_weights_at(model: &Model, covariates: Vec<f64>) -> Result<Vec<f64>> {
    Ok(model.as_mixture()?.weights_at(&covariates)?)
}

/// The probability of each cluster given each sequence.
#[pyfunction]
pub fn cluster_probabilities<'py>(py: Python<'py>, model: &Model, data: &Data) -> Result<Array<'py>> {
    let mixture = model.as_mixture()?;
    let found = model.call(py, data, |data| mixture.cluster_probabilities(data))?;
    copied(py, &[found.len() / mixture.clusters(), mixture.clusters()], &found)
}

/// The [`standard_errors`](crate::analysis::standard_errors) of the clusters' weights or coefficients, under the names
/// that a start has, and then those of each cluster's model.
#[pyfunction]
pub fn mixture_errors<'py>(
    py: Python<'py>,
    model: &Model,
    data: &Data,
    sandwich: bool,
) -> Result<Vec<crate::analysis::Errors<'py>>> {
    let mixture = model.as_mixture()?;
    let found =
        model.call(py, data, |data| mixture.standard_errors_by(data, ErrorMethod::sandwich_if(sandwich)))?;
    let models = [&model.inner].into_iter().chain(mixture.models());
    let each = models.zip([found.membership].into_iter().chain(found.clusters));
    each.map(|(model, errors)| crate::analysis::error_arrays(py, model, errors)).collect()
}
