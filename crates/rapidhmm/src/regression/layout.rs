//! Where a regression finds its columns and its coefficients.

use std::ops::Range;

use super::{Predictor, Sums};
use crate::Parameter;

/// A [`Predictor`] whose columns are places among its owner's covariates.
#[derive(Clone, Debug, Default)]
pub(crate) struct Design {
    /// The own columns, the shared ones, the offsets and the codes of the random terms, in that order.
    pub places: Vec<usize>,
    pub own: usize,
    pub shared: usize,
    /// The number of levels of each random term.
    levels: Vec<usize>,
}

impl Design {
    pub fn new(predictor: &Predictor, place_of: impl FnMut(&String) -> usize) -> Self {
        Self { places: predictor.columns().map(place_of).collect(), ..Self::in_order(predictor) }
    }

    /// The design of an owner whose covariates are the predictor's columns, in their order.
    pub fn in_order(predictor: &Predictor) -> Self {
        let places = (0..predictor.columns().count()).collect();
        let levels = predictor.random.iter().map(|term| term.levels).collect();
        Self { places, own: predictor.covariates.len(), shared: predictor.shared.len(), levels }
    }

    /// The number of terms that have a coefficient: the intercept, then the own columns, then the shared ones.
    pub fn terms(&self) -> usize {
        1 + self.own + self.shared
    }

    /// The places of the offsets.
    pub fn offsets(&self) -> &[usize] {
        &self.places[self.terms() - 1..self.places.len() - self.levels.len()]
    }

    /// For each random term, the place of its codes and its number of levels.
    pub(super) fn random(&self) -> impl Iterator<Item = (usize, usize)> {
        self.places[self.places.len() - self.levels.len()..].iter().copied().zip(self.levels.iter().copied())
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
    /// The units that neither the offsets nor the shared random terms act on, in ascending order.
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
        Sums::new(self.units(), self.sets.len().max(1), self.design.terms(), self.design.levels.iter().sum())
    }

    /// Adds the gradient of Q in the coefficients and the random effects to that of all values of the `list`, end to end.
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
        let mut by_level = &statistics[sums.by_level()];
        for term in self.random(list) {
            for first in &term.firsts {
                let scores = by_level.split_off(..term.levels).unwrap_or_default();
                let slopes =
                    first.map_or(&mut [][..], |first| &mut gradient[first_of(term.parameter) + first..]);
                slopes.iter_mut().zip(scores).for_each(|(slope, score)| *slope += score);
            }
        }
    }
}
