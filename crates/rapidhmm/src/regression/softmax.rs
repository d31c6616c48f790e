//! The multinomial logit: the moves out of a state, the first states, or the symbols of a state.

use std::ops::Range;

use crate::simd::{Row, Scratch, Simd, Vector};
use crate::vectorized;

fn units(sets: &[Range<usize>]) -> usize {
    sets.last().map_or(1, |set| set.end)
}

/// Predictors whose sizes sum to less than this can be exponentiated as they are.
const MODERATE: f64 = 600.0;

/// Subtracts the largest of a set's predictors from them all. A missing one counts as zero.
#[inline(always)]
fn level<S: Simd>(s: S, logits: &mut [Row]) {
    let mut largest = Vector::splat(s, f64::MIN);
    for logit in &mut *logits {
        let value = logit.load(s);
        *logit = value.is_nan().select(0.0, value.max(-f64::MAX / 2.0).min(f64::MAX / 2.0)).row();
        largest = largest.max(logit.load(s));
    }
    for logit in logits {
        *logit = (logit.load(s) - largest).row();
    }
}

/// The exponential, which is free for a reference unit's predictor of zero.
#[inline(always)]
fn power<S: Simd>(logit: Vector<S>) -> Vector<S> {
    if logit.eq(0.0).all() { Vector::splat(logit.simd(), 1.0) } else { logit.exp_in_range() }
}

/// Turns the predictors of each step into log-probabilities that sum to one over each set of units.
pub(crate) fn normalize(sets: &[Range<usize>], table: &mut [Row]) {
    let mut totals = Scratch::new(table.len() / units(sets) * sets.len());
    vectorized!(s => {
        for (step, totals) in table.chunks_exact_mut(units(sets)).zip(totals.chunks_exact_mut(sets.len())) {
            for (set, total) in sets.iter().zip(totals) {
                let (logits, mut sum) = (&mut step[set.clone()], Vector::splat(s, 0.0));
                level(s, logits);
                for logit in logits {
                    sum += logit.load(s).exp();
                }
                *total = sum.row();
            }
        }
        for total in &mut *totals {
            *total = total.load(s).ln().row();
        }
        for (step, totals) in table.chunks_exact_mut(units(sets)).zip(totals.chunks_exact(sets.len())) {
            for (set, total) in sets.iter().zip(totals) {
                for logit in &mut step[set.clone()] {
                    *logit = (logit.load(s) - total.load(s)).row();
                }
            }
        }
    });
}

/// Turns them into the probabilities themselves, which is cheaper. Each is raised to at least `floor`.
pub(crate) fn probabilities(sets: &[Range<usize>], floor: f64, table: &mut [Row]) {
    vectorized!(s => for step in table.chunks_exact_mut(units(sets)) {
        for set in sets {
            let (own, mut size, mut total) = (&mut step[set.clone()], Vector::splat(s, 0.0), Vector::splat(s, 0.0));
            for logit in &*own {
                size += logit.load(s).abs();
            }
            if !size.lt(MODERATE).all() {
                level(s, own);
                for logit in &mut *own {
                    *logit = logit.load(s).exp_argument().row();
                }
            }
            for value in &mut *own {
                let power = power(value.load(s));
                (*value, total) = (power.row(), total + power);
            }
            let share = total.recip();
            for power in own {
                *power = (power.load(s) * share).max(floor).row();
            }
        }
    });
}

#[inline(always)]
fn sum<S: Simd>(s: S, rows: &[Row]) -> Vector<S> {
    let mut sum = Vector::splat(s, 0.0);
    for row in rows {
        sum += row.load(s);
    }
    sum
}

/// The scores and the weights that [`Sums::add`](super::Sums::add) takes, given how often each unit was chosen in each
/// step and its predictor there.
///
/// With n choices in a set, a unit's score is count - np and its information np(1 - p). Twice these informations
/// bound the set's whole Hessian, and equal it if there are two units, so no sum over pairs of units is needed.
pub(crate) fn scores(sets: &[Range<usize>], counts: &[Row], predictors: Scratch) -> (Scratch, Scratch) {
    let (units, mut scores) = (units(sets), predictors);
    probabilities(sets, 0.0, &mut scores);
    let mut weights = Scratch::new(scores.len() / units * (units + sets.len()));
    let steps = scores.chunks_exact_mut(units).zip(weights.chunks_exact_mut(units + sets.len()));
    vectorized!(s => for ((scores, weights), counts) in steps.zip(counts.chunks_exact(units)) {
        for (group, set) in sets.iter().enumerate() {
            let choices = sum(s, &counts[set.clone()]);
            weights[units + group] = choices.row();
            for unit in set.clone() {
                let (probability, expected) = (scores[unit].load(s), choices * scores[unit].load(s));
                scores[unit] = (counts[unit].load(s) - expected).row();
                weights[unit] = (expected - expected * probability).row();
            }
        }
    });
    (scores, weights)
}
