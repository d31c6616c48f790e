//! The standard errors of functions of the parameters, by the delta method.

use std::f64::consts::TAU;

use nalgebra::DVector;

use super::surface::{REACH, stepped};
use super::{Curvature, standard_error};
use crate::joint::Joint;
use crate::{Error, Result, runtime};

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
    pub fn errors_of<M: Joint>(
        &self,
        model: &M,
        are_angles: &[bool],
        function: impl Fn(&M) -> Result<Vec<f64>> + Sync,
    ) -> Result<Vec<f64>> {
        let (values, directions) = (function(model)?, &self.directions);
        let loads = self.loads_of(model, are_angles, &function)?;
        let unknown = runtime::map(directions.flat.len(), |index| {
            self.half_change(model, &directions.first_step(directions.flat[index], 1), are_angles, &function)
        })?;
        let error = |(at, value): (usize, &f64)| {
            if unknown.iter().any(|changes| changes[at].abs() > NOTICEABLE * value.abs()) {
                return f64::NAN;
            }
            standard_error(loads.iter().map(|loads| loads[at]), &self.curvatures)
        };
        Ok(values.iter().enumerate().map(error).collect())
    }

    /// For each axis, the derivative of each of the function's values along it.
    pub(super) fn loads_of<M: Joint>(
        &self,
        model: &M,
        are_angles: &[bool],
        function: &(impl Fn(&M) -> Result<Vec<f64>> + Sync),
    ) -> Result<Vec<Vec<f64>>> {
        runtime::map(self.curvatures.len(), |axis| {
            let axis = self.axes.column(axis);
            let reaches =
                axis.iter().zip(&self.directions.rooms).map(|(change, room)| REACH * room / change.abs());
            let length = reaches.fold(STEP, f64::min);
            let changes = self.half_change(model, &(axis * length), are_angles, function)?;
            Ok(changes.iter().map(|change| change / length).collect())
        })
    }

    /// Half of how much the function changes from one step behind to one step ahead.
    fn half_change<M: Joint>(
        &self,
        model: &M,
        step: &DVector<f64>,
        are_angles: &[bool],
        function: &impl Fn(&M) -> Result<Vec<f64>>,
    ) -> Result<Vec<f64>> {
        runtime::poll()?;
        let at = |sign: f64| match stepped(model, &self.directions.places, &(step * sign))
            .as_ref()
            .map(function)
        {
            Some(Err(Error::Interrupted)) => Err(Error::Interrupted),
            found => Ok(found.and_then(Result::ok).unwrap_or_else(|| vec![f64::NAN; are_angles.len()])),
        };
        let changes = at(1.0)?.into_iter().zip(at(-1.0)?).map(|(ahead, behind)| ahead - behind);
        let wrapped = |(change, &is_angle)| if is_angle { libm::remainder(change, TAU) } else { change };
        Ok(changes.zip(are_angles).map(wrapped).map(|change| change / 2.0).collect())
    }
}
