//! The start and the transitions, in one arithmetic and packed for the kernels.

use std::marker::PhantomData;
use std::sync::OnceLock;

use super::batch::Layout;
use super::edges::{Edge, Edges, Product};
use super::{Problem, Tile, guard};
use crate::simd::{GROUP, Semiring, ln_in_place};
use crate::{Result, runtime};

/// A problem's chain in the arithmetic `R`.
pub struct Chain<'a, R> {
    pub problem: Problem<'a>,
    pub start: Vec<f64>,
    /// ln π, if some start is so unlikely that the scaled recursion takes its first frame in log space.
    pub uneven_log_start: Option<Vec<f64>>,
    /// The logarithms of the end weights, if there are any.
    pub log_end: Option<Vec<f64>>,
    pub outgoing: Edges,
    pub incoming: Edges,
    /// Whether the recursion carries the mass that the floor adds; see [`guard`].
    pub is_guarded: bool,
    incoming_lines: OnceLock<Vec<[f64; GROUP]>>,

    arithmetic: PhantomData<fn() -> R>,
}

impl<'a, R: Semiring> Chain<'a, R> {
    pub fn new(problem: Problem<'a>) -> Self {
        let convert = |mut values: Vec<f64>| {
            if R::LOGARITHMIC {
                ln_in_place(&mut values);
            } else {
                values.iter_mut().for_each(|value| *value = guard::raise(*value));
            }
            values
        };
        let (moves, states) = (problem.moves, problem.moves.states());
        let count =
            problem.weights.map_or(moves.count(), |all| all.iter().filter(|&&weight| weight > 0.0).count());
        let (mut starts, mut edges) = (Vec::with_capacity(states + 1), Vec::with_capacity(count));
        starts.push(0);
        for origin in 0..states {
            for (number, target) in moves.out_of(origin).zip(moves.targets(origin)) {
                let weight = problem.weights.map_or(1.0, |weights| weights[number]);
                if weight > 0.0 {
                    edges.push(Edge { other: target as u32, number: number as u32, weight });
                }
            }
            starts.push(edges.len());
        }
        let mixes_well = problem.weights.is_some()
            && count == states * states
            && edges.iter().all(|edge| edge.weight >= guard::LEAST_UNGUARDED_WEIGHT);
        let weights = convert(edges.iter().map(|edge| edge.weight).collect());
        edges.iter_mut().zip(weights).for_each(|(edge, weight)| edge.weight = weight);
        let is_uneven = problem.start.iter().any(|&start| start < guard::LEAST_UNGUARDED_WEIGHT);
        let outgoing = Edges::new(starts, edges);
        Self {
            problem,
            start: convert(problem.start.to_vec()),
            uneven_log_start: is_uneven.then(|| problem.start.iter().map(|start| start.ln()).collect()),
            log_end: problem.end.map(|end| end.iter().map(|weight| weight.ln()).collect()),
            incoming: outgoing.reversed(),
            outgoing,
            is_guarded: !R::LOGARITHMIC && !mixes_well,
            incoming_lines: OnceLock::new(),

            arithmetic: PhantomData,
        }
    }

    pub fn states(&self) -> usize {
        self.start.len()
    }

    /// Whether guessing at a seam is worth a try. A left-to-right chain remembers how far it has come,
    /// which matters unless it spends a long time in each state.
    pub fn may_forget(&self, frames: usize) -> bool {
        let goes_back =
            |state: usize| self.outgoing.of(state).iter().any(|edge| (edge.other as usize) < state);
        frames > 1000 * self.states() || (0..self.states()).any(goes_back)
    }

    /// A guess at the steps that it takes to forget a vector at a seam. The moves alone make it fade by about the
    /// likeliest one's probability at each step. The evidence does the rest, more slowly among more states.
    pub fn run_in(&self) -> usize {
        // Best paths merge sooner than sums agree to their last digits.
        let digits = if R::SUMS { 12.0 } else { 6.0 };
        let likeliest = |state: usize| {
            let weights = self.problem.weights.map(|weights| &weights[self.problem.moves.out_of(state)]);
            weights.map_or(1.0, |weights| weights.iter().copied().fold(0.0, f64::max))
        };
        let persistence = (0..self.states()).map(likeliest).sum::<f64>() / self.states() as f64;
        let steps_per_digit =
            (1.0 / persistence.log10().abs()).min(2.7 * f64::from(2 + self.states().ilog2()));
        (digits * (1.0 + steps_per_digit)) as usize
    }

    /// The moves that can happen.
    pub fn edge_count(&self) -> usize {
        self.outgoing.count()
    }

    /// Whether the weights are constant, and best treated as a full matrix.
    pub fn is_dense(&self) -> bool {
        self.problem.weights.is_some() && !self.outgoing.is_sparse()
    }

    /// For each state the weights of the moves into it, from every state and padded to whole groups.
    pub fn incoming_lines(&self) -> &[[f64; GROUP]] {
        self.incoming_lines.get_or_init(|| {
            let groups_in_line = self.states().div_ceil(GROUP);
            let mut lines = vec![[R::ZERO; GROUP]; self.states() * groups_in_line];
            for (state, line) in lines.chunks_exact_mut(groups_in_line).enumerate() {
                self.incoming
                    .of(state)
                    .iter()
                    .for_each(|edge| line.as_flattened_mut()[edge.other as usize] = edge.weight);
            }
            lines
        })
    }

    /// The rows of weights that a lattice keeps for each step.
    pub fn varying_weights(&self) -> usize {
        if self.problem.weights.is_some() { 0 } else { self.problem.moves.count() }
    }

    /// The numbers that cross a seam going forward: α̂, and then its doubtful part.
    pub fn vector_len(&self) -> usize {
        self.states() * (1 + usize::from(self.is_guarded))
    }

    /// Sums over `edges`: [`incoming`](Self::incoming) to go forward, or [`outgoing`](Self::outgoing) back.
    pub fn product<'e>(&self, edges: &'e Edges, layout: Layout) -> Product<'e> {
        if self.problem.weights.is_some() {
            Product::constant::<R>(edges, layout)
        } else {
            Product::varying(edges)
        }
    }

    /// Looks for an interrupt after about a millisecond's worth of tiles.
    pub fn poll_after(&self, tile: &Tile) -> Result<()> {
        let cost = self.edge_count() * if R::LOGARITHMIC && R::SUMS { 32 } else { 1 };
        let period = (1_usize << 19) >> cost.max(64).ilog2().min(19);
        if (tile.columns.start ^ tile.columns.end) >= period { runtime::poll() } else { Ok(()) }
    }
}
