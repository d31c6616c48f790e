//! Short sequences packed end to end, so that one lane reads, runs and writes many of them in one go.

use std::ops::Range;

use crate::Sequences;
use crate::inference::kernel::batch::{LaneLayout, Lanes, Segment};

/// Sequences that adjoin in the data, and run whole in one lane. They have one score between them.
#[derive(Clone)]
pub struct Pack {
    pub sequences: Range<usize>,
    pub len: usize,
}

impl Pack {
    /// Packs together those of the `chosen` sequences that start within the same `spacing` rows, unless they are longer.
    /// So a pack of several is shorter than twice the spacing.
    pub fn all(
        sequences: &Sequences,
        mut chosen: Range<usize>,
        spacing: usize,
    ) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let first = chosen.next()?;
            let row = sequences.starts()[first];
            if sequences.rows(first).len() < spacing {
                let others = &sequences.starts()[chosen.start..chosen.end.min(first + spacing)];
                // The last to start before the next multiple of the spacing is left for a pack of its own if it is long.
                let limit = (row + 1).next_multiple_of(spacing);
                let last = first + others.partition_point(|&start| start < limit);
                chosen.start = (last + usize::from(sequences.rows(last).len() <= spacing)).max(first + 1);
            }
            Some(Self { sequences: first..chosen.start, len: sequences.rows(chosen.start - 1).end - row })
        })
    }

    pub fn segment(&self, sequences: &Sequences) -> Segment {
        let sequence = self.sequences.start;
        Segment { sequence, row: sequences.starts()[sequence], position: 0, len: self.len, is_last: true }
    }
}

/// For each step of a batch, the lanes in which a pack goes on to its next sequence. Empty if none ever does.
pub fn mark_restarts(sequences: &Sequences, packs: &[Pack], layout: LaneLayout, restarts: &mut Vec<Lanes>) {
    restarts.clear();
    for (lane, pack) in packs.iter().enumerate().filter(|(_, pack)| pack.sequences.len() > 1) {
        restarts.resize(restarts.len().max(pack.len), 0);
        let starts = &sequences.starts()[pack.sequences.clone()];
        let lanes = layout.lanes_of(lane);
        starts[1..].iter().for_each(|start| restarts[start - starts[0]] |= lanes);
    }
}
