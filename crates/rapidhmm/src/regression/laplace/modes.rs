//! The modes of the effects and the curvature there. Each E-step serves all the blocks that still need one.

use nalgebra::{DMatrix, DVectorView};

use super::{FIRST_STEP, FLAT_TOP, Laplace, Peak, ratio, shifted};
use crate::{Error, Result};

const MOST_STEPS: usize = 60;
const MOST_HALVINGS: usize = 30;
/// Squared lengths of a Newton step, in standard deviations. The last step is shorter than `SETTLED`, or else
/// shorter than `ROUNDING` and no better than the one before. One longer than `FAR` has to be checked.
const SETTLED: f64 = 1e-12;
const ROUNDING: f64 = 1e-8;
const FAR: f64 = 1e-2;
/// The curvature is measured anew once a squared step is more than this share of the one before.
const SLOW: f64 = 1e-2;
/// The least curvature that a step trusts.
const LEAST_CURVATURE: f64 = 0.05;

impl Laplace<'_> {
    /// Newton's method in the `open` blocks. It keeps a block's curvature for as long as its steps shrink quickly.
    pub(super) fn find_modes(&mut self, mut open: Vec<usize>) -> Result<()> {
        let mut sizes = vec![f64::INFINITY; self.peaks.len()];
        for _ in 0..MOST_STEPS {
            if open.is_empty() {
                break;
            }
            let slopes = shifted(&self.slopes(&self.modes, &open)?, &self.modes, -1.0);
            let (mut step, before) = (vec![0.0; slopes.len()], sizes.clone());
            open.iter().for_each(|&block| sizes[block] = self.solve(block, &slopes, &mut step));
            let slow = chosen(&open, |block| sizes[block] > SETTLED.max(SLOW * before[block]));
            self.measure(&slow)?;
            slow.iter().for_each(|&block| sizes[block] = self.solve(block, &slopes, &mut step));
            self.shorten(&mut step, chosen(&open, |block| sizes[block] > FAR))?;
            self.modes = shifted(&self.modes, &step, 1.0);
            open.retain(|&block| {
                sizes[block] > SETTLED.max(ROUNDING * f64::from(sizes[block] >= before[block]))
            });
        }
        Ok(())
    }

    /// Halves the step in each of these blocks until it leads uphill.
    fn shorten(&self, step: &mut [f64], mut far: Vec<usize>) -> Result<()> {
        let before = self.scores(&self.modes, &far)?;
        for _ in 0..MOST_HALVINGS {
            let point = shifted(&self.modes, step, 1.0);
            let after = self.scores(&point, &far)?;
            far.retain(|&block| {
                let prior = self.log_prior(&point, block) - self.log_prior(&self.modes, block);
                (after[block] + prior).partial_cmp(&before[block]).is_none_or(|order| order.is_lt())
            });
            if far.is_empty() {
                break;
            }
            let effects = far.iter().flat_map(|&block| self.blocks.list[block].effects.clone());
            effects.for_each(|number| step[number] /= 2.0);
        }
        Ok(())
    }

    /// Finds the curvature of these blocks at their present effects.
    pub(super) fn measure(&mut self, blocks: &[usize]) -> Result<()> {
        let effects = |block: usize| self.blocks.list[block].effects.clone();
        let mut found = Vec::from_iter(blocks.iter().map(|&block| self.peaks[block].information.clone()));
        for column in 0..blocks.iter().map(|&block| effects(block).len()).max().unwrap_or(0) {
            let (wide, mut step) =
                (chosen(blocks, |block| column < effects(block).len()), vec![0.0; self.modes.len()]);
            for &block in &wide {
                let number = effects(block).start + column;
                let known = self.peaks[block].information[(column, column)] * self.spreads[number].powi(2);
                step[number] = FIRST_STEP / (1.0 + known.abs()).max(FLAT_TOP).sqrt();
            }
            let at = |sign: f64| self.slopes(&shifted(&self.modes, &step, sign), &wide);
            let (ahead, behind) = (at(1.0)?, at(-1.0)?);
            for (&block, found) in blocks.iter().zip(&mut found).filter(|(_, found)| column < found.ncols()) {
                let moved = effects(block).start + column;
                for (row, number) in effects(block).enumerate() {
                    let bend = (behind[number] - ahead[number]) / (2.0 * step[moved]);
                    found[(row, column)] = ratio(ratio(bend, self.spreads[number]), self.spreads[moved]);
                }
            }
        }
        for (&block, found) in blocks.iter().zip(found) {
            let information =
                DMatrix::from_fn(found.nrows(), found.ncols(), |a, b| found[(a, b)].midpoint(found[(b, a)]));
            self.peaks[block] = Peak::new(information, &self.spreads[effects(block)]);
        }
        Ok(())
    }

    /// Writes one block's part of A⁻¹ `slopes` into `step`, and returns its squared length in standard deviations. Where
    /// the surface curves upwards, the step still leads uphill.
    pub(super) fn solve(&self, block: usize, slopes: &[f64], step: &mut [f64]) -> f64 {
        let (effects, peak, mut size) = (self.blocks.list[block].effects.clone(), &self.peaks[block], 0.0);
        let (slopes, step) =
            (DVectorView::from_slice(&slopes[effects.clone()], effects.len()), &mut step[effects]);
        step.fill(0.0);
        for (axis, curvature) in peak.axes.column_iter().zip(&peak.curvatures) {
            let slope = axis.dot(&slopes);
            let length = slope / curvature.abs().max(LEAST_CURVATURE);
            step.iter_mut().zip(&axis).for_each(|(step, load)| *step += length * load);
            size += length * slope;
        }
        size
    }

    /// ∂ℓ/∂z at a point. It is zero outside these blocks.
    fn slopes(&self, point: &[f64], blocks: &[usize]) -> Result<Vec<f64>> {
        let gradient = self.blocks.with_data(blocks, |data, _| self.conditional_gradient(point, data))?;
        let slopes = self.slopes_in_z(&gradient);
        match slopes.iter().all(|slope| (slope * slope).is_finite()) {
            true => Ok(slopes),
            false => Err(Error::parameter("random()", "has effects that are too large for the data")),
        }
    }

    /// ℓ in each block at a point. It is zero outside these blocks.
    pub(super) fn scores(&self, point: &[f64], blocks: &[usize]) -> Result<Vec<f64>> {
        let mut totals = vec![0.0; self.peaks.len()];
        if !blocks.is_empty() {
            self.blocks.with_data(blocks, |data, homes| {
                let scores = self.model_at(point).score_sequences(data)?;
                homes.iter().zip(scores).for_each(|(&block, score)| totals[block] += score);
                Ok(())
            })?;
        }
        Ok(totals)
    }
}

fn chosen(blocks: &[usize], is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
    blocks.iter().copied().filter(|&block| is_wanted(block)).collect()
}
