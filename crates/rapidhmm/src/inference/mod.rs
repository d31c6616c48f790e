//! The tuned recursions. They see a start vector, transitions and a source of likelihoods, never a family.
//!
//! A [`plan`] couples short sequences into [`train`]s and cuts long ones into [`pieces`], as their [`cost`]
//! suggests, and groups the segments that result into [`batch`]es, one segment a lane. The [`forward`] kernel
//! runs a batch, and a [`Job`] then walks back through its lattice: [`smooth`] for probabilities and counts,
//! [`trace`] for paths. [`cut`] and [`seams`] join the segments of a long sequence, and [`run`] redoes in log
//! space any sequence on which the underflow [`guard`] casts doubt.

mod batch;
mod chain;
mod cost;
mod cut;
mod edges;
mod filter;
mod forward;
mod guard;
mod likelihoods;
mod log_space;
mod origins;
mod output;
mod pieces;
mod plan;
mod run;
mod seams;
mod smooth;
mod sums;
mod trace;
mod train;
mod verdict;

pub(crate) use batch::Tile;
pub(crate) use filter::{Filter, Predict, Score};
pub(crate) use guard::FLOOR;
pub(crate) use output::Output;
pub(crate) use run::{Outcome, best_paths, score_each, sum_paths, sum_paths_in_logs};
pub(crate) use smooth::{Smooth, Smoothed};
pub(crate) use trace::{Choice, Trace};

use self::sums::Sums;
use crate::data::Spans;
use crate::simd::{Row, Semiring};
use crate::{Moves, Result, Sequences};

/// What the data say about the states. Tables hold one [`Row`] a state, or a move, for each step.
pub(crate) trait Evidence: Sync {
    /// Writes ln bₜ(j).
    fn log_likelihoods(&self, spans: &Spans, steps: usize, out: &mut [Row]);

    /// Writes bₜ(j) and returns true, if that is cheaper. Each is zero or between [`FLOOR`] and one.
    fn likelihoods(&self, spans: &Spans, steps: usize, out: &mut [Row]) -> bool;

    /// Writes the log-weight of each move into the frame. Called only if the weights change with time.
    fn log_weights(&self, spans: &Spans, steps: usize, out: &mut [Row]);

    /// Roughly how many multiply-adds a frame's likelihoods take.
    fn cost(&self) -> usize;
}

/// A chain and the evidence on it. Weights lie between zero and one, and need not sum to one.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub start: &'a [f64],
    /// A weight for each last state of a sequence. Jobs that look only at the past ignore it.
    pub end: Option<&'a [f64]>,
    pub moves: &'a Moves,
    /// The weight of each move; `None` if the evidence gives them frame by frame.
    pub weights: Option<&'a [f64]>,
    pub evidence: &'a dyn Evidence,
    pub sequences: &'a Sequences<'a>,
    /// How many times each sequence counts in the total score and in the sums.
    pub sequence_weights: Option<&'a [f64]>,
    /// Whether one lane may run on from a sequence into the next.
    pub may_couple: bool,
}

impl Problem<'_> {
    /// How many times a sequence counts.
    fn weight_of(&self, sequence: usize) -> f64 {
        self.sequence_weights.map_or(1.0, |weights| weights[sequence])
    }
}

/// What to do with the forward lattice of each batch.
///
/// A job may pass a message from each segment to the one before it in the sequence. A message of NaNs stands
/// for none: the segment is, or is taken to be, the last. A segment may be visited more than once, with
/// better messages each time, so outputs are overwritten; it is added to the sums exactly once.
pub(crate) trait Job: Sync {
    /// Whether the job looks at the lattice at all.
    const VISITS: bool = true;
    /// Whether it uses α̂ as it stands at each frame, and not only by way of the last.
    const CAUSAL: bool = false;

    /// The numbers in a message.
    fn message_len(&self) -> usize {
        0
    }

    /// The length of each array of sums.
    fn sum_lens(&self) -> &[usize] {
        &[]
    }

    /// Does the job for one batch.
    fn visit<R: Semiring>(
        &self,
        lattice: &mut forward::Lattice<R>,
        relay: seams::Relay,
        sums: Option<&mut Sums>,
    ) -> Result<()>;

    /// Completes the sums that the visits made.
    fn finish<R: Semiring>(&self, _chain: &chain::Chain<R>, _sums: &mut Sums) {}
}
