//! The distributions of the observations: one file a family.

mod bernoulli;
mod beta;
mod binomial;
mod categorical;
mod collapse;
mod draws;
mod family;
mod gamma;
mod gaussian;
mod gaussian_mixture;
mod incomplete_beta;
mod lagged_categorical;
mod log_normal;
mod multinomial;
mod multivariate_t;
mod negative_binomial;
mod normal;
mod numerics;
mod poisson;
mod precomputed;
mod regression;
mod resolution;
mod scalar;
mod student_t;
mod tails;
mod tied;
mod univariate;
mod von_mises;
mod weibull;
mod weighted;
mod wrapped_cauchy;
mod zero_inflated;

use std::borrow::Cow;
use std::sync::Arc;

pub use bernoulli::Bernoulli;
pub use beta::Beta;
pub use binomial::{Binomial, Trials};
pub use categorical::Categorical;
pub(crate) use collapse::ROWS_FOR_ONE_VALUE;
pub use collapse::{Collapse, Spread};
pub(crate) use draws::sample_each;
pub(crate) use family::in_every_lane;
pub use family::{Conjugate, Density, Family};
pub use gamma::Gamma;
pub use gaussian::Gaussian;
pub use gaussian_mixture::GaussianMixture;
pub use lagged_categorical::LaggedCategorical;
pub use log_normal::LogNormal;
pub use multinomial::Multinomial;
pub use multivariate_t::MultivariateT;
pub use negative_binomial::NegativeBinomial;
pub(crate) use negative_binomial::NegativeBinomialLaw;
pub use normal::CovarianceType;
use numerics::{falling_root, ln_or_least, log_slope, log_term, newton_step, settled};
pub use poisson::Poisson;
pub(crate) use poisson::PoissonLaw;
pub use precomputed::Precomputed;
pub use regression::{Linked, MOST_LINKED, Responder, Response, Slope, with_regression};
pub use resolution::Resolution;
pub use scalar::{LogDensity, Scalar};
pub use student_t::StudentT;
pub use tails::Tails;
pub use univariate::{Cell, Estimate, Law, Univariate, Value};
pub use von_mises::VonMises;
pub use weibull::Weibull;
pub use weighted::{Points, fit_weighted};
pub use wrapped_cauchy::WrappedCauchy;
pub use zero_inflated::{ZeroInflatedNegativeBinomial, ZeroInflatedPoisson};

use crate::error::require;
use crate::file::{from_options, no_options};
use crate::limits::{MAX_COLUMNS, MAX_STATES};
use crate::{Error, Parameters, Result, Rng, Support};
use tied::TiedDensity;

/// The built-in family that was saved under this name, with these options. Every family takes the options `regression`
/// and `penalty`, which are the arguments of [`with_regression`].
pub fn family(name: &str, options: serde_json::Value) -> Result<Arc<dyn Family>> {
    regression::from_options(name, options, |options| base_family(name, options))
}

fn base_family(name: &str, options: serde_json::Value) -> Result<Arc<dyn Family>> {
    let plain = |family: Arc<dyn Family>| no_options(name, options.clone()).map(|()| family);
    match name {
        "binomial" => Ok(Arc::new(from_options::<Binomial>(name, options)?)),
        "categorical" => Ok(match from_options(name, options)? {
            LaggedCategorical { symbols, lags: 0 } => Arc::new(Categorical { symbols }),
            lagged => Arc::new(lagged),
        }),
        "gaussian" => Ok(Arc::new(from_options::<Gaussian>(name, options)?)),
        "gaussian-mixture" => Ok(Arc::new(from_options::<GaussianMixture>(name, options)?)),
        "multinomial" => Ok(Arc::new(from_options::<Multinomial>(name, options)?)),
        "multivariate-t" => Ok(Arc::new(from_options::<MultivariateT>(name, options)?)),
        "poisson" => plain(Arc::new(Poisson)),
        "precomputed" => plain(Arc::new(Precomputed)),
        "bernoulli" => plain(Arc::new(Bernoulli)),
        "beta" => plain(Arc::new(Beta)),
        "gamma" => plain(Arc::new(Gamma)),
        "log-normal" => plain(Arc::new(LogNormal)),
        "negative-binomial" => plain(Arc::new(NegativeBinomial)),
        "student-t" => plain(Arc::new(StudentT)),
        "von-mises" => plain(Arc::new(VonMises)),
        "weibull" => plain(Arc::new(Weibull)),
        "wrapped-cauchy" => plain(Arc::new(WrappedCauchy)),
        "zero-inflated-negative-binomial" => plain(Arc::new(ZeroInflatedNegativeBinomial)),
        "zero-inflated-poisson" => plain(Arc::new(ZeroInflatedPoisson)),
        _ => Err(Error::Input(format!(
            "there is no family named {name:?}; a file with a family of your own opens with `ModelFile::from_json_with`"
        ))),
    }
}

/// A family with its parameters, for one column or one group of columns.
#[derive(Clone, Debug)]
pub struct Emission {
    family: Arc<dyn Family>,
    parameters: Parameters,
    columns: Vec<String>,
    symbols: Vec<String>,
    /// The distribution of each state, unless each has its own.
    emission_of: Option<Arc<[usize]>>,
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
        let parameters = Parameters::new(states, width, family.parameters(states, width)?)
            .with_covariates(family.covariates().len());
        Ok(Self { family, parameters, columns: Vec::new(), symbols: Vec::new(), emission_of: None })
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

    /// Lets states share distributions: state k emits from distribution `emission_of[k]`. The parameters keep one
    /// entry for each distribution, and each is fitted to the rows of all its states.
    ///
    /// ```
    /// use rapidhmm::{Emission, emission::Poisson};
    ///
    /// let calls = Emission::new(Poisson, 2, 1)?.with("rate", &[1.0, 9.0])?.tied(&[0, 0, 1])?;
    /// assert_eq!((calls.states(), calls.density()?.mean(1, 0, &[])), (3, 1.0));
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn tied(self, emission_of: &[usize]) -> Result<Self> {
        let mut is_used = vec![false; self.parameters.states()];
        for &emission in emission_of {
            let count = is_used.len();
            require!(emission < count, "emission_of names emission {emission}, but there are only {count}");
            is_used[emission] = true;
        }
        if let Some(unused) = is_used.iter().position(|is_used| !is_used) {
            return Err(Error::Input(format!("emission_of gives emission {unused} to no state")));
        }
        Ok(Self { emission_of: Some(emission_of.into()), ..self })
    }

    /// The distribution of each state, if states were [tied](Self::tied).
    pub fn emission_of(&self) -> Option<&[usize]> {
        self.emission_of.as_deref()
    }

    /// The place of a state's distribution along the parameters' axis of states.
    pub fn distribution_of(&self, state: usize) -> usize {
        self.emission_of().map_or(state, |emission_of| emission_of[state])
    }

    /// The number of states that it serves.
    pub fn states(&self) -> usize {
        self.emission_of().map_or(self.parameters.states(), <[usize]>::len)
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

    /// The number of inputs in a row: the observed columns, the covariates and the lagged columns.
    pub(crate) fn input_width(&self) -> usize {
        self.width() * (self.family.lags() + 1) + self.family.covariates().len()
    }

    /// The number of inputs that are not observed columns.
    pub(crate) fn regressor_count(&self) -> usize {
        self.input_width() - self.width()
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
        self.calibrate_after(inputs, &[]);
    }

    /// The same, where some columns are known to have a step as fine as an `earlier` one.
    pub(crate) fn calibrate_after(&mut self, inputs: &[f64], earlier: &[Option<f64>]) {
        self.measure_resolutions(inputs, earlier);
        let stride = self.input_width();
        let typical =
            |column: usize| crate::regression::typical(inputs.iter().skip(column).step_by(stride).copied());
        self.parameters.set_centre(&mut (self.parameters.width()..stride).map(typical));
        self.family.calibrate(&mut self.parameters, inputs);
        if let Some(adapted) = self.family.adapted(&self.parameters, inputs) {
            self.family = adapted;
        }
    }

    /// Measures each column's resolution, which is no coarser than the step that `earlier` rows showed, and sets
    /// the floors that follow from it.
    pub(crate) fn measure_resolutions(&mut self, inputs: &[f64], earlier: &[Option<f64>]) {
        let (family, width, stride) = (&self.family, self.width(), self.input_width());
        let mut resolutions = Resolution::of_columns(inputs, stride, width, family.support());
        for (resolution, step) in resolutions.iter_mut().zip(earlier) {
            step.iter().for_each(|&step| resolution.refine(step));
        }
        self.parameters.resolutions = resolutions.into();
        family.set_floors(&mut self.parameters);
    }

    /// The distributions at the present parameters.
    pub fn density(&self) -> Result<Box<dyn Density + '_>> {
        let (distributions, count) = (self.family.density(&self.parameters)?, self.parameters.states());
        Ok(match self.emission_of() {
            Some(emission_of) => Box::new(TiedDensity { distributions, count, emission_of }),
            None => distributions,
        })
    }

    /// Fails unless the family can draw values, and give their means and tails.
    pub(crate) fn require_distribution(&self) -> Result<()> {
        require!(
            self.family.has_distribution(),
            "the {} family gives likelihoods only, and says nothing of the observations' distribution",
            self.family.name()
        );
        Ok(())
    }

    /// A table of weights with a column for each state, as one with a column for each distribution.
    pub(crate) fn pooled<'a>(&self, weights: &'a [f64]) -> Cow<'a, [f64]> {
        let Some(emission_of) = self.emission_of() else { return weights.into() };
        let count = self.parameters.states();
        let mut pooled = vec![0.0; weights.len() / emission_of.len() * count];
        for (pooled, row) in pooled.chunks_exact_mut(count).zip(weights.chunks_exact(emission_of.len())) {
            row.iter().zip(emission_of).for_each(|(weight, &emission)| pooled[emission] += weight);
        }
        pooled.into()
    }

    /// A [first guess](Family::guess), given each row's weight in each state.
    pub(crate) fn guess(&mut self, inputs: &[f64], weights: &[f64], rng: &mut Rng) -> Result<()> {
        let (weights, before) = (self.pooled(weights), self.parameters.clone());
        self.family.guess(&mut self.parameters, inputs, &weights, rng)?;
        self.parameters
            .list_mut()
            .iter_mut()
            .zip(before.list())
            .for_each(|(now, before)| now.conform_to(before));
        Ok(())
    }

    /// The [M-step](Family::maximize). It fails if a family of the user's own has ignored held or shared values.
    pub(crate) fn maximize(&mut self, statistics: &mut [f64]) -> Result<()> {
        let constrained = self.constrained();
        self.family.maximize(&mut self.parameters, statistics);
        for (place, before) in constrained {
            require!(
                self.parameters.list()[place].keeps_constraints_of(&before),
                "the {} family cannot hold or share single values of {}",
                self.family.name(),
                before.name()
            );
        }
        Ok(())
    }

    /// See [`Family::keep_to_resolution`]. Held and shared values stay so.
    pub(crate) fn keep_to_resolution(&mut self) {
        let constrained = self.constrained();
        self.family.keep_to_resolution(&mut self.parameters);
        constrained.iter().for_each(|(place, before)| self.parameters.list_mut()[*place].conform_to(before));
    }

    /// A copy of each parameter that has single values held or shared, with its place in the list.
    fn constrained(&self) -> Vec<(usize, crate::Parameter)> {
        let list = self.parameters.list().iter().enumerate();
        list.filter(|(_, one)| one.is_constrained()).map(|(place, one)| (place, one.clone())).collect()
    }

    /// Renumbers the states, so that state k is the old state `order[k]`.
    pub(crate) fn permute(&mut self, order: &[usize]) {
        let list = self.parameters.list();
        // Precomputed likelihoods belong to their states by their columns, which a parameter cannot follow.
        if self.emission_of.is_some() || !list.iter().any(crate::Parameter::has_states) {
            self.emission_of = Some(order.iter().map(|&state| self.distribution_of(state)).collect());
        } else {
            self.parameters
                .list_mut()
                .iter_mut()
                .for_each(|parameter| *parameter = parameter.permuted(order));
        }
    }
}
