//! Rough costs of a frame, in multiply-adds at the peak rate. They choose among ways to run, never a result.

use super::batch::Layout;
use super::chain::Chain;
use crate::simd::{LANES, Row, Semiring};

/// The most memory that one lattice takes.
pub const MOST_LATTICE_BYTES: usize = 20 << 20;
/// What repays handing a task to another thread.
const LEAST_TASK: usize = 3_000_000;
/// Keeping the seams of a sweep, however short its pieces.
const SWEEP: f64 = 250_000.0;
/// The wait for one step's result, in a chain that has no others beside it.
const LONE_LATENCY: usize = 600;

/// What one frame costs a job.
#[derive(Clone, Copy)]
pub struct Costs {
    evidence: usize,
    /// A step of the recursion, as one of sixteen chains or alone.
    in_lane: usize,
    alone: usize,
    states: usize,
    /// The weights that change with time, which need lanes.
    varying_weights: usize,
    /// The recursions that the job runs: forward, and perhaps back.
    walks: usize,

    /// The least work in a task, which also has to repay merging its sums.
    pub least_task: usize,
}

impl Costs {
    pub fn new<R: Semiring>(chain: &Chain<R>, goes_back: bool, sum_lens: &[usize]) -> Self {
        let (states, edges) = (chain.states(), chain.edge_count());
        Self {
            evidence: chain.problem.evidence.cost(),
            in_lane: 64 + 24 * states + edges,
            // A lone chain loads each weight for a single use.
            alone: LONE_LATENCY + 48 * states + 2 * edges,
            states,
            varying_weights: chain.varying_weights(),
            walks: 1 + usize::from(goes_back),

            least_task: LEAST_TASK.max(200 * sum_lens.iter().sum::<usize>()),
        }
    }

    /// Running a batch of so many steps in lanes.
    pub fn together(self, len: usize) -> usize {
        (LANES * len).saturating_mul(self.evidence + self.in_lane)
    }

    /// Running so many frames alone.
    pub fn apart(self, frames: usize) -> usize {
        if self.varying_weights > 0 { usize::MAX } else { frames.saturating_mul(self.evidence + self.alone) }
    }

    /// The tasks that so many frames in lanes would fill.
    pub fn task_count(self, frames: usize) -> usize {
        self.together(frames.div_ceil(LANES)) / self.least_task
    }

    /// Whether a sequence's lattice fits in memory when it runs whole, in this layout.
    pub fn fits(self, len: usize, layout: Layout) -> bool {
        self.walks == 1 || len <= self.longest(MOST_LATTICE_BYTES, layout)
    }

    /// The steps in the longest lattice of this size.
    pub fn longest(self, bytes: usize, layout: Layout) -> usize {
        let height = if layout == Layout::Chains { self.states } else { self.states.div_ceil(LANES) };
        (bytes / size_of::<Row>() / (2 * height + self.varying_weights)).max(2)
    }

    /// Whether it pays to cut `count` sequences into `batches` batches of pieces, with a thread for each.
    /// Going back through a piece means working out its evidence and its forward pass a second time.
    pub fn cutting_pays(
        self,
        count: usize,
        frames: usize,
        longest: usize,
        batches: usize,
        run_in: usize,
    ) -> bool {
        let time = |frames: usize, passes: usize, steps: usize| {
            frames as f64 * (passes * self.evidence + steps) as f64
        };
        let cut = time(frames / batches + LANES * run_in, self.walks, (2 * self.walks - 1) * self.in_lane);
        let cut = cut + self.walks as f64 * SWEEP;
        let together = time(LANES * longest, 1, self.walks * self.in_lane);
        let apart = time(longest.max(frames / batches.min(count)), 1, self.walks * self.alone);
        let beats = |whole: f64, layout: Layout| cut < whole || !self.fits(longest, layout);
        beats(together, Layout::Chains) && (self.varying_weights > 0 || beats(apart, Layout::States))
    }
}
