//! A sample of rows laid out for first guesses.

use std::ops::Range;

use crate::fit::Dataset;
use crate::fit::sample::{RunPosition, Sample};
use crate::regression::typical;
use crate::{Block, Data, Error, Model, Result, Role, Sequences};

/// The rows that are sought for a label that the sample lacks.
const LANDMARKS: usize = 4;

/// A small copy of some runs of the data.
pub(in crate::fit) struct SampledRows {
    pub data: Data<'static>,
    /// Each emission's inputs, row after row.
    pub inputs: Vec<Vec<f64>>,
    /// Where each sequence of `data` came from.
    pub places: Vec<RunPosition>,
    /// Each row's known state; empty if none is known.
    pub labels: Vec<Option<usize>>,
    /// Rows of the data with rare labels or values, which every sample has to include.
    pub landmarks: Vec<usize>,
    pub is_whole: bool,
}

impl SampledRows {
    /// About this many rows in about this many runs, with some of every label and of every column that the data have.
    pub fn new(model: &Model, data: &dyn Dataset, rows: usize, runs: usize) -> Result<Self> {
        let table = Self::with_landmarks(model, data, (rows, runs), Vec::new())?;
        let mut landmarks = model.rows_missed_by(&table.inputs, !table.labels.is_empty(), data)?;
        let unseen = table.unlabelled_states(model.states());
        if !table.is_whole && !table.labels.is_empty() && unseen.contains(&true) {
            landmarks.extend(data.labelled_rows(&unseen, LANDMARKS)?);
        }
        if landmarks.is_empty() {
            Ok(table)
        } else {
            Self::with_landmarks(model, data, (rows, runs), landmarks)
        }
    }

    fn with_landmarks(
        model: &Model,
        data: &dyn Dataset,
        (rows, runs): (usize, usize),
        landmarks: Vec<usize>,
    ) -> Result<Self> {
        let sample = Sample::in_runs(data, rows, runs, &landmarks)?;
        let (source, width) = (&sample.data, sample.data.width());
        model.check_width(source)?;
        let lengths: Vec<_> = source.sequences().iter().map(|run| run.len()).collect();
        let values = gather(source, width, |out| copy(source, 0..width, 0, out, width));
        let mut copy = Data::new([Block::matrix(values, width)?])?.with_lengths(&lengths)?;
        let mut labels = Vec::new();
        if let Some(known) = source.labels() {
            labels = source.sequences().iter().flatten().map(|row| known.get(row, 0)).collect();
            copy = copy.with_labels(Block::column(labels.clone()))?;
        }
        // A run that is cut from a sequence need not begin with the start's covariates.
        let mut reader = std::borrow::Cow::Borrowed(model);
        if sample.is_cut() && !model.start.covariates().is_empty() {
            super::template::loosen_ends(reader.to_mut())?;
        }
        reader.check_data(&copy).map_err(|error| locate(model, data, error))?;
        let labels = labels.into_iter().map(|label| (!label.is_nan()).then_some(label as usize)).collect();
        let inputs = inputs(model, &copy);
        Ok(Self { data: copy, inputs, places: sample.places, labels, landmarks, is_whole: sample.is_whole })
    }

    /// For each state, whether no row has it as its label.
    pub fn unlabelled_states(&self, states: usize) -> Vec<bool> {
        let mut unseen = vec![true; states];
        self.labels.iter().flatten().for_each(|&state| unseen[state] = false);
        unseen
    }

    pub fn rows(&self) -> usize {
        self.data.rows()
    }

    pub fn runs(&self) -> &Sequences<'_> {
        self.data.sequences()
    }

    /// Some columns, row after row.
    pub fn columns(&self, columns: Range<usize>) -> Vec<f64> {
        gather(&self.data, columns.len(), |out| copy(&self.data, columns.clone(), 0, out, columns.len()))
    }

    /// Each row's place in the sequence that it came from, between 0 and 1.
    pub fn positions(&self) -> impl Iterator<Item = f64> {
        self.runs().iter().zip(&self.places).flat_map(|(run, place)| {
            (0..run.len()).map(move |row| ((place.offset + row) as f64 + 0.5) / place.length as f64)
        })
    }
}

/// The error as the whole data give it, with the row counted there.
fn locate(model: &Model, data: &dyn Dataset, error: Error) -> Error {
    data.log_likelihood(model).err().unwrap_or(error)
}

/// Each emission's inputs, row after row. A value outside its support is left for inference to report.
pub(in crate::fit) fn inputs(model: &Model, data: &Data) -> Vec<Vec<f64>> {
    let table = |index| {
        let (width, mut first) = (model.input_columns(index).map(|part| part.columns.len()).sum(), 0);
        gather(data, width, |out| {
            for part in model.input_columns(index) {
                copy(data, part.columns.clone(), part.lag, &mut out[first..], width);
                let values = out[first..].chunks_mut(width).flat_map(|row| &mut row[..part.columns.len()]);
                values.filter(|value| !part.support.admits(**value)).for_each(|value| *value = f64::NAN);
                first += part.columns.len();
            }
        })
    };
    (0..model.emissions.len()).map(table).collect()
}

/// The median of each covariate of the transitions and of their elapsed times other than zero, and then of the start's.
pub(in crate::fit) fn typical_covariates(model: &Model, data: &Data) -> Vec<f64> {
    let columns = model.columns();
    let median = |column: usize| {
        let values = gather(data, 1, |out| copy(data, column..column + 1, 0, out, 1)).into_iter();
        typical(values.filter(|&value| value > 0.0 || columns[column].role != Role::Elapsed))
    };
    let of_moves = model.transition_columns().take(model.transitions.parameters().centre().len());
    of_moves.chain(model.start_columns()).map(median).collect()
}

fn gather(data: &Data, width: usize, fill: impl FnOnce(&mut [f64])) -> Vec<f64> {
    let mut table = vec![f64::NAN; data.frames() * width];
    fill(&mut table);
    table
}

/// Copies columns, as they were `lag` rows earlier in each sequence, to rows that are `stride` apart.
fn copy(data: &Data, columns: Range<usize>, lag: usize, out: &mut [f64], stride: usize) {
    let mut first = 0;
    for block in data.columns(columns) {
        let mut rows = out[first..].chunks_mut(stride);
        for run in data.sequences().iter() {
            for (row, out) in run.zip(rows.by_ref()).skip(lag) {
                (0..block.width()).for_each(|column| out[column] = block.get(row - lag, column));
            }
        }
        first += block.width();
    }
}
