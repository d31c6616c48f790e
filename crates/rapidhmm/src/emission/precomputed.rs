//! Log-likelihoods that were worked out elsewhere.

use super::{Density, Family, Tails};
use crate::error::require;
use crate::simd::Row;
use crate::{Frames, Parameter, Parameters, Result, Rng, Support};

/// Reads ln bₜ(j) from the data, one column a state: the outputs of a neural network, say. It has no
/// parameters, and says nothing of the observations themselves, so its samples and moments are NaN.
#[derive(Clone, Copy, Debug)]
pub struct Precomputed;

impl Family for Precomputed {
    fn name(&self) -> &'static str {
        "precomputed"
    }

    fn has_distribution(&self) -> bool {
        false
    }

    fn support(&self) -> Support {
        Support::LogLikelihood
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        require!(
            width == states,
            "the log-likelihoods need a column for each of {states} states, but have {width}"
        );
        Ok(Vec::new())
    }

    fn density<'a>(&'a self, _: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        Ok(Box::new(Self))
    }

    fn maximize(&self, _: &mut Parameters, _: &mut [f64]) {}
}

impl Density for Precomputed {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        out.copy_from_slice(frames.rows());
    }

    fn statistics_len(&self) -> usize {
        0
    }

    fn accumulate(&self, _: &Frames, _: &[Row], _: &mut [f64]) {}

    fn sample_in_lanes(&self, _: usize, _: &[Row], _: &mut Rng, out: &mut [Row]) {
        out.fill(Row::splat(f64::NAN));
    }

    fn mean(&self, _: usize, _: usize, _: &[f64]) -> f64 {
        f64::NAN
    }

    fn tails_in_lanes(&self, _: usize, _: usize, _: &[Row], _: &Row) -> Tails<Row> {
        Tails::from_lanes(|_| Tails::UNKNOWN)
    }
}
