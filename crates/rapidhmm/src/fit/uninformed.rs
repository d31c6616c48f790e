//! Refuses a fit in which no row informs a column, and finds the few rows that do where a sample has missed them.

use std::ops::Range;

use super::init::{row_width, rows};
use super::{Dataset, needs_a_guess};
use crate::{Emission, Error, Model, Result, runtime};

/// The values that are read at a time, and the most rows that are returned for one column.
const CHUNK_VALUES: usize = 1 << 20;
const MOST_ROWS: usize = 64;

/// The rows of an emission's `inputs` in which one column is observed, and no regressor is missing.
fn informed<'a>(
    emission: &Emission,
    inputs: &'a [f64],
    column: usize,
) -> impl Iterator<Item = usize> + use<'a> {
    let (width, rows) = (emission.width(), inputs.chunks(emission.input_width()).enumerate());
    rows.filter(move |(_, row)| !row[column].is_nan() && !row[width..].iter().any(|x| x.is_nan()))
        .map(|(row, _)| row)
}

impl Model {
    /// Given each emission's `inputs` in a sample, searches the data for the columns that the sample says nothing
    /// of, and returns the rows that it should have held.
    ///
    /// A column that no row informs is an error if its emission has to be guessed. If all values are given, it
    /// keeps them, and there is an error only if nothing else informs the fit either.
    pub(super) fn rows_missed_by(
        &self,
        inputs: &[Vec<f64>],
        has_labels: bool,
        data: &dyn Dataset,
    ) -> Result<Vec<usize>> {
        let all = self
            .emissions
            .iter()
            .enumerate()
            .flat_map(|(index, one)| (0..one.width()).map(move |column| (index, column)));
        let is_guessed = |index: usize| self.emissions[index].parameters().list().iter().any(needs_a_guess);
        let mut missed: Vec<_> = all
            .filter(|&(index, column)| {
                informed(&self.emissions[index], &inputs[index], column).next().is_none()
            })
            .collect();
        let mut is_informed = has_labels || missed.len() < self.observed_width();
        // Data on other machines can tell a blank column without sending all their rows.
        let is_blank = |&&(index, column): &&(usize, usize)| {
            is_guessed(index) && data.is_blank(self.column_of(index, column))
        };
        if let Some(&(index, column)) = missed.iter().find(is_blank) {
            return Err(self.uninformed(index, column, data));
        }
        let mut found = Vec::new();
        for runs in chunks(data, (CHUNK_VALUES / row_width(self)).max(1), self.most_lags()) {
            missed.retain(|&(index, _)| !is_informed || is_guessed(index));
            if missed.is_empty() {
                break;
            }
            runtime::poll()?;
            let numbers: Vec<_> = runs.iter().cloned().flatten().collect();
            let inputs = rows::inputs(self, &data.excerpt(runs)?);
            missed.retain(|&(index, column)| {
                let (emission, before) = (&self.emissions[index], found.len());
                for row in informed(emission, &inputs[index], column).take(MOST_ROWS) {
                    found.extend(numbers[row] - emission.family().lags()..=numbers[row]);
                }
                found.len() == before
            });
            is_informed |= !found.is_empty();
        }
        match missed.into_iter().find(|&(index, _)| !is_informed || is_guessed(index)) {
            None => Ok(found),
            Some((index, column)) => Err(self.uninformed(index, column, data)),
        }
    }

    fn uninformed(&self, emission: usize, column: usize, data: &dyn Dataset) -> Error {
        // A value that the family cannot take looks missing among the inputs, and has an error of its own.
        if let Err(error) = data.log_likelihood(self) {
            return error;
        }
        let column = self.column_of(emission, column);
        let (title, lags) = (self.columns()[column].title(column), self.emissions[emission].family().lags());
        Error::Input(if lags == 0 || data.is_blank(column) {
            format!("column {title} has only missing values, so there is nothing to fit to it")
        } else if data.sequences().iter().all(|rows| rows.len() <= lags) {
            format!(
                "a fit with {lags} lag(s) needs a sequence of more than {lags} row(s), but none is that long"
            )
        } else {
            format!(
                "no value of column {title} has {lags} complete row(s) before it, so there is nothing to fit with \
                 {lags} lag(s); use fewer lags, or drop the rows that are missing"
            )
        })
    }
}

/// All rows of the sequences that have weight, in groups of runs of about `size` rows. A run that continues a
/// sequence begins `lags` rows early.
fn chunks(data: &dyn Dataset, size: usize, lags: usize) -> impl Iterator<Item = Vec<Range<usize>>> {
    let has_weight =
        move |&(sequence, _): &(usize, _)| data.weights().is_none_or(|weights| weights[sequence] > 0.0);
    let mut runs = data.sequences().iter().enumerate().filter(has_weight).flat_map(move |(_, rows)| {
        let run = move |first: usize| first.saturating_sub(lags).max(rows.start)..rows.end.min(first + size);
        (rows.start..rows.end).step_by(size).map(run)
    });
    std::iter::from_fn(move || {
        let (mut chunk, mut rows) = (Vec::new(), 0);
        while rows < size
            && let Some(run) = runs.next()
        {
            rows += run.len();
            chunk.push(run);
        }
        (rows > 0).then_some(chunk)
    })
}
