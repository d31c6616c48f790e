//! Each row's prediction from the rows before it.

use std::sync::Arc;

use super::predictive::PredictedRows;
use super::prepared::{ObservedColumn, Prepared};
use crate::inference::{Output, Predict, PredictInLogs, Tile, sum_paths, sum_paths_in_logs};
use crate::model::Observed;
use crate::simd::{Row, Scratch, Simd, Vector};
use crate::{Data, Model, Result, memory, vectorized};

/// A row that is this much less likely than under its best state may owe its density to a state whose probability
/// has underflowed.
const SURPRISE: f64 = 1e-280;

/// What a model expects of each row, given the earlier rows of its sequence. Each table has a line for each row.
///
/// Where a row lacks one of an emission's lags or covariates, that emission's means, quantiles and probabilities
/// are NaN.
///
/// ```
/// use rapidhmm::{Data, Emission, Model, Start, Transitions, emission::Categorical};
///
/// let echo = Emission::new(Categorical { symbols: 2 }, 2, 1)?.with("probabilities", &[1.0, 0.0, 0.0, 1.0])?;
/// let model = Model::new(Start::Stationary, Transitions::dense(&[0.75, 0.25, 0.25, 0.75])?, vec![echo])?;
/// let steps = model.one_step(&Data::column(&[0_u8, 1])?)?;
/// assert!((steps.probabilities(0)?[3] - 0.25).abs() < 1e-12);
/// assert!((steps.log_density()[1] - 0.25_f64.ln()).abs() < 1e-12);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
pub struct OneStep {
    pub(super) rows: PredictedRows,
    log_density: Vec<f64>,
    /// The log-weight with which the chain comes to each row at all, which the prediction is conditional on. It is not
    /// zero if the sequence could have stopped, or if the row is one of two kinds, an exact entry or a visit.
    pub(super) log_arrival: Vec<f64>,
}

impl Model {
    /// Predicts every row from those before it, in one pass of the filter.
    pub fn one_step(&self, data: &Data) -> Result<OneStep> {
        let (columns, rows, states) = (ObservedColumn::all(self)?, data.rows(), self.states());
        let table = |width: usize| {
            memory::zeros(rows.saturating_mul(width), format_args!("the predictions of {rows} rows"))
        };
        let (mut state_probabilities, mut log_density, mut log_arrival) =
            (table(states)?, table(1)?, table(1)?);
        let regressors = self.emissions.iter().map(|emission| table(emission.regressor_count()));
        let mut regressors = regressors.collect::<Result<Vec<_>>>()?;
        for in_logs in [false, true] {
            let tables = Tables {
                states,
                state_probabilities: Output::new(&mut state_probabilities),
                log_density: Output::new(&mut log_density),
                log_arrival: Output::new(&mut log_arrival),
                regressors: regressors.iter_mut().map(|table| Output::new(table)).collect(),
            };
            let outcome = self.infer(data, |problem, observed| {
                let write =
                    |tile: &Tile, predicted: &[Row]| tables.write(self, observed, tile, predicted, in_logs);
                if in_logs {
                    sum_paths_in_logs(problem, &PredictInLogs(&write))
                } else {
                    sum_paths(problem, &Predict(&write))
                }
            });
            outcome?.total()?;
            if !log_density.iter().any(|log| log.is_nan()) {
                break;
            }
        }
        let prepared = Arc::new(Prepared::of(self)?);
        Ok(OneStep {
            rows: PredictedRows { prepared, columns, state_probabilities, regressors },
            log_density,
            log_arrival,
        })
    }
}

impl OneStep {
    /// The probability of each state: rows × states.
    pub fn state_probabilities(&self) -> &[f64] {
        &self.rows.state_probabilities
    }

    /// ln p(xₜ | x₁..xₜ₋₁) of each row. If the model's end is open, they sum to the log-likelihood.
    pub fn log_density(&self) -> &[f64] {
        &self.log_density
    }

    /// The expected value of each observed column: rows × columns. For an angle it is the mean direction, and for
    /// a categorical column it is NaN.
    pub fn mean(&self) -> Result<Vec<f64>> {
        self.rows.means()
    }

    /// The least value that each observed column stays at or below with each of these probabilities:
    /// levels × rows × columns.
    pub fn quantiles(&self, levels: &[f64]) -> Result<Vec<f64>> {
        self.rows.quantiles(levels, |_| self.rows.len())
    }

    /// The probability of each symbol of a categorical or binary column: rows × symbols.
    pub fn probabilities(&self, column: usize) -> Result<Vec<f64>> {
        self.rows.probabilities(column)
    }
}

/// Where the pass writes.
struct Tables<'a> {
    states: usize,
    state_probabilities: Output<'a, f64>,
    log_density: Output<'a, f64>,
    log_arrival: Output<'a, f64>,
    regressors: Vec<Output<'a, f64>>,
}

impl Tables<'_> {
    /// Takes in a tile's predictions, which need not sum to one.
    fn write(&self, model: &Model, observed: &Observed, tile: &Tile, predicted: &[Row], in_logs: bool) {
        let with_start = observed.predictions_with_start(tile, predicted, in_logs);
        let predicted = with_start.as_deref().unwrap_or(predicted);
        let (mut logs, mut shares) = (Scratch::new(predicted.len()), Scratch::new(predicted.len()));
        let (mut densities, mut arrivals) = (Scratch::new(tile.steps), Scratch::new(tile.steps));
        observed.log_densities(&tile.spans, tile.steps, &mut logs);
        let steps = predicted.chunks_exact(self.states).zip(logs.chunks_exact_mut(self.states));
        let steps =
            steps.zip(shares.chunks_exact_mut(self.states).zip(densities.iter_mut().zip(&mut *arrivals)));
        vectorized!(s => for ((predicted, logs), (shares, (density, arrival))) in steps {
            let found = if in_logs { mix_logs(s, predicted, logs, shares) } else { mix(s, predicted, logs, shares) };
            (*density, *arrival) = (found.0.row(), found.1.row());
        });
        // SAFETY: no two threads have the same row at once.
        let scatter = |out: &Output<f64>, table: &[Row]| unsafe { out.scatter(tile, table) };
        scatter(&self.state_probabilities, &shares);
        scatter(&self.log_density, &densities);
        scatter(&self.log_arrival, &arrivals);
        for (index, emission) in model.emissions.iter().enumerate().filter(|(_, one)| one.has_regressors()) {
            let (frames, count) = (observed.inputs(index, tile), emission.regressor_count());
            let mut table = Scratch::new(tile.steps * count);
            for (line, inputs) in table.chunks_exact_mut(count).zip(frames.steps()) {
                line.copy_from_slice(&inputs[emission.width()..]);
            }
            scatter(&self.regressors[index], &table);
        }
    }
}

/// Writes the states' shares. Returns the log-density of their mixture, which is NaN if it has to be redone in logs, and
/// the logarithm of the predictions' sum.
#[inline(always)]
fn mix<S: Simd>(s: S, predicted: &[Row], logs: &[Row], shares: &mut [Row]) -> (Vector<S>, Vector<S>) {
    let (mut total, mut density, peak) = (Vector::splat(s, 0.0), Vector::splat(s, 0.0), peak(s, logs));
    for weight in predicted {
        total += weight.load(s);
    }
    for ((share, weight), log) in shares.iter_mut().zip(predicted).zip(logs) {
        *share = (weight.load(s) / total).row();
        density += share.load(s) * (log.load(s) - peak).exp();
    }
    (density.gt(SURPRISE).select(density.ln() + peak, f64::NAN), total.ln())
}

/// As [`mix`], for predictions that are logarithms.
#[inline(always)]
fn mix_logs<S: Simd>(
    s: S,
    predicted: &[Row],
    logs: &mut [Row],
    shares: &mut [Row],
) -> (Vector<S>, Vector<S>) {
    let total = log_sum(s, predicted);
    for ((share, weight), log) in shares.iter_mut().zip(predicted).zip(&mut *logs) {
        *share = (weight.load(s) - total).exp().row();
        *log = (log.load(s) + (weight.load(s) - total)).row();
    }
    (log_sum(s, logs), total)
}

#[inline(always)]
fn peak<S: Simd>(s: S, logs: &[Row]) -> Vector<S> {
    let mut peak = Vector::splat(s, f64::MIN);
    for log in logs {
        peak = peak.max(log.load(s));
    }
    peak
}

#[inline(always)]
fn log_sum<S: Simd>(s: S, logs: &[Row]) -> Vector<S> {
    let (peak, mut sum) = (peak(s, logs), Vector::splat(s, 0.0));
    for log in logs {
        sum += (log.load(s) - peak).exp();
    }
    sum.ln() + peak
}
