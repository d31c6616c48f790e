//! Better modes than those that Newton's method has found.
//!
//! An effect on the emissions can shift a level's rows onto the wrong states, and that is a mode too. So each such effect
//! is scanned across its whole range, alone and together with the others, and Newton's method sets out again from the
//! best peak of those scans. Each pass over the data serves all blocks.

use super::Laplace;
use crate::Result;

/// A scan takes z in this many steps to either side of zero, and goes this far.
const STEPS: i32 = 24;
const REACH: f64 = 4.0;
/// The least gain in a block's log-likelihood for which it changes modes.
const LEAST_GAIN: f64 = 0.01;

impl Laplace<'_> {
    /// The approximation with some blocks at better modes, if any has one.
    pub fn at_better_modes(&self) -> Result<Option<Self>> {
        let (starts, blocks) = self.other_peaks()?;
        if blocks.is_empty() {
            return Ok(None);
        }
        let mut trial = Self { modes: starts, ..self.clone() };
        trial.measure(&blocks)?;
        trial.find_modes(blocks.clone())?;
        trial.measure(&blocks)?;
        let (before, after, mut has_gained) = (self.score_blocks()?, trial.score_blocks()?, false);
        for block in blocks {
            if after[block] > before[block] + LEAST_GAIN {
                has_gained = true;
            } else {
                let effects = self.blocks.list[block].effects.clone();
                trial.modes[effects.clone()].copy_from_slice(&self.modes[effects]);
                trial.peaks[block].clone_from(&self.peaks[block]);
            }
        }
        has_gained.then(|| trial.settled()).transpose()
    }

    /// The modes, with each block's replaced by the highest other peak of its scans; and the blocks that have one.
    fn other_peaks(&self) -> Result<(Vec<f64>, Vec<usize>)> {
        let is_emitted =
            Vec::from_iter(self.model.owned_parameters().map(|(owner, _)| owner.emission().is_some()));
        let is_scanned = |&number: &usize| {
            is_emitted[self.blocks.effects[number].slot.parameter]
                && self.spreads[number] > 0.0
                && self.model.states() > 1
        };
        let scanned = Vec::from_iter(
            self.blocks.list.iter().map(|block| Vec::from_iter(block.effects.clone().filter(is_scanned))),
        );
        let most = scanned.iter().map(Vec::len).max().unwrap_or(0);
        let (mut starts, mut heights) = (self.modes.clone(), vec![f64::NEG_INFINITY; scanned.len()]);
        let spacing = REACH / f64::from(STEPS);

        for scan in 0..most + usize::from(most > 1) {
            let moved = |block: usize| match &scanned[block][..] {
                all if scan == most && all.len() > 1 => all,
                all => all.get(scan..=scan).unwrap_or_default(),
            };
            let blocks = Vec::from_iter((0..scanned.len()).filter(|&block| !moved(block).is_empty()));
            // Each block's heights at the two points before.
            let mut earlier = vec![[f64::NEG_INFINITY; 2]; scanned.len()];
            for step in -STEPS..=STEPS {
                let (z, mut point) = (spacing * f64::from(step), self.modes.clone());
                blocks.iter().flat_map(|&block| moved(block)).for_each(|&number| point[number] = z);
                let scores = self.scores(&point, &blocks)?;
                for &block in &blocks {
                    let ([first, middle], last) =
                        (earlier[block], scores[block] + self.log_prior(&point, block));
                    let is_elsewhere =
                        moved(block).iter().any(|&number| (z - spacing - self.modes[number]).abs() > spacing);
                    if is_elsewhere && middle > first.max(last).max(heights[block]) {
                        let effects = self.blocks.list[block].effects.clone();
                        starts[effects.clone()].copy_from_slice(&self.modes[effects]);
                        moved(block).iter().for_each(|&number| starts[number] = z - spacing);
                        heights[block] = middle;
                    }
                    earlier[block] = [middle, last];
                }
            }
        }
        Ok((starts, (0..heights.len()).filter(|&block| heights[block].is_finite()).collect()))
    }
}
