//! Regression, for any parameter of a family, for the transitions and for the first state.

mod link;

use serde::{Deserialize, Serialize};

pub use link::Link;

/// The terms of a linear predictor beside its intercept, as names of columns.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Predictor {
    /// The columns that have a coefficient for each state, or for each move.
    pub covariates: Vec<String>,
    /// The columns that have one coefficient for all states, or for all moves that leave a state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared: Vec<String>,
    /// The columns whose coefficient is one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub offsets: Vec<String>,
}

impl Predictor {
    /// A predictor in which each of these columns has a coefficient for each state, or for each move.
    pub fn of(covariates: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { covariates: covariates.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The covariates, the shared columns and the offsets, in that order.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.covariates.iter().chain(&self.shared).chain(&self.offsets)
    }
}

/// What the values of a [`Parameter`](crate::Parameter) are coefficients of.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Regressed {
    /// The parameter that the regression stands for, such as `rate` or `transmat`.
    pub parameter: &'static str,
    /// The scale of the coefficients.
    pub link: Link,
    /// The name of each term along the last axis, or of the one term that all values belong to.
    pub terms: Vec<String>,
}
