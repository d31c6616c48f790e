//! A problem's start, transitions and end, in one arithmetic.

use super::batch::{LaneLayout, Tile};
use super::operator::{Operator, Profile, operator};
use super::underflow::{self, FLOOR};
use crate::inference::{Problem, Scale};
use crate::simd::Semiring;
use crate::{Result, runtime};

/// A problem's chain in the arithmetic `R`.
pub struct Chain<'a, R> {
    pub problem: Problem<'a>,
    /// π; empty if it is always taken from `log_start`.
    pub start: Vec<f64>,
    /// ln π, if some start is so unlikely that the scaled recursion adds it to the first frame's log-likelihoods.
    pub log_start: Option<Vec<f64>>,
    /// The logarithms of the end weights, if there are any.
    pub log_end: Option<Vec<f64>>,
    pub operator: Box<dyn Operator<R> + 'a>,
    pub profile: Profile,
    /// Whether the recursion carries the mass that the floor adds; see [`underflow`].
    pub tracks_error: bool,
}

impl<'a, R: Semiring> Chain<'a, R> {
    pub fn new(problem: Problem<'a>) -> Self {
        let logs = |weights: &[f64]| {
            let mut logs = weights.to_vec();
            if problem.scale != Scale::Log {
                crate::simd::ln_in_place(&mut logs);
            }
            logs
        };
        let needs_logarithm =
            |start: &f64| problem.scale == Scale::Log || *start < underflow::LEAST_UNTRACKED_WEIGHT;
        let operator = operator::<R>(problem.transitions, FLOOR);
        let profile = *operator.profile();
        Self {
            problem,
            start: match (R::LOGARITHMIC, problem.scale) {
                (true, _) => logs(problem.start),
                (false, Scale::Log) => Vec::new(),
                (false, _) => problem.start.iter().map(|&start| underflow::raise(start)).collect(),
            },
            log_start: (!R::LOGARITHMIC && problem.start.iter().any(needs_logarithm))
                .then(|| logs(problem.start)),
            log_end: problem.end.map(logs),
            operator,
            profile,
            tracks_error: !R::LOGARITHMIC && profile.least_weight < underflow::LEAST_UNTRACKED_WEIGHT,
        }
    }

    pub fn states(&self) -> usize {
        self.profile.states
    }

    /// The rows of weights that a lattice holds for each step.
    pub fn weights_per_step(&self, layout: LaneLayout) -> usize {
        if layout == LaneLayout::Segments { self.profile.weights_per_step } else { 0 }
    }

    /// The numbers in a forward message: α̂, and then the part of it that may be error.
    pub fn message_len(&self) -> usize {
        self.states() * (1 + usize::from(self.tracks_error))
    }

    /// Looks for an interrupt after about a millisecond's worth of tiles.
    pub fn poll_after(&self, tile: &Tile) -> Result<()> {
        let cost = self.profile.terms * if R::LOGARITHMIC && R::SUMS { 32 } else { 1 };
        let period = (1_usize << 19) >> cost.max(64).ilog2().min(19);
        if (tile.columns.start ^ tile.columns.end) >= period { runtime::poll() } else { Ok(()) }
    }
}
