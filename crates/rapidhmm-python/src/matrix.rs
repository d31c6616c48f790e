//! States × states matrices, dense or SciPy sparse, as one value for each move.

use std::borrow::Cow;

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use rapidhmm::{Error, Moves};

use crate::array::Floats;
use crate::error::{Result, invalid};

/// A matrix with a value for each move that it stores.
pub struct Matrix<'py> {
    pub moves: Moves,
    values: Floats<'py>,
    name: &'static str,
}

impl<'py> Matrix<'py> {
    pub fn new(matrix: &Bound<'py, PyAny>, states: usize, name: &'static str) -> Result<Self> {
        if matrix.is_instance_of::<PyUntypedArray>() || !matrix.hasattr("tocsr")? {
            let values = Floats::new(matrix, name)?;
            values.shaped(&[states, states], name)?;
            return Ok(Self { moves: Moves::all(states)?, values, name });
        }
        let shape = matrix.getattr("shape")?;
        if shape.ne((states, states))? {
            return Err(invalid(format!(
                "{name} must have shape ({states}, {states}), but has shape {shape}"
            )));
        }
        let mut rows = matrix.call_method0("tocsr")?;
        if !rows.getattr("has_canonical_format")?.is_truthy()? {
            rows = rows.call_method0("copy")?;
            rows.call_method0("sum_duplicates")?;
        }
        let indices = |attribute| -> Result<Vec<usize>> {
            Ok(Floats::new(&rows.getattr(attribute)?, name)?.values().iter().map(|&i| i as usize).collect())
        };
        let moves = Moves::listed(indices("indptr")?, indices("indices")?)?;
        Ok(Self { moves, values: Floats::new(&rows.getattr("data")?, name)?, name })
    }

    /// The value of each of its moves.
    pub fn values(&self) -> &[f64] {
        self.values.values()
    }

    /// The moves whose value is not zero.
    pub fn nonzero(&self) -> Result<Moves> {
        let (mut starts, mut targets) = (vec![0], Vec::new());
        for origin in 0..self.moves.states() {
            let row = self.moves.targets(origin).zip(&self.values.values()[self.moves.out_of(origin)]);
            targets.extend(row.filter(|(_, value)| **value != 0.0).map(|(target, _)| target));
            if starts.last() == Some(&targets.len()) {
                return Err(invalid(format!("{} allows no move out of state {origin}", self.name)));
            }
            starts.push(targets.len());
        }
        Ok(Moves::listed(starts, targets)?)
    }

    /// The value of each of the `allowed` moves. All others must be zero.
    pub fn on(&self, allowed: &Moves) -> rapidhmm::Result<Cow<'_, [f64]>> {
        if self.moves == *allowed {
            return Ok(self.values.values().into());
        }
        let mut values = vec![0.0; allowed.count()];
        let mut candidates = allowed.iter().zip(&mut values).peekable();
        for (step, &value) in self.moves.iter().zip(self.values.values()) {
            while candidates.next_if(|(candidate, _)| *candidate < step).is_some() {}
            if let Some((_, place)) = candidates.next_if(|(candidate, _)| *candidate == step) {
                *place = value;
            } else if value != 0.0 {
                let problem = format!("holds {value} at {step:?}, a move that transition_mask forbids");
                return Err(Error::parameter(self.name, problem));
            }
        }
        Ok(values.into())
    }
}
