//! The start and the transitions, in one arithmetic and packed for the kernels.

use std::marker::PhantomData;
use std::sync::OnceLock;

use super::batch::Layout;
use super::{Problem, guard};
use crate::simd::{GROUP, Matrix, Row, Semiring, Simd, Vector, WideMatrix, ln_in_place};

/// A move as seen from one of its two states.
#[derive(Clone, Copy, Default)]
pub struct Edge {
    /// The state at the other end.
    pub other: u32,
    /// The move's number in [`Moves`](crate::Moves).
    pub number: u32,
    /// Its weight, if that is constant.
    pub weight: f64,
}

/// The moves that can happen, listed for each state.
pub struct Edges {
    starts: Vec<usize>,
    edges: Vec<Edge>,
    tall: OnceLock<Matrix>,
    wide: OnceLock<WideMatrix>,
}

impl Edges {
    fn new(starts: Vec<usize>, edges: Vec<Edge>) -> Self {
        Self { starts, edges, tall: OnceLock::new(), wide: OnceLock::new() }
    }

    #[inline(always)]
    pub fn of(&self, state: usize) -> &[Edge] {
        &self.edges[self.starts[state]..self.starts[state + 1]]
    }

    fn states(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether so few moves can happen that it pays to visit them one by one.
    fn is_sparse(&self) -> bool {
        self.edges.len() * 4 < self.states() * self.states()
    }

    /// The same moves, seen from their other ends.
    fn reversed(&self) -> Self {
        let mut starts = vec![0; self.starts.len() + 1];
        self.edges.iter().for_each(|edge| starts[edge.other as usize + 2] += 1);
        (1..starts.len()).for_each(|state| starts[state] += starts[state - 1]);
        let mut edges = vec![Edge::default(); self.edges.len()];
        for state in 0..self.states() {
            for edge in self.of(state) {
                let next = &mut starts[edge.other as usize + 1];
                edges[*next] = Edge { other: state as u32, ..*edge };
                *next += 1;
            }
        }
        starts.pop();
        Self::new(starts, edges)
    }
}

/// A problem's chain in the arithmetic `R`.
pub struct Chain<'a, R> {
    pub problem: Problem<'a>,
    pub start: Vec<f64>,
    /// ln π, if some start is so unlikely that the scaled recursion takes its first frame in log space.
    pub uneven_log_start: Option<Vec<f64>>,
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

    /// The moves that can happen.
    pub fn edge_count(&self) -> usize {
        self.outgoing.edges.len()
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
        let states = self.states();
        let row = |state| edges.of(state).iter().map(|edge| (edge.other as usize, edge.weight));
        match layout {
            _ if self.problem.weights.is_none() => Product::Varying(edges),
            Layout::Chains => Product::Tall(
                edges.tall.get_or_init(|| Matrix::from_rows::<R, _>(states, states, edges.is_sparse(), row)),
            ),
            Layout::States => Product::Wide(
                edges.wide.get_or_init(|| WideMatrix::from_rows::<R, _>(states, edges.is_sparse(), row)),
            ),
        }
    }
}

/// The product of the transitions with a column.
#[derive(Clone, Copy)]
pub enum Product<'a> {
    Tall(&'a Matrix),
    Wide(&'a WideMatrix),
    Varying(&'a Edges),
}

impl Product<'_> {
    /// Hands `finish` each row of the product. `weights` are the step's own, where they change with time.
    #[inline(always)]
    pub fn apply<R: Semiring, S: Simd>(
        self,
        s: S,
        weights: &[Row],
        column: &[Row],
        mut finish: impl FnMut(usize, Vector<S>),
    ) {
        match self {
            Self::Tall(matrix) => matrix.multiply::<R, S>(s, column, finish),
            Self::Wide(matrix) => matrix.multiply::<R, S>(s, column, finish),
            Self::Varying(edges) => {
                for state in 0..edges.states() {
                    let mut sum = Vector::splat(s, R::ZERO);
                    for edge in edges.of(state) {
                        let (weight, value) = (&weights[edge.number as usize], &column[edge.other as usize]);
                        sum = R::times_plus(weight.load(s), value.load(s), sum);
                    }
                    finish(state, sum);
                }
            }
        }
    }
}
