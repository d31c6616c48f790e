//! The samples of sequences that a mixture's starts are compared on.

use std::ops::Range;

use rand::RngExt;

use crate::fit::Dataset;
use crate::fit::init::row_width;
use crate::{Data, Mixture, Result, Rng};

/// The first sample has this many rows, or this many for each parameter. Each later one is `GROWTH` times as large.
const FIRST_ROWS: usize = 1 << 14;
const ROWS_A_PARAMETER: usize = 20;
const GROWTH: usize = 5;
/// A sample has this many sequences for each cluster, if the data do. To that end it takes only the beginnings of long
/// ones, but at least this many rows of each.
const SEQUENCES_A_CLUSTER: usize = 50;
const SHORTEST_CUT: usize = 128;
/// Starts are made only on data of up to this many values.
pub(super) const MOST_VALUES: usize = 1 << 22;

/// The rows and the weight of each sequence that has any weight.
pub(super) fn counted(data: &dyn Dataset) -> impl Iterator<Item = (Range<usize>, f64)> + Clone {
    let weight = |sequence: usize| data.weights().map_or(1.0, |weights| weights[sequence]);
    data.sequences()
        .iter()
        .enumerate()
        .map(move |(at, rows)| (rows, weight(at)))
        .filter(|(_, weight)| *weight > 0.0)
}

/// Those sequences, in memory.
pub(super) fn whole(data: &dyn Dataset) -> Result<Data<'_>> {
    data.excerpt(counted(data).map(|(rows, _)| rows).collect())
}

/// Ever larger samples, none of which is much of the data.
pub(super) fn samples<'a>(mixture: &Mixture, data: &'a dyn Dataset, rng: &mut Rng) -> Result<Vec<Data<'a>>> {
    let (mut samples, mut rows) = (Vec::new(), FIRST_ROWS.max(ROWS_A_PARAMETER * mixture.free_parameters()));
    while (samples.is_empty() || rows * row_width(mixture.layout()) <= MOST_VALUES)
        && let Some(sample) = sample(mixture, data, rows, rng)?
    {
        rows = GROWTH * rows.max(sample.frames());
        samples.push(sample);
    }
    Ok(samples)
}

/// About so many `rows` of sequences that are drawn in proportion to their weights, unless that is much of the data.
fn sample<'a>(
    mixture: &Mixture,
    data: &'a dyn Dataset,
    rows: usize,
    rng: &mut Rng,
) -> Result<Option<Data<'a>>> {
    let (count, enough) = (counted(data).count(), SEQUENCES_A_CLUSTER * mixture.clusters());
    let may_cut = mixture.models().iter().all(|model| model.end_weights().is_none());
    let longest = if may_cut { (rows / enough.min(count)).max(SHORTEST_CUT) } else { usize::MAX };
    let cut = |rows: Range<usize>| rows.start..rows.start + rows.len().min(longest);
    let frames: usize = counted(data).map(|(rows, _)| cut(rows).len()).sum();
    let share = (rows as f64 / frames as f64).max(enough as f64 / count as f64).min(1.0);
    if 2.0 * share * frames as f64 >= data.frames() as f64 {
        return Ok(None);
    }
    let mean = counted(data).map(|(_, weight)| weight).sum::<f64>() / count as f64;
    let (mut runs, mut weights) = (Vec::new(), Vec::new());
    for (rows, weight) in counted(data) {
        let chance = if share == 1.0 { 1.0 } else { (share * weight / mean).min(1.0) };
        if rng.random::<f64>() < chance {
            runs.push(cut(rows));
            weights.push(if chance == 1.0 { weight * share } else { mean });
        }
    }
    (runs.len() >= mixture.clusters()).then(|| data.excerpt(runs)?.with_weights(weights)).transpose()
}
