//! The parts of a model, from the arrays that an estimator holds.

use std::borrow::Cow;

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rapidhmm::regression::{Link, Predictor};
use rapidhmm::{Emission, End, Error, Moves, Parameter, Parameters, Start, Transitions};

use crate::array::Floats;
use crate::error::{Exception, Result, invalid};
use crate::matrix::Matrix;

type Value<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// Whether a parameter may be left without values, for a fit to find.
#[derive(Clone, Copy, PartialEq)]
pub enum Unset {
    Allowed,
    Refused,
}

impl Unset {
    /// Only a draft may leave parameters unset.
    pub fn in_a(draft: bool) -> Self {
        if draft { Self::Allowed } else { Self::Refused }
    }

    pub fn check(self, attribute: &str) -> Result<()> {
        match self {
            Self::Allowed => Ok(()),
            Self::Refused => Err(PyAttributeError::new_err(format!("{attribute} is not set")).into()),
        }
    }
}

/// The error, with its parameter under the name that the user knows.
pub fn renamed(error: Error, attribute: &str) -> Exception {
    match error {
        Error::Parameter { problem, .. } => Error::parameter(attribute, problem).into(),
        other => other.into(),
    }
}

/// A value for each of the parameter's. One number stands for all of them.
pub fn broadcast<'a>(
    values: &'a Floats,
    parameter: &Parameter,
    name: &str,
) -> rapidhmm::Result<Cow<'a, [f64]>> {
    match values.shape() {
        [] => Ok(values.values().repeat(parameter.values().len()).into()),
        _ => values.shaped(parameter.shape(), name).map(Cow::from),
    }
}

pub fn assign(parameter: &mut Parameter, values: &Bound<'_, PyAny>) -> rapidhmm::Result<()> {
    let name = parameter.name();
    parameter.set(&broadcast(&Floats::new(values, name)?, parameter, name)?)
}

/// Whether `name` is a parameter that has a regression, whose intercept this is.
pub fn is_natural(name: &str, parameter: &Parameter) -> bool {
    parameter.name().ends_with("_intercept") && !name.ends_with("_intercept")
}

/// The values that a parameter has where all its terms are zero.
pub fn natural(intercept: &Parameter) -> Vec<f64> {
    let (link, width) = link_of(intercept);
    let value = |row: &[f64], own: f64| match link {
        Link::Softmax => row.iter().map(|other| (other - own).exp()).sum::<f64>().recip(),
        _ => link.inverse(own),
    };
    intercept.values().chunks(width).flat_map(|row| row.iter().map(move |&own| value(row, own))).collect()
}

/// An intercept's link, and the length of its last axis.
fn link_of(intercept: &Parameter) -> (Link, usize) {
    let link = intercept.regression().map_or(Link::Identity, |regressed| regressed.link);
    (link, intercept.shape().last().map_or(1, |&length| length.max(1)))
}

/// Sets a parameter of a family. One that has a regression stands for its intercept, and a mean whose regression has
/// a closed form for its own.
fn assign_in(parameters: &mut Parameters, name: &str, values: &Bound<'_, PyAny>) -> rapidhmm::Result<()> {
    let closed_form = match name {
        "mean_intercept" => "mean",
        "mean_coefficients" => "coefficients",
        _ => name,
    };
    let candidates = [name, &format!("{name}_intercept"), closed_form];
    let own = candidates.into_iter().find(|&own| parameters.list().iter().any(|one| one.name() == own));
    let parameter = parameters.get_mut(own.unwrap_or(name))?;
    if !is_natural(name, parameter) {
        return assign(parameter, values);
    }
    parameter.set_as(name, &broadcast(&Floats::new(values, name)?, parameter, name)?)
}

/// A count that the user chose, such as `n_components`.
#[pyfunction]
pub fn count(value: &Bound<'_, PyAny>, name: &str) -> Result<usize> {
    value
        .extract()
        .map_err(|_| invalid(format!("{name} must be a whole number that is not negative, not {value:?}")))
}

pub fn start(kind: &str, states: usize, startprob: Value, unset: Unset) -> Result<Start> {
    let mut start = match kind {
        "free" => Start::free(states)?,
        "stationary" => Start::Stationary,
        _ => return Err(invalid(format!("start must be \"free\" or \"stationary\", not {kind:?}"))),
    };
    if let Start::Free(parameter) = &mut start {
        match startprob {
            Some(values) => assign(parameter, values).map_err(|error| renamed(error, "startprob_"))?,
            None => unset.check("startprob_")?,
        }
    }
    Ok(start)
}

/// The end that the argument `end` asks for: "free", or a list of states.
pub fn end(kind: &Bound<'_, PyAny>, states: usize, endprob: Value, unset: Unset) -> Result<End> {
    if !kind.extract::<&str>().is_ok_and(|kind| kind == "free") {
        let wrong = |_| invalid(format!("end must be \"free\" or a list of states, not {kind:?}"));
        return Ok(End::within(states, &kind.extract::<Vec<usize>>().map_err(wrong)?)?);
    }
    let mut end = End::free(states)?;
    match (&mut end, endprob) {
        (End::Free(parameter), Some(values)) => {
            assign(parameter, values).map_err(|error| renamed(error, "endprob_"))?
        }
        _ => unset.check("endprob_")?,
    }
    Ok(end)
}

/// Constant transitions on the moves that the mask allows, or else on those that `transmat` stores.
pub fn constant(states: usize, transmat: Value, mask: Value, unset: Unset) -> Result<Transitions> {
    let Some(transmat) = transmat else {
        unset.check("transmat_")?;
        return Ok(Transitions::new(allowed(states, mask)?)?);
    };
    let matrix = Matrix::new(transmat, states, "transmat_")?;
    let moves = if mask.is_some() { allowed(states, mask)? } else { matrix.moves.clone() };
    let probabilities = matrix.on(&moves)?;
    Transitions::sparse(moves, &probabilities).map_err(|error| renamed(error, "transmat_"))
}

/// Transitions driven by covariates.
pub fn logit(
    states: usize,
    predictor: Predictor,
    coefficients: Value,
    mask: Value,
    unset: Unset,
) -> Result<Transitions> {
    let transitions = Transitions::regression(allowed(states, mask)?, predictor)?;
    match coefficients {
        Some(coefficients) => with_coefficients(transitions, coefficients),
        None => unset.check(COEFFICIENTS).map(|()| transitions),
    }
}

const COEFFICIENTS: &str = "transition_coefficients_";

/// Gives the regression of the moves its coefficients, which come as states × states × (1 + own terms).
pub fn with_coefficients(
    mut transitions: Transitions,
    coefficients: &Bound<'_, PyAny>,
) -> Result<Transitions> {
    let moves = transitions.direct_moves().clone();
    let parameter = transitions.parameters_mut().get_mut("transition_coefficients")?;
    let (states, terms) = (moves.states(), parameter.shape()[1]);
    let coefficients = Floats::new(coefficients, COEFFICIENTS)?;
    let all = coefficients.shaped(&[states, states, terms], COEFFICIENTS)?;
    let picked =
        moves.iter().flat_map(|(origin, target)| &all[(origin * states + target) * terms..][..terms]);
    parameter.set(&picked.copied().collect::<Vec<_>>()).map_err(|error| renamed(error, COEFFICIENTS))?;
    Ok(transitions)
}

/// A kind of chain, by the library's name for it, with its options and the values of its parameters.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Structured<'py> {
    kind: String,
    options: Bound<'py, PyDict>,
    values: Bound<'py, PyDict>,
}

/// The transitions that a dict describes as a [`Structured`] chain.
pub fn structured(states: usize, description: &Bound<'_, PyDict>) -> Result<Transitions> {
    let Structured { kind, options, values } = description.extract()?;
    let kind = rapidhmm::transition::kind(&kind, pythonize::depythonize(&options).map_err(PyErr::from)?)?;
    let mut transitions = Transitions::of(kind, Moves::all(states)?)?;
    for (name, values) in values {
        assign(transitions.parameters_mut().get_mut(name.extract()?)?, &values)?;
    }
    Ok(transitions)
}

fn allowed(states: usize, mask: Value) -> Result<Moves> {
    match mask {
        Some(mask) => Matrix::new(mask, states, "transition_mask")?.nonzero(),
        None => Ok(Moves::all(states)?),
    }
}

/// The observed columns of an emission.
#[derive(FromPyObject)]
enum Columns {
    Unnamed(usize),
    Named(Vec<String>),
}

/// A family's name and options, its columns, the text of its symbols, the values of the parameters by name,
/// and what the user calls each parameter.
type Description<'py> =
    (String, Bound<'py, PyDict>, Columns, Option<Vec<String>>, Bound<'py, PyDict>, Bound<'py, PyDict>);

/// An emission with a distribution for each state, or for each of the emissions that `emission_of` gives them.
pub fn emission(
    states: usize,
    emission_of: Option<&[usize]>,
    description: &Bound<'_, PyAny>,
    unset: Unset,
) -> Result<Emission> {
    let (family, options, columns, symbols, values, attributes): Description = description.extract()?;
    let attribute = |name: &str| -> PyResult<String> {
        Ok(attributes.get_item(name)?.map_or_else(|| name.into(), |attribute| attribute.to_string()))
    };
    let family = rapidhmm::emission::family(&family, pythonize::depythonize(&options).map_err(PyErr::from)?)
        .map_err(|error| invalid(format!("{error}; they are {options}")))?;
    let entries =
        emission_of.and_then(|tied| tied.iter().max()).map_or(states, |last| last.saturating_add(1));
    let mut emission = match columns {
        Columns::Named(names) => Emission::of(family, entries, names.len())?.named(names)?,
        Columns::Unnamed(width) => Emission::of(family, entries, width)?,
    };
    if let Some(emission_of) = emission_of {
        emission = emission.tied(emission_of)?;
    }
    if let Some(symbols) = symbols {
        emission = emission.with_symbols(symbols)?;
    }
    for (name, values) in values.iter().filter(|(_, values)| !values.is_none()) {
        let name: &str = name.extract()?;
        if let Err(error) = assign_in(emission.parameters_mut(), name, &values) {
            return Err(renamed(error, &attribute(name)?));
        }
    }
    if unset == Unset::Refused
        && let Some(parameter) =
            emission.parameters().list().iter().find(|one| !(one.given || one.fixed || one.is_spread()))
    {
        unset.check(&attribute(parameter.name())?)?;
    }
    Ok(emission)
}
