//! The covariates of rows that are yet to come.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rapidhmm::{Data, Model};
use rapidhmm_table::{Column, FrontEnd, Past, Reading, Request, Schema, Table, future_columns, quoted};

use crate::dataset::{Dataset, Expectations, with_reading};
use crate::output::Rows;
use crate::read::Source;
use crate::terminal::{count, list};

/// The rows that a sample or a forecast is to give.
pub struct Future<'a> {
    pub rows: usize,
    /// The columns that were given for them.
    pub names: Vec<String>,
    model: &'a Model,
    schema: &'a Schema,
    /// The table of those columns and its name, unless the model has no covariates.
    table: Option<(&'a Reading<'a>, &'a str)>,
}

impl Future<'_> {
    /// Shows `work` the model's covariates, if it has any. For a forecast, their lags reach into a sequence's `past`.
    pub fn with_covariates<T>(
        &self,
        past: Option<&Past>,
        work: impl FnOnce(Option<&Data>) -> Result<T>,
    ) -> Result<T> {
        let Some((reading, name)) = self.table else { return work(None) };
        let encoding = reading.encode_future(self.model, self.schema, past).context(name.to_owned())?;
        work(Some(&reading.data(&encoding)?)).map_err(|error| match error.downcast() {
            Ok(error) => anyhow::Error::new(reading.explain(&encoding, error)).context(name.to_owned()),
            Err(other) => other,
        })
    }

    /// Adds the cells that were given for the row at a position.
    pub fn write_given(&self, line: &mut Rows, position: usize) {
        let Some((reading, _)) = self.table else { return };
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

/// Shows `work` the rows to come: as many as are `wanted`, or else as many as the file has.
pub fn with_future(
    (model, schema): (&Model, &Schema),
    path: Option<&Path>,
    wanted: Option<NonZeroUsize>,
    is_forecast: bool,
    work: impl FnOnce(&Future) -> Result<()>,
) -> Result<()> {
    let (names, wanted) = (future_columns(model, schema, is_forecast), wanted.map(usize::from));
    let mut request = Request { columns: names.iter().cloned().map(Some).collect(), ..Request::default() };
    request.told.groups = Some(Vec::new());
    let show = |rows, table: Option<(&Reading, &str)>| {
        work(&Future { rows, names: names.clone(), model, schema, table })
    };
    let path = match (path, names.is_empty()) {
        (None, true) if model.covariate_columns().is_empty() => return show(wanted.unwrap_or(0), None),
        (None, true) => {
            // Every covariate is a lag of what the model describes, so the rows need no columns of their own.
            let blank = rapidhmm_table::store::Store::<u8>::zeroed(wanted.unwrap_or(0))?;
            let table = Table::new(vec![Column::numbers("step", &blank)], FrontEnd::Command)?;
            return show(blank.len(), Some((&Reading::new(table, &request)?, "the rows to come")));
        }
        (Some(path), false) => path,
        (Some(_), true) => bail!("the model has no covariates to read; leave --future out"),
        (None, false) => bail!(
            "the model depends on {}; give the values to come in a table, with --future FILE",
            list(names.iter().map(|name| quoted(name)))
        ),
    };
    let source = Source::open(path, &mut request, false)?;
    let (symbols, numbers) =
        names.iter().map(String::as_str).partition(|name| has_worded_levels(schema, name));
    with_reading(&source, &request, Expectations { numbers, symbols }, |loaded, reading| {
        let dataset = Dataset::new(&source, loaded, reading, &[])?;
        if let Some(wanted) = wanted.filter(|&wanted| wanted != dataset.rows()) {
            bail!("{} has {}, but {wanted} are asked for", source.name, count(dataset.rows(), "row"));
        }
        show(dataset.rows(), Some((&dataset.reading, &source.name)))
    })
}

/// Whether a column is a factor whose levels are not all numbers.
pub fn has_worded_levels(schema: &Schema, name: &str) -> bool {
    let known = [&schema.design.levels, &schema.design.random_levels];
    known.into_iter().filter_map(|all| all.get(name)).flatten().any(|level| level.parse::<f64>().is_err())
}
