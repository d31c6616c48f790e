//! The tables of the hidden chain.

use super::{ACROSS, MOST_LINES, MOST_STATES, Table, estimate, largest, left_out, number, probability};
use crate::Model;
use crate::analysis::StandardErrors;
use crate::transition::{Logit, Rule};

/// The stationary distribution takes up to the cube of the states, and a summary has to be quick.
const MOST_MOVES: usize = 250_000;
/// How many moves out of each state are shown when the matrix is too wide.
const LIKELIEST: usize = 4;

impl Model {
    /// The expected number of rows in a visit to each state, if the transitions are constant.
    pub fn dwell_times(&self) -> Option<Vec<f64>> {
        let (moves, probabilities) = (self.transitions.moves(), self.transitions.constant()?);
        let leaving = |origin: usize| {
            let row = moves.targets(origin).zip(&probabilities[moves.out_of(origin)]);
            row.filter(|&(target, _)| target != origin).map(|(_, probability)| probability).sum::<f64>()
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
    let mut start_errors = errors.get(None, "startprob");
    if let crate::Start::Free(startprob) = &model.start {
        let errors = start_errors.take();
        add("start", &|state| probability(startprob.values()[state], errors, state));
    }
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
    table
}

pub(super) fn transitions(model: &Model, errors: &StandardErrors) -> Table {
    let (moves, states) = (model.transitions.moves(), model.states());
    let mut table = Table { title: "Transitions".into(), ..Table::default() };
    let Some(parameter) = model.transitions.parameter() else {
        table.notes.push("The data give the probabilities for each row.".into());
        return table;
    };
    let (values, errors) = (parameter.values(), errors.get(None, parameter.name()));
    if let Rule::Logit(logit) = model.transitions.rule() {
        let terms = logit.covariates().len() + 1;
        let is_baseline = |number: usize, origin: usize| {
            number == Logit::reference(moves, origin)
                && values[number * terms..][..terms].iter().all(|&x| x == 0.0)
        };
        let listed = moves.iter().enumerate().filter(|&(number, (origin, _))| !is_baseline(number, origin));
        let shown = listed.clone().take(MOST_LINES).map(|(number, (origin, target))| {
            let cells =
                (number * terms..).take(terms.min(ACROSS)).map(|at| estimate(values[at], 4, errors, at));
            [format!("{origin} → {target}")].into_iter().chain(cells).collect()
        });
        table.title = "Transitions: coefficients of the log-odds".into();
        table.header = ["move", "intercept"].map(String::from).to_vec();
        table.header.extend(logit.covariates().iter().take(ACROSS - 1).cloned());
        table.rows = shown.collect();
        table
            .notes
            .push("Odds are against staying, or against the first move where a state cannot stay.".into());
        table.notes.extend(left_out(listed.count(), MOST_LINES, "move"));
        table.notes.extend(left_out(terms, ACROSS, "covariate"));
        return table;
    }
    for origin in 0..states.min(MOST_STATES) {
        let (numbers, targets) = (moves.out_of(origin), moves.targets(origin).collect::<Vec<_>>());
        let cell = |index: usize| probability(values[numbers.start + index], errors, numbers.start + index);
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
    table
}
