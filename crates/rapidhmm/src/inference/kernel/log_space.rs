//! Subtracts common terms from vectors in log space, so that very large logarithms do not round away the small
//! differences between states.

use super::batch::LaneLayout;
use crate::simd::{MaxPlus, Row, Semiring, Simd, SumProduct, Vector};

/// Logarithms past this size have too few digits after the point.
const HUGE_LOG: f64 = 1e9;
/// Enough shifts of sixteen digits to cross the range of a float.
const MOST_SHIFTS: usize = 24;

/// Normalises a column of ln α̂ again, because subtracting a huge ln cₜ leaves a rounding error. The evidence is
/// shifted by the same amount. Returns the amount subtracted, which the caller adds to ln cₜ.
#[inline(always)]
pub fn renormalize<R: Semiring, S: Simd>(
    s: S,
    layout: LaneLayout,
    filtered: &mut [Row],
    evidence: &mut [Row],
) -> Vector<S> {
    let mut rest = Vector::splat(s, R::ZERO);
    for row in &*filtered {
        rest = R::plus(rest, row.load(s));
    }
    let rest = layout.over_states::<R, S>(rest);
    let inverse = R::inverse(rest);
    for (filtered, evidence) in filtered.iter_mut().zip(evidence) {
        *filtered = (filtered.load(s) + inverse).row();
        *evidence = filtered.load(s).gt(R::ZERO).select(evidence.load(s) + inverse, R::ZERO).row();
    }
    rest
}

/// Shifts ln α̂ so that Σ α̂ β̂ = 1. The only state that leads anywhere may have fallen so far behind that
/// its logarithm has no digits to spare, and taking the largest term out first brings it back exactly.
#[inline(always)]
pub fn balance<R: Semiring, S: Simd>(s: S, layout: LaneLayout, filtered: &mut [Row], beta: &[Row]) {
    // What rounding leaves of a huge term may be huge again, though sixteen digits smaller.
    for _ in 0..MOST_SHIFTS {
        let mut largest = Vector::splat(s, R::ZERO);
        for (alpha, beta) in filtered.iter().zip(beta) {
            largest = largest.max(alpha.load(s) + beta.load(s));
        }
        let largest = layout.over_states::<MaxPlus, S>(largest);
        let shift = largest.gt(R::ZERO).select(largest, 0.0);
        for alpha in &mut *filtered {
            *alpha = (alpha.load(s) - shift).row();
        }
        if !shift.max(-shift).gt(HUGE_LOG).any() {
            break;
        }
    }
    let mut rest = Vector::splat(s, 0.0);
    for (alpha, beta) in filtered.iter().zip(beta) {
        rest += (alpha.load(s) + beta.load(s)).exp();
    }
    let rest = layout.over_states::<SumProduct, S>(rest);
    let rest = rest.gt(0.0).select(rest.ln(), 0.0);
    for alpha in filtered {
        *alpha = (alpha.load(s) - rest).row();
    }
}

/// Divides γ by its sum. `balance` alone does not make that sum one: where a state's ln α̂ is huge and cancels its
/// ln β̂, the last small shift of ln α̂ is lost to rounding.
#[inline(always)]
pub fn normalize<S: Simd>(s: S, layout: LaneLayout, smoothed: &mut [Row]) {
    let mut total = Vector::splat(s, 0.0);
    for gamma in &*smoothed {
        total += gamma.load(s);
    }
    let inverse = SumProduct::inverse(layout.over_states::<SumProduct, S>(total));
    for gamma in smoothed {
        *gamma = (gamma.load(s) * inverse).min(1.0).row();
    }
}

/// Shifts the logarithms of the ratios so that the largest among the states with any posterior probability is zero.
/// Otherwise a huge common term would round away the differences between them. The other states' ratios become -∞.
#[inline(always)]
pub fn anchor<S: Simd>(s: S, layout: LaneLayout, ratios: &mut [Row], smoothed: &[Row]) {
    let mut largest = Vector::splat(s, f64::MIN);
    for (ratio, gamma) in ratios.iter().zip(smoothed) {
        largest = gamma.load(s).gt(0.0).select(largest.max(ratio.load(s)), largest);
    }
    let largest = layout.over_states::<MaxPlus, S>(largest);
    for (ratio, gamma) in ratios.iter_mut().zip(smoothed) {
        *ratio = gamma.load(s).gt(0.0).select(ratio.load(s) - largest, f64::NEG_INFINITY).row();
    }
}
