//! How the sequences are cut and grouped. The plan depends on sizes alone, never on the thread count.
//!
//! Short sequences run whole, sorted so that those in a batch end together. A long one is cut into *pieces*,
//! which fill the lanes, and a piece into *segments*, whose lattices fit in the cache.

use std::ops::Range;

use super::Job;
use super::batch::{Batch, Layout, Segment};
use super::chain::Chain;
use crate::simd::{LANES, Row, Semiring};

/// The most that one lattice takes, and what one should take to stay in the cache, in rows.
const MOST_LATTICE_ROWS: usize = (20 << 20) / size_of::<Row>();
const CACHED_LATTICE_ROWS: usize = (256 << 10) / size_of::<Row>();
/// What the vectors at the seams should take together, in numbers.
const SEAM_NUMBERS: usize = (40 << 20) / size_of::<f64>();
/// Shorter sequences are not worth cutting: most of each piece would be run twice.
const SHORTEST_CUT: usize = 512;
const SHORTEST_SEGMENT: usize = 16;
/// The multiply-adds that repay handing a task to another thread.
const LEAST_TASK_COST: usize = 3_000_000;
/// Sorted among so many neighbours, the sequences of a batch are about equally long.
const SORTED_TOGETHER: usize = 2048;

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
    /// The sequences that run whole.
    pub whole: Vec<usize>,
    /// The parts of `whole` that each task takes.
    pub tasks: Vec<Range<usize>>,
    /// The pieces of the other sequences, in order.
    pub pieces: Vec<Piece>,
    /// The frames in all pieces.
    pub cut_frames: usize,
    /// Whether the pieces are enough work to share among threads.
    pub pieces_are_heavy: bool,
    states: usize,
    needs_lanes: bool,
}

impl Plan {
    /// Plans a job on the `chosen` sequences.
    pub fn new<R: Semiring, J: Job>(
        chain: &Chain<R>,
        chosen: impl Iterator<Item = usize> + Clone,
        job: &J,
    ) -> Self {
        let (sequences, states) = (chain.problem.sequences, chain.states());
        let len = |sequence: usize| sequences.rows(sequence).len();
        let (frames, longest) =
            chosen.clone().map(len).fold((0, 0), |(sum, most), len| (sum + len, len.max(most)));
        let step_rows = 2 * states + chain.varying_weights();
        let frame_cost = 64 + 24 * states + chain.edge_count() + chain.problem.evidence.cost();
        let least_task_cost = LEAST_TASK_COST.max(200 * job.sum_lens().iter().sum::<usize>());

        let longest_fitting = (MOST_LATTICE_ROWS / step_rows).max(2);
        let longest_whole =
            (frames / LANES).max(SHORTEST_CUT).min(if J::VISITS { longest_fitting } else { usize::MAX });

        let (long, mut whole): (Vec<_>, Vec<_>) = if longest <= longest_whole {
            (Vec::new(), chosen.collect())
        } else {
            chosen.partition(|&sequence| len(sequence) > longest_whole)
        };
        // Each task sorts its own sequences. Unless they are many, that would leave too many lanes idle.
        let is_crowd = whole.len() > 4 * SORTED_TOGETHER;
        if !is_crowd {
            sort_longest_first(&mut whole, len);
        }
        let (mut tasks, mut first, mut cost) = (Vec::new(), 0, 0);
        let unit = if is_crowd { SORTED_TOGETHER } else { LANES };
        for (index, part) in whole.chunks(unit).enumerate() {
            cost += unit * frame_cost * if is_crowd { frames.div_ceil(whole.len()) } else { len(part[0]) };
            let end = index * unit + part.len();
            if cost >= least_task_cost || end == whole.len() {
                tasks.push(first..end);
                (first, cost) = (end, 0);
            }
        }

        let lens: Vec<_> = long.iter().map(|&sequence| len(sequence)).collect();
        let cut_frames: usize = lens.iter().sum();
        let task_count = cut_frames.saturating_mul(frame_cost) / least_task_cost;
        let piece_len = piece_len(&lens, task_count);
        // Past the seams' budget, longer segments trade its memory for the lattice's, until the two are even.
        let thrifty_len =
            (cut_frames.saturating_mul(3 * states) / SEAM_NUMBERS).min((cut_frames / LANES).isqrt());
        let shortest_segment = thrifty_len.max(SHORTEST_SEGMENT.min(longest_fitting));
        let mut pieces = Vec::new();
        for sequence in long {
            let within = sequences.rows(sequence);
            let piece_len = within.len().div_ceil(within.len().div_ceil(piece_len));
            // Several segments to a piece let a repair stop early.
            let segment_len = (CACHED_LATTICE_ROWS / step_rows).min(piece_len / 8).max(shortest_segment);
            pieces.extend(within.clone().step_by(piece_len).map(|row| Piece {
                sequence,
                within: within.clone(),
                rows: row..within.end.min(row + piece_len),
                segment_len,
            }));
        }
        Self {
            whole,
            tasks,
            pieces,
            cut_frames,
            pieces_are_heavy: task_count >= 2,
            states,
            needs_lanes: chain.varying_weights() > 0,
        }
    }

    /// The segments as one batch or, if they would leave most lanes idle, as a batch each. With each batch
    /// comes the index of its first segment.
    pub fn batches<'a>(&self, segments: &'a [Segment]) -> impl Iterator<Item = (usize, Batch<'a>)> {
        let together = Batch::new(segments, Layout::Chains, self.states);
        let frames: usize = segments.iter().map(|segment| segment.len).sum();
        let apart = !self.needs_lanes && frames <= self.most_run_apart() * together.len;
        let (size, layout) = if apart { (1, Layout::States) } else { (LANES, Layout::Chains) };
        let states = self.states;
        segments
            .chunks(size)
            .enumerate()
            .map(move |(first, segments)| (first, Batch::new(segments, layout, states)))
    }

    /// So many segments run faster one after another than in lanes.
    pub fn most_run_apart(&self) -> usize {
        if self.states > LANES { 3 } else { 1 }
    }
}

/// A counting sort, unless the lengths are too spread out for one.
pub fn sort_longest_first(sequences: &mut [usize], len: impl Fn(usize) -> usize) {
    let key = |&sequence: &usize| std::cmp::Reverse(len(sequence));
    if sequences.is_sorted_by_key(key) {
        return;
    }
    let longest = sequences.iter().map(|&sequence| len(sequence)).max().unwrap_or(0);
    if longest > 4 * sequences.len() {
        return sequences.sort_by_key(key);
    }
    let mut places = vec![0; longest + 1];
    sequences.iter().for_each(|&sequence| places[longest - len(sequence) + 1] += 1);
    (1..places.len()).for_each(|bucket| places[bucket] += places[bucket - 1]);
    for sequence in Vec::from(&*sequences) {
        let place = &mut places[longest - len(sequence)];
        sequences[*place] = sequence;
        *place += 1;
    }
}

/// The length of piece that fills a whole number of batches. More batches let more threads help, and fewer
/// have fewer seams to repair, so their number grows with the square root of the work.
fn piece_len(lens: &[usize], task_count: usize) -> usize {
    let frames: usize = lens.iter().sum();
    let batches =
        if task_count < 2 { 1 } else { 1 << task_count.isqrt().min(frames / (1024 * LANES)).max(2).ilog2() };
    let mut piece_len = frames.div_ceil(batches * LANES).max(1);
    let piece_count = |piece_len: usize| lens.iter().map(|len| len.div_ceil(piece_len)).sum::<usize>();
    while 2 * lens.len() <= batches * LANES && piece_count(piece_len) > batches * LANES {
        piece_len += piece_len.div_ceil(32);
    }
    piece_len
}
