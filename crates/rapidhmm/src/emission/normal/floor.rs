//! Keeps covariances positive definite, without touching any real spread.

use nalgebra::{DMatrix, DVector};

use super::{COEFFICIENTS, COVARIANCE, CovarianceType, Layout, MEAN, ORIGIN};
use crate::Parameter;

/// The least eigenvalue of a correlation matrix. Under it, a factorisation keeps too few digits.
const LEAST_EIGENVALUE: f64 = 1e-10;

/// A regressor this many times further from zero than it is wide gets an origin of its own.
const FAR: f64 = 1e3;

/// Values that differ by less than this share of the interquartile range differ by rounding alone, as
/// 0.3 - 0.2 and 0.2 - 0.1 do.
const ROUNDING: f64 = 1e-11;

/// The distinct values that one column of a table has, ascending.
fn distinct(inputs: &[f64], stride: usize, column: usize) -> Vec<f64> {
    let mut values: Vec<_> =
        inputs.iter().skip(column).step_by(stride).copied().filter(|x| !x.is_nan()).collect();
    values.sort_unstable_by(f64::total_cmp);
    let slack = ROUNDING * (quartile(&values, 3) - quartile(&values, 1));
    values.dedup_by(|next, kept| *next - *kept <= slack);
    values
}

/// Of ascending values; zero if there are none.
fn quartile(values: &[f64], which: usize) -> f64 {
    values.get(which * values.len() / 4).copied().unwrap_or(0.0)
}

/// A floor for the variance of each of the first `width` columns of a table with `stride` columns.
///
/// It goes by the tightest run of distinct values, not by their total spread, so it follows the units and
/// is blind to offsets, outliers and the distance between levels.
pub(in crate::emission) fn variance_floors(inputs: &[f64], stride: usize, width: usize) -> Vec<f64> {
    let floor = |column| {
        let values = distinct(inputs, stride, column);
        let (size, run) = (quartile(&values, 2).abs(), 2 + values.len() / 32);
        let deviation = match values.windows(run).map(|run| run[run.len() - 1] - run[0]).reduce(f64::min) {
            Some(span) => 1e-2 * span,
            None if size > 0.0 => 1e-6 * size,
            None => 1e-6,
        };
        // The mean itself cannot be placed more finely than the values nearest zero are spaced.
        let finest = f64::EPSILON * values.iter().map(|x| x.abs()).reduce(f64::min).unwrap_or(0.0);
        deviation.max(finest).powi(2)
    };
    (0..width).map(floor).collect()
}

impl Layout {
    /// See [`Family::calibrate`](crate::Family::calibrate).
    pub fn calibrate(self, list: &mut [Parameter], inputs: &[f64]) {
        let stride = self.width + self.regressors;
        if list[COVARIANCE].floor.is_empty() {
            let mut floors = variance_floors(inputs, stride, self.width);
            if self.kind == CovarianceType::Spherical {
                let least = floors.iter().copied().fold(f64::MAX, f64::min);
                floors.fill(least);
            }
            list[COVARIANCE].floor = floors;
        }
        if self.regressors == 0 {
            return;
        }
        list[ORIGIN].fixed = true;
        // Moving the origin changes the means, which only those that are free to change can follow.
        let is_placed = list[ORIGIN].values().iter().any(|&origin| origin != 0.0);
        if is_placed || list[MEAN].fixed || list[MEAN].prior().is_some() {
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
