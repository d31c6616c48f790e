//! Numbers the states of a fit in a way that does not depend on the start that found them.

use crate::error::require;
use crate::{Axis, Domain, Model, Parameter, Result, Status, Support};

/// The most columns of an emission that break ties.
const KEY_COLUMNS: usize = 4;

/// Sorts the states of `fitted` by their expected values, at typical regressors from each emission's `inputs`,
/// unless something that the user gave in `original` tells them apart.
pub(super) fn sort_states(fitted: &mut Model, original: &Model, inputs: &[Vec<f64>]) -> Result<()> {
    if fitted.transitions.moves().is_listed() {
        return Ok(());
    }
    let mut keys = vec![Vec::new(); fitted.states()];
    for (emission, inputs) in fitted.emissions.iter().zip(inputs) {
        let (density, family, width) = (emission.density()?, emission.family(), emission.width());
        let stride = width * (family.lags() + 1) + family.covariates().len();
        let regressors: Vec<_> =
            (width..stride).map(|column| mean(inputs[column..].iter().step_by(stride))).collect();
        let first = emission.parameters().list().iter().find(|parameter| parameter.has_states());
        for (state, key) in keys.iter_mut().enumerate() {
            let means = (0..width.min(KEY_COLUMNS)).map(|column| density.mean(state, column, &regressors));
            key.extend(means.filter(|mean| !mean.is_nan()));
            key.extend(first.map(|first| values_of(first, emission.distribution_of(state))[0]));
        }
    }
    let order = ascending(&keys);
    let has_start_values =
        |parameter: &Parameter| parameter.given && parameter.permuted(&order) != *parameter;
    let (is_free, mut sorted) = (!original.parameters().any(has_start_values), fitted.clone());
    // Some kinds of chain can be renumbered only while their parameters are blank.
    if is_free && what_names_states(original, &order).is_none() && sorted.permute(&order).is_ok() {
        *fitted = sorted;
    }
    Ok(())
}

/// Fails unless the states of a fit of `model` can be sorted by the parameter `name`.
pub(super) fn check_order_by(model: &Model, name: &str, has_labels: bool) -> Result<()> {
    let parameter = model.parameter(name)?;
    require!(
        parameter.has_states() && !parameter.is_shared(),
        "order_by names {name}, which has no values of its own for each state"
    );
    // A swap and a rotation together generate every order.
    let (states, all) = (model.states(), 0..model.states());
    let swap: Vec<_> =
        all.clone().map(|state| if state < 2 { (1 - state).min(states - 1) } else { state }).collect();
    let rotation: Vec<_> = all.map(|state| (state + 1) % states).collect();
    let obstacle = has_labels.then_some("the labels".into());
    match obstacle.or_else(|| what_names_states(model, &swap)).or_else(|| what_names_states(model, &rotation))
    {
        Some(obstacle) => Err(crate::Error::Input(format!(
            "order_by cannot renumber states that are told apart by {obstacle}; leave it out, or permute the fit"
        ))),
        None => Ok(()),
    }
}

/// Sorts the states by their values of one parameter.
pub(super) fn sort_by(fitted: &mut Model, name: &str) -> Result<()> {
    let parameter = fitted.parameter(name)?;
    let keys: Vec<_> = (0..fitted.states()).map(|state| values_of(parameter, state).to_vec()).collect();
    fitted.permute(&ascending(&keys))
}

/// The part of the model's structure that would change under `order`, if any would. Start values do not count
/// as structure.
fn what_names_states(model: &Model, order: &[usize]) -> Option<String> {
    let mut permuted = model.clone();
    let reads_states = |emission: &crate::Emission| emission.family().support() == Support::LogLikelihood;
    let is_tied = |emission: &crate::Emission| emission.emission_of().is_some();
    if model.emissions.iter().any(|emission| is_tied(emission) || reads_states(emission)) {
        return Some("their emissions (emission_of)".into());
    } else if permuted.permute(order).is_err()
        || permuted.transitions.direct_moves() != model.transitions.direct_moves()
        || permuted.transitions.exact_states() != model.transitions.exact_states()
    {
        return Some("the transitions or their mask".into());
    } else if model.end.parameter().is_none() && permuted.end.weights() != model.end.weights() {
        return Some("end".into());
    }
    let structure = |parameter: &Parameter| {
        let is_kept =
            |&index: &usize| parameter.status(index) == Status::Held || parameter.is_ruled_out(index);
        let kept =
            (0..parameter.values().len()).filter(is_kept).map(|index| (index, parameter.values()[index]));
        (kept.collect::<Vec<_>>(), parameter.prior().cloned())
    };
    let mut pairs = model.named_parameters().zip(permuted.parameters());
    let differing = pairs.find(|((_, _, before), after)| structure(before) != structure(after));
    differing.map(|((name, _, _), _)| format!("the held values, the zeros or the prior of {name}"))
}

/// Sorts the components of each state's mixture by their first real parameter, unless start values, held values or
/// priors name them.
pub(super) fn sort_components(fitted: &mut Model, original: &Model) {
    let has_components =
        |parameter: &Parameter| matches!(parameter.axes(), [Axis::State(_), Axis::Component(_), ..]);
    for (emission, original) in fitted.parts.emissions.iter_mut().zip(&original.emissions) {
        let names_them = |one: &Parameter| one.given || one.is_constrained() || one.prior().is_some();
        let list = emission.parameters_mut().list_mut();
        let location = list.iter().find(|one| has_components(one) && one.domain() == Domain::Real);
        let Some(location) = location.filter(|_| !original.parameters().list().iter().any(names_them)) else {
            continue;
        };
        let (size, mut order) =
            (location.shape()[1], Vec::from_iter(0..location.shape()[0] * location.shape()[1]));
        let key = |component: usize| location.values()[component * location.state_len() / size];
        order.chunks_mut(size).for_each(|state| state.sort_by(|&a, &b| key(a).total_cmp(&key(b))));
        for parameter in list.iter_mut().filter(|parameter| has_components(parameter)) {
            let each = parameter.values().len() / order.len();
            let sources: Vec<_> =
                order.iter().flat_map(|component| component * each..(component + 1) * each).collect();
            *parameter = parameter.rearranged(&sources);
        }
    }
}

fn values_of(parameter: &Parameter, state: usize) -> &[f64] {
    &parameter.values()[state * parameter.state_len()..][..parameter.state_len()]
}

/// The places of the keys, smallest first. Later entries of a key break ties.
fn ascending(keys: &[Vec<f64>]) -> Vec<usize> {
    let compare =
        |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a.total_cmp(b)).find(|order| order.is_ne());
    let mut order = Vec::from_iter(0..keys.len());
    order.sort_by(|&a, &b| compare(&keys[a], &keys[b]).unwrap_or(a.cmp(&b)));
    order
}

fn mean<'a>(values: impl Iterator<Item = &'a f64> + Clone) -> f64 {
    let present = values.filter(|value| !value.is_nan());
    present.clone().sum::<f64>() / present.count().max(1) as f64
}
