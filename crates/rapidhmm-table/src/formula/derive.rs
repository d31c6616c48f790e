//! The values of derived columns, in the engine's order.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use foldhash::HashMap;
use rapidhmm::regression::NEW_LEVEL;
use rapidhmm::schema::Derived;
use rapidhmm::{Error, Result};

use super::spline::Spline;
use crate::store::Store;
use crate::symbols::MissingCodes;
use crate::time::elapsed::LastTime;
use crate::wording::number;
use crate::{Design, Reading, Request, RowOrder, Schema, Table, quoted, refuse};

/// A derived column, with all that is needed to work it out from one table.
#[derive(Clone, Debug, PartialEq)]
pub struct Derivation {
    definition: Derived,
    /// The table's column for each source. Rows that are yet to come have none for those that are modelled.
    pub(crate) sources: BTreeMap<String, Option<usize>>,
    levels: BTreeMap<String, Vec<String>>,
    random_levels: BTreeMap<String, Vec<String>>,
    knots: BTreeMap<String, Vec<f64>>,
}

impl Derivation {
    pub(crate) fn new(
        design: &Design,
        definition: &Derived,
        find: impl Fn(&str) -> Result<Option<usize>>,
    ) -> Result<Self> {
        let located = |(source, _): (&str, usize)| Ok((source.to_owned(), find(source)?));
        let sources: BTreeMap<_, _> = definition.reads().into_iter().map(located).collect::<Result<_>>()?;
        let of_sources = |all: &BTreeMap<String, Vec<String>>| {
            sources.keys().filter_map(|name| Some((name.clone(), all.get(name)?.clone()))).collect()
        };
        let (levels, random_levels) = (of_sources(&design.levels), of_sources(&design.random_levels));
        Ok(Self {
            definition: definition.clone(),
            sources,
            levels,
            random_levels,
            knots: design.knots.clone(),
        })
    }

    /// Whether it leaves anything in a [`Past`].
    pub(crate) fn remembers(&self) -> bool {
        self.has_lags() || !self.random_levels.is_empty()
    }

    /// The same column as it was a row earlier.
    pub(crate) fn lagged(self) -> Self {
        Self { definition: Derived::Lag(self.definition.into(), 1), ..self }
    }

    pub(crate) fn has_lags(&self) -> bool {
        self.definition.reads().iter().any(|&(_, lag)| lag > 0)
    }

    /// The refusal of the value that the column called `name` has at a position, in the terms of its sources.
    pub(crate) fn explain(&self, reading: &Reading, name: &str, position: usize, value: f64) -> Error {
        let (table, reads) = (reading.table(), self.definition.reads());
        let first = reading.sequences().rows(reading.sequences().containing(position)).start;
        let mut problem = match value.is_nan() {
            true => format!("{name} has no value, and a covariate cannot be missing"),
            false => format!("{name} is {}, which is too large for a covariate", number(value)),
        };
        for &(source, lag) in reads.iter().filter(|_| value.is_nan()) {
            let earlier = position.checked_sub(lag).filter(|&earlier| earlier >= first);
            match (earlier.map(|earlier| reading.input_row(earlier)), self.sources[source]) {
                (Some(row), Some(column)) if table.columns[column].key(row).is_none() => {
                    let problem =
                        format!("the value is missing, but the covariate {name} needs it; fill it in");
                    return table.bad_cell(row, column, problem);
                }
                (None, _) => {
                    problem = format!(
                        "the covariate {name} is needed here, but {} has no value {lag} row(s) earlier in the \
                         sequence; use a shorter lag, or a column that you have shifted and filled in",
                        quoted(source)
                    )
                }
                _ => {}
            }
        }
        let (row, columns) =
            (reading.input_row(position), Vec::from_iter(self.sources.values().flatten().copied()));
        match columns.is_empty() {
            true => Error::Input(problem),
            false => Error::Input(format!("{}, {}: {problem}", table.place(row), table.title(&columns))),
        }
    }
}

/// What the lags, the rates and the random terms of a model remember of a sequence, so that later rows can continue it.
#[derive(Clone, Debug, Default)]
pub struct Past {
    lags: Vec<(Derived, Vec<f64>)>,
    pub(crate) time: Option<LastTime>,
}

impl Past {
    /// The latest values of what this lag is taken of.
    fn of(&self, lag: &Derived) -> Option<&[f64]> {
        self.lags.iter().find(|(own, _)| own == lag).map(|(_, values)| &values[..])
    }
}

/// What a lag finds where it reaches before the first row of a sequence.
#[derive(Clone, Copy)]
pub(crate) enum Before<'a> {
    Nothing,
    /// The past of each sequence.
    Pasts(&'a [Past]),
    /// The value of the first row.
    FirstRow,
    /// There are no sequences: each row's values have always held.
    SameRow,
}

/// Works out the derived columns of one table.
pub(crate) struct Deriver<'a> {
    reading: &'a Reading<'a>,
    before: Before<'a>,
    /// The columns in which a new level is a missing value.
    pub open_columns: Vec<usize>,
    /// If it has an entry for each sequence, it is given that sequence's past after these rows.
    pub pasts: Vec<Past>,
    /// The number of each row's level, for the factors that have been read.
    codes: HashMap<String, Store<f64>>,
}

impl<'a> Deriver<'a> {
    pub fn new(reading: &'a Reading<'a>, before: Before<'a>) -> Self {
        Self { reading, before, open_columns: Vec::new(), pasts: Vec::new(), codes: HashMap::default() }
    }

    /// The value at each position. Those at which a lag has no value are set to 1 in `lacks_lag`.
    pub fn column(&mut self, derivation: &Derivation, lacks_lag: Option<&mut [u8]>) -> Result<Store<f64>> {
        self.values(derivation, &derivation.definition, lacks_lag)
    }

    fn values(
        &mut self,
        whole: &Derivation,
        part: &Derived,
        mut lacks_lag: Option<&mut [u8]>,
    ) -> Result<Store<f64>> {
        let mapped = |mut values: Store<f64>, function: &dyn Fn(f64) -> f64| {
            values.iter_mut().for_each(|value| *value = function(*value));
            values
        };
        // Whole cycles are taken off exactly, so a time far from zero loses no digits.
        let angle = |value: f64, period: f64| TAU * (value % period / period);
        Ok(match part {
            Derived::Column(source) => self.source(whole, source, &[])?,
            Derived::Level(source, level) => self.indicator(whole, source, level)?,
            Derived::Code(source) => self.random_codes(whole, part, source)?,
            Derived::Log(of) => {
                let values = self.values(whole, of, lacks_lag)?;
                self.check_positive(whole, of, &values)?;
                mapped(values, &f64::ln)
            }
            Derived::Sine(of, period) => {
                mapped(self.values(whole, of, lacks_lag)?, &|x| angle(x, *period).sin())
            }
            Derived::Cosine(of, period) => {
                mapped(self.values(whole, of, lacks_lag)?, &|x| angle(x, *period).cos())
            }
            Derived::Spline(of, name, knot) => {
                let Some(spline) = whole.knots.get(name).and_then(|knots| Spline::cardinal(knots, *knot))
                else {
                    refuse!("the model is damaged: it lacks rising knots for {}", quoted(name));
                };
                mapped(self.values(whole, of, lacks_lag)?, &|x| spline.at(x))
            }
            Derived::Lag(of, rows) => {
                let mut values = self.values(whole, of, None)?;
                self.shift(part, *rows, &mut values);
                let flags = lacks_lag.into_iter().flatten();
                flags.zip(&*values).for_each(|(flag, value)| *flag |= u8::from(value.is_nan()));
                values
            }
            Derived::Product(factors) => {
                let mut product = self.filled(1.0)?;
                for factor in factors {
                    let values = self.values(whole, factor, lacks_lag.as_deref_mut())?;
                    product.iter_mut().zip(&*values).for_each(|(product, value)| *product *= value);
                }
                product
            }
        })
    }

    fn filled(&self, value: f64) -> Result<Store<f64>> {
        let mut values = self.reading.table().allocate(self.reading.table().rows())?;
        values.fill(value);
        Ok(values)
    }

    fn source(&self, whole: &Derivation, source: &str, levels: &[String]) -> Result<Store<f64>> {
        let Some(column) = whole.sources[source] else { return self.filled(f64::NAN) };
        let values = self.reading.source(column, source, levels, self.open_columns.contains(&column))?;
        match values.iter().position(|value| value.is_infinite()) {
            Some(position) => {
                Err(self.bad_cell(position, column, format!("{} is not finite", values[position])))
            }
            None => Ok(values),
        }
    }

    fn indicator(&mut self, whole: &Derivation, source: &str, level: &str) -> Result<Store<f64>> {
        let levels = whole.levels.get(source).map_or(&[][..], Vec::as_slice);
        let Some(own) = levels.iter().position(|own| own == level) else {
            refuse!("the model is damaged: {} is not among the levels of {}", quoted(level), quoted(source));
        };
        if !self.codes.contains_key(source) {
            self.codes.insert(source.into(), self.source(whole, source, levels)?);
        }
        let mut values = self.filled(f64::NAN)?;
        for (value, &code) in values.iter_mut().zip(&*self.codes[source]).filter(|(_, code)| !code.is_nan()) {
            *value = f64::from(code == own as f64);
        }
        Ok(values)
    }

    /// The number of each row's level for a random term. Rows to come that lack the source keep their sequence's last.
    fn random_codes(&mut self, whole: &Derivation, part: &Derived, source: &str) -> Result<Store<f64>> {
        let (Some(levels), reading) =
            (whole.random_levels.get(source).filter(|all| !all.is_empty()), self.reading)
        else {
            refuse!("the model is damaged: it lacks the levels of {}", quoted(source));
        };
        let Some(index) = whole.sources[source] else {
            let past = if let Before::Pasts([past, ..]) = self.before { past.of(part) } else { None };
            return self.filled(past.map_or(f64::NAN, |codes| codes[0]));
        };
        // Both a new level and a missing value are NaN at first.
        let (mut codes, column) =
            (reading.source(index, source, levels, true)?, &reading.table().columns[index]);
        let (missing, mut known) =
            (MissingCodes::new(reading.schema(), &[&column.name, source]), HashMap::default());
        for (position, code) in codes.iter_mut().enumerate().filter(|(_, code)| code.is_nan()) {
            let row = reading.input_row(position);
            if column.key(row).is_some_and(|key| {
                *known.entry(key).or_insert_with(|| !missing.has_text(&column.spelled(row)))
            }) {
                *code = NEW_LEVEL;
            }
        }
        for (past, positions) in self.pasts.iter_mut().zip(reading.sequences().iter()) {
            past.lags.push((part.clone(), vec![codes[positions.end - 1]]));
        }
        Ok(codes)
    }

    fn check_positive(&self, whole: &Derivation, of: &Derived, values: &[f64]) -> Result<()> {
        let Some(position) = values.iter().position(|&value| value <= 0.0) else { return Ok(()) };
        let (source, lag) = of.reads().first().copied().unwrap_or_default();
        let problem = format!("log() needs a number above zero, not {}", number(values[position]));
        let first = self.reading.sequences().rows(self.reading.sequences().containing(position)).start;
        let lag = if matches!(self.before, Before::SameRow) { 0 } else { lag };
        Err(match whole.sources.get(source).copied().flatten() {
            Some(column) => self.bad_cell(position.saturating_sub(lag).max(first), column, problem),
            None => Error::Input(format!("column {}: {problem}", quoted(source))),
        })
    }

    fn bad_cell(&self, position: usize, column: usize, problem: String) -> Error {
        self.reading.table().bad_cell(self.reading.input_row(position), column, problem)
    }

    /// Moves the values of each sequence this many rows on.
    fn shift(&mut self, lag: &Derived, rows: usize, values: &mut [f64]) {
        for (sequence, positions) in self.reading.sequences().iter().enumerate() {
            let values = &mut values[positions];
            let (earlier, otherwise) = match self.before {
                Before::Nothing => (&[][..], f64::NAN),
                Before::Pasts(pasts) => (pasts[sequence].of(lag).unwrap_or_default(), f64::NAN),
                Before::FirstRow => (&[][..], values[0]),
                Before::SameRow => return,
            };
            let (length, moved) = (values.len(), rows.min(values.len()));
            if let Some(past) = self.pasts.get_mut(sequence).filter(|past| past.of(lag).is_none()) {
                let kept = &earlier[earlier.len().saturating_sub(rows - moved)..];
                past.lags.push((lag.clone(), [kept, &values[length - moved..]].concat()));
            }
            values.copy_within(..length - moved, moved);
            for (row, value) in values[..moved].iter_mut().enumerate() {
                *value = (earlier.len() + row).checked_sub(rows).map_or(otherwise, |place| earlier[place]);
            }
        }
    }
}

/// The covariates with these names, at each row of a table of their sources.
///
/// The rows are no sequence. Each stands for values that have always held, so a lag is the row's own value.
pub fn covariates_at(schema: &Schema, names: &[&str], table: Table) -> Result<Vec<Vec<f64>>> {
    let request = Request {
        told: Schema { groups: Some(Vec::new()), order: Some(RowOrder::Rows), ..Schema::default() },
        columns: schema.design.sources(names.iter().copied()).into_iter().map(Some).collect(),
        as_given: true,
        ..Request::default()
    };
    Reading::new(table, &request)?.covariates_at(&schema.design, names)
}

impl Reading<'_> {
    /// As the function [`covariates_at`], at each position of a table that has been read.
    pub fn covariates_at(&self, design: &Design, names: &[&str]) -> Result<Vec<Vec<f64>>> {
        let mut deriver = Deriver::new(self, Before::SameRow);
        let column = |&name: &&str| {
            let plain = Derived::Column(name.into());
            let definition = design.columns.get(name).unwrap_or(&plain);
            let derivation = Derivation::new(design, definition, |source| self.find(source).map(Some))?;
            let values = deriver.column(&derivation, None)?;
            match values.iter().position(|value| !value.is_finite()) {
                Some(position) => Err(derivation.explain(self, name, position, values[position])),
                None => Ok(values.to_vec()),
            }
        };
        names.iter().map(column).collect()
    }
}
