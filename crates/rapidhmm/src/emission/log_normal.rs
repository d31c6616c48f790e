//! Positive numbers whose logarithms are normal.

use super::normal::{NormalLaw, move_mean};
use super::numerics::SHARPNESS;
use super::regression::{Linked, MOST_LINKED, Responder, Response, Slope};
use super::resolution::least_deviation_near_end;
use super::{Cell, Law, Spread, Tails, Univariate, Value};
use crate::regression::Link;
use crate::simd::{Simd, Vector};
use crate::{Domain, Rng, Support};

/// Positive columns with ln x ~ N(`log_mean`, `log_variance`), for each state and column.
///
/// ```
/// use rapidhmm::{Emission, emission::LogNormal};
///
/// let delays = Emission::new(LogNormal, 2, 1)?.with("log_mean", &[0.0, 3.0])?;
/// assert_eq!(delays.density()?.tails(0, 0, &[], 1.0).below, 0.5);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct LogNormal;

impl Univariate for LogNormal {
    const NAME: &'static str = "log-normal";
    const SUPPORT: Support = Support::Positive;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] =
        &[("log_mean", Domain::Real, 0.0), ("log_variance", Domain::Positive, 1.0)];

    type Law = LogNormalLaw;

    fn response() -> Option<Responder> {
        Some(Responder::of::<LogNormalLaw>())
    }

    fn update(cell: &mut Cell) {
        let count = cell.count;
        let ([mean, variance], [sum, squares]) = cell.parts_mut();
        move_mean(mean, count, sum, squares);
        variance.set(*squares / count);
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ([_, variance], [sum, squares]) = cell.parts();
        Some(vec![sum / variance.value, 0.5 * (squares / variance.value - cell.count) / variance.value])
    }

    fn widen(cell: &mut Cell) {
        let least = least_variance(cell);
        let ([_, variance], []) = cell.parts_mut();
        variance.set(variance.value.max(least));
    }

    fn spread(cell: &Cell) -> Option<Spread> {
        let ([mean, variance], []) = cell.parts();
        variance.spread(cell.count, (variance.value <= least_variance(cell)).then(|| mean.value.exp()))
    }
}

/// The least `log_variance` that the resolution allows at the cell's median.
fn least_variance(cell: &Cell) -> f64 {
    let ([mean], []) = cell.parts();
    let median = mean.value.exp().clamp(f64::MIN_POSITIVE, f64::MAX);
    (least_deviation_near_end(cell.least_deviation, median) / median).powi(2).max(SHARPNESS.end().recip())
}

/// The normal distribution of the logarithm.
pub struct LogNormalLaw(NormalLaw);

impl Law for LogNormalLaw {
    const SUMS: usize = NormalLaw::SUMS;
    const DERIVES: bool = true;

    fn new(parameters: &[f64]) -> Self {
        Self(NormalLaw::new(parameters))
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        [x.ln(); 2]
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        self.0.log_density(Value { x: value.derived[0], ..value }) - value.derived[0]
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        self.0.accumulate(Value { x: value.derived[0], ..value }, weight, sums);
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        self.0.sample_in_lanes(s, rng).min(709.0).exp().max(f64::MIN_POSITIVE)
    }

    fn mean(&self) -> f64 {
        (self.0.mean() + 0.5 * self.0.variance()).exp()
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        self.0.tails_in_lanes(x.lt(0.0).select(0.0, x).ln())
    }
}

impl Response for LogNormalLaw {
    const LINKS: &'static [Link] = NormalLaw::LINKS;

    #[inline(always)]
    fn expand<S: Simd>(place: usize, parameter: Linked<S>) -> Linked<S> {
        NormalLaw::expand(place, parameter)
    }

    #[inline(always)]
    fn log_density_at<S: Simd>(value: Value<S>, parameters: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        NormalLaw::log_density_at(Value { x: value.derived[0], ..value }, parameters) - value.derived[0]
    }

    #[inline(always)]
    fn slope_at<S: Simd>(place: usize, value: Value<S>, parameters: &[Linked<S>; MOST_LINKED]) -> Slope<S> {
        NormalLaw::slope_at(place, Value { x: value.derived[0], ..value }, parameters)
    }

    #[inline(always)]
    fn tails_at<S: Simd>(x: Vector<S>, parameters: [Vector<S>; MOST_LINKED]) -> Option<Tails<Vector<S>>> {
        NormalLaw::tails_at(x.lt(0.0).select(0.0, x).ln(), parameters)
    }
}
