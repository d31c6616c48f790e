//! The M-step that every vector of probabilities shares.

use crate::Parameter;

/// Sets `probabilities` in proportion to `counts` plus the prior's pseudo-counts, none below zero. With
/// nothing to go by, they stay as they are.
pub(crate) fn maximize_simplex(
    probabilities: &mut [f64],
    counts: impl Iterator<Item = f64> + Clone,
    pseudo_counts: Option<&[f64]>,
) {
    let weights =
        counts.enumerate().map(|(i, count)| (count + pseudo_counts.map_or(0.0, |prior| prior[i])).max(0.0));
    let total: f64 = weights.clone().sum();
    if total > 0.0 {
        probabilities.iter_mut().zip(weights).for_each(|(probability, weight)| *probability = weight / total);
    }
}

/// Σ (α - 1) ln p under a Dirichlet prior, leaving out the probabilities that are zero.
pub(crate) fn dirichlet_log_prior(parameter: &Parameter) -> f64 {
    let terms = parameter.prior().into_iter().flat_map(|prior| prior.total.iter().zip(parameter.values()));
    terms
        .filter(|&(_, &probability)| probability > 0.0)
        .map(|(count, probability)| count * probability.ln())
        .sum()
}
