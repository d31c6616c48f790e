//! A bounded part of the data, chosen by the lengths of the sequences alone.

use std::ops::Range;

use super::Dataset;
use crate::{Data, Result};

/// A sample is about this many runs, so that it sees every part of the data.
const RUNS: usize = 32;

/// Runs of rows, spread evenly over the data.
pub(super) struct Sample<'a> {
    pub data: Data<'a>,
    /// Where each run lies in the sequence that it came from.
    pub places: Vec<Place>,
    /// Whether it is all of the data.
    pub is_whole: bool,
}

/// A run's place in its sequence.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The rows before it.
    pub offset: usize,
    /// The length of the whole sequence.
    pub length: usize,
}

impl<'a> Sample<'a> {
    /// About `wanted` rows. A sequence is cut only if it would be too large a part of them.
    pub fn of(data: &'a dyn Dataset, wanted: usize) -> Result<Self> {
        let (sequences, frames) = (data.sequences(), data.frames());
        let (mut runs, mut places) = (Vec::new(), Vec::new());
        let mut take = |run: Range<usize>, sequence: &Range<usize>| {
            places.push(Place { offset: run.start - sequence.start, length: sequence.len() });
            runs.push(run);
        };
        if frames <= wanted {
            sequences.iter().for_each(|sequence| take(sequence.clone(), sequence));
        } else {
            let (run, share) = (wanted.div_ceil(RUNS).max(wanted.min(16)), wanted as f64 / frames as f64);
            let (mut seen, mut taken) = (0, 0);
            for sequence in sequences {
                let piece = if sequence.len() <= 4 * run { sequence.len() } else { run };
                let mut next = 0;
                // A piece is due when the rows passed have earned all those taken so far.
                while let due = ((taken as f64 / share) as usize).saturating_sub(seen).max(next)
                    && due < sequence.len()
                {
                    let first = if piece == sequence.len() { 0 } else { due };
                    next = sequence.len().min(first + piece);
                    take(sequence.start + first..sequence.start + next, sequence);
                    taken += next - first;
                }
                seen += sequence.len();
            }
        }
        Ok(Self { data: data.excerpt(runs)?, places, is_whole: frames <= wanted })
    }

    /// Whether some run begins after the start of its sequence.
    pub fn is_cut(&self) -> bool {
        self.places.iter().any(|place| place.offset > 0)
    }
}
