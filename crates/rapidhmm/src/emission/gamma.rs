//! Positive amounts, such as step lengths and rainfall, which may also be exactly zero.

use super::collapse::{are_few_among_zeros, rests_on_other_values};
use super::numerics::SHARPNESS;
use super::resolution::least_deviation_near_end;
use super::{
    Cell, Law, Linked, MOST_LINKED, Points, Responder, Response, Slope, Spread, Tails, Univariate, Value,
    falling_root, log_slope,
};
use crate::regression::Link;
use crate::simd::special::{deviance, digamma_rest, ln_gamma_rest};
use crate::simd::{Simd, Vector};
use crate::{Domain, Rng, Support};

/// Columns that are zero with probability `zero_mass`, and otherwise gamma distributed with this `mean` and
/// `shape`, so with variance mean² / shape. If the data have no zeros, `zero_mass` is not counted
/// as estimated.
///
/// ```
/// use rapidhmm::{Emission, emission::Gamma};
///
/// let rain = Emission::new(Gamma, 2, 1)?.with("zero_mass", &[0.75, 0.0])?;
/// assert_eq!(rain.density()?.tails(0, 0, &[], 0.0).above, 0.25);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Gamma;

/// The greatest shape that a few values among zeros can support: a spread of a tenth of their mean.
const SHAPE_OF_FEW_VALUES: f64 = 100.0;

impl Univariate for Gamma {
    const NAME: &'static str = "gamma";
    const SUPPORT: Support = Support::NonNegative;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] = &[
        ("mean", Domain::Positive, 1.0),
        ("shape", Domain::Positive, 1.0),
        ("zero_mass", Domain::Probability, 0.0),
    ];

    type Law = GammaLaw;

    fn response() -> Option<Responder> {
        Some(Responder::of::<GammaLaw>())
    }

    fn start(cell: &mut Cell, points: Points) {
        let (([mean], []), average) = (cell.parts_mut(), points.mean());
        if average > 0.0 {
            mean.set(average);
        }
    }

    fn update(cell: &mut Cell) {
        let ([mean, shape, zero_mass], [zeros, count, total, spread]) = cell.parts_mut();
        zero_mass.set(*zeros / (*zeros + *count));
        if *total > 0.0 {
            let (old, average) = (mean.value, *total / *count);
            mean.set(average);
            *spread = (*spread + *count * (distance(average, mean.value) - distance(average, old))).max(0.0);
            let best = falling_root(shape.value, SHARPNESS, |shape| -digamma_rest(shape) - *spread / *count);
            let are_few = are_few_among_zeros(*count, *zeros);
            shape.set(if are_few { best.min(shape.value.max(SHAPE_OF_FEW_VALUES)) } else { best });
        }
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ([mean, shape, zero_mass], [zeros, count, total, spread]) = cell.parts();
        Some(vec![
            shape.value * (total / mean.value - count) / mean.value,
            -count * digamma_rest(shape.value) - spread,
            log_slope(zeros, zero_mass.value) - log_slope(count, 1.0 - zero_mass.value),
        ])
    }

    fn widen(cell: &mut Cell) {
        let greatest = greatest_shape(cell);
        let ([_, shape], []) = cell.parts_mut();
        shape.set(shape.value.min(greatest));
    }

    fn spread(cell: &Cell) -> Option<Spread> {
        let ([mean, shape], [zeros, count]) = cell.parts();
        let spread = shape.spread(count, (shape.value >= greatest_shape(cell)).then_some(mean.value));
        spread.filter(|_| rests_on_other_values(count, zeros))
    }
}

/// The shape at which the cell's standard deviation, mean / √shape, is the least that the resolution allows.
fn greatest_shape(cell: &Cell) -> f64 {
    let ([mean], []) = cell.parts();
    (mean.value / least_deviation_near_end(cell.least_deviation, mean.value)).powi(2).min(*SHARPNESS.end())
}

/// x / mean - 1 - ln(x / mean): what the log-density loses for each unit of shape.
fn distance(x: f64, mean: f64) -> f64 {
    deviance(mean, x) / mean
}

/// Its sums are the weights of the zeros and of the other values, and the latter's sums of x and of
/// x / mean - 1 - ln(x / mean).
pub struct GammaLaw {
    mean: f64,
    ln_mean: f64,
    shape: f64,
    zero_mass: f64,
    ln_zero_mass: f64,
    log_constant: f64,
}

impl GammaLaw {
    #[inline(always)]
    fn distance<S: Simd>(&self, Value { x, derived: [ln, _] }: Value<S>) -> Vector<S> {
        (Vector::splat(x.simd(), self.mean).deviance(x, -ln + self.ln_mean) * self.mean.recip()).min(f64::MAX)
    }
}

impl Law for GammaLaw {
    const SUMS: usize = 4;
    const DERIVES: bool = true;

    fn new(parameters: &[f64]) -> Self {
        let (mean, shape, zero_mass) = (parameters[0], parameters[1], parameters[2]);
        let log_constant = (-zero_mass).ln_1p() - ln_gamma_rest(shape);
        Self { mean, ln_mean: mean.ln(), shape, zero_mass, ln_zero_mass: zero_mass.ln(), log_constant }
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        [x.eq(0.0).select(1.0, x).ln(); 2]
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        let positive = self.distance(value).mul_add(-self.shape, self.log_constant) - value.derived[0];
        value.x.eq(0.0).select(self.ln_zero_mass, positive)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        let positive = value.x.eq(0.0).select(0.0, weight);
        sums[0] += weight - positive;
        sums[1] += positive;
        sums[2] += positive * value.x;
        sums[3] += positive * self.distance(value);
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        let positive = (Vector::draw_gamma(s, self.shape, rng) * self.mean).max(f64::MIN_POSITIVE);
        Vector::draw_uniform(s, rng).lt(self.zero_mass).select(0.0, positive)
    }

    fn mean(&self) -> f64 {
        (1.0 - self.zero_mass) * self.mean
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        let s = x.simd();
        tails(x, Vector::splat(s, self.mean), Vector::splat(s, self.shape), Vector::splat(s, self.zero_mass))
    }
}

impl Response for GammaLaw {
    const LINKS: &'static [Link] = &[Link::Log, Link::Log, Link::Logit];

    /// The shape gets what is left of ln Γ, and its first two derivatives.
    #[inline(always)]
    fn expand<S: Simd>(place: usize, parameter: Linked<S>) -> Linked<S> {
        if place == 1 { parameter.with_ln_gamma_rests() } else { parameter }
    }

    #[inline(always)]
    fn log_density_at<S: Simd>(
        value: Value<S>,
        [mean, shape, zero_mass]: &[Linked<S>; MOST_LINKED],
    ) -> Vector<S> {
        let [_, ln_zero, ln_positive] = zero_mass.derived;
        let positive =
            ln_positive - shape.derived[0] - distance_at(value, mean) * shape.value - value.derived[0];
        value.x.eq(0.0).select(ln_zero, positive)
    }

    #[inline(always)]
    fn slope_at<S: Simd>(
        place: usize,
        value: Value<S>,
        [mean, shape, zero_mass]: &[Linked<S>; MOST_LINKED],
    ) -> Slope<S> {
        let (is_zero, ratio, [_, first, second]) = (value.x.eq(0.0), value.x / mean.value, shape.derived);
        let (score, information) = match place {
            0 => (shape.value * (ratio - 1.0), shape.value * ratio),
            1 => (-shape.value * (first + distance_at(value, mean)), shape.value * shape.value * second),
            _ => return zero_mass.slope_of_event(is_zero),
        };
        Slope { score: is_zero.select(0.0, score), information: is_zero.select(0.0, information) }
    }

    #[inline(always)]
    fn tails_at<S: Simd>(
        x: Vector<S>,
        [mean, shape, zero_mass]: [Vector<S>; MOST_LINKED],
    ) -> Option<Tails<Vector<S>>> {
        Some(tails(x, mean, shape, zero_mass))
    }
}

/// The [`distance`] of a value from the mean in each lane.
#[inline(always)]
fn distance_at<S: Simd>(Value { x, derived: [ln, _] }: Value<S>, mean: &Linked<S>) -> Vector<S> {
    (mean.value.deviance(x, mean.linked - ln) / mean.value).min(f64::MAX)
}

#[inline(always)]
fn tails<S: Simd>(x: Vector<S>, mean: Vector<S>, shape: Vector<S>, zero_mass: Vector<S>) -> Tails<Vector<S>> {
    (x / mean * shape).gamma_tails(shape).with_zero_mass(x, zero_mass)
}
