//! From weights as they were given to weights in a recursion's arithmetic.

use super::Edge;
use crate::inference::structure::{Extent, Scale};
use crate::simd::{Semiring, Simd, Vector, map_in_place};
use crate::vectorized;

/// How to bring weights into an arithmetic.
#[derive(Clone, Copy)]
pub struct Conversion {
    from_logs: bool,
    to_logs: bool,
    /// What is subtracted from logarithms on the way to plain numbers, so that none exceeds one.
    pub log_factor: f64,
    /// The least plain number other than zero, and its logarithm.
    pub floor: f64,
    log_floor: f64,
}

impl Conversion {
    /// For weights on this scale, of which the largest is `most`.
    pub fn new<R: Semiring>(scale: Scale, most: f64, floor: f64) -> Self {
        let from_logs = scale == Scale::Log;
        let log_factor = if from_logs && !R::LOGARITHMIC && most.is_finite() { most } else { 0.0 };
        let log_floor = if from_logs { floor.max(f64::MIN_POSITIVE).ln().max(-708.0) } else { 0.0 };
        Self { from_logs, to_logs: R::LOGARITHMIC, log_factor, floor, log_floor }
    }

    /// Whether it would leave weights of this extent as they are.
    pub fn changes_nothing(&self, extent: &Extent) -> bool {
        self.from_logs == self.to_logs && (self.to_logs || extent.least >= self.floor)
    }

    /// The least of some weights as a plain number, before it is raised to the floor.
    pub fn least(&self, extent: &Extent) -> f64 {
        match (extent.zeros, self.from_logs) {
            (0, true) => (extent.least - self.log_factor).exp(),
            (0, false) => extent.least,
            _ => 0.0,
        }
    }

    #[inline(always)]
    pub fn vector<S: Simd>(&self, weights: Vector<S>) -> Vector<S> {
        match (self.from_logs, self.to_logs) {
            (true, true) => weights,
            (false, true) => weights.ln(),
            (false, false) => weights.gt(0.0).select(weights.max(self.floor), 0.0),
            (true, false) => {
                let plain = (weights - self.log_factor).max(self.log_floor).exp_in_range();
                weights.gt(f64::NEG_INFINITY).select(plain, 0.0)
            }
        }
    }

    pub fn slice(&self, weights: &mut [f64]) {
        if !(self.from_logs && self.to_logs) {
            vectorized!(s => map_in_place(s, weights, #[inline(always)] |weights| self.vector(weights)));
        }
    }

    pub fn edges(&self, edges: &mut [Edge]) {
        const TOGETHER: usize = 64;
        let mut weights = [0.0; TOGETHER];
        for edges in edges.chunks_mut(TOGETHER) {
            weights.iter_mut().zip(&*edges).for_each(|(weight, edge)| *weight = edge.weight);
            self.slice(&mut weights[..edges.len()]);
            edges.iter_mut().zip(&weights).for_each(|(edge, &weight)| edge.weight = weight);
        }
    }
}
