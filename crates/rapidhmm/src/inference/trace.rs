//! State paths, traced back through a lattice: the best one, or draws from the posterior.
//!
//! Given state j at frame t, state i at the frame before has the weight α̂ₜ₋₁(i) Aᵢⱼ. Looking that up along
//! the path alone spares the forward pass its back pointers. The message to an earlier segment is each path's
//! state at that segment's last frame.

use rand::{RngExt, SeedableRng};

use super::batch::Layout;
use super::forward::Lattice;
use super::seams::Relay;
use super::{Job, Sums};
use crate::simd::{GROUP, Row, Scratch, Semiring, Simd, Vector, into_lanes};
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

    fn visit<R: Semiring>(
        &self,
        lattice: &mut Lattice<R>,
        mut relay: Relay,
        _: Option<&mut Sums>,
    ) -> Result<()> {
        let (chain, batch, stride) = (lattice.chain, lattice.batch, lattice.batch.len + 1);
        // For each segment, its state in each column of the lattice.
        let mut states = vec![0_u32; batch.segments.len() * stride];
        for path in 0..self.paths {
            let mut given = Row::splat(f64::NAN);
            given.iter_mut().zip(relay.received()).for_each(|(state, message)| *state = message[path]);
            if !R::SUMS && batch.layout == Layout::Chains && chain.is_dense() {
                vectorized!(s => follow_in_lanes(s, lattice, &given, &mut states));
            } else {
                self.follow(lattice, path, &given, &mut states);
            }
            for (segment, states) in batch.segments.iter().zip(states.chunks_exact(stride)) {
                (self.write)(path, segment.row, &states[1..=segment.len]);
            }
            for (message, &state) in relay.replies().zip(states.iter().step_by(stride)) {
                message[path] = state.into();
            }
            if path > 0 {
                runtime::poll()?;
            }
        }
        Ok(())
    }
}

/// Follows all best paths of a dense chain at once: each lane fetches the weights into its own state.
#[inline(always)]
fn follow_in_lanes<R: Semiring, S: Simd>(s: S, lattice: &Lattice<R>, given: &Row, states: &mut [u32]) {
    let (batch, stride, count) = (&lattice.batch, lattice.batch.len + 1, lattice.batch.states);
    let (lines, groups_in_line) = (lattice.chain.incoming_lines(), count.div_ceil(GROUP));
    let lengths = batch.per_lane(|segment| segment.len).load(s);
    let (mut weights, mut state, given) = (Scratch::new(count), Vector::splat(s, 0.0), given.load(s));
    for (column, filtered) in lattice.filtered.chunks_exact(count).take(stride).enumerate().rev() {
        let (targets, ends) = (state.indices(), lengths.eq(column as f64));
        into_lanes(
            s,
            &mut weights,
            #[inline(always)]
            |lane, origin| lines[targets[lane] * groups_in_line + origin / GROUP],
        );
        let (mut heaviest, mut best) = (Vector::splat(s, R::ZERO), Vector::splat(s, 0.0));
        let mut origin = best;
        for (before, weight) in filtered.iter().zip(&*weights) {
            let weight = R::times(before.load(s), ends.select(R::ONE, weight.load(s)));
            best = weight.gt(heaviest).select(origin, best);
            heaviest = heaviest.max(weight);
            origin += 1.0;
        }
        state = (ends & !given.is_nan()).select(given, best);
        states
            .chunks_exact_mut(stride)
            .zip(state.indices())
            .for_each(|(states, state)| states[column] = state as u32);
    }
}

impl Trace<'_> {
    /// Follows one path of each segment, lane after lane within each step so that their look-ups overlap.
    fn follow<R: Semiring>(&self, lattice: &Lattice<R>, path: usize, given: &Row, states: &mut [u32]) {
        let (batch, moves) = (&lattice.batch, lattice.chain.varying_weights());
        for (lane, segment) in batch.segments.iter().enumerate() {
            let every_state = (0..batch.states as u32).map(|state| (state, R::ONE));
            states[lane * (batch.len + 1) + segment.len] = if given[lane].is_nan() {
                self.choose(lattice, path, lane, segment.len, every_state)
            } else {
                given[lane] as u32
            };
        }
        for column in (0..batch.len).rev() {
            let varying = &lattice.weights[column * moves..][..moves];
            for (lane, segment) in batch.segments.iter().enumerate() {
                if column < segment.len {
                    let at = lane * (batch.len + 1) + column;
                    let origins = lattice.chain.incoming.of(states[at + 1] as usize).iter().map(|edge| {
                        (
                            edge.other,
                            if moves > 0 { varying[edge.number as usize][lane] } else { edge.weight },
                        )
                    });
                    states[at] = self.choose(lattice, path, lane, column, origins);
                }
            }
        }
    }

    /// Chooses the state for one column of the lattice, among states that lead on with the given weights.
    #[inline(always)]
    fn choose<R: Semiring>(
        &self,
        lattice: &Lattice<R>,
        path: usize,
        lane: usize,
        column: usize,
        candidates: impl Iterator<Item = (u32, f64)> + Clone,
    ) -> u32 {
        let batch = &lattice.batch;
        let filtered = Row::flatten(&lattice.filtered[column * batch.height()..]);
        let weighed = candidates.map(|(state, weight)| {
            let before = filtered[batch.index(lane, state as usize)];
            (state, if R::LOGARITHMIC { before + weight } else { before * weight })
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
