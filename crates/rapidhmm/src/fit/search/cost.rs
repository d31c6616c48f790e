//! What an EM step costs, in units of about one multiply-add in a vector lane. Budgets are counted in these,
//! never in seconds, so that a fit does not depend on the machine.

use crate::{Domain, Model, Parameter, Support};

/// A step's cost apart from its frames, and that of each parameter.
const FIXED: f64 = 1e5;
const PER_PARAMETER: f64 = 1e3;
/// The exponential, the scaling and the moves in and out of memory.
const PER_STATE: usize = 24;
/// The sums over the open stays of one state of a semi-Markov chain.
const PER_STAYS: usize = 700;

pub(in crate::fit) fn step_cost(model: &Model, frames: usize) -> f64 {
    FIXED + PER_PARAMETER * model.free_parameters() as f64 + frame_cost(model) * frames as f64
}

pub(in crate::fit) fn frame_cost(model: &Model) -> f64 {
    let moves = model.transitions.moves().count() * (3 + 30 * model.transitions.width());
    let size = |p: &Parameter| p.values_in_a_row() / if p.domain() == Domain::Covariance { 2 } else { 1 };
    let emissions = model.emissions.iter().map(|emission| match emission.family().support() {
        Support::Symbol(_) if emission.family().covariates().is_empty() => model.states(),
        _ => 2 * emission.parameters().list().iter().map(size).sum::<usize>(),
    });
    let per_state = PER_STATE + model.transitions.durations().map_or(0, |_| PER_STAYS);
    (moves + emissions.sum::<usize>() + per_state * model.states()) as f64
}
