//! What a mixture says of each row from the rows up to it: filtered probabilities, predictions and residuals.

use super::prediction::{MixedPrediction, Part};
use crate::analysis::Prediction;
use crate::emission::Tails;
use crate::simd::{LANES, Row, Vector, ln_in_place, map_in_place};
use crate::{Block, Data, Error, Mixture, Model, Result, Role, memory, vectorized};

/// The clusters' probabilities along the rows of each sequence.
struct History<'a> {
    /// The data as each cluster reads them, with nothing observed from any row on that it cannot produce.
    views: Vec<Data<'a>>,
    /// Each cluster's prediction of each row.
    parts: Vec<(usize, Part)>,
    /// The clusters' probabilities given the earlier rows, and given the row itself too: rows × clusters.
    before: Vec<f64>,
    after: Vec<f64>,
    /// ln p(xₜ | x₁..xₜ₋₁) of each row.
    log_density: Vec<f64>,
}

/// The log-probability that a sequence goes on after a row, given the probability of each state there.
fn going_on(model: &Model, shares: &[f64]) -> f64 {
    let stopping =
        |stops: &crate::Parameter| stops.values().iter().zip(shares).map(|(a, b)| a * b).sum::<f64>();
    (-model.end.parameter().map_or(0.0, stopping).min(1.0)).ln_1p()
}

/// Adds the `terms` to some log-weights, and shifts those so that the largest is zero. Writes them over the terms, and
/// returns the shift.
#[inline]
fn add_and_shift(logs: &mut [f64], terms: &mut [f64]) -> f64 {
    let peak = logs.iter().zip(&*terms).map(|(log, term)| log + term).fold(f64::NEG_INFINITY, f64::max);
    for (log, term) in logs.iter_mut().zip(terms) {
        *log += *term - peak;
        *term = *log;
    }
    peak
}

/// Turns rows of such log-weights into probabilities, and returns the total weight of each row.
fn into_probabilities(table: &mut [f64], width: usize) -> Vec<f64> {
    vectorized!(s => map_in_place(s, table, #[inline(always)] |logs| logs.exp()));
    let normalize = |row: &mut [f64]| {
        let sum: f64 = row.iter().sum();
        row.iter_mut().for_each(|weight| *weight /= sum);
        sum
    };
    table.chunks_mut(width).map(normalize).collect()
}

impl Mixture {
    /// Writes p(state at t | data up to t), rows × [`states`](Self::states). Returns the log-likelihood of sequences
    /// that have not ended.
    pub fn filter_into(&self, data: &Data, filtered: &mut [f64]) -> Result<f64> {
        self.clear(data, filtered)?;
        let History { views, after, log_density, .. } = self.history(data)?;
        for (cluster, (model, view)) in self.models().iter().zip(&views).enumerate() {
            let shares = after[cluster..].iter().step_by(self.clusters()).copied().enumerate();
            self.spread(cluster, &model.filter(view)?, shares, filtered);
        }
        let each = data.sequences().iter().map(|rows| log_density[rows].iter().sum::<f64>());
        Ok(each.enumerate().map(|(sequence, score)| data.weight(sequence) * score).sum())
    }

    /// Predicts every row from those before it in its sequence.
    pub fn one_step(&self, data: &Data) -> Result<MixedPrediction> {
        let History { parts, before, log_density, .. } = self.history(data)?;
        MixedPrediction::new(self, parts, before, log_density)
    }

    /// Looks `steps` rows past the end of the last sequence. `future` has a row for each step, in the
    /// [`covariate_columns`](Model::covariate_columns) of the [`layout`](Self::layout).
    pub fn forecast(&self, data: &Data, steps: usize, future: Option<&Data>) -> Result<MixedPrediction> {
        self.layout().check_covariates(future, steps)?;
        self.check_room_to_forecast(1, steps)?;
        let last = data.excerpt(vec![data.sequences().last()])?;
        let mut logs = Vec::from_iter(self.priors(&last)?.iter().map(|prior| prior.ln()));
        let (mut parts, mut stays) = (Vec::new(), Vec::new());
        for (cluster, log) in logs.iter_mut().enumerate() {
            let future = self.covariates_of(cluster + 1, future, false)?;
            let outcome = self.in_cluster(cluster, &last, |model, own| {
                let forecast = model.forecast(own, steps, future.as_ref())?;
                if model.end_weights().is_none() {
                    stays.push(vec![0.0; steps]);
                    parts.push((cluster, Part::Forecast(forecast)));
                    return model.score_sequences(own).map(|scores| scores[0]);
                }
                // The sequence has not ended, so its last state may be any.
                let (mut stream, states) = (model.stream(0)?, model.states());
                let shares = stream.update(own)?.split_off((own.frames() - 1) * states);
                let origins = [&shares[..]]
                    .into_iter()
                    .chain(Prediction::state_probabilities(&forecast).chunks(states));
                stays.push(Vec::from_iter(origins.map(|shares| going_on(model, shares))));
                parts.push((cluster, Part::Forecast(forecast)));
                Ok(stream.log_likelihood())
            });
            *log += if let Err(Error::Impossible { .. }) = outcome { f64::NEG_INFINITY } else { outcome? };
        }
        let impossible = || Error::Impossible {
            sequence: data.sequences().count() - 1,
            row: data.sequences().last().end - 1,
        };
        if parts.is_empty() {
            return Err(impossible());
        }
        let mut weights = vec![0.0; steps * self.clusters()];
        for (step, weights) in weights.chunks_mut(self.clusters()).enumerate() {
            parts.iter().zip(&stays).for_each(|((cluster, _), stays)| weights[*cluster] = stays[step]);
            if !add_and_shift(&mut logs, weights).is_finite() {
                return Err(impossible());
            }
        }
        into_probabilities(&mut weights, self.clusters());
        MixedPrediction::new(self, parts, weights, Vec::new())
    }

    /// As [`forecast`](Self::forecast), past the end of each sequence. All have the same `future`.
    pub fn forecast_each(
        &self,
        data: &Data,
        steps: usize,
        future: Option<&Data>,
    ) -> Result<Vec<MixedPrediction>> {
        self.check_room_to_forecast(data.sequences().count(), steps)?;
        let forecast = |(sequence, rows)| {
            self.forecast(&data.excerpt(vec![rows])?, steps, future).map_err(|error| match error {
                Error::Impossible { row, .. } => Error::Impossible { sequence, row },
                other => other,
            })
        };
        data.sequences().iter().enumerate().map(forecast).collect()
    }

    fn check_room_to_forecast(&self, count: usize, steps: usize) -> Result<()> {
        let width = 2 * self.states() + 3 * self.clusters() * self.layout().columns().len();
        let values = steps.saturating_mul(count).saturating_mul(width);
        memory::check_room::<f64>(values, format_args!("{count} forecast(s) of {steps} steps"))
    }

    /// As [`Model::residuals_into`], under the mixture's prediction of each row. A row that rules a cluster out, by
    /// having probability zero in it, has no residuals.
    pub fn residuals_into(&self, data: &Data, seed: u64, out: &mut [f64]) -> Result<()> {
        let (width, clusters) = (self.layout().observed_width(), self.clusters());
        let History { views, before, .. } = self.history(data)?;
        let zeros = Tails { below: Row::default(), above: Row::default() };
        let mut mixed = vec![zeros; out.len().div_ceil(LANES)];
        for (cluster, (model, view)) in self.models().iter().zip(&views).enumerate() {
            // A value's place within its own probability depends on the row alone, so it is the same in every cluster.
            model.residuals_into(view, seed, out)?;
            vectorized!(s => for (first, (sum, own)) in (0..).step_by(LANES).zip(mixed.iter_mut().zip(out.chunks(LANES))) {
                let place = |lane: usize| lane.min(own.len() - 1);
                let weight = Row(std::array::from_fn(|lane| before[(first + place(lane)) / width * clusters + cluster])).load(s);
                let own = weight.gt(0.0).select(Row(std::array::from_fn(|lane| own[place(lane)])).load(s), 0.0);
                let (tails, weight) = (own.normal_tails(), own.is_nan().select(f64::NAN, weight));
                sum.below = tails.below.mul_add(weight, sum.below.load(s)).row();
                sum.above = tails.above.mul_add(weight, sum.above.load(s)).row();
            });
        }
        vectorized!(s => for (out, sum) in out.chunks_mut(LANES).zip(&mixed) {
            let Tails { below, above }: Tails<Vector<_>> = sum.load(s);
            let size = below.min(above).max(f64::MIN_POSITIVE).normal_reach();
            let residuals = below.is_nan().select(f64::NAN, below.lt(above).select(-size, size)).row();
            out.copy_from_slice(&residuals[..out.len()]);
        });
        Ok(())
    }

    fn history<'a>(&self, data: &'a Data) -> Result<History<'a>> {
        let (rows, clusters) = (data.rows(), self.clusters());
        let table =
            |width: usize| memory::zeros(rows * width, format_args!("{rows} rows of {clusters} clusters"));
        // Until they are weighed below, these hold each cluster's log-probability of going on to a row, and of the row.
        let (mut before, mut after, mut log_density) = (table(clusters)?, table(clusters)?, table(1)?);
        let (mut views, mut parts) = (Vec::new(), Vec::new());
        for (cluster, model) in self.models().iter().enumerate() {
            let (view, dead_ends) = self.survivable(cluster, data)?;
            let prediction = model.one_step(&view)?;
            for (table, logs) in
                [(&mut before, &prediction.log_arrival[..]), (&mut after, prediction.log_density())]
            {
                table[cluster..].iter_mut().step_by(clusters).zip(logs).for_each(|(cell, log)| *cell = *log);
            }
            dead_ends.iter().for_each(|row| after[row * clusters + cluster] = f64::NEG_INFINITY);
            views.push(view);
            parts.push((cluster, Part::OneStep(prediction)));
        }
        let mut logs = self.priors(data)?;
        logs.iter_mut().for_each(|prior| *prior = prior.ln());
        for (sequence, (rows, logs)) in data.sequences().iter().zip(logs.chunks_mut(clusters)).enumerate() {
            for row in rows {
                for table in [&mut before, &mut after] {
                    log_density[row] = add_and_shift(logs, &mut table[row * clusters..][..clusters]);
                    if !log_density[row].is_finite() {
                        return Err(Error::Impossible { sequence, row });
                    }
                }
            }
        }
        let (mut growth, sums) =
            (into_probabilities(&mut after, clusters), into_probabilities(&mut before, clusters));
        growth.iter_mut().zip(sums).for_each(|(after, before)| *after /= before);
        ln_in_place(&mut growth);
        log_density.iter_mut().zip(growth).for_each(|(shift, growth)| *shift += growth);
        Ok(History { views, parts, before, after, log_density })
    }

    /// A cluster's view of the data, and the first row that it cannot produce in each sequence that has one. From those
    /// rows on the view observes nothing, so that the cluster can still be asked what it had expected there.
    fn survivable<'a>(&self, cluster: usize, data: &'a Data) -> Result<(Data<'a>, Vec<usize>)> {
        let (model, view) = (&self.models()[cluster], self.view(cluster, data)?);
        let mut hidden = Vec::new();
        for (rows, score) in
            data.sequences().iter().zip(self.in_cluster(cluster, data, Model::score_sequences)?)
        {
            if !score.is_finite() {
                match model.last_filtered(&view.excerpt(vec![rows.clone()])?) {
                    Err(Error::Impossible { row, .. }) => hidden.push(row..rows.end),
                    outcome => drop(outcome?),
                }
            }
        }
        if hidden.is_empty() {
            return Ok((view, Vec::new()));
        }
        let copied = |block: &Block, is_hidden: bool| {
            let mut values = Vec::from_iter((0..view.rows()).map(|row| block.get(row, 0)));
            hidden.iter().filter(|_| is_hidden).for_each(|rows| values[rows.clone()].fill(f64::NAN));
            Block::column(values)
        };
        let columns = model.columns().into_iter().enumerate().flat_map(|(place, column)| {
            view.columns(place..place + 1).map(move |block| (block, matches!(column.role, Role::Observed(_))))
        });
        let copy = Data::new(columns.map(|(block, is_observed)| copied(&block, is_observed)))?;
        let copy =
            view.labels().map(|labels| copied(labels, true)).into_iter().try_fold(copy, Data::with_labels)?;
        Ok((copy.in_sequences_of(data), hidden.iter().map(|rows| rows.start).collect()))
    }
}
