//! BFGS on the marginal likelihood, in the unconstrained coordinates.
//!
//! EM would crawl here: given the effects, the data fix an intercept far more tightly than they really do. BFGS begins
//! from a [measured curvature](super::curvature) instead, and needs about ten steps.

use nalgebra::{DMatrix, DVector};

use super::curvature::inverse_information;
use crate::fit::em::{Trace, step_towards, unless_invalid};
use crate::fit::{FitOptions, FitReport};
use crate::parameter::{Coordinates, central_differences, update_inverse_curvature};
use crate::regression::laplace::Laplace;
use crate::{Model, Result};

/// The most steps, unless `n_iter` says otherwise, and the most times that one is halved.
const MOST_STEPS: usize = 500;
const MOST_HALVINGS: usize = 12;
/// A run ends once a full step promises less than this. If no step leads uphill, it has still converged when less than
/// `NEARLY` was promised, since the approximation jumps a little wherever a block changes modes.
const CONVERGED: f64 = 1e-6;
const NEARLY: f64 = 1e-2;
/// The curvature is measured anew after this many steps, and after one that was halved more than once.
const STEPS_BETWEEN_MEASURES: usize = 20;
/// A run is given up once it is behind an earlier one by this many times what a step promises, and one more.
const HOPELESS: f64 = 100.0;

/// A finished run from one start.
pub(super) struct Ascent<'a> {
    pub laplace: Laplace<'a>,
    pub has_converged: bool,
    /// How many starts of a search led to it.
    pub starts: usize,
    pub trace: Trace,
    pub flaws: usize,
}

/// What a fit raises.
pub(super) fn objective(laplace: &Laplace) -> f64 {
    laplace.log_likelihood + laplace.model.log_prior()
}

/// The gradient of the objective in the coordinates at `point`, given that of the log-likelihood in the model's values.
pub(super) fn pulled_back(
    model: &Model,
    coordinates: &Coordinates,
    point: &DVector<f64>,
    slopes: &[f64],
) -> DVector<f64> {
    let mut moved = model.clone();
    let prior = central_differences(point, |point| {
        coordinates.write(moved.parameters_mut(), point.as_slice());
        moved.log_prior()
    });
    prior + DVector::from(coordinates.pull_back(model.parameters(), point.as_slice(), slopes))
}

impl<'a> Ascent<'a> {
    /// Climbs from `laplace`, unless it turns out that it cannot reach the objective of a `rival`.
    pub fn run(mut laplace: Laplace<'a>, options: &FitOptions, rival: Option<f64>) -> Result<Self> {
        let (coordinates, frames) = (Coordinates::of(laplace.model.parameters()), laplace.data().frames());
        let locate = |laplace: &Laplace, near: &[f64]| -> Result<_> {
            let point = DVector::from(coordinates.read(laplace.model.parameters(), near));
            Ok((pulled_back(&laplace.model, &coordinates, &point, &laplace.gradient()?), point))
        };
        let (mut gradient, mut point) = locate(&laplace, &[])?;
        let (mut trace, mut has_converged) = (Trace::new(options, frames), false);
        let (mut inverse, mut age) = (DMatrix::zeros(0, 0), STEPS_BETWEEN_MEASURES);
        while !has_converged && trace.steps() < options.n_iter.unwrap_or(MOST_STEPS) {
            if age >= STEPS_BETWEEN_MEASURES {
                (inverse, age) = (inverse_information(&laplace, &coordinates, &point, &gradient)?, 0);
            }
            let (step, before) = (&inverse * &gradient, objective(&laplace));
            let promise = gradient.dot(&step) / 2.0;
            if age > 1 && rival.is_some_and(|rival| before + HOPELESS * promise + 1.0 < rival) {
                break;
            }
            let found =
                if promise < CONVERGED { None } else { uphill(&laplace, &coordinates, &point, step)? };
            if found.is_none() && age > 0 && promise >= CONVERGED {
                age = STEPS_BETWEEN_MEASURES;
                continue;
            }
            trace.push(laplace.log_likelihood, before);
            let Some((next, halvings)) = found else {
                has_converged = promise < NEARLY;
                break;
            };
            let (next_gradient, next_point) = locate(&next, point.as_slice())?;
            update_inverse_curvature(&mut inverse, &(&next_point - &point), &(&gradient - &next_gradient));
            has_converged = options.tol.is_some_and(|tol| objective(&next) - before < tol);
            (laplace, gradient, point) = (next, next_gradient, next_point);
            age = if halvings > 1 { STEPS_BETWEEN_MEASURES } else { age + 1 };
        }
        let flaws = laplace.model.flaws(&mut laplace.statistics.clone(), frames);
        Ok(Self { laplace, has_converged, starts: 1, trace, flaws })
    }

    pub fn objective(&self) -> f64 {
        objective(&self.laplace)
    }

    pub fn is_degenerate(&self) -> bool {
        self.flaws > 0
    }

    /// The report on the winner of a fit, whose steps the caller is now told of.
    pub fn into_report(self, log_likelihood: f64, starts: usize, options: &FitOptions) -> FitReport {
        self.trace.tell(options, 0);
        FitReport {
            converged: self.has_converged,
            ..self.trace.into_report(log_likelihood, starts, self.flaws > 0)
        }
    }
}

/// The first of a step and its halves that raises the objective, with the number of halvings.
fn uphill<'a>(
    laplace: &Laplace<'a>,
    coordinates: &Coordinates,
    point: &DVector<f64>,
    mut step: DVector<f64>,
) -> Result<Option<(Laplace<'a>, usize)>> {
    for halvings in 0..=MOST_HALVINGS {
        let mut model = laplace.model.clone();
        step_towards(&mut model, coordinates, point.as_slice(), (point + &step).as_slice());
        match unless_invalid(laplace.moved_to(model))? {
            Some(next) if objective(&next) > objective(laplace) => return Ok(Some((next, halvings))),
            _ => step /= 2.0,
        }
    }
    Ok(None)
}
