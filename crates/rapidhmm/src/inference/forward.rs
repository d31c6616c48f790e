//! The forward recursion over one batch, in any arithmetic: cₜ α̂ₜ(j) = bₜ(j) Σᵢ α̂ₜ₋₁(i) Aᵢⱼ.
//!
//! Any positive cₜ gives the same likelihood and posteriors, and summing and dividing take longer than the
//! rest of a small step. So most steps take cₜ = 1, and α̂ is brought back to a sum of one only now and then,
//! when it drifts far, and wherever it is read as it stands.

use super::batch::{Batch, Lanes, Layout, MOST_TILE_STEPS, Tile};
use super::chain::Chain;
use super::guard::{self, FLOOR};
use super::likelihoods::{exponentiate, fold_in};
use super::log_space::renormalize;
use super::seams::Relay;
use super::verdict::{Tally, Verdict};
use crate::simd::{LANES, Mask, MaxPlus, Row, Scratch, Semiring, Simd, Vector};
use crate::{Result, vectorized};

/// Scaling at regular steps is a branch that the processor predicts, and spares most irregular ones.
const STEPS_BETWEEN_SCALINGS: usize = 8;

/// What a forward pass is for.
#[derive(Clone, Copy)]
pub struct Purpose {
    /// Whether every column is kept, or only those of the tile at hand.
    pub keeps_lattice: bool,
    /// Whether α̂ is read as it stands at every frame, or only at a sequence's last.
    pub is_causal: bool,
}

/// The forward pass's tables for one batch.
pub struct Lattice<'a, R> {
    pub chain: &'a Chain<'a, R>,
    pub batch: Batch<'a>,
    /// α̂ for the frame before the segments, and then for each of their frames.
    pub filtered: Scratch,
    /// bₜ / cₜ for each frame.
    pub evidence: Scratch,
    /// The weights of the moves into each frame, if they change with time.
    pub weights: Scratch,
    pub verdicts: [Verdict; LANES],
}

/// What the recursion carries from one tile to the next, besides α̂.
struct Progress<'a, 'r> {
    purpose: Purpose,
    /// The start vector; empty once it is part of the first frame's likelihoods.
    start: &'a [f64],
    relay: Relay<'r>,
    tally: Tally,
    /// The length of each lane's segment.
    lengths: Row,
    /// The step from which each lane's doubt counts, as it does wherever a train's sequence ends.
    judged_from: Row,
    predicted: Scratch,
    /// In a guarded chain, the doubtful part of α̂ and of the prediction.
    doubtful: Scratch,
    carried: Scratch,
}

impl<'a, R: Semiring> Lattice<'a, R> {
    /// Runs the batch from the relay's vectors, and replies with the vector at each segment's end.
    pub fn new(chain: &'a Chain<'a, R>, batch: Batch<'a>, purpose: Purpose, relay: Relay) -> Result<Self> {
        // A tile of likelihoods should still be in the nearest cache when the recursion comes to it.
        let tile_steps = (256 / batch.states).clamp(4, MOST_TILE_STEPS).next_power_of_two();
        let (height, varying) = (batch.height(), chain.varying_weights());
        let columns = if purpose.keeps_lattice { batch.len } else { batch.tile_len(tile_steps) };
        let mut lattice = Self {
            chain,
            batch,
            filtered: Scratch::new((columns + 1) * height),
            evidence: Scratch::new(columns * height),
            weights: Scratch::new(columns * varying),
            verdicts: Default::default(),
        };
        let guarded_height = if chain.is_guarded { height } else { 0 };
        let mut progress = Progress {
            purpose,
            start: &chain.start,
            relay,
            tally: Tally::new::<R>(),
            lengths: batch.per_lane(|segment| segment.len),
            judged_from: match chain.is_guarded && !purpose.is_causal {
                true => batch.per_lane(|segment| segment.len - usize::from(segment.is_last)),
                false => Row::default(),
            },
            predicted: Scratch::new(height),
            doubtful: Scratch::filled(guarded_height, 0.0),
            carried: Scratch::new(guarded_height),
        };
        lattice.filtered[..height].fill(Row::splat(R::ZERO));
        for (lane, vector) in progress.relay.received().enumerate() {
            for (part, column) in
                vector.chunks_exact(batch.states).zip([&mut lattice.filtered, &mut progress.doubtful])
            {
                (0..batch.states)
                    .for_each(|state| Row::flatten_mut(column)[batch.index(lane, state)] = part[state]);
            }
        }

        for tile in batch.tiles(tile_steps) {
            let first = if purpose.keeps_lattice { tile.columns.start } else { 0 };
            lattice.load(&tile, first, &mut progress);
            vectorized!(s => lattice.advance(s, &tile, first, &mut progress));
            chain.poll_after(&tile)?;
            if !purpose.keeps_lattice && tile.columns.end < batch.len {
                let last = tile.columns.len() * height;
                lattice.filtered.copy_within(last..last + height, 0);
            }
        }
        lattice.verdicts = progress.tally.verdicts(chain, &batch);
        Ok(lattice)
    }

    /// Puts the tile's likelihoods and weights in the columns from `first` on.
    fn load(&mut self, tile: &Tile, first: usize, progress: &mut Progress<'a, '_>) {
        let (source, height, varying) =
            (self.chain.problem.evidence, self.batch.height(), self.chain.varying_weights());
        let columns = &mut self.evidence[first * height..][..tile.columns.len() * height];
        let (chain, shifts) = (self.chain, &mut progress.tally.shifts);
        let log_end = chain.log_end.as_ref().filter(|_| self.batch.ends_in(tile).next().is_some());
        progress.start = &chain.start;
        self.batch.fill_columns(tile, columns, |table| {
            if !R::LOGARITHMIC && log_end.is_none() && source.likelihoods(&tile.spans, tile.steps, table) {
                return;
            }
            source.log_likelihoods(&tile.spans, tile.steps, table);
            if let Some(log_start) = chain.uneven_log_start.as_ref().filter(|_| !R::LOGARITHMIC) {
                fold_in(log_start, self.batch.begins_in(tile), table, shifts);
                progress.start = &[];
            }
            if let Some(log_end) = log_end {
                fold_in(log_end, self.batch.ends_in(tile), table, shifts);
            }
            if !R::LOGARITHMIC {
                exponentiate(tile, table, shifts);
            }
        });
        if varying > 0 {
            let weights = &mut self.weights[first * varying..][..tile.steps * varying];
            source.log_weights(&tile.spans, tile.steps, weights);
            if !R::LOGARITHMIC {
                vectorized!(s => for row in weights {
                    *row = guard::raised_exp(row.load(s)).row();
                });
            }
        }
    }

    /// The recursion itself, over one tile.
    #[inline(always)]
    fn advance<S: Simd>(&mut self, s: S, tile: &Tile, first: usize, progress: &mut Progress) {
        let (chain, batch) = (self.chain, &self.batch);
        let (height, varying) = (batch.height(), chain.varying_weights());
        let product = chain.product(&chain.incoming, batch.layout);
        let Progress { purpose, start, relay, tally, lengths, judged_from, predicted, doubtful, carried } =
            progress;
        let predicted = &mut predicted[..height];
        let is_guarded = !R::LOGARITHMIC && chain.is_guarded;
        // The floor has to stand at the same height in every run, or seams would never agree.
        let always_scales = purpose.is_causal || is_guarded || R::LOGARITHMIC && R::SUMS;
        let (least, most) = if R::LOGARITHMIC { (-256.0, 256.0) } else { guard::UNSCALED_RANGE };
        let shortest = -(-lengths.load(s)).largest() as usize;

        let (mut previous, mut later) = self.filtered[first * height..].split_at_mut(height);
        let likelihoods = self.evidence[first * height..].chunks_exact_mut(height);
        for (column, (t, likelihoods)) in (first..).zip(tile.columns.clone().zip(likelihoods)) {
            let filtered;
            (filtered, later) = later.split_at_mut(height);
            let weights = &self.weights[column * varying..][..varying];

            let (begins, joints) = (batch.begins(t), batch.begins(t + 1));
            let mut scale = Vector::splat(s, R::ZERO);
            if begins != Lanes::MAX {
                product.apply::<R, S>(
                    s,
                    weights,
                    previous,
                    #[inline(always)]
                    |j, sum| {
                        let joint = R::times(sum, likelihoods[j].load(s));
                        (predicted[j], filtered[j], scale) = (sum.row(), joint.row(), R::plus(scale, joint));
                    },
                );
                if is_guarded {
                    let carried = &mut carried[..];
                    product.apply::<R, S>(
                        s,
                        weights,
                        doubtful,
                        #[inline(always)]
                        |j, sum| carried[j] = sum.row(),
                    );
                }
            }
            if begins != 0 {
                let begins = Mask::from_bits(s, begins);
                scale = begin::<R, S>(
                    s,
                    begins,
                    start,
                    batch.layout,
                    [predicted, carried, filtered],
                    likelihoods,
                );
            }
            let scale = batch.layout.over_states::<R, S>(scale);
            let some_end = t + 1 >= shortest || joints != 0;
            let is_due = always_scales || some_end || t % STEPS_BETWEEN_SCALINGS == 0;
            if is_due || (scale.lt(least) | scale.gt(most)).any() {
                let (inverse, is_live) = (R::inverse(scale), lengths.load(s).gt(t as f64));
                let mut scale = scale;
                if is_guarded {
                    let doubt =
                        absorb_guarded(s, inverse, [predicted, carried], likelihoods, [filtered, doubtful]);
                    let is_judged = judged_from.load(s).le(t as f64) | Mask::from_bits(s, joints);
                    let doubt = (is_live & is_judged).select(doubt, 0.0);
                    tally.doubt = batch.layout.over_states::<R, S>(doubt).max(tally.doubt.load(s)).row();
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
                tally.multiply::<R, S>(s, t, is_live.select(scale, R::ONE));
                if some_end && !relay.is_empty() {
                    hand_on(batch, t, filtered, doubtful, relay);
                }
            }
            previous = filtered;
        }
    }
}

/// Takes the step from the start vector in the lanes that begin a sequence. Returns Σ α̂ over the rows.
#[inline(always)]
fn begin<R: Semiring, S: Simd>(
    s: S,
    begins: Mask<S>,
    start: &[f64],
    layout: Layout,
    [predicted, carried, filtered]: [&mut [Row]; 3],
    likelihoods: &[Row],
) -> Vector<S> {
    let mut scale = Vector::splat(s, R::ZERO);
    for (j, (predicted, likelihood)) in predicted.iter_mut().zip(likelihoods).enumerate() {
        let start = match layout {
            _ if start.is_empty() => Row::splat(R::ONE),
            Layout::Chains => Row::splat(start[j]),
            Layout::States => Row(std::array::from_fn(|i| *start.get(j * LANES + i).unwrap_or(&R::ZERO))),
        };
        *predicted = begins.select(start.load(s), predicted.load(s)).row();
        filtered[j] = R::times(predicted.load(s), likelihood.load(s)).row();
        scale = R::plus(scale, filtered[j].load(s));
    }
    for carried in carried {
        *carried = begins.select(0.0, carried.load(s)).row();
    }
    scale
}

/// Turns the prediction and its doubtful part into α̂, raised to the floor, and its doubtful part. Returns the
/// sum of that part over the rows.
#[inline(always)]
fn absorb_guarded<S: Simd>(
    s: S,
    inverse: Vector<S>,
    [predicted, carried]: [&[Row]; 2],
    likelihoods: &mut [Row],
    [filtered, doubtful]: [&mut [Row]; 2],
) -> Vector<S> {
    let (added, mut doubt) = (inverse * guard::ADDED_PER_STEP, Vector::splat(s, 0.0));
    for j in 0..filtered.len() {
        let (predicted, likelihood) = (predicted[j].load(s), likelihoods[j].load(s));
        // A state that cannot be reached gets no evidence, or its β̂ would overflow.
        let likelihood = predicted.gt(0.0).select(likelihood, 0.0);
        let raised = (predicted * likelihood * inverse).max(likelihood.gt(0.0).select(FLOOR, 0.0));
        let evidence = likelihood * inverse;
        let part = carried[j].load(s).mul_add(evidence, added).min(raised);
        (filtered[j], likelihoods[j], doubtful[j]) = (raised.row(), evidence.row(), part.row());
        doubt += part;
    }
    doubt
}

/// Hands on the vectors of the segments that end at step `t`.
#[inline(never)]
fn hand_on(batch: &Batch, t: usize, filtered: &[Row], doubtful: &[Row], relay: &mut Relay) {
    for (lane, vector) in relay.replies().enumerate().filter(|&(lane, _)| batch.segments[lane].len == t + 1) {
        for (part, column) in vector.chunks_exact_mut(batch.states).zip([filtered, doubtful]) {
            (0..batch.states).for_each(|state| part[state] = Row::flatten(column)[batch.index(lane, state)]);
        }
    }
}
