//! Transitions driven by covariates.

mod newton;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{ChainParameters, Counts, TransitionKind};
use crate::error::require;
use crate::simd::{Row, Scratch, Vector};
use crate::{Axis, Domain, Frames, Moves, Parameter, Result, Status, vectorized};
use newton::SumLayout;

/// A multinomial logit for each origin: the move into row t has a probability in proportion to
/// exp(intercept + coefficients · row t's covariates).
///
/// Only differences between an origin's moves matter, so the coefficients of one *reference* move are held: that
/// of staying where it is allowed, and otherwise the first. They are zero unless they were given.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Logit {
    pub covariates: Vec<String>,
}

impl TransitionKind for Logit {
    fn name(&self) -> &'static str {
        "logit"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn covariates(&self) -> &[String] {
        &self.covariates
    }

    fn parameters(&self, moves: &Moves) -> Result<Vec<Parameter>> {
        require!(!self.covariates.is_empty(), "transitions driven by covariates need at least one covariate");
        let terms = self.covariates.len() + 1;
        let axes = [Axis::Move(moves.clone()), Axis::Term(terms)];
        let mut coefficients = Parameter::new("transition_coefficients", Domain::Real, &axes)?;
        for origin in 0..moves.states() {
            let reference = moves.number(origin, origin).unwrap_or(moves.out_of(origin).start);
            (0..terms).for_each(|term| coefficients.set_status(reference * terms + term, Status::Held));
        }
        Ok(vec![coefficients])
    }

    fn probabilities<'a>(&self, parameters: &'a ChainParameters, columns: &[f64]) -> Cow<'a, [f64]> {
        let mut logs = Scratch::new(parameters.moves().count());
        self.log_probabilities(parameters, &Frames::from_table(columns, columns.len()), &mut logs);
        logs.iter().map(|log| log[0].exp()).collect()
    }

    fn log_probabilities(&self, parameters: &ChainParameters, covariates: &Frames, out: &mut [Row]) {
        let (moves, terms) = (parameters.moves(), self.covariates.len() + 1);
        vectorized!(s => for (step, out) in covariates.steps().zip(out.chunks_exact_mut(moves.count())) {
            for (out, coefficients) in out.iter_mut().zip(parameters.list()[0].values().chunks_exact(terms)) {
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

    fn statistics_len(&self, parameters: &ChainParameters) -> usize {
        SumLayout::of(parameters).len()
    }

    fn accumulate(&self, parameters: &ChainParameters, covariates: &Frames, joint: &[Row], sums: &mut [f64]) {
        let mut logs = Scratch::new(covariates.len() * parameters.moves().count());
        self.log_probabilities(parameters, covariates, &mut logs);
        newton::accumulate(parameters, covariates, joint, logs, sums);
    }

    fn maximize(&self, parameters: &mut ChainParameters, _: Counts, sums: &mut [f64]) -> Result<()> {
        if !parameters.list()[0].fixed {
            newton::maximize(parameters, sums);
        }
        Ok(())
    }

    fn may_overshoot(&self) -> bool {
        true
    }

    fn gradient(&self, parameters: &ChainParameters, _: Counts, sums: &[f64]) -> Result<Vec<f64>> {
        Ok(newton::gradient(parameters, sums))
    }

    /// The intercepts that give the counts' proportions.
    fn guess(&self, parameters: &mut ChainParameters, counts: &[f64]) -> Result<()> {
        let (moves, terms) = (parameters.moves().clone(), self.covariates.len() + 1);
        let coefficients = &mut parameters.list_mut()[0];
        for numbers in (0..moves.states()).map(|origin| moves.out_of(origin)) {
            let held = numbers.clone().find(|number| coefficients.is_held(number * terms));
            let level = |number: usize| coefficients.values()[number * terms] - counts[number].ln();
            let level = level(held.unwrap_or(numbers.start));
            for number in numbers {
                if !coefficients.is_held(number * terms) {
                    coefficients.values_mut()[number * terms] = level + counts[number].ln();
                }
            }
        }
        Ok(())
    }
}
