//! Random effects. They are predictions and not settings, so an estimator keeps them in the model that its fit left.

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use rapidhmm::{Axis, Parameter};

use crate::array::{Array, copied};
use crate::error::Result;
use crate::model::Model;

/// Gives the random terms of a model their standard deviations and their effects in a `fitted` one.
#[pyfunction]
pub fn take_random_effects(model: &mut Model, fitted: Option<&Model>) -> Result<()> {
    if !model.inner.has_random_effects() {
        return Ok(());
    }
    let known = Vec::from_iter(fitted.iter().flat_map(|fitted| fitted.inner.named_parameters()));
    let counterpart = |(_, owner, own): (_, _, &Parameter)| {
        let is_alike = |other: &Parameter| (other.name(), other.axes()) == (own.name(), own.axes());
        match (own.random(), known.iter().find(|(_, theirs, other)| *theirs == owner && is_alike(other))) {
            (None, _) => Ok(None),
            (_, Some((.., other))) => Ok(Some(other.values())),
            (_, None) => Err(PyAttributeError::new_err(format!("{} has not been fitted", own.name()))),
        }
    };
    let mut values =
        model.inner.named_parameters().map(counterpart).collect::<PyResult<Vec<_>>>()?.into_iter();
    Ok(model
        .inner
        .update_all(|parameter| values.next().flatten().map_or(Ok(()), |own| parameter.set(own)))?)
}

/// The parameter that a term acts on, the term's factor, its standard deviations and its effects.
type Term<'py> = (String, String, Array<'py>, Array<'py>);

/// Each random term of a model.
#[pyfunction]
pub fn random_terms<'py>(py: Python<'py>, model: &Model) -> Result<Vec<Term<'py>>> {
    let (list, mut terms) = (Vec::from_iter(model.inner.named_parameters()), Vec::new());
    for ((_, _, spread), (name, _, effects)) in list.iter().zip(&list[1..]) {
        let Some((term, regression)) = effects.random_term().zip(effects.regression()) else { continue };
        let name = [&name[..name.len() - effects.name().len()], regression.parameter].concat();
        let [spread, effects] = [spread, effects].map(|one| laid_out(py, one, one.values()));
        terms.push((name, term.factor.clone(), spread?, effects?));
    }
    Ok(terms)
}

/// Values in the shape of a random term's parameter, as a user sees them: moves by origin and target, and no axis for a
/// lone column.
pub fn laid_out<'py>(py: Python<'py>, parameter: &Parameter, values: &[f64]) -> Result<Array<'py>> {
    let mut shape =
        Vec::from_iter(parameter.axes().iter().filter(|&axis| *axis != Axis::Column(1)).map(Axis::size));
    let Some(Axis::Move(moves)) = parameter.axes().first() else { return copied(py, &shape, values) };
    let (states, each) = (moves.states(), values.len() / moves.count());
    let mut dense = rapidhmm::memory::zeros(states * states * each, format_args!("{}", parameter.name()))?;
    for ((origin, target), own) in moves.iter().zip(values.chunks(each)) {
        dense[(origin * states + target) * each..][..each].copy_from_slice(own);
    }
    shape.splice(..1, [states; 2]);
    copied(py, &shape, &dense)
}
