//! Estimates from rows whose weight in each state is known, which is how first guesses are made.

use super::{Density, Family};
use crate::simd::LANES;
use crate::{Frames, Parameters, Result};

/// Takes M-steps on a table of `inputs` whose rows have known `weights` in each state.
pub fn fit_weighted<F: Family + ?Sized>(
    family: &F,
    parameters: &mut Parameters,
    inputs: &[f64],
    weights: &[f64],
    steps: usize,
) -> Result<()> {
    let sample = Weighted::new(inputs, weights, parameters.states());
    for _ in 0..steps {
        let mut statistics = sample.statistics(&*family.density(parameters)?);
        family.maximize(parameters, &mut statistics);
    }
    Ok(())
}

/// Rows with their weight in each state, cut into tiles.
pub(super) struct Weighted(Vec<(Frames, Frames)>);

impl Weighted {
    const TILE_ROWS: usize = 32 * LANES;

    /// A state with no weight shares one row's worth among all rows, which puts it on the data's scale.
    pub fn new(inputs: &[f64], weights: &[f64], states: usize) -> Self {
        let rows = weights.len() / states;
        let mut padded = weights.to_vec();
        for state in 0..states {
            if weights.iter().skip(state).step_by(states).all(|&weight| weight == 0.0) {
                padded.iter_mut().skip(state).step_by(states).for_each(|weight| *weight = 1.0 / rows as f64);
            }
        }
        padded.resize(rows.next_multiple_of(LANES) * states, 0.0);
        let width = inputs.len().checked_div(rows).unwrap_or(1);
        let tiles = inputs.chunks(Self::TILE_ROWS * width).zip(padded.chunks(Self::TILE_ROWS * states));
        Self(
            tiles
                .map(|(x, weights)| (Frames::from_table(x, width), Frames::from_table(weights, states)))
                .collect(),
        )
    }

    pub fn statistics(&self, density: &dyn Density) -> Vec<f64> {
        let mut statistics = vec![0.0; density.statistics_len()];
        self.0
            .iter()
            .for_each(|(frames, weights)| density.accumulate(frames, weights.rows(), &mut statistics));
        statistics
    }
}

/// The mean and variance of each of a table's `width` columns, given each row's weight. They are NaN for a
/// column that has no weight.
pub(super) fn moments(
    inputs: &[f64],
    width: usize,
    weights: impl Iterator<Item = f64> + Clone,
) -> [Vec<f64>; 2] {
    let averages = |centre: &[f64], squared: bool| -> Vec<f64> {
        let mut sums = vec![[0.0; 2]; width];
        for (row, weight) in
            inputs.chunks_exact(width).zip(weights.clone()).filter(|&(_, weight)| weight > 0.0)
        {
            for (([sum, count], x), centre) in sums.iter_mut().zip(row).zip(centre) {
                let (weight, deviation) = if x.is_nan() { (0.0, 0.0) } else { (weight, x - centre) };
                *sum += weight * deviation * if squared { deviation } else { 1.0 };
                *count += weight;
            }
        }
        sums.into_iter().map(|[sum, count]| sum / count).collect()
    };
    let means = averages(&vec![0.0; width], false);
    let variances = averages(&means, true);
    [means, variances]
}
