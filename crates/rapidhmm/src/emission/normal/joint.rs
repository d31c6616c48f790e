//! Normal distributions whose columns are correlated, or depend on regressors.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::OnceLock;

use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::gaps::{Gaps, Precision};
use super::{COEFFICIENTS, COVARIANCE, Layout, MEAN, ORIGIN};
use crate::emission::{Density, Tails, settled};
use crate::simd::{Columns, Matrix, Row, Scratch, Simd, SumProduct, Vector, add_lower_gram};
use crate::{Error, Frames, Parameter, Result, Rng, vectorized};

/// The most rows of residuals that are held at a time: half a megabyte.
const HELD_ROWS: usize = 4096;

/// A covariance Σ = L Lᵀ, factorised.
pub(super) struct Factor {
    root: DMatrix<f64>,
    /// L⁻¹.
    inverse_root: DMatrix<f64>,
    pub log_determinant: f64,
}

impl Factor {
    pub fn new(covariance: DMatrix<f64>) -> Option<Self> {
        let root = covariance.cholesky()?.unpack();
        let mut inverse_root = DMatrix::identity(root.nrows(), root.nrows());
        let log_determinant = 2.0 * root.diagonal().iter().map(|pivot| pivot.ln()).sum::<f64>();
        root.solve_lower_triangular_mut(&mut inverse_root).then_some(Self {
            root,
            inverse_root,
            log_determinant,
        })
    }

    /// Σ⁻¹.
    pub fn precision(&self) -> DMatrix<f64> {
        self.inverse_root.tr_mul(&self.inverse_root)
    }
}

/// What the components that share a covariance have in common.
struct Shape {
    factor: Factor,
    whitening: Matrix,
    log_peak: f64,
    precision: OnceLock<Precision>,
}

impl Shape {
    fn new(factor: Factor) -> Self {
        let width = factor.root.nrows();
        Self {
            whitening: Matrix::from_fn(width, width, |i, j| factor.inverse_root[(i, j)]),
            log_peak: -0.5 * (width as f64 * TAU.ln() + factor.log_determinant),
            precision: OnceLock::new(),
            factor,
        }
    }

    fn precision(&self) -> &Precision {
        self.precision.get_or_init(|| Precision::new(self.factor.precision()))
    }
}

/// Components with x ~ N(mean + coefficients · (regressors - origin), covariance).
pub(in crate::emission) struct Joint<'a> {
    layout: Layout,
    list: &'a [Parameter],
    /// Each component's coefficients; none without regressors.
    regressions: Vec<Matrix>,
    shapes: Vec<Shape>,
}

impl<'a> Joint<'a> {
    pub(super) fn new(layout: Layout, list: &'a [Parameter]) -> Result<Self> {
        let Layout { components, width, regressors, .. } = layout;
        let shape =
            |component| Factor::new(layout.covariance(list[COVARIANCE].values(), component)).map(Shape::new);
        let shapes = (0..components).step_by(layout.sharing()).map(shape).collect::<Option<_>>();
        let shapes = shapes.ok_or_else(|| Error::parameter("covariance", "must be positive definite"))?;
        let regression =
            |values: &[f64]| Matrix::from_fn(width, regressors, |i, j| values[i * regressors + j]);
        let regressions = match regressors {
            0 => Vec::new(),
            _ => list[COEFFICIENTS].values().chunks_exact(width * regressors).map(regression).collect(),
        };
        Ok(Self { layout, list, regressions, shapes })
    }

    fn shape(&self, component: usize) -> &Shape {
        &self.shapes[component / self.layout.sharing()]
    }

    /// Writes one step's regressors, less their origin, and then its residuals under a component. A missing
    /// residual gets its expected value given the others, and a row that counts as missing gets zeros.
    #[inline(always)]
    fn residuals<S: Simd>(
        &self,
        s: S,
        component: usize,
        step: &[Row],
        gaps: Option<&mut Gaps>,
        out: &mut [Row],
    ) {
        let Layout { width, regressors, .. } = self.layout;
        let means = &self.list[MEAN].values()[component * width..][..width];
        let (centred, residuals) = out.split_at_mut(regressors);
        for ((residual, x), &mean) in residuals.iter_mut().zip(step).zip(means) {
            *residual = (x.load(s) - mean).row();
        }
        if let Some(regression) = self.regressions.get(component) {
            for ((centred, u), &origin) in
                centred.iter_mut().zip(&step[width..]).zip(self.list[ORIGIN].values())
            {
                *centred = (u.load(s) - origin).row();
            }
            regression.multiply::<SumProduct, S>(
                s,
                centred,
                #[inline(always)]
                |column, fitted| {
                    residuals[column] = (residuals[column].load(s) - fitted).row();
                },
            );
        }
        if let Some(gaps) = gaps {
            for row in &mut *out {
                *row = (gaps.counted(s) & !row.load(s).is_nan()).select(row.load(s), 0.0).row();
            }
            if gaps.any() {
                let index = component / self.layout.sharing();
                gaps.impute(index, self.shapes[index].precision(), &mut out[regressors..]);
            }
        }
    }

    pub fn log_density_of(&self, components: Range<usize>, frames: &Frames, out: &mut [Row]) {
        let mut rows = Scratch::new(self.layout.side() - 1);
        let mut gaps = (!frames.is_complete()).then(|| Gaps::new(self.layout.width));
        vectorized!(s => for (step, out) in frames.steps().zip(out.chunks_exact_mut(components.len())) {
            if let Some(gaps) = &mut gaps {
                gaps.find(step);
            }
            for (component, out) in components.clone().zip(out) {
                self.residuals(s, component, step, gaps.as_mut(), &mut rows);
                let (shape, mut distance) = (self.shape(component), Vector::splat(s, 0.0));
                let residuals = &rows[self.layout.regressors..];
                shape.whitening.multiply::<SumProduct, _>(s, residuals, #[inline(always)] |_, white| {
                    distance = white.mul_add(white, distance);
                });
                let mut log_density = distance.mul_add(-0.5, shape.log_peak);
                if let Some(gaps) = &gaps {
                    log_density = gaps.counted(s).select(log_density + gaps.log_volume(s), 0.0);
                }
                *out = settled(log_density).row();
            }
        });
    }

    pub fn accumulate_of(
        &self,
        components: Range<usize>,
        frames: &Frames,
        weights: &[Row],
        sums: &mut [f64],
    ) {
        let (side, first_residual) = (self.layout.side(), 1 + self.layout.regressors);
        let (tile, area) = (frames.len() * side, side * side);
        let mut gaps = (!frames.is_complete()).then(|| Gaps::new(self.layout.width));
        // One component at a time stays in the cache, but several share the search for gaps.
        let batch = if gaps.is_some() { (HELD_ROWS / tile).clamp(1, components.len()) } else { 1 };
        let mut rows = Scratch::new(batch * tile);
        for first in components.clone().step_by(batch) {
            let batch = first..components.end.min(first + batch);
            vectorized!(s => for (t, step) in frames.steps().enumerate() {
                if let Some(gaps) = &mut gaps {
                    gaps.find(step);
                }
                for component in batch.clone() {
                    let v = &mut rows[(component - first) * tile + t * side..][..side];
                    self.residuals(s, component, step, gaps.as_mut(), &mut v[1..]);
                    let mut weight = weights[t * components.len() + component - components.start].load(s);
                    if let Some(gaps) = &mut gaps {
                        weight = gaps.counted(s).select(weight, 0.0);
                        let corner = component * area + first_residual * (side + 1);
                        gaps.add_uncertainty(&weight.row(), &mut sums[corner..], side);
                    }
                    // With √γ on both sides, one array serves as both factors of the product.
                    let root = weight.max(0.0).sqrt();
                    v[0] = root.row();
                    for row in &mut v[1..] {
                        *row = (row.load(s) * root).row();
                    }
                }
            });
            for (component, rows) in batch.zip(rows.chunks_exact(tile)) {
                add_lower_gram(
                    Columns::new(rows, side),
                    Columns::new(rows, side),
                    &mut sums[component * area..],
                );
            }
        }
    }
}

impl Density for Joint<'_> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        self.log_density_of(0..self.layout.components, frames, out);
    }

    fn statistics_len(&self) -> usize {
        self.layout.statistics_len()
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        self.accumulate_of(0..self.layout.components, frames, weights, statistics);
    }

    fn sample(&self, state: usize, regressors: &[f64], rng: &mut Rng, out: &mut [f64]) {
        let root = &self.shape(state).factor.root;
        out.fill_with(|| rng.sample(StandardNormal));
        for i in (0..out.len()).rev() {
            out[i] = self.mean(state, i, regressors) + (0..=i).map(|j| root[(i, j)] * out[j]).sum::<f64>();
        }
    }

    fn mean(&self, state: usize, column: usize, regressors: &[f64]) -> f64 {
        let (cell, count) = (state * self.layout.width + column, self.layout.regressors);
        let term = |(i, u): (usize, &f64)| {
            self.list[COEFFICIENTS].values()[cell * count + i] * (u - self.list[ORIGIN].values()[i])
        };
        self.list[MEAN].values()[cell] + regressors.iter().take(count).enumerate().map(term).sum::<f64>()
    }

    fn tails(&self, state: usize, column: usize, regressors: &[f64], value: f64) -> Tails {
        let variance = self.list[COVARIANCE].values()[self.layout.variance(state, column)];
        Tails::normal((value - self.mean(state, column, regressors)) / variance.sqrt())
    }
}
