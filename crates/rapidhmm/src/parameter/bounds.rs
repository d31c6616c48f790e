//! Keeps an estimate from ruling an event out.
//!
//! Maximum likelihood gives probability zero to whatever the training data never showed. New data that show it
//! would be impossible, and EM never brings a zero back. So estimates are kept just inside their range, and only
//! zeros that the user gave are part of the model's structure.

use super::{Axis, Domain, Parameter, Status};

impl Parameter {
    /// The range in which a fit keeps each value, so that no event gets probability zero. `share` is roughly the
    /// total probability reserved for events that the data never showed. `None` if the parameter is fixed or its
    /// domain has no such edge.
    fn inner_range(&self, share: f64) -> Option<(f64, f64)> {
        match self.domain {
            _ if self.fixed => None,
            Domain::Simplex => Some((share * self.blocks().len() as f64 / self.values.len() as f64, 1.0)),
            Domain::Probability => Some((share / 2.0, (1.0 - share / 2.0).min(1_f64.next_down()))),
            // The rates of moves are in the user's unit of time, so each is measured against the fastest.
            Domain::NonNegative if matches!(self.axes[..], [Axis::Move(_)]) => {
                Some((share * self.values.iter().copied().fold(0.0, f64::max), f64::MAX))
            }
            Domain::NonNegative => Some((share, f64::MAX)),
            _ => None,
        }
    }

    /// Whether any value is on or outside these limits.
    fn reaches(&self, least: f64, most: f64) -> bool {
        // With no early exit, the loop is vectorised.
        self.values.iter().fold(false, |any, &value| any | (value <= least) | (value >= most))
    }

    /// Moves the values in from the edge of their range, so that rare events have a probability of about
    /// `share` in all. Held values stay, and so do those that `original` rules out.
    pub(crate) fn open(&mut self, original: &Self, share: f64) {
        let range = self.inner_range(share).filter(|&(least, most)| self.reaches(least, most));
        let Some((least, most)) = range else { return };
        for index in 0..self.values.len() {
            if !self.is_held(index) && !original.is_ruled_out(index) {
                self.values[index] = self.values[index].clamp(least, most);
            }
        }
        self.normalize();
    }

    /// Records which estimates are on the edge of their range, or nearer to it than [`open`](Self::open) would
    /// leave them. With `finds_unseen`, a value that is so in all states is uninformed.
    pub(crate) fn mark_bounds(&mut self, original: &Self, share: f64, finds_unseen: bool) {
        let Some((least, most)) = self.inner_range(share) else { return };
        if self.statuses.is_empty() && !self.reaches(least, most) {
            return;
        }
        let (state_len, is_simplex) = (self.state_len(), self.domain == Domain::Simplex);
        let is_unseen = |place: usize| {
            let (first, all) = (self.values[place], || self.values[place..].iter().step_by(state_len));
            // A shortened Newton step stops just short of the edge.
            let is_low = all().all(|&value| value < least);
            finds_unseen && (is_low || (self.domain.is_bound(first) && all().all(|&value| value == first)))
        };
        let unseen: Vec<_> = (0..state_len).map(is_unseen).collect();
        for (index, &is_unseen) in (0..self.values.len()).zip(unseen.iter().cycle()) {
            let value = self.values[index];
            let is_outside = value < least || (value > most && !is_simplex) || self.domain.is_bound(value);
            let status = match self.status(index) {
                Status::Held => Status::Held,
                _ if !is_outside || original.is_ruled_out(index) => Status::Free,
                _ if is_unseen => Status::Uninformed,
                _ => Status::AtBound,
            };
            self.set_status(index, status);
        }
        self.drop_free_statuses();
    }

    /// If an earlier fit marked any estimate as `AtBound` or `Uninformed`, moves the values inside their range with
    /// [`open`](Self::open), and resets every status except `Held` to `Free`.
    pub(crate) fn reopen(&mut self, share: f64) {
        if !self.fixed
            && self.statuses.iter().any(|status| matches!(status, Status::AtBound | Status::Uninformed))
        {
            self.open(&self.clone(), share);
            self.statuses
                .iter_mut()
                .filter(|status| **status != Status::Held)
                .for_each(|one| *one = Status::Free);
            self.drop_free_statuses();
        }
    }

    /// The values as the data alone have them, with those that a fit kept just inside their range put back on
    /// its edge.
    pub(crate) fn plain_estimates(&self) -> Vec<f64> {
        let (mut plain, mut has_moved) = (self.clone(), false);
        for index in self.marked(Status::AtBound).chain(self.marked(Status::Uninformed)) {
            let is_high = self.domain == Domain::Probability && self.values[index] > 0.5;
            (plain.values[index], has_moved) = (f64::from(is_high), true);
        }
        if has_moved {
            plain.normalize();
        }
        plain.values
    }
}
