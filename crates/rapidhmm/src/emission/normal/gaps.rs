//! Marginalises the missing columns of a multivariate normal, whatever each lane lacks.
//!
//! With precision P, the missing part m of a residual d is normal with covariance Pₘₘ⁻¹ about the value
//! that makes dᵀ P d least. The marginal density is the joint one at that value, times √|2π Pₘₘ⁻¹|. Each
//! lane gathers its own small Pₘₘ, padded to the size of the largest, and all are factorised together.

use std::f64::consts::TAU;

use nalgebra::DMatrix;

use crate::simd::{LANES, Mask, Matrix, Row, Scratch, Simd, SumProduct, Vector};
use crate::vectorized;

/// The inverse of a covariance.
pub(super) struct Precision {
    entries: DMatrix<f64>,
    packed: Matrix,
}

impl Precision {
    pub fn new(entries: DMatrix<f64>) -> Self {
        Self { packed: Matrix::from_fn(entries.nrows(), entries.ncols(), |i, j| entries[(i, j)]), entries }
    }
}

/// Where entry (i, j) of a lower triangle is kept.
#[inline(always)]
fn lower(i: usize, j: usize) -> usize {
    i * (i + 1) / 2 + j
}

/// What one step lacks, and the workspace for making up for it.
pub(super) struct Gaps {
    width: usize,
    /// 1 in the lanes that have all their regressors and some observed column.
    counted: Row,
    /// The most columns that a counted lane lacks.
    depth: usize,
    /// Each lane's missing columns, `width` places a lane.
    columns: Vec<u32>,
    /// For each missing value, its place in a vector of `depth` rows and in one of `width` rows.
    values: Vec<(u32, u32)>,
    /// For each two missing values of a lane, their place in a triangle of rows, and their columns.
    pairs: Vec<(usize, u32, u32)>,
    /// The Cholesky factor of Pₘₘ, with reciprocals on the diagonal; then as much again for its inverse.
    factor: Scratch,
    /// Which covariance the factor belongs to.
    factorised: Option<usize>,
    log_volume: Row,
    vectors: Scratch,
}

impl Gaps {
    pub fn new(width: usize) -> Self {
        Self {
            width,
            counted: Row::default(),
            depth: 0,
            columns: vec![0; LANES * width],
            values: Vec::new(),
            pairs: Vec::new(),
            factor: Scratch::new(0),
            factorised: None,
            log_volume: Row::default(),
            vectors: Scratch::new(2 * width),
        }
    }

    /// The lanes whose row does not count as missing altogether.
    #[inline(always)]
    pub fn counted<S: Simd>(&self, s: S) -> Mask<S> {
        self.counted.load(s).gt(0.0)
    }

    /// Whether one of them lacks a column.
    pub fn any(&self) -> bool {
        self.depth > 0
    }

    /// ln √|2π Pₘₘ⁻¹| for the covariance that was last used to impute.
    #[inline(always)]
    pub fn log_volume<S: Simd>(&self, s: S) -> Vector<S> {
        self.log_volume.load(s)
    }

    /// Turns to a step whose rows are the observed columns and then the regressors.
    pub fn find(&mut self, step: &[Row]) {
        let (observed, regressors) = step.split_at(self.width);
        let mut lacks = [0; LANES];
        vectorized!(s => {
            let mut counted = Mask::splat(s, false);
            for x in observed {
                counted = counted | !x.load(s).is_nan();
            }
            for u in regressors {
                counted = counted & !u.load(s).is_nan();
            }
            self.counted = counted.select(1.0, 0.0).row();
            for (column, x) in observed.iter().enumerate() {
                let missing = counted & x.load(s).is_nan();
                if missing.any() {
                    for (lane, flag) in missing.select(1.0, 0.0).indices().into_iter().enumerate() {
                        self.columns[lane * self.width + lacks[lane]] = column as u32;
                        lacks[lane] += flag;
                    }
                }
            }
        });
        (self.depth, self.factorised, self.log_volume) =
            (lacks.into_iter().fold(0, usize::max), None, Row::default());
        self.values.clear();
        self.pairs.clear();
        for (lane, columns) in self.columns.chunks_exact(self.width).enumerate() {
            for (a, &i) in columns[..lacks[lane]].iter().enumerate() {
                self.values.push(((a * LANES + lane) as u32, i * LANES as u32 + lane as u32));
                self.pairs.extend(
                    columns[..=a].iter().enumerate().map(|(b, &j)| (lower(a, b) * LANES + lane, i, j)),
                );
            }
        }
        if self.factor.len() < 2 * lower(self.depth, 0) {
            self.factor = Scratch::new(2 * lower(self.depth, 0));
        }
    }

    /// Replaces the zeros that stand for missing residuals by their expected values, under the covariance
    /// with this index and precision.
    pub fn impute(&mut self, index: usize, precision: &Precision, residuals: &mut [Row]) {
        if self.factorised.replace(index) != Some(index) {
            self.factorise(precision);
        }
        let (pull, solved) = self.vectors.split_at_mut(self.width);
        let (solved, factor) = (&mut solved[..self.depth], &*self.factor);
        solved.fill(Row::default());
        vectorized!(s => {
            precision.packed.multiply::<SumProduct, _>(s, residuals, #[inline(always)] |i, sum| pull[i] = sum.row());
            for &(place, at) in &self.values {
                Row::flatten_mut(solved)[place as usize] = -Row::flatten(pull)[at as usize];
            }
            for i in 0..solved.len() {
                let rest = less_products(solved[i].load(s), &factor[lower(i, 0)..], &solved[..i]);
                solved[i] = (rest * factor[lower(i, i)].load(s)).row();
            }
            for i in (0..solved.len()).rev() {
                let value = solved[i].load(s) * factor[lower(i, i)].load(s);
                solved[i] = value.row();
                for (earlier, entry) in solved[..i].iter_mut().zip(&factor[lower(i, 0)..]) {
                    *earlier = (-value).mul_add(entry.load(s), earlier.load(s)).row();
                }
            }
        });
        for &(place, at) in &self.values {
            Row::flatten_mut(residuals)[at as usize] = Row::flatten(solved)[place as usize];
        }
    }

    fn factorise(&mut self, precision: &Precision) {
        let factor = &mut self.factor[..lower(self.depth, 0)];
        factor.fill(Row::default());
        // Padding of 2π adds nothing to the volume.
        (0..self.depth).for_each(|i| factor[lower(i, i)] = Row::splat(TAU));
        for &(place, i, j) in &self.pairs {
            Row::flatten_mut(factor)[place] =
                precision.entries.as_slice()[i as usize * self.width + j as usize];
        }
        vectorized!(s => {
            let mut log_volume = Vector::splat(s, 0.0);
            for i in 0..self.depth {
                let (done, row) = factor.split_at_mut(lower(i, 0));
                for j in 0..i {
                    let rest = less_products(row[j].load(s), &done[lower(j, 0)..], &row[..j]);
                    row[j] = (rest * done[lower(j, j)].load(s)).row();
                }
                let pivot = less_products(row[i].load(s), row, &row[..i]).max(row[i].load(s) * f64::EPSILON);
                row[i] = pivot.sqrt().recip().row();
                log_volume -= (pivot * TAU.recip()).ln() * 0.5;
            }
            self.log_volume = log_volume.row();
        });
    }

    /// Adds the weighted covariance Pₘₘ⁻¹ of the values last imputed to the lower triangle of `scatter`,
    /// whose rows are `stride` apart.
    pub fn add_uncertainty(&mut self, weight: &Row, scatter: &mut [f64], stride: usize) {
        if !self.any() {
            return;
        }
        let (factor, inverse) = self.factor.split_at_mut(lower(self.depth, 0));
        vectorized!(s => {
            // V L = L⁻ᵀ is upper triangular, which gives each column of V from those to its right.
            for j in (0..self.depth).rev() {
                let reciprocal = factor[lower(j, j)].load(s);
                for i in (j..self.depth).rev() {
                    let mut sum = if i == j { reciprocal * weight.load(s) } else { Vector::splat(s, 0.0) };
                    for k in j + 1..self.depth {
                        sum -= inverse[lower(i.max(k), i.min(k))].load(s) * factor[lower(k, j)].load(s);
                    }
                    inverse[lower(i, j)] = (sum * reciprocal).row();
                }
            }
        });
        for &(place, i, j) in &self.pairs {
            scatter[i as usize * stride + j as usize] += Row::flatten(inverse)[place];
        }
    }
}

/// `from` - Σ aᵢ bᵢ, as far as the shorter of the two goes.
#[inline(always)]
fn less_products<S: Simd>(mut from: Vector<S>, a: &[Row], b: &[Row]) -> Vector<S> {
    for (a, b) in a.iter().zip(b) {
        from = (-a.load(from.simd())).mul_add(b.load(from.simd()), from);
    }
    from
}
