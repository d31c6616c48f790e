//! Normal-Wishart distributions over the means and precisions of a Gaussian emission.

use nalgebra::{DMatrix, DVector};
use special::Gamma;

use super::Hyperparameters;
use crate::emission::{Conjugate, CovarianceType};
use crate::{Data, Emission, Parameter, Prior};

/// The default prior's scale, for a column whose variance is one or more.
const SCALE: f64 = 1e-3;
/// The most standard deviations between the two nearest states of a start.
const APART: f64 = 4.0;
/// Groups of rows with sharp borders are narrower than the states that they stand for.
const LEAST_WIDENING: f64 = 2.0;

/// The shape of the emission. A state has a block of `scale` to itself, unless all share one.
pub(super) struct Wishart {
    kind: CovarianceType,
    states: usize,
    pub width: usize,
}

impl Wishart {
    /// None unless the emission is Gaussian, without regressors.
    pub fn of(emission: &Emission) -> Option<Self> {
        let Some(Conjugate::NormalWishart(kind)) = emission.family().conjugate() else { return None };
        Some(Self { kind, states: emission.parameters().states(), width: emission.width() })
    }

    fn blocks(&self) -> usize {
        if self.kind == CovarianceType::Tied { 1 } else { self.states }
    }

    fn block_len(&self) -> usize {
        match self.kind {
            CovarianceType::Spherical => 1,
            CovarianceType::Diag => self.width,
            CovarianceType::Tied | CovarianceType::Full => self.width * self.width,
        }
    }

    /// One value for each entry of `scale`, from one a block.
    fn spread(&self, values: &[f64]) -> impl Iterator<Item = f64> {
        values.iter().flat_map(|&value| std::iter::repeat_n(value, self.block_len()))
    }

    pub fn set_defaults(&self, data: &Data, prior: &mut Hyperparameters) {
        let (mut means, mut squares, width) = (vec![0.0; self.width], vec![0.0; self.width], self.width);
        for (seen, row) in data.sequences().iter().flatten().enumerate() {
            for ((mean, squares), value) in means.iter_mut().zip(&mut squares).zip(data.row(row)) {
                let step = value - *mean;
                *mean += step / (seen + 1) as f64;
                *squares += step * (value - *mean);
            }
        }
        let variances = squares.iter().map(|squares| squares / data.frames() as f64);
        let scales: Vec<_> =
            variances.map(|v| SCALE * if v.is_normal() { v.min(1.0) } else { 1.0 }).collect();
        let block = match self.kind {
            CovarianceType::Spherical => vec![scales.iter().sum::<f64>() / width as f64],
            CovarianceType::Diag => scales,
            _ => DMatrix::from_diagonal(&DVector::from_vec(scales)).as_slice().to_vec(),
        };
        (prior.means, prior.beta) = (means.repeat(self.states), vec![1.0; self.states]);
        (prior.dof, prior.scale) = (vec![width as f64; self.blocks()], block.repeat(self.blocks()));
    }

    /// The inverse of each mean precision.
    pub fn covariances(&self, posterior: &Hyperparameters) -> Vec<f64> {
        posterior.scale.iter().zip(self.spread(&posterior.dof)).map(|(scale, dof)| scale / dof).collect()
    }

    /// The priors under which the family's M-step gives the posterior's centres and covariances.
    pub fn as_data(&self, prior: &Hyperparameters) -> [Prior; 2] {
        let weight: Vec<_> =
            prior.beta.iter().flat_map(|&beta| std::iter::repeat_n(beta, self.width)).collect();
        let total = prior.means.iter().zip(&weight).map(|(mean, beta)| mean * beta).collect();
        [
            Prior { total, weight },
            Prior { total: prior.scale.clone(), weight: self.spread(&prior.dof).collect() },
        ]
    }

    /// Takes on that M-step's mean and covariance, where they are not fixed.
    pub fn update(
        &self,
        estimates: &[Parameter],
        visits: &[f64],
        prior: &Hyperparameters,
        posterior: &mut Hyperparameters,
    ) {
        let (mean, covariance) = (&estimates[0], &estimates[1]);
        if !mean.fixed {
            posterior.means = mean.values().to_vec();
            posterior.beta = prior.beta.iter().zip(visits).map(|(beta, visits)| beta + visits).collect();
        }
        if !covariance.fixed {
            let pooled = visits.chunks(self.states / self.blocks()).map(|visits| visits.iter().sum::<f64>());
            posterior.dof = prior.dof.iter().zip(pooled).map(|(dof, visits)| dof + visits).collect();
            let scales =
                covariance.values().iter().zip(self.spread(&posterior.dof)).map(|(value, dof)| value * dof);
            posterior.scale = scales.collect();
        }
    }

    /// Widens all covariances alike until the two nearest states overlap. A start is only a guess, and states that
    /// share no frames cannot trade any.
    pub fn soften(&self, posterior: &mut Hyperparameters) {
        let (covariances, width) = (self.covariances(posterior), self.width);
        let distance = |(state, other): (usize, usize)| {
            let block = &covariances[state % self.blocks() * self.block_len()..][..self.block_len()];
            let variances = block.iter().step_by(if block.len() > width { width + 1 } else { 1 }).cycle();
            let gaps =
                (0..width).map(|j| posterior.means[state * width + j] - posterior.means[other * width + j]);
            gaps.zip(variances).map(|(gap, variance)| gap * gap / variance).sum::<f64>()
        };
        let pairs = (0..self.states)
            .flat_map(|state| (0..state).flat_map(move |other| [(state, other), (other, state)]));
        let factor = pairs.map(distance).fold(f64::INFINITY, f64::min) / APART.powi(2);
        let factor = if factor.is_finite() { factor.max(LEAST_WIDENING) } else { 1.0 };
        posterior.scale.iter_mut().for_each(|scale| *scale *= factor);
    }

    /// Σ f((dof - i) / 2) over the columns, which makes the multivariate gamma and digamma functions.
    fn over_columns(&self, dof: f64, f: impl Fn(f64) -> f64) -> f64 {
        (0..self.width).map(|i| f((dof - i as f64) / 2.0)).sum()
    }

    /// For each state, E[ln N(x)] less the log-density at the centre and the mean precision.
    pub fn log_factors(&self, posterior: &Hyperparameters) -> Vec<f64> {
        let width = self.width as f64;
        let factor = |(beta, &dof): (&f64, &f64)| {
            0.5 * (self.over_columns(dof, Gamma::digamma) - width * (dof / 2.0).ln() - width / beta)
        };
        posterior.beta.iter().zip(posterior.dof.iter().cycle()).map(factor).collect()
    }

    /// The Kullback-Leibler divergence of the posterior from the prior.
    pub fn divergence(&self, posterior: &Hyperparameters, prior: &Hyperparameters) -> f64 {
        let (width, sharing, mut total) = (self.width as f64, self.states / self.blocks(), 0.0);
        let scales = posterior.scale.chunks(self.block_len()).zip(prior.scale.chunks(self.block_len()));
        for (block, (scale, first_scale)) in scales.enumerate() {
            let (dof, first_dof, mut shifts) = (posterior.dof[block], prior.dof[block], Vec::new());
            for state in block * sharing..(block + 1) * sharing {
                let (ratio, cells) =
                    (prior.beta[state] / posterior.beta[state], state * self.width..(state + 1) * self.width);
                total += 0.5 * width * (ratio - 1.0 - ratio.ln());
                shifts.extend(
                    cells.map(|cell| (posterior.means[cell] - prior.means[cell]) * prior.beta[state].sqrt()),
                );
            }
            let (log_ratio, trace) =
                self.compare(scale, first_scale, &DMatrix::from_vec(self.width, sharing, shifts));
            total += 0.5 * (first_dof * log_ratio + dof * (trace - width))
                + 0.5 * (dof - first_dof) * self.over_columns(dof, Gamma::digamma)
                + (self.over_columns(first_dof, libm::lgamma) - self.over_columns(dof, libm::lgamma));
        }
        total
    }

    /// ln |S| - ln |S₀|, and the trace of S⁻¹ (S₀ + shifts shiftsᵀ).
    fn compare(&self, scale: &[f64], first: &[f64], shifts: &DMatrix<f64>) -> (f64, f64) {
        if matches!(self.kind, CovarianceType::Spherical | CovarianceType::Diag) {
            let columns = shifts.iter().zip(scale.iter().zip(first).cycle());
            return columns.fold((0.0, 0.0), |(log_ratio, trace), (shift, (scale, first))| {
                (log_ratio + scale.ln() - first.ln(), trace + (first + shift * shift) / scale)
            });
        }
        let [scale, first] =
            [scale, first].map(|values| DMatrix::from_row_slice(self.width, self.width, values));
        let spread = &first + shifts * shifts.transpose();
        let Some((scale, first)) = scale.cholesky().zip(first.cholesky()) else {
            return (f64::NAN, f64::NAN);
        };
        (scale.ln_determinant() - first.ln_determinant(), scale.solve(&spread).trace())
    }
}
