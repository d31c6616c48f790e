//! Tells whether a component has shrunk onto too few distinct points.

use nalgebra::DVector;

use super::column::FLAT;
use super::floor::in_units;
use super::{COVARIANCE, CovarianceType, Layout, has_no_spread};
use crate::Parameter;
use crate::emission::Estimate;
use crate::emission::univariate::{UNUSED, some_but_not_all};

/// An eigenvalue of a correlation matrix that is no larger than this is rounding.
const ROUNDING: f64 = 1e-12;

impl Layout {
    /// See [`Family::has_collapsed`](crate::Family::has_collapsed). A direction in which no component has
    /// any spread is a constant or duplicated column, and no collapse.
    pub fn has_collapsed(self, list: &[Parameter], statistics: &[f64]) -> bool {
        let (mut located, mut statistics) = (list.to_vec(), statistics.to_vec());
        self.locate(&mut located, &mut statistics);
        let (scatter, covariance) =
            (self.add_scatter(Self::no_scatter(list), &statistics), &list[COVARIANCE]);
        // Each regressor uses up a point.
        let spent = self.regressors as f64;
        if !self.has_matrices() {
            let (columns, pooled) =
                if self.kind == CovarianceType::Diag { (self.width, 1) } else { (1, self.width) };
            let verdicts = (0..scatter.sums.len()).map(|index| {
                let (count, sum) =
                    (scatter.counts[index] / pooled as f64, scatter.sums[index] / pooled as f64);
                (
                    count,
                    has_no_spread(Estimate::of(covariance, index, index % columns), count - spent, 0.0, sum),
                )
            });
            return some_but_not_all(verdicts, columns);
        }
        let rank = |component| {
            let count = scatter.counts[self.variance(component, 0)];
            let variance = |column| Estimate::of(covariance, self.variance(component, column), column);
            if count <= UNUSED || covariance.fixed || variance(0).prior_total > 0.0 {
                return None;
            }
            let spread = self.covariance(&scatter.sums, component) / count;
            if count - spent < self.width as f64 + 1.5 || !spread.iter().all(|entry| entry.is_finite()) {
                return Some(0);
            }
            let least = |i, _| (FLAT * variance(i).floor).max(ROUNDING * spread[(i, i)]).sqrt();
            let eigenvalues =
                in_units(&spread, &DVector::from_fn(self.width, least)).symmetric_eigen().eigenvalues;
            Some(eigenvalues.iter().filter(|&&value| value > 1.0).count())
        };
        let ranks: Vec<_> = (0..self.components).step_by(self.sharing()).filter_map(rank).collect();
        ranks.iter().min() < ranks.iter().max()
    }
}
