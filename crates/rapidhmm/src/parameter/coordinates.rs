//! The free values of some parameters as one unconstrained vector: any point of it gives valid values.
//!
//! | Domain | Value at coordinate u |
//! |---|---|
//! | real, angle | u |
//! | positive | eᵘ |
//! | not negative | u² |
//! | probability | sin² u |
//! | simplex | uᵢ² / Σ u², times what the held values leave. Scaling a distribution's coordinates changes nothing. |
//! | covariance | LLᵀ, where Lᵢᵢ = exp(uᵢᵢ / 2) and Lᵢⱼ = Lᵢᵢ uᵢⱼ |
//!
//! Probabilities and rates use square roots rather than logarithms, so that one which fades to zero approaches
//! a finite point like any other.

use std::f64::consts::{FRAC_PI_2, TAU};

use nalgebra::DMatrix;

use super::constraints::FreeValues;
use super::{Domain, Parameter};

/// A cautious step multiplies or divides the root of a probability by at most this, so none becomes or leaves zero.
const ROOT_REACH: f64 = 10.0;
/// The most that a cautious step adds to a logarithm, or takes from it.
const LOG_REACH: f64 = 2.0;

/// The place of each free value in the vector. Every method takes the same parameters, in the same order.
#[derive(Clone, Debug)]
pub(crate) struct Coordinates {
    parts: Vec<Part>,
    len: usize,
}

/// One parameter's share of the vector.
#[derive(Clone, Debug)]
struct Part {
    first: usize,
    free: FreeValues,
}

impl Part {
    fn range(&self) -> std::ops::Range<usize> {
        self.first..self.first + self.free.indices.len()
    }
}

impl Coordinates {
    pub fn of<'a>(parameters: impl IntoIterator<Item = &'a Parameter>) -> Self {
        let mut len = 0;
        let part = |parameter: &Parameter| {
            let part = Part { first: len, free: parameter.free_values() };
            len = part.range().end;
            part
        };
        let parts = parameters.into_iter().map(part).collect();
        Self { parts, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// For each parameter, the index of the value that each of its coordinates stands for.
    pub fn indices(&self) -> impl Iterator<Item = &[usize]> {
        self.parts.iter().map(|part| &part.free.indices[..])
    }

    /// The point at which the parameters are. Angles are taken within half a turn of those in `near`, if that is
    /// not empty.
    pub fn read<'a>(&self, parameters: impl IntoIterator<Item = &'a Parameter>, near: &[f64]) -> Vec<f64> {
        let mut point = Vec::with_capacity(self.len);
        for (Part { first, free }, parameter) in self.parts.iter().zip(parameters) {
            let values = free.indices.iter().map(|&index| parameter.values[index]);
            match parameter.domain {
                Domain::Angle => point.extend(values.zip(*first..).map(|(angle, place)| {
                    near.get(place).map_or(angle, |near| near + libm::remainder(angle - near, TAU))
                })),
                Domain::Covariance => {
                    for block in &free.blocks {
                        factor(
                            &parameter.values[free.indices[block.start]..],
                            parameter.row_len(),
                            &mut point,
                        );
                    }
                }
                domain => point.extend(values.map(|value| domain.coordinate(value))),
            }
        }
        point
    }

    /// Sets the free values to those at `point`.
    pub fn write<'a>(&self, parameters: impl IntoIterator<Item = &'a mut Parameter>, point: &[f64]) {
        for (part, parameter) in self.parts.iter().zip(parameters) {
            write(&part.free, parameter, &point[part.range()]);
        }
    }

    /// Moves parameters that are at `from` towards `to`, as far as is safe in one step and as their floors allow.
    /// A parameter whose coordinates are equal in `from` and `to` is not rewritten, so rounding cannot change it.
    pub fn step<'a>(
        &self,
        parameters: impl IntoIterator<Item = &'a mut Parameter>,
        from: &[f64],
        to: &[f64],
    ) {
        let mut reached = Vec::new();
        for (part, parameter) in self.parts.iter().zip(parameters) {
            let (from, to) = (&from[part.range()], &to[part.range()]);
            if from != to {
                let steps = part.free.indices.iter().zip(from.iter().zip(to));
                reached.clear();
                reached.extend(steps.map(|(&index, (&from, &to))| cautious(parameter, index, from, to)));
                write(&part.free, parameter, &reached);
            }
        }
    }

    /// Applies the chain rule to turn `slopes` into the gradient with respect to the coordinates at `point`. `slopes`
    /// has the partial derivative for every value of every parameter, concatenated in order and ignoring all
    /// constraints.
    pub fn pull_back<'a>(
        &self,
        parameters: impl IntoIterator<Item = &'a Parameter>,
        point: &[f64],
        mut slopes: &[f64],
    ) -> Vec<f64> {
        let mut gradient = Vec::with_capacity(self.len);
        for (part, parameter) in self.parts.iter().zip(parameters) {
            let (FreeValues { indices, blocks }, point) = (&part.free, &point[part.range()]);
            let mut own = slopes.split_off(..parameter.values.len()).unwrap_or_default().to_vec();
            parameter.pool(&mut own);
            for block in blocks {
                let (indices, point) = (&indices[block.clone()], &point[block.clone()]);
                if parameter.domain == Domain::Covariance {
                    pull_back_matrix(&own[indices[0]..], parameter.row_len(), point, &mut gradient);
                    continue;
                }
                let total: f64 = indices.iter().map(|&index| parameter.values[index]).sum();
                let mean =
                    indices.iter().map(|&index| own[index] * parameter.values[index]).sum::<f64>() / total;
                let scale = 2.0 * total / point.iter().map(|root| root * root).sum::<f64>();
                gradient.extend(
                    indices.iter().zip(point).map(|(&index, root)| scale * root * (own[index] - mean)),
                );
            }
            if blocks.is_empty() {
                let slope = |(&index, &at): (&usize, &f64)| own[index] * parameter.domain.derivative(at);
                gradient.extend(indices.iter().zip(point).map(slope));
            }
        }
        gradient
    }
}

impl Domain {
    /// The coordinate of a single value.
    pub(crate) fn coordinate(self, value: f64) -> f64 {
        match self {
            Self::Real | Self::Angle => value,
            Self::Positive | Self::Covariance => value.ln(),
            Self::NonNegative | Self::Simplex => value.sqrt(),
            Self::Probability => value.sqrt().asin(),
        }
    }

    /// The single value at a coordinate.
    pub(crate) fn value_at(self, coordinate: f64) -> f64 {
        match self {
            Self::Real => coordinate,
            Self::Angle => libm::remainder(coordinate, TAU),
            Self::Positive | Self::Covariance => coordinate.exp().clamp(f64::MIN_POSITIVE, f64::MAX),
            Self::NonNegative | Self::Simplex => coordinate.powi(2),
            Self::Probability => coordinate.sin().powi(2),
        }
    }

    /// The derivative of [`value_at`](Self::value_at).
    pub(crate) fn derivative(self, coordinate: f64) -> f64 {
        match self {
            Self::Real | Self::Angle => 1.0,
            Self::Positive | Self::Covariance => coordinate.exp(),
            Self::NonNegative | Self::Simplex => 2.0 * coordinate,
            Self::Probability => (2.0 * coordinate).sin(),
        }
    }
}

fn write(FreeValues { indices, blocks }: &FreeValues, parameter: &mut Parameter, point: &[f64]) {
    let (domain, side) = (parameter.domain, parameter.row_len());
    let values = &mut parameter.values;
    for block in blocks {
        let (indices, point) = (&indices[block.clone()], &point[block.clone()]);
        if domain == Domain::Covariance {
            let lower = lower_factor(point, side);
            values[indices[0]..][..side * side].copy_from_slice((&lower * lower.transpose()).as_slice());
            continue;
        }
        let total: f64 = indices.iter().map(|&index| values[index]).sum();
        let scale = total / point.iter().map(|root| root * root).sum::<f64>();
        for (&index, root) in indices.iter().zip(point).filter(|_| scale.is_finite()) {
            values[index] = root * root * scale;
        }
    }
    if blocks.is_empty() {
        indices.iter().zip(point).for_each(|(&index, &at)| values[index] = domain.value_at(at));
    }
    if parameter.is_tied {
        let state_len = parameter.state_len();
        let (first, others) = parameter.values.split_at_mut(state_len);
        others.chunks_exact_mut(state_len).for_each(|copy| copy.copy_from_slice(first));
    }
}

/// How far one coordinate may go in a step from `from` to `to`.
fn cautious(parameter: &Parameter, index: usize, from: f64, to: f64) -> f64 {
    let root = |from: f64, to: f64| to.max(from / ROOT_REACH).min(from * ROOT_REACH);
    let (domain, side) = (parameter.domain, parameter.row_len());
    let reached = match domain {
        Domain::Real | Domain::Angle => to,
        Domain::Covariance if index / side % side != index % side => return to,
        Domain::Positive | Domain::Covariance => to.max(from - LOG_REACH).min(from + LOG_REACH),
        Domain::NonNegative | Domain::Simplex => root(from, to),
        Domain::Probability if from < FRAC_PI_2 / 2.0 => root(from, to).min(1.5),
        Domain::Probability => FRAC_PI_2 - root(FRAC_PI_2 - from, FRAC_PI_2 - to).min(1.5),
    };
    let floor = parameter.floor.get(index % parameter.floor.len().max(1));
    floor.map_or(reached, |&floor| reached.max(domain.coordinate(floor).min(from)))
}

/// Appends the coordinates of the matrix that `values` begin with, row after row of its lower triangle.
fn factor(values: &[f64], side: usize, out: &mut Vec<f64>) {
    let lower = DMatrix::from_row_slice(side, side, &values[..side * side]).cholesky();
    let lower = lower.map_or_else(|| DMatrix::identity(side, side), |factor| factor.unpack());
    for i in 0..side {
        out.extend((0..i).map(|j| lower[(i, j)] / lower[(i, i)]));
        out.push(2.0 * lower[(i, i)].ln());
    }
}

/// The Cholesky factor at a matrix's coordinates.
fn lower_factor(point: &[f64], side: usize) -> DMatrix<f64> {
    let mut lower = DMatrix::zeros(side, side);
    for i in 0..side {
        let row = &point[i * (i + 1) / 2..];
        let pivot = (row[i] / 2.0).exp();
        (0..=i).for_each(|j| lower[(i, j)] = pivot * if i == j { 1.0 } else { row[j] });
    }
    lower
}

/// With Σ = LLᵀ and G the gradient in Σ, the gradient in L is (G + Gᵀ)L.
fn pull_back_matrix(slopes: &[f64], side: usize, point: &[f64], out: &mut Vec<f64>) {
    let (slopes, lower) =
        (DMatrix::from_row_slice(side, side, &slopes[..side * side]), lower_factor(point, side));
    let in_factor = (&slopes + slopes.transpose()) * &lower;
    for i in 0..side {
        out.extend((0..i).map(|j| in_factor[(i, j)] * lower[(i, i)]));
        out.push(in_factor.row(i).dot(&lower.row(i)) / 2.0);
    }
}
