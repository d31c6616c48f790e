//! Rough costs of a frame, in multiply-adds at the peak rate. They choose among ways to run, never a result.

use super::Job;
use super::batch::Layout;
use super::chain::Chain;
use crate::simd::{LANES, Row, Semiring};

/// The most memory that one lattice takes, and what it should take to stay in the cache.
const MOST_LATTICE_BYTES: usize = 20 << 20;
const CACHED_LATTICE_BYTES: usize = 256 << 10;
/// Fewer steps would not repay setting a lattice up.
const SHORTEST_LATTICE: usize = 16;
/// Several segments to a piece let a repair stop early.
pub const SEGMENTS_IN_PIECE: usize = 8;
/// What repays handing a task to another thread.
const LEAST_TASK: usize = 3_000_000;
/// Keeping the seams of a sweep, however short its pieces.
const SWEEP: f64 = 250_000.0;
/// The wait for one step's result, in a chain that has no others beside it.
const LONE_LATENCY: usize = 500;
/// Working out a weight that changes with time: about two exponentials.
const VARYING_WEIGHT: usize = 40;
/// So many weights stay in a core's own cache.
const CACHED_WEIGHTS: usize = 100_000;

/// The sizes of the sequences that might be cut.
#[derive(Clone, Copy)]
pub struct Long {
    pub count: usize,
    pub frames: usize,
    pub longest: usize,
}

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
    pub states: usize,
    /// The weights that change with time, which need lanes.
    varying_weights: usize,
    /// The least work in a task, which also has to repay merging its sums.
    pub least_task: usize,
}

impl Costs {
    pub fn new<R: Semiring, J: Job>(chain: &Chain<R>, job: &J) -> Self {
        let (states, edges) = (chain.states(), chain.edge_count());
        // A lone chain loads each weight for a single use, from its own cache or from further off.
        let loading = if edges <= CACHED_WEIGHTS { 5 * edges / 2 } else { 4 * edges };
        Self {
            evidence: chain.problem.evidence.cost() + VARYING_WEIGHT * chain.varying_weights(),
            // An addition and a comparison are not fused, as a multiply-add is.
            in_lane: 64 + 24 * states + edges * if R::SUMS { 1 } else { 2 },
            alone: LONE_LATENCY + 48 * states + loading,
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
    fn longest(self, bytes: usize, layout: Layout) -> usize {
        let height = if layout == Layout::Chains { self.states } else { self.states.div_ceil(LANES) };
        (bytes / size_of::<Row>() / (2 * height + self.varying_weights)).max(2)
    }

    /// The length nearest to the `wanted` one at which a lattice stays in the cache, yet repays its set-up.
    pub fn cached_len(self, wanted: usize) -> usize {
        let shortest = SHORTEST_LATTICE.min(self.longest(MOST_LATTICE_BYTES, Layout::Chains));
        wanted.min(self.longest(CACHED_LATTICE_BYTES, Layout::Chains)).max(shortest)
    }

    /// The longest sequence that can run whole in this layout.
    pub fn longest_whole(self, layout: Layout) -> usize {
        if self.visits { self.longest(MOST_LATTICE_BYTES, layout) } else { usize::MAX }
    }

    /// How many lanes to cut long sequences for; `None` if they are quicker whole. Each batch is taken to have
    /// a thread, and each piece to need a run-in of so many steps.
    pub fn lanes_to_fill(self, long: Long, run_in: usize) -> Option<usize> {
        let batches = self.batch_count(long.frames);
        let ways = [Layout::Chains, Layout::States].into_iter().flat_map(|layout| {
            let lanes = batches * layout.width();
            let whole = (long.longest <= self.longest_whole(layout)).then(|| {
                let len = if layout == Layout::Chains {
                    long.longest * long.count.div_ceil(lanes)
                } else {
                    long.frames / lanes
                };
                (self.walk(len.max(long.longest), layout, 1.0), None)
            });
            // Going back through a piece means repeating its forward pass.
            let (len, sweeps) = (long.frames / lanes, if self.visits { 2.0 } else { 1.0 });
            let cut = self.walk(len + run_in.max(len / SEGMENTS_IN_PIECE), layout, sweeps) + sweeps * SWEEP;
            whole.into_iter().chain([(cut, Some(lanes))])
        });
        ways.min_by(|a, b| a.0.total_cmp(&b.0))?.1
    }

    /// So many forward passes through `len` steps, and the job's way back.
    fn walk(self, len: usize, layout: Layout, passes: f64) -> f64 {
        let step = if layout == Layout::Chains { LANES * self.in_lane } else { self.alone };
        passes * self.pass(len, layout) as f64
            + if self.recurses_back { len as f64 * step as f64 } else { 0.0 }
    }
}
