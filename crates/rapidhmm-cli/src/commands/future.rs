//! The covariates of rows that are yet to come.

use std::path::Path;

use anyhow::{Context, Result, bail};
use rapidhmm::Model;

use crate::binding::Bound;
use crate::dataset::{Dataset, Request};
use crate::input::{ReadOptions, Source, quoted};
use crate::terminal::{count, list};

/// The names of the covariates that the model needs for each future row.
pub fn covariate_names(model: &Model) -> Vec<&str> {
    model.covariate_columns().iter().filter_map(|column| column.name).collect()
}

/// Opens the file of future covariates, if the model has any.
pub fn open(model: &Model, path: Option<&Path>) -> Result<Option<Source>> {
    let names = covariate_names(model);
    match (path, names.is_empty()) {
        (None, true) => Ok(None),
        (Some(path), false) => Source::open(path, &ReadOptions::default(), &names).map(Some),
        (Some(_), true) => bail!("the model has no covariates; leave --future out"),
        (None, false) => {
            bail!(
                "the model depends on {}; give the values to come in a table, with --future FILE",
                list(names.into_iter().map(quoted))
            )
        }
    }
}

/// Reads the covariates, and settles how many rows are to come: `wanted`, or else as many as the file has.
pub fn load<'a>(
    model: &Model,
    source: Option<&'a Source>,
    wanted: Option<usize>,
) -> Result<(Option<Bound<'a>>, usize)> {
    let Some(source) = source else { return Ok((None, wanted.unwrap_or(0))) };
    let columns =
        covariate_names(model).into_iter().map(|name| source.table.find(name)).collect::<Result<_>>();
    let dataset =
        Dataset::load(source, vec![Request::Numbers(columns.with_context(|| source.name.clone())?)])?;
    let rows = dataset.rows();
    if let Some(wanted) = wanted.filter(|&wanted| wanted != rows) {
        bail!("{} has {}, but {wanted} are asked for", source.name, count(rows, "row"));
    }
    Ok((Some(Bound { dataset, labels: None }), rows))
}
