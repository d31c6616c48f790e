//! What an E-step learns from the data.

use serde::{Deserialize, Serialize};

/// Expected counts and sums under one model. Those of two parts of the data merge by addition, which is all
/// that threads, streams and clusters need.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Statistics {
    /// The log-likelihood of the data.
    pub log_likelihood: f64,
    /// Σ γ₁: the expected number of sequences that begin in each state.
    pub start: Vec<f64>,
    /// The expected number of sequences that end in each state.
    #[serde(default)]
    pub end: Vec<f64>,
    /// Σ ξₜ: the expected number of times that each move is made. A kind of transition with a
    /// [structure](crate::TransitionKind::structure) has that structure's counts instead.
    pub moves: Vec<f64>,
    /// The further sums that the kind of transition needs: those of its covariates, or the counts of a semi-Markov
    /// chain's stays by length.
    pub covariates: Vec<f64>,
    /// Those that a start driven by covariates needs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub start_covariates: Vec<f64>,
    /// Each emission's sufficient statistics.
    pub emissions: Vec<Vec<f64>>,
}

impl Statistics {
    /// Adds the statistics of more data under the same model. The default statistics are those of no data.
    pub fn merge(&mut self, other: &Self) {
        self.emissions.resize(self.emissions.len().max(other.emissions.len()), Vec::new());
        self.log_likelihood += other.log_likelihood;
        let theirs = [&other.start, &other.end, &other.moves, &other.covariates, &other.start_covariates]
            .into_iter()
            .chain(&other.emissions);
        for (ours, theirs) in self.sums_mut().zip(theirs) {
            crate::simd::add_to(ours, theirs);
        }
    }

    /// Makes every row count `factor` times as much.
    pub fn scale(&mut self, factor: f64) {
        self.log_likelihood *= factor;
        self.sums_mut().flatten().for_each(|sum| *sum *= factor);
    }

    /// Every array of sums.
    pub fn sums_mut(&mut self) -> impl Iterator<Item = &mut Vec<f64>> {
        [&mut self.start, &mut self.end, &mut self.moves, &mut self.covariates, &mut self.start_covariates]
            .into_iter()
            .chain(&mut self.emissions)
    }
}
