//! A matrix of transition probabilities that is the same at every row.

use std::borrow::Cow;

use super::kind::weighted_logs;
use super::stationary::Reduction;
use super::{ChainParameters, Counts, TransitionKind};
use crate::{Axis, Domain, Moves, Parameter, Result};

/// The most rounds that the M-step under a stationary start takes, and the gain at which it stops.
const ROUNDS: usize = 30;
const SMALL_GAIN: f64 = 1e-10;
/// The shortest part of a step that is tried.
const SHORTEST: f64 = 1e-3;

/// The parameter `transmat`, with one value for each move.
#[derive(Clone, Copy, Debug)]
pub(super) struct Matrix {
    /// Whether the values out of each state sum to one. If not, they are weights from 0 to 1 until they are fitted.
    pub is_normalized: bool,
}

impl TransitionKind for Matrix {
    fn name(&self) -> &'static str {
        if self.is_normalized { "probabilities" } else { "weights" }
    }

    fn parameters(&self, moves: &Moves) -> Result<Vec<Parameter>> {
        let domain = if self.is_normalized { Domain::Simplex } else { Domain::Probability };
        Ok(vec![if self.is_normalized && !moves.is_listed() {
            Parameter::new("transmat", domain, &[Axis::State(moves.states()), Axis::Target(moves.states())])?
        } else {
            Parameter::new("transmat", domain, &[Axis::Move(moves.clone())])?
        }])
    }

    fn probabilities<'a>(&self, parameters: &'a ChainParameters, _: &[f64]) -> Cow<'a, [f64]> {
        parameters.list()[0].values().into()
    }

    fn maximize(&self, parameters: &mut ChainParameters, counts: Counts, _: &mut [f64]) -> Result<()> {
        let (moves, transmat) = (parameters.moves().clone(), &mut parameters.list_mut()[0]);
        let weights = transmat.with_prior(counts.moves, false);
        match counts.stationary_starts {
            // With equal rows, the stationary distribution is that row, so a start counts as one more move.
            Some(starts) if transmat.is_tied() => {
                let mut weights = weights.into_owned();
                weights.iter_mut().zip(starts).for_each(|(weight, start)| *weight += start);
                transmat.set_in_proportion(&weights);
            }
            Some(starts) if !transmat.fixed => {
                *transmat = StationaryStart { moves: &moves, counts: &weights, starts }.maximize(transmat)?;
            }
            _ => transmat.set_in_proportion(&weights),
        }
        Ok(())
    }

    fn log_prior(&self, parameters: &ChainParameters) -> f64 {
        parameters.list()[0].dirichlet_log_prior()
    }

    fn gradient(&self, parameters: &ChainParameters, counts: Counts, _: &[f64]) -> Result<Vec<f64>> {
        counts.slopes(parameters.moves(), parameters.list()[0].values())
    }

    fn guess(&self, parameters: &mut ChainParameters, counts: &[f64]) -> Result<()> {
        parameters.list_mut()[0].set_in_proportion(counts);
        Ok(())
    }
}

/// Q = Σ countᵢⱼ ln Aᵢⱼ + Σ startⱼ ln πⱼ(A), whose maximum has no closed form.
struct StationaryStart<'a> {
    moves: &'a Moves,
    counts: &'a [f64],
    starts: &'a [f64],
}

/// A transition matrix, with its stationary distribution and its value of Q.
struct StationaryChain {
    transmat: Parameter,
    chain: Reduction,
    shares: Vec<f64>,
    value: f64,
}

impl StationaryStart<'_> {
    /// Ascends from the better of the old probabilities and those that the counts alone give.
    fn maximize(&self, old: &Parameter) -> Result<Parameter> {
        let (counted, old) = (self.candidate(old, Some(self.counts))?, self.candidate(old, None)?);
        let mut best = if counted.value >= old.value { counted } else { old };
        let mut length = 1.0;
        for _ in 0..ROUNDS {
            let next = self.candidate(&best.transmat, Some(&self.step(&best, length)))?;
            let gain = next.value - best.value;
            if gain > 0.0 {
                best = next;
            } else {
                length /= 2.0;
            }
            if gain.abs() < SMALL_GAIN || length < SHORTEST {
                break;
            }
        }
        Ok(best.transmat)
    }

    /// `transmat` as it is, or with its free probabilities in proportion to `weights`.
    fn candidate(&self, transmat: &Parameter, weights: Option<&[f64]>) -> Result<StationaryChain> {
        let mut transmat = transmat.clone();
        weights.into_iter().for_each(|weights| transmat.set_in_proportion(weights));
        let chain = Reduction::new(self.moves, transmat.values())?;
        let shares = chain.shares();
        let value = weighted_logs(self.counts, transmat.values()) + weighted_logs(self.starts, &shares);
        Ok(StationaryChain { transmat, chain, shares, value })
    }

    /// A multiplicative update: each probability is multiplied by the ratio of the positive to the negative terms of
    /// its gradient, raised to the power `length`. The stationary start contributes πᵢhⱼ to the derivative in Aᵢⱼ,
    /// where h comes from [`Reduction::start_potentials`].
    fn step(&self, from: &StationaryChain, length: f64) -> Vec<f64> {
        let (sequences, probabilities) = (self.starts.iter().sum::<f64>(), from.transmat.values());
        let potentials = from.chain.start_potentials(&from.shares, self.starts);
        let mut next = probabilities.to_vec();
        for (origin, &share) in from.shares.iter().enumerate() {
            let row = self.moves.out_of(origin).zip(self.moves.targets(origin));
            let free = row.filter(|&(number, _)| !from.transmat.is_held(number));
            let [mass, visits, ahead] =
                free.clone().fold([0.0; 3], |[mass, visits, ahead], (number, target)| {
                    let probability = probabilities[number];
                    [
                        mass + probability,
                        visits + self.counts[number],
                        ahead + probability * potentials[target],
                    ]
                });
            let damping = sequences * share;
            for (number, target) in free {
                let pull = share * (potentials[target] - ahead / mass);
                let rising = self.counts[number] / probabilities[number] + pull.max(0.0) + damping;
                let ratio = rising / (visits / mass - pull.min(0.0) + damping);
                next[number] *= if ratio.is_finite() { ratio.powf(length) } else { 1.0 };
            }
        }
        next
    }
}
