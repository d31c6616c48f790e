//! The distribution of the rows after the data.

mod quantile;

use super::inputs::Inputs;
use super::predictive::Predictive;
use super::prepared::{Future, ObservedColumn, Prepared};
use crate::error::require;
use crate::limits::MAX_VALUES;
use crate::simd::{LANES, Row};
use crate::{Data, Error, Frames, Model, Result, Support, memory, runtime, vectorized};

/// Roughly how many states' tails one thread works out at a time, in vectors.
const TASK_TAILS: usize = 1 << 12;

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
    prepared: Prepared,
    columns: Vec<ObservedColumn>,
    /// The inputs at the last row of the data.
    inputs: Vec<Inputs>,
    /// For each step, a row of all the model's columns that holds the covariates.
    rows: Vec<f64>,
    state_probabilities: Vec<f64>,
    mean: Vec<f64>,
}

impl Model {
    /// Looks `steps` rows past the end of the last sequence. `future` has a row for each step, in the
    /// model's [`covariate_columns`](Self::covariate_columns).
    pub fn forecast(&self, data: &Data, steps: usize, future: Option<&Data>) -> Result<Forecast> {
        let (prepared, width) = (Prepared::of(self)?, self.transition_columns().end);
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
        let (columns, filtered) = (ObservedColumn::all(self)?, self.last_filtered(data)?);
        let (inputs, state_probabilities, mean) = (self.last_inputs(data)?, Vec::new(), Vec::new());
        let mut forecast = Forecast { prepared, columns, inputs, rows, state_probabilities, mean };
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
        &self.state_probabilities
    }

    /// The expected value of each observed column: steps × columns. For an angle it is the mean direction.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The probability, at each step, that one observed column of symbols or counts has exactly this value.
    pub fn probability(&self, column: usize, value: f64) -> Result<Vec<f64>> {
        let model = self.prepared.model();
        let observed = self.columns.get(column).filter(|observed| {
            observed.support.is_discrete() && model.emissions[observed.emission].family().lags() == 0
        });
        let Some(&observed) = observed else {
            return Err(Error::Input(format!("column {column} does not hold symbols or counts")));
        };
        self.answer(observed, self.steps().len(), &[value], 1, |predictive, values| {
            vectorized!(s => {
                let tails = predictive.tails(values.load(s));
                let mass = -tails.below - tails.above + 1.0;
                mass.gt(0.0).select(mass, 0.0).row()
            })
        })
    }

    /// Puts each question to one column's distribution at each of the first `steps`: questions × steps. An answer
    /// takes about `cost` looks at the tails.
    fn answer(
        &self,
        ObservedColumn { emission, column, .. }: ObservedColumn,
        steps: usize,
        questions: &[f64],
        cost: usize,
        answer: impl Fn(&Predictive, &Row) -> Row + Sync,
    ) -> Result<Vec<f64>> {
        let (states, density) = (self.prepared.model().states(), &*self.prepared.densities()[emission]);
        let (count, task_len) = (questions.len() * steps, LANES * TASK_TAILS.div_ceil(cost * states));
        let task = |index: usize| {
            runtime::poll()?;
            let (cases, mut table) = (index * task_len..count.min((index + 1) * task_len), Vec::new());
            let mut inputs = self.inputs[emission].clone();
            for case in cases.clone() {
                inputs.advance(self.steps().nth(case % steps).unwrap_or_default());
                table.push(questions[case / steps]);
                table.extend(&self.state_probabilities[case % steps * states..][..states]);
                table.extend(inputs.regressors());
                inputs.values.clone_from(&self.inputs[emission].values);
            }
            let frames = Frames::from_table(&table, table.len() / cases.len());
            let answers = frames.steps().flat_map(|step| {
                let (weights, regressors) = step[1..].split_at(states);
                answer(&Predictive { density, column, regressors, weights, table: &[] }, &step[0]).0
            });
            Ok(answers.take(cases.len()).collect::<Vec<_>>())
        };
        Ok(runtime::map(count.div_ceil(task_len), task)?.concat())
    }

    fn steps(&self) -> std::slice::ChunksExact<'_, f64> {
        self.rows.chunks_exact(self.prepared.model().transition_columns().end)
    }

    /// Finds the state probabilities and the means. A mean is linear in the lags, so it is enough to carry
    /// their expected values given each state.
    fn propagate(&mut self, mut shares: Vec<f64>) -> Result<()> {
        let (model, densities) = (self.prepared.model(), self.prepared.densities());
        let (moves, states) = (model.transitions.moves(), model.states());
        let mut given: Vec<Vec<Inputs>> =
            self.inputs.iter().map(|inputs| vec![inputs.clone(); states]).collect();
        for (step, row) in (1..).zip(self.rows.chunks_exact(model.transition_columns().end)) {
            runtime::poll()?;
            let chances = model.weights_at(&row[model.transition_columns()])?;
            let flows =
                moves.iter().zip(&*chances).map(|((from, to), chance)| (from, to, shares[from] * chance));
            let flows = flows.filter(|flow| flow.2 > 0.0);
            let mut next = vec![0.0; states];
            flows.clone().for_each(|(_, to, flow)| next[to] += flow);
            for (given, density) in given.iter_mut().zip(densities) {
                given.iter_mut().for_each(|inputs| inputs.advance(row));
                if !given[0].past().is_empty() {
                    let mut before = given.clone();
                    given.iter_mut().for_each(|inputs| inputs.past().fill(0.0));
                    for (from, to, flow) in flows.clone() {
                        let pairs = given[to].past().iter_mut().zip(before[from].past());
                        pairs.for_each(|(sum, value)| *sum += flow / next[to] * *value);
                    }
                }
                for (state, (means, regressors)) in given.iter_mut().map(Inputs::split).enumerate() {
                    (0..means.len())
                        .for_each(|column| means[column] = density.mean(state, column, regressors));
                }
            }
            let total: f64 = next.iter().sum();
            require!(total > 0.0, "the chain cannot go on: every next state has probability zero");
            shares = next.iter().map(|share| share / total).collect();
            for &ObservedColumn { emission, column, support } in &self.columns {
                let possible = (0..states).filter(|&state| shares[state] > 0.0);
                let terms =
                    possible.map(|state| (state, shares[state], given[emission][state].values[column]));
                self.mean.push(if support == Support::Angle {
                    let arrows = terms.map(|(state, share, direction)| {
                        nalgebra::Complex::from_polar(
                            share * densities[emission].resultant(state, column),
                            direction,
                        )
                    });
                    arrows.sum::<nalgebra::Complex<f64>>().arg()
                } else {
                    let mean: f64 = terms.map(|(_, share, mean)| share * mean).sum();
                    require!(
                        mean.is_finite() || model.emissions[emission].family().lags() == 0,
                        "the forecast has grown without bound by step {step}"
                    );
                    mean
                });
            }
            self.state_probabilities.extend(&shares);
        }
        Ok(())
    }
}
