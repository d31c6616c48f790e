//! One-step-ahead normal pseudo-residuals.

use std::f64::consts::{SQRT_2, TAU};
use std::ops::Range;
use std::slice::ChunksMut;
use std::sync::{Mutex, PoisonError};

use super::live_filter::{LiveFilter, Position, Tile};
use super::prepared::ObservedColumn;
use crate::emission::Tails;
use crate::error::require;
use crate::{Data, Error, Model, Result, Support, runtime};

/// A mass below this is mostly rounding error when it is found as what two tails leave.
const SMALL_MASS: f64 = 1e-6;
/// The tails about the counts below this are worked out once for each tile.
const COMMON_COUNTS: usize = 64;

impl Model {
    /// Φ⁻¹ P(Xₜ ≤ xₜ | x₁..xₜ₋₁) for each observed column, as rows × columns. If the model is right, each column's
    /// residuals are independent and standard normal.
    ///
    /// A value with a probability of its own, such as a count, has half of that below it. A residual is NaN
    /// where the value or one of its lags is missing, and at most 37.5 in size.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, Model, emission::Categorical};
    ///
    /// let model = Model::from_emissions(vec![Emission::new(Categorical { symbols: 3 }, 2, 1)?])?;
    /// let residuals = model.residuals(&Data::column(&[0_u8, 1, 2])?)?;
    /// assert!(residuals[0] < -0.9 && residuals[1].abs() < 1e-15 && residuals[2] > 0.9);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn residuals(&self, data: &Data) -> Result<Vec<f64>> {
        let mut out = vec![0.0; data.frames() * self.observed_width()];
        self.residuals_into(data, &mut out)?;
        Ok(out)
    }

    /// As [`residuals`](Self::residuals), into the caller's table.
    pub fn residuals_into(&self, data: &Data, out: &mut [f64]) -> Result<()> {
        let filter = LiveFilter::new(self)?;
        let (columns, rows) = (filter.prepared.observed()?, data.frames());
        require!(out.len() == rows * columns.len(), "the residuals need {rows} × {} values", columns.len());
        self.check_data(data)?;
        let position = filter.beginning();
        let tile_rows = filter.tile_rows(&position);
        let outs = out.chunks_mut(tile_rows * columns.len());
        let tasks = outs.len();

        // The filter is serial but cheap, so threads take turns at it and then work out the tails apart.
        let queue = Mutex::new(Ok(Queue { position, outs, sequence: 0, done: 0 }));
        let task = |_| {
            let mut queue = queue.lock().unwrap_or_else(PoisonError::into_inner);
            let Ok(open) = &mut *queue else { return Ok(()) };
            match open.next(&filter, data, columns.len()) {
                Ok(work) => {
                    drop(queue);
                    work.finish(&filter, &columns);
                }
                Err(error) => *queue = Err(error),
            }
            Ok(())
        };
        runtime::in_order(tasks, task, drop)?;
        queue.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
    }
}

/// The rows that are still to be filtered.
struct Queue<'a> {
    position: Position,
    outs: ChunksMut<'a, f64>,
    sequence: usize,
    /// How many rows of that sequence are done.
    done: usize,
}

/// Rows that have been filtered.
struct Work<'a> {
    tile: Tile,
    predicted: Vec<f64>,
    out: &'a mut [f64],
}

impl<'a> Queue<'a> {
    fn next(&mut self, filter: &LiveFilter, data: &Data, width: usize) -> Result<Work<'a>> {
        let (out, first) = (self.outs.next().unwrap_or_default(), self.sequence);
        let (mut runs, mut wanted) = (Vec::new(), out.len() / width);
        while wanted > 0 {
            let Range { start, end } = data.sequences().rows(self.sequence);
            let run = start + self.done..end.min(start + self.done + wanted);
            runs.push((run.clone(), self.done == 0));
            wanted -= run.len();
            (self.sequence, self.done) =
                if run.end == end { (self.sequence + 1, 0) } else { (self.sequence, run.end - start) };
        }
        let mut predicted = Vec::new();
        let outcome = filter.run(&mut self.position, data, &runs, |step| {
            predicted.extend(step.predicted.probabilities.iter().copied());
        })?;
        Ok(Work { tile: outcome.map_err(|run| Error::Impossible { sequence: first + run })?, predicted, out })
    }
}

impl Work<'_> {
    fn finish(self, filter: &LiveFilter, columns: &[ObservedColumn]) {
        let (model, rows) = (filter.prepared.model(), self.out.len() / columns.len());
        for (place, &ObservedColumn { emission, column, support }) in columns.iter().enumerate() {
            let (density, table) = (&filter.prepared.densities()[emission], &self.tile.inputs[emission]);
            // Counts repeat, and their tails cost far more than a look-up.
            let mut known =
                vec![None; if support.is_discrete() { COMMON_COUNTS * model.states() } else { 0 }];
            let each =
                table.chunks_exact(table.len() / rows).zip(self.predicted.chunks_exact(model.states()));
            for ((inputs, predicted), out) in each.zip(self.out[place..].iter_mut().step_by(columns.len())) {
                let (value, regressors) = (inputs[column], &inputs[model.emissions[emission].width()..]);
                *out = if value.is_nan() || regressors.iter().any(|x| x.is_nan()) {
                    f64::NAN
                } else {
                    let mut tails = |state: usize, at: f64| {
                        let compute = || density.tails(state, column, regressors, at);
                        let place = (at as usize).min(COMMON_COUNTS) * predicted.len() + state;
                        match known.get_mut(place).filter(|_| at == value && regressors.is_empty()) {
                            Some(known) => *known.get_or_insert_with(compute),
                            None => compute(),
                        }
                    };
                    residual(value, support, |at| mixture_tails(predicted, |state| tails(state, at)))
                };
            }
        }
    }
}

/// The tails of a mixture, whose weights need not sum to one.
pub(super) fn mixture_tails(weights: &[f64], mut tails: impl FnMut(usize) -> Tails) -> Tails {
    let (mut below, mut above, mut total) = (0.0, 0.0, 0.0);
    for (state, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
        let tails = tails(state);
        (below, above, total) = (below + weight * tails.below, above + weight * tails.above, total + weight);
    }
    Tails { below: below / total, above: above / total }
}

/// Works from the smaller tail, since the larger is one to all the digits that a float has.
fn residual(value: f64, support: Support, mut tails: impl FnMut(f64) -> Tails) -> f64 {
    let (discrete, value) =
        (support.is_discrete(), if support == Support::Angle { libm::remainder(value, TAU) } else { value });
    let Tails { below, above } = tails(value);
    let (mass, smaller) = (1.0 - below - above, below.min(above));
    let with_mass = if mass.is_nan() {
        return f64::NAN;
    } else if mass > SMALL_MASS {
        smaller + mass
    } else if !discrete && value != 0.0 {
        smaller
    } else if below < above {
        tails(if discrete { value + 1.0 } else { f64::MIN_POSITIVE }).below
    } else {
        tails(if discrete { value - 1.0 } else { -f64::MIN_POSITIVE }).above
    };
    let size = SQRT_2 * statrs::function::erf::erfc_inv((smaller + with_mass).max(2.0 * f64::MIN_POSITIVE));
    if below < above { -size } else { size }
}
