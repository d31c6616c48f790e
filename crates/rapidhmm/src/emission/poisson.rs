//! Counts of events that happen independently.

use super::univariate::LawGrid;
use super::{
    Cell, Density, Law, Linked, MOST_LINKED, Responder, Response, Slope, Tails, Univariate, Value,
    ln_or_least, log_slope, log_term,
};
use crate::regression::Link;
use crate::simd::{Simd, Vector};
use crate::{Domain, Parameters, Rng, Support};

/// Up to this expected count, x ln λ - λ - ln x! keeps eleven digits in spite of its cancellation.
pub(super) const MODERATE: f64 = 1e4;

/// Counts with p(x) = λˣ e^(-λ) / x!. The parameter `rate` is λ, for each state and column.
///
/// ```
/// use rapidhmm::{Emission, emission::Poisson};
///
/// let calls = Emission::new(Poisson, 2, 1)?.with("rate", &[0.5, 12.0])?;
/// assert_eq!(calls.density()?.mean(1, 0, &[]), 12.0);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Poisson;

impl Univariate for Poisson {
    const NAME: &'static str = "poisson";
    const SUPPORT: Support = Support::Count;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] = &[("rate", Domain::NonNegative, 1.0)];
    const TAKES_PRIORS: bool = true;

    type Law = PoissonLaw<false>;

    fn response() -> Option<Responder> {
        Some(Responder::of::<PoissonLaw<true>>())
    }

    fn update(cell: &mut Cell) {
        let count = cell.count;
        let ([rate], [events]) = cell.parts_mut();
        rate.set_average(*events, count);
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let ([rate], [events]) = cell.parts();
        Some(vec![log_slope(events, rate.value) - cell.count])
    }

    fn log_prior_of(cell: &Cell) -> f64 {
        let ([rate], []) = cell.parts();
        log_term(rate.prior_total, rate.value) - rate.prior_weight * rate.value
    }

    fn table(parameters: &Parameters) -> Box<dyn Density> {
        if parameters["rate"].iter().all(|&rate| rate <= MODERATE) {
            Box::new(LawGrid::<PoissonLaw<false>>::of(parameters))
        } else {
            Box::new(LawGrid::<PoissonLaw<true>>::of(parameters))
        }
    }
}

/// A Poisson distribution. The `LARGE` form is slower, and exact at any rate.
pub struct PoissonLaw<const LARGE: bool> {
    rate: f64,
    ln_rate: f64,
}

impl<const LARGE: bool> Law for PoissonLaw<LARGE> {
    const SUMS: usize = 1;
    const DERIVES: bool = LARGE;
    const LIGHT: bool = !LARGE;

    fn new(parameters: &[f64]) -> Self {
        Self { rate: parameters[0], ln_rate: ln_or_least(parameters[0]) }
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        [x.max(1.0).ln(); 2]
    }

    #[inline(always)]
    fn log_base<S: Simd>(Value { x, derived: [ln, _] }: Value<S>) -> Option<Vector<S>> {
        Some(if LARGE { -x.ln_factorial_rest(ln) } else { -x.ln_factorial() })
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, Value { x, derived: [ln, _] }: Value<S>) -> Vector<S> {
        if LARGE {
            -x.deviance(Vector::splat(x.simd(), self.rate), ln - self.ln_rate)
        } else {
            x.mul_add(self.ln_rate, -self.rate)
        }
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        sums[0] = weight.mul_add(value.x, sums[0]);
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        Vector::splat(s, self.rate).draw_poisson(rng)
    }

    fn mean(&self) -> f64 {
        self.rate
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        let s = x.simd();
        tails(x, Vector::splat(s, self.rate))
    }
}

impl Response for PoissonLaw<true> {
    const LINKS: &'static [Link] = &[Link::Log];
    const IS_DISCRETE: bool = true;

    #[inline(always)]
    fn log_density_at<S: Simd>(value: Value<S>, [rate, ..]: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        let (x, ln_ratio) = (value.x, value.derived[0] - rate.linked);
        if x.le(MODERATE).all() {
            x - x.mul_add(ln_ratio, rate.value)
        } else {
            -x.deviance(rate.value, ln_ratio)
        }
    }

    #[inline(always)]
    fn slope_at<S: Simd>(_: usize, value: Value<S>, [rate, ..]: &[Linked<S>; MOST_LINKED]) -> Slope<S> {
        Slope { score: value.x - rate.value, information: rate.value }
    }

    #[inline(always)]
    fn tails_at<S: Simd>(x: Vector<S>, [rate, _, _]: [Vector<S>; MOST_LINKED]) -> Option<Tails<Vector<S>>> {
        Some(tails(x, rate))
    }
}

#[inline(always)]
fn tails<S: Simd>(x: Vector<S>, rate: Vector<S>) -> Tails<Vector<S>> {
    x.count_tails(
        f64::MAX,
        #[inline(always)]
        |k| rate.gamma_tails(k).mirrored(),
    )
}
