//! Vector operations on plain slices, for parameters too large to treat a number at a time.

use super::{LANES, Row, Vector};
use crate::vectorized;

/// The sum of the values.
pub fn sum(values: &[f64]) -> f64 {
    let (rows, rest) = values.as_chunks::<LANES>();
    let rest: f64 = rest.iter().sum();
    if rows.is_empty() {
        return rest;
    }
    vectorized!(s => {
        let mut sum = Vector::splat(s, 0.0);
        for &row in rows {
            sum += Row(row).load(s);
        }
        sum.sum() + rest
    })
}

/// Replaces each value by its natural logarithm.
pub fn ln_in_place(values: &mut [f64]) {
    let (rows, rest) = values.as_chunks_mut::<LANES>();
    let mut last = [1.0; LANES];
    last[..rest.len()].copy_from_slice(rest);
    vectorized!(s => for row in rows.iter_mut().chain([&mut last]) {
        *row = Row(*row).load(s).ln().row().0;
    });
    rest.copy_from_slice(&last[..rest.len()]);
}
