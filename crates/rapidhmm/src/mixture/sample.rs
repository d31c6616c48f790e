//! Sequences drawn from a mixture.

use rand::{RngExt, SeedableRng};

use super::Mixture;
use crate::analysis::{Sample, Sampler};
use crate::draw::pick;
use crate::error::require;
use crate::{Data, Result, Rng, StateIndex};

/// Draws a cluster, and then one sequence from it, a piece at a time. Its methods are those of a [`Sampler`], with the
/// mixture's states and the covariates of its [layout](Mixture::layout).
pub struct MixtureSampler<'a> {
    mixture: &'a Mixture,
    seed: u64,
    /// The cluster and its sampler, once the first row's covariates have been seen.
    chosen: Option<(usize, Sampler)>,
}

impl Mixture {
    /// A sampler at the beginning of a sequence.
    pub fn sampler(&self, seed: u64) -> Result<MixtureSampler<'_>> {
        self.models()
            .iter()
            .flat_map(|model| &model.emissions)
            .try_for_each(|one| one.require_distribution())?;
        Ok(MixtureSampler { mixture: self, seed, chosen: None })
    }
}

impl MixtureSampler<'_> {
    /// Begins a new sequence, whose first row has this state.
    pub fn starting_in(self, state: usize) -> Result<Self> {
        let (mixture, states) = (self.mixture, self.mixture.states());
        require!(state < states, "the first state must be from 0 to {}, not {state}", states - 1);
        let cluster = mixture.cluster_of(state);
        let own = state - mixture.first_state(cluster);
        Ok(Self {
            chosen: Some((cluster, mixture.models()[cluster].sampler(self.seed)?.starting_in(own)?)),
            ..self
        })
    }

    /// Draws the next rows.
    pub fn draw(&mut self, rows: usize, covariates: Option<&Data>) -> Result<Sample> {
        let mut sample = Sample::zeros(rows, self.mixture.layout().observed_width())?;
        self.draw_into(covariates, &mut sample.states, &mut sample.values)?;
        Ok(sample)
    }

    /// As [`draw`](Self::draw), into the caller's tables.
    pub fn draw_into<T: StateIndex>(
        &mut self,
        covariates: Option<&Data>,
        states: &mut [T],
        values: &mut [f64],
    ) -> Result<()> {
        let (mixture, seed) = (self.mixture, self.seed);
        mixture.check_index::<T>()?;
        let (cluster, sampler) = match &mut self.chosen {
            Some(chosen) => chosen,
            chosen => {
                let given = mixture.covariates_of(0, covariates, true)?;
                let weights = mixture.weights_at(&Vec::from_iter(given.iter().flat_map(|own| own.row(0))))?;
                // The sampler begins with the same seed, and the cluster must not settle its first draws.
                let cluster = pick(weights.iter().copied(), Rng::seed_from_u64(!seed).random());
                chosen.insert((cluster, mixture.models()[cluster].sampler(seed)?))
            }
        };
        let with_start =
            covariates.is_some_and(|all| all.width() > mixture.layout().covariate_columns().len());
        sampler.draw_into(
            mixture.covariates_of(*cluster + 1, covariates, with_start)?.as_ref(),
            states,
            values,
        )?;
        let first = mixture.first_state(*cluster);
        states.iter_mut().for_each(|state| *state = T::from_state((first + state.state()) as u32));
        Ok(())
    }
}
