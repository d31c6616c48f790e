//! A chain that stays, or jumps to a state that is drawn afresh: Aᵢⱼ = (1 - q) δᵢⱼ + q pⱼ.
//!
//! ```text
//! forward    (1 - q) x(j) + q pⱼ Σᵢ x(i)
//! backward   (1 - q) x(i) + q Σⱼ pⱼ x(j)
//! ```
//!
//! So a step costs K, not K². A best path cannot add two ways of reaching the same state, so for it the weight
//! of staying is the whole of Aⱼⱼ = 1 - q + q pⱼ.

use super::conversion::Conversion;
use super::{Counting, Direction, Edge, Operator, Profile, Step};
use crate::inference::kernel::batch::{LaneLayout, Tile};
use crate::inference::structure::Extent;
use crate::inference::{Evidence, Scale};
use crate::simd::{LANES, Row, Scratch, Semiring, Simd, Vector};
use crate::vectorized;

/// The multiply-adds that a logarithm takes.
const LN_COST: usize = 24;

pub struct StayOrJumpOperator<'a> {
    /// q: one number, or one for each row.
    jump: &'a [f64],
    /// p as it was given, and in the arithmetic; both are padded with zeros to whole rows.
    target: Vec<Row>,
    converted: Vec<Row>,
    /// Whether every state has the same p, and so the same Aⱼⱼ.
    is_uniform: bool,
    conversion: Conversion,
    profile: Profile,
}

impl<'a> StayOrJumpOperator<'a> {
    pub fn new<R: Semiring>(jump: &'a [f64], target: &[f64], floor: f64) -> Self {
        let (states, conversion) = (target.len(), Conversion::new::<R>(Scale::Weight, 1.0, floor));
        let (jumps, targets) = (Extent::of(jump, 0.0), Extent::of(target, 0.0));
        let is_uniform = targets.zeros == 0 && targets.least == targets.most;
        let logarithms = if R::SUMS || is_uniform { 0 } else { LN_COST * states };
        let profile = Profile {
            states,
            terms: 3 * states,
            cost_in_lanes: logarithms,
            cost_alone: Some(logarithms),
            weights_per_step: usize::from(jump.len() > 1),
            least_weight: conversion.least(&jumps) * conversion.least(&targets),
            ..Profile::default()
        };
        let target: Vec<_> = target.chunks(LANES).map(|part| Row::padded(part, 0.0)).collect();
        let mut converted = target.clone();
        conversion.slice(Row::flatten_mut(&mut converted));
        Self { jump, target, converted, is_uniform, conversion, profile }
    }

    /// q for the move into a row. Lanes that are idle may be past the last.
    #[inline(always)]
    fn jump_into(&self, row: usize) -> f64 {
        self.jump[row.min(self.jump.len() - 1)]
    }

    /// q in each lane of a step.
    #[inline(always)]
    fn jump_at(&self, step: Step) -> Row {
        step.weights.first().copied().unwrap_or(Row::splat(self.jump_into(step.row)))
    }

    /// Aⱼⱼ in the arithmetic, given q and pⱼ.
    #[inline(always)]
    fn diagonal<S: Simd>(&self, jump: Vector<S>, target: Vector<S>) -> Vector<S> {
        self.conversion.vector(jump.mul_add(target, -jump + 1.0))
    }
}

/// The entry of a vector over the states that goes with one row of a column.
#[inline(always)]
fn entry<S: Simd>(s: S, layout: LaneLayout, vector: &[Row], index: usize) -> Vector<S> {
    match layout {
        LaneLayout::Segments => Vector::splat(s, Row::flatten(vector)[index]),
        LaneLayout::States => vector[index].load(s),
    }
}

impl<R: Semiring> Operator<R> for StayOrJumpOperator<'_> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn load_weights(&self, _: &dyn Evidence, tile: &Tile, out: &mut [Row]) {
        for (step, out) in out.iter_mut().enumerate() {
            *out = Row(tile.spans.rows.map(|first| self.jump_into(first + step)));
        }
    }

    fn multiply(
        &self,
        direction: Direction,
        layout: LaneLayout,
        step: Step,
        column: &[Row],
        out: &mut [Row],
    ) {
        let (states, targets) = (self.profile.states, &self.converted[..]);
        vectorized!(s => {
            let jump = self.jump_at(step).load(s);
            let mut total = Vector::splat(s, R::ZERO);
            for (index, value) in column.iter().enumerate() {
                total = match direction {
                    Direction::Forward => R::plus(value.load(s), total),
                    Direction::Backward => R::times_plus(value.load(s), entry(s, layout, targets, index), total),
                };
            }
            let jumping = R::times(layout.over_states::<R, _>(total), self.conversion.vector(jump));
            // Sums count a jump to the same state with the other jumps.
            let mut stay = self.diagonal(jump, Vector::splat(s, if R::SUMS { 0.0 } else { self.target[0][0] }));
            for (index, (out, value)) in out.iter_mut().zip(column).enumerate() {
                if !R::SUMS && !self.is_uniform {
                    stay = self.diagonal(jump, entry(s, layout, &self.target, index));
                }
                let arriving = match direction {
                    Direction::Forward => R::times(jumping, entry(s, layout, targets, index)),
                    Direction::Backward => jumping,
                };
                *out = R::times_plus(value.load(s), stay, arriving).row();
            }
        });
        if layout == LaneLayout::States {
            Row::flatten_mut(out)[states..].fill(R::ZERO);
        }
    }

    fn origins<'s>(&'s self, step: Step, lane: usize, target: usize, spare: &'s mut Vec<Edge>) -> &'s [Edge] {
        let (stay, jump) = self.weights_into::<R>(step, &Row::splat(target as f64));
        let weight = |origin| if origin == target { stay[lane] } else { jump[lane] };
        spare.clear();
        spare.extend((0..self.profile.states).map(|origin| Edge::from(origin, weight(origin))));
        spare
    }

    fn weigh_origins(&self, step: Step, targets: &Row, out: &mut [Row]) {
        let (stay, jump) = self.weights_into::<R>(step, targets);
        vectorized!(s => out.fill(jump.load(s).row()));
        (0..LANES).for_each(|lane| out[targets[lane] as usize][lane] = stay[lane]);
    }

    fn best_origin(&self, step: Step, target: usize, before: &[Row], _: &mut Vec<Edge>) -> usize {
        let ((stay, jump), scores) =
            (self.weights_into::<R>(step, &Row::splat(target as f64)), Row::flatten(before));
        let best = vectorized!(s => {
            let mut best = Vector::splat(s, R::ZERO);
            for row in before {
                best = best.max(row.load(s));
            }
            best.largest()
        });
        if R::product(scores[target], stay[0]) >= R::product(best, jump[0]) {
            return target;
        }
        scores.iter().position(|&score| score == best).unwrap_or(target)
    }

    fn count(&self, counting: &Counting, _: &mut [Row], counts: &mut [f64]) {
        let (&Counting { tile, before, ratios, .. }, states) = (counting, self.profile.states);
        let mut sums = Scratch::filled(2 * states, 0.0);
        vectorized!(s => {
            let (stays, jumps) = sums.split_at_mut(states);
            for (step, (before, ratios)) in before.chunks_exact(states).zip(ratios.chunks_exact(states)).enumerate() {
                let jump = Row(tile.spans.rows.map(|first| self.jump_into(first + step))).load(s);
                let mut total = Vector::splat(s, R::ZERO);
                for share in before {
                    total = R::plus(total, share.load(s));
                }
                let (stay, jumping) = (self.conversion.vector(-jump + 1.0), R::times(total, self.conversion.vector(jump)));
                for state in 0..states {
                    let (ratio, target) = (ratios[state].load(s), entry(s, LaneLayout::Segments, &self.converted, state));
                    let staying = R::probability(R::times(R::times(before[state].load(s), ratio), stay));
                    stays[state] = (stays[state].load(s) + staying).row();
                    jumps[state] = (jumps[state].load(s) + R::probability(R::times(R::times(jumping, ratio), target))).row();
                }
            }
            for (count, sum) in counts.iter_mut().zip(&*sums) {
                *count += counting.total(sum.load(s));
            }
        });
    }
}

impl StayOrJumpOperator<'_> {
    /// The weight of the move into each lane's target from that state itself, and from any other.
    fn weights_into<R: Semiring>(&self, step: Step, targets: &Row) -> (Row, Row) {
        let pick = |vector: &[Row]| Row(targets.map(|target| Row::flatten(vector)[target as usize]));
        let (jump, target, converted) = (self.jump_at(step), pick(&self.target), pick(&self.converted));
        vectorized!(s => {
            let jump = jump.load(s);
            (self.diagonal(jump, target.load(s)).row(), R::times(self.conversion.vector(jump), converted.load(s)).row())
        })
    }
}
