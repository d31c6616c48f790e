//! The start of a fit with durations.
//!
//! A semi-Markov chain has a *twin*: the ordinary chain with the same moves, whose stays are geometric. A step on the
//! twin costs a small part of one on the chain itself, and its search may cut samples from within long sequences, which
//! would cut the stays short. So the twin finds the states, and EM then finds the shapes of their stays.

use super::em::{EmRun, Trace};
use super::init::{Initializer, guess_transitions};
use super::search::optima::Reached;
use super::search::pool::{Pool, Round};
use super::search::{Leaders, Search, Stage};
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
/// The gain at which the stays of a [lenient](Durations::lenient) family are good enough for a start.
const ROUGH_GAIN: f64 = 0.1;
/// How they compete. The budget is not counted.
const RACE: Round = Round { cost: 1.0, first_steps: 4, margin: 10.0 };

/// An optimum of a simpler model, with the expected count of each move, and the starts that reached it.
struct Simpler {
    model: Model,
    flows: Vec<f64>,
    starts: usize,
}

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
                kept.push(Simpler { model: twin, flows: statistics.moves, starts: count });
            }
        }
        let lenient = original.transitions.durations().and_then(Durations::lenient);
        if let Some(family) = lenient.filter(|_| !list[1..].iter().any(|parameter| parameter.given)) {
            kept = raced_with_stays(kept, family, data)?;
        }
        let optima = kept.iter().map(|one| Ok((self.start_from(original, one)?, one.starts)));
        Ok(Some(Leaders { optima: optima.collect::<Result<_>>()?, starts }))
    }

    /// The start that has the states of a simpler model, and stays as long as its flows imply.
    fn start_from(&self, original: &Model, Simpler { model: twin, flows, .. }: &Simpler) -> Result<Model> {
        let moves = original.transitions.moves();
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

/// The best optima that the twin's lead to, once their stays are of this family. Those that fall behind are dropped.
fn raced_with_stays(twins: Vec<Simpler>, family: Durations, data: &dyn Dataset) -> Result<Vec<Simpler>> {
    let rough = FitOptions { tol: Some(ROUGH_GAIN), ..FitOptions::default() };
    let begin = |Simpler { model, flows, starts }| {
        let mut transitions = Transitions::new(model.transitions.moves().clone())?.with_durations(family)?;
        transitions.guess(&flows)?;
        let mut model = model.rebuilt(|parts| parts.transitions = transitions)?;
        model.parameters_mut().for_each(|parameter| parameter.given = true);
        Ok(Reached {
            run: EmRun::accelerated(model.calibrated(data)?, Trace::new(&rough, data.frames())),
            starts,
        })
    };
    let (mut pool, runs) = (Pool::new(f64::INFINITY), twins.into_iter().map(begin).collect::<Result<_>>()?);
    let stage = Stage { data, is_local: false, is_cut: false, is_last: false };
    pool.compete(&stage, &RACE, runs, |_| true)?;
    let simpler = |Reached { run: EmRun { model, .. }, starts }| {
        Ok(Simpler { flows: data.expect(&model)?.moves, model, starts })
    };
    pool.into_optima()?.into_iter().map(simpler).collect()
}

/// Whether a search would see whole sequences only, and so could tell good stays from poor ones.
pub(super) fn is_searched_whole(data: &dyn Dataset) -> bool {
    data.frames() <= WHOLE_ROWS.max(WHOLE_LENGTH * data.sequences().count())
}
