//! Numbers the states of a fit in a way that does not depend on the start that found them.

use crate::fit::em::coordinates::last_axis;
use crate::fit::init::is_mixture;
use crate::{Domain, Model, Parameter, Result, Support};

/// The most columns of an emission that break ties.
const KEY_COLUMNS: usize = 4;

/// Sorts the states of `fitted` by their expected values, at typical regressors from each emission's `inputs`,
/// unless something that the user gave in `original` tells them apart.
pub(super) fn sort_states(fitted: &mut Model, original: &Model, inputs: &[Vec<f64>]) -> Result<()> {
    let reads_states = |support| support == Support::LogLikelihood;
    if fitted.transitions.moves().is_listed()
        || fitted.transitions.parameter().is_none()
        || fitted.emissions.iter().any(|emission| reads_states(emission.family().support()))
    {
        return Ok(());
    }
    let mut keys = vec![Vec::new(); fitted.states()];
    for (emission, inputs) in fitted.emissions.iter().zip(inputs) {
        let (density, family, width) = (emission.density()?, emission.family(), emission.width());
        let stride = width * (family.lags() + 1) + family.covariates().len();
        let regressors: Vec<_> =
            (width..stride).map(|column| mean(inputs[column..].iter().step_by(stride))).collect();
        for (state, key) in keys.iter_mut().enumerate() {
            key.extend((0..width.min(KEY_COLUMNS)).map(|column| density.mean(state, column, &regressors)));
        }
    }
    let mut order = Vec::from_iter(0..keys.len());
    let compare =
        |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a.total_cmp(b)).find(|order| order.is_ne());
    order.sort_by(|&a, &b| compare(&keys[a], &keys[b]).unwrap_or(a.cmp(&b)));

    let names_states = |parameter: &Parameter| {
        let priors = parameter.prior().into_iter().flat_map(|prior| [&prior.total[..], &prior.weight[..]]);
        let mut arrays = priors.chain(parameter.given.then(|| parameter.values()));
        arrays.any(|values| reordered(parameter, values, &order) != values)
    };
    if !original.parameters().any(names_states) {
        for parameter in fitted.parameters_mut() {
            let values = reordered(parameter, parameter.values(), &order);
            parameter.values_mut().copy_from_slice(&values);
        }
    }
    Ok(())
}

/// Sorts the components of each state's mixture by their first mean, unless start values or priors name them.
pub(super) fn sort_components(fitted: &mut Model, original: &Model) {
    for (emission, original) in
        fitted.emissions.iter_mut().zip(&original.emissions).filter(|(_, e)| is_mixture(e))
    {
        let parameters = emission.parameters_mut();
        let is_named = original.parameters().list().iter().any(|p| p.given || p.prior().is_some());
        let (false, Ok(weights), Ok(mean)) = (is_named, parameters.get("weights"), parameters.get("mean"))
        else {
            continue;
        };
        let (mut order, size) = (Vec::from_iter(0..weights.values().len()), last_axis(weights));
        let key = |component: usize| mean.values()[component * last_axis(mean)];
        order.chunks_mut(size).for_each(|state| state.sort_by(|&a, &b| key(a).total_cmp(&key(b))));
        // A tied covariance has no axis of components.
        let is_tied = |p: &Parameter| p.domain() == Domain::Covariance && p.shape().len() == 3;
        for parameter in parameters.list_mut().iter_mut().filter(|parameter| !is_tied(parameter)) {
            let values = reordered(parameter, parameter.values(), &order);
            parameter.values_mut().copy_from_slice(&values);
        }
    }
}

fn mean<'a>(values: impl Iterator<Item = &'a f64> + Clone) -> f64 {
    let present = values.filter(|value| !value.is_nan());
    present.clone().sum::<f64>() / present.count().max(1) as f64
}

/// An array shaped like `parameter`, with old state `order[k]` as state k.
fn reordered(parameter: &Parameter, values: &[f64], order: &[usize]) -> Vec<f64> {
    let permuted = |values: &[f64]| -> Vec<f64> {
        let each = values.len() / order.len();
        order.iter().flat_map(|state| &values[state * each..][..each]).copied().collect()
    };
    match parameter.name() {
        _ if parameter.is_shared() => values.to_vec(),
        "transmat" | "transition_coefficients" => {
            permuted(values).chunks(values.len() / order.len()).flat_map(permuted).collect()
        }
        _ => permuted(values),
    }
}
