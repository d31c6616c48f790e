//! Matrices packed for multiplying vectors. Dense, triangular and sparse ones all cost their non-zeros.

use std::ops::Range;

use fearless_simd::SimdBase;

use super::{LANES, Row, Semiring, Simd, Vector};
use crate::vectorized;

/// A run of consecutive rows whose sums are kept in registers together.
struct Panel {
    height: usize,
    /// Where its columns stand in the list of all panels' columns.
    terms: Range<usize>,
}

/// Cuts a matrix into panels of the given heights. For each column in which a panel has an entry, `emit`
/// gets the panel's height and that part of the column, padded with `zero`.
fn pack<I: Iterator<Item = (usize, f64)>>(
    heights: impl Iterator<Item = usize>,
    width: usize,
    zero: f64,
    row: impl Fn(usize) -> I,
    mut emit: impl FnMut(&[f64]),
) -> (Vec<Panel>, Vec<u32>) {
    let (mut panels, mut columns, mut first) = (Vec::new(), Vec::with_capacity(width), 0);
    let mut pending = vec![(false, [zero; LANES]); width];
    for height in heights {
        let begin = columns.len();
        for offset in 0..height {
            for (column, weight) in row(first + offset).filter(|&(_, weight)| weight != zero) {
                let (listed, weights) = &mut pending[column];
                weights[offset] = weight;
                if !std::mem::replace(listed, true) {
                    columns.push(column as u32);
                }
            }
        }
        for &column in &columns[begin..] {
            emit(&std::mem::replace(&mut pending[column as usize], (false, [zero; LANES])).1[..height]);
        }
        panels.push(Panel { height, terms: begin..columns.len() });
        first += height;
    }
    (panels, columns)
}

/// A matrix that multiplies one vector in each lane.
pub struct Matrix {
    panels: Vec<Panel>,
    columns: Vec<u32>,
    weights: Vec<f64>,
}

impl Matrix {
    /// Packs the `height` × `width` matrix whose entries are `entry(row, column)`.
    pub fn from_fn(height: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let entry = &entry;
        Self::from_rows::<super::SumProduct, _>(height, width, false, |i| {
            (0..width).map(move |j| (j, entry(i, j)))
        })
    }

    /// Packs the matrix whose row `i` has the (column, weight) entries `row(i)`. The rows of a `sparse`
    /// one share few columns, so each gets a panel to itself.
    pub(crate) fn from_rows<R: Semiring, I: Iterator<Item = (usize, f64)>>(
        height: usize,
        width: usize,
        sparse: bool,
        row: impl Fn(usize) -> I,
    ) -> Self {
        let tallest = if sparse { 1 } else { vectorized!(s => tallest_panel(s)) };
        let mut left = height;
        let heights = std::iter::from_fn(|| {
            let height = [8, 4, 3, 2, 1].into_iter().find(|&height| height <= left.min(tallest))?;
            left -= height;
            Some(height)
        });
        let mut weights = Vec::with_capacity(if sparse { height } else { height * width });
        let (panels, columns) = pack(heights, width, R::ZERO, row, |part| weights.extend_from_slice(part));
        Self { panels, columns, weights }
    }

    /// Calls `finish(i, Σⱼ weight(i, j) · input[j])` for each row `i` in turn.
    #[inline(always)]
    pub fn multiply<R: Semiring, S: Simd>(
        &self,
        s: S,
        input: &[Row],
        mut finish: impl FnMut(usize, Vector<S>),
    ) {
        let (mut first, mut weights) = (0, &self.weights[..]);
        for panel in &self.panels {
            let (columns, finish) = (&self.columns[panel.terms.clone()], &mut finish);
            match panel.height {
                8 => multiply_panel::<R, S, 8>(s, columns, weights, input, first, finish),
                4 => multiply_panel::<R, S, 4>(s, columns, weights, input, first, finish),
                3 => multiply_panel::<R, S, 3>(s, columns, weights, input, first, finish),
                2 => multiply_panel::<R, S, 2>(s, columns, weights, input, first, finish),
                _ => multiply_panel::<R, S, 1>(s, columns, weights, input, first, finish),
            }
            first += panel.height;
            weights = &weights[columns.len() * panel.height..];
        }
    }
}

/// The most rows whose sums fit in the registers.
fn tallest_panel<S: Simd>(_: S) -> usize {
    if S::f64s::LEN >= 8 { 8 } else { S::f64s::LEN / 2 }
}

#[inline(always)]
fn multiply_panel<R: Semiring, S: Simd, const HEIGHT: usize>(
    s: S,
    columns: &[u32],
    weights: &[f64],
    input: &[Row],
    first: usize,
    finish: &mut impl FnMut(usize, Vector<S>),
) {
    let mut sums = [Vector::splat(s, R::ZERO); HEIGHT];
    for (&column, weights) in columns.iter().zip(weights.as_chunks::<HEIGHT>().0) {
        let value = input[column as usize].load(s);
        for i in 0..HEIGHT {
            sums[i] = R::times_plus(value, Vector::splat(s, weights[i]), sums[i]);
        }
    }
    for (i, sum) in sums.into_iter().enumerate() {
        finish(first + i, sum);
    }
}

/// A matrix that multiplies a single vector, with its own rows spread over the lanes.
///
/// A term is part of a column, and multiplies one entry of the vector. In a banded matrix it is part of a
/// diagonal, and multiplies a window of the vector; its index is then that of the window plus the size.
pub struct WideMatrix {
    size: usize,
    panels: Vec<Panel>,
    terms: Vec<u32>,
    weights: Vec<Row>,
    /// Whether each panel has every column, in order.
    is_full: bool,
}

impl WideMatrix {
    /// Packs the square matrix whose row `i` has the (column, weight) entries `row(i)`.
    pub fn from_rows<R: Semiring, I: Iterator<Item = (usize, f64)>>(
        size: usize,
        sparse: bool,
        row: impl Fn(usize) -> I,
    ) -> Self {
        let packed = |by_diagonal: bool| {
            let term = move |i: usize, column: usize| match column.checked_sub(i % LANES) {
                Some(window) if by_diagonal && window + LANES <= size.next_multiple_of(LANES) => {
                    size + window
                }
                _ => column,
            };
            let heights = (0..size).step_by(LANES).map(|first| LANES.min(size - first));
            let (mut weights, width) = (Vec::with_capacity(size), if by_diagonal { 2 * size } else { size });
            let row = |i: usize| row(i).map(move |(column, weight)| (term(i, column), weight));
            let (panels, terms) = pack(heights, width, R::ZERO, row, |part| {
                weights.push(Row::splat(R::ZERO));
                weights.last_mut().into_iter().for_each(|row| row[..part.len()].copy_from_slice(part));
            });
            let is_full = terms.iter().map(|&term| term as usize).eq(panels.iter().flat_map(|_| 0..size));
            Self { size, panels, terms, weights, is_full }
        };
        let (by_column, by_diagonal) = (packed(false), (sparse && size > LANES).then(|| packed(true)));
        by_diagonal.filter(|packed| packed.terms.len() < by_column.terms.len()).unwrap_or(by_column)
    }

    /// Calls `finish(r, sums)` with entries `16 r..16 (r + 1)` of the product, for each `r` in turn.
    #[inline(always)]
    pub fn multiply<R: Semiring, S: Simd>(
        &self,
        s: S,
        input: &[Row],
        mut finish: impl FnMut(usize, Vector<S>),
    ) {
        let input = Row::flatten(input);
        for (r, panel) in self.panels.iter().enumerate() {
            let (terms, weights) = (&self.terms[panel.terms.clone()], &self.weights[panel.terms.clone()]);
            let sum = if self.is_full {
                dot::<R, S, _>(
                    s,
                    weights,
                    &input[..self.size],
                    #[inline(always)]
                    |value| Vector::splat(s, value),
                )
            } else {
                dot::<R, S, _>(
                    s,
                    weights,
                    terms,
                    #[inline(always)]
                    |term| match (term as usize).checked_sub(self.size) {
                        None => Vector::splat(s, input[term as usize]),
                        Some(window) => Vector::from_slice(s, &input[window..]),
                    },
                )
            };
            finish(r, sum);
        }
    }
}

/// Σ weight · `values(term)`, in two sums so that each waits for half as many terms.
#[inline(always)]
fn dot<R: Semiring, S: Simd, T: Copy>(
    s: S,
    weights: &[Row],
    terms: &[T],
    values: impl Fn(T) -> Vector<S>,
) -> Vector<S> {
    let ((weights, odd_weight), (terms, odd_term)) = (weights.as_chunks::<2>(), terms.as_chunks::<2>());
    let mut sums = [Vector::splat(s, R::ZERO); 2];
    if let ([weight], [term]) = (odd_weight, odd_term) {
        sums[0] = R::times(weight.load(s), values(*term));
    }
    for (weights, terms) in weights.iter().zip(terms) {
        for i in 0..2 {
            sums[i] = R::times_plus(weights[i].load(s), values(terms[i]), sums[i]);
        }
    }
    R::plus(sums[0], sums[1])
}
