//! What a model says about data: likelihoods, state probabilities and expected counts.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::evidence::Observed;
use crate::error::require;
use crate::inference::{
    Evidence, Filter, Last, Output, Problem, Scale, Score, Share, Smooth, Smoothed, Structure, Tile,
    WeightedMoves, sum_paths, sum_paths_each,
};
use crate::simd::{LANES, Row, Scratch};
use crate::{Data, Error, Model, Result, Statistics, memory, runtime};

impl Model {
    /// ln p(data), summed over the sequences by their weights; -∞ if one that counts is impossible.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, Model, Start, Transitions, emission::Categorical};
    ///
    /// let coin = Emission::new(Categorical { symbols: 2 }, 2, 1)?.with("probabilities", &[0.5, 0.5, 0.1, 0.9])?;
    /// let model = Model::new(Start::given(&[1.0, 0.0])?, Transitions::dense(&[0.8, 0.2, 0.3, 0.7])?, vec![coin])?;
    /// let tosses = Data::column(&[0_u8, 1])?;
    /// let likelihood: f64 = 0.5 * (0.8 * 0.5 + 0.2 * 0.9);
    /// assert!((model.log_likelihood(&tosses)? - likelihood.ln()).abs() < 1e-15);
    /// assert!((model.posteriors(&tosses)?[3] - 0.18 / 0.58).abs() < 1e-15);
    /// assert_eq!(model.viterbi(&tosses)?.1, [0, 0]);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn log_likelihood(&self, data: &Data) -> Result<f64> {
        if let Some(counts) = self.count(data, false)? {
            return Ok(counts.log_likelihood);
        }
        Ok(self.infer(data, |problem, _| sum_paths(problem, &Score))?.score)
    }

    /// The log-likelihood of each sequence, whatever its weight.
    pub fn score_sequences(&self, data: &Data) -> Result<Vec<f64>> {
        Ok(self.infer(data, |problem, _| sum_paths_each(problem, &Score))?.1)
    }

    /// p(state at t | data up to t), rows × states.
    pub fn filter(&self, data: &Data) -> Result<Vec<f64>> {
        let mut filtered = self.zeros_by_state(data)?;
        self.filter_into(data, &mut filtered)?;
        Ok(filtered)
    }

    /// As [`filter`](Self::filter), into the caller's array. Returns the log-likelihood.
    pub fn filter_into(&self, data: &Data, filtered: &mut [f64]) -> Result<f64> {
        let out = Output::table(data, self.states(), filtered)?;
        // SAFETY: no two threads have the same row at once.
        let job = Filter(&|tile, table| unsafe { out.scatter(tile, table) });
        self.infer(data, |problem, _| sum_paths(problem, &job))?.total()
    }

    /// The state probabilities at the last row of the last sequence, given that sequence.
    pub fn last_filtered(&self, data: &Data) -> Result<Vec<f64>> {
        let mut filtered = vec![0.0; self.states()];
        self.shares_after_last(data)?.iter().for_each(|share| filtered[share.state] += share.probability);
        Ok(filtered)
    }

    /// The shares at the last row of the last sequence, given that sequence.
    pub(crate) fn shares_after_last(&self, data: &Data) -> Result<Vec<Share>> {
        let (last, sequence) = (data.excerpt(vec![data.sequences().last()])?, data.sequences().count() - 1);
        self.shares_after_each(&last).map(|each| each.concat()).map_err(|error| match error {
            Error::Impossible { row, .. } => Error::Impossible { sequence, row },
            other => other,
        })
    }

    /// The shares at the last row of each sequence, given that sequence.
    pub(crate) fn shares_after_each(&self, data: &Data) -> Result<Vec<Vec<Share>>> {
        let found = Mutex::new(vec![Vec::new(); data.sequences().count()]);
        let keep =
            |sequence: usize, shares| found.lock().unwrap_or_else(PoisonError::into_inner)[sequence] = shares;
        self.infer(data, |problem, _| sum_paths(problem, &Last(&keep)))?.total()?;
        Ok(found.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// p(state at t | the whole sequence), rows × states.
    pub fn posteriors(&self, data: &Data) -> Result<Vec<f64>> {
        let mut posteriors = self.zeros_by_state(data)?;
        self.posteriors_into(data, &mut posteriors)?;
        Ok(posteriors)
    }

    /// As [`posteriors`](Self::posteriors), into the caller's array. Returns the log-likelihood.
    pub fn posteriors_into(&self, data: &Data, posteriors: &mut [f64]) -> Result<f64> {
        let out = Output::table(data, self.states(), posteriors)?;
        self.smooth(data, Smooth { posteriors: Some(&out), ..Smooth::default() })
    }

    /// The E-step: the expected counts and sums from which the parameters are re-estimated.
    pub fn expect(&self, data: &Data) -> Result<Statistics> {
        self.count(data, true)?.map_or_else(|| self.expect_and(data, Smooth::default()), Ok)
    }

    /// The E-step, which also writes the posteriors (rows × states). For transitions that change with time,
    /// `joint` (rows × moves) gets the probability of each move into each row.
    pub fn expect_into(
        &self,
        data: &Data,
        posteriors: &mut [f64],
        mut joint: Option<&mut [f64]>,
    ) -> Result<Statistics> {
        require!(
            joint.is_none() || !self.transitions.is_constant(),
            "each row's moves are kept only for transitions that change with time"
        );
        if data.weights().is_some_and(|weights| weights.contains(&0.0)) {
            // A sequence that does not count may be impossible, and then its rows are not written.
            posteriors.fill(0.0);
            joint.iter_mut().for_each(|joint| joint.fill(0.0));
        }
        let posteriors = Output::table(data, self.states(), posteriors)?;
        let joint =
            joint.map(|joint| Output::table(data, self.transitions.moves().count(), joint)).transpose()?;
        let write_joint = joint.map(|joint| {
            move |smoothed: &Smoothed| {
                if !smoothed.moves.is_empty() {
                    // SAFETY: no two threads have the same row at once.
                    unsafe { joint.scatter(smoothed.tile, smoothed.moves) };
                }
            }
        });
        let look = write_joint.as_ref().map(|write| write as _);
        self.expect_and(data, Smooth { posteriors: Some(&posteriors), look, ..Smooth::default() })
    }

    /// Writes ln bₜ(j), rows × states.
    pub fn log_densities_into(&self, data: &Data, log_densities: &mut [f64]) -> Result<()> {
        let out = Output::table(data, self.states(), log_densities)?;
        self.sum_over_tiles(data, false, |_, tile, logs| {
            // SAFETY: the tiles do not overlap.
            unsafe { out.scatter(tile, logs) };
            0.0
        })?;
        Ok(())
    }

    /// Adds up `term` over tiles of consecutive rows that cover the sequences. It is given each tile's
    /// log-likelihoods, with or without the factor of a start that has covariates. A tile may run on from one sequence
    /// into the next.
    pub(super) fn sum_over_tiles(
        &self,
        data: &Data,
        with_start: bool,
        term: impl Fn(&Observed, &Tile, &[Row]) -> f64 + Sync,
    ) -> Result<f64> {
        const TILES_IN_TASK: usize = 64;
        let densities = self.densities()?;
        let (observed, sequences) = (Observed::new(self, &densities, data)?, data.sequences());
        let observed = if with_start { observed } else { observed.without_start() };
        let rows = sequences.rows(0).start..sequences.last().end;
        let task_len = TILES_IN_TASK * self.tile_len();
        let task = |index: usize| {
            let (first, mut sum) = (rows.start + index * task_len, 0.0);
            self.for_each_tile(data, first..rows.end.min(first + task_len), |tile| {
                let mut logs = Scratch::new(tile.steps * self.states());
                observed.log_likelihoods(&tile.spans, tile.steps, &mut logs);
                sum += term(&observed, tile, &logs);
            })?;
            Ok(sum)
        };
        let sum = runtime::map(rows.len().div_ceil(task_len), task)?.iter().sum();
        observed.check()?;
        Ok(sum)
    }

    /// Visits tiles of consecutive rows, which cover the parts of the sequences that lie among these `rows`.
    pub(super) fn for_each_tile(
        &self,
        data: &Data,
        rows: Range<usize>,
        mut visit: impl FnMut(&Tile),
    ) -> Result<()> {
        let (sequences, tile_len, may_pack) = (data.sequences(), self.tile_len(), self.may_pack(data));
        let (mut row, mut sequence) = (rows.start, sequences.containing(rows.start));
        while row < rows.end {
            let run = if may_pack {
                sequences.rows(0).start..sequences.last().end
            } else {
                sequences.rows(sequence)
            };
            let within = row.max(run.start)..rows.end.min(run.end);
            for first in within.clone().step_by(tile_len) {
                runtime::poll()?;
                visit(&Tile::along(first, first - run.start, tile_len.min(within.end - first)));
            }
            (row, sequence) = (run.end, sequence + 1);
        }
        Ok(())
    }

    /// The rows in a tile whose table of states stays in the cache.
    fn tile_len(&self) -> usize {
        LANES * (1024 / self.states()).clamp(1, 32)
    }

    /// Whether a lane may read on from a sequence into the next: no rows lie between, none looks back, and all
    /// begin alike.
    fn may_pack(&self, data: &Data) -> bool {
        !data.sequences().have_gaps() && self.most_lags() == 0 && self.start.logit().is_none()
    }

    /// A table of rows × states.
    fn zeros_by_state(&self, data: &Data) -> Result<Vec<f64>> {
        let (rows, states) = (data.rows(), self.states());
        memory::zeros(rows.saturating_mul(states), format_args!("{rows} rows of {states} states"))
    }

    /// Finds the posteriors for the job's outputs, and returns the log-likelihood.
    pub(super) fn smooth(&self, data: &Data, outputs: Smooth) -> Result<f64> {
        self.infer(data, |problem, _| sum_paths(problem, &Smooth { states: self.states(), ..outputs }))?
            .total()
    }

    /// The E-step, which also serves the job's outputs.
    fn expect_and(&self, data: &Data, outputs: Smooth) -> Result<Statistics> {
        let outcome = self.infer(data, |problem, observed| {
            let states = self.states();
            let sum_lens: Vec<_> = [states, states, problem.transitions.count_len()]
                .into_iter()
                .chain(observed.sum_lens())
                .collect();
            let accumulate = |smoothed: &Smoothed, sums: &mut [Vec<f64>]| observed.accumulate(smoothed, sums);
            sum_paths(
                problem,
                &Smooth { states, sum_lens: &sum_lens, accumulate: Some(&accumulate), ..outputs },
            )
        })?;
        let log_likelihood = outcome.total_of_counted()?;
        let mut sums = outcome.sums.into_iter();
        let [start, end, mut moves, covariates, start_covariates] =
            std::array::from_fn(|_| sums.next().unwrap_or_default());
        if self.end.parameter().is_some() {
            moves = self.transitions.kind().gather_counts(self.transitions.parameters(), moves);
        }
        Ok(Statistics {
            log_likelihood,
            start,
            end,
            moves,
            covariates,
            start_covariates,
            emissions: sums.collect(),
        })
    }

    /// The weight of each move, if the engine takes the transitions in that form. The probabilities of stopping
    /// belong to no kind's own structure, so with them it always does.
    pub(crate) fn listed_weights(&self) -> Option<Cow<'_, [f64]>> {
        let has_structure = self.end.parameter().is_none() && self.transitions.structure().is_some();
        if has_structure { None } else { self.constant_weights() }
    }

    /// The transitions as the engine takes them, given the [`listed_weights`](Self::listed_weights).
    pub(crate) fn structure<'a>(&'a self, weights: Option<&'a [f64]>) -> Structure<'a> {
        let moves = self.transitions.moves();
        let listed = weights.map(|weights| Structure::Constant(WeightedMoves::trusted(moves, weights)));
        listed.or_else(|| self.transitions.structure()).unwrap_or(Structure::Computed(moves))
    }

    /// Sets up the engine's problem for `solve`, and fails if the data turned out to be bad.
    pub(crate) fn infer<T>(
        &self,
        data: &Data,
        solve: impl FnOnce(Problem, &Observed) -> Result<T>,
    ) -> Result<T> {
        let densities = self.densities()?;
        let observed = Observed::new(self, &densities, data)?;
        let (weights, stays) = (self.listed_weights(), self.transitions.semi_markov()?);
        let problem = Problem {
            start: &self.start_weights()?,
            end: self.end_weights(),
            scale: Scale::Weight,
            transitions: &self.structure(weights.as_deref()),
            stays: stays.as_ref(),
            emission_of: None,
            evidence: &observed,
            sequences: data.sequences(),
            sequence_weights: data.weights(),
            may_pack: self.may_pack(data),
        };
        let outcome = solve(problem, &observed)?;
        observed.check()?;
        Ok(outcome)
    }
}
