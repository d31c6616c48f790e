//! One symbol a frame, whose probabilities depend on the symbols before it.

use serde::{Deserialize, Serialize};

use super::{Categorical, Density, Family, Tails};
use crate::error::require;
use crate::simd::{Row, Scratch, Vector};
use crate::{Axis, Domain, Frames, Parameter, Parameters, Result, Rng, Support, vectorized};

/// Each lag is an axis of the table, which even two symbols make very large by this many.
const MOST_LAGS: usize = 24;

/// A Markov chain of symbols in each state. `probabilities` has an axis of states, one of symbols for each lag from
/// the earliest to the latest, and a last one for the present symbol. A row that lacks one of its lags counts as
/// missing.
///
/// ```
/// use rapidhmm::{Emission, emission::LaggedCategorical};
///
/// let chain = LaggedCategorical { symbols: 2, lags: 1 };
/// let bases = Emission::new(chain, 1, 1)?.with("probabilities", &[0.9, 0.1, 0.25, 0.75])?;
/// assert_eq!(bases.density()?.tails(0, 0, &[1.0], 0.0).above, 0.75);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct LaggedCategorical {
    /// The number of symbols.
    pub symbols: usize,
    /// How many earlier symbols the probabilities depend on.
    #[serde(default)]
    pub lags: usize,
}

impl LaggedCategorical {
    /// A symbol with those before it is one *word*, whose place in a state's table is its number. Looking words up and
    /// counting them is the same work as for plain symbols.
    fn words(parameters: &Parameters) -> Categorical {
        Categorical { symbols: parameters.list()[0].state_len() }
    }
}

impl Family for LaggedCategorical {
    fn name(&self) -> &'static str {
        "categorical"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn support(&self) -> Support {
        Support::Symbol(self.symbols)
    }

    fn lags(&self) -> usize {
        self.lags
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        require!(width == 1, "a categorical emission reads one column of symbols, not {width} columns");
        require!(
            self.lags <= MOST_LAGS,
            "a categorical emission has up to {MOST_LAGS} lags, not {}",
            self.lags
        );
        let mut axes = vec![Axis::State(states)];
        axes.resize(self.lags + 2, Axis::Symbol(self.symbols));
        Ok(vec![Parameter::new("probabilities", Domain::Simplex, &axes)?])
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        let words = Self::words(parameters);
        Ok(Box::new(WordTable {
            words: words.table(parameters),
            probabilities: &parameters["probabilities"],
            symbols: self.symbols,
            contexts: words.symbols / self.symbols,
        }))
    }

    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        Self::words(parameters).maximize(parameters, statistics);
    }

    fn is_fitted_by_counting(&self) -> bool {
        true
    }

    fn log_prior(&self, parameters: &Parameters) -> f64 {
        Self::words(parameters).log_prior(parameters)
    }

    fn gradient(&self, parameters: &Parameters, statistics: &[f64]) -> Option<Vec<f64>> {
        Self::words(parameters).gradient(parameters, statistics)
    }
}

struct WordTable<'a> {
    words: Box<dyn Density + 'a>,
    probabilities: &'a [f64],
    symbols: usize,
    /// The number of ways that the lags can be.
    contexts: usize,
}

impl WordTable<'_> {
    /// The number of each frame's word, which is missing if any of its symbols is.
    fn words_of(&self, frames: &Frames) -> Frames {
        let mut words = Scratch::new(frames.len());
        vectorized!(s => for (word, step) in words.iter_mut().zip(frames.steps()) {
            let mut number = Vector::splat(s, 0.0);
            for symbols in step.iter().rev() {
                number = number.mul_add(self.symbols as f64, symbols.load(s));
            }
            *word = number.row();
        });
        Frames::from_rows(words, 1, frames.is_complete())
    }

    /// The probabilities after these symbols, of which the latest comes first. A number that is no symbol, such as an
    /// average, stands for the nearest one.
    fn row(&self, state: usize, lags: impl DoubleEndedIterator<Item = f64>) -> &[f64] {
        let nearest = |lag: f64| ((lag + 0.5) as usize).min(self.symbols - 1);
        let context = lags.rev().fold(0, |context, lag| context * self.symbols + nearest(lag));
        &self.probabilities[(state * self.contexts + context) * self.symbols..][..self.symbols]
    }
}

impl Density for WordTable<'_> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        self.words.log_density(&self.words_of(frames), out);
    }

    fn has_probability(&self) -> bool {
        true
    }

    fn probability(&self, frames: &Frames, floor: f64, out: &mut [Row]) {
        self.words.probability(&self.words_of(frames), floor, out);
    }

    fn statistics_len(&self) -> usize {
        self.words.statistics_len()
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        self.words.accumulate(&self.words_of(frames), weights, statistics);
    }

    fn log_density_in(&self, frames: &Frames, known: &[Row], states: usize, out: &mut [Row]) {
        self.words.log_density_in(&self.words_of(frames), known, states, out);
    }

    fn accumulate_in(
        &self,
        frames: &Frames,
        known: &[Row],
        weights: &[Row],
        states: usize,
        statistics: &mut [f64],
    ) {
        self.words.accumulate_in(&self.words_of(frames), known, weights, states, statistics);
    }

    fn sample_in_lanes(&self, state: usize, regressors: &[Row], rng: &mut Rng, out: &mut [Row]) {
        out[0] = Row(std::array::from_fn(|lane| {
            draw(self.row(state, regressors.iter().map(|lag| lag[lane])), rng)
        }));
    }

    fn sample(&self, state: usize, regressors: &[f64], rng: &mut Rng, out: &mut [f64]) {
        out[0] = draw(self.row(state, regressors.iter().copied()), rng);
    }

    fn mean(&self, state: usize, _: usize, regressors: &[f64]) -> f64 {
        let row = self.row(state, regressors.iter().copied());
        row.iter().enumerate().map(|(symbol, probability)| symbol as f64 * probability).sum()
    }

    fn tails_in_lanes(&self, state: usize, _: usize, regressors: &[Row], values: &Row) -> Tails<Row> {
        Tails::from_lanes(|lane| {
            let (row, value) = (self.row(state, regressors.iter().map(|lag| lag[lane])), values[lane]);
            let before = |bound: f64| (bound as usize).min(row.len());
            let sum = |part: &[f64]| part.iter().fold(0.0, |sum, probability| sum + probability);
            Tails {
                below: sum(&row[..before(value.ceil())]),
                above: sum(&row[before(value.floor() + 1.0)..]),
            }
        })
    }
}

/// Draws a symbol by inversion. It is never one of probability zero.
fn draw(probabilities: &[f64], rng: &mut Rng) -> f64 {
    let (mut left, mut drawn) = (rand::RngExt::random::<f64>(rng) * probabilities.iter().sum::<f64>(), 0);
    for (symbol, probability) in probabilities.iter().enumerate().filter(|(_, one)| **one > 0.0) {
        (drawn, left) = (symbol, left - probability);
        if left < 0.0 {
            break;
        }
    }
    drawn as f64
}
