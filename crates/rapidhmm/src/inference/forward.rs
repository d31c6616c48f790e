//! The forward recursion over one batch, in any arithmetic: cₜ α̂ₜ(j) = bₜ(j) Σᵢ α̂ₜ₋₁(i) Aᵢⱼ.

use std::f64::consts::LN_2;

use super::batch::{Batch, Layout, Tile};
use super::chain::Chain;
use super::guard::{self, FLOOR};
use super::seams::Relay;
use crate::simd::{LANES, Row, Scratch, Semiring, Simd, Vector};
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

/// What a forward pass is for.
#[derive(Clone, Copy)]
pub struct Purpose {
    /// Whether every column is kept, or only those of the tile at hand.
    pub keeps_lattice: bool,
    /// Whether doubt counts at every frame, or only at a sequence's last.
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

/// The running totals of each lane.
struct Tally {
    /// The logarithms that were taken out of the likelihoods.
    shifts: Row,
    /// The product of the cₜ is `mantissa` · 2^`exponent`; in log space their sum is `mantissa`.
    mantissa: Row,
    exponent: Row,
    least_scale: Row,
    doubt: Row,
}

impl<'a, R: Semiring> Lattice<'a, R> {
    /// Runs the batch from the relay's vectors, and leaves the vector at each segment's end in their place.
    pub fn new(chain: &'a Chain<'a, R>, batch: Batch<'a>, purpose: Purpose, mut relay: Relay) -> Self {
        // A tile of likelihoods should still be in the nearest cache when the recursion comes to it.
        let tile_steps = (256 / batch.states).clamp(4, 32).next_power_of_two();
        let (height, moves) = (batch.height(), chain.varying_weights());
        let columns = if purpose.keeps_lattice { batch.len } else { batch.tile_len(tile_steps) };
        let mut lattice = Self {
            chain,
            batch,
            filtered: Scratch::new((columns + 1) * height),
            evidence: Scratch::new(columns * height),
            weights: Scratch::new(columns * moves),
            verdicts: Default::default(),
        };
        let mut doubtful = Scratch::filled(if chain.is_guarded { 2 * height } else { 0 }, 0.0);
        lattice.filtered[..height].fill(Row::splat(R::ZERO));
        for (lane, vector) in relay.received().enumerate() {
            for (part, column) in
                vector.chunks_exact(batch.states).zip([&mut lattice.filtered, &mut doubtful])
            {
                (0..batch.states)
                    .for_each(|state| Row::flatten_mut(column)[batch.index(lane, state)] = part[state]);
            }
        }

        let (zero, one) = (Row::default(), Row::splat(R::ONE));
        let mut tally = Tally { shifts: zero, mantissa: one, exponent: zero, least_scale: one, doubt: zero };
        for tile in batch.tiles(tile_steps) {
            let first = if purpose.keeps_lattice { tile.columns.start } else { 0 };
            lattice.load(&tile, first, &mut tally.shifts);
            vectorized!(s => lattice.advance(s, &tile, first, purpose, &mut doubtful, &mut tally, &mut relay));
            if !purpose.keeps_lattice {
                let last = tile.columns.len() * height;
                lattice.filtered.copy_within(last..last + height, 0);
            }
        }
        lattice.judge(&tally);
        lattice
    }

    /// Puts the tile's likelihoods and weights in the columns from `first` on.
    fn load(&mut self, tile: &Tile, first: usize, shifts: &mut Row) {
        let (source, height, moves) =
            (self.chain.problem.evidence, self.batch.height(), self.chain.varying_weights());
        let columns = &mut self.evidence[first * height..][..tile.columns.len() * height];
        self.batch.fill_columns(tile, columns, |table| {
            if R::LOGARITHMIC {
                source.log_likelihoods(&tile.spans, tile.steps, table);
            } else if !source.likelihoods(&tile.spans, tile.steps, table) {
                source.log_likelihoods(&tile.spans, tile.steps, table);
                exponentiate(tile, table, shifts);
            }
        });
        if moves > 0 {
            let weights = &mut self.weights[first * moves..][..tile.steps * moves];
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
    #[expect(
        clippy::too_many_arguments,
        reason = "the loop's state is split so that it can be borrowed apart"
    )]
    fn advance<S: Simd>(
        &mut self,
        s: S,
        tile: &Tile,
        first: usize,
        purpose: Purpose,
        doubtful: &mut [Row],
        tally: &mut Tally,
        relay: &mut Relay,
    ) {
        let (chain, batch) = (self.chain, self.batch);
        let (height, moves) = (batch.height(), chain.varying_weights());
        let product = chain.product(&chain.incoming, batch.layout);
        let (doubtful, carried) = doubtful.split_at_mut(doubtful.len() / 2);
        let lengths = batch.per_lane(|segment| segment.len as f64).load(s);
        let judged_from = batch.per_lane(|segment| match (purpose.is_causal, segment.is_last) {
            (true, _) => 0.0,
            (false, true) => segment.len as f64 - 1.0,
            (false, false) => f64::INFINITY,
        });
        let shortest = if relay.is_empty() { usize::MAX } else { -(-lengths).largest() as usize };

        let (mut previous, mut later) = self.filtered[first * height..].split_at_mut(height);
        let likelihoods = self.evidence[first * height..].chunks_exact_mut(height);
        for (column, (t, likelihoods)) in (first..).zip(tile.columns.clone().zip(likelihoods)) {
            let filtered;
            (filtered, later) = later.split_at_mut(height);
            let weights = &self.weights[column * moves..][..moves];

            let mut scale = Vector::splat(s, R::ZERO);
            product.apply::<R, S>(
                s,
                weights,
                previous,
                #[inline(always)]
                |j, predicted| {
                    filtered[j] = predicted.row();
                    scale = R::times_plus(predicted, likelihoods[j].load(s), scale);
                },
            );
            if !R::LOGARITHMIC && chain.is_guarded {
                product.apply::<R, S>(
                    s,
                    weights,
                    doubtful,
                    #[inline(always)]
                    |j, sum| carried[j] = sum.row(),
                );
            }
            if t == 0 {
                scale = begin::<R, S>(s, chain, &batch, filtered, carried, likelihoods);
            }
            let mut scale = over_states::<R, S>(batch.layout, scale);

            // Dividing the likelihood first keeps a huge logarithm from rounding the prediction away.
            let inverse = R::inverse(scale);
            let is_live = lengths.gt(t as f64);
            if !R::LOGARITHMIC && chain.is_guarded {
                let doubt = absorb_guarded(s, inverse, filtered, likelihoods, carried, doubtful);
                let doubt = (is_live & judged_from.load(s).le(t as f64)).select(doubt, 0.0);
                tally.doubt = over_states::<R, S>(batch.layout, doubt).max(tally.doubt.load(s)).row();
            } else {
                for (filtered, likelihood) in filtered.iter_mut().zip(&mut *likelihoods) {
                    let evidence = R::times(likelihood.load(s), inverse);
                    *filtered = R::times(filtered.load(s), evidence).row();
                    *likelihood = evidence.row();
                }
            }
            if R::LOGARITHMIC && R::SUMS {
                scale += renormalize::<R, S>(s, batch.layout, filtered, likelihoods);
            }

            let scale = is_live.select(scale, R::ONE);
            let total = R::times(tally.mantissa.load(s), scale);
            if R::LOGARITHMIC {
                tally.mantissa = total.row();
            } else {
                let (mantissa, exponent) = total.split_exponent();
                (tally.mantissa, tally.exponent) =
                    (mantissa.row(), (tally.exponent.load(s) + exponent).row());
                tally.least_scale = scale.min(tally.least_scale.load(s)).row();
            }
            if t + 1 >= shortest {
                hand_on(&batch, t, filtered, doubtful, relay);
            }
            previous = filtered;
        }
    }

    fn judge(&mut self, tally: &Tally) {
        let logs = vectorized!(s => {
            let (mantissa, shifts) = (tally.mantissa.load(s), tally.shifts.load(s));
            let shifts = if self.batch.layout == Layout::States { Vector::splat(s, shifts.sum()) } else { shifts };
            if R::LOGARITHMIC { mantissa } else { tally.exponent.load(s).mul_add(LN_2, mantissa.ln()) + shifts }.row()
        });
        for (lane, verdict) in self.verdicts.iter_mut().enumerate() {
            *verdict = Verdict { log_likelihood: logs[lane], doubt: tally.doubt[lane] };
            if !R::LOGARITHMIC && tally.least_scale[lane] == 0.0 {
                verdict.log_likelihood = f64::NEG_INFINITY;
            } else if !R::LOGARITHMIC && !self.chain.is_guarded {
                verdict.doubt = f64::from(tally.least_scale[lane] < guard::LEAST_UNGUARDED_SCALE);
            }
        }
    }
}

/// Turns log-likelihoods into likelihoods relative to each frame's largest, whose logarithm joins `shifts`.
fn exponentiate(tile: &Tile, table: &mut [Row], shifts: &mut Row) {
    let states = table.len() / tile.steps;
    vectorized!(s => {
        let mut total = shifts.load(s);
        for (step, rows) in table.chunks_exact_mut(states).enumerate() {
            let mut largest = Vector::splat(s, f64::MIN);
            for row in &*rows {
                largest = largest.max(row.load(s));
            }
            for row in rows {
                *row = guard::raised_exp(row.load(s) - largest).row();
            }
            total += tile.lengths.load(s).gt(step as f64).select(largest, 0.0);
        }
        *shifts = total.row();
    });
}

/// Completes a sum over a column's rows, so that each lane holds the sum over all states of its segment.
#[inline(always)]
fn over_states<R: Semiring, S: Simd>(layout: Layout, sum: Vector<S>) -> Vector<S> {
    if layout == Layout::States { R::total(sum) } else { sum }
}

/// Predicts from the start vector where a segment begins its sequence. Returns Σ predicted · b over the rows.
#[inline(always)]
fn begin<R: Semiring, S: Simd>(
    s: S,
    chain: &Chain<R>,
    batch: &Batch,
    predicted: &mut [Row],
    carried: &mut [Row],
    likelihoods: &[Row],
) -> Vector<S> {
    let begins = batch.per_lane(|segment| segment.position as f64).load(s).eq(0.0);
    let mut scale = Vector::splat(s, R::ZERO);
    for (j, (predicted, likelihood)) in predicted.iter_mut().zip(likelihoods).enumerate() {
        let start = match batch.layout {
            Layout::Chains => Row::splat(chain.start[j]),
            Layout::States => {
                Row(std::array::from_fn(|i| *chain.start.get(j * LANES + i).unwrap_or(&R::ZERO)))
            }
        };
        *predicted = begins.select(start.load(s), predicted.load(s)).row();
        scale = R::times_plus(predicted.load(s), likelihood.load(s), scale);
    }
    for carried in carried {
        *carried = begins.select(0.0, carried.load(s)).row();
    }
    scale
}

/// Turns predictions into α̂, raised to the floor, and `carried` into its doubtful part. Returns the sum of
/// that part over the rows.
#[inline(always)]
fn absorb_guarded<S: Simd>(
    s: S,
    inverse: Vector<S>,
    filtered: &mut [Row],
    likelihoods: &mut [Row],
    carried: &[Row],
    doubtful: &mut [Row],
) -> Vector<S> {
    let (added, mut doubt) = (inverse * guard::ADDED_PER_STEP, Vector::splat(s, 0.0));
    for j in 0..filtered.len() {
        // A state that cannot be reached gets no evidence, or its β̂ would overflow.
        let evidence = filtered[j].load(s).gt(0.0).select(likelihoods[j].load(s) * inverse, 0.0);
        let raised = evidence.gt(0.0).select((filtered[j].load(s) * evidence).max(FLOOR), 0.0);
        let part = carried[j].load(s).mul_add(evidence, added).min(raised);
        (filtered[j], likelihoods[j], doubtful[j]) = (raised.row(), evidence.row(), part.row());
        doubt += part;
    }
    doubt
}

/// Takes out what rounding left in a column of logarithms whose cₜ was huge, and returns it.
#[inline(always)]
fn renormalize<R: Semiring, S: Simd>(
    s: S,
    layout: Layout,
    filtered: &mut [Row],
    evidence: &mut [Row],
) -> Vector<S> {
    let mut rest = Vector::splat(s, R::ZERO);
    for row in &*filtered {
        rest = R::plus(rest, row.load(s));
    }
    let rest = over_states::<R, S>(layout, rest);
    let inverse = R::inverse(rest);
    for (filtered, evidence) in filtered.iter_mut().zip(evidence) {
        *filtered = (filtered.load(s) + inverse).row();
        *evidence = filtered.load(s).gt(R::ZERO).select(evidence.load(s) + inverse, R::ZERO).row();
    }
    rest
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
