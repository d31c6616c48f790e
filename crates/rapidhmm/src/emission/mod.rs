//! The distributions of the observations: one file a family.

mod bernoulli;
mod beta;
mod categorical;
mod collapse;
mod draws;
mod family;
mod gamma;
mod gaussian;
mod gaussian_mixture;
mod incomplete_beta;
mod log_normal;
mod multinomial;
mod negative_binomial;
mod normal;
mod numerics;
mod poisson;
mod precomputed;
mod resolution;
mod simplex;
mod student_t;
mod tails;
mod univariate;
mod von_mises;
mod weighted;

use std::sync::Arc;

pub use bernoulli::Bernoulli;
pub use beta::Beta;
pub use categorical::Categorical;
pub(crate) use collapse::ROWS_FOR_ONE_VALUE;
pub use collapse::{Collapse, Spread};
pub(crate) use draws::sample_each;
pub(crate) use family::in_every_lane;
pub use family::{Conjugate, Density, Family};
pub use gamma::Gamma;
pub use gaussian::Gaussian;
pub use gaussian_mixture::GaussianMixture;
pub use log_normal::LogNormal;
pub use multinomial::Multinomial;
pub use negative_binomial::NegativeBinomial;
pub use normal::CovarianceType;
use numerics::{falling_root, ln_or_least, log_slope, log_term, newton_step, settled};
pub use poisson::Poisson;
pub use precomputed::Precomputed;
pub use resolution::Resolution;
use simplex::maximize_rows;
pub(crate) use simplex::{dirichlet_log_prior, maximize_simplex};
pub use student_t::StudentT;
pub use tails::Tails;
pub use univariate::{Cell, Estimate, Law, Univariate, Value};
pub use von_mises::VonMises;
pub use weighted::{Points, fit_weighted};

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
    fn plain(
        family: impl Family + 'static,
        options: serde_json::Value,
    ) -> serde_json::Result<Arc<dyn Family>> {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct NoOptions {}
        serde_json::from_value::<NoOptions>(options)?;
        Ok(Arc::new(family))
    }
    let parsed = match name {
        "categorical" => parse::<Categorical>(options),
        "gaussian" => parse::<Gaussian>(options),
        "gaussian-mixture" => parse::<GaussianMixture>(options),
        "multinomial" => parse::<Multinomial>(options),
        "poisson" => plain(Poisson, options),
        "precomputed" => plain(Precomputed, options),
        "bernoulli" => plain(Bernoulli, options),
        "beta" => plain(Beta, options),
        "gamma" => plain(Gamma, options),
        "log-normal" => plain(LogNormal, options),
        "negative-binomial" => plain(NegativeBinomial, options),
        "student-t" => plain(StudentT, options),
        "von-mises" => plain(VonMises, options),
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

    /// Whether the distribution depends on covariates or on earlier rows.
    pub fn has_regressors(&self) -> bool {
        self.family.lags() > 0 || !self.family.covariates().is_empty()
    }

    /// The names of the observed columns; empty if they have none.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The text of each symbol; empty if the symbols are plain numbers.
    pub fn symbols(&self) -> &[String] {
        &self.symbols
    }

    /// Adapts the emission to a sample of its `inputs`, row after row, as a fit does before its first step. It
    /// measures the resolution of each column, and lets the family set its floors and its options.
    pub fn calibrate(&mut self, inputs: &[f64]) {
        self.measure_resolutions(inputs, &[]);
        self.family.calibrate(&mut self.parameters, inputs);
        if let Some(adapted) = self.family.adapted(&self.parameters, inputs) {
            self.family = adapted;
        }
    }

    /// Measures each column's resolution, which is no coarser than the step that `earlier` rows showed, and sets
    /// the floors that follow from it.
    pub(crate) fn measure_resolutions(&mut self, inputs: &[f64], earlier: &[Option<f64>]) {
        let (family, width) = (&self.family, self.width());
        let stride = width * (family.lags() + 1) + family.covariates().len();
        let mut resolutions = Resolution::of_columns(inputs, stride, width, family.support());
        for (resolution, step) in resolutions.iter_mut().zip(earlier) {
            step.iter().for_each(|&step| resolution.refine(step));
        }
        self.parameters.resolutions = resolutions.into();
        family.set_floors(&mut self.parameters);
    }

    /// The distributions at the present parameters.
    pub fn density(&self) -> Result<Box<dyn Density + '_>> {
        self.family.density(&self.parameters)
    }
}
