//! A set of multivariate normal distributions, called *components*: the states of a Gaussian, or the parts
//! of every state of a mixture.
//!
//! Densities and statistics are both taken about each component's own mean, so neither offsets nor units
//! cost any digits. Columns that are independent go through [`NormalLaw`], and all else through [`Joint`].

mod collapse;
mod column;
mod constrained;
mod estimate;
mod factor;
mod floor;
mod gapped;
mod gaps;
mod joint;

use std::ops::Range;

pub(super) use column::{NormalLaw, move_mean};
pub(super) use joint::Joint;
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::univariate::LawGrid;
use super::{Density, Law};
use crate::error::require;
use crate::limits::MAX_VALUES;
use crate::simd::Row;
use crate::{Axis, Domain, Frames, Parameter, Result};

/// The form of a Gaussian's covariance, which sets the shape of the parameter `covariance`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum CovarianceType {
    /// One variance for all columns: an array of states.
    Spherical,
    /// A variance for each column: states × columns.
    #[default]
    Diag,
    /// One matrix for all states, or for all components of each state in a mixture: columns × columns.
    Tied,
    /// A matrix for each state: states × columns × columns.
    Full,
}

impl CovarianceType {
    /// The name of a family with this covariance, which is worth a mention only where it makes a difference.
    pub(super) fn title(self, family: &str, width: usize) -> String {
        if width == 1 && self != Self::Tied {
            return family.into();
        }
        format!("{family}, {} covariance", format!("{self:?}").to_lowercase())
    }
}

impl TryFrom<String> for CovarianceType {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<Self, String> {
        match name.as_str() {
            "spherical" => Ok(Self::Spherical),
            "diag" => Ok(Self::Diag),
            "tied" => Ok(Self::Tied),
            "full" => Ok(Self::Full),
            _ => Err(format!(
                "covariance_type must be \"spherical\", \"diag\", \"tied\" or \"full\", not {name:?}"
            )),
        }
    }
}

/// Where each parameter stands in the list that [`NormalSet::declare`] makes. The last two are there only in
/// a regression.
const MEAN: usize = 0;
const COVARIANCE: usize = 1;
const COEFFICIENTS: usize = 2;
const ORIGIN: usize = 3;

/// How the parameters and statistics of the components are arranged.
#[derive(Clone, Copy)]
pub(super) struct NormalSet {
    pub kind: CovarianceType,
    pub components: usize,
    /// How many consecutive components share a tied matrix.
    pub group: usize,
    pub width: usize,
    pub regressors: usize,
}

impl NormalSet {
    /// Declares the parameters. `axes` is the shape of the components; a tied matrix lacks the last axis.
    pub fn declare(self, axes: &[Axis]) -> Result<Vec<Parameter>> {
        let array = |name, domain, axes: &[Axis], inner: &[Axis]| {
            Parameter::new(name, domain, &[axes, inner].concat())
        };
        let (width, column, regressor) =
            (self.width, || Axis::Column(self.width), || Axis::Regressor(self.regressors));
        let covariance = match self.kind {
            CovarianceType::Spherical => array("covariance", Domain::Positive, axes, &[]),
            CovarianceType::Diag => array("covariance", Domain::Positive, axes, &[column()]),
            CovarianceType::Tied => {
                array("covariance", Domain::Covariance, &axes[..axes.len() - 1], &[column(), column()])
            }
            CovarianceType::Full => array("covariance", Domain::Covariance, axes, &[column(), column()]),
        };
        let mut list =
            vec![array("mean", Domain::Real, axes, &[column()])?, covariance?.with_caption("variance")];
        if self.regressors > 0 {
            require!(
                self.side().saturating_pow(2).saturating_mul(self.components) <= MAX_VALUES,
                "a regression of {width} columns on {} regressors in {} states needs more than {MAX_VALUES} sums",
                self.regressors,
                self.components
            );
            list.push(array("coefficients", Domain::Real, axes, &[column(), regressor()])?);
            list.push(array("origin", Domain::Real, &[], &[regressor()])?);
            list[ORIGIN].fixed = true;
        }
        Ok(list)
    }

    /// The distributions at these parameters.
    pub fn normals(self, list: &[Parameter]) -> Result<Normals<'_>> {
        if self.is_joint() {
            return Joint::new(self, list).map(Normals::Joint);
        }
        let (means, variances) = (list[MEAN].values(), list[COVARIANCE].values());
        let mut laws = Vec::with_capacity(means.len());
        for (component, means) in means.chunks_exact(self.width).enumerate() {
            let law = |(column, &mean)| NormalLaw::new(&[mean, variances[self.variance(component, column)]]);
            laws.extend(means.iter().enumerate().map(law));
        }
        Ok(Normals::Apart(LawGrid::new(laws, self.width)))
    }

    /// How many sums the components keep.
    pub fn statistics_len(self) -> usize {
        self.components * if self.is_joint() { self.side().pow(2) } else { 3 * self.width }
    }

    /// The statistics with other weights behind each component's scatter, for a set whose columns are taken together.
    pub fn with_counts(self, statistics: &[f64], counts: &[f64]) -> Vec<f64> {
        let mut statistics = statistics.to_vec();
        let components = statistics.chunks_exact_mut(self.statistics_len() / self.components);
        components.zip(counts).for_each(|(sums, &count)| sums[0] = count);
        statistics
    }

    fn has_matrices(self) -> bool {
        self.width > 1 && matches!(self.kind, CovarianceType::Tied | CovarianceType::Full)
    }

    /// Whether the columns have to be taken together. If so, a component's statistics are the lower
    /// triangle of Σ γ v vᵀ for v = (1, regressors, residuals). If not, each column has Σ γ (1, d, d²).
    fn is_joint(self) -> bool {
        self.has_matrices() || self.regressors > 0
    }

    /// The length of that v.
    fn side(self) -> usize {
        1 + self.regressors + self.width
    }

    /// How many consecutive components have one covariance.
    fn sharing(self) -> usize {
        if self.kind == CovarianceType::Tied { self.group } else { 1 }
    }

    /// Where a component's variance of one column stands in `covariance`.
    fn variance(self, component: usize, column: usize) -> usize {
        match self.kind {
            CovarianceType::Spherical => component,
            CovarianceType::Diag => component * self.width + column,
            _ => (component / self.sharing() * self.width + column) * self.width + column,
        }
    }

    /// A component's covariance as a matrix.
    fn covariance(self, values: &[f64], component: usize) -> DMatrix<f64> {
        if !self.has_matrices() {
            let variances = (0..self.width).map(|column| values[self.variance(component, column)]);
            return DMatrix::from_diagonal(&DVector::from_iterator(self.width, variances));
        }
        let (values, width) = (&values[self.variance(component, 0)..], self.width);
        DMatrix::from_fn(width, width, |i, j| 0.5 * (values[i * width + j] + values[j * width + i]))
    }

    /// A component's joint statistics as a symmetric matrix.
    fn products(self, statistics: &[f64], component: usize) -> DMatrix<f64> {
        let side = self.side();
        DMatrix::from_fn(side, side, |i, j| statistics[(component * side + i.max(j)) * side + i.min(j)])
    }
}

/// The components at given parameters. As a [`Density`], each component is a state.
pub(super) enum Normals<'a> {
    Apart(LawGrid<NormalLaw>),
    Joint(Joint<'a>),
}

impl<'a> Normals<'a> {
    pub fn boxed(self) -> Box<dyn Density + 'a> {
        match self {
            Self::Apart(table) => Box::new(table),
            Self::Joint(joint) => Box::new(joint),
        }
    }

    pub fn density(&self) -> &dyn Density {
        match self {
            Self::Apart(table) => table,
            Self::Joint(joint) => joint,
        }
    }

    /// The log-densities of some components, with a row for each of them in every step of `out`.
    pub fn log_density_of(&self, components: Range<usize>, frames: &Frames, out: &mut [Row]) {
        match self {
            Self::Apart(table) => table.log_density_of(components, frames, out),
            Self::Joint(joint) => joint.log_density_of(components, frames, out),
        }
    }

    /// Adds to the statistics of some components, with a row of `weights` for each in every step.
    pub fn accumulate_of(
        &self,
        components: Range<usize>,
        frames: &Frames,
        weights: &[Row],
        sums: &mut [f64],
    ) {
        match self {
            Self::Apart(table) => table.accumulate_of(components, frames, weights, sums),
            Self::Joint(joint) => joint.accumulate_of(components, frames, weights, sums),
        }
    }
}
