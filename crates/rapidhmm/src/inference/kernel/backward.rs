//! The backward recursion over one batch, which gives the posteriors and the expected counts.
//!
//! ```text
//! β̂ = 1 where a sequence ends; where a segment ends, γ / α̂ with the γ that the later segment sends
//! for each tile of a few steps, from the last to the first:
//!     for each step t, from the last to the first:             (step_back)
//!         γₜ = α̂ₜ ⊙ β̂
//!         rₜ = β̂ ⊙ bₜ / cₜ, or 0 in a lane where a sequence begins
//!         β̂ = A rₜ
//!     hand γ to the caller, and count ξₜ(i, j) = α̂ₜ₋₁(i) Aᵢⱼ rₜ(j)
//! send γ at the frame before the segment to the earlier segment
//! ```

use std::ops::Range;

use super::batch::{LaneLayout, LaneTable, Lanes, Tile};
use super::chain::Chain;
use super::forward::{Keep, Lattice};
use super::log_space::{anchor, balance, normalize};
use super::messages::Messages;
use super::operator::{Counting, Direction, Multiplier, Step, with_multiplier};
use super::underflow::{self, FLOOR};
use super::{Job, Sums, weighted};
use crate::inference::semi_markov::SemiMarkovJob;
use crate::inference::{Output, Structure};
use crate::simd::{Mask, Row, Scratch, Semiring, Simd};
use crate::{Result, vectorized};

/// The posteriors of one tile. They are zero in the lanes that hold no frame.
pub struct Smoothed<'a> {
    pub tile: &'a Tile,
    /// γₜ: a row for each state at each step.
    pub states: &'a [Row],
    /// ξₜ: a row for each move at each step, if counts are kept and the weights are computed.
    pub moves: &'a [Row],
}

/// Adds a tile's posteriors, which have been multiplied by their sequences' weights, to some sums.
pub type Accumulate<'a> = dyn Fn(&Smoothed, &mut [Vec<f64>]) + Sync + 'a;

/// Finds the posteriors, and gives them to whichever of its fields want them.
#[derive(Default)]
pub struct Smooth<'a> {
    pub states: usize,
    /// Gets γ, as rows × states.
    pub posteriors: Option<&'a Output<'a, f64>>,
    /// Is called with the posteriors of each tile. If a chunk is run again, it is called again for the same rows, and
    /// only the last call has the final values. No two threads have the same row at once.
    pub look: Option<&'a (dyn Fn(&Smoothed) + Sync)>,
    /// Empty, or the lengths of Σ γ at first frames, of Σ γ at last frames, of the counts of moves and then of
    /// `accumulate`'s sums.
    pub sum_lens: &'a [usize],
    /// Sees each row once, if there are sums.
    pub accumulate: Option<&'a Accumulate<'a>>,
    /// Gets the counts of a stack with a matrix for each row, in place of the sums.
    pub by_matrix: Option<&'a Output<'a, f64>>,
}

impl Job for Smooth<'_> {
    const KEEPS: Keep = Keep::Everything;

    fn on_semi_markov(&self) -> SemiMarkovJob<'_> {
        SemiMarkovJob::Smooth(self)
    }

    fn message_len(&self) -> usize {
        self.states
    }

    fn sum_lens(&self) -> &[usize] {
        self.sum_lens
    }

    fn visit<R: Semiring>(
        &self,
        lattice: &mut Lattice<R>,
        mut messages: Messages,
        mut sums: Option<&mut Sums>,
    ) -> Result<()> {
        let (chain, batch, height) = (lattice.chain, lattice.batch, lattice.batch.height());
        let product = chain.operator.product(Direction::Backward, batch.layout)?;
        let last_betas = last_betas(lattice, &messages);
        let (mut beta, mut smoothed) =
            (Scratch::filled(height, R::ZERO), Scratch::new(batch.job_tile_len() * height));
        for tile in batch.tiles(batch.job_tile_len()).rev() {
            let smoothed = &mut smoothed[..tile.columns.len() * height];
            with_multiplier!(R, &product, [], multiplier => {
                vectorized!(s => step_back(s, lattice, multiplier, &tile, &last_betas, &mut beta, smoothed));
            });
            if let Some(out) = self.posteriors {
                write_posteriors(lattice, &tile, smoothed, out);
            }
            match (sums.as_mut().and_then(|sums| sums.split_first_chunk_mut()), self.look) {
                (Some((counts, own)), _) => self.add(lattice, &tile, smoothed, counts, own),
                (None, Some(look)) => {
                    look(&Smoothed { tile: &tile, states: &batch.table(&tile, smoothed, 0.0), moves: &[] })
                }
                (None, None) => {}
            }
            chain.poll_after(&tile)?;
        }

        let (before, beta) = (Row::flatten(&lattice.filtered), Row::flatten(&beta));
        for (lane, message) in messages.iter_mut().enumerate() {
            for (state, gamma) in message.iter_mut().enumerate() {
                let at = batch.layout.index(lane, state);
                *gamma = if R::LOGARITHMIC { (before[at] + beta[at]).exp() } else { before[at] * beta[at] };
            }
            // Rounding must not pile up along a sequence.
            let inverse = crate::simd::sum(message).max(f64::MIN_POSITIVE).recip();
            message.iter_mut().for_each(|gamma| *gamma *= inverse);
        }
        Ok(())
    }

    fn finish<R: Semiring>(&self, chain: &Chain<R>, sums: &mut Sums) {
        sums.get_mut(2).into_iter().for_each(|counts| chain.operator.finish_counts(counts));
    }
}

impl Smooth<'_> {
    /// Adds a tile to the sums.
    fn add<R: Semiring>(
        &self,
        lattice: &mut Lattice<R>,
        tile: &Tile,
        smoothed: &[Row],
        [starts, ends, counts]: &mut [Vec<f64>; 3],
        own: &mut [Vec<f64>],
    ) {
        let (chain, batch, Range { start, end }) = (lattice.chain, lattice.batch, tile.columns.clone());
        let weights = chain
            .problem
            .sequence_weights
            .map(|all| batch.per_segment(0.0, |lane| all[batch.segments[lane].sequence]));
        let (rows, count) =
            (start * batch.height()..end * batch.height(), chain.weights_per_step(batch.layout));
        let counting = Counting {
            tile,
            before: &batch.table(tile, &lattice.filtered[rows.clone()], R::ZERO),
            ratios: &batch.table(tile, &lattice.evidence[rows], R::ZERO),
            sequence_weights: weights.as_ref(),
            by_matrix: self.by_matrix,
        };
        let moves = &mut lattice.weights[start * count..end * count];
        chain.operator.count(&counting, moves, counts);

        let is_computed = matches!(chain.problem.transitions, Structure::Computed(_));
        let (mut states, mut moves) =
            (batch.table(tile, smoothed, 0.0), LaneTable::Borrowed(if is_computed { moves } else { &[] }));
        self.look.inspect(|look| look(&Smoothed { tile, states: &states, moves: &moves }));
        if let Some(weights) = &weights {
            (states, moves) =
                (LaneTable::Made(weighted(&states, weights)), LaneTable::Made(weighted(&moves, weights)));
        }
        count_states(batch.begins_in(tile), &states, starts);
        count_states(batch.ends_in(tile), &states, ends);
        self.accumulate
            .inspect(|accumulate| accumulate(&Smoothed { tile, states: &states, moves: &moves }, own));
    }
}

/// Copies a tile's columns of γ to the caller's array.
fn write_posteriors<R: Semiring>(lattice: &Lattice<R>, tile: &Tile, smoothed: &[Row], out: &Output<f64>) {
    let batch = &lattice.batch;
    if batch.layout == LaneLayout::Segments {
        // SAFETY: the schedule gives each row to one batch at a time.
        return unsafe { out.scatter(tile, smoothed) };
    }
    for (row, column) in (tile.spans.rows[0]..).zip(smoothed.chunks_exact(batch.height())) {
        // SAFETY: as above.
        unsafe { out.fill(row * batch.states, batch.states, |line| batch.layout.read(0, column, line)) };
    }
}

/// β̂ at each segment's last frame: γ / α̂, or one where the sequence ends. Lanes that are impossible or
/// inexact get zero, and so count for nothing.
fn last_betas<R: Semiring>(lattice: &Lattice<R>, messages: &Messages) -> Scratch {
    let (batch, height) = (&lattice.batch, lattice.batch.height());
    let exact =
        batch.per_segment(R::ZERO, |lane| if lattice.scores[lane].is_exact() { R::ONE } else { R::ZERO });
    let mut betas = Scratch::new(height);
    betas.fill(exact);
    for (lane, message) in messages.iter().enumerate().filter(|(_, message)| !message[0].is_nan()) {
        let filtered = Row::flatten(&lattice.filtered[batch.segments[lane].len * height..]);
        for (state, &gamma) in message.iter().enumerate() {
            let at = batch.layout.index(lane, state);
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
fn step_back<R: Semiring, S: Simd, M: Multiplier<R>>(
    s: S,
    lattice: &mut Lattice<R>,
    multiplier: M,
    tile: &Tile,
    last_betas: &[Row],
    beta: &mut [Row],
    smoothed: &mut [Row],
) {
    let (batch, (layout, height)) = (lattice.batch, M::shape(&lattice.batch));
    let (lengths, weight_count) = (batch.lengths(), lattice.chain.weights_per_step(layout));
    let shortest = -(-lengths.load(s)).largest() as usize;
    let (beta, Range { start, end }) = (&mut beta[..height], tile.columns.clone());
    let (first, filtered) = lattice.filtered[start * height..(end + 1) * height].split_at_mut(height);
    let columns = filtered
        .chunks_exact_mut(height)
        .zip(lattice.evidence[start * height..end * height].chunks_exact_mut(height));

    for (t, ((filtered, ratios), smoothed)) in
        (start..end).zip(columns.zip(smoothed.chunks_exact_mut(height))).rev()
    {
        if t + 1 >= shortest || batch.begins(t + 1) != 0 {
            let ends = lengths.load(s).eq((t + 1) as f64) | Mask::from_bits(s, batch.begins(t + 1));
            for (beta, last) in beta.iter_mut().zip(last_betas) {
                *beta = ends.select(last.load(s), beta.load(s)).row();
            }
        }
        if R::LOGARITHMIC {
            balance::<R, S>(s, layout, filtered, beta);
        }
        for j in 0..height {
            smoothed[j] = underflow::posterior::<R, S>(R::times(filtered[j].load(s), beta[j].load(s))).row();
            let ratio = R::times(ratios[j].load(s), beta[j].load(s));
            // A ratio below the floor stands for even less probability, and would lead to slow subnormal numbers.
            ratios[j] = if R::LOGARITHMIC { ratio } else { ratio.ge(FLOOR).select(ratio, 0.0) }.row();
        }
        if R::LOGARITHMIC {
            normalize(s, layout, smoothed);
            anchor(s, layout, ratios, smoothed);
        }
        if batch.begins(t) != 0 {
            let begins = Mask::from_bits(s, batch.begins(t));
            for ratio in &mut *ratios {
                *ratio = begins.select(R::ZERO, ratio.load(s)).row();
            }
        }
        let step = Step::new(&lattice.weights, weight_count, t, batch.row + t);
        multiplier.store(s, step, ratios, beta);
    }
    if R::LOGARITHMIC {
        balance::<R, S>(s, layout, first, beta);
    }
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
