//! What a fit needs of its data, wherever they are.

use std::ops::Range;

use crate::{Block, Data, Error, Mixture, Model, Result, Sequences, Statistics};

/// Sequences that a model can be fitted to: [`Data`] in memory, or data spread over other machines.
/// A fit calls these methods from the caller's own thread only.
pub trait Dataset: Sync {
    /// The rows of each sequence.
    fn sequences(&self) -> &Sequences<'_>;

    /// A table whose sequences are these ascending runs of rows, each of which lies within one sequence.
    /// A fit asks for a few million values at most, however large the data.
    fn excerpt(&self, runs: Vec<Range<usize>>) -> Result<Data<'_>>;

    /// The E-step on all sequences.
    fn expect(&self, model: &Model) -> Result<Statistics>;

    /// The log-likelihood of all sequences.
    fn log_likelihood(&self, model: &Model) -> Result<f64>;

    /// A mixture's [E-step](Mixture::expect) on all sequences. By default they have to be [in memory](Self::in_memory).
    fn expect_mixture(&self, mixture: &Mixture) -> Result<Vec<Statistics>> {
        mixture.expect(self.in_memory().ok_or_else(no_mixtures)?)
    }

    /// A mixture's log-likelihood of all sequences, with the same default.
    fn mixture_log_likelihood(&self, mixture: &Mixture) -> Result<f64> {
        mixture.log_likelihood(self.in_memory().ok_or_else(no_mixtures)?)
    }

    /// The first `most` rows that are labelled with each state that is `wanted`. A fit asks only for states whose
    /// labels are so rare that its sample has none; without them, it may number those states wrongly.
    fn labelled_rows(&self, _wanted: &[bool], _most: usize) -> Result<Vec<usize>> {
        Ok(Vec::new())
    }

    /// The data themselves, if they are in this process's memory.
    fn in_memory(&self) -> Option<&Data<'_>> {
        None
    }

    /// Whether a column is known to hold no value at all.
    fn is_blank(&self, _column: usize) -> bool {
        false
    }

    /// Whether every row is known to have a label.
    fn is_fully_labelled(&self) -> bool {
        false
    }

    /// The weight of each sequence, if they have any.
    fn weights(&self) -> Option<&[f64]> {
        None
    }

    /// The n of BIC: the rows in which `model` observes something, each counted by its sequence's weight. By default
    /// no row is taken to be wholly missing.
    fn sample_size(&self, _model: &Model) -> Result<f64> {
        Ok(self.weighted_frames())
    }

    /// The number of rows in all sequences, each counted by its sequence's weight.
    fn weighted_frames(&self) -> f64 {
        let weighted = |weights: &[f64]| {
            self.sequences().iter().zip(weights).map(|(rows, w)| rows.len() as f64 * w).sum()
        };
        self.weights().map_or(self.frames() as f64, weighted)
    }

    /// The number of rows in all sequences.
    fn frames(&self) -> usize {
        self.sequences().frames()
    }
}

fn no_mixtures() -> Error {
    Error::Input("this data set takes no mixture; give it expect_mixture and mixture_log_likelihood".into())
}

/// Whether the data have a column of labels.
pub(super) fn has_labels(data: &dyn Dataset) -> Result<bool> {
    let first = data.sequences().rows(0).start;
    Ok(data.excerpt(std::iter::once(first..first + 1).collect())?.labels().is_some())
}

impl Dataset for Data<'_> {
    fn sequences(&self) -> &Sequences<'_> {
        self.sequences()
    }

    fn excerpt(&self, runs: Vec<Range<usize>>) -> Result<Data<'_>> {
        self.excerpt(runs)
    }

    fn expect(&self, model: &Model) -> Result<Statistics> {
        model.expect(self)
    }

    fn log_likelihood(&self, model: &Model) -> Result<f64> {
        model.log_likelihood(self)
    }

    fn in_memory(&self) -> Option<&Data<'_>> {
        Some(self)
    }

    fn is_fully_labelled(&self) -> bool {
        self.is_fully_labelled()
    }

    fn weights(&self) -> Option<&[f64]> {
        self.weights()
    }

    fn sample_size(&self, model: &Model) -> Result<f64> {
        model.informative_rows(self)
    }

    fn is_blank(&self, column: usize) -> bool {
        let is_blank = |block: Block| self.sequences().iter().flatten().all(|row| block.get(row, 0).is_nan());
        self.columns(column..column + 1).any(is_blank)
    }

    fn labelled_rows(&self, wanted: &[bool], most: usize) -> Result<Vec<usize>> {
        let (mut left, mut rows) =
            (Vec::from_iter(wanted.iter().map(|&wanted| most * usize::from(wanted))), Vec::new());
        let Some(labels) = self.labels() else { return Ok(rows) };
        for row in self.sequences().iter().flatten() {
            let label = labels.get(row, 0);
            if let Some(left @ 1..) = left.get_mut(label as usize).filter(|_| label >= 0.0) {
                *left -= 1;
                rows.push(row);
            }
        }
        Ok(rows)
    }
}
