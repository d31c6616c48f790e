//! Short sequences coupled end to end, so that one lane reads, runs and writes many of them in one go.

use std::ops::Range;

use super::batch::{Lanes, Layout, Segment};
use crate::Sequences;

/// Sequences that adjoin in the data, and run whole in one lane. They share a verdict.
#[derive(Clone)]
pub struct Train {
    pub sequences: Range<usize>,
    pub len: usize,
}

impl Train {
    /// Couples those of the `chosen` sequences that start within the same `pitch` rows, unless they are longer.
    /// So a train of several is shorter than twice the pitch.
    pub fn couple(
        sequences: &Sequences,
        mut chosen: Range<usize>,
        pitch: usize,
    ) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let first = chosen.next()?;
            let row = sequences.starts()[first];
            if sequences.rows(first).len() < pitch {
                let others = &sequences.starts()[chosen.start..chosen.end.min(first + pitch)];
                // The last to start before the next multiple of the pitch is left for a train of its own if it is long.
                let limit = (row + 1).next_multiple_of(pitch);
                let last = first + others.partition_point(|&start| start < limit);
                chosen.start = (last + usize::from(sequences.rows(last).len() <= pitch)).max(first + 1);
            }
            Some(Self { sequences: first..chosen.start, len: sequences.rows(chosen.start - 1).end - row })
        })
    }

    pub fn segment(&self, sequences: &Sequences) -> Segment {
        let sequence = self.sequences.start;
        Segment { sequence, row: sequences.starts()[sequence], position: 0, len: self.len, is_last: true }
    }
}

/// For each step of a batch, the lanes in which a train goes on to its next sequence. Empty if none ever does.
pub fn mark_joints(sequences: &Sequences, trains: &[Train], layout: Layout, joints: &mut Vec<Lanes>) {
    joints.clear();
    for (lane, train) in trains.iter().enumerate().filter(|(_, train)| train.sequences.len() > 1) {
        joints.resize(joints.len().max(train.len), 0);
        let starts = &sequences.starts()[train.sequences.clone()];
        let lanes = layout.lanes_of(lane);
        starts[1..].iter().for_each(|start| joints[start - starts[0]] |= lanes);
    }
}
