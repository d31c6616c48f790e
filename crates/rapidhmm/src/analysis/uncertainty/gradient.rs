//! The exact gradient of the log-likelihood, which equals that of Q at the parameters of the E-step.

use crate::transition::{Rule, stationary_gradient};
use crate::{Model, Result, Start, Statistics};

/// The start probabilities, free or not, and then the values of every other parameter.
pub(super) fn values(model: &Model) -> Result<Vec<f64>> {
    let mut values =
        if let Start::Stationary = model.start { model.stationary_distribution()? } else { Vec::new() };
    values.extend(model.parameters().flat_map(|parameter| parameter.values()));
    Ok(values)
}

/// The gradient in each of the [`values`], taken as free; none if a family does not give its own.
pub(super) fn gradient(model: &Model, statistics: &Statistics) -> Result<Option<Vec<f64>>> {
    let ratios = |counts: &[f64], probabilities: &[f64]| -> Vec<f64> {
        counts
            .iter()
            .zip(probabilities)
            .map(|(&count, p)| if count > 0.0 { count / p } else { 0.0 })
            .collect()
    };
    let moves = model.transitions.moves();
    let mut gradient = match &model.start {
        Start::Free(startprob) => ratios(&statistics.start, startprob.values()),
        Start::Stationary => vec![0.0; model.states()],
    };
    match model.transitions.rule() {
        Rule::Constant(transmat) => {
            let mut slopes = ratios(&statistics.moves, transmat.values());
            if let Start::Stationary = model.start {
                let through_start = stationary_gradient(moves, transmat.values(), &statistics.start)?;
                slopes.iter_mut().zip(through_start).for_each(|(slope, term)| *slope += term);
            }
            gradient.extend(slopes);
        }
        Rule::Logit(logit) => gradient.extend(logit.gradient(moves, &statistics.covariates)),
        Rule::FromData => {}
    }
    for (emission, sums) in model.emissions.iter().zip(&statistics.emissions) {
        let list = emission.parameters().list();
        match emission.family().gradient(emission.parameters(), sums) {
            Some(slopes) => gradient.extend(slopes),
            None if list.iter().all(|parameter| parameter.fixed) => {
                gradient.extend(list.iter().flat_map(|parameter| parameter.values()).map(|_| 0.0));
            }
            None => return Ok(None),
        }
    }
    Ok(Some(gradient))
}
