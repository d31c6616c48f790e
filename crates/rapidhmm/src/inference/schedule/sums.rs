//! Reusing the arrays in which tasks add up their sums.

use std::sync::{Mutex, PoisonError};

use crate::inference::kernel::Sums;
use crate::simd::add_to;

/// Hands out zeros to tasks, and takes back what has been merged: touching fresh pages can cost more than the
/// work that fills them.
pub struct SumsPool<'a> {
    lens: &'a [usize],
    spare: Mutex<Vec<Sums>>,
}

impl<'a> SumsPool<'a> {
    pub fn new(lens: &'a [usize]) -> Self {
        Self { lens, spare: Mutex::default() }
    }

    pub fn zeros(&self) -> Sums {
        let spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut sums = spare.unwrap_or_else(|| vec![Vec::new(); self.lens.len()]);
        for (sums, &len) in sums.iter_mut().zip(self.lens) {
            sums.clear();
            // `black_box` makes this really write the zeros. Memory that is allocated already zeroed maps to a shared
            // page, and the first write to each page would then interrupt every thread.
            sums.resize(len, std::hint::black_box(0.0));
        }
        sums
    }

    pub fn add(&self, total: &mut Sums, more: Sums) {
        if total.is_empty() {
            *total = more;
        } else if !more.is_empty() {
            for (sums, terms) in total.iter_mut().zip(&more) {
                add_to(sums, terms);
            }
            self.spare.lock().unwrap_or_else(PoisonError::into_inner).push(more);
        }
    }
}
