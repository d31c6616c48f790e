//! How the sequences are cut and grouped. The plan depends on sizes alone, never on the thread count.
//!
//! Short sequences run whole, in [`Train`]s that are sorted so that those in a batch end together. A long one
//! is cut into *pieces*, which fill the lanes, and a piece into *segments*, whose lattices fit in the cache.

use std::cmp::Reverse;
use std::ops::Range;

use super::Job;
use super::batch::{Batch, Layout, Segment};
use super::chain::Chain;
use super::cost::{Costs, MOST_LATTICE_BYTES, SEGMENTS_IN_PIECE};
use super::train::Train;
use crate::Sequences;
use crate::simd::{LANES, Semiring};

/// What a lattice should take to stay in the cache.
const CACHED_LATTICE_BYTES: usize = 256 << 10;
/// What the vectors at the seams should take together, in numbers.
const SEAM_NUMBERS: usize = (40 << 20) / size_of::<f64>();
const SHORTEST_SEGMENT: usize = 16;
/// Sorted among so many neighbours, the trains of a batch are about equally long.
const SORTED_TOGETHER: usize = 8192;

/// Consecutive segments of one sequence.
#[derive(Clone)]
pub struct Piece {
    pub sequence: usize,
    /// The rows of the whole sequence.
    within: Range<usize>,
    rows: Range<usize>,
    segment_len: usize,
}

impl Piece {
    pub fn segment_count(&self) -> usize {
        self.rows.len().div_ceil(self.segment_len)
    }

    pub fn segment(&self, index: usize) -> Segment {
        let row = self.rows.start + index * self.segment_len;
        let len = self.segment_len.min(self.rows.end - row);
        Segment { row, position: row - self.within.start, len, is_last: row + len == self.within.end }
    }
}

pub struct Plan {
    pub costs: Costs,
    /// The sequences that run whole.
    pub trains: Vec<Train>,
    /// The trains of each batch, and the batches of each task.
    pub batches: Vec<(Range<usize>, Layout)>,
    pub tasks: Vec<Range<usize>>,
    /// The pieces of the other sequences, in order.
    pub pieces: Vec<Piece>,
    /// The frames in all pieces.
    pub cut_frames: usize,
    states: usize,
}

impl Plan {
    /// Plans a job on the `chosen` runs of sequences.
    pub fn new<R: Semiring, J: Job>(chain: &Chain<R>, chosen: &[Range<usize>], job: &J) -> Self {
        let (sequences, states) = (chain.problem.sequences, chain.states());
        let costs = Costs::new(chain, job);
        let frames: usize = chosen.iter().map(|chosen| sequences.frames_in(chosen.clone())).sum();
        let [cached_len, longest_fitting] =
            [CACHED_LATTICE_BYTES, MOST_LATTICE_BYTES].map(|bytes| costs.longest(bytes, Layout::Chains));

        // The pitch of the trains fills a whole number of batches.
        let longest_pitch = cached_len.max(SHORTEST_SEGMENT).min(longest_fitting / 2);

        let pitch = if chain.problem.may_couple {
            frames.div_ceil(LANES * frames.div_ceil(LANES * longest_pitch))
        } else {
            1
        };
        let mut trains: Vec<_> =
            chosen.iter().flat_map(|chosen| Train::couple(sequences, chosen.clone(), pitch)).collect();

        // A sequence is long if it would leave lanes or threads idle, or would not fit beside others.
        let share = frames / if costs.batch_count(frames) > 1 { LANES + LANES / 2 } else { LANES };
        let share = share.min(costs.longest_whole(Layout::Chains));
        let is_long = |train: &Train| train.len > share && train.sequences.len() == 1;
        let lens = trains.iter().filter(|train| is_long(train)).map(|train| train.len);
        let piece_count = lens
            .clone()
            .max()
            .and_then(|longest| costs.piece_count(lens.clone().count(), lens.sum(), longest, chain.run_in()));
        let long: Vec<_> = trains.extract_if(.., |train| piece_count.is_some() && is_long(train)).collect();
        trains.chunks_mut(SORTED_TOGETHER).for_each(|trains| trains.sort_by_key(|train| Reverse(train.len)));

        let cut_frames = long.iter().map(|train| train.len).sum();
        let mut plan = Self {
            costs,
            trains,
            batches: Vec::new(),
            tasks: Vec::new(),
            pieces: Vec::new(),
            cut_frames,
            states,
        };
        plan.deal_trains();
        if let Some(piece_count) = piece_count {
            // Past the seams' budget, longer segments trade its memory for the lattice's, until the two are even.
            let thrifty_len =
                (cut_frames.saturating_mul(3 * states) / SEAM_NUMBERS).min((cut_frames / LANES).isqrt());
            plan.cut(
                sequences,
                &long,
                piece_count,
                thrifty_len.max(SHORTEST_SEGMENT.min(longest_fitting)),
                cached_len,
            );
        }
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

    /// Cuts sequences into pieces that fill so many lanes.
    fn cut(
        &mut self,
        sequences: &Sequences,
        long: &[Train],
        lanes: usize,
        shortest_segment: usize,
        cached_len: usize,
    ) {
        let mut piece_len = self.cut_frames.div_ceil(lanes);
        let piece_count =
            |piece_len: usize| long.iter().map(|train| train.len.div_ceil(piece_len)).sum::<usize>();
        while 2 * long.len() <= lanes && piece_count(piece_len) > lanes {
            piece_len += piece_len.div_ceil(32);
        }
        for sequence in long.iter().map(|train| train.sequences.start) {
            let within = sequences.rows(sequence);
            let piece_len = within.len().div_ceil(within.len().div_ceil(piece_len));

            let segment_len = cached_len.min(piece_len / SEGMENTS_IN_PIECE).max(shortest_segment);
            self.pieces.extend(within.clone().step_by(piece_len).map(|row| Piece {
                sequence,
                within: within.clone(),
                rows: row..within.end.min(row + piece_len),
                segment_len,
            }));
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
        let (layout, states) = (self.layout(segments.iter().map(|segment| segment.len)), self.states);
        (0..).zip(
            segments.chunks(layout.width()).map(move |segments| Batch::new(segments, &[], layout, states)),
        )
    }

    /// The rounds of repairs that may pass with little to show, because the pieces are short.
    pub fn patience(&self, run_in: usize) -> usize {
        1 + 2 * run_in * self.pieces.len() / self.cut_frames
    }
}
