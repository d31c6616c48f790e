//! The covariates of rows that are yet to come, for a sample or a forecast.

use rapidhmm::{Column, Model, Result, Role};

use crate::formula::Before;
use crate::{Encoding, Field, Past, Reading, Schema, quoted, refuse};

/// The covariates that rows to come need: those of a forecast, which continues a sequence, or else those of a sample.
fn covariates(model: &Model, is_forecast: bool) -> Vec<Column<'_>> {
    let is_given = |column: &Column| match column.role {
        Role::Observed(_) => false,
        Role::Start => !is_forecast,
        role => column.name.is_some() || role == Role::Elapsed,
    };
    model.columns().into_iter().filter(is_given).collect()
}

fn is_modelled(model: &Model, name: &str) -> bool {
    model.columns().iter().any(|column| matches!(column.role, Role::Observed(_)) && column.name == Some(name))
}

/// Whether a covariate holds the levels of a random term that a sequence keeps, because they tell sequences apart.
fn is_kept(schema: &Schema, name: &str) -> bool {
    schema
        .design
        .factor_of(name)
        .is_some_and(|factor| schema.groups.iter().flatten().any(|group| group == factor))
}

/// The columns that a table of rows to come must have. Those that the model describes are not among them for their lags,
/// and a forecast knows its sequence's own level. Rates need the times of those rows as well.
pub fn future_columns(model: &Model, schema: &Schema, is_forecast: bool) -> Vec<String> {
    let named = covariates(model, is_forecast).into_iter().filter_map(|column| column.name);
    let needed = named.filter(|name| !(is_forecast && is_kept(schema, name)));
    let reads = needed.flat_map(|name| schema.design.reads(name));
    let given = reads.filter(|&(source, lag)| lag == 0 || !is_modelled(model, source));
    schema.design.sources(given.map(|(source, _)| source))
}

impl Reading<'_> {
    /// The model's covariates, from a table that was asked for the [`future_columns`].
    ///
    /// For a forecast, lags reach into the `past` of the sequence. A sample has none, and its first row's values stand
    /// for those before it.
    pub fn encode_future(&self, model: &Model, schema: &Schema, past: Option<&Past>) -> Result<Encoding> {
        let (given, rows) = (future_columns(model, schema, past.is_some()), self.table().rows());
        let find =
            |source: &str| given.iter().any(|name| name == source).then(|| self.find(source)).transpose();
        let field = |column: Column| {
            let Some(name) = column.name else { return self.elapsed_field(past) };
            if past.is_some() && is_kept(schema, name) {
                return Field::covariate(&schema.design, name, |_| Ok(None));
            }
            for (source, lag) in schema.design.reads(name) {
                if find(source)?.is_none() && (past.is_none() || rows > lag) {
                    let known = past
                        .map_or("not known in a sample".into(), |_| format!("known for only {lag} step(s)"));
                    refuse!(
                        "the covariate {name} is {known}, since the model itself describes {}; to feed a model \
                         its own values, give the family {} in place of lag()",
                        quoted(source),
                        self.table().front_end.choose("lags=", "--lags")
                    );
                }
            }
            Field::covariate(&schema.design, name, find)?.in_role(model, column.role)
        };
        let fields = covariates(model, past.is_some()).into_iter().map(field).collect::<Result<Vec<_>>>()?;
        let pasts = Vec::from_iter(past.into_iter().cycle().take(self.sequences().count()).cloned());
        self.encode_after(&fields, if past.is_some() { Before::Pasts(&pasts) } else { Before::FirstRow })
    }
}
