//! One-step-ahead randomised quantile residuals (Dunn and Smyth, 1996), also called normal pseudo-residuals.

use std::f64::consts::PI;

use rand::{RngExt, SeedableRng};

use super::predictive::{Predictive, tabulate};
use super::prepared::ObservedColumn;
use super::resting::RestingState;
use crate::emission::Tails;
use crate::inference::{Outcome, Output, Predict, Problem, Tile, sum_paths, sum_paths_in_logs};
use crate::model::Observed;
use crate::simd::{LANES, Row, Scratch, Simd, Vector};
use crate::{Data, Model, Result, Rng, Support, memory, vectorized};

/// A mass below this is mostly rounding error when it is found as what two tails leave.
const SMALL_MASS: f64 = 1e-6;
/// An angle this close to ±π is π itself, perhaps in single precision.
const ON_THE_CUT: f64 = 1e-6;
/// The most tails that are worked out in advance: 4 MB.
const TABULATED: usize = 1 << 18;
/// The share of a tail that the scaled recursion may have got wrong.
const TOLERANCE: f64 = 1e-10;

impl Model {
    /// Φ⁻¹ P(Xₜ ≤ xₜ | x₁..xₜ₋₁) for each observed column, as rows × columns. If the model is right, each column's
    /// residuals are independent and standard normal.
    ///
    /// A value with a probability of its own, such as a count, a zero or a frequent value on which a state rests, is
    /// placed at random within that probability,
    /// by a draw that depends only on the row and the column. A residual is NaN
    /// where the value or one of its lags is missing, and for an angle of ±π, which is both the least value and
    /// the greatest. It is at most 37.5 in size.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, Model, emission::Categorical};
    ///
    /// let model = Model::from_emissions(vec![Emission::new(Categorical { symbols: 3 }, 2, 1)?])?;
    /// let residuals = model.residuals(&Data::column(&[0_u8, 1, 2])?)?;
    /// assert!(residuals[0] < -0.43 && residuals[1].abs() < 0.44 && residuals[2] > 0.43);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn residuals(&self, data: &Data) -> Result<Vec<f64>> {
        self.residuals_with_seed(data, 0)
    }

    /// As [`residuals`](Self::residuals), with draws that also depend on a seed.
    pub fn residuals_with_seed(&self, data: &Data, seed: u64) -> Result<Vec<f64>> {
        let (rows, width) = (data.rows(), self.observed_width());
        let mut out =
            memory::zeros(rows.saturating_mul(width), format_args!("{rows} rows of {width} residuals"))?;
        self.residuals_into(data, seed, &mut out)?;
        Ok(out)
    }

    /// As [`residuals_with_seed`](Self::residuals_with_seed), into the caller's table.
    pub fn residuals_into(&self, data: &Data, seed: u64, out: &mut [f64]) -> Result<()> {
        let error_bound =
            self.write_residuals(data, seed, out, |problem, job| sum_paths(problem, job))?.error_bound;
        // The mass that keeps faint states from underflowing is nothing beside one, but may be much beside a tail.
        if error_bound > 0.0 {
            let trusted =
                vectorized!(s => Vector::splat(s, error_bound / TOLERANCE).normal_reach().largest());
            if out.iter().any(|residual| residual.abs() > trusted) {
                self.write_residuals(data, seed, out, |problem, job| sum_paths_in_logs(problem, job))?;
            }
        }
        Ok(())
    }

    fn write_residuals(
        &self,
        data: &Data,
        seed: u64,
        out: &mut [f64],
        solve: fn(Problem, &Predict) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let columns = ObservedColumn::all(self)?;
        let out = Output::table(data, columns.len(), out)?;
        let outcome = self.infer(data, |problem, observed| {
            let residuals = Residuals::new(self, observed, &columns, data, seed);
            let write = |tile: &Tile, predicted: &[Row]| {
                let with_start = observed.predictions_with_start(tile, predicted, false);
                let table = residuals.of(tile, with_start.as_deref().unwrap_or(predicted));
                // SAFETY: no two threads have the same row at once.
                unsafe { out.scatter(tile, &table) };
            };
            solve(problem, &Predict(&write))
        })?;
        outcome.total()?;
        Ok(outcome)
    }
}

/// What the residuals of a tile take, besides the states' probabilities.
struct Residuals<'a> {
    model: &'a Model,
    observed: &'a Observed<'a>,
    /// Each column, with the tails about its commonest counts.
    columns: Vec<(ObservedColumn, Vec<Tails>)>,
    /// For each column, the states that rest on one of its values.
    resting: Vec<Vec<RestingState>>,
    /// Added to the number of a value to seed its draw.
    key: u64,
}

impl<'a> Residuals<'a> {
    fn new(
        model: &'a Model,
        observed: &'a Observed,
        columns: &[ObservedColumn],
        data: &Data,
        seed: u64,
    ) -> Self {
        let affordable = (data.frames() / LANES).min(TABULATED / model.states() / columns.len()).min(1 << 12);
        let with_table = |&one: &ObservedColumn| {
            let repeats = one.support.is_discrete()
                && !model.emissions[one.emission].has_regressors()
                && !observed.density(one.emission).conditions_on_row();
            let counts = if repeats { affordable.min(one.support.range().1 as u32 as usize + 1) } else { 0 };
            (one, tabulate(observed.density(one.emission), one.column, counts, model.states()))
        };
        let resting = |&one: &ObservedColumn| {
            let (density, place) =
                (observed.density(one.emission), model.column_of(one.emission, one.column));
            match model.emissions[one.emission].has_regressors() {
                true => Vec::new(),
                false => RestingState::all(density, model.states(), one, data, place),
            }
        };
        Self {
            model,
            observed,
            resting: columns.iter().map(resting).collect(),
            columns: columns.iter().map(with_table).collect(),
            key: Rng::seed_from_u64(seed).random(),
        }
    }

    /// A uniform draw for one column in each lane of a step. It does not depend on how the rows were shared out.
    fn draws(&self, tile: &Tile, step: usize, column: usize) -> Row {
        Row(tile.spans.rows.map(|first| {
            let value = (first + step) * self.columns.len() + column;
            Rng::seed_from_u64(self.key.wrapping_add(value as u64)).sample(rand::distr::Open01)
        }))
    }

    /// A row for each column in every step.
    fn of(&self, tile: &Tile, predicted: &[Row]) -> Scratch {
        let (mut out, mut first) = (Scratch::new(tile.steps * self.columns.len()), 0);
        for (index, emission) in self.model.emissions.iter().enumerate() {
            let (density, frames) = (self.observed.density(index), self.observed.inputs(index, tile));
            let steps = frames.steps().zip(predicted.chunks_exact(self.model.states()));
            let steps = steps.zip(out.chunks_exact_mut(self.columns.len()));
            vectorized!(s => for (step, ((inputs, weights), out)) in steps.enumerate() {
                let (values, regressors) = inputs.split_at(emission.width());
                let given = if density.conditions_on_row() { inputs } else { regressors };
                for (column, value) in (first..).zip(values) {
                    let ((one, table), mut value) = (&self.columns[column], value.load(s));
                    for regressor in regressors {
                        value = regressor.load(s).is_nan().select(f64::NAN, value);
                    }
                    let predictive = Predictive { density, column: one.column, regressors: given, weights, table };
                    out[column] = residual(value, one.support, &predictive, &self.resting[column], || self.draws(tile, step, column)).row();
                }
            });
            first += emission.width();
        }
        out
    }
}

/// Works from the smaller tail, since the larger is one to all the digits that a float has.
#[inline(always)]
fn residual<S: Simd>(
    mut value: Vector<S>,
    support: Support,
    predictive: &Predictive,
    resting: &[RestingState],
    draws: impl FnOnce() -> Row,
) -> Vector<S> {
    if support == Support::Angle {
        value = value.wrapped().abs().lt(PI - ON_THE_CUT).select(value.wrapped(), f64::NAN);
    }
    let Tails { below, above } = predictive.tails(value);
    let (mass, smaller, is_low) = (-below - above + 1.0, below.min(above), below.lt(above));
    let mut with_mass = smaller + mass.gt(SMALL_MASS).select(mass, 0.0);
    // A small mass is found by way of the same tail about the next value in. Of the reals, only zero may have one.
    let (may_have_mass, gap) =
        if support.is_discrete() { (value.ge(0.0), 1.0) } else { (value.eq(0.0), f64::MIN_POSITIVE) };
    let is_small = may_have_mass & mass.le(SMALL_MASS);
    if is_small.any() {
        let next = predictive.tails(value + is_small.select(is_low.select(gap, -gap), 0.0));
        with_mass = is_small.select(is_low.select(next.below, next.above), with_mass);
    }
    let s = value.simd();
    let (mut below, mut above, mut own) = (below, above, may_have_mass.select(with_mass - smaller, 0.0));
    if !resting.is_empty() {
        let mut total = Vector::splat(s, 0.0);
        for weight in predictive.weights {
            total += weight.load(s);
        }
        for RestingState { state, value: at, tails } in resting {
            let share = value.eq(*at).select(predictive.weights[*state].load(s) / total, 0.0);
            (below, above) = ((below - share * tails.below).max(0.0), (above - share * tails.above).max(0.0));
            own += share * (tails.below + tails.above);
        }
    }
    let (mut tail, mut is_low) = (smaller, is_low);
    if own.gt(0.0).any() {
        // The draw is the share of the value's own probability that counts as below it.
        let draws = draws().load(s);
        let (below, above) = (own.mul_add(draws, below), own.mul_add(-draws + 1.0, above));
        (tail, is_low) = (below.min(above), below.lt(above));
    }
    let size = tail.max(f64::MIN_POSITIVE).normal_reach();
    (value.is_nan() | mass.is_nan()).select(f64::NAN, is_low.select(-size, size))
}
