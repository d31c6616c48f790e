//! Knowing when scaling was not enough.
//!
//! The scaled recursion raises every likelihood, weight and α̂ that is not truly zero to at least [`FLOOR`].
//! So nothing underflows, zeros are exact, and the only error is the mass that was added. The *error bound* of a
//! sequence bounds that mass's share of the result. Where it is too large, the sequence is redone in log space.
//!
//! If no transition weight is below [`LEAST_UNTRACKED_WEIGHT`], it is enough to check that cₜ never gets too small: a
//! frame adds a mass of at most `FLOOR / cₜ`, and later evidence can magnify its share by at most the reciprocal of
//! the smallest weight. Any other chain, including any with a forbidden move, *tracks* its error: a second vector
//! carries the added mass through the same recursion, for as long as it is more than a [`NEGLIGIBLE`] share of some
//! entry of α̂.
//!
//! The floor has a second use. Without it, the probability of a state that the chain has left for good would keep
//! shrinking, and two runs from different guesses would never agree on it at a checkpoint. Viterbi cannot underflow,
//! but raises its scores to the floor at checkpoints for this reason. Raising a score only improves the paths that
//! pass through it, so if the best path found uses no raised score, it is also the true best path.

use crate::simd::{LN_ZERO, Mask, Row, Semiring, Simd, Vector};
use crate::vectorized;

/// The least non-zero factor. A product of three is still a normal number.
pub const FLOOR: f64 = 1e-100;

/// The logarithm of [`FLOOR`].
pub const LN_FLOOR: f64 = -100.0 * std::f64::consts::LN_10;

/// A chain with a weight below this tracks its error.
pub const LEAST_UNTRACKED_WEIGHT: f64 = 1e-30;

/// Where the error is not tracked, a scaling factor below this makes a sequence inexact. With this factor and the
/// least weight, a frame adds a share of 10⁻²⁵ a state.
pub const LEAST_UNTRACKED_SCALE: f64 = 1e-45;

/// The sums that α̂ may drift to between scalings. The least, times the least weight, is still above
/// [`LEAST_UNTRACKED_SCALE`].
pub const UNSCALED_RANGE: (f64, f64) = (1e-14, 1e3);

/// A sequence with a larger error bound than this is redone in log space.
pub const TOLERATED_ERROR: f64 = 1e-13;

/// Bounds what one step adds to an entry before scaling: by raising α̂, a likelihood, and a weight and a sum in
/// each of up to sixteen factors of the transitions.
const ADDED_PER_STEP: f64 = 36.0 * FLOOR;

/// If the error is at most this share of every entry of α̂, it is also at most this share of every later α̂ and of
/// the likelihood, because the recursion is linear with no negative weights. It can then be dropped.
pub const NEGLIGIBLE: f64 = 1e-25;

/// Posteriors below this are mostly the floor's doing, and are reported as zero.
const LEAST_POSTERIOR: f64 = 1e-80;

/// Raises a probability to the floor, unless it is zero.
pub fn raise(probability: f64) -> f64 {
    if probability > 0.0 { probability.max(FLOOR) } else { 0.0 }
}

/// The argument whose [exponential](crate::simd::exp_rows) is a probability raised to the floor, or else zero.
#[inline(always)]
pub fn raised_log<S: Simd>(log: Vector<S>) -> Vector<S> {
    log.gt(f64::NEG_INFINITY).select(log.max(LN_FLOOR), LN_ZERO)
}

/// A posterior probability as it is reported.
#[inline(always)]
pub fn posterior<R: Semiring, S: Simd>(value: Vector<S>) -> Vector<S> {
    let probability = R::probability(value);
    probability.ge(LEAST_POSTERIOR).select(probability.min(1.0), 0.0)
}

/// Turns the prediction into α̂, scaled and raised to the floor, and bₜ into bₜ / cₜ. Returns whether the error that
/// this step adds may be more than a negligible share of some entry.
///
/// A chain that tracks its error does this at every step, since the floor has to stand at the same height in every
/// run. Otherwise two runs would never agree at a checkpoint.
#[inline(always)]
pub fn scale_and_raise<S: Simd>(inverse: Vector<S>, filtered: &mut [Row], likelihoods: &mut [Row]) -> bool {
    let s = inverse.simd();
    let (safe, mut is_near) = (inverse.max(1.0) * (ADDED_PER_STEP / NEGLIGIBLE), Mask::splat(s, false));
    for (filtered, likelihood) in filtered.iter_mut().zip(likelihoods) {
        // A state that cannot be reached gets no evidence, or its β̂ would overflow.
        let evidence = filtered.load(s).gt(0.0).select(likelihood.load(s) * inverse, 0.0);
        let (joint, is_possible) = (filtered.load(s) * evidence, evidence.gt(0.0));
        (*filtered, *likelihood) = (is_possible.select(joint.max(FLOOR), 0.0).row(), evidence.row());
        is_near = is_near | is_possible & joint.lt(safe);
    }
    is_near.any()
}

/// After [`scale_and_raise`], turns the error of the prediction into that of α̂. Returns its sum over the rows.
#[inline(always)]
pub fn carry_error<S: Simd>(
    inverse: Vector<S>,
    filtered: &[Row],
    evidence: &[Row],
    predicted_error: &[Row],
    filtered_error: &mut [Row],
) -> Vector<S> {
    let s = inverse.simd();
    let (added, mut total) = (inverse * ADDED_PER_STEP, Vector::splat(s, 0.0));
    for (j, out) in filtered_error.iter_mut().enumerate() {
        let error = predicted_error[j].load(s).mul_add(evidence[j].load(s), added).min(filtered[j].load(s));
        *out = error.row();
        total += error;
    }
    total
}

/// Sets the error to zero and returns true, if it is a negligible share of every entry of α̂.
pub fn drop_if_negligible(errors: &mut [Row], filtered: &[Row]) -> bool {
    let is_negligible = vectorized!(s => {
        errors.iter().zip(filtered).all(#[inline(always)] |(error, entry)| error.load(s).le(entry.load(s) * NEGLIGIBLE).all())
    });
    if is_negligible {
        errors.fill(Row::default());
    }
    is_negligible
}
