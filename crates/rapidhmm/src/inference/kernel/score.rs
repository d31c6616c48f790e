//! The likelihood of each segment, and how far it can be trusted.

use std::f64::consts::LN_2;

use super::batch::Batch;
use super::chain::Chain;
use super::underflow;
use crate::simd::{LANES, Row, Semiring, Simd, SumProduct, Vector};
use crate::vectorized;

/// What the forward pass found out about one segment.
#[derive(Clone, Copy, Debug, Default)]
pub struct SegmentScore {
    /// Σ ln cₜ; exactly -∞ if no path gets through.
    pub log_likelihood: f64,
    /// A bound on the share of the result that underflow may have spoilt.
    pub error_bound: f64,
    /// The first row that no path reaches.
    pub dead_end: Option<usize>,
}

impl SegmentScore {
    /// Joined to another score, it makes that inexact and changes nothing else.
    pub const INEXACT: Self = Self { log_likelihood: 0.0, error_bound: 1.0, dead_end: None };

    /// The score of this segment and the next together.
    pub fn and(self, next: Self) -> Self {
        Self {
            log_likelihood: self.log_likelihood + next.log_likelihood,
            error_bound: self.error_bound.max(next.error_bound),
            dead_end: self.dead_end.or(next.dead_end),
        }
    }

    pub fn is_possible(self) -> bool {
        self.log_likelihood > f64::NEG_INFINITY
    }

    /// Whether the segment has to be redone in log space.
    pub fn is_inexact(self) -> bool {
        self.is_possible() && self.error_bound > underflow::TOLERATED_ERROR
    }

    /// Whether the segment is possible, and its lattice can be relied on.
    pub fn is_exact(self) -> bool {
        self.is_possible() && !self.is_inexact()
    }
}

/// The running totals of each lane.
pub struct RunningScore {
    /// The logarithms that were taken out of the likelihoods.
    pub shifts: Row,
    pub error_bound: Row,
    /// The product of the cₜ is `mantissa` · 2^`exponent`; in log space their sum is `mantissa`.
    mantissa: Row,
    exponent: Row,
    least_scale: Row,
    /// The first step whose cₜ is zero; infinite if there is none.
    dead_end: Row,
}

impl RunningScore {
    pub fn new<R: Semiring>() -> Self {
        let (zero, one) = (Row::default(), Row::splat(R::ONE));
        Self {
            shifts: zero,
            error_bound: zero,
            mantissa: one,
            exponent: zero,
            least_scale: one,
            dead_end: Row::splat(f64::INFINITY),
        }
    }

    /// Takes in the scaling factor of step `t`. One logarithm at the end then serves a whole segment.
    #[inline(always)]
    pub fn multiply<R: Semiring, S: Simd>(&mut self, s: S, t: usize, scale: Vector<S>) {
        let is_dead = scale.le(R::ZERO);
        if is_dead.any() {
            self.dead_end = is_dead.select(t as f64, f64::INFINITY).min(self.dead_end.load(s)).row();
        }
        let total = R::times(self.mantissa.load(s), scale);
        if R::LOGARITHMIC {
            self.mantissa = total.row();
        } else {
            let (mantissa, exponent) = total.split_exponent();
            (self.mantissa, self.exponent) = (mantissa.row(), (self.exponent.load(s) + exponent).row());
            self.least_scale = scale.min(self.least_scale.load(s)).row();
        }
    }

    pub fn scores<R: Semiring>(&self, chain: &Chain<R>, batch: &Batch) -> [SegmentScore; LANES] {
        let (logs, bounds) = vectorized!(s => {
            let shifts = batch.layout.over_states::<SumProduct, _>(self.shifts.load(s));
            if R::LOGARITHMIC {
                return ((self.mantissa.load(s) + shifts).row(), self.error_bound);
            }
            let least_scale = self.least_scale.load(s);
            let logs = self.exponent.load(s).mul_add(LN_2, self.mantissa.load(s).ln()) + shifts;
            let untracked = least_scale.lt(underflow::LEAST_UNTRACKED_SCALE).select(1.0, 0.0);
            let bounds = if chain.tracks_error { self.error_bound } else { untracked.row() };
            (least_scale.gt(0.0).select(logs, f64::NEG_INFINITY).row(), bounds)
        });
        std::array::from_fn(|lane| {
            let step = self.dead_end[lane];
            let segment = batch.segments.get(lane).filter(|_| step.is_finite());
            let dead_end = segment.map(|segment| segment.row + step as usize);
            SegmentScore { log_likelihood: logs[lane], error_bound: bounds[lane], dead_end }
        })
    }
}
