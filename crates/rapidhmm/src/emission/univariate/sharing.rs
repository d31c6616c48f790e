//! The M-step of a value that all states share, for any univariate family.
//!
//! Alone, state k would move the value by dₖ, and the slope of its Q is gₖ. So gₖ / dₖ measures its curvature, and
//! the shared value moves by Σ gₖ / Σ (gₖ / dₖ). That is the exact maximum for a normal mean or variance, a rate
//! and a probability. For any other parameter it is a secant step, which stops only where the slopes cancel.

use std::f64::consts::TAU;

use super::{Cell, Law, NEGLIGIBLE, Univariate};
use crate::{Domain, Error, Parameters, Result};

/// Where one shared value goes.
pub(super) struct SharedStep {
    /// The parameter's place in the family's list.
    which: usize,
    column: usize,
    target: f64,
}

/// Fails if a parameter is shared that this M-step cannot estimate.
pub(super) fn check<U: Univariate>(parameters: &Parameters) -> Result<()> {
    for parameter in parameters.list().iter().filter(|parameter| parameter.is_tied()) {
        let refuse =
            |reason: &str| Err(Error::parameter(parameter.name(), format!("cannot be shared: {reason}")));
        if parameter.prior().is_some() {
            return refuse("it has a prior");
        } else if U::slopes(&Cell::read(parameters, 0, &[0.0])).is_none() {
            return refuse("its family gives no gradient; implement `Univariate::slopes`");
        }
    }
    Ok(())
}

/// The step of each shared value that is not held, with all other values as they are.
pub(super) fn steps<U: Univariate>(parameters: &Parameters, statistics: &[f64]) -> Vec<SharedStep> {
    let mut steps = Vec::new();
    for (which, parameter) in parameters.list().iter().enumerate().filter(|(_, one)| one.is_tied()) {
        for column in (0..parameters.width()).filter(|&column| !parameter.is_held(column)) {
            let (value, mut slope, mut curvature) = (parameter.values()[column], 0.0, 0.0);
            let (mut least, mut most) = (0_f64, 0_f64);
            for index in parameter.copies(column) {
                let mut cell = Cell::read(parameters, index, &statistics[index * (1 + U::Law::SUMS)..]);
                let Some(slopes) = U::slopes(&cell).filter(|_| cell.count > NEGLIGIBLE) else { continue };
                U::update(cell.free_only(which, None));
                U::widen(&mut cell);
                let mut alone = cell.value(which) - value;
                if parameter.domain() == Domain::Angle {
                    alone = libm::remainder(alone, TAU);
                }
                slope += slopes[which];
                curvature +=
                    Some((slopes[which] / alone).abs()).filter(|ratio| ratio.is_finite()).unwrap_or(0.0);
                (least, most) = (least.min(alone), most.max(alone));
            }
            let step = Some(slope / curvature).filter(|step| !step.is_nan()).unwrap_or(0.0);
            steps.push(SharedStep { which, column, target: value + step.clamp(least, most) });
        }
    }
    steps
}

impl SharedStep {
    /// Moves the value in every state, and has the family rewrite its sums about it.
    pub fn take<U: Univariate>(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        let parameter = &parameters.list()[self.which];
        let target = match parameter.domain() {
            Domain::Angle => libm::remainder(self.target, TAU),
            Domain::Positive => self.target.max(f64::MIN_POSITIVE),
            _ => self.target,
        };
        for index in parameter.copies(self.column) {
            let sums = &mut statistics[index * (1 + U::Law::SUMS)..][..1 + U::Law::SUMS];
            let mut cell = Cell::read(parameters, index, sums);
            if cell.count > NEGLIGIBLE {
                U::update(cell.free_only(self.which, Some(target)));
                cell.write(parameters, index, sums);
            }
            parameters.list_mut()[self.which].values_mut()[index] = target;
        }
    }
}
