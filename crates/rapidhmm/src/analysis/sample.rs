//! Sequences drawn from a model.

use std::sync::{Mutex, PoisonError};

use nalgebra::{DMatrix, DVector};
use rand::{RngExt, SeedableRng};

use super::inputs::Inputs;
use super::prepared::{Future, ObservedColumn, Prepared};
use super::walk::Walk;
use crate::emission::in_every_lane;
use crate::error::require;
use crate::simd::{LANES, Scratch};
use crate::{Data, Density, Model, Result, Rng, StateIndex, memory, runtime};

/// Roughly how many values one thread draws at a time.
const BLOCK: usize = 1 << 14;
/// How many symbols are drawn and dropped for each lag, before a sequence of symbols begins.
const WARM_UP: usize = 32;

/// A simulated sequence.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// The state at each row.
    pub states: Vec<usize>,
    /// The observed columns, row after row.
    pub values: Vec<f64>,
}

impl Sample {
    pub(crate) fn zeros(rows: usize, width: usize) -> Result<Self> {
        let values = memory::zeros(rows.saturating_mul(width), format_args!("a sample of {rows} rows"))?;
        Ok(Self { states: memory::zeros(rows, format_args!("a sample of {rows} rows"))?, values })
    }
}

/// Draws one sequence, a piece at a time. The result depends neither on the size of the pieces nor on the
/// number of threads.
///
/// An autoregression begins as if it had long been at the level of its first state.
pub struct Sampler {
    prepared: Prepared,
    walk: Walk,
    /// What the generators of the emissions' draws are seeded from.
    key: u64,
    /// The generator for the families that have to be drawn row by row.
    rng: Rng,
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
        ObservedColumn::all(self)?;
        let (walk, key) = (Walk::new(self, Rng::seed_from_u64(rng.random()))?, rng.random());
        Ok(Sampler { prepared, walk, key, rng, inputs: Inputs::of(self) })
    }
}

impl Sampler {
    /// Begins a new sequence, whose first row has this state.
    pub fn starting_in(mut self, state: usize) -> Result<Self> {
        let states = self.prepared.model().states();
        require!(state < states, "the first state must be from 0 to {}, not {state}", states - 1);
        self.walk.begin_in(state);
        Ok(self)
    }

    /// Draws the next rows. `covariates` has as many rows, in the model's
    /// [`covariate_columns`](Model::covariate_columns). Those of the [start](crate::Start::covariates) may follow, and
    /// are needed in a sequence's first row.
    pub fn draw(&mut self, rows: usize, covariates: Option<&Data>) -> Result<Sample> {
        let mut sample = Sample::zeros(rows, self.prepared.model().observed_width())?;
        self.draw_into(covariates, &mut sample.states, &mut sample.values)?;
        Ok(sample)
    }

    /// As [`draw`](Self::draw), into the caller's tables.
    pub fn draw_into<T: StateIndex>(
        &mut self,
        covariates: Option<&Data>,
        states: &mut [T],
        values: &mut [f64],
    ) -> Result<()> {
        let (model, rows, begins) = (self.prepared.model(), states.len(), !self.walk.has_begun());
        let width = model.observed_width();
        require!(values.len() == rows * width, "the sample needs {rows} × {width} values");
        require!(
            model.states() - 1 <= T::MOST as usize,
            "{} states do not fit this integer type",
            model.states()
        );
        let own = model.covariate_columns().len();
        let (mut covariates, without_start) =
            (covariates, covariates.map(|data| Data::new(data.columns(0..own))));
        if let Some(data) = covariates
            .filter(|data| data.width() > own && data.width() == own + model.start.covariates().len())
        {
            self.walk.draw_first(model, &Vec::from_iter(data.row(0).skip(own)))?;
            covariates = without_start.as_ref().and_then(|data| data.as_ref().ok());
        }
        let (future, block) =
            (Future::new(model, covariates, rows)?, (BLOCK / width).max(LANES * model.states()));

        // The chain is serial but cheap, so threads take turns at it and then draw the emissions apart.
        let blocks = states.chunks_mut(block).zip(values.chunks_mut(block * width)).enumerate();
        let queue = Mutex::new((&mut self.walk, blocks));
        let task = |_| {
            runtime::poll()?;
            let mut queue = queue.lock().unwrap_or_else(PoisonError::into_inner);
            let Some((index, (states, values))) = queue.1.next() else { return Ok(()) };
            let visits = queue.0.visits.clone();
            queue.0.advance(model, &future, index * block, states)?;
            drop(queue);
            emit(&self.prepared, self.key, visits, states, values);
            Ok(())
        };
        runtime::in_order(rows.div_ceil(block), task, drop)?;

        if model.emissions.iter().any(crate::Emission::has_regressors) {
            self.regress(&future, begins, states, values)?;
        }
        match values.iter().position(|value| !value.is_finite()) {
            Some(at) => {
                Err(crate::Error::Input(format!("the sample has grown without bound by row {}", at / width)))
            }
            None => Ok(()),
        }
    }

    /// Brings in the regressors, row by row, since each row may be among those of the next.
    fn regress<T: StateIndex>(
        &mut self,
        future: &Future,
        begins: bool,
        states: &[T],
        values: &mut [f64],
    ) -> Result<()> {
        let model = self.prepared.model();
        let (width, mut whole) = (model.observed_width(), vec![0.0; model.transition_columns().end]);
        for (row, (state, mut line)) in
            states.iter().map(|state| state.state()).zip(values.chunks_exact_mut(width)).enumerate()
        {
            if row % BLOCK == 0 {
                runtime::poll()?;
            }
            future.read(row, &mut whole);
            let parts = model.emissions.iter().zip(self.prepared.densities());
            for ((emission, density), inputs) in parts.zip(&mut self.inputs) {
                let drawn;
                (drawn, line) = line.split_at_mut(inputs.split().0.len());
                if inputs.regressors().is_empty() {
                    continue;
                }
                inputs.advance(&whole);
                if begins && row == 0 && emission.family().support().is_discrete() {
                    warm_up(&**density, state, inputs, &whole, &mut self.rng);
                } else if begins && row == 0 {
                    settle(&**density, state, inputs);
                }
                let (observed, regressors) = inputs.split();
                if density.origin().is_some() {
                    (0..drawn.len())
                        .for_each(|column| drawn[column] += density.mean(state, column, regressors));
                } else {
                    density.sample(state, regressors, &mut self.rng, drawn);
                }
                observed.iter_mut().zip(drawn).for_each(|(input, value)| *input = *value);
            }
        }
        Ok(())
    }
}

/// Draws the emissions of some rows; for a regression, only the deviations from its means. `visits` counts each
/// state's earlier rows.
///
/// Each sixteen visits to a state share the lanes of one draw, with a generator of its own. So a row's values
/// depend only on its state and on which visit it is.
fn emit<T: StateIndex>(
    prepared: &Prepared,
    key: u64,
    mut visits: Vec<u64>,
    states: &[T],
    values: &mut [f64],
) {
    const IDLE: usize = usize::MAX;
    let (model, densities) = (prepared.model(), prepared.densities());
    let (width, mut waiting) = (model.observed_width(), vec![[IDLE; LANES]; model.states()]);
    let mut drawn = Scratch::new(width);
    let origins = model.emissions.iter().zip(densities).map(|(emission, density)| {
        if emission.has_regressors() { density.origin().map(in_every_lane) } else { Some(Vec::new()) }
    });
    let origins: Vec<_> = origins.collect();
    let mut draw = |state: usize, visit: u64, rows: &[usize; LANES]| {
        let (number, mut first) = (visit / LANES as u64 * model.states() as u64 + state as u64, 0);
        let rng = &mut Rng::seed_from_u64(key ^ number);
        for ((emission, density), origin) in model.emissions.iter().zip(densities).zip(&origins) {
            let drawn = &mut drawn[first..][..emission.width()];
            if let Some(origin) = origin {
                density.sample_in_lanes(state, origin, rng, drawn);
            }
            if let Some(origin) = density.origin().filter(|origin| !origin.is_empty()) {
                for (column, drawn) in drawn.iter_mut().enumerate() {
                    let mean = density.mean(state, column, origin);
                    drawn.iter_mut().for_each(|value| *value -= mean);
                }
            }
            first += emission.width();
        }
        for (column, drawn) in drawn.iter().enumerate() {
            rows.iter()
                .zip(drawn.iter())
                .filter(|(row, _)| **row != IDLE)
                .for_each(|(row, &value)| values[row * width + column] = value);
        }
    };
    for (row, state) in states.iter().map(|state| state.state()).enumerate() {
        let visit = visits[state];
        (waiting[state][visit as usize % LANES], visits[state]) = (row, visit + 1);
        if visit as usize % LANES == LANES - 1 {
            draw(state, visit, &waiting[state]);
            waiting[state] = [IDLE; LANES];
        }
    }
    for (state, rows) in waiting.iter().enumerate().filter(|(_, rows)| **rows != [IDLE; LANES]) {
        draw(state, visits[state], rows);
    }
}

/// Fills the lags of whole numbers with the end of a run of draws in one state, at the covariates of this `row`.
fn warm_up(density: &dyn Density, state: usize, inputs: &mut Inputs, row: &[f64], rng: &mut Rng) {
    inputs.past().fill(0.0);
    for _ in 0..WARM_UP * inputs.past().len() {
        let (observed, regressors) = inputs.split();
        density.sample(state, regressors, rng, observed);
        inputs.advance(row);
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
