//! The filter's recent steps, and the walk back through them.
//!
//! Given state j at a row, state i at the row before has the probability α̂ₜ₋₁(i) Aᵢⱼ / p(zₜ = j | x₁..xₜ₋₁). These
//! are all probabilities, so whatever underflows on the way back is negligible.

use std::sync::Arc;

use super::belief::{Arrival, logs};
use super::live_filter::{LiveFilter, Step};
use crate::simd::{LANES, Mask, Matrix, Row, Scratch, Simd, SumProduct, Vector, WideMatrix};

/// A smoothed probability below this is not worth following back through a faint prediction.
const NEGLIGIBLE: f64 = 1e-20;

/// Recent steps, as *tracks* along time: the filtered probability of each state, one over each prediction (or
/// zero, if that is faint), and the weights that vary. One load thus serves sixteen consecutive rows.
#[derive(Clone)]
pub(super) struct History {
    filter: Arc<LiveFilter>,
    /// Constant transitions, with a row for each origin.
    matrix: Option<Arc<Matrix>>,
    /// The same for a lone distribution, if it has enough moves to repay spreading its states over the lanes.
    wide: Option<Arc<WideMatrix>>,
    states: usize,
    tracks: Vec<f64>,
    /// The room in each track, and where in it row 0 is.
    stride: usize,
    first: usize,
}

/// Which rows the lanes of a walk are at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lanes {
    /// Only the first counts.
    Lone,
    /// All at the same row.
    Level,
    /// Each at the row after its neighbour's.
    Staggered,
}

impl History {
    pub fn new(filter: Arc<LiveFilter>) -> Self {
        let model = filter.prepared.model();
        let (states, moves) = (model.states(), model.transitions.moves());
        let weights = model.constant_weights().unwrap_or_default().into_owned();
        let row = |origin| moves.targets(origin).zip(weights[moves.out_of(origin)].iter().copied());
        let is_sparse = 4 * weights.len() < states * states;
        let matrix = (!weights.is_empty())
            .then(|| Arc::new(Matrix::from_rows::<SumProduct, _>(states, states, is_sparse, row)));
        let wide = (weights.len() >= LANES * states)
            .then(|| Arc::new(WideMatrix::from_rows::<SumProduct, _>(states, false, row)));
        Self { filter, matrix, wide, states, tracks: Vec::new(), stride: 0, first: 0 }
    }

    pub fn states(&self) -> usize {
        self.states
    }

    /// Keeps the first `kept` rows, and makes room for `more` after them.
    pub fn reserve(&mut self, kept: usize, more: usize) {
        if self.first + kept + more + LANES <= self.stride {
            return;
        }
        // An odd number of cache lines apart, the tracks do not compete for the same few places in the cache.
        let stride = (2 * kept + more + 2 * LANES).next_multiple_of(LANES) + LANES / 2;
        if stride <= self.stride && self.stride <= 4 * stride {
            self.tracks
                .chunks_exact_mut(self.stride)
                .for_each(|track| track.copy_within(self.first..self.first + kept, 0));
        } else {
            let mut tracks = vec![0.0; stride * (2 * self.states + self.filter.varying_weights())];
            for (new, old) in
                tracks.chunks_exact_mut(stride).zip(self.tracks.chunks_exact(self.stride.max(1)))
            {
                new[..kept].copy_from_slice(&old[self.first..][..kept]);
            }
            (self.tracks, self.stride) = (tracks, stride);
        }
        self.first = 0;
    }

    pub fn write(&mut self, row: usize, step: &Step) {
        let mut at = self.first + row;
        let mut put = |value: f64| (self.tracks[at], at) = (value, at + self.stride);
        step.filtered.iter().for_each(|&share| put(share));
        step.predicted.iter().for_each(|&share| put(if share > 0.0 { share.recip() } else { 0.0 }));
        step.weights.iter().for_each(|&weight| put(weight));
    }

    /// Drops the oldest rows, so that the next becomes row 0.
    pub fn forget(&mut self, rows: usize) {
        self.first += rows;
    }

    /// The filtered probability of a state at one row.
    #[inline(always)]
    pub fn share(&self, state: usize, row: usize) -> f64 {
        self.tracks[state * self.stride + self.first + row].max(0.0)
    }

    /// The same for each lane.
    #[inline(always)]
    pub fn filtered<S: Simd>(&self, s: S, state: usize, row: usize, lanes: Lanes) -> Vector<S> {
        self.load(s, state, row, lanes).max(0.0)
    }

    /// Takes a distribution in each lane from `row` to the row before. `spare` is as long as `smoothed`.
    #[inline(always)]
    pub fn step_back<S: Simd>(
        &self,
        s: S,
        row: usize,
        lanes: Lanes,
        smoothed: &mut [Row],
        spare: &mut [Row],
    ) {
        let mut is_stranded = Mask::splat(s, false);
        for (state, (ratio, share)) in spare.iter_mut().zip(&*smoothed).enumerate() {
            let inverse = self.load(s, self.states + state, row, lanes);
            is_stranded = is_stranded | inverse.eq(0.0) & share.load(s).gt(NEGLIGIBLE);
            *ratio = (share.load(s) * inverse).row();
        }
        let stranded = is_stranded.any().then(|| self.stranded(s, row, lanes, smoothed));
        if let (Some(wide), Lanes::Lone) = (&self.wide, lanes) {
            let mut ratios = Scratch::new(self.states.div_ceil(LANES));
            Row::flatten_mut(&mut ratios).iter_mut().zip(&*spare).for_each(|(to, ratio)| *to = ratio[0]);
            wide.multiply::<SumProduct, S>(
                s,
                &ratios,
                #[inline(always)]
                |r, sums| {
                    for (origin, sum) in (r * LANES..self.states).zip(sums.row().0) {
                        smoothed[origin] = Row::splat(sum * self.share(origin, row - 1));
                    }
                },
            );
        } else if let Some(matrix) = &self.matrix {
            matrix.multiply::<SumProduct, S>(
                s,
                spare,
                #[inline(always)]
                |origin, sum| {
                    smoothed[origin] = (sum * self.filtered(s, origin, row - 1, lanes)).row();
                },
            );
        } else {
            let moves = self.filter.prepared.model().transitions.moves();
            for (origin, share) in smoothed.iter_mut().enumerate() {
                let mut sum = Vector::splat(s, 0.0);
                for (number, target) in moves.out_of(origin).zip(moves.targets(origin)) {
                    sum = self
                        .load(s, 2 * self.states + number, row, lanes)
                        .max(0.0)
                        .mul_add(spare[target].load(s), sum);
                }
                *share = (sum * self.filtered(s, origin, row - 1, lanes)).row();
            }
        }
        if let Some(stranded) = stranded {
            for (share, more) in smoothed.iter_mut().zip(&*stranded) {
                *share = (share.load(s) + more.load(s)).row();
            }
        }
    }

    /// What the states with faint predictions hand to each state at the row before, by way of logarithms.
    #[inline(never)]
    fn stranded<S: Simd>(&self, s: S, row: usize, lanes: Lanes, smoothed: &[Row]) -> Scratch {
        let (mut handed, mut terms) = (Scratch::filled(self.states, 0.0), Scratch::new(self.states));
        let constant = self.filter.prepared.model().constant_weights();
        let constant = constant.as_deref();
        s.vectorize(
            #[inline(always)]
            || {
                for (state, arrivals) in self.filter.chain.arrivals.iter().enumerate() {
                    let share = self
                        .load(s, self.states + state, row, lanes)
                        .eq(0.0)
                        .select(smoothed[state].load(s), 0.0);
                    if !share.gt(NEGLIGIBLE).any() {
                        continue;
                    }
                    let (mut top, mut total) =
                        (Vector::splat(s, f64::MIN), Vector::splat(s, f64::MIN_POSITIVE));
                    for (term, &Arrival { origin, number }) in terms.iter_mut().zip(arrivals) {
                        let weight = match constant {
                            Some(weights) => Vector::splat(s, weights[number].ln()),
                            None => logs(self.load(s, 2 * self.states + number, row, lanes)),
                        };
                        *term = (logs(self.load(s, origin, row - 1, lanes)) + weight).row();
                        top = top.max(term.load(s));
                    }
                    for term in &mut terms[..arrivals.len()] {
                        *term = (term.load(s) - top).exp().row();
                        total += term.load(s);
                    }
                    for (term, arrival) in terms.iter().zip(arrivals) {
                        handed[arrival.origin] =
                            (term.load(s) / total).mul_add(share, handed[arrival.origin].load(s)).row();
                    }
                }
            },
        );
        handed
    }

    #[inline(always)]
    fn load<S: Simd>(&self, s: S, track: usize, row: usize, lanes: Lanes) -> Vector<S> {
        let values = &self.tracks[track * self.stride + self.first + row..];
        if lanes == Lanes::Staggered { Vector::from_slice(s, values) } else { Vector::splat(s, values[0]) }
    }
}
