//! Sums over frames of products of two quantities: expected counts, weighted sums and scatter matrices.

use fearless_simd::prelude::*;

use super::{LANES, Row};
use crate::vectorized;

/// The first `count` of the `stride` rows that each step has.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    rows: &'a [Row],
    stride: usize,
    count: usize,
}

impl<'a> Columns<'a> {
    /// All of `rows`, which holds `count` rows a step.
    pub fn new(rows: &'a [Row], count: usize) -> Self {
        Self { rows, stride: count, count }
    }

    /// Only the columns in `range`.
    pub fn select(self, range: std::ops::Range<usize>) -> Self {
        Self { rows: &self.rows[range.start..], count: range.len(), ..self }
    }

    fn steps(&self) -> usize {
        (self.rows.len() + self.stride - self.count) / self.stride
    }
}

/// Adds Σ over steps and lanes of `left[i] * right[j]` to `sums[i * right.count + j]`.
pub fn add_gram(left: Columns, right: Columns, sums: &mut [f64]) {
    add_products(left, right, false, sums);
}

/// As [`add_gram`], for a symmetric result: only the entries with `j <= i` are touched.
pub fn add_lower_gram(left: Columns, right: Columns, sums: &mut [f64]) {
    add_products(left, right, true, sums);
}

fn add_products(left: Columns, right: Columns, lower: bool, sums: &mut [f64]) {
    if left.count == 0 || right.count == 0 {
        return;
    }
    vectorized!(s => {
        let mut i = 0;
        while i < left.count {
            let left = left.select(i..left.count);
            let (sums, diagonal) = (&mut sums[i * right.count..], lower.then_some(i));
            i += match left.count {
                1 | 2 => add_band::<_, 1>(s, left, right, diagonal, sums),
                3 => add_band::<_, 3>(s, left, right, diagonal, sums),
                _ => add_band::<_, 4>(s, left, right, diagonal, sums),
            };
        }
    });
}

/// Does the first `HEIGHT` rows of the result, and returns that number.
#[inline(always)]
fn add_band<S: Simd, const HEIGHT: usize>(
    s: S,
    left: Columns,
    right: Columns,
    diagonal: Option<usize>,
    sums: &mut [f64],
) -> usize {
    let end = diagonal.map_or(right.count, |first| right.count.min(first + HEIGHT));
    let mut j = 0;
    while j < end {
        let part = right.select(j..end);
        let add = |i: usize, offset: usize, sum: f64| {
            if diagonal.is_none_or(|first| j + offset <= first + i) {
                sums[i * right.count + j + offset] += sum;
            }
        };
        j += match part.count {
            1 => add_tile::<S, HEIGHT, 1>(s, left, part, add),
            2 | 4 => add_tile::<S, HEIGHT, 2>(s, left, part, add),
            _ => add_tile::<S, HEIGHT, 3>(s, left, part, add),
        };
    }
    HEIGHT
}

/// Sums `HEIGHT` × `WIDTH` products in registers of the native width, and returns `WIDTH`.
#[inline(always)]
fn add_tile<S: Simd, const HEIGHT: usize, const WIDTH: usize>(
    s: S,
    left: Columns,
    right: Columns,
    mut add: impl FnMut(usize, usize, f64),
) -> usize {
    let mut sums = [[S::f64s::splat(s, 0.0); WIDTH]; HEIGHT];
    for step in 0..left.steps().min(right.steps()) {
        let (a, b) =
            (&left.rows[step * left.stride..][..HEIGHT], &right.rows[step * right.stride..][..WIDTH]);
        for part in 0..LANES / S::f64s::LEN {
            let lanes = part * S::f64s::LEN..(part + 1) * S::f64s::LEN;
            for i in 0..HEIGHT {
                let a = S::f64s::from_slice(s, &a[i][lanes.clone()]);
                for j in 0..WIDTH {
                    sums[i][j] = a.mul_add(S::f64s::from_slice(s, &b[j][lanes.clone()]), sums[i][j]);
                }
            }
        }
    }
    let mut totals = [[0.0; WIDTH]; HEIGHT];
    for i in 0..HEIGHT {
        for j in 0..WIDTH {
            totals[i][j] = sums[i][j].reduce_sum();
        }
    }
    for (i, totals) in totals.into_iter().enumerate() {
        totals.into_iter().enumerate().for_each(|(j, total)| add(i, j, total));
    }
    WIDTH
}
