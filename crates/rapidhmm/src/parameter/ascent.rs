//! The default M-step: BFGS on the unconstrained coordinates, for an objective that has no closed-form maximum.

use nalgebra::{DMatrix, DVector};

use super::{Coordinates, Parameter};

/// The most steps, and the most times that one is halved.
const MOST_STEPS: usize = 200;
const MOST_HALVINGS: usize = 60;
/// A gain of this share of the objective is rounding.
const SMALL_GAIN: f64 = 1e-14;

/// Moves the free values of `parameters` to a maximum of `objective`, and never to where it is lower or not finite.
pub(crate) fn ascend(parameters: &mut [Parameter], mut objective: impl FnMut(&[Parameter]) -> f64) {
    let (coordinates, mut trial) = (Coordinates::of(&*parameters), parameters.to_vec());
    let mut evaluate = |point: &DVector<f64>| {
        coordinates.write(&mut trial, point.as_slice());
        objective(&trial)
    };
    let start = DVector::from(coordinates.read(&*parameters, &[]));
    let (mut point, mut value) = (start.clone(), evaluate(&start));
    let mut gradient = central_differences(&point, &mut evaluate);
    // The first step has a length of one half, since the curvature is not known yet.
    let mut inverse_curvature = DMatrix::identity(point.len(), point.len()) * (0.5 / gradient.norm());
    for _ in 0..MOST_STEPS {
        let direction = &inverse_curvature * &gradient;
        let steps = std::iter::successors(Some(direction), |step| Some(step / 2.0)).take(MOST_HALVINGS);
        let mut trials = steps.map(|step| (evaluate(&(&point + &step)), step));
        let Some((higher, step)) = trials.find(|(trial, _)| trial.is_finite() && *trial > value) else {
            break;
        };
        point += &step;
        if higher - std::mem::replace(&mut value, higher) <= SMALL_GAIN * higher.abs() {
            break;
        }
        let next = central_differences(&point, &mut evaluate);
        let change = std::mem::replace(&mut gradient, next) - &gradient;
        update_inverse_curvature(&mut inverse_curvature, &step, &change);
    }
    if point != start {
        coordinates.write(parameters, point.as_slice());
    }
}

/// The BFGS update, given a step and the fall of the gradient over it. Where the surface curves upwards, later steps
/// are made twice as long.
pub(crate) fn update_inverse_curvature(inverse: &mut DMatrix<f64>, step: &DVector<f64>, fall: &DVector<f64>) {
    let curvature = fall.dot(step);
    if curvature > 0.0 {
        let image = &*inverse * fall;
        *inverse += step * step.transpose() * ((curvature + fall.dot(&image)) / curvature.powi(2));
        *inverse -= (&image * step.transpose() + step * image.transpose()) / curvature;
    } else {
        *inverse *= 2.0;
    }
}

/// The gradient of `function`, taken as zero in any direction where it is not finite.
pub(crate) fn central_differences(
    point: &DVector<f64>,
    mut function: impl FnMut(&DVector<f64>) -> f64,
) -> DVector<f64> {
    let mut moved = point.clone();
    DVector::from_fn(point.len(), |place, _| {
        let step = 1e-6 * point[place].abs().max(1e-2);
        let [ahead, behind] = [step, -step].map(|step| {
            moved[place] = point[place] + step;
            function(&moved)
        });
        moved[place] = point[place];
        Some((ahead - behind) / (2.0 * step)).filter(|slope| slope.is_finite()).unwrap_or(0.0)
    })
}
