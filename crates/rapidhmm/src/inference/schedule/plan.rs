//! How the sequences are cut and grouped. The plan depends on sizes alone, never on the thread count.
//!
//! Short sequences run whole, in [`Pack`]s that are sorted so that those in a batch end together. Long ones
//! get a [`Chunking`].

use std::cmp::Reverse;
use std::ops::Range;

use super::chunks::Chunking;
use super::cost::{Costs, Long, steps_to_forget};
use super::packing::Pack;
use crate::inference::kernel::Job;
use crate::inference::kernel::batch::{Batch, LaneLayout, Segment};
use crate::inference::kernel::chain::Chain;
use crate::simd::{LANES, Semiring};

/// Packs are sorted by length in groups of this size, which is enough for those in one batch to be about equally
/// long.
const SORTED_TOGETHER: usize = 8192;

pub struct Plan {
    pub costs: Costs,
    /// The sequences that run whole.
    pub packs: Vec<Pack>,
    /// The packs of each batch, and the batches of each task.
    pub batches: Vec<(Range<usize>, LaneLayout)>,
    pub tasks: Vec<Range<usize>>,
    /// The other sequences.
    pub chunking: Chunking,
}

impl Plan {
    /// Plans a job on the `chosen` runs of sequences.
    pub fn new<R: Semiring, J: Job>(chain: &Chain<R>, chosen: &[Range<usize>], job: &J) -> Self {
        let (sequences, costs) = (chain.problem.sequences, Costs::new(chain, job));
        let frames: usize = chosen.iter().map(|chosen| sequences.frames_in(chosen.clone())).sum();
        let spacing = if chain.problem.may_pack { spacing(frames, costs) } else { 1 };
        let mut packs: Vec<_> =
            chosen.iter().flat_map(|chosen| Pack::all(sequences, chosen.clone(), spacing)).collect();
        let chunking = cut_long(chain, &mut packs, frames, costs).unwrap_or_default();
        packs.chunks_mut(SORTED_TOGETHER).for_each(|packs| packs.sort_by_key(|pack| Reverse(pack.len)));
        let mut plan = Self { costs, packs, batches: Vec::new(), tasks: Vec::new(), chunking };
        plan.group_packs();
        plan
    }

    /// Groups the packs into batches, and the batches into tasks.
    fn group_packs(&mut self) {
        let (mut begun, mut cost) = (0, 0_usize);
        for (first, group) in (0..).step_by(LANES).zip(self.packs.chunks(LANES)) {
            let layout = self.costs.layout(group.iter().map(|pack| pack.len));
            for (first, packs) in (first..).zip(group.chunks(layout.width())) {
                self.batches.push((first..first + packs.len(), layout));
                cost += self.costs.pass(packs[0].len, layout);
                if cost >= self.costs.least_task || first + packs.len() == self.packs.len() {
                    self.tasks.push(begun..self.batches.len());
                    (begun, cost) = (self.batches.len(), 0);
                }
            }
        }
    }

    /// Up to [`LANES`] segments as one batch or a batch each, with the index of each batch's first segment.
    pub fn batches<'a>(&self, segments: &'a [Segment]) -> impl Iterator<Item = (usize, Batch<'a>)> {
        let (layout, states) =
            (self.costs.layout(segments.iter().map(|segment| segment.len)), self.costs.states);
        (0..).zip(
            segments.chunks(layout.width()).map(move |segments| Batch::new(segments, &[], layout, states)),
        )
    }
}

/// The rows from one pack to the next, so that they fill a whole number of batches whose lattices stay in the
/// cache. A pack may be twice as long, and must still fit.
fn spacing(frames: usize, costs: Costs) -> usize {
    let longest =
        costs.cached_len(usize::MAX, LaneLayout::Segments).min(costs.longest_whole(LaneLayout::Segments) / 2);
    frames.div_ceil(LANES * frames.div_ceil(LANES * longest))
}

/// Takes out and cuts the sequences that would leave lanes or threads idle or would not fit, if that pays.
fn cut_long<R: Semiring>(
    chain: &Chain<R>,
    packs: &mut Vec<Pack>,
    frames: usize,
    costs: Costs,
) -> Option<Chunking> {
    let share = frames / if costs.batch_count(frames) > 1 { LANES + LANES / 2 } else { LANES };
    let share = share.min(costs.longest_whole(LaneLayout::Segments));
    let is_long = |pack: &Pack| pack.len > share && pack.sequences.len() == 1;
    let lens = packs.iter().filter(|pack| is_long(pack)).map(|pack| pack.len);
    let long = Long { longest: lens.clone().max()?, count: lens.clone().count(), frames: lens.sum() };
    let forgetting = steps_to_forget(chain);
    let (count, layout) = costs.chunks_to_cut(long, forgetting)?;
    let long: Vec<_> = packs.extract_if(.., |pack| is_long(pack)).collect();
    Some(Chunking::new(chain.problem.sequences, &long, count, layout, forgetting, costs))
}
