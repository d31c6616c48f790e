//! Where a regression finds its columns and its coefficients.

use std::ops::Range;

use super::{Predictor, Sums};
use crate::Parameter;

/// A [`Predictor`] whose columns are places among its owner's covariates.
#[derive(Clone, Debug, Default)]
pub(crate) struct Design {
    /// The own columns, the shared ones and the offsets, in that order.
    pub places: Vec<usize>,
    pub own: usize,
    pub shared: usize,
}

impl Design {
    pub fn new(predictor: &Predictor, place_of: impl FnMut(&String) -> usize) -> Self {
        let places = predictor.columns().map(place_of).collect();
        Self { places, own: predictor.covariates.len(), shared: predictor.shared.len() }
    }

    /// The design of an owner whose covariates are the predictor's columns, in their order.
    pub fn in_order(predictor: &Predictor) -> Self {
        let places = (0..predictor.columns().count()).collect();
        Self { places, own: predictor.covariates.len(), shared: predictor.shared.len() }
    }

    /// The number of terms that have a coefficient: the intercept, then the own columns, then the shared ones.
    pub fn terms(&self) -> usize {
        1 + self.own + self.shared
    }
}

/// One value in a list of parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    pub parameter: usize,
    pub index: usize,
}

impl Slot {
    pub fn value(self, list: &[Parameter]) -> f64 {
        list[self.parameter].values()[self.index]
    }
}

/// A regression's units, and the place of each one's coefficients among its owner's parameters.
pub(crate) struct Layout<'a> {
    pub design: &'a Design,
    /// Units × terms. A term that does not act on a unit has none.
    pub slots: Vec<Option<Slot>>,
    /// The units that the offsets do not act on.
    pub without_offsets: Vec<usize>,
    /// The units of each softmax. There are none if every unit stands alone.
    pub sets: Vec<Range<usize>>,
}

impl Layout<'_> {
    pub fn units(&self) -> usize {
        self.slots.len() / self.design.terms()
    }

    pub fn slots_of(&self, unit: usize) -> &[Option<Slot>] {
        &self.slots[unit * self.design.terms()..][..self.design.terms()]
    }

    pub fn sums(&self) -> Sums {
        Sums::new(self.units(), self.sets.len().max(1), self.design.terms())
    }

    /// Adds the gradient of Q in the coefficients to that of all values of the `list`, end to end.
    pub fn add_gradient(&self, list: &[Parameter], statistics: &[f64], gradient: &mut [f64]) {
        let (sums, first_of) =
            (self.sums(), |parameter| list[..parameter].iter().map(|one| one.values().len()).sum::<usize>());
        let centre = sums.centre(statistics);
        for unit in 0..self.units() {
            let scores = &statistics[sums.scores(unit)];
            for ((slot, score), centre) in self.slots_of(unit).iter().zip(scores).zip(&centre) {
                if let Some(slot) = slot {
                    gradient[first_of(slot.parameter) + slot.index] += score + centre * scores[0];
                }
            }
        }
    }
}
