//! The normal distribution of one column.

use std::f64::consts::TAU;

use crate::Rng;
use crate::emission::univariate::NEGLIGIBLE;
use crate::emission::{Estimate, Law, Linked, MOST_LINKED, Response, Slope, Tails, Value};
use crate::regression::Link;
use crate::simd::{Simd, Vector};

/// Its parameters are the mean and the variance, and its sums Σ γ d and Σ γ d² for d = x - mean.
pub(in crate::emission) struct NormalLaw {
    mean: f64,
    /// -1 / (2 variance).
    curvature: f64,
    log_peak: f64,
}

impl NormalLaw {
    pub fn variance(&self) -> f64 {
        -0.5 / self.curvature
    }
}

impl Law for NormalLaw {
    const SUMS: usize = 2;
    const LIGHT: bool = true;

    fn new(parameters: &[f64]) -> Self {
        let (mean, variance) = (parameters[0], parameters[1]);
        Self { mean, curvature: -0.5 / variance, log_peak: -0.5 * (TAU.ln() + variance.ln()) }
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        let deviation = value.x - self.mean;
        (deviation * self.curvature).mul_add(deviation, self.log_peak)
    }

    fn log_constant(&self) -> f64 {
        self.log_peak
    }

    #[inline(always)]
    fn add_log_density<S: Simd>(&self, value: Value<S>, sum: Vector<S>) -> Vector<S> {
        let deviation = value.x - self.mean;
        (deviation * self.curvature).mul_add(deviation, sum)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        let deviation = value.x - self.mean;
        let weighted = weight * deviation;
        sums[0] += weighted;
        sums[1] = weighted.mul_add(deviation, sums[1]);
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        Vector::draw_normal(s, rng).mul_add(self.variance().sqrt(), self.mean)
    }

    fn mean(&self) -> f64 {
        self.mean
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        let s = x.simd();
        tails(x, Vector::splat(s, self.mean), Vector::splat(s, self.variance()))
    }
}

impl Response for NormalLaw {
    const LINKS: &'static [Link] = &[Link::Identity, Link::Log];

    /// The variance gets its reciprocal.
    #[inline(always)]
    fn expand<S: Simd>(place: usize, parameter: Linked<S>) -> Linked<S> {
        if place == 1 { Linked { derived: [(-parameter.linked).exp(); 3], ..parameter } } else { parameter }
    }

    #[inline(always)]
    fn log_density_at<S: Simd>(value: Value<S>, [mean, variance, _]: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        let deviation = value.x - mean.value;
        (deviation * variance.derived[0]).mul_add(deviation, variance.linked + TAU.ln()) * -0.5
    }

    #[inline(always)]
    fn slope_at<S: Simd>(
        place: usize,
        value: Value<S>,
        [mean, variance, _]: &[Linked<S>; MOST_LINKED],
    ) -> Slope<S> {
        let (deviation, precision) = (value.x - mean.value, variance.derived[0]);
        let half_square = deviation * precision * deviation * 0.5;
        match place {
            0 => Slope { score: deviation * precision, information: precision },
            _ => Slope { score: half_square - 0.5, information: half_square },
        }
    }

    #[inline(always)]
    fn tails_at<S: Simd>(
        x: Vector<S>,
        [mean, variance, _]: [Vector<S>; MOST_LINKED],
    ) -> Option<Tails<Vector<S>>> {
        Some(tails(x, mean, variance))
    }
}

/// Moves a mean to its best value, and rewrites the sums of deviations and of their squares about it.
pub(in crate::emission) fn move_mean(mean: &mut Estimate, count: f64, sum: &mut f64, squares: &mut f64) {
    let (old, weight) = (mean.value, count + mean.prior_weight);
    if weight > NEGLIGIBLE {
        mean.set(old + (*sum + (mean.prior_total - mean.prior_weight * old)) / weight);
    }
    let shift = mean.value - old;
    let moved = *sum - count * shift;
    (*sum, *squares) = (moved, (*squares - shift * (*sum + moved)).max(0.0));
}

#[inline(always)]
fn tails<S: Simd>(x: Vector<S>, mean: Vector<S>, variance: Vector<S>) -> Tails<Vector<S>> {
    ((x - mean) / variance.sqrt()).normal_tails()
}
