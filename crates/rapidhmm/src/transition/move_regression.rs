//! What the logit and the rates have in common: a linear predictor for each move.

use super::{ChainParameters, TransitionKind};
use crate::regression::{Design, INTERCEPT, Layout, Link, Predictor, Slot, random};
use crate::simd::Scratch;
use crate::{Axis, Domain, Frames, Moves, Parameter, Result, Status};

/// Each move is a unit, which stands alone. Shared terms and offsets act on the moves that leave a state.
pub(super) fn layout<'a>(design: &'a Design, moves: &Moves) -> Layout<'a> {
    let own = 1 + design.own;
    let (mut slots, mut stays) = (Vec::with_capacity(moves.count() * design.terms()), Vec::new());
    for (number, (origin, target)) in moves.iter().enumerate() {
        slots.extend((number * own..(number + 1) * own).map(|index| Some(Slot { parameter: 0, index })));
        slots.extend(
            (0..design.shared).map(|index| (origin != target).then_some(Slot { parameter: 1, index })),
        );
        stays.extend((origin == target).then_some(number));
    }
    Layout { design, slots, without_offsets: stays, sets: Vec::new() }
}

/// The coefficients of a regression that stands for the parameter `name`. Those of one move out of each state are held:
/// of staying where it is allowed, and otherwise of the first.
pub(super) fn parameters(
    predictor: &Predictor,
    moves: &Moves,
    name: &'static str,
    link: Link,
) -> Result<Vec<Parameter>> {
    let (Predictor { covariates, shared, .. }, terms) = (predictor, predictor.covariates.len() + 1);
    let axes = [Axis::Move(moves.clone()), Axis::Term(terms)];
    let mut coefficients = Parameter::new("transition_coefficients", Domain::Real, &axes)?;
    for origin in 0..moves.states() {
        let reference = moves.number(origin, origin).unwrap_or(moves.out_of(origin).start);
        (0..terms).for_each(|term| coefficients.set_status(reference * terms + term, Status::Held));
    }
    let terms = [INTERCEPT.into()].into_iter().chain(covariates.iter().cloned()).collect();
    let mut list = vec![coefficients.standing_for(name, link, terms)];
    if !shared.is_empty() {
        let coefficients =
            Parameter::new("transition_shared_coefficients", Domain::Real, &[Axis::Term(shared.len())])?;
        list.push(coefficients.standing_for(name, link, shared.clone()));
    }
    list.extend(random::declare(predictor, "transition", &list[0])?);
    Ok(list)
}

/// The probabilities of the moves into one row, for a kind that works out their logarithms in lanes.
pub(super) fn from_logs(
    kind: &impl TransitionKind,
    parameters: &ChainParameters,
    columns: &[f64],
) -> Vec<f64> {
    let mut logs = Scratch::new(parameters.moves().count());
    kind.log_probabilities(parameters, &Frames::from_table(columns, columns.len()), &mut logs);
    logs.iter().map(|log| log[0].exp()).collect()
}
