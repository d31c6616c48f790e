//! Knowing when scaling was not enough.
//!
//! The scaled recursion raises every likelihood, weight and α̂ that is not truly zero to at least [`FLOOR`].
//! So nothing underflows, zeros are exact, and the only error is the mass that was added. The *error bound* of a
//! sequence bounds that mass's share of the result. Where it is too large, the sequence is redone in log space.
//!
//! Where every move is likely, a frame's added mass is at most `FLOOR / cₜ`, and later evidence can favour it
//! by no more than one over the least weight, so it is enough to watch cₜ. Any other chain *tracks* its error: a
//! second vector carries the added mass through the same recursion.
//!
//! The floor also lets a chain forget a state that it has left for good. Best paths have one for that reason
//! alone, at the checkpoints. Raising a score can only attract the path, so one that avoids the floor is the best.

use crate::simd::{LN_ZERO, Semiring, Simd, Vector};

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
pub const ADDED_PER_STEP: f64 = 36.0 * FLOOR;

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
