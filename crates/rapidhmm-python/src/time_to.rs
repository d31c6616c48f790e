//! The wait until the chain reaches some states, or stops.

use pyo3::prelude::*;
use rapidhmm::analysis::{self, Goal};

use crate::array::{Array, copied};
use crate::data::Data;
use crate::error::Result;
use crate::model::Model;
use crate::runtime::detached;

/// Every answer has a value for each sequence.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct TimeTo {
    inner: analysis::TimeTo,
    threads: Option<usize>,
}

#[pymethods]
impl TimeTo {
    /// Without `states`, it waits for the end. `covariates` take the place of those in the data.
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        data: &Data,
        states: Option<Vec<usize>>,
        covariates: Option<&Data>,
    ) -> Result<Self> {
        let goal = states.as_deref().map_or(Goal::End, Goal::States);
        let covariates = covariates.map(|own| own.view(py)).transpose()?;
        let inner = model.run(py, data, |model, data| match &covariates {
            Some(covariates) => model.time_to_under(goal, data, covariates),
            None => model.time_to(goal, data),
        })?;
        Ok(Self { inner, threads: model.threads })
    }

    fn mean<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        copied(py, &[self.inner.mean().len()], self.inner.mean())
    }

    fn quantile<'py>(&self, py: Python<'py>, level: f64) -> Result<Array<'py>> {
        let waits = detached(py, self.threads, || self.inner.quantile(level))?;
        copied(py, &[waits.len()], &waits)
    }

    fn probability<'py>(&self, py: Python<'py>, within: f64) -> Result<Array<'py>> {
        let chances = detached(py, self.threads, || self.inner.probability(within))?;
        copied(py, &[chances.len()], &chances)
    }
}
