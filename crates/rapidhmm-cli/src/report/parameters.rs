//! The library's tables of transitions and parameters, with their standard errors.

use rapidhmm::Model;
use rapidhmm::analysis::{ErrorMethod, Summary};

use super::page::{HtmlTable, Section};
use super::subject::Subject;

pub fn sections(subject: &Subject) -> [Section; 2] {
    let Subject { model, data, .. } = subject;
    let (errors, about_errors) = errors(subject, || model.standard_errors_by(data, subject.errors));
    let [chain, emissions] =
        tables(model, errors.map_or_else(|| model.summary(), |errors| model.summary_with(&errors)));
    let about_moves = match model.transitions.is_continuous() {
        true => "How often each move is made, for each unit of time in its origin. Dates count in days.",
        false => "How the state moves from one row to the next.",
    };
    [
        Section { grids: chain, ..Section::new("transitions", "Transitions", about_moves) },
        Section { grids: emissions, ..Section::new("parameters", "Parameters", about_errors) },
    ]
}

/// The standard errors that `find` gives, unless that fails or would take long, and a sentence about them.
pub fn errors<T>(subject: &Subject, find: impl FnOnce() -> rapidhmm::Result<T>) -> (Option<T>, String) {
    let kind =
        if subject.errors == ErrorMethod::Sandwich { "sandwich standard error" } else { "standard error" };
    let meaning =
        format!("A figure after ± is a {kind}, which holds only if the model was fitted to these data.");
    match subject.check_errors_are_quick().and_then(|()| find().map_err(|error| error.to_string())) {
        Ok(errors) => (Some(errors), meaning),
        Err(reason) => (None, format!("There are no standard errors: {reason}.")),
    }
}

/// The tables of a model's chain, and those of its emissions.
pub fn tables(model: &Model, summary: Summary) -> [Vec<HtmlTable>; 2] {
    let mut moves = HtmlTable::from(summary.transitions);
    let is_matrix = moves.header.len() == model.states() + 1 && summary.durations.is_none();
    let matrix = model.transitions.constant().filter(|_| is_matrix);
    if let Some(Ok(matrix)) = matrix.map(|values| model.transitions.moves().to_dense(&values)) {
        let cells = moves.rows.iter_mut().flat_map(|row| &mut row[1..]);
        cells.zip(matrix).for_each(|(cell, probability)| cell.shade = Some((40.0 * probability) as u8));
    }
    let grids = [moves, summary.states.into()]
        .into_iter()
        .chain(summary.start.into_iter().chain(summary.durations).map(HtmlTable::from));
    let grids = grids
        .filter(|grid| !grid.notes.is_empty() || grid.header.len() > 1)
        .map(HtmlTable::with_state_rows)
        .collect();
    [grids, summary.emissions.into_iter().map(HtmlTable::from).collect()]
}
