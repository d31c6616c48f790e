//! The likeliest path (Bishop, 13.2.5).

use super::Trellis;
use crate::{Error, Result};

impl Trellis {
    /// ln p(x, z) for the likeliest path z, and that path. A tie goes to the lower state.
    ///
    /// The recursion is ωₜ(j) = ln bₜ(j) + maxᵢ (ωₜ₋₁(i) + ln Aᵢⱼ). Each frame's best ω is taken out, so that
    /// an outlier cannot round away the differences between paths.
    pub fn viterbi(&self) -> Result<(f64, Vec<usize>)> {
        let (mut omega, mut origins, mut log_probability) = (Vec::<f64>::new(), Vec::new(), 0.0);
        for t in 0..self.frames() {
            let (origin, predicted): (Vec<_>, Vec<_>) = (0..self.states())
                .map(|j| match t {
                    0 => (j, self.start[j].ln()),
                    _ => self.best(|i| omega[i] + self.transitions(t)[i][j].ln()),
                })
                .unzip();
            let (peak, b) = self.relative_log_likelihoods(t, &predicted);
            let (_, best) = self.best(|j| predicted[j] + b[j]);
            if best == f64::NEG_INFINITY {
                return Err(Error::Impossible { sequence: 0, row: t });
            }
            omega = self.each(|j| predicted[j] + b[j] - best);
            origins.push(origin);
            log_probability += peak + best;
        }
        let mut path = vec![self.best(|j| omega[j]).0; self.frames()];
        for t in (1..self.frames()).rev() {
            path[t - 1] = origins[t][path[t]];
        }
        Ok((log_probability, path))
    }

    /// The first state with the highest score, and that score.
    fn best(&self, score: impl Fn(usize) -> f64) -> (usize, f64) {
        let scores = (0..self.states()).map(|state| (state, score(state)));
        scores.fold((0, f64::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best })
    }
}
