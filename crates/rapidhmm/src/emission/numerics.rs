//! Small numerical steps that several families share.

use std::ops::RangeInclusive;

use crate::simd::{Simd, Vector};

/// ln p, with the least finite number for ln 0: a count of zero times it is zero, and any other count
/// gives a sum that [`settled`] turns into -∞.
pub(super) fn ln_or_least(p: f64) -> f64 {
    p.ln().max(f64::MIN)
}

/// A finished log-density: -∞ where it overflowed, or took a term from [`ln_or_least`] of zero.
#[inline(always)]
pub(super) fn settled<S: Simd>(log_density: Vector<S>) -> Vector<S> {
    log_density.gt(f64::MIN).select(log_density, f64::NEG_INFINITY)
}

/// count · ln p, leaving out a p of zero.
pub(super) fn log_term(count: f64, p: f64) -> f64 {
    if p > 0.0 { count * p.ln() } else { 0.0 }
}

/// The derivative of count · ln p, which is zero where the count is.
pub(super) fn log_slope(count: f64, p: f64) -> f64 {
    if count > 0.0 { count / p } else { 0.0 }
}

/// What a fit may make of a shape or a concentration. At the top, the spread is 10⁻¹⁰ of the mean.
pub(super) const SHARPNESS: RangeInclusive<f64> = 1e-10..=1e20;

/// Newton's step for a positive value, given the derivatives in its logarithm. It changes the value by a
/// factor of e at most, and never takes it further out of `range`.
pub(super) fn newton_step(value: f64, slope: f64, curvature: f64, range: RangeInclusive<f64>) -> f64 {
    let step = slope / slope.abs().max(-curvature).max(f64::MIN_POSITIVE);
    (value * step.exp()).clamp(range.start().min(value), range.end().max(value))
}

/// Where a function of a positive number turns from positive to negative, or the end of `range` if it
/// does so beyond that. The search starts from `near`.
pub(super) fn falling_root(
    near: f64,
    range: RangeInclusive<f64>,
    mut function: impl FnMut(f64) -> f64,
) -> f64 {
    let mut at = |x: f64| {
        let x = x.clamp(*range.start(), *range.end());
        (x, function(x))
    };
    let (mut old, mut stride) = (at(near), 1.25_f64);
    let mut new = old;
    while new.1 != 0.0 && (new.1 > 0.0) == (old.1 > 0.0) {
        (old, new) = (new, at(if new.1 > 0.0 { new.0 * stride } else { new.0 / stride }));
        if new.0 == old.0 {
            return new.0;
        }
        stride *= stride;
    }
    // False position on the logarithm, halving an end that stays (the Illinois rule); a wide bracket is
    // bisected first, since the function may be far from straight there.
    for _ in 0..100 {
        let width = (old.0 / new.0).ln();
        if new.1 == 0.0 || width.abs() < 1e-14 {
            break;
        }
        let is_wide = width.abs() > 1.0;
        let next = at(new.0 * (width * if is_wide { 0.5 } else { new.1 / (new.1 - old.1) }).exp());
        if next.0 == new.0 {
            break;
        }
        old = if (next.1 > 0.0) != (new.1 > 0.0) {
            new
        } else {
            (old.0, if is_wide { old.1 } else { 0.5 * old.1 })
        };
        new = next;
    }
    new.0
}
