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
    /// Without `states`, it waits for the end.
    #[new]
    fn new(py: Python<'_>, model: &Model, data: &Data, states: Option<Vec<usize>>) -> Result<Self> {
        let goal = states.as_deref().map_or(Goal::End, Goal::States);
        Ok(Self {
            inner: model.run(py, data, |model, data| model.time_to(goal, data))?,
            threads: model.threads,
        })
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
