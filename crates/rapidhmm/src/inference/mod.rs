//! The tuned recursions. They see a start, transitions and a source of likelihoods, never a family.
//!
//! A [`Model`](crate::Model) runs them for you. [`Recursions`] runs them on log-likelihoods of your own, with
//! transitions of any [`Structure`].
//!
//! Inside, `schedule` decides which stretches of the data run together and on which thread, and `kernel` does the
//! arithmetic for one batch of them. A chain whose stays are not geometric has recursions of its own, in `semi_markov`.

mod kernel;
mod output;
mod recursions;
mod schedule;
pub(crate) mod semi_markov;
mod structure;

pub(crate) use kernel::backward::{Smooth, Smoothed};
pub(crate) use kernel::batch::{LaneLayout, Tile};
pub(crate) use kernel::filter::{Filter, Predict, PredictInLogs, Score};
pub(crate) use kernel::last::{Last, Share};
pub use kernel::likelihoods::EmissionOf;
pub(crate) use kernel::operator::{self, Operator};
pub(crate) use kernel::traceback::{Choice, Traceback};
pub(crate) use kernel::underflow::FLOOR;
pub(crate) use output::Output;
pub use recursions::{Posterior, Recursions};
#[doc(hidden)]
pub use schedule::cost::ForcedPlan;
pub(crate) use schedule::{Outcome, best_paths, sum_paths, sum_paths_each, sum_paths_in_logs};
pub use structure::{Scale, Stack, Structure, WeightedMoves};

use std::sync::Arc;

use self::semi_markov::SemiMarkovChain;
use crate::Sequences;
use crate::data::Spans;
use crate::simd::Row;

/// What the data say about the states. Tables hold one [`Row`] a state, or a move, for each step.
pub(crate) trait Evidence: Sync {
    /// Writes ln bₜ(j).
    fn log_likelihoods(&self, spans: &Spans, steps: usize, out: &mut [Row]);

    /// Writes bₜ(j) and returns true, if that is cheaper. Each is zero or between [`FLOOR`] and one.
    fn likelihoods(&self, _spans: &Spans, _steps: usize, _out: &mut [Row]) -> bool {
        false
    }

    /// Writes the log-weight of each move into the frame. Called only for [`Structure::Computed`].
    fn log_weights(&self, spans: &Spans, steps: usize, out: &mut [Row]);

    /// Writes the weights themselves and returns true, if that is cheaper. Each is zero or at least `floor`.
    fn weights(&self, _spans: &Spans, _steps: usize, _floor: f64, _out: &mut [Row]) -> bool {
        false
    }

    /// Roughly how many multiply-adds a frame's likelihoods take.
    fn cost(&self) -> usize;
}

/// A chain and the evidence on it. No weights need to sum to one.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    /// A weight for each first state of a sequence.
    pub start: &'a [f64],
    /// A weight for each last state. Jobs that look only at the past ignore it.
    pub end: Option<&'a [f64]>,
    /// The scale of `start` and `end`.
    pub scale: Scale,
    pub transitions: &'a Structure<'a>,
    /// The laws of the stays and the jumps between them. If there are any, they take the place of `transitions`.
    pub stays: Option<&'a Arc<SemiMarkovChain>>,
    pub evidence: &'a dyn Evidence,
    /// Which of the evidence's rows each state reads, unless each has its own.
    pub emission_of: Option<&'a EmissionOf<'a>>,
    pub sequences: &'a Sequences<'a>,
    /// How many times each sequence counts in the total score and in the sums.
    pub sequence_weights: Option<&'a [f64]>,
    /// Whether one lane may run on from a sequence into the next.
    pub may_pack: bool,
}
