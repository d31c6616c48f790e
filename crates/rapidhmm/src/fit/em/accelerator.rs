//! Predicts where many more EM steps would lead.
//!
//! The last few steps give a linear model of the EM map on the space that they span, and that small model is
//! iterated 2ⁿ times by squaring. As n grows this becomes Anderson acceleration; but where Anderson's method
//! heads for the nearest fixed point, this one follows EM away from a saddle.

use std::collections::VecDeque;
use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::maximize::step_towards;
use super::metric::Metric;
use crate::joint::Joint;
use crate::parameter::Coordinates;
use crate::simd::{Columns, LANES, Scratch, add_gram};
use crate::{Result, Statistics};

/// The most steps remembered, and the most numbers.
const MEMORY: usize = 6;
const MOST_VALUES: usize = 1 << 21;
/// The limits of n.
const FEWEST_DOUBLINGS: usize = 1;
const MOST_DOUBLINGS: usize = 16;
/// Steps that grow are followed until they are this many times as long.
const MOST_GROWTH: f64 = 4.0;
/// Added to the unit diagonal of the steps' Gram matrix, since they soon point the same way.
const RIDGE: f64 = 1e-6;
/// The metric is measured at this many first steps, and afterwards once in this many.
const FIRST_MEASURES: usize = 2;
const MEASURE_EVERY: usize = 8;

/// Coordinates are multiplied this many vectors at a time.
const TILE: usize = 16;

/// A point at which an E-step was taken, and the point that the M-step led to.
type Step = (Vec<f64>, Vec<f64>);

#[derive(Clone)]
pub(in crate::fit) struct Accelerator {
    coordinates: Arc<Coordinates>,
    steps: VecDeque<Step>,
    seen: usize,
    metric: Metric,
    weights: Vec<f64>,
    doublings: usize,
}

impl Accelerator {
    pub fn new(coordinates: Arc<Coordinates>) -> Self {
        Self {
            coordinates,
            steps: VecDeque::new(),
            seen: 0,
            metric: Metric::default(),
            weights: Vec::new(),
            doublings: 2,
        }
    }

    /// Takes the M-step, and learns from it.
    pub fn maximize(&mut self, model: &mut impl Joint, statistics: &mut [Statistics]) -> Result<()> {
        let measures = self.seen < FIRST_MEASURES || self.seen.is_multiple_of(MEASURE_EVERY);
        if measures {
            self.metric.observe(model.members(), &self.coordinates, statistics)?;
        }
        let from = self.coordinates.read(model.parameters(), self.steps.back().map_or(&[], |step| &step.1));
        model.take_m_steps(statistics)?;
        let to = self.coordinates.read(model.parameters(), &from);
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
    pub fn leap<M: Joint>(&self, model: &M) -> Option<M> {
        let (_, to) = self.steps.back().filter(|_| self.seen > 2)?;
        let depth = self.steps.len() - 1;
        let products = self.products();
        let unit = |k: usize| Some(products[(k, k)].sqrt().recip()).filter(|x| x.is_normal()).unwrap_or(0.0);
        let units = DVector::from_fn(depth, |k, _| unit(k));
        let block = |first: usize| {
            DMatrix::from_fn(depth, depth, |a, b| products[(first + b, a)] * units[a] * units[b])
        };
        let gram = block(0);
        let projection = (&gram + DMatrix::identity(depth, depth) * RIDGE).cholesky()?;
        let mut power = projection.solve(&block(depth));
        let step = projection.solve(&DVector::from_fn(depth, |k, _| products[(2 * depth, k)] * units[k]));

        let square = |step: &DVector<f64>| (&gram * step).dot(step);
        let (longest, mut sum) = (MOST_GROWTH.powi(2) * square(&step), step.clone());
        for _ in 0..self.doublings {
            sum += &power * &sum;
            power = &power * &power;
            if square(&(&power * &step)) > longest {
                break;
            }
        }
        let mut target = to.clone();
        for ((early, late), share) in self.pairs().zip(&sum.component_mul(&units)) {
            target
                .iter_mut()
                .zip(late.1.iter().zip(&early.1))
                .for_each(|(x, (late, early))| *x += share * (late - early));
        }
        target.iter().all(|coordinate| coordinate.is_finite()).then(|| {
            let mut leap = model.clone();
            step_towards(&mut leap, &self.coordinates, to, &target);
            leap
        })
    }

    fn pairs(&self) -> impl Iterator<Item = (&Step, &Step)> + Clone {
        self.steps.iter().zip(self.steps.iter().skip(1))
    }

    /// Inner products with each change from one E-step's point to the next, a column each. The rows are those
    /// changes, then the changes that they made to the M-step's result, and last the latest step.
    fn products(&self) -> DMatrix<f64> {
        let (depth, size) = (self.steps.len() - 1, self.weights.len());
        let causes = self.pairs().map(|(early, late)| (&early.0, &late.0));
        let effects = self.pairs().map(|(early, late)| (&early.1, &late.1));
        let changes = causes.chain(effects).chain(self.steps.back().map(|(from, to)| (from, to)));
        let (count, mut products) = (2 * depth + 1, DMatrix::zeros(2 * depth + 1, depth));
        for first in (0..size).step_by(TILE * LANES) {
            let part = first..size.min(first + TILE * LANES);
            let mut tile = Scratch::filled(part.len().div_ceil(LANES) * count, 0.0);
            for (column, (from, to)) in changes.clone().enumerate() {
                let groups = from[part.clone()].chunks(LANES).zip(to[part.clone()].chunks(LANES));
                let groups = groups.zip(self.weights[part.clone()].chunks(LANES));
                for (row, ((from, to), weights)) in tile[column..].iter_mut().step_by(count).zip(groups) {
                    let scaled =
                        from.iter().zip(to).zip(weights).map(|((from, to), weight)| (to - from) * weight);
                    row.iter_mut().zip(scaled).for_each(|(out, change)| *out = change);
                }
            }
            let tile = Columns::new(&tile, count);
            add_gram(tile.select(0..depth), tile, products.as_mut_slice());
        }
        products
    }

    /// Looks further ahead after a leap that gained, and less far after one that lost.
    pub fn judge(&mut self, gained: bool) {
        let doublings = if gained { self.doublings + 1 } else { self.doublings.saturating_sub(3) };
        self.doublings = doublings.clamp(FEWEST_DOUBLINGS, MOST_DOUBLINGS);
    }
}
