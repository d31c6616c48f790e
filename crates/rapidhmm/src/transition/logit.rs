//! Transitions driven by covariates.

use std::borrow::Cow;

use super::{ChainParameters, Counts, TransitionKind, move_regression};
use crate::error::require;
use crate::regression::{Design, Layout, Linear, Link, Predictor, softmax};
use crate::simd::{Row, Scratch};
use crate::{Frames, Moves, Parameter, Result};

/// A multinomial logit for each origin: the move into row t has a probability in proportion to
/// exp(intercept + coefficients · row t's covariates).
///
/// Only differences between an origin's moves matter, so the coefficients of one *reference* move are held: that
/// of staying where it is allowed, and otherwise the first. They are zero unless they were given.
/// Shared terms and offsets act on the moves that leave a state.
#[derive(Clone, Debug)]
pub(super) struct Logit {
    predictor: Predictor,
    columns: Vec<String>,
    design: Design,
}

impl Logit {
    pub fn new(predictor: Predictor) -> Self {
        Self {
            columns: predictor.columns().cloned().collect(),
            design: Design::in_order(&predictor),
            predictor,
        }
    }

    fn layout(&self, moves: &Moves) -> Layout<'_> {
        let sets = (0..moves.states()).map(|origin| moves.out_of(origin)).collect();
        Layout { sets, ..move_regression::layout(&self.design, moves) }
    }
}

impl TransitionKind for Logit {
    fn name(&self) -> &'static str {
        "logit"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!(self.predictor)
    }

    fn covariates(&self) -> &[String] {
        &self.columns
    }

    fn parameters(&self, moves: &Moves) -> Result<Vec<Parameter>> {
        require!(!self.columns.is_empty(), "transitions driven by covariates need at least one covariate");
        move_regression::parameters(&self.predictor, moves, "transmat", Link::Softmax)
    }

    fn probabilities<'a>(&self, parameters: &'a ChainParameters, columns: &[f64]) -> Cow<'a, [f64]> {
        move_regression::from_logs(self, parameters, columns).into()
    }

    fn log_probabilities(&self, parameters: &ChainParameters, covariates: &Frames, out: &mut [Row]) {
        let layout = self.layout(parameters.moves());
        Linear::new(&layout, parameters.list()).predict(covariates, 0, out);
        softmax::normalize(&layout.sets, out);
    }

    fn weights(
        &self,
        parameters: &ChainParameters,
        covariates: &Frames,
        floor: f64,
        out: &mut [Row],
    ) -> bool {
        let layout = self.layout(parameters.moves());
        Linear::new(&layout, parameters.list()).predict(covariates, 0, out);
        softmax::probabilities(&layout.sets, floor, out);
        true
    }

    fn statistics_len(&self, parameters: &ChainParameters) -> usize {
        self.layout(parameters.moves()).sums().len()
    }

    fn accumulate(&self, parameters: &ChainParameters, covariates: &Frames, joint: &[Row], sums: &mut [f64]) {
        let layout = self.layout(parameters.moves());
        let mut logits = Scratch::new(covariates.len() * layout.units());
        Linear::new(&layout, parameters.list()).predict(covariates, 0, &mut logits);
        let (scores, weights) = softmax::scores(&layout.sets, joint, logits);
        layout.sums().add((covariates, 0), (&self.design, parameters.centre()), (&scores, &weights), sums);
    }

    fn maximize(&self, parameters: &mut ChainParameters, _: Counts, sums: &mut [f64]) -> Result<()> {
        self.layout(parameters.moves()).maximize(parameters.list_mut(), sums);
        Ok(())
    }

    fn may_overshoot(&self) -> bool {
        true
    }

    fn gradient(&self, parameters: &ChainParameters, _: Counts, sums: &[f64]) -> Result<Vec<f64>> {
        let mut gradient = vec![0.0; parameters.list().iter().map(|one| one.values().len()).sum()];
        self.layout(parameters.moves()).add_gradient(parameters.list(), sums, &mut gradient);
        Ok(gradient)
    }

    /// The intercepts that give the counts' proportions, at typical values of the offsets.
    fn guess(&self, parameters: &mut ChainParameters, counts: &[f64]) -> Result<()> {
        let (moves, terms) = (parameters.moves().clone(), self.design.own + 1);
        let offset: f64 = self.design.offsets().iter().map(|&place| parameters.centre()[place]).sum();
        let logits = moves
            .iter()
            .zip(counts)
            .map(|((origin, target), count)| count.ln() - f64::from(origin != target) * offset);
        let (logits, coefficients) = (Vec::from_iter(logits), &mut parameters.list_mut()[0]);
        for numbers in (0..moves.states()).map(|origin| moves.out_of(origin)) {
            let held = numbers.clone().find(|number| coefficients.is_held(number * terms));
            let reference = held.unwrap_or(numbers.start);
            let level = coefficients.values()[reference * terms] - logits[reference];
            for number in numbers {
                if !coefficients.is_held(number * terms) {
                    coefficients.values_mut()[number * terms] = level + logits[number];
                }
            }
        }
        Ok(())
    }
}
