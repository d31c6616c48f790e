//! The library's tables of transitions and parameters.

use super::Subject;
use super::page::{Grid, Section};

pub fn sections(subject: &Subject) -> [Section; 2] {
    let model = subject.model;
    let (summary, about_errors) = (model.summary(), "What each state emits.");

    let mut moves = Grid::from(summary.transitions);
    let matrix = model.transitions.constant().filter(|_| moves.header.len() == model.states() + 1);
    if let Some(Ok(matrix)) = matrix.map(|values| model.transitions.moves().to_dense(values)) {
        let cells = moves.rows.iter_mut().flat_map(|row| &mut row[1..]);
        cells.zip(matrix).for_each(|(cell, probability)| cell.shade = Some((40.0 * probability) as u8));
    }
    let grids = [moves, summary.states.into()].map(Grid::with_state_rows).into();
    [
        Section {
            grids,
            ..Section::new("transitions", "Transitions", "How the state moves from one row to the next.")
        },
        Section {
            grids: summary.emissions.into_iter().map(Grid::from).collect(),
            ..Section::new("parameters", "Parameters", about_errors)
        },
    ]
}
