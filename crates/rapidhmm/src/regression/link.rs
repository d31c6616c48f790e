//! The scales on which a parameter is linear in its covariates.

/// The function of a parameter that a linear predictor gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Link {
    /// The parameter itself.
    Identity,
    /// Its logarithm.
    Log,
    /// The logarithm of a probability's odds.
    Logit,
    /// The logarithms of probabilities that sum to one, up to a common constant.
    Softmax,
}

impl Link {
    /// A value on the scale of the link.
    pub fn of(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Log | Self::Softmax => value.ln(),
            Self::Logit => value.ln() - (-value).ln_1p(),
        }
    }

    /// The value that a linear predictor stands for. Those of a softmax have yet to be divided by their sum.
    pub fn inverse(self, linked: f64) -> f64 {
        match self {
            Self::Identity => linked,
            Self::Log | Self::Softmax => linked.exp(),
            Self::Logit => 1.0 / (1.0 + (-linked).exp()),
        }
    }
}
