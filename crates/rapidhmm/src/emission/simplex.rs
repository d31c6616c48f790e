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

/// The M-step for an array of such vectors, given `counts` in the same shape.
pub(super) fn maximize_rows(parameter: &mut Parameter, counts: &[f64]) {
    if parameter.fixed {
        return;
    }
    let len = parameter.shape().last().copied().unwrap_or(1);
    let prior = parameter.prior().map(|prior| prior.total.clone());
    for (index, (row, counts)) in
        parameter.values_mut().chunks_exact_mut(len).zip(counts.chunks(len)).enumerate()
    {
        maximize_simplex(row, counts.iter().copied(), prior.as_ref().map(|prior| &prior[index * len..]));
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
