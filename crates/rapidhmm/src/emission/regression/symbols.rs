//! The density of a multinomial logit: one symbol a row, or a count of each.

use super::parts::Parts;
use crate::emission::{Density, Family, Tails, settled};
use crate::regression::{Layout, Linear, softmax};
use crate::simd::{LANES, Row, Scratch, Vector};
use crate::{Frames, Parameters, Result, Rng, Support, vectorized};

pub(super) struct SymbolDensity<'a> {
    base: &'a dyn Family,
    /// The base family's parameters, whose probabilities each row replaces with its own.
    projected: Parameters,
    layout: Layout<'a>,
    linear: Linear<'a>,
    centre: &'a [f64],
    /// Whether a row has a count of each outcome, rather than one symbol.
    is_counted: bool,
}

impl<'a> SymbolDensity<'a> {
    pub fn new(base: &'a dyn Family, parts: &'a Parts, parameters: &'a Parameters) -> Result<Self> {
        let layout = parts.layout(0, parameters);
        Ok(Self {
            base,
            projected: parts.project(base, parameters)?,
            linear: Linear::new(&layout, parameters.list()),
            layout,
            centre: parameters.centre(),
            is_counted: base.support() == Support::Count,
        })
    }

    fn outcomes(&self) -> usize {
        self.layout.sets[0].len()
    }

    /// Steps × states × outcomes. Counts that are present are multinomial among themselves.
    fn predictors(&self, frames: &Frames) -> Scratch {
        let (units, mut logs) = (self.layout.units(), Scratch::new(frames.len() * self.layout.units()));
        self.linear.predict(frames, self.projected.width(), &mut logs);
        if self.is_counted && !frames.is_complete() {
            vectorized!(s => for (step, logs) in frames.steps().zip(logs.chunks_exact_mut(units)) {
                for (log, count) in logs.iter_mut().zip(step[..self.outcomes()].iter().cycle()) {
                    *log = count.load(s).is_nan().select(f64::MIN, log.load(s)).row();
                }
            });
        }
        logs
    }

    /// Steps × outcomes: how often each outcome is seen.
    fn counts(&self, frames: &Frames) -> Scratch {
        let mut counts = Scratch::new(frames.len() * self.outcomes());
        vectorized!(s => for (step, counts) in frames.steps().zip(counts.chunks_exact_mut(self.outcomes())) {
            for (outcome, count) in counts.iter_mut().enumerate() {
                *count = if self.is_counted {
                    step[outcome].load(s).is_nan().select(0.0, step[outcome].load(s)).row()
                } else {
                    step[0].load(s).eq(outcome as f64).select(1.0, 0.0).row()
                };
            }
        });
        counts
    }

    /// The log-probability of each outcome in one state.
    fn logs_at(&self, state: usize, regressors: &[Row]) -> Scratch {
        let (set, mut logs) = (self.layout.sets[state].clone(), Scratch::new(self.outcomes()));
        for (log, unit) in logs.iter_mut().zip(set) {
            *log = Row(std::array::from_fn(|lane| self.linear.at(unit, |place| regressors[place][lane])));
        }
        softmax::normalize(&self.layout.sets[..1], &mut logs);
        logs
    }

    /// Asks the base family about each of the first few lanes, at that lane's probabilities.
    fn ask_base(
        &self,
        state: usize,
        regressors: &[Row],
        lanes: usize,
        mut ask: impl FnMut(usize, &dyn Density),
    ) {
        let (logs, mut parameters) = (self.logs_at(state, regressors), self.projected.clone());
        for lane in 0..lanes {
            let probabilities = &mut parameters.list_mut()[0].values_mut()[self.layout.sets[state].clone()];
            probabilities
                .iter_mut()
                .zip(&*logs)
                .for_each(|(probability, log)| *probability = log[lane].exp());
            self.base.density(&parameters).into_iter().for_each(|density| ask(lane, &*density));
        }
    }
}

impl Density for SymbolDensity<'_> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        let (mut logs, counts, outcomes) = (self.predictors(frames), self.counts(frames), self.outcomes());
        softmax::normalize(&self.layout.sets, &mut logs);
        let steps = logs.chunks_exact(self.layout.units()).zip(out.chunks_exact_mut(self.layout.sets.len()));
        vectorized!(s => for ((logs, out), counts) in steps.zip(counts.chunks_exact(outcomes)) {
            let (mut ways, mut trials) = (Vector::splat(s, 0.0), Vector::splat(s, 0.0));
            if self.is_counted {
                for count in counts {
                    trials += count.load(s);
                    ways -= count.load(s).ln_factorial();
                }
                ways += trials.ln_factorial();
            }
            for (out, logs) in out.iter_mut().zip(logs.chunks_exact(outcomes)) {
                let mut sum = ways;
                for (count, log) in counts.iter().zip(logs) {
                    sum = count.load(s).mul_add(log.load(s), sum);
                }
                *out = settled(sum).row();
            }
        });
    }

    fn has_probability(&self) -> bool {
        !self.is_counted
    }

    fn probability(&self, frames: &Frames, floor: f64, out: &mut [Row]) {
        let mut probabilities = self.predictors(frames);
        softmax::probabilities(&self.layout.sets, floor, &mut probabilities);
        let steps =
            probabilities.chunks_exact(self.layout.units()).zip(out.chunks_exact_mut(self.layout.sets.len()));
        vectorized!(s => for ((probabilities, out), step) in steps.zip(frames.steps()) {
            for (out, set) in out.iter_mut().zip(&self.layout.sets) {
                let (mut found, mut symbol) = (Vector::splat(s, 1.0), 0.0);
                for probability in &probabilities[set.clone()] {
                    (found, symbol) = (step[0].load(s).eq(symbol).select(probability.load(s), found), symbol + 1.0);
                }
                *out = found.row();
            }
        });
    }

    fn statistics_len(&self) -> usize {
        self.layout.sums().len()
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        let (logs, counts, outcomes) = (self.predictors(frames), self.counts(frames), self.outcomes());
        let (states, mut chosen) = (self.layout.sets.len(), Scratch::new(logs.len()));
        vectorized!(s => for (place, (chosen, weight)) in chosen.chunks_exact_mut(outcomes).zip(weights).enumerate() {
            for (chosen, count) in chosen.iter_mut().zip(&counts[place / states * outcomes..]) {
                *chosen = (weight.load(s) * count.load(s)).row();
            }
        });
        let (scores, weights) = softmax::scores(&self.layout.sets, &chosen, logs);
        let steps = (frames, self.projected.width());
        self.layout.sums().add(steps, (self.layout.design, self.centre), (&scores, &weights), statistics);
    }

    fn sample_in_lanes(&self, state: usize, regressors: &[Row], rng: &mut Rng, out: &mut [Row]) {
        let mut drawn = vec![0.0; out.len()];
        self.ask_base(state, regressors, LANES, |lane, density| {
            density.sample(state, &[], rng, &mut drawn);
            out.iter_mut().zip(&drawn).for_each(|(out, drawn)| out[lane] = *drawn);
        });
    }

    fn sample(&self, state: usize, regressors: &[f64], rng: &mut Rng, out: &mut [f64]) {
        let regressors = crate::emission::in_every_lane(regressors);
        self.ask_base(state, &regressors, 1, |_, density| density.sample(state, &[], rng, out));
    }

    fn mean(&self, state: usize, column: usize, regressors: &[f64]) -> f64 {
        let (lanes, mut mean) = (usize::from(!regressors.iter().any(|value| value.is_nan())), f64::NAN);
        let regressors = crate::emission::in_every_lane(regressors);
        self.ask_base(state, &regressors, lanes, |_, density| mean = density.mean(state, column, &[]));
        mean
    }

    fn conditions_on_row(&self) -> bool {
        self.is_counted
    }

    fn tails_in_lanes(&self, state: usize, column: usize, inputs: &[Row], values: &Row) -> Tails<Row> {
        let (row, regressors) = inputs.split_at(inputs.len() - self.centre.len());
        let mut tails = Tails { below: Row::default(), above: Row::default() };
        if self.is_counted {
            self.ask_base(state, regressors, LANES, |lane, density| {
                let own = density.tails_in_lanes(state, column, row, values).lane(lane);
                (tails.below[lane], tails.above[lane]) = (own.below, own.above);
            });
            return tails;
        }
        vectorized!(s => for (symbol, log) in self.logs_at(state, regressors).iter().enumerate() {
            let (probability, values) = (log.load(s).exp(), values.load(s));
            tails.below = (tails.below.load(s) + values.gt(symbol as f64).select(probability, 0.0)).row();
            tails.above = (tails.above.load(s) + values.lt(symbol as f64).select(probability, 0.0)).row();
        });
        tails
    }
}
