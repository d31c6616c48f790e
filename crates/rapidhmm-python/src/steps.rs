//! The E-step and the M-step apart, for likelihoods and hooks that are written in Python.

use pyo3::prelude::*;
use rapidhmm::emission::{Precomputed, fit_weighted};
use rapidhmm::textbook::{Method, Trellis};
use rapidhmm::{Emission, Moves, Start, Statistics, Transitions};

use crate::array::{Array, Floats, copied};
use crate::data::Data;
use crate::error::{Result, invalid};
use crate::inference::by_row;
use crate::model::Model;
use crate::runtime::{detached, threads};

/// The rows that set an M-step's floors.
const CALIBRATION_ROWS: usize = 1024;

/// A model whose data are log-likelihoods, and whose start and moves are weights that need not sum to one.
#[pyfunction]
pub fn weighted_chain(
    start: &Bound<'_, PyAny>,
    moves: &Bound<'_, PyAny>,
    n_jobs: Option<isize>,
) -> Result<Model> {
    let (start, moves) =
        (Floats::new(start, "startprob_subnorm_")?, Floats::new(moves, "transmat_subnorm_")?);
    let states = start.values().len();
    let moves = moves.shaped(&[states, states], "transmat_subnorm_")?;
    let (start, transitions) =
        (Start::unnormalized(start.values())?, Transitions::unnormalized(Moves::all(states)?, moves)?);
    let inner = rapidhmm::Model::new(start, transitions, vec![Emission::new(Precomputed, states, states)?])?;
    Ok(Model::single(inner, threads(n_jobs)?))
}

/// The log-likelihood, the posteriors, and the expected count of each move.
#[pyfunction]
pub fn expect<'py>(py: Python<'py>, model: &Model, data: &Data) -> Result<(f64, Array<'py>, Array<'py>)> {
    let axes: (&[_], &[_]) = (&[], &[model.inner.states()]);
    let (statistics, posteriors) =
        by_row(py, (model, data), axes, |data, out| model.inner.expect_into(data, out, None))?;
    Ok((statistics.log_likelihood, posteriors, copied(py, &[statistics.moves.len()], &statistics.moves)?))
}

/// ln α and ln β of one sequence.
#[pyfunction]
pub fn log_lattices<'py>(
    model: &Model,
    log_likelihoods: &Bound<'py, PyAny>,
) -> Result<(Array<'py>, Array<'py>)> {
    let (py, table) = (log_likelihoods.py(), Floats::new(log_likelihoods, "log_likelihoods")?);
    let transitions = &model.inner.transitions;
    let transmat = transitions.moves().to_dense(&transitions.constant().unwrap_or_default())?;
    let trellis = Trellis::from_logs(&model.inner.start_probabilities()?, &transmat, table.values())?;
    let (alpha, beta) = detached(py, None, || {
        Ok((trellis.forward(Method::Log)?.alpha, trellis.backward(Method::Log)?.beta))
    })?;
    let shape = [trellis.frames(), trellis.states()];
    Ok((copied(py, &shape, &alpha.concat())?, copied(py, &shape, &beta.concat())?))
}

/// The M-step of the start and the transitions, given their expected counts. The emissions are dropped.
#[pyfunction]
pub fn maximize_chain(model: &mut Model, starts: &Bound<'_, PyAny>, moves: &Bound<'_, PyAny>) -> Result<()> {
    let counts = |values, name| -> Result<Vec<f64>> {
        let counts = Floats::new(values, name)?.values().to_vec();
        match counts.iter().find(|count| !(0.0..f64::INFINITY).contains(*count)) {
            Some(count) => Err(invalid(format!("{name} must be finite and not negative, but holds {count}"))),
            None => Ok(counts),
        }
    };
    let (start, moves) = (counts(starts, "stats['start']")?, counts(moves, "stats['trans']")?);
    // Precomputed likelihoods have no statistics, so only the chain takes a step.
    let states = model.inner.states();
    let silent = vec![rapidhmm::Emission::new(rapidhmm::emission::Precomputed, states, states)?];
    let mut chain = model.inner.clone().rebuilt(|parts| parts.emissions = silent)?;
    chain.maximize(&mut Statistics { start, moves, emissions: vec![Vec::new()], ..Statistics::default() })?;
    model.inner = chain.rebuilt(|parts| parts.emissions.clone_from(&model.inner.emissions))?;
    Ok(())
}

/// The M-step of the first emission, on rows with these weights in each state. `sample` sets the floors.
#[pyfunction]
pub fn maximize_emission(
    model: &mut Model,
    rows: &Bound<'_, PyAny>,
    weights: &Bound<'_, PyAny>,
    sample: &Bound<'_, PyAny>,
) -> Result<()> {
    let (py, states, mut emission) = (rows.py(), model.inner.states(), model.inner.emissions[0].clone());
    let (rows, weights, sample) =
        (Floats::new(rows, "X")?, Floats::new(weights, "posteriors")?, Floats::new(sample, "X")?);
    let (width, family) = (emission.width(), emission.family().clone());
    let count = (rows.values().len() / width).max(1);
    let (rows, weights) =
        (rows.shaped(&[count, width], "X")?, weights.shaped(&[count, states], "posteriors")?);
    let sample = sample.values().chunks_exact(width);
    let sample: Vec<_> =
        sample.clone().step_by(sample.len() / CALIBRATION_ROWS + 1).flatten().copied().collect();
    family.calibrate(emission.parameters_mut(), &sample);
    detached(py, None, || fit_weighted(&*family, emission.parameters_mut(), rows, weights, 1))?;
    model.inner = model.inner.clone().rebuilt(|parts| parts.emissions[0] = emission)?;
    Ok(())
}
