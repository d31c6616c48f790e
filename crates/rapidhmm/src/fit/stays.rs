//! The start of a fit with durations.
//!
//! A semi-Markov chain has a *twin*: the ordinary chain with the same moves, whose stays are geometric. A step on the
//! twin costs a small part of one on the chain itself, and its search may cut samples from within long sequences, which
//! would cut the stays short. So the twin finds the states, and EM then finds the shapes of their stays.
//!
//! Poisson stays are so regular that EM keeps about as many of them as it starts with. They therefore start from negative
//! binomial ones, which grow regular by degrees.

use super::init::{Initializer, guess_transitions};
use super::search::{Leaders, Search};
use super::{Dataset, FitOptions};
use crate::transition::Durations;
use crate::{Model, Owner, Result, Transitions};

/// A search takes data of up to this many rows whole, and does not cut sequences of up to this many.
const WHOLE_ROWS: usize = 8192;
const WHOLE_LENGTH: usize = 128;
/// The rows that a stay is first taken to last, if its duration is not given.
const USUAL_STAY: f64 = 10.0;
/// The log-likelihood for each stay by which the law of the stays may change the ranks of the twin's optima.
const GAIN_A_STAY: f64 = 0.5;
/// The gain at which negative binomial stays are good enough for a start.
const ROUGH_GAIN: f64 = 0.1;

impl Initializer {
    /// The starts that the twin's best fits suggest, if the model has durations. There is only one unless it `searches`.
    pub(super) fn starts_from_twin(
        &self,
        original: &Model,
        data: &dyn Dataset,
        options: &FitOptions,
        searches: bool,
    ) -> Result<Option<Leaders>> {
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
        let options = FitOptions { n_init: options.n_init, seed: options.seed, ..FitOptions::default() };
        let Leaders { optima, starts } = if searches {
            Search::leaders(&Self::new(&twin, data)?, data, &options)?
        } else {
            twin.fit_conditional(data, &options)?;
            Leaders { optima: vec![(twin, 1)], starts: 1 }
        };

        let (mut kept, mut least) = (Vec::new(), None);
        for (twin, count) in optima.into_iter().take(if is_searched_whole(data) { 1 } else { usize::MAX }) {
            let statistics = data.expect(&twin)?;
            let jumps = moves.iter().zip(&statistics.moves).filter(|((from, to), _)| from != to);
            let stays: f64 = jumps.map(|(_, count)| count).sum();
            if statistics.log_likelihood
                >= *least.get_or_insert(statistics.log_likelihood - GAIN_A_STAY * stays)
            {
                kept.push((self.start_from(original, twin, statistics.moves, data)?, count));
            }
        }
        Ok(Some(Leaders { optima: kept, starts }))
    }

    /// The start that has the twin's states, and stays as long as its expected `flows` imply.
    fn start_from(
        &self,
        original: &Model,
        mut twin: Model,
        mut flows: Vec<f64>,
        data: &dyn Dataset,
    ) -> Result<Model> {
        let (moves, list) = (original.transitions.moves(), original.transitions.parameters().list());
        if original.transitions.durations() == Some(Durations::Poisson) && !list[1].given {
            let mut lenient = Transitions::new(moves.clone())?.with_durations(Durations::NegativeBinomial)?;
            lenient.guess(&flows)?;
            twin = twin.rebuilt(|parts| parts.transitions = lenient)?;
            twin.parameters_mut().for_each(|parameter| parameter.given = true);
            twin = twin.refine(data, &FitOptions { tol: Some(ROUGH_GAIN), ..FitOptions::default() })?.0;
            flows = data.expect(&twin)?.moves;
        }
        let (mut start, is_chain) = (self.pooled.clone(), |owner: Owner| owner == Owner::Transitions);
        let mut fitted = twin.owned_parameters().filter(|(owner, _)| !is_chain(*owner));
        for (parameter, (owner, _)) in start.parameters_mut().zip(original.owned_parameters()) {
            if let Some((_, fitted)) = (!is_chain(owner)).then(|| fitted.next()).flatten() {
                parameter.values_mut().copy_from_slice(fitted.values());
            }
        }
        self.template.guess(&start, |model| {
            guess_transitions(model, |origin, target| {
                moves.number(origin, target).map_or(0.0, |at| flows[at])
            })?;
            self.template.open(model, 1.0 / (self.table.rows() + 1) as f64);
            Ok(())
        })
    }
}

/// Whether a search would see whole sequences only, and so could tell good stays from poor ones.
pub(super) fn is_searched_whole(data: &dyn Dataset) -> bool {
    data.frames() <= WHOLE_ROWS.max(WHOLE_LENGTH * data.sequences().count())
}
