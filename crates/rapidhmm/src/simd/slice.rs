//! Vector operations on plain slices, for parameters too large to treat a number at a time.

use super::{LANES, Row, Simd, Vector};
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

/// Adds each term to its sum. Sums that are not there yet begin at zero.
pub fn add_to(sums: &mut Vec<f64>, terms: &[f64]) {
    sums.resize(sums.len().max(terms.len()), 0.0);
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

/// Replaces each value by its natural logarithm.
pub fn ln_in_place(values: &mut [f64]) {
    vectorized!(s => map_in_place(s, values, #[inline(always)] |values| values.ln()));
}

/// Replaces the values, sixteen at a time, by what `map` makes of them.
#[inline(always)]
pub(crate) fn map_in_place<S: Simd>(s: S, values: &mut [f64], map: impl Fn(Vector<S>) -> Vector<S>) {
    let (rows, rest) = values.as_chunks_mut::<LANES>();
    let mut last = Row::padded(rest, 1.0).0;
    for row in rows.iter_mut().chain([&mut last]) {
        *row = map(Row(*row).load(s)).row().0;
    }
    rest.copy_from_slice(&last[..rest.len()]);
}
