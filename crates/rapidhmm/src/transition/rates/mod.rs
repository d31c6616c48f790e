//! Continuous time: over an interval of length t, the transition matrix is exp(Qt).
//!
//! `series` and `squaring` find the exponential and its derivative, for sixteen intervals at once. `intervals` makes the
//! weights of the moves from them, and the expected jumps and times of the E-step. The M-step is here.

mod distinct;
mod generator;
mod intervals;
mod pattern;
mod series;
mod squaring;
mod stationary;

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::distinct::Distinct;
use self::intervals::{Intervals, Step};
use super::{ChainParameters, Counts, TransitionKind, move_regression};
use crate::error::require;
use crate::limits::{MAX_CONTINUOUS_STATES, MAX_RATE};
use crate::regression::{Design, Layout, Linear, Link, Predictor};
use crate::simd::{Row, Scratch, Vector};
use crate::{Axis, Domain, Frames, Moves, Parameter, Result, Status, Support, vectorized};

/// The logarithms of rates are kept within this size, so that no product with a time overflows.
const MOST_LOG_RATE: f64 = 300.0;
/// An M-step leaves every rate high enough for this many jumps in all the time observed, so that none becomes zero.
const FEWEST_JUMPS: f64 = 1e-20;

/// A Markov jump process that is seen at the times of the rows. Its last column is the time since the row before.
///
/// Its parameters have a value for each direct move. Staying is among those, as in the logit, with its values held at zero.
#[derive(Clone, Debug)]
pub(super) struct Rates {
    predictor: Predictor,
    exact: Vec<usize>,
    columns: Vec<String>,
    design: Design,
}

/// What a model file holds beside the predictor.
#[derive(Deserialize, Serialize)]
struct Options {
    #[serde(default)]
    exact: Vec<usize>,
    #[serde(flatten)]
    predictor: serde_json::Map<String, serde_json::Value>,
}

impl Rates {
    fn new(predictor: Predictor, exact: &[usize]) -> Self {
        let mut exact = exact.to_vec();
        exact.sort_unstable();
        exact.dedup();
        Self {
            columns: predictor.columns().cloned().collect(),
            design: Design::in_order(&predictor),
            predictor,
            exact,
        }
    }

    pub fn from_options(options: serde_json::Value) -> Result<Self> {
        let Options { exact, predictor } = crate::file::from_options("rates", options)?;
        Ok(Self::new(crate::file::from_options("rates", predictor.into())?, &exact))
    }

    fn is_regression(&self) -> bool {
        !self.columns.is_empty()
    }

    fn layout(&self, parameters: &ChainParameters) -> Layout<'_> {
        move_regression::layout(&self.design, parameters.direct_moves())
    }

    fn intervals<'a>(&self, parameters: &'a ChainParameters) -> &'a Intervals {
        parameters.derived(|| {
            let rates = (!self.is_regression()).then(|| self.rates(parameters, &[])).flatten();
            Intervals::new(parameters.direct_moves(), parameters.moves(), &self.exact, rates.as_deref())
        })
    }

    /// The rate of each direct move for each step, if there are covariates.
    fn rates_in_lanes(&self, parameters: &ChainParameters, columns: &Frames) -> Scratch {
        if !self.is_regression() {
            return Scratch::new(0);
        }
        let layout = self.layout(parameters);
        let mut rates = Scratch::new(columns.len() * layout.units());
        Linear::new(&layout, parameters.list()).predict(columns, 0, &mut rates);
        vectorized!(s => for rate in &mut *rates {
            let log = rate.load(s);
            *rate = log.is_nan().select(0.0, log.max(-MOST_LOG_RATE).min(MOST_LOG_RATE)).exp_in_range().row();
        });
        rates
    }

    /// See [`Intervals::log_weights`].
    fn write_logs(
        &self,
        parameters: &ChainParameters,
        columns: &Frames,
        with_entries: bool,
        out: &mut [Row],
    ) {
        let (intervals, count) = (self.intervals(parameters), parameters.moves().count());
        let write = |columns: &Frames, out: &mut [Row]| {
            let rates = self.rates_in_lanes(parameters, columns);
            for (step, out) in steps(columns, &rates).zip(out.chunks_exact_mut(count)) {
                intervals.log_weights(step, with_entries, out);
            }
        };
        let Some(distinct) = Distinct::of(columns) else { return write(columns, out) };
        let mut table = Scratch::new(distinct.frames.len() * count);
        write(&distinct.frames, &mut table);
        distinct.spread(count, &table, out);
    }

    /// The expected jumps along a move are a Poisson count, whose exposure is the expected time in its origin.
    fn add_regression(
        &self,
        parameters: &ChainParameters,
        columns: &Frames,
        [joint, rates, expected]: [&[Row]; 3],
        sums: &mut [f64],
    ) {
        let (direct, units, moves) =
            (parameters.direct_moves(), parameters.direct_moves().count(), parameters.moves().count());
        let (mut scores, mut weights) =
            (Scratch::new(rates.len()), Scratch::new(rates.len() + columns.len()));
        let stays = stays(direct);
        vectorized!(s => for (step, joint) in joint.chunks_exact(moves).enumerate() {
            let (first, weights) = (step * units, &mut weights[step * (units + 1)..]);
            for (number, &stay) in stays.iter().enumerate() {
                let mean = rates[first + number].load(s) * expected[first + stay].load(s);
                let score = expected[first + number].load(s) - mean;
                (scores[first + number], weights[number]) =
                    if number == stay { Default::default() } else { (score.row(), mean.row()) };
            }
            let mut intervals = Vector::splat(s, 0.0);
            for joint in joint {
                intervals += joint.load(s);
            }
            weights[units] = intervals.row();
        });
        let centre = (&self.design, parameters.centre());
        self.layout(parameters).sums().add((columns, 0), centre, (&scores, &weights), sums);
    }
}

/// The intervals of each step, given the [`rates_in_lanes`](Rates::rates_in_lanes).
fn steps<'a>(columns: &'a Frames, rates: &'a [Row]) -> impl ExactSizeIterator<Item = Step<'a>> {
    let count = rates.len() / columns.len().max(1);
    let step = move |(at, own): (usize, &'a [Row])| Step {
        elapsed: &own[own.len() - 1],
        rates: &rates[at * count..][..count],
    };
    columns.steps().enumerate().map(step)
}

/// For each direct move, the number of the one that stays in its origin.
fn stays(direct: &Moves) -> Vec<usize> {
    direct.iter().map(|(origin, _)| direct.number(origin, origin).unwrap_or_default()).collect()
}

/// For each direct move, its expected jumps and the expected time in its origin, with those that a gamma prior adds.
/// Staying has neither.
fn evidence(parameters: &ChainParameters, sums: &[f64], with_prior: bool) -> Vec<(f64, f64)> {
    let prior = parameters.list()[0].prior().filter(|_| with_prior);
    let pair = |(number, stay): (usize, usize)| match prior {
        _ if number == stay => (0.0, 0.0),
        Some(prior) => ((sums[number] + prior.total[number]).max(0.0), sums[stay] + prior.weight[number]),
        None => (sums[number], sums[stay]),
    };
    stays(parameters.direct_moves()).into_iter().enumerate().map(pair).collect()
}

impl TransitionKind for Rates {
    fn name(&self) -> &'static str {
        "rates"
    }

    fn options(&self) -> serde_json::Value {
        let predictor =
            serde_json::json!(self.predictor).as_object().filter(|_| self.is_regression()).cloned();
        serde_json::json!(Options { exact: self.exact.clone(), predictor: predictor.unwrap_or_default() })
    }

    fn parameters(&self, direct: &Moves) -> Result<Vec<Parameter>> {
        let states = direct.states();
        check_states(states, &self.exact)?;
        for state in 0..states {
            require!(direct.number(state, state).is_some(), "the moves of rates must let state {state} stay");
            require!(
                !self.exact.contains(&state) || direct.out_of(state).len() == 1,
                "state {state} is entered at exact times, so it must be absorbing, but a move leads out of it; \
                 take it out of exact, or allow it no move"
            );
        }
        if self.is_regression() {
            return move_regression::parameters(&self.predictor, direct, "rates", Link::Log);
        }
        let mut rates = Parameter::new("rates", Domain::NonNegative, &[Axis::Move(direct.clone())])?
            .within(0.0, MAX_RATE);
        for stay in stays(direct) {
            rates.values_mut()[stay] = 0.0;
            rates.set_status(stay, Status::Held);
        }
        Ok(vec![rates])
    }

    fn covariates(&self) -> &[String] {
        &self.columns
    }

    fn columns(&self, _: &Moves) -> (usize, Support) {
        (self.columns.len() + 1, Support::Covariate)
    }

    fn probabilities<'a>(&self, parameters: &'a ChainParameters, columns: &[f64]) -> Cow<'a, [f64]> {
        move_regression::from_logs(self, parameters, columns).into()
    }

    fn log_probabilities(&self, parameters: &ChainParameters, columns: &Frames, out: &mut [Row]) {
        self.write_logs(parameters, columns, false, out);
    }

    fn log_weights(&self, parameters: &ChainParameters, columns: &Frames, out: &mut [Row]) {
        self.write_logs(parameters, columns, true, out);
    }

    /// Without covariates, the sums are the expected jumps along each direct move, and for staying the expected time.
    fn statistics_len(&self, parameters: &ChainParameters) -> usize {
        match self.is_regression() {
            true => self.layout(parameters).sums().len(),
            false => parameters.direct_moves().count(),
        }
    }

    fn accumulate(&self, parameters: &ChainParameters, columns: &Frames, joint: &[Row], sums: &mut [f64]) {
        let (count, direct) = (parameters.moves().count(), parameters.direct_moves().count());
        let pooled = Distinct::of(columns).map(|distinct| (distinct.pool(count, joint), distinct.frames));
        let (joint, columns) = pooled.as_ref().map_or((joint, columns), |(joint, frames)| (joint, frames));
        let (rates, mut expected) =
            (self.rates_in_lanes(parameters, columns), Scratch::new(columns.len() * direct));
        self.intervals(parameters).expect(steps(columns, &rates), joint, &mut expected);
        if self.is_regression() {
            return self.add_regression(parameters, columns, [joint, &rates, &expected], sums);
        }
        vectorized!(s => for (number, sum) in sums.iter_mut().enumerate() {
            let mut total = Vector::splat(s, 0.0);
            for step in expected.chunks_exact(direct) {
                total += step[number].load(s);
            }
            *sum += total.sum();
        });
    }

    fn maximize(&self, parameters: &mut ChainParameters, counts: Counts, sums: &mut [f64]) -> Result<()> {
        if self.is_regression() {
            self.layout(parameters).maximize(parameters.list_mut(), sums);
            return Ok(());
        }
        let (evidence, direct) = (evidence(parameters, sums, true), parameters.direct_moves().clone());
        let least = FEWEST_JUMPS / evidence.iter().map(|&(_, time)| time).fold(0.0, f64::max);
        let rates = &mut parameters.list_mut()[0];
        let is_free = |&number: &usize| !rates.is_held(number) && !rates.is_ruled_out(number);
        let free =
            Vec::from_iter((0..evidence.len()).filter(is_free).filter(|&number| evidence[number].1 > 0.0));
        let mut counted = rates.values().to_vec();
        for &number in &free {
            counted[number] = (evidence[number].0 / evidence[number].1).max(least).min(MAX_RATE);
        }
        if let Some(starts) = counts.stationary_starts {
            let problem =
                stationary::StationaryStart { direct: &direct, evidence: &evidence, starts, free: &free };
            counted = problem.maximize(rates.values().to_vec(), counted)?;
        }
        rates.values_mut().copy_from_slice(&counted);
        Ok(())
    }

    fn may_overshoot(&self) -> bool {
        self.is_regression()
    }

    fn log_prior(&self, parameters: &ChainParameters) -> f64 {
        let rates = &parameters.list()[0];
        let Some(prior) = rates.prior().filter(|_| !self.is_regression()) else { return 0.0 };
        let terms =
            rates.values().iter().zip(prior.total.iter().zip(&prior.weight)).filter(|(rate, _)| **rate > 0.0);
        terms.map(|(rate, (jumps, time))| jumps * rate.ln() - time * rate).sum()
    }

    fn gradient(&self, parameters: &ChainParameters, counts: Counts, sums: &[f64]) -> Result<Vec<f64>> {
        let mut gradient = vec![0.0; parameters.list().iter().map(|one| one.values().len()).sum()];
        if self.is_regression() {
            self.layout(parameters).add_gradient(parameters.list(), sums, &mut gradient);
            return Ok(gradient);
        }
        let rates = parameters.list()[0].values();
        if let Some(starts) = counts.stationary_starts {
            gradient = stationary::gradient(parameters.direct_moves(), rates, starts)?;
        }
        for ((slope, rate), (jumps, time)) in
            gradient.iter_mut().zip(rates).zip(evidence(parameters, sums, false))
        {
            *slope += if jumps > 0.0 { jumps / rate } else { 0.0 } - time;
        }
        Ok(gradient)
    }

    /// Each state is left as often over a typical interval as the counts say, and by its direct moves in proportion to
    /// their counts.
    fn guess(&self, parameters: &mut ChainParameters, counts: &[f64]) -> Result<()> {
        let (direct, moves) = (parameters.direct_moves(), parameters.moves());
        let elapsed = parameters.centre().last().copied().filter(|&elapsed| elapsed > 0.0).unwrap_or(1.0);
        let count = |origin, target| moves.number(origin, target).map_or(0.0, |number| counts[number]);
        let rate = |(origin, target): (usize, usize)| {
            let all: f64 = counts[moves.out_of(origin)].iter().sum();
            let onward: f64 =
                direct.targets(origin).filter(|&to| to != origin).map(|to| count(origin, to)).sum();
            // Rates that are too fast for the gaps lie on a plateau of the likelihood, which EM is slow to leave.
            let leaving = -(count(origin, origin) / all).max(0.3).ln() / elapsed;
            (leaving * count(origin, target) / onward).clamp(f64::MIN_POSITIVE, MAX_RATE)
        };
        let (rates, terms) = (Vec::from_iter(direct.iter().map(rate)), self.design.own + 1);
        let offset: f64 = parameters.centre()[self.design.terms() - 1..self.columns.len()].iter().sum();
        let own = &mut parameters.list_mut()[0];
        for (number, rate) in rates.into_iter().enumerate() {
            if !own.is_held(number * terms) {
                own.values_mut()[number * terms] =
                    if self.is_regression() { rate.ln() - offset } else { rate };
            }
        }
        Ok(())
    }

    fn reach(&self, direct: &Moves) -> Result<Moves> {
        pattern::closure(direct)
    }

    fn is_continuous(&self) -> bool {
        true
    }

    fn rates(&self, parameters: &ChainParameters, covariates: &[f64]) -> Option<Vec<f64>> {
        let mut rates: Vec<_> = match self.is_regression() {
            true => {
                let frames = Frames::from_table(covariates, covariates.len());
                self.rates_in_lanes(parameters, &frames).iter().map(|rate| rate[0]).collect()
            }
            false => parameters.list()[0].values().iter().map(|rate| rate.min(MAX_RATE)).collect(),
        };
        stays(parameters.direct_moves()).into_iter().for_each(|stay| rates[stay] = 0.0);
        Some(rates)
    }

    fn exact_states(&self) -> &[usize] {
        &self.exact
    }

    fn renumbered(&self, order: &[usize]) -> Option<Arc<dyn TransitionKind>> {
        let exact = Vec::from_iter((0..order.len()).filter(|&state| self.exact.contains(&order[state])));
        Some(Arc::new(Self { exact, ..self.clone() }))
    }
}

fn check_states(states: usize, exact: &[usize]) -> Result<()> {
    require!(
        (1..=MAX_CONTINUOUS_STATES).contains(&states),
        "a chain in continuous time has 1 to {MAX_CONTINUOUS_STATES} states, not {states}"
    );
    for state in exact {
        require!(
            *state < states,
            "exact names state {state}, but the model has only {states} state(s), which count from 0"
        );
    }
    Ok(())
}
