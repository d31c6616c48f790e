//! Angles.

use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::sync::OnceLock;

use super::numerics::SHARPNESS;
use super::regression::{Linked, MOST_LINKED, Responder, Response, Slope};
use super::{Cell, Estimate, Law, Spread, Tails, Univariate, Value, falling_root};
use crate::regression::Link;
use crate::simd::{LANES, Operand, Simd, Vector};
use crate::{Domain, Rng, Support};

/// From this concentration on, the asymptotic series of I₀ is good to the last place.
const SHARP: f64 = 25.0;

/// The nodes above zero of the 24-point Gauss-Legendre rule, each with its weight.
const NODES: [(f64, f64); 12] = [
    (0.06405689286260563, 0.12793819534675216),
    (0.1911188674736163, 0.1258374563468283),
    (0.3150426796961634, 0.12167047292780339),
    (0.4337935076260451, 0.1155056680537256),
    (0.5454214713888396, 0.10744427011596563),
    (0.6480936519369755, 0.09761865210411388),
    (0.7401241915785544, 0.08619016153195327),
    (0.820001985973903, 0.0733464814110803),
    (0.8864155270044011, 0.05929858491543678),
    (0.9382745520027328, 0.04427743881741981),
    (0.9747285559713095, 0.028531388628933663),
    (0.9951872199970213, 0.0123412297999872),
];

/// A tail is integrated until the log-density has fallen by this much, which leaves twelve digits.
const FALL: f64 = 34.0;

/// Angles in radians, with density ∝ exp(`concentration` · cos(x - `mean`)) for each state and column.
/// Fitted means, samples and tails are on the circle from -π to π.
///
/// ```
/// use rapidhmm::{Emission, emission::VonMises};
///
/// let turns = Emission::new(VonMises, 2, 1)?.with("concentration", &[0.0, 40.0])?;
/// assert!(turns.density()?.tails(1, 0, &[], 1.0).above < 1e-8);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct VonMises;

impl Univariate for VonMises {
    const NAME: &'static str = "von-mises";
    const SUPPORT: Support = Support::Angle;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] =
        &[("mean", Domain::Angle, 0.0), ("concentration", Domain::NonNegative, 1.0)];

    type Law = VonMisesLaw;

    fn response() -> Option<Responder> {
        Some(Responder::of::<VonMisesLaw>())
    }

    fn update(cell: &mut Cell) {
        let count = cell.count;
        let ([mean, concentration], [versine, sine]) = cell.parts_mut();
        turn_mean(mean, count, versine, sine);
        let slope = |concentration| bessel(concentration).1 - *versine / count;
        concentration.set(if *versine < count {
            falling_root(concentration.value, SHARPNESS, slope)
        } else {
            0.0
        });
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ([_, concentration], [versine, sine]) = cell.parts();
        Some(vec![concentration.value * sine, cell.count * bessel(concentration.value).1 - versine])
    }

    fn widen(cell: &mut Cell) {
        let greatest = greatest_concentration(cell);
        let ([_, concentration], []) = cell.parts_mut();
        concentration.set(concentration.value.min(greatest));
    }

    fn spread(cell: &Cell) -> Option<Spread> {
        let ([mean, concentration], []) = cell.parts();
        let rests = concentration.value >= greatest_concentration(cell);
        concentration.spread(cell.count, rests.then(|| wrapped(mean.value)))
    }
}

/// The concentration at which the cell's variance, about 1 / concentration, is the least that the resolution allows.
fn greatest_concentration(cell: &Cell) -> f64 {
    cell.least_deviation.powi(-2).min(*SHARPNESS.end())
}

/// Turns a mean to the direction of its rows, and rewrites their sums of 1 - cos d and sin d about it.
pub(super) fn turn_mean(mean: &mut Estimate, count: f64, versine: &mut f64, sine: &mut f64) {
    let (old, cosine) = (mean.value, count - *versine);
    mean.set(wrapped(old + sine.atan2(cosine)));
    let turn = mean.value - old;
    let own_versine = 2.0 * (0.5 * turn).sin().powi(2);
    *versine = (*versine * turn.cos() + count * own_versine - *sine * turn.sin()).max(0.0);
    *sine = *sine * turn.cos() - cosine * turn.sin();
}

/// sin(d / 2) and cos(d / 2) for d = x - mean, from the sines and cosines of half of x and of half the mean.
#[inline(always)]
pub(super) fn half_deviation<S: Simd>(
    value: Value<S>,
    (own_sin, own_cos): (impl Operand<S>, impl Operand<S>),
) -> (Vector<S>, Vector<S>) {
    let [sin, cos] = value.derived;
    (sin * own_cos - cos * own_sin, cos * own_cos + sin * own_sin)
}

/// A mean in each lane, with the sine and the cosine of its half.
#[inline(always)]
pub(super) fn with_half_angle<S: Simd>(mean: Linked<S>) -> Linked<S> {
    let (sin, cos) = (mean.value.wrapped().max(-PI).min(PI) * 0.5).sin_cos();
    Linked { derived: [sin, cos, cos], ..mean }
}

/// The same angle from -π to π.
pub(super) fn wrapped(angle: f64) -> f64 {
    libm::remainder(angle, TAU)
}

/// The terms of the power series of I₀(κ), or for a sharp κ of the asymptotic one of I₀(κ) √(2πκ) / e^κ,
/// each with its index.
fn bessel_terms(kappa: f64) -> impl Iterator<Item = (f64, f64)> {
    std::iter::successors(Some((0.0, 1.0)), move |&(k, term): &(f64, f64)| {
        let k = k + 1.0;
        let ratio =
            if kappa < SHARP { (0.5 * kappa / k).powi(2) } else { (k - 0.5).powi(2) / (2.0 * k * kappa) };
        (term > 1e-18).then_some((k, term * ratio))
    })
}

/// ln I₀(κ) - κ, and 1 - I₁(κ) / I₀(κ), which is the expected value of 1 - cos(x - mean).
fn bessel(kappa: f64) -> (f64, f64) {
    let (sum, moment) =
        bessel_terms(kappa).fold((0.0, 0.0), |(sum, moment), (k, term)| (sum + term, moment + k * term));
    if kappa < SHARP {
        (sum.ln() - kappa, 1.0 - 2.0 * moment / (sum * kappa.max(f64::MIN_POSITIVE)))
    } else {
        (sum.ln() - 0.5 * (TAU.ln() + kappa.ln()), (0.5 + moment / sum) / kappa)
    }
}

/// Its sums are of 1 - cos d and sin d, for d = x - mean. It works with half angles, in which a small d
/// keeps its digits.
pub struct VonMisesLaw {
    mean: f64,
    concentration: f64,
    half_sin_cos: (f64, f64),
    log_peak: f64,
    /// [`wound`](Self::wound) at -π, where the circle is cut.
    cut: OnceLock<(f64, f64)>,
}

impl VonMisesLaw {
    /// The probability of a deviation from `angle` up to π, for an angle from 0 to π.
    #[inline(always)]
    fn beyond<S: Simd>(&self, angle: Vector<S>) -> Vector<S> {
        let (kappa, half) = (self.concentration, angle * 0.5);
        let (sin, cos) = half.sin_cos();
        // In half angles: sin² where the density has fallen off, and 2 tan(w / 2) as a bound on the way w there.
        let end = sin.mul_add(sin, 0.5 * FALL / kappa);
        let way = (end.sqrt() - sin) * 2.0 / ((-end + 1.0).sqrt() + cos);
        let radius = end.lt(1.0).select(way, PI).min(-half + FRAC_PI_2).max(0.0) * 0.5;
        let mut sum = Vector::splat(angle.simd(), 0.0);
        for (node, weight) in NODES {
            for place in [1.0 - node, 1.0 + node] {
                let sin = radius.mul_add(place, half).sin_cos().0;
                sum = (sin * kappa).mul_add(sin * -2.0, self.log_peak).exp().mul_add(weight, sum);
            }
        }
        sum * radius * 2.0
    }

    /// The probability from the point opposite the mean up to `angle`, as whole turns and a remainder of at
    /// most ½, so that the difference of two keeps its digits.
    #[inline(never)]
    fn wound<S: Simd>(&self, angle: Vector<S>) -> (Vector<S>, Vector<S>) {
        angle.simd().vectorize(
            #[inline(always)]
            || {
                let deviation = angle - self.mean;
                let within = deviation.wrapped();
                let (turns, beyond) = (((deviation - within) / TAU).round(), self.beyond(within.abs()));
                (turns + within.lt(0.0).select(0.0, 1.0), within.lt(0.0).select(beyond, -beyond))
            },
        )
    }
}

impl Law for VonMisesLaw {
    const SUMS: usize = 2;
    const DERIVES: bool = true;

    fn new(parameters: &[f64]) -> Self {
        let (mean, concentration) = (parameters[0], parameters[1]);
        let log_peak = -TAU.ln() - bessel(concentration).0;
        Self {
            mean: wrapped(mean),
            concentration,
            half_sin_cos: (0.5 * mean).sin_cos(),
            log_peak,
            cut: OnceLock::new(),
        }
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        (x * 0.5).sin_cos().into()
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        let sin = half_deviation(value, self.half_sin_cos).0;
        (sin * self.concentration).mul_add(sin * -2.0, self.log_peak)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        let (sin, cos) = half_deviation(value, self.half_sin_cos);
        let twice = (weight + weight) * sin;
        sums[0] += twice * sin;
        sums[1] += twice * cos;
    }

    /// Rejects from a flat envelope, or from the normal one that sin(d / 2) ≥ d / π gives.
    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        let (kappa, mut kept, mut count) = (self.concentration, [0.0; 2 * LANES], 0);
        while count < LANES {
            let (deviation, log_envelope) = if kappa < 0.5 {
                (Vector::draw_uniform(s, rng).mul_add(TAU, -PI), Vector::splat(s, 0.0))
            } else {
                let z = Vector::draw_normal(s, rng);
                (z * (FRAC_PI_2 / kappa.sqrt()), z * z * -0.5)
            };
            let sin = (deviation * 0.5).sin_cos().0;
            let is_under = Vector::draw_uniform(s, rng).ln().le(sin * kappa * sin * -2.0 - log_envelope);
            let accepted = (is_under & deviation.abs().le(PI)).select(1.0, 0.0).indices();
            for (deviation, accepted) in deviation.row().into_iter().zip(accepted) {
                kept[count] = deviation;
                count += accepted;
            }
        }
        (Vector::from_slice(s, &kept) + self.mean).wrapped()
    }

    fn mean(&self) -> f64 {
        self.mean
    }

    fn resultant(&self) -> f64 {
        1.0 - bessel(self.concentration).1
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        let s = x.simd();
        let &(cut_turns, cut_rest) = self.cut.get_or_init(|| {
            let (turns, rest) = self.wound(Vector::splat(s, -PI));
            (turns.row()[0], rest.row()[0])
        });
        let (turns, rest) = self.wound(x.max(-PI).min(PI));
        let (turns, rest) = (turns - cut_turns, rest - cut_rest);
        Tails { below: (turns + rest).max(0.0).min(1.0), above: (-turns + 1.0 - rest).max(0.0).min(1.0) }
    }
}

impl Response for VonMisesLaw {
    const LINKS: &'static [Link] = &[Link::Identity, Link::Log];

    fn log_range(_: usize) -> (f64, f64) {
        (SHARPNESS.start().ln(), SHARPNESS.end().ln())
    }

    /// The concentration gets the log-density at the mean, and the expected value of 1 - cos d, as [`bessel`] has them.
    #[inline(always)]
    fn expand<S: Simd>(place: usize, parameter: Linked<S>) -> Linked<S> {
        if place == 0 {
            return with_half_angle(parameter);
        }
        let (kappa, one) = (parameter.value, Vector::splat(parameter.value.simd(), 1.0));
        let (is_sharp, inverse) = (kappa.ge(SHARP), kappa.max(f64::MIN_POSITIVE).recip());
        let (mut k, mut term, mut sum, mut moment) = (0.0, one, one, one * 0.0);
        while term.gt(1e-18).any() {
            k += 1.0;
            let ratio = is_sharp
                .select(inverse * ((k - 0.5) * (k - 0.5) / (2.0 * k)), kappa * kappa * (0.25 / (k * k)));
            term = term.gt(1e-18).select(term * ratio, 0.0);
            (sum, moment) = (sum + term, term.mul_add(k, moment));
        }
        let rest = is_sharp.select((parameter.linked + TAU.ln()) * 0.5, kappa);
        let versine = is_sharp.select((moment / sum + 0.5) * inverse, moment / sum * inverse * -2.0 + 1.0);
        Linked { derived: [rest - sum.ln() - TAU.ln(), versine, versine], ..parameter }
    }

    #[inline(always)]
    fn log_density_at<S: Simd>(value: Value<S>, [mean, kappa, _]: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        let sin = half_deviation(value, (mean.derived[0], mean.derived[1])).0;
        (sin * kappa.value).mul_add(sin * -2.0, kappa.derived[0])
    }

    #[inline(always)]
    fn slope_at<S: Simd>(
        place: usize,
        value: Value<S>,
        [mean, kappa, _]: &[Linked<S>; MOST_LINKED],
    ) -> Slope<S> {
        let (sin, cos) = half_deviation(value, (mean.derived[0], mean.derived[1]));
        let (kappa, versine) = (kappa.value, kappa.derived[1]);
        if place == 0 {
            return Slope { score: kappa * sin * cos * 2.0, information: kappa * (-versine + 1.0).max(0.25) };
        }
        // The information in ln κ begins as κ² / 2, and from κ = 1.4 on it stays between 1/2 and 0.7.
        let score = kappa * (versine - sin * sin * 2.0);
        Slope { score, information: (kappa * kappa * 0.5).min(0.6).max(score.abs() * 0.5) }
    }
}
