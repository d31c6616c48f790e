//! Fitting, by the library's steps or by Python's.

use std::sync::Arc;

use pyo3::prelude::*;
use rapidhmm::fit::Progress;
use rapidhmm::{FitOptions, FitReport};

use crate::error::{Result, external};
use crate::model::Model;
use crate::parts::count;
use crate::remote::with_dataset;
use crate::runtime::Watch;

/// How to fit.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct Options {
    plain: FitOptions<'static>,
    /// Called with the number of starts tried (None for a step of the winner) and the log-likelihood.
    progress: Option<Py<PyAny>>,
}

#[pymethods]
impl Options {
    #[new]
    #[pyo3(signature = (n_iter=None, tol=None, n_init=None, seed=0, progress=None))]
    fn new(
        n_iter: Option<&Bound<'_, PyAny>>,
        tol: Option<f64>,
        n_init: Option<&Bound<'_, PyAny>>,
        seed: u64,
        progress: Option<Py<PyAny>>,
    ) -> Result<Self> {
        let n_iter = n_iter.map(|n| count(n, "n_iter")).transpose()?;
        let n_init = n_init.map(|n| count(n, "n_init")).transpose()?;
        Ok(Self { plain: FitOptions { n_iter, tol, n_init, seed, ..FitOptions::default() }, progress })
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
        watch.detached(py, threads, || fit(&FitOptions { progress: Some(&tell), ..self.plain }))
    }
}

/// How a fit went.
#[pyclass(frozen, get_all, module = "rapidhmm._native")]
pub struct Report {
    log_likelihood: f64,
    history: Vec<f64>,
    converged: bool,
    degenerate: bool,
}

impl From<FitReport> for Report {
    fn from(FitReport { log_likelihood, history, converged, degenerate, .. }: FitReport) -> Self {
        Self { log_likelihood, history, converged, degenerate }
    }
}

/// Fits the model in place.
#[pyfunction]
pub fn fit(py: Python<'_>, model: &mut Model, data: &Bound<'_, PyAny>, options: &Options) -> Result<Report> {
    with_dataset(data, |data| options.run(py, model.threads, |options| model.inner.fit(data, options)))
        .map(Report::from)
}

/// Climbs from the starts that `begin(index, seed)` makes, by `step(start)`, and returns the best.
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

/// The place of the lowest loss, where each comes with whether its fit is degenerate.
#[pyfunction]
pub fn best_of(losses: Vec<(f64, bool)>) -> Result<usize> {
    Ok(rapidhmm::fit::best_of(&losses)?)
}
