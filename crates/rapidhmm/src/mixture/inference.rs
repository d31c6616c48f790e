//! What a mixture says about whole sequences, and its E-step.

use rand::{RngExt, SeedableRng};

use super::Mixture;
use crate::draw::pick;
use crate::error::require;
use crate::joint::Joint;
use crate::{Block, Data, Dataset, Error, Model, Result, Rng, Sequences, StateIndex, Statistics, memory};

/// A sequence that is less likely than this to be in a cluster adds only rounding error to its statistics, and is left
/// out of them. So once the clusters are apart, an E-step smooths each sequence only once.
const NEGLIGIBLE: f64 = 1e-16;

/// The place of the first of the largest values.
pub(super) fn likeliest(probabilities: &[f64]) -> usize {
    (0..probabilities.len()).rev().max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b])).unwrap_or(0)
}

impl Mixture {
    /// ln p(data), summed over the sequences by their weights; -∞ if one that counts is impossible.
    pub fn log_likelihood(&self, data: &Data) -> Result<f64> {
        self.in_membership(&self.cluster_scores(data)?, data, Model::log_likelihood)
    }

    /// The log-likelihood of each sequence, whatever its weight.
    pub fn score_sequences(&self, data: &Data) -> Result<Vec<f64>> {
        self.in_membership(&self.cluster_scores(data)?, data, Model::score_sequences)
    }

    /// p(cluster | the whole sequence), sequences × clusters.
    pub fn cluster_probabilities(&self, data: &Data) -> Result<Vec<f64>> {
        Ok(self.weigh(&self.cluster_scores(data)?, data)?.1)
    }

    /// The most probable cluster of each sequence.
    pub fn likeliest_clusters(&self, data: &Data) -> Result<Vec<usize>> {
        Ok(self.cluster_probabilities(data)?.chunks(self.clusters()).map(likeliest).collect())
    }

    /// Writes p(state at t | the whole sequence), rows × [`states`](Self::states). Returns the log-likelihood.
    pub fn posteriors_into(&self, data: &Data, posteriors: &mut [f64]) -> Result<f64> {
        let (log_likelihood, probabilities) = self.weigh(&self.cluster_scores(data)?, data)?;
        self.clear(data, posteriors)?;
        for cluster in 0..self.clusters() {
            let share = |sequence: usize| probabilities[sequence * self.clusters() + cluster];
            let Some(own) = data.only(|sequence| share(sequence) > 0.0)? else { continue };
            let table = self.in_cluster(cluster, &own, Model::posteriors)?;
            let shares = data.sequences().iter().enumerate();
            let shares = shares.flat_map(|(sequence, rows)| rows.map(move |row| (row, share(sequence))));
            self.spread(cluster, &table, shares, posteriors);
        }
        Ok(log_likelihood)
    }

    /// Writes each sequence's most probable path within its [likeliest cluster](Self::likeliest_clusters), and returns
    /// ln p(clusters, paths, data).
    pub fn viterbi_into<T: StateIndex>(&self, data: &Data, path: &mut [T]) -> Result<f64> {
        self.paths_into(data, &self.likeliest_clusters(data)?, path, Model::viterbi_into)
    }

    /// As [`viterbi_into`](Self::viterbi_into), with the likeliest state of that cluster at each row.
    pub fn likeliest_states_into<T: StateIndex>(&self, data: &Data, path: &mut [T]) -> Result<f64> {
        self.paths_into(data, &self.likeliest_clusters(data)?, path, Model::likeliest_states_into)
    }

    /// Fills `paths` with draws from p(cluster, path | data), one after the other.
    pub fn sample_paths_into<T: StateIndex>(&self, data: &Data, seed: u64, paths: &mut [T]) -> Result<()> {
        let (probabilities, mut rng) = (self.cluster_probabilities(data)?, Rng::seed_from_u64(seed));
        require!(paths.len().is_multiple_of(data.rows()), "the paths need {} states each", data.rows());
        for path in paths.chunks_mut(data.rows()) {
            let clusters =
                probabilities.chunks(self.clusters()).map(|own| pick(own.iter().copied(), rng.random()));
            let (clusters, seed) = (Vec::from_iter(clusters), rng.random());
            let sample =
                |model: &Model, data: &Data, path: &mut [T]| model.sample_paths_into(data, seed, path);
            self.paths_into(data, &clusters, path, |model, data, path| {
                sample(model, data, path).map(|()| 0.0)
            })?;
        }
        Ok(())
    }

    /// Writes the path that `trace` finds for each sequence in its one of the `clusters`. Returns the sum of the scores
    /// of `trace` and the log-probabilities of those clusters.
    fn paths_into<T: StateIndex>(
        &self,
        data: &Data,
        clusters: &[usize],
        path: &mut [T],
        trace: impl Fn(&Model, &Data, &mut [T]) -> Result<f64>,
    ) -> Result<f64> {
        self.check_index::<T>()?;
        let (mut score, mut chosen) = (0.0, vec![f64::NEG_INFINITY; clusters.len() * self.clusters()]);
        for cluster in 0..self.clusters() {
            let Some(own) = data.only(|sequence| clusters[sequence] == cluster)? else { continue };
            score += self.in_cluster(cluster, &own, |model, own| trace(model, own, path))?;
            let first = self.first_state(cluster);
            for row in own.sequences().iter().flatten() {
                path[row] = T::from_state((first + path[row].state()) as u32);
            }
        }
        chosen.chunks_mut(self.clusters()).zip(clusters).for_each(|(row, &cluster)| row[cluster] = 0.0);
        Ok(score + self.in_membership(&chosen, data, Model::log_likelihood)?)
    }

    pub(super) fn check_index<T: StateIndex>(&self) -> Result<()> {
        require!(
            self.states() - 1 <= T::MOST as usize,
            "{} states do not fit this integer type",
            self.states()
        );
        Ok(())
    }

    /// The E-step: the statistics of the membership, which hold the log-likelihood, and then those of each cluster.
    /// Those of two parts of the data [merge](Statistics::merge) one by one.
    ///
    /// Each cluster's own E-step weighs the sequences by their probabilities of being in it.
    pub fn expect(&self, data: &Data) -> Result<Vec<Statistics>> {
        let scores = self.cluster_scores(data)?;
        let mut probabilities = vec![0.0; scores.len()];
        let expect = |membership: &Model, rows: &Data| membership.expect_into(rows, &mut probabilities, None);
        let mut each = vec![self.in_membership(&scores, data, expect)?];
        for cluster in 0..self.clusters() {
            let share = |sequence: usize| probabilities[sequence * self.clusters() + cluster];
            let own =
                data.reweighted(|sequence| if share(sequence) > NEGLIGIBLE { share(sequence) } else { 0.0 })?;
            each.push(self.in_cluster(cluster, &own, Model::expect)?);
        }
        Ok(each)
    }

    /// Zeroes a table that must be rows × states.
    pub(crate) fn clear(&self, data: &Data, table: &mut [f64]) -> Result<()> {
        let (rows, states) = (data.rows(), self.states());
        require!(
            table.len() == rows * states,
            "the table needs {rows} × {states} values, not {}",
            table.len()
        );
        table.fill(0.0);
        Ok(())
    }

    /// Copies rows of a cluster's `table` to its states' columns of `out`, each times its share.
    pub(crate) fn spread(
        &self,
        cluster: usize,
        table: &[f64],
        shares: impl Iterator<Item = (usize, f64)>,
        out: &mut [f64],
    ) {
        let (all, own, first) = (self.states(), self.models()[cluster].states(), self.first_state(cluster));
        for (row, share) in shares.filter(|&(_, share)| share > 0.0) {
            let pairs = out[row * all + first..].iter_mut().zip(&table[row * own..][..own]);
            pairs.for_each(|(out, value)| *out = share * value);
        }
    }

    /// ln p(sequence | cluster), sequences × clusters.
    pub(crate) fn cluster_scores(&self, data: &Data) -> Result<Vec<f64>> {
        let (count, clusters) = (data.sequences().count(), self.clusters());
        let mut table =
            memory::zeros(count * clusters, format_args!("{count} sequences in {clusters} clusters"))?;
        for cluster in 0..clusters {
            let scores = self.in_cluster(cluster, data, Model::score_sequences)?;
            table[cluster..].iter_mut().step_by(clusters).zip(scores).for_each(|(cell, score)| *cell = score);
        }
        Ok(table)
    }

    /// The log-likelihood and the [`cluster_probabilities`](Self::cluster_probabilities), given the clusters' scores.
    pub(crate) fn weigh(&self, scores: &[f64], data: &Data) -> Result<(f64, Vec<f64>)> {
        let mut probabilities = vec![0.0; scores.len()];
        let smooth = |membership: &Model, rows: &Data| membership.posteriors_into(rows, &mut probabilities);
        let log_likelihood = self.in_membership(scores, data, smooth)?;
        let pairs = probabilities.iter_mut().zip(scores);
        pairs.filter(|(_, score)| score.is_infinite()).for_each(|(probability, _)| *probability = 0.0);
        Ok((log_likelihood, probabilities))
    }

    /// The probability of each cluster before any row is seen, sequences × clusters.
    pub(crate) fn priors(&self, data: &Data) -> Result<Vec<f64>> {
        Ok(self.weigh(&vec![0.0; data.sequences().count() * self.clusters()], data)?.1)
    }

    /// Each of the clusters' covariates, in the first row of each sequence.
    pub(crate) fn first_covariates(&self, data: &Data) -> impl Iterator<Item = Vec<f64>> {
        let columns = self.places(0).iter().flat_map(|&place| data.columns(place..place + 1));
        columns.map(|column| data.sequences().starts().iter().map(|&row| column.get(row, 0)).collect())
    }

    /// Runs `work` on the membership and its data: a row for each sequence, with its `scores` and its covariates.
    pub(crate) fn in_membership<T>(
        &self,
        scores: &[f64],
        data: &Data,
        work: impl FnOnce(&Model, &Data) -> Result<T>,
    ) -> Result<T> {
        self.layout().check_width(data)?;
        let (sequences, places) = (data.sequences(), self.places(0));
        let mut blocks = vec![Block::matrix(scores, self.clusters())?];
        blocks.extend(self.first_covariates(data).map(Block::column));
        let singles = Sequences::from_lengths(std::iter::repeat_n(1, sequences.count()))?;
        let rows = data
            .weights()
            .into_iter()
            .try_fold(Data::new(blocks)?.with_sequences(singles)?, Data::with_weights)?;
        work(self.membership(), &rows).map_err(|mut error| {
            match &mut error {
                Error::Impossible { sequence, row } => *row = sequences.rows(*sequence).end - 1,
                Error::Observation { row, column, .. } => {
                    *row = sequences.rows(*row).start;
                    *column = column.checked_sub(self.clusters()).map_or(0, |covariate| places[covariate]);
                }
                _ => {}
            }
            error
        })
    }
}

/// ln Σ exp.
pub(super) fn log_sum(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let peak = logs.clone().fold(f64::MIN, f64::max);
    peak + logs.map(|log| (log - peak).exp()).sum::<f64>().ln()
}

impl Joint for Mixture {
    fn members(&self) -> &[Model] {
        &self.members
    }

    fn members_mut(&mut self) -> &mut [Model] {
        &mut self.members
    }

    fn expect_each(&self, data: &dyn Dataset) -> Result<Vec<Statistics>> {
        data.expect_mixture(self)
    }

    fn score(&self, data: &dyn Dataset) -> Result<f64> {
        data.mixture_log_likelihood(self)
    }

    fn score_sequences(&self, data: &Data) -> Result<Vec<f64>> {
        self.score_sequences(data)
    }

    fn frames_each(&self, statistics: &[Statistics], frames: usize) -> Vec<Option<usize>> {
        let visits = self.models().iter().zip(&statistics[1..]).map(|(model, own)| model.occupancy(own));
        let rows = Vec::from_iter(visits.map(|visits| visits.iter().sum::<f64>()));
        let scale = frames as f64 / rows.iter().sum::<f64>();
        [None].into_iter().chain(rows.iter().map(|rows| Some((rows * scale).round() as usize))).collect()
    }
}
