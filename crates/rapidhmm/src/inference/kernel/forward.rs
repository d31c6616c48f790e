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
//! a sequence ends, and wherever α̂ is read as it stands.
//!
//! If the chain [tracks its error](super::underflow), a second vector goes through the same steps.

use super::batch::{Batch, LaneLayout, Lanes, MOST_TILE_STEPS, Tile};
use super::chain::Chain;
use super::likelihoods;
use super::log_space::renormalize;
use super::messages::Messages;
use super::operator::{Direction, Product, Step};
use super::score::{RunningScore, SegmentScore};
use super::underflow::{self, FLOOR};
use crate::simd::{LANES, Mask, MaxPlus, Row, Scratch, Semiring, Simd, Vector};
use crate::{Result, vectorized};

/// Scaling at regular steps is a branch that the processor predicts, and spares most irregular ones.
const STEPS_BETWEEN_SCALINGS: usize = 8;

/// Which of a lattice's tables hold every step. The others hold only the tile at hand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Nothing,
    /// α̂ and the weights.
    Filtered,
    Everything,
}

/// What a forward pass is for.
#[derive(Clone, Copy)]
pub struct Purpose {
    pub keeps: Keep,
    /// Whether α̂ is read as it stands at every frame, or only at a sequence's last.
    pub is_causal: bool,
}

/// The forward pass's tables for one batch. Each has a *column* of rows for every step.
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
struct Progress<'a, 'm, R> {
    purpose: Purpose,
    product: Product<'a, R>,
    /// π; empty if it is already part of the tile's likelihoods.
    start: &'a [f64],
    messages: Messages<'m>,
    running: RunningScore,
    /// The length of each lane's segment.
    lengths: Row,
    /// The step from which each lane's error counts. It also counts wherever a packed sequence ends.
    judged_from: Row,
    predicted: Scratch,
    /// If the error is tracked, the parts of α̂ and of the prediction that the floor may have added.
    filtered_error: Scratch,
    predicted_error: Scratch,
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
        let columns = if purpose.keeps == Keep::Nothing { tile_len } else { batch.len };
        let mut lattice = Self {
            chain,
            batch,
            filtered: Scratch::new((columns + 1) * height),
            evidence: Scratch::new(
                if purpose.keeps == Keep::Everything { columns } else { tile_len } * height,
            ),
            weights: Scratch::new(columns * chain.weights_per_step(batch.layout)),
            scores: Default::default(),
        };
        let error_height = if chain.tracks_error { height } else { 0 };
        let mut progress = Progress {
            purpose,
            product: chain.operator.product(Direction::Forward, batch.layout)?,
            start: &chain.start,
            messages,
            running: RunningScore::new::<R>(),
            lengths: batch.per_lane(|segment| segment.len),
            judged_from: match chain.tracks_error && !purpose.is_causal {
                true => batch.per_lane(|segment| segment.len - usize::from(segment.is_last)),
                false => Row::default(),
            },
            predicted: Scratch::new(height),
            filtered_error: Scratch::filled(error_height, 0.0),
            predicted_error: Scratch::new(error_height),
        };
        lattice.filtered[..height].fill(Row::splat(R::ZERO));
        for (lane, vector) in progress.messages.iter().enumerate() {
            let columns = [&mut lattice.filtered, &mut progress.filtered_error];
            for (part, column) in vector.chunks_exact(batch.states).zip(columns) {
                batch.layout.write(lane, part, column);
            }
        }

        for tile in batch.tiles(tile_len) {
            let first = if purpose.keeps == Keep::Nothing { 0 } else { tile.columns.start };
            lattice.load(&tile, first, &mut progress);
            vectorized!(s => lattice.advance(s, &tile, first, &mut progress));
            chain.poll_after(&tile)?;
            if purpose.keeps == Keep::Nothing && tile.columns.end < batch.len {
                let last = tile.columns.len() * height;
                lattice.filtered.copy_within(last..last + height, 0);
            }
        }
        lattice.scores = progress.running.scores(chain, &batch);
        Ok(lattice)
    }

    /// The step into the frame of a column, in a lattice that keeps its weights.
    #[inline(always)]
    pub fn step(&self, column: usize) -> Step<'_> {
        let count = self.chain.weights_per_step(self.batch.layout);
        Step { weights: &self.weights[column * count..][..count], row: self.batch.segments[0].row + column }
    }

    /// Puts the tile's likelihoods and weights in the lattice, where its first column is `first`.
    fn load(&mut self, tile: &Tile, first: usize, progress: &mut Progress<'a, '_, R>) {
        let (chain, height) = (self.chain, self.batch.height());
        let skipped = if progress.purpose.keeps == Keep::Everything { first } else { 0 };
        let columns = &mut self.evidence[skipped * height..][..tile.columns.len() * height];
        let holds_start = likelihoods::load(chain, &self.batch, tile, columns, &mut progress.running.shifts);
        progress.start = if holds_start { &[] } else { &chain.start };
        if let count @ 1.. = chain.weights_per_step(self.batch.layout) {
            let weights = &mut self.weights[first * count..][..tile.steps * count];
            chain.operator.load_weights(chain.problem.evidence, tile, weights);
        }
    }

    /// The recursion itself, over one tile.
    #[inline(always)]
    fn advance<S: Simd>(&mut self, s: S, tile: &Tile, first: usize, progress: &mut Progress<R>) {
        let (chain, batch) = (self.chain, &self.batch);
        let (height, weight_count) = (batch.height(), chain.weights_per_step(batch.layout));
        let Progress {
            purpose,
            product,
            start,
            messages,
            running,
            lengths,
            judged_from,
            predicted,
            filtered_error,
            predicted_error,
        } = progress;
        let (product, predicted, first_row) = (*product, &mut predicted[..height], batch.segments[0].row);
        let tracks_error = !R::LOGARITHMIC && chain.tracks_error;
        // The floor has to stand at the same height in every run, or two runs would never agree at a checkpoint.
        let always_scales = purpose.is_causal || tracks_error || R::LOGARITHMIC && R::SUMS;
        let (least, most) = if R::LOGARITHMIC { (-256.0, 256.0) } else { underflow::UNSCALED_RANGE };
        let shortest = -(-lengths.load(s)).largest() as usize;

        let (mut previous, mut later) = self.filtered[first * height..].split_at_mut(height);
        let skipped = if purpose.keeps == Keep::Everything { first } else { 0 };
        let likelihoods = self.evidence[skipped * height..].chunks_exact_mut(height);
        for (column, (t, likelihoods)) in (first..).zip(tile.columns.clone().zip(likelihoods)) {
            let filtered;
            (filtered, later) = later.split_at_mut(height);
            let step =
                Step { weights: &self.weights[column * weight_count..][..weight_count], row: first_row + t };

            // Predict, and weigh by the likelihoods. `scale` becomes Σ α̂.
            let (begins, ends) = (batch.begins(t), batch.begins(t + 1));
            let mut scale = Vector::splat(s, R::ZERO);
            if begins != Lanes::MAX {
                product.apply(
                    s,
                    step,
                    previous,
                    #[inline(always)]
                    |j, sum| {
                        let joint = R::times(sum, likelihoods[j].load(s));
                        (predicted[j], filtered[j], scale) = (sum.row(), joint.row(), R::plus(scale, joint));
                    },
                );
                if tracks_error {
                    let errors = &mut predicted_error[..];
                    product.apply(
                        s,
                        step,
                        filtered_error,
                        #[inline(always)]
                        |j, sum| errors[j] = sum.row(),
                    );
                }
            }
            if begins != 0 {
                let (begins, columns) =
                    (Mask::from_bits(s, begins), [&mut *predicted, predicted_error, filtered]);
                scale = begin::<R, S>(s, begins, start, batch.layout, columns, likelihoods);
            }
            let scale = batch.layout.over_states::<R, S>(scale);

            // Scale, if that is due.
            let some_end = t + 1 >= shortest || ends != 0;
            let is_due = always_scales || some_end || t % STEPS_BETWEEN_SCALINGS == 0;
            if is_due || (scale.lt(least) | scale.gt(most)).any() {
                let (inverse, is_live) = (R::inverse(scale), lengths.load(s).gt(t as f64));
                let mut scale = scale;
                if tracks_error {
                    let error = scale_with_error(
                        s,
                        inverse,
                        [predicted, predicted_error],
                        likelihoods,
                        [filtered, filtered_error],
                    );
                    let is_judged = judged_from.load(s).le(t as f64) | Mask::from_bits(s, ends);
                    let error = batch.layout.over_states::<R, S>((is_live & is_judged).select(error, 0.0));
                    running.error_bound = error.max(running.error_bound.load(s)).row();
                } else {
                    // Dividing the likelihood first keeps a huge logarithm from rounding the prediction away.
                    for j in 0..height {
                        let evidence = R::times(likelihoods[j].load(s), inverse);
                        (filtered[j], likelihoods[j]) =
                            (R::times(predicted[j].load(s), evidence).row(), evidence.row());
                    }
                }
                if R::LOGARITHMIC && R::SUMS {
                    // The largest term goes first: if it is huge, it would round the rest of the sum away.
                    scale += renormalize::<MaxPlus, S>(s, batch.layout, filtered, likelihoods);
                    scale += renormalize::<R, S>(s, batch.layout, filtered, likelihoods);
                }
                running.multiply::<R, S>(s, t, is_live.select(scale, R::ONE));
                if some_end && !messages.is_empty() {
                    send_on(batch, t, [filtered, filtered_error], messages);
                }
            }
            previous = filtered;
        }
    }
}

/// The columns in a tile. Its likelihoods should still be in the cache when the recursion comes to them.
fn tile_len<R: Semiring>(chain: &Chain<R>, batch: &Batch) -> usize {
    let len = batch.tile_len((256 / batch.states).clamp(4, MOST_TILE_STEPS).next_power_of_two());
    // A lone segment's evidence is worked out for sixteen frames at once. Where states share their emissions that is
    // a small part of the work, and it may serve fewer frames.
    let fewest = if chain.problem.emission_of.is_some() { 4 } else { LANES };
    if batch.layout == LaneLayout::States {
        len.min((8192 / batch.states).next_power_of_two().max(fewest))
    } else {
        len
    }
}

/// Takes the step from the start vector in the lanes that begin a sequence. Returns Σ α̂ over the rows.
#[inline(always)]
fn begin<R: Semiring, S: Simd>(
    s: S,
    begins: Mask<S>,
    start: &[f64],
    layout: LaneLayout,
    [predicted, predicted_error, filtered]: [&mut [Row]; 3],
    likelihoods: &[Row],
) -> Vector<S> {
    let mut scale = Vector::splat(s, R::ZERO);
    for (j, (predicted, likelihood)) in predicted.iter_mut().zip(likelihoods).enumerate() {
        let start = match layout {
            _ if start.is_empty() => Row::splat(R::ONE),
            LaneLayout::Segments => Row::splat(start[j]),
            LaneLayout::States => Row::padded(&start[j * LANES..], R::ZERO),
        };
        *predicted = begins.select(start.load(s), predicted.load(s)).row();
        filtered[j] = R::times(predicted.load(s), likelihood.load(s)).row();
        scale = R::plus(scale, filtered[j].load(s));
    }
    for error in predicted_error {
        *error = begins.select(0.0, error.load(s)).row();
    }
    scale
}

/// Turns the prediction and its error into α̂, scaled and raised to the floor, and its error. Returns the sum of
/// that error over the rows.
#[inline(always)]
fn scale_with_error<S: Simd>(
    s: S,
    inverse: Vector<S>,
    [predicted, predicted_error]: [&[Row]; 2],
    likelihoods: &mut [Row],
    [filtered, filtered_error]: [&mut [Row]; 2],
) -> Vector<S> {
    let (added, mut total) = (inverse * underflow::ADDED_PER_STEP, Vector::splat(s, 0.0));
    for j in 0..filtered.len() {
        let (predicted, likelihood) = (predicted[j].load(s), likelihoods[j].load(s));
        // A state that cannot be reached gets no evidence, or its β̂ would overflow.
        let likelihood = predicted.gt(0.0).select(likelihood, 0.0);
        let raised = (predicted * likelihood * inverse).max(likelihood.gt(0.0).select(FLOOR, 0.0));
        let evidence = likelihood * inverse;
        let error = predicted_error[j].load(s).mul_add(evidence, added).min(raised);
        (filtered[j], likelihoods[j], filtered_error[j]) = (raised.row(), evidence.row(), error.row());
        total += error;
    }
    total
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
