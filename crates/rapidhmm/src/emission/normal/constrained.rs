//! The best means and coefficients when single values are held, or shared among the states.
//!
//! Such constraints couple the components and the columns, so least squares for each no longer gives the maximum.
//! Q is still a quadratic, whose maximum over the free values is found by preconditioned conjugate gradients.

use nalgebra::{DMatrix, DVector};

use super::factor::Factor;
use super::{COEFFICIENTS, COVARIANCE, MEAN, NormalSet, move_mean};
use crate::Parameter;
use crate::emission::Estimate;

/// The most rounds of conjugate gradients. Each raises Q, and the next M-step goes on from the last.
const MOST_ROUNDS: usize = 200;
/// The search ends when the residual has shrunk to this share of its first squared length.
const SMALL: f64 = 1e-24;

/// One component's part of Q, for a step Δ of terms × columns: tr(precision · (Δᵀ targets - Δᵀ design Δ / 2)).
struct Quadratic {
    design: DMatrix<f64>,
    targets: DMatrix<f64>,
    precision: DMatrix<f64>,
}

impl NormalSet {
    /// Moves each shared mean of independent columns to the average of the states' own, weighted by precision.
    pub(super) fn pool_means(self, list: &mut [Parameter], statistics: &mut [f64]) {
        let cells = statistics[..self.statistics_len()].as_chunks_mut().0;
        let mean_of = |list: &[Parameter], cell: usize| Estimate::of(&list[MEAN], cell, cell % self.width);
        let (mut pulls, mut weights) = (Vec::new(), Vec::new());
        for (cell, [count, sum, _]) in cells.iter().enumerate() {
            let mean = mean_of(list, cell);
            let variance = list[COVARIANCE].values()[self.variance(cell / self.width, cell % self.width)];
            pulls.push((sum + mean.prior_total - mean.prior_weight * mean.value) / variance);
            weights.push((count + mean.prior_weight) / variance);
        }
        list[MEAN].pool(&mut pulls);
        list[MEAN].pool(&mut weights);
        for (cell, [count, sum, squares]) in cells.iter_mut().enumerate() {
            let mut mean = mean_of(list, cell);
            let target = mean.value + pulls[cell] / weights[cell];
            if target.is_finite() && !mean.fixed {
                mean.pinned = Some(target);
                move_mean(&mut mean, *count, sum, squares);
                list[MEAN].values_mut()[cell] = target;
            }
        }
    }

    /// For each component, the best step in its mean and coefficients, as terms × columns.
    pub(super) fn constrained_steps(self, list: &[Parameter], statistics: &[f64]) -> Vec<DMatrix<f64>> {
        let quadratic = |component: usize| {
            let (design, targets) = self.normal_equations(component, list, statistics);
            let factor = Factor::new(self.covariance(list[COVARIANCE].values(), component));
            let precision =
                factor.map_or_else(|| DMatrix::zeros(self.width, self.width), |one| one.precision());
            Quadratic { design, targets, precision }
        };
        let parts: Vec<_> = (0..self.components).map(quadratic).collect();
        let slopes = self.flatten(|component| &parts[component].targets * &parts[component].precision);
        let ratio = |sum: f64, scale: f64| if scale > 0.0 { sum / scale } else { 0.0 };
        // At the maximum, the states still pull a shared value in opposite directions. The residual keeps only the
        // average of those pulls, or else their rounding error would swamp it and the steps would diverge.
        let copies = self.project(list, DVector::repeat(slopes.len(), 1.0));
        let free_part = |vector: DVector<f64>| self.project(list, vector).zip_map(&copies, ratio);
        let mut residual = free_part(slopes);
        let diagonal = |part: &Quadratic| part.design.diagonal() * part.precision.diagonal().transpose();
        let scales = self.project(list, self.flatten(|component| diagonal(&parts[component])));
        let precondition =
            |residual: &DVector<f64>| self.project(list, residual.clone()).zip_map(&scales, ratio);

        let mut direction = precondition(&residual);
        let (mut step, mut size) = (&direction * 0.0, residual.dot(&direction));
        let small = SMALL * size;
        for _ in 0..MOST_ROUNDS.min(2 * step.len()) {
            let image = self.flatten(|component| {
                &parts[component].design * self.block(&direction, component) * &parts[component].precision
            });
            let length = size / direction.dot(&image);
            if !(size > small && length.is_finite() && length > 0.0) {
                break;
            }
            step += &direction * length;
            residual -= free_part(image) * length;
            let next = precondition(&residual);
            let before = std::mem::replace(&mut size, residual.dot(&next));
            direction = next + direction * (size / before);
        }
        (0..self.components).map(|component| self.block(&step, component)).collect()
    }

    /// Where a term of a column stands in a vector of all means followed by all coefficients.
    fn position(self, component: usize, term: usize, column: usize) -> usize {
        let cell = component * self.width + column;
        if term == 0 { cell } else { self.components * self.width + cell * self.regressors + term - 1 }
    }

    fn block(self, vector: &DVector<f64>, component: usize) -> DMatrix<f64> {
        DMatrix::from_fn(1 + self.regressors, self.width, |term, column| {
            vector[self.position(component, term, column)]
        })
    }

    fn flatten(self, block: impl Fn(usize) -> DMatrix<f64>) -> DVector<f64> {
        let (terms, mut vector) =
            (1 + self.regressors, DVector::zeros(self.components * self.width * (1 + self.regressors)));
        for component in 0..self.components {
            for (place, &entry) in block(component).iter().enumerate() {
                vector[self.position(component, place % terms, place / terms)] = entry;
            }
        }
        vector
    }

    /// Adds up the entries of shared values over the states, and sets those of held values to zero.
    fn project(self, list: &[Parameter], mut vector: DVector<f64>) -> DVector<f64> {
        let (means, coefficients) = vector.as_mut_slice().split_at_mut(self.components * self.width);
        for (entries, parameter) in
            [means, coefficients].into_iter().zip([list.get(MEAN), list.get(COEFFICIENTS)])
        {
            if let Some(parameter) = parameter {
                parameter.pool(entries);
                (0..entries.len())
                    .filter(|&index| parameter.is_held(index))
                    .for_each(|index| entries[index] = 0.0);
            }
        }
        vector
    }
}
