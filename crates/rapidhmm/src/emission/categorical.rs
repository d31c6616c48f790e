//! One symbol a frame, from a table of probabilities.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

use super::{Conjugate, Density, Family, Responder, Tails};
use crate::error::require;
use crate::simd::{GROUP, LANES, Row, Scratch, Vector, into_lanes, ln_in_place, out_of_lanes};
use crate::{Axis, Domain, Frames, Parameter, Parameters, Result, Rng, Support, vectorized};

/// Symbols 0, 1, 2, ... in one column. The parameter `probabilities` is states × symbols.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Categorical {
    /// The number of symbols.
    pub symbols: usize,
}

/// In a table of up to so many entries, trying each symbol is quicker than fetching each lane's line.
const FEW_ENTRIES: usize = 36;

/// A table of more entries is transposed only once a frame has been read for every so many of its symbols.
const MANY_ENTRIES: usize = 1 << 14;
const SYMBOLS_A_FRAME: usize = 16;

/// Tables and counts hold one line a symbol and a last one for a missing value, so that a frame touches
/// one line. A line has an entry for each state, padded to whole groups.
fn line_len(states: usize) -> usize {
    states.next_multiple_of(GROUP)
}

/// The count of each symbol in one state.
fn counts(statistics: &[f64], states: usize, state: usize) -> impl Iterator<Item = f64> + Clone {
    let lines = statistics.chunks_exact(line_len(states));
    lines.clone().take(lines.len() - 1).map(move |line| line[state])
}

impl Categorical {
    /// The density, which needs nothing of the family but its number of symbols.
    pub(super) fn table<'a>(&self, parameters: &'a Parameters) -> Box<dyn Density + 'a> {
        Box::new(SymbolTable {
            probabilities: &parameters["probabilities"],
            states: parameters.states(),
            symbols: self.symbols,
            lines: OnceLock::new(),
            log_lines: OnceLock::new(),
            frames_read: AtomicUsize::new(0),
            splits: OnceLock::new(),
        })
    }
}

impl Family for Categorical {
    fn name(&self) -> &'static str {
        "categorical"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn support(&self) -> Support {
        Support::Symbol(self.symbols)
    }

    fn responder(&self) -> Option<Responder> {
        Some(Responder::SOFTMAX)
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        require!(width == 1, "a categorical emission reads one column of symbols, not {width} columns");
        Ok(vec![Parameter::new(
            "probabilities",
            Domain::Simplex,
            &[Axis::State(states), Axis::Symbol(self.symbols)],
        )?])
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        Ok(self.table(parameters))
    }

    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        let (states, table) = (parameters.states(), &mut parameters.list_mut()[0]);
        if !table.fixed {
            let mut all = Vec::with_capacity(table.values().len());
            (0..states).for_each(|state| all.extend(counts(statistics, states, state)));
            table.set_from_counts(&all);
        }
    }

    fn conjugate(&self) -> Option<Conjugate> {
        Some(Conjugate::Dirichlet)
    }

    fn is_fitted_by_counting(&self) -> bool {
        true
    }

    fn log_prior(&self, parameters: &Parameters) -> f64 {
        parameters.list()[0].dirichlet_log_prior()
    }

    fn gradient(&self, parameters: &Parameters, statistics: &[f64]) -> Option<Vec<f64>> {
        let states = parameters.states();
        let terms =
            (0..states).flat_map(|state| counts(statistics, states, state)).zip(&parameters["probabilities"]);
        Some(terms.map(|(count, &probability)| if count > 0.0 { count / probability } else { 0.0 }).collect())
    }
}

struct SymbolTable<'a> {
    probabilities: &'a [f64],
    states: usize,
    symbols: usize,
    lines: OnceLock<Scratch>,
    log_lines: OnceLock<Scratch>,
    /// The frames that have been looked up in `probabilities` itself.
    frames_read: AtomicUsize,
    splits: OnceLock<Vec<Tails>>,
}

impl SymbolTable<'_> {
    fn row(&self, state: usize) -> &[f64] {
        &self.probabilities[state * self.symbols..][..self.symbols]
    }

    fn transposed(&self, floor: f64) -> Scratch {
        let (line_len, mut rows) =
            (line_len(self.states), Scratch::new(self.statistics_len().div_ceil(LANES)));
        let (lines, missing) = Row::flatten_mut(&mut rows).split_at_mut(self.symbols * line_len);
        missing.fill(1.0);
        let (groups, mut block) = (lines.as_chunks_mut::<GROUP>().0, Scratch::new(self.states));
        vectorized!(s => for first in (0..self.symbols).step_by(LANES) {
            for (state, row) in block.iter_mut().enumerate() {
                let rest = &self.row(state)[first..];
                match rest.first_chunk() {
                    Some(&whole) => *row = Row(whole),
                    None => row[..rest.len()].copy_from_slice(rest),
                }
                *row = row.load(s).gt(0.0).select(row.load(s).max(floor), 0.0).row();
            }
            out_of_lanes(s, &block, #[inline(always)] |lane, state, values| {
                if let Some(group) = groups.get_mut(((first + lane) * line_len + state) / GROUP) {
                    *group = values;
                }
            });
        });
        rows
    }

    /// P(X < k) and P(X ≥ k) for k from 0 to the number of symbols.
    fn splits(&self, state: usize) -> &[Tails] {
        let of_row = |row: &[f64]| {
            let mut splits = vec![Tails { below: 0.0, above: 0.0 }; row.len() + 1];
            (0..row.len()).for_each(|k| splits[k + 1].below = splits[k].below + row[k]);
            (0..row.len()).rev().for_each(|k| splits[k].above = splits[k + 1].above + row[k]);
            splits
        };
        let all =
            self.splits.get_or_init(|| self.probabilities.chunks(self.symbols).flat_map(of_row).collect());
        &all[state * (self.symbols + 1)..][..=self.symbols]
    }

    /// Where each frame's line begins, counted in groups, as the bits of integers.
    fn lines_of(&self, frames: &Frames) -> Scratch {
        let (mut lines, missing) = (Scratch::new(frames.len()), self.symbols as f64);
        let groups_in_line = (line_len(self.states) / GROUP) as f64;
        vectorized!(s => for (line, symbols) in lines.iter_mut().zip(frames.rows()) {
            let symbols = symbols.load(s).is_nan().select(missing, symbols.load(s));
            *line = (symbols * groups_in_line).index_bits();
        });
        lines
    }

    fn is_small(&self) -> bool {
        self.probabilities.len() <= FEW_ENTRIES
    }

    /// Looks the frames up without transposing the table and returns true, while that is quicker. So a short call pays
    /// for the symbols that it meets, and not for the whole vocabulary. Both ways give the same bits.
    fn look_up_in_place(&self, frames: &Frames, floor: f64, out: &mut [Row]) -> bool {
        let is_early =
            |read: usize| (read * SYMBOLS_A_FRAME < self.symbols).then(|| read + LANES * frames.len());
        if self.probabilities.len() <= MANY_ENTRIES
            || self.frames_read.fetch_update(Ordering::Relaxed, Ordering::Relaxed, is_early).is_err()
        {
            return false;
        }
        for (symbols, out) in frames.rows().iter().zip(out.chunks_exact_mut(self.states)) {
            for (out, row) in out.iter_mut().zip(self.probabilities.chunks_exact(self.symbols)) {
                let probabilities =
                    symbols.map(|symbol| if symbol.is_nan() { 1.0 } else { row[symbol as usize] });
                *out = Row(probabilities
                    .map(|probability| if probability > 0.0 { probability.max(floor) } else { 0.0 }));
            }
        }
        true
    }

    fn look_up(&self, lines: &[Row], frames: &Frames, out: &mut [Row]) {
        if self.is_small() {
            let (lines, line_len) = (Row::flatten(lines), line_len(self.states));
            // The last line is for what matches no other.
            let last = self.symbols - usize::from(frames.is_complete());
            return vectorized!(s => for state in 0..self.states {
                let mut entries = [0.0; FEW_ENTRIES + 1];
                entries[..=last].iter_mut().zip(lines[state..].iter().step_by(line_len)).for_each(|(to, from)| *to = *from);
                for (symbols, out) in frames.rows().iter().zip(out[state..].iter_mut().step_by(self.states)) {
                    let mut value = Vector::splat(s, entries[last]);
                    let mut symbol = 0.0;
                    for &entry in &entries[..last] {
                        (value, symbol) = (symbols.load(s).eq(symbol).select(entry, value), symbol + 1.0);
                    }
                    *out = value.row();
                }
            });
        }
        let groups = Row::flatten(lines).as_chunks::<GROUP>().0;
        let lines = self.lines_of(frames);
        vectorized!(s => for (lines, out) in lines.iter().zip(out.chunks_exact_mut(self.states)) {
            into_lanes(s, out, #[inline(always)] |lane, state| groups[lines.index(lane) + state / GROUP]);
        });
    }
}

impl Density for SymbolTable<'_> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        if self.look_up_in_place(frames, 0.0, out) {
            return ln_in_place(Row::flatten_mut(out));
        }
        let lines = self.log_lines.get_or_init(|| {
            let mut lines = self.transposed(0.0);
            ln_in_place(Row::flatten_mut(&mut lines));
            lines
        });
        self.look_up(lines, frames, out);
    }

    fn has_probability(&self) -> bool {
        true
    }

    fn probability(&self, frames: &Frames, floor: f64, out: &mut [Row]) {
        if !self.look_up_in_place(frames, floor, out) {
            self.look_up(self.lines.get_or_init(|| self.transposed(floor)), frames, out);
        }
    }

    fn statistics_len(&self) -> usize {
        (self.symbols + 1) * line_len(self.states)
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        if self.is_small() {
            return vectorized!(s => for (symbol, line) in statistics.chunks_exact_mut(line_len(self.states)).take(self.symbols).enumerate() {
                for (state, count) in line[..self.states].iter_mut().enumerate() {
                    let mut sum = Vector::splat(s, 0.0);
                    for (symbols, weights) in frames.rows().iter().zip(weights.chunks_exact(self.states)) {
                        sum += symbols.load(s).eq(symbol as f64).select(weights[state].load(s), 0.0);
                    }
                    *count += sum.sum();
                }
            });
        }
        let groups = statistics.as_chunks_mut::<GROUP>().0;
        let lines = self.lines_of(frames);
        vectorized!(s => for (lines, weights) in lines.iter().zip(weights.chunks_exact(self.states)) {
            out_of_lanes(s, weights, #[inline(always)] |lane, state, weights| {
                let counts = &mut groups[lines.index(lane) + state / GROUP];
                *counts = crate::simd::add_groups(s, *counts, weights);
            });
        });
    }

    fn log_density_in(&self, frames: &Frames, known: &[Row], _: usize, out: &mut [Row]) {
        let (out, frames) =
            (Row::flatten_mut(out), Row::flatten(frames.rows()).iter().zip(Row::flatten(known)));
        for (out, (&symbol, &state)) in out.iter_mut().zip(frames) {
            *out =
                if symbol.is_nan() { 1.0 } else { self.row(state as u32 as usize)[symbol as u32 as usize] };
        }
        ln_in_place(out);
    }

    fn accumulate_in(
        &self,
        frames: &Frames,
        known: &[Row],
        weights: &[Row],
        _: usize,
        statistics: &mut [f64],
    ) {
        let frames = Row::flatten(frames.rows()).iter().zip(Row::flatten(known)).zip(Row::flatten(weights));
        for ((&symbol, &state), weight) in frames.filter(|((symbol, _), _)| !symbol.is_nan()) {
            statistics[symbol as u32 as usize * line_len(self.states) + state as u32 as usize] += weight;
        }
    }

    fn sample_in_lanes(&self, state: usize, _: &[Row], rng: &mut Rng, out: &mut [Row]) {
        let splits = self.splits(state);
        let draws = vectorized!(s => (Vector::draw_uniform(s, rng) * splits[self.symbols].below).row());
        out[0] = Row(draws
            .map(|draw| splits[1..self.symbols].partition_point(|split| split.below <= draw) as u32 as f64));
    }

    fn mean(&self, state: usize, _: usize, _: &[f64]) -> f64 {
        self.row(state).iter().enumerate().map(|(symbol, probability)| symbol as f64 * probability).sum()
    }

    fn tails_in_lanes(&self, state: usize, _: usize, _: &[Row], values: &Row) -> Tails<Row> {
        let splits = self.splits(state);
        vectorized!(s => {
            let tails = values.load(s).count_tails(self.symbols as f64, #[inline(always)] |k| {
                let symbols = k.indices();
                Tails::from_lanes(|lane| splits[symbols[lane]]).load(s)
            });
            tails.rows()
        })
    }
}
