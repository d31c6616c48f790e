//! The filter's recent steps, and the walk back through them.
//!
//! Given state j at a row, state i at the row before has the probability α̂ₜ₋₁(i) Aᵢⱼ / p(zₜ = j | x₁..xₜ₋₁). These
//! are all probabilities, so whatever underflows on the way back is negligible.

use std::sync::Arc;

use super::belief::{logs, plain};
use super::live_filter::{self, LiveFilter};
use crate::Result;
use crate::inference::LaneLayout;
use crate::inference::operator::{Direction, Step};
use crate::simd::{LANES, Mask, Row, Scratch, Simd, Vector};
use crate::vectorized;

/// A smoothed probability below this is not worth following back through a faint prediction.
const NEGLIGIBLE: f64 = 1e-20;

/// Recent steps, as *tracks* along time: the filtered probability of each state, one over each prediction (or
/// zero, if that is faint), and the weights that vary. One load thus serves sixteen consecutive rows.
#[derive(Clone)]
pub(super) struct History {
    filter: Arc<LiveFilter>,
    /// How a lone distribution goes back: spread over the lanes, if it has enough moves to repay that.
    lone_layout: LaneLayout,
    states: usize,
    tracks: Vec<f64>,
    /// The room in each track, and where in it row 0 is.
    stride: usize,
    first: usize,
}

/// Which rows the lanes of a walk are at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LaneRows {
    /// Only the first counts.
    Lone,
    /// All at the same row.
    Same,
    /// Each at the row after its neighbour's.
    Consecutive,
}

impl History {
    pub fn new(filter: Arc<LiveFilter>) -> Result<Self> {
        let transitions = &filter.chain().plain;
        let (states, terms) = (transitions.profile().states, transitions.profile().terms);
        let is_wide = filter.varying_weights() == 0 && terms >= LANES * states;
        let lone_layout = if is_wide { LaneLayout::States } else { LaneLayout::Segments };
        for layout in [LaneLayout::Segments, lone_layout] {
            transitions.prepare(Direction::Backward, layout)?;
        }
        Ok(Self { filter, lone_layout, states, tracks: Vec::new(), stride: 0, first: 0 })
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

    pub fn write(&mut self, row: usize, step: &live_filter::RowBeliefs) {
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
    pub fn filtered<S: Simd>(&self, s: S, state: usize, row: usize, lanes: LaneRows) -> Vector<S> {
        plain(self.load(s, state, row, lanes))
    }

    /// Takes a distribution in each lane from `row` to the row before. `spare` is as long as `smoothed`.
    #[inline(always)]
    pub fn step_back<S: Simd>(
        &self,
        s: S,
        row: usize,
        lanes: LaneRows,
        smoothed: &mut [Row],
        spare: &mut [Row],
    ) {
        let mut is_faint = Mask::splat(s, false);
        for (state, (ratio, share)) in spare.iter_mut().zip(&*smoothed).enumerate() {
            let inverse = self.load(s, self.states + state, row, lanes);
            is_faint = is_faint | inverse.eq(0.0) & share.load(s).gt(NEGLIGIBLE);
            *ratio = (share.load(s) * inverse).row();
        }
        let from_faint = is_faint.any().then(|| self.back_from_faint(row, lanes, smoothed));

        let (transitions, mut weights) =
            (&self.filter.chain().plain, Scratch::new(self.filter.varying_weights()));
        for (number, weight) in weights.iter_mut().enumerate() {
            *weight = plain(self.load(s, 2 * self.states + number, row, lanes)).row();
        }
        let step = Step { weights: &weights, row: 0 };
        if lanes == LaneRows::Lone && self.lone_layout == LaneLayout::States {
            let height = self.states.div_ceil(LANES);
            let (mut ratios, mut sums) = (Scratch::filled(height, 0.0), Scratch::new(height));
            LaneLayout::Segments.read(0, spare, &mut Row::flatten_mut(&mut ratios)[..self.states]);
            transitions.multiply(Direction::Backward, LaneLayout::States, step, &ratios, &mut sums);
            smoothed.iter_mut().zip(Row::flatten(&sums)).for_each(|(share, &sum)| *share = Row::splat(sum));
        } else {
            transitions.multiply(Direction::Backward, LaneLayout::Segments, step, spare, smoothed);
        }
        for (origin, share) in smoothed.iter_mut().enumerate() {
            *share = (share.load(s) * self.filtered(s, origin, row - 1, lanes)).row();
        }
        for (share, more) in smoothed.iter_mut().zip(from_faint.as_deref().unwrap_or_default()) {
            *share = (share.load(s) + more.load(s)).row();
        }
    }

    /// What the states whose predictions are faint hand to each state at the row before, by way of logarithms.
    #[inline(never)]
    fn back_from_faint(&self, row: usize, lanes: LaneRows, smoothed: &[Row]) -> Scratch {
        let (states, transitions) = (self.states, &self.filter.chain().in_logs);
        let (mut handed, mut shares) = (Scratch::filled(states, 0.0), Scratch::new(states));
        let (mut before, mut weights) = (Scratch::new(states), Scratch::new(self.filter.varying_weights()));
        vectorized!(s => {
            for state in 0..states {
                shares[state] = self.load(s, states + state, row, lanes).eq(0.0).select(smoothed[state].load(s), 0.0).row();
                before[state] = logs(self.load(s, state, row - 1, lanes)).row();
            }
            for (number, weight) in weights.iter_mut().enumerate() {
                *weight = logs(self.load(s, 2 * states + number, row, lanes)).row();
            }
        });
        let mut spare = Vec::new();
        for lane in 0..if lanes == LaneRows::Lone { 1 } else { LANES } {
            for state in (0..states).filter(|&state| shares[state][lane] > NEGLIGIBLE) {
                let origins =
                    transitions.origins(Step { weights: &weights, row: 0 }, lane, state, &mut spare);
                let terms = origins.iter().map(|edge| before[edge.other as usize][lane] + edge.weight);
                let top = terms.clone().fold(f64::MIN, f64::max);
                let terms = terms.map(|term| (term - top).exp());
                let total = terms.clone().sum::<f64>().max(f64::MIN_POSITIVE);
                for (edge, term) in origins.iter().zip(terms) {
                    handed[edge.other as usize][lane] += term / total * shares[state][lane];
                }
            }
        }
        handed
    }

    #[inline(always)]
    fn load<S: Simd>(&self, s: S, track: usize, row: usize, lanes: LaneRows) -> Vector<S> {
        let values = &self.tracks[track * self.stride + self.first + row..];
        if lanes == LaneRows::Consecutive {
            Vector::from_slice(s, values)
        } else {
            Vector::splat(s, values[0])
        }
    }
}
