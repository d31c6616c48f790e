//! The start of a fit with durations.
//!
//! A semi-Markov chain has a *twin*: the ordinary chain with the same moves, whose stays are geometric. A step on the
//! twin costs a small part of one on the chain itself, and its search may cut samples from within long sequences, which
//! would cut the stays short. So the twin finds the states, and EM then finds the shapes of their stays.

use super::init::{Initializer, guess_transitions};
use super::{Dataset, FitOptions};
use crate::{Model, Owner, Result, Transitions};

/// A search takes data of up to this many rows whole, and does not cut sequences of up to this many.
const WHOLE_ROWS: usize = 8192;
const WHOLE_LENGTH: usize = 128;
/// The rows that a stay is first taken to last, if its duration is not given.
const USUAL_STAY: f64 = 10.0;

impl Initializer {
    /// The start that the best fit of the twin suggests, if the model has durations.
    pub(super) fn start_from_twin(
        &self,
        original: &Model,
        data: &dyn Dataset,
        options: &FitOptions,
    ) -> Result<Option<Model>> {
        if original.transitions.durations().is_none() || options.n_iter == Some(0) {
            return Ok(None);
        }
        let moves = original.transitions.moves();
        let mut transitions = Transitions::new(moves.clone())?;
        let list = original.transitions.parameters().list();
        let holds_a_jump =
            moves.iter().enumerate().any(|(number, (from, to))| from != to && list[0].is_held(number));
        if holds_a_jump || list.iter().any(|parameter| parameter.given) {
            let staying = USUAL_STAY * original.states() as f64;
            let flow = |origin, target| if origin == target { staying } else { 1.0 };
            let usual = self.template.guess(&self.pooled, |model| guess_transitions(model, flow))?;
            transitions = transitions.with("transmat", &usual.transitions.at(&[])?)?;
        }
        let mut twin = original.clone().rebuilt(|parts| parts.transitions = transitions)?;
        twin.fit(data, &FitOptions { n_init: options.n_init, seed: options.seed, ..FitOptions::default() })?;

        let (flows, mut start) = (data.expect(&twin)?.moves, self.pooled.clone());
        let is_chain = |owner: Owner| owner == Owner::Transitions;
        let mut fitted = twin.owned_parameters().filter(|(owner, _)| !is_chain(*owner));
        for (parameter, (owner, _)) in start.parameters_mut().zip(original.owned_parameters()) {
            if let Some((_, fitted)) = (!is_chain(owner)).then(|| fitted.next()).flatten() {
                parameter.values_mut().copy_from_slice(fitted.values());
            }
        }
        let guess = |model: &mut Model| {
            guess_transitions(model, |origin, target| {
                moves.number(origin, target).map_or(0.0, |at| flows[at])
            })?;
            self.template.open(model, 1.0 / (self.table.rows() + 1) as f64);
            Ok(())
        };
        self.template.guess(&start, guess).map(Some)
    }
}

/// Whether a search would see whole sequences only, and so could tell good stays from poor ones.
pub(super) fn is_searched_whole(data: &dyn Dataset) -> bool {
    data.frames() <= WHOLE_ROWS.max(WHOLE_LENGTH * data.sequences().count())
}
