//! Positive amounts whose hazard is a power, such as step lengths and lifetimes, which may also be exactly zero.

use std::ops::RangeInclusive;

use super::collapse::{are_few_among_zeros, rests_on_other_values};
use super::regression::{Linked, MOST_LINKED, Responder, Response, Slope};
use super::resolution::least_deviation_near_end;
use super::{
    Cell, Law, Points, ROWS_FOR_ONE_VALUE, Spread, Tails, Univariate, Value, falling_root, log_slope,
};
use crate::regression::Link;
use crate::simd::{Simd, Vector};
use crate::{Domain, Rng, Support};

/// The standard deviation of ln x at a shape of one: π / √6.
const LOG_DEVIATION: f64 = 1.282_549_830_161_864;
/// What a fit may make of the shape. At the top, the spread is about 10⁻¹⁰ of the scale.
const SHAPES: RangeInclusive<f64> = 1e-4..=1e10;
/// The greatest shape that a few values among zeros can support: a spread of a tenth of their scale.
const SHAPE_OF_FEW_VALUES: f64 = 12.0;
/// The factors by which one M-step may change the shape.
const STRETCHES: RangeInclusive<f64> = 0.25..=2.0;
/// Above this shape, ln x - ln scale keeps too few digits.
const SHARP: f64 = 1e4;
/// The sums hold eᵗ for t up to this, which leaves them far from overflow.
const FURTHEST: f64 = 300.0;

/// Columns that are zero with probability `zero_mass`, and otherwise exceed x with probability
/// exp(-(x / `scale`)^`shape`). If the data have no zeros, `zero_mass` is not counted as estimated.
///
/// ```
/// use rapidhmm::{Emission, emission::Weibull};
///
/// let steps = Emission::new(Weibull, 2, 1)?.with("scale", &[0.5, 4.0])?;
/// assert!((steps.density()?.tails(1, 0, &[], 4.0).above - (-1_f64).exp()).abs() < 1e-12);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Weibull;

impl Univariate for Weibull {
    const NAME: &'static str = "weibull";
    const SUPPORT: Support = Support::NonNegative;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] = &[
        ("scale", Domain::Positive, 1.0),
        ("shape", Domain::Positive, 1.0),
        ("zero_mass", Domain::Probability, 0.0),
    ];
    const MAY_OVERSHOOT: bool = true;

    type Law = WeibullLaw;

    fn response() -> Option<Responder> {
        Some(Responder::of::<WeibullLaw>())
    }

    /// The shape from the spread of the logarithms, and then the best scale for it.
    fn start(cell: &mut Cell, points: Points) {
        let logs: Vec<_> =
            points.iter().filter(|&(x, _)| x > 0.0).map(|(x, weight)| (x.ln(), weight)).collect();
        let count: f64 = logs.iter().map(|(_, weight)| weight).sum();
        let average = |term: &dyn Fn(f64) -> f64| {
            logs.iter().map(|&(log, weight)| weight * term(log)).sum::<f64>() / count
        };
        let (centre, top) = (average(&|log| log), logs.iter().map(|&(log, _)| log).fold(f64::MIN, f64::max));
        let ([scale, shape], []) = cell.parts_mut();
        let by_spread = LOG_DEVIATION / average(&|log| (log - centre).powi(2)).sqrt();
        let most = if logs.len() as f64 >= ROWS_FOR_ONE_VALUE { *SHAPES.end() } else { SHAPE_OF_FEW_VALUES };
        shape.set(by_spread.clamp(*SHAPES.start(), most));
        scale.set((top + average(&|log| (shape.value * (log - top)).exp()).ln() / shape.value).exp());
    }

    /// With t = shape · ln(x / scale), new parameters turn t into r t - c. Q needs Σ γ eʳᵗ, which has no sufficient
    /// statistic, so the step is to the maximum under its [`Powers`].
    fn update(cell: &mut Cell) {
        let greatest = greatest_shape(cell);
        let ([scale, shape, zero_mass], [zeros, count, logs, powers @ ..]) = cell.parts_mut::<3, 6>();
        zero_mass.set(*zeros / (*zeros + *count));
        if *count <= 0.0 {
            return;
        }
        let (old_scale, old_shape, centre) = (scale.value, shape.value, *logs / *count);
        let known = Powers::of(powers.map(|sum| sum / *count));
        let model = known.unwrap_or(Powers { log_average: centre, mean: centre, variance: 0.0 });
        let slope = |stretch: f64| {
            let Powers { log_average, mean, .. } = model.after(stretch, 0.0);
            let level = if scale.fixed { log_average.min(FURTHEST).exp() } else { 1.0 };
            (1.0 - level * mean) / stretch + centre
        };
        // Values so far out that their sums say nothing are reached by a wider distribution.
        let stretch = if known.is_some() { falling_root(1.0, STRETCHES, slope) } else { *STRETCHES.start() };
        let are_few = are_few_among_zeros(*count, *zeros);
        let most = if are_few { greatest.min(SHAPE_OF_FEW_VALUES) } else { greatest };
        shape.set((old_shape * stretch).clamp(SHAPES.start().min(old_shape), most.max(old_shape)));
        let stretch = shape.value / old_shape;
        scale.set(old_scale * (model.after(stretch, 0.0).log_average / shape.value).exp());

        let shift = shape.value * (scale.value / old_scale).ln();
        *logs = stretch * *logs - *count * shift;
        *powers = model.after(stretch, shift).averages().map(|average| average * *count);
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ([scale, shape, zero_mass], [zeros, count, logs, powers, tilted]) = cell.parts();
        Some(vec![
            shape.value * (powers - count) / scale.value,
            (count + logs - tilted) / shape.value,
            log_slope(zeros, zero_mass.value) - log_slope(count, 1.0 - zero_mass.value),
        ])
    }

    fn widen(cell: &mut Cell) {
        let greatest = greatest_shape(cell);
        let ([_, shape], []) = cell.parts_mut();
        shape.set(shape.value.min(greatest));
    }

    fn spread(cell: &Cell) -> Option<Spread> {
        let ([scale, shape], [zeros, count]) = cell.parts();
        // The bound moves with the scale, which an M-step sets after the shape.
        let rests = shape.value >= 0.99 * greatest_shape(cell);
        let spread = shape.spread(count, rests.then_some(scale.value));
        spread.filter(|_| rests_on_other_values(count, zeros))
    }
}

/// The shape at which the cell's standard deviation is the least that the resolution allows.
fn greatest_shape(cell: &Cell) -> f64 {
    let ([scale], []) = cell.parts();
    (scale.value / least_deviation_near_end(cell.least_deviation, scale.value) * LOG_DEVIATION)
        .min(*SHAPES.end())
}

/// The logarithm of the average of eʳᵗ, to second order about r = 1. Its derivatives there are the mean and the
/// variance of t under weights of eᵗ.
#[derive(Clone, Copy)]
struct Powers {
    log_average: f64,
    mean: f64,
    variance: f64,
}

impl Powers {
    /// From the averages of eᵗ (1, t, t²), unless these have left the range in which they are exact.
    fn of([average, first, second]: [f64; 3]) -> Option<Self> {
        let (log_average, mean) = (average.ln(), first / average);
        let variance = (second / average - mean * mean).max(0.0);
        (log_average > -FURTHEST && mean < FURTHEST - 1.0).then_some(Self { log_average, mean, variance })
    }

    fn averages(self) -> [f64; 3] {
        let average = self.log_average.min(FURTHEST).exp();
        [average, average * self.mean, average * self.mean.mul_add(self.mean, self.variance)]
    }

    /// The same for `stretch` · t - `shift`.
    fn after(self, stretch: f64, shift: f64) -> Self {
        let (step, drift) = (stretch - 1.0, (stretch - 1.0) * self.variance);
        Self {
            log_average: self.log_average + step * (self.mean + 0.5 * drift) - shift,
            mean: stretch * (self.mean + drift) - shift,
            variance: stretch * stretch * self.variance,
        }
    }
}

/// Its sums are the weights of the zeros and of the other values, and the latter's sums of t and of eᵗ (1, t, t²),
/// for t = shape · ln(x / scale).
pub struct WeibullLaw {
    scale: f64,
    ln_scale: f64,
    shape: f64,
    zero_mass: f64,
    ln_zero_mass: f64,
    log_constant: f64,
}

impl WeibullLaw {
    /// t, the logarithm of the cumulative hazard.
    #[inline(always)]
    fn log_hazard<S: Simd>(&self, Value { x, derived: [ln, _] }: Value<S>) -> Vector<S> {
        let mut log_ratio = ln - self.ln_scale;
        if self.shape > SHARP {
            let excess = (x - self.scale) / self.scale;
            log_ratio = excess.abs().lt(0.5).select(excess.ln_1p(), log_ratio);
        }
        (log_ratio * self.shape).max(f64::MIN).min(f64::MAX)
    }
}

impl Law for WeibullLaw {
    const SUMS: usize = 6;
    const DERIVES: bool = true;

    fn new(parameters: &[f64]) -> Self {
        let (scale, shape, zero_mass) = (parameters[0], parameters[1], parameters[2]);
        let log_constant = (-zero_mass).ln_1p() + shape.ln();
        Self { scale, ln_scale: scale.ln(), shape, zero_mass, ln_zero_mass: zero_mass.ln(), log_constant }
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        [x.gt(0.0).select(x, 1.0).ln(); 2]
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        let t = self.log_hazard(value);
        value.x.eq(0.0).select(self.ln_zero_mass, t - hazard(t) - value.derived[0] + self.log_constant)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        let (positive, t) = (value.x.eq(0.0).select(0.0, weight), self.log_hazard(value));
        let near = t.min(FURTHEST);
        let power = positive * near.exp();
        sums[0] += weight - positive;
        sums[1] += positive;
        sums[2] += positive * t;
        sums[3] += power;
        sums[4] += power * near;
        sums[5] += power * near * near;
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        let log_ratio = (-Vector::draw_uniform(s, rng).ln()).ln() / self.shape;
        let positive = (log_ratio.min(709.0).exp() * self.scale).max(f64::MIN_POSITIVE).min(f64::MAX);
        Vector::draw_uniform(s, rng).lt(self.zero_mass).select(0.0, positive)
    }

    fn mean(&self) -> f64 {
        (1.0 - self.zero_mass) * (self.scale * libm::tgamma(1.0 + self.shape.recip())).min(f64::MAX)
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        let t = self.log_hazard(Value { x, derived: Self::derive(x.min(f64::MAX)) });
        tails(x, t).with_zero_mass(x, self.zero_mass)
    }
}

impl Response for WeibullLaw {
    const LINKS: &'static [Link] = &[Link::Log, Link::Log, Link::Logit];

    fn log_range(place: usize) -> (f64, f64) {
        if place == 1 { (SHAPES.start().ln(), SHAPES.end().ln()) } else { (-700.0, 700.0) }
    }

    #[inline(always)]
    fn log_density_at<S: Simd>(
        value: Value<S>,
        [scale, shape, zero_mass]: &[Linked<S>; MOST_LINKED],
    ) -> Vector<S> {
        let (t, [_, ln_zero, ln_positive]) =
            ((value.derived[0] - scale.linked) * shape.value, zero_mass.derived);
        value.x.eq(0.0).select(ln_zero, t - hazard(t) - value.derived[0] + shape.linked + ln_positive)
    }

    #[inline(always)]
    fn slope_at<S: Simd>(
        place: usize,
        value: Value<S>,
        [scale, shape, zero_mass]: &[Linked<S>; MOST_LINKED],
    ) -> Slope<S> {
        let (is_zero, t) = (value.x.eq(0.0), ((value.derived[0] - scale.linked) * shape.value).min(FURTHEST));
        let (power, in_shape) = (t.exp(), t * (-t.exp() + 1.0) + 1.0);
        let (score, information) = match place {
            // The average of the expected and the observed information.
            0 => (shape.value * (power - 1.0), shape.value * shape.value * (power + 1.0) * 0.5),
            1 => (in_shape, (t * t * power + 1.0).max(-in_shape)),
            _ => return zero_mass.slope_of_event(is_zero),
        };
        Slope { score: is_zero.select(0.0, score), information: is_zero.select(0.0, information) }
    }

    #[inline(always)]
    fn tails_at<S: Simd>(
        x: Vector<S>,
        [scale, shape, zero_mass]: [Vector<S>; MOST_LINKED],
    ) -> Option<Tails<Vector<S>>> {
        Some(tails(x, (x / scale).max(0.0).min(f64::MAX).ln() * shape).with_zero_mass(x, zero_mass))
    }
}

/// eᵗ, which is infinite where it would overflow.
#[inline(always)]
fn hazard<S: Simd>(t: Vector<S>) -> Vector<S> {
    t.gt(709.0).select(f64::INFINITY, t.min(709.0).exp())
}

/// The tails of the positive part about `x`, whose cumulative hazard is eᵗ.
#[inline(always)]
fn tails<S: Simd>(x: Vector<S>, t: Vector<S>) -> Tails<Vector<S>> {
    let hazard = x.gt(0.0).select(t.min(709.0).exp(), 0.0);
    let above = (-hazard).exp();
    let series = hazard.polynomial(&[1.0 / 120.0, -1.0 / 24.0, 1.0 / 6.0, -0.5, 1.0]) * hazard;
    Tails { below: hazard.lt(1e-3).select(series, -above + 1.0), above }
}
