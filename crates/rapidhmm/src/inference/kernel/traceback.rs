//! State paths, traced back through a lattice: the best one, or draws from the posterior.
//!
//! ```text
//! j = the state that the later segment sends, or a choice by α̂ at the last frame
//! for each frame t, from the last to the first:
//!     path[t] = j
//!     weigh each state i by α̂ₜ₋₁(i) Aᵢⱼ, or by α̂ₜ₋₁(i) alone if a packed sequence ends at t - 1
//!     j = the heaviest, or one drawn by weight
//! send j to the earlier segment
//! ```
//!
//! Looking the origins up along the path alone spares the forward pass its back pointers.

use rand::{RngExt, SeedableRng};

use super::batch::{LaneLayout, Segment};
use super::chain::Chain;
use super::forward::{Keep, Lattice};
use super::messages::Messages;
use super::operator::{Edge, FEW_STATES};
use super::origins::Origins;
use super::{Job, Sums, sparse_traceback};
use crate::inference::semi_markov::SemiMarkovJob;
use crate::simd::{GROUP, LANES, Mask, Row, Scratch, Semiring, Simd, Vector, out_of_lanes};
use crate::{Result, Rng, runtime, vectorized};

/// How to choose among states.
#[derive(Clone, Copy)]
pub enum Choice {
    /// The heaviest, and the first of equals.
    Best,
    /// At random, by weight. A draw depends only on the seed, the path and the row, so that paths from
    /// different guesses merge as best paths do.
    Drawn { seed: u64 },
}

/// Hands stretches of paths to a function, with the path's index and the stretch's first row. No two threads have
/// the same row at once.
pub struct Traceback<'a> {
    pub paths: usize,
    pub choice: Choice,
    pub write: &'a (dyn Fn(usize, usize, &[u64]) + Sync),
}

impl Job for Traceback<'_> {
    const KEEPS: Keep = Keep::Filtered;

    fn on_semi_markov(&self) -> SemiMarkovJob<'_> {
        SemiMarkovJob::Traceback(self)
    }

    fn message_len(&self) -> usize {
        self.paths
    }

    fn visit_without_lattice<R: Semiring>(
        &self,
        chain: &Chain<R>,
        segment: &Segment,
        checkpoint: &[f64],
        message: &mut [f64],
    ) -> bool {
        let is_known = !R::SUMS && !message[0].is_nan();
        let Some(Some(states)) =
            is_known.then(|| sparse_traceback::best_path(chain, segment, checkpoint, message[0] as usize))
        else {
            return false;
        };
        (self.write)(0, segment.row, &states[1..]);
        message[0] = states[0] as f64;
        true
    }

    /// The lanes follow one path of each segment, or as many paths of a lone one.
    fn visit<R: Semiring>(
        &self,
        lattice: &mut Lattice<R>,
        mut messages: Messages,
        _: Option<&mut Sums>,
    ) -> Result<()> {
        let batch = lattice.batch;
        let (paths_at_once, stride) = (LANES / batch.layout.width(), (batch.len + 1).next_multiple_of(LANES));
        for first in (0..self.paths).step_by(paths_at_once) {
            let count = batch.segments.len() * paths_at_once.min(self.paths - first);
            let walker = |lane: usize| match batch.layout {
                LaneLayout::Segments => (lane, first),
                LaneLayout::States => (0, first + lane),
            };
            let (mut given, mut keys) = (Row::splat(f64::NAN), [0; LANES]);
            for lane in 0..count {
                let (segment, path) = walker(lane);
                given[lane] = messages.of(segment).map_or(f64::NAN, |message| message[path]);
                keys[lane] = (batch.segments[segment].row * self.paths + path) as u64;
            }

            // For each lane, its state in each column of the lattice.
            let mut found = Scratch::new(count * stride / LANES);
            if !R::SUMS && batch.layout == LaneLayout::States {
                follow_alone(lattice, given[0], bytemuck::cast_slice_mut(&mut found));
            } else {
                let (mut trail, groups) =
                    (Scratch::new(batch.len + 1), Row::flatten_mut(&mut found).as_chunks_mut().0);
                vectorized!(s => {
                    // With a constant number of rows, the compiler keeps them in registers.
                    match batch.states {
                        2 => self.follow(s, lattice, &given, &keys, &mut [Row::default(); 2], &mut trail),
                        3 => self.follow(s, lattice, &given, &keys, &mut [Row::default(); 3], &mut trail),
                        4 => self.follow(s, lattice, &given, &keys, &mut [Row::default(); 4], &mut trail),
                        more => self.follow(s, lattice, &given, &keys, &mut Scratch::new(more), &mut trail),
                    }
                    out_of_lanes(s, &trail, #[inline(always)] |lane, column, states| {
                        if let Some(group) = groups.get_mut((lane * stride + column) / GROUP) {
                            *group = states;
                        }
                    });
                });
            }
            for (lane, states) in bytemuck::cast_slice::<_, u64>(&found).chunks_exact(stride).enumerate() {
                let (segment, path) = walker(lane);
                (self.write)(path, batch.segments[segment].row, &states[1..=batch.segments[segment].len]);
                messages.of(segment).into_iter().for_each(|message| message[path] = states[0] as f64);
            }
            if first > 0 {
                runtime::poll()?;
            }
        }
        Ok(())
    }
}

impl Traceback<'_> {
    /// Writes each lane's state in each column to `trail`, as the bits of an integer.
    #[inline(always)]
    fn follow<R: Semiring, S: Simd>(
        &self,
        s: S,
        lattice: &Lattice<R>,
        given: &Row,
        keys: &[u64; LANES],
        weights: &mut [Row],
        trail: &mut [Row],
    ) {
        let batch = &lattice.batch;
        let lengths = batch.lengths();
        let shortest = -(-lengths.load(s)).largest() as usize;
        let mut state = Vector::splat(s, 0.0);
        let (mut origins, states) = (Origins::new(lattice), weights.len());
        for (column, trail) in trail.iter_mut().enumerate().rev() {
            let last = if column < shortest { 0 } else { lengths.load(s).eq(column as f64).bits() };
            let ends = match last | batch.begins(column) {
                0 => None,
                lanes => Some(Mask::from_bits(s, lanes)),
            };
            let is_listed = states > FEW_STATES && origins.are_listed(ends);
            let weights = if is_listed {
                origins.weigh_listed(column, state, weights)
            } else {
                origins.weigh_all(s, column, state, ends, weights)
            };
            let chosen = match self.choice {
                Choice::Drawn { seed } if R::SUMS => {
                    let (mut uniform, offset) =
                        (Row::default(), seed.wrapping_add((column * self.paths) as u64));
                    for lane in 0..LANES {
                        uniform[lane] = Rng::seed_from_u64(keys[lane].wrapping_add(offset)).random();
                    }
                    draw::<R, S>(s, weights, uniform.load(s))
                }
                _ => heaviest::<R, S>(s, weights).0,
            };
            state = if is_listed { origins.listed(chosen).load(s) } else { chosen };
            if last != 0 {
                state = (Mask::from_bits(s, last) & !given.load(s).is_nan()).select(given.load(s), state);
            }
            *trail = state.index_bits();
        }
    }
}

/// The index of the first of the heaviest rows, and its weight.
#[inline(always)]
fn heaviest<R: Semiring, S: Simd>(s: S, weights: &[Row]) -> (Vector<S>, Vector<S>) {
    let (mut best, mut index) = (Vector::splat(s, 0.0), 0.0);
    let Some((first, others)) = weights.split_first() else { return (best, Vector::splat(s, R::ZERO)) };
    let mut heaviest = first.load(s);
    for weight in others {
        index += 1.0;
        best = weight.load(s).gt(heaviest).select(index, best);
        heaviest = heaviest.max(weight.load(s));
    }
    (best, heaviest)
}

/// The index of the row in whose share of the total weight `uniform` falls.
#[inline(always)]
fn draw<R: Semiring, S: Simd>(s: S, weights: &mut [Row], uniform: Vector<S>) -> Vector<S> {
    if R::LOGARITHMIC {
        let largest = heaviest::<R, S>(s, weights).1.max(f64::MIN);
        for weight in &mut *weights {
            *weight = (weight.load(s) - largest).exp().row();
        }
    }
    let (mut index, mut total) = (Vector::splat(s, 0.0), Vector::splat(s, 0.0));
    for weight in &*weights {
        total += weight.load(s);
    }
    let (mut drawn, mut left) = (index, uniform * total);
    for weight in &*weights {
        drawn = (left.ge(0.0) & weight.load(s).gt(0.0)).select(index, drawn);
        left -= weight.load(s);
        index += 1.0;
    }
    drawn
}

/// Follows the best path of a lone segment, which would leave all lanes but one idle.
fn follow_alone<R: Semiring>(lattice: &Lattice<R>, given: f64, states: &mut [u64]) {
    let (batch, operator) = (&lattice.batch, &lattice.chain.operator);
    let (stored, mut spare) = (operator.stored_origins(), Vec::new());
    let (mut state, mut edges) = (0, stored.map(|stored| stored.of(0)));
    let columns = lattice.filtered.chunks_exact(batch.height());
    for (column, (before, out)) in columns.zip(&mut states[..=batch.len]).enumerate().rev() {
        let scores = &Row::flatten(before)[..batch.states];
        let origin = if column == batch.len && !given.is_nan() {
            given as usize
        } else if column == batch.len || batch.begins(column) != 0 {
            (1..batch.states).fold(0, |best, state| if scores[state] > scores[best] { state } else { best })
        } else if let Some(edges) = edges {
            Edge::heaviest::<R>(edges, scores)
        } else {
            operator.best_origin(lattice.step(column), state, before, &mut spare)
        };
        // A path mostly stays where it is. Betting on that lets the processor work on many steps at once.
        if origin != state {
            (state, edges) = (origin, stored.map(|stored| stored.of(origin)));
        }
        *out = origin as u64;
    }
}
