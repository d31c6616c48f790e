//! Regression, for any parameter of a family, for the transitions and for the first state.
//!
//! A *unit* is whatever has a linear predictor of its own: a state's column, a state's symbol, a move or a first
//! state. Its owner turns the predictors into probabilities, and hands back each row's score and information.
//! The sums of those, the gradient and the M-step are the same for all owners, and are written here.
//!
//! See [`emission::with_regression`](crate::emission::with_regression),
//! [`Transitions::regression`](crate::Transitions::regression) and [`Start::regression`](crate::Start::regression).

pub(crate) mod laplace;
mod layout;
mod linear;
mod link;
mod newton;
pub(crate) mod random;
mod skyline;
pub(crate) mod softmax;
mod sums;

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

pub(crate) use layout::{Design, Layout, Slot};
pub(crate) use linear::Linear;
pub use link::Link;
pub(crate) use newton::Newton;
pub use random::{NEW_LEVEL, Random, RandomTerm};
pub(crate) use sums::Sums;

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
    /// The factors that have a normal intercept for each level. A fit then maximises the
    /// [marginal likelihood](crate::Model::marginal_log_likelihood).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub random: Vec<RandomTerm>,
}

impl Predictor {
    /// A predictor in which each of these columns has a coefficient for each state, or for each move.
    pub fn of(covariates: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { covariates: covariates.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The covariates, the shared columns, the offsets and the codes of the random terms, in that order.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        let codes = self.random.iter().map(|term| &term.column);
        self.covariates.iter().chain(&self.shared).chain(&self.offsets).chain(codes)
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
    /// What the values are to a random term, if they belong to one.
    pub random: Option<Random>,
}

/// The name of the term that is one in every row.
pub const INTERCEPT: &str = "intercept";

/// The median of some values, leaving out those that are missing; zero if all are.
pub(crate) fn typical(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values.filter(|value| value.is_finite()));
    let middle = values.len() / 2;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(middle, f64::total_cmp).1 }
}

/// A covariate's typical value as the centre of its sums. These hold the centre times a count, and that product is
/// exact once the low 29 bits of the mantissa are cleared.
pub(crate) fn as_centre(typical: f64) -> f64 {
    f64::from_bits(typical.to_bits() >> 29 << 29)
}

/// A name that lives as long as the program. Each distinct one is kept once.
pub(crate) fn interned(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name.as_str()).copied().unwrap_or_else(|| name.leak());
    names.insert(name);
    name
}
