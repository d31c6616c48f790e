//! Dirichlet distributions, one for each row of concentrations.

use special::Gamma;

use crate::Result;
use crate::error::require;

/// The least weight of an outcome. Under a small concentration exp E[ln p] underflows, but is never zero.
pub(super) const LEAST: f64 = 1e-300;

/// E[p], row after row.
pub(super) fn means<'a>(rows: impl IntoIterator<Item = &'a [f64]>) -> Vec<f64> {
    let shares = rows.into_iter().flat_map(|row| {
        let total: f64 = row.iter().sum();
        row.iter().map(move |concentration| concentration / total)
    });
    shares.collect()
}

/// E[ln p].
pub(super) fn expected_logs(row: &[f64]) -> impl Iterator<Item = f64> {
    let total = row.iter().sum::<f64>().digamma();
    row.iter().map(move |concentration| (concentration.digamma() - total).min(0.0))
}

/// Writes exp E[ln p], scaled to sum to one, and returns the logarithm of the sum that it had.
pub(super) fn factorize(row: &[f64], out: &mut [f64]) -> f64 {
    out.iter_mut().zip(expected_logs(row)).for_each(|(out, log)| *out = log.exp().max(LEAST));
    let total: f64 = out.iter().sum();
    out.iter_mut().for_each(|weight| *weight /= total);
    total.ln()
}

/// The Kullback-Leibler divergence of the posteriors from the priors.
pub(super) fn divergence<'a>(
    posteriors: impl IntoIterator<Item = &'a [f64]>,
    priors: impl IntoIterator<Item = &'a [f64]>,
) -> f64 {
    let one = |(posterior, prior): (&[f64], &[f64])| {
        let terms = posterior.iter().zip(prior).zip(expected_logs(posterior));
        let terms = terms.map(|((&a, &b), log)| libm::lgamma(b) - libm::lgamma(a) + (a - b) * log);
        libm::lgamma(posterior.iter().sum()) - libm::lgamma(prior.iter().sum()) + terms.sum::<f64>()
    };
    posteriors.into_iter().zip(priors).map(one).sum()
}

/// What a variational step of your own needs from Dirichlet posteriors over `outcomes` outcomes each: the
/// weights exp E[ln p], and the Kullback-Leibler divergence from the priors.
pub fn dirichlet_terms(posteriors: &[f64], priors: &[f64], outcomes: usize) -> Result<(Vec<f64>, f64)> {
    let is_concentration = |value: &f64| value.is_finite() && *value > 0.0;
    require!(
        outcomes > 0 && posteriors.len() == priors.len() && priors.len().is_multiple_of(outcomes),
        "the prior and the posterior must have the same number of rows of {outcomes} concentrations"
    );
    require!(
        posteriors.iter().chain(priors).all(is_concentration),
        "concentrations must be finite and above zero"
    );
    let weights = posteriors.chunks(outcomes).flat_map(expected_logs).map(|log| log.exp().max(LEAST));
    Ok((weights.collect(), divergence(posteriors.chunks(outcomes), priors.chunks(outcomes))))
}
