//! A mixture's state probabilities for rows as they arrive.

use super::Mixture;
use super::inference::log_sum;
use crate::analysis::Stream;
use crate::error::require;
use crate::{Data, Error, Result};

/// Follows one sequence through every cluster. A clone is cheap, and goes on by itself.
#[derive(Clone)]
pub struct MixtureStream {
    mixture: std::sync::Arc<Mixture>,
    streams: Vec<Stream>,
    /// The log-probability of each cluster, which is -∞ for one that the rows have ruled out. It is empty until the
    /// first row has given the covariates.
    log_weights: Vec<f64>,
}

impl Mixture {
    /// A stream whose answers are those of [`filter_into`](Self::filter_into).
    pub fn stream(&self) -> Result<MixtureStream> {
        let streams = self.models().iter().map(|model| model.stream(0)).collect::<Result<_>>()?;
        Ok(MixtureStream { mixture: self.clone().into(), streams, log_weights: Vec::new() })
    }
}

impl MixtureStream {
    /// Takes in more rows, and returns their state probabilities as rows × states. If any row is refused, the stream
    /// stays as it was before the call.
    pub fn update(&mut self, rows: &Data) -> Result<Vec<f64>> {
        require!(rows.sequences().count() == 1, "a stream follows one sequence; use one stream for each");
        let (mut next, mut out) = (self.clone(), Vec::new());
        if next.log_weights.is_empty() {
            next.log_weights = self.mixture.priors(rows)?.iter().map(|weight| weight.ln()).collect();
        }
        for row in rows.sequences().last() {
            next.follow(&rows.excerpt(Vec::from_iter(std::iter::once(row..row + 1)))?, &mut out)?;
        }
        *self = next;
        Ok(out)
    }

    fn follow(&mut self, row: &Data, out: &mut Vec<f64>) -> Result<()> {
        let (mixture, mut tables) = (&self.mixture, vec![Vec::new(); self.streams.len()]);
        for (cluster, (stream, weight)) in self.streams.iter_mut().zip(&mut self.log_weights).enumerate() {
            if weight.is_finite() {
                match mixture.in_cluster(cluster, row, |_, row| stream.update(row)) {
                    Err(Error::Impossible { .. }) => *weight = f64::NEG_INFINITY,
                    outcome => tables[cluster] = outcome?,
                }
            }
        }
        let (total, first) = (self.log_likelihood(), out.len());
        if !total.is_finite() {
            return Err(Error::Impossible { sequence: 0, row: row.sequences().last().start });
        }
        out.resize(first + self.mixture.states(), 0.0);
        for (cluster, log) in self.joint_logs().enumerate() {
            let share = std::iter::once((0, (log - total).exp()));
            self.mixture.spread(cluster, &tables[cluster], share, &mut out[first..]);
        }
        Ok(())
    }

    /// ln p(cluster, the rows so far).
    fn joint_logs(&self) -> impl Iterator<Item = f64> + Clone {
        self.log_weights.iter().zip(&self.streams).map(|(weight, stream)| weight + stream.log_likelihood())
    }

    /// The log-likelihood of all rows so far.
    pub fn log_likelihood(&self) -> f64 {
        if self.log_weights.is_empty() { 0.0 } else { log_sum(self.joint_logs()) }
    }
}
