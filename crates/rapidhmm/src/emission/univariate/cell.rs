//! The parameters and statistics of one column in one state, as an M-step sees them.

use super::MOST;
use crate::emission::Spread;
use crate::{Domain, Parameter, Parameters};

/// A weight below this is rounding, and says nothing about the data.
pub(in crate::emission) const NEGLIGIBLE: f64 = 1e-100;

/// One value of a parameter, with the settings that say how it is fitted.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Estimate {
    /// The present value.
    pub value: f64,
    /// Whether it has to stay as it is.
    pub fixed: bool,
    /// The least value that it may be given.
    pub floor: f64,
    /// The greatest.
    pub ceiling: f64,
    /// What a prior adds to the statistic.
    pub prior_total: f64,
    /// What a prior adds to the count.
    pub prior_weight: f64,
    /// The value that it gets whatever the M-step proposes, because the states share it.
    pub(in crate::emission) pinned: Option<f64>,
    /// Whether it was given as a value that rules an event out. Most M-steps cannot leave such a value in any case.
    pub(in crate::emission) is_ruled_out: bool,
}

impl Estimate {
    /// The value at `index`, which belongs to this observed column.
    pub(in crate::emission) fn of(parameter: &Parameter, index: usize, column: usize) -> Self {
        let least = match parameter.domain() {
            Domain::Real | Domain::Angle => f64::MIN,
            // Far enough from zero for its reciprocal to be of use.
            Domain::Positive | Domain::Covariance => 1e-300,
            Domain::NonNegative | Domain::Probability | Domain::Simplex => 0.0,
        };
        Self {
            value: parameter.values()[index],
            fixed: parameter.is_held(index),
            pinned: None,
            is_ruled_out: parameter.is_ruled_out(index),
            floor: parameter.floor.get(column).map_or(least, |floor| floor.max(least)),
            ceiling: if parameter.domain() == Domain::Probability { 1.0 } else { f64::MAX },
            prior_total: parameter.prior().map_or(0.0, |prior| prior.total[index]),
            prior_weight: parameter.prior().map_or(0.0, |prior| prior.weight[index]),
        }
    }

    /// Takes the nearest value within bounds, unless the parameter is fixed or `value` is not finite.
    pub fn set(&mut self, value: f64) {
        if !self.fixed && value.is_finite() {
            self.value = self.pinned.unwrap_or(value.max(self.floor).min(self.ceiling));
        }
    }

    /// What `rows` rows say of a spread that this value sets, unless it is fixed.
    pub fn spread(self, rows: f64, resting_value: Option<f64>) -> Option<Spread> {
        (!self.fixed).then_some(Spread { rows, resting_value })
    }

    /// Takes the value `sum / count`, weighed against the prior.
    pub fn set_average(&mut self, sum: f64, count: f64) {
        if count + self.prior_weight > NEGLIGIBLE {
            self.set((sum + self.prior_total) / (count + self.prior_weight));
        }
    }
}

/// The parameters and sufficient statistics of one column in one state.
#[derive(Clone, Debug)]
pub struct Cell {
    /// Σ γₜ over the frames in which the column is present.
    pub count: f64,
    /// The least standard deviation that the column's resolution allows. It is zero outside a fit.
    pub least_deviation: f64,
    estimates: [Estimate; MOST],
    sums: [f64; MOST],
}

impl Cell {
    /// The parameters and the sums, each in the order that the family declared.
    pub fn parts<const P: usize, const N: usize>(&self) -> ([Estimate; P], [f64; N]) {
        const { assert!(P <= MOST && N <= MOST) };
        (std::array::from_fn(|i| self.estimates[i]), std::array::from_fn(|i| self.sums[i]))
    }

    /// The parameters and the sums, for changing.
    pub fn parts_mut<const P: usize, const N: usize>(&mut self) -> (&mut [Estimate; P], &mut [f64; N]) {
        const { assert!(P <= MOST && N <= MOST) };
        self.estimates.first_chunk_mut().zip(self.sums.first_chunk_mut()).expect("the lengths were checked")
    }

    /// The cell at `index`, whose `statistics` are its count and then its sums.
    pub(super) fn read(parameters: &Parameters, index: usize, statistics: &[f64]) -> Self {
        let resolution = parameters.resolutions().get(index % parameters.width());
        let least_deviation = resolution.map_or(0.0, |resolution| resolution.least_deviation());
        let mut cell =
            Self { count: statistics[0], least_deviation, estimates: Default::default(), sums: [0.0; MOST] };
        for (estimate, parameter) in cell.estimates.iter_mut().zip(parameters.list()) {
            *estimate = Estimate::of(parameter, index, index % parameters.width());
        }
        cell.sums.iter_mut().zip(&statistics[1..]).for_each(|(to, from)| *to = *from);
        cell
    }

    /// Holds the values that all states share, since no single cell can estimate them.
    pub(super) fn without_shared(&mut self, parameters: &Parameters) -> &mut Self {
        self.estimates
            .iter_mut()
            .zip(parameters.list())
            .for_each(|(one, parameter)| one.fixed |= parameter.is_tied());
        self
    }

    /// Holds all values but one, which may be pinned to a target.
    pub(super) fn free_only(&mut self, which: usize, pinned: Option<f64>) -> &mut Self {
        self.estimates.iter_mut().enumerate().for_each(|(place, estimate)| estimate.fixed = place != which);
        self.estimates[which].pinned = pinned;
        self
    }

    pub(super) fn value(&self, which: usize) -> f64 {
        self.estimates[which].value
    }

    pub(super) fn write(&self, parameters: &mut Parameters, index: usize, statistics: &mut [f64]) {
        for (parameter, estimate) in parameters.list_mut().iter_mut().zip(&self.estimates) {
            parameter.values_mut()[index] = estimate.value;
        }
        statistics[1..].iter_mut().zip(self.sums).for_each(|(to, from)| *to = from);
    }
}
