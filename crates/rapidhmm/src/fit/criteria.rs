//! The criteria that weigh a fit's likelihood against its number of parameters.

use super::Dataset;
use crate::{Mixture, Model, Result};

/// How well a model describes some data, for its size. Lower criteria are better.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Criteria {
    /// The log-likelihood of the data, with any random effects [integrated out](Model::marginal_log_likelihood).
    pub log_likelihood: f64,
    /// The model's [free parameters](Model::free_parameters).
    pub parameters: usize,
    /// The n of BIC: the rows in which something is observed, each counted by its sequence's weight.
    pub sample_size: f64,
    /// Akaike's information criterion.
    pub aic: f64,
    /// The Bayesian information criterion.
    pub bic: f64,
}

impl Model {
    /// The log-likelihood of the data, with AIC and BIC.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, Model, emission::Poisson};
    ///
    /// let model = Model::from_emissions(vec![Emission::new(Poisson, 2, 1)?])?;
    /// let criteria = model.criteria(&Data::column(&[1.0, f64::NAN, 3.0])?)?;
    /// assert_eq!((criteria.parameters, criteria.sample_size), (5, 2.0));
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn criteria(&self, data: &dyn Dataset) -> Result<Criteria> {
        self.criteria_at(self.marginal_log_likelihood(data)?, data)
    }

    /// The [`criteria`](Self::criteria), for data whose log-likelihood is known.
    pub fn criteria_at(&self, log_likelihood: f64, data: &dyn Dataset) -> Result<Criteria> {
        Ok(Criteria::new(log_likelihood, self.free_parameters(), data.sample_size(self)?))
    }
}

impl Mixture {
    /// The log-likelihood of the data, with AIC and BIC. The n of BIC counts rows, as it does for one model.
    pub fn criteria(&self, data: &dyn Dataset) -> Result<Criteria> {
        self.criteria_at(data.mixture_log_likelihood(self)?, data)
    }

    /// The [`criteria`](Self::criteria), for data whose log-likelihood is known.
    pub fn criteria_at(&self, log_likelihood: f64, data: &dyn Dataset) -> Result<Criteria> {
        Ok(Criteria::new(log_likelihood, self.free_parameters(), data.sample_size(self.layout())?))
    }
}

impl Criteria {
    fn new(log_likelihood: f64, parameters: usize, sample_size: f64) -> Self {
        let charged = |each: f64| each * parameters as f64 - 2.0 * log_likelihood;
        let (aic, bic) = (charged(2.0), charged(sample_size.max(1.0).ln()));
        Self { log_likelihood, parameters, sample_size, aic, bic }
    }
}
