//! Finds the states of a fit that the data do not support.

use crate::emission::Collapse;
use crate::{Model, Statistics};

/// A state that expects fewer visits than this has no data.
const UNVISITED: f64 = 1e-2;
/// Two states are told apart by their transitions if the distributions of their next states are this far apart
/// in total variation, beyond what chance would give.
const DISTINCT_TRANSITIONS: f64 = 0.3;

impl Model {
    /// How many emissions have a collapsed state, plus how many states have no data. The statistics are those of
    /// `frames` rows. They are first rid of the scale of the sequences' weights, since rows are what supports an estimate.
    pub(super) fn flaws(&self, statistics: &mut Statistics, frames: usize) -> usize {
        let scale = frames as f64 / self.occupancy(statistics).iter().sum::<f64>();
        if (scale - 1.0).abs() > 1e-6 {
            statistics.scale(scale);
        }
        let statistics = &*statistics;
        let collapsed = self.emissions.iter().zip(&statistics.emissions).filter(|(emission, sums)| {
            let collapses = emission.family().collapse(emission.parameters(), sums);
            collapses.into_iter().enumerate().any(|(distribution, collapse)| match collapse {
                Collapse::None => false,
                Collapse::OntoIsolatedValue => !(0..self.states())
                    .any(|state| self.distinctions(|other| other == state, statistics).contains(&true)),
                Collapse::OntoGridValue => {
                    let has_it = |state: usize| emission.distribution_of(state) == distribution;
                    self.distinctions(has_it, statistics).contains(&false)
                }
                Collapse::Unsupported => true,
            })
        });
        collapsed.count() + self.occupancy(statistics).iter().filter(|&&visits| visits < UNVISITED).count()
    }

    /// For each other state, whether what follows it differs from what follows the `chosen` ones. A state that only
    /// takes one value out of another's rounded distribution is followed by the same states as that one.
    fn distinctions(&self, chosen: impl Fn(usize) -> bool, statistics: &Statistics) -> Vec<bool> {
        let (moves, flows) = (self.transitions.moves(), self.flows(statistics));
        let counts = |origin: usize| moves.targets(origin).zip(&flows[moves.out_of(origin)]);
        let total = |origin: usize| counts(origin).map(|(_, count)| count).sum::<f64>();
        let (own, others): (Vec<_>, Vec<_>) = (0..self.states()).partition(|&state| chosen(state));
        let (mut shares, own_total) =
            (vec![0.0; self.states()], own.iter().map(|&state| total(state)).sum::<f64>());
        own.into_iter().flat_map(counts).for_each(|(target, count)| shares[target] += count / own_total);
        let is_distinct = |other: usize| {
            let other_total = total(other);
            let overlap: f64 =
                counts(other).map(|(target, count)| shares[target].min(count / other_total)).sum();
            1.0 - overlap > DISTINCT_TRANSITIONS + own_total.sqrt().recip()
        };
        others.into_iter().filter(|&other| total(other) > UNVISITED).map(is_distinct).collect()
    }
}
