//! Normal distributions, whose means may depend on covariates and on earlier rows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::collapse::judge;
use super::family::refuse_prior;
use super::normal::{NormalLaw, NormalSet};
use super::{Collapse, Conjugate, CovarianceType, Density, Family, Responder};
use crate::{Axis, Parameter, Parameters, Result, Rng, Support};

/// A normal distribution in each state, with the parameters `mean` (states × columns) and `covariance`.
///
/// With covariates or lags it is a switching regression: the expected row is
/// `mean + coefficients · (regressors - origin)`, where `coefficients` is states × columns × regressors.
/// `origin` is never fitted, and is zero but for a regressor that lies very far from zero for its spread.
///
/// ```
/// use rapidhmm::Emission;
/// use rapidhmm::emission::Gaussian;
///
/// let autoregression = Gaussian { lags: 1, ..Gaussian::default() };
/// let rates = Emission::new(autoregression, 2, 1)?.with("mean", &[0.0, 1.0])?.with("coefficients", &[0.9, 0.5])?;
/// assert_eq!(rates.density()?.mean(1, 0, &[4.0]), 3.0);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gaussian {
    /// The form of the covariance.
    pub covariance_type: CovarianceType,
    /// How many earlier rows the mean depends on. A row that lacks one of those values counts as missing.
    pub lags: usize,
    /// The names of further columns that the mean depends on.
    pub covariates: Vec<String>,
}

impl Gaussian {
    /// A Gaussian with no regressors.
    pub fn new(covariance_type: CovarianceType) -> Self {
        Self { covariance_type, ..Self::default() }
    }

    fn layout_for(&self, states: usize, width: usize) -> NormalSet {
        let regressors = self.covariates.len() + self.lags * width;
        NormalSet { kind: self.covariance_type, components: states, group: states, width, regressors }
    }

    fn layout(&self, parameters: &Parameters) -> NormalSet {
        self.layout_for(parameters.states(), parameters.width())
    }
}

impl Family for Gaussian {
    fn name(&self) -> &'static str {
        "gaussian"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn title(&self, width: usize) -> String {
        self.covariance_type.title(self.name(), width)
    }

    fn support(&self) -> Support {
        Support::Real
    }

    fn covariates(&self) -> &[String] {
        &self.covariates
    }

    fn lags(&self) -> usize {
        self.lags
    }

    fn responder(&self) -> Option<Responder> {
        (self.lags == 0 && self.covariates.is_empty()).then(Responder::of::<NormalLaw>)
    }

    fn with_covariates(&self, covariates: &[String]) -> Option<Arc<dyn Family>> {
        Some(Arc::new(Self { covariates: [&self.covariates, covariates].concat(), ..self.clone() }))
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        self.layout_for(states, width).declare(&[Axis::State(states)])
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        for regression in &parameters.list()[2..] {
            refuse_prior(regression, self.name())?;
        }
        Ok(self.layout(parameters).normals(parameters.list())?.boxed())
    }

    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        self.layout(parameters).maximize(parameters.list_mut(), statistics);
    }

    fn log_prior(&self, parameters: &Parameters) -> f64 {
        self.layout(parameters).log_prior(parameters.list())
    }

    fn gradient(&self, parameters: &Parameters, statistics: &[f64]) -> Option<Vec<f64>> {
        self.layout(parameters).gradient(parameters.list(), statistics)
    }

    fn calibrate(&self, parameters: &mut Parameters, inputs: &[f64]) {
        self.layout(parameters).calibrate(parameters.list_mut(), inputs);
    }

    fn guess(&self, parameters: &mut Parameters, inputs: &[f64], weights: &[f64], _: &mut Rng) -> Result<()> {
        self.layout(parameters).guess(parameters.list_mut(), inputs, weights)
    }

    fn set_floors(&self, parameters: &mut Parameters) {
        let resolutions = parameters.resolutions.clone();
        self.layout(parameters).set_floors(parameters.list_mut(), &resolutions);
    }

    fn keep_to_resolution(&self, parameters: &mut Parameters) {
        self.layout(parameters).keep_to_floors(parameters.list_mut());
    }

    fn collapse(&self, parameters: &Parameters, statistics: &[f64]) -> Vec<Collapse> {
        let spreads =
            self.layout(parameters).spreads(parameters.list(), statistics, parameters.resolutions());
        judge(&spreads, parameters.width(), parameters.resolutions())
    }

    fn conjugate(&self) -> Option<Conjugate> {
        (self.lags == 0 && self.covariates.is_empty())
            .then_some(Conjugate::NormalWishart(self.covariance_type))
    }
}
