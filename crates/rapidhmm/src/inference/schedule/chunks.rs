//! Long sequences cut into *chunks*, which fill the lanes, and those into *segments*, whose lattices fit in the
//! cache.

use std::ops::Range;

use super::cost::{Costs, SEGMENTS_IN_CHUNK};
use super::packing::Pack;
use crate::Sequences;
use crate::inference::kernel::batch::{LaneLayout, Segment};
use crate::simd::LANES;

/// What the vectors at the checkpoints of one group of chunks should take together, in numbers.
const CHECKPOINT_NUMBERS: usize = (40 << 20) / size_of::<f64>();
/// Every group but the last has at least this many chunks, even if their checkpoints exceed the memory budget.
const FEWEST_GROUPED: usize = 2 * LANES;

/// Consecutive segments of one sequence.
#[derive(Clone)]
pub struct Chunk {
    pub sequence: usize,
    /// The rows of the whole sequence.
    within: Range<usize>,
    rows: Range<usize>,
    segment_len: usize,
}

impl Chunk {
    pub fn segment_count(&self) -> usize {
        self.rows.len().div_ceil(self.segment_len)
    }

    pub fn segment(&self, index: usize) -> Segment {
        let row = self.rows.start + index * self.segment_len;
        let len = self.segment_len.min(self.rows.end - row);
        let (position, is_last) = (row - self.within.start, row + len == self.within.end);
        Segment { sequence: self.sequence, row, position, len, is_last }
    }
}

#[derive(Default)]
pub struct Chunking {
    /// In the order of their rows.
    pub chunks: Vec<Chunk>,
    /// The chunks that run together. A group holds whole sequences, until their checkpoints take too much memory.
    pub groups: Vec<Range<usize>>,
    /// The frames in all chunks.
    pub frames: usize,
    /// How many rounds may each reduce the chunks needing repair by less than a quarter before the rest are run one
    /// after another. Short chunks get more rounds, since the effect of the starting guess lasts across several of
    /// them.
    pub patience: usize,
}

impl Chunking {
    /// Cuts sequences, each a pack by itself, into about so many chunks, which are to run in this layout.
    pub fn new(
        sequences: &Sequences,
        long: &[Pack],
        lanes: usize,
        layout: LaneLayout,
        forgetting: usize,
        costs: Costs,
    ) -> Self {
        let mut chunking = Self { frames: long.iter().map(|pack| pack.len).sum(), ..Self::default() };
        let mut chunk_len = chunking.frames.div_ceil(lanes);
        let count = |chunk_len: usize| long.iter().map(|pack| pack.len.div_ceil(chunk_len)).sum::<usize>();
        while 2 * long.len() <= lanes && count(chunk_len) > lanes {
            chunk_len += chunk_len.div_ceil(32);
        }
        // A checkpoint holds three vectors: α̂, its error and the backward message. If the checkpoints would exceed
        // their memory budget, segments are made longer, which means fewer checkpoints but a larger lattice. They
        // stop growing at about the length where the checkpoints and the lattice take equal memory.
        let (checkpoint_len, longest) =
            (3 * costs.states, long.iter().map(|pack| pack.len).fold(0, usize::max));
        let grouped = chunking.frames.min(FEWEST_GROUPED * longest);
        let len_within_budget = (grouped.saturating_mul(checkpoint_len) / CHECKPOINT_NUMBERS)
            .min((grouped / layout.width()).isqrt());

        let (mut begun, mut numbers) = (0, 0);
        for (index, sequence) in long.iter().map(|pack| pack.sequences.start).enumerate() {
            let within = sequences.rows(sequence);
            let chunk_len = within.len().div_ceil(within.len().div_ceil(chunk_len));
            let segment_len = costs.cached_len(chunk_len / SEGMENTS_IN_CHUNK, layout).max(len_within_budget);
            for row in within.clone().step_by(chunk_len) {
                let chunk = Chunk {
                    sequence,
                    within: within.clone(),
                    rows: row..within.end.min(row + chunk_len),
                    segment_len,
                };
                numbers += (chunk.segment_count() + 1) * checkpoint_len;
                chunking.chunks.push(chunk);
            }
            if numbers > CHECKPOINT_NUMBERS && chunking.chunks.len() - begun >= FEWEST_GROUPED
                || index + 1 == long.len()
            {
                chunking.groups.push(begun..chunking.chunks.len());
                (begun, numbers) = (chunking.chunks.len(), 0);
            }
        }
        chunking.patience = 1 + 2 * forgetting * chunking.chunks.len() / chunking.frames;
        chunking
    }
}
