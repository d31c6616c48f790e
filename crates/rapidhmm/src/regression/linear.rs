//! The linear predictor.

use super::Layout;
use super::random::Intercepts;
use crate::simd::{Row, Simd, Vector};
use crate::{Frames, Parameter, vectorized};

/// The steps whose predictors are summed side by side.
const STEPS: usize = 3;

/// Every unit's coefficients, ready for many rows.
pub(crate) struct Linear<'a> {
    /// The place of each column in a step.
    places: Vec<usize>,
    /// For each unit, its intercept and then the coefficient of each column.
    table: Vec<f64>,
    random: Vec<Intercepts<'a>>,
}

impl<'a> Linear<'a> {
    pub fn new(layout: &Layout, list: &'a [Parameter]) -> Self {
        let (design, units) = (layout.design, layout.units());
        let width = design.terms() + design.offsets().len();
        let mut table = vec![1.0; units * width];
        for (unit, coefficients) in table.chunks_exact_mut(width).enumerate() {
            for (coefficient, slot) in coefficients.iter_mut().zip(layout.slots_of(unit)) {
                *coefficient = slot.map_or(0.0, |slot| slot.value(list));
            }
        }
        layout.without_offsets.iter().for_each(|unit| table[unit * width..][design.terms()..width].fill(0.0));
        Self { places: design.places[..width - 1].to_vec(), table, random: layout.random(list) }
    }

    /// The same with its own copy of the random effects.
    pub fn into_owned(self) -> Linear<'static> {
        let random = self.random.into_iter().map(Intercepts::into_owned).collect();
        Linear { places: self.places, table: self.table, random }
    }

    pub fn units(&self) -> usize {
        self.table.len() / (1 + self.places.len())
    }

    /// One unit's predictor, given the value of the covariate in each place.
    pub fn at(&self, unit: usize, covariate: impl Fn(usize) -> f64) -> f64 {
        self.random.iter().fold(self.fixed_at(unit, &covariate), |sum, term| sum + term.at(unit, &covariate))
    }

    /// The same without the random effects.
    pub fn fixed_at(&self, unit: usize, covariate: impl Fn(usize) -> f64) -> f64 {
        let coefficients = &self.table[unit * (1 + self.places.len())..];
        let terms = self.places.iter().zip(&coefficients[1..]);
        terms.fold(coefficients[0], |sum, (&place, coefficient)| sum + coefficient * covariate(place))
    }

    /// Writes every unit's predictor for each step of frames whose covariates begin at column `first`. The predictor is
    /// NaN where a covariate is missing.
    pub fn predict(&self, frames: &Frames, first: usize, out: &mut [Row]) {
        let (width, units) = (frames.width(), self.units());
        let mut inputs = frames.rows().chunks_exact(STEPS * width);
        let (blocks, rest) = out[..frames.len() * units].split_at_mut(inputs.len() * STEPS * units);
        vectorized!(s => {
            for (inputs, out) in inputs.by_ref().zip(blocks.chunks_exact_mut(STEPS * units)) {
                self.predict_steps::<_, STEPS>(s, inputs, first, out);
            }
            for (inputs, out) in inputs.remainder().chunks_exact(width).zip(rest.chunks_exact_mut(units)) {
                self.predict_steps::<_, 1>(s, inputs, first, out);
            }
        });
        self.random.iter().for_each(|term| term.add_to(frames, first, out));
    }

    #[inline(always)]
    fn predict_steps<S: Simd, const N: usize>(&self, s: S, inputs: &[Row], first: usize, out: &mut [Row]) {
        let (width, units) = (inputs.len() / N, out.len() / N);
        let steps: [_; N] = std::array::from_fn(|step| &inputs[step * width + first..][..width - first]);
        for (unit, coefficients) in self.table.chunks(1 + self.places.len()).enumerate() {
            let mut sums = [Vector::splat(s, coefficients[0]); N];
            for (&place, &coefficient) in self.places.iter().zip(&coefficients[1..]) {
                for step in 0..N {
                    sums[step] = steps[step][place].load(s).mul_add(coefficient, sums[step]);
                }
            }
            for step in 0..N {
                out[step * units + unit] = sums[step].row();
            }
        }
    }
}
