//! What the library finds in the data, gathered once for all the sections.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::Result;
use rapidhmm::analysis::ErrorMethod;
use rapidhmm::{AnyModel, Block, Data, Model};
use rapidhmm_table::store::Store;

use crate::dataset::{Captions, Dataset};
use crate::observed::Observed;
use crate::states::{StatePath, posteriors};
use crate::terminal::count;

/// More states, columns or symbols than this would make a page that nobody can read.
pub const MOST_DRAWN: usize = 8;
/// Standard errors take a pass over the data for each parameter. Past this many values, they would hold the page up.
const MOST_WORK: usize = 20_000_000_000;

pub struct Subject<'a> {
    pub whole: &'a AnyModel,
    /// The model itself, or the layout of a mixture.
    pub model: &'a Model,
    pub dataset: &'a Dataset<'a>,
    pub data: Data<'a>,
    /// The time of each row, as its file spells it.
    pub times: Option<Captions<'a>>,
    pub log_likelihood: f64,
    /// Where standard errors and bands come from.
    pub errors: ErrorMethod,
    pub path: StatePath,
    smoothed: Store<f64>,
    /// Each state's expected share of the rows.
    pub shares: Vec<f64>,
    /// The states to draw, in ascending order.
    pub states: Vec<usize>,
    /// The columns to draw.
    pub series: Vec<Series<'a>>,
}

impl<'a> Subject<'a> {
    pub fn new(whole: &'a AnyModel, dataset: &'a Dataset, errors: ErrorMethod) -> Result<Self> {
        let model = whole.layout();
        let (data, path) = (dataset.data()?, StatePath::decode(whole, dataset)?);
        let (smoothed, mut log_likelihood) = posteriors(whole, dataset)?;
        if model.has_random_effects() {
            log_likelihood = dataset.call(|data| model.marginal_log_likelihood(data))?;
        }
        let mut shares = vec![0.0; whole.states()];
        for ((_, weight), row) in data.weighted_rows().zip(smoothed.chunks_exact(whole.states())) {
            shares.iter_mut().zip(row).for_each(|(share, probability)| *share += weight * probability);
        }
        let total = shares.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        shares.iter_mut().for_each(|share| *share /= total);

        let mut states: Vec<_> = (0..whole.states()).collect();
        states.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
        states.truncate(MOST_DRAWN);
        states.sort_unstable();

        let blocks = dataset.reading.blocks(&dataset.encoding)?;
        let series = |observed: Observed<'a>| {
            let mut columns =
                blocks.iter().flat_map(|block| (0..block.width()).map(move |offset| (block, offset)));
            let (block, offset) = columns.nth(observed.place)?;
            Some(Series { observed, block: block.clone(), offset })
        };
        let series = Observed::all(model).into_iter().take(MOST_DRAWN).filter_map(series).collect();
        let times = dataset.time_captions()?;
        Ok(Self {
            whole,
            model,
            dataset,
            data,
            times,
            log_likelihood,
            errors,
            path,
            smoothed,
            shares,
            states,
            series,
        })
    }

    /// The probability of each state at a row, given all the data.
    pub fn smoothed(&self, row: usize) -> &[f64] {
        &self.smoothed[row * self.shares.len()..][..self.shares.len()]
    }

    /// The same for all rows.
    pub fn posteriors(&self) -> &[f64] {
        &self.smoothed
    }

    /// Fails with the reason if standard errors would hold the page up.
    pub fn check_errors_are_quick(&self) -> Result<(), String> {
        let Self { whole, data, .. } = self;
        let row = whole
            .models()
            .iter()
            .map(|model| model.transitions.moves().count() + model.states() * data.width());
        match whole.free_parameters().saturating_mul(data.rows().saturating_mul(row.sum())) {
            ..=MOST_WORK => Ok(()),
            _ => Err("for so much data and so many parameters they would take long".into()),
        }
    }
}

/// An observed column, with its values.
pub struct Series<'a> {
    pub observed: Observed<'a>,
    block: Block<'a>,
    offset: usize,
}

impl Series<'_> {
    pub fn rows(&self) -> usize {
        self.block.rows()
    }

    /// NaN if the value is missing.
    #[inline]
    pub fn get(&self, row: usize) -> f64 {
        self.block.get(row, self.offset)
    }

    pub fn is_symbolic(&self) -> bool {
        self.observed.symbols() > 0
    }

    pub fn count_symbols(&self, rows: Range<usize>) -> Vec<usize> {
        let mut counts = vec![0; self.observed.symbols()];
        rows.map(|row| self.get(row))
            .filter(|code| !code.is_nan())
            .for_each(|code| counts[code as usize] += 1);
        counts
    }

    /// A name and its symbols for each lane of a chart. If there are too many, the rarest share the last lane.
    pub fn lanes(&self) -> (Vec<String>, Vec<Vec<usize>>) {
        let (mut symbols, mut rest): (Vec<_>, _) = ((0..self.observed.symbols()).collect(), None);
        if symbols.len() > MOST_DRAWN {
            let counts = self.count_symbols(0..self.rows());
            symbols.sort_by_key(|&symbol| Reverse(counts[symbol]));
            let rare = symbols.split_off(MOST_DRAWN - 1);
            rest = Some((count(rare.len(), "other symbol"), rare));
            symbols.sort_unstable();
        }
        symbols
            .into_iter()
            .map(|symbol| (self.observed.symbol(symbol).into(), vec![symbol]))
            .chain(rest)
            .unzip()
    }
}
