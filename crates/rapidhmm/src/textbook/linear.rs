//! The plain recursions (Bishop, 13.2.2) and the scaled ones (13.2.4).

use super::{Backward, Forward, Grid, Trellis};

impl Trellis {
    /// αₜ(j) = bₜ(j) Σᵢ αₜ₋₁(i) Aᵢⱼ, from α₁(j) = πⱼ b₁(j).
    fn forward_step(&self, alpha: &Grid) -> Vec<f64> {
        let t = alpha.len();
        let b = &self.likelihoods[t];
        match alpha.last() {
            None => self.each(|j| self.start[j] * b[j]),
            Some(before) => self.each(|j| b[j] * self.sum(|i| before[i] * self.transitions(t)[i][j])),
        }
    }

    /// βₜ₋₁(i) = Σⱼ Aᵢⱼ bₜ(j) βₜ(j).
    fn backward_step(&self, t: usize, beta: &[f64]) -> Vec<f64> {
        let (a, b) = (self.transitions(t), &self.likelihoods[t]);
        self.each(|i| self.sum(|j| a[i][j] * b[j] * beta[j]))
    }

    /// Σⱼ πⱼ b₁(j) β₁(j).
    fn backward_end(&self, beta: &Grid) -> f64 {
        self.sum(|j| self.start[j] * self.likelihoods[0][j] * beta[0][j])
    }

    pub(super) fn plain_forward(&self) -> Forward {
        let mut alpha = Grid::new();
        for _ in 0..self.frames() {
            alpha.push(self.forward_step(&alpha));
        }
        let likelihood = self.sum(|j| alpha[self.frames() - 1][j]);
        Forward { alpha, scale: None, log_likelihood: likelihood.ln() }
    }

    pub(super) fn plain_backward(&self) -> Backward {
        let mut beta = vec![vec![1.0; self.states()]; self.frames()];
        for t in (1..self.frames()).rev() {
            beta[t - 1] = self.backward_step(t, &beta[t]);
        }
        Backward { log_likelihood: self.backward_end(&beta).ln(), beta }
    }

    pub(super) fn scaled_forward(&self) -> Forward {
        let (mut alpha, mut scale) = (Grid::new(), Vec::new());
        for _ in 0..self.frames() {
            let joint = self.forward_step(&alpha);
            let c = self.sum(|j| joint[j]);
            alpha.push(self.each(|j| joint[j] / divisor(c)));
            scale.push(c);
        }
        Forward { alpha, log_likelihood: scale.iter().map(|c| c.ln()).sum(), scale: Some(scale) }
    }

    pub(super) fn scaled_backward(&self) -> Backward {
        let scale = self.scaled_forward().scale.unwrap_or_default();
        let mut beta = vec![vec![1.0; self.states()]; self.frames()];
        for t in (1..self.frames()).rev() {
            let unscaled = self.backward_step(t, &beta[t]);
            beta[t - 1] = self.each(|i| unscaled[i] / divisor(scale[t]));
        }
        let divided_out: f64 = scale[1..].iter().map(|c| c.ln()).sum();
        Backward { log_likelihood: self.backward_end(&beta).ln() + divided_out, beta }
    }
}

/// An impossible frame has cₜ = 0, and is left unscaled.
fn divisor(c: f64) -> f64 {
    if c > 0.0 { c } else { 1.0 }
}
