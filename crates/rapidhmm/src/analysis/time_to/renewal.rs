//! The wait for a goal in a chain with durations.
//!
//! ```text
//! Fⱼ(n) = P(the goal is reached within n rows of a row at which a stay in j begins)
//! Hⱼ(n) = Σₖ Aⱼₖ Fₖ(n), the same from the row after a stay in j has ended
//! Fⱼ(n) = Σ P(the stay has d more rows) Hⱼ(n - 1 - d), over d < n
//! ```
//!
//! A sequence's last stay is under way, so the law of what remains of it takes the place of that of a whole stay.

use nalgebra::DVectorView;

use super::Question;
use super::passage::Passage;
use crate::error::require;
use crate::inference::Share;
use crate::inference::semi_markov::{Hazards, SemiMarkovChain};
use crate::simd::{LANES, Row, Vector};
use crate::{Result, runtime, vectorized};

/// The most multiplications, and the most values of H, that the equations may take.
const MOST_WORK: usize = 1 << 34;
const MOST_VALUES: usize = 1 << 26;
/// So little of a stay is not followed further.
const NEGLIGIBLE: f64 = 1e-18;
/// Once the probability of having arrived is this near to that of ever arriving, the latter stands for it.
const SETTLED: f64 = 1e-11;

/// For each state and age, by how much the expected rest of a stay exceeds that of one which has just begun.
pub(super) fn excess_by_age(chain: &SemiMarkovChain, shares: &[Vec<Share>]) -> Vec<Vec<f64>> {
    let laws = chain.laws.iter().zip(Share::oldest(chain.states(), shares.iter().flatten()));
    let by_age = laws.map(|(law, oldest)| {
        let (table, whole) = (law.table(oldest + 1), law.mean_age());
        (0..=oldest).map(|age| law.mean_remainder(&table, age) - whole).collect()
    });
    by_age.collect()
}

pub(super) struct Renewal<'a> {
    chain: &'a SemiMarkovChain,
    passage: &'a Passage,
    /// The states from which the goal can be reached.
    on_the_way: Vec<Stays>,
    /// How many values of H each of them has.
    rows: usize,
}

/// The stays in one state.
struct Stays {
    state: usize,
    hazards: Hazards,
    /// The [`remainder`] of a stay that has just begun.
    whole: Vec<f64>,
    /// H.
    after: Vec<f64>,
}

impl<'a> Renewal<'a> {
    pub fn new(chain: &'a SemiMarkovChain, passage: &'a Passage, shares: &[Vec<Share>]) -> Result<Self> {
        let states = Share::oldest(chain.states(), shares.iter().flatten()).into_iter().enumerate();
        let on_the_way = states.filter(|&(state, _)| passage.is_on_the_way(state)).map(|(state, oldest)| {
            let mut hazards = chain.laws[state].hazards(oldest, usize::MAX)?;
            hazards.ending.extend([0.0; LANES]);
            hazards.going_on.extend([0.0; LANES]);
            let whole = remainder(&hazards, &[Share { state, age: 0, probability: 1.0 }]);
            Ok(Stays { state, hazards, whole, after: Vec::new() })
        });
        Ok(Self { chain, passage, on_the_way: on_the_way.collect::<Result<_>>()?, rows: 0 })
    }

    /// The answer for one sequence, which has this chance of `ever` arriving.
    pub fn answer(&mut self, question: Question, shares: &[Share], ever: f64) -> Result<f64> {
        runtime::poll()?;
        let in_state =
            |state: usize| Vec::from_iter(shares.iter().copied().filter(|share| share.state == state));
        let rests = Vec::from_iter(
            self.on_the_way.iter().map(|stays| remainder(&stays.hazards, &in_state(stays.state))),
        );
        let there = shares
            .iter()
            .filter(|share| self.passage.is_goal(share.state))
            .fold(0.0, |sum, share| sum + share.probability);
        let arrived = |renewal: &Self, rows: usize| {
            let terms = renewal
                .on_the_way
                .iter()
                .zip(&rests)
                .map(|(stays, rest)| convolve(rest, &stays.after[..rows]));
            (there + terms.sum::<f64>()).min(1.0)
        };
        loop {
            match (question, arrived(self, self.rows)) {
                (Question::Within(wait), _) if wait < (self.rows + 1) as f64 => {
                    return Ok(arrived(self, wait as usize));
                }
                (Question::Within(_), so_far) if so_far >= ever - SETTLED => return Ok(ever),
                (Question::Quantile(level), so_far) if so_far >= level => {
                    let mut rows = 0..self.rows;
                    while !rows.is_empty() {
                        let middle = rows.start.midpoint(rows.end);
                        rows = if arrived(self, middle) >= level {
                            rows.start..middle
                        } else {
                            middle + 1..rows.end
                        };
                    }
                    return Ok(rows.start as f64);
                }
                _ => self.extend(self.rows + self.rows / 2 + LANES)?,
            }
        }
    }

    /// Solves the equations up to this many rows.
    fn extend(&mut self, rows: usize) -> Result<()> {
        let terms = self
            .on_the_way
            .iter()
            .map(|stays| stays.whole.len().min(rows) + self.chain.moves.out_of(stays.state).len());
        require!(
            rows.saturating_mul(terms.sum()) <= MOST_WORK && rows * self.chain.states() <= MOST_VALUES,
            "the wait exceeds {} rows, which is as far as these stays can be followed; only its mean can be found",
            self.rows
        );
        let mut within =
            Vec::from_iter((0..self.chain.states()).map(|state| f64::from(self.passage.is_goal(state))));
        for row in self.rows..rows {
            if row % LANES == 0 {
                runtime::poll()?;
            }
            self.on_the_way
                .iter()
                .for_each(|stays| within[stays.state] = convolve(&stays.whole, &stays.after));
            for stays in &mut self.on_the_way {
                stays
                    .after
                    .push(self.chain.jumps_from(stays.state).map(|(next, jump)| jump * within[next]).sum());
            }
        }
        self.rows = rows;
        Ok(())
    }
}

/// The probability of each number of further rows, the greatest first, of stays in one state that have these shares.
/// The shares come youngest first, and the hazards are padded with a vector of zeros.
fn remainder(hazards: &Hazards, shares: &[Share]) -> Vec<f64> {
    let (Some(youngest), Some(oldest)) = (shares.first(), shares.last()) else { return Vec::new() };
    let (mut lasting, mut out) = (vec![Row::default(); (oldest.age - youngest.age) / LANES + 1], Vec::new());
    shares
        .iter()
        .for_each(|share| Row::flatten_mut(&mut lasting)[share.age - youngest.age] = share.probability);
    vectorized!(s => for age in youngest.age..hazards.ending.len() - LANES {
        let (mut ended, mut left) = (Vector::splat(s, 0.0), Vector::splat(s, 0.0));
        let both = hazards.ending[age..].chunks_exact(LANES).zip(hazards.going_on[age..].chunks_exact(LANES));
        for (lasting, (ending, going_on)) in lasting.iter_mut().zip(both) {
            ended += lasting.load(s) * Vector::from_slice(s, ending);
            *lasting = (lasting.load(s) * Vector::from_slice(s, going_on)).row();
            left += lasting.load(s);
        }
        out.push(ended.sum());
        if left.sum() < NEGLIGIBLE {
            break;
        }
    });
    out.reverse();
    out
}

/// The sum of the products of two lists that are aligned at their ends.
fn convolve(reversed: &[f64], values: &[f64]) -> f64 {
    let len = reversed.len().min(values.len());
    let [first, second] =
        [reversed, values].map(|list| DVectorView::from_slice(&list[list.len() - len..], len));
    first.dot(&second)
}
