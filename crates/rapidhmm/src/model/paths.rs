//! State paths: the best one, the likeliest state at each frame, and draws from the posterior.

use rand::{RngExt, SeedableRng};

use crate::error::require;
use crate::inference::{Choice, Evidence, Output, Smooth, Smoothed, Traceback, best_paths, sum_paths};
use crate::limits::MAX_VALUES;
use crate::simd::{LANES, Scratch, Vector};
use crate::{Data, Model, Result, Rng, vectorized};

/// An integer type that a path can be written in.
pub trait StateIndex: Copy + Send + Sync {
    /// The largest state that it holds.
    const MOST: u32;
    /// A state that is at most [`MOST`](Self::MOST).
    fn from_state(state: u32) -> Self;
    /// The state again.
    fn state(self) -> usize;
}

macro_rules! state_index {
    ($($type:ty: $most:expr),*) => {$(
        impl StateIndex for $type {
            const MOST: u32 = $most;

            #[inline]
            fn from_state(state: u32) -> Self {
                state as Self
            }

            #[inline]
            fn state(self) -> usize {
                self as usize
            }
        }
    )*};
}

state_index!(u8: 255, u32: u32::MAX, i64: u32::MAX, usize: u32::MAX);

impl Model {
    /// The most probable path, with ln p(path, data).
    pub fn viterbi(&self, data: &Data) -> Result<(f64, Vec<usize>)> {
        let mut path = vec![0; data.rows()];
        Ok((self.viterbi_into(data, &mut path)?, path))
    }

    /// As [`viterbi`](Self::viterbi), into the caller's array.
    pub fn viterbi_into<T: StateIndex>(&self, data: &Data, path: &mut [T]) -> Result<f64> {
        let out = Output::paths(data, self.states(), 1, path)?;
        // SAFETY: no two threads have the same row at once.
        let write = |_, row, states: &[u64]| unsafe { out.write_states(row, states) };
        self.trace(data, &Traceback { paths: 1, choice: Choice::Best, write: &write })
    }

    /// `count` draws from p(path | data), one after the other.
    pub fn sample_paths(&self, data: &Data, count: usize, seed: u64) -> Result<Vec<usize>> {
        let len = count.saturating_mul(data.rows());
        require!(
            (1..=MAX_VALUES).contains(&len),
            "{count} paths of {} rows must hold 1 to {MAX_VALUES} states",
            data.rows()
        );
        let mut paths = vec![0; len];
        self.sample_paths_into(data, seed, &mut paths)?;
        Ok(paths)
    }

    /// As [`sample_paths`](Self::sample_paths), with as many paths as fill the caller's array.
    pub fn sample_paths_into<T: StateIndex>(&self, data: &Data, seed: u64, paths: &mut [T]) -> Result<()> {
        let (rows, count) = (data.rows(), (paths.len() / data.rows()).max(1));
        let out = Output::paths(data, self.states(), count, paths)?;
        // Draws are keyed by seed plus place, so neighbouring seeds are first moved far apart.
        let choice = Choice::Drawn { seed: Rng::seed_from_u64(seed).random() };
        // SAFETY: no two threads have the same row at once.
        let write =
            |path: usize, row: usize, states: &[u64]| unsafe { out.write_states(path * rows + row, states) };
        self.trace(data, &Traceback { paths: count, choice, write: &write }).map(drop)
    }

    /// The state with the largest posterior at each row, with ln p(that path, data), which is -∞ if the path
    /// makes a forbidden move.
    pub fn likeliest_states(&self, data: &Data) -> Result<(f64, Vec<usize>)> {
        let mut path = vec![0; data.rows()];
        Ok((self.likeliest_states_into(data, &mut path)?, path))
    }

    /// As [`likeliest_states`](Self::likeliest_states), into the caller's array.
    pub fn likeliest_states_into<T: StateIndex>(&self, data: &Data, path: &mut [T]) -> Result<f64> {
        let out = Output::paths(data, self.states(), 1, path)?;
        // SAFETY: no two threads have the same row at once.
        let look = |smoothed: &Smoothed| unsafe { write_likeliest(&out, smoothed) };
        self.smooth(data, Smooth { look: Some(&look), ..Smooth::default() })?;
        self.path_log_probability(data, path)
    }

    /// ln p(path, data), summed over the sequences by their weights.
    pub fn path_log_probability<T: StateIndex>(&self, data: &Data, path: &[T]) -> Result<f64> {
        let (states, moves) = (self.states(), self.transitions.moves());
        require!(path.len() == data.rows(), "the path has {} states for {} rows", path.len(), data.rows());
        require!(
            data.sequences().iter().all(|rows| path[rows].iter().all(|index| index.state() < states)),
            "the path leaves the model's {states} states"
        );
        let logs = |weights: &[f64]| weights.iter().map(|weight| weight.ln()).collect::<Vec<_>>();
        let (start, constant) = (logs(&self.start_weights()?), self.constant_weights().as_deref().map(logs));
        let (end, sequences) = (self.end_weights().map(logs), data.sequences());
        let weighted =
            |sequence: usize, log: f64| match data.weights().map_or(1.0, |weights| weights[sequence]) {
                0.0 => 0.0,
                weight => weight * log,
            };
        let stays = self.transitions.semi_markov()?;
        let of_stays =
            stays.iter().flat_map(|chain| chain.log_probabilities(sequences.iter().map(|rows| &path[rows])));
        let of_stays: f64 = of_stays.enumerate().map(|(sequence, log)| weighted(sequence, log)).sum();
        let of_rows = self.sum_over_tiles(data, true, |observed, tile, log_likelihoods| {
            let mut varying = Scratch::new(if constant.is_some() { 0 } else { tile.steps * moves.count() });
            if constant.is_none() {
                observed.log_weights(&tile.spans, tile.steps, &mut varying);
            }
            let frames =
                (0..LANES).flat_map(|lane| (0..tile.lengths[lane] as usize).map(move |step| (lane, step)));
            let mut sequence = sequences.containing(tile.spans.rows[0]);
            let terms = frames.map(|(lane, step)| {
                let row = tile.spans.rows[lane] + step;
                sequence += usize::from(row == sequences.rows(sequence).end);
                let (rows, state) = (sequences.rows(sequence), path[row].state());
                let arrival = if row == rows.start {
                    start[state]
                } else if stays.is_some() {
                    0.0
                } else {
                    moves.number(path[row - 1].state(), state).map_or(f64::NEG_INFINITY, |number| {
                        constant
                            .as_ref()
                            .map_or_else(|| varying[step * moves.count() + number][lane], |logs| logs[number])
                    })
                };
                let leaving = end.as_ref().filter(|_| row + 1 == rows.end).map_or(0.0, |end| end[state]);
                weighted(sequence, arrival + log_likelihoods[step * states + state][lane] + leaving)
            });
            terms.sum()
        })?;
        Ok(of_stays + of_rows)
    }

    fn trace(&self, data: &Data, job: &Traceback) -> Result<f64> {
        self.infer(data, |problem, _| match job.choice {
            Choice::Best => best_paths(problem, job),
            Choice::Drawn { .. } => sum_paths(problem, job),
        })?
        .total()
    }
}

/// # Safety
///
/// Nothing else may write the tile's rows during the call.
unsafe fn write_likeliest<T: StateIndex>(out: &Output<T>, Smoothed { tile, states, .. }: &Smoothed) {
    for (step, posteriors) in states.chunks_exact(states.len() / tile.steps).enumerate() {
        let likeliest = vectorized!(s => {
            let (mut largest, mut likeliest) = (Vector::splat(s, -1.0), Vector::splat(s, 0.0));
            for (state, posterior) in posteriors.iter().enumerate() {
                likeliest = posterior.load(s).gt(largest).select(state as f64, likeliest);
                largest = largest.max(posterior.load(s));
            }
            likeliest.indices()
        });
        for lane in (0..LANES).filter(|&lane| (step as f64) < tile.lengths[lane]) {
            // SAFETY: the row is one of the tile's.
            unsafe { out.write_states(tile.spans.rows[lane] + step, &[likeliest[lane] as u64]) };
        }
    }
}
