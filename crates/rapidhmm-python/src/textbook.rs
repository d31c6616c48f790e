//! The textbook recursions.

use pyo3::prelude::*;
use rapidhmm::textbook::{self, Expectations, Grid, Method};

use crate::array::{Array, Floats, copied, tuple};
use crate::error::{Result, invalid};

/// The start, the transitions and the likelihoods of one sequence.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct Trellis(textbook::Trellis);

#[pymethods]
impl Trellis {
    #[new]
    fn new(
        startprob: &Bound<'_, PyAny>,
        transmat: &Bound<'_, PyAny>,
        likelihoods: &Bound<'_, PyAny>,
        log: bool,
    ) -> Result<Self> {
        let (start, transitions) = (Floats::new(startprob, "startprob")?, Floats::new(transmat, "transmat")?);
        let (states, likelihoods) = (start.values().len(), Floats::new(likelihoods, "likelihoods")?);
        if !matches!(*likelihoods.shape(), [_, columns] if columns == states) {
            let shape = tuple(likelihoods.shape());
            return Err(invalid(format!(
                "likelihoods must have shape (frames, {states}), but have shape {shape}"
            )));
        }
        let (start, transitions) =
            (start.shaped(&[states], "startprob")?, transitions.shaped(&[states; 2], "transmat")?);
        let build = if log { textbook::Trellis::from_logs } else { textbook::Trellis::new };
        Ok(Self(build(start, transitions, likelihoods.values())?))
    }

    fn forward<'py>(&self, py: Python<'py>, method: &str) -> Result<(Array<'py>, Option<Array<'py>>, f64)> {
        let method = parse(method)?;
        let forward = py.detach(|| self.0.forward(method))?;
        let scale = forward.scale.map(|scale| copied(py, &[scale.len()], &scale)).transpose()?;
        Ok((array(py, &forward.alpha)?, scale, forward.log_likelihood))
    }

    fn backward<'py>(&self, py: Python<'py>, method: &str) -> Result<(Array<'py>, f64)> {
        let method = parse(method)?;
        let backward = py.detach(|| self.0.backward(method))?;
        Ok((array(py, &backward.beta)?, backward.log_likelihood))
    }

    fn expectations<'py>(&self, py: Python<'py>) -> Result<(Array<'py>, Array<'py>)> {
        let (Expectations { gamma, xi }, states) = (py.detach(|| self.0.expectations())?, self.0.states());
        Ok((array(py, &gamma)?, copied(py, &[xi.len(), states, states], &xi.concat().concat())?))
    }

    fn q_function(&self, gamma: &Bound<'_, PyAny>, xi: &Bound<'_, PyAny>) -> Result<f64> {
        Ok(self.0.q_function(&expectations(gamma, xi)?)?)
    }

    fn viterbi<'py>(&self, py: Python<'py>) -> Result<(f64, Array<'py, i64>)> {
        let (log_probability, path) = py.detach(|| self.0.viterbi())?;
        let path: Vec<i64> = path.into_iter().map(|state| state as i64).collect();
        Ok((log_probability, copied(py, &[path.len()], &path)?))
    }

    /// The M-step: the start, the transitions and the probabilities of the symbols.
    #[staticmethod]
    fn maximize<'py>(
        gamma: &Bound<'py, PyAny>,
        xi: &Bound<'py, PyAny>,
        symbols: &Bound<'py, PyAny>,
        count: usize,
    ) -> Result<(Array<'py>, Array<'py>, Array<'py>)> {
        let (py, symbols) = (gamma.py(), Floats::new(symbols, "symbols")?);
        let support = rapidhmm::Support::Symbol(count);
        if let Some(value) = symbols.values().iter().find(|value| value.is_nan() || !support.admits(**value))
        {
            return Err(invalid(format!("{value} is not {support}")));
        }
        let symbols: Vec<usize> = symbols.values().iter().map(|&symbol| symbol as usize).collect();
        let found = expectations(gamma, xi)?.maximize(&symbols, count)?;
        Ok((
            copied(py, &[found.start.len()], &found.start)?,
            array(py, &found.transitions)?,
            array(py, &found.emissions)?,
        ))
    }
}

fn parse(method: &str) -> Result<Method> {
    match method {
        "plain" => Ok(Method::Plain),
        "scaled" => Ok(Method::Scaled),
        "log" => Ok(Method::Log),
        _ => Err(invalid(format!("method must be \"plain\", \"scaled\" or \"log\", not {method:?}"))),
    }
}

fn array<'py>(py: Python<'py>, table: &Grid) -> Result<Array<'py>> {
    copied(py, &[table.len(), table.first().map_or(0, Vec::len)], &table.concat())
}

fn expectations(gamma: &Bound<'_, PyAny>, xi: &Bound<'_, PyAny>) -> Result<Expectations> {
    let (gamma, xi) = (Floats::new(gamma, "gamma")?, Floats::new(xi, "xi")?);
    let &[frames @ (1..), states @ (1..)] = gamma.shape() else {
        return Err(invalid(format!("gamma must have shape (frames, states), not {}", tuple(gamma.shape()))));
    };
    let table = |values: &[f64]| values.chunks(states).map(<[f64]>::to_vec).collect();
    let xi = xi.shaped(&[frames - 1, states, states], "xi")?;
    Ok(Expectations { gamma: table(gamma.values()), xi: xi.chunks(states * states).map(table).collect() })
}
