//! Streams, residuals, estimates and summaries.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyDict;
use rapidhmm::analysis::{self, ErrorMethod, EstimatedValue, ParameterErrors, Uncertainty};

use crate::array::{Array, copied};
use crate::data::Data;
use crate::error::{Result, invalid};
use crate::inference::by_row;
use crate::mixture::either;
use crate::model::Model;
use crate::parts::count;
use crate::random;
use crate::runtime::detached;

/// Follows one sequence. Calls from several threads take turns.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct Stream {
    live: Mutex<Live>,
    /// The number of columns in a row.
    #[pyo3(get)]
    width: usize,
    states: usize,
}

enum Live {
    Single(Box<analysis::Stream>),
    Mixture(rapidhmm::MixtureStream),
}

#[pymethods]
impl Stream {
    #[new]
    fn new(model: &Model, lag: &Bound<'_, PyAny>) -> Result<Self> {
        let live = match (&model.mixture, count(lag, "lag")?) {
            (None, lag) => Live::Single(model.inner.stream(lag)?.into()),
            (Some(mixture), 0) => Live::Mixture(mixture.stream()?),
            _ => {
                return Err(invalid(
                    "the stream of a Mixture takes no lag; predict_proba uses the later rows",
                ));
            }
        };
        let (width, states) = (model.inner.start_columns().end, either!(model, own => own.states()));
        Ok(Self { live: live.into(), width, states })
    }

    #[getter]
    fn log_likelihood(&self, py: Python<'_>) -> f64 {
        match &*self.lock(py) {
            Live::Single(stream) => stream.log_likelihood(),
            Live::Mixture(stream) => stream.log_likelihood(),
        }
    }

    fn update<'py>(&self, py: Python<'py>, data: &Data) -> Result<Array<'py>> {
        let (live, rows) = (&mut *self.lock(py), data.view(py)?);
        let mut update = || match live {
            Live::Single(stream) => stream.update(&rows),
            Live::Mixture(stream) => stream.update(&rows),
        };
        // Winning the GIL back can take milliseconds, which is far longer than one row does.
        let answers = if rows.rows() == 1 { update() } else { detached(py, None, update) };
        by_state(py, self.states, &answers.map_err(|error| data.explain(py, error))?)
    }

    fn flush<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        let waiting =
            if let Live::Single(stream) = &mut *self.lock(py) { stream.flush() } else { Vec::new() };
        by_state(py, self.states, &waiting)
    }
}

impl Stream {
    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, Live> {
        self.live.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }
}

fn by_state<'py>(py: Python<'py>, states: usize, values: &[f64]) -> Result<Array<'py>> {
    copied(py, &[values.len() / states, states], values)
}

/// One-step-ahead normal pseudo-residuals.
#[pyfunction]
#[pyo3(signature = (model, data, seed = 0))]
pub fn residuals<'py>(py: Python<'py>, model: &Model, data: &Data, seed: u64) -> Result<Array<'py>> {
    let axes: (&[_], &[_]) = (&[], &[model.inner.observed_width()]);
    Ok(by_row(
        py,
        (model, data),
        axes,
        |data, out| either!(model, own => own.residuals_into(data, seed, out)),
    )?
    .1)
}

/// Arrays by the full names of the parameters whose shapes they have: the standard errors; and 1 where a value is on
/// a boundary, 0 elsewhere.
pub type Errors<'py> = (Bound<'py, PyDict>, Bound<'py, PyDict>);

/// The standard errors of each parameter.
#[pyfunction]
pub fn standard_errors<'py>(
    py: Python<'py>,
    model: &Model,
    data: &Data,
    sandwich: bool,
) -> Result<Errors<'py>> {
    let method = ErrorMethod::sandwich_if(sandwich);
    let found = model.run(py, data, |model, data| model.standard_errors_by(data, method))?;
    error_arrays(py, &model.inner, found)
}

pub fn error_arrays<'py>(
    py: Python<'py>,
    model: &rapidhmm::Model,
    found: analysis::StandardErrors,
) -> Result<Errors<'py>> {
    let (values, on_boundary) = (PyDict::new(py), PyDict::new(py));
    let named = model.named_parameters();
    let full_names: HashMap<_, _> =
        named.map(|(full, owner, one)| ((owner.emission(), one.name()), (full, one))).collect();
    for ParameterErrors { emission, name, shape, errors, .. } in found.0 {
        let known = full_names.get(&(emission, name));
        let table = |cell: fn(Uncertainty) -> f64| {
            let cells = Vec::from_iter(errors.iter().copied().map(cell));
            match known.filter(|(_, parameter)| parameter.random().is_some()) {
                Some((_, parameter)) => random::laid_out(py, parameter, &cells),
                None => copied(py, &shape, &cells),
            }
        };
        let name = known.map_or(name, |(full, _)| full);
        values.set_item(name, table(Uncertainty::value)?)?;
        on_boundary.set_item(name, table(|error| f64::from(error == Uncertainty::Boundary))?)?;
    }
    Ok((values, on_boundary))
}

type Records<'py> = Vec<Bound<'py, PyDict>>;

/// A record for each free value, the covariance of those values, and a record for each random effect.
#[pyfunction]
pub fn estimates<'py>(
    py: Python<'py>,
    model: &Model,
    data: &Data,
    level: f64,
    sandwich: bool,
) -> Result<(Records<'py>, Array<'py>, Records<'py>)> {
    let method = ErrorMethod::sandwich_if(sandwich);
    let found = model.call(py, data, |data| either!(model, own => own.estimates_by(data, level, method)))?;
    let record = |value: &EstimatedValue| {
        let record = PyDict::new(py);
        record.set_item("parameter", &value.parameter)?;
        if let Some(cluster) = value.cluster {
            record.set_item("cluster", cluster)?;
        }
        record.set_item("state", value.state)?;
        record.set_item("to", value.to)?;
        record.set_item("term", &value.term)?;
        value.level.map_or(Ok(()), |level| record.set_item("level", level))?;
        record.set_item("place", &value.place)?;
        record.set_item("estimate", value.estimate)?;
        record.set_item("se", value.uncertainty.value())?;
        record.set_item("lower", value.lower)?;
        record.set_item("upper", value.upper)?;
        Ok(record)
    };
    let table = found.table.iter().map(record).collect::<Result<_>>()?;
    let random_effects = found.random_effects.iter().map(record).collect::<Result<_>>()?;
    Ok((table, copied(py, &[found.table.len(); 2], &found.covariance)?, random_effects))
}

/// The model as text and as HTML, with standard errors if there are data.
#[pyfunction]
pub fn summary(
    py: Python<'_>,
    model: &Model,
    data: Option<&Data>,
    facts: Vec<(String, String)>,
    sandwich: bool,
) -> Result<(String, String)> {
    let mut summary =
        match data {
            Some(data) => {
                let method = ErrorMethod::sandwich_if(sandwich);
                model.call(py, data, |data| {
                either!(model, own => Ok(own.summary_with(&own.standard_errors_by(data, method)?)))
            })?
            }
            None => py.detach(|| either!(model, own => own.summary())),
        };
    summary.facts = facts;
    Ok((summary.to_string(), summary.to_html()))
}
