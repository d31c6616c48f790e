//! The forward recursion over one batch, in any arithmetic.
//!
//! ```text
//! α̂ = the vector that the segment receives
//! for each tile of a few steps:
//!     b = the likelihoods of the tile's frames                 (load)
//!     for each step t:                                         (advance)
//!         predicted = α̂ A, or π in a lane where a sequence begins
//!         α̂ = predicted ⊙ bₜ
//!         if scaling is due:
//!             cₜ = Σ α̂;  α̂ /= cₜ;  bₜ /= cₜ;  score += ln cₜ
//!         send α̂ on from any segment that ends here
//! ```
//!
//! "Add" and "multiply" are the semiring's, so the same loop gives the likelihood, its logarithm, or the score of
//! the best path. Each operation acts on all sixteen lanes.
//!
//! Any positive cₜ gives the same likelihood and posteriors, and summing and dividing take longer than the
//! rest of a small step. So most steps take cₜ = 1. Scaling is due every few steps, when the sum drifts far, where
//! a sequence ends, and at every step if the job needs α̂ normalised at every frame, as filtering does.
//!
//! There are two loops. A *quick* step multiplies the prediction by bₜ, and scales only when that is due. A *careful*
//! step always scales, and divides bₜ by cₜ before it multiplies, so that a huge log-likelihood cannot round the
//! prediction away. Log-sum-exp takes only careful steps. So does a chain that [tracks its error](super::underflow),
//! which carries a second vector that bounds how much of α̂ comes from raising tiny values to the underflow floor.
//! Max-plus takes a careful step where a score is huge.

use std::ops::Range;

use super::batch::{Batch, LaneLayout, Lanes, MOST_TILE_STEPS, Tile};
use super::chain::Chain;
use super::likelihoods;
use super::log_space::renormalize;
use super::messages::Messages;
use super::operator::{Direction, Multiplier, Product, Step, with_multiplier};
use super::score::{RunningScore, SegmentScore};
use super::underflow::{self, carry_error, drop_if_negligible, scale_and_raise};
use crate::simd::{LANES, Mask, MaxPlus, Row, Scratch, Semiring, Simd, Vector};
use crate::{Result, vectorized};

/// Scaling at regular steps is a branch that the processor predicts, and spares most irregular ones.
const STEPS_BETWEEN_SCALINGS: usize = 8;
/// In max-plus arithmetic, a step is scaled once the best score is further from zero than `UNSCALED_SCORE`. Beyond
/// `HUGE_SCORE`, adding to the score would lose digits that matter, so the step is redone as a careful step.
const UNSCALED_SCORE: f64 = 256.0;
const HUGE_SCORE: f64 = 1024.0;

/// Which of a lattice's tables hold every step. The others hold only the tile at hand, and α̂ only two steps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Nothing,
    /// α̂, and the transition weights if they change from step to step.
    Filtered,
    Everything,
}

/// What a forward pass is for.
#[derive(Clone, Copy)]
pub struct Purpose {
    pub keeps: Keep,
    /// True if the job uses α̂ at each frame as a result in itself, as filtering does. Every step must then be
    /// scaled, and the error bound must hold at every frame, not only at the last frame of a sequence.
    pub is_causal: bool,
}

/// The forward pass's tables for one batch. Each has a *column* for every step that it keeps. A column is a slice of
/// [`Row`]s, which are vectors of sixteen lanes and not rows of the data.
pub struct Lattice<'a, R> {
    pub chain: &'a Chain<'a, R>,
    pub batch: Batch<'a>,
    /// α̂ for the frame before the segments, and then for each of their frames.
    pub filtered: Scratch,
    /// bₜ / cₜ for each frame.
    pub evidence: Scratch,
    /// The weights of the moves into each frame, if they differ among the lanes.
    pub weights: Scratch,
    pub scores: [SegmentScore; LANES],
}

/// What the recursion carries from one tile to the next, besides α̂.
struct PassState<'a, 'm> {
    purpose: Purpose,
    /// π; empty if it is already part of the tile's likelihoods.
    start: &'a [f64],
    /// The steps that the first columns of the lattice's evidence and weights belong to.
    first_evidence: usize,
    first_weights: usize,
    messages: Messages<'m>,
    running: RunningScore,
    /// The length of each lane's segment, and the least of them.
    lengths: Row,
    shortest: usize,
    /// For each lane, the first step whose underflow error is included in the segment's error bound. The error at the
    /// last frame of each packed sequence is included too.
    error_counts_from: Row,
    /// If the error is tracked, a bound on how much of each entry of α̂ comes from raising tiny values to
    /// [`underflow::FLOOR`].
    filtered_error: Scratch,
    /// Whether `filtered_error` is large enough to need updating at each step. If not, it holds zeros.
    has_error: bool,
}

impl PassState<'_, '_> {
    /// The columns of α̂ before and after step `t`.
    #[inline(always)]
    fn columns<'f>(&self, filtered: &'f mut [Row], height: usize, t: usize) -> (&'f [Row], &'f mut [Row]) {
        let is_rolling = self.purpose.keeps == Keep::Nothing;
        let pair = &mut filtered[if is_rolling { 0 } else { t * height }..][..2 * height];
        let (first, second) = pair.split_at_mut(height);
        if is_rolling && t % 2 == 1 { (second, first) } else { (first, second) }
    }

    /// Multiplies the running likelihood by a step's scaling factor. For each segment that ends at this step, copies
    /// α̂ to its message, from which the next segment starts.
    #[inline(always)]
    fn finish_step<R: Semiring, S: Simd>(
        &mut self,
        batch: &Batch,
        t: usize,
        scale: Vector<S>,
        filtered: &[Row],
    ) {
        let s = scale.simd();
        self.running.multiply::<R, S>(s, t, self.lengths.load(s).gt(t as i64 as f64).select(scale, R::ONE));
        if t + 1 >= self.shortest && !self.messages.is_empty() {
            send_on(batch, t, [filtered, &self.filtered_error], &mut self.messages);
        }
    }
}

impl<'a, R: Semiring> Lattice<'a, R> {
    /// Runs the batch from the vectors in `messages`, and replaces them with the vector at each segment's end.
    pub fn new(
        chain: &'a Chain<'a, R>,
        batch: Batch<'a>,
        purpose: Purpose,
        messages: Messages,
    ) -> Result<Self> {
        let (height, tile_len) = (batch.height(), tile_len(chain, &batch));
        let [filtered, evidence, weights] = match purpose.keeps {
            Keep::Nothing => [2, tile_len, tile_len],
            Keep::Filtered => [batch.len + 1, tile_len, batch.len],
            Keep::Everything => [batch.len + 1, batch.len, batch.len],
        };
        let mut lattice = Self {
            chain,
            batch,
            filtered: Scratch::new(filtered * height),
            evidence: Scratch::new(evidence * height),
            weights: Scratch::new(weights * chain.weights_per_step(batch.layout)),
            scores: Default::default(),
        };
        let product = chain.operator.product(Direction::Forward, batch.layout)?;
        let mut pass = PassState {
            purpose,
            start: &chain.start,
            first_evidence: 0,
            first_weights: 0,
            messages,
            running: RunningScore::new::<R>(),
            lengths: batch.lengths(),
            shortest: batch.segments.iter().map(|segment| segment.len).fold(batch.len, usize::min),
            error_counts_from: match chain.tracks_error && !purpose.is_causal {
                true => batch.per_lane(|segment| segment.len - usize::from(segment.is_last)),
                false => Row::default(),
            },
            filtered_error: Scratch::filled(if chain.tracks_error { height } else { 0 }, 0.0),
            has_error: chain.tracks_error,
        };
        lattice.filtered[..height].fill(Row::splat(R::ZERO));
        for (lane, vector) in pass.messages.iter().enumerate() {
            let columns = [&mut lattice.filtered, &mut pass.filtered_error];
            for (part, column) in vector.chunks_exact(batch.states).zip(columns) {
                batch.layout.write(lane, part, column);
            }
        }

        for tile in batch.tiles(tile_len) {
            lattice.load(&tile, &mut pass);
            lattice.advance(&product, tile.columns.clone(), &mut pass);
            chain.poll_after(&tile)?;
        }
        lattice.scores = pass.running.scores(chain, &batch);
        Ok(lattice)
    }

    /// The step into the frame of a column, in a lattice that keeps its weights.
    #[inline(always)]
    pub fn step(&self, column: usize) -> Step<'_> {
        Step::new(
            &self.weights,
            self.chain.weights_per_step(self.batch.layout),
            column,
            self.batch.row + column,
        )
    }

    /// Puts the tile's likelihoods and weights in the lattice.
    fn load(&mut self, tile: &Tile, pass: &mut PassState<'a, '_>) {
        let (chain, height, first) = (self.chain, self.batch.height(), tile.columns.start);
        pass.first_evidence = if pass.purpose.keeps == Keep::Everything { 0 } else { first };
        pass.first_weights = if pass.purpose.keeps == Keep::Nothing { first } else { 0 };
        let columns =
            &mut self.evidence[(first - pass.first_evidence) * height..][..tile.columns.len() * height];
        let holds_start = likelihoods::load(chain, &self.batch, tile, columns, &mut pass.running.shifts);
        pass.start = if holds_start { &[] } else { &chain.start };
        if let count @ 1.. = chain.weights_per_step(self.batch.layout) {
            let weights = &mut self.weights[(first - pass.first_weights) * count..][..tile.steps * count];
            chain.operator.load_weights(chain.problem.evidence, tile, weights);
        }
    }

    /// Takes these steps, each of them quickly if it can.
    fn advance(&mut self, product: &Product<R>, mut steps: Range<usize>, pass: &mut PassState) {
        if const { R::LOGARITHMIC && R::SUMS } || self.chain.tracks_error {
            return self.take_careful_steps(product, steps, pass);
        }
        while let Some(t) = with_multiplier!(R, product, [Tall, Wide, Banded, Varying], multiplier => {
            vectorized!(s => self.take_quick_steps(s, multiplier, steps.clone(), pass))
        }) {
            self.take_careful_steps(product, t..t + 1, pass);
            steps.start = t + 1;
        }
    }

    /// The recursion itself. It stops at the first step that needs care, and returns that step.
    #[inline(always)]
    fn take_quick_steps<S: Simd, M: Multiplier<R>>(
        &mut self,
        s: S,
        multiplier: M,
        steps: Range<usize>,
        pass: &mut PassState,
    ) -> Option<usize> {
        let (batch, (layout, height)) = (self.batch, M::shape(&self.batch));
        let (Purpose { keeps, is_causal }, weight_count) =
            (pass.purpose, self.chain.weights_per_step(layout));
        let (least, most) =
            if R::LOGARITHMIC { (-UNSCALED_SCORE, UNSCALED_SCORE) } else { underflow::UNSCALED_RANGE };
        let (lattice, weights) = (&mut self.filtered[..], &self.weights[..]);
        let evidence = self.evidence[(steps.start - pass.first_evidence) * height..].chunks_exact_mut(height);
        for (t, likelihoods) in steps.zip(evidence) {
            let (previous, filtered) = pass.columns(lattice, height, t);

            // Predict, and weigh by the likelihoods. `scale` becomes Σ α̂.
            let (begins, mut scale) = (batch.begins(t), Vector::splat(s, R::ZERO));
            if begins != Lanes::MAX {
                let step = Step::new(weights, weight_count, t - pass.first_weights, batch.row + t);
                multiplier.apply(
                    s,
                    step,
                    previous,
                    filtered,
                    #[inline(always)]
                    |j, predicted| {
                        let joint = R::times(predicted, likelihoods[j].load(s));
                        scale = R::plus(joint, scale);
                        joint
                    },
                );
            }
            if begins != 0 {
                let begins = Mask::from_bits(s, begins);
                scale = Vector::splat(s, R::ZERO);
                for j in 0..height {
                    let first = R::times(start_row::<R, S>(s, pass.start, layout, j), likelihoods[j].load(s));
                    let joint = begins.select(first, filtered[j].load(s));
                    (filtered[j], scale) = (joint.row(), R::plus(joint, scale));
                }
            }
            let scale = layout.over_states::<R, S>(scale);

            // Scale, if that is due.
            let some_end = t + 1 >= pass.shortest || batch.begins(t + 1) != 0;
            if is_causal || some_end || t % STEPS_BETWEEN_SCALINGS == 0 || !scale.is_within(least, most) {
                if R::LOGARITHMIC && (scale.abs().gt(HUGE_SCORE) & scale.gt(R::ZERO)).any() {
                    return Some(t);
                }
                let inverse = R::inverse(scale);
                multiply_rows::<R, S>(filtered, inverse);
                if keeps == Keep::Everything {
                    multiply_rows::<R, S>(likelihoods, inverse);
                }
                pass.finish_step::<R, S>(&batch, t, scale, filtered);
            }
        }
        None
    }

    /// The same recursion, with every step scaled before the likelihoods are multiplied in.
    #[inline(never)]
    fn take_careful_steps(&mut self, product: &Product<R>, steps: Range<usize>, pass: &mut PassState) {
        let (batch, height) = (&self.batch, self.batch.height());
        let tracks_error = !R::LOGARITHMIC && self.chain.tracks_error;
        let weight_count = self.chain.weights_per_step(batch.layout);
        let mut predicted_error = Scratch::new(pass.filtered_error.len());
        let evidence = self.evidence[(steps.start - pass.first_evidence) * height..].chunks_exact_mut(height);
        if pass.has_error {
            let previous = pass.columns(&mut self.filtered, height, steps.start).0;
            pass.has_error = !drop_if_negligible(&mut pass.filtered_error, previous);
        }
        vectorized!(s => for (t, likelihoods) in steps.zip(evidence) {
            // The prediction is made in the place of α̂.
            let ((previous, filtered), begins) = (pass.columns(&mut self.filtered, height, t), batch.begins(t));
            if begins != Lanes::MAX {
                let step = Step::new(&self.weights, weight_count, t - pass.first_weights, batch.row + t);
                product.write(step, previous, filtered);
                if pass.has_error {
                    product.write(step, &pass.filtered_error, &mut predicted_error);
                }
            }
            if begins != 0 {
                let begins = Mask::from_bits(s, begins);
                for (j, predicted) in filtered.iter_mut().enumerate() {
                    *predicted = begins.select(start_row::<R, _>(s, pass.start, batch.layout, j), predicted.load(s)).row();
                }
                for error in &mut *predicted_error {
                    *error = begins.select(0.0, error.load(s)).row();
                }
            }
            let mut scale = Vector::splat(s, R::ZERO);
            for (predicted, likelihood) in filtered.iter().zip(&*likelihoods) {
                scale = R::times_plus(predicted.load(s), likelihood.load(s), scale);
            }
            let mut scale = batch.layout.over_states::<R, _>(scale);

            if tracks_error {
                let (inverse, had_error) = (R::inverse(scale), pass.has_error);
                pass.has_error |= scale_and_raise(inverse, filtered, likelihoods);
                if pass.has_error {
                    if !had_error {
                        predicted_error.fill(Row::default());
                    }
                    let error = carry_error(inverse, filtered, likelihoods, &predicted_error, &mut pass.filtered_error);
                    let error_counts = pass.error_counts_from.load(s).le(t as f64) | Mask::from_bits(s, batch.begins(t + 1));
                    let counted = (pass.lengths.load(s).gt(t as f64) & error_counts).select(error, 0.0);
                    let bound = &mut pass.running.error_bound;
                    *bound = batch.layout.over_states::<R, _>(counted).max(bound.load(s)).row();
                }
            } else {
                multiply_rows::<R, _>(likelihoods, R::inverse(scale));
                for (predicted, evidence) in filtered.iter_mut().zip(&*likelihoods) {
                    *predicted = R::times(predicted.load(s), evidence.load(s)).row();
                }
            }
            if R::LOGARITHMIC && R::SUMS {
                // The largest term goes first: if it is huge, it would round the rest of the sum away.
                scale += renormalize::<MaxPlus, _>(s, batch.layout, filtered, likelihoods);
                scale += renormalize::<R, _>(s, batch.layout, filtered, likelihoods);
            }
            pass.finish_step::<R, _>(batch, t, scale, filtered);
        });
    }
}

/// The columns in a tile. Its likelihoods should still be in the cache when the recursion comes to them.
fn tile_len<R: Semiring>(chain: &Chain<R>, batch: &Batch) -> usize {
    let len = batch.tile_len((256 / batch.states).clamp(4, MOST_TILE_STEPS).next_power_of_two());
    // When a segment runs alone, its likelihoods are computed for sixteen frames at once, so a tile should have at
    // least sixteen. If states share their emissions, the likelihoods are cheap and a tile may have as few as four
    // frames.
    let fewest = if chain.problem.emission_of.is_some() { 4 } else { LANES };
    if batch.layout == LaneLayout::States {
        len.min((8192 / batch.states).next_power_of_two().max(fewest))
    } else {
        len
    }
}

/// The part of π that goes with one row of a column; one if the likelihoods hold π.
#[inline(always)]
fn start_row<R: Semiring, S: Simd>(s: S, start: &[f64], layout: LaneLayout, row: usize) -> Vector<S> {
    match layout {
        _ if start.is_empty() => Vector::splat(s, R::ONE),
        LaneLayout::Segments => Vector::splat(s, start[row]),
        LaneLayout::States => Row::padded(&start[row * LANES..], R::ZERO).load(s),
    }
}

#[inline(always)]
fn multiply_rows<R: Semiring, S: Simd>(rows: &mut [Row], factor: Vector<S>) {
    for row in rows {
        *row = R::times(row.load(factor.simd()), factor).row();
    }
}

/// Writes α̂ and its error to the messages of the segments that end at step `t`.
#[inline(never)]
fn send_on(batch: &Batch, t: usize, columns: [&[Row]; 2], messages: &mut Messages) {
    for (lane, vector) in
        messages.iter_mut().enumerate().filter(|&(lane, _)| batch.segments[lane].len == t + 1)
    {
        for (part, column) in vector.chunks_exact_mut(batch.states).zip(columns) {
            batch.layout.read(lane, column, part);
        }
    }
}
