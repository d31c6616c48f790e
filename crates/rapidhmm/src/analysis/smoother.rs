//! Smoothing at a fixed lag.
//!
//! Each row brings a *kernel*: the probability of each state one row back, given the state now. The answer
//! for the row `lag` back is the filtered distribution sent through the last `lag` kernels. All these numbers
//! are probabilities, so whatever underflows is negligible.

use std::collections::VecDeque;

use nalgebra::{DMatrix, DVectorView};

use super::belief::Step;
use crate::Moves;
use crate::limits::MAX_VALUES;

/// The rows that wait for their answer.
#[derive(Clone)]
pub(super) struct Smoother {
    moves: Moves,
    lag: usize,
    waiting: usize,
    /// The kernels between the waiting rows, oldest first, with one value a move.
    kernels: VecDeque<Vec<f64>>,
    products: Option<Products>,
}

/// The product of a sliding window of kernels, at two multiplications a row whatever the lag.
#[derive(Clone)]
struct Products {
    /// For each of the older kernels, its product with the later ones among them; the oldest is last.
    older: Vec<DMatrix<f64>>,
    /// The product of the remaining kernels.
    newer: DMatrix<f64>,
}

impl Smoother {
    pub fn new(moves: &Moves, lag: usize) -> Self {
        let states = moves.states();
        let fits = lag.saturating_mul(states).saturating_mul(states) <= MAX_VALUES;
        let pays = fits && lag.saturating_mul(moves.count()) > 4 * states.saturating_pow(3).max(64);
        let products = pays.then(|| Products { older: Vec::new(), newer: DMatrix::identity(states, states) });
        Self { moves: moves.clone(), lag, waiting: 0, kernels: VecDeque::new(), products }
    }

    /// Takes in a row, and appends the answer for the row `lag` back if there is one.
    pub fn push(&mut self, step: &Step, out: &mut Vec<f64>) {
        let filtered = &step.filtered.probabilities;
        if self.lag == 0 {
            return out.extend_from_slice(filtered);
        }
        if self.waiting > 0 {
            let mut kernel = vec![0.0; self.moves.count()];
            step.write_origins(&self.moves, &mut kernel);
            if let Some(products) = &mut self.products {
                products.newer = &products.newer * matrix(&self.moves, &kernel);
            }
            self.kernels.push_back(kernel);
        }
        if self.waiting < self.lag {
            self.waiting += 1;
            return;
        }
        match &mut self.products {
            Some(products) => out.extend(&products.pop(&self.moves, &self.kernels, filtered)),
            None => out.extend(self.walk_back(filtered, |_| {})),
        }
        self.kernels.pop_front();
    }

    /// The answers for all waiting rows, given the newest row's filtered distribution.
    pub fn flush(&mut self, filtered: &[f64]) -> Vec<f64> {
        let (states, mut out) = (filtered.len(), vec![0.0; self.waiting * filtered.len()]);
        let mut rows = out.chunks_exact_mut(states).rev();
        self.walk_back(filtered, |smoothed| {
            rows.next().into_iter().for_each(|row| row.copy_from_slice(smoothed))
        });
        *self = Self::new(&self.moves, self.lag);
        out
    }

    /// Shows `visit` the distribution at each row from the newest back, and returns the last.
    fn walk_back(&self, filtered: &[f64], mut visit: impl FnMut(&[f64])) -> Vec<f64> {
        let (mut later, mut earlier) = (filtered.to_vec(), filtered.to_vec());
        visit(&later);
        for kernel in self.kernels.iter().rev() {
            for (origin, share) in earlier.iter_mut().enumerate() {
                let row = &kernel[self.moves.out_of(origin)];
                *share = if row.len() == later.len() {
                    vector(row).dot(&vector(&later))
                } else {
                    self.moves.targets(origin).zip(row).map(|(target, chance)| chance * later[target]).sum()
                };
            }
            std::mem::swap(&mut later, &mut earlier);
            visit(&later);
        }
        later
    }
}

impl Products {
    /// Sends `filtered` through all kernels, and forgets the oldest.
    fn pop(
        &mut self,
        moves: &Moves,
        kernels: &VecDeque<Vec<f64>>,
        filtered: &[f64],
    ) -> nalgebra::DVector<f64> {
        let oldest = self.older.pop().unwrap_or_else(|| {
            self.newer.fill_with_identity();
            let mut product = self.newer.clone();
            for kernel in kernels.iter().rev() {
                let longer = matrix(moves, kernel) * &product;
                self.older.push(std::mem::replace(&mut product, longer));
            }
            // The first to be pushed was the empty product.
            self.older.remove(0);
            product
        });
        oldest * (&self.newer * vector(filtered))
    }
}

fn vector(values: &[f64]) -> DVectorView<'_, f64> {
    DVectorView::from_slice(values, values.len())
}

fn matrix(moves: &Moves, kernel: &[f64]) -> DMatrix<f64> {
    let mut matrix = DMatrix::zeros(moves.states(), moves.states());
    moves.iter().zip(kernel).for_each(|(place, &chance)| matrix[place] = chance);
    matrix
}
