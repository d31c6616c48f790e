//! State paths, traced back through a lattice: the best one, or draws from the posterior.
//!
//! Given state j at frame t, state i at the frame before has the weight α̂ₜ₋₁(i) Aᵢⱼ. Looking that up along
//! the path alone spares the forward pass its back pointers. The message to an earlier segment is each path's
//! state at that segment's last frame.

use std::ops::Range;

use rand::{RngExt, SeedableRng};

use super::batch::Layout;
use super::forward::Lattice;
use super::seams::Relay;
use super::{Job, Sums};
use crate::simd::{GROUP, LANES, Mask, Row, Scratch, Semiring, Simd, Vector, into_lanes, out_of_lanes};
use crate::{Result, Rng, runtime, vectorized};

/// Up to so many states, trying them all is quicker than fetching each lane's own weights.
const FEW_STATES: usize = 4;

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
    pub write: &'a (dyn Fn(usize, usize, &[u64]) + Sync),
}

impl Job for Trace<'_> {
    fn message_len(&self) -> usize {
        self.paths
    }

    /// The lanes follow one path of each segment, or as many paths of a lone one.
    fn visit<R: Semiring>(
        &self,
        lattice: &mut Lattice<R>,
        mut relay: Relay,
        _: Option<&mut Sums>,
    ) -> Result<()> {
        let batch = lattice.batch;
        let (paths_at_once, stride) = (LANES / batch.layout.width(), (batch.len + 1).next_multiple_of(LANES));
        for first in (0..self.paths).step_by(paths_at_once) {
            let count = batch.segments.len() * paths_at_once.min(self.paths - first);
            let walker = |lane: usize| match batch.layout {
                Layout::Chains => (lane, first),
                Layout::States => (0, first + lane),
            };
            let (mut given, mut keys) = (Row::splat(f64::NAN), [0; LANES]);
            for lane in 0..count {
                let (segment, path) = walker(lane);
                given[lane] = relay.message(segment).map_or(f64::NAN, |message| message[path]);
                keys[lane] = (batch.segments[segment].row * self.paths + path) as u64;
            }

            // For each lane, its state in each column of the lattice.
            let mut states = Scratch::new(count * stride / LANES);
            if !R::SUMS && batch.layout == Layout::States {
                follow_alone(lattice, given[0], bytemuck::cast_slice_mut(&mut states));
            } else {
                let (mut trail, groups) =
                    (Scratch::new(batch.len + 1), Row::flatten_mut(&mut states).as_chunks_mut().0);
                vectorized!(s => {
                    match batch.states {
                        2 => self.follow(s, lattice, &given, &keys, &mut [Row::default(); 2], &mut trail),
                        3 => self.follow(s, lattice, &given, &keys, &mut [Row::default(); 3], &mut trail),
                        4 => self.follow(s, lattice, &given, &keys, &mut [Row::default(); 4], &mut trail),
                        states => self.follow(s, lattice, &given, &keys, &mut Scratch::new(states), &mut trail),
                    }
                    out_of_lanes(s, &trail, #[inline(always)] |lane, column, states| {
                        if let Some(group) = groups.get_mut((lane * stride + column) / GROUP) {
                            *group = states;
                        }
                    });
                });
            }
            for (lane, states) in bytemuck::cast_slice::<_, u64>(&states).chunks_exact(stride).enumerate() {
                let (segment, path) = walker(lane);
                (self.write)(path, batch.segments[segment].row, &states[1..=batch.segments[segment].len]);
                relay.message(segment).into_iter().for_each(|message| message[path] = states[0] as f64);
            }
            if first > 0 {
                runtime::poll()?;
            }
        }
        Ok(())
    }
}

impl Trace<'_> {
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
        let (lengths, given) = (batch.per_lane(|segment| segment.len).load(s), given.load(s));
        let mut state = Vector::splat(s, 0.0);
        let lines = if lattice.chain.is_dense() { lattice.chain.incoming_lines() } else { &[] };
        for (column, trail) in trail.iter_mut().enumerate().rev() {
            let is_last = lengths.eq(column as f64);
            let ends = is_last | Mask::from_bits(s, batch.begins(column));
            let origins = weigh(s, lattice, lines, column, state, ends, weights);
            let chosen = match self.choice {
                Choice::Drawn { seed } if R::SUMS => {
                    let (mut uniform, offset) =
                        (Row::default(), seed.wrapping_add((column * self.paths) as u64));
                    for lane in 0..LANES {
                        uniform[lane] = Rng::seed_from_u64(keys[lane].wrapping_add(offset)).random();
                    }
                    draw::<R, S>(s, &mut weights[origins.clone()], uniform.load(s))
                }
                _ => heaviest::<R, S>(s, &weights[origins.clone()]).0,
            };
            state = (is_last & !given.is_nan()).select(given, chosen + origins.start as f64);
            *trail = bytemuck::cast(state.indices().map(|state| state as u64));
        }
    }
}

/// Writes the weight of each state in a column as the origin of each lane's `state`, or as a last state where
/// the lane `ends`. Returns the origins that it wrote; the others have no weight.
#[inline(always)]
fn weigh<R: Semiring, S: Simd>(
    s: S,
    lattice: &Lattice<R>,
    lines: &[[f64; GROUP]],
    column: usize,
    state: Vector<S>,
    ends: Mask<S>,
    weights: &mut [Row],
) -> Range<usize> {
    let (chain, batch, moves) = (lattice.chain, &lattice.batch, lattice.chain.varying_weights());
    let (states, mut origins) = (weights.len(), 0..weights.len());
    if lines.is_empty() {
        if states > LANES && !ends.any() {
            let ((on, back), least, most) =
                (chain.reach(), -(-state).largest() as usize, state.largest() as usize);
            origins = least.saturating_sub(on)..states.min(most + back + 1);
        }
        // No move leads out of the last column, where every lane ends or is idle.
        let varying = &lattice.weights[column.min(batch.len - 1) * moves..];
        for origin in origins.clone() {
            let mut weight = Vector::splat(s, R::ZERO);
            for edge in chain.outgoing.of(origin) {
                let own = if moves > 0 { varying[edge.number as usize] } else { Row::splat(edge.weight) };
                weight = state.eq(f64::from(edge.other)).select(own.load(s), weight);
            }
            weights[origin] = weight.row();
        }
    } else if states <= FEW_STATES {
        for (target, line) in lines[..states].iter().enumerate() {
            for (weight, &own) in weights.iter_mut().zip(line) {
                *weight = state.eq(target as f64).select(own, weight.load(s)).row();
            }
        }
    } else {
        let (groups_in_line, targets) = (states.div_ceil(GROUP), state.indices());
        into_lanes(
            s,
            weights,
            #[inline(always)]
            |lane, origin| lines[targets[lane] * groups_in_line + origin / GROUP],
        );
    }
    let filtered = &lattice.filtered[column * batch.height()..];
    for origin in origins.clone() {
        let before = match batch.layout {
            Layout::Chains => filtered[origin].load(s),
            Layout::States => Vector::splat(s, Row::flatten(filtered)[origin]),
        };
        weights[origin] = R::times(before, ends.select(R::ONE, weights[origin].load(s))).row();
    }
    origins
}

/// The index of the first of the heaviest rows, and its weight.
#[inline(always)]
fn heaviest<R: Semiring, S: Simd>(s: S, weights: &[Row]) -> (Vector<S>, Vector<S>) {
    let (mut index, mut heaviest) = (Vector::splat(s, 0.0), Vector::splat(s, R::ZERO));
    let mut best = index;
    for weight in weights {
        best = weight.load(s).gt(heaviest).select(index, best);
        heaviest = heaviest.max(weight.load(s));
        index += 1.0;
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
    let (batch, incoming) = (&lattice.batch, &lattice.chain.incoming);
    let columns = Row::flatten(&lattice.filtered).chunks_exact(batch.height() * LANES);
    let heavier = |best: (u32, f64), next: (u32, f64)| {
        (
            std::hint::select_unpredictable(next.1 > best.1, next.0, best.0),
            if next.1 > best.1 { next.1 } else { best.1 },
        )
    };
    let (mut state, mut edges) = (0, incoming.of(0));
    for (column, (before, out)) in columns.zip(&mut states[..=batch.len]).enumerate().rev() {
        let origin = if column == batch.len && !given.is_nan() {
            given as u32
        } else if column == batch.len || batch.begins(column) != 0 {
            (0..).zip(before[..batch.states].iter().copied()).fold((0, R::ZERO), heavier).0
        } else {
            let weighed = edges.iter().map(|edge| (edge.other, before[edge.other as usize] + edge.weight));
            weighed.fold((0, R::ZERO), heavier).0
        };
        // A path mostly stays where it is. Betting on that lets the processor work on many steps at once.
        if origin != state {
            (state, edges) = (origin, incoming.of(origin as usize));
        }
        *out = origin.into();
    }
}
