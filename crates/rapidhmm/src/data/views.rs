//! Other views of the same table, which copy none of its values.

use std::borrow::Cow;

use super::{Data, Sequences};
use crate::Result;

impl<'a> Data<'a> {
    /// This table with the sequences of another that has as many rows.
    pub(crate) fn in_sequences_of(self, other: &'a Data) -> Self {
        Self { sequences: other.sequences.view(), weights: other.weights().map(Cow::Borrowed), ..self }
    }

    /// The weight of one sequence.
    pub(crate) fn weight(&self, sequence: usize) -> f64 {
        self.weights().map_or(1.0, |weights| weights[sequence])
    }

    /// The same sequences in the columns at these places.
    pub(crate) fn with_columns(&self, places: &[usize]) -> Data<'_> {
        let runs = places.chunk_by(|place, next| place + 1 == *next);
        Data {
            blocks: runs.flat_map(|run| self.columns(run[0]..run[0] + run.len())).collect(),
            labels: self.labels.as_ref().map(|labels| labels.select(0..1)),
            sequences: self.sequences.view(),
            weights: self.weights().map(Cow::Borrowed),
            rows: self.rows,
        }
    }

    /// The sequences that are `wanted`, by their numbers, if any are.
    pub(crate) fn only(&self, wanted: impl Fn(usize) -> bool) -> Result<Option<Data<'_>>> {
        let chosen = Vec::from_iter((0..self.sequences.count()).filter(|&sequence| wanted(sequence)));
        let weights = self.weights().map(|weights| chosen.iter().map(|&at| weights[at]).collect());
        (!chosen.is_empty()).then(|| self.chosen(&chosen, weights)).transpose()
    }

    /// The sequences with their weights times a `factor` from 0 to 1. Those that then have no weight are left out, but
    /// for one if that leaves none.
    pub(crate) fn reweighted(&self, factor: impl Fn(usize) -> f64) -> Result<Data<'_>> {
        let weights = (0..self.sequences.count()).map(|at| (at, self.weight(at) * factor(at)));
        let (chosen, weights): (Vec<_>, Vec<_>) = weights.filter(|&(_, weight)| weight > 0.0).unzip();
        if chosen.is_empty() {
            return self.chosen(&[0], Some(vec![0.0]));
        }
        self.chosen(&chosen, weights.iter().any(|&weight| weight != 1.0).then_some(weights))
    }

    fn chosen(&self, sequences: &[usize], weights: Option<Vec<f64>>) -> Result<Data<'_>> {
        let runs = Vec::from_iter(sequences.iter().map(|&sequence| self.sequences.rows(sequence)));
        Ok(Data {
            blocks: self.columns(0..self.width()).collect(),
            labels: self.labels.as_ref().map(|labels| labels.select(0..1)),
            sequences: Sequences::from_runs(&runs)?,
            weights: weights.map(Cow::Owned),
            rows: self.rows,
        })
    }
}
