//! From the evidence on a tile to the likelihoods that the recursion multiplies.
//!
//! ```text
//! ln b = the evidence's log-likelihoods
//! add ln π where a sequence begins, if π has a zero or tiny entry or was given as logarithms
//! add the logarithms of the end weights where a sequence ends
//! in ordinary arithmetic: subtract each frame's largest log-likelihood, and exponentiate
//! ```
//!
//! If many states share a few emissions, each distinct emission is exponentiated once, and the result is then copied
//! to its states.

use super::batch::{Batch, LaneLayout, Lanes, Tile};
use super::chain::Chain;
use super::underflow;
use crate::error::require;
use crate::simd::{GROUP, LANES, Mask, Row, Scratch, Semiring, Vector, exp_rows};
use crate::{Result, vectorized};

/// Which column of the log-likelihoods each state reads.
#[derive(Clone, Copy, Debug)]
pub struct EmissionOf<'a> {
    indices: Indices<'a>,
    states: usize,
    /// Whether each row of the data has its own columns.
    is_by_row: bool,
    /// The number of columns that there are.
    width: usize,
}

#[derive(Clone, Copy, Debug)]
enum Indices<'a> {
    Bytes(&'a [u8]),
    Words(&'a [u32]),
}

/// Evaluates the expression with the indices as a slice of their own type.
macro_rules! typed {
    ($indices:expr, $slice:ident => $body:expr) => {
        match $indices {
            Indices::Bytes($slice) => $body,
            Indices::Words($slice) => $body,
        }
    };
}

impl<'a> EmissionOf<'a> {
    /// One of `width` columns for each of the states; or one for each state at each row, row after row.
    pub fn new(columns: &'a [u32], states: usize, width: usize) -> Result<Self> {
        Self::checked(Indices::Words(columns), states, width)
    }

    /// As [`new`](Self::new), for columns that are numbered in bytes, as a panel of alleles is.
    pub fn from_bytes(columns: &'a [u8], states: usize, width: usize) -> Result<Self> {
        Self::checked(Indices::Bytes(columns), states, width)
    }

    fn checked(indices: Indices<'a>, states: usize, width: usize) -> Result<Self> {
        let (len, most) = typed!(indices, all => (all.len(), vectorized!(_ => all.iter().fold(0, |most, &index| index.max(most))) as usize));
        require!(
            len > 0 && len.checked_rem(states) == Some(0),
            "emission_of must have an entry for each of {states} states, but has {len} entries"
        );
        require!(
            most < width,
            "emission_of holds {most}, but the log-likelihoods have {width} columns, numbered from 0"
        );
        Ok(Self { indices, states, is_by_row: len > states, width })
    }

    /// Fails unless it suits a problem of this size.
    pub(crate) fn check(&self, rows: usize, states: usize, width: usize) -> Result<()> {
        let given = typed!(self.indices, all => all.len()) / self.states;
        require!(
            (self.states, self.width) == (states, width) && (given == 1 || given == rows),
            "emission_of must have shape ({states},) or ({rows}, {states}), and choose among {width} columns, but has \
             {given} rows of {} and chooses among {}",
            self.states,
            self.width
        );
        Ok(())
    }

    /// The multiply-adds that it takes to give each state its likelihood, with a segment in each lane.
    pub(crate) fn cost_in_lanes(&self) -> usize {
        if self.is_by_row { 32 * self.states } else { 0 }
    }

    /// The number of columns that the states choose among.
    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// The column of one state at a row.
    pub(super) fn column(&self, row: usize, state: usize) -> usize {
        typed!(self.indices, all => self.at(all, row)[state] as usize)
    }

    /// The columns of the states at a row. Lanes that are idle may be past the last.
    #[inline(always)]
    fn at<'i, T>(&self, all: &'i [T], row: usize) -> &'i [T] {
        let first = if self.is_by_row { (row * self.states).min(all.len() - self.states) } else { 0 };
        &all[first..first + self.states]
    }

    /// Copies a tile's table with a row for each emission to one with a row for each state.
    fn expand_table(&self, tile: &Tile, narrow: &[Row], table: &mut [Row]) {
        let steps = narrow.chunks_exact(self.width).zip(table.chunks_exact_mut(self.states));
        typed!(self.indices, all => vectorized!(s => for (step, (narrow, table)) in steps.enumerate() {
            if !self.is_by_row {
                table.iter_mut().zip(all).for_each(|(row, &index)| *row = narrow[index as usize].load(s).row());
                continue;
            }
            for lane in 0..LANES {
                for (row, &index) in table.iter_mut().zip(self.at(all, tile.spans.rows[lane] + step)) {
                    row[lane] = narrow[index as usize][lane];
                }
            }
        }));
    }

    /// Copies such a table to the columns of a lone segment, and pads them with zeros.
    fn expand_columns(&self, tile: &Tile, narrow: &[Row], columns: &mut [Row]) {
        let len = self.width.next_power_of_two();
        let mut line = Scratch::new(len.div_ceil(LANES));
        let line = &mut Row::flatten_mut(&mut line)[..len];
        for (index, column) in columns.chunks_exact_mut(self.states.div_ceil(LANES)).enumerate() {
            let (lane, step) = (index / tile.steps, index % tile.steps);
            LaneLayout::Segments.read(lane, &narrow[step * self.width..][..self.width], line);
            let (column, padding) = Row::flatten_mut(column).split_at_mut(self.states);
            padding.fill(0.0);
            typed!(self.indices, all => look_up(line, self.at(all, tile.spans.rows[0] + index), column));
        }
    }
}

/// Sets each value to the entry of `line` that its index picks. The line's length is a power of two, so that masking
/// an index can stand in for checking it.
fn look_up<T: Copy + Into<u32>>(line: &[f64], indices: &[T], values: &mut [f64]) {
    let last = line.len() - 1;
    if last >= 4 {
        let line = &line[..=last];
        let entry = |index: T| line[index.into() as usize & last];
        let ((groups, rest), (indices, other_indices)) =
            (values.as_chunks_mut::<GROUP>(), indices.as_chunks::<GROUP>());
        groups
            .iter_mut()
            .zip(indices)
            .for_each(|(group, indices)| *group = std::array::from_fn(|i| entry(indices[i])));
        return rest.iter_mut().zip(other_indices).for_each(|(value, &index)| *value = entry(index));
    }
    // Choosing among so few entries is vectorised, which fetching them is not.
    let [a, b, c, d] = std::array::from_fn(|index| line[index.min(last)].to_bits());
    let (pairs, choose) = (values.iter_mut().zip(indices), std::hint::select_unpredictable);
    vectorized!(_ => if last < 2 {
        for (value, &index) in pairs {
            *value = f64::from_bits(a ^ ((a ^ b) & u64::from(index.into()).wrapping_neg()));
        }
    } else {
        for (value, &index) in pairs {
            let index = u64::from(index.into());
            *value = f64::from_bits(choose(index < 2, choose(index == 0, a, b), choose(index == 2, c, d)));
        }
    });
}

/// Writes a tile's likelihoods to its `columns` of a lattice. The logarithms that were taken out of them join
/// `shifts`. Returns whether they hold π as well.
pub fn load<R: Semiring>(
    chain: &Chain<R>,
    batch: &Batch,
    tile: &Tile,
    columns: &mut [Row],
    shifts: &mut Row,
) -> bool {
    let (evidence, emission_of) = (chain.problem.evidence, chain.problem.emission_of);
    let log_start = chain.log_start.as_ref().filter(|_| batch.begins_in(tile).next().is_some());
    let log_end = chain.log_end.as_ref().filter(|_| batch.ends_in(tile).next().is_some());
    let mut narrow = Scratch::new(emission_of.map_or(0, |of| tile.steps * of.width));
    if let Some(emission_of) = emission_of {
        evidence.log_likelihoods(&tile.spans, tile.steps, &mut narrow);
        if log_start.is_none() && log_end.is_none() {
            exponentiate::<R>(tile, &mut narrow, shifts);
            match batch.layout {
                LaneLayout::Segments => emission_of.expand_table(tile, &narrow, columns),
                LaneLayout::States => emission_of.expand_columns(tile, &narrow, columns),
            }
            return false;
        }
    }
    let (mut holds_start, may_be_plain) =
        (false, !R::LOGARITHMIC && log_end.is_none() && !chain.start.is_empty());
    batch.fill_columns(tile, columns, |table| {
        match emission_of {
            Some(emission_of) => emission_of.expand_table(tile, &narrow, table),
            None if may_be_plain && evidence.likelihoods(&tile.spans, tile.steps, table) => return,
            None => evidence.log_likelihoods(&tile.spans, tile.steps, table),
        }
        if let Some(log_start) = log_start {
            fold_in(log_start, batch.begins_in(tile), table, shifts);
            holds_start = true;
        }
        if let Some(log_end) = log_end {
            fold_in(log_end, batch.ends_in(tile), table, shifts);
        }
        exponentiate::<R>(tile, table, shifts);
    });
    holds_start
}

/// In ordinary arithmetic, turns log-likelihoods into likelihoods relative to each frame's largest, whose logarithm
/// joins `shifts`.
fn exponentiate<R: Semiring>(tile: &Tile, table: &mut [Row], shifts: &mut Row) {
    if R::LOGARITHMIC {
        return;
    }
    let states = table.len() / tile.steps;
    vectorized!(s => {
        let mut total = shifts.load(s);
        for (step, rows) in (0_i32..).zip(table.chunks_exact_mut(states)) {
            let mut largest = Vector::splat(s, f64::MIN);
            for row in &*rows {
                largest = largest.max(row.load(s));
            }
            for row in rows {
                *row = underflow::raised_log(row.load(s) - largest).row();
            }
            total += tile.lengths.load(s).gt(f64::from(step)).select(largest, 0.0);
        }
        *shifts = total.row();
    });
    exp_rows(table);
}

/// Adds a log-weight for each state to the log-likelihoods of the `chosen` steps and lanes. The largest sum is
/// taken out and joins `shifts`, so that the states that the weights allow are not measured against one that they
/// rule out, and a huge log-likelihood does not round the weights away.
fn fold_in(
    log_weights: &[f64],
    chosen: impl Iterator<Item = (usize, Lanes)>,
    table: &mut [Row],
    shifts: &mut Row,
) {
    vectorized!(s => for (step, lanes) in chosen {
        let (rows, lanes) = (&mut table[step * log_weights.len()..], Mask::from_bits(s, lanes));
        let mut largest = Vector::splat(s, f64::MIN);
        for (row, &log) in rows.iter().zip(log_weights) {
            largest = largest.max(row.load(s) + log);
        }
        for (row, &log) in rows.iter_mut().zip(log_weights) {
            let folded = if log > f64::NEG_INFINITY { row.load(s) - largest + log } else { Vector::splat(s, log) };
            *row = lanes.select(folded, row.load(s)).row();
        }
        *shifts = (shifts.load(s) + lanes.select(largest, 0.0)).row();
    });
}
