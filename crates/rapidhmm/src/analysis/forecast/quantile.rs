//! The quantiles of a forecast.

use std::f64::consts::PI;

use rand::SeedableRng;

use super::Forecast;
use crate::analysis::inputs::Inputs;
use crate::analysis::prepared::ObservedColumn;
use crate::analysis::residuals::mixture_tails;
use crate::analysis::sample::{pick, running_rows, running_sums};
use crate::emission::Tails;
use crate::error::require;
use crate::limits::MAX_VALUES;
use crate::{Result, Rng, Support, runtime};

/// How many paths stand for the future of an autoregression, unless they would take more than `PATH_VALUES`.
const PATHS: usize = 100_000;
const PATH_VALUES: usize = 1 << 22;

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
        let (mut out, mut inputs) = (vec![0.0; levels.len() * size], self.inputs.clone());
        let looks_back = |emission: usize| model.emissions[emission].family().lags() > 0;
        for (step, (row, weights)) in
            self.steps().zip(self.state_probabilities.chunks(model.states())).enumerate()
        {
            runtime::poll()?;
            inputs.iter_mut().for_each(|inputs| inputs.advance(row));
            for (place, &ObservedColumn { emission, column, support }) in self.columns.iter().enumerate() {
                let (density, regressors) =
                    (&self.prepared.densities()[emission], inputs[emission].regressors());
                let tails = |value| mixture_tails(weights, |j| density.tails(j, column, regressors, value));
                for (out, &level) in
                    out.chunks_mut(size).zip(levels).filter(|_| step == 0 || !looks_back(emission))
                {
                    out[step * self.columns.len() + place] = invert(tails, level, support);
                }
            }
        }
        for emission in (0..model.emissions.len()).filter(|&emission| looks_back(emission)) {
            self.simulate(emission, levels, &mut out)?;
        }
        Ok(out)
    }

    /// Writes the quantiles of one emission's columns from the second step on.
    fn simulate(&self, emission: usize, levels: &[f64], out: &mut [f64]) -> Result<()> {
        let (model, density) = (self.prepared.model(), &self.prepared.densities()[emission]);
        let (moves, rng) = (model.transitions.moves(), &mut Rng::seed_from_u64(0));
        let first = running_sums(&self.state_probabilities[..model.states()]);
        let count = PATHS.min(PATH_VALUES / self.inputs[emission].values.len());
        let paths = (0..count).map(|_| Ok((pick(&first, rng)?, self.inputs[emission].clone())));
        let mut paths: Vec<(usize, Inputs)> = paths.collect::<Result<_>>()?;
        for (step, row) in self.steps().enumerate() {
            runtime::poll()?;
            let cumulative = running_rows(model, &model.transitions.at(&row[model.transition_columns()]));
            for (state, inputs) in &mut paths {
                if step > 0 {
                    let choice = pick(&cumulative[moves.out_of(*state)], rng)?;
                    *state = moves.targets(*state).nth(choice).unwrap_or_default();
                }
                inputs.advance(row);
                let (observed, regressors) = inputs.split();
                density.sample(*state, regressors, rng, observed);
                require!(
                    observed.iter().all(|value| value.is_finite()),
                    "the forecast has grown without bound by step {}",
                    step + 1
                );
            }
            let columns =
                self.columns.iter().enumerate().filter(|(_, one)| step > 0 && one.emission == emission);
            for (place, observed) in columns {
                let mut draws: Vec<f64> =
                    paths.iter().map(|(_, inputs)| inputs.values[observed.column]).collect();
                for (out, level) in out.chunks_mut(self.mean.len()).zip(levels) {
                    let rank = ((level * count as f64) as usize).min(count - 1);
                    out[step * self.columns.len() + place] =
                        *draws.select_nth_unstable_by(rank, f64::total_cmp).1;
                }
            }
        }
        Ok(())
    }
}

/// The least value x with P(X ≤ x) ≥ `level`. Halving the list of floats takes 64 steps on any scale.
fn invert(tails: impl Fn(f64) -> Tails, level: f64, support: Support) -> f64 {
    if tails(0.0).below.is_nan() {
        return f64::NAN;
    }
    let reached = |x: f64| {
        if level > 0.5 {
            tails(x).above <= 1.0 - level
        } else {
            tails(if support.is_discrete() { x + 1.0 } else { x.next_up() }).below >= level
        }
    };
    let (least, most) = if support == Support::Angle { (-PI, PI.next_down()) } else { support.range() };
    let rank = |x: f64| if x < 0.0 { -((-x).to_bits() as i64) } else { x.to_bits() as i64 };
    let value = |rank: i64| {
        let x = f64::from_bits(rank.unsigned_abs()).copysign(rank as f64);
        if support.is_discrete() { x.floor() } else { x }
    };
    let (mut low, mut high) = (rank(least), rank(most));
    while low < high {
        let middle = low.midpoint(high).min(high - 1);
        if reached(value(middle)) { high = middle } else { low = middle + 1 }
    }
    value(low)
}
