//! Angles.

use std::f64::consts::{PI, TAU};

use rand::RngExt;
use rand_distr::StandardNormal;

use super::numerics::{SHARPNESS, is_spike};
use super::{Cell, Law, Tails, Univariate, Value, falling_root};
use crate::simd::{Simd, Vector};
use crate::{Domain, Rng, Support};

/// From this concentration on, the asymptotic series of I₀ is good to the last place.
const SHARP: f64 = 25.0;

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

    fn update(cell: &mut Cell) {
        let count = cell.count;
        let ([mean, concentration], [versine, sine]) = cell.parts_mut();
        let (old, cosine) = (mean.value, count - *versine);
        mean.set(wrapped(old + sine.atan2(cosine)));
        let turn = mean.value - old;
        let own_versine = 2.0 * (0.5 * turn).sin().powi(2);
        *versine = (*versine * turn.cos() + count * own_versine - *sine * turn.sin()).max(0.0);
        *sine = *sine * turn.cos() - cosine * turn.sin();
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

    fn is_degenerate(cell: &Cell) -> bool {
        let ([_, concentration], []) = cell.parts();
        is_spike(concentration, cell.count)
    }
}

/// The same angle from -π to π.
fn wrapped(angle: f64) -> f64 {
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
}

impl VonMisesLaw {
    /// sin(d / 2) and cos(d / 2).
    #[inline(always)]
    fn half_deviation<S: Simd>(&self, Value { derived: [sin, cos], .. }: Value<S>) -> (Vector<S>, Vector<S>) {
        let (own_sin, own_cos) = self.half_sin_cos;
        (sin * own_cos - cos * own_sin, cos * own_cos + sin * own_sin)
    }

    /// The probability of a deviation from `angle` up to π, for an angle from 0 to π.
    fn beyond(&self, angle: f64) -> f64 {
        let kappa = self.concentration;
        if kappa < SHARP {
            // The Fourier series, whose coefficients Iⱼ / I₀ are stable from the last one down.
            let (last, (step_sin, step_cos)) = ((12.0 + 9.0 * kappa.sqrt()) as u32, angle.sin_cos());
            let (mut ratio, mut waves, (mut sin, mut cos)) = (0.0, 0.0, (f64::from(last) * angle).sin_cos());
            for j in (1..=last).rev().map(f64::from) {
                ratio = kappa / (2.0 * j + kappa * ratio);
                waves = ratio * (sin / j + waves);
                (sin, cos) = (sin * step_cos - cos * step_sin, cos * step_cos + sin * step_sin);
            }
            return (0.5 - angle / TAU - waves / PI).max(0.0);
        }
        // In terms of κ (1 - cos d), the density is a mixture of gamma densities.
        let (reach, total) = (
            2.0 * kappa * (0.5 * angle).sin().powi(2),
            bessel_terms(kappa).map(|(_, term)| term).sum::<f64>(),
        );
        0.5 * bessel_terms(kappa).map(|(k, term)| term * Tails::gamma(k + 0.5, reach).above).sum::<f64>()
            / total
    }

    /// The probability of a deviation from -π up to `angle`, as whole turns and a remainder of at most ½,
    /// so that the difference of two keeps its digits.
    fn wound(&self, angle: f64) -> (f64, f64) {
        let within = wrapped(angle);
        let turns = ((angle - within) / TAU).round();
        if within < 0.0 { (turns, self.beyond(-within)) } else { (turns + 1.0, -self.beyond(within)) }
    }
}

impl Law for VonMisesLaw {
    const SUMS: usize = 2;
    const DERIVES: bool = true;

    fn new(parameters: &[f64]) -> Self {
        let (mean, concentration) = (parameters[0], parameters[1]);
        let log_peak = -TAU.ln() - bessel(concentration).0;
        Self { mean: wrapped(mean), concentration, half_sin_cos: (0.5 * mean).sin_cos(), log_peak }
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        (x * 0.5).sin_cos().into()
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        let sin = self.half_deviation(value).0;
        (sin * self.concentration).mul_add(sin * -2.0, self.log_peak)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        let (sin, cos) = self.half_deviation(value);
        let twice = (weight + weight) * sin;
        sums[0] += twice * sin;
        sums[1] += twice * cos;
    }

    /// Rejects from a flat envelope, or from the normal one that sin(d / 2) ≥ d / π gives.
    fn sample(&self, rng: &mut Rng) -> f64 {
        let kappa = self.concentration;
        loop {
            let (deviation, log_envelope) = if kappa < 0.5 {
                (rng.random_range(-PI..PI), 0.0)
            } else {
                let z: f64 = rng.sample(StandardNormal);
                (z * 0.5 * PI / kappa.sqrt(), -0.5 * z * z)
            };
            let log_density = -2.0 * (kappa * (0.5 * deviation).sin().powi(2));
            if deviation.abs() <= PI && rng.random::<f64>().ln() <= log_density - log_envelope {
                return wrapped(self.mean + deviation);
            }
        }
    }

    fn mean(&self) -> f64 {
        self.mean
    }

    fn resultant(&self) -> f64 {
        1.0 - bessel(self.concentration).1
    }

    fn tails(&self, value: f64) -> Tails {
        let (cut, at) = (self.wound(-PI - self.mean), self.wound(value.clamp(-PI, PI) - self.mean));
        let (turns, rest) = (at.0 - cut.0, at.1 - cut.1);
        Tails { below: (turns + rest).clamp(0.0, 1.0), above: (1.0 - turns - rest).clamp(0.0, 1.0) }
    }
}
