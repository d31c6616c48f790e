//! Likelihoods, state probabilities and paths. Results come in the order of the input's rows.

use numpy::{Element, PyArray1};
use pyo3::prelude::*;
use rapidhmm::fit::Selectable;

use crate::array::{Array, filled};
use crate::data::Data;
use crate::error::{Result, invalid};
use crate::mixture::either;
use crate::model::Model;
use crate::parts::count;
use crate::remote::with_dataset;
use crate::runtime::detached;

/// A new array that `fill` writes, with an entry for each row between the axes `before` and `after`.
pub fn by_row<'py, T: Element + Copy + Send, R: Send>(
    py: Python<'py>,
    (model, data): (&Model, &Data),
    (before, after): (&[usize], &[usize]),
    fill: impl FnOnce(&rapidhmm::Data, &mut [T]) -> rapidhmm::Result<R> + Send,
) -> Result<(R, Array<'py, T>)> {
    let shape = [before, &[data.rows(py)], after].concat();
    let (outcome, array) = filled(py, &shape, |out| model.call(py, data, |data| fill(data, out)))?;
    Ok((outcome, data.restore(array, before.len())?))
}

/// The log-likelihood of all sequences.
#[pyfunction]
pub fn score(py: Python<'_>, model: &Model, data: &Bound<'_, PyAny>) -> Result<f64> {
    with_dataset(data, |data| detached(py, model.threads, || either!(model, own => own.score(data))))
}

/// The log-likelihood of each sequence.
#[pyfunction]
pub fn score_sequences<'py>(
    py: Python<'py>,
    model: &Model,
    data: &Data,
) -> Result<Bound<'py, PyArray1<f64>>> {
    Ok(PyArray1::from_vec(py, model.call(py, data, |data| either!(model, own => own.score_sequences(data)))?))
}

/// The log-likelihood, and the probability of each state given the rows so far.
#[pyfunction]
pub fn filter<'py>(py: Python<'py>, model: &Model, data: &Data) -> Result<(f64, Array<'py>)> {
    either!(model, own => by_row(py, (model, data), (&[], &[own.states()]), |data, out| own.filter_into(data, out)))
}

/// The log-likelihood, and the probability of each state given the whole sequence.
#[pyfunction]
pub fn posteriors<'py>(py: Python<'py>, model: &Model, data: &Data) -> Result<(f64, Array<'py>)> {
    let axes: (&[_], &[_]) = (&[], &[either!(model, own => own.states())]);
    by_row(py, (model, data), axes, |data, out| either!(model, own => own.posteriors_into(data, out)))
}

/// ln bₜ(j).
#[pyfunction]
pub fn log_densities<'py>(py: Python<'py>, model: &Model, data: &Data) -> Result<Array<'py>> {
    let axes: (&[_], &[_]) = (&[], &[model.inner.states()]);
    Ok(by_row(py, (model, data), axes, |data, out| model.inner.log_densities_into(data, out))?.1)
}

/// The log joint probability of the data and a path, and that path.
#[pyfunction]
pub fn decode<'py>(
    py: Python<'py>,
    model: &Model,
    data: &Data,
    algorithm: &str,
) -> Result<(f64, Array<'py, i64>)> {
    if !matches!(algorithm, "viterbi" | "map") {
        return Err(invalid(format!("algorithm must be \"viterbi\" or \"map\", not {algorithm:?}")));
    }
    by_row(py, (model, data), (&[], &[]), |data, out| match algorithm {
        "viterbi" => either!(model, own => own.viterbi_into(data, out)),
        _ => either!(model, own => own.likeliest_states_into(data, out)),
    })
}

/// `n` paths drawn from the posterior.
#[pyfunction]
pub fn sample_paths<'py>(
    model: &Model,
    data: &Data,
    n: &Bound<'py, PyAny>,
    seed: u64,
) -> Result<Array<'py, i64>> {
    let paths @ 1.. = count(n, "n")? else { return Err(invalid("n must be at least 1")) };
    let axes: (&[_], &[_]) = (&[paths], &[]);
    Ok(by_row(
        n.py(),
        (model, data),
        axes,
        |data, out| either!(model, own => own.sample_paths_into(data, seed, out)),
    )?
    .1)
}
