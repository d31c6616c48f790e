//! The library's tables of transitions and parameters, with their standard errors.

use super::page::{HtmlTable, Section};
use super::subject::Subject;

pub fn sections(subject: &Subject) -> [Section; 2] {
    let Subject { model, data, .. } = subject;
    let errors = subject
        .check_errors_are_quick()
        .and_then(|()| model.standard_errors(data).map_err(|error| error.to_string()));
    let (summary, about_errors) = match errors {
        Ok(errors) => (
            model.summary_with(&errors),
            "A figure after ± is a standard error, which holds only if the model was fitted to these data."
                .into(),
        ),
        Err(reason) => (model.summary(), format!("There are no standard errors: {reason}.")),
    };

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
    [
        Section {
            grids,
            ..Section::new("transitions", "Transitions", "How the state moves from one row to the next.")
        },
        Section {
            grids: summary.emissions.into_iter().map(HtmlTable::from).collect(),
            ..Section::new("parameters", "Parameters", about_errors)
        },
    ]
}
