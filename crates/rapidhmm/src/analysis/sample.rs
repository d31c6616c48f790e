//! Sequences drawn from a model.

use nalgebra::{DMatrix, DVector};
use rand::{RngExt, SeedableRng};

use super::inputs::Inputs;
use super::prepared::{Future, Prepared};
use crate::error::require;
use crate::{Data, Density, Model, Result, Rng, runtime};

/// A simulated sequence.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The state at each row.
    pub states: Vec<usize>,
    /// The observed columns, row after row.
    pub values: Vec<f64>,
}

/// Draws one sequence, a piece at a time. The result does not depend on the size of the pieces.
///
/// An autoregression begins as if it had long been at the level of its first state.
pub struct Sampler {
    prepared: Prepared,
    rng: Rng,
    /// The running sums of constant probabilities, within each origin's moves.
    cumulative: Vec<f64>,
    /// The state of the last row drawn, or of the first row to come.
    state: usize,
    begun: bool,
    inputs: Vec<Inputs>,
}

impl Model {
    /// Draws a sequence from a model without covariates. A [`Sampler`] does the same for any model.
    ///
    /// ```
    /// use rapidhmm::{Emission, Model, emission::Categorical};
    ///
    /// let echo = Emission::new(Categorical { symbols: 2 }, 2, 1)?.with("probabilities", &[1.0, 0.0, 0.0, 1.0])?;
    /// let sample = Model::from_emissions(vec![echo])?.sample(100, 7)?;
    /// assert!(sample.states.iter().zip(sample.values).all(|(&state, value)| value == state as f64));
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn sample(&self, rows: usize, seed: u64) -> Result<Sample> {
        self.sampler(seed)?.draw(rows, None)
    }

    /// A sampler at the beginning of a sequence.
    pub fn sampler(&self, seed: u64) -> Result<Sampler> {
        let (prepared, mut rng) = (Prepared::of(self)?, Rng::seed_from_u64(seed));
        prepared.observed()?;
        let state = pick(&running_sums(&self.start_probabilities()?), &mut rng)?;
        let cumulative =
            self.transitions.constant().map_or(Vec::new(), |constant| running_rows(self, constant));
        Ok(Sampler { prepared, rng, cumulative, state, begun: false, inputs: Inputs::of(self) })
    }
}

impl Sampler {
    /// Begins a new sequence, whose first row has this state.
    pub fn starting_in(self, state: usize) -> Result<Self> {
        let states = self.prepared.model().states();
        require!(state < states, "the first state must be from 0 to {}, not {state}", states - 1);
        Ok(Self { state, begun: false, ..self })
    }

    /// Draws the next rows. `covariates` has as many rows, in the model's
    /// [`covariate_columns`](Model::covariate_columns).
    pub fn draw(&mut self, rows: usize, covariates: Option<&Data>) -> Result<Sample> {
        let size = rows.saturating_mul(self.prepared.model().observed_width());
        let (mut states, mut values) = (Vec::new(), Vec::new());
        let fits = states.try_reserve_exact(rows).and(values.try_reserve_exact(size)).is_ok();
        require!(fits, "a sample of {rows} rows does not fit in memory");
        states.resize(rows, 0);
        values.resize(size, 0.0);
        self.draw_into(covariates, &mut states, &mut values)?;
        Ok(Sample { states, values })
    }

    /// As [`draw`](Self::draw), into the caller's tables.
    pub fn draw_into(
        &mut self,
        covariates: Option<&Data>,
        states: &mut [usize],
        values: &mut [f64],
    ) -> Result<()> {
        let model = self.prepared.model();
        let (moves, width, drivers) =
            (model.transitions.moves(), model.observed_width(), model.transition_columns());
        require!(values.len() == states.len() * width, "the sample needs {} × {width} values", states.len());
        let (future, mut whole) = (Future::new(model, covariates, states.len())?, vec![0.0; drivers.end]);
        for (row, (state, mut out)) in states.iter_mut().zip(values.chunks_exact_mut(width)).enumerate() {
            if row % 4096 == 0 {
                runtime::poll()?;
            }
            future.read(row, &mut whole);
            if self.begun {
                let numbers = moves.out_of(self.state);
                let choice = match model.transitions.constant() {
                    Some(_) => pick(&self.cumulative[numbers], &mut self.rng)?,
                    None => pick(
                        &running_sums(&model.transitions.at(&whole[drivers.clone()])[numbers]),
                        &mut self.rng,
                    )?,
                };
                self.state = moves.targets(self.state).nth(choice).unwrap_or_default();
            }
            *state = self.state;
            for (density, inputs) in self.prepared.densities().iter().zip(&mut self.inputs) {
                inputs.advance(&whole);
                if !self.begun {
                    settle(&**density, self.state, inputs);
                }
                let (observed, regressors) = inputs.split();
                density.sample(self.state, regressors, &mut self.rng, observed);
                require!(
                    observed.iter().all(|x| x.is_finite()),
                    "the sample has grown without bound by row {row}"
                );
                observed.iter().zip(&mut *out).for_each(|(value, out)| *out = *value);
                out = &mut out[observed.len()..];
            }
            self.begun = true;
        }
        Ok(())
    }
}

/// Fills the lags with the level that the state's mean maps to itself, or with zeros if there is none.
fn settle(density: &dyn Density, state: usize, inputs: &mut Inputs) {
    let width = inputs.split().0.len();
    if inputs.past().is_empty() {
        return;
    }
    let mut mean_after = |level: &DVector<f64>| {
        inputs.past().chunks_exact_mut(width).for_each(|past| past.copy_from_slice(level.as_slice()));
        DVector::from_fn(width, |column, _| density.mean(state, column, inputs.regressors()))
    };
    let base = mean_after(&DVector::zeros(width));
    let mut system = DMatrix::identity(width, width);
    for column in 0..width {
        let probe = base.amax().max(1.0);
        let slopes = (mean_after(&(system.column(column) * probe)) - &base) / probe;
        system.set_column(column, &(system.column(column) - slopes));
    }
    // A unit root leaves a pivot that is only rounding error.
    let factors = system.lu();
    let level = factors.solve(&base).filter(|_| factors.u().diagonal().amin() > 1e-9);
    mean_after(&level.unwrap_or_else(|| DVector::zeros(width)));
}

pub(super) fn running_sums(weights: &[f64]) -> Vec<f64> {
    let mut sum = 0.0;
    let sums = weights.iter().map(|weight| {
        sum += weight;
        sum
    });
    sums.collect()
}

/// The running sums within each origin's moves.
pub(super) fn running_rows(model: &Model, probabilities: &[f64]) -> Vec<f64> {
    let moves = model.transitions.moves();
    (0..moves.states()).flat_map(|origin| running_sums(&probabilities[moves.out_of(origin)])).collect()
}

/// Draws an index, given the running sums of the weights.
#[inline]
pub(super) fn pick(cumulative: &[f64], rng: &mut Rng) -> Result<usize> {
    let draw = rng.random::<f64>() * cumulative[cumulative.len() - 1];
    let index = cumulative.partition_point(|&sum| sum <= draw);
    require!(index < cumulative.len(), "the chain cannot go on: every next state has probability zero");
    Ok(index)
}
