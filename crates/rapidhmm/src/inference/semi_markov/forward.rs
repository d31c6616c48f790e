//! The forward recursion of a semi-Markov chain, in logarithms.
//!
//! ```text
//! for each row t:
//!     for each state j:
//!         open a stay that begins at t, with the weight entryₜ(j)              (open_row)
//!         add ln bₜ(j) to the weight of every open stay in j                   (weigh)
//!         exitₜ(j) = the sum over its open stays of weight × P(it ends at its present age)
//!     entryₜ₊₁(k) = Σⱼ exitₜ(j) Aⱼₖ
//!     every sixteen rows, close the oldest stays if they can never matter again
//! ```
//!
//! The stays that began in sixteen consecutive rows share a vector. Only the newest such *block* takes in each row's
//! evidence, and an older one adds the totals of the blocks after it. No sum of evidence is ever subtracted from
//! another, so neither a long sequence nor an outlier costs any digits.

use std::sync::Arc;

use super::SemiMarkovChain;
use super::durations::{DurationTable, NEGLIGIBLE, NEVER};
use crate::inference::Share;
use crate::simd::{LANES, Mask, Row, Simd, Vector};
use crate::vectorized;

/// One state in sixteen consecutive rows, with a lane for each row.
#[derive(Clone, Copy)]
pub(super) struct Block {
    /// The weight of the stay that began there, with the evidence up to the block's latest row.
    weights: Row,
    /// The sum of the block's evidence.
    total: f64,
    /// The first block whose stays are open during this one.
    oldest: usize,
    /// The row's entry and evidence, from which the weights at an earlier row can be rebuilt.
    entries: Row,
    evidence: Row,
    /// The row's exit is `exit_sums` × exp(`exit_peaks`).
    exit_peaks: Row,
    exit_sums: Row,
}

/// The stays in one state.
#[derive(Clone)]
pub(super) struct Track {
    blocks: Vec<Block>,
    /// The number of the first of them.
    first: usize,
    /// The first row that no open stay can reach.
    reach: usize,
    table: Arc<DurationTable>,
}

/// The open stays of one state at one row, each with its weight times its probability of ending or of lasting.
#[derive(Clone, Default)]
pub struct Terms {
    /// The newest block first. Only the first `len` count.
    rows: Vec<Row>,
    len: usize,
    /// The largest term.
    pub peak: f64,
}

impl Terms {
    pub fn blocks(&self) -> &[Row] {
        &self.rows[..self.len]
    }

    /// The sum of the terms' exponentials, over that of the peak.
    #[inline(always)]
    pub fn sum<S: Simd>(&self, s: S) -> f64 {
        let mut sum = Vector::splat(s, 0.0);
        for terms in self.blocks() {
            if terms.load(s).gt(self.peak - NEGLIGIBLE).any()
                || terms.load(s).eq(self.peak.max(f64::MIN)).any()
            {
                sum += (terms.load(s) - self.peak).exp();
            }
        }
        sum.sum()
    }

    /// Each term that is possible, the youngest first, with its stay's age at this row.
    pub fn by_age(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let terms = self.blocks().iter().flat_map(|terms| terms.iter().rev().copied());
        terms.skip(LANES - 1 - row % LANES).enumerate().filter(|(_, term)| *term > NEVER)
    }
}

impl Track {
    #[inline(always)]
    fn block(&self, row: usize) -> &Block {
        &self.blocks[row / LANES - self.first]
    }

    /// Writes the terms of the stays that are open at a row, of which there have been `rows` so far.
    #[inline(always)]
    fn write_terms<S: Simd>(&self, s: S, row: usize, rows: usize, is_censored: bool, out: &mut Terms) {
        let (newest, mut peaks) = (self.block(row), Vector::splat(s, NEVER));
        let (mut weights, mut later) = (newest.weights, newest.total);
        if row + 1 < rows {
            (weights, later) = (Row::splat(NEVER), 0.0);
            for lane in (0..=row % LANES).rev() {
                later += newest.evidence[lane];
                weights[lane] = newest.entries[lane] + later;
            }
        }
        let older = &self.blocks[newest.oldest - self.first..row / LANES - self.first];
        out.len = older.len() + 1;
        if out.rows.len() < out.len {
            out.rows.resize(2 * out.len, Row::default());
        }
        let (before, own) = self.table.logs(is_censored).split_at(self.table.place(row % LANES));
        let terms = weights.load(s) + Vector::from_slice(s, own);
        (out.rows[0], peaks) = (terms.row(), peaks.max(terms));
        for ((block, logs), out) in
            older.iter().rev().zip(before.rchunks_exact(LANES)).zip(&mut out.rows[1..])
        {
            let terms = block.weights.load(s) + later + Vector::from_slice(s, logs);
            (*out, peaks) = (terms.row(), peaks.max(terms));
            later += block.total;
        }
        out.peak = peaks.largest();
    }
}

/// What the rows so far say of the stays of one sequence. A clone goes on by itself.
#[derive(Clone)]
pub struct Forward {
    pub chain: Arc<SemiMarkovChain>,
    /// Whether the best way stands for all ways, as in Viterbi's recursion.
    is_best: bool,
    tracks: Vec<Track>,
    rows: usize,
    /// The weight of a stay that begins at the next row, with the states in the lanes.
    entries: Vec<Row>,
    /// What the next row's evidence takes out of all weights, to keep the largest near zero.
    level: f64,
    /// The sum of all that has been taken out.
    log_scale: f64,
    /// The latest row's exits, as peaks and sums.
    exits: Vec<(f64, f64)>,
    terms: Terms,
}

impl Forward {
    /// It must be [restarted](Self::restart) before the first row.
    pub fn new(chain: Arc<SemiMarkovChain>, is_best: bool) -> Self {
        let track = |table: &Arc<DurationTable>| Track {
            blocks: Vec::new(),
            first: 0,
            reach: 0,
            table: table.clone(),
        };
        Self {
            is_best,
            tracks: chain.tables.iter().map(track).collect(),
            rows: 0,
            entries: vec![Row::splat(NEVER); chain.states().div_ceil(LANES)],
            level: 0.0,
            log_scale: 0.0,
            exits: vec![(NEVER, 0.0); chain.states()],
            terms: Terms::default(),
            chain,
        }
    }

    /// Begins a sequence, whose first stay has these weights.
    pub fn restart(&mut self, start: &[f64]) {
        (self.rows, self.level, self.log_scale) = (0, 0.0, 0.0);
        Row::flatten_mut(&mut self.entries)
            .iter_mut()
            .zip(start)
            .for_each(|(entry, start)| *entry = start.ln());
        for track in &mut self.tracks {
            track.blocks.clear();
            (track.first, track.reach) = (0, 0);
        }
    }

    /// The number of rows so far.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// A state's table, which covers the ages of all stays that have been open.
    pub fn table(&self, state: usize) -> &DurationTable {
        &self.tracks[state].table
    }

    /// The number of the first block that is remembered in any state.
    pub(super) fn first_block(&self) -> usize {
        self.tracks.iter().map(|track| track.first).min().unwrap_or(0)
    }

    /// Moves on to the next row, whose evidence is yet to be [weighed](Self::weigh).
    pub fn open_row(&mut self) {
        let (row, lane) = (self.rows, self.rows % LANES);
        if lane == 0 {
            self.open_blocks();
        }
        let stays = self.tracks.iter_mut().zip(Row::flatten(&self.entries)).zip(&self.chain.laws);
        vectorized!(s => for ((track, &entry), law) in stays {
            let Some(block) = track.blocks.last_mut() else { continue };
            block.weights = Mask::from_bits(s, 1 << lane).select(entry, block.weights.load(s)).row();
            block.entries[lane] = entry;
            if entry > NEVER {
                track.reach = row.saturating_add(law.longest());
            }
        });
        self.rows += 1;
    }

    /// Gives each state a new block, and closes the stays that can never matter again.
    fn open_blocks(&mut self) {
        let (rows, newest, mut level) = (self.rows, self.rows / LANES, NEVER);
        for (track, law) in self.tracks.iter_mut().zip(&self.chain.laws) {
            let mut oldest = newest;
            if track.reach > rows {
                let terms = &mut self.terms;
                vectorized!(s => {
                    track.write_terms(s, rows - 1, rows, true, terms);
                    level = level.max(terms.peak);
                    track.write_terms(s, rows - 1, rows, false, terms);
                    let least = terms.peak - law.margin(LANES * terms.len);
                    let last = terms.blocks().iter().rposition(#[inline(always)] |terms| terms.load(s).ge(least).any());
                    oldest = newest - 1 - last.unwrap_or(0);
                });
                oldest = oldest.max((rows + 1).saturating_sub(law.longest()) / LANES);
            }
            let ages = (newest + 1 - oldest) * LANES;
            if track.table.ages() < ages {
                track.table = law.table(2 * ages).into();
            }
            let (weights, zeros) = (Row::splat(NEVER), Row::default());
            let (entries, evidence, exit_peaks, exit_sums) = (zeros, zeros, zeros, zeros);
            track.blocks.push(Block {
                weights,
                total: 0.0,
                oldest,
                entries,
                evidence,
                exit_peaks,
                exit_sums,
            });
        }
        self.level = Row::flatten(&self.entries).iter().copied().fold(level, f64::max).max(f64::MIN);
    }

    /// Takes in the present row's log-likelihood in each state, and says whether the row is possible.
    pub fn weigh(&mut self, evidence: impl Fn(usize) -> f64) -> bool {
        let (row, lane, level) = (self.rows - 1, (self.rows - 1) % LANES, std::mem::take(&mut self.level));
        // The largest log-likelihood that counts is taken out first, or an outlier would round the weights away.
        let reached = self.tracks.iter().enumerate().filter(|(_, track)| track.reach > row);
        let peak = reached.map(|(state, _)| evidence(state)).fold(NEVER, f64::max);
        if peak == NEVER {
            return false;
        }
        self.log_scale += peak + level;
        for (state, (track, (shift, _))) in self.tracks.iter_mut().zip(&mut self.exits).enumerate() {
            *shift = evidence(state) - peak - level;
            if track.reach <= row || !shift.is_finite() {
                (*shift, track.reach) = (NEVER, 0);
            }
        }
        self.advance(row, lane);
        true
    }

    /// Adds the evidence that waits in `exits` to the weights, and finds the row's exits and the next row's entries.
    fn advance(&mut self, row: usize, lane: usize) {
        let Self { chain, is_best, tracks, entries, exits, terms, .. } = self;
        vectorized!(s => {
            for (track, exit) in tracks.iter_mut().zip(&mut *exits) {
                let (newest, shift) = (track.blocks.len() - 1, exit.0);
                let block = &mut track.blocks[newest];
                (block.weights, block.total) = ((block.weights.load(s) + shift).row(), block.total + shift);
                block.evidence[lane] = shift;
                *exit = (NEVER, 0.0);
                if shift > NEVER {
                    track.write_terms(s, row, row + 1, false, terms);
                    *exit = (terms.peak, if *is_best { 1.0 } else { terms.sum(s) });
                }
                let block = &mut track.blocks[newest];
                (block.exit_peaks[lane], block.exit_sums[lane]) = *exit;
            }
            for (entries, jumps) in entries.iter_mut().zip(&chain.jumps) {
                let mut top = Vector::splat(s, NEVER);
                for jump in jumps {
                    top = top.max(jump.logs.load(s) + exits[jump.origin].0);
                }
                if !*is_best {
                    let mut sum = Vector::splat(s, 0.0);
                    for jump in jumps {
                        sum += jump.flows(s, exits[jump.origin], top);
                    }
                    top += sum.ln();
                }
                *entries = top.row();
            }
        });
    }

    /// A state's exit at a row, as a peak and a sum.
    #[inline(always)]
    pub(super) fn exit(&self, state: usize, row: usize) -> (f64, f64) {
        let block = self.tracks[state].block(row);
        (block.exit_peaks[row % LANES], block.exit_sums[row % LANES])
    }

    /// Writes the terms of a state's stays at a row: of their ending there or, if they are cut off, of their lasting.
    pub fn write_terms(&self, state: usize, row: usize, is_censored: bool, out: &mut Terms) {
        vectorized!(s => self.tracks[state].write_terms(s, row, self.rows, is_censored, out));
    }

    /// Writes the log-probability of each state at the present row, after a weight for each has been applied. Returns
    /// the log-weight of the rows so far.
    pub fn write_log_shares(&mut self, weights: Option<&[f64]>, out: &mut [f64]) -> f64 {
        let Self { is_best, tracks, rows, terms, .. } = self;
        vectorized!(s => for (track, out) in tracks.iter().zip(&mut *out) {
            track.write_terms(s, *rows - 1, *rows, true, terms);
            *out = terms.peak + if *is_best { 0.0 } else { terms.sum(s).ln() };
        });
        out.iter_mut().zip(weights.unwrap_or_default()).for_each(|(log, weight)| *log += weight.ln());
        let top = out.iter().copied().fold(f64::MIN, f64::max);
        out.iter_mut().for_each(|log| *log -= top);
        let total = match is_best {
            true => out.iter().copied().fold(NEVER, f64::max),
            false => out.iter().map(|log| log.exp()).sum::<f64>().ln(),
        };
        out.iter_mut().for_each(|log| *log -= total.max(f64::MIN));
        self.log_scale + top + total
    }

    /// The probability of each state and age at the present row, unless it is negligible.
    pub fn shares(&self) -> Vec<Share> {
        let (mut shares, mut terms, row) = (Vec::new(), Terms::default(), self.rows - 1);
        for state in 0..self.tracks.len() {
            self.write_terms(state, row, true, &mut terms);
            shares.extend(terms.by_age(row).map(|(age, log)| Share { state, age, probability: log }));
        }
        let peak = shares.iter().map(|share| share.probability).fold(NEVER, f64::max);
        shares.retain(|share| share.probability > peak - NEGLIGIBLE);
        shares.iter_mut().for_each(|share| share.probability = (share.probability - peak).exp());
        let total: f64 = shares.iter().map(|share| share.probability).sum();
        shares.iter_mut().for_each(|share| share.probability /= total);
        shares
    }

    /// Drops what only the rows before this one need.
    pub fn forget_before(&mut self, row: usize) {
        for track in &mut self.tracks {
            let unused = track.block(row.min(self.rows - 1)).oldest - track.first;
            if 2 * unused >= track.blocks.len() {
                track.blocks.drain(..unused);
                track.first += unused;
            }
        }
    }
}
