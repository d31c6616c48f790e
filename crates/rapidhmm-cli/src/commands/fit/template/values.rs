//! The parameters of a template. They go through the library's reader of model files, which checks them.

use anyhow::{Result, anyhow};
use rapidhmm::{Domain, Model, Parameter, Status};
use serde_json::{Map, Value};

use super::{Template, kind_and_body};

/// Whether an object is a parameter, as opposed to the options and parameters of a kind of transition.
pub fn is_parameter(object: &Map<String, Value>) -> bool {
    object.contains_key("values")
        || object.contains_key("prior")
        || ["fixed", "shared", "placeholder"]
            .iter()
            .any(|&key| object.get(key).is_some_and(Value::is_boolean))
}

/// The blank model, with whatever the template says of its parameters.
pub fn lay_over(template: &Template, blank: &Model) -> Result<Model> {
    let mut document: Value = serde_json::from_str(&blank.to_json()?)?;
    if let Some(format) = &template.format {
        document["format"] = format.as_str().into();
    }
    if let Some(version) = template.version {
        document["version"] = version.into();
    }
    merge_kind(&mut document["start"], template.start.as_ref());
    merge_kind(&mut document["transitions"]["rule"], template.transitions.rule.as_ref());
    merge_kind(&mut document["end"], template.end.as_ref());
    for (index, emission) in template.emissions.iter().enumerate() {
        for (name, parameter) in &emission.parameters {
            merge(&mut document["emissions"][index]["parameters"][name], parameter);
        }
    }
    Model::from_json(&document.to_string()).map_err(|error| {
        // The text that the reader saw is not the user's, so a place in it would mislead.
        let message = error.to_string();
        let problem = message.trim_start_matches("the model file is damaged: ");
        anyhow!("{}", problem.rsplit_once(" at line ").map_or(problem, |(problem, _)| problem))
    })
}

/// Merges a part of the form `{"kind": {...}}` into one of the same kind, or else puts it in that one's place.
fn merge_kind(base: &mut Value, own: Option<&Value>) {
    let Some(own) = own else { return };
    match kind_and_body(own).filter(|(name, _)| base.get(name).is_some()) {
        Some((_, None)) => {}
        Some(_) => merge(base, own),
        None => *base = own.clone(),
    }
}

/// Merges objects key by key. A parameter that has values of its own takes nothing from the blank one.
fn merge(base: &mut Value, own: &Value) {
    match own.as_object().filter(|own| base.is_object() && !own.contains_key("values")) {
        Some(own) => own.iter().for_each(|(key, value)| merge(&mut base[key], value)),
        None => *base = own.clone(),
    }
}

/// Puts back the blank model's values wherever a fit is free to choose, so that it searches from starts of its own.
pub fn forget(model: &mut Model, blank: &Model) -> Result<()> {
    let twins = Vec::from_iter(model.named_parameters().map(|(name, ..)| blank.parameter(&name).ok()));
    let mut blanks = twins.into_iter();
    Ok(model.update_all(|parameter| {
        let Some(mut blank) = blanks.next().flatten().filter(|_| !parameter.fixed).cloned() else {
            return Ok(());
        };
        if parameter.is_tied() {
            blank.share()?;
        }
        let kept = |index| is_settled(parameter, index).then(|| parameter.values()[index]);
        let kept = Vec::from_iter((0..blank.values().len()).map(kept));
        (0..kept.len()).for_each(|index| parameter.set_status(index, Status::Free));
        parameter.values_mut().copy_from_slice(blank.values());
        parameter.given = false;
        parameter.hold_values(&kept)
    })?)
}

/// Whether a value is held, or was given as a zero that rules its event out.
fn is_settled(parameter: &Parameter, index: usize) -> bool {
    let rules_out = match (parameter.domain(), parameter.values()[index]) {
        (Domain::Simplex | Domain::NonNegative | Domain::Probability, 0.0) | (Domain::Probability, 1.0) => {
            parameter.given
        }
        _ => false,
    };
    parameter.is_held(index) || (rules_out && parameter.status(index) == Status::Free)
}
