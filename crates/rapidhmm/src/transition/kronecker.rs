//! Independent chains side by side.

use std::borrow::Cow;

use super::matrix::Matrix;
use super::{ChainParameters, Counts, TransitionKind};
use crate::error::require;
use crate::inference::{Structure, WeightedMoves};
use crate::{Axis, Domain, Moves, Parameter, Parameters, Result};

const NAMES: [&str; Structure::MOST_FACTORS] = [
    "factor_0",
    "factor_1",
    "factor_2",
    "factor_3",
    "factor_4",
    "factor_5",
    "factor_6",
    "factor_7",
    "factor_8",
    "factor_9",
    "factor_10",
    "factor_11",
    "factor_12",
    "factor_13",
    "factor_14",
    "factor_15",
];

/// The Kronecker product of the parameters `factor_0`, `factor_1` and so on, each a matrix of probabilities.
///
/// The log-probability of a path is a sum over the factors, and so is that of a stationary start. Each factor is
/// therefore fitted as a chain of its own, to the counts of its own moves.
#[derive(Clone, Debug)]
pub(super) struct Kronecker {
    /// All the moves of each factor.
    factors: Vec<Moves>,
}

/// What is saved beside the parameters.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    pub sizes: Vec<usize>,
}

impl Kronecker {
    /// Factors with these numbers of states.
    pub fn new(sizes: &[usize]) -> Result<Self> {
        let (count, most) = (sizes.len(), NAMES.len());
        require!((1..=most).contains(&count), "a Kronecker product has 1 to {most} factors, not {count}");
        Ok(Self { factors: sizes.iter().map(|&size| Moves::all(size)).collect::<Result<_>>()? })
    }

    /// The states of the whole chain.
    pub fn states(&self) -> usize {
        self.factors.iter().fold(1, |states, moves| moves.states().saturating_mul(states))
    }

    /// Each factor's state within a state of the whole chain, the last factor's first.
    fn digits(&self, state: usize) -> impl Iterator<Item = usize> {
        self.factors
            .iter()
            .rev()
            .scan(state, |rest, moves| Some(std::mem::replace(rest, *rest / moves.states()) % moves.states()))
    }

    /// Calls `visit` with each factor's index and its own counts.
    fn each_factor(&self, counts: Counts, mut visit: impl FnMut(usize, Counts) -> Result<()>) -> Result<()> {
        let (mut rest, mut stride) = (counts.moves, self.states());
        for (index, moves) in self.factors.iter().enumerate() {
            stride /= moves.states();
            let starts = counts.stationary_starts.map(|all| {
                let mut starts = vec![0.0; moves.states()];
                all.iter()
                    .enumerate()
                    .for_each(|(state, count)| starts[state / stride % moves.states()] += count);
                starts
            });
            visit(index, Counts { moves: &rest[..moves.count()], stationary_starts: starts.as_deref() })?;
            rest = &rest[moves.count()..];
        }
        Ok(())
    }
}

impl TransitionKind for Kronecker {
    fn name(&self) -> &'static str {
        "kronecker"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!({ "sizes": self.factors.iter().map(Moves::states).collect::<Vec<_>>() })
    }

    fn parameters(&self, moves: &Moves) -> Result<Vec<Parameter>> {
        let (states, product) = (moves.states(), self.states());
        require!(!moves.is_listed(), "a Kronecker product takes no mask; give its factors zeros instead");
        require!(
            states == product,
            "the Kronecker product's factors make {product} states, but the model has {states}"
        );
        let factor = |(name, moves): (_, &Moves)| {
            Parameter::new(name, Domain::Simplex, &[Axis::Other(moves.states()), Axis::Other(moves.states())])
        };
        NAMES.into_iter().zip(&self.factors).map(factor).collect()
    }

    fn probabilities<'a>(&self, parameters: &'a ChainParameters, _: &[f64]) -> Cow<'a, [f64]> {
        let mut all = Vec::with_capacity(parameters.moves().count());
        for origin in 0..parameters.states() {
            let mut line = vec![1.0];
            for (factor, digit) in parameters.list().iter().rev().zip(self.digits(origin)) {
                let own = &factor.values()[digit * factor.row_len()..][..factor.row_len()];
                line = own.iter().flat_map(|first| line.iter().map(move |rest| first * rest)).collect();
            }
            all.extend(line);
        }
        all.into()
    }

    fn structure<'a>(&'a self, parameters: &'a ChainParameters) -> Option<Structure<'a>> {
        let factors = self.factors.iter().zip(parameters.list());
        Some(Structure::Kronecker(
            factors.map(|(moves, factor)| WeightedMoves::trusted(moves, factor.values())).collect(),
        ))
    }

    fn gather_counts(&self, parameters: &ChainParameters, by_move: Vec<f64>) -> Vec<f64> {
        let mut factors: Vec<_> = self.factors.iter().map(|moves| vec![0.0; moves.count()]).collect();
        let mut arrivals = vec![0.0; parameters.states()];
        for ((origin, target), count) in parameters.moves().iter().zip(by_move) {
            let moves = self.digits(origin).zip(self.digits(target)).zip(self.factors.iter().rev());
            for (counts, ((from, to), moves)) in factors.iter_mut().rev().zip(moves) {
                counts[from * moves.states() + to] += count;
            }
            arrivals[target] += count;
        }
        factors.into_iter().flatten().chain(arrivals).collect()
    }

    fn arrivals(&self, parameters: &ChainParameters, counts: &[f64]) -> Vec<f64> {
        counts[counts.len() - parameters.states()..].to_vec()
    }

    fn maximize(&self, parameters: &mut ChainParameters, counts: Counts, _: &mut [f64]) -> Result<()> {
        self.each_factor(counts, |index, counts| {
            let (moves, factor) = (self.factors[index].clone(), &mut parameters.list_mut()[index]);
            let parameters = Parameters::new(moves.states(), 0, vec![factor.clone()]);
            let mut alone = ChainParameters::new(parameters, moves.clone(), moves);
            Matrix { is_normalized: true }.maximize(&mut alone, counts, &mut [])?;
            factor.clone_from(&alone.list()[0]);
            Ok(())
        })
    }

    fn log_prior(&self, parameters: &ChainParameters) -> f64 {
        parameters.list().iter().map(Parameter::dirichlet_log_prior).sum()
    }

    fn gradient(&self, parameters: &ChainParameters, counts: Counts, _: &[f64]) -> Result<Vec<f64>> {
        let mut gradient = Vec::new();
        self.each_factor(counts, |index, counts| {
            counts
                .slopes(&self.factors[index], parameters.list()[index].values())
                .map(|slopes| gradient.extend(slopes))
        })?;
        Ok(gradient)
    }
}
