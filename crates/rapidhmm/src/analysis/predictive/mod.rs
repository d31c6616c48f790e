//! The distribution of one column before it is seen: a mixture over the states.

mod quantile;
mod rows;

pub(super) use quantile::invert;
pub(super) use rows::PredictedRows;

use crate::Density;
use crate::emission::Tails;
use crate::simd::{LANES, Row, Simd, Vector};

/// That distribution for another frame in each lane.
pub(super) struct Predictive<'a> {
    pub density: &'a dyn Density,
    pub column: usize,
    pub regressors: &'a [Row],
    /// The weight of each state. They need not sum to one.
    pub weights: &'a [Row],
    /// What [`tabulate`] made for the column, or nothing.
    pub table: &'a [Tails],
}

impl Predictive<'_> {
    #[inline(never)]
    pub fn tails<S: Simd>(&self, values: Vector<S>) -> Tails<Vector<S>> {
        let (s, states, weights) = (values.simd(), self.weights.len(), self.weights.iter().copied());
        s.vectorize(
            #[inline(always)]
            || {
                let counts = values.is_nan().select(0.0, values);
                let is_listed = (counts.ge(0.0) & (counts * states as f64).lt(self.table.len() as f64)).all();
                let (lines, values) = ((counts * states as f64).indices(), values.row());
                Tails::mixed(
                    s,
                    weights,
                    #[inline(always)]
                    |state| {
                        if is_listed {
                            Tails::from_lanes(|lane| self.table[lines[lane] + state]).load(s)
                        } else {
                            self.density.tails_in_lanes(state, self.column, self.regressors, &values).load(s)
                        }
                    },
                )
            },
        )
    }
}

/// The tails about the counts from 0 on, as counts × states. Counts repeat, and their tails cost far more than
/// a look-up.
pub(super) fn tabulate(density: &dyn Density, column: usize, counts: usize, states: usize) -> Vec<Tails> {
    let mut table = vec![Tails::UNKNOWN; counts * states];
    for (first, lines) in (0..).step_by(LANES).zip(table.chunks_mut(LANES * states)) {
        let counts = Row(std::array::from_fn(|lane| (first + lane) as f64));
        for state in 0..states {
            let tails = density.tails_in_lanes(state, column, &[], &counts);
            lines
                .chunks_exact_mut(states)
                .enumerate()
                .for_each(|(lane, line)| line[state] = tails.lane(lane));
        }
    }
    table
}
