//! The parts of a model, from the arrays that an estimator holds.

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rapidhmm::{Emission, Error, Moves, Parameter, Start, Transitions};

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
    fn check(self, attribute: &str) -> Result<()> {
        match self {
            Self::Allowed => Ok(()),
            Self::Refused => Err(PyAttributeError::new_err(format!("{attribute} is not set")).into()),
        }
    }
}

/// The error, with its parameter under the name that the user knows.
fn renamed(error: Error, attribute: &str) -> Exception {
    match error {
        Error::Parameter { problem, .. } => Error::parameter(attribute, problem).into(),
        other => other.into(),
    }
}

/// One number stands for all of the parameter's values.
fn assign(parameter: &mut Parameter, values: &Bound<'_, PyAny>) -> rapidhmm::Result<()> {
    let (name, values) = (parameter.name(), Floats::new(values, parameter.name())?);
    match values.shape() {
        [] => parameter.set(&values.values().repeat(parameter.values().len())),
        _ => parameter.set(values.shaped(parameter.shape(), name)?),
    }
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

/// Transitions driven by covariates, whose coefficients come as states × states × (1 + covariates).
pub fn logit(
    states: usize,
    covariates: Vec<String>,
    coefficients: Value,
    mask: Value,
    unset: Unset,
) -> Result<Transitions> {
    const NAME: &str = "transition_coefficients_";
    let (moves, terms) = (allowed(states, mask)?, covariates.len() + 1);
    let mut transitions = Transitions::logit(moves.clone(), covariates)?;
    let Some((coefficients, parameter)) =
        coefficients.zip(transitions.parameters_mut().list_mut().first_mut())
    else {
        return unset.check(NAME).map(|()| transitions);
    };
    let coefficients = Floats::new(coefficients, NAME)?;
    let all = coefficients.shaped(&[states, states, terms], NAME)?;
    let picked =
        moves.iter().flat_map(|(origin, target)| &all[(origin * states + target) * terms..][..terms]);
    parameter.set(&picked.copied().collect::<Vec<_>>()).map_err(|error| renamed(error, NAME))?;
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

pub fn emission(states: usize, description: &Bound<'_, PyAny>, unset: Unset) -> Result<Emission> {
    let (family, options, columns, symbols, values, attributes): Description = description.extract()?;
    let attribute = |name: &str| -> PyResult<String> {
        Ok(attributes.get_item(name)?.map_or_else(|| name.into(), |attribute| attribute.to_string()))
    };
    let family = rapidhmm::emission::family(&family, pythonize::depythonize(&options).map_err(PyErr::from)?)
        .map_err(|error| invalid(format!("{error}; they are {options}")))?;
    let mut emission = match columns {
        Columns::Named(names) => Emission::of(family, states, names.len())?.named(names)?,
        Columns::Unnamed(width) => Emission::of(family, states, width)?,
    };
    if let Some(symbols) = symbols {
        emission = emission.with_symbols(symbols)?;
    }
    for (name, values) in values.iter().filter(|(_, values)| !values.is_none()) {
        let name: &str = name.extract()?;
        if let Err(error) =
            emission.parameters_mut().get_mut(name).and_then(|parameter| assign(parameter, &values))
        {
            return Err(renamed(error, &attribute(name)?));
        }
    }
    if unset == Unset::Refused
        && let Some(parameter) =
            emission.parameters().list().iter().find(|parameter| !parameter.given && !parameter.fixed)
    {
        unset.check(&attribute(parameter.name())?)?;
    }
    Ok(emission)
}
