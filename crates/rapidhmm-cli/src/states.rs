//! The hidden states of a whole data set: the likeliest path, and the probabilities.

use std::ops::Range;

use anyhow::Result;
use rapidhmm::Model;

use crate::binding::Bound;
use crate::store::Store;
use crate::terminal::Progress;

/// The Viterbi path, in as few bytes a row as the model allows.
pub enum StatePath {
    Narrow(Store<u8>),
    Wide(Store<u32>),
}

/// A stretch of one sequence in one state.
pub struct Segment {
    pub sequence: usize,
    /// The row on which the sequence begins.
    pub origin: usize,
    pub rows: Range<usize>,
    pub state: usize,
}

impl StatePath {
    pub fn decode(model: &Model, bound: &Bound) -> Result<Self> {
        let (_progress, rows) = (Progress::new("decoding", None), bound.dataset.rows());
        let mut path = if model.states() < 256 {
            Self::Narrow(Store::zeroed(rows)?)
        } else {
            Self::Wide(Store::zeroed(rows)?)
        };
        bound.call(|data| match &mut path {
            Self::Narrow(states) => model.viterbi_into(data, &mut states[..]),
            Self::Wide(states) => model.viterbi_into(data, &mut states[..]),
        })?;
        Ok(path)
    }

    pub fn get(&self, row: usize) -> usize {
        match self {
            Self::Narrow(states) => states[row].into(),
            Self::Wide(states) => states[row] as usize,
        }
    }

    pub fn segments(&self, lengths: &[usize]) -> impl Iterator<Item = Segment> {
        let origins = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)));
        origins.zip(lengths).enumerate().flat_map(move |(sequence, (origin, length))| {
            let (mut next, end) = (origin, origin + length);
            std::iter::from_fn(move || {
                let start = Some(next).filter(|&start| start < end)?;
                next += match self {
                    Self::Narrow(states) => run_length(&states[start..end]),
                    Self::Wide(states) => run_length(&states[start..end]),
                };
                Some(Segment { sequence, origin, rows: start..next, state: self.get(start) })
            })
        })
    }
}

fn run_length<T: PartialEq>(states: &[T]) -> usize {
    states.iter().take_while(|&state| *state == states[0]).count()
}

/// p(state | all the data), with one row of the table after another.
pub fn posteriors(model: &Model, bound: &Bound) -> Result<(Store<f64>, f64)> {
    let _progress = Progress::new("smoothing", None);
    let mut table = Store::zeroed(bound.dataset.rows() * model.states())?;
    let log_likelihood = bound.call(|data| model.posteriors_into(data, &mut table))?;
    Ok((table, log_likelihood))
}
