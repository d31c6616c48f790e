//! The table of a multinomial logit: that of the transitions, or of the start.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{ACROSS, MOST_LINES, Table, estimate, held_mark, left_out};
use crate::analysis::StandardErrors;
use crate::regression::RandomTerm;
use crate::{Axis, Parameter};

/// Every term, for each move or state that is not a reference. The shorter of the two lists goes across.
pub(super) fn logit(parameters: &[Parameter], errors: &StandardErrors) -> Option<Table> {
    logit_of("state", parameters, errors)
}

/// The same, where the states go by another name.
pub(super) fn logit_of(state: &str, parameters: &[Parameter], errors: &StandardErrors) -> Option<Table> {
    let (own, others) = parameters.split_first()?;
    let (spreads, shared): (Vec<_>, Vec<_>) =
        others.iter().filter(|one| one.random_term().is_none()).partition(|one| !one.is_shared());
    let terms = own.regression().map(|_| own.row_len())?;
    let (noun, units): (_, Vec<_>) = match &own.axes()[0] {
        Axis::Move(moves) => {
            ("move", moves.iter().map(|(from, to)| (format!("{from} -> {to}"), from != to)).collect())
        }
        axis => (state, (0..axis.size()).map(|number| (format!("{state} {number}"), true)).collect()),
    };
    let cell = |parameter: &Parameter, at: usize| {
        estimate(parameter.values()[at], 4, errors.get(None, parameter.name()), at) + held_mark(parameter, at)
    };
    let shared = shared.iter().flat_map(|&one| (0..one.values().len()).map(move |at| (one, at)));
    let places = |unit: usize| unit * terms..(unit + 1) * terms;
    let is_reference = |unit: usize| places(unit).all(|at| own.is_held(at) && own.values()[at] == 0.0);
    let listed = units.iter().enumerate().filter(|&(unit, _)| !is_reference(unit));

    let names = places(0).filter_map(|at| own.term(at)).chain(spreads.iter().filter_map(|one| one.term(0)));
    let names = names.map(String::from);
    let names =
        names.chain(shared.clone().filter_map(|(one, at)| Some(format!("{} (shared)", one.term(at)?))));
    let mut lines = vec![Vec::from_iter([noun.into()].into_iter().chain(names))];
    lines.extend(listed.clone().take(MOST_LINES).map(|(unit, (name, is_moved))| {
        let shared = shared.clone().map(|(one, at)| if *is_moved { cell(one, at) } else { "-".into() });
        let own = places(unit).map(|at| cell(own, at)).chain(spreads.iter().map(|one| cell(one, unit)));
        [name.clone()].into_iter().chain(own).chain(shared).collect()
    }));
    if lines[0].len() > lines.len().max(ACROSS / 2) {
        lines =
            (0..lines[0].len()).map(|term| lines.iter().map(|line| line[term].clone()).collect()).collect();
        lines[0][0] = "term".into();
    }
    let hidden =
        left_out(listed.count(), MOST_LINES, noun).map(|note| note + " The table of estimates has them all.");
    Some(Table {
        header: lines.remove(0),
        rows: lines,
        notes: hidden.into_iter().chain(random_terms(parameters)).collect(),
        ..Table::default()
    })
}

/// A note on the offsets of a regression on `what`, given its predictor as it is saved.
pub(super) fn offsets(what: &str, predictor: &Value) -> Option<String> {
    let names: Vec<_> = predictor["offsets"].as_array()?.iter().filter_map(Value::as_str).collect();
    (!names.is_empty()).then(|| format!("Offset in {what}, with a coefficient of one: {}.", names.join(", ")))
}

/// A note on each factor that has random effects among these parameters.
pub(super) fn random_terms(parameters: &[Parameter]) -> BTreeSet<String> {
    let note = |RandomTerm { factor, levels, .. }: &RandomTerm| {
        format!("sd({factor}) is the standard deviation of the random intercepts of {levels} levels.")
    };
    parameters.iter().filter_map(Parameter::random_term).map(note).collect()
}
