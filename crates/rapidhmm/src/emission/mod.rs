//! The distributions of the observations: one file a family.

mod categorical;
mod family;
mod precomputed;
mod simplex;

use std::sync::Arc;

pub use categorical::Categorical;
pub use family::{Density, Family, Tails, fit_weighted};
pub use precomputed::Precomputed;
pub(crate) use simplex::{dirichlet_log_prior, maximize_simplex};

use crate::error::require;
use crate::limits::{MAX_COLUMNS, MAX_STATES};
use crate::{Parameters, Result, Support};

/// The built-in family that was saved under this name, with these options.
pub fn family(name: &str, options: serde_json::Value) -> Result<Arc<dyn Family>> {
    fn parse<F: Family + serde::de::DeserializeOwned + 'static>(
        options: serde_json::Value,
    ) -> serde_json::Result<Arc<dyn Family>> {
        Ok(Arc::new(serde_json::from_value::<F>(options)?))
    }
    let parsed = match name {
        "categorical" => parse::<Categorical>(options),
        _ => return Err(crate::Error::Input(format!("there is no family named {name:?}"))),
    };
    parsed
        .map_err(|error| crate::Error::Input(format!("the options of the {name} family are wrong: {error}")))
}

/// A family with its parameters, for one column or one group of columns.
#[derive(Clone, Debug)]
pub struct Emission {
    family: Arc<dyn Family>,
    parameters: Parameters,
    columns: Vec<String>,
    symbols: Vec<String>,
}

impl Emission {
    /// An emission of `width` unnamed columns, whose parameters are not yet given.
    pub fn new(family: impl Family + 'static, states: usize, width: usize) -> Result<Self> {
        Self::of(Arc::new(family), states, width)
    }

    /// As [`new`](Self::new), for a family chosen at run time.
    pub fn of(family: Arc<dyn Family>, states: usize, width: usize) -> Result<Self> {
        require!((1..=MAX_STATES).contains(&states), "a model has 1 to {MAX_STATES} states, not {states}");
        let inputs =
            width.saturating_mul(family.lags().saturating_add(1)).saturating_add(family.covariates().len());
        require!(
            width > 0 && inputs <= MAX_COLUMNS,
            "an emission reads 1 to {MAX_COLUMNS} columns, not {inputs}"
        );
        let parameters = Parameters::new(states, width, family.parameters(states, width)?);
        Ok(Self { family, parameters, columns: Vec::new(), symbols: Vec::new() })
    }

    /// Gives one parameter its values.
    pub fn with(mut self, name: &str, values: &[f64]) -> Result<Self> {
        self.parameters.get_mut(name)?.set(values)?;
        Ok(self)
    }

    /// Names the observed columns.
    pub fn named(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let columns: Vec<String> = columns.into_iter().map(Into::into).collect();
        require!(
            columns.len() == self.width(),
            "{} names were given for {} columns",
            columns.len(),
            self.width()
        );
        Ok(Self { columns, ..self })
    }

    /// Says which text each symbol 0, 1, 2, ... stands for.
    pub fn with_symbols(self, symbols: Vec<String>) -> Result<Self> {
        let (name, count) = (self.family.name(), symbols.len());
        let fits = match self.family.support() {
            Support::Symbol(symbols) => symbols == count,
            support => support == Support::Binary && count == 2,
        };
        require!(fits, "{count} symbols do not match this {name} emission");
        require!(
            symbols.iter().collect::<std::collections::HashSet<_>>().len() == count,
            "a symbol is listed twice"
        );
        Ok(Self { symbols, ..self })
    }

    /// The family.
    pub fn family(&self) -> &Arc<dyn Family> {
        &self.family
    }

    /// The parameters.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The parameters, for changing.
    pub fn parameters_mut(&mut self) -> &mut Parameters {
        &mut self.parameters
    }

    /// The number of observed columns.
    pub fn width(&self) -> usize {
        self.parameters.width()
    }

    /// The names of the observed columns; empty if they have none.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The text of each symbol; empty if the symbols are plain numbers.
    pub fn symbols(&self) -> &[String] {
        &self.symbols
    }

    /// The distributions at the present parameters.
    pub fn density(&self) -> Result<Box<dyn Density + '_>> {
        self.family.density(&self.parameters)
    }
}
