//! Held, shared and marked values, in a model that is built again from an estimator's arrays.
//!
//! Where the arrays already meet a constraint, it changes no bit of them. `partial_fit` depends on that, since
//! it forgets the earlier batches once a value has changed.

use std::collections::HashMap;
use std::iter::repeat_n;

use rapidhmm::{Error, Model, Parameter, Result, Status};

/// Holds the values that are not NaN in `wanted`. Unless told to `overwrite` them, those that the parameter has
/// been given stay.
pub fn hold(parameter: &mut Parameter, wanted: &[f64], overwrite: bool) -> Result<()> {
    let held: Vec<_> = (0..wanted.len()).filter(|&index| !wanted[index].is_nan()).collect();
    let differs = |&index: &usize| parameter.values()[index] != wanted[index];
    if !parameter.given || (overwrite && held.iter().any(differs)) {
        let values = wanted.iter().map(|&value| (!value.is_nan()).then_some(value));
        return parameter.hold_values(&values.collect::<Vec<_>>());
    }
    parameter.fixed |= held.len() == wanted.len();
    held.into_iter().for_each(|index| parameter.set_status(index, Status::Held));
    Ok(())
}

/// Makes the states share a parameter. Values that differ between them are refused, unless told to `average` them.
pub fn share(parameter: &mut Parameter, average: bool) -> Result<()> {
    let values = parameter.values().to_vec();
    let each = values.len() / if parameter.has_states() { parameter.shape()[0] } else { 1 };
    parameter.share()?;
    if values.chunks(each).all(|own| own == &values[..each]) {
        parameter.values_mut().copy_from_slice(&values);
    } else if !average {
        return Err(Error::parameter(parameter.name(), "is shared, so it must be the same in every state"));
    }
    Ok(())
}

/// Copies what a fit found of single values, such as that the data never showed a symbol, to the values that are
/// still the same. What is held is not copied, since the estimator's arguments say that.
pub fn take_marks(model: &mut Model, fitted: &Model) -> Result<()> {
    let is_found = |status| !matches!(status, Status::Free | Status::Held);
    let is_marked = |one: &Parameter| (0..one.values().len()).any(|index| is_found(one.status(index)));
    let marked: HashMap<_, _> = keyed(fitted).filter(|(_, one)| is_marked(one)).collect();
    if marked.is_empty() {
        return Ok(());
    }
    let mut counterparts = Vec::from_iter(keyed(model).map(|(key, _)| marked.get(&key))).into_iter();
    model.update_all(|parameter| {
        let original =
            counterparts.next().flatten().filter(|one| parameter.given && one.axes() == parameter.axes());
        for (index, &value) in original.iter().flat_map(|one| one.values()).enumerate() {
            let status = original.map_or(Status::Free, |one| one.status(index));
            if is_found(status) && parameter.values()[index] == value {
                parameter.set_status(index, status);
            }
        }
        Ok(())
    })
}

/// Every parameter, under the index of its emission and its plain name. Its full name would not do, since a fit
/// may give names to columns that had only positions.
fn keyed(model: &Model) -> impl Iterator<Item = ((Option<usize>, &'static str), &Parameter)> {
    let emissions = model.emissions.iter().map(|emission| emission.parameters().list().len());
    let chain = model.parameters().count() - emissions.clone().sum::<usize>();
    let owners = emissions.enumerate().flat_map(|(index, count)| repeat_n(Some(index), count));
    repeat_n(None, chain).chain(owners).zip(model.parameters()).map(|(owner, one)| ((owner, one.name()), one))
}
