//! Rough costs of a frame, in multiply-adds at the peak rate. They are used only to choose how to lay out and cut the
//! work, so a poor estimate makes a run slower but not wrong.

use crate::inference::kernel::Job;
use crate::inference::kernel::batch::LaneLayout;
use crate::inference::kernel::chain::Chain;
use crate::inference::kernel::forward::Keep;
use crate::simd::{LANES, Row, Semiring};

/// The most memory that one lattice takes, and what it should take to stay in the cache.
const MOST_LATTICE_BYTES: usize = 20 << 20;
const CACHED_LATTICE_BYTES: usize = 256 << 10;
/// Fewer steps would not repay setting a lattice up.
const SHORTEST_LATTICE: usize = 16;
/// Several segments to a chunk let a repair stop early.
pub const SEGMENTS_IN_CHUNK: usize = 8;
/// The least work, in multiply-adds, that is worth handing to another thread.
const LEAST_TASK: usize = 3_000_000;
/// The fixed cost, in multiply-adds, of keeping checkpoints for one pass, however short its chunks are.
const CHECKPOINTING: f64 = 250_000.0;
/// The wait for one step's result, in a chain that has no others beside it.
const LONE_LATENCY: usize = 500;
/// `CACHED_WEIGHTS` is the number of transition weights that fit in a core's own cache. `CACHED_STATES` is the number
/// of states whose vectors fit there when each lane holds a segment.
const CACHED_WEIGHTS: usize = 100_000;
const CACHED_STATES: usize = 1500;

/// A way to run that a test asks for, whatever it costs. Where it cannot be had, the nearest is taken.
#[derive(Clone, Copy, Debug)]
pub struct ForcedPlan {
    /// Whether each segment runs alone, with its states in the lanes.
    pub is_alone: bool,
    /// Whether sequences are cut into chunks.
    pub is_chunked: bool,
}

impl ForcedPlan {
    /// Every way to run.
    pub const ALL: [Self; 4] = [
        Self { is_alone: false, is_chunked: false },
        Self { is_alone: false, is_chunked: true },
        Self { is_alone: true, is_chunked: false },
        Self { is_alone: true, is_chunked: true },
    ];
}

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
    /// With a segment in each lane: `loading_in_lane` is the cost of a frame's likelihoods and transition weights,
    /// and `in_lane` is the cost of its step of the recursion.
    loading_in_lane: usize,
    in_lane: usize,
    /// The same two costs when one segment runs alone, with its states across the lanes. `loading_alone` is `None` if
    /// the transitions do not support that layout.
    loading_alone: Option<usize>,
    alone: usize,
    /// Whether the job goes back through the lattice, and whether that takes as long as making it.
    visits: bool,
    recurses_back: bool,
    pub states: usize,
    weights_per_step: usize,
    /// The least work in a task, which also has to repay merging its sums.
    pub least_task: usize,
    pub forced: Option<ForcedPlan>,
}

impl Costs {
    pub fn new<R: Semiring, J: Job>(chain: &Chain<R>, job: &J) -> Self {
        let (profile, evidence, emission_of) =
            (chain.profile, chain.problem.evidence.cost(), chain.problem.emission_of);
        let (states, terms) = (profile.states, profile.terms);
        // A lone chain loads each weight for a single use, from its own cache or from further off.
        let loading = if terms <= CACHED_WEIGHTS { 5 * terms / 2 } else { 4 * terms };
        Self {
            loading_in_lane: evidence
                + profile.cost_in_lanes
                + emission_of.map_or(0, |of| of.cost_in_lanes()),
            // An addition and a comparison are not fused, as a multiply-add is.
            in_lane: 64
                + states * if states <= CACHED_STATES { 24 } else { 48 }
                + terms * if R::SUMS { 1 } else { 2 },
            loading_alone: profile.cost_alone.map(|cost| evidence + cost),
            // Likelihoods with a row for each state have to be transposed.
            alone: LONE_LATENCY + states * if emission_of.is_some() { 24 } else { 48 } + loading,
            visits: J::KEEPS != Keep::Nothing,
            recurses_back: J::KEEPS != Keep::Nothing && R::SUMS,
            states,
            weights_per_step: profile.weights_per_step,
            least_task: LEAST_TASK.max(200 * job.sum_lens().iter().sum::<usize>()),
            forced: crate::runtime::forced_plan(),
        }
    }

    /// One pass through a batch of so many steps.
    pub fn pass(self, len: usize, layout: LaneLayout) -> usize {
        match (layout, self.loading_alone) {
            (LaneLayout::Segments, _) => (LANES * len).saturating_mul(self.loading_in_lane + self.in_lane),
            (LaneLayout::States, Some(loading)) => len.saturating_mul(loading + self.alone),
            (LaneLayout::States, None) => usize::MAX,
        }
    }

    /// Whether segments of these lengths run together or, if they would leave too many lanes idle or would not
    /// fit, apart.
    pub fn layout(self, lens: impl Iterator<Item = usize>) -> LaneLayout {
        let (frames, longest) = lens.fold((0, 0), |(sum, most), len| (sum + len, len.max(most)));
        let is_quicker = || self.pass(frames, LaneLayout::States) < self.pass(longest, LaneLayout::Segments);
        let is_better = self.forced.map_or_else(is_quicker, |forced| forced.is_alone);
        match self.loading_alone {
            Some(_) if is_better || longest > self.longest_whole(LaneLayout::Segments) => LaneLayout::States,
            _ => LaneLayout::Segments,
        }
    }

    /// The batches to cut so many frames into. More let more threads help, and fewer have fewer checkpoints to
    /// repair, so their number grows with the square root of the work.
    pub fn batch_count(self, frames: usize) -> usize {
        match self.pass(frames.div_ceil(LANES), LaneLayout::Segments) / self.least_task {
            0 | 1 => 1,
            tasks => 1 << tasks.isqrt().min(frames / (1024 * LANES)).max(2).ilog2(),
        }
    }

    /// The steps in the longest lattice of this size.
    fn longest(self, bytes: usize, layout: LaneLayout) -> usize {
        let weights = if layout == LaneLayout::Segments { self.weights_per_step } else { 0 };
        (bytes / size_of::<Row>() / (2 * layout.height(self.states) + weights)).max(2)
    }

    /// The length nearest to the `wanted` one at which a lattice stays in the cache, yet repays its set-up.
    pub fn cached_len(self, wanted: usize, layout: LaneLayout) -> usize {
        let shortest = SHORTEST_LATTICE * if layout == LaneLayout::States { 2 } else { 1 };
        wanted
            .min(self.longest(CACHED_LATTICE_BYTES, layout))
            .max(shortest.min(self.longest(MOST_LATTICE_BYTES, layout)))
    }

    /// The longest sequence that can run whole in this layout.
    pub fn longest_whole(self, layout: LaneLayout) -> usize {
        if self.visits { self.longest(MOST_LATTICE_BYTES, layout) } else { usize::MAX }
    }

    /// How many chunks to cut long sequences into, and for which layout; `None` if they are quicker whole. Each
    /// batch is taken to have a thread, and each chunk to need so many steps to forget its guess.
    pub fn chunks_to_cut(self, long: Long, forgetting: usize) -> Option<(usize, LaneLayout)> {
        if let Some(forced) = self.forced {
            let layout = self.layout([1].into_iter());
            let is_chunked = forced.is_chunked || long.longest > self.longest_whole(layout);
            return is_chunked.then_some((3 + layout.width(), layout));
        }
        let batches = self.batch_count(long.frames);
        let layouts = [Some(LaneLayout::Segments), self.loading_alone.map(|_| LaneLayout::States)];
        let ways = layouts.into_iter().flatten().flat_map(|layout| {
            let lanes = batches * layout.width();
            let whole = (long.longest <= self.longest_whole(layout)).then(|| {
                let len = match layout {
                    LaneLayout::Segments => long.longest * long.count.div_ceil(lanes),
                    LaneLayout::States => long.frames / lanes,
                };
                (self.walk(len.max(long.longest), layout, 1.0), None)
            });
            // Going back through a chunk means repeating its forward pass.
            let (len, passes) = (long.frames / lanes, if self.visits { 2.0 } else { 1.0 });
            let cut = self.walk(len + forgetting.max(len / SEGMENTS_IN_CHUNK), layout, passes)
                + passes * CHECKPOINTING;
            whole.into_iter().chain([(cut, Some((lanes, layout)))])
        });
        ways.min_by(|a, b| a.0.total_cmp(&b.0))?.1
    }

    /// So many forward passes through `len` steps, and the job's way back.
    fn walk(self, len: usize, layout: LaneLayout, passes: f64) -> f64 {
        let step = if layout == LaneLayout::Segments { LANES * self.in_lane } else { self.alone };
        passes * self.pass(len, layout) as f64
            + if self.recurses_back { len as f64 * step as f64 } else { 0.0 }
    }
}

/// Whether running a chunk from a guess is worth a try. A left-to-right chain remembers how far it has come,
/// which matters unless it spends a long time in each state.
pub fn may_forget<R: Semiring>(chain: &Chain<R>, frames: usize) -> bool {
    frames > 1000 * chain.states() || chain.operator.may_go_back()
}

/// Estimates how many steps it takes until α̂ no longer depends on the vector that it began with. The transitions
/// shrink that dependence at each step by a factor of about the probability of a state's likeliest move. The
/// observations shrink it too, more slowly when there are more states. The faster of the two rates is used.
pub fn steps_to_forget<R: Semiring>(chain: &Chain<R>) -> usize {
    // Best paths merge sooner than sums agree to their last digits.
    let digits = if R::SUMS { 12.0 } else { 6.0 };
    let by_evidence = 2.7 * f64::from(2 + chain.states().ilog2());
    let steps_per_digit = (1.0 / chain.operator.persistence().log10().abs()).min(by_evidence);
    (digits * (1.0 + steps_per_digit)) as usize
}
