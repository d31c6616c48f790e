//! The recursions in logarithms, which are the reference for all others.
//!
//! Logarithms cannot underflow, but large ones round small ones away: beside the -5·10¹⁷ of one outlier,
//! nothing under 64 counts. So this is the *scaled* recursion in logarithms, whose numbers stay small, and
//! each frame's largest log-likelihood is taken out before anything is added to it.

use super::{Backward, Grid, Trellis};

/// ln Σ exp(term), without leaving the range of a float.
///
/// ```
/// let sum = rapidhmm::textbook::log_sum_exp([-1000.0, -1000.0]);
/// assert_eq!(sum, -1000.0 + 2_f64.ln());
/// ```
pub fn log_sum_exp(terms: impl IntoIterator<Item = f64, IntoIter: Clone>) -> f64 {
    let terms = terms.into_iter();
    // Shift by the largest term, so that no exponential overflows and at least one is 1.
    let largest = terms.clone().fold(f64::MIN, f64::max);
    largest + terms.map(|term| (term - largest).exp()).sum::<f64>().ln()
}

/// The scaled forward recursion, in logarithms.
pub(super) struct LogFilter {
    /// ln α̂ₜ(j).
    pub filtered: Grid,
    /// ln (bₜ(j) / cₜ).
    pub evidence: Grid,
    /// ln cₜ.
    pub scale: Vec<f64>,
}

impl LogFilter {
    pub fn log_likelihood(&self) -> f64 {
        self.scale.iter().sum()
    }

    /// ln αₜ = ln α̂ₜ + ln c₁ + ... + ln cₜ.
    pub fn log_alpha(&self) -> Grid {
        let mut so_far = 0.0;
        let rows = self.filtered.iter().zip(&self.scale).map(|(filtered, scale)| {
            so_far += scale;
            filtered.iter().map(|log| log + so_far).collect()
        });
        rows.collect()
    }
}

impl Trellis {
    /// α̂ₜ(j) = p(zₜ = j | x₁..xₜ), by way of logarithms, so that it is right on any input.
    pub fn filtered(&self) -> crate::Result<Grid> {
        let logs = self.possible_log_filter()?;
        Ok(logs.filtered.iter().map(|row| self.each(|j| row[j].exp())).collect())
    }

    pub(super) fn possible_log_filter(&self) -> crate::Result<LogFilter> {
        let logs = self.log_filter();
        if let Some(row) = logs.scale.iter().position(|&scale| scale == f64::NEG_INFINITY) {
            return Err(crate::Error::Impossible { sequence: 0, row });
        }
        Ok(logs)
    }

    pub(super) fn log_filter(&self) -> LogFilter {
        let mut logs = LogFilter { filtered: Grid::new(), evidence: Grid::new(), scale: Vec::new() };
        for t in 0..self.frames() {
            let predicted = match logs.filtered.last() {
                None => self.each(|j| self.start[j].ln()),
                Some(before) => self.each(|j| self.log_sum(|i| before[i] + self.transitions(t)[i][j].ln())),
            };
            let (peak, b) = self.relative_log_likelihoods(t, &predicted);
            let c = self.log_sum(|j| predicted[j] + b[j]);
            let evidence = self.each(|j| b[j] - subtrahend(c));
            logs.filtered.push(self.each(|j| predicted[j] + evidence[j]));
            logs.evidence.push(evidence);
            logs.scale.push(peak + c);
        }
        logs
    }

    /// ln β̂ₜ(i).
    pub(super) fn log_scaled_beta(&self, logs: &LogFilter) -> Grid {
        let mut beta = vec![vec![0.0; self.states()]; self.frames()];
        for t in (1..self.frames()).rev() {
            let (a, evidence) = (self.transitions(t), &logs.evidence[t]);
            beta[t - 1] = self.each(|i| self.log_sum(|j| a[i][j].ln() + (evidence[j] + beta[t][j])));
        }
        beta
    }

    /// ln βₜ = ln β̂ₜ + ln cₜ₊₁ + ln cₜ₊₂ + ...
    pub(super) fn log_backward(&self, logs: &LogFilter) -> Backward {
        let mut beta = self.log_scaled_beta(logs);
        let first = self.log_sum(|j| self.start[j].ln() + (logs.evidence[0][j] + beta[0][j]));
        let mut to_come = 0.0;
        for (beta, &scale) in beta.iter_mut().zip(&logs.scale).rev() {
            beta.iter_mut().for_each(|log| *log += to_come);
            to_come += subtrahend(scale);
        }
        Backward { beta, log_likelihood: first + to_come }
    }

    /// The largest ln bₜ(j) of the states that can be reached, and each ln bₜ(j) less that.
    pub(super) fn relative_log_likelihoods(&self, t: usize, predicted: &[f64]) -> (f64, Vec<f64>) {
        let b = &self.log_likelihoods[t];
        let reached = (0..self.states()).filter(|&j| predicted[j] > f64::NEG_INFINITY);
        let peak = subtrahend(reached.map(|j| b[j]).fold(f64::NEG_INFINITY, f64::max));
        (peak, self.each(|j| (b[j] - peak).min(f64::MAX)))
    }

    /// ln Σ exp over the states.
    fn log_sum(&self, term: impl Fn(usize) -> f64) -> f64 {
        log_sum_exp(self.each(term).iter().copied())
    }
}

/// An impossible frame has ln cₜ = -∞, and is left unscaled.
fn subtrahend(log: f64) -> f64 {
    if log > f64::NEG_INFINITY { log } else { 0.0 }
}
