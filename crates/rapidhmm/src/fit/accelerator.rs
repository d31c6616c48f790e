//! Predicts where many more EM steps would lead.
//!
//! The last few steps give a linear model of the EM map on the space that they span, and that small model is
//! iterated 2ⁿ times by squaring. As n grows this becomes Anderson acceleration; but where Anderson's method
//! heads for the nearest fixed point, this one follows EM away from a saddle.

use std::collections::VecDeque;

use nalgebra::{DMatrix, DVector};

use super::coordinates;
use super::metric::Metric;
use crate::{Model, Result, Statistics};

/// The most steps remembered, and the most numbers.
const MEMORY: usize = 7;
const MOST_VALUES: usize = 1 << 21;
/// The limits of n.
const FEWEST_DOUBLINGS: usize = 1;
const MOST_DOUBLINGS: usize = 16;
/// Steps that grow are followed until they are this many times as long.
const MOST_GROWTH: f64 = 4.0;
/// Added to the unit diagonal of the steps' Gram matrix, since they soon point the same way.
const RIDGE: f64 = 1e-7;
/// The metric is measured at this many first steps, and afterwards once in this many.
const FIRST_MEASURES: usize = 2;
const MEASURE_EVERY: usize = 8;

#[derive(Clone)]
pub(super) struct Accelerator {
    /// Points at which an E-step was taken, each with the point that the M-step led to.
    steps: VecDeque<(Vec<f64>, Vec<f64>)>,
    seen: usize,
    metric: Metric,
    weights: Vec<f64>,
    doublings: usize,
}

impl Accelerator {
    pub fn new() -> Self {
        Self { steps: VecDeque::new(), seen: 0, metric: Metric::default(), weights: Vec::new(), doublings: 2 }
    }

    /// Takes the M-step, and learns from it.
    pub fn maximize(&mut self, model: &mut Model, statistics: &mut Statistics) -> Result<()> {
        let measures = self.seen < FIRST_MEASURES || self.seen.is_multiple_of(MEASURE_EVERY);
        if measures {
            self.metric.observe(model, statistics);
        }
        let from = coordinates::read(model, self.steps.back().map_or(&[], |step| &step.1));
        model.maximize(statistics)?;
        let to = coordinates::read(model, &from);
        if measures {
            self.weights = self.metric.weights(&from, &to);
        }
        if self.steps.len() >= (MOST_VALUES / from.len().max(1)).clamp(2, MEMORY) {
            self.steps.pop_front();
        }
        self.steps.push_back((from, to));
        self.seen += 1;
        Ok(())
    }

    /// A model further along than the one that the last M-step gave.
    pub fn leap(&self, model: &Model) -> Option<Model> {
        let (from, to) = self.steps.back().filter(|_| self.seen > 2)?;
        let (size, depth) = (from.len(), self.steps.len() - 1);
        let (mut causes, mut effects) = (DMatrix::zeros(size, depth), DMatrix::zeros(size, depth));
        let mut tests = DMatrix::zeros(size, depth);
        for (k, (early, late)) in self.steps.iter().zip(self.steps.iter().skip(1)).enumerate() {
            let (cause, effect) = (difference(&late.0, &early.0), difference(&late.1, &early.1));
            let test = cause.component_mul(&DVector::from_column_slice(&self.weights));
            let length = test.dot(&cause).sqrt();
            if length.is_normal() {
                causes.set_column(k, &(cause / length));
                effects.set_column(k, &(effect / length));
                tests.set_column(k, &(test / length));
            }
        }
        let gram = tests.tr_mul(&causes);
        let projection = (&gram + DMatrix::identity(depth, depth) * RIDGE).cholesky()?;
        let mut power = projection.solve(&tests.tr_mul(&effects));
        let step = projection.solve(&tests.tr_mul(&difference(to, from)));

        let square = |step: &DVector<f64>| (&gram * step).dot(step);
        let (longest, mut sum) = (MOST_GROWTH.powi(2) * square(&step), step.clone());
        for _ in 0..self.doublings {
            sum += &power * &sum;
            power = &power * &power;
            if square(&(&power * &step)) > longest {
                break;
            }
        }
        let target = effects * sum + DVector::from_column_slice(to);
        target.iter().all(|coordinate| coordinate.is_finite()).then(|| {
            let mut leap = model.clone();
            coordinates::write(&mut leap, to, target.as_slice());
            leap
        })
    }

    /// Looks further ahead after a leap that gained, and less far after one that lost.
    pub fn judge(&mut self, gained: bool) {
        let doublings = if gained { self.doublings + 1 } else { self.doublings.saturating_sub(3) };
        self.doublings = doublings.clamp(FEWEST_DOUBLINGS, MOST_DOUBLINGS);
    }
}

fn difference(a: &[f64], b: &[f64]) -> DVector<f64> {
    DVector::from_iterator(a.len(), a.iter().zip(b).map(|(a, b)| a - b))
}
