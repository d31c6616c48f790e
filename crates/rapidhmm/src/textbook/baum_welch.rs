//! One step of Baum-Welch: the expectations, the function Q and its maximum (Bishop, 13.2.1).

use super::{Grid, Trellis};
use crate::Result;
use crate::error::require;
use crate::limits::MAX_VALUES;

/// The result of the E-step.
#[derive(Clone, Debug, PartialEq)]
pub struct Expectations {
    /// γₜ(j) = p(zₜ = j | x).
    pub gamma: Grid,
    /// ξₜ(i, j) = p(zₜ = i, zₜ₊₁ = j | x): one table for each frame but the last.
    pub xi: Vec<Grid>,
}

/// The result of the M-step, for observations that are symbols.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimates {
    /// π.
    pub start: Vec<f64>,
    /// A, states × states.
    pub transitions: Grid,
    /// φ, states × symbols.
    pub emissions: Grid,
}

impl Trellis {
    /// The E-step: γₜ = α̂ₜ β̂ₜ, and ξₜ₋₁(i, j) = α̂ₜ₋₁(i) Aᵢⱼ bₜ(j) β̂ₜ(j) / cₜ, by way of logarithms.
    pub fn expectations(&self) -> Result<Expectations> {
        let logs = self.possible_log_filter()?;
        let (alpha, beta) = (&logs.filtered, self.log_scaled_beta(&logs));
        let gamma = (0..self.frames()).map(|t| from_logs(vec![self.each(|j| alpha[t][j] + beta[t][j])]));
        let xi = (1..self.frames()).map(|t| {
            let (a, ahead) = (self.transitions(t), self.each(|j| logs.evidence[t][j] + beta[t][j]));
            from_logs(self.each(|i| self.each(|j| alpha[t - 1][i] + ahead[j] + a[i][j].ln())))
        });
        Ok(Expectations { gamma: gamma.flatten().collect(), xi: xi.collect() })
    }

    /// Q = Σ γ₁(j) ln πⱼ + Σ ξₜ(i, j) ln Aᵢⱼ + Σ γₜ(j) ln bₜ(j): the log-probability of the data and the path
    /// under this trellis, averaged over the paths that `expected` describes.
    pub fn q_function(&self, expected: &Expectations) -> Result<f64> {
        let (Expectations { gamma, xi }, shape) = (expected, (self.frames(), self.states()));
        require!(expected.shape()? == shape, "the expectations must be of {shape:?} frames and states");
        // What never happens adds nothing, even where its probability is zero.
        let term = |weight: f64, log: f64| if weight > 0.0 { weight * log } else { 0.0 };
        let mut q = self.sum(|j| term(gamma[0][j], self.start[j].ln()));
        for (t, xi) in (1..).zip(xi) {
            q += self.sum(|i| self.sum(|j| term(xi[i][j], self.transitions(t)[i][j].ln())));
        }
        for (gamma, b) in gamma.iter().zip(&self.log_likelihoods) {
            q += self.sum(|j| term(gamma[j], b[j]));
        }
        Ok(q)
    }
}

impl Expectations {
    /// The M-step for a sequence of `symbols` below `symbol_count`: π = γ₁, Aᵢⱼ ∝ Σ ξₜ(i, j), and
    /// φⱼₘ ∝ Σ γₜ(j) over the frames that show m. A row with nothing to go by is uniform.
    pub fn maximize(&self, symbols: &[usize], symbol_count: usize) -> Result<Estimates> {
        let (frames, states) = self.shape()?;
        require!(symbols.len() == frames, "{} symbols were given for {frames} frames", symbols.len());
        require!(symbol_count <= MAX_VALUES / states, "{symbol_count} symbols are too many");
        let mut emissions = vec![vec![0.0; symbol_count]; states];
        for (gamma, &symbol) in self.gamma.iter().zip(symbols) {
            require!(symbol < symbol_count, "symbol {symbol} is not among the {symbol_count} symbols");
            (0..states).for_each(|j| emissions[j][symbol] += gamma[j]);
        }
        let moves_from = |i: usize| (0..states).map(|j| self.xi.iter().map(|xi| xi[i][j]).sum()).collect();
        Ok(Estimates {
            start: self.gamma[0].clone(),
            transitions: (0..states).map(moves_from).map(shares).collect(),
            emissions: emissions.into_iter().map(shares).collect(),
        })
    }

    /// The numbers of frames and of states, if all tables agree on them.
    fn shape(&self) -> Result<(usize, usize)> {
        let (frames, states) = (self.gamma.len(), self.gamma.first().map_or(0, Vec::len));
        let mut rows = self.gamma.iter().chain(self.xi.iter().flatten());
        require!(
            states > 0
                && self.xi.len() == frames - 1
                && self.xi.iter().all(|xi| xi.len() == states)
                && rows.all(|row| row.len() == states),
            "gamma must be frames × states, and xi (frames - 1) × states × states"
        );
        Ok((frames, states))
    }
}

/// The probabilities with these logarithms. Dividing by their sum, which is one but for rounding, removes
/// the error that they have in common.
fn from_logs(mut table: Grid) -> Grid {
    let largest = table.iter().flatten().copied().fold(f64::MIN, f64::max);
    table.iter_mut().flatten().for_each(|value| *value = (*value - largest).exp());
    let total = table.iter().flatten().sum::<f64>().max(f64::MIN_POSITIVE);
    table.iter_mut().flatten().for_each(|value| *value /= total);
    table
}

fn shares(counts: Vec<f64>) -> Vec<f64> {
    let total: f64 = counts.iter().sum();
    counts.iter().map(|count| if total > 0.0 { count / total } else { 1.0 / counts.len() as f64 }).collect()
}
