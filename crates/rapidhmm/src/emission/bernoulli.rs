//! Outcomes that are 0 or 1.

use super::{
    Cell, Law, Linked, MOST_LINKED, Responder, Response, Slope, Tails, Univariate, Value, log_slope, log_term,
};
use crate::regression::Link;
use crate::simd::{Simd, Vector};
use crate::{Domain, Rng, Support};

/// Columns of 0 and 1. The parameter `probability` is that of a 1, for each state and column.
///
/// ```
/// use rapidhmm::{Emission, emission::Bernoulli};
///
/// let correct = Emission::new(Bernoulli, 2, 1)?.with("probability", &[0.5, 0.9])?;
/// assert_eq!(correct.density()?.mean(1, 0, &[]), 0.9);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Bernoulli;

impl Univariate for Bernoulli {
    const NAME: &'static str = "bernoulli";
    const SUPPORT: Support = Support::Binary;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] = &[("probability", Domain::Probability, 0.5)];
    const TAKES_PRIORS: bool = true;

    type Law = BernoulliLaw;

    fn response() -> Option<Responder> {
        Some(Responder::of::<BernoulliLaw>())
    }

    fn update(cell: &mut Cell) {
        let ([probability], &mut [ones, zeros]) = cell.parts_mut();
        probability.set_average(ones, ones + zeros);
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ([p], [ones, zeros]) = cell.parts();
        Some(vec![log_slope(ones, p.value) - log_slope(zeros, 1.0 - p.value)])
    }

    fn log_prior_of(cell: &Cell) -> f64 {
        let ([p], []) = cell.parts();
        log_term(p.prior_total, p.value) + log_term(p.prior_weight - p.prior_total, 1.0 - p.value)
    }
}

/// Its sums are the weights of the ones and of the zeros.
pub struct BernoulliLaw {
    probability: f64,
    ln_one: f64,
    ln_zero: f64,
}

impl Law for BernoulliLaw {
    const SUMS: usize = 2;
    const LIGHT: bool = true;

    fn new(parameters: &[f64]) -> Self {
        let probability = parameters[0];
        Self { probability, ln_one: probability.ln(), ln_zero: (-probability).ln_1p() }
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        value.x.eq(0.0).select(self.ln_zero, self.ln_one)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        sums[0] = weight.mul_add(value.x, sums[0]);
        sums[1] = weight.mul_add(-value.x + 1.0, sums[1]);
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        Vector::draw_uniform(s, rng).lt(self.probability).select(1.0, 0.0)
    }

    fn mean(&self) -> f64 {
        self.probability
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        let s = x.simd();
        tails(x, Vector::splat(s, self.probability))
    }
}

impl Response for BernoulliLaw {
    const LINKS: &'static [Link] = &[Link::Logit];
    const IS_DISCRETE: bool = true;
    const HAS_PROBABILITY: bool = true;

    #[inline(always)]
    fn log_density_at<S: Simd>(value: Value<S>, [one, ..]: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        let [_, ln_one, ln_zero] = one.derived;
        value.x.eq(0.0).select(ln_zero, ln_one)
    }

    #[inline(always)]
    fn probability_at<S: Simd>(value: Value<S>, [one, ..]: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        value.x.eq(0.0).select(one.derived[0], one.value)
    }

    #[inline(always)]
    fn slope_at<S: Simd>(_: usize, value: Value<S>, [one, ..]: &[Linked<S>; MOST_LINKED]) -> Slope<S> {
        one.slope_of_event(!value.x.eq(0.0))
    }

    #[inline(always)]
    fn tails_at<S: Simd>(
        x: Vector<S>,
        [probability, _, _]: [Vector<S>; MOST_LINKED],
    ) -> Option<Tails<Vector<S>>> {
        Some(tails(x, probability))
    }
}

#[inline(always)]
fn tails<S: Simd>(x: Vector<S>, probability: Vector<S>) -> Tails<Vector<S>> {
    x.count_tails(
        1.0,
        #[inline(always)]
        |_| Tails { below: -probability + 1.0, above: probability },
    )
}
