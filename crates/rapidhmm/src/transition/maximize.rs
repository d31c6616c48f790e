//! The M-steps of the chain.

use super::stationary::Reduction;
use super::{Moves, Rule, Transitions};
use crate::emission::maximize_simplex;
use crate::{Parameter, Result};

/// The most rounds that the M-step under a stationary start takes, and the gain at which it stops.
const ROUNDS: usize = 30;
const SMALL_GAIN: f64 = 1e-10;
/// The shortest part of a step that is tried.
const SHORTEST: f64 = 1e-3;

impl Transitions {
    /// Maximises Q, given the expected `counts` of the moves or the sums over the `covariates`. Under a
    /// stationary start, the counts of the `firsts` states bear on the probabilities too.
    pub(crate) fn maximize(
        &mut self,
        counts: &[f64],
        firsts: Option<&[f64]>,
        covariates: &mut [f64],
    ) -> Result<()> {
        let moves = &self.moves;
        match &mut self.rule {
            Rule::Constant(transmat) if !transmat.fixed => {
                let counts = with_prior(transmat, counts);
                let before = firsts.map(|firsts| (firsts, transmat.values().to_vec()));
                for row in (0..moves.states()).map(|origin| moves.out_of(origin)) {
                    maximize_simplex(
                        &mut transmat.values_mut()[row.clone()],
                        counts[row].iter().copied(),
                        None,
                    );
                }
                if let Some((firsts, before)) = before {
                    let problem = Stationary { moves, counts: &counts, firsts };
                    let best = problem.maximize(before, transmat.values().to_vec())?;
                    transmat.values_mut().copy_from_slice(&best);
                }
            }
            Rule::Logit(logit) if !logit.coefficients.fixed => logit.maximize(moves, covariates),
            _ => {}
        }
        Ok(())
    }
}

/// Expected counts plus the Dirichlet prior's α - 1, none below zero. A prior does not bring back an outcome
/// whose probability is zero.
pub(crate) fn with_prior<'a>(probabilities: &Parameter, counts: &'a [f64]) -> std::borrow::Cow<'a, [f64]> {
    let Some(prior) = probabilities.prior() else { return counts.into() };
    let terms = counts.iter().zip(&prior.total).zip(probabilities.values());
    terms.map(|((count, extra), &now)| if now > 0.0 { (count + extra).max(0.0) } else { 0.0 }).collect()
}

/// Q = Σ countᵢⱼ ln Aᵢⱼ + Σ firstⱼ ln πⱼ(A), whose maximum has no closed form.
struct Stationary<'a> {
    moves: &'a Moves,
    counts: &'a [f64],
    firsts: &'a [f64],
}

struct Point {
    probabilities: Vec<f64>,
    chain: Reduction,
    shares: Vec<f64>,
    value: f64,
}

impl Stationary<'_> {
    /// Climbs from the better of the old probabilities and those that the counts alone give.
    fn maximize(&self, old: Vec<f64>, counted: Vec<f64>) -> Result<Vec<f64>> {
        let (old, counted) = (self.point(old)?, self.point(counted)?);
        let mut best = if counted.value >= old.value { counted } else { old };
        let mut length = 1.0;
        for _ in 0..ROUNDS {
            let next = self.point(self.step(&best, length))?;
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
        Ok(best.probabilities)
    }

    fn point(&self, probabilities: Vec<f64>) -> Result<Point> {
        let chain = Reduction::new(self.moves, &probabilities)?;
        let shares = chain.shares();
        let terms = self.counts.iter().zip(&probabilities).chain(self.firsts.iter().zip(&shares));
        let value = terms.filter(|term| *term.0 > 0.0).map(|(count, share)| count * share.ln()).sum();
        Ok(Point { probabilities, chain, shares, value })
    }

    /// Multiplies each probability by the ratio of the rising to the falling part of its gradient. The
    /// start's part is ∂/∂Aᵢⱼ = πᵢhⱼ, where h is the potential of the rewards firstⱼ / πⱼ.
    fn step(&self, from: &Point, length: f64) -> Vec<f64> {
        let sequences: f64 = self.firsts.iter().sum();
        let potentials = from.chain.start_potentials(&from.shares, self.firsts);
        let mut next = from.probabilities.clone();
        for (origin, &share) in from.shares.iter().enumerate() {
            let (row, counts) =
                (&from.probabilities[self.moves.out_of(origin)], &self.counts[self.moves.out_of(origin)]);
            let ahead = self.moves.targets(origin).map(|target| potentials[target]);
            let mean: f64 =
                ahead.clone().zip(row).map(|(potential, probability)| potential * probability).sum();
            let (visits, damping) = (counts.iter().sum::<f64>(), sequences * share);
            let moved = ahead.zip(row).zip(counts).map(|((potential, &probability), count)| {
                let pull = share * (potential - mean);
                let ratio =
                    (count / probability + pull.max(0.0) + damping) / (visits - pull.min(0.0) + damping);
                if ratio.is_finite() { probability * ratio.powf(length) } else { probability }
            });
            maximize_simplex(&mut next[self.moves.out_of(origin)], moved, None);
        }
        next
    }
}
