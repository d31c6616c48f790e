//! State paths, traced back through a lattice: the best one, or draws from the posterior.
//!
//! Given state j at frame t, state i at the frame before has the weight α̂ₜ₋₁(i) Aᵢⱼ. Looking that up along
//! the path alone spares the forward pass its back pointers. The message to an earlier segment is each path's
//! state at that segment's last frame.

use rand::{RngExt, SeedableRng};

use super::chain::Edge;
use super::forward::Lattice;
use super::seams::Relay;
use super::{Job, Sums};
use crate::Rng;
use crate::simd::{LANES, Row, Semiring};

/// How to choose among states.
#[derive(Clone, Copy)]
pub enum Choice {
    /// The heaviest, and the first of equals.
    Best,
    /// At random, by weight. A draw depends only on the seed, the path and the row, so that paths from
    /// different guesses merge as best paths do.
    Drawn { seed: u64 },
}

/// Hands stretches of paths to a function, with the path's index and the stretch's first row.
pub struct Trace<'a> {
    pub paths: usize,
    pub choice: Choice,
    pub write: &'a (dyn Fn(usize, usize, &[u32]) + Sync),
}

impl Job for Trace<'_> {
    fn message_len(&self) -> usize {
        self.paths
    }

    fn visit<R: Semiring>(&self, lattice: &mut Lattice<R>, mut relay: Relay, _: Option<&mut Sums>) {
        let (batch, stride) = (lattice.batch, lattice.batch.len + 1);
        let every_state: Vec<_> =
            (0..batch.states as u32).map(|other| Edge { other, number: 0, weight: R::ONE }).collect();
        let mut states = vec![0_u32; batch.segments.len() * stride];
        for path in 0..self.paths {
            let mut given = [f64::NAN; LANES];
            given.iter_mut().zip(relay.received()).for_each(|(state, message)| *state = message[path]);
            for (lane, segment) in batch.segments.iter().enumerate() {
                states[lane * stride + segment.len] = if given[lane].is_nan() {
                    self.choose(lattice, path, lane, segment.len, &every_state, &[])
                } else {
                    given[lane] as u32
                };
            }
            // Lane after lane within each step, so that the processor can overlap their look-ups.
            let moves = lattice.chain.varying_weights();
            for column in (0..batch.len).rev() {
                let weights = &lattice.weights[column * moves..][..moves];
                for (lane, (segment, states)) in
                    batch.segments.iter().zip(states.chunks_exact_mut(stride)).enumerate()
                {
                    if column < segment.len {
                        let edges = lattice.chain.incoming.of(states[column + 1] as usize);
                        states[column] = self.choose(lattice, path, lane, column, edges, weights);
                    }
                }
            }
            for (segment, states) in batch.segments.iter().zip(states.chunks_exact(stride)) {
                (self.write)(path, segment.row, &states[1..=segment.len]);
            }
            relay
                .replies()
                .zip(states.iter().step_by(stride))
                .for_each(|(message, &state)| message[path] = state.into());
        }
    }
}

impl Trace<'_> {
    /// Chooses the state for one column of the lattice, from those at the other end of `edges`.
    #[inline(always)]
    fn choose<R: Semiring>(
        &self,
        lattice: &Lattice<R>,
        path: usize,
        lane: usize,
        column: usize,
        edges: &[Edge],
        varying: &[Row],
    ) -> u32 {
        let batch = &lattice.batch;
        let filtered = Row::flatten(&lattice.filtered[column * batch.height()..]);
        let weighed = edges.iter().map(|edge| {
            let weight = varying.get(edge.number as usize).map_or(edge.weight, |row| row[lane]);
            let before = filtered[batch.index(lane, edge.other as usize)];
            (edge.other, if R::LOGARITHMIC { before + weight } else { before * weight })
        });
        let heavier = |best: (u32, f64), next: (u32, f64)| {
            (
                std::hint::select_unpredictable(next.1 > best.1, next.0, best.0),
                if next.1 > best.1 { next.1 } else { best.1 },
            )
        };
        let (best, heaviest) = weighed.clone().fold((0, R::ZERO), heavier);
        let (true, Choice::Drawn { seed }) = (R::SUMS, self.choice) else { return best };

        let shares = weighed
            .map(|(state, weight)| (state, if R::LOGARITHMIC { (weight - heaviest).exp() } else { weight }));
        let key = ((batch.segments[lane].row + column) * self.paths + path) as u64;
        let uniform: f64 = Rng::seed_from_u64(seed.wrapping_add(key)).random();
        let mut left = uniform * shares.clone().map(|(_, share)| share).sum::<f64>();
        let mut drawn = shares.skip_while(|&(_, share)| {
            left -= share;
            left >= 0.0
        });
        drawn.next().map_or(best, |(state, _)| state)
    }
}
