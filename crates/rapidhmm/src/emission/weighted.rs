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

/// The values of one column, each with its row's weight in one state. A summary of no values is NaN.
#[derive(Clone, Copy, Debug)]
pub struct Points<'a> {
    /// From the column's first value on, `width` apart.
    values: &'a [f64],
    width: usize,
    /// From the state's first weight on, `states` apart.
    weights: &'a [f64],
    states: usize,
}

impl<'a> Points<'a> {
    pub(super) fn new(
        inputs: &'a [f64],
        width: usize,
        column: usize,
        weights: &'a [f64],
        states: usize,
        state: usize,
    ) -> Self {
        let from = |table: &'a [f64], first| table.get(first..).unwrap_or_default();
        Self { values: from(inputs, column), width, weights: from(weights, state), states }
    }

    /// Each value that is present and has weight, with that weight.
    pub fn iter(self) -> impl Iterator<Item = (f64, f64)> {
        let pairs = self.values.iter().step_by(self.width).zip(self.weights.iter().step_by(self.states));
        pairs.map(|(&x, &weight)| (x, weight)).filter(|&(x, weight)| weight > 0.0 && !x.is_nan())
    }

    /// The weighted mean.
    pub fn mean(self) -> f64 {
        self.average(|x| x)
    }

    /// The weighted variance.
    pub fn variance(self) -> f64 {
        let mean = self.mean();
        self.average(|x| (x - mean).powi(2))
    }

    /// The values under which these shares of the weight lie.
    pub fn quantiles<const N: usize>(self, shares: [f64; N]) -> [f64; N] {
        let (mut points, mut total): (Vec<_>, _) = (self.iter().collect(), 0.0);
        points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for (_, weight) in &mut points {
            total += *weight;
            *weight = total;
        }
        let reaching = |share: f64| points.partition_point(|&(_, so_far)| so_far < share * total);
        shares.map(|share| points.get(reaching(share)).map_or(f64::NAN, |&(x, _)| x))
    }

    fn average(self, term: impl Fn(f64) -> f64) -> f64 {
        let (sum, count) = self
            .iter()
            .fold((0.0, 0.0), |(sum, count), (x, weight)| (sum + weight * term(x), count + weight));
        sum / count
    }
}
