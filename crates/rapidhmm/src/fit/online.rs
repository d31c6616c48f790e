//! Online EM: one step for each batch, on a running average of the statistics (Cappé and Moulines, 2009).

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::dataset::has_labels;
use super::init::rows;
use super::init::template::loosen_ends;
use super::{Dataset, FitOptions, needs_a_guess};
use crate::emission::Resolution;
use crate::error::require;
use crate::fit::sample::Sample;
use crate::{Emission, Model, Result, Start, Statistics};

/// Every outcome keeps a probability worth this many frames, since the next batch may need it.
const KEPT_OPEN: f64 = 0.01;
/// The most rows of an earlier fit's data that are read to stand for them all.
const REMEMBERED_ROWS: usize = 1 << 17;

/// What [`Model::partial_fit`] remembers of the batches so far. Its size does not grow with them.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Online {
    /// A batch that is a share s of all frames so far gets the weight s^`decay`, from above 0.5 to 1. At 1 all
    /// frames count alike; below it, the statistics from early, poor parameters fade sooner.
    pub decay: f64,
    /// The least weight that a batch gets. Above 0, the fit follows a process that drifts.
    pub least_weight: f64,
    memory: Option<Memory>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Memory {
    frames: f64,
    /// Scaled to stand for that many frames, so that priors fade as they should.
    statistics: Statistics,
    /// For each emission, the finest step that each of its columns has shown.
    #[serde(default)]
    steps: Vec<Vec<Option<f64>>>,
    centre: Vec<f64>,
    /// Of the parameters that the statistics are taken about.
    fingerprint: u32,
    /// Set in a memory from before estimates were kept above zero, whose start may hold estimated zeros.
    #[serde(default)]
    reopen_start: bool,
    /// If the states have been renumbered since, the number that each has in the statistics.
    #[serde(default)]
    order: Vec<usize>,
}

impl Default for Online {
    fn default() -> Self {
        Self { decay: 0.7, least_weight: 0.0, memory: None }
    }
}

impl Online {
    /// The memory of a model that was fitted to these data, so that later batches add to that fit.
    pub fn after(model: &Model, data: &dyn Dataset) -> Result<Self> {
        let (model, sample) = (model.calibrated(data)?, Sample::of(data, REMEMBERED_ROWS, &[])?);
        let mut reader = model.clone();
        if sample.is_cut() {
            loosen_ends(&mut reader)?;
        }
        let mut statistics = reader.expect(&sample.data)?;
        statistics.scale(data.weighted_frames() / sample.data.weighted_frames());
        let sequences =
            data.weights().map_or(data.sequences().count() as f64, |weights| weights.iter().sum());
        // A free start is its own counts, and more exact than a sample's. A stationary one says nothing of them.
        if model.start.logit().is_none() && (model.start.parameter().is_some() || sample.is_cut()) {
            statistics.start = model.start_probabilities()?.iter().map(|share| share * sequences).collect();
        }
        if let Some(endprob) = model.end.parameter() {
            let visits = model.occupancy(&statistics).into_iter().zip(endprob.values());
            statistics.end = visits.map(|(visits, stop)| visits * stop).collect();
        }
        Ok(Self { memory: Some(Memory::of(&model, data.weighted_frames(), statistics)), ..Self::default() })
    }

    /// Keeps the memory good for a model that was `before` until it was [permuted](Model::permute) by `order`.
    pub fn permute(&mut self, before: &Model, order: &[usize]) -> Result<()> {
        let mut after = before.clone();
        after.permute(order)?;
        if let Some(memory) = self.memory.as_mut().filter(|memory| memory.fingerprint == fingerprint(before))
        {
            memory.order =
                order.iter().map(|&state| memory.order.get(state).copied().unwrap_or(state)).collect();
            memory.fingerprint = fingerprint(&after);
        }
        Ok(())
    }

    /// The number of frames seen, each by the weight of its sequence.
    pub fn frames(&self) -> u64 {
        self.memory.as_ref().map_or(0, |memory| memory.frames as u64)
    }
}

impl Model {
    /// Takes one batch of sequences into the fit, and returns its log-likelihood before the update.
    ///
    /// If parameters are not given, the first batch gets a whole [fit](Self::fit) with these `options`. Given
    /// ones are a start and carry no weight, so to go on from a fit, use [`Online::after`]. A change
    /// to the parameters between batches clears the memory. On an error, the model and `online` are as they were.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, FitOptions, Model, emission::Poisson, fit::Online};
    ///
    /// let mut model = Model::from_emissions(vec![Emission::new(Poisson, 2, 1)?])?;
    /// let mut online = Online::default();
    /// for batch in [[1_u8, 0, 2, 30, 28, 32, 1, 1], [29, 31, 30, 1, 2, 0, 1, 30]] {
    ///     model.partial_fit(&Data::column(&batch)?, &mut online, &FitOptions::default())?;
    /// }
    /// assert!((model.emissions[0].parameters()["rate"][1] - 30.0).abs() < 0.1 && online.frames() == 16);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn partial_fit(
        &mut self,
        data: &dyn Dataset,
        online: &mut Online,
        options: &FitOptions,
    ) -> Result<f64> {
        require!(
            !self.has_random_effects(),
            "partial_fit cannot take random(), whose standard deviations need all levels at once; use fit"
        );
        let Online { decay, least_weight, .. } = *online;
        require!(decay > 0.5 && decay <= 1.0, "decay must be above 0.5 and at most 1, not {decay}");
        require!((0.0..=1.0).contains(&least_weight), "least_weight must be from 0 to 1, not {least_weight}");
        let memory = online.memory.as_ref().filter(|memory| memory.fingerprint == fingerprint(self));
        // Only a family knows how its statistics are laid out, so the step is taken in their numbering of the states.
        let order = memory.map(|memory| memory.order.clone()).filter(|order| !order.is_sorted());
        let mut original = Cow::Borrowed(&*self);
        if let Some(order) = &order {
            require!(
                !has_labels(data)?,
                "labelled data cannot be added to a fit whose states were renumbered afterwards; renumber them \
                 after the last batch"
            );
            let mut inverse = vec![0; order.len()];
            order.iter().enumerate().for_each(|(now, &then)| inverse[then.min(order.len() - 1)] = now);
            original.to_mut().permute(&inverse)?;
        }
        let mut model = match memory {
            Some(memory) => memory.recall(&original, data)?,
            None => self.first_model(data, options)?,
        };
        model.reopen(data, super::bounds::PRICE);

        let (mut statistics, batch) = (data.expect(&model)?, data.weighted_frames());
        require!(batch > 0.0, "all weights are 0, so there is nothing to fit");
        let (log_likelihood, frames) =
            (statistics.log_likelihood, batch + memory.map_or(0.0, |old| old.frames));
        if let Some(memory) = memory {
            let weight = (batch / frames).powf(decay).max(least_weight);
            let mut old = memory.statistics.clone();
            old.scale((1.0 - weight) * frames / memory.frames);
            statistics.scale(weight * frames / batch);
            statistics.merge(&old);
            model.check_statistics(&statistics)?;
        }
        model.take_m_step(&mut statistics)?;
        let share = KEPT_OPEN / frames.max(data.frames() as f64);
        model.mark_bounds(&original, |_| share);
        model.open(&original, |_| share);
        open_start(&mut model, statistics.start.iter().sum(), |probability| probability > 0.0);

        order.iter().try_for_each(|order| model.permute(order))?;
        online.memory =
            Some(Memory { order: order.unwrap_or_default(), ..Memory::of(&model, frames, statistics) });
        self.take_on(model);
        Ok(log_likelihood)
    }

    /// The model that the first batch is read with.
    fn first_model(&self, data: &dyn Dataset, options: &FitOptions) -> Result<Self> {
        let mut model = self.clone();
        if self.parameters().any(needs_a_guess) {
            model.fit(data, options)?;
        }
        model.calibrated(data)
    }
}

impl Memory {
    fn of(model: &Model, frames: f64, statistics: Statistics) -> Self {
        let steps =
            |emission: &Emission| emission.parameters().resolutions().iter().map(Resolution::step).collect();
        let steps = model.emissions.iter().map(steps).collect();
        let centre = model.centre();
        Self {
            frames,
            statistics,
            steps,
            centre,
            fingerprint: fingerprint(model),
            reopen_start: false,
            order: Vec::new(),
        }
    }

    /// The model, calibrated as for the first batch, with the finest resolution that any batch has shown.
    fn recall(&self, model: &Model, data: &dyn Dataset) -> Result<Model> {
        let (inputs, mut model) = (rows::inputs(model, &model.calibration_sample(data)?.data), model.clone());
        for (index, (emission, inputs)) in model.parts.emissions.iter_mut().zip(&inputs).enumerate() {
            emission.measure_resolutions(inputs, self.steps.get(index).map_or(&[], Vec::as_slice));
        }
        model.set_centre(&self.centre);
        if self.reopen_start {
            open_start(&mut model, self.statistics.start.iter().sum(), |_| true);
        }
        Ok(model)
    }
}

/// A few sequences put all of the start on one state, and EM would be slow to take it off again.
fn open_start(model: &mut Model, sequences: f64, is_possible: fn(f64) -> bool) {
    let Start::Free(startprob) = &mut model.parts.start else { return };
    let is_free = |&state: &usize| is_possible(startprob.values()[state]) && !startprob.is_held(state);
    let (free, mut counts) =
        (Vec::from_iter((0..startprob.values().len()).filter(is_free)), startprob.values().to_vec());
    counts.iter_mut().for_each(|count| *count *= sequences);
    free.iter().for_each(|&state| counts[state] += 1.0 / free.len() as f64);
    startprob.set_in_proportion(&counts);
}

/// A hash of all values that is the same in every release, and small enough for any JSON reader.
fn fingerprint(model: &Model) -> u32 {
    let mix =
        |hash: u64, value: &f64| (hash.rotate_left(29) ^ value.to_bits()).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (model.parameters().flat_map(|parameter| parameter.values()).fold(1, mix) >> 32) as u32
}
