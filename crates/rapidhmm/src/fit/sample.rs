//! A bounded part of the data, the same whatever holds them.

use std::ops::Range;

use super::Dataset;
use crate::{Data, Result};

/// A sample is about this many runs, so that it sees every part of the data.
pub(super) const RUNS: usize = 32;
/// The rows taken on either side of a landmark.
const NEAR: usize = 16;

/// Runs of rows, spread evenly over the sequences whose weight is not zero.
pub(super) struct Sample<'a> {
    pub data: Data<'a>,
    /// Where each run lies in the sequence that it came from.
    pub places: Vec<RunPosition>,
    /// Whether it is all of the data.
    pub is_whole: bool,
}

/// A run's place in its sequence.
#[derive(Clone, Copy)]
pub(super) struct RunPosition {
    /// The rows before it.
    pub offset: usize,
    /// The length of the whole sequence.
    pub length: usize,
}

impl<'a> Sample<'a> {
    /// About `wanted` rows, and those around the `landmarks`.
    pub fn of(data: &'a dyn Dataset, wanted: usize, landmarks: &[usize]) -> Result<Self> {
        Self::in_runs(data, wanted, RUNS, landmarks)
    }

    /// The same, with long sequences cut into about `count` runs in all.
    pub fn in_runs(data: &'a dyn Dataset, wanted: usize, count: usize, landmarks: &[usize]) -> Result<Self> {
        let sequences = data.sequences();
        let home = |row: usize| sequences.rows(sequences.containing(row));
        let counts =
            |&(sequence, _): &(usize, _)| data.weights().is_none_or(|weights| weights[sequence] > 0.0);
        let counted = sequences.iter().enumerate().filter(counts).map(|(_, rows)| rows);
        let frames = counted.clone().map(|rows| rows.len()).sum();
        let mut runs =
            if frames <= wanted { counted.collect() } else { spread(counted, frames, wanted, count) };
        if !landmarks.is_empty() {
            let around =
                |&row: &usize| row.saturating_sub(NEAR).max(home(row).start)..home(row).end.min(row + NEAR);
            runs.extend(landmarks.iter().map(around));
            runs.sort_by_key(|run| run.start);
            runs.dedup_by(|next, kept| {
                let overlaps = next.start < kept.end;
                kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
                overlaps
            });
        }
        let place = |run: &Range<usize>| {
            let sequence = home(run.start);
            RunPosition { offset: run.start - sequence.start, length: sequence.len() }
        };
        Ok(Self {
            places: runs.iter().map(place).collect(),
            data: data.excerpt(runs)?,
            is_whole: frames <= wanted,
        })
    }

    /// Whether some run is less than the whole of its sequence.
    pub fn is_cut(&self) -> bool {
        self.places.iter().zip(self.data.sequences().iter()).any(|(place, run)| run.len() < place.length)
    }
}

/// Evenly spaced runs. A sequence is cut only if it would be too large a part of them.
fn spread(
    sequences: impl Iterator<Item = Range<usize>>,
    frames: usize,
    wanted: usize,
    count: usize,
) -> Vec<Range<usize>> {
    let (run, share) = (wanted.div_ceil(count).max(wanted.min(16)), wanted as f64 / frames as f64);
    let (mut runs, mut seen, mut taken) = (Vec::new(), 0, 0);
    for sequence in sequences {
        let piece = if sequence.len() <= 4 * run.max(wanted / RUNS) { sequence.len() } else { run };
        let mut next = 0;
        // A piece is due when the rows passed have earned all those taken so far.
        while let due = ((taken as f64 / share) as usize).saturating_sub(seen).max(next)
            && due < sequence.len()
        {
            let first = if piece == sequence.len() { 0 } else { due };
            next = sequence.len().min(first + piece);
            runs.push(sequence.start + first..sequence.start + next);
            taken += next - first;
        }
        seen += sequence.len();
    }
    runs
}
