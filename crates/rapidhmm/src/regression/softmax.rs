//! The multinomial logit: the moves out of a state, the first states, or the symbols of a state.

use std::ops::Range;

use crate::simd::{Row, Scratch, Vector};
use crate::vectorized;

/// Turns the predictors of each step into log-probabilities that sum to one over each set of units.
pub(crate) fn normalize(sets: &[Range<usize>], table: &mut [Row]) {
    let units = sets.last().map_or(1, |set| set.end);
    vectorized!(s => for step in table.chunks_exact_mut(units) {
        for set in sets {
            let logits = &mut step[set.clone()];
            let (mut largest, mut total) = (Vector::splat(s, f64::MIN), Vector::splat(s, 0.0));
            for logit in &mut *logits {
                let value = logit.load(s);
                *logit = value.is_nan().select(0.0, value.max(-f64::MAX / 2.0).min(f64::MAX / 2.0)).row();
                largest = largest.max(logit.load(s));
            }
            for logit in &*logits {
                total += (logit.load(s) - largest).exp();
            }
            let log_total = total.ln();
            for logit in logits {
                *logit = (logit.load(s) - largest - log_total).row();
            }
        }
    });
}

/// The scores and the weights that [`Sums::add`](super::Sums::add) takes, given how often each unit was chosen in each
/// step and its log-probability there.
///
/// With n choices in a set, a unit's score is count - np and its information np(1 - p). Twice these informations
/// bound the set's whole Hessian, and equal it if there are two units, so no sum over pairs of units is needed.
pub(crate) fn scores(sets: &[Range<usize>], counts: &[Row], mut logs: Scratch) -> (Scratch, Scratch) {
    let units = sets.last().map_or(1, |set| set.end);
    let mut weights = Scratch::new(logs.len() / units * (units + sets.len()));
    let steps = logs.chunks_exact_mut(units).zip(weights.chunks_exact_mut(units + sets.len()));
    vectorized!(s => for ((scores, weights), counts) in steps.zip(counts.chunks_exact(units)) {
        for (group, set) in sets.iter().enumerate() {
            let mut choices = Vector::splat(s, 0.0);
            for count in &counts[set.clone()] {
                choices += count.load(s);
            }
            weights[units + group] = choices.row();
            for unit in set.clone() {
                let probability = scores[unit].load(s).exp();
                let expected = choices * probability;
                scores[unit] = (counts[unit].load(s) - expected).row();
                weights[unit] = (expected - expected * probability).row();
            }
        }
    });
    (logs, weights)
}
