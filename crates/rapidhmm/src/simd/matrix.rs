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

/// Cuts a matrix whose row `i` has the (column, weight) entries `row(i)` into panels of the given heights. For
/// each column in which a panel has an entry, `emit` gets that part of the column, padded with `zero`.
fn pack_listed<I: Iterator<Item = (usize, f64)>>(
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
            for (column, weight) in row(first + offset) {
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

/// As [`pack_listed`], for a matrix whose entries are `entry(row, column)`.
fn pack_dense(
    heights: impl Iterator<Item = usize>,
    width: usize,
    zero: f64,
    entry: impl Fn(usize, usize) -> f64,
    mut emit: impl FnMut(&[f64]),
) -> (Vec<Panel>, Vec<u32>) {
    let (mut panels, mut columns, mut first) = (Vec::new(), Vec::with_capacity(width), 0);
    let mut part = [zero; LANES];
    for height in heights {
        let (begin, part) = (columns.len(), &mut part[..height]);
        for column in 0..width {
            (first..).zip(&mut *part).for_each(|(row, weight)| *weight = entry(row, column));
            if part.iter().any(|&weight| weight != zero) {
                columns.push(column as u32);
                emit(part);
            }
        }
        panels.push(Panel { height, terms: begin..columns.len() });
        first += height;
    }
    (panels, columns)
}

/// A matrix that multiplies one vector in each lane.
pub struct TallMatrix {
    panels: Vec<Panel>,
    columns: Vec<u32>,
    weights: Vec<f64>,
}

impl TallMatrix {
    /// Packs the `height` × `width` matrix whose entries are `entry(row, column)`.
    pub fn from_fn(height: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        Self::dense(height, width, 0.0, entry)
    }

    /// As [`from_fn`](Self::from_fn), where `zero` stands for no entry.
    pub(crate) fn dense(height: usize, width: usize, zero: f64, entry: impl Fn(usize, usize) -> f64) -> Self {
        let heights = panel_heights(height, vectorized!(s => tallest_panel(s)));
        let mut weights = Vec::with_capacity(height * width);
        let (panels, columns) =
            pack_dense(heights, width, zero, entry, |part| weights.extend_from_slice(part));
        Self { panels, columns, weights }
    }

    /// Packs the square matrix whose row `i` has the (column, weight) entries `row(i)`, which are `count` in all.
    /// Neighbouring rows share a panel if they share most of their columns, as in a wide band.
    pub(crate) fn listed<I: Iterator<Item = (usize, f64)>>(
        size: usize,
        count: usize,
        zero: f64,
        row: impl Fn(usize) -> I,
    ) -> Self {
        let packed = |tallest: usize| {
            let (heights, mut weights) = (panel_heights(size, tallest), Vec::with_capacity(count));
            let (panels, columns) =
                pack_listed(heights, size, zero, &row, |part| weights.extend_from_slice(part));
            Self { panels, columns, weights }
        };
        let may_share = count >= size * (size / 4).min(4);
        let shared = may_share.then(|| packed(vectorized!(s => tallest_panel(s))));
        shared.filter(|matrix| matrix.weights.len() <= 3 * count).unwrap_or_else(|| packed(1))
    }

    /// The stored weights, padding included, for changing each of them alike.
    pub(crate) fn weights_mut(&mut self) -> &mut [f64] {
        &mut self.weights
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

/// The heights of the panels that cover so many rows.
fn panel_heights(mut rows: usize, tallest: usize) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let height = [8, 4, 3, 2, 1].into_iter().find(|&height| height <= rows.min(tallest))?;
        rows -= height;
        Some(height)
    })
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
pub struct WideMatrix {
    width: usize,
    panels: Vec<Panel>,
    columns: Vec<u32>,
    weights: Vec<Row>,
    /// Where each panel's weights begin.
    firsts: Vec<usize>,
    /// Whether each panel has every column, in order.
    is_full: bool,
}

impl WideMatrix {
    /// Packs the square matrix whose entries are `entry(row, column)`, where `zero` stands for no entry.
    pub fn dense(size: usize, zero: f64, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut weights = Vec::with_capacity(size.div_ceil(LANES) * size);
        let emit = |part: &[f64]| weights.push(Row::padded(part, zero));
        let (panels, columns) = pack_dense(Self::heights(size), size, zero, entry, emit);
        Self::new(size, panels, columns, weights)
    }

    /// Packs the `height` × `width` matrix whose row `i` has the (column, weight) entries `row(i)`.
    pub fn listed<I: Iterator<Item = (usize, f64)>>(
        height: usize,
        width: usize,
        zero: f64,
        row: impl Fn(usize) -> I,
    ) -> Self {
        let mut weights = Vec::with_capacity(width);
        let emit = |part: &[f64]| weights.push(Row::padded(part, zero));
        let (panels, columns) = pack_listed(Self::heights(height), width, zero, row, emit);
        Self::new(width, panels, columns, weights)
    }

    /// Stores a panel's weights only if they differ from those of the panel before. A band that is the same all
    /// along, as a random walk's is, then stays in the nearest cache.
    fn new(width: usize, panels: Vec<Panel>, columns: Vec<u32>, mut weights: Vec<Row>) -> Self {
        let (mut firsts, mut latest) = (Vec::with_capacity(panels.len()), 0..0);
        for Panel { terms, .. } in &panels {
            if weights[latest.clone()] != weights[terms.clone()] {
                latest = latest.end..latest.end + terms.len();
                weights.copy_within(terms.clone(), latest.start);
            }
            firsts.push(latest.start);
        }
        weights.truncate(latest.end);
        let is_full = columns.iter().map(|&column| column as usize).eq(panels.iter().flat_map(|_| 0..width));
        Self { width, panels, columns, weights, firsts, is_full }
    }

    fn heights(rows: usize) -> impl Iterator<Item = usize> {
        (0..rows).step_by(LANES).map(move |first| LANES.min(rows - first))
    }

    /// The stored weights, padding included, for changing each of them alike.
    pub fn weights_mut(&mut self) -> &mut [f64] {
        Row::flatten_mut(&mut self.weights)
    }

    /// The matrix's columns, if each fits in one row and none was left out.
    pub fn as_one_row(&self) -> Option<&[Row]> {
        (self.is_full && self.panels.len() == 1).then_some(&self.weights)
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
        for (r, (panel, &first)) in self.panels.iter().zip(&self.firsts).enumerate() {
            let weights = &self.weights[first..first + panel.terms.len()];
            let sum = if self.is_full {
                weighted_sum::<R, S>(s, weights, &input[..self.width])
            } else {
                let columns = &self.columns[panel.terms.clone()];
                dot::<R, S, _>(
                    s,
                    weights,
                    columns,
                    #[inline(always)]
                    |column| input[column as usize],
                )
            };
            finish(r, sum);
        }
    }
}

/// Σ weight · value.
#[inline(always)]
pub fn weighted_sum<R: Semiring, S: Simd>(s: S, weights: &[Row], values: &[f64]) -> Vector<S> {
    dot::<R, S, _>(
        s,
        weights,
        values,
        #[inline(always)]
        |value| value,
    )
}

/// Σ weight · `value(term)`, in two sums so that each waits for half as many terms.
#[inline(always)]
fn dot<R: Semiring, S: Simd, T: Copy>(
    s: S,
    weights: &[Row],
    terms: &[T],
    value: impl Fn(T) -> f64,
) -> Vector<S> {
    let ((weights, odd_weight), (terms, odd_term)) = (weights.as_chunks::<2>(), terms.as_chunks::<2>());
    let mut sums = [Vector::splat(s, R::ZERO); 2];
    if let ([weight], [term]) = (odd_weight, odd_term) {
        sums[0] = R::times(weight.load(s), Vector::splat(s, value(*term)));
    }
    for (weights, terms) in weights.iter().zip(terms) {
        for i in 0..2 {
            sums[i] = R::times_plus(weights[i].load(s), Vector::splat(s, value(terms[i])), sums[i]);
        }
    }
    R::plus(sums[0], sums[1])
}
