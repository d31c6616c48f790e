//! An emission's inputs, kept up to date from row to row.

use std::ops::Range;

use crate::Model;
use crate::emission::in_every_lane;
use crate::simd::Row;

/// The observed columns of the present row, its covariates, and the observed columns of each earlier row that
/// the family looks back on.
#[derive(Clone)]
pub(super) struct Inputs<T = f64> {
    pub values: Vec<T>,
    width: usize,
    /// Where the observed columns and the covariates are in a whole row.
    source: Range<usize>,
}

impl Inputs {
    /// Those of each emission, before the first row of a sequence.
    pub fn of(model: &Model) -> Vec<Self> {
        let inputs = model.emission_columns().enumerate().map(|(index, (observed, covariates))| {
            let len = model.input_columns(index).map(|part| part.columns.len()).sum();
            Self {
                values: vec![f64::NAN; len],
                width: observed.len(),
                source: observed.start..covariates.end,
            }
        });
        inputs.collect()
    }

    /// The same inputs in every lane.
    pub fn in_every_lane(&self) -> Inputs<Row> {
        Inputs { values: in_every_lane(&self.values), width: self.width, source: self.source.clone() }
    }
}

impl<T: Copy> Inputs<T> {
    /// Moves on to `row`, which has all the model's columns.
    #[inline]
    pub fn advance(&mut self, row: &[T]) {
        // A loop, since a call to move so few numbers would take longer.
        let (present, values) = (self.source.len(), &mut self.values[..]);
        for at in (present..values.len()).rev() {
            values[at] = values[at - if at < present + self.width { present } else { self.width }];
        }
        values.iter_mut().zip(&row[self.source.clone()]).for_each(|(input, value)| *input = *value);
    }

    pub fn regressors(&self) -> &[T] {
        &self.values[self.width..]
    }

    /// The observed columns, for writing, and the regressors.
    pub fn split(&mut self) -> (&mut [T], &[T]) {
        let (observed, regressors) = self.values.split_at_mut(self.width);
        (observed, regressors)
    }

    /// The observed columns of the earlier rows, the latest first.
    pub fn past(&mut self) -> &mut [T] {
        &mut self.values[self.source.len()..]
    }
}
