//! A model's free parameters as one vector, in which any point near by is a valid model.
//!
//! Probabilities and rates become square roots, so that one which is fading to zero approaches a fixed point
//! like any other. Positive values become logarithms, and covariances Cholesky factors without units.

use std::f64::consts::{FRAC_PI_2, TAU};

use nalgebra::DMatrix;

use crate::transition::Rule;
use crate::{Domain, Model, Parameter};

/// One move multiplies or divides the root of a probability by at most this, so none becomes or leaves zero.
const ROOT_REACH: f64 = 10.0;
/// The most that one move adds to a logarithm, or takes from it.
const LOG_REACH: f64 = 2.0;

/// One coordinate for each value of each parameter that is not fixed. Angles are taken within half a turn of
/// those in `near`, if that is not empty.
pub(in crate::fit) fn read(model: &Model, near: &[f64]) -> Vec<f64> {
    let mut point = Vec::with_capacity(near.len());
    for parameter in model.parameters().filter(|parameter| !parameter.fixed) {
        let (values, first) = (parameter.values().iter(), point.len());
        match parameter.domain() {
            Domain::Real => point.extend(values),
            Domain::Angle => point.extend(values.enumerate().map(|(i, angle)| {
                near.get(first + i).map_or(*angle, |near| near + libm::remainder(angle - near, TAU))
            })),
            Domain::Positive => point.extend(values.map(|value| value.ln())),
            Domain::NonNegative | Domain::Simplex => point.extend(values.map(|value| value.sqrt())),
            Domain::Probability => point.extend(values.map(|value| value.sqrt().asin())),
            Domain::Covariance => {
                let size = last_axis(parameter);
                parameter
                    .values()
                    .chunks_exact(size * size)
                    .for_each(|matrix| factor(matrix, size, &mut point));
            }
        }
    }
    point
}

/// Moves a model that is at `from` to `to`, or as far as is safe. Values whose coordinates stay keep every bit.
pub(in crate::fit) fn write(model: &mut Model, from: &[f64], to: &[f64]) {
    let root = |from: f64, to: f64| to.max(from / ROOT_REACH).min(from * ROOT_REACH);
    let mut end = 0;
    for parameter in model.parameters_mut().filter(|parameter| !parameter.fixed) {
        let part = end..end + parameter.values().len();
        end = part.end;
        let (from, to, size) = (&from[part.clone()], &to[part], last_axis(parameter));
        let (domain, floor) = (parameter.domain(), parameter.floor.clone());
        let values = parameter.values_mut();
        if domain == Domain::Covariance {
            let matrices = from.chunks_exact(size * size).zip(to.chunks_exact(size * size));
            for (out, (from, to)) in values.chunks_exact_mut(size * size).zip(matrices) {
                multiply(from, to, &floor, out);
            }
            continue;
        }
        let moved = values.iter_mut().zip(from.iter().zip(to)).enumerate();
        for (i, (value, (&from, &to))) in moved.filter(|(_, (_, (from, to)))| from != to) {
            let least = floor.get(i % floor.len().max(1)).map_or(f64::MIN, |floor| floor.min(*value));
            *value = least.max(match domain {
                Domain::Angle => libm::remainder(to, TAU),
                Domain::Positive => logarithm(from, to).exp().clamp(f64::MIN_POSITIVE, f64::MAX),
                Domain::NonNegative | Domain::Simplex => root(from, to).powi(2),
                Domain::Probability if from < FRAC_PI_2 / 2.0 => root(from, to).min(1.5).sin().powi(2),
                Domain::Probability => root(FRAC_PI_2 - from, FRAC_PI_2 - to).min(1.5).cos().powi(2),
                Domain::Real | Domain::Covariance => to,
            });
        }
    }
    normalize(model);
    for emission in &mut model.emissions {
        emission.family().clone().keep_to_resolution(emission.parameters_mut());
    }
}

/// Scales every distribution that is not fixed to sum to one.
pub(in crate::fit) fn normalize(model: &mut Model) {
    let scale = |row: &mut [f64]| {
        let sum: f64 = row.iter().sum();
        row.iter_mut().for_each(|value| *value /= sum);
    };
    for parameter in model.parameters_mut().filter(|p| !p.fixed && p.domain() == Domain::Simplex) {
        let size = last_axis(parameter);
        parameter.values_mut().chunks_exact_mut(size).for_each(scale);
    }
    let moves = model.transitions.moves().clone();
    if moves.is_listed()
        && matches!(model.transitions.rule(), Rule::Constant(transmat) if !transmat.fixed)
        && let Some(transmat) = model.transitions.parameter_mut()
    {
        (0..moves.states()).for_each(|origin| scale(&mut transmat.values_mut()[moves.out_of(origin)]));
    }
}

pub(in crate::fit) fn last_axis(parameter: &Parameter) -> usize {
    parameter.shape().last().copied().unwrap_or(1)
}

fn logarithm(from: f64, to: f64) -> f64 {
    to.max(from - LOG_REACH).min(from + LOG_REACH)
}

/// Appends the Cholesky factor L, with ln Lᵢᵢ² on the diagonal and Lᵢⱼ / Lᵢᵢ below it.
fn factor(matrix: &[f64], size: usize, out: &mut Vec<f64>) {
    let lower = DMatrix::from_row_slice(size, size, matrix).cholesky().map(|factor| factor.unpack());
    let lower = lower.unwrap_or_else(|| DMatrix::identity(size, size));
    for i in 0..size {
        let pivot = lower[(i, i)];
        out.extend((0..size).map(|j| if i == j { 2.0 * pivot.ln() } else { lower[(i, j)] / pivot }));
    }
}

/// The inverse of [`factor`].
fn multiply(from: &[f64], to: &[f64], floor: &[f64], out: &mut [f64]) {
    let size = to.len().isqrt();
    let pivot = |i: usize| {
        let (from, to) = (from[i * size + i], to[i * size + i]);
        logarithm(from, to).exp().max(floor.get(i).map_or(0.0, |floor| floor.min(from.exp()))).sqrt()
    };
    let pivots: Vec<_> = (0..size).map(pivot).collect();
    let lower = DMatrix::from_fn(size, size, |i, j| pivots[i] * if i == j { 1.0 } else { to[i * size + j] });
    if from != to {
        out.copy_from_slice((&lower * lower.transpose()).as_slice());
    }
}
