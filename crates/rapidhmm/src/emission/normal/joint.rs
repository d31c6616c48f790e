//! Normal distributions whose columns are correlated, or depend on regressors.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::OnceLock;

use nalgebra::DVector;

use super::factor::Factor;
use super::gapped::Gapped;
use super::gaps::{Gaps, Precision};
use super::{COEFFICIENTS, COVARIANCE, MEAN, NormalSet, ORIGIN};
use crate::emission::{Density, Tails, settled};
use crate::simd::{Columns, Mask, Row, Scratch, Simd, Vector, add_lower_gram};
use crate::{Error, Frames, Parameter, Result, Rng, vectorized};

/// The most rows of residuals that are held at a time: half a megabyte.
const HELD_ROWS: usize = 4096;

/// What the components that share a covariance have in common.
struct SharedCovariance {
    factor: Factor,
    log_peak: f64,
    /// What each unit of squared distance adds to the log-density.
    slope: f64,
    precision: OnceLock<Precision>,
}

impl SharedCovariance {
    fn new(factor: Factor) -> Self {
        let log_peak = -0.5 * (factor.root.nrows() as f64 * TAU.ln() + factor.log_determinant);
        Self { factor, log_peak, slope: -0.5, precision: OnceLock::new() }
    }

    /// At this squared distance from the mean.
    #[inline(always)]
    fn log_density<S: Simd>(&self, distance: Vector<S>) -> Vector<S> {
        settled(distance.mul_add(self.slope, self.log_peak))
    }
}

/// One distribution: x ~ N(mean + coefficients · (regressors - origin), covariance).
struct Component<'a> {
    mean: &'a [f64],
    coefficients: &'a [f64],
    origin: &'a [f64],
    /// Which of the shapes is its own.
    shape: usize,
    /// Under a tied covariance, its whitened mean as seen from that of the last component that has no offset. That
    /// one whitens each frame for both.
    offset: Option<DVector<f64>>,
}

impl Component<'_> {
    /// The mean of one column.
    #[inline(always)]
    fn expected<S: Simd>(&self, s: S, column: usize, regressors: &[Row]) -> Vector<S> {
        let (mut sum, coefficients) =
            (Vector::splat(s, 0.0), &self.coefficients[column * self.origin.len()..]);
        for ((u, &origin), &coefficient) in regressors.iter().zip(self.origin).zip(coefficients) {
            sum = (u.load(s) - origin).mul_add(coefficient, sum);
        }
        sum + self.mean[column]
    }

    /// Writes one step's regressors, less their origin, and then its residuals, all times `scale`.
    #[inline(always)]
    fn residuals<S: Simd>(&self, step: &[Row], scale: Vector<S>, out: &mut [Row]) {
        let (s, (observed, regressors)) = (scale.simd(), step.split_at(self.mean.len()));
        let (centred, residuals) = out.split_at_mut(self.origin.len());
        for ((centred, u), &origin) in centred.iter_mut().zip(regressors).zip(self.origin) {
            *centred = ((u.load(s) - origin) * scale).row();
        }
        for ((residual, x), &mean) in residuals.iter_mut().zip(observed).zip(self.mean) {
            *residual = ((x.load(s) - mean) * scale).row();
        }
        if centred.is_empty() {
            return;
        }
        for (column, residual) in residuals.iter_mut().enumerate() {
            let mut rest = residual.load(s);
            for (u, &coefficient) in centred.iter().zip(&self.coefficients[column * centred.len()..]) {
                rest = u.load(s).mul_add(-coefficient, rest);
            }
            *residual = rest.row();
        }
    }
}

/// Replaces the residuals of missing values by zeros.
#[inline(always)]
fn zero_gaps<S: Simd>(s: S, rows: &mut [Row]) {
    for row in rows {
        *row = row.load(s).is_nan().select(0.0, row.load(s)).row();
    }
}

/// Components whose columns are taken together.
pub(in crate::emission) struct Joint<'a> {
    layout: NormalSet,
    covariance: &'a [f64],
    components: Vec<Component<'a>>,
    shapes: Vec<SharedCovariance>,
    /// The mean of residuals.
    zeros: Vec<f64>,
    /// Whether the log-densities include their values at the mean.
    has_peaks: bool,
}

impl<'a> Joint<'a> {
    pub fn new(layout: NormalSet, list: &'a [Parameter]) -> Result<Self> {
        let (NormalSet { width, regressors, .. }, covariance) = (layout, list[COVARIANCE].values());
        let shape =
            |component| Factor::new(layout.covariance(covariance, component)).map(SharedCovariance::new);
        let shapes = (0..layout.components).step_by(layout.sharing()).map(shape).collect::<Option<_>>();
        let shapes: Vec<_> =
            shapes.ok_or_else(|| Error::parameter("covariance", "must be positive definite"))?;
        let values = |which| list.get(which).map_or(&[][..], Parameter::values);
        let components = (0..layout.components).map(|index| Component {
            mean: &values(MEAN)[index * width..][..width],
            coefficients: &values(COEFFICIENTS)[index * width * regressors..][..width * regressors],
            origin: values(ORIGIN),
            shape: index / layout.sharing(),
            offset: None,
        });
        let mut components: Vec<_> = components.collect();
        for tied in components.chunks_mut(layout.sharing()).filter(|_| regressors == 0) {
            let mut leader = tied[0].mean;
            for component in &mut tied[1..] {
                component.offset = shapes[component.shape].factor.offset(leader, component.mean);
                leader = if component.offset.is_some() { leader } else { component.mean };
            }
        }
        Ok(Self { layout, covariance, components, shapes, zeros: vec![0.0; width], has_peaks: true })
    }

    /// The same, but each log-density is only its exponent: minus half the squared distance from the mean.
    pub fn without_peaks(mut self) -> Self {
        self.shapes.iter_mut().for_each(|shape| shape.log_peak = 0.0);
        Self { has_peaks: false, ..self }
    }

    /// The same, but each log-density lacks its exponent, and so depends only on which columns a frame has.
    pub fn peaks_only(mut self) -> Self {
        self.shapes.iter_mut().for_each(|shape| shape.slope = 0.0);
        self
    }

    /// The log-density of a complete frame at a component's mean.
    pub fn log_peak(&self, component: usize) -> f64 {
        self.shapes[self.components[component].shape].log_peak
    }

    /// A component's mean of one column.
    #[inline(always)]
    pub fn expected<S: Simd>(&self, s: S, component: usize, column: usize, regressors: &[Row]) -> Vector<S> {
        self.components[component].expected(s, column, regressors)
    }

    /// How many standard deviations the values of one column lie above that mean.
    #[inline(always)]
    pub fn score<S: Simd>(
        &self,
        component: usize,
        column: usize,
        regressors: &[Row],
        x: Vector<S>,
    ) -> Vector<S> {
        let spread = self.covariance[self.layout.variance(component, column)].sqrt();
        (x - self.expected(x.simd(), component, column, regressors)) / spread
    }

    /// Draws the deviations of all columns from their means.
    pub fn draw_residuals(&self, component: usize, rng: &mut Rng, out: &mut [Row]) {
        let root = &self.shapes[self.components[component].shape].factor.root;
        vectorized!(s => {
            for white in &mut *out {
                *white = Vector::draw_normal(s, rng).row();
            }
            for i in (0..out.len()).rev() {
                let mut noise = Vector::splat(s, 0.0);
                for (j, white) in out[..=i].iter().enumerate() {
                    noise = white.load(s).mul_add(root[(i, j)], noise);
                }
                out[i] = noise.row();
            }
        });
    }

    /// Components that share a covariance have to be asked for together.
    pub fn log_density_of(&self, components: Range<usize>, frames: &Frames, out: &mut [Row]) {
        let (components, regressors) = (&self.components[components], self.layout.regressors);
        let gapped = Gapped::of(frames, self.layout.width);
        let (mut rows, mut white) = (Scratch::new(self.layout.side() - 1), Scratch::new(self.layout.width));
        let mut first = 0;
        vectorized!(s => for run in components.chunk_by(|_, next| next.offset.is_some()) {
            let (leader, shape) = (&run[0], &self.shapes[run[0].shape]);
            let white = &mut white[..if run.len() > 1 { self.layout.width } else { 0 }];
            for (t, (mut step, out)) in frames.steps().zip(out.chunks_exact_mut(components.len())).enumerate() {
                if let Some(gapped) = &gapped && !gapped.plain(s, t).any() {
                    continue;
                }
                let mut mean = leader.mean;
                if regressors > 0 {
                    leader.residuals(step, Vector::splat(s, 1.0), &mut rows);
                    (step, mean) = (&rows[regressors..], &self.zeros);
                }
                out[first] = shape.log_density(shape.factor.whiten(s, step, mean, white)).row();
                for (offset, out) in run[1..].iter().filter_map(|follower| follower.offset.as_ref()).zip(&mut out[first + 1..]) {
                    let mut distance = Vector::splat(s, 0.0);
                    for (white, &offset) in white.iter().zip(offset.as_slice()) {
                        distance = (white.load(s) - offset).mul_add(white.load(s) - offset, distance);
                    }
                    *out = shape.log_density(distance).row();
                }
            }
            first += run.len();
        });
        if let Some(gapped) = gapped {
            let mut logs = Scratch::new(gapped.steps() * components.len());
            self.log_density_with_gaps(components, &gapped.take(frames.rows(), frames.width()), &mut logs);
            gapped.put_back(&logs, out, components.len());
        }
    }

    pub fn accumulate_of(
        &self,
        components: Range<usize>,
        frames: &Frames,
        weights: &[Row],
        sums: &mut [f64],
    ) {
        self.accumulate_scaled(components, frames, weights, weights, sums);
    }

    /// For frames whose precisions have factors of their own, which `weights` include and `unscaled` lack. The factor
    /// cancels in the uncertainty of a missing value.
    pub fn accumulate_scaled(
        &self,
        components: Range<usize>,
        frames: &Frames,
        weights: &[Row],
        unscaled: &[Row],
        sums: &mut [f64],
    ) {
        let side = self.layout.side();
        let (sums, components) = (&mut sums[components.start * side * side..], &self.components[components]);
        let (gapped, mut rows) = (Gapped::of(frames, self.layout.width), Scratch::new(frames.len() * side));
        for (index, (component, sums)) in components.iter().zip(sums.chunks_mut(side * side)).enumerate() {
            let mut filled = 0;
            vectorized!(s => for (t, step) in frames.steps().enumerate() {
                let plain = if let Some(gapped) = &gapped { gapped.plain(s, t) } else { Mask::splat(s, true) };
                if !plain.any() {
                    continue;
                }
                // With √γ on both sides, one array serves as both factors of the product.
                let root = plain.select(weights[t * components.len() + index].load(s).max(0.0).sqrt(), 0.0);
                let v = &mut rows[filled..][..side];
                v[0] = root.row();
                component.residuals(step, root, &mut v[1..]);
                if !plain.all() {
                    zero_gaps(s, v);
                }
                filled += side;
            });
            if filled > 0 {
                add_lower_gram(
                    Columns::new(&rows[..filled], side),
                    Columns::new(&rows[..filled], side),
                    sums,
                );
            }
        }
        if let Some(gapped) = gapped.filter(|gapped| gapped.steps() > 0) {
            let inputs = gapped.take(frames.rows(), frames.width());
            let [weights, unscaled] = [weights, unscaled].map(|table| gapped.take(table, components.len()));
            self.accumulate_with_gaps(components, &inputs, &weights, &unscaled, sums);
        }
    }

    #[inline(always)]
    fn precision(&self, component: &Component) -> &Precision {
        let shape = &self.shapes[component.shape];
        shape.precision.get_or_init(|| Precision::new(&shape.factor, self.layout.side()))
    }

    fn log_density_with_gaps(&self, components: &[Component], inputs: &[Row], out: &mut [Row]) {
        let (side, regressors) = (self.layout.side(), self.layout.regressors);
        let (mut rows, mut gaps) = (Scratch::new(side - 1), Gaps::new(self.layout.width, side));
        vectorized!(s => for (step, out) in inputs.chunks_exact(side - 1).zip(out.chunks_exact_mut(components.len())) {
            gaps.find(s, step);
            for (component, out) in components.iter().zip(out) {
                component.residuals(step, Vector::splat(s, 1.0), &mut rows);
                let (shape, precision) = (&self.shapes[component.shape], self.precision(component));
                let residuals = &mut rows[regressors..];
                zero_gaps(s, residuals);
                let mut distance = gaps.pull(s, component.shape, precision, residuals);
                if !precision.is_tame {
                    gaps.impute(s, residuals);
                    distance = shape.factor.distance(s, residuals, &self.zeros);
                }
                let volume = if self.has_peaks { gaps.log_volume(s) } else { Vector::splat(s, 0.0) };
                *out = (shape.log_density(distance) + volume).row();
            }
        });
    }

    fn accumulate_with_gaps(
        &self,
        components: &[Component],
        inputs: &[Row],
        weights: &[Row],
        unscaled: &[Row],
        sums: &mut [f64],
    ) {
        let (side, regressors) = (self.layout.side(), self.layout.regressors);
        let (tile, area, corner) =
            (inputs.len() / (side - 1) * side, side * side, (1 + regressors) * (side + 1));
        // Several components share each search for gaps.
        let size = (HELD_ROWS / tile).clamp(1, components.len());
        let (mut rows, mut gaps) = (Scratch::new(size * tile), Gaps::new(self.layout.width, side));
        for (index, (batch, sums)) in components.chunks(size).zip(sums.chunks_mut(size * area)).enumerate() {
            vectorized!(s => for (t, step) in inputs.chunks_exact(side - 1).enumerate() {
                gaps.find(s, step);
                let first = t * components.len() + index * size;
                for (i, (component, weight)) in batch.iter().zip(&weights[first..]).enumerate() {
                    let (root, v) = (weight.load(s).max(0.0).sqrt(), &mut rows[i * tile + t * side..][..side]);
                    v[0] = root.row();
                    component.residuals(step, root, &mut v[1..]);
                    let residuals = &mut v[1 + regressors..];
                    zero_gaps(s, residuals);
                    gaps.pull(s, component.shape, self.precision(component), residuals);
                    gaps.impute(s, residuals);
                    gaps.add_uncertainty(unscaled[first + i].load(s), &mut sums[i * area + corner..]);
                }
            });
            for (rows, sums) in rows.chunks_exact(tile).zip(sums.chunks_mut(area)).take(batch.len()) {
                add_lower_gram(Columns::new(rows, side), Columns::new(rows, side), sums);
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

    fn sample_in_lanes(&self, state: usize, regressors: &[Row], rng: &mut Rng, out: &mut [Row]) {
        self.draw_residuals(state, rng, out);
        vectorized!(s => for (column, out) in out.iter_mut().enumerate() {
            *out = (self.expected(s, state, column, regressors) + out.load(s)).row();
        });
    }

    fn origin(&self) -> Option<&[f64]> {
        Some(self.components[0].origin)
    }

    fn mean(&self, state: usize, column: usize, regressors: &[f64]) -> f64 {
        let Component { mean, coefficients, origin, .. } = &self.components[state];
        let terms = regressors.iter().zip(*origin).zip(&coefficients[column * origin.len()..]);
        mean[column] + terms.map(|((u, origin), coefficient)| coefficient * (u - origin)).sum::<f64>()
    }

    fn tails_in_lanes(&self, state: usize, column: usize, regressors: &[Row], values: &Row) -> Tails<Row> {
        vectorized!(s => self.score(state, column, regressors, values.load(s)).normal_tails().rows())
    }
}
