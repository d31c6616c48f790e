//! The covariates of rows that are yet to come.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, bail};
use rapidhmm::{Data, Model};
use rapidhmm_table::{Field, Request, quoted};

use crate::dataset::{Dataset, Expectations, with_reading};
use crate::read::Source;
use crate::terminal::{count, list};

/// The names of the covariates that the model needs for each future row.
pub fn covariate_names(model: &Model) -> Vec<&str> {
    model.covariate_columns().iter().filter_map(|column| column.name).collect()
}

/// Shows `work` the covariates, if the model has any, and how many rows are to come: `wanted`, or else as many as
/// the file has.
pub fn with_covariates(
    model: &Model,
    path: Option<&Path>,
    wanted: Option<NonZeroUsize>,
    work: impl FnOnce(Option<&Data>, usize) -> Result<()>,
) -> Result<()> {
    let (names, wanted) = (covariate_names(model), wanted.map(usize::from));
    let path = match (path, names.is_empty()) {
        (None, true) => return work(None, wanted.unwrap_or(0)),
        (Some(path), false) => path,
        (Some(_), true) => bail!("the model has no covariates; leave --future out"),
        (None, false) => bail!(
            "the model depends on {}; give the values to come in a table, with --future FILE",
            list(names.into_iter().map(quoted))
        ),
    };
    let mut request =
        Request { columns: names.iter().map(|&name| Some(name.into())).collect(), ..Request::default() };
    request.told.groups = Some(Vec::new());
    let source = Source::open(path, &mut request, false)?;
    with_reading(
        &source,
        &request,
        Expectations { numbers: names, symbols: Vec::new() },
        |loaded, reading| {
            let fields: Vec<_> =
                reading.requested().iter().map(|&column| Field { column, ..Field::default() }).collect();
            let dataset = Dataset::new(&source, loaded, reading, &fields)?;
            if let Some(wanted) = wanted.filter(|&wanted| wanted != dataset.rows()) {
                bail!("{} has {}, but {wanted} are asked for", source.name, count(dataset.rows(), "row"));
            }
            work(Some(&dataset.data()?), dataset.rows())
        },
    )
}
