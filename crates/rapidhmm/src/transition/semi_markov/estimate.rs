//! The M-step of the durations.
//!
//! A stay that ended counts by its probability, and one that was cut off by that of lasting so long. No step lowers
//! the sum of their logarithms, so none lowers the likelihood.

use super::Durations;
use crate::error::require;
use crate::inference::semi_markov::DurationLaw;
use crate::transition::log_slopes;
use crate::{Parameter, Result};

/// For each state and age, the expected number of stays that ended there and of those that were cut off there.
type Stays = [Vec<[f64; 2]>];

/// The step of a difference, in the logarithm of a parameter.
const DIFFERENCE: f64 = 2e-4;
/// The longest Newton step, in the logarithm of a parameter. After one below `SHORT_STEP`, no other follows.
const LONGEST_STEP: f64 = 2.0;
const SHORT_STEP: f64 = 0.05;
const MOST_STEPS: usize = 6;
const MOST_HALVINGS: usize = 6;
/// What a fit may make of a mean, and of a shape. At the top, the latter gives a Poisson count.
const RANGES: [(f64, f64); 2] = [(1e-12, 1e12), (1e-6, 1e9)];
/// The share of a first guess at free probabilities that is spread evenly over the lengths.
const BLUR: f64 = 0.2;

pub(super) fn maximize(family: Durations, parameters: &mut [Parameter], stays: &Stays) -> Result<()> {
    if let Durations::Categorical { .. } = family {
        let counts = completed_counts(family, parameters, stays);
        parameters[0].set_in_proportion(&parameters[0].with_prior(&counts, false));
        return Ok(());
    }
    require!(parameters.iter().all(|one| one.prior().is_none()), "only categorical durations take a prior");
    // The mean and the shape of a negative binomial are orthogonal, so little is lost by taking them in turn.
    for place in 0..parameters.len() {
        let together = if parameters[place].is_tied() { stays.len() } else { 1 };
        for first in (0..stays.len()).step_by(together) {
            let (states, value) = (first..first + together, parameters[place].values()[first]);
            if !parameters[place].is_held(first) && value > 0.0 {
                let objective = |value: f64| {
                    states
                        .clone()
                        .map(|state| objective_at(parameters, state, place, value, &stays[state]))
                        .sum()
                };
                let value = climb(value, RANGES[place], objective);
                parameters[place].values_mut()[states].fill(value);
            }
        }
    }
    Ok(())
}

/// Newton steps in the logarithm of a positive value, none of which lowers the objective.
fn climb(mut value: f64, (least, most): (f64, f64), objective: impl Fn(f64) -> f64) -> f64 {
    let mut height = objective(value);
    for _ in 0..MOST_STEPS {
        let [ahead, behind] = [DIFFERENCE, -DIFFERENCE].map(|step| objective(value * step.exp()) - height);
        let (slope, bend) = ((ahead - behind) / (2.0 * DIFFERENCE), (ahead + behind) / DIFFERENCE.powi(2));
        let step = slope / (-bend).max(slope.abs() / LONGEST_STEP);
        let steps =
            std::iter::successors(Some(step).filter(|step| step.abs() > 1e-10), |step| Some(step / 2.0));
        let mut trials = steps.take(if step.abs() < 1e-5 { 1 } else { MOST_HALVINGS }).map(|step| {
            let trial = (value * step.exp()).clamp(least.min(value), most.max(value));
            (trial, objective(trial))
        });
        let Some(higher) = trials.find(|trial| trial.1 > height) else { break };
        (value, height) = higher;
        if step.abs() < SHORT_STEP {
            break;
        }
    }
    value
}

/// The expected log-probability of one state's stays, with another value for one parameter of its count.
fn objective_at(parameters: &[Parameter], state: usize, place: usize, value: f64, stays: &[[f64; 2]]) -> f64 {
    let at = |own: usize, parameter: &Parameter| if own == place { value } else { parameter.values()[state] };
    let shape = parameters.get(1).map_or(f64::INFINITY, |shape| at(1, shape));
    let table = DurationLaw::count(at(0, &parameters[0]), shape).table(stays.len());
    let term = |age, count: f64, is_censored| {
        if count > 0.0 { count * table.log_probability(age, is_censored) } else { 0.0 }
    };
    stays.iter().enumerate().map(|(age, &[ended, cut])| term(age, ended, false) + term(age, cut, true)).sum()
}

/// The expected number of stays of each length in each state, once those that were cut off have run their course.
fn completed_counts(family: Durations, parameters: &[Parameter], stays: &Stays) -> Vec<f64> {
    let (mut counts, longest) = (Vec::new(), parameters[0].state_len());
    for (state, stays) in stays.iter().enumerate() {
        let (table, mut running) = (family.law(parameters, state).table(longest + 1), 0.0);
        for age in 0..longest {
            let [ended, cut] = stays.get(age).copied().unwrap_or_default();
            running += cut;
            counts.push(ended + running * table.hazard(age));
            running *= table.going_on(age);
        }
    }
    counts
}

/// The gradient of the expected log-probability of the stays, in each value of each parameter.
pub(super) fn gradient(family: Durations, parameters: &[Parameter], stays: &Stays) -> Vec<f64> {
    if let Durations::Categorical { .. } = family {
        return log_slopes(&completed_counts(family, parameters, stays), parameters[0].values());
    }
    let slope = |place: usize, state: usize| {
        let value = parameters[place].values()[state].max(RANGES[0].0);
        let at = |step: f64| objective_at(parameters, state, place, value * (1.0 + step), &stays[state]);
        // The first difference's error is cancelled by that of one twice as wide.
        let difference = |step: f64| (at(step) - at(-step)) / (2.0 * step * value);
        (4.0 * difference(5.0 * DIFFERENCE) - difference(10.0 * DIFFERENCE)) / 3.0
    };
    (0..parameters.len()).flat_map(|place| (0..stays.len()).map(move |state| slope(place, state))).collect()
}

/// Stays that are as near geometric as the family allows, given how often each state was kept and how often left.
pub(super) fn guess(family: Durations, parameters: &mut [Parameter], totals: &[[f64; 2]]) {
    if let Durations::Categorical { longest } = family {
        let weights = totals.iter().flat_map(|[kept, left]| {
            let staying = kept / (kept + left);
            let geometric = move |age: usize| staying.powf(age as f64) * (1.0 - staying);
            (0..longest).map(move |age| (1.0 - BLUR) * geometric(age) + BLUR / longest as f64)
        });
        return parameters[0].set_in_proportion(&Vec::from_iter(weights));
    }
    let [mut kept, mut left] = [0, 1].map(|place| Vec::from_iter(totals.iter().map(|total| total[place])));
    parameters[0].pool(&mut kept);
    parameters[0].pool(&mut left);
    for (state, (kept, left)) in kept.iter().zip(left).enumerate() {
        for (parameter, value) in parameters.iter_mut().zip([(kept / left).clamp(1e-3, RANGES[0].1), 1.0]) {
            if !parameter.is_held(state) && value.is_finite() {
                parameter.values_mut()[state] = value;
            }
        }
    }
}
