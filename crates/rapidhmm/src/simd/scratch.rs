//! Working memory that is reused, because touching fresh pages costs more than most kernels do.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use super::Row;

/// The most that a thread keeps between calls: 32 MB.
const KEPT_ROWS: usize = (32 << 20) / size_of::<Row>();

/// Requests up to this size all get this size, so that any small array serves and none is searched for.
const SMALL_ROWS: usize = 64;

struct Store {
    small: Vec<Vec<Row>>,
    /// The one that was used last comes last.
    large: Vec<Vec<Row>>,
    large_rows: usize,
}

thread_local! {
    static FREE: RefCell<Store> = const { RefCell::new(Store { small: Vec::new(), large: Vec::new(), large_rows: 0 }) };
}

/// Rows on loan from this thread's store. They hold whatever their last user left: write before reading.
pub struct Scratch {
    rows: Vec<Row>,
    len: usize,
}

impl Scratch {
    /// Borrows `len` rows.
    #[inline]
    pub fn new(len: usize) -> Self {
        if len == 0 {
            return Self { rows: Vec::new(), len };
        }
        let mut rows = FREE.with_borrow_mut(|Store { small, large, large_rows }| {
            if len <= SMALL_ROWS {
                return small.pop().unwrap_or_default();
            }
            // One that was used lately is likely to be in the cache still.
            let latest_fit = large.iter().rposition(|rows| (len..=2 * len).contains(&rows.len()));
            let smallest_fit =
                || (0..large.len()).filter(|&i| large[i].len() >= len).min_by_key(|&i| large[i].len());
            let rows = latest_fit.or_else(smallest_fit).map(|i| large.remove(i)).or_else(|| large.pop());
            rows.inspect(|rows| *large_rows -= rows.len()).unwrap_or_default()
        });
        if rows.len() < len {
            rows = vec![Row::default(); len.max(SMALL_ROWS)];
        }
        Self { rows, len }
    }

    /// Borrows `len` rows with `value` in every lane.
    #[inline]
    pub fn filled(len: usize, value: f64) -> Self {
        let mut scratch = Self::new(len);
        scratch.fill(Row::splat(value));
        scratch
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if !self.rows.is_empty() {
            give_back(std::mem::take(&mut self.rows));
        }
    }
}

fn give_back(rows: Vec<Row>) {
    // The store is already gone if the thread is ending, and then the rows are simply freed.
    let _ = FREE.try_with(|store| {
        let Store { small, large, large_rows } = &mut *store.borrow_mut();
        if rows.len() == SMALL_ROWS {
            small.extend((small.len() < SMALL_ROWS).then_some(rows));
        } else if rows.len() <= KEPT_ROWS {
            // What has lain unused for longest makes room.
            *large_rows += rows.len();
            large.push(rows);
            while *large_rows > KEPT_ROWS {
                *large_rows -= large.remove(0).len();
            }
        }
    });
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
