//! How the sequences are cut and grouped. The plan depends on sizes alone, never on the thread count.
//!
//! Short sequences run whole, in [`Train`]s that are sorted so that those in a batch end together. Long ones
//! get [`Cuts`].

use std::cmp::Reverse;
use std::ops::Range;

use super::Job;
use super::batch::{Batch, Layout, Segment};
use super::chain::Chain;
use super::cost::{Costs, Long};
use super::pieces::Cuts;
use super::train::Train;
use crate::simd::{LANES, Semiring};

/// Sorted among so many neighbours, the trains of a batch are about equally long.
const SORTED_TOGETHER: usize = 8192;

pub struct Plan {
    pub costs: Costs,
    /// The sequences that run whole.
    pub trains: Vec<Train>,
    /// The trains of each batch, and the batches of each task.
    pub batches: Vec<(Range<usize>, Layout)>,
    pub tasks: Vec<Range<usize>>,
    /// The other sequences.
    pub cuts: Cuts,
}

impl Plan {
    /// Plans a job on the `chosen` runs of sequences.
    pub fn new<R: Semiring, J: Job>(chain: &Chain<R>, chosen: &[Range<usize>], job: &J) -> Self {
        let (sequences, costs) = (chain.problem.sequences, Costs::new(chain, job));
        let frames: usize = chosen.iter().map(|chosen| sequences.frames_in(chosen.clone())).sum();
        let pitch = if chain.problem.may_couple { pitch(frames, costs) } else { 1 };
        let mut trains: Vec<_> =
            chosen.iter().flat_map(|chosen| Train::couple(sequences, chosen.clone(), pitch)).collect();
        let cuts = cut_long(chain, &mut trains, frames, costs).unwrap_or_default();
        trains.chunks_mut(SORTED_TOGETHER).for_each(|trains| trains.sort_by_key(|train| Reverse(train.len)));
        let mut plan = Self { costs, trains, batches: Vec::new(), tasks: Vec::new(), cuts };
        plan.deal_trains();
        plan
    }

    /// Groups the trains into batches, and the batches into tasks.
    fn deal_trains(&mut self) {
        let (mut begun, mut cost) = (0, 0_usize);
        for (first, group) in (0..).step_by(LANES).zip(self.trains.chunks(LANES)) {
            let fits = group[0].len <= self.costs.longest_whole(Layout::Chains);
            let layout = if fits { self.layout(group.iter().map(|train| train.len)) } else { Layout::States };
            for (first, trains) in (first..).zip(group.chunks(layout.width())) {
                self.batches.push((first..first + trains.len(), layout));
                cost += self.costs.pass(trains[0].len, layout);
                if cost >= self.costs.least_task || first + trains.len() == self.trains.len() {
                    self.tasks.push(begun..self.batches.len());
                    (begun, cost) = (self.batches.len(), 0);
                }
            }
        }
    }

    /// Whether segments of these lengths run together or, if they would leave too many lanes idle, apart.
    pub fn layout(&self, lens: impl Iterator<Item = usize>) -> Layout {
        let (frames, longest) = lens.fold((0, 0), |(sum, most), len| (sum + len, len.max(most)));
        if self.costs.pass(frames, Layout::States) < self.costs.pass(longest, Layout::Chains) {
            Layout::States
        } else {
            Layout::Chains
        }
    }

    /// Up to [`LANES`] segments as one batch or a batch each, with the index of each batch's first segment.
    pub fn batches<'a>(&self, segments: &'a [Segment]) -> impl Iterator<Item = (usize, Batch<'a>)> {
        let (layout, states) = (self.layout(segments.iter().map(|segment| segment.len)), self.costs.states);
        (0..).zip(
            segments.chunks(layout.width()).map(move |segments| Batch::new(segments, &[], layout, states)),
        )
    }
}

/// The rows from one train to the next, so that they fill a whole number of batches whose lattices stay in the
/// cache. A train may be twice as long, and must still fit.
fn pitch(frames: usize, costs: Costs) -> usize {
    let longest = costs.cached_len(usize::MAX).min(costs.longest_whole(Layout::Chains) / 2);
    frames.div_ceil(LANES * frames.div_ceil(LANES * longest))
}

/// Takes out and cuts the sequences that would leave lanes or threads idle or would not fit, if that pays.
fn cut_long<R: Semiring>(
    chain: &Chain<R>,
    trains: &mut Vec<Train>,
    frames: usize,
    costs: Costs,
) -> Option<Cuts> {
    let share = frames / if costs.batch_count(frames) > 1 { LANES + LANES / 2 } else { LANES };
    let share = share.min(costs.longest_whole(Layout::Chains));
    let is_long = |train: &Train| train.len > share && train.sequences.len() == 1;
    let lens = trains.iter().filter(|train| is_long(train)).map(|train| train.len);
    let long = Long { longest: lens.clone().max()?, count: lens.clone().count(), frames: lens.sum() };
    let run_in = chain.run_in();
    let lanes = costs.lanes_to_fill(long, run_in)?;
    let long: Vec<_> = trains.extract_if(.., |train| is_long(train)).collect();
    Some(Cuts::new(chain.problem.sequences, &long, lanes, run_in, costs))
}
