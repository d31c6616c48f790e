//! The distribution of the rows after the data.

mod phases;
mod quantile;
mod symbols;

use std::sync::Arc;

use self::phases::Phases;
use super::inputs::Inputs;
use super::predictive::PredictedRows;
use super::prepared::{Future, ObservedColumn, Prepared};
use crate::error::require;
use crate::limits::MAX_VALUES;
use crate::{Data, Error, Model, Result, memory, runtime, vectorized};

/// What a model expects of the next rows. Each table has one row a step.
///
/// ```
/// use rapidhmm::{Data, Emission, Model, Start, Transitions, emission::Categorical};
///
/// let echo = Emission::new(Categorical { symbols: 2 }, 2, 1)?.with("probabilities", &[1.0, 0.0, 0.0, 1.0])?;
/// let model = Model::new(Start::Stationary, Transitions::dense(&[0.75, 0.25, 0.25, 0.75])?, vec![echo])?;
/// let forecast = model.forecast(&Data::column(&[0_u8, 1])?, 2, None)?;
/// assert_eq!(forecast.state_probabilities(), [0.25, 0.75, 0.375, 0.625]);
/// assert_eq!(forecast.probability(0, 1.0)?, [0.75, 0.625]);
/// assert_eq!(forecast.quantile(0.3)?, [1.0, 0.0]);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
pub struct Forecast {
    /// The lags among its regressors are known only at the first step.
    pub(super) predicted: PredictedRows,
    /// The inputs at the last row of the data.
    inputs: Vec<Inputs>,
    /// For each step, a row of all the model's columns that holds the covariates.
    rows: Vec<f64>,
    mean: Vec<f64>,
    phases: Phases,
    /// The probability of each phase at the first step.
    first: Vec<f64>,
}

impl Model {
    /// Looks `steps` rows past the end of the last sequence. `future` has a row for each step, in the
    /// model's [`covariate_columns`](Self::covariate_columns).
    pub fn forecast(&self, data: &Data, steps: usize, future: Option<&Data>) -> Result<Forecast> {
        self.forecast_last(Arc::new(Prepared::of(self)?), data, steps, future)
    }

    /// As [`forecast`](Self::forecast), past the end of each sequence. All have the same `future`.
    pub fn forecast_each(&self, data: &Data, steps: usize, future: Option<&Data>) -> Result<Vec<Forecast>> {
        let (prepared, sequences) = (Arc::new(Prepared::of(self)?), data.sequences());
        let values = steps.saturating_mul(sequences.count()).saturating_mul(self.states() + 3 * data.width());
        memory::check_room::<f64>(values, format_args!("{} forecasts of {steps} steps", sequences.count()))?;
        let forecast = |sequence: usize| {
            let own = data.excerpt(vec![sequences.rows(sequence)])?;
            self.forecast_last(prepared.clone(), &own, steps, future).map_err(|error| match error {
                Error::Impossible { row, .. } => Error::Impossible { sequence, row },
                other => other,
            })
        };
        (0..sequences.count()).map(forecast).collect()
    }

    fn forecast_last(
        &self,
        prepared: Arc<Prepared>,
        data: &Data,
        steps: usize,
        future: Option<&Data>,
    ) -> Result<Forecast> {
        let width = self.transition_columns().end;
        let most = MAX_VALUES / self.states().max(width);
        require!(
            (1..=most).contains(&steps),
            "a forecast from this model has 1 to {most} steps, not {steps}"
        );
        // The tables grow step by step, which may leave as much room again unused.
        let values = 2 * steps * (self.states() + 2 * width);
        memory::check_room::<f64>(values, format_args!("a forecast of {steps} steps"))?;
        let (future, mut rows) = (Future::new(self, future, steps)?, vec![0.0; steps * width]);
        rows.chunks_exact_mut(width).enumerate().for_each(|(step, row)| future.read(step, row));
        let columns = ObservedColumn::all(self)?;
        let (phases, filtered) = Phases::after(self, &self.shares_after_last(data)?, steps)?;
        let inputs = self.last_inputs(data)?;
        let at_each_step = |last: &Inputs| {
            let mut table = Vec::new();
            for row in rows.chunks_exact(width) {
                let mut inputs = last.clone();
                inputs.advance(row);
                table.extend(inputs.regressors());
            }
            table
        };
        let regressors = inputs.iter().map(at_each_step).collect();
        let predicted = PredictedRows { prepared, columns, state_probabilities: Vec::new(), regressors };
        let mut forecast = Forecast { predicted, inputs, rows, mean: Vec::new(), phases, first: Vec::new() };
        forecast.propagate(filtered)?;
        Ok(forecast)
    }

    fn last_inputs(&self, data: &Data) -> Result<Vec<Inputs>> {
        let (mut all, rows) = (Inputs::of(self), data.sequences().last());
        for (inputs, emission) in all.iter_mut().zip(&self.emissions) {
            let lags = emission.family().lags();
            for row in rows.end - lags.min(rows.len())..rows.end {
                inputs.advance(&data.row(row).collect::<Vec<_>>());
            }
            let mut next = inputs.clone();
            next.advance(&vec![0.0; data.width()]);
            require!(
                next.past().iter().all(|value| !value.is_nan()),
                "a forecast with {lags} lag(s) needs the last {lags} row(s), with no value missing; \
                 end the data at such rows, and forecast further"
            );
        }
        Ok(all)
    }
}

impl Forecast {
    /// The probability of each state: steps × states.
    pub fn state_probabilities(&self) -> &[f64] {
        &self.predicted.state_probabilities
    }

    /// The expected value of each observed column: steps × columns. For an angle it is the mean direction, and
    /// for a categorical column it is NaN.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The probability of each symbol of a categorical or binary column: steps × symbols.
    pub fn probabilities(&self, column: usize) -> Result<Vec<f64>> {
        let (observed, symbols) = self.predicted.symbol_column(column)?;
        match self.predicted.model().emissions[observed.emission].family().lags() {
            0 => self.predicted.probabilities(column),
            _ => self.lagged_probabilities(observed, symbols),
        }
    }

    /// The probability, at each step, that one observed column of symbols or counts has exactly this value.
    pub fn probability(&self, column: usize, value: f64) -> Result<Vec<f64>> {
        let found = self.predicted.columns.get(column).filter(|observed| observed.support.is_discrete());
        let Some(&observed) = found else {
            return Err(Error::Input(format!("column {column} does not hold symbols or counts")));
        };
        if self.predicted.model().emissions[observed.emission].family().lags() > 0 {
            let (all, is_symbol) = (self.probabilities(column)?, observed.support.admits(value));
            let steps = all.chunks_exact(all.len() / self.predicted.len());
            return Ok(steps.map(|step| if is_symbol { step[value as usize] } else { 0.0 }).collect());
        }
        self.predicted.answer(observed, self.predicted.len(), &[value], 1, |predictive, values| {
            vectorized!(s => {
                let tails = predictive.tails(values.load(s));
                let mass = -tails.below - tails.above + 1.0;
                mass.gt(0.0).select(mass, 0.0).row()
            })
        })
    }

    fn steps(&self) -> std::slice::ChunksExact<'_, f64> {
        self.rows.chunks_exact(self.predicted.model().transition_columns().end)
    }

    /// Finds the state probabilities and the means. A mean is linear in the lags, so it is enough to carry
    /// their expected values given each phase.
    fn propagate(&mut self, mut shares: Vec<f64>) -> Result<()> {
        let PredictedRows { prepared, columns, state_probabilities, .. } = &mut self.predicted;
        let (model, densities) = (prepared.model(), prepared.densities());
        let (phases, moves, states) = (&self.phases, &self.phases.moves, Vec::from_iter(0..model.states()));
        // Without lags, the inputs and so the means are the same in all phases of a state.
        let has_lags = |emission: usize| model.emissions[emission].family().lags() > 0;
        let cases = |emission: usize| if has_lags(emission) { &phases.states } else { &states };
        let given = self.inputs.iter().enumerate();
        let mut given =
            Vec::from_iter(given.map(|(emission, inputs)| vec![inputs.clone(); cases(emission).len()]));
        for (step, row) in (1..).zip(self.rows.chunks_exact(model.transition_columns().end)) {
            runtime::poll()?;
            let chances = phases.weights(model, row)?;
            let flows =
                moves.iter().zip(&*chances).map(|((from, to), chance)| (from, to, shares[from] * chance));
            let flows = flows.filter(|flow| flow.2 > 0.0);
            let mut next = vec![0.0; shares.len()];
            flows.clone().for_each(|(_, to, flow)| next[to] += flow);
            for given in &mut given {
                given.iter_mut().for_each(|inputs| inputs.advance(row));
                if !given[0].past().is_empty() {
                    let mut before = given.clone();
                    given.iter_mut().for_each(|inputs| inputs.past().fill(0.0));
                    for (from, to, flow) in flows.clone() {
                        let pairs = given[to].past().iter_mut().zip(before[from].past());
                        pairs.for_each(|(sum, value)| *sum += flow / next[to] * *value);
                    }
                }
            }
            for &observed in &*columns {
                for (&state, inputs) in cases(observed.emission).iter().zip(&mut given[observed.emission]) {
                    let (means, regressors) = inputs.split();
                    means[observed.column] = observed.mean(&*densities[observed.emission], state, regressors);
                }
            }
            let total: f64 = next.iter().sum();
            require!(total > 0.0, "the chain cannot go on: every next state has probability zero");
            shares = next.iter().map(|share| share / total).collect();
            let by_state = phases.by_state(shares.iter().copied());
            for &observed @ ObservedColumn { emission, column, .. } in &*columns {
                let mut means = Vec::from_iter(given[emission].iter().map(|inputs| inputs.values[column]));
                if has_lags(emission) {
                    let terms = shares.iter().zip(&phases.states).zip(&means);
                    let term = |((&share, &state), mean): ((&f64, &usize), &f64)| {
                        if share > 0.0 { share / by_state[state] * mean } else { 0.0 }
                    };
                    means = phases.by_state(terms.map(term));
                }
                let mean = observed.mixed_mean(&*densities[emission], &by_state, &means);
                require!(
                    mean.is_finite() || !observed.has_mean() || !has_lags(emission),
                    "the forecast has grown without bound by step {step}"
                );
                self.mean.push(mean);
            }
            state_probabilities.extend(by_state);
            if step == 1 {
                self.first.clone_from(&shares);
            }
        }
        Ok(())
    }
}
