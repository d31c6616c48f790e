//! Which entries of Q and of exp(Qt) can differ from zero.

use std::ops::Range;

use crate::{Moves, Result};

/// The moves that can be made by a series of `direct` ones.
pub(super) fn closure(direct: &Moves) -> Result<Moves> {
    if !direct.is_listed() {
        return Ok(direct.clone());
    }
    Moves::from_mask(&reachable(direct, |_| true))
}

/// States × states: whether some series of the `direct` moves that are `open` leads from one state to the other.
pub(super) fn reachable(direct: &Moves, is_open: impl Fn(usize) -> bool) -> Vec<bool> {
    let states = direct.states();
    let (mut mask, mut waiting) = (vec![false; states * states], Vec::new());
    for (origin, is_reached) in mask.chunks_exact_mut(states).enumerate() {
        is_reached[origin] = true;
        waiting.push(origin);
        while let Some(state) = waiting.pop() {
            for (number, target) in direct.out_of(state).zip(direct.targets(state)) {
                if is_open(number) && !std::mem::replace(&mut is_reached[target], true) {
                    waiting.push(target);
                }
            }
        }
    }
    mask
}

/// One direct move, as it is seen from one of its ends.
#[derive(Clone, Copy)]
pub(super) struct Link {
    /// The state at the other end.
    pub other: usize,
    pub number: usize,
}

/// The entries that matrix products have to visit. Matrices are stored whole, row after row.
pub(super) struct Pattern {
    pub states: usize,
    /// The origin and the target of each move between two rows.
    pub cells: Vec<(usize, usize)>,
    /// For each state, a range that holds all the states which it can reach, and one for those which can reach it.
    pub ahead: Vec<Range<usize>>,
    pub behind: Vec<Range<usize>>,
    /// The origin and the target of each direct move.
    pub direct: Vec<(usize, usize)>,
    /// For each state, the direct moves out of it and into it. Staying is one of each.
    pub outgoing: Vec<Vec<Link>>,
    pub incoming: Vec<Vec<Link>>,
}

impl Pattern {
    pub fn new(direct: &Moves, moves: &Moves) -> Self {
        let states = moves.states();
        let mut ahead = Vec::from_iter((0..states).map(|state| state..state + 1));
        let (mut behind, cells) = (ahead.clone(), Vec::from_iter(moves.iter()));
        let widen = |range: &mut Range<usize>, state: usize| {
            *range = range.start.min(state)..range.end.max(state + 1)
        };
        for &(origin, target) in &cells {
            widen(&mut ahead[origin], target);
            widen(&mut behind[target], origin);
        }
        let (mut outgoing, mut incoming) = (vec![Vec::new(); states], vec![Vec::new(); states]);
        for (number, (origin, target)) in direct.iter().enumerate() {
            outgoing[origin].push(Link { other: target, number });
            incoming[target].push(Link { other: origin, number });
        }
        Self { states, cells, ahead, behind, direct: direct.iter().collect(), outgoing, incoming }
    }

    /// The entries of a whole matrix.
    pub fn size(&self) -> usize {
        self.states * self.states
    }
}

/// The states that are in both ranges.
#[inline(always)]
pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}
