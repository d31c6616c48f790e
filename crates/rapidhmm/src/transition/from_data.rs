//! Transition probabilities that the data bring with them.

use std::borrow::Cow;

use super::{ChainParameters, TransitionKind};
use crate::simd::{Row, ln_in_place};
use crate::{Frames, Moves, Parameter, Result, Support};

/// Each row has a column for each move into that row. There is nothing to estimate.
#[derive(Clone, Copy, Debug)]
pub(super) struct FromData;

impl TransitionKind for FromData {
    fn name(&self) -> &'static str {
        "from-data"
    }

    fn parameters(&self, _: &Moves) -> Result<Vec<Parameter>> {
        Ok(Vec::new())
    }

    fn columns(&self, moves: &Moves) -> (usize, Support) {
        (moves.count(), Support::Weight)
    }

    fn probabilities<'a>(&self, _: &'a ChainParameters, columns: &[f64]) -> Cow<'a, [f64]> {
        columns.to_vec().into()
    }

    fn log_probabilities(&self, _: &ChainParameters, columns: &Frames, out: &mut [Row]) {
        out.copy_from_slice(columns.rows());
        ln_in_place(Row::flatten_mut(out));
    }
}
