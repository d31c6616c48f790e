//! The standard deviations of the random terms: their first guess, and estimates of exactly zero.

use std::collections::BTreeMap;

use super::ascent::objective;
use crate::fit::FitOptions;
use crate::fit::em::unless_invalid;
use crate::regression::Slot;
use crate::regression::laplace::{Blocks, Laplace, exact_gradient};
use crate::{Dataset, Model, Parameter, Result, Status};

/// The most rounds of the warm-up, and the gain that ends it.
const MOST_ROUNDS: usize = 10;
const ROUGH_GAIN: f64 = 1.0;
/// The least and the greatest factor by which one round changes a standard deviation.
const FACTORS: (f64, f64) = (0.3, 30.0);
/// A standard deviation is tried at zero if the data remove less than this share of its effects' variance. It is
/// left there if that costs less log-likelihood than `PRICE`.
const FAINT: f64 = 0.01;
const PRICE: f64 = 1e-4;

/// Sums over the effects of one free standard deviation, by the weights of their blocks.
#[derive(Default)]
pub(super) struct Tally {
    count: f64,
    /// Σ ẑ².
    squares: f64,
    /// With v the variance of z given the data: Σ (1 - v), the effective number of effects, and Σ (1 - v)².
    explained: f64,
    pub explained_squares: f64,
}

/// The tally of each free standard deviation that has data. Copies of a shared one go by the first state's.
pub(super) fn tallies(laplace: &Laplace) -> BTreeMap<Slot, Tally> {
    let (list, mut tallies) = (Vec::from_iter(laplace.model.parameters()), BTreeMap::<_, Tally>::new());
    for effect in laplace.predictions().filter(|one| !list[one.spread.parameter].is_held(one.spread.index)) {
        let Slot { parameter, index } = effect.spread;
        let index = if list[parameter].is_tied() { index % list[parameter].state_len() } else { index };
        let tally = tallies.entry(Slot { parameter, index }).or_default();
        tally.count += effect.weight;
        tally.squares += effect.weight * effect.mode.powi(2);
        tally.explained += effect.weight * (1.0 - effect.variance);
        tally.explained_squares += effect.weight * (1.0 - effect.variance).powi(2);
    }
    tallies
}

/// Changes one value, and its copies in the other states.
fn change(model: &mut Model, slot: Slot, change: impl Fn(&mut Parameter, usize)) {
    for parameter in model.parameters_mut().skip(slot.parameter).take(1) {
        parameter.copies(slot.index).for_each(|copy| change(parameter, copy));
    }
}

/// Brings a model near its maximum by rounds of two cheap updates: an M-step at the modes of the effects, and
/// σ² ← Σ û² / Σ (1 - v), which is that of MacKay and of Fellner and Schall. Neither needs to know the scale of the data.
pub(super) fn warmed_up<'a>(
    blocks: &'a Blocks<'a>,
    mut model: Model,
    options: &FitOptions,
) -> Result<Laplace<'a>> {
    guess(blocks, &mut model)?;
    roughly_fitted(Laplace::new(blocks, model)?, options)
}

/// The rounds of [`warmed_up`], from values that are no mere guess.
pub(super) fn roughly_fitted<'a>(mut laplace: Laplace<'a>, options: &FitOptions) -> Result<Laplace<'a>> {
    for _ in 0..options.n_iter.map_or(MOST_ROUNDS, |steps| steps.min(MOST_ROUNDS)) {
        let mut model = laplace.model.clone();
        model.take_m_step(&mut laplace.statistics.clone())?;
        for (slot, tally) in tallies(&laplace).into_iter().filter(|(_, tally)| tally.explained > 0.0) {
            let factor = (tally.squares / tally.explained).sqrt().clamp(FACTORS.0, FACTORS.1);
            change(&mut model, slot, |spread, index| spread.values_mut()[index] *= factor);
        }
        let before = objective(&laplace);
        let Some(next) = unless_invalid(laplace.moved_to(model))?.filter(|next| objective(next) > before)
        else {
            break;
        };
        laplace = next;
        if objective(&laplace) < before + ROUGH_GAIN {
            break;
        }
    }
    Ok(laplace)
}

/// Gives each free standard deviation that has no value of its own the size of its effects. If those are all zero, it
/// gets the reciprocal of the size of their scores, which should be at most the standard error of one effect.
fn guess(blocks: &Blocks, model: &mut Model) -> Result<()> {
    let (statistics, before) = (model.expect(blocks.data)?, model.clone());
    let gradient = exact_gradient(model, &statistics)?;
    let (mut list, mut scores) = (Vec::from_iter(model.parameters_mut()), &gradient[..]);
    let size =
        |values: &[f64]| (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt();
    let weights = blocks.weights();
    let weight = weights.iter().sum::<f64>() / weights.len() as f64;
    for place in 0..list.len() {
        let scores = scores.split_off(..list[place].values().len()).unwrap_or_default();
        let [.., spread, effects] = &mut list[..=place] else { continue };
        let Some(levels) = effects.random_term().map(|term| term.levels) else { continue };
        let original = spread.clone();
        for (unit, (effects, scores)) in
            effects.values().chunks(levels).zip(scores.chunks(levels)).enumerate()
        {
            let is_own = original.given && original.status(unit) == Status::Free;
            if !(is_own || original.is_held(unit)) {
                let cost = |size: f64| {
                    let mut shifted = before.clone();
                    for own in shifted.parameters_mut().skip(place).take(1) {
                        own.values_mut()[unit * levels..][..levels].fill(size);
                    }
                    let score =
                        unless_invalid(blocks.data.log_likelihood(&shifted))?.unwrap_or(f64::NEG_INFINITY);
                    Ok((statistics.log_likelihood - score) / (weight * levels as f64))
                };
                spread.values_mut()[unit] = match size(effects) {
                    size if size.is_normal() => size,
                    _ => affordable(
                        Some(weight / size(scores)).filter(|size| size.is_normal()).unwrap_or(1.0),
                        cost,
                    )?,
                };
                spread.set_status(unit, Status::Free);
            }
        }
        spread.conform_to(&original);
    }
    Ok(())
}

/// Shrinks an effect until its `cost` in one level's log-likelihood is that of a standard error or two. Levels that agree
/// better than chance would have them, as centred values do, have scores that say nothing of the scale.
fn affordable(mut size: f64, cost: impl Fn(f64) -> Result<f64>) -> Result<f64> {
    while let cost = cost(size)?
        && cost > 2.0
        && size.is_normal()
    {
        size /= (2.0 * cost).sqrt().min(1e6);
    }
    Ok(size)
}

/// Puts at exactly zero each standard deviation that is on its way there.
pub(super) fn with_zeros(mut laplace: Laplace) -> Result<Laplace> {
    for (slot, _) in
        tallies(&laplace).into_iter().filter(|(_, tally)| tally.explained.abs() < FAINT * tally.count)
    {
        let mut model = laplace.model.clone();
        change(&mut model, slot, |spread, index| {
            spread.values_mut()[index] = 0.0;
            spread.set_status(index, Status::AtBound);
        });
        let least = objective(&laplace) - PRICE;
        laplace = unless_invalid(laplace.moved_to(model))?
            .filter(|next| objective(next) > least)
            .unwrap_or(laplace);
    }
    Ok(laplace)
}
