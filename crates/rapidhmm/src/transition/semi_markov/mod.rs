//! Stays whose lengths need not be geometric.

mod estimate;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ChainParameters, Counts, TransitionKind, Transitions, log_slopes};
use crate::error::require;
use crate::inference::semi_markov::{DurationLaw, SemiMarkovChain, StayCounts};
use crate::limits::MAX_MEAN_STAY;
use crate::{Axis, Domain, Error, Moves, Parameter, Result, Status};

/// Below this shape, the tail of a negative binomial law falls too slowly to be summed.
const LEAST_SHAPE: f64 = 1e-100;

/// The family that the length of a stay, less one, follows in a [semi-Markov chain](Transitions::with_durations).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(tag = "family", rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Durations {
    /// A Poisson count, with the parameter `durations.rate`.
    Poisson,
    /// A negative binomial count, with the parameters `durations.mean` and `durations.shape`. A shape of one gives
    /// the geometric stays of an ordinary chain.
    NegativeBinomial,
    /// Any distribution, with the parameter `durations.probabilities`.
    Categorical {
        /// The most rows that a stay may have.
        longest: usize,
    },
}

impl fmt::Display for Durations {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Poisson => write!(f, "one row more than a Poisson count"),
            Self::NegativeBinomial => write!(f, "one row more than a negative binomial count"),
            Self::Categorical { longest } => write!(f, "any number of rows up to {longest}"),
        }
    }
}

impl Durations {
    /// The family whose fit should start this one's. Poisson stays are so regular that EM keeps about as many of them as
    /// it starts with, whereas negative binomial ones grow regular by degrees.
    pub(crate) fn lenient(self) -> Option<Self> {
        (self == Self::Poisson).then_some(Self::NegativeBinomial)
    }

    /// The law of one state's stays, given the family's parameters.
    fn law(self, parameters: &[Parameter], state: usize) -> DurationLaw {
        let value = |place: usize| parameters[place].values()[state];
        match self {
            Self::Poisson => DurationLaw::count(value(0), f64::INFINITY),
            Self::NegativeBinomial => DurationLaw::count(value(0), value(1)),
            Self::Categorical { longest } => {
                DurationLaw::listed(&parameters[0].values()[state * longest..][..longest])
            }
        }
    }
}

/// A semi-Markov chain. Its first parameter is `transmat`, the probabilities of the next state when a stay ends, and
/// the others are the family's. The moves include each state's move to itself, which `transmat` holds at zero. A state
/// that is never left has a one there instead.
#[derive(Clone, Copy, Debug)]
pub(super) struct SemiMarkov(pub Durations);

/// Whether `transmat` never leaves a state.
fn is_absorbing(parameters: &ChainParameters, state: usize) -> bool {
    let transmat = parameters.list()[0].values();
    parameters.moves().number(state, state).is_some_and(|number| transmat[number] > 0.0)
}

/// Holds the diagonal of `transmat`, and the durations of the states that are never left, since they mean nothing.
fn hold_what_is_not_estimated(moves: &Moves, list: &mut [Parameter]) {
    for (state, number) in (0..moves.states()).filter_map(|state| Some((state, moves.number(state, state)?)))
    {
        list[0].set_status(number, Status::Held);
        if list[0].values()[number] > 0.0 {
            for parameter in &mut list[1..] {
                let len = parameter.state_len();
                (state * len..(state + 1) * len).for_each(|index| parameter.set_status(index, Status::Held));
            }
        }
    }
}

impl SemiMarkov {
    /// Each state's expected stays by age. Those of a state that is never left say nothing.
    fn stays(parameters: &ChainParameters, sums: &[f64]) -> Vec<Vec<[f64; 2]>> {
        let counts = StayCounts { sums, states: parameters.states() };
        let of = |state| if is_absorbing(parameters, state) { Vec::new() } else { counts.of(state) };
        (0..parameters.states()).map(of).collect()
    }
}

impl TransitionKind for SemiMarkov {
    fn name(&self) -> &'static str {
        "semi-markov"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!(self.0)
    }

    fn durations(&self) -> Option<Durations> {
        Some(self.0)
    }

    fn parameters(&self, moves: &Moves) -> Result<Vec<Parameter>> {
        let (states, mut transmat) = (
            Axis::State(moves.states()),
            Parameter::new("transmat", Domain::Simplex, &[Axis::Move(moves.clone())])?,
        );
        for ((origin, target), value) in moves.iter().zip(transmat.values_mut()) {
            require!(
                moves.number(origin, origin).is_some(),
                "the moves of a semi-Markov chain must include that from state {origin} to itself"
            );
            let others = moves.out_of(origin).len() - 1;
            *value = if origin == target { f64::from(others == 0) } else { (others as f64).recip() };
        }
        let by_state = |name, domain| Parameter::new(name, domain, std::slice::from_ref(&states));
        let mut list = vec![transmat];
        match self.0 {
            Durations::Poisson => {
                list.push(by_state("durations.rate", Domain::NonNegative)?.within(0.0, MAX_MEAN_STAY))
            }
            Durations::NegativeBinomial => list.extend([
                by_state("durations.mean", Domain::NonNegative)?.within(0.0, MAX_MEAN_STAY),
                by_state("durations.shape", Domain::Positive)?.within(LEAST_SHAPE, f64::MAX),
            ]),
            Durations::Categorical { longest } => {
                let axes = [states.clone(), Axis::Symbol(longest)];
                list.push(Parameter::new("durations.probabilities", Domain::Simplex, &axes)?);
            }
        }
        hold_what_is_not_estimated(moves, &mut list);
        Ok(list)
    }

    /// Those of the ordinary chain that has the same mean stays, and so the same long-run shares and flows.
    fn probabilities<'a>(&self, parameters: &'a ChainParameters, _: &[f64]) -> Cow<'a, [f64]> {
        let (moves, list) = (parameters.moves(), parameters.list());
        let ages = Vec::from_iter((0..moves.states()).map(|state| self.0.law(&list[1..], state).mean_age()));
        let probability = |((origin, target), jump): ((usize, usize), &f64)| {
            (jump + if origin == target { ages[origin] } else { 0.0 }) / (1.0 + ages[origin])
        };
        moves.iter().zip(list[0].values()).map(probability).collect()
    }

    fn maximize(&self, parameters: &mut ChainParameters, counts: Counts, sums: &mut [f64]) -> Result<()> {
        let stays = Self::stays(parameters, sums);
        let (transmat, family) = parameters.list_mut().split_at_mut(1);
        transmat[0].set_in_proportion(&transmat[0].with_prior(counts.moves, false));
        estimate::maximize(self.0, family, &stays)
    }

    fn log_prior(&self, parameters: &ChainParameters) -> f64 {
        parameters.list().iter().map(Parameter::dirichlet_log_prior).sum()
    }

    fn gradient(&self, parameters: &ChainParameters, counts: Counts, sums: &[f64]) -> Result<Vec<f64>> {
        let (list, moves) = (parameters.list(), parameters.moves().iter());
        let jumps =
            moves.zip(counts.moves).map(|((origin, target), count)| f64::from(origin != target) * count);
        let mut gradient = log_slopes(&Vec::from_iter(jumps), list[0].values());
        gradient.extend(estimate::gradient(self.0, &list[1..], &Self::stays(parameters, sums)));
        Ok(gradient)
    }

    /// The stays whose means the counts imply.
    fn guess(&self, parameters: &mut ChainParameters, counts: &[f64]) -> Result<()> {
        let mut totals = vec![[0.0; 2]; parameters.states()];
        for ((origin, target), count) in parameters.moves().iter().zip(counts) {
            totals[origin][usize::from(origin != target)] += count;
        }
        let (transmat, family) = parameters.list_mut().split_at_mut(1);
        transmat[0].set_in_proportion(counts);
        estimate::guess(self.0, family, &totals);
        Ok(())
    }
}

impl Transitions {
    /// The semi-Markov chain that makes these jumps, and whose stays last one row more than a draw from the family. The
    /// first stay of a sequence begins at its first row, and the last is cut off by its end.
    ///
    /// A state's move to itself must have probability zero, unless it is the state's only move.
    ///
    /// ```
    /// use rapidhmm::{Transitions, transition::Durations};
    ///
    /// let turns = Transitions::dense(&[0.0, 1.0, 1.0, 0.0])?.with_durations(Durations::Poisson)?;
    /// assert_eq!(turns.with("durations.rate", &[3.0, 1.0])?.at(&[])?[..2], [0.75, 0.25]);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn with_durations(&self, durations: Durations) -> Result<Self> {
        let (old, name) = (self.moves(), self.kind.name());
        let Some(given) = self.matrix().filter(|matrix| matrix.domain() == Domain::Simplex) else {
            return Err(Error::Input(format!("durations need a constant transmat, not {name} transitions")));
        };
        let (mut starts, mut targets) = (vec![0], Vec::new());
        for origin in (0..old.states()).take_while(|_| old.is_listed()) {
            let (before, after) = (old.targets(origin).filter(|&to| to < origin), old.targets(origin));
            targets.extend(before.chain([origin]).chain(after.filter(|&to| to > origin)));
            starts.push(targets.len());
        }
        let moves = if old.is_listed() { Moves::listed(starts, targets)? } else { old.clone() };
        let mut chain = Self::of(Arc::new(SemiMarkov(durations)), moves.clone())?;
        if given.given {
            let value = |(origin, target)| old.number(origin, target).map_or(0.0, |at| given.values()[at]);
            chain = chain.with("transmat", &Vec::from_iter(moves.iter().map(value)))?;
            hold_what_is_not_estimated(&moves, chain.parameters.list_mut());
            chain.semi_markov()?;
        }
        Ok(chain)
    }

    /// The family of the stays' lengths, if the chain is semi-Markov.
    pub fn durations(&self) -> Option<Durations> {
        self.kind.durations()
    }

    /// The probability that a stay in a state lasts 1, 2, ..., `longest` rows. It is geometric in an ordinary chain.
    pub fn stay_probabilities(&self, state: usize, longest: usize) -> Result<Vec<f64>> {
        let (moves, changing) = (self.moves(), "transitions that change with time have no one law of stays");
        require!(state < moves.states(), "the chain has {} states, so no state {state}", moves.states());
        let probabilities = self.constant().ok_or_else(|| Error::Input(changing.into()))?;
        let staying = moves.number(state, state).map_or(0.0, |number| probabilities[number]);
        // The law's table has two more numbers for each length.
        crate::memory::check_room::<[f64; 3]>(longest, format_args!("stays of up to {longest} rows"))?;
        let mut out = vec![0.0; longest];
        let semi_markov = self.durations().filter(|_| !is_absorbing(&self.parameters, state));
        let table = semi_markov.map(|family| family.law(&self.parameters.list()[1..], state).table(longest));
        for (age, out) in out.iter_mut().enumerate() {
            *out = match &table {
                Some(table) => table.log_probability(age, false).exp(),
                None => staying.powf(age as f64) * (1.0 - staying),
            };
        }
        Ok(out)
    }

    /// The chain as the semi-Markov recursions take it, if it is one.
    pub(crate) fn semi_markov(&self) -> Result<Option<Arc<SemiMarkovChain>>> {
        let Some(durations) = self.durations() else { return Ok(None) };
        let (moves, list) = (self.moves(), self.parameters.list());
        // An accelerated step may overshoot the limits of a count's parameters.
        list.iter()
            .filter(|one| one.domain() != Domain::Simplex)
            .try_for_each(|one| one.check(one.values()))?;
        let law = |state: usize| {
            let row = moves.targets(state).zip(&list[0].values()[moves.out_of(state)]);
            if !is_absorbing(&self.parameters, state) {
                return Ok(durations.law(&list[1..], state));
            }
            if row.clone().any(|(target, &probability)| target != state && probability > 0.0) {
                return Err(Error::parameter(
                    "transmat",
                    format!(
                        "must have a zero diagonal when there are durations, since they say how long a state lasts, \
                         but state {state} may move to itself; only a state that is never left has a 1 there"
                    ),
                ));
            }
            Ok(DurationLaw::one_row())
        };
        let laws = (0..moves.states()).map(law).collect::<Result<_>>()?;
        Ok(Some(Arc::new(SemiMarkovChain::new(moves.clone(), list[0].values().to_vec(), laws))))
    }
}
