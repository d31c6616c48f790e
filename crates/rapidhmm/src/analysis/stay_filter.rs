//! The filter and the fixed-lag smoother of a semi-Markov chain, a row at a time.

use std::sync::Arc;

use crate::inference::semi_markov::{Backward, Forward, SemiMarkovChain};

/// The open stays of one sequence, and the rows that wait for their answer.
#[derive(Clone)]
pub(super) struct StayFilter {
    forward: Forward,
    /// The log-probability of each state at the latest row.
    log_shares: Vec<f64>,
    pub log_likelihood: f64,
    lag: usize,
    waiting: usize,
}

impl StayFilter {
    pub fn new(chain: Arc<SemiMarkovChain>, start: &[f64], lag: usize) -> Self {
        let mut forward = Forward::new(chain, false);
        forward.restart(start);
        Self { forward, log_shares: vec![0.0; start.len()], log_likelihood: 0.0, lag, waiting: 0 }
    }

    pub fn has_begun(&self) -> bool {
        self.forward.rows() > 0
    }

    /// Takes in a row's log-likelihood in each state, and says whether the row is possible. If an earlier row now has
    /// `lag` after it, its answer is appended.
    pub fn update(&mut self, evidence: &[f64], out: &mut Vec<f64>) -> bool {
        self.forward.open_row();
        if !self.forward.weigh(|state| evidence[state]) {
            return false;
        }
        self.log_likelihood = self.forward.write_log_shares(None, &mut self.log_shares);
        let first = out.len();
        out.extend(self.log_shares.iter().map(|log| log.exp()));
        if self.waiting < self.lag {
            self.waiting += 1;
            out.truncate(first);
        } else if self.lag > 0 {
            let mut backward = Backward::new(&self.forward, &self.log_shares);
            (0..=self.lag).for_each(|_| backward.step(&mut out[first..], None));
        }
        self.forward.forget_before(self.forward.rows() - self.waiting);
        true
    }

    /// The answers for all waiting rows, given the newest.
    pub fn flush(&mut self) -> Vec<f64> {
        let states = self.log_shares.len();
        let mut out = vec![0.0; std::mem::take(&mut self.waiting) * states];
        let mut backward = Backward::new(&self.forward, &self.log_shares);
        out.chunks_exact_mut(states).rev().for_each(|line| backward.step(line, None));
        out
    }
}
