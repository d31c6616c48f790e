//! Exactly timed entries: which rows are the moment at which an absorbing state was entered.
//!
//! A row is an *entry* if its values or its label rule out every state but the exact ones. The weight of a move into it is
//! then a density. Any other row is a *visit*. An entry would have had a row of its own, so none is made at a visit, even
//! if all the visit's values are missing.

use crate::error::require;
use crate::simd::{Mask, Row};
use crate::{Data, Model, Result, Support, vectorized};

impl Model {
    /// Fails if the model has exact states, and no row could ever be an entry.
    pub(super) fn check_entries_can_be_seen(&self, data: &Data) -> Result<()> {
        let Some(state) = self.transitions.exact_states().first() else { return Ok(()) };
        let rules_out = |emission: &crate::Emission| {
            let mut list = emission.parameters().list().iter();
            emission.family().support() == Support::LogLikelihood
                || list.any(|one| one.values().iter().any(|&value| one.domain().is_bound(value)))
        };
        require!(
            data.labels().is_some() || self.emissions.iter().any(rules_out),
            "state {state} is in exact, but nothing tells the rows at which it is entered; give those rows labels, or \
             give the model a categorical column with a symbol whose probability is zero in the other states"
        );
        Ok(())
    }

    /// Rules out all moves at an entry but those into exact states, and at a visit the moves that enter them.
    /// `densities` has each state's log-likelihood for each step, and `weights` each move's log-weight.
    pub(super) fn separate_entries(&self, densities: &[Row], weights: &mut [Row]) {
        let (moves, exact) = (self.transitions.moves(), self.transitions.exact_states());
        let is_exact = Vec::from_iter((0..self.states()).map(|state| exact.contains(&state)));
        let onward = Vec::from_iter(moves.iter().enumerate().filter(|&(_, (origin, _))| !is_exact[origin]));
        let steps = densities.chunks_exact(self.states()).zip(weights.chunks_exact_mut(moves.count()));
        vectorized!(s => for (densities, weights) in steps {
            let mut is_visit = Mask::splat(s, false);
            for (density, _) in densities.iter().zip(&is_exact).filter(|(_, is_exact)| !**is_exact) {
                is_visit = is_visit | density.load(s).gt(f64::NEG_INFINITY);
            }
            for &(number, (_, target)) in &onward {
                let is_possible = if is_exact[target] { !is_visit } else { is_visit };
                weights[number] = is_possible.select(weights[number].load(s), f64::NEG_INFINITY).row();
            }
        });
    }
}
