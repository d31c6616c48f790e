//! What the rows of each normal component say of its spread.

use nalgebra::{DMatrix, DVector};

use super::floor::in_units;
use super::{COEFFICIENTS, COVARIANCE, CovarianceType, MEAN, NormalSet};
use crate::Parameter;
use crate::emission::collapse::UNUSED;
use crate::emission::{Estimate, Resolution, Spread};

/// An eigenvalue of a correlation matrix that is no larger than this is rounding error.
const ROUNDING: f64 = 1e-12;
/// Rows lie on a plane if their variance across it is below this share of what the resolution allows.
const FLAT: f64 = 1e-3;

impl NormalSet {
    /// A table of components × columns. It has no entry where the variance is held, unused, or kept up by a prior.
    pub fn spreads(
        self,
        list: &[Parameter],
        statistics: &[f64],
        resolutions: &[Resolution],
    ) -> Vec<Option<Spread>> {
        let (mut located, mut statistics) = (list.to_vec(), statistics.to_vec());
        self.locate(&mut located, &mut statistics);
        let (scatter, floors) =
            (self.add_scatter(Self::no_scatter(list), &statistics), self.variance_floors(resolutions));
        let pooled_columns = if self.kind == CovarianceType::Spherical { self.width as f64 } else { 1.0 };
        let spread = |cell: usize| {
            let (component, column) = (cell / self.width, cell % self.width);
            let (at, floor) = (self.variance(component, column), *floors.get(column)?);
            let (variance, count) = (Estimate::of(&list[COVARIANCE], at, column), scatter.counts[at]);
            (count > UNUSED && !variance.fixed && variance.prior_total <= 0.0).then(|| Spread {
                // Each regressor uses up a row.
                rows: count / pooled_columns - self.regressors as f64,
                resting_value: (scatter.sums[at] <= floor * count)
                    .then(|| self.constant_value(&located, &statistics, cell, floor)),
            })
        };
        let mut spreads: Vec<_> = (0..self.components * self.width).map(spread).collect();
        if self.has_matrices() && !floors.is_empty() {
            let rank = |component| {
                let count = scatter.counts[self.variance(component, 0)];
                rank(&(self.covariance(&scatter.sums, component) / count), &floors)
            };
            let ranks: Vec<_> = (0..self.components).step_by(self.sharing()).map(rank).collect();
            for (component, own) in spreads.chunks_mut(self.width).enumerate() {
                let varying = own.iter().flatten().filter(|spread| spread.resting_value.is_none()).count();
                // A direction in which no component has any spread comes from a duplicated column.
                let rank = ranks[component / self.sharing()];
                let is_on_a_plane = rank < varying && ranks.iter().any(|&other| other > rank);
                for spread in own.iter_mut().flatten().filter(|spread| spread.resting_value.is_none()) {
                    spread.rows -= (varying - 1) as f64;
                    spread.resting_value = is_on_a_plane.then_some(f64::NAN);
                }
            }
        }
        spreads
    }

    /// The value of one column in a component that leaves no residuals there, or NaN if the value varies with the
    /// regressors by more than `floor`.
    fn constant_value(self, list: &[Parameter], statistics: &[f64], cell: usize, floor: f64) -> f64 {
        let (mean, regressors) = (list[MEAN].values()[cell], self.regressors);
        if regressors == 0 {
            return mean;
        }
        let products = self.products(statistics, cell / self.width);
        let slopes = DVector::from_row_slice(&list[COEFFICIENTS].values()[cell * regressors..][..regressors]);
        let shift = slopes.dot(&products.view((1, 0), (regressors, 1))) / products[(0, 0)];
        let square =
            slopes.dot(&(products.view((1, 1), (regressors, regressors)) * &slopes)) / products[(0, 0)];
        if square - shift * shift <= floor { mean + shift } else { f64::NAN }
    }
}

/// The number of directions in which a covariance has any spread.
fn rank(covariance: &DMatrix<f64>, floors: &[f64]) -> usize {
    let least = |i: usize, _| (FLAT * floors[i]).max(ROUNDING * covariance[(i, i)]).sqrt();
    let scaled = in_units(covariance, &DVector::from_fn(floors.len(), least));
    match scaled.iter().all(|entry| entry.is_finite()) {
        true => scaled.symmetric_eigenvalues().iter().filter(|&&value| value > 1.0).count(),
        false => 0,
    }
}
