//! The standard errors of functions of the parameters, by the delta method.

use std::f64::consts::TAU;

use nalgebra::DVector;

use super::surface::{REACH, stepped};
use super::{Curvature, standard_error};
use crate::{Error, Model, Result, runtime};

/// The step of a central difference, as a share of an axis, which is about one standard error long.
const STEP: f64 = 1e-3;
/// A relative change that is more than rounding.
const NOTICEABLE: f64 = 1e-9;

impl Curvature {
    /// The standard error of each value that `function` gives, of which some `are_angles`. It is NaN for one that
    /// depends on a parameter in which the likelihood has no peak. Values on a boundary are taken as known.
    ///
    /// The differences are taken along the principal axes, where the estimates are uncorrelated. So the variance is a sum
    /// of squares, and nothing cancels when an intercept and a slope move together.
    pub fn errors_of(
        &self,
        model: &Model,
        are_angles: &[bool],
        function: impl Fn(&Model) -> Result<Vec<f64>> + Sync,
    ) -> Result<Vec<f64>> {
        let (values, directions) = (function(model)?, &self.directions);
        let half_change = |step: &DVector<f64>| -> Result<Vec<f64>> {
            runtime::poll()?;
            let at = |sign: f64| match stepped(model, &directions.places, &(step * sign))
                .as_ref()
                .map(&function)
            {
                Some(Err(Error::Interrupted)) => Err(Error::Interrupted),
                found => Ok(found.and_then(Result::ok).unwrap_or_else(|| vec![f64::NAN; values.len()])),
            };
            let changes = at(1.0)?.into_iter().zip(at(-1.0)?).map(|(ahead, behind)| ahead - behind);
            let wrapped = |(change, &is_angle)| if is_angle { libm::remainder(change, TAU) } else { change };
            Ok(changes.zip(are_angles).map(wrapped).map(|change| change / 2.0).collect())
        };
        let loads = runtime::map(self.curvatures.len(), |axis| {
            let axis = self.axes.column(axis);
            let reaches =
                axis.iter().zip(&directions.rooms).map(|(change, room)| REACH * room / change.abs());
            let length = reaches.fold(STEP, f64::min);
            Ok(half_change(&(axis * length))?.iter().map(|change| change / length).collect::<Vec<_>>())
        })?;
        let unknown = runtime::map(directions.flat.len(), |index| {
            half_change(&directions.first_step(directions.flat[index], 1))
        })?;
        let error = |(at, value): (usize, &f64)| {
            if unknown.iter().any(|changes| changes[at].abs() > NOTICEABLE * value.abs()) {
                return f64::NAN;
            }
            standard_error(loads.iter().map(|loads| loads[at]), &self.curvatures)
        };
        Ok(values.iter().enumerate().map(error).collect())
    }
}
