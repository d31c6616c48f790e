//! The quantiles of a forecast.

use rand::{RngExt, SeedableRng};

use super::Forecast;
use crate::analysis::walk::{Choices, pick, running_sums};
use crate::emission::{in_every_lane, sample_each};
use crate::error::require;
use crate::simd::{LANES, Row};
use crate::{Result, Rng, runtime};

/// How many paths stand for the future of an autoregression, unless they would take more than `PATH_VALUES`.
const PATHS: usize = 100_000;
const PATH_VALUES: usize = 1 << 22;
/// How many bundles of sixteen paths one thread takes at a time.
const TASK_BUNDLES: usize = 256;

impl Forecast {
    /// The least value that each observed column stays at or below with probability `level`: steps × columns.
    ///
    /// It is exact, but for an autoregression from its second step on. That has a term for every state path,
    /// so its quantiles come from 100,000 simulated paths (fewer for more than 40 inputs), always the same ones.
    pub fn quantile(&self, level: f64) -> Result<Vec<f64>> {
        self.quantiles(&[level])
    }

    /// The [`quantile`](Self::quantile) at several levels: levels × steps × columns.
    pub fn quantiles(&self, levels: &[f64]) -> Result<Vec<f64>> {
        let model = self.predicted.model();
        let looks_back = |emission: usize| model.emissions[emission].family().lags() > 0;
        let exact_steps = |emission: usize| if looks_back(emission) { 1 } else { self.predicted.len() };
        let mut out = self.predicted.quantiles(levels, exact_steps)?;
        for emission in (0..model.emissions.len()).filter(|&emission| looks_back(emission)) {
            self.simulate(emission, levels, &mut out)?;
        }
        Ok(out)
    }

    /// Writes the quantiles of one emission's columns from the second step on.
    fn simulate(&self, emission: usize, levels: &[f64], out: &mut [f64]) -> Result<()> {
        let (model, density) = (self.predicted.model(), &*self.predicted.prepared.densities()[emission]);
        let (first, inputs) = (running_sums(&self.first), self.inputs[emission].in_every_lane());
        // Each has sixteen paths, one a lane: their phases and their inputs.
        let count = PATHS.min(PATH_VALUES / inputs.values.len()).div_ceil(LANES);
        let mut bundles = vec![([0; LANES], inputs); count];
        for (step, row) in self.steps().enumerate() {
            let choices = Choices::new(&self.phases.moves, &self.phases.weights(model, row)?);
            let row = in_every_lane(row);
            runtime::for_each(bundles.chunks_mut(TASK_BUNDLES), |task, bundles| {
                let rng = &mut Rng::seed_from_u64((step * count + task) as u64);
                for (phases, inputs) in bundles {
                    for phase in &mut *phases {
                        *phase = match step {
                            0 => pick(&first, |&sum| sum, rng.random())?,
                            _ => choices.after(*phase, rng.random())?,
                        };
                    }
                    let states = &Row(phases.map(|phase| f64::from(self.phases.states[phase] as u32)));
                    inputs.advance(&row);
                    let (observed, regressors) = inputs.split();
                    sample_each(density, states, regressors, rng, observed);
                    let is_bounded = Row::flatten(observed).iter().all(|value| value.is_finite());
                    require!(is_bounded, "the forecast has grown without bound by step {}", step + 1);
                }
                Ok(())
            })?;
            let columns = self
                .predicted
                .columns
                .iter()
                .enumerate()
                .filter(|(_, one)| step > 0 && one.emission == emission);
            for (place, observed) in columns {
                let mut draws: Vec<_> =
                    bundles.iter().map(|(_, inputs)| inputs.values[observed.column]).collect();
                let draws = Row::flatten_mut(&mut draws);
                for (out, level) in out.chunks_mut(self.mean.len()).zip(levels) {
                    let rank = ((level * draws.len() as f64) as usize).min(draws.len() - 1);
                    out[step * self.predicted.columns.len() + place] =
                        *draws.select_nth_unstable_by(rank, f64::total_cmp).1;
                }
            }
        }
        Ok(())
    }
}
