//! The M-step that every distribution over outcomes shares.

use std::borrow::Cow;

use super::{Domain, Parameter, Status};

impl Parameter {
    /// The M-step of a simplex, given the expected count of each outcome. It honours the prior, and values
    /// that are held or shared. A distribution that has nothing to go by stays as it is.
    pub fn set_from_counts(&mut self, counts: &[f64]) {
        self.set_in_proportion(&self.with_prior(counts, true));
    }

    /// The counts plus the Dirichlet prior's α - 1, with negative results set to zero. If there is a prior and
    /// `revives` is false, an outcome whose probability is now zero gets a count of zero, so the prior cannot make it
    /// possible.
    pub(crate) fn with_prior<'a>(&self, counts: &'a [f64], revives: bool) -> Cow<'a, [f64]> {
        let Some(prior) = &self.prior else { return counts.into() };
        let terms = counts.iter().zip(&prior.total).zip(&self.values);
        let count = |((count, extra), &now): ((&f64, &f64), &f64)| {
            if revives || now > 0.0 { (count + extra).max(0.0) } else { 0.0 }
        };
        terms.map(count).collect()
    }

    /// Shares out what the held values leave of each distribution, in proportion to `weights`.
    pub(crate) fn set_in_proportion(&mut self, weights: &[f64]) {
        if self.fixed {
            return;
        }
        let mut weights = Cow::from(&weights[..self.values.len()]);
        if self.is_tied {
            self.pool(weights.to_mut());
        }
        let rows = self.blocks().len();
        for row in 0..rows {
            let row = self.block(row);
            let statuses = &self.statuses;
            let is_held = |index: &usize| statuses.get(*index) == Some(&Status::Held);
            let held: f64 = row.clone().filter(is_held).map(|index| self.values[index]).sum();
            let free = row.filter(|index| !is_held(index));
            let total: f64 = free.clone().map(|index| weights[index].max(0.0)).sum();
            for index in free.filter(|_| total > 0.0) {
                self.values[index] = weights[index].max(0.0) / total * (1.0 - held).max(0.0);
            }
        }
    }

    /// Scales the probabilities that are not held, so that each distribution sums to one.
    pub(crate) fn normalize(&mut self) {
        if self.domain == Domain::Simplex {
            let is_tied = std::mem::take(&mut self.is_tied);
            self.set_in_proportion(&self.values.clone());
            self.is_tied = is_tied;
        }
    }

    /// Σ (α - 1) ln p under a Dirichlet prior, leaving out the probabilities that are zero.
    pub fn dirichlet_log_prior(&self) -> f64 {
        let terms = self.prior.iter().flat_map(|prior| prior.total.iter().zip(&self.values));
        terms.filter(|(_, probability)| **probability > 0.0).map(|(count, p)| count * p.ln()).sum()
    }

    /// Whether a Dirichlet prior is below one. Its density then has no upper bound, and the M-step, which sets
    /// rare outcomes to zero, maximises no objective.
    pub(crate) fn has_sparse_prior(&self) -> bool {
        let is_sparse = self.prior.iter().flat_map(|prior| &prior.total).any(|&extra| extra < 0.0);
        is_sparse && self.domain == Domain::Simplex && !self.fixed
    }
}
