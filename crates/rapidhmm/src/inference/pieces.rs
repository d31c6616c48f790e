//! Long sequences cut into *pieces*, which fill the lanes, and those into *segments*, whose lattices fit in the
//! cache.

use std::ops::Range;

use super::batch::Segment;
use super::cost::{Costs, SEGMENTS_IN_PIECE};
use super::train::Train;
use crate::Sequences;
use crate::simd::LANES;

/// What the vectors at the seams of one sweep should take together, in numbers.
const SEAM_NUMBERS: usize = (40 << 20) / size_of::<f64>();
/// The pieces that a sweep takes whatever their seams come to, if there are as many.
const FEWEST_SWEPT: usize = 2 * LANES;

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
        let (position, is_last) = (row - self.within.start, row + len == self.within.end);
        Segment { sequence: self.sequence, row, position, len, is_last }
    }
}

#[derive(Default)]
pub struct Cuts {
    /// In the order of their rows.
    pub pieces: Vec<Piece>,
    /// The pieces that are swept together: those of as many sequences as there is room for the seams of.
    pub sweeps: Vec<Range<usize>>,
    /// The frames in all pieces.
    pub frames: usize,
    /// The rounds of repairs that may pass with little to show, because the pieces are shorter than their run-in.
    pub patience: usize,
}

impl Cuts {
    /// Cuts sequences, each a train by itself, into pieces that fill so many lanes.
    pub fn new(sequences: &Sequences, long: &[Train], lanes: usize, run_in: usize, costs: Costs) -> Self {
        let mut cuts = Self { frames: long.iter().map(|train| train.len).sum(), ..Self::default() };
        let mut piece_len = cuts.frames.div_ceil(lanes);
        let count = |piece_len: usize| long.iter().map(|train| train.len.div_ceil(piece_len)).sum::<usize>();
        while 2 * long.len() <= lanes && count(piece_len) > lanes {
            piece_len += piece_len.div_ceil(32);
        }
        // A seam holds α̂, its doubtful part and a message back. Past the seams' budget, longer segments trade
        // its memory for the lattice's, until the two are even.
        let (seam_len, longest) = (3 * costs.states, long.iter().map(|train| train.len).fold(0, usize::max));
        let swept = cuts.frames.min(FEWEST_SWEPT * longest);
        let thrifty_len = (swept.saturating_mul(seam_len) / SEAM_NUMBERS).min((swept / LANES).isqrt());

        let (mut begun, mut numbers) = (0, 0);
        for (index, sequence) in long.iter().map(|train| train.sequences.start).enumerate() {
            let within = sequences.rows(sequence);
            let piece_len = within.len().div_ceil(within.len().div_ceil(piece_len));
            let segment_len = costs.cached_len(piece_len / SEGMENTS_IN_PIECE).max(thrifty_len);
            for row in within.clone().step_by(piece_len) {
                let piece = Piece {
                    sequence,
                    within: within.clone(),
                    rows: row..within.end.min(row + piece_len),
                    segment_len,
                };
                numbers += (piece.segment_count() + 1) * seam_len;
                cuts.pieces.push(piece);
            }
            if numbers > SEAM_NUMBERS && cuts.pieces.len() - begun >= FEWEST_SWEPT || index + 1 == long.len()
            {
                cuts.sweeps.push(begun..cuts.pieces.len());
                (begun, numbers) = (cuts.pieces.len(), 0);
            }
        }
        cuts.patience = 1 + 2 * run_in * cuts.pieces.len() / cuts.frames;
        cuts
    }
}
