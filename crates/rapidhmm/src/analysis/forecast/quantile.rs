//! The quantiles of a forecast.

use std::f64::consts::PI;

use rand::{RngExt, SeedableRng};

use super::Forecast;
use crate::analysis::predictive::Predictive;
use crate::analysis::walk::{Choices, pick, running_sums};
use crate::emission::{in_every_lane, sample_each};
use crate::error::require;
use crate::limits::MAX_VALUES;
use crate::simd::{LANES, Row, Simd, Vector};
use crate::{Result, Rng, Support, memory, runtime, vectorized};

/// How many paths stand for the future of an autoregression, unless they would take more than `PATH_VALUES`.
const PATHS: usize = 100_000;
const PATH_VALUES: usize = 1 << 22;
/// How many bundles of sixteen paths one thread takes at a time.
const TASK_BUNDLES: usize = 256;

/// Halving the list of floats takes this many steps on any scale.
const HALVINGS: usize = 64;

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
        for &level in levels {
            require!(0.0 < level && level < 1.0, "a quantile's level is between 0 and 1, not {level}");
        }
        let (model, size) = (self.prepared.model(), self.mean.len());
        require!(levels.len() <= MAX_VALUES / size, "{} levels are too many for this forecast", levels.len());
        let mut out =
            memory::zeros(levels.len() * size, format_args!("{} levels of quantiles", levels.len()))?;
        let looks_back = |emission: usize| model.emissions[emission].family().lags() > 0;
        for (place, &observed) in self.columns.iter().enumerate() {
            let steps = if looks_back(observed.emission) { 1 } else { self.steps().len() };
            let found = self.answer(observed, steps, levels, HALVINGS, |predictive, levels| {
                vectorized!(s => invert(predictive, levels.load(s), observed.support).row())
            })?;
            for (out, found) in out.chunks_mut(size).zip(found.chunks(steps)) {
                out[place..]
                    .iter_mut()
                    .step_by(self.columns.len())
                    .zip(found)
                    .for_each(|(out, found)| *out = *found);
            }
        }
        for emission in (0..model.emissions.len()).filter(|&emission| looks_back(emission)) {
            self.simulate(emission, levels, &mut out)?;
        }
        Ok(out)
    }

    /// Writes the quantiles of one emission's columns from the second step on.
    fn simulate(&self, emission: usize, levels: &[f64], out: &mut [f64]) -> Result<()> {
        let (model, density) = (self.prepared.model(), &*self.prepared.densities()[emission]);
        let (first, inputs) = (
            running_sums(&self.state_probabilities[..model.states()]),
            self.inputs[emission].in_every_lane(),
        );
        // Each has sixteen paths, one a lane: their states and their inputs.
        let count = PATHS.min(PATH_VALUES / inputs.values.len()).div_ceil(LANES);
        let mut bundles = vec![(Row::default(), inputs); count];
        for (step, row) in self.steps().enumerate() {
            let choices = Choices::new(
                model.transitions.moves(),
                &model.transitions.at(&row[model.transition_columns()])?,
            );
            let row = in_every_lane(row);
            runtime::for_each(bundles.chunks_mut(TASK_BUNDLES), |task, bundles| {
                let rng = &mut Rng::seed_from_u64((step * count + task) as u64);
                for (states, inputs) in bundles {
                    for state in &mut states.0 {
                        let next = match step {
                            0 => pick(&first, |&sum| sum, rng.random())?,
                            _ => choices.after(*state as u32 as usize, rng.random())?,
                        };
                        *state = f64::from(next as u32);
                    }
                    inputs.advance(&row);
                    let (observed, regressors) = inputs.split();
                    sample_each(density, states, regressors, rng, observed);
                    let is_bounded = Row::flatten(observed).iter().all(|value| value.is_finite());
                    require!(is_bounded, "the forecast has grown without bound by step {}", step + 1);
                }
                Ok(())
            })?;
            let columns =
                self.columns.iter().enumerate().filter(|(_, one)| step > 0 && one.emission == emission);
            for (place, observed) in columns {
                let mut draws: Vec<_> =
                    bundles.iter().map(|(_, inputs)| inputs.values[observed.column]).collect();
                let draws = Row::flatten_mut(&mut draws);
                for (out, level) in out.chunks_mut(self.mean.len()).zip(levels) {
                    let rank = ((level * draws.len() as f64) as usize).min(draws.len() - 1);
                    out[step * self.columns.len() + place] =
                        *draws.select_nth_unstable_by(rank, f64::total_cmp).1;
                }
            }
        }
        Ok(())
    }
}

/// The least value x with P(X ≤ x) ≥ `level`.
#[inline(always)]
fn invert<S: Simd>(predictive: &Predictive, level: Vector<S>, support: Support) -> Vector<S> {
    let (s, is_high) = (level.simd(), level.gt(0.5));
    let (least, most) = if support == Support::Angle { (-PI, PI.next_down()) } else { support.range() };
    let rank = |x: f64| if x < 0.0 { -((-x).to_bits() as i64) } else { x.to_bits() as i64 };
    let value = |rank: i64| {
        let x = f64::from_bits(rank.unsigned_abs()).copysign(rank as f64);
        if support.is_discrete() { x.floor() } else { x }
    };
    let (mut low, mut high) = ([rank(least); LANES], [rank(most); LANES]);
    for _ in 0..HALVINGS {
        let middle: [i64; LANES] =
            std::array::from_fn(|lane| low[lane] + (high[lane].abs_diff(low[lane]) / 2) as i64);
        let values = Row(middle.map(value));
        let next = Row(values.map(|x| if support.is_discrete() { x + 1.0 } else { x.next_up() }));
        let tails = predictive.tails(is_high.select(values.load(s), next.load(s)));
        let reached = is_high & tails.above.le(-level + 1.0) | !is_high & tails.below.ge(level);
        for (lane, reached) in reached.select(1.0, 0.0).indices().into_iter().enumerate() {
            if reached == 1 {
                high[lane] = middle[lane]
            } else {
                low[lane] = high[lane].min(middle[lane] + 1)
            }
        }
    }
    predictive.tails(Vector::splat(s, 0.0)).below.is_nan().select(f64::NAN, Row(low.map(value)).load(s))
}
