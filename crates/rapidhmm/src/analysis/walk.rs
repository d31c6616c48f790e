//! The states of a simulated sequence.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;

use super::prepared::Future;
use crate::error::require;
use crate::inference::semi_markov::SemiMarkovChain;
use crate::simd::{LANES, Row, Scratch};
use crate::{Error, Frames, Model, Moves, Result, Rng, StateIndex, vectorized};

/// A chain that is being drawn.
pub(super) struct Walk {
    rng: Rng,
    /// The moves or, in a chain with durations, the jumps between stays. Nothing if they change with time.
    constant: Option<Choices>,
    /// The state of the last row drawn, or of the first row to come. There is none until a start that has covariates
    /// is given them.
    state: Option<usize>,
    begun: bool,
    stays: Option<Stays>,
    /// How many rows each state has had.
    pub visits: Vec<u64>,
}

/// The stays of a chain with durations.
struct Stays {
    chain: Arc<SemiMarkovChain>,
    /// For each state, the ages at which its next few stays end.
    drawn: Vec<Vec<f64>>,
    /// The rows that the present stay has yet to last.
    left: u64,
}

impl Stays {
    /// Goes on with the present stay, or begins one if it has ended.
    fn take_row(&mut self, state: usize, rng: &mut Rng) {
        if self.left == 0 && self.drawn[state].is_empty() {
            self.drawn[state].extend(self.chain.laws[state].draw(rng.random()).0);
        }
        self.left = self.left.checked_sub(1).unwrap_or_else(|| self.drawn[state].pop().unwrap_or(0.0) as u64);
    }
}

impl Walk {
    pub fn new(model: &Model, rng: Rng) -> Result<Self> {
        let chain = model.transitions.semi_markov()?;
        let weights = chain
            .as_ref()
            .map_or_else(|| model.transitions.constant(), |chain| Some(chain.probabilities[..].into()));
        let constant = weights.map(|weights| Choices::new(model.transitions.moves(), &weights));
        let stays = chain.map(|chain| Stays { drawn: vec![Vec::new(); chain.states()], left: 0, chain });
        let mut walk =
            Self { rng, constant, state: None, begun: false, stays, visits: vec![0; model.states()] };
        if model.start.covariates().is_empty() {
            walk.draw_first(model, &[])?;
        }
        Ok(walk)
    }

    /// Draws the first state at these covariates of the start, unless it is settled.
    pub fn draw_first(&mut self, model: &Model, covariates: &[f64]) -> Result<()> {
        if self.state.is_none() {
            self.state =
                Some(pick(&running_sums(&model.start_at(covariates)?), |&sum| sum, self.rng.random())?);
        }
        Ok(())
    }

    pub fn begin_in(&mut self, state: usize) {
        (self.state, self.begun) = (Some(state), false);
        self.stays.iter_mut().for_each(|stays| stays.left = 0);
    }

    pub fn has_begun(&self) -> bool {
        self.begun
    }

    /// Draws the states of the rows of `future` from `first` on.
    pub fn advance<T: StateIndex>(
        &mut self,
        model: &Model,
        future: &Future,
        first: usize,
        states: &mut [T],
    ) -> Result<()> {
        let Some(mut state) = self.state else {
            return Err(Error::Input(format!(
                "the first state depends on {}: give future values, of which the first row's are used",
                model.start.covariates().join(", ")
            )));
        };
        let (moves, mut rng) = (model.transitions.moves(), self.rng.clone());
        for (first, states) in (first..).step_by(LANES).zip(states.chunks_mut(LANES)) {
            let rows = first..first + states.len();
            let varying =
                if self.constant.is_none() { running_lanes(model, future, rows) } else { Scratch::new(0) };
            for (lane, out) in states.iter_mut().enumerate() {
                if std::mem::replace(&mut self.begun, true)
                    && self.stays.as_ref().is_none_or(|stays| stays.left == 0)
                {
                    state = match &self.constant {
                        Some(choices) => choices.after(state, rng.random())?,
                        None => next_state(moves, state, &varying, |sums| sums[lane], rng.random())?,
                    };
                }
                if let Some(stays) = &mut self.stays {
                    stays.take_row(state, &mut rng);
                }
                *out = T::from_state(state as u32);
                self.visits[state] += 1;
            }
        }
        (self.rng, self.state) = (rng, Some(state));
        Ok(())
    }
}

/// The running sums within each origin's moves, for transitions that vary, with one of these rows in each lane.
fn running_lanes(model: &Model, future: &Future, rows: Range<usize>) -> Scratch {
    let (moves, columns) = (model.transitions.moves(), model.transition_columns());
    let (mut whole, mut table) = (vec![0.0; columns.end], Vec::with_capacity(LANES * columns.len()));
    for row in rows {
        future.read(row, &mut whole);
        table.extend_from_slice(&whole[columns.clone()]);
    }
    let (frames, mut sums) = (Frames::from_table(&table, columns.len()), Scratch::new(moves.count()));
    model.transitions.log_probabilities(&frames, &mut sums);
    vectorized!(s => for origin in 0..moves.states() {
        let mut sum = Row::default().load(s);
        for number in moves.out_of(origin) {
            sum += sums[number].load(s).exp();
            sums[number] = sum.row();
        }
    });
    sums
}

pub(super) fn running_sums(weights: &[f64]) -> Vec<f64> {
    let mut sum = 0.0;
    let sums = weights.iter().map(|weight| {
        sum += weight;
        sum
    });
    sums.collect()
}

/// One set of transition probabilities, ready to draw from.
pub(super) struct Choices {
    moves: Moves,
    /// The running sums within each origin's moves.
    sums: Vec<f64>,
    /// For each state, the uniform draws that keep the chain there.
    staying: Vec<Range<f64>>,
}

impl Choices {
    pub fn new(moves: &Moves, weights: &[f64]) -> Self {
        let sums: Vec<_> =
            (0..moves.states()).flat_map(|origin| running_sums(&weights[moves.out_of(origin)])).collect();
        let staying = (0..moves.states()).map(|state| {
            let (number, numbers) = (moves.number(state, state)?, moves.out_of(state));
            let (total, before) = (sums[numbers.end - 1], sums[numbers.start..number].last());
            Some(before.unwrap_or(&0.0) / total..sums[number] / total)
        });
        Self { moves: moves.clone(), staying: staying.map(Option::unwrap_or_default).collect(), sums }
    }

    /// The state after `state` that a uniform draw picks.
    #[inline(always)]
    pub fn after(&self, state: usize, draw: f64) -> Result<usize> {
        // A processor predicts that the chain stays, and then need not wait for the search.
        if self.staying[state].contains(&draw) {
            Ok(state)
        } else {
            next_state(&self.moves, state, &self.sums, |&sum| sum, draw)
        }
    }
}

/// The state after `state` that a uniform draw picks, given the running sums within each origin's moves.
#[inline(always)]
fn next_state<T>(
    moves: &Moves,
    state: usize,
    sums: &[T],
    sum: impl Fn(&T) -> f64,
    draw: f64,
) -> Result<usize> {
    let choice = pick(&sums[moves.out_of(state)], sum, draw)?;
    Ok(if moves.is_listed() { moves.targets(state).nth(choice).unwrap_or_default() } else { choice })
}

/// The index that a uniform draw picks, given the running sums of the weights.
#[inline(always)]
pub(super) fn pick<T>(sums: &[T], sum: impl Fn(&T) -> f64, draw: f64) -> Result<usize> {
    let draw = draw * sum(&sums[sums.len() - 1]);
    let index = sums.partition_point(|entry| sum(entry) <= draw);
    require!(index < sums.len(), "the chain cannot go on: every next state has probability zero");
    Ok(index)
}
