//! The tables of the hidden chain.

use super::{
    ACROSS, MOST_LINES, MOST_STATES, Table, coefficients, durations, estimate, held_mark, largest, left_out,
    number, probability,
};
use crate::analysis::StandardErrors;
use crate::{End, Model, Moves, Parameter, Transitions};

/// The stationary distribution takes up to the cube of the states, and a summary has to be quick.
const MOST_MOVES: usize = 250_000;
/// How many moves out of each state are shown when the matrix is too wide.
const LIKELIEST: usize = 4;

impl Model {
    /// The expected number of rows in a visit to each state, if the transitions are constant. A visit also ends if the
    /// sequence stops.
    pub fn dwell_times(&self) -> Option<Vec<f64>> {
        let (moves, weights) = (self.transitions.moves(), self.constant_weights()?);
        let leaving = |origin: usize| {
            let row = moves.targets(origin).zip(&weights[moves.out_of(origin)]);
            let onward: f64 = row.filter(|&(target, _)| target != origin).map(|(_, weight)| weight).sum();
            onward + self.end.parameter().map_or(0.0, |endprob| endprob.values()[origin])
        };
        Some((0..self.states()).map(|state| leaving(state).abs().recip()).collect())
    }
}

pub(super) fn states(model: &Model, errors: &StandardErrors) -> Table {
    let shown = model.states().min(MOST_STATES);
    let mut table = Table {
        title: "States".into(),
        header: vec!["state".into()],
        rows: (0..shown).map(|state| vec![state.to_string()]).collect(),
        notes: left_out(model.states(), shown, "state").into_iter().collect(),
    };
    let mut add = |name: &str, cell: &dyn Fn(usize) -> String| {
        table.header.push(name.into());
        table.rows.iter_mut().enumerate().for_each(|(state, row)| row.push(cell(state)));
    };
    let startprob = model.start.parameter().filter(|parameter| parameter.regression().is_none());
    for (name, parameter) in [("start", startprob), ("end", model.end.parameter())] {
        if let Some(parameter) = parameter {
            let (values, errors) = (parameter.plain_estimates(), errors.get(None, parameter.name()));
            add(name, &|state| probability(values[state], errors, state) + held_mark(parameter, state));
        }
    }
    if let End::Weights(weights) = &model.end {
        add("end", &|state| number(weights[state], 4));
    }
    // The chain is described as the data alone have it, so that a state which was never left shows as absorbing.
    let mut plain = model.clone();
    plain.parameters_mut().for_each(|parameter| {
        let values = parameter.plain_estimates();
        parameter.values_mut().copy_from_slice(&values);
    });
    let (model, start_errors) =
        (&plain, errors.get(None, "startprob").filter(|_| model.start.parameter().is_none()));
    if model.transitions.moves().count() <= MOST_MOVES
        && let Ok(shares) = model.stationary_distribution()
    {
        add("stationary", &|state| probability(shares[state], start_errors, state));
    }
    if let Some(times) = model.dwell_times() {
        add("mean dwell (rows)", &|state| {
            number(if times[state] > 1e12 { f64::INFINITY } else { times[state] }, 4)
        });
    }
    if let Ok(Some(stays)) = model.transitions.mean_stays(&[]) {
        add("mean stay (time)", &|state| number(stays[state], 4));
    }
    table
}

/// The coefficients of a start that has covariates.
pub(super) fn start(model: &Model, errors: &StandardErrors) -> Option<Table> {
    let mut table = coefficients::logit(model.start.parameters(), errors)?;
    table.title = "Start: coefficients of the log-odds".into();
    table.notes.insert(0, "Odds are against the state that is not listed.".into());
    Some(table)
}

pub(super) fn transitions(model: &Model, errors: &StandardErrors) -> Table {
    let transitions = &model.transitions;
    if transitions.is_continuous() {
        return rates(transitions, errors);
    }
    if let Some(mut table) = coefficients::logit(transitions.parameters().list(), errors) {
        table.title = "Transitions: coefficients of the log-odds".into();
        let reference =
            "Odds are against each state's move that is not listed, which is staying if it can stay.";
        table.notes.insert(0, reference.into());
        table.notes.extend(coefficients::offsets("the log-odds of leaving", &transitions.kind().options()));
        return table;
    }
    if transitions.durations().is_some() {
        return durations::jumps(model, errors);
    }
    let mut table = Table { title: "Transitions".into(), ..Table::default() };
    if let Some(probabilities) = transitions.constant() {
        let (matrix, moves) = (transitions.matrix(), transitions.moves());
        let values = matrix.map_or(probabilities.into_owned(), Parameter::plain_estimates);
        let errors = matrix.and_then(|matrix| errors.get(None, matrix.name()));
        let mark = |number| matrix.map_or("", |matrix| held_mark(matrix, number));
        add_matrix(&mut table, moves, &values, |number| {
            probability(values[number], errors, number) + mark(number)
        });
    } else if transitions.parameters().list().is_empty() {
        table.notes.push("The data give the probabilities for each row.".into());
    }
    for parameter in transitions.parameters().list() {
        if transitions.matrix().is_none_or(|matrix| matrix.name() != parameter.name()) {
            let (count, errors) = (parameter.values().len(), errors.get(None, parameter.name()));
            let cell = |at: usize| estimate(parameter.values()[at], 4, errors, at) + held_mark(parameter, at);
            let cells: Vec<_> = (0..count.min(MOST_LINES)).map(cell).collect();
            table.notes.push(format!("{}: {}", parameter.name(), cells.join(", ")));
            table.notes.extend(left_out(count, MOST_LINES, "value"));
        }
    }
    if !transitions.covariates().is_empty() {
        table.notes.push(format!("They depend on {}.", transitions.covariates().join(", ")));
    }
    table
}

/// The rates of a chain in continuous time, or their coefficients.
fn rates(transitions: &Transitions, errors: &StandardErrors) -> Table {
    let (list, direct) = (transitions.parameters().list(), transitions.direct_moves());
    let mut table = match coefficients::logit(list, errors) {
        Some(mut table) => {
            table.title = "Transitions: coefficients of the log rates".into();
            table.notes.insert(0, "The exponential of a term's coefficient is its hazard ratio.".into());
            table.notes.extend(coefficients::offsets("the log rates", &transitions.kind().options()));
            table
        }
        None => {
            let (rates, errors) = (list[0].plain_estimates(), errors.get(None, list[0].name()));
            let mut table = Table { title: "Transitions: rates".into(), ..Table::default() };
            add_matrix(&mut table, direct, &rates, |number| match direct.ends(number) {
                (origin, target) if origin == target => "-".into(),
                _ => estimate(rates[number], 4, errors, number) + held_mark(&list[0], number),
            });
            table
        }
    };
    table.notes.push("Rates are per unit of the time column, or per day for dates.".into());
    let exact = transitions.exact_states().iter();
    table.notes.extend(exact.map(|state| format!("Entry to state {state} is seen at its very time.")));
    table
}

/// A row for each origin: all of its moves, or the likeliest if there are many states.
pub(super) fn add_matrix(table: &mut Table, moves: &Moves, values: &[f64], cell: impl Fn(usize) -> String) {
    let states = moves.states();
    for origin in 0..states.min(MOST_STATES) {
        let (numbers, targets) = (moves.out_of(origin), moves.targets(origin).collect::<Vec<_>>());
        let cell = |index: usize| cell(numbers.start + index);
        let mut row = vec![origin.to_string()];
        if states <= ACROSS {
            row.extend((0..states).map(|target| targets.binary_search(&target).map_or("-".into(), cell)));
        } else {
            let likeliest = largest(&values[numbers.clone()], LIKELIEST).into_iter();
            row.extend(likeliest.map(|index| format!("to {}: {}", targets[index], cell(index))));
        }
        table.rows.push(row);
    }
    table.header.push("from".into());
    if states <= ACROSS {
        table.header.extend((0..states).map(|target| format!("to {target}")));
    } else {
        table.header.push("likeliest".into());
        table.header.resize(table.rows.iter().map(Vec::len).fold(2, usize::max), "next".into());
    }
    table.notes.extend(left_out(states, MOST_STATES, "state"));
}
