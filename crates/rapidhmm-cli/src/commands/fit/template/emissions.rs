//! The emissions of a template, and the table's columns for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rapidhmm::Family;
use rapidhmm::regression::Predictor;
use rapidhmm_table::{Covariates, Part, Reading, quoted};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Template;
use crate::terminal::{count, list};

/// An emission of a model file, of which only the family is required.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EmissionOutline {
    family: String,
    #[serde(default)]
    options: Map<String, Value>,
    columns: Option<Columns>,
    #[serde(default)]
    symbols: Vec<String>,
    pub emission_of: Option<Vec<usize>>,
    #[serde(default)]
    pub(super) parameters: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "columns must be a list of names or a number")]
enum Columns {
    Named(Vec<String>),
    Unnamed(usize),
}

impl EmissionOutline {
    /// The names of its columns, if it has any.
    pub(super) fn names(&self) -> &[String] {
        if let Some(Columns::Named(names)) = &self.columns { names } else { &[] }
    }

    /// The number of its columns, unless it takes all that are offered.
    pub(super) fn width(&self) -> Option<usize> {
        self.columns.as_ref().map(|columns| match columns {
            Columns::Named(names) => names.len(),
            Columns::Unnamed(width) => *width,
        })
    }

    /// Whether its columns hold the texts of symbols, as opposed to numbers. A Bernoulli column may hold either.
    pub(super) fn has_texts(&self) -> Option<bool> {
        match &*self.family {
            _ if !self.symbols.is_empty() => Some(true),
            "categorical" => Some(!self.options.contains_key("symbols")),
            "bernoulli" => None,
            _ => Some(false),
        }
    }

    /// Takes out each formula of the option `regression`, with the parameter that it is for.
    pub(super) fn take_formulas(&mut self) -> Vec<(String, Covariates)> {
        let Some(Value::Object(regression)) = self.options.get_mut("regression") else { return Vec::new() };
        let mut formulas = Vec::new();
        for (parameter, terms) in regression {
            if let Value::String(formula) = terms {
                formulas.push((parameter.clone(), Covariates::Formula(std::mem::take(formula))));
                *terms = json!({});
            }
        }
        formulas
    }

    /// The covariates that its options list by name.
    pub(super) fn covariates(&self) -> Result<Vec<String>> {
        // They do not depend on the number of symbols, which the data have yet to tell.
        Ok(self.family(2, &BTreeMap::new())?.covariates().to_vec())
    }

    /// Its family, given how many symbols it has, and the predictor that each formula stands for.
    pub fn family(
        &self,
        symbols: usize,
        predictors: &BTreeMap<String, Predictor>,
    ) -> Result<Arc<dyn Family>> {
        let mut options = self.options.clone();
        if self.family == "categorical" {
            options.entry("symbols").or_insert(symbols.into());
        }
        for (parameter, predictor) in predictors {
            options["regression"][parameter] = json!(predictor);
        }
        Ok(rapidhmm::emission::family(&self.family, options.into())?)
    }
}

impl Template {
    /// The table's columns for each emission. They are the `chosen` ones in order, if there are any. Otherwise an emission
    /// finds its columns by name, or if it has no names, takes the next of those that the table has to offer.
    pub fn parts(&self, chosen: Vec<usize>, reading: &Reading) -> Result<Vec<Part>> {
        let renames = !chosen.is_empty();
        let offered = if renames { chosen } else { reading.rest().to_vec() };
        let goes_by_order = |emission: &&EmissionOutline| renames || emission.names().is_empty();
        let widths = Vec::from_iter(self.emissions.iter().filter(goes_by_order).map(EmissionOutline::width));
        let needed = match widths[..] {
            [None] => offered.len().max(1),
            _ => widths
                .iter()
                .try_fold(0_usize, |sum, &width| Some(sum.saturating_add(width?)))
                .with_context(|| {
                    format!(
                        "{} must give \"columns\" for each of its emissions, since it has several",
                        self.name
                    )
                })?,
        };
        if needed != offered.len() {
            let names = list(offered.iter().map(|&column| quoted(&reading.table().columns()[column].name)));
            let (needed, found) = (count(needed, "column"), offered.len());
            bail!("{} reads {needed}, and not {found} ({names}); name them with --columns", self.name);
        }
        let mut offered = offered.into_iter();
        let part = |emission: &EmissionOutline| {
            let columns: Vec<_> = match goes_by_order(&emission) {
                true => offered.by_ref().take(emission.width().unwrap_or(needed)).collect(),
                false => emission.names().iter().map(|name| reading.find(name)).collect::<Result<_, _>>()?,
            };
            ensure!(!columns.is_empty(), "{} has an emission with no columns", self.name);
            let mut symbols = emission.symbols.clone();
            let holds_texts = emission.has_texts().unwrap_or_else(|| reading.holds_text(columns[0]));
            if symbols.is_empty() && holds_texts {
                symbols = reading.symbols(columns[0])?;
            }
            Ok(Part { family: emission.family.clone(), columns, symbols })
        };
        self.emissions.iter().map(part).collect()
    }
}
