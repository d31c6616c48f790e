//! Families whose columns are independent given the state. Such a family describes one column in one
//! state; the loops over states and columns, and the missing values, are taken care of here.

mod cell;
mod sharing;
mod table;

use std::fmt::Debug;

pub(super) use cell::NEGLIGIBLE;
pub use cell::{Cell, Estimate};
pub(super) use table::{DerivedFrames, LawGrid};

use super::collapse::{UNUSED, judge};
use super::family::refuse_prior;
use super::{Collapse, Density, Family, Points, Responder, Spread, Tails, fit_weighted};
use crate::simd::{Simd, Vector};
use crate::{Axis, Domain, Parameter, Parameters, Result, Rng, Support};

/// The most parameters that a [`Univariate`] family has, and the most sums that its [`Law`] keeps.
const MOST: usize = 6;

/// A [`Family`] of distributions of one column, which then serves for any number of columns.
///
/// Each parameter is an array of states × columns. `examples/own_family.rs` defines such a family.
pub trait Univariate: Debug + Send + Sync {
    /// The name under which the family is saved.
    const NAME: &'static str;
    /// The values that a column may hold.
    const SUPPORT: Support;
    /// The name, domain and initial value of each parameter; six at most.
    const PARAMETERS: &'static [(&'static str, Domain, f64)];
    /// Whether [`update`](Self::update) weighs priors. If not, a prior is refused.
    const TAKES_PRIORS: bool = false;
    /// Whether [`update`](Self::update) can lower Q. See [`Family::may_overshoot`].
    const MAY_OVERSHOOT: bool = false;

    /// The distribution at given parameters.
    type Law: Law + 'static;

    /// Moves a cell near its points, if its M-step needs that. A first guess takes two M-steps from there.
    fn start(_cell: &mut Cell, _points: Points) {}

    /// The M-step for a cell that has weight or a prior. See [`Family::maximize`].
    fn update(cell: &mut Cell);

    /// The gradient of Q in the cell's parameters. See [`Family::gradient`].
    fn slopes(_cell: &Cell) -> Option<Vec<f64>> {
        None
    }

    /// The cell's share of [`Family::log_prior`].
    fn log_prior_of(_cell: &Cell) -> f64 {
        0.0
    }

    /// Widens a cell whose standard deviation is below [`Cell::least_deviation`]. It is called after each
    /// [`update`](Self::update), and must not use the sums.
    fn widen(_cell: &mut Cell) {}

    /// What the cell's rows say of its spread, in a family whose density can shrink onto one value.
    fn spread(_cell: &Cell) -> Option<Spread> {
        None
    }

    /// See [`Family::calibrate`].
    fn adapt(_parameters: &mut Parameters, _inputs: &[f64]) {}

    /// `Some(Responder::of::<Self::Law>())` if the law is a [`Response`](super::Response), so that the parameters can
    /// depend on covariates.
    fn response() -> Option<Responder> {
        None
    }

    /// The distributions of all cells, for a family that has more than one [`Law`] to choose from.
    fn table(parameters: &Parameters) -> Box<dyn Density> {
        Box::new(LawGrid::<Self::Law>::of(parameters))
    }
}

/// The distribution of one column in one state. It never sees a missing value.
///
/// Mark each method that takes vectors `#[inline(always)]`, or it runs many times slower.
pub trait Law: Send + Sync {
    /// How many sums [`accumulate`](Self::accumulate) keeps; six at most.
    const SUMS: usize;
    /// Whether [`derive`](Self::derive) is in use.
    const DERIVES: bool = false;
    /// Whether the log-density takes so few operations that several states should be worked on at once.
    const LIGHT: bool = false;

    /// The distribution with these parameters, in the order of [`Univariate::PARAMETERS`].
    fn new(parameters: &[f64]) -> Self;

    /// Functions of the value that all states need, such as its logarithm.
    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        [x; 2]
    }

    /// A term of the log-density that is the same in all states, if there is one.
    #[inline(always)]
    fn log_base<S: Simd>(_value: Value<S>) -> Option<Vector<S>> {
        None
    }

    /// The rest of the log-density. NaN and `f64::MIN` count as -∞.
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S>;

    /// A term of [`log_density`](Self::log_density) that [`add_log_density`](Self::add_log_density) leaves out, so
    /// that it can be added once for all columns.
    fn log_constant(&self) -> f64 {
        0.0
    }

    /// `sum` plus the log-density without its [constant](Self::log_constant).
    #[inline(always)]
    fn add_log_density<S: Simd>(&self, value: Value<S>, sum: Vector<S>) -> Vector<S> {
        sum + self.log_density(value)
    }

    /// Adds the weighted value to the sufficient statistics. The weights themselves are summed already.
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]);

    /// Draws a value for each lane.
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S>;

    /// The expected value.
    fn mean(&self) -> f64;

    /// See [`Density::resultant`].
    fn resultant(&self) -> f64 {
        1.0
    }

    /// The probabilities of falling below and above the value in each lane. A lane with NaN may get anything.
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>>;
}

/// An observed value in each lane.
#[derive(Clone, Copy)]
pub struct Value<S: Simd> {
    /// The value itself.
    pub x: Vector<S>,
    /// What [`Law::derive`] made of it.
    pub derived: [Vector<S>; 2],
}

/// Every cell in turn, state after state.
fn cells<U: Univariate>(parameters: &Parameters, statistics: &[f64]) -> impl Iterator<Item = Cell> {
    statistics
        .chunks_exact(1 + U::Law::SUMS)
        .enumerate()
        .map(|(index, sums)| Cell::read(parameters, index, sums))
}

impl<U: Univariate> Family for U {
    fn name(&self) -> &'static str {
        U::NAME
    }

    fn support(&self) -> Support {
        U::SUPPORT
    }

    fn responder(&self) -> Option<Responder> {
        U::response()
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        const { assert!(U::PARAMETERS.len() <= MOST && U::Law::SUMS <= MOST) };
        Parameter::for_each_cell(U::PARAMETERS, &[Axis::State(states), Axis::Column(width)])
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        if !U::TAKES_PRIORS {
            parameters.list().iter().try_for_each(|parameter| refuse_prior(parameter, U::NAME))?;
        }
        sharing::check::<U>(parameters)?;
        Ok(U::table(parameters))
    }

    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        let shared = sharing::steps::<U>(parameters, statistics);
        for (index, sums) in statistics.chunks_exact_mut(1 + U::Law::SUMS).enumerate() {
            let mut cell = Cell::read(parameters, index, sums);
            if cell.count > NEGLIGIBLE || U::TAKES_PRIORS {
                U::update(cell.without_shared(parameters));
                U::widen(&mut cell);
                cell.write(parameters, index, sums);
            }
        }
        shared.iter().for_each(|step| step.take::<U>(parameters, statistics));
    }

    fn may_overshoot(&self, parameters: &Parameters) -> bool {
        U::MAY_OVERSHOOT || parameters.list().iter().any(Parameter::is_tied)
    }

    fn log_prior(&self, parameters: &Parameters) -> f64 {
        if parameters.list().iter().all(|parameter| parameter.prior().is_none()) {
            return 0.0;
        }
        let cells = 0..parameters.states() * parameters.width();
        cells.map(|index| U::log_prior_of(&Cell::read(parameters, index, &[0.0]))).sum()
    }

    fn gradient(&self, parameters: &Parameters, statistics: &[f64]) -> Option<Vec<f64>> {
        let slopes: Vec<_> =
            cells::<U>(parameters, statistics).map(|cell| U::slopes(&cell)).collect::<Option<_>>()?;
        Some((0..U::PARAMETERS.len()).flat_map(|which| slopes.iter().map(move |cell| cell[which])).collect())
    }

    fn calibrate(&self, parameters: &mut Parameters, inputs: &[f64]) {
        U::adapt(parameters, inputs);
    }

    fn guess(&self, parameters: &mut Parameters, inputs: &[f64], weights: &[f64], _: &mut Rng) -> Result<()> {
        let (states, width) = (parameters.states(), parameters.width());
        for index in 0..states * width {
            let mut cell = Cell::read(parameters, index, &[0.0]);
            U::start(&mut cell, Points::new(inputs, width, index % width, weights, states, index / width));
            U::widen(&mut cell);
            cell.write(parameters, index, &mut [0.0]);
        }
        parameters.list_mut().iter_mut().for_each(|parameter| parameter.conform_to(&parameter.clone()));
        fit_weighted(self, parameters, inputs, weights, 2)
    }

    fn keep_to_resolution(&self, parameters: &mut Parameters) {
        for index in 0..parameters.states() * parameters.resolutions().len() {
            let mut cell = Cell::read(parameters, index, &[0.0]);
            U::widen(&mut cell);
            cell.write(parameters, index, &mut [0.0]);
        }
    }

    fn collapse(&self, parameters: &Parameters, statistics: &[f64]) -> Vec<Collapse> {
        let spread = |cell: Cell| U::spread(&cell).filter(|_| cell.count > UNUSED);
        let spreads: Vec<_> = cells::<U>(parameters, statistics).map(spread).collect();
        judge(&spreads, parameters.width(), parameters.resolutions())
    }
}
