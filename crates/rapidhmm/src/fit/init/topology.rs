//! Fits groups of rows to the states of a chain whose states are not interchangeable.

use super::rows::SampledRows;
use crate::{Model, Result};

/// The most states for which a table of flows between all pairs is kept.
pub(in crate::fit) const MOST_FOR_FLOWS: usize = 512;
/// The most states for which swaps are tried, and the most passes over all pairs.
const MOST_FOR_SWAPS: usize = 64;
const PASSES: usize = 8;
/// What a forbidden move counts as, and what agreeing with a label is worth, in nats.
const UNLIKELY: f64 = 1e-3;
const LABEL_WORTH: f64 = 10.0;

/// What the mask, or the given start and transitions, say of the states.
pub(in crate::fit) struct Topology {
    /// If the chain cannot return from some states to others: the states in the order that it passes them.
    pub order: Option<Vec<usize>>,
    /// The sets of states between which there is no move, as in a mixture of HMMs. Most chains are one such block.
    pub blocks: Vec<Vec<usize>>,
    /// The number of each state's block.
    pub block_of: Vec<usize>,
    /// States × states: whether each move can be made. Empty if all can, or if there are very many states.
    pub allowed: Vec<bool>,
    /// The log-probabilities of first states and of all moves, if the states differ in them.
    preferences: Option<(Vec<f64>, Vec<f64>)>,
}

impl Topology {
    pub fn new(model: &Model) -> Result<Self> {
        let (states, moves) = (model.states(), model.transitions.moves());
        // A kind with a structure of its own may have far too many moves to list.
        let is_given = model.transitions.parameters().list().iter().any(|one| one.given);
        if !moves.is_listed()
            && (!is_given || (model.transitions.structure().is_some() && states > MOST_FOR_FLOWS))
        {
            return Ok(Self {
                order: None,
                blocks: vec![Vec::from_iter(0..states)],
                block_of: vec![0; states],
                allowed: Vec::new(),
                preferences: None,
            });
        }
        let even = moves.iter().map(|(origin, _)| 1.0 / moves.out_of(origin).len() as f64);
        let mut probabilities = model.transitions.constant().map_or_else(|| even.collect(), Vec::from);
        let (mut ahead, mut behind) = (vec![Vec::new(); states], vec![Vec::new(); states]);
        let mut allowed = vec![false; if states <= MOST_FOR_FLOWS { states * states } else { 0 }];
        for ((origin, target), _) in
            moves.iter().zip(&probabilities).filter(|(_, probability)| **probability > 0.0)
        {
            ahead[origin].push(target);
            behind[target].push(origin);
            allowed.get_mut(origin * states + target).into_iter().for_each(|allowed| *allowed = true);
        }
        if !allowed.contains(&false) {
            allowed.clear();
        }
        let mut order = depth_first(&ahead, 0..states).concat();
        order.reverse();
        // Taken in this order, the trees of the reversed moves are the sets of states that all reach each other.
        let classes = depth_first(&behind, order.iter().copied()).len();
        let either_way: Vec<_> = ahead.iter().zip(&behind).map(|(a, b)| [&a[..], b].concat()).collect();
        let blocks = depth_first(&either_way, 0..states);
        let (is_one_way, mut block_of) = (classes > blocks.len(), vec![0; states]);
        for (block, members) in blocks.iter().enumerate() {
            members.iter().for_each(|&state| block_of[state] = block);
        }
        if is_one_way || !is_given {
            // Only whether a move exists may count. Otherwise the longest group would be drawn to the state with the
            // fewest moves, such as the last of a left-to-right chain, because staying is likeliest there.
            probabilities.iter_mut().for_each(|probability| *probability = f64::from(*probability > 0.0));
        }
        let logs = |values: &[f64]| values.iter().map(|probability| (probability + UNLIKELY).ln()).collect();
        let preferences = match states <= MOST_FOR_SWAPS {
            true => Some((logs(&model.start_weights()?), logs(&moves.to_dense(&probabilities)?))),
            false => None,
        };
        Ok(Self { order: is_one_way.then_some(order), blocks, block_of, allowed, preferences })
    }

    /// The state for each group, given the rows' `weights` in the groups and the `flows` between them. `fits` is empty,
    /// or has the log-likelihood of each group's rows in each state.
    pub fn assign(&self, table: &SampledRows, weights: &[f64], flows: &[f64], fits: &[f64]) -> Vec<usize> {
        let states = weights.len() / table.rows();
        let mut assigned = Vec::from_iter(0..states);
        if let Some(order) = &self.order {
            let (mut times, mut totals) = (vec![0.0; states], vec![0.0; states]);
            for (row, position) in weights.chunks(states).zip(table.positions()) {
                for (group, weight) in row.iter().enumerate() {
                    times[group] += weight * position;
                    totals[group] += weight;
                }
            }
            let even = |group: usize| (group as f64 + 0.5) / states as f64;
            let time =
                |group: usize| if totals[group] > 0.0 { times[group] / totals[group] } else { even(group) };
            // Each group stays in the block of the state that has its number.
            let (mut groups, mut order) = (assigned.clone(), order.clone());
            groups
                .sort_by(|&a, &b| self.block_of[a].cmp(&self.block_of[b]).then(time(a).total_cmp(&time(b))));
            order.sort_by_key(|&state| self.block_of[state]);
            groups.into_iter().zip(order).for_each(|(group, state)| assigned[group] = state);
        }
        if states <= MOST_FOR_SWAPS
            && (self.preferences.is_some() || !table.labels.is_empty() || !fits.is_empty())
        {
            let mut affinities = self.affinities(table, weights);
            affinities.iter_mut().zip(fits).for_each(|(affinity, fit)| *affinity += fit);
            self.swap(&mut assigned, &affinities, flows);
        }
        assigned
    }

    /// Groups × states: how well each group suits each state, judged by the labels and the start probabilities.
    fn affinities(&self, table: &SampledRows, weights: &[f64]) -> Vec<f64> {
        let states = weights.len() / table.rows();
        let mut affinities = vec![0.0; states * states];
        let mut add = |row: usize, state: usize, worth: f64| {
            (0..states).for_each(|group| {
                affinities[group * states + state] += worth * weights[row * states + group]
            });
        };
        for (row, label) in table.labels.iter().enumerate() {
            label.iter().for_each(|&state| add(row, state, LABEL_WORTH));
        }
        if let Some((start, _)) = &self.preferences {
            for (run, _) in table.runs().iter().zip(&table.places).filter(|(_, place)| place.offset == 0) {
                start.iter().enumerate().for_each(|(state, &worth)| add(run.start, state, worth));
            }
        }
        affinities
    }

    /// Swaps the states of two groups for as long as that helps.
    fn swap(&self, assigned: &mut [usize], affinities: &[f64], flows: &[f64]) {
        let states = assigned.len();
        let worth = |assigned: &[usize], a: usize, b: usize| {
            let own = affinities[a * states + assigned[a]] + affinities[b * states + assigned[b]];
            let Some((_, moves)) = &self.preferences else { return own };
            let term = |from: usize, to: usize| {
                flows[from * states + to] * moves[assigned[from] * states + assigned[to]]
            };
            let entering = (0..states).filter(|&c| c != a && c != b).map(|c| term(c, a) + term(c, b));
            own + (0..states).map(|c| term(a, c) + term(b, c)).chain(entering).sum::<f64>()
        };
        for _ in 0..PASSES {
            let mut changed = false;
            for (a, b) in (0..states).flat_map(|a| (0..a).map(move |b| (a, b))) {
                let before = worth(assigned, a, b);
                assigned.swap(a, b);
                if worth(assigned, a, b) > before + 1e-9 {
                    changed = true;
                } else {
                    assigned.swap(a, b);
                }
            }
            if !changed {
                break;
            }
        }
    }
}

/// The trees of a depth-first search from each of the `roots` in turn. Each lists its states in the order that the
/// search leaves them.
fn depth_first(links: &[Vec<usize>], roots: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let (mut seen, mut trees) = (vec![false; links.len()], Vec::new());
    for root in roots {
        if std::mem::replace(&mut seen[root], true) {
            continue;
        }
        let (mut stack, mut tree) = (vec![(root, links[root].iter())], Vec::new());
        while let Some((state, onward)) = stack.last_mut() {
            match onward.find(|&&next| !std::mem::replace(&mut seen[next], true)) {
                Some(&next) => stack.push((next, links[next].iter())),
                None => {
                    tree.push(*state);
                    stack.pop();
                }
            }
        }
        trees.push(tree);
    }
    trees
}
