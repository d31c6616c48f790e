//! One step of the forward recursion, with the states spread over the lanes.
//!
//! The tuned engine redoes a stretch once it finds that a state had underflowed. A stream sees each row once, so
//! its probabilities are *packed*: one that is too faint to multiply is held as its logarithm, which the sign
//! gives away. A step in which none is faint takes no logarithm.

use std::sync::OnceLock;

use crate::simd::{LANES, LogSumExp, Mask, Row, Semiring, Simd, SumProduct, Vector, WideMatrix};
use crate::{Model, Result};

/// The least probability that is held as it is.
const FAINT: f64 = 1e-200;
/// A sum above this owes nothing that matters to the faint terms that it leaves out.
const SOUND: f64 = 1e-180;
const NEVER: f64 = f64::NEG_INFINITY;

const LANE_NUMBERS: Row = Row([0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.]);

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

/// A move into a state.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub origin: usize,
    /// The move's number in [`Moves`](crate::Moves).
    pub number: usize,
}

/// The start and the transitions, packed for one step at a time. A vector of states is padded with -∞.
pub(super) struct Chain {
    pub start: Vec<Row>,
    /// For each state, the moves into it that can happen.
    pub arrivals: Vec<Vec<Arrival>>,
    /// 1 for each state that has such a move.
    reachable: Vec<Row>,
    /// Constant transitions as a matrix: plain, and in logarithms.
    matrices: [OnceLock<WideMatrix>; 2],
}

/// The weight of each move into a row.
#[derive(Clone, Copy)]
pub(super) enum Weights<'a> {
    Constant(&'a [f64]),
    Packed(&'a [f64]),
}

impl Chain {
    pub fn new(model: &Model) -> Result<Self> {
        let (states, constant) = (model.states(), model.constant_weights());
        let mut arrivals = vec![Vec::new(); states];
        for (number, (origin, target)) in model.transitions.moves().iter().enumerate() {
            if constant.as_ref().is_none_or(|weights| weights[number] > 0.0) {
                arrivals[target].push(Arrival { origin, number });
            }
        }
        let (mut start, mut reachable) =
            (vec![Row::splat(NEVER); states.div_ceil(LANES)], vec![Row::default(); states.div_ceil(LANES)]);
        for (state, &probability) in model.start_probabilities()?.iter().enumerate() {
            Row::flatten_mut(&mut start)[state] =
                if probability < SOUND { probability.ln() } else { probability };
            Row::flatten_mut(&mut reachable)[state] = f64::from(!arrivals[state].is_empty());
        }
        Ok(Self { start, arrivals, reachable, matrices: Default::default() })
    }

    /// Writes the distribution one move after `filtered`. `spare` is as long as each of them.
    #[inline(always)]
    pub fn predict<S: Simd>(
        &self,
        s: S,
        weights: Weights,
        filtered: &[Row],
        spare: &mut [Row],
        predicted: &mut [Row],
    ) {
        for (plain, packed) in spare.iter_mut().zip(filtered) {
            *plain = packed.load(s).max(0.0).row();
        }
        let mut in_doubt = Mask::splat(s, false);
        self.multiply::<SumProduct, S>(
            s,
            weights,
            spare,
            #[inline(always)]
            |r, sum| {
                in_doubt = in_doubt | sum.lt(SOUND) & self.reachable[r].load(s).gt(0.0);
                predicted[r] = sum.lt(SOUND).select(NEVER, sum).row();
            },
        );
        if in_doubt.any() {
            for (log, packed) in spare.iter_mut().zip(filtered) {
                *log = logs(packed.load(s)).row();
            }
            self.multiply::<LogSumExp, S>(
                s,
                weights,
                spare,
                #[inline(always)]
                |r, log| {
                    predicted[r] = predicted[r].load(s).gt(0.0).select(predicted[r].load(s), log).row();
                },
            );
        }
    }

    /// Hands `finish` each row of the product of the transitions with a vector of states.
    #[inline(always)]
    fn multiply<R: Semiring, S: Simd>(
        &self,
        s: S,
        weights: Weights,
        vector: &[Row],
        mut finish: impl FnMut(usize, Vector<S>),
    ) {
        if let Weights::Constant(_) = weights {
            let matrix = self.matrices[usize::from(R::LOGARITHMIC)].get_or_init(|| {
                let (states, moves) =
                    (self.arrivals.len(), self.arrivals.iter().map(Vec::len).sum::<usize>());
                let entry = |&Arrival { origin, number }: &Arrival| (origin, weights.get::<R>(number));
                WideMatrix::from_rows::<R, _>(states, 4 * moves < states * states, |state| {
                    self.arrivals[state].iter().map(entry)
                })
            });
            return matrix.multiply::<R, S>(s, vector, finish);
        }
        for (r, states) in self.arrivals.chunks(LANES).enumerate() {
            let mut sums = Vector::splat(s, R::ZERO);
            for (&lane, arrivals) in LANE_NUMBERS.iter().zip(states) {
                let mut sum = Vector::splat(s, R::ZERO);
                for &Arrival { origin, number } in arrivals {
                    let share = Vector::splat(s, Row::flatten(vector)[origin]);
                    sum = R::times_plus(share, Vector::splat(s, weights.get::<R>(number)), sum);
                }
                sums = LANE_NUMBERS.load(s).eq(lane).select(sum, sums);
            }
            finish(r, sums);
        }
    }
}

impl Weights<'_> {
    /// One move's weight in the arithmetic `R`.
    #[inline(always)]
    pub fn get<R: Semiring>(self, number: usize) -> f64 {
        match self {
            Self::Packed(weights) if weights[number] < 0.0 => {
                if R::LOGARITHMIC {
                    weights[number]
                } else {
                    0.0
                }
            }
            Self::Packed(weights) | Self::Constant(weights) => {
                if R::LOGARITHMIC {
                    weights[number].ln()
                } else {
                    weights[number]
                }
            }
        }
    }
}

/// A product of scaling factors cₜ, kept so that few of them need a logarithm.
#[derive(Clone, Copy)]
pub(super) struct Likelihood {
    factor: f64,
    log: f64,
}

impl Likelihood {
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
    likelihood: &mut Likelihood,
) -> bool {
    let mut peak = Vector::splat(s, f64::MIN);
    for (r, row) in filtered.iter_mut().enumerate() {
        let is_state = LANE_NUMBERS.load(s).lt((states - r * LANES) as u32 as f64);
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
    likelihood: &mut Likelihood,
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
