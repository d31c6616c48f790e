//! The three tables that every recursion reads.

use super::Grid;
use crate::error::require;
use crate::{Axis, Domain, Error, Parameter, Result, Support};

/// The start probabilities π, the transitions A and the likelihoods b of one sequence. Matrices are given
/// row after row.
#[derive(Clone, Debug)]
pub struct Trellis {
    pub(super) start: Vec<f64>,
    /// One matrix, or one for each frame after the first.
    transitions: Vec<Grid>,
    pub(super) likelihoods: Grid,
    pub(super) log_likelihoods: Grid,
}

impl Trellis {
    /// From the likelihoods bₜ(j), frames × states.
    pub fn new(start: &[f64], transitions: &[f64], likelihoods: &[f64]) -> Result<Self> {
        if let Some(value) = likelihoods.iter().find(|value| !(0.0..=f64::MAX).contains(*value)) {
            return Err(Error::parameter("likelihoods", format!("must be finite and not negative: {value}")));
        }
        let logs: Vec<f64> = likelihoods.iter().map(|b| b.ln()).collect();
        let trellis = Self::from_logs(start, transitions, &logs)?;
        Ok(Self { likelihoods: table(likelihoods, start.len()), ..trellis })
    }

    /// From the log-likelihoods ln bₜ(j), frames × states.
    pub fn from_logs(start: &[f64], transitions: &[f64], log_likelihoods: &[f64]) -> Result<Self> {
        let states = start.len();
        Parameter::new("startprob", Domain::Simplex, &[Axis::State(states)])?.check(start)?;
        Parameter::new("transmat", Domain::Simplex, &[Axis::State(states), Axis::Target(states)])?
            .check(transitions)?;
        Self::weighted(start, transitions, log_likelihoods)
    }

    /// As [`from_logs`](Self::from_logs), with weights that need not sum to one, and with either one
    /// transition matrix or one for each frame after the first.
    pub fn weighted(start: &[f64], transitions: &[f64], log_likelihoods: &[f64]) -> Result<Self> {
        let (states, values) = (start.len(), log_likelihoods.len());
        Parameter::new("startprob", Domain::NonNegative, &[Axis::State(states)])?.check(start)?;
        require!(
            values > 0 && values % states == 0,
            "the likelihoods need at least one row of {states} states, but have {values} values"
        );
        if let Some(value) = log_likelihoods.iter().find(|&&value| !Support::LogLikelihood.admits(value)) {
            return Err(Error::parameter("likelihoods", format!("must have finite or -inf logs: {value}")));
        }
        let matrices = if transitions.len() == states * states { 1 } else { values / states - 1 };
        if matrices > 0 {
            Parameter::new("transmat", Domain::NonNegative, &[matrices, states, states].map(Axis::Other))?
                .check(transitions)?;
        }
        let likelihoods: Vec<f64> = log_likelihoods.iter().map(|log| log.exp()).collect();
        Ok(Self {
            start: start.to_vec(),
            transitions: transitions.chunks(states * states).map(|matrix| table(matrix, states)).collect(),
            likelihoods: table(&likelihoods, states),
            log_likelihoods: table(log_likelihoods, states),
        })
    }

    /// K, the number of states.
    pub fn states(&self) -> usize {
        self.start.len()
    }

    /// T, the number of frames.
    pub fn frames(&self) -> usize {
        self.likelihoods.len()
    }

    /// A, for the move into frame `t`.
    pub(super) fn transitions(&self, t: usize) -> &Grid {
        &self.transitions[(t - 1).min(self.transitions.len() - 1)]
    }

    /// One value for each state.
    pub(super) fn each<T>(&self, value: impl FnMut(usize) -> T) -> Vec<T> {
        (0..self.states()).map(value).collect()
    }

    /// Σ over the states.
    pub(super) fn sum(&self, term: impl Fn(usize) -> f64) -> f64 {
        (0..self.states()).map(term).sum()
    }
}

fn table(values: &[f64], width: usize) -> Grid {
    values.chunks(width).map(<[f64]>::to_vec).collect()
}
