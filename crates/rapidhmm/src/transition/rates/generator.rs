//! The matrix Q as users give and read it, and what follows from it.

use std::sync::Arc;

use super::intervals::{Intervals, Step};
use super::{Rates, check_states, stationary};
use crate::error::require;
use crate::limits::MAX_RATE;
use crate::regression::Predictor;
use crate::simd::{Row, Scratch};
use crate::{Error, Moves, Result, Support, Transitions};

/// How far a given diagonal may be from minus the sum of its row's rates, as a share of that sum.
const DIAGONAL_TOLERANCE: f64 = 1e-3;

/// exp(Qt) for a dense matrix of rates, whose diagonal is ignored. Every entry keeps its digits, whatever the time.
fn exponential(rates: &[f64], elapsed: f64) -> Result<Vec<f64>> {
    let moves = Moves::all(rates.len().isqrt())?;
    let (intervals, mut logs) = (Intervals::new(&moves, &moves, &[], Some(rates)), Scratch::new(rates.len()));
    intervals.log_weights(Step { elapsed: &Row::splat(elapsed), rates: &[] }, false, &mut logs);
    Ok(logs.iter().map(|log| log[0].exp()).collect())
}

impl Transitions {
    /// A chain in continuous time, whose rates are not yet given. It reads the `predictor`'s columns, if there are any,
    /// and then the time since the row before. A row's covariates are those that held since the row before.
    ///
    /// `mask` is states × states, and true for each direct move. Its diagonal is ignored, and a state that has no move
    /// is absorbing. The `exact` states are absorbing too, and a row in which the emissions or a label rule out all other
    /// states is at the very time of entering one of them. No other row enters one.
    ///
    /// The parameter `rates` has a value for each of the [`direct_moves`](Self::direct_moves). With covariates, it gives
    /// way to `transition_coefficients` of the log rates, as in a [`regression`](Self::regression).
    ///
    /// ```
    /// use rapidhmm::{Transitions, regression::Predictor};
    ///
    /// let decay = Transitions::rates(2, Some(&[false, true, false, false]), Predictor::default(), &[])?;
    /// let decay = decay.with_rates(&[-0.5, 0.5, 0.0, 0.0])?;
    /// assert!((decay.over(&[], 2.0)?[0] - (-1_f64).exp()).abs() < 1e-15);
    /// assert_eq!(decay.mean_stays(&[])?, Some(vec![2.0, f64::INFINITY]));
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn rates(
        states: usize,
        mask: Option<&[bool]>,
        predictor: Predictor,
        exact: &[usize],
    ) -> Result<Self> {
        check_states(states, exact)?;
        let size = states * states;
        require!(mask.is_none_or(|mask| mask.len() == size), "the transition mask must be states × states");
        let allows = |at: usize| {
            at.is_multiple_of(states + 1) || mask.map_or(!exact.contains(&(at / states)), |mask| mask[at])
        };
        let mask = Vec::from_iter((0..size).map(allows));
        let direct = if mask.contains(&false) { Moves::from_mask(&mask)? } else { Moves::all(states)? };
        Self::of(Arc::new(Rates::new(predictor, exact)), direct)
    }

    /// Gives a chain in continuous time its matrix Q, row after row. The diagonal may be left at zero. With covariates,
    /// these are the rates where all terms are zero, and the coefficients of the terms become zero.
    pub fn with_rates(mut self, matrix: &[f64]) -> Result<Self> {
        require!(self.is_continuous(), "{} transitions have no rates", self.kind.name());
        let (direct, refuse) =
            (self.direct_moves().clone(), |problem| Err(Error::parameter("rates", problem)));
        let (states, is_regression) = (direct.states(), !self.covariates().is_empty());
        if matrix.len() != states * states {
            return refuse(format!("must have shape ({states}, {states}), but has {} values", matrix.len()));
        }
        for (origin, row) in matrix.chunks(states).enumerate() {
            let others = row.iter().copied().enumerate().filter(|&(target, _)| target != origin);
            for (target, rate) in others.clone() {
                let problem = match direct.number(origin, target) {
                    _ if !(0.0..=MAX_RATE).contains(&rate) => {
                        &format!("but a rate is from 0 to {MAX_RATE:e}")
                    }
                    None if rate > 0.0 && self.exact_states().contains(&origin) => {
                        "but an exact state is absorbing"
                    }
                    None if rate > 0.0 => "a move that the mask forbids",
                    Some(_) if rate == 0.0 && is_regression => {
                        "which has no logarithm for covariates to act on"
                    }
                    _ => continue,
                };
                return refuse(format!("holds {rate:?} at ({origin}, {target}), {problem}"));
            }
            let (leaving, own) = (others.map(|(_, rate)| rate).sum::<f64>(), row[origin]);
            if !(own == 0.0 || (own + leaving).abs() <= DIAGONAL_TOLERANCE * leaving) {
                return refuse(format!(
                    "must have rows that sum to 0, or zeros on the diagonal, but row {origin} sums to {}",
                    own + leaving
                ));
            }
        }
        let own = &mut self.parameters.list_mut()[0];
        let mut values = vec![0.0; own.values().len()];
        for ((origin, target), terms) in
            direct.iter().zip(values.chunks_mut(own.values().len() / direct.count()))
        {
            let rate = matrix[origin * states + target];
            terms[0] = if origin == target {
                0.0
            } else if is_regression {
                rate.ln()
            } else {
                rate
            };
        }
        own.set(&values).map(|()| self)
    }

    /// The matrix Q at these values of the [`covariates`](Self::covariates), if the chain is in continuous time.
    pub fn rate_matrix(&self, covariates: &[f64]) -> Result<Option<Vec<f64>>> {
        let Some(rates) = self.direct_rates(covariates)? else { return Ok(None) };
        let (states, mut matrix) = (self.moves().states(), self.direct_moves().to_dense(&rates)?);
        for (state, row) in matrix.chunks_mut(states).enumerate() {
            row[state] -= row.iter().sum::<f64>();
        }
        Ok(Some(matrix))
    }

    /// The mean length of a stay in each state while the covariates have these values, if the chain is in continuous
    /// time. It is infinite for an absorbing state.
    pub fn mean_stays(&self, covariates: &[f64]) -> Result<Option<Vec<f64>>> {
        let diagonal = self.moves().states() + 1;
        let stays =
            |matrix: Vec<f64>| matrix.iter().step_by(diagonal).map(|rate| rate.abs().recip()).collect();
        Ok(self.rate_matrix(covariates)?.map(stays))
    }

    /// exp(Qt), row after row: the probability of each state after this time has `elapsed` at these covariates.
    pub fn over(&self, covariates: &[f64], elapsed: f64) -> Result<Vec<f64>> {
        let Some(matrix) = self.rate_matrix(covariates)? else {
            return Err(Error::Input("the chain moves once a row, so it takes no elapsed time".into()));
        };
        require!(
            Support::Elapsed.admits(elapsed),
            "elapsed is {elapsed:?}, which is not {}",
            Support::Elapsed
        );
        exponential(&matrix, elapsed)
    }

    /// The long-run share of time in each state at these covariates, if the chain is in continuous time.
    pub(crate) fn long_run_shares(&self, covariates: &[f64]) -> Result<Option<Vec<f64>>> {
        self.direct_rates(covariates)?
            .map(|rates| stationary::shares(self.direct_moves(), &rates))
            .transpose()
    }

    fn direct_rates(&self, covariates: &[f64]) -> Result<Option<Vec<f64>>> {
        if !self.is_continuous() {
            return Ok(None);
        }
        let (width, found) = (self.covariates().len(), covariates.len());
        require!(found == width, "the rates read {width} covariate(s), but {found} value(s) were given");
        self.check_columns(covariates)?;
        Ok(self.kind.rates(&self.parameters, covariates))
    }
}
