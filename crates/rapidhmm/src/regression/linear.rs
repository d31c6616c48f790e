//! The linear predictor.

use super::Layout;
use crate::simd::{Row, Vector};
use crate::{Parameter, vectorized};

/// Every unit's coefficients, ready for many rows.
pub(crate) struct Linear {
    /// The place of each column in a step.
    places: Vec<usize>,
    /// For each unit, its intercept and then the coefficient of each column.
    table: Vec<f64>,
}

impl Linear {
    pub fn new(layout: &Layout, list: &[Parameter]) -> Self {
        let (design, units) = (layout.design, layout.units());
        let width = 1 + design.places.len();
        let mut table = vec![1.0; units * width];
        for (unit, coefficients) in table.chunks_exact_mut(width).enumerate() {
            for (coefficient, slot) in coefficients.iter_mut().zip(layout.slots_of(unit)) {
                *coefficient = slot.map_or(0.0, |slot| slot.value(list));
            }
        }
        layout.without_offsets.iter().for_each(|unit| table[unit * width..][design.terms()..width].fill(0.0));
        Self { places: design.places.clone(), table }
    }

    pub fn units(&self) -> usize {
        self.table.len() / (1 + self.places.len())
    }

    /// One unit's predictor, given the value of the covariate in each place.
    pub fn at(&self, unit: usize, covariate: impl Fn(usize) -> f64) -> f64 {
        let coefficients = &self.table[unit * (1 + self.places.len())..];
        let terms = self.places.iter().zip(&coefficients[1..]);
        terms.fold(coefficients[0], |sum, (&place, coefficient)| sum + coefficient * covariate(place))
    }

    /// Writes every unit's predictor for each step, whose covariates begin at its row `first`. The predictor is
    /// NaN where a covariate is missing.
    pub fn predict(&self, steps: std::slice::ChunksExact<Row>, first: usize, out: &mut [Row]) {
        vectorized!(s => for (step, out) in steps.zip(out.chunks_exact_mut(self.units())) {
            let covariates = &step[first..];
            for (out, coefficients) in out.iter_mut().zip(self.table.chunks_exact(1 + self.places.len())) {
                let mut sum = Vector::splat(s, coefficients[0]);
                for (&place, &coefficient) in self.places.iter().zip(&coefficients[1..]) {
                    sum = covariates[place].load(s).mul_add(coefficient, sum);
                }
                *out = sum.row();
            }
        });
    }
}
