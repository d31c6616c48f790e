//! The caller's array, written by many threads at once.

use std::marker::PhantomData;

use super::Tile;
use crate::error::require;
use crate::simd::{GROUP, Row, out_of_lanes, prefetch};
use crate::{Data, Result, StateIndex, vectorized};

/// An array with a line for each row of the data, which threads write through a shared reference.
///
/// The schedule gives each row to one lane of one task at a time, and a task writes only the lines of its own
/// rows. The writing methods are `unsafe` because they rely on that.
pub struct Output<'a, T> {
    start: *mut T,
    len: usize,
    borrowed: PhantomData<&'a mut [T]>,
}

// SAFETY: the only methods that touch the array require that no two threads have the same element.
unsafe impl<T: Send> Sync for Output<'_, T> {}

impl<'a, T: Copy> Output<'a, T> {
    pub fn new(array: &'a mut [T]) -> Self {
        Self { start: array.as_mut_ptr(), len: array.len(), borrowed: PhantomData }
    }

    /// The caller's array, if it has `width` values for each row of the data.
    pub fn table(data: &Data, width: usize, array: &'a mut [T]) -> Result<Self> {
        let (rows, len) = (data.rows(), array.len());
        require!(
            rows.checked_mul(width) == Some(len),
            "the output must hold {rows} × {width} values, not {len}"
        );
        Ok(Self::new(array))
    }

    /// Has `write` set the `len` elements from `at`.
    ///
    /// # Safety
    ///
    /// Nothing else may write any of those elements during the call.
    #[inline(always)]
    pub unsafe fn fill(&self, at: usize, len: usize, write: impl FnOnce(&mut [T])) {
        assert!(at <= self.len && len <= self.len - at);
        // SAFETY: the range is inside the array, which is borrowed exclusively, and the caller has it alone.
        write(unsafe { std::slice::from_raw_parts_mut(self.start.add(at), len) });
    }
}

impl<'a, T: StateIndex> Output<'a, T> {
    /// The caller's array, if it can hold `count` paths through the data among so many states.
    pub fn paths(data: &Data, states: usize, count: usize, array: &'a mut [T]) -> Result<Self> {
        require!(
            states - 1 <= T::MOST as usize,
            "{} cannot hold {states} states",
            std::any::type_name::<T>()
        );
        Self::table(data, count, array)
    }

    /// Writes a stretch of a path from `at` on.
    ///
    /// # Safety
    ///
    /// Nothing else may write those places during the call.
    pub unsafe fn write_states(&self, at: usize, states: &[u64]) {
        let copy = |out: &mut [T]| {
            out.iter_mut().zip(states).for_each(|(to, &state)| *to = T::from_state(state as u32))
        };
        // SAFETY: the caller has these places alone.
        unsafe { self.fill(at, states.len(), copy) };
    }
}

impl Output<'_, f64> {
    /// Writes a table in lane order to the lines of the tile's rows.
    ///
    /// # Safety
    ///
    /// Nothing else may write those lines during the call.
    pub unsafe fn scatter(&self, tile: &Tile, table: &[Row]) {
        let width = table.len() / tile.steps;
        let starts = tile.spans.rows.map(|row| row * width);
        let lens = tile.lengths.map(|steps| steps as usize * width);
        vectorized!(s => out_of_lanes(s, table, #[inline(always)] |lane, first, values| {
            prefetch(self.start, (starts[lane] + first).wrapping_sub(table.len()));
            if first + GROUP <= lens[lane] {
                // SAFETY: the group lies within the lane's lines, which the caller has alone.
                unsafe { self.fill(starts[lane] + first, GROUP, |out| out.copy_from_slice(&values)) };
            } else if first < lens[lane] {
                let len = lens[lane] - first;
                // SAFETY: as above, for the last few values.
                unsafe { self.fill(starts[lane] + first, len, |out| out.copy_from_slice(&{ values }[..len])) };
            }
        }));
    }
}
