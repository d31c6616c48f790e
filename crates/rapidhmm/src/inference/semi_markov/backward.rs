//! The posteriors of a semi-Markov chain. They are shared out from the last row to the first, and never subtracted.
//!
//! ```text
//! ending(j) = the probability of state j at the last row, whose stay is cut off
//! for each row t, from the last to the first:
//!     for each state j:
//!         share ending(j) among the rows at which the stay may have begun, in proportion to the forward terms
//!         γₜ(j) = all that has been given to rows up to t
//!     share what was given to row t among the origins i, in proportion to exitₜ₋₁(i) Aᵢⱼ; that is ending(i)
//! ```

use super::durations::NEVER;
use super::forward::{Forward, Terms};
use super::{SemiMarkovChain, StayCounts};
use crate::simd::{LANES, Row, Vector};
use crate::vectorized;

/// A smaller posterior probability is not followed back.
const LEAST_POSTERIOR: f64 = 1e-22;

/// Expected counts, in the layout of the recursion.
pub struct Tally {
    /// For each of the chain's jumps.
    flows: Vec<Vec<Row>>,
    /// For each state, the stays that ended and those that were cut off, in the layout of its table.
    stays: Vec<[Vec<f64>; 2]>,
}

impl Tally {
    pub fn new(chain: &SemiMarkovChain) -> Self {
        let flows = chain.jumps.iter().map(|jumps| vec![Row::default(); jumps.len()]).collect();
        Self { flows, stays: vec![Default::default(); chain.states()] }
    }

    /// Adds to the count of each move, and returns the [counts of stays](StayCounts). A row that continues a stay
    /// counts as a move from its state to itself.
    pub fn finish(self, chain: &SemiMarkovChain, moves: &mut [f64]) -> Vec<f64> {
        let mut add =
            |origin, target, count| chain.moves.number(origin, target).map(|move_| moves[move_] += count);
        for (first, (jumps, flows)) in (0..).step_by(LANES).zip(chain.jumps.iter().zip(&self.flows)) {
            for (jump, flows) in jumps.iter().zip(flows) {
                for (target, &flow) in (first..chain.states()).zip(flows.iter()) {
                    add(jump.origin, target, flow);
                }
            }
        }
        let mut sums = Vec::new();
        for (state, both) in self.stays.iter().enumerate() {
            for (counts, is_censored) in both.iter().zip([false, true]) {
                let by_age = counts.iter().rev().skip(LANES).enumerate();
                for (age, &count) in by_age.filter(|(_, count)| **count != 0.0) {
                    StayCounts::add(&mut sums, chain.states(), state, age, is_censored, count);
                    add(state, state, age as f64 * count);
                }
            }
        }
        sums
    }
}

/// A walk back from the latest row of a forward pass.
pub struct Backward<'a> {
    forward: &'a Forward,
    /// The rows that are left.
    rows: usize,
    /// For each state, the probability that a stay in it ends at the latest of them.
    ending: Vec<f64>,
    /// For each state and row from the first block on: the probability that a stay begins there and reaches the
    /// latest row that is left.
    begun: Vec<Row>,
    first_block: usize,
    /// For each state, the first block of `begun` that holds anything.
    earliest: Vec<usize>,
    entering: Vec<Row>,
    terms: Terms,
}

impl<'a> Backward<'a> {
    /// `log_shares` are the log-probabilities of the states at the latest row.
    pub fn new(forward: &'a Forward, log_shares: &[f64]) -> Self {
        let (states, rows, first_block) = (log_shares.len(), forward.rows(), forward.first_block());
        Self {
            forward,
            rows,
            ending: log_shares.iter().map(|log| log.exp()).collect(),
            begun: vec![Row::default(); states * (rows.div_ceil(LANES) - first_block)],
            first_block,
            earliest: vec![usize::MAX; states],
            entering: vec![Row::default(); states.div_ceil(LANES)],
            terms: Terms::default(),
        }
    }

    /// Writes γ of the latest row that is left. The `tally` gets each count times a weight.
    pub fn step(&mut self, posteriors: &mut [f64], mut tally: Option<(&mut Tally, f64)>) {
        if self.rows < self.forward.rows() {
            self.find_endings(tally.as_mut());
        }
        self.rows -= 1;
        let (row, blocks) = (self.rows, self.begun.len() / posteriors.len());
        for state in 0..posteriors.len() {
            if self.ending[state] > LEAST_POSTERIOR {
                self.share_among_stays(state, tally.as_mut());
            }
        }
        let (newest, entering) = (row / LANES - self.first_block, Row::flatten_mut(&mut self.entering));
        vectorized!(s => for (state, begun) in self.begun.chunks_exact_mut(blocks).enumerate() {
            let mut sum = Vector::splat(s, 0.0);
            for block in &begun[self.earliest[state].min(newest)..=newest] {
                sum += block.load(s);
            }
            (posteriors[state], entering[state]) = (sum.sum(), std::mem::take(&mut begun[newest][row % LANES]));
        });
        let inverse = posteriors.iter().sum::<f64>().max(f64::MIN_POSITIVE).recip();
        posteriors.iter_mut().for_each(|posterior| *posterior = (*posterior * inverse).min(1.0));
    }

    /// Shares the probability that a stay ends at the present row among the rows at which it may have begun.
    fn share_among_stays(&mut self, state: usize, tally: Option<&mut (&mut Tally, f64)>) {
        let (row, table, ending) = (self.rows, self.forward.table(state), self.ending[state]);
        let (is_censored, blocks) = (row + 1 == self.forward.rows(), self.begun.len() / self.ending.len());
        self.forward.write_terms(state, row, is_censored, &mut self.terms);
        let mut counted = tally.map(|(tally, weight)| {
            let counts = &mut tally.stays[state][usize::from(is_censored)];
            if let more @ 1.. = table.ending.len() - counts.len() {
                counts.splice(0..0, std::iter::repeat_n(0.0, more));
            }
            (counts, *weight)
        });
        let (terms, newest) = (&self.terms, row / LANES - self.first_block);
        let (begun, earliest) = (&mut self.begun[state * blocks..], &mut self.earliest[state]);
        let least = (LEAST_POSTERIOR / ending).ln();
        vectorized!(s => {
            let scale = ending / terms.sum(s);
            for (back, logs) in terms.blocks().iter().enumerate() {
                let logs = logs.load(s) - terms.peak;
                if logs.ge(least).any() {
                    let (shares, block) = (logs.exp() * scale, &mut begun[newest - back]);
                    (*block, *earliest) = ((block.load(s) + shares).row(), (*earliest).min(newest - back));
                    if let Some((counts, weight)) = &mut counted {
                        let counts = &mut counts[table.place(row % LANES + back * LANES)..][..LANES];
                        counts.copy_from_slice(&shares.mul_add(*weight, Vector::from_slice(s, counts)).row().0);
                    }
                }
            }
        });
    }

    /// Shares the probability that a stay begins at the row just done among the states that it may have followed.
    fn find_endings(&mut self, mut tally: Option<&mut (&mut Tally, f64)>) {
        let (forward, row) = (self.forward, self.rows - 1);
        self.ending.fill(0.0);
        vectorized!(s => for (block, (entering, jumps)) in self.entering.iter().zip(&forward.chain.jumps).enumerate() {
            if !entering.load(s).gt(LEAST_POSTERIOR).any() {
                continue;
            }
            let (mut top, mut sum) = (Vector::splat(s, NEVER), Vector::splat(s, 0.0));
            for jump in jumps {
                top = top.max(jump.logs.load(s) + forward.exit(jump.origin, row).0);
            }
            for jump in jumps {
                sum += jump.flows(s, forward.exit(jump.origin, row), top);
            }
            let scale = entering.load(s) / sum.max(1.0);
            for (index, jump) in jumps.iter().enumerate() {
                let flows = jump.flows(s, forward.exit(jump.origin, row), top) * scale;
                self.ending[jump.origin] += flows.sum();
                if let Some((tally, weight)) = &mut tally {
                    let counts = &mut tally.flows[block][index];
                    *counts = flows.mul_add(*weight, counts.load(s)).row();
                }
            }
        });
    }
}
