//! An emission's inputs, kept up to date from row to row.

use std::ops::Range;

use crate::Model;

/// The observed columns of the present row, its covariates, and the observed columns of each earlier row that
/// the family looks back on.
#[derive(Clone)]
pub(super) struct Inputs {
    pub values: Vec<f64>,
    width: usize,
    /// Where the observed columns and the covariates are in a whole row.
    source: Range<usize>,
}

impl Inputs {
    /// Those of each emission, before the first row of a sequence.
    pub fn of(model: &Model) -> Vec<Self> {
        let each = model.emissions.iter().zip(model.emission_columns());
        let inputs = each.map(|(emission, (observed, covariates))| {
            let (width, source) = (observed.len(), observed.start..covariates.end);
            Self { values: vec![f64::NAN; source.len() + width * emission.family().lags()], width, source }
        });
        inputs.collect()
    }

    /// Moves on to `row`, which has all the model's columns.
    #[inline]
    pub fn advance(&mut self, row: &[f64]) {
        let (present, past) = self.values.split_at_mut(self.source.len());
        if let Some(kept) = past.len().checked_sub(self.width) {
            past.copy_within(..kept, self.width);
            past[..self.width].copy_from_slice(&present[..self.width]);
        }
        present.iter_mut().zip(&row[self.source.clone()]).for_each(|(input, value)| *input = *value);
    }

    pub fn regressors(&self) -> &[f64] {
        &self.values[self.width..]
    }

    /// The observed columns, for writing, and the regressors.
    pub fn split(&mut self) -> (&mut [f64], &[f64]) {
        let (observed, regressors) = self.values.split_at_mut(self.width);
        (observed, regressors)
    }

    /// The observed columns of the earlier rows, the latest first.
    pub fn past(&mut self) -> &mut [f64] {
        &mut self.values[self.source.len()..]
    }
}
