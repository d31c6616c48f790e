//! The caller's array, written by many threads at once.

use std::marker::PhantomData;

use super::Tile;
use crate::simd::{GROUP, Row, out_of_lanes, prefetch};
use crate::vectorized;

/// An array with a line for each row of the data.
///
/// The plan gives each row to one lane of one task at a time, and a task writes only the lines of its own
/// rows. That is what makes writing through a shared reference sound.
pub struct Output<'a, T> {
    start: *mut T,
    len: usize,
    borrowed: PhantomData<&'a mut [T]>,
}

// SAFETY: threads write to different elements (see above), and none reads.
unsafe impl<T: Send> Sync for Output<'_, T> {}

impl<'a, T: Copy> Output<'a, T> {
    pub fn new(array: &'a mut [T]) -> Self {
        Self { start: array.as_mut_ptr(), len: array.len(), borrowed: PhantomData }
    }

    /// The `len` elements from `at`, which must belong to rows of the calling task.
    #[inline(always)]
    pub fn fill(&self, at: usize, len: usize, write: impl FnOnce(&mut [T])) {
        assert!(at <= self.len && len <= self.len - at);
        // SAFETY: the range is inside the array, which is borrowed exclusively, and no other task has it.
        write(unsafe { std::slice::from_raw_parts_mut(self.start.add(at), len) });
    }
}

impl Output<'_, f64> {
    /// Writes a table in lane order to the lines of the tile's rows.
    pub fn scatter(&self, tile: &Tile, table: &[Row]) {
        let width = table.len() / tile.steps;
        let starts = tile.spans.rows.map(|row| row * width);
        let lens = tile.lengths.map(|steps| steps as usize * width);
        vectorized!(s => out_of_lanes(s, table, #[inline(always)] |lane, first, values| {
            prefetch(self.start, (starts[lane] + first).wrapping_sub(table.len()));
            if first + GROUP <= lens[lane] {
                self.fill(starts[lane] + first, GROUP, |out| out.copy_from_slice(&values));
            } else if first < lens[lane] {
                let len = lens[lane] - first;
                self.fill(starts[lane] + first, len, |out| out.copy_from_slice(&{ values }[..len]));
            }
        }));
    }
}
