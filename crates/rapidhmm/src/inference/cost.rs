//! Rough costs of a frame, in multiply-adds at the peak rate. They choose among ways to run, never a result.

use super::Job;
use super::batch::Layout;
use super::chain::Chain;
use crate::simd::{LANES, Row, Semiring};

/// The most memory that one lattice takes.
pub const MOST_LATTICE_BYTES: usize = 20 << 20;
/// Several segments to a piece let a repair stop early.
pub const SEGMENTS_IN_PIECE: usize = 8;
/// What repays handing a task to another thread.
const LEAST_TASK: usize = 3_000_000;
/// Keeping the seams of a sweep, however short its pieces.
const SWEEP: f64 = 250_000.0;
/// The wait for one step's result, in a chain that has no others beside it.
const LONE_LATENCY: usize = 500;
/// So many weights stay in a core's own cache.
const CACHED_WEIGHTS: usize = 100_000;

/// What one frame costs a job.
#[derive(Clone, Copy)]
pub struct Costs {
    evidence: usize,
    /// A step of the recursion, as one of sixteen chains or alone.
    in_lane: usize,
    alone: usize,
    /// Whether the job goes back through the lattice, and whether that takes as long as making it.
    visits: bool,
    recurses_back: bool,
    states: usize,
    /// The weights that change with time, which need lanes.
    varying_weights: usize,
    /// The least work in a task, which also has to repay merging its sums.
    pub least_task: usize,
}

impl Costs {
    pub fn new<R: Semiring, J: Job>(chain: &Chain<R>, job: &J) -> Self {
        let (states, edges) = (chain.states(), chain.edge_count());
        Self {
            evidence: chain.problem.evidence.cost(),
            // An addition and a comparison are not fused, as a multiply-add is.
            in_lane: 64 + 24 * states + edges * if R::SUMS { 1 } else { 2 },
            // A lone chain loads each weight for a single use.
            alone: LONE_LATENCY + 48 * states + edges * if edges <= CACHED_WEIGHTS { 5 } else { 8 } / 2,
            visits: J::VISITS,
            recurses_back: J::VISITS && R::SUMS,
            states,
            varying_weights: chain.varying_weights(),
            least_task: LEAST_TASK.max(200 * job.sum_lens().iter().sum::<usize>()),
        }
    }

    /// One pass through a batch of so many steps.
    pub fn pass(self, len: usize, layout: Layout) -> usize {
        match layout {
            Layout::Chains => (LANES * len).saturating_mul(self.evidence + self.in_lane),
            Layout::States if self.varying_weights > 0 => usize::MAX,
            Layout::States => len.saturating_mul(self.evidence + self.alone),
        }
    }

    /// The batches to cut so many frames into. More let more threads help, and fewer have fewer seams to
    /// repair, so their number grows with the square root of the work.
    pub fn batch_count(self, frames: usize) -> usize {
        match self.pass(frames.div_ceil(LANES), Layout::Chains) / self.least_task {
            0 | 1 => 1,
            tasks => 1 << tasks.isqrt().min(frames / (1024 * LANES)).max(2).ilog2(),
        }
    }

    /// The steps in the longest lattice of this size.
    pub fn longest(self, bytes: usize, layout: Layout) -> usize {
        let height = if layout == Layout::Chains { self.states } else { self.states.div_ceil(LANES) };
        (bytes / size_of::<Row>() / (2 * height + self.varying_weights)).max(2)
    }

    /// The longest sequence that can run whole in this layout.
    pub fn longest_whole(self, layout: Layout) -> usize {
        if self.visits { self.longest(MOST_LATTICE_BYTES, layout) } else { usize::MAX }
    }

    /// How many pieces to cut `count` long sequences into, if any, given a thread for each batch. A piece has
    /// a run-in, and going back through it means repeating its forward pass.
    pub fn piece_count(self, count: usize, frames: usize, longest: usize, run_in: usize) -> Option<usize> {
        let (batches, sweeps) = (self.batch_count(frames), if self.visits { 2.0 } else { 1.0 });
        let time = |len: usize, layout: Layout, passes: f64| {
            let step = if layout == Layout::Chains { LANES * self.in_lane } else { self.alone };
            passes * self.pass(len, layout) as f64
                + if self.recurses_back { len as f64 * step as f64 } else { 0.0 }
        };
        let whole = |len: usize, layout| {
            (None, if longest <= self.longest_whole(layout) { time(len, layout, 1.0) } else { f64::INFINITY })
        };
        let cut = |layout: Layout| {
            let pieces = batches * layout.width();
            let len = frames / pieces;
            (Some(pieces), time(len + run_in.max(len / SEGMENTS_IN_PIECE), layout, sweeps) + sweeps * SWEEP)
        };
        let ways = [
            whole(longest * count.div_ceil(LANES * batches), Layout::Chains),
            whole(longest.max(frames / batches), Layout::States),
            cut(Layout::Chains),
            cut(Layout::States),
        ];
        ways.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).and_then(|(pieces, _)| pieces)
    }
}
