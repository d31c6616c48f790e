//! The moves that can happen, and sums over them.

use std::sync::OnceLock;

use super::batch::Layout;
use crate::simd::{
    GROUP, LANES, Mask, Matrix, MaxPlus, Row, Scratch, Semiring, Simd, SumProduct, Vector, WideMatrix,
};

/// Smaller factors are left out of a [shortcut](Product::shortcut), so that no product is subnormal.
const LN_LEAST_FACTOR: f64 = -345.0;
/// A sum this large owes nothing to the factors left out, which are below 10⁻¹⁴⁹.
const LEAST_SOUND_SUM: f64 = 1e-125;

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
    exponentiated: OnceLock<Box<Edges>>,
}

impl Edges {
    pub fn new(starts: Vec<usize>, edges: Vec<Edge>) -> Self {
        Self { starts, edges, tall: OnceLock::new(), wide: OnceLock::new(), exponentiated: OnceLock::new() }
    }

    #[inline(always)]
    pub fn of(&self, state: usize) -> &[Edge] {
        &self.edges[self.starts[state]..self.starts[state + 1]]
    }

    fn states(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn count(&self) -> usize {
        self.edges.len()
    }

    fn packed<R: Semiring>(&self, layout: Layout) -> Kernel<'_> {
        let (states, sparse) = (self.states(), self.is_sparse());
        let row = |state| self.of(state).iter().map(|edge| (edge.other as usize, edge.weight));
        match layout {
            Layout::Chains => {
                Kernel::Tall(self.tall.get_or_init(|| Matrix::from_rows::<R, _>(states, states, sparse, row)))
            }
            Layout::States => {
                Kernel::Wide(self.wide.get_or_init(|| WideMatrix::from_rows::<R, _>(states, sparse, row)))
            }
        }
    }

    /// The same moves, with weights that were logarithms as plain numbers.
    fn exponentiated(&self) -> &Self {
        let plain = |edge: &Edge| Edge {
            weight: if edge.weight < LN_LEAST_FACTOR { 0.0 } else { edge.weight.exp() },
            ..*edge
        };
        self.exponentiated
            .get_or_init(|| Box::new(Self::new(self.starts.clone(), self.edges.iter().map(plain).collect())))
    }

    /// Whether so few moves can happen that it pays to visit them one by one.
    pub fn is_sparse(&self) -> bool {
        self.edges.len() * 4 < self.states() * self.states()
    }

    /// The same moves, seen from their other ends.
    pub fn reversed(&self) -> Self {
        let mut starts = vec![0; self.starts.len() + 1];
        self.edges.iter().for_each(|edge| starts[edge.other as usize + 2] += 1);
        (1..starts.len()).for_each(|state| starts[state] += starts[state - 1]);
        let mut edges = vec![Edge::default(); self.edges.len()];
        // Where all lists are alike, a few states go together, so that each line of the cache is filled at once.
        let together = if self.count() == self.states().pow(2) { GROUP } else { 1 };
        for first in (0..self.states()).step_by(together) {
            let (states, degree) = (first..self.states().min(first + together), self.of(first).len());
            for (place, edge) in self.of(first).iter().enumerate() {
                let next = &mut starts[edge.other as usize + 1];
                for state in states.clone() {
                    edges[*next] = Edge {
                        other: state as u32,
                        ..self.edges[self.starts[first] + (state - first) * degree + place]
                    };
                    *next += 1;
                }
            }
        }
        starts.pop();
        Self::new(starts, edges)
    }
}

/// The product of the transitions with a column.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    kernel: Kernel<'a>,
    /// For dense weights in log space, the same product in ordinary arithmetic.
    linear: Option<(Kernel<'a>, Layout, usize)>,
}

impl<'a> Product<'a> {
    pub fn constant<R: Semiring>(edges: &'a Edges, layout: Layout) -> Self {
        let linear = (R::LOGARITHMIC && R::SUMS && !edges.is_sparse())
            .then(|| (edges.exponentiated().packed::<SumProduct>(layout), layout, edges.states()));
        Self { kernel: edges.packed::<R>(layout), linear }
    }

    pub fn varying(edges: &'a Edges) -> Self {
        Self { kernel: Kernel::Varying(edges), linear: None }
    }

    /// Hands `finish` each row of the product. `weights` are the step's own, where they change with time.
    #[inline(always)]
    pub fn apply<R: Semiring, S: Simd>(
        self,
        s: S,
        weights: &[Row],
        column: &[Row],
        mut finish: impl FnMut(usize, Vector<S>),
    ) {
        if R::LOGARITHMIC
            && R::SUMS
            && let Some(sums) = self.shortcut(s, column)
        {
            for (j, sum) in sums.iter().enumerate() {
                finish(j, sum.load(s));
            }
        } else {
            self.kernel.apply::<R, S>(s, weights, column, finish);
        }
    }

    /// A log-sum-exp product with one `exp` and one `ln` for each state rather than each move. `None` where
    /// it could have lost something, which leaves the slow way to the few steps that need it.
    #[inline(always)]
    fn shortcut<S: Simd>(self, s: S, column: &[Row]) -> Option<Scratch> {
        let (kernel, layout, states) = self.linear?;
        let mut largest = Vector::splat(s, f64::MIN);
        for row in column {
            largest = largest.max(row.load(s));
        }
        let largest = layout.over_states::<MaxPlus, S>(largest);
        let (mut factors, mut sums) = (Scratch::new(column.len()), Scratch::new(column.len()));
        for (factor, row) in factors.iter_mut().zip(column) {
            let log = row.load(s) - largest;
            *factor = log.ge(LN_LEAST_FACTOR).select(log.exp(), 0.0).row();
        }
        kernel.apply::<SumProduct, S>(
            s,
            &[],
            &factors,
            #[inline(always)]
            |j, sum| sums[j] = sum.row(),
        );

        let mut lost = Mask::splat(s, false);
        for (j, sum) in sums.iter_mut().enumerate() {
            let state = |lane| if layout == Layout::States { j * LANES + lane } else { j } as f64;
            let is_state = Row(std::array::from_fn(state)).load(s).lt(states as f64);
            lost = lost | sum.load(s).lt(LEAST_SOUND_SUM) & is_state;
            *sum = (sum.load(s).ln() + largest).row();
        }
        (!(lost & largest.gt(f64::MIN)).any()).then_some(sums)
    }
}

#[derive(Clone, Copy)]
enum Kernel<'a> {
    Tall(&'a Matrix),
    Wide(&'a WideMatrix),
    Varying(&'a Edges),
}

impl Kernel<'_> {
    #[inline(always)]
    fn apply<R: Semiring, S: Simd>(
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
