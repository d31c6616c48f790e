//! The likelihood of each segment, and how far it can be trusted.

use std::f64::consts::LN_2;

use super::batch::Layout;
use super::chain::Chain;
use super::guard;
use crate::simd::{LANES, Row, Semiring, Simd, Vector};
use crate::vectorized;

/// What the forward pass found out about one segment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verdict {
    /// Σ ln cₜ; exactly -∞ if no path gets through.
    pub log_likelihood: f64,
    /// A bound on the share of the result that underflow may have spoilt.
    pub doubt: f64,
}

impl Verdict {
    /// Joined to another verdict, it casts doubt and changes nothing else.
    pub const IN_DOUBT: Self = Self { log_likelihood: 0.0, doubt: 1.0 };

    /// The verdict on this segment and the next together.
    pub fn and(self, next: Self) -> Self {
        Self { log_likelihood: self.log_likelihood + next.log_likelihood, doubt: self.doubt.max(next.doubt) }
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
}

impl Tally {
    pub fn new<R: Semiring>() -> Self {
        let (zero, one) = (Row::default(), Row::splat(R::ONE));
        Self { shifts: zero, doubt: zero, mantissa: one, exponent: zero, least_scale: one }
    }

    /// Takes in a scaling factor. One logarithm at the end then serves a whole segment.
    #[inline(always)]
    pub fn multiply<R: Semiring, S: Simd>(&mut self, s: S, scale: Vector<S>) {
        let total = R::times(self.mantissa.load(s), scale);
        if R::LOGARITHMIC {
            self.mantissa = total.row();
        } else {
            let (mantissa, exponent) = total.split_exponent();
            (self.mantissa, self.exponent) = (mantissa.row(), (self.exponent.load(s) + exponent).row());
            self.least_scale = scale.min(self.least_scale.load(s)).row();
        }
    }

    pub fn verdicts<R: Semiring>(&self, chain: &Chain<R>, layout: Layout) -> [Verdict; LANES] {
        let (logs, doubts) = if R::LOGARITHMIC {
            (self.mantissa, self.doubt)
        } else {
            vectorized!(s => {
                let (shifts, least_scale) = (self.shifts.load(s), self.least_scale.load(s));
                let shifts = layout.over_states::<R, _>(shifts);
                let logs = self.exponent.load(s).mul_add(LN_2, self.mantissa.load(s).ln()) + shifts;
                let unguarded = least_scale.lt(guard::LEAST_UNGUARDED_SCALE).select(1.0, 0.0);
                let doubts = if chain.is_guarded { self.doubt } else { unguarded.row() };
                (least_scale.gt(0.0).select(logs, f64::NEG_INFINITY).row(), doubts)
            })
        };
        std::array::from_fn(|lane| Verdict { log_likelihood: logs[lane], doubt: doubts[lane] })
    }
}
