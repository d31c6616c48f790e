//! Angles with a sharp peak and heavy tails.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::regression::{Linked, MOST_LINKED, Responder, Response, Slope};
use super::von_mises::{half_deviation, turn_mean, with_half_angle, wrapped};
use super::{Cell, Law, Points, Spread, Tails, Univariate, Value};
use crate::regression::Link;
use crate::simd::{Simd, Vector};
use crate::{Domain, Rng, Support};

/// The least width, -ln ρ, that a fit may give.
const LEAST_WIDTH: f64 = 1e-10;

/// Angles in radians, with density (1 - ρ²) / (2π (1 + ρ² - 2ρ cos(x - `mean`))) for each state and column. The
/// `concentration` ρ, from 0 to 1, is the expected cosine of x - `mean`. Fitted means, samples and tails are on the
/// circle from -π to π.
///
/// ```
/// use rapidhmm::{Emission, emission::WrappedCauchy};
///
/// let turns = Emission::new(WrappedCauchy, 2, 1)?.with("concentration", &[0.1, 0.9])?;
/// assert!((turns.density()?.tails(1, 0, &[], 0.0).above - 0.5).abs() < 1e-12);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct WrappedCauchy;

impl Univariate for WrappedCauchy {
    const NAME: &'static str = "wrapped-cauchy";
    const SUPPORT: Support = Support::Angle;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] =
        &[("mean", Domain::Angle, 0.0), ("concentration", Domain::Probability, 0.5)];

    type Law = WrappedCauchyLaw;

    fn response() -> Option<Responder> {
        Some(Responder::of::<WrappedCauchyLaw>())
    }

    /// The average of the points on the unit circle has the expected direction `mean` and length ρ.
    fn start(cell: &mut Cell, points: Points) {
        let [count, sine, cosine] = points.iter().fold([0.0; 3], |[count, sine, cosine], (x, weight)| {
            [count + weight, sine + weight * x.sin(), cosine + weight * x.cos()]
        });
        let ([mean, concentration], []) = cell.parts_mut();
        if count > 0.0 {
            mean.set(sine.atan2(cosine));
            concentration.set(sine.hypot(cosine) / count);
        }
    }

    /// Call the density's denominator D. By Jensen's inequality, Q is at least n ln(1 - ρ²) - n ln Σ γ D / D₀ plus a
    /// constant, with equality at the old D₀. The step is to that bound's maximum, and about halves the error.
    fn update(cell: &mut Cell) {
        let ([mean, concentration], [total, versine, sine]) = cell.parts_mut();
        turn_mean(mean, *total, versine, sine);
        let share = (*versine / *total).min(1.0);
        concentration.set((1.0 - share) / (1.0 + (share * (2.0 - share)).sqrt()));
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ([_, concentration], [total, versine, sine]) = cell.parts();
        let rho = inside(concentration.value);
        let in_rho = (1.0 - rho) * total - versine - cell.count * rho / ((1.0 - rho) * (1.0 + rho));
        Some(vec![2.0 * rho * sine, 2.0 * in_rho])
    }

    fn widen(cell: &mut Cell) {
        let greatest = greatest_concentration(cell);
        let ([_, concentration], []) = cell.parts_mut();
        concentration.set(concentration.value.min(greatest));
    }

    /// A state at its narrowest may still hold distant rows in its tails. (1 - ρ)² Σ γ / D counts those at the mean.
    fn spread(cell: &Cell) -> Option<Spread> {
        let ([mean, concentration], [total]) = cell.parts();
        match concentration.value >= greatest_concentration(cell) {
            true => {
                concentration.spread(total * (1.0 - concentration.value).powi(2), Some(wrapped(mean.value)))
            }
            false => concentration.spread(cell.count, None),
        }
    }
}

/// The ρ at which the width of the Cauchy distribution that is wrapped is the least that the resolution allows.
fn greatest_concentration(cell: &Cell) -> f64 {
    (-cell.least_deviation.max(LEAST_WIDTH)).exp()
}

/// The nearest ρ at which the distribution has a density.
fn inside(concentration: f64) -> f64 {
    concentration.min(1_f64.next_down())
}

/// Its sums are of (1, 1 - cos d, sin d) / D, for d = x - mean and D = (1 - ρ)² + 4ρ sin²(d / 2).
pub struct WrappedCauchyLaw {
    mean: f64,
    rho: f64,
    half_sin_cos: (f64, f64),
    log_constant: f64,
}

impl WrappedCauchyLaw {
    /// D, given sin(d / 2).
    #[inline(always)]
    fn denominator<S: Simd>(&self, sin: Vector<S>) -> Vector<S> {
        (sin * (4.0 * self.rho)).mul_add(sin, (1.0 - self.rho).powi(2))
    }
}

impl Law for WrappedCauchyLaw {
    const SUMS: usize = 3;
    const DERIVES: bool = true;

    fn new(parameters: &[f64]) -> Self {
        let (mean, rho) = (wrapped(parameters[0]), inside(parameters[1]));
        let log_constant = ((1.0 - rho) * (1.0 + rho) / TAU).ln();
        Self { mean, rho, half_sin_cos: (0.5 * mean).sin_cos(), log_constant }
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        (x * 0.5).sin_cos().into()
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        -self.denominator(half_deviation(value, self.half_sin_cos).0).ln() + self.log_constant
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        let (sin, cos) = half_deviation(value, self.half_sin_cos);
        let weight = weight / self.denominator(sin);
        let twice = (weight + weight) * sin;
        sums[0] += weight;
        sums[1] += twice * sin;
        sums[2] += twice * cos;
    }

    /// tan(d / 2) is (1 - ρ) / (1 + ρ) times the tangent of a uniform angle.
    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        let (sin, cos) = Vector::draw_uniform(s, rng).mul_add(PI, -FRAC_PI_2).sin_cos();
        (sin * (1.0 - self.rho)).atan2(cos * (1.0 + self.rho)).mul_add(2.0, self.mean).wrapped()
    }

    fn mean(&self) -> f64 {
        self.mean
    }

    fn resultant(&self) -> f64 {
        self.rho
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        let s = x.simd();
        tails(x, Vector::splat(s, self.mean), Vector::splat(s, self.rho))
    }
}

impl Response for WrappedCauchyLaw {
    const LINKS: &'static [Link] = &[Link::Identity, Link::Logit];

    /// The concentration gets 1 - ρ and the logarithm of the density's constant.
    #[inline(always)]
    fn expand<S: Simd>(place: usize, parameter: Linked<S>) -> Linked<S> {
        if place == 0 {
            return with_half_angle(parameter);
        }
        let rest = parameter.derived[0].max(1.0 - inside(1.0));
        Linked { derived: [rest, (rest * (parameter.value + 1.0) / TAU).ln(), rest], ..parameter }
    }

    #[inline(always)]
    fn log_density_at<S: Simd>(value: Value<S>, [mean, rho, _]: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        let (sin, [rest, log_constant, _]) =
            (half_deviation(value, (mean.derived[0], mean.derived[1])).0, rho.derived);
        log_constant - (sin * rho.value * 4.0).mul_add(sin, rest * rest).ln()
    }

    #[inline(always)]
    fn slope_at<S: Simd>(
        place: usize,
        value: Value<S>,
        [mean, rho, _]: &[Linked<S>; MOST_LINKED],
    ) -> Slope<S> {
        let (sin, cos) = half_deviation(value, (mean.derived[0], mean.derived[1]));
        let (rho, rest) = (rho.value, rho.derived[0]);
        let pull = rho * 2.0 / (sin * rho * 4.0).mul_add(sin, rest * rest);
        if place == 0 {
            return Slope { score: pull * sin * cos * 2.0, information: pull };
        }
        let share = rho / (rho + 1.0);
        let score = pull * rest * (rest - sin * sin * 2.0) - rho * share * 2.0;
        // A step of at most one keeps a ρ that has no covariates between 0 and 1.
        Slope { score, information: (share * share * 2.0).max(score.abs()) }
    }

    #[inline(always)]
    fn tails_at<S: Simd>(x: Vector<S>, [mean, rho, _]: [Vector<S>; MOST_LINKED]) -> Option<Tails<Vector<S>>> {
        Some(tails(x, mean, rho))
    }
}

/// The direction of ((1 - ρ) cos(d / 2), (1 + ρ) sin(d / 2)) is uniform over half a turn, so an arc's probability
/// follows from the angle between the directions of its ends.
#[inline(always)]
fn tails<S: Simd>(x: Vector<S>, mean: Vector<S>, rho: Vector<S>) -> Tails<Vector<S>> {
    let (x, rho) = (x.max(-PI).min(PI), rho.min(inside(1.0)));
    let (own_sin, own_cos) = (mean.wrapped().max(-PI).min(PI) * 0.5).sin_cos();
    let (sin, cos) = half_deviation(Value { x, derived: WrappedCauchyLaw::derive(x) }, (own_sin, own_cos));
    let (low, high) = (-rho + 1.0, rho + 1.0);
    // The cross and dot products with the direction at π, whose opposite is the direction at -π.
    let cross = ((-x.abs() + PI) * 0.5).sin_cos().0 * low * high;
    let dot = cos * own_sin * low * low + sin * own_cos * high * high;
    Tails { below: cross.atan2(-dot) / PI, above: cross.atan2(dot) / PI }
}
