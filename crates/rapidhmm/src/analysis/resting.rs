//! The states that rest on one value, as that of a machine that is off does.
//!
//! Such a state has a narrow density in the model, but in the data all of its probability is on that value.

use super::prepared::ObservedColumn;
use crate::emission::{Resolution, Tails};
use crate::{Data, Density};

/// The most rows that are looked at, evenly spaced.
const SAMPLED_ROWS: usize = 1024;
/// A value is a state's median if both tails about it are this near to a half.
const AT_MEDIAN: f64 = 1e-3;

/// A state whose median is a value that is frequent in the data and stands apart from the others.
pub(super) struct RestingState {
    pub state: usize,
    pub value: f64,
    /// The state's tails about that value.
    pub tails: Tails,
}

impl RestingState {
    /// Those of a column that has no regressors. `place` is its place in the data.
    pub fn all(
        density: &dyn Density,
        states: usize,
        column: ObservedColumn,
        data: &Data,
        place: usize,
    ) -> Vec<Self> {
        let Some(block) = data.columns(place..place + 1).next().filter(|_| !column.support.is_discrete())
        else {
            return Vec::new();
        };
        let rows = (0..data.rows()).step_by(data.rows().div_ceil(SAMPLED_ROWS));
        let values: Vec<_> =
            rows.map(|row| block.get(row, 0)).filter(|&value| column.support.admits(value)).collect();
        let resolutions = Resolution::of_columns(&values, 1, 1, column.support);
        let isolated = resolutions.iter().flat_map(Resolution::isolated_values);
        let pairs = isolated.flat_map(|&value| (0..states).map(move |state| (state, value)));
        let resting = |(state, value)| {
            let tails = density.tails(state, column.column, &[], value);
            ((tails.below - 0.5).abs().max((tails.above - 0.5).abs()) < AT_MEDIAN).then_some(Self {
                state,
                value,
                tails,
            })
        };
        pairs.filter_map(resting).collect()
    }
}
