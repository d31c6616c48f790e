//! A bounded part of the data, the same whatever holds them.

use std::collections::HashMap;
use std::ops::Range;

use super::Dataset;
use crate::{Data, Result};

/// A sample is about this many runs, so that it sees every part of the data.
pub(super) const RUNS: usize = 32;
/// The rows taken on either side of a landmark.
const NEAR: usize = 16;

/// Runs of rows, spread evenly over the data. If the sequences have weights, a row's chance of being taken is in
/// proportion to its weight, and the runs get weights that make up for that.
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
        let weight = |sequence: usize| data.weights().map_or(1.0, |weights| weights[sequence]);
        let counted = sequences.iter().enumerate().map(|(sequence, rows)| (rows, weight(sequence)));
        let counted = counted.filter(|&(_, weight)| weight > 0.0);
        let frames: usize = counted.clone().map(|(rows, _)| rows.len()).sum();
        let total: f64 = counted.clone().map(|(rows, weight)| rows.len() as f64 * weight).sum();
        let (is_whole, chance) = (frames <= wanted, |weight: f64| wanted as f64 * (weight / total));
        let mut runs = match is_whole {
            true => counted.map(|(rows, _)| rows).collect(),
            false => spread(counted.map(|(rows, weight)| (rows, chance(weight))), frames, wanted, count),
        };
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
        let (places, mut excerpt) = (runs.iter().map(place).collect(), data.excerpt(runs)?);
        if let Some(weights) = excerpt.weights().filter(|_| !is_whole) {
            // Only a sequence that was certain to be taken counts for more than the others. The mean weight of a
            // row stays that of the data.
            let relative = Vec::from_iter(weights.iter().map(|&weight| chance(weight).max(1.0)));
            let sum: f64 =
                excerpt.sequences().iter().zip(&relative).map(|(run, one)| run.len() as f64 * one).sum();
            let unit = total / frames as f64 * excerpt.frames() as f64 / sum;
            let heaviest = weights.iter().copied().fold(0.0, f64::max);
            let weights = Vec::from_iter(relative.iter().map(|one| (one * unit).min(heaviest)));
            excerpt = excerpt.with_weights(weights)?;
        }
        Ok(Self { data: excerpt, places, is_whole })
    }

    /// Whether some run is less than the whole of its sequence.
    pub fn is_cut(&self) -> bool {
        self.places.iter().zip(self.data.sequences().iter()).any(|(place, run)| run.len() < place.length)
    }
}

/// Evenly spaced runs from sequences, each of which comes with the share of its rows that is to be taken. A sequence
/// is cut only if it would be too large a part of the sample.
fn spread(
    sequences: impl Iterator<Item = (Range<usize>, f64)>,
    frames: usize,
    wanted: usize,
    count: usize,
) -> Vec<Range<usize>> {
    let run = wanted.div_ceil(count).max(wanted.min(16));
    // The rows taken so far, less those that the sequences passed were entitled to. A run is due when that reaches
    // zero. It is kept slightly above zero between sequences, so that one of negligible weight is passed over.
    let (mut runs, mut excess, least) = (Vec::new(), 0_f64, 0.5 * wanted as f64 / frames as f64);
    for (sequence, share) in sequences {
        if share >= 1.0 {
            runs.push(sequence);
            continue;
        }
        let (is_cut, mut next) = (sequence.len() > 4 * run.max(wanted / RUNS), 0);
        excess = excess.max(least);
        while let due = ((excess / share) as usize).max(next)
            && due < sequence.len()
        {
            let first = if is_cut { due } else { 0 };
            next = if is_cut { sequence.len().min(first + run) } else { sequence.len() };
            runs.push(sequence.start + first..sequence.start + next);
            excess += (next - first) as f64;
        }
        excess -= share * sequence.len() as f64;
    }
    runs
}

/// The data with one copy of each distinct sequence, weighted by all its copies, if that halves the rows. Every
/// likelihood and every expected count stays the same.
pub(super) fn without_copies<'a>(data: &'a Data) -> Result<Option<Data<'a>>> {
    let (mut places, mut runs, mut weights, mut rows) = (HashMap::new(), Vec::new(), Vec::new(), 0);
    for (sequence, run) in data.sequences().iter().enumerate() {
        let mut key = Vec::new();
        for block in data.columns(0..data.width()).chain(data.labels().map(|labels| labels.select(0..1))) {
            for column in 0..block.width() {
                key.extend(run.clone().map(|row| block.get(row, column).to_bits()));
            }
        }
        let place = *places.entry(key).or_insert_with(|| {
            rows += run.len();
            runs.push(run);
            weights.push(0.0);
            runs.len() - 1
        });
        weights[place] += data.weights().map_or(1.0, |weights| weights[sequence]);
        if 2 * rows > data.frames() {
            return Ok(None);
        }
    }
    // Sums of the very largest weights are too large to be weights.
    Ok(data.excerpt(runs)?.with_weights(weights).ok())
}
