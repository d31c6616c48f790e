//! Which columns a model reads, and in what order.

use std::ops::Range;

use crate::error::require;
use crate::{Block, Data, Error, Model, Result, Support};

/// One column that a model reads.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Column<'a> {
    /// Its name, if the model knows one.
    pub name: Option<&'a str>,
    /// The values that it may hold.
    pub support: Support,
    /// What the model does with it.
    pub role: Role,
}

/// What a model does with a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The emission with this index describes it.
    Observed(usize),
    /// The emission with this index depends on it.
    Covariate(usize),
    /// The transitions depend on it.
    Transition,
    /// It is the time since the row before, which transitions in continuous time read.
    Elapsed,
    /// The first state depends on its value in each sequence's first row.
    Start,
}

/// Some of an emission's inputs: neighbouring columns of the data, as they were `lag` rows earlier.
pub(crate) struct InputColumns {
    pub columns: Range<usize>,
    pub lag: usize,
    pub support: Support,
}

impl Model {
    /// The place in the data of one of an emission's observed columns.
    pub(crate) fn column_of(&self, emission: usize, column: usize) -> usize {
        self.emission_columns().nth(emission).map_or(0, |(observed, _)| observed.start) + column
    }

    /// The columns that [`Data`] for this model has, in order: each emission's observed columns followed by
    /// its covariates, then those that the transitions read, and last the start's covariates. A name may come more than once.
    pub fn columns(&self) -> Vec<Column<'_>> {
        fn covariates(names: &[String], role: Role) -> impl Iterator<Item = Column<'_>> {
            names.iter().map(move |name| Column { name: Some(name), support: Support::Covariate, role })
        }
        let mut columns = Vec::new();
        for (index, emission) in self.emissions.iter().enumerate() {
            let (support, role) = (emission.family().support(), Role::Observed(index));
            let names =
                (0..emission.width()).map(|column| emission.columns().get(column).map(String::as_str));
            columns.extend(names.map(|name| Column { name, support, role }));
            columns.extend(covariates(emission.family().covariates(), Role::Covariate(index)));
        }
        let read = |place: usize| {
            let (name, support) = (self.transitions.covariates().get(place), self.transitions.support(place));
            let role = if support == Support::Elapsed { Role::Elapsed } else { Role::Transition };
            Column { name: name.map(String::as_str), support, role }
        };
        columns.extend((0..self.transitions.width()).map(read));
        columns.extend(covariates(self.start.covariates(), Role::Start));
        columns
    }

    /// Each emission's observed columns and its covariates, as places in [`columns`](Self::columns).
    pub fn emission_columns(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.emissions.iter().scan(0, |end, emission| {
            let (first, middle) = (*end, *end + emission.width());
            *end = middle + emission.family().covariates().len();
            Some((first..middle, middle..*end))
        })
    }

    /// The places of the columns that the transitions read.
    pub fn transition_columns(&self) -> Range<usize> {
        let first = self.emission_columns().last().map_or(0, |(_, covariates)| covariates.end);
        first..first + self.transitions.width()
    }

    /// The places of the start's covariates, which are the last columns.
    pub fn start_columns(&self) -> Range<usize> {
        let first = self.transition_columns().end;
        first..first + self.start.covariates().len()
    }

    /// Where the [`inputs`](Self::inputs) of emission `index` come from, in order.
    pub(crate) fn input_columns(&self, index: usize) -> impl Iterator<Item = InputColumns> {
        let (observed, covariates) = self.emission_columns().nth(index).unwrap_or_default();
        let family = self.emissions.get(index).map(|emission| emission.family());
        let (lags, support) = family.map_or((0, Support::Real), |family| (family.lags(), family.support()));
        let lagged = move |lag| InputColumns { columns: observed.clone(), lag, support };
        let present = [lagged(0), InputColumns { columns: covariates, lag: 0, support: Support::Covariate }];
        present.into_iter().chain((1..=lags).map(lagged))
    }

    /// The inputs of emission `index` (see [`Family`](crate::Family)) at one row of the sequence that begins at row `first`.
    pub fn inputs(&self, index: usize, data: &Data, first: usize, row: usize) -> impl Iterator<Item = f64> {
        self.input_columns(index).flat_map(move |InputColumns { columns, lag, .. }| {
            let earlier = row.checked_sub(lag).filter(|&earlier| earlier >= first).unwrap_or(data.rows());
            data.row(earlier).take(columns.end).skip(columns.start)
        })
    }

    /// Fails unless the data have as many columns as the model reads.
    pub(crate) fn check_width(&self, data: &Data) -> Result<()> {
        let (expected, found) = (self.start_columns().end, data.width());
        require!(expected == found, "the model reads {expected} column(s), but the data have {found}");
        Ok(())
    }

    /// Fails with the first value that the model cannot take. Inference makes this check as it reads.
    ///
    /// A covariate may be missing where nothing needs it: the transitions' in a sequence's first row, the start's in any
    /// other, and an emission's where all its observed columns are missing.
    pub fn check_data(&self, data: &Data) -> Result<()> {
        self.check_rows(data, true)
    }

    /// As [`check_data`](Self::check_data), for rows that either `begin` their sequences or continue them.
    pub(crate) fn check_rows(&self, data: &Data, begin: bool) -> Result<()> {
        self.check_width(data)?;
        let mut columns = self.columns();
        columns.push(Column {
            name: Some("labels"),
            support: Support::Label(self.states()),
            role: Role::Transition,
        });
        let observed = Vec::from_iter(self.emission_columns().map(|(observed, _)| observed));
        let reads_start = self.start.logit().is_some_and(|regression| !regression.is_loose);
        check_values(&columns, data, |role, position, row| match role {
            Role::Covariate(index) => row[observed[index].clone()].iter().all(|value| value.is_nan()),
            Role::Transition | Role::Elapsed => begin && position == 0,
            Role::Start => !(reads_start && begin && position == 0),
            Role::Observed(_) => false,
        })?;
        self.check_trials(data, |index, row| self.inputs(index, data, 0, row).collect(), |_, place| place)
    }

    /// Fails with the first row of the data that has more successes than trials, or whose trials are no count. `inputs`
    /// gives an emission's inputs in a row, and `place_in_data` turns a place among the model's columns into one there.
    fn check_trials(
        &self,
        data: &Data,
        inputs: impl Fn(usize, usize) -> Vec<f64>,
        place_in_data: impl Fn(usize, usize) -> usize,
    ) -> Result<()> {
        for (index, (emission, (observed, _))) in
            self.emissions.iter().zip(self.emission_columns()).enumerate()
        {
            let Some(trials) = emission.family().trials() else { continue };
            for row in data.sequences().iter().flatten() {
                let inputs = inputs(index, row);
                if let Some((input, expected)) = trials.misfit(&inputs, emission.width()) {
                    let (place, value) = (observed.start + input, inputs[input]);
                    let (column, name) = (place_in_data(index, place), self.columns()[place].title(place));
                    return Err(Error::Observation { row, column, name, value, expected });
                }
            }
        }
        Ok(())
    }

    /// The rows that tell the model something, each counted by its sequence's weight: those that have a label, or
    /// a value whose lags are there too.
    pub(crate) fn informative_rows(&self, data: &Data) -> Result<f64> {
        self.check_width(data)?;
        let observed = self.emissions.iter().zip(self.emission_columns());
        let observed: Vec<_> = observed
            .map(|(emission, (columns, _))| (emission.family().lags(), Vec::from_iter(data.columns(columns))))
            .collect();
        let has = |blocks: &[Block], row: usize, missing: bool| {
            blocks
                .iter()
                .any(|block| (0..block.width()).any(|column| block.get(row, column).is_nan() == missing))
        };
        let count = |rows: Range<usize>| {
            let is_informative = |&row: &usize| {
                observed.iter().any(|(lags, blocks)| {
                    let has_lags =
                        row >= rows.start + lags && (row - lags..row).all(|row| !has(blocks, row, true));
                    has_lags && has(blocks, row, false)
                }) || data.labels().is_some_and(|labels| !labels.get(row, 0).is_nan())
            };
            rows.clone().filter(is_informative).count() as f64
        };
        let weight = |sequence: usize| data.weights().map_or(1.0, |weights| weights[sequence]);
        Ok(data.sequences().iter().enumerate().map(|(sequence, rows)| weight(sequence) * count(rows)).sum())
    }

    /// The furthest that any emission looks back.
    pub(crate) fn most_lags(&self) -> usize {
        self.emissions.iter().map(|emission| emission.family().lags()).max().unwrap_or(0)
    }

    /// The number of columns that the emissions describe: the width of a sample, a forecast and residuals.
    pub fn observed_width(&self) -> usize {
        self.emissions.iter().map(crate::Emission::width).sum()
    }

    /// The [`columns`](Self::columns) that the model does not describe, and that a sample or a forecast
    /// therefore has to be given for each row. The start's covariates are not among them.
    pub fn covariate_columns(&self) -> Vec<Column<'_>> {
        self.columns()
            .into_iter()
            .filter(|column| !matches!(column.role, Role::Observed(_) | Role::Start))
            .collect()
    }

    /// Fails unless these are `rows` rows of the [`covariate_columns`](Self::covariate_columns).
    pub fn check_covariates(&self, covariates: Option<&Data>, rows: usize) -> Result<()> {
        let columns = self.covariate_columns();
        let Some(data) = covariates else {
            require!(
                columns.is_empty(),
                "the model depends on column {}: give its future values",
                columns[0].title(0)
            );
            return Ok(());
        };
        let (expected, found) = (columns.len(), data.width());
        require!(found == expected, "the model reads {expected} covariate(s), but {found} were given");
        require!(data.rows() == rows, "{rows} rows of covariates are needed, but {} were given", data.rows());
        check_values(&columns, data, |_, _, _| false)?;
        let place = |index: usize, place: usize| {
            place - self.emissions[..=index].iter().map(crate::Emission::width).sum::<usize>()
        };
        let inputs = |index: usize, row: usize| {
            let (observed, covariates) = self.emission_columns().nth(index).unwrap_or_default();
            observed.map(|_| f64::NAN).chain(data.row(row).skip(place(index, covariates.start))).collect()
        };
        self.check_trials(data, inputs, place)
    }
}

impl Column<'_> {
    /// What messages call the column, which is at `place` in the data.
    pub(crate) fn title(&self, place: usize) -> String {
        let unnamed = || {
            if self.role == Role::Elapsed { format!("{place} (the elapsed time)") } else { place.to_string() }
        };
        self.name.map_or_else(unnamed, |name| format!("{name:?}"))
    }
}

/// Fails with the first value in the sequences that its column does not admit, unless it is missing and `is_unneeded`
/// for its role, given its row's position in the sequence and values. Labels come after the other columns.
fn check_values(
    columns: &[Column],
    data: &Data,
    is_unneeded: impl Fn(Role, usize, &[f64]) -> bool,
) -> Result<()> {
    let mut values = Vec::new();
    for (position, row) in data.sequences().iter().flat_map(Iterator::enumerate) {
        values.clear();
        values.extend(data.row(row).chain(data.labels().map(|labels| labels.get(row, 0))));
        for (place, (&value, column)) in values.iter().zip(columns).enumerate() {
            if !(column.support.admits(value)
                || (value.is_nan() && is_unneeded(column.role, position, &values)))
            {
                let (name, expected) = (column.title(place), column.support.to_string());
                return Err(Error::Observation { row, column: place, name, value, expected });
            }
        }
    }
    Ok(())
}
