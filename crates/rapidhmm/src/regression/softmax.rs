//! The multinomial logit: the moves out of a state, the first states, or the symbols of a state.

use std::ops::Range;

use crate::simd::{Row, Scratch, Simd, Vector, exp_rows};
use crate::vectorized;

fn units(sets: &[Range<usize>]) -> usize {
    sets.last().map_or(1, |set| set.end)
}

/// Subtracts the largest predictor of each set from them all, and returns their exponentials. A missing one counts as zero.
fn exponentiate(sets: &[Range<usize>], table: &mut [Row]) -> Scratch {
    let mut powers = Scratch::new(table.len());
    vectorized!(s => for (step, powers) in table.chunks_exact_mut(units(sets)).zip(powers.chunks_exact_mut(units(sets))) {
        for set in sets {
            let (logits, mut largest) = (&mut step[set.clone()], Vector::splat(s, f64::MIN));
            for logit in &mut *logits {
                let value = logit.load(s);
                *logit = value.is_nan().select(0.0, value.max(-f64::MAX / 2.0).min(f64::MAX / 2.0)).row();
                largest = largest.max(logit.load(s));
            }
            for (logit, power) in logits.iter_mut().zip(&mut powers[set.start..]) {
                *logit = (logit.load(s) - largest).row();
                *power = logit.load(s).exp_argument().row();
            }
        }
    });
    exp_rows(&mut powers);
    powers
}

/// Turns the predictors of each step into log-probabilities that sum to one over each set of units.
pub(crate) fn normalize(sets: &[Range<usize>], table: &mut [Row]) {
    let powers = exponentiate(sets, table);
    let mut totals = Scratch::new(table.len() / units(sets) * sets.len());
    vectorized!(s => {
        for (powers, totals) in powers.chunks_exact(units(sets)).zip(totals.chunks_exact_mut(sets.len())) {
            for (set, total) in sets.iter().zip(totals) {
                *total = sum(s, &powers[set.clone()]).row();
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

/// The probabilities themselves, which are cheaper.
pub(crate) fn probabilities(sets: &[Range<usize>], mut predictors: Scratch) -> Scratch {
    let mut powers = exponentiate(sets, &mut predictors);
    vectorized!(s => for step in powers.chunks_exact_mut(units(sets)) {
        for set in sets {
            let share = sum(s, &step[set.clone()]).recip();
            for power in &mut step[set.clone()] {
                *power = (power.load(s) * share).row();
            }
        }
    });
    powers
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
    let (units, mut scores) = (units(sets), probabilities(sets, predictors));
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
