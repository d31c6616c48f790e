//! What a [`Mixture`](crate::Mixture) can tell once it has its parameters. Each answer is that of its clusters' own
//! models, weighed by the probability of each cluster.

mod past;
mod prediction;

pub use prediction::MixedPrediction;

use super::uncertainty::{estimates, standard_errors};
use super::{ErrorMethod, Estimates, StandardErrors};
use crate::{Data, Mixture, Result};

/// What tables call the clusters' weights, and the parameter that their coefficients model.
const WEIGHTS: &str = "cluster_weights";

/// The uncertainty of a mixture's parameters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MixtureErrors {
    /// That of the clusters' weights or coefficients, under the names that a model's start has.
    pub membership: StandardErrors,
    /// That of each cluster's model. It allows for not knowing which sequences are in the cluster.
    pub clusters: Vec<StandardErrors>,
}

impl Mixture {
    /// As [`Model::standard_errors`](crate::Model::standard_errors), from the likelihood of the whole mixture.
    pub fn standard_errors(&self, data: &Data) -> Result<MixtureErrors> {
        self.standard_errors_by(data, ErrorMethod::default())
    }

    /// The [`standard_errors`](Self::standard_errors) by either method.
    pub fn standard_errors_by(&self, data: &Data, method: ErrorMethod) -> Result<MixtureErrors> {
        let mut clusters = standard_errors(self, data, method)?;
        Ok(MixtureErrors { membership: clusters.remove(0), clusters })
    }

    /// As [`Model::estimates`](crate::Model::estimates), with the `cluster` of each value. The clusters' weights or
    /// coefficients come first, as the parameter `cluster_weights`.
    pub fn estimates(&self, data: &Data, level: f64) -> Result<Estimates> {
        self.estimates_by(data, level, ErrorMethod::default())
    }

    /// The [`estimates`](Self::estimates) by either method.
    pub fn estimates_by(&self, data: &Data, level: f64, method: ErrorMethod) -> Result<Estimates> {
        let mut all = estimates(self, data, level, method)?;
        for row in all.table.iter_mut().filter(|row| row.cluster.is_none()) {
            (row.parameter, row.cluster) = (WEIGHTS.into(), row.state.take());
        }
        Ok(all)
    }
}
