//! One step of the forward recursion, with the states spread over the lanes.
//!
//! ```text
//! predict:   multiply by the transitions in ordinary arithmetic, leaving the faint states out
//!            if some state's sum is so small that they could matter, multiply again in log space
//! update:    multiply by the likelihoods and divide by the sum, in log space if any product would be faint
//! ```
//!
//! The tuned engine redoes a stretch once it finds that a state had underflowed. A stream sees each row once, so
//! its probabilities are *packed*: one that is too faint to multiply is held as its logarithm, which the sign
//! gives away. A step in which none is faint takes no logarithm.

use crate::Result;
use crate::inference::operator::{Direction, Product, Step, operator};
use crate::inference::{LaneLayout, Operator, Structure};
use crate::simd::{LANES, LogSumExp, Mask, Row, Scratch, Simd, SumProduct, Vector};

/// The least probability that is held as it is.
const FAINT: f64 = 1e-200;
/// A sum above this owes nothing that matters to the faint terms that it leaves out.
const EXACT: f64 = 1e-180;
const NEVER: f64 = f64::NEG_INFINITY;

/// Packs probabilities, given their logarithms.
#[inline(always)]
pub(super) fn pack<S: Simd>(logs: Vector<S>) -> Vector<S> {
    logs.exp().ge(FAINT).select(logs.exp(), logs)
}

/// The logarithms of packed probabilities.
#[inline(always)]
pub(super) fn logs<S: Simd>(packed: Vector<S>) -> Vector<S> {
    if packed.gt(0.0).any() { packed.gt(0.0).select(packed.ln(), packed) } else { packed }
}

/// Packed probabilities as plain numbers, in which the faint ones are zero.
#[inline(always)]
pub(super) fn plain<S: Simd>(packed: Vector<S>) -> Vector<S> {
    packed.max(0.0)
}

/// The start and the transitions, ready for one step at a time. A vector of states is padded with -∞.
pub(super) struct StreamChain<'a> {
    pub start: Vec<Row>,
    /// 1 for each state that some move leads into.
    is_entered: Vec<Row>,
    /// The transitions with no floor under their weights, and in logarithms.
    pub plain: Box<dyn Operator<SumProduct> + 'a>,
    pub in_logs: Box<dyn Operator<LogSumExp> + 'a>,
}

impl<'a> StreamChain<'a> {
    pub fn new(start: &[f64], transitions: &Structure<'a>) -> Self {
        let packed: Vec<_> =
            start.iter().map(|&start| if start < EXACT { start.ln() } else { start }).collect();
        let mut is_entered = vec![Row::default(); start.len().div_ceil(LANES)];
        transitions.each_entered(|state| Row::flatten_mut(&mut is_entered)[state] = 1.0);
        Self {
            start: packed.chunks(LANES).map(|part| Row::padded(part, NEVER)).collect(),
            is_entered,
            plain: operator(transitions, 0.0),
            in_logs: operator(transitions, 0.0),
        }
    }

    /// The product that [`predict`](Self::predict) takes.
    pub fn forward(&self) -> Result<Product<'_, SumProduct>> {
        self.plain.product(Direction::Forward, LaneLayout::States)
    }

    /// Writes the distribution one move after `filtered`. `weights` are the packed ones of the moves, if they are
    /// computed. `spare` has room for them and for a distribution.
    #[inline(always)]
    pub fn predict<S: Simd>(
        &self,
        s: S,
        forward: &Product<SumProduct>,
        weights: &[f64],
        filtered: &[Row],
        spare: &mut [Row],
        predicted: &mut [Row],
    ) {
        let (shares, step_weights) = spare.split_at_mut(filtered.len());
        for (share, packed) in shares.iter_mut().zip(filtered) {
            *share = plain(packed.load(s)).row();
        }
        for (weights, packed) in step_weights.iter_mut().zip(weights.chunks(LANES)) {
            *weights = plain(Row::padded(packed, NEVER).load(s)).row();
        }
        let mut is_inexact = Mask::splat(s, false);
        forward.write(Step { weights: step_weights, row: 0 }, shares, predicted);
        for (predicted, is_entered) in predicted.iter_mut().zip(&self.is_entered) {
            let sum = predicted.load(s);
            is_inexact = is_inexact | sum.lt(EXACT) & is_entered.load(s).gt(0.0);
            *predicted = sum.lt(EXACT).select(NEVER, sum).row();
        }
        if is_inexact.any() {
            for (share, packed) in shares.iter_mut().zip(filtered) {
                *share = logs(packed.load(s)).row();
            }
            for (weights, packed) in step_weights.iter_mut().zip(weights.chunks(LANES)) {
                *weights = logs(Row::padded(packed, NEVER).load(s)).row();
            }
            let (step, mut sums) = (Step { weights: step_weights, row: 0 }, Scratch::new(predicted.len()));
            self.in_logs.multiply(Direction::Forward, LaneLayout::States, step, shares, &mut sums);
            for (predicted, log) in predicted.iter_mut().zip(&*sums) {
                *predicted = predicted.load(s).gt(0.0).select(predicted.load(s), log.load(s)).row();
            }
        }
    }
}

/// A product of scaling factors cₜ, kept so that few of them need a logarithm.
#[derive(Clone, Copy)]
pub(super) struct ScaleProduct {
    factor: f64,
    log: f64,
}

impl ScaleProduct {
    pub const ONE: Self = Self { factor: 1.0, log: 0.0 };

    pub fn ln(self) -> f64 {
        self.log + self.factor.ln()
    }

    /// Takes in `factor` · exp(`log`), where the factor is not faint.
    #[inline(always)]
    fn multiply(&mut self, factor: f64, log: f64) {
        *self = Self { factor: self.factor * factor, log: self.log + log };
        if !(1e-100..1e100).contains(&self.factor) {
            *self = Self { factor: 1.0, log: self.ln() };
        }
    }
}

/// Weighs `predicted` by the log-likelihoods that `evidence` begins with, and says whether the row is possible.
/// At least a whole vector's worth of numbers must follow them.
#[inline(always)]
pub(super) fn update<S: Simd>(
    s: S,
    predicted: &[Row],
    evidence: &[f64],
    states: usize,
    filtered: &mut [Row],
    likelihood: &mut ScaleProduct,
) -> bool {
    let mut peak = Vector::splat(s, f64::MIN);
    for (r, row) in filtered.iter_mut().enumerate() {
        let is_state = LaneLayout::States.holds_state(s, r, states);
        *row = is_state.select(Vector::from_slice(s, &evidence[r * LANES..]), NEVER).row();
        peak = peak.max(row.load(s));
    }
    let (peak, mut total, mut is_lost) = (peak.largest(), Vector::splat(s, 0.0), Mask::splat(s, false));
    for (row, predicted) in filtered.iter_mut().zip(predicted) {
        let (log, predicted) = (row.load(s), predicted.load(s));
        let joint = predicted.max(0.0) * (log - peak).exp();
        is_lost = is_lost | joint.lt(FAINT) & (predicted + log).gt(NEVER);
        (*row, total) = (joint.row(), total + joint);
    }
    if is_lost.any() {
        return update_in_logs(s, predicted, evidence, filtered, likelihood);
    }
    let total = total.sum();
    for row in filtered {
        *row = row.load(s).gt(0.0).select(row.load(s) * total.recip(), NEVER).row();
    }
    likelihood.multiply(total, peak);
    total > 0.0
}

#[inline(always)]
fn update_in_logs<S: Simd>(
    s: S,
    predicted: &[Row],
    evidence: &[f64],
    filtered: &mut [Row],
    likelihood: &mut ScaleProduct,
) -> bool {
    // The largest log-likelihood that counts is taken out first, or an outlier would round the prediction away.
    let mut peak = Vector::splat(s, f64::MIN);
    for (r, (row, predicted)) in filtered.iter_mut().zip(predicted).enumerate() {
        *row = predicted.load(s).gt(NEVER).select(Vector::from_slice(s, &evidence[r * LANES..]), NEVER).row();
        peak = peak.max(row.load(s));
    }
    let (peak, mut top, mut total) = (peak.largest(), Vector::splat(s, f64::MIN), Vector::splat(s, 0.0));
    for (row, predicted) in filtered.iter_mut().zip(predicted) {
        *row = (row.load(s) - peak + logs(predicted.load(s))).row();
        top = top.max(row.load(s));
    }
    let top = top.largest();
    for row in &*filtered {
        total += (row.load(s) - top).exp();
    }
    let log_total = total.sum().ln();
    for row in filtered {
        *row = pack(row.load(s) - top - log_total).row();
    }
    likelihood.multiply(1.0, peak + top + log_total);
    log_total > NEVER
}
