//! The backward recursion over one batch: β̂ₜ₋₁(i) = Σⱼ Aᵢⱼ rₜ(j), with the ratio rₜ = β̂ₜ bₜ / cₜ.
//!
//! Then γₜ = α̂ₜ β̂ₜ and ξₜ(i, j) = α̂ₜ₋₁(i) Aᵢⱼ rₜ(j). The message to an earlier segment is γ at its last frame.

use super::batch::{Lanes, Table};
use super::chain::Chain;
use super::forward::Lattice;
use super::guard::{self, FLOOR};
use super::log_space::{anchor, balance, normalize};
use super::seams::Relay;
use super::{Job, Sums, Tile};
use crate::simd::{Columns, Mask, Row, Scratch, Semiring, Simd, Vector, add_gram};
use crate::{Result, vectorized};

/// The posteriors of one tile. They are zero in the lanes that hold no frame.
pub struct Smoothed<'a> {
    pub tile: &'a Tile,
    /// γₜ: a row for each state at each step.
    pub states: &'a [Row],
    /// ξₜ: a row for each move at each step, if counts are kept and the weights change with time.
    pub moves: &'a [Row],
}

/// Adds a tile's posteriors, which have been multiplied by their sequences' weights, to some sums.
pub type Accumulate<'a> = dyn Fn(&Smoothed, &mut [Vec<f64>]) + Sync + 'a;

/// Hands the posteriors to two functions, a tile at a time.
pub struct Smooth<'a> {
    pub states: usize,
    /// Empty, or the lengths of Σ γ at first frames, of Σ γ at last frames, of Σ ξₜ and then of `accumulate`'s sums.
    pub sum_lens: &'a [usize],
    /// Sees the posteriors themselves. It may see a row again, and the last sight is the right one.
    pub look: &'a (dyn Fn(&Smoothed) + Sync),
    /// Sees each row once, if there are sums.
    pub accumulate: &'a Accumulate<'a>,
}

impl Job for Smooth<'_> {
    fn message_len(&self) -> usize {
        self.states
    }

    fn sum_lens(&self) -> &[usize] {
        self.sum_lens
    }

    fn visit<R: Semiring>(
        &self,
        lattice: &mut Lattice<R>,
        mut relay: Relay,
        mut sums: Option<&mut Sums>,
    ) -> Result<()> {
        let (batch, height) = (lattice.batch, lattice.batch.height());
        let last_betas = last_betas(lattice, &relay);
        let weights = lattice
            .chain
            .problem
            .sequence_weights
            .map(|weights| batch.per_segment(0.0, |lane| weights[batch.segments[lane].sequence]));
        let mut beta = Scratch::filled(height, R::ZERO);
        let mut smoothed = Scratch::new(batch.tile_len(batch.tile_steps()) * height);
        for tile in batch.tiles(batch.tile_steps()).rev() {
            let smoothed = &mut smoothed[..tile.columns.len() * height];
            vectorized!(s => retreat(s, lattice, &tile, &last_betas, &mut beta, smoothed));
            let mut states = batch.table(&tile, smoothed, 0.0);
            if let Some(([starts, ends, counts], own)) =
                sums.as_mut().and_then(|sums| sums.split_first_chunk_mut())
            {
                let moves = count_moves(lattice, &tile, weights.as_ref(), counts);
                (self.look)(&Smoothed { tile: &tile, states: &states, moves });
                if let Some(weights) = &weights {
                    states = Table::Made(weighted(&states, weights));
                    moves.copy_from_slice(&weighted(moves, weights));
                }
                count_states(batch.begins_in(&tile), &states, starts);
                count_states(batch.ends_in(&tile), &states, ends);
                (self.accumulate)(&Smoothed { tile: &tile, states: &states, moves }, own);
            } else {
                (self.look)(&Smoothed { tile: &tile, states: &states, moves: &[] });
            }
            lattice.chain.poll_after(&tile)?;
        }

        let (before, beta) = (Row::flatten(&lattice.filtered), Row::flatten(&beta));
        for (lane, message) in relay.replies().enumerate() {
            for (state, gamma) in message.iter_mut().enumerate() {
                let at = batch.index(lane, state);
                *gamma = if R::LOGARITHMIC { (before[at] + beta[at]).exp() } else { before[at] * beta[at] };
            }
            // Rounding must not pile up along a sequence.
            let total = message.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            message.iter_mut().for_each(|gamma| *gamma /= total);
        }
        Ok(())
    }

    fn finish<R: Semiring>(&self, chain: &Chain<R>, sums: &mut Sums) {
        if let (false, Some(weights), Some(counts)) = (R::LOGARITHMIC, chain.problem.weights, sums.get_mut(2))
        {
            counts.iter_mut().zip(weights).for_each(|(count, weight)| *count *= weight);
        }
    }
}

/// β̂ at each segment's last frame: γ / α̂, or one where the sequence ends. Lanes without a sound verdict get
/// zero, and so count for nothing.
fn last_betas<R: Semiring>(lattice: &Lattice<R>, relay: &Relay) -> Scratch {
    let (batch, height) = (&lattice.batch, lattice.batch.height());
    let sound =
        batch.per_segment(R::ZERO, |lane| if lattice.verdicts[lane].is_sound() { R::ONE } else { R::ZERO });
    let mut betas = Scratch::new(height);
    betas.fill(sound);
    for (lane, message) in relay.received().enumerate().filter(|(_, message)| !message[0].is_nan()) {
        let filtered = Row::flatten(&lattice.filtered[batch.segments[lane].len * height..]);
        for (state, &gamma) in message.iter().enumerate() {
            let at = batch.index(lane, state);
            Row::flatten_mut(&mut betas)[at] = match (filtered[at] > R::ZERO, R::LOGARITHMIC) {
                (false, _) => R::ZERO,
                (true, false) => gamma / filtered[at],
                (true, true) => gamma.ln() - filtered[at],
            };
        }
    }
    betas
}

/// Takes β̂ back through one tile. Writes γ to `smoothed`, and the ratios over the lattice's evidence.
#[inline(always)]
fn retreat<R: Semiring, S: Simd>(
    s: S,
    lattice: &mut Lattice<R>,
    tile: &Tile,
    last_betas: &[Row],
    beta: &mut [Row],
    smoothed: &mut [Row],
) {
    let (chain, batch) = (lattice.chain, lattice.batch);
    let (height, varying) = (batch.height(), chain.varying_weights());
    let product = chain.product(&chain.outgoing, batch.layout);
    let lengths = batch.per_lane(|segment| segment.len).load(s);
    let shortest = -(-lengths).largest() as usize;
    let beta = &mut beta[..height];

    for (t, smoothed) in tile.columns.clone().zip(smoothed.chunks_exact_mut(height)).rev() {
        if t + 1 >= shortest || batch.begins(t + 1) != 0 {
            let ends = lengths.eq((t + 1) as f64) | Mask::from_bits(s, batch.begins(t + 1));
            for (beta, last) in beta.iter_mut().zip(last_betas) {
                *beta = ends.select(last.load(s), beta.load(s)).row();
            }
        }
        let filtered = &mut lattice.filtered[(t + 1) * height..][..height];
        if R::LOGARITHMIC {
            balance::<R, S>(s, batch.layout, filtered, beta);
        }
        let ratios = &mut lattice.evidence[t * height..][..height];
        for j in 0..height {
            smoothed[j] = guard::posterior::<R, S>(R::times(filtered[j].load(s), beta[j].load(s))).row();
            let ratio = R::times(ratios[j].load(s), beta[j].load(s));
            // A ratio below the floor stands for even less probability, and would breed slow subnormals.
            ratios[j] = if R::LOGARITHMIC { ratio } else { ratio.ge(FLOOR).select(ratio, 0.0) }.row();
        }
        if R::LOGARITHMIC {
            normalize(s, batch.layout, smoothed);
            anchor(s, batch.layout, ratios, smoothed);
        }
        if batch.begins(t) != 0 {
            let begins = Mask::from_bits(s, batch.begins(t));
            for ratio in &mut *ratios {
                *ratio = begins.select(R::ZERO, ratio.load(s)).row();
            }
        }
        let weights = &lattice.weights[t * varying..][..varying];
        product.apply::<R, S>(
            s,
            weights,
            ratios,
            #[inline(always)]
            |i, sum| beta[i] = sum.row(),
        );
    }
    if R::LOGARITHMIC {
        balance::<R, S>(
            s,
            batch.layout,
            &mut lattice.filtered[tile.columns.start * height..][..height],
            beta,
        );
    }
}

/// The rows times each lane's weight.
fn weighted(rows: &[Row], weights: &Row) -> Scratch {
    let mut products = Scratch::new(rows.len());
    vectorized!(s => for (product, row) in products.iter_mut().zip(rows) {
        *product = (row.load(s) * weights.load(s)).row();
    });
    products
}

/// Adds γ at the `chosen` steps and lanes to a count for each state.
fn count_states(chosen: impl Iterator<Item = (usize, Lanes)>, smoothed: &[Row], counts: &mut [f64]) {
    let mut chosen = chosen.peekable();
    if chosen.peek().is_some() {
        let mut sums = Scratch::filled(counts.len(), 0.0);
        vectorized!(s => {
            for (step, lanes) in chosen {
                for (sum, gamma) in sums.iter_mut().zip(&smoothed[step * counts.len()..]) {
                    *sum = (sum.load(s) + Mask::from_bits(s, lanes).select(gamma.load(s), 0.0)).row();
                }
            }
            for (count, sum) in counts.iter_mut().zip(&*sums) {
                *count += sum.load(s).sum();
            }
        });
    }
}

/// Adds ξₜ to the counts. Constant weights in ordinary arithmetic are left out here, and multiplied in once
/// at the finish. Weights that change with time are overwritten with ξₜ, and returned.
fn count_moves<'a, R: Semiring>(
    lattice: &'a mut Lattice<R>,
    tile: &Tile,
    weights: Option<&Row>,
    counts: &mut [f64],
) -> &'a mut [Row] {
    let (chain, batch) = (lattice.chain, lattice.batch);
    let (states, height, varying) = (batch.states, batch.height(), chain.varying_weights());
    let rows = tile.columns.start * height..tile.columns.end * height;
    let before = batch.table(tile, &lattice.filtered[rows.clone()], R::ZERO);
    let ratios = batch.table(tile, &lattice.evidence[rows], R::ZERO);
    let joint = &mut lattice.weights[tile.columns.start * varying..tile.columns.end * varying];

    if !R::LOGARITHMIC && chain.is_dense() && !chain.problem.moves.is_listed() {
        let before =
            if let Some(weights) = weights { Table::Made(weighted(&before, weights)) } else { before };
        add_gram(Columns::new(&before, states), Columns::new(&ratios, states), counts);
        return joint;
    }
    vectorized!(s => for origin in 0..states {
        for edge in chain.outgoing.of(origin) {
            let (target, number) = (edge.other as usize, edge.number as usize);
            let mut sum = Vector::splat(s, 0.0);
            for step in 0..tile.steps {
                let both = R::times(before[step * states + origin].load(s), ratios[step * states + target].load(s));
                sum += if varying > 0 {
                    let weight = &mut joint[step * varying + number];
                    *weight = guard::posterior::<R, _>(R::times(both, weight.load(s))).row();
                    weight.load(s)
                } else if R::LOGARITHMIC {
                    (both + edge.weight).exp()
                } else {
                    both
                };
            }
            counts[number] += weights.map_or(sum, #[inline(always)] |weights| sum * weights.load(s)).sum();
        }
    });
    joint
}
