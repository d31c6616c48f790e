//! Variational fits.

use std::collections::HashMap;

use pyo3::prelude::*;
use rapidhmm::fit::{Beliefs, Hyperparameters};

use crate::array::{Array, Floats, copied};
use crate::data::Data;
use crate::error::{Result, invalid};
use crate::fit::{Options, Report};
use crate::model::Model;

/// Flat arrays, by the names of the library's [`Hyperparameters`].
type Arrays<'py> = HashMap<&'static str, Array<'py>>;

/// Fits the model in place, and returns the priors and the posteriors too.
#[pyfunction]
pub fn fit_variational<'py>(
    py: Python<'py>,
    model: &mut Model,
    data: &Data,
    prior: HashMap<String, Bound<'_, PyAny>>,
    posterior: HashMap<String, Bound<'_, PyAny>>,
    options: &Options,
) -> Result<(Report, Arrays<'py>, Arrays<'py>)> {
    let (view, mut beliefs) = (data.view(py)?, Beliefs { prior: read(prior)?, posterior: read(posterior)? });
    let report =
        options.run(py, model.threads, |options| model.inner.fit_variational(&view, &mut beliefs, options));
    let report = report.map_err(|error| data.explain(py, error))?;
    Ok((report.into(), write(py, &beliefs.prior)?, write(py, &beliefs.posterior)?))
}

fn read(mut arrays: HashMap<String, Bound<'_, PyAny>>) -> Result<Hyperparameters> {
    let mut read = Hyperparameters::default();
    for (name, values) in read.arrays_mut() {
        if let Some(array) = arrays.remove(name) {
            *values = Floats::new(&array, name)?.values().to_vec();
        }
    }
    arrays.keys().next().map_or(Ok(read), |name| Err(invalid(format!("there is no hyperparameter {name}"))))
}

fn write<'py>(py: Python<'py>, arrays: &Hyperparameters) -> Result<Arrays<'py>> {
    arrays
        .arrays()
        .into_iter()
        .map(|(name, values)| Ok((name, copied(py, &[values.len()], values)?)))
        .collect()
}

/// exp E[ln p] under Dirichlet posteriors with `outcomes` each, and their divergence from the priors.
#[pyfunction]
pub fn dirichlet_terms<'py>(
    posteriors: &Bound<'py, PyAny>,
    priors: &Bound<'py, PyAny>,
    outcomes: usize,
) -> Result<(Array<'py>, f64)> {
    let (after, before) = (Floats::new(posteriors, "the posterior")?, Floats::new(priors, "the prior")?);
    let (weights, divergence) = rapidhmm::fit::dirichlet_terms(after.values(), before.values(), outcomes)?;
    Ok((copied(posteriors.py(), &[weights.len()], &weights)?, divergence))
}
