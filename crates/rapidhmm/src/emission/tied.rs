//! Several states that share one emission.

use super::{Density, Tails};
use crate::simd::{Row, Scratch};
use crate::{Frames, Rng, vectorized};

/// The density of a family that has fewer distributions than the chain has states. Each is computed once, copied to
/// its states, and fitted to the rows of them all.
pub(super) struct TiedDensity<'a> {
    pub distributions: Box<dyn Density + 'a>,
    pub count: usize,
    pub emission_of: &'a [usize],
}

impl TiedDensity<'_> {
    /// Has `write` fill a table of distributions, and copies it to the table of states.
    fn spread(&self, frames: &Frames, out: &mut [Row], write: impl FnOnce(&mut [Row])) {
        let mut table = Scratch::new(frames.len() * self.count);
        write(&mut table);
        for (out, step) in out.chunks_exact_mut(self.emission_of.len()).zip(table.chunks_exact(self.count)) {
            out.iter_mut().zip(self.emission_of).for_each(|(out, &emission)| *out = step[emission]);
        }
    }
}

impl Density for TiedDensity<'_> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        self.spread(frames, out, |table| self.distributions.log_density(frames, table));
    }

    fn has_probability(&self) -> bool {
        self.distributions.has_probability()
    }

    fn probability(&self, frames: &Frames, floor: f64, out: &mut [Row]) {
        self.spread(frames, out, |table| self.distributions.probability(frames, floor, table));
    }

    fn admits(&self, frames: &Frames) -> bool {
        self.distributions.admits(frames)
    }

    fn statistics_len(&self) -> usize {
        self.distributions.statistics_len()
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        let mut pooled = Scratch::filled(frames.len() * self.count, 0.0);
        let steps = pooled.chunks_exact_mut(self.count).zip(weights.chunks_exact(self.emission_of.len()));
        vectorized!(s => for (pooled, weights) in steps {
            for (weight, &emission) in weights.iter().zip(self.emission_of) {
                pooled[emission] = (pooled[emission].load(s) + weight.load(s)).row();
            }
        });
        self.distributions.accumulate(frames, &pooled, statistics);
    }

    fn sample_in_lanes(&self, state: usize, regressors: &[Row], rng: &mut Rng, out: &mut [Row]) {
        self.distributions.sample_in_lanes(self.emission_of[state], regressors, rng, out);
    }

    fn origin(&self) -> Option<&[f64]> {
        self.distributions.origin()
    }

    fn mean(&self, state: usize, column: usize, regressors: &[f64]) -> f64 {
        self.distributions.mean(self.emission_of[state], column, regressors)
    }

    fn resultant(&self, state: usize, column: usize) -> f64 {
        self.distributions.resultant(self.emission_of[state], column)
    }

    fn conditions_on_row(&self) -> bool {
        self.distributions.conditions_on_row()
    }

    fn tails_in_lanes(&self, state: usize, column: usize, regressors: &[Row], values: &Row) -> Tails<Row> {
        self.distributions.tails_in_lanes(self.emission_of[state], column, regressors, values)
    }
}
