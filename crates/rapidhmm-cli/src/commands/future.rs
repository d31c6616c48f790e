//! The covariates of rows that are yet to come.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rapidhmm::{Data, Model};
use rapidhmm_table::{
    Column, FrontEnd, Past, Reading, Request, RowOrder, Schema, Table, future_columns, quoted,
};

use crate::dataset::{Captions, Dataset, Expectations, with_reading};
use crate::output::Rows;
use crate::read::Source;
use crate::terminal::{count, list};

/// The column of a forecast's times, if they count from each sequence's last row.
const ELAPSED: &str = "elapsed";

/// The rows that a sample or a forecast is to give.
pub struct Future<'a> {
    pub rows: usize,
    /// The columns that were given for them.
    names: Vec<String>,
    model: &'a Model,
    schema: &'a Schema,
    /// The table of those columns and its name, unless the model has no covariates.
    table: Option<(&'a Reading<'a>, &'a str)>,
    /// Their times as a file spells them, for a model with rates.
    times: Option<&'a Captions<'a>>,
    /// Whether the times count from each sequence's last row.
    is_relative: bool,
}

impl Future<'_> {
    /// Shows `work` the model's covariates, if it has any. For a forecast, their lags reach into a sequence's `past`.
    pub fn with_covariates<T>(
        &self,
        past: Option<&Past>,
        work: impl FnOnce(Option<&Data>) -> Result<T>,
    ) -> Result<T> {
        let Some((reading, name)) = self.table else { return work(None) };
        let past = past.map(|past| if self.is_relative { past.clone().at_time_zero() } else { past.clone() });
        let encoding =
            reading.encode_future(self.model, self.schema, past.as_ref()).context(name.to_owned())?;
        work(Some(&reading.data(&encoding)?)).map_err(|error| match error.downcast() {
            Ok(error) => anyhow::Error::new(reading.explain(&encoding, error)).context(name.to_owned()),
            Err(other) => other,
        })
    }

    /// The headings of what [`write_given`](Self::write_given) adds.
    pub fn given_names(&self) -> impl Iterator<Item = String> {
        let time = self.schema.time.first().map_or("time", String::as_str);
        self.has_own_time().then(|| time.into()).into_iter().chain(self.names.clone())
    }

    /// Whether there are times, which are not among the covariates.
    fn has_own_time(&self) -> bool {
        self.times.is_some() && !self.schema.time.iter().any(|time| self.names.contains(time))
    }

    /// Adds the cells that were given for the row at a position.
    pub fn write_given(&self, line: &mut Rows, position: usize) {
        let Some((reading, _)) = self.table else { return };
        self.times.filter(|_| self.has_own_time()).inspect(|times| line.text(times.get(position)));
        let row = reading.input_row(position);
        for column in reading.requested().iter().map(|&column| &reading.table().columns()[column]) {
            if column.is_symbolic() {
                line.text(&column.spelled(row))
            } else {
                line.number(column.number(row))
            }
        }
    }
}

/// What the flags say of the rows to come.
pub struct Ahead<'a> {
    pub file: Option<&'a Path>,
    pub rows: Option<NonZeroUsize>,
    /// The time of each since a sequence's last row.
    pub elapsed: &'a [f64],
    pub is_forecast: bool,
}

/// Shows `work` the rows to come: as many as are wanted, or else as many as the file has.
pub fn with_future(
    (model, schema): (&Model, &Schema),
    Ahead { file, rows, elapsed, is_forecast }: Ahead,
    work: impl FnOnce(&Future) -> Result<()>,
) -> Result<()> {
    let (names, wanted) = (future_columns(model, schema, is_forecast), rows.map(usize::from));
    let mut request = Request { columns: names.iter().cloned().map(Some).collect(), ..Request::default() };
    request.told.groups = Some(Vec::new());
    let has_times = model.transitions.is_continuous();
    let show = |rows, table: Option<(&Reading, &str)>, times: Option<&Captions>, is_relative| {
        work(&Future { rows, names: names.clone(), model, schema, table, times, is_relative })
    };
    ensure!(has_times || elapsed.is_empty(), "--elapsed is for a model with rates; give --steps");
    let path = match (file, names.is_empty()) {
        (None, true) if model.covariate_columns().is_empty() => {
            return show(wanted.unwrap_or(0), None, None, false);
        }
        (None, true) if has_times => {
            let other =
                if is_forecast { ", or the times since each sequence's last row in --elapsed" } else { "" };
            ensure!(
                !elapsed.is_empty(),
                "rates need the times to come: give a table of them in --future FILE{other}"
            );
            (request.told.time, request.told.order) = (vec![ELAPSED.into()], Some(RowOrder::Rows));
            let table = Table::new(vec![Column::numbers(ELAPSED, elapsed)], FrontEnd::Command)?;
            return show(elapsed.len(), Some((&Reading::new(table, &request)?, "--elapsed")), None, true);
        }
        (None, true) => {
            // Every covariate is a lag of what the model describes, so the rows need no columns of their own.
            let blank = rapidhmm_table::store::Store::<u8>::zeroed(wanted.unwrap_or(0))?;
            let table = Table::new(vec![Column::numbers("step", &blank)], FrontEnd::Command)?;
            return show(
                blank.len(),
                Some((&Reading::new(table, &request)?, "the rows to come")),
                None,
                false,
            );
        }
        (Some(_), true) if !has_times => bail!("the model has no covariates to read; leave --future out"),
        (Some(path), _) => path,
        (None, false) => bail!(
            "the model depends on {}; give the values to come in a table, with --future FILE{}",
            list(names.iter().map(|name| quoted(name))),
            if has_times && is_forecast { ", and their times or a column \"elapsed\"" } else { "" }
        ),
    };
    if has_times {
        request.remembered.time.clone_from(&schema.time);
    }
    let source = Source::open(path, &mut request, false)?;
    if has_times
        && source.head.names.iter().any(|name| name == ELAPSED)
        && !names.iter().any(|name| name == ELAPSED)
    {
        request.told.time = vec![ELAPSED.into()];
    }
    let is_relative = is_forecast && request.told.time == [ELAPSED] && schema.time != [ELAPSED];
    let (symbols, numbers) =
        names.iter().map(String::as_str).partition(|name| has_worded_levels(schema, name));
    with_reading(&source, &request, Expectations { numbers, symbols }, |loaded, reading| {
        let dataset = Dataset::new(&source, loaded, reading, &[])?;
        if let Some(wanted) = wanted.filter(|&wanted| wanted != dataset.rows()) {
            bail!("{} has {}, but {wanted} are asked for", source.name, count(dataset.rows(), "row"));
        }
        let times = if has_times { dataset.time_captions()? } else { None };
        show(dataset.rows(), Some((&dataset.reading, &source.name)), times.as_ref(), is_relative)
    })
}

/// Whether a column is a factor whose levels are not all numbers.
pub fn has_worded_levels(schema: &Schema, name: &str) -> bool {
    let known = [&schema.design.levels, &schema.design.random_levels];
    known.into_iter().filter_map(|all| all.get(name)).flatten().any(|level| level.parse::<f64>().is_err())
}
