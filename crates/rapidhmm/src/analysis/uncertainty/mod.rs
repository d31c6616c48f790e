//! Standard errors from the curvature of the log-likelihood.

/// How sure an estimate is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Uncertainty {
    /// Its standard error.
    Error(f64),
    /// It is not estimated: it is held fixed, or the model's form dictates it.
    Fixed,
    /// It is on the edge of its range, as a probability of zero is, where a standard error has no meaning.
    /// The others' errors take it as known.
    Boundary,
    /// The likelihood has no peak in it: the data say nothing of it, or the model is not at a maximum.
    Undetermined,
}

impl Uncertainty {
    /// The standard error: 0 if the value is fixed, and NaN if it has none.
    pub fn value(self) -> f64 {
        match self {
            Self::Error(error) => error,
            Self::Fixed => 0.0,
            Self::Boundary | Self::Undetermined => f64::NAN,
        }
    }
}

/// The uncertainty of one parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct ParameterErrors {
    /// The emission that it belongs to; none for the start and the transitions.
    pub emission: Option<usize>,
    /// The parameter's name.
    pub name: &'static str,
    /// The parameter's shape.
    pub shape: Vec<usize>,
    /// One for each of its values.
    pub errors: Vec<Uncertainty>,
}

/// The uncertainty of every parameter, in the order of [`Model::parameters`]. A stationary start is there
/// too, as `startprob`.
#[derive(Clone, Debug, PartialEq)]
pub struct StandardErrors(pub Vec<ParameterErrors>);

impl StandardErrors {
    /// Those of one parameter of an emission, or of the chain if `emission` is none.
    pub fn get(&self, emission: Option<usize>, name: &str) -> Option<&[Uncertainty]> {
        self.0.iter().find(|one| one.emission == emission && one.name == name).map(|one| &one.errors[..])
    }
}
