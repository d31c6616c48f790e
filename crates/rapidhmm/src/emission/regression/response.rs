//! What a family provides so that its parameters can depend on covariates.

use super::columns::{ColumnDensity, Predictors};
use crate::emission::{Density, Law, Tails, Value};
use crate::regression::Link;
use crate::simd::{Mask, Simd, Vector};

/// The most parameters that a [`Response`] has.
pub const MOST_LINKED: usize = 3;

/// A [`Law`] whose parameters may differ from lane to lane. Draws, means and tails come from the law itself.
///
/// Mark each method that takes vectors `#[inline(always)]`. A method may work out more than one caller needs, since
/// the compiler drops what goes unused.
pub trait Response: Law + 'static {
    /// The link of each parameter, in the order of [`Law::new`].
    const LINKS: &'static [Link];
    /// Whether the values are whole numbers, so that a fit need not watch for a density that shrinks onto them.
    const IS_DISCRETE: bool = false;
    /// Whether [`probability_at`](Self::probability_at) is in use.
    const HAS_PROBABILITY: bool = false;

    /// The least and the greatest logarithm of a parameter that has a log link.
    fn log_range(_place: usize) -> (f64, f64) {
        (-700.0, 700.0)
    }

    /// The part of that range in which a fit keeps the parameter if it has no covariates.
    fn plain_log_range(place: usize) -> (f64, f64) {
        Self::log_range(place)
    }

    /// Adds to one parameter whatever depends on it alone, such as ln Γ of a shape. For a parameter that has no
    /// covariates, this is done once for many rows.
    #[inline(always)]
    fn expand<S: Simd>(_place: usize, parameter: Linked<S>) -> Linked<S> {
        parameter
    }

    /// The log-density, less [`Law::log_base`]. NaN and `f64::MIN` count as -∞.
    fn log_density_at<S: Simd>(value: Value<S>, parameters: &[Linked<S>; MOST_LINKED]) -> Vector<S>;

    /// The probability itself, if that is cheaper than its logarithm.
    #[inline(always)]
    fn probability_at<S: Simd>(value: Value<S>, parameters: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        Self::log_density_at(value, parameters).exp()
    }

    /// The derivatives of the log-density in one parameter, on the scale of its link.
    fn slope_at<S: Simd>(place: usize, value: Value<S>, parameters: &[Linked<S>; MOST_LINKED]) -> Slope<S>;

    /// [`Law::tails_in_lanes`], with the parameters on their own scales. Without it, each lane gets a law of its own,
    /// which takes about sixteen times as long.
    #[inline(always)]
    fn tails_at<S: Simd>(_x: Vector<S>, _parameters: [Vector<S>; MOST_LINKED]) -> Option<Tails<Vector<S>>> {
        None
    }
}

/// One parameter's value in each lane.
#[derive(Clone, Copy)]
pub struct Linked<S: Simd> {
    /// On the scale of the link. Where that would be infinite, it is the nearest finite number.
    pub linked: Vector<S>,
    /// On its own scale.
    pub value: Vector<S>,
    /// What [`Response::expand`] made of it. For a probability p, they begin as 1 - p, ln p and ln(1 - p).
    pub derived: [Vector<S>; 3],
}

impl<S: Simd> Linked<S> {
    #[inline(always)]
    pub(in crate::emission) fn new(link: Link, linked: Vector<S>) -> Self {
        let (value, derived) = match link {
            Link::Identity => (linked, [linked; 3]),
            Link::Log | Link::Softmax => (linked.exp(), [linked; 3]),
            Link::Logit => {
                let (odds, is_likely) = ((-linked.abs()).exp(), linked.gt(0.0));
                let (greater, ln_sum) = ((odds + 1.0).recip(), odds.ln_1p());
                let (lesser, logs) =
                    (odds * greater, [linked.min(0.0) - ln_sum, (-linked).min(0.0) - ln_sum]);
                (is_likely.select(greater, lesser), [is_likely.select(lesser, greater), logs[0], logs[1]])
            }
        };
        Self { linked, value, derived }
    }

    /// For a shape a, derives ln Γ(a) - a ln a + a and its first two derivatives.
    #[inline(always)]
    pub fn with_ln_gamma_rests(self) -> Self {
        let (first, second) = self.value.digamma_rests();
        Self { derived: [self.value.ln_gamma_rest(self.linked), first, second], ..self }
    }

    /// For the probability of an event, the slope where it `happened` and where it did not.
    #[inline(always)]
    pub fn slope_of_event(self, happened: Mask<S>) -> Slope<S> {
        Slope {
            score: happened.select(self.derived[0], -self.value),
            information: self.value * self.derived[0],
        }
    }
}

/// The derivatives of a log-density in one linked parameter.
#[derive(Clone, Copy)]
pub struct Slope<S: Simd> {
    /// The first derivative, which has to be exact.
    pub score: Vector<S>,
    /// Minus the second derivative, its expectation, or any like number that is never negative. It sets only the
    /// length of the Newton step.
    pub information: Vector<S>,
}

/// How a family's parameters can depend on covariates. See [`Family::responder`](crate::Family::responder).
#[derive(Clone, Copy, Debug)]
pub struct Responder {
    pub(super) links: &'static [Link],
    pub(super) log_range: fn(usize) -> (f64, f64),
    /// None for a multinomial logit.
    pub(super) density: Option<fn(Predictors) -> Box<dyn Density>>,
}

impl Responder {
    /// For a family whose only parameter is each state's probabilities of its symbols or its columns.
    pub(in crate::emission) const SOFTMAX: Self =
        Self { links: &[Link::Softmax], log_range: |_| (f64::MIN, f64::MAX), density: None };

    /// For a family whose columns are independent, and each follow this law.
    pub fn of<R: Response>() -> Self {
        const { assert!(R::LINKS.len() <= MOST_LINKED) };
        let density = |predictors| Box::new(ColumnDensity::<R>::new(predictors)) as Box<dyn Density>;
        Self { links: R::LINKS, log_range: R::plain_log_range, density: Some(density) }
    }
}
