//! Fitting, by the library's steps or by Python's.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use rapidhmm::fit::Progress;
use rapidhmm::{FitOptions, FitReport};

use crate::error::{Result, external};
use crate::mixture::either;
use crate::model::Model;
use crate::parts::count;
use crate::remote::with_dataset;
use crate::runtime::{Watch, detached};

/// How to fit.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct Options {
    plain: FitOptions<'static>,
    order_by: Option<String>,
    /// Called with the number of starts tried (None for a step of the winner) and the log-likelihood.
    progress: Option<Py<PyAny>>,
}

#[pymethods]
impl Options {
    #[new]
    #[pyo3(signature = (n_iter=None, tol=None, n_init=None, seed=0, progress=None, order_by=None))]
    fn new(
        n_iter: Option<&Bound<'_, PyAny>>,
        tol: Option<f64>,
        n_init: Option<&Bound<'_, PyAny>>,
        seed: u64,
        progress: Option<Py<PyAny>>,
        order_by: Option<String>,
    ) -> Result<Self> {
        let n_iter = n_iter.map(|n| count(n, "n_iter")).transpose()?;
        let n_init = n_init.map(|n| count(n, "n_init")).transpose()?;
        Ok(Self {
            plain: FitOptions { n_iter, tol, n_init, seed, ..FitOptions::default() },
            order_by,
            progress,
        })
    }
}

impl Options {
    /// Runs a fit with these options, without the GIL.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        threads: Option<usize>,
        fit: impl FnOnce(&FitOptions) -> rapidhmm::Result<T> + Send,
    ) -> rapidhmm::Result<T> {
        let watch: Arc<Watch> = Watch::new();
        let tell = |news| {
            let arguments = match news {
                Progress::Search { starts, log_likelihood } => (Some(starts), log_likelihood),
                Progress::Step { log_likelihood, .. } => (None, log_likelihood),
                _ => return,
            };
            if let Some(progress) = &self.progress {
                watch.call(|py| progress.call1(py, arguments).map(drop));
            }
        };
        watch.detached(py, threads, || {
            fit(&FitOptions { order_by: self.order_by.as_deref(), progress: Some(&tell), ..self.plain })
        })
    }
}

/// How a fit went.
#[pyclass(frozen, get_all, module = "rapidhmm._native")]
pub struct Report {
    log_likelihood: f64,
    history: Vec<f64>,
    converged: bool,
    degenerate: bool,
    doubtful: bool,
    /// The log-likelihood of each distinct optimum, and how many starts reached it.
    optima: Vec<(f64, usize)>,
}

impl From<FitReport> for Report {
    fn from(report: FitReport) -> Self {
        let doubtful = report.is_doubtful();
        let optima = report.optima.iter().map(|optimum| (optimum.log_likelihood, optimum.starts)).collect();
        let FitReport { log_likelihood, history, converged, degenerate, .. } = report;
        Self { log_likelihood, history, converged, degenerate, doubtful, optima }
    }
}

/// Fits the model in place.
#[pyfunction]
pub fn fit(py: Python<'_>, model: &mut Model, data: &Bound<'_, PyAny>, options: &Options) -> Result<Report> {
    let Model { inner, mixture, threads } = model;
    let mut fit = |data: &dyn rapidhmm::Dataset, options: &FitOptions| match mixture {
        Some(mixture) => mixture.fit(data, options),
        None => inner.fit(data, options),
    };
    with_dataset(data, |data| options.run(py, *threads, |options| fit(data, options))).map(Report::from)
}

/// Moves the estimates that plain steps left on the edge of their range just inside it, and returns the
/// log-likelihood there.
#[pyfunction]
pub fn keep_events_possible(py: Python<'_>, model: &mut Model, data: &Bound<'_, PyAny>) -> Result<f64> {
    with_dataset(data, |data| detached(py, model.threads, || model.inner.keep_events_possible(data)))
}

/// Runs EM from the starts that `begin(index, seed)` makes, by `step(start)`, and returns the best.
#[pyfunction]
pub fn fit_with(
    py: Python<'_>,
    begin: Py<PyAny>,
    step: Py<PyAny>,
    rows: usize,
    options: &Options,
) -> Result<(Py<PyAny>, Report)> {
    let begin = |index, seed| Python::attach(|py| begin.call1(py, (index, seed))).map_err(external);
    let step = |start: &mut Py<PyAny>| {
        Python::attach(|py| step.call1(py, (&*start,))?.extract(py)).map_err(external)
    };
    let (winner, report) =
        options.run(py, None, |options| rapidhmm::fit::fit_with(options, rows, begin, step))?;
    Ok((winner, report.into()))
}

/// `log_likelihood`, `parameters`, `aic` and `bic`. Emissions that are written in Python give their own count of
/// `parameters`.
#[pyfunction]
#[pyo3(signature = (model, data, parameters=None))]
pub fn criteria<'py>(
    model: &Model,
    data: &Bound<'py, PyAny>,
    parameters: Option<usize>,
) -> Result<Bound<'py, PyDict>> {
    let py = data.py();
    let found =
        with_dataset(data, |data| detached(py, model.threads, || either!(model, own => own.criteria(data))))?;
    let parameters = parameters.unwrap_or(found.parameters);
    let (uncounted, criteria) = (parameters as f64 - found.parameters as f64, PyDict::new(py));
    criteria.set_item("log_likelihood", found.log_likelihood)?;
    criteria.set_item("parameters", parameters)?;
    criteria.set_item("aic", found.aic + 2.0 * uncounted)?;
    criteria.set_item("bic", found.bic + found.sample_size.max(1.0).ln() * uncounted)?;
    Ok(criteria)
}

/// The place of the lowest loss, where each comes with whether its fit is degenerate.
#[pyfunction]
pub fn best_of(losses: Vec<(f64, bool)>) -> Result<usize> {
    Ok(rapidhmm::fit::best_of(&losses)?)
}
