//! Transitions driven by covariates.

use super::Moves;
use crate::error::require;
use crate::simd::{Row, Vector};
use crate::{Domain, Frames, Parameter, Result, vectorized};

/// A multinomial logit for each origin: the move into row t has a probability in proportion to
/// exp(intercept + coefficients · row t's covariates). A fit leaves the coefficients of each origin's
/// [reference](Self::reference) move as they are, which is zero unless they were given.
#[derive(Clone, Debug)]
pub struct Logit {
    covariates: Vec<String>,
    /// `transition_coefficients`: for each move its intercept, then one coefficient a covariate.
    pub(super) coefficients: Parameter,
    /// Typical covariates. Sums are taken about them, so that an offset costs no digits.
    pub(super) centre: Vec<f64>,
}

impl Logit {
    pub(super) fn new(moves: &Moves, covariates: Vec<String>) -> Result<Self> {
        require!(!covariates.is_empty(), "transitions driven by covariates need at least one covariate");
        let shape = [moves.count(), covariates.len() + 1];
        Ok(Self {
            centre: vec![0.0; covariates.len()],
            covariates,
            coefficients: Parameter::new("transition_coefficients", Domain::Real, &shape)?,
        })
    }

    /// The names of the covariates.
    pub fn covariates(&self) -> &[String] {
        &self.covariates
    }

    /// The typical covariates about which statistics are taken. Statistics merge only if it is the same.
    pub fn centre(&self) -> &[f64] {
        &self.centre
    }

    /// The number of the move that the others out of `origin` are measured against: staying, where that is
    /// allowed, and otherwise the first.
    pub fn reference(moves: &Moves, origin: usize) -> usize {
        moves.out_of(origin).start + moves.targets(origin).position(|target| target == origin).unwrap_or(0)
    }

    /// Writes the log-probability of every move for each step of the covariates.
    pub(crate) fn log_probabilities(&self, moves: &Moves, covariates: &Frames, out: &mut [Row]) {
        let terms = self.covariates.len() + 1;
        vectorized!(s => for (step, out) in covariates.steps().zip(out.chunks_exact_mut(moves.count())) {
            for (out, coefficients) in out.iter_mut().zip(self.coefficients.values().chunks_exact(terms)) {
                let mut sum = Vector::splat(s, coefficients[0]);
                for (covariate, &coefficient) in step.iter().zip(&coefficients[1..]) {
                    sum = covariate.load(s).mul_add(coefficient, sum);
                }
                *out = sum.max(-f64::MAX / 2.0).min(f64::MAX / 2.0).row();
            }
            for origin in 0..moves.states() {
                let logits = &mut out[moves.out_of(origin)];
                let (mut largest, mut total) = (Vector::splat(s, f64::MIN), Vector::splat(s, 0.0));
                for logit in &*logits {
                    largest = largest.max(logit.load(s));
                }
                for logit in &*logits {
                    total += (logit.load(s) - largest).exp();
                }
                let log_total = total.ln();
                for logit in logits {
                    *logit = (logit.load(s) - largest - log_total).row();
                }
            }
        });
    }

    pub(super) fn probabilities(&self, moves: &Moves, covariates: &[f64]) -> Vec<f64> {
        let mut logs = crate::simd::Scratch::new(moves.count());
        self.log_probabilities(moves, &Frames::from_table(covariates, self.covariates.len()), &mut logs);
        logs.iter().map(|log| log[0].exp()).collect()
    }
}
