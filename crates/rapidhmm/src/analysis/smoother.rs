//! Smoothing at a fixed lag.
//!
//! The answer for a row is the filtered distribution `lag` rows later, sent back through the rows between. Sixteen
//! consecutive answers walk back together; under a long lag, products of the steps serve instead.

use std::ops::Range;
use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::history::{History, LaneRows};
use super::live_filter::{LiveFilter, RowBeliefs};
use crate::limits::MAX_VALUES;
use crate::simd::{LANES, Row, Scratch};
use crate::{Result, runtime, vectorized};

/// Costs in cycles: of a step back besides its moves, of an answer by products besides their terms, and of a task.
const STEP_COST: usize = 40;
const PRODUCTS_COST: usize = 1000;
const TASK_COST: usize = 1 << 18;

/// The rows that wait for their answer.
#[derive(Clone)]
pub(super) struct Smoother {
    history: History,
    lag: usize,
    waiting: usize,
    /// The cost of walking back from sixteen rows.
    walk_cost: usize,
    products: Products,
}

impl Smoother {
    pub fn new(filter: Arc<LiveFilter>, lag: usize) -> Result<Self> {
        let walk_cost = lag.saturating_mul(filter.chain().plain.profile().terms + STEP_COST);
        Ok(Self { history: History::new(filter)?, lag, waiting: 0, walk_cost, products: Products::default() })
    }

    /// Makes room for more rows. They count only once they are [`answer`](Self::answer)ed.
    pub fn expect(&mut self, rows: usize) -> impl FnMut(RowBeliefs) {
        self.history.reserve(self.waiting, rows);
        let mut next = self.waiting;
        move |step| {
            self.history.write(next, &step);
            next += 1;
        }
    }

    /// Takes in the expected rows, and appends the answer for each row that now has `lag` after it.
    pub fn answer(&mut self, rows: usize, out: &mut Vec<f64>) -> Result<()> {
        let (states, ready) = (self.history.states(), (self.waiting + rows).saturating_sub(self.lag));
        let by_products = ready.saturating_mul(states.saturating_pow(3) / 2 + PRODUCTS_COST);
        let fits = self.lag.saturating_mul(states * states) <= MAX_VALUES;
        if fits && by_products < ready.div_ceil(LANES).saturating_mul(self.walk_cost) {
            (0..ready).for_each(|row| out.extend(&self.products.slide(&self.history, row..row + self.lag)));
        } else if ready > 0 {
            self.products = Products::default();
            let (before, task_rows) = (out.len(), LANES * TASK_COST.div_ceil(self.walk_cost));
            out.resize(before + ready * states, 0.0);
            runtime::for_each(out[before..].chunks_mut(task_rows * states), |index, out| {
                self.walk(index * task_rows, out);
                Ok(())
            })?;
        }
        self.history.forget(ready);
        self.waiting = self.waiting + rows - ready;
        Ok(())
    }

    /// Writes the answers from row `first` on.
    fn walk(&self, first: usize, out: &mut [f64]) {
        let (history, states) = (&self.history, self.history.states());
        let (mut smoothed, mut spare) = (Scratch::new(states), Scratch::new(states));
        vectorized!(s => for (row, out) in (first..).step_by(LANES).zip(out.chunks_mut(LANES * states)) {
            let lanes = if out.len() == states { LaneRows::Lone } else { LaneRows::Consecutive };
            let is_live = Row(std::array::from_fn(|lane| f64::from(lane * states < out.len()))).load(s);
            for (state, share) in smoothed.iter_mut().enumerate() {
                *share = (history.filtered(s, state, row + self.lag, lanes) * is_live).row();
            }
            for later in (row + 1..row + self.lag + 1).rev() {
                history.step_back(s, later, lanes, &mut smoothed, &mut spare);
            }
            for (lane, line) in out.chunks_exact_mut(states).enumerate() {
                line.iter_mut().zip(&*smoothed).for_each(|(out, shares)| *out = shares[lane % LANES]);
            }
        });
    }

    /// The answers for all waiting rows, given the newest.
    pub fn flush(&mut self) -> Vec<f64> {
        let (history, rows) = (&self.history, std::mem::take(&mut self.waiting));
        let (mut out, mut smoothed) = (vec![0.0; rows * history.states()], Scratch::new(history.states()));
        for (row, line) in out.chunks_exact_mut(history.states()).enumerate().rev() {
            if row + 1 == rows {
                smoothed
                    .iter_mut()
                    .zip(&filtered(history, row))
                    .for_each(|(out, &share)| *out = Row::splat(share));
            } else {
                step_back(history, row + 1, LaneRows::Lone, &mut smoothed);
            }
            line.iter_mut().zip(&*smoothed).for_each(|(out, shares)| *out = shares[0]);
        }
        self.products = Products::default();
        out
    }
}

/// The product of the steps back through a sliding window, at two multiplications a row whatever its length.
#[derive(Clone, Default)]
struct Products {
    /// For each of the older steps, its product with the later ones among them; the oldest is last.
    older: Vec<DMatrix<f64>>,
    /// The product of the remaining steps.
    newer: DMatrix<f64>,
}

impl Products {
    /// The answer for row `window.start`, given row `window.end`. Each call's window is one row on from the last's.
    fn slide(&mut self, history: &History, window: Range<usize>) -> DVector<f64> {
        if self.older.is_empty() {
            self.newer = DMatrix::identity(history.states(), history.states());
            for row in (window.start + 1..=window.end).rev() {
                self.older.push(step_matrix(history, row) * self.older.last().unwrap_or(&self.newer));
            }
        } else {
            self.newer = &self.newer * step_matrix(history, window.end);
        }
        self.older.pop().unwrap_or_default() * (&self.newer * filtered(history, window.end))
    }
}

/// Column j holds the probability of each state at the row before, given state j at this one.
fn step_matrix(history: &History, row: usize) -> DMatrix<f64> {
    let states = history.states();
    let mut matrix = DMatrix::zeros(states, states);
    for first in (0..states).step_by(LANES) {
        let (mut columns, count) = (Scratch::filled(states, 0.0), LANES.min(states - first));
        (0..count).for_each(|lane| columns[first + lane][lane] = 1.0);
        step_back(history, row, LaneRows::Same, &mut columns);
        for (lane, column) in
            matrix.as_mut_slice()[first * states..].chunks_exact_mut(states).take(count).enumerate()
        {
            column.iter_mut().zip(&*columns).for_each(|(out, shares)| *out = shares[lane]);
        }
    }
    matrix
}

fn step_back(history: &History, row: usize, lanes: LaneRows, smoothed: &mut [Row]) {
    vectorized!(s => history.step_back(s, row, lanes, smoothed, &mut Scratch::new(history.states())));
}

fn filtered(history: &History, row: usize) -> DVector<f64> {
    DVector::from_fn(history.states(), |state, _| history.share(state, row))
}
