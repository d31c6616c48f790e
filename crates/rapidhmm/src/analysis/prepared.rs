//! A model with its densities built once, for calls that each bring only a row or two.

use std::ops::Range;

use crate::{Data, Density, Model, Result, Support};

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
