//! The tables of a semi-Markov chain: its jumps, and the laws of its stays.

use super::chain::add_matrix;
use super::{MOST_STATES, Table, estimate, held_mark, largest, left_out, probability};
use crate::Model;
use crate::analysis::StandardErrors;
use crate::transition::Durations;

/// How many lengths are shown of a law that gives each its own probability.
const LIKELIEST: usize = 4;

pub(super) fn jumps(model: &Model, errors: &StandardErrors) -> Table {
    let (moves, transmat) = (model.transitions.moves(), &model.transitions.parameters().list()[0]);
    let (values, errors) = (transmat.plain_estimates(), errors.get(None, transmat.name()));
    let mut table = Table { title: "Transitions when a stay ends".into(), ..Table::default() };
    add_matrix(&mut table, moves, &values, |number| match moves.ends(number) {
        (origin, target) if origin != target => {
            probability(values[number], errors, number) + held_mark(transmat, number)
        }
        _ if values[number] > 0.0 => "never left".into(),
        _ => "-".into(),
    });
    table
}

pub(super) fn laws(model: &Model, errors: &StandardErrors) -> Option<Table> {
    let (family, shown) = (model.transitions.durations()?, model.states().min(MOST_STATES));
    let (moves, (transmat, parameters)) =
        (model.transitions.moves(), model.transitions.parameters().list().split_first()?);
    let mut table =
        Table { title: format!("Durations: {family}"), header: vec!["state".into()], ..Table::default() };
    let is_left =
        |&state: &usize| moves.number(state, state).is_none_or(|number| transmat.values()[number] == 0.0);
    table.rows.extend((0..shown).filter(is_left).map(|state| vec![state.to_string()]));
    for parameter in parameters {
        let (values, errors) = (parameter.plain_estimates(), errors.get(None, parameter.name()));
        let rows = (0..shown).filter(is_left).zip(&mut table.rows);
        if let Durations::Categorical { longest } = family {
            for (state, row) in rows {
                let cell = |age: usize| {
                    let index = state * longest + age;
                    format!("{}: {}", age + 1, probability(values[index], errors, index))
                };
                row.extend(largest(&values[state * longest..][..longest], LIKELIEST).into_iter().map(cell));
            }
            table.header.push("likeliest length".into());
            table.header.resize(1 + LIKELIEST.min(longest), "next".into());
        } else {
            rows.for_each(|(state, row)| {
                row.push(estimate(values[state], 4, errors, state) + held_mark(parameter, state))
            });
            table.header.push(parameter.name().trim_start_matches("durations.").into());
        }
    }
    table.notes.extend(left_out(model.states(), shown, "state"));
    Some(table)
}
