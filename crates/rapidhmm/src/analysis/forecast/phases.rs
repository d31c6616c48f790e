//! The Markov chain that a forecast follows.

use std::borrow::Cow;

use crate::inference::Share;
use crate::inference::semi_markov::SemiMarkovChain;
use crate::{Model, Moves, Result, memory};

/// A *phase* is all that the future depends on: the state and, if the chain has durations, the age of its stay.
pub(super) struct Phases {
    /// The state of each phase.
    pub states: Vec<usize>,
    pub moves: Moves,
    /// The probability of each move, unless the moves are the model's own.
    probabilities: Option<Vec<f64>>,
}

impl Phases {
    /// The phases that can be reached in so many `steps` from the shares at the `last` row, and their probabilities
    /// at that row.
    pub fn after(model: &Model, last: &[Share], steps: usize) -> Result<(Self, Vec<f64>)> {
        let phases = match model.transitions.semi_markov()? {
            Some(chain) => Self::by_age(&chain, last, steps)?,
            None => {
                let (states, moves) = (Vec::from_iter(0..model.states()), model.transitions.moves().clone());
                Self { states, moves, probabilities: None }
            }
        };
        let mut shares = vec![0.0; phases.states.len()];
        for share in last {
            shares[phases.states.partition_point(|&state| state < share.state) + share.age] =
                share.probability;
        }
        Ok((phases, shares))
    }

    fn by_age(chain: &SemiMarkovChain, last: &[Share], steps: usize) -> Result<Self> {
        let (mut hazards, mut firsts) = (Vec::new(), vec![0]);
        for (law, oldest) in chain.laws.iter().zip(Share::oldest(chain.states(), last.iter())) {
            let own = law.hazards(oldest, steps)?;
            firsts.push(firsts[hazards.len()] + own.ending.len());
            hazards.push(own);
        }
        let count =
            hazards.iter().enumerate().map(|(state, own)| own.ending.len() * chain.moves.out_of(state).len());
        memory::check_room::<[f64; 6]>(count.sum(), format_args!("a forecast of {steps} steps"))?;
        let (mut states, mut starts, mut targets, mut probabilities) =
            (Vec::new(), vec![0], Vec::new(), Vec::new());
        for (state, hazards) in hazards.iter().enumerate() {
            for (&ending, &going_on) in hazards.ending.iter().zip(&hazards.going_on) {
                for (target, jump) in chain.jumps_from(state) {
                    let goes_on = target == state && going_on > 0.0;
                    targets.push(if goes_on { states.len() + 1 } else { firsts[target] });
                    probabilities.push(if goes_on { going_on } else { ending * jump });
                }
                states.push(state);
                starts.push(targets.len());
            }
        }
        Ok(Self { states, moves: Moves::trusted(starts, targets), probabilities: Some(probabilities) })
    }

    /// The weight of each move into a row of all the model's columns.
    pub fn weights<'a>(&'a self, model: &'a Model, row: &[f64]) -> Result<Cow<'a, [f64]>> {
        match &self.probabilities {
            Some(probabilities) => Ok(probabilities.into()),
            None => model.weights_at(&row[model.transition_columns()]),
        }
    }

    /// Adds up a term for each phase within each state.
    pub fn by_state(&self, terms: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.states.last().map_or(0, |last| last + 1)];
        self.states.iter().zip(terms).for_each(|(&state, term)| sums[state] += term);
        sums
    }
}
