//! Counts with more zeros than a Poisson or a negative binomial distribution gives.

use super::negative_binomial::{NegativeBinomialLaw, shapes};
use super::poisson::{MODERATE, PoissonLaw};
use super::regression::{Linked, MOST_LINKED, Responder, Response, Slope};
use super::univariate::LawGrid;
use super::{
    Cell, Density, Estimate, Law, NegativeBinomial, Points, Tails, Univariate, Value, falling_root, log_slope,
};
use crate::regression::Link;
use crate::simd::{Simd, Vector};
use crate::{Domain, Parameters, Rng, Support};

/// The greatest factor by which one M-step changes a shape.
const STRETCH: f64 = 2.0;
/// The zero mass that a fit gives to counts with no extra zeros.
const LEAST_ZERO_MASS: f64 = 1e-30;

/// Counts that are zero with probability `zero_mass`, and otherwise [`Poisson`](super::Poisson) with this `rate`.
///
/// ```
/// use rapidhmm::{Emission, emission::ZeroInflatedPoisson};
///
/// let calls = Emission::new(ZeroInflatedPoisson, 1, 1)?.with("rate", &[8.0])?.with("zero_mass", &[0.25])?;
/// assert_eq!(calls.density()?.mean(0, 0, &[]), 6.0);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct ZeroInflatedPoisson;

impl Univariate for ZeroInflatedPoisson {
    const NAME: &'static str = "zero-inflated-poisson";
    const SUPPORT: Support = Support::Count;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] =
        &[("rate", Domain::NonNegative, 1.0), ("zero_mass", Domain::Probability, 0.1)];

    type Law = Inflated<PoissonLaw<false>>;

    fn response() -> Option<Responder> {
        Some(Responder::of::<Inflated<PoissonLaw<true>>>())
    }

    fn update(cell: &mut Cell) {
        let tally = Tally::of(cell);
        let ([rate, zero_mass], []) = cell.parts_mut();
        tally.maximize(rate, zero_mass, |rate| -rate);
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ([rate, zero_mass], []) = cell.parts();
        Some(Tally::of(cell).slopes(rate.value, zero_mass.value, -rate.value).into())
    }

    fn table(parameters: &Parameters) -> Box<dyn Density> {
        if parameters["rate"].iter().all(|&rate| rate <= MODERATE) {
            Box::new(LawGrid::<Inflated<PoissonLaw<false>>>::of(parameters))
        } else {
            Box::new(LawGrid::<Inflated<PoissonLaw<true>>>::of(parameters))
        }
    }
}

/// Counts that are zero with probability `zero_mass`, and otherwise [`NegativeBinomial`] with this `mean` and `shape`.
///
/// ```
/// use rapidhmm::{Emission, emission::ZeroInflatedNegativeBinomial};
///
/// let reads = Emission::new(ZeroInflatedNegativeBinomial, 1, 1)?.with("zero_mass", &[0.5])?;
/// assert!((reads.density()?.tails(0, 0, &[], 0.0).above - 0.25).abs() < 1e-12);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct ZeroInflatedNegativeBinomial;

impl Univariate for ZeroInflatedNegativeBinomial {
    const NAME: &'static str = "zero-inflated-negative-binomial";
    const SUPPORT: Support = Support::Count;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] = &[
        ("mean", Domain::NonNegative, 1.0),
        ("shape", Domain::Positive, 1.0),
        ("zero_mass", Domain::Probability, 0.1),
    ];
    const MAY_OVERSHOOT: bool = true;

    type Law = Inflated<NegativeBinomialLaw>;

    fn response() -> Option<Responder> {
        Some(Responder::of::<Inflated<NegativeBinomialLaw>>())
    }

    fn start(cell: &mut Cell, points: Points) {
        NegativeBinomial::start(cell, points);
    }

    /// All three parameters trade off against each other in explaining the zeros. So the shape is sought with the other
    /// two at their best for it. All of Q is exact in this but for the positive counts' part at the old mean, which is
    /// taken as a quadratic in ln shape.
    fn update(cell: &mut Cell) {
        let tally = Tally::of(cell);
        let ([mean, shape, zero_mass], [_, _, slope, curvature]) = cell.parts_mut();
        let (old_mean, old_shape, old_slope) = (mean.value, shape.value, *slope);
        let of_positives = |mean: f64, shape: f64| {
            let part = |mean: f64| {
                tally.positives * ln_zero_slope(mean, shape) - tally.events * shape / (shape + mean)
            };
            old_slope + *curvature * (shape / old_shape).ln() + (part(mean) - part(old_mean))
        };
        if !shape.fixed && tally.events > 0.0 {
            let allowed = shapes(old_mean);
            let least = (old_shape / STRETCH).max(allowed.start().min(old_shape));
            let most = (old_shape * STRETCH).min(allowed.end().max(old_shape));
            let (mut mean, mut zero_mass) = (*mean, *zero_mass);
            shape.set(falling_root(old_shape, least..=most, |shape| {
                tally.maximize(&mut mean, &mut zero_mass, |mean| ln_zero(mean, shape));
                of_positives(mean.value, shape) + tally.in_ln_shape(mean.value, shape, zero_mass.value)
            }));
        }
        tally.maximize(mean, zero_mass, |mean| ln_zero(mean, shape.value));
        *slope = of_positives(mean.value, shape.value);
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ((estimates, [_, _, slope]), tally) = (cell.parts(), Tally::of(cell));
        let [mean, shape, zero_mass] = estimates.map(|estimate| estimate.value);
        let [in_rate, in_zero_mass] = tally.slopes(mean, zero_mass, ln_zero(mean, shape));
        let in_ln_shape = slope + tally.in_ln_shape(mean, shape, zero_mass);
        Some(vec![in_rate * shape / (shape + mean), in_ln_shape / shape, in_zero_mass])
    }
}

/// ln p(0) of a negative binomial distribution.
fn ln_zero(mean: f64, shape: f64) -> f64 {
    -shape * (mean / shape).min(f64::MAX).ln_1p()
}

/// Its derivative in ln shape.
fn ln_zero_slope(mean: f64, shape: f64) -> f64 {
    ln_zero(mean, shape) + mean * (shape / (shape + mean))
}

/// The weights of a cell's zeros and of its other counts, and the weighted sum of the counts.
#[derive(Clone, Copy)]
struct Tally {
    zeros: f64,
    positives: f64,
    events: f64,
}

impl Tally {
    fn of(cell: &Cell) -> Self {
        let ([], [positives, events]) = cell.parts();
        Self { zeros: (cell.count - positives).max(0.0), positives, events }
    }

    /// The expected weight of the zeros that the count distribution gave, if its own ln p(0) is `ln_zero`.
    fn counted_zeros(self, zero_mass: f64, ln_zero: f64) -> f64 {
        let own = (1.0 - zero_mass) * ln_zero.exp();
        if zero_mass > 0.0 { self.zeros * own / (zero_mass + own) } else { self.zeros }
    }

    /// The derivatives of Q in a Poisson's rate and in the zero mass. A negative binomial's derivative in the mean is a
    /// multiple of the first.
    fn slopes(self, mean: f64, zero_mass: f64, ln_zero: f64) -> [f64; 2] {
        let chance = (zero_mass + (1.0 - zero_mass) * ln_zero.exp()).max(1e-250);
        [
            log_slope(self.events, mean) - self.positives - self.counted_zeros(zero_mass, ln_zero),
            -ln_zero.exp_m1() * log_slope(self.zeros, chance) - log_slope(self.positives, 1.0 - zero_mass),
        ]
    }

    /// What the zeros add to the derivative of a negative binomial's Q in ln shape.
    fn in_ln_shape(self, mean: f64, shape: f64, zero_mass: f64) -> f64 {
        self.counted_zeros(zero_mass, ln_zero(mean, shape)) * ln_zero_slope(mean, shape)
    }

    /// Moves the mean and the zero mass to their joint maximum. EM on the kind of each zero would crawl there if the
    /// mean is small.
    fn maximize(self, mean: &mut Estimate, zero_mass: &mut Estimate, ln_zero: impl Fn(f64) -> f64) {
        let (count, old) = (self.zeros + self.positives, *zero_mass);
        let best_zero_mass = |mean: f64| {
            let mut best = old;
            if !old.is_ruled_out {
                // An estimate stays above zero, so that the next step does not take it for a given zero.
                best.set((1.0 + self.positives / count / ln_zero(mean).exp_m1()).clamp(LEAST_ZERO_MASS, 1.0));
            }
            best
        };
        if self.events <= 0.0 {
            mean.set(0.0);
        } else if !mean.fixed {
            // The mean lies between its values for when all zeros are counts, and for when none is.
            let range = self.events / count..=self.events / self.positives.min(count);
            let slope = |mean: f64| self.slopes(mean, best_zero_mass(mean).value, ln_zero(mean))[0];
            mean.set(falling_root(mean.value, range, slope));
        }
        *zero_mass = best_zero_mass(mean.value);
    }
}

/// A distribution of counts that can be given more zeros. The first of its sums is of x.
pub trait Counts: Law {
    /// The links of its parameters, and then that of the zero mass.
    const INFLATED_LINKS: &'static [Link];

    /// ln p(0) at these parameters.
    fn ln_zero(parameters: &[f64]) -> f64;
}

impl<const LARGE: bool> Counts for PoissonLaw<LARGE> {
    const INFLATED_LINKS: &'static [Link] = &[Link::Log, Link::Logit];

    fn ln_zero(parameters: &[f64]) -> f64 {
        -parameters[0]
    }
}

impl Counts for NegativeBinomialLaw {
    const INFLATED_LINKS: &'static [Link] = &[Link::Log, Link::Log, Link::Logit];

    fn ln_zero(parameters: &[f64]) -> f64 {
        ln_zero(parameters[0], parameters[1])
    }
}

/// Its sums are the weight of the positive counts, and then their sums under the law `L`.
pub struct Inflated<L> {
    counts: L,
    zero_mass: f64,
    /// ln p(0), from either source.
    ln_zero: f64,
    /// ln(1 - zero mass).
    ln_share: f64,
}

impl<L: Counts> Law for Inflated<L> {
    const SUMS: usize = 1 + L::SUMS;
    const DERIVES: bool = L::DERIVES;

    fn new(parameters: &[f64]) -> Self {
        let (own, zero_mass) = (&parameters[..parameters.len() - 1], parameters[parameters.len() - 1]);
        let ln_share = (-zero_mass).ln_1p();
        let (extra, counted) = (zero_mass.ln(), ln_share + L::ln_zero(own));
        let ln_zero = extra.max(counted) + (-(extra - counted).abs()).exp().ln_1p();
        Self { counts: L::new(own), zero_mass, ln_zero, ln_share }
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        L::derive(x)
    }

    /// It is zero for a count of zero, so it holds for the extra zeros too.
    #[inline(always)]
    fn log_base<S: Simd>(value: Value<S>) -> Option<Vector<S>> {
        L::log_base(value)
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        value.x.eq(0.0).select(self.ln_zero, self.counts.log_density(value) + self.ln_share)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        let positive = value.x.eq(0.0).select(0.0, weight);
        sums[0] += positive;
        self.counts.accumulate(value, positive, &mut sums[1..]);
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        let counts = self.counts.sample_in_lanes(s, rng);
        Vector::draw_uniform(s, rng).lt(self.zero_mass).select(0.0, counts)
    }

    fn mean(&self) -> f64 {
        (1.0 - self.zero_mass) * self.counts.mean()
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        self.counts.tails_in_lanes(x).with_zero_mass(x, self.zero_mass)
    }
}

impl<L: Counts + Response> Response for Inflated<L> {
    const LINKS: &'static [Link] = L::INFLATED_LINKS;
    const IS_DISCRETE: bool = true;

    fn log_range(place: usize) -> (f64, f64) {
        L::log_range(place)
    }

    #[inline(always)]
    fn expand<S: Simd>(place: usize, parameter: Linked<S>) -> Linked<S> {
        if place < L::LINKS.len() { L::expand(place, parameter) } else { parameter }
    }

    #[inline(always)]
    fn log_density_at<S: Simd>(value: Value<S>, parameters: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        let [_, extra, ln_share] = parameters[L::LINKS.len()].derived;
        let counted = L::log_density_at(value, parameters) + ln_share;
        let either = extra.max(counted) + (-(extra - counted).abs()).exp().ln_1p();
        value.x.eq(0.0).select(either, counted)
    }

    /// The slopes that hold if the kind of each zero is known, averaged over its two kinds.
    #[inline(always)]
    fn slope_at<S: Simd>(place: usize, value: Value<S>, parameters: &[Linked<S>; MOST_LINKED]) -> Slope<S> {
        let zero_mass = &parameters[L::LINKS.len()];
        let log_odds = zero_mass.linked - L::log_density_at(value, parameters);
        let odds = value.x.eq(0.0).select(log_odds.min(700.0).exp(), 0.0);
        let counted = (odds + 1.0).recip();
        if place == L::LINKS.len() {
            let information = zero_mass.value * zero_mass.derived[0];
            return Slope { score: odds * counted - zero_mass.value, information };
        }
        let Slope { score, information } = L::slope_at(place, value, parameters);
        Slope { score: score * counted, information: information * counted }
    }

    #[inline(always)]
    fn tails_at<S: Simd>(x: Vector<S>, parameters: [Vector<S>; MOST_LINKED]) -> Option<Tails<Vector<S>>> {
        Some(L::tails_at(x, parameters)?.with_zero_mass(x, parameters[L::LINKS.len()]))
    }
}
