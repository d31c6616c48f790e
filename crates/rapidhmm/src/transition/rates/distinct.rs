//! The distinct intervals of a tile, so that equal ones share a matrix.

use crate::Frames;
use crate::simd::{LANES, Row, Scratch};

/// Sharing repays its copying if at most one frame in this many is distinct.
const FRAMES_AN_INTERVAL: usize = 3;

/// The distinct frames of a tile.
pub(super) struct Distinct {
    pub frames: Frames,
    /// For each frame of the tile, by step and then by lane, the number of its like.
    numbers: Vec<usize>,
}

impl Distinct {
    /// Finds them, unless they are too many.
    pub fn of(tile: &Frames) -> Option<Self> {
        let (width, count) = (tile.width(), tile.len() * LANES);
        let most = count / FRAMES_AN_INTERVAL;
        if most < LANES {
            return None;
        }
        // An open hash table, which holds one more than each number.
        let mut slots = vec![0; count.next_power_of_two()];
        let (shift, last) = (u64::BITS - slots.len().ilog2(), slots.len() - 1);
        let (mut values, mut numbers) = (Vec::<f64>::with_capacity(most * width), Vec::with_capacity(count));
        for step in tile.steps() {
            for lane in 0..LANES {
                let own = || step.iter().map(|column| column[lane]);
                let mix = |hash: u64, value: f64| {
                    let bits = hash ^ value.to_bits();
                    (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                };
                let mut slot = (own().fold(0, mix) >> shift) as usize;
                while let taken @ 1.. = slots[slot]
                    && !own().zip(&values[(taken - 1) * width..]).all(|(a, b)| a.to_bits() == b.to_bits())
                {
                    slot = (slot + 1) & last;
                }
                if slots[slot] == 0 {
                    if values.len() == most * width {
                        return None;
                    }
                    values.extend(own());
                    slots[slot] = values.len() / width;
                }
                numbers.push(slots[slot] - 1);
            }
        }
        Some(Self { frames: Frames::from_table(&values, width), numbers })
    }

    /// Copies a table that has `height` rows a step from the distinct frames to the tile's.
    pub fn spread(&self, height: usize, table: &[Row], out: &mut [Row]) {
        let table = Row::flatten(table);
        for (numbers, out) in self.numbers.as_chunks::<LANES>().0.iter().zip(out.chunks_exact_mut(height)) {
            let firsts = numbers.map(|number| number / LANES * height * LANES + number % LANES);
            for (place, out) in out.iter_mut().enumerate() {
                *out = Row(firsts.map(|first| table[first + place * LANES]));
            }
        }
    }

    /// The sums of a table of the tile's, over the frames that are alike.
    pub fn pool(&self, height: usize, table: &[Row]) -> Scratch {
        let mut pooled = Scratch::filled(self.frames.len() * height, 0.0);
        for (numbers, rows) in self.numbers.chunks_exact(LANES).zip(table.chunks_exact(height)) {
            for (lane, number) in numbers.iter().enumerate() {
                for (sum, row) in pooled[number / LANES * height..].iter_mut().zip(rows) {
                    sum[number % LANES] += row[lane];
                }
            }
        }
        pooled
    }
}
