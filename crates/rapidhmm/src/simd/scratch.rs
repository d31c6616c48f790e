//! Working memory that is reused, because touching fresh pages costs more than most kernels do.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use super::Row;

/// The most that a thread keeps between calls: 32 MB.
const KEPT_ROWS: usize = (32 << 20) / size_of::<Row>();

thread_local! {
    static FREE: RefCell<Vec<Vec<Row>>> = const { RefCell::new(Vec::new()) };
}

/// Rows on loan from this thread's store. They hold whatever their last user left: write before reading.
pub struct Scratch {
    rows: Vec<Row>,
    len: usize,
}

impl Scratch {
    /// Borrows `len` rows.
    pub fn new(len: usize) -> Self {
        if len == 0 {
            return Self { rows: Vec::new(), len };
        }
        let mut rows = FREE.with_borrow_mut(|free| {
            let smallest_fit =
                (0..free.len()).filter(|&i| free[i].len() >= len).min_by_key(|&i| free[i].len());
            smallest_fit.map(|i| free.swap_remove(i)).or_else(|| free.pop()).unwrap_or_default()
        });
        if rows.len() < len {
            rows = vec![Row::default(); len];
        }
        Self { rows, len }
    }

    /// Borrows `len` rows with `value` in every lane.
    pub fn filled(len: usize, value: f64) -> Self {
        let mut scratch = Self::new(len);
        scratch.fill(Row::splat(value));
        scratch
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let rows = std::mem::take(&mut self.rows);
        // The store is already gone if the thread is ending, and then the rows are simply freed.
        let _ = FREE.try_with(|free| {
            let mut free = free.borrow_mut();
            if !rows.is_empty() && free.iter().map(Vec::len).sum::<usize>() + rows.len() <= KEPT_ROWS {
                free.push(rows);
            }
        });
    }
}

impl Deref for Scratch {
    type Target = [Row];

    #[inline(always)]
    fn deref(&self) -> &[Row] {
        &self.rows[..self.len]
    }
}

impl DerefMut for Scratch {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Row] {
        &mut self.rows[..self.len]
    }
}
