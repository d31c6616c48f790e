//! The likelihood of each segment, and how far it can be trusted.

use std::f64::consts::LN_2;

use super::batch::Batch;
use super::chain::Chain;
use super::guard;
use crate::simd::{LANES, Row, Semiring, Simd, SumProduct, Vector};
use crate::vectorized;

/// What the forward pass found out about one segment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verdict {
    /// Σ ln cₜ; exactly -∞ if no path gets through.
    pub log_likelihood: f64,
    /// A bound on the share of the result that underflow may have spoilt.
    pub doubt: f64,
    /// The first row that no path reaches.
    pub dead_end: Option<usize>,
}

impl Verdict {
    /// Joined to another verdict, it casts doubt and changes nothing else.
    pub const IN_DOUBT: Self = Self { log_likelihood: 0.0, doubt: 1.0, dead_end: None };

    /// The verdict on this segment and the next together.
    pub fn and(self, next: Self) -> Self {
        Self {
            log_likelihood: self.log_likelihood + next.log_likelihood,
            doubt: self.doubt.max(next.doubt),
            dead_end: self.dead_end.or(next.dead_end),
        }
    }

    pub fn is_possible(self) -> bool {
        self.log_likelihood > f64::NEG_INFINITY
    }

    pub fn is_doubtful(self) -> bool {
        self.is_possible() && self.doubt > guard::TOLERATED_DOUBT
    }

    pub fn is_sound(self) -> bool {
        self.is_possible() && !self.is_doubtful()
    }
}

/// The running totals of each lane.
pub struct Tally {
    /// The logarithms that were taken out of the likelihoods.
    pub shifts: Row,
    pub doubt: Row,
    /// The product of the cₜ is `mantissa` · 2^`exponent`; in log space their sum is `mantissa`.
    mantissa: Row,
    exponent: Row,
    least_scale: Row,
    /// The first step whose cₜ is zero; infinite if there is none.
    dead_end: Row,
}

impl Tally {
    pub fn new<R: Semiring>() -> Self {
        let (zero, one) = (Row::default(), Row::splat(R::ONE));
        Self {
            shifts: zero,
            doubt: zero,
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

    pub fn verdicts<R: Semiring>(&self, chain: &Chain<R>, batch: &Batch) -> [Verdict; LANES] {
        let (logs, doubts) = vectorized!(s => {
            let shifts = batch.layout.over_states::<SumProduct, _>(self.shifts.load(s));
            if R::LOGARITHMIC {
                return ((self.mantissa.load(s) + shifts).row(), self.doubt);
            }
            let least_scale = self.least_scale.load(s);
            let logs = self.exponent.load(s).mul_add(LN_2, self.mantissa.load(s).ln()) + shifts;
            let unguarded = least_scale.lt(guard::LEAST_UNGUARDED_SCALE).select(1.0, 0.0);
            let doubts = if chain.is_guarded { self.doubt } else { unguarded.row() };
            (least_scale.gt(0.0).select(logs, f64::NEG_INFINITY).row(), doubts)
        });
        std::array::from_fn(|lane| {
            let step = self.dead_end[lane];
            let segment = batch.segments.get(lane).filter(|_| step.is_finite());
            let dead_end = segment.map(|segment| segment.row + step as usize);
            Verdict { log_likelihood: logs[lane], doubt: doubts[lane], dead_end }
        })
    }
}
