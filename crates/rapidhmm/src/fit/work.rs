//! What an EM step costs, in units of about one multiply-add in a vector lane. Budgets are counted in these,
//! never in seconds, so that a fit does not depend on the machine.

use crate::{Model, Support};

/// A step's cost apart from its frames, and that of each parameter.
const FIXED: f64 = 1e5;
const PER_PARAMETER: f64 = 1e3;
/// The exponential, the scaling and the moves in and out of memory.
const PER_STATE: usize = 24;

pub(super) fn step_cost(model: &Model, frames: usize) -> f64 {
    let moves = model.transitions.moves().count() * (3 + 30 * model.transitions.width());
    let emissions = model.emissions.iter().map(|emission| match emission.family().support() {
        Support::Symbol(_) => model.states(),
        _ => 3 * emission.parameters().list().iter().map(|parameter| parameter.values().len()).sum::<usize>(),
    });
    let frame = moves + emissions.sum::<usize>() + PER_STATE * model.states();
    FIXED + PER_PARAMETER * model.free_parameters() as f64 + frame as f64 * frames as f64
}
