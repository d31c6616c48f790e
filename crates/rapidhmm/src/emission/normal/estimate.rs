//! The M-step of normal components, with its priors, its gradient and a first guess.

use nalgebra::{DMatrix, DVector};

use super::factor::Factor;
use super::floor::{in_units, raised};
use super::{COEFFICIENTS, COVARIANCE, CovarianceType, MEAN, NormalSet, move_mean};
use crate::emission::Estimate;
use crate::emission::univariate::NEGLIGIBLE;
use crate::emission::weighted::Weighted;
use crate::{Axis, Parameter, Result, Status};

/// Sums of products of residuals and the weight behind them, both shaped like `covariance`. A matrix has
/// its weight on the diagonal.
pub(super) struct Scatter {
    pub sums: Vec<f64>,
    pub counts: Vec<f64>,
}

impl NormalSet {
    /// See [`Family::maximize`](crate::Family::maximize).
    pub fn maximize(self, list: &mut [Parameter], statistics: &mut [f64]) {
        self.locate(list, statistics);
        self.rescale(list, statistics);
    }

    /// Moves the covariances to their best values at the present means.
    pub fn rescale(self, list: &mut [Parameter], statistics: &[f64]) {
        if list[COVARIANCE].fixed {
            return;
        }
        let Scatter { mut sums, mut counts } = self.add_scatter(self.prior_scatter(list), statistics);
        let (covariance, width) = (&mut list[COVARIANCE], self.width);
        covariance.pool(&mut sums);
        covariance.pool(&mut counts);
        // A variance with no weight behind it stays as it is.
        covariance.marked(Status::Held).for_each(|index| counts[index] = 0.0);
        let floors: Vec<_> = (0..width).map(|column| Estimate::of(covariance, 0, column).floor).collect();
        if self.has_matrices() {
            for (index, values) in covariance.values_mut().chunks_exact_mut(width * width).enumerate() {
                let count = counts[index * width * width];
                if count > NEGLIGIBLE
                    && let Some(matrix) =
                        raised(self.covariance(&sums, index * self.sharing()) / count, floors.iter().copied())
                {
                    values.copy_from_slice(matrix.as_slice());
                }
            }
        } else {
            for (index, variance) in covariance.values_mut().iter_mut().enumerate() {
                let estimate = sums[index] / counts[index];
                if counts[index] > NEGLIGIBLE && estimate.is_finite() {
                    *variance = estimate.max(floors[index % width]);
                }
            }
        }
    }

    /// Moves the means and coefficients to their best values, and rewrites the statistics about them.
    pub fn locate(self, list: &mut [Parameter], statistics: &mut [f64]) {
        let is_constrained =
            [MEAN, COEFFICIENTS].iter().any(|&at| list.get(at).is_some_and(Parameter::is_constrained));
        if self.is_joint() && is_constrained {
            let steps = self.constrained_steps(list, statistics).into_iter().enumerate();
            return steps.for_each(|(component, steps)| self.shift(component, &steps, list, statistics));
        } else if self.is_joint() {
            return (0..self.components).for_each(|component| self.regress(component, list, statistics));
        } else if list[MEAN].is_tied() {
            return self.pool_means(list, statistics);
        }
        for (cell, [count, sum, squares]) in
            statistics[..self.statistics_len()].as_chunks_mut().0.iter_mut().enumerate()
        {
            let mut mean = Estimate::of(&list[MEAN], cell, cell % self.width);
            move_mean(&mut mean, *count, sum, squares);
            list[MEAN].values_mut()[cell] = mean.value;
        }
    }

    /// Regresses a component's residuals on (1, regressors). All columns have the same regressors, so
    /// least squares is best whatever the covariance.
    fn regress(self, component: usize, list: &mut [Parameter], statistics: &mut [f64]) {
        let (design, targets) = self.normal_equations(component, list, statistics);
        if design[(0, 0)] > NEGLIGIBLE {
            let free = DVector::from_fn(design.nrows(), |term, _| f64::from(!list[owner(term)].fixed));
            let steps = least_squares(&design.component_mul(&(&free * free.transpose())), &targets);
            self.shift(component, &steps, list, statistics);
        }
    }

    /// Σ γ zzᵀ and Σ γ z residualᵀ of a component for z = (1, regressors), with the prior on its mean.
    pub(super) fn normal_equations(
        self,
        component: usize,
        list: &[Parameter],
        statistics: &[f64],
    ) -> (DMatrix<f64>, DMatrix<f64>) {
        let (width, terms, products) =
            (self.width, 1 + self.regressors, self.products(statistics, component));
        let mut design = products.view((0, 0), (terms, terms)).into_owned();
        let mut targets = products.view((0, terms), (terms, width)).into_owned();
        for (column, (weight, offset)) in self.mean_prior(list, component).into_iter().enumerate() {
            design[(0, 0)] += weight / width as f64;
            targets[(0, column)] += weight * offset;
        }
        (design, targets)
    }

    /// Adds `steps`, which are terms × columns, to a component's mean and coefficients, and rewrites its statistics.
    fn shift(self, component: usize, steps: &DMatrix<f64>, list: &mut [Parameter], statistics: &mut [f64]) {
        let (Self { width, regressors, .. }, terms, side) = (self, 1 + self.regressors, self.side());
        let products = self.products(statistics, component);
        let mut change = DMatrix::identity(side, side);
        for (term, column) in (0..terms).flat_map(|term| (0..width).map(move |column| (term, column))) {
            let cell = component * width + column;
            let index = if term == 0 { cell } else { cell * regressors + term - 1 };
            let mut estimate = Estimate::of(&list[owner(term)], index, column);
            let old = estimate.value;
            estimate.set(old + steps[(term, column)]);
            list[owner(term)].values_mut()[index] = estimate.value;
            change[(terms + column, term)] = old - estimate.value;
        }
        let mut moved = &change * products * change.transpose();
        moved.fill_lower_triangle(0.0, 1);
        statistics[component * side * side..][..side * side].copy_from_slice(moved.as_slice());
    }

    /// For each column of a component, the weight of the prior mean and its offset from the mean. Columns
    /// that are taken together share their average weight.
    fn mean_prior(self, list: &[Parameter], component: usize) -> Vec<(f64, f64)> {
        let Some(prior) = list[MEAN].prior() else { return Vec::new() };
        let cells = component * self.width..(component + 1) * self.width;
        let average = prior.weight[cells.clone()].iter().sum::<f64>() / self.width as f64;
        let pull = |cell: usize| {
            let (weight, mean) = (prior.weight[cell], list[MEAN].values()[cell]);
            let offset = if weight > 0.0 { prior.total[cell] / weight - mean } else { 0.0 };
            (if self.is_joint() { average } else { weight }, offset)
        };
        cells.map(pull).collect()
    }

    /// The columns whose products with `column` a covariance holds.
    fn partners(self, column: usize) -> std::ops::Range<usize> {
        if self.has_matrices() { 0..self.width } else { column..column + 1 }
    }

    pub(super) fn no_scatter(list: &[Parameter]) -> Scatter {
        let zeros = vec![0.0; list[COVARIANCE].values().len()];
        Scatter { sums: zeros.clone(), counts: zeros }
    }

    /// The scatter that the priors stand for.
    fn prior_scatter(self, list: &[Parameter]) -> Scatter {
        let mut scatter = Self::no_scatter(list);
        if let Some(prior) = list[COVARIANCE].prior() {
            // A spherical variance pools its columns, and the prior counts in each of them.
            let times = if self.kind == CovarianceType::Spherical { self.width as f64 } else { 1.0 };
            let scaled = |values: &[f64]| values.iter().map(|value| value * times).collect();
            scatter = Scatter { sums: scaled(&prior.total), counts: scaled(&prior.weight) };
        }
        for component in 0..self.components {
            let pulls = self.mean_prior(list, component);
            for (i, (weight, offset)) in pulls.iter().enumerate() {
                for j in self.partners(i) {
                    scatter.sums[self.variance(component, i) + j - i] += weight * offset * pulls[j].1;
                }
            }
        }
        scatter
    }

    /// Adds the scatter of the data.
    pub(super) fn add_scatter(self, mut scatter: Scatter, statistics: &[f64]) -> Scatter {
        let (side, terms) = (self.side(), 1 + self.regressors);
        for component in 0..self.components {
            for i in 0..self.width {
                let at = self.variance(component, i);
                if self.is_joint() {
                    let products = &statistics[component * side * side..];
                    scatter.counts[at] += products[0];
                    for j in self.partners(i) {
                        scatter.sums[at + j - i] += products[(terms + i.max(j)) * side + terms + i.min(j)];
                    }
                } else {
                    let cell = &statistics[3 * (component * self.width + i)..];
                    scatter.counts[at] += cell[0];
                    scatter.sums[at] += cell[2];
                }
            }
        }
        scatter
    }

    /// See [`Family::log_prior`](crate::Family::log_prior): the log-likelihood of the priors' scatter.
    pub fn log_prior(self, list: &[Parameter]) -> f64 {
        if list[MEAN].prior().is_none() && list[COVARIANCE].prior().is_none() {
            return 0.0;
        }
        let (Scatter { sums, counts }, values) = (self.prior_scatter(list), list[COVARIANCE].values());
        if !self.has_matrices() {
            return -0.5
                * (0..values.len()).map(|i| counts[i] * values[i].ln() + sums[i] / values[i]).sum::<f64>();
        }
        let term = |component| {
            Factor::new(self.covariance(values, component)).map_or(f64::INFINITY, |factor| {
                let spread = factor.precision().dot(&self.covariance(&sums, component));
                counts[self.variance(component, 0)] * factor.log_determinant + spread
            })
        };
        -0.5 * (0..self.components).step_by(self.sharing()).map(term).sum::<f64>()
    }

    /// See [`Family::gradient`](crate::Family::gradient).
    pub fn gradient(self, list: &[Parameter], statistics: &[f64]) -> Option<Vec<f64>> {
        let (Self { width, regressors, .. }, values) = (self, list[COVARIANCE].values());
        let Scatter { sums, counts } = self.add_scatter(Self::no_scatter(list), statistics);
        let (mut means, mut covariances, mut coefficients) = (Vec::new(), Vec::new(), Vec::new());
        let mut origin = vec![0.0; regressors];
        for component in 0..self.components {
            if !self.is_joint() {
                let slope =
                    |j| statistics[3 * (component * width + j) + 1] / values[self.variance(component, j)];
                means.extend((0..width).map(slope));
                continue;
            }
            let precision = Factor::new(self.covariance(values, component))?.precision();
            let products = self.products(statistics, component);
            let slopes =
                &precision * products.view((1 + regressors, 0), (width, 1 + regressors)).into_owned();
            for (cell, slopes) in (component * width..).zip(slopes.row_iter()) {
                means.push(slopes[0]);
                coefficients.extend(slopes.iter().skip(1));
                for (r, origin) in origin.iter_mut().enumerate() {
                    *origin -= slopes[0] * list[COEFFICIENTS].values()[cell * regressors + r];
                }
            }
            if self.has_matrices() && component % self.sharing() == 0 {
                let spread = &precision * self.covariance(&sums, component) * &precision;
                covariances.extend(((spread - precision * counts[self.variance(component, 0)]) * 0.5).iter());
            }
        }
        if !self.has_matrices() {
            covariances
                .extend((0..values.len()).map(|i| 0.5 * (sums[i] / values[i] - counts[i]) / values[i]));
        }
        Some([means, covariances, coefficients, origin].concat())
    }

    /// Fits the components to rows whose weight in each is known.
    pub fn guess(self, list: &mut [Parameter], inputs: &[f64], weights: &[f64]) -> Result<()> {
        let sample = Weighted::new(inputs, weights, self.components);
        // The first step finds the means, and the second the scatter about them in full precision.
        let fit = |layout: Self, list: &mut [Parameter]| {
            (0..2).try_for_each(|_| {
                let mut statistics = sample.statistics(layout.normals(list)?.density());
                layout.maximize(list, &mut statistics);
                Ok(())
            })
        };
        if self.is_joint() {
            // Missing values are filled in from the parameters, so these have to be near the data already.
            let apart = Self { kind: CovarianceType::Diag, regressors: 0, ..self };
            let mut rough = apart.declare(&[Axis::State(self.components)])?;
            rough[MEAN] = list[MEAN].clone();
            rough[COVARIANCE].floor = list[COVARIANCE].floor.clone();
            fit(apart, &mut rough)?;
            list[MEAN].values_mut().copy_from_slice(rough[MEAN].values());
            if self.regressors > 0 && !list[COEFFICIENTS].fixed {
                let before = list[COEFFICIENTS].clone();
                list[COEFFICIENTS].values_mut().fill(0.0);
                list[COEFFICIENTS].conform_to(&before);
            }
            if !list[COVARIANCE].fixed {
                let before = list[COVARIANCE].clone();
                let values = list[COVARIANCE].values_mut();
                values.fill(0.0);
                for (cell, &variance) in rough[COVARIANCE].values().iter().enumerate() {
                    values[self.variance(cell / self.width, cell % self.width)] = variance;
                }
                list[COVARIANCE].conform_to(&before);
            }
        }
        fit(self, list)
    }
}

/// The parameter that holds a term of the regression.
fn owner(term: usize) -> usize {
    if term == 0 { MEAN } else { COEFFICIENTS }
}

/// Solves the normal equations, and takes no step in a direction that the data leave open.
fn least_squares(design: &DMatrix<f64>, targets: &DMatrix<f64>) -> DMatrix<f64> {
    let units = design.diagonal().map(|square| if square > 0.0 { square.sqrt() } else { f64::INFINITY });
    if !design.iter().all(|entry| entry.is_finite()) {
        return targets * 0.0;
    }
    let mut eigen = in_units(design, &units).symmetric_eigen();
    eigen.eigenvalues.apply(|value| *value = if *value > 1e-12 { value.recip() } else { 0.0 });
    in_units(&eigen.recompose(), &units) * targets
}
