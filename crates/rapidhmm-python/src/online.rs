//! Online EM.

use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::error::{Result, invalid};
use crate::fit::Options;
use crate::model::Model;
use crate::remote::with_dataset;
use crate::runtime::detached;

/// What is remembered of the batches so far. It never changes, so copies of an estimator may share it.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct Online(rapidhmm::fit::Online);

#[pymethods]
impl Online {
    #[new]
    fn new(json: &str) -> Result<Self> {
        serde_json::from_str(json).map(Self).map_err(|error| invalid(error.to_string()))
    }

    /// The memory for a model that was `before` until its states were renumbered by `order`.
    fn permuted(&self, before: &Model, order: Vec<usize>) -> Result<Self> {
        let mut online = self.0.clone();
        online.permute(&before.inner, &order)?;
        Ok(Self(online))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyType>, (String,))> {
        let json = serde_json::to_string(&self.0).map_err(|error| invalid(error.to_string()))?;
        Ok((py.get_type::<Self>(), (json,)))
    }
}

/// The memory of a model that was fitted to these data.
#[pyfunction]
pub fn remember(model: &Model, data: &Bound<'_, PyAny>) -> Result<Online> {
    let py = data.py();
    with_dataset(data, |data| {
        detached(py, model.threads, || rapidhmm::fit::Online::after(&model.inner, data))
    })
    .map(Online)
}

/// Takes a batch into the model, and returns its log-likelihood before that, and the new memory.
#[pyfunction]
pub fn partial_fit(
    model: &mut Model,
    data: &Bound<'_, PyAny>,
    options: &Options,
    online: Option<&Online>,
    decay: f64,
    least_weight: f64,
) -> Result<(f64, Online)> {
    let (py, mut online) = (data.py(), online.map(|online| online.0.clone()).unwrap_or_default());
    (online.decay, online.least_weight) = (decay, least_weight);
    let log_likelihood = with_dataset(data, |data| {
        options.run(py, model.threads, |options| model.inner.partial_fit(data, &mut online, options))
    })?;
    Ok((log_likelihood, Online(online)))
}
