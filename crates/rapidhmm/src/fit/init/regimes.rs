//! Whether data show regimes apart from their isolated values.
//!
//! A state that rests on one value gains far more likelihood than ordinary regimes do. If that value falls at random
//! times, as a zero return or a detection limit may, such a state would take the place of the regimes.

use std::collections::HashMap;

use crate::regression::typical;
use crate::{Emission, Support};

/// Consecutive rows must agree by this many standard errors more than chance would have them, and by at least this
/// value of Cohen's κ.
const STANDARD_ERRORS: f64 = 4.0;
const LEAST_KAPPA: f64 = 0.03;

/// Whether the level or the spread of some column of an emission's `inputs` depends on that in the row before.
pub(super) fn shows_regimes(emission: &Emission, inputs: &[f64]) -> bool {
    (0..emission.width()).any(|column| {
        let resolution = emission.parameters().resolutions().get(column);
        let is_ordinary =
            |value: &f64| !value.is_nan() && !resolution.is_some_and(|own| own.is_at_isolated_value(*value));
        let values: Vec<_> =
            inputs.iter().skip(column).step_by(emission.input_width()).copied().filter(is_ordinary).collect();
        if matches!(emission.family().support(), Support::Symbol(_) | Support::Binary) {
            return is_dependent(values.iter().map(|&symbol| symbol as usize));
        }
        let Some(middle) = median(&values) else { return false };
        let deviations: Vec<_> = values.iter().map(|value| (value - middle).abs()).collect();
        let halves = |values: &[f64], middle: f64| {
            is_dependent(values.iter().map(|&value| usize::from(value > middle)))
        };
        halves(&values, middle) || median(&deviations).is_some_and(|middle| halves(&deviations, middle))
    })
}

fn median(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| typical(values.iter().copied()))
}

/// Whether consecutive classes are equal more often, or less often, than independent ones would be.
fn is_dependent(classes: impl Iterator<Item = usize> + Clone) -> bool {
    let mut counts = HashMap::<usize, usize>::new();
    classes.clone().for_each(|class| *counts.entry(class).or_default() += 1);
    let rows = classes.clone().count() as f64;
    let by_chance = counts.values().map(|count| count * count).sum::<usize>() as f64 / (rows * rows);
    let equal = classes.clone().zip(classes.skip(1)).filter(|(before, after)| before == after).count();
    let kappa = (equal as f64 / (rows - 1.0) - by_chance) / (1.0 - by_chance);
    counts.len() > 1 && kappa.abs() > LEAST_KAPPA.max(STANDARD_ERRORS / rows.sqrt())
}
