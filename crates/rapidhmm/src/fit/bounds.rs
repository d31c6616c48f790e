//! Keeps a fit from ruling out what its data did not show.

use super::Dataset;
use crate::joint::Joint;
use crate::{Model, Owner, Result};

/// The log-likelihood that each parameter may give up, in order to keep unseen events possible.
pub(super) const PRICE: f64 = 1e-5;
/// The most that all may give up together. A row of a multinomial counts many times, so the
/// first attempt can cost more than this and is then made again with less room.
const MOST_PRICE: f64 = 4e-5;
const ATTEMPTS: usize = 3;
/// An event that an earlier fit all but ruled out starts the next with this expected count. From much less, EM would
/// gain so slowly at first that it seemed to have converged.
pub(super) const REOPENED: f64 = 0.01;

/// The probability under which an event of some part of the model is expected at most `count` times in the data.
fn share(owner: Owner, count: f64, data: &dyn Dataset) -> f64 {
    let heaviest = data.weights().map_or(1.0, |weights| weights.iter().copied().fold(1.0, f64::max));
    count / heaviest / if owner == Owner::Start { data.sequences().count() } else { data.frames() } as f64
}

impl Model {
    /// Moves estimates that are on the edge of their range just inside it, so that the model rules out nothing that
    /// was not given as impossible. Returns the log-likelihood of the training `data`, which falls by less than 10⁻⁴.
    ///
    /// [`fit`](Self::fit) does this by itself, except after plain Baum-Welch steps. Call it after an EM loop of your own.
    pub fn keep_events_possible(&mut self, data: &dyn Dataset) -> Result<f64> {
        let mut inside = self.clone();
        let log_likelihood = keep_inside(&mut inside, self, data, data.log_likelihood(self)?)?;
        *self = inside;
        Ok(log_likelihood)
    }

    /// Records that the values which are on the edge of their range, and were not ruled out `before`, are estimates.
    /// They are then counted as parameters, and a later fit can bring them back.
    ///
    /// [`maximize`](Self::maximize) does this by itself. Call it after an M-step of your own.
    pub fn mark_estimates(&mut self, before: &Self) -> Result<()> {
        let are_alike = self.parameters().count() == before.parameters().count()
            && self.parameters().zip(before.parameters()).all(|(new, old)| new.has_form_of(old));
        crate::error::require!(
            are_alike,
            "the model before an M-step must have the same parameters as after it"
        );
        self.mark_bounds(before, |_| 0.0);
        Ok(())
    }

    /// Makes every event possible that `original` does not rule out. In each distribution, the rare ones get about
    /// the probability that `share` gives for that part of the model.
    pub(super) fn open(&mut self, original: &Self, share: impl Fn(Owner) -> f64) {
        for (parameter, (owner, original)) in self.parameters_mut().zip(original.owned_parameters()) {
            parameter.open(original, share(owner));
        }
    }

    /// Records which estimates are on the edge of their range, or within `share` of it.
    pub(super) fn mark_bounds(&mut self, original: &Self, share: impl Fn(Owner) -> f64) {
        for (parameter, (owner, original)) in self.parameters_mut().zip(original.owned_parameters()) {
            parameter.mark_bounds(original, share(owner), owner.emission().is_some());
        }
    }

    /// Gives the estimates that an earlier fit left on the edge of their range this expected count in the data.
    pub(super) fn reopen(&mut self, data: &dyn Dataset, count: f64) {
        let owners: Vec<_> = self.owned_parameters().map(|(owner, _)| owner).collect();
        for (parameter, owner) in self.parameters_mut().zip(owners) {
            parameter.reopen(share(owner, count, data));
        }
    }
}

/// Moves the estimates of a finished fit just inside their range, and returns the log-likelihood there. `reached`
/// is that before the last M-step, and `original` is the model as the user gave it.
pub(super) fn keep_inside<M: Joint>(
    model: &mut M,
    original: &M,
    data: &dyn Dataset,
    reached: f64,
) -> Result<f64> {
    let (mut price, mut attempt) = (PRICE, 1);
    loop {
        // Under a prior the likelihood may fall in any case, so it says nothing of the price.
        let may_retry = attempt < ATTEMPTS && model.parameters().all(|parameter| parameter.prior().is_none());
        let before = may_retry.then(|| model.clone());
        for (member, original) in model.members_mut().iter_mut().zip(original.members()) {
            member.mark_bounds(original, |owner| share(owner, price, data));
            for (parameter, (owner, original)) in member.parameters_mut().zip(original.owned_parameters()) {
                // A prior below one asks for exact zeros.
                if !parameter.has_sparse_prior() {
                    parameter.open(original, share(owner, price, data));
                }
            }
        }
        let log_likelihood = model.score(data)?;
        let lost = reached - log_likelihood;
        let Some(before) = before.filter(|_| lost > MOST_PRICE) else { return Ok(log_likelihood) };
        (*model, price, attempt) = (before, price * (PRICE / lost).max(1e-12), attempt + 1);
    }
}
