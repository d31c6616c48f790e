//! Real numbers with heavy tails.

use std::f64::consts::{LN_2, TAU};

use super::normal::move_mean;
use super::regression::{Linked, MOST_LINKED, Responder, Response, Slope};
use super::{Cell, Law, Points, Spread, Tails, Univariate, Value, newton_step};
use crate::regression::Link;
use crate::simd::special::{digamma_rest, ln_gamma_rest, trigamma_rest};
use crate::simd::{Operand, Simd, Vector};
use crate::{Domain, Rng, Support};

/// What a fit may make of ν. Fewer let any one point draw a spike; more are as good as normal.
pub(super) const DEGREES: std::ops::RangeInclusive<f64> = 0.5..=1e6;

/// Columns in which (x - `mean`) / `scale` has Student's t distribution with `df` degrees of freedom ν,
/// for each state and column. For ν ≤ 1 there is no expected value, and `mean` is the median.
///
/// ```
/// use rapidhmm::{Emission, emission::StudentT};
///
/// let returns = Emission::new(StudentT, 2, 1)?.with("df", &[1.0, 30.0])?;
/// assert!((returns.density()?.tails(0, 0, &[], 1.0).above - 0.25).abs() < 1e-12);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct StudentT;

impl Univariate for StudentT {
    const NAME: &'static str = "student-t";
    const SUPPORT: Support = Support::Real;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] =
        &[("mean", Domain::Real, 0.0), ("scale", Domain::Positive, 1.0), ("df", Domain::Positive, 8.0)];

    type Law = StudentLaw;

    fn response() -> Option<Responder> {
        Some(Responder::of::<StudentLaw>())
    }

    /// From the quartiles, since one outlier can make the moments anything.
    fn start(cell: &mut Cell, points: Points) {
        let (([mean, scale], []), [low, median, high]) =
            (cell.parts_mut(), points.quantiles([0.25, 0.5, 0.75]));
        mean.set(median);
        scale.set(if high > low { 0.7 * (high - low) } else { points.variance().sqrt() });
    }

    /// A t variable is a normal one with a random precision u, which gives the mean and scale an EM step.
    /// Dividing by Σ γ u rather than Σ γ has the same fixed point, and gets there sooner. EM would crawl
    /// in ν, which takes a Newton step instead.
    fn update(cell: &mut Cell) {
        let count = cell.count;
        let ([mean, scale, df], [precision, sum, squares, slope, curvature]) = cell.parts_mut();
        move_mean(mean, *precision, sum, squares);
        scale.set((*squares / *precision).sqrt());
        let before = peak_derivatives(df.value, 1.0);
        df.set(newton_step(df.value, *slope + count * before.0, *curvature + count * before.1, DEGREES));
        let after = peak_derivatives(df.value, 1.0);
        (*slope, *curvature) = (-count * after.0, *curvature + count * (before.1 - after.1));
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ([_, scale, df], [_, sum, squares, slope]) = cell.parts();
        let variance = scale.value.powi(2);
        let in_df = (slope + cell.count * peak_derivatives(df.value, 1.0).0) / df.value;
        Some(vec![sum / variance, (squares / variance - cell.count) / scale.value, in_df])
    }

    fn widen(cell: &mut Cell) {
        let least = cell.least_deviation;
        let ([_, scale], []) = cell.parts_mut();
        scale.set(scale.value.max(least));
    }

    /// A state whose scale is at its least may still hold distant rows in its tails. Their precisions u are near
    /// zero, and those of the rows at the mean are (ν + 1) / ν, so Σ γ u counts the latter.
    fn spread(cell: &Cell) -> Option<Spread> {
        let ([mean, scale, df], [precision]) = cell.parts();
        match scale.value <= cell.least_deviation {
            true => scale.spread(precision * df.value / (df.value + 1.0), Some(mean.value)),
            false => scale.spread(cell.count, None),
        }
    }
}

/// What the log-density of so many columns has at the mean over that of a normal distribution with the same scale.
pub(super) fn log_peak_ratio(df: f64, columns: f64) -> f64 {
    let (low, high) = (0.5 * df, 0.5 * (df + columns));
    ln_gamma_rest(high) - ln_gamma_rest(low) + high * (columns / df).ln_1p() - 0.5 * columns
}

/// The first two derivatives of that in ln ν.
pub(super) fn peak_derivatives(df: f64, columns: f64) -> (f64, f64) {
    let (low, high) = (0.5 * df, 0.5 * (df + columns));
    let first = low * (digamma_rest(high) - digamma_rest(low) + (columns / df).ln_1p()) - 0.5 * columns;
    (first, first + low * low * (trigamma_rest(high) - trigamma_rest(low)) + 0.25 * columns * columns / high)
}

/// A row's expected precision u, and the first two derivatives in ln ν of the part of its log-density that depends on
/// the row. `square` is its squared distance over ν, and `logarithm` is ln(1 + `square`).
#[inline(always)]
pub(super) fn tail_derivatives<S: Simd>(
    square: Vector<S>,
    logarithm: Vector<S>,
    df: impl Operand<S>,
    columns: Vector<S>,
) -> [Vector<S>; 3] {
    let df = df.vector(square.simd());
    let (low, high, near) = (df * 0.5, (columns + df) * 0.5, (square + 1.0).recip());
    let far = square * near;
    [
        near * (high * low.recip()),
        far * high - logarithm * low,
        far * near.mul_add(-high, df) - logarithm * low,
    ]
}

/// The tails about a value that lies `root` · √ν scales from the mean.
#[inline(always)]
pub(super) fn t_tails<S: Simd>(root: Vector<S>, df: impl Operand<S>) -> Tails<Vector<S>> {
    Tails::from_one(
        (root * root).beta_tails(1.0, 0.5, df.vector(root.simd()) * 0.5).above * 0.5,
        root.gt(0.0),
    )
}

/// Its sums are Σ γ u (1, d, d²) for d = x - mean, and the derivatives in ln ν that depend on x.
pub struct StudentLaw {
    mean: f64,
    scale: f64,
    df: f64,
    /// 1 / (scale √ν).
    unit: f64,
    log_peak: f64,
}

/// The square q of `root`, capped short of overflow, and the true ln(1 + q).
#[inline(always)]
fn distance<S: Simd>(root: Vector<S>) -> (Vector<S>, Vector<S>) {
    let root = root.abs().min(f64::MAX);
    let (far, square) = (root.gt(1e100), (root * root).min(1e300));
    (square, far.select(root, square).ln_1p() * far.select(2.0, 1.0))
}

impl Law for StudentLaw {
    const SUMS: usize = 5;

    fn new(parameters: &[f64]) -> Self {
        let (mean, scale, df) = (parameters[0], parameters[1], parameters[2]);
        let unit = (scale * df.sqrt()).recip().clamp(f64::MIN_POSITIVE, f64::MAX);
        Self { mean, scale, df, unit, log_peak: log_peak_ratio(df, 1.0) - 0.5 * TAU.ln() - scale.ln() }
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        distance((value.x - self.mean) * self.unit).1.mul_add(-0.5 * (self.df + 1.0), self.log_peak)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        let deviation = value.x - self.mean;
        let ((square, logarithm), one) = (distance(deviation * self.unit), Vector::splat(weight.simd(), 1.0));
        let [precision, slope, curvature] = tail_derivatives(square, logarithm, self.df, one);
        let precision = weight * precision;
        sums[0] += precision;
        sums[1] += precision * deviation;
        sums[2] += precision * deviation * deviation;
        sums[3] += weight * slope;
        sums[4] += weight * curvature;
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        let precision = Vector::draw_gamma(s, 0.5 * self.df, rng);
        (Vector::draw_normal(s, rng) / precision.sqrt()).mul_add(self.scale, self.mean)
    }

    fn mean(&self) -> f64 {
        self.mean
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        t_tails((x - self.mean) * self.unit, self.df)
    }
}

impl Response for StudentLaw {
    const LINKS: &'static [Link] = &[Link::Identity, Link::Log, Link::Log];

    fn log_range(place: usize) -> (f64, f64) {
        if place == 2 { (-30.0, 30.0) } else { (-700.0, 700.0) }
    }

    fn plain_log_range(place: usize) -> (f64, f64) {
        if place == 2 { (DEGREES.start().ln(), DEGREES.end().ln()) } else { Self::log_range(place) }
    }

    /// The scale gets its reciprocal. ν gets [`log_peak_ratio`], its derivative in ln ν, and 1 / √ν.
    #[inline(always)]
    fn expand<S: Simd>(place: usize, parameter: Linked<S>) -> Linked<S> {
        let inverse = parameter.value.recip();
        if place != 2 {
            return Linked { derived: [inverse; 3], ..parameter };
        }
        let (low, ln_low, ln_ratio) = (parameter.value * 0.5, parameter.linked - LN_2, inverse.ln_1p());
        let high = low + 0.5;
        let peak = high.ln_gamma_rest(ln_low + ln_ratio) - low.ln_gamma_rest(ln_low) + high * ln_ratio - 0.5;
        let slope = low * (high.digamma_rests().0 - low.digamma_rests().0 + ln_ratio) - 0.5;
        Linked { derived: [peak, slope, inverse.sqrt()], ..parameter }
    }

    #[inline(always)]
    fn log_density_at<S: Simd>(value: Value<S>, [mean, scale, df]: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        let logarithm = distance((value.x - mean.value) * scale.derived[0] * df.derived[2]).1;
        logarithm.mul_add((df.value + 1.0) * -0.5, df.derived[0] - scale.linked - 0.5 * TAU.ln())
    }

    #[inline(always)]
    fn slope_at<S: Simd>(
        place: usize,
        value: Value<S>,
        [mean, scale, df]: &[Linked<S>; MOST_LINKED],
    ) -> Slope<S> {
        let (unit, one) = (scale.derived[0], Vector::splat(value.x.simd(), 1.0));
        let z = (value.x - mean.value) * unit;
        let (square, logarithm) = distance(z * df.derived[2]);
        let [precision, in_df, _] = tail_derivatives(square, logarithm, df.value, one);
        let (pull, in_df) = (precision * square * df.value, in_df + df.derived[1]);
        match place {
            0 => Slope { score: precision * z * unit, information: precision * unit * unit },
            // The average of the expected and the observed information.
            1 => {
                Slope { score: pull - 1.0, information: df.value / (df.value + 3.0) + pull / (square + 1.0) }
            }
            // The squared score vanishes faster than the score as ν grows, and would then give a step of any length.
            _ => Slope { score: in_df, information: in_df.abs() * (in_df.abs() + 0.05) },
        }
    }

    #[inline(always)]
    fn tails_at<S: Simd>(
        x: Vector<S>,
        [mean, scale, df]: [Vector<S>; MOST_LINKED],
    ) -> Option<Tails<Vector<S>>> {
        Some(t_tails((x - mean) / (scale * df.sqrt()), df))
    }
}
