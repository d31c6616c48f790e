//! The distribution that a chain preserves.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Moves;
use crate::error::require;
use crate::{Result, runtime};

/// The most moves that taking states out may add to a sparse chain.
const MOST_NEW_MOVES: usize = 1 << 24;

/// The long-run share of time in each state, for a chain with one probability a move. Where that depends on
/// the first state, because the chain has several closed classes, each first state counts equally.
///
/// ```
/// use rapidhmm::{Moves, transition::stationary_distribution};
///
/// assert_eq!(stationary_distribution(&Moves::all(2)?, &[0.75, 0.25, 0.75, 0.25])?, [0.75, 0.25]);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
pub fn stationary_distribution(moves: &Moves, probabilities: &[f64]) -> Result<Vec<f64>> {
    Ok(Reduction::new(moves, probabilities)?.shares())
}

/// The gradient of Σ firstⱼ ln πⱼ in the probability of each move, for changes that keep the rows' sums.
pub(super) fn stationary_gradient(moves: &Moves, probabilities: &[f64], firsts: &[f64]) -> Result<Vec<f64>> {
    let chain = Reduction::new(moves, probabilities)?;
    let shares = chain.shares();
    let potentials = chain.start_potentials(&shares, firsts);
    Ok(moves.iter().map(|(origin, target)| shares[origin] * potentials[target]).collect())
}

/// Other states, ascending, each with the probability of a move.
type Links = Vec<(usize, f64)>;

/// A chain whose states were taken out one at a time, their traffic sent on to the rest (Grassmann, Taksar
/// and Heyman, 1985). Nothing is subtracted, so even the smallest shares keep their digits. One state of each
/// closed class is left: its *root*.
pub(super) struct Reduction {
    states: usize,
    removed: Vec<Removed>,
}

/// A state as it was when it was taken out.
struct Removed {
    state: usize,
    /// The probability of going to any other state.
    leaving: f64,
    /// Where it went, given that it left.
    onward: Links,
    entering: Links,
}

impl Reduction {
    pub fn new(moves: &Moves, probabilities: &[f64]) -> Result<Self> {
        let (states, count) = (moves.states(), probabilities.len());
        require!(count == moves.count(), "{count} probabilities were given for {} moves", moves.count());
        let (mut rows, mut origins) = (vec![Links::new(); states], vec![Vec::new(); states]);
        for ((origin, target), &probability) in moves.iter().zip(probabilities) {
            if origin != target && probability > 0.0 {
                rows[origin].push((target, probability));
                origins[target].push(origin);
            }
        }

        // The state with the fewest paths through it goes first, which keeps a sparse chain sparse.
        let mut queue: BinaryHeap<_> = (0..states).map(|state| Reverse((0, state))).collect();
        let (mut removed, mut merged, mut added) = (Vec::with_capacity(states), Links::new(), 0);
        while let Some(Reverse((expected, state))) = queue.pop() {
            origins[state].retain(|&origin| !rows[origin].is_empty());
            let paths = rows[state].len() * origins[state].len();
            if paths > expected {
                queue.push(Reverse((paths, state)));
                continue;
            }
            let leaving: f64 = rows[state].iter().map(|&(_, probability)| probability).sum();
            if leaving < f64::MIN_POSITIVE {
                rows[state].clear();
                continue;
            }
            runtime::poll()?;
            let mut onward = std::mem::take(&mut rows[state]);
            onward.iter_mut().for_each(|(_, probability)| *probability /= leaving);
            let mut entering = Links::new();
            for origin in std::mem::take(&mut origins[state]) {
                let row = &mut rows[origin];
                let Ok(place) = row.binary_search_by_key(&state, |link| link.0) else { continue };
                let probability = row.remove(place).1;
                entering.push((origin, probability));
                let detours = onward.iter().filter(|link| link.0 != origin);
                merge(row, detours.map(|link| (link.0, probability * link.1)), &mut merged, |target| {
                    origins[target].push(origin);
                    added += 1;
                });
                std::mem::swap(row, &mut merged);
            }
            require!(
                added <= MOST_NEW_MOVES,
                "the {states} states are too richly connected to find their stationary distribution"
            );
            removed.push(Removed { state, leaving, onward, entering });
        }
        Ok(Self { states, removed })
    }

    /// π, the stationary distribution.
    pub fn shares(&self) -> Vec<f64> {
        let mut arriving = vec![1.0 / self.states as f64; self.states];
        for Removed { state, onward, .. } in &self.removed {
            let mass = std::mem::take(&mut arriving[*state]);
            onward.iter().for_each(|&(target, probability)| arriving[target] += mass * probability);
        }

        // Ratios of shares can overflow, so each is a fraction and a power of two.
        let (mut shares, mut roots) = (vec![(0.5, 1); self.states], Vec::from_iter(0..self.states));
        for Removed { state, leaving, entering, .. } in self.removed.iter().rev() {
            let flows = entering.iter().map(|&(origin, probability)| {
                let (fraction, power) = libm::frexp(shares[origin].0 * probability);
                (origin, fraction, power + shares[origin].1)
            });
            let flows = flows.filter(|flow| flow.1 > 0.0);
            let Some((origin, _, top)) = flows.clone().max_by_key(|flow| flow.2) else {
                shares[*state] = (0.0, 0);
                continue;
            };
            let flow: f64 = flows.map(|(_, fraction, power)| libm::ldexp(fraction, power - top)).sum();
            let (divisor, down) = libm::frexp(*leaving);
            let (fraction, up) = libm::frexp(flow / divisor);
            (shares[*state], roots[*state]) = ((fraction, top + up - down), roots[origin]);
        }

        let (mut tops, mut totals) = (vec![0; self.states], vec![0.0; self.states]);
        shares.iter().zip(&roots).for_each(|(share, &root)| tops[root] = tops[root].max(share.1));
        let scaled = |state: usize| libm::ldexp(shares[state].0, shares[state].1 - tops[roots[state]]);
        (0..self.states).for_each(|state| totals[roots[state]] += scaled(state));
        let share = |state: usize| scaled(state) / totals[roots[state]].max(f64::MIN_POSITIVE);
        (0..self.states).map(|state| share(state) * arriving[roots[state]]).collect()
    }

    /// The vector h for which ∂/∂Aᵢⱼ Σ firstₖ ln πₖ = πᵢhⱼ. It solves the Poisson equation h - Ah = r, where rⱼ =
    /// firstⱼ / πⱼ - Σ firstₖ. By the convention of Markov reward processes, r is called the rewards and h the
    /// potentials.
    pub fn start_potentials(&self, shares: &[f64], firsts: &[f64]) -> Vec<f64> {
        let sequences: f64 = firsts.iter().sum();
        let reward =
            |(first, share): (&f64, &f64)| if *share > 0.0 { first / share - sequences } else { 0.0 };
        self.potentials(firsts.iter().zip(shares).map(reward).collect())
    }

    /// The h that solves h - Ah = `rewards` and is zero at the roots, for rewards whose mean under π is zero.
    pub fn potentials(&self, mut rewards: Vec<f64>) -> Vec<f64> {
        for Removed { state, leaving, entering, .. } in &self.removed {
            rewards[*state] /= leaving;
            let visit = rewards[*state];
            entering.iter().for_each(|&(origin, probability)| rewards[origin] += probability * visit);
        }
        let mut potentials = vec![0.0; self.states];
        for Removed { state, onward, .. } in self.removed.iter().rev() {
            let later: f64 =
                onward.iter().map(|&(target, probability)| probability * potentials[target]).sum();
            potentials[*state] = rewards[*state] + later;
        }
        potentials
    }
}

/// Writes the sum of two ascending rows to `out`, and reports each target that only the second has.
fn merge(row: &Links, more: impl Iterator<Item = (usize, f64)>, out: &mut Links, mut new: impl FnMut(usize)) {
    out.clear();
    let mut row = row.iter().copied().peekable();
    for (target, probability) in more {
        out.extend(std::iter::from_fn(|| row.next_if(|link| link.0 < target)));
        let known = row.next_if(|link| link.0 == target).map(|link| link.1);
        if known.is_none() {
            new(target);
        }
        out.push((target, probability + known.unwrap_or(0.0)));
    }
    out.extend(row);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_stationary(matrix: &[f64], expected: &[f64]) {
        let found = stationary_distribution(&Moves::all(expected.len()).unwrap(), matrix).unwrap();
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-14 * b), "{found:?}");
    }

    #[test]
    fn tiny_shares_keep_their_digits() {
        assert_stationary(&[1.0, 1e-200, 0.5, 0.5], &[1.0, 2e-200]);
    }

    #[test]
    fn a_periodic_chain_has_one() {
        assert_stationary(&[0.0, 1.0, 0.0, 0.3, 0.0, 0.7, 0.0, 1.0, 0.0], &[0.15, 0.5, 0.35]);
    }

    #[test]
    fn closed_classes_share_what_flows_into_them() {
        assert_stationary(&[1.0, 0.0, 0.0, 0.1, 0.6, 0.3, 0.0, 0.0, 1.0], &[1.25 / 3.0, 0.0, 1.75 / 3.0]);
    }

    #[test]
    fn a_long_ring_costs_its_moves() {
        let states = 50_000;
        let leaving = |state: usize| 0.1 + 0.1 * (state % 3) as f64;
        let mut rows: Vec<_> = (0..states)
            .map(|state| [(state, 1.0 - leaving(state)), ((state + 1) % states, leaving(state))])
            .collect();
        rows[states - 1].reverse();
        let (targets, probabilities): (Vec<_>, Vec<_>) = rows.into_iter().flatten().unzip();
        let moves = Moves::listed((0..=states).map(|state| 2 * state).collect(), targets).unwrap();
        let shares = stationary_distribution(&moves, &probabilities).unwrap();
        let flow = shares[0] * leaving(0);
        assert!((0..states).all(|state| (shares[state] * leaving(state) / flow - 1.0).abs() < 1e-10));
    }

    #[test]
    fn potentials_solve_the_poisson_equation() {
        let (matrix, rewards) = ([0.5, 0.3, 0.2, 0.1, 0.8, 0.1, 0.6, 0.0, 0.4], [1.0, -2.0, 5.0]);
        let chain = Reduction::new(&Moves::all(3).unwrap(), &matrix).unwrap();
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let mean = dot(&chain.shares(), &rewards);
        let potentials = chain.potentials(rewards.iter().map(|reward| reward - mean).collect());
        for (state, row) in matrix.chunks(3).enumerate() {
            assert!((potentials[state] - dot(row, &potentials) - (rewards[state] - mean)).abs() < 1e-12);
        }
    }
}
