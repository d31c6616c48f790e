//! Counts that vary more than Poisson counts do.

use super::{
    Cell, Law, Linked, MOST_LINKED, Points, Responder, Response, Slope, Tails, Univariate, Value,
    ln_or_least, log_slope, newton_step,
};
use crate::regression::Link;
use crate::simd::special::{digamma_rest, ln_gamma_rest, trigamma_rest};
use crate::simd::{Simd, Vector};
use crate::{Domain, Rng, Support};

/// Poisson counts whose rate is gamma distributed with this `mean` and `shape`, for each state and column.
/// Their variance is mean + mean² / shape.
///
/// ```
/// use rapidhmm::{Emission, emission::NegativeBinomial};
///
/// let reads = Emission::new(NegativeBinomial, 2, 1)?.with("mean", &[1.0, 40.0])?;
/// assert!((reads.density()?.tails(0, 0, &[], 0.0).above - 0.5).abs() < 1e-12);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct NegativeBinomial;

/// What a fit may make of the shape. At the top, the variance is within a millionth of a Poisson's.
pub(super) fn shapes(mean: f64) -> std::ops::RangeInclusive<f64> {
    1e-8..=1e6 * (1.0 + mean)
}

impl Univariate for NegativeBinomial {
    const NAME: &'static str = "negative-binomial";
    const SUPPORT: Support = Support::Count;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] =
        &[("mean", Domain::NonNegative, 1.0), ("shape", Domain::Positive, 1.0)];

    type Law = NegativeBinomialLaw;

    fn response() -> Option<Responder> {
        Some(Responder::of::<NegativeBinomialLaw>())
    }

    fn start(cell: &mut Cell, points: Points) {
        let (average, variance) = (points.mean(), points.variance());
        let ([mean, shape], []) = cell.parts_mut();
        mean.set(average);
        shape.set(average * average / (variance - average).max(0.1 * average));
    }

    /// The mean is exact whatever the shape. The shape has no sufficient statistic, and takes a Newton step.
    fn update(cell: &mut Cell) {
        let count = cell.count;
        let ([mean, shape], [events, slope, curvature]) = cell.parts_mut();
        mean.set(*events / count);
        shape.set(newton_step(shape.value, *slope, *curvature, shapes(mean.value)));
        *slope = 0.0;
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ([mean, shape], [events, slope]) = cell.parts();
        let in_mean = (log_slope(events, mean.value) - cell.count) * shape.value / (shape.value + mean.value);
        Some(vec![in_mean, slope / shape.value])
    }
}

/// Its sums are of x, and of the first two derivatives of the log-density in ln shape.
pub struct NegativeBinomialLaw {
    mean: f64,
    shape: f64,
    /// ln(shape + mean).
    ln_sum: f64,
    /// ln(mean / (shape + mean)).
    ln_share: f64,
    /// What is left of ln Γ(shape), and its first two derivatives.
    rests: [f64; 3],
}

impl Law for NegativeBinomialLaw {
    const SUMS: usize = 3;
    const DERIVES: bool = true;

    fn new(parameters: &[f64]) -> Self {
        let (mean, shape) = (parameters[0], parameters[1]);
        let rests = [ln_gamma_rest(shape), digamma_rest(shape), trigamma_rest(shape)];
        Self { mean, shape, ln_sum: (shape + mean).ln(), ln_share: ln_or_least(mean / (shape + mean)), rests }
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        [x.max(1.0).ln(); 2]
    }

    #[inline(always)]
    fn log_base<S: Simd>(value: Value<S>) -> Option<Vector<S>> {
        Some(-value.x.ln_factorial_rest(value.derived[0]))
    }

    /// As a binomial with `shape` failures in x + `shape` trials, by the deviance of each outcome.
    #[inline(always)]
    fn log_density<S: Simd>(&self, Value { x, derived: [ln, _] }: Value<S>) -> Vector<S> {
        let trials = x + self.shape;
        let (ln_trials, excess) = (trials.ln(), (x - self.mean) * (self.shape / (self.shape + self.mean)));
        let failures = Vector::splat(x.simd(), self.shape).deviance_by(-excess, -ln_trials + self.ln_sum);
        let successes = x.deviance_by(excess, ln - ln_trials - self.ln_share);
        trials.ln_gamma_rest(ln_trials) - self.rests[0] - failures - successes
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, Value { x, .. }: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        let (trials, unit) = (x + self.shape, (self.shape + self.mean).recip());
        let (excess, (first, second)) = ((x - self.mean) * unit, trials.digamma_rests());
        let shortfall = Vector::splat(x.simd(), 1.0).deviance_by(-excess, -(trials * unit).ln());
        let slope = (first - self.rests[1] - shortfall) * self.shape;
        let bend = (second - self.rests[2] + excess * excess / trials) * self.shape;
        sums[0] += weight * x;
        sums[1] += weight * slope;
        sums[2] += weight * bend.mul_add(self.shape, slope);
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        (Vector::draw_gamma(s, self.shape, rng) * self.mean).draw_poisson(rng)
    }

    fn mean(&self) -> f64 {
        self.mean
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        let s = x.simd();
        tails(x, Vector::splat(s, self.mean), Vector::splat(s, self.shape))
    }
}

impl Response for NegativeBinomialLaw {
    const LINKS: &'static [Link] = &[Link::Log, Link::Log];
    const IS_DISCRETE: bool = true;

    /// Past e³⁰, a shape is a Poisson's to more digits than its score keeps.
    fn log_range(place: usize) -> (f64, f64) {
        if place == 1 { (-30.0, 30.0) } else { (-700.0, 300.0) }
    }

    #[inline(always)]
    fn expand<S: Simd>(place: usize, parameter: Linked<S>) -> Linked<S> {
        if place == 1 { parameter.with_ln_gamma_rests() } else { parameter }
    }

    #[inline(always)]
    fn log_density_at<S: Simd>(value: Value<S>, [mean, shape, _]: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        let (Value { x, derived: [ln, _] }, sum) = (value, shape.value + mean.value);
        let (trials, excess) = (x + shape.value, (x - mean.value) * (shape.value / sum));
        let (ln_trials, ln_sum) = (trials.ln(), sum.ln());
        let failures = shape.value.deviance_by(-excess, ln_sum - ln_trials);
        let successes = x.deviance_by(excess, ln - ln_trials + ln_sum - mean.linked);
        trials.ln_gamma_rest(ln_trials) - shape.derived[0] - failures - successes
    }

    /// The shape's information has no closed form, so the square of its score stands in.
    #[inline(always)]
    fn slope_at<S: Simd>(
        place: usize,
        Value { x, .. }: Value<S>,
        [mean, shape, _]: &[Linked<S>; MOST_LINKED],
    ) -> Slope<S> {
        let (trials, unit) = (x + shape.value, (shape.value + mean.value).recip());
        let excess = (x - mean.value) * unit;
        if place == 0 {
            return Slope {
                score: excess * shape.value,
                information: mean.value * unit * shape.value * trials * unit,
            };
        }
        let shortfall = Vector::splat(x.simd(), 1.0).deviance_by(-excess, -(trials * unit).ln());
        let score = (trials.digamma_rests().0 - shape.derived[1] - shortfall) * shape.value;
        Slope { score, information: score * score }
    }

    #[inline(always)]
    fn tails_at<S: Simd>(
        x: Vector<S>,
        [mean, shape, _]: [Vector<S>; MOST_LINKED],
    ) -> Option<Tails<Vector<S>>> {
        Some(tails(x, mean, shape))
    }
}

#[inline(always)]
fn tails<S: Simd>(x: Vector<S>, mean: Vector<S>, shape: Vector<S>) -> Tails<Vector<S>> {
    // A larger shape is Poisson to every digit, and past what the beta function takes.
    let shape = shape.min(1e300);
    x.count_tails(
        f64::MAX,
        #[inline(always)]
        |k| shape.beta_tails(mean, shape, k),
    )
}
