//! The predictive distributions of many rows, which forecasts and one-step predictions both ask about.

use std::ops::Range;
use std::sync::Arc;

use nalgebra::Complex;

use super::Predictive;
use super::quantile::{HALVINGS, invert};
use crate::analysis::prepared::{ObservedColumn, Prepared};
use crate::error::require;
use crate::limits::MAX_VALUES;
use crate::simd::{LANES, Row};
use crate::{Error, Frames, Model, Result, memory, runtime, vectorized};

/// Roughly how many states' tails one thread works out at a time, in vectors.
const TASK_TAILS: usize = 1 << 12;
/// How many rows' means or probabilities one thread works out at a time.
const TASK_ROWS: usize = 1 << 10;

/// For each row, a mixture over the states. A row that lacks one of an emission's regressors has NaN for every
/// answer about that emission.
pub(in crate::analysis) struct PredictedRows {
    pub prepared: Arc<Prepared>,
    pub columns: Vec<ObservedColumn>,
    /// Rows × states.
    pub state_probabilities: Vec<f64>,
    /// For each emission, rows × its regressors.
    pub regressors: Vec<Vec<f64>>,
}

impl PredictedRows {
    pub fn model(&self) -> &Model {
        self.prepared.model()
    }

    pub fn len(&self) -> usize {
        self.state_probabilities.len() / self.model().states()
    }

    pub fn shares(&self, row: usize) -> &[f64] {
        let states = self.model().states();
        &self.state_probabilities[row * states..][..states]
    }

    /// An emission's regressors in some rows, row after row.
    pub fn regressors(&self, emission: usize, rows: Range<usize>) -> &[f64] {
        let count = self.model().emissions[emission].regressor_count();
        &self.regressors[emission][rows.start * count..rows.end * count]
    }

    pub fn is_known(&self, emission: usize, row: usize) -> bool {
        !self.regressors(emission, row..row + 1).iter().any(|value| value.is_nan())
    }

    /// The column with this index, if it holds symbols, and their number.
    pub fn symbol_column(&self, column: usize) -> Result<(ObservedColumn, usize)> {
        let found = self.columns.get(column).and_then(|&observed| Some((observed, observed.symbols()?)));
        found.ok_or_else(|| Error::Input(format!("column {column} does not hold symbols")))
    }

    /// Rows × columns.
    pub fn means(&self) -> Result<Vec<f64>> {
        let (width, states) = (self.columns.len(), self.model().states());
        let mut out = memory::zeros(self.len() * width, format_args!("the means of {} rows", self.len()))?;
        runtime::for_each(out.chunks_mut(TASK_ROWS * width), |task, out| {
            runtime::poll()?;
            let mut means = Vec::with_capacity(states);
            for (place, &observed) in self.columns.iter().enumerate() {
                let density = &*self.prepared.densities()[observed.emission];
                means.clear();
                for (row, out) in (task * TASK_ROWS..).zip(out[place..].iter_mut().step_by(width)) {
                    let regressors = self.regressors(observed.emission, row..row + 1);
                    if !self.is_known(observed.emission, row) {
                        *out = f64::NAN;
                        continue;
                    }
                    if means.is_empty() || !regressors.is_empty() {
                        means.clear();
                        means.extend((0..states).map(|state| observed.mean(density, state, regressors)));
                    }
                    *out = observed.mixed_mean(density, self.shares(row), &means);
                }
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// The probability of each symbol of one column: rows × symbols.
    pub fn probabilities(&self, column: usize) -> Result<Vec<f64>> {
        let ((observed, symbols), rows) = (self.symbol_column(column)?, self.len());
        let mut out =
            memory::zeros(rows.saturating_mul(symbols), format_args!("{rows} rows of {symbols} symbols"))?;
        let size = self.model().states() * symbols;
        let constant = (!self.model().emissions[observed.emission].has_regressors())
            .then(|| self.prepared.symbol_probabilities(observed, &[]));
        let task_rows = (TASK_ROWS * LANES).div_ceil(size).min(TASK_ROWS);
        runtime::for_each(out.chunks_mut(task_rows * symbols), |task, out| {
            runtime::poll()?;
            let rows = task * task_rows..task * task_rows + out.len() / symbols;
            let varying;
            let tables = match &constant {
                Some(table) => table,
                None => {
                    let regressors = self.regressors(observed.emission, rows.clone());
                    varying = self.prepared.symbol_probabilities(observed, regressors);
                    &varying
                }
            };
            for ((row, out), table) in rows.zip(out.chunks_mut(symbols)).zip(tables.chunks(size).cycle()) {
                for (share, own) in self.shares(row).iter().zip(table.chunks(symbols)) {
                    out.iter_mut().zip(own).for_each(|(sum, chance)| *sum += share * chance);
                }
                if !self.is_known(observed.emission, row) {
                    out.fill(f64::NAN);
                }
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// The mean of a column of angles in one row, as a point in the unit disc.
    pub fn arrow(&self, column: usize, row: usize) -> Complex<f64> {
        let observed = self.columns[column];
        let (density, regressors) = (
            &*self.prepared.densities()[observed.emission],
            self.regressors(observed.emission, row..row + 1),
        );
        let arrow = |(state, share): (usize, &f64)| {
            let length = share * density.resultant(state, observed.column);
            Complex::from_polar(length, observed.mean(density, state, regressors))
        };
        self.shares(row).iter().enumerate().map(arrow).sum()
    }

    /// The states' probabilities and one column's regressors, with another of these `rows` in each lane.
    pub fn in_lanes(&self, column: usize, rows: [usize; LANES]) -> (Vec<Row>, Vec<Row>) {
        let transposed =
            |lines: [&[f64]; LANES]| (0..lines[0].len()).map(|at| Row(lines.map(|line| line[at]))).collect();
        let regressors = rows.map(|row| self.regressors(self.columns[column].emission, row..row + 1));
        (transposed(rows.map(|row| self.shares(row))), transposed(regressors))
    }

    /// A table of levels × rows × columns, if these are levels of quantiles.
    pub fn room_for_quantiles(&self, levels: &[f64]) -> Result<Vec<f64>> {
        for &level in levels {
            require!(0.0 < level && level < 1.0, "a quantile's level is between 0 and 1, not {level}");
        }
        let (count, size) = (levels.len(), self.len() * self.columns.len());
        require!(count <= (MAX_VALUES / size).max(LANES), "{count} levels are too many for these rows");
        memory::zeros(count * size, format_args!("{count} levels of quantiles"))
    }

    /// Levels × rows × columns. Of each emission's columns, only the first `exact_rows` are written.
    pub fn quantiles(&self, levels: &[f64], exact_rows: impl Fn(usize) -> usize) -> Result<Vec<f64>> {
        let (mut out, size) = (self.room_for_quantiles(levels)?, self.len() * self.columns.len());
        for (place, &observed) in self.columns.iter().enumerate() {
            let rows = exact_rows(observed.emission);
            let found = self.answer(observed, rows, levels, HALVINGS, |predictive, levels| {
                vectorized!(s => invert(|values| predictive.tails(values), levels.load(s), observed.support).row())
            })?;
            for (out, found) in out.chunks_mut(size).zip(found.chunks(rows)) {
                let out = out[place..].iter_mut().step_by(self.columns.len());
                out.zip(found).for_each(|(out, found)| *out = *found);
            }
        }
        Ok(out)
    }

    /// Puts each question to one column's distribution at each of the first `rows`: questions × rows. An answer
    /// takes about `cost` looks at the tails.
    pub fn answer(
        &self,
        ObservedColumn { emission, column, .. }: ObservedColumn,
        rows: usize,
        questions: &[f64],
        cost: usize,
        answer: impl Fn(&Predictive, &Row) -> Row + Sync,
    ) -> Result<Vec<f64>> {
        let (states, density) = (self.model().states(), &*self.prepared.densities()[emission]);
        let (count, task_len) = (questions.len() * rows, LANES * TASK_TAILS.div_ceil(cost * states));
        let task = |index: usize| {
            runtime::poll()?;
            let (cases, mut table) = (index * task_len..count.min((index + 1) * task_len), Vec::new());
            for (question, row) in cases.clone().map(|case| (questions[case / rows], case % rows)) {
                table.push(question);
                table.extend(self.shares(row));
                table.extend(self.regressors(emission, row..row + 1));
            }
            let frames = Frames::from_table(&table, table.len() / cases.len());
            let answers = frames.steps().flat_map(|step| {
                let (weights, regressors) = step[1..].split_at(states);
                answer(&Predictive { density, column, regressors, weights, table: &[] }, &step[0]).0
            });
            let known = |(case, answer)| if self.is_known(emission, case % rows) { answer } else { f64::NAN };
            Ok(cases.zip(answers).map(known).collect::<Vec<_>>())
        };
        Ok(runtime::map(count.div_ceil(task_len), task)?.concat())
    }
}
