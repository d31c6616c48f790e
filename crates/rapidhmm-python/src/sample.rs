//! Simulated sequences.

use pyo3::prelude::*;

use crate::array::{Array, filled};
use crate::data::Data;
use crate::error::{Exception, Result};
use crate::mixture::either;
use crate::model::Model;
use crate::parts::count;
use crate::runtime::detached;

/// The observed columns and the states of a sequence that begins in the state `first`, if one is given.
/// `future` holds its covariates.
#[pyfunction]
pub fn sample<'py>(
    model: &Model,
    n_samples: &Bound<'py, PyAny>,
    seed: u64,
    first: Option<&Bound<'py, PyAny>>,
    future: Option<&Data>,
) -> Result<(Array<'py>, Array<'py, i64>)> {
    let (py, rows) = (n_samples.py(), count(n_samples, "n_samples")?);
    let first = first.map(|state| count(state, "currstate")).transpose()?;
    let covariates = future.map(|future| future.view(py)).transpose()?;
    let explain = |error| match future {
        Some(future) => future.explain(py, error),
        None => Exception::from(error),
    };
    let (states, values) = filled(py, &[rows, model.inner.observed_width()], |values| {
        filled(py, &[rows], |out: &mut [i64]| {
            let draw = || {
                either!(model, own => {
                    let sampler = first.into_iter().try_fold(own.sampler(seed)?, |sampler, state| sampler.starting_in(state));
                    sampler?.draw_into(covariates.as_ref(), out, values)
                })
            };
            detached(py, model.threads, draw).map_err(explain)
        })
    })?;
    Ok((values, states.1))
}
