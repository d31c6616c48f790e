//! Values that are held or shared, and those that are left free.

use std::ops::Range;

use super::domain::SUM_TOLERANCE;
use super::{Domain, Parameter};
use crate::Result;

/// What a fit does, or did, with one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It is estimated, unless it was given as exactly zero (or, for a probability, one).
    #[default]
    Free,
    /// A fit leaves it as it is.
    Held,
    /// Its estimate is on the edge of its range. A fit keeps it just inside, so that it rules nothing out.
    AtBound,
    /// It is on the edge in every state, because the data never showed its event. It is not counted as estimated.
    Uninformed,
    /// It is zero in a model from a file of version 1, which does not say whether it was given or estimated. It stays
    /// zero, as a given one does, and is counted, as an estimate is.
    CountedZero,
}

/// Where the free values of a parameter are. If the states share them, these are the first state's.
#[derive(Clone, Debug, Default)]
pub(crate) struct FreeValues {
    /// Ascending. Of a covariance matrix they are the lower triangle.
    pub indices: Vec<usize>,
    /// The runs of `indices` that make up each distribution, or each matrix. Other domains have none.
    pub blocks: Vec<Range<usize>>,
}

impl Parameter {
    /// The status of one value.
    pub fn status(&self, index: usize) -> Status {
        if self.fixed { Status::Held } else { self.statuses.get(index).copied().unwrap_or_default() }
    }

    /// Whether a fit leaves one value as it is.
    pub fn is_held(&self, index: usize) -> bool {
        self.status(index) == Status::Held
    }

    /// Whether all states have the same values: by the family's form, or because they were told to
    /// [share](Self::share) them.
    pub fn is_shared(&self) -> bool {
        self.is_tied || self.state_of(0).is_none()
    }

    /// Whether [`share`](Self::share) was called, so that each state has an identical copy of the values. This is
    /// unrelated to `Emission::tied` and to tied covariances.
    pub fn is_tied(&self) -> bool {
        self.is_tied
    }

    /// Whether single values are held, or the states were told to share them.
    pub fn is_constrained(&self) -> bool {
        !self.fixed && (self.is_tied || self.statuses.contains(&Status::Held))
    }

    /// Holds single values: each that is not `None` is set, and no fit changes it. The other probabilities of a
    /// distribution are scaled to make up the rest.
    ///
    /// ```
    /// use rapidhmm::{Axis, Domain, Parameter};
    ///
    /// let mut shares = Parameter::new("probabilities", Domain::Simplex, &[Axis::Symbol(3)])?;
    /// shares.hold_values(&[None, Some(0.5), None])?;
    /// assert_eq!((shares.values(), shares.free_count()), (&[0.25, 0.5, 0.25][..], 1));
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn hold_values(&mut self, values: &[Option<f64>]) -> Result<()> {
        self.check_len(values.len())?;
        let mut held = self.clone();
        for (index, value) in values.iter().enumerate().filter_map(|(index, value)| Some((index, (*value)?)))
        {
            held.values[index] = value;
            held.set_status(index, Status::Held);
        }
        for (row, block) in held.blocks().enumerate().filter(|_| self.domain == Domain::Simplex) {
            let sum: f64 = block.filter(|&index| held.is_held(index)).map(|index| held.values[index]).sum();
            if sum > 1.0 + SUM_TOLERANCE {
                return Err(
                    self.error(format!("must sum to 1, but the held values of row {row} sum to {sum}"))
                );
            }
        }
        held.normalize();
        held.check_constraints()?;
        if held.statuses.iter().filter(|&&status| status == Status::Held).count() == values.len() {
            (held.given, held.fixed) = (true, true);
        }
        *self = held;
        Ok(())
    }

    /// Makes all states have the same values, and a fit estimate them from the rows of all. Values that differ
    /// between the states are replaced by their average.
    pub fn share(&mut self) -> Result<()> {
        if self.is_shared() {
            return Ok(());
        }
        if !self.has_states() || (self.domain == Domain::Simplex && self.axes.len() == 1) {
            return Err(self.error("has no values of its own for each state, so it cannot be shared"));
        }
        let mut shared = Self { is_tied: true, ..self.clone() };
        shared.conform_to(self);
        shared.check_constraints()?;
        *self = shared;
        Ok(())
    }

    /// The number of values that a fit is free to choose. A distribution over n outcomes has n - 1.
    pub fn free_count(&self) -> usize {
        let has_bound =
            self.given && self.values.iter().fold(false, |any, &value| any | self.domain.is_bound(value));
        if self.domain == Domain::Simplex
            && !(self.fixed || self.is_tied || has_bound)
            && self.statuses.is_empty()
        {
            // A table of symbols can be too large to list its values.
            return self.values.len() - self.blocks().len();
        }
        let free = self.free_values();
        free.indices.len() - if self.domain == Domain::Simplex { free.blocks.len() } else { 0 }
    }

    /// Whether a value was given as one that makes an event impossible, so that it is part of the structure.
    pub(crate) fn is_ruled_out(&self, index: usize) -> bool {
        let is_unmarked = matches!(self.status(index), Status::Free | Status::CountedZero);
        self.given && self.domain.is_bound(self.values[index]) && is_unmarked
    }

    pub(crate) fn free_values(&self) -> FreeValues {
        let mut free = FreeValues::default();
        let len = if self.is_tied { self.state_len() } else { self.values.len() };
        let is_free = |&index: &usize| match self.status(index) {
            Status::Free => !self.is_ruled_out(index),
            Status::AtBound | Status::CountedZero => true,
            Status::Held | Status::Uninformed => false,
        };
        if !matches!(self.domain, Domain::Simplex | Domain::Covariance) {
            free.indices.extend((0..len).filter(is_free));
            return free;
        }
        let (side, is_matrix) = (self.row_len(), self.domain == Domain::Covariance);
        let is_mirrored = |index: usize| is_matrix && index / side % side < index % side;
        for block in self.blocks().take_while(|block| block.start < len) {
            let first = free.indices.len();
            free.indices.extend(block.filter(is_free).filter(|&index| !is_mirrored(index)));
            // A distribution's only free probability is whatever the others leave.
            if free.indices.len() - first > usize::from(!is_matrix) {
                free.blocks.push(first..free.indices.len());
            } else {
                free.indices.truncate(first);
            }
        }
        free
    }

    /// A free value's index, and those of its copies in the other states.
    pub(crate) fn copies(&self, index: usize) -> impl Iterator<Item = usize> + use<> {
        (index..self.values.len()).step_by(if self.is_tied { self.state_len() } else { self.values.len() })
    }

    /// Adds up, over the states, an array of this shape if they share the values. Each state gets the sum.
    pub(crate) fn pool(&self, terms: &mut [f64]) {
        for index in 0..if self.is_tied { self.state_len() } else { 0 } {
            let sum = self.copies(index).map(|copy| terms[copy]).sum();
            self.copies(index).for_each(|copy| terms[copy] = sum);
        }
    }

    /// Restores the constraints after a change that ignored them: held values are taken from `original`, and
    /// shared ones become their average.
    pub(crate) fn conform_to(&mut self, original: &Self) {
        if !self.is_tied && self.statuses.is_empty() {
            return;
        }
        for index in 0..if self.is_tied { self.state_len() } else { 0 } {
            let (first, states) = (self.values[index], self.shape[0] as f64);
            let offset = |copy: usize| match self.domain {
                Domain::Angle => libm::remainder(self.values[copy] - first, std::f64::consts::TAU),
                _ => self.values[copy] - first,
            };
            let average = first + self.copies(index).map(offset).sum::<f64>() / states;
            self.copies(index).for_each(|copy| self.values[copy] = average);
        }
        for index in (0..self.statuses.len()).filter(|&index| original.is_held(index)) {
            self.values[index] = original.values[index];
        }
        self.normalize();
    }

    /// Whether the values that were held in `original` are as they were, and the shared ones are still alike.
    pub(crate) fn keeps_constraints_of(&self, original: &Self) -> bool {
        let is_alike = |own: &[f64]| own == &self.values[..own.len()];
        original.marked(Status::Held).all(|index| self.values[index] == original.values[index])
            && (!self.is_tied || self.values.chunks(self.state_len()).all(is_alike))
    }

    /// Marks every value that rules an event out as a [`Status::CountedZero`].
    pub fn count_zeros(&mut self) {
        for index in 0..self.values.len() {
            if self.is_ruled_out(index) {
                self.set_status(index, Status::CountedZero);
            }
        }
    }

    /// Marks one value. An index past the last value marks none.
    pub fn set_status(&mut self, index: usize, status: Status) {
        if index < self.values.len() && (status != Status::Free || !self.statuses.is_empty()) {
            self.statuses.resize(self.values.len(), Status::Free);
            self.statuses[index] = status;
        }
    }

    /// Keeps no statuses where all values are free, so that equal parameters compare as equal.
    pub(super) fn drop_free_statuses(&mut self) {
        if self.statuses.iter().all(|&status| status == Status::Free) {
            self.statuses.clear();
        }
    }

    /// The indices of the values that have been marked with this status.
    pub(crate) fn marked(&self, status: Status) -> impl Iterator<Item = usize> {
        (0..self.statuses.len()).filter(move |&index| self.statuses[index] == status)
    }

    /// Fails unless the values are in the domain, and the held ones leave the others a way to be estimated.
    pub(crate) fn check_constraints(&self) -> Result<()> {
        let is_mixed = |mut indices: Box<dyn Iterator<Item = usize>>| {
            let first = indices.next().map(|index| self.is_held(index));
            indices.any(|index| Some(self.is_held(index)) != first)
        };
        if self.is_tied && (0..self.state_len()).any(|index| is_mixed(Box::new(self.copies(index)))) {
            return Err(self.error("is shared, so each value must be held in all states or in none"));
        }
        if self.domain == Domain::Covariance && self.blocks().any(|matrix| is_mixed(Box::new(matrix))) {
            return Err(self.error("has a matrix that is held in part; hold all of its entries or none"));
        }
        self.check(&self.values)
    }
}
