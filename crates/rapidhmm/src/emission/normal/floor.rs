//! Keeps covariances positive definite, without touching any real spread.

use nalgebra::{DMatrix, DVector};

use super::{COEFFICIENTS, COVARIANCE, CovarianceType, MEAN, NormalSet, ORIGIN};
use crate::Parameter;
use crate::emission::Resolution;

/// The least eigenvalue of a correlation matrix. Under it, a factorisation keeps too few digits.
const LEAST_EIGENVALUE: f64 = 1e-10;

/// A regressor this many times further from zero than it is wide gets an origin of its own.
const FAR: f64 = 1e3;

/// The distinct values that one column of a table has, ascending.
fn distinct(inputs: &[f64], stride: usize, column: usize) -> Vec<f64> {
    let mut values: Vec<_> =
        inputs.iter().skip(column).step_by(stride).copied().filter(|x| !x.is_nan()).collect();
    values.sort_unstable_by(f64::total_cmp);
    values.dedup();
    values
}

/// A quartile of ascending values, or zero if there are none.
fn quartile(values: &[f64], which: usize) -> f64 {
    values.get(which * values.len() / 4).copied().unwrap_or(0.0)
}

impl NormalSet {
    /// The least variance that each column's resolution allows. A variance that all columns share goes by the
    /// finest of those that vary.
    pub(super) fn variance_floors(self, resolutions: &[Resolution]) -> Vec<f64> {
        let floor = |resolution: &Resolution| resolution.least_deviation().powi(2);
        let mut floors: Vec<_> = resolutions.iter().map(floor).collect();
        if self.kind == CovarianceType::Spherical {
            let varying = resolutions.iter().filter(|resolution| resolution.step().is_some()).map(floor);
            let least = varying.reduce(f64::min).or(floors.iter().copied().reduce(f64::min));
            floors.fill(least.unwrap_or(0.0));
        }
        floors
    }

    /// See [`Family::set_floors`](crate::Family::set_floors).
    pub fn set_floors(self, list: &mut [Parameter], resolutions: &[Resolution]) {
        if list[COVARIANCE].floor.is_empty() {
            list[COVARIANCE].floor = self.variance_floors(resolutions);
        }
    }

    /// Raises each covariance matrix to its floors in every direction. A bound on each value by itself cannot
    /// ensure that.
    pub fn keep_to_floors(self, list: &mut [Parameter]) {
        let covariance = &mut list[COVARIANCE];
        if !self.has_matrices() || covariance.fixed || covariance.floor.is_empty() {
            return;
        }
        let floors = covariance.floor.clone();
        for values in covariance.values_mut().chunks_exact_mut(self.width * self.width) {
            let matrix = DMatrix::from_row_slice(self.width, self.width, values);
            if let Some(matrix) = raised(matrix, floors.iter().copied()) {
                values.copy_from_slice(matrix.as_slice());
            }
        }
    }

    /// Places the origin of each regressor. See [`Family::calibrate`](crate::Family::calibrate).
    pub fn calibrate(self, list: &mut [Parameter], inputs: &[f64]) {
        let stride = self.width + self.regressors;
        if self.regressors == 0 {
            return;
        }
        list[ORIGIN].fixed = true;
        // Moving the origin changes the means, which only those that are free to change can follow.
        let is_placed = list[ORIGIN].values().iter().any(|&origin| origin != 0.0);
        if is_placed || list[MEAN].fixed || list[MEAN].is_constrained() || list[MEAN].prior().is_some() {
            return;
        }
        for regressor in 0..self.regressors {
            let values = distinct(inputs, stride, self.width + regressor);
            let (median, spread) = (quartile(&values, 2), quartile(&values, 3) - quartile(&values, 1));
            let origin = if values.len() > 1 && median.abs() > FAR * spread { median } else { 0.0 };
            list[ORIGIN].values_mut()[regressor] = origin;
            for cell in 0..self.components * self.width {
                list[MEAN].values_mut()[cell] +=
                    origin * list[COEFFICIENTS].values()[cell * self.regressors + regressor];
            }
        }
    }
}

/// The likeliest covariance, given its plain estimate, among those that are at least diag(`floors`) in
/// every direction; `None` if rounding leaves none that is positive definite.
pub(super) fn raised(
    mut covariance: DMatrix<f64>,
    floors: impl Iterator<Item = f64>,
) -> Option<DMatrix<f64>> {
    let floors = floors.enumerate().map(|(i, floor)| floor.max(LEAST_EIGENVALUE * covariance[(i, i)]));
    let floors = DVector::from_iterator(covariance.nrows(), floors);
    if !covariance.iter().all(|entry| entry.is_finite()) {
        return None;
    }
    if (&covariance - DMatrix::from_diagonal(&floors)).cholesky().is_some() {
        return Some(covariance);
    }
    let units = floors.map(f64::sqrt);
    let eigen = in_units(&covariance, &units).symmetric_eigen();
    for (value, vector) in eigen.eigenvalues.iter().zip(eigen.eigenvectors.column_iter()) {
        let direction = vector.component_mul(&units);
        covariance.ger((1.0 - value).max(0.0), &direction, &direction, 1.0);
    }
    covariance.fill_upper_triangle_with_lower_triangle();
    covariance.set_diagonal(&covariance.diagonal().sup(&floors));
    covariance.clone().cholesky().map(|_| covariance)
}

/// A matrix of second moments, with each variable measured in its own unit.
pub(super) fn in_units(moments: &DMatrix<f64>, units: &DVector<f64>) -> DMatrix<f64> {
    moments.map_with_location(|i, j, entry| entry / units[i] / units[j])
}
