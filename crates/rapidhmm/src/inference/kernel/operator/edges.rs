//! The moves that can happen, listed for each state.

use crate::Moves;
use crate::simd::Semiring;

/// A move as seen from one of its two states.
#[derive(Clone, Copy, Default)]
pub struct Edge {
    /// The state at the other end.
    pub other: u32,
    /// The move's number in [`Moves`].
    pub number: u32,
    /// Its weight, if that is known.
    pub weight: f64,
}

impl Edge {
    /// A move from `origin` whose number does not matter.
    #[inline]
    pub fn from(origin: usize, weight: f64) -> Self {
        Self { other: origin as u32, number: 0, weight }
    }

    /// The other end of the first edge whose weight, times the score at that end, is largest.
    #[inline(always)]
    pub fn heaviest<R: Semiring>(edges: &[Self], scores: &[f64]) -> usize {
        let (mut best, mut most) = (0, R::ZERO);
        for edge in edges {
            let score = R::product(scores[edge.other as usize], edge.weight);
            best = std::hint::select_unpredictable(score > most, edge.other, best);
            most = if score > most { score } else { most };
        }
        best as usize
    }
}

/// A list of edges for each state.
pub struct Edges {
    starts: Vec<usize>,
    edges: Vec<Edge>,
}

impl Edges {
    /// The moves out of each state. `weight` gives the weight of the move with a number, or `None` to leave it out.
    pub fn outgoing(moves: &Moves, mut weight: impl FnMut(usize) -> Option<f64>) -> Self {
        let (mut starts, mut edges) = (Vec::with_capacity(moves.states() + 1), Vec::new());
        starts.push(0);
        for origin in 0..moves.states() {
            for (number, target) in moves.out_of(origin).zip(moves.targets(origin)) {
                edges.extend(weight(number).map(|weight| Edge {
                    other: target as u32,
                    number: number as u32,
                    weight,
                }));
            }
            starts.push(edges.len());
        }
        Self { starts, edges }
    }

    /// The same moves, seen from their other ends.
    pub fn reversed(&self) -> Self {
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
        Self { starts, edges }
    }

    /// The edges of all states, for changing their weights.
    pub fn all_mut(&mut self) -> &mut [Edge] {
        &mut self.edges
    }

    #[inline(always)]
    pub fn of(&self, state: usize) -> &[Edge] {
        &self.edges[self.starts[state]..self.starts[state + 1]]
    }

    #[inline(always)]
    pub fn states(&self) -> usize {
        self.starts.len() - 1
    }
}
