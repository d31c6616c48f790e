//! The sandwich estimate of the covariance: I⁻¹ M I⁻¹, where I is the information and M is the covariance of the total
//! score, as estimated from the weighted scores of n independent clusters: M = n / (n - 1) · Σ (sᵢ - s̄)(sᵢ - s̄)ᵀ.

use nalgebra::DMatrix;

use super::objective::Objective;
use super::{Curvature, FLAT};
use crate::error::require;
use crate::joint::Joint;
use crate::{Result, memory};

impl Curvature {
    /// Replaces the axes that have a peak with those of the sandwich, each one standard error long.
    pub(super) fn make_sandwich(&mut self, model: &impl Joint, objective: &Objective) -> Result<()> {
        let (count, all) = (objective.clusters(), 0..self.curvatures.len());
        require!(
            count > 1,
            "sandwich errors come from how independent sequences differ, but the data have only one{}",
            if objective.laplace.is_some() {
                " set of sequences that share no level"
            } else {
                "; name the groups"
            }
        );
        let peaked = Vec::from_iter(all.clone().filter(|&axis| self.curvatures[axis] > FLAT));
        if peaked.is_empty() {
            return Ok(());
        }
        memory::check_room::<f64>(
            count.saturating_mul(2 * all.len()),
            format_args!("the scores of {count} sequences"),
        )?;
        let scores = self.loads_of(model, &vec![false; count], &|model| objective.of_clusters(model))?;
        // Along the principal axes the information is diagonal.
        let mut influences = DMatrix::from_fn(count, peaked.len(), |cluster, at| {
            scores[peaked[at]][cluster] / self.curvatures[peaked[at]]
        });
        for mut influence in influences.column_iter_mut() {
            influence.add_scalar_mut(-influence.mean());
        }
        let covariance = influences.tr_mul(&influences) * (count as f64 / (count - 1) as f64);
        require!(
            covariance.iter().all(|entry| entry.is_finite()),
            "some sequence has no score at this model"
        );
        let principal = covariance.symmetric_eigen();
        let lengths = principal.eigenvalues.map(|variance| variance.max(0.0).sqrt());
        let axes =
            self.axes.select_columns(&peaked) * principal.eigenvectors * DMatrix::from_diagonal(&lengths);
        for (&axis, step) in peaked.iter().zip(axes.column_iter()) {
            self.axes.set_column(axis, &step);
            self.curvatures[axis] = 1.0;
        }
        Ok(())
    }
}
