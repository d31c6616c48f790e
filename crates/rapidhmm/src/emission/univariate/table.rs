//! The loops over frames, states and columns that all univariate families share.

use std::ops::Range;

use super::{Law, MOST, Value};
use crate::emission::{Density, Tails, settled};
use crate::simd::{Mask, Row, Scratch, Simd, Vector, vectors_in_registers};
use crate::{Frames, Parameters, Rng, vectorized};

/// Stands in for a missing value, so that no NaN reaches a sum. Every law can do arithmetic on it.
const STAND_IN: f64 = 0.5;

/// One law for each state and column. Its statistics are each cell's count and then its sums.
pub(in crate::emission) struct LawGrid<L> {
    laws: Vec<L>,
    width: usize,
}

/// Calls a method for the next few states: as many as are `$left`, and as suit the law and the registers,
/// of which each state `$needs` so many vectors. Evaluates to the number of states done.
macro_rules! for_some_states {
    ($left:expr, $needs:expr, $complete:expr, $table:ident.$method:ident $arguments:tt) => {
        if const { !L::LIGHT } {
            $table.$method::<S, 1, false> $arguments
        } else if $complete {
            for_some_states!(@light true, $left, $needs, $table.$method $arguments)
        } else {
            for_some_states!(@light false, $left, $needs, $table.$method $arguments)
        }
    };
    (@light $complete:literal, $left:expr, $needs:expr, $table:ident.$method:ident $arguments:tt) => {
        if const { 4 * $needs < vectors_in_registers::<S>() } && $left >= 3 {
            if $left == 3 { $table.$method::<S, 3, $complete> $arguments } else { $table.$method::<S, 4, $complete> $arguments }
        } else if const { 2 * $needs < vectors_in_registers::<S>() } && $left >= 2 {
            $table.$method::<S, 2, $complete> $arguments
        } else {
            $table.$method::<S, 1, $complete> $arguments
        }
    };
}

impl<L: Law> LawGrid<L> {
    pub fn new(laws: Vec<L>, width: usize) -> Self {
        Self { laws, width }
    }

    /// The table of a family whose parameters are all states × columns.
    pub fn of(parameters: &Parameters) -> Self {
        let law = |index| {
            let mut values = [0.0; MOST];
            values.iter_mut().zip(parameters.list()).for_each(|(to, from)| *to = from.values()[index]);
            L::new(&values[..parameters.list().len()])
        };
        Self::new((0..parameters.states() * parameters.width()).map(law).collect(), parameters.width())
    }

    /// [`Density::log_density`] for some of the states, with a row for each of them in every step of `out`.
    pub fn log_density_of(&self, states: Range<usize>, frames: &Frames, out: &mut [Row]) {
        vectorized!(s => self.fill(s, states, frames, out));
    }

    /// [`Density::accumulate`] for some of the states, with a row of `weights` for each in every step.
    pub fn accumulate_of(
        &self,
        states: Range<usize>,
        frames: &Frames,
        weights: &[Row],
        statistics: &mut [f64],
    ) {
        vectorized!(s => self.add(s, states, frames, weights, statistics));
    }

    fn law(&self, state: usize, column: usize) -> &L {
        &self.laws[state * self.width + column]
    }

    #[inline(always)]
    fn fill<S: Simd>(&self, s: S, states: Range<usize>, frames: &Frames, out: &mut [Row]) {
        let tile = DerivedFrames::new::<L, S>(s, frames, self.width);
        let bases = tile.bases::<L, S>(s);
        let mut at = StateCursor { state: states.start, row: 0, stride: states.len() };
        while at.state < states.end {
            let left = states.end - at.state;
            at.advance(for_some_states!(
                left,
                1,
                frames.is_complete(),
                self.fill_block(s, at, &tile, &bases, out)
            ));
        }
    }

    #[inline(always)]
    fn fill_block<S: Simd, const STATES: usize, const COMPLETE: bool>(
        &self,
        s: S,
        at: StateCursor,
        tile: &DerivedFrames,
        bases: &[Row],
        out: &mut [Row],
    ) -> usize {
        let width = self.width;
        let laws: [&[L]; STATES] = std::array::from_fn(|i| &self.laws[(at.state + i) * width..][..width]);
        let constants = laws.map(|laws| if COMPLETE { laws.iter().map(L::log_constant).sum() } else { 0.0 });
        for (step, (rows, out)) in tile.frames.steps().zip(out.chunks_exact_mut(at.stride)).enumerate() {
            let (mut sums, rows) = ([Vector::splat(s, 0.0); STATES], &rows[..width]);
            for i in 0..STATES {
                sums[i] = if has_base::<L, S>(s) {
                    bases[step].load(s) + constants[i]
                } else {
                    Vector::splat(s, constants[i])
                };
            }
            for column in 0..width {
                let x = rows[column].load(s);
                let value = tile.value::<L, S>(x, step, column);
                for i in 0..STATES {
                    let law = &laws[i][column];
                    sums[i] = match COMPLETE {
                        true => law.add_log_density(value, sums[i]),
                        false => x.is_nan().select(sums[i], sums[i] + law.log_density(value)),
                    };
                }
            }
            for (out, sum) in out[at.row..][..STATES].iter_mut().zip(sums) {
                *out = settled(sum).row();
            }
        }
        STATES
    }

    #[inline(always)]
    fn add<S: Simd>(
        &self,
        s: S,
        states: Range<usize>,
        frames: &Frames,
        weights: &[Row],
        statistics: &mut [f64],
    ) {
        let tile = DerivedFrames::new::<L, S>(s, frames, self.width);
        let mut at = StateCursor { state: states.start, row: 0, stride: states.len() };
        while at.state < states.end {
            let (left, complete) = (states.end - at.state, frames.is_complete());
            at.advance(for_some_states!(
                left,
                L::SUMS + 1,
                complete,
                self.add_block(s, at, &tile, weights, statistics)
            ));
        }
    }

    #[inline(always)]
    fn add_block<S: Simd, const STATES: usize, const COMPLETE: bool>(
        &self,
        s: S,
        at: StateCursor,
        tile: &DerivedFrames,
        weights: &[Row],
        statistics: &mut [f64],
    ) -> usize {
        let zero = Vector::splat(s, 0.0);
        // Weights that are read for many columns stay in the cache only if they lie side by side.
        let gathers = self.width > 4 && at.stride > STATES;
        let mut gathered = Scratch::new(if gathers { tile.frames.len() * STATES } else { 0 });
        for (to, from) in gathered.chunks_exact_mut(STATES).zip(weights.chunks_exact(at.stride)) {
            to.copy_from_slice(&from[at.row..][..STATES]);
        }
        let (weights, first) = if gathers {
            (gathered.chunks_exact(STATES), 0)
        } else {
            (weights.chunks_exact(at.stride), at.row)
        };
        let mut totals = [zero; STATES];
        for weights in weights.clone().take(if COMPLETE { usize::MAX } else { 0 }) {
            for (total, weight) in totals.iter_mut().zip(&weights[first..][..STATES]) {
                *total += weight.load(s);
            }
        }
        let mut total = [0.0; STATES];
        for i in 0..STATES {
            total[i] = totals[i].sum();
        }
        for column in 0..self.width {
            let laws: [&L; STATES] = std::array::from_fn(|i| self.law(at.state + i, column));
            let (mut counts, mut sums) = ([zero; STATES], [[zero; MOST]; STATES]);
            for (step, (rows, weights)) in tile.frames.steps().zip(weights.clone()).enumerate() {
                let (x, weights) = (rows[column].load(s), &weights[first..][..STATES]);
                let missing = if COMPLETE { Mask::splat(s, false) } else { x.is_nan() };
                let value = tile.value::<L, S>(missing.select(STAND_IN, x), step, column);
                for i in 0..STATES {
                    let weight = missing.select(0.0, weights[i].load(s));
                    counts[i] += weight;
                    laws[i].accumulate(value, weight, &mut sums[i][..L::SUMS]);
                }
            }
            for i in 0..STATES {
                let cell =
                    &mut statistics[((at.state + i) * self.width + column) * (1 + L::SUMS)..][..1 + L::SUMS];
                cell[0] += if COMPLETE { total[i] } else { counts[i].sum() };
                for which in 0..L::SUMS {
                    cell[1 + which] += sums[i][which].sum();
                }
            }
        }
        STATES
    }
}

/// A state, and its row among the `stride` rows that each step of a table of states has.
#[derive(Clone, Copy)]
struct StateCursor {
    state: usize,
    row: usize,
    stride: usize,
}

impl StateCursor {
    fn advance(&mut self, states: usize) {
        self.state += states;
        self.row += states;
    }
}

/// A constant, once the compiler has inlined it.
#[inline(always)]
fn has_base<L: Law, S: Simd>(s: S) -> bool {
    let x = Vector::splat(s, STAND_IN);
    L::log_base(Value { x, derived: [x; 2] }).is_some()
}

/// Frames, with what a law derives from each value in their first `width` columns, which are the observed ones.
pub(in crate::emission) struct DerivedFrames<'a> {
    pub frames: &'a Frames,
    width: usize,
    derived: Option<Scratch>,
}

impl<'a> DerivedFrames<'a> {
    #[inline(always)]
    pub fn new<L: Law, S: Simd>(s: S, frames: &'a Frames, width: usize) -> Self {
        if !L::DERIVES {
            return Self { frames, width, derived: None };
        }
        let mut derived = Scratch::new(2 * frames.len() * width);
        for (step, out) in frames.steps().zip(derived.as_chunks_mut().0.chunks_exact_mut(width)) {
            for (x, out) in step.iter().zip(out) {
                let [first, second] = L::derive(x.load(s).is_nan().select(STAND_IN, x.load(s)));
                *out = [first.row(), second.row()];
            }
        }
        Self { frames, width, derived: Some(derived) }
    }

    /// One column's value in a step, with a stand-in where it is missing, and the lanes in which it is.
    #[inline(always)]
    pub fn observed<L: Law, S: Simd>(&self, s: S, step: usize, column: usize) -> (Value<S>, Mask<S>) {
        let x = self.frames.rows()[step * self.frames.width() + column].load(s);
        (self.value::<L, S>(x.is_nan().select(STAND_IN, x), step, column), x.is_nan())
    }

    #[inline(always)]
    fn value<L: Law, S: Simd>(&self, x: Vector<S>, step: usize, column: usize) -> Value<S> {
        match &self.derived {
            Some(derived) if L::DERIVES => {
                let pair = &derived[2 * (step * self.width + column)..][..2];
                Value { x, derived: [pair[0].load(x.simd()), pair[1].load(x.simd())] }
            }
            _ => Value { x, derived: [x; 2] },
        }
    }

    /// For each step, the sum of the terms that all states share; nothing if the law has no such term.
    #[inline(always)]
    pub fn bases<L: Law, S: Simd>(&self, s: S) -> Scratch {
        let mut bases = Scratch::new(if has_base::<L, S>(s) { self.frames.len() } else { 0 });
        for (step, out) in bases.iter_mut().enumerate() {
            let mut sum = Vector::splat(s, 0.0);
            for column in 0..self.width {
                let (value, missing) = self.observed::<L, S>(s, step, column);
                if let Some(base) = L::log_base(value) {
                    sum = missing.select(sum, sum + base);
                }
            }
            *out = sum.row();
        }
        bases
    }
}

impl<L: Law> Density for LawGrid<L> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        self.log_density_of(0..self.laws.len() / self.width, frames, out);
    }

    fn statistics_len(&self) -> usize {
        self.laws.len() * (1 + L::SUMS)
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        self.accumulate_of(0..self.laws.len() / self.width, frames, weights, statistics);
    }

    fn sample_in_lanes(&self, state: usize, _: &[Row], rng: &mut Rng, out: &mut [Row]) {
        vectorized!(s => for (column, out) in out.iter_mut().enumerate() {
            *out = self.law(state, column).sample_in_lanes(s, rng).row();
        });
    }

    fn mean(&self, state: usize, column: usize, _: &[f64]) -> f64 {
        self.law(state, column).mean()
    }

    fn resultant(&self, state: usize, column: usize) -> f64 {
        self.law(state, column).resultant()
    }

    fn tails_in_lanes(&self, state: usize, column: usize, _: &[Row], values: &Row) -> Tails<Row> {
        vectorized!(s => self.law(state, column).tails_in_lanes(values.load(s)).rows())
    }
}
