//! Successes in a known number of trials.

use serde::{Deserialize, Serialize};

use super::regression::Parts;
use super::{Density, Family, Law, Linked, MOST_LINKED, Responder, Response, Slope, Tails, Value};
use crate::regression::Link;
use crate::simd::{Mask, Row, Simd, Vector};
use crate::{Axis, Domain, Error, Frames, Parameter, Parameters, Result, Rng, Support, vectorized};

/// Counts of successes, each of which has this `probability`, for each state and column.
///
/// ```
/// use rapidhmm::Emission;
/// use rapidhmm::emission::{Binomial, Trials};
///
/// let methylated = Binomial { trials: Trials::Column("depth".into()) };
/// let reads = Emission::new(methylated, 2, 1)?.with("probability", &[0.25, 0.75])?;
/// assert_eq!(reads.density()?.mean(1, 0, &[20.0]), 15.0);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Binomial {
    /// The number of trials in each row.
    pub trials: Trials,
}

/// The number of trials behind a count.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "trials must be a whole number that is not negative, or the name of a column")]
pub enum Trials {
    /// The same in every row.
    Each(u64),
    /// The value of this column, which is the family's first covariate.
    Column(String),
}

impl Trials {
    /// The first of a row's inputs that does not fit, with what it should be. `width` of them are counts.
    pub(crate) fn misfit(&self, inputs: &[f64], width: usize) -> Option<(usize, String)> {
        let trials = self.given(|place| inputs[width + place]);
        if !Support::Count.admits(trials) {
            return Some((width, "a number of trials (a whole number that is not negative)".into()));
        }
        let column = inputs[..width].iter().position(|&count| count > trials)?;
        Some((column, format!("a count of successes in the row's {trials} trial(s)")))
    }

    pub(super) fn given(&self, covariate: impl Fn(usize) -> f64) -> f64 {
        match *self {
            Self::Each(trials) => trials as f64,
            Self::Column(_) => covariate(0),
        }
    }

    #[inline(always)]
    pub(super) fn in_lanes<S: Simd>(&self, s: S, covariates: &[Row]) -> Vector<S> {
        match *self {
            Self::Each(trials) => Vector::splat(s, trials as f64),
            Self::Column(_) => covariates[0].load(s),
        }
    }

    /// Whether no row of a tile has a [misfit](Trials::misfit).
    pub(super) fn admit(&self, frames: &Frames, width: usize) -> bool {
        vectorized!(s => {
            let mut misfits = Mask::splat(s, false);
            for step in frames.steps() {
                let trials = self.in_lanes(s, &step[width..]);
                misfits = misfits | trials.lt(0.0) | !trials.round().eq(trials);
                for count in &step[..width] {
                    misfits = misfits | count.load(s).gt(trials);
                }
            }
            !misfits.any()
        })
    }
}

impl Binomial {
    /// The probability is fitted as a regression with an intercept alone, whose step is then exact.
    fn parts(&self) -> Parts {
        Parts::of_binomial(Responder::of::<BinomialLaw>(), self.trials.clone())
    }
}

impl Family for Binomial {
    fn name(&self) -> &'static str {
        "binomial"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn support(&self) -> Support {
        Support::Count
    }

    fn covariates(&self) -> &[String] {
        if let Trials::Column(name) = &self.trials { std::slice::from_ref(name) } else { &[] }
    }

    fn trials(&self) -> Option<&Trials> {
        Some(&self.trials)
    }

    fn responder(&self) -> Option<Responder> {
        Some(Responder::of::<BinomialLaw>())
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        Ok(vec![Parameter::new(
            "probability",
            Domain::Probability,
            &[Axis::State(states), Axis::Column(width)],
        )?])
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        let density = self.parts().density(self, parameters)?;
        density.ok_or_else(|| Error::Input("the binomial family has no density".into()))
    }

    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        self.parts().maximize(parameters, statistics);
    }

    fn gradient(&self, parameters: &Parameters, statistics: &[f64]) -> Option<Vec<f64>> {
        Some(self.parts().gradient(parameters, statistics))
    }

    fn guess(&self, parameters: &mut Parameters, inputs: &[f64], weights: &[f64], _: &mut Rng) -> Result<()> {
        // The step cannot leave a probability of 0 or 1, where an earlier guess may have ended.
        let probability = &mut parameters.list_mut()[0];
        let original = probability.clone();
        if !original.fixed {
            probability.values_mut().fill(0.5);
            probability.conform_to(&original);
        }
        super::fit_weighted(self, parameters, inputs, weights, 1)
    }
}

/// Its parameters are the probability and the trials. It keeps no sums, since it is always fitted as a [`Response`].
struct BinomialLaw {
    probability: f64,
    trials: f64,
}

impl Law for BinomialLaw {
    const SUMS: usize = 0;
    const DERIVES: bool = true;

    fn new(parameters: &[f64]) -> Self {
        Self { probability: parameters[0], trials: parameters[1] }
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        [x.max(1.0).ln(); 2]
    }

    #[inline(always)]
    fn log_base<S: Simd>(value: Value<S>) -> Option<Vector<S>> {
        Some(-value.x.ln_factorial_rest(value.derived[0]))
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        let linked = |link: Link, x: f64| {
            Linked::new(link, Vector::splat(value.x.simd(), link.of(x).clamp(f64::MIN, f64::MAX)))
        };
        let trials = linked(Link::Identity, self.trials);
        Self::log_density_at(value, &[linked(Link::Logit, self.probability), trials, trials])
    }

    fn accumulate<S: Simd>(&self, _: Value<S>, _: Vector<S>, _: &mut [Vector<S>]) {}

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        Vector::splat(s, self.trials).draw_binomial(self.probability, rng)
    }

    fn mean(&self) -> f64 {
        self.trials * self.probability
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        let s = x.simd();
        tails(x, Vector::splat(s, self.probability), Vector::splat(s, self.trials))
    }
}

impl Response for BinomialLaw {
    const LINKS: &'static [Link] = &[Link::Logit];
    const IS_DISCRETE: bool = true;

    /// By the deviance of the successes and of the failures, in which nothing cancels.
    #[inline(always)]
    fn log_density_at<S: Simd>(value: Value<S>, [chance, trials, _]: &[Linked<S>; MOST_LINKED]) -> Vector<S> {
        let (Value { x, derived: [ln, _] }, [rest, ln_chance, ln_rest]) = (value, chance.derived);
        let (trials, failures) = (trials.value.max(x), (trials.value - x).max(0.0));
        let (ln_trials, ln_failures) = (trials.max(1.0).ln(), failures.max(1.0).ln());
        let of_successes = x.deviance(trials * chance.value, ln - ln_trials - ln_chance);
        let of_failures = failures.deviance(trials * rest, ln_failures - ln_trials - ln_rest);
        trials.ln_factorial_rest(ln_trials)
            - failures.ln_factorial_rest(ln_failures)
            - of_successes
            - of_failures
    }

    #[inline(always)]
    fn slope_at<S: Simd>(
        _: usize,
        value: Value<S>,
        [chance, trials, _]: &[Linked<S>; MOST_LINKED],
    ) -> Slope<S> {
        let (failures, rest) = (trials.value - value.x, chance.derived[0]);
        Slope {
            score: value.x * rest - failures * chance.value,
            information: trials.value * chance.value * rest,
        }
    }

    #[inline(always)]
    fn tails_at<S: Simd>(
        x: Vector<S>,
        [probability, trials, _]: [Vector<S>; MOST_LINKED],
    ) -> Option<Tails<Vector<S>>> {
        Some(tails(x, probability, trials))
    }
}

#[inline(always)]
fn tails<S: Simd>(x: Vector<S>, probability: Vector<S>, trials: Vector<S>) -> Tails<Vector<S>> {
    x.count_tails(
        trials,
        #[inline(always)]
        |k| (-probability + 1.0).beta_tails(probability, (trials - k + 1.0).max(1.0), k),
    )
}
