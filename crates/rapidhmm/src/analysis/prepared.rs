//! A model with its densities built once, for calls that each bring only a row or two.

use std::ops::Range;

use nalgebra::Complex;

use crate::simd::{LANES, Scratch};
use crate::{Data, Density, Frames, Model, Result, Support};

type Densities<'a> = Vec<Box<dyn Density + 'a>>;

self_cell::self_cell!(
    pub(super) struct Prepared {
        owner: Model,
        #[covariant]
        dependent: Densities,
    }
);

/// One observed column.
#[derive(Clone, Copy)]
pub(super) struct ObservedColumn {
    /// The emission that describes it.
    pub emission: usize,
    /// Its place among that emission's columns.
    pub column: usize,
    pub support: Support,
}

impl ObservedColumn {
    /// The observed columns in order, if the model has a distribution for each.
    pub fn all(model: &Model) -> Result<Vec<Self>> {
        let mut observed = Vec::new();
        for (index, emission) in model.emissions.iter().enumerate() {
            let support = emission.family().support();
            emission.require_distribution()?;
            observed.extend((0..emission.width()).map(|column| Self { emission: index, column, support }));
        }
        Ok(observed)
    }

    /// How many symbols it has, if it is categorical or binary.
    pub fn symbols(self) -> Option<usize> {
        self.support.symbols()
    }

    /// The codes of a categorical column are only names, so their mean would say nothing.
    pub fn has_mean(self) -> bool {
        !matches!(self.support, Support::Symbol(_))
    }

    /// Its expected value in one state; NaN if it has none.
    pub fn mean(self, density: &dyn Density, state: usize, regressors: &[f64]) -> f64 {
        if self.has_mean() { density.mean(state, self.column, regressors) } else { f64::NAN }
    }

    /// Its expected value, or its mean direction, given each state's probability and mean.
    pub fn mixed_mean(self, density: &dyn Density, shares: &[f64], means: &[f64]) -> f64 {
        let terms = shares.iter().zip(means).enumerate().filter(|(_, (share, _))| **share > 0.0);
        if self.support != Support::Angle {
            return terms.map(|(_, (share, mean))| share * mean).sum();
        }
        let arrow = |(state, (share, &direction))| {
            Complex::from_polar(share * density.resultant(state, self.column), direction)
        };
        terms.map(arrow).sum::<Complex<f64>>().arg()
    }
}

impl Prepared {
    pub fn of(model: &Model) -> Result<Self> {
        Self::try_new(model.clone(), |model| model.densities())
    }

    pub fn model(&self) -> &Model {
        self.borrow_owner()
    }

    pub fn densities(&self) -> &[Box<dyn Density + '_>] {
        self.borrow_dependent()
    }

    /// The probability of each symbol of a column, as rows × states × symbols, given rows of its regressors. An
    /// emission that has none counts as one row.
    pub fn symbol_probabilities(&self, observed: ObservedColumn, regressors: &[f64]) -> Vec<f64> {
        let (emission, states) = (&self.model().emissions[observed.emission], self.model().states());
        let (count, symbols) = (emission.regressor_count(), observed.symbols().unwrap_or(1));
        let (rows, mut table) = (regressors.len().checked_div(count).unwrap_or(1), Vec::new());
        for case in 0..rows * symbols {
            // The emission's other columns are missing, and so drop out of the density.
            let value = |column| if column == observed.column { (case % symbols) as f64 } else { f64::NAN };
            table.extend((0..emission.width()).map(value));
            table.extend(&regressors[case / symbols * count..][..count]);
        }
        let frames = Frames::from_table(&table, emission.input_width());
        let mut logs = Scratch::new(frames.len() * states);
        self.densities()[observed.emission].log_density(&frames, &mut logs);
        crate::vectorized!(s => for log in &mut *logs {
            *log = log.load(s).exp().row();
        });
        let chance = |at: usize| {
            let (case, state) = (at / (states * symbols) * symbols + at % symbols, at / symbols % states);
            logs[case / LANES * states + state][case % LANES]
        };
        (0..rows * states * symbols).map(chance).collect()
    }
}

/// Covariates for rows that are not observed yet.
pub(super) struct Future<'a> {
    covariates: Option<&'a Data<'a>>,
    /// Where the covariates go in a whole row.
    places: Vec<Range<usize>>,
}

impl<'a> Future<'a> {
    pub fn new(model: &Model, covariates: Option<&'a Data<'a>>, rows: usize) -> Result<Self> {
        model.check_covariates(covariates, rows)?;
        let places = model.emission_columns().map(|(_, covariates)| covariates);
        Ok(Self { covariates, places: places.chain([model.transition_columns()]).collect() })
    }

    /// Writes one row's covariates to their places in a whole row.
    pub fn read(&self, row: usize, whole: &mut [f64]) {
        if let Some(data) = self.covariates {
            self.places
                .iter()
                .cloned()
                .flatten()
                .zip(data.row(row))
                .for_each(|(at, value)| whole[at] = value);
        }
    }
}
