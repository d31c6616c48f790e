//! A full matrix for each row, out of a stack that is read in place.
//!
//! With a segment in each lane, the lanes' matrices are transposed into lane order and treated as computed weights
//! are. That suits a few states. With the states in the lanes, a matrix is multiplied where it lies.

use std::borrow::Cow;

use super::conversion::Conversion;
use super::{Counting, Direction, Edge, Inlined, Operator, Profile, Step, Varying};
use crate::inference::kernel::batch::{LaneLayout, Tile};
use crate::inference::kernel::underflow;
use crate::inference::{Evidence, Stack};
use crate::simd::{GROUP, LANES, Row, Scratch, Semiring, Simd, Vector, into_lanes};
use crate::{Result, vectorized};

/// A stack of up to so many weights is converted once. A larger one is converted a matrix at a time.
const MOST_CONVERTED: usize = 1 << 21;
/// The multiply-adds that it takes to bring a weight into lane order, and to convert it.
const TRANSPOSING_COST: usize = 8;
const CONVERTING_COST: usize = 20;

pub struct Stacked<'a> {
    stack: &'a Stack<'a>,
    matrices: Cow<'a, [f64]>,
    /// What is still to be done to a matrix as it is read.
    conversion: Option<Conversion>,
    in_lanes: Varying<'a>,
    profile: Profile,
}

impl<'a> Stacked<'a> {
    pub fn new<R: Semiring>(stack: &'a Stack<'a>, floor: f64) -> Self {
        let (states, terms) = (stack.moves.states(), stack.moves.count());
        let whole = Conversion::new::<R>(stack.scale, stack.extent.most, floor);
        let (mut matrices, mut conversion) = (Cow::Borrowed(stack.matrices), Some(whole));
        conversion.take_if(|conversion| conversion.changes_nothing(&stack.extent));
        if let Some(conversion) = conversion.take_if(|_| matrices.len() <= MOST_CONVERTED) {
            conversion.slice(matrices.to_mut());
        }
        let converting = if conversion.is_some() { CONVERTING_COST * terms } else { 0 };
        let profile = Profile {
            states,
            terms,
            cost_in_lanes: converting + TRANSPOSING_COST * terms,
            cost_alone: Some(converting),
            weights_per_step: terms,
            is_sparse: false,
            least_weight: whole.least(&stack.extent),
            log_factor: whole.log_factor,
        };
        Self { stack, matrices, conversion, in_lanes: Varying::new::<R>(&stack.moves, floor), profile }
    }

    /// The stack from the matrix of a row on, unconverted; empty if no move leads into that row.
    #[inline(always)]
    fn stack_from(&self, row: usize) -> &[f64] {
        match self.stack.index.get(row) {
            Some(&number) if number != Stack::NO_MATRIX => {
                &self.matrices[number as usize * self.profile.terms..]
            }
            _ => &[],
        }
    }

    /// Hands `read` the matrix of a row, followed by at least [`LANES`] numbers that may be anything. Where there
    /// is no matrix, its weights are `R::ZERO`.
    #[inline(always)]
    fn with_matrix<R: Semiring>(&self, row: usize, read: impl FnOnce(&[f64])) {
        let (stack, terms) = (self.stack_from(row), self.profile.terms);
        let is_in_place = self.conversion.is_none() && stack.len() >= terms + LANES;
        let mut copy = Scratch::new(if is_in_place { 0 } else { terms.div_ceil(LANES) + 1 });
        if !is_in_place {
            let (matrix, padding) = Row::flatten_mut(&mut copy).split_at_mut(terms.min(stack.len()));
            matrix.copy_from_slice(&stack[..matrix.len()]);
            padding.fill(R::ZERO);
            self.conversion.inspect(|conversion| conversion.slice(matrix));
        }
        read(if is_in_place { stack } else { Row::flatten(&copy) });
    }
}

impl<R: Semiring> Operator<R> for Stacked<'_> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn load_weights(&self, _: &dyn Evidence, tile: &Tile, out: &mut [Row]) {
        let none = if self.conversion.is_some() { self.stack.scale.zero() } else { R::ZERO };
        vectorized!(s => for (step, out) in out.chunks_exact_mut(self.profile.terms).enumerate() {
            let mut stacks = [&[][..]; LANES];
            for lane in 0..LANES {
                stacks[lane] = self.stack_from(tile.spans.rows[lane] + step);
            }
            into_lanes(s, out, #[inline(always)] |lane, first| {
                // Choosing between references, not values, keeps the group in one load.
                let (rest, spare) = (stacks[lane].get(first..).unwrap_or_default(), &mut [0.0; GROUP]);
                *rest.first_chunk().unwrap_or_else(|| pad(rest, none, spare))
            });
        });
        self.conversion.inspect(|conversion| conversion.slice(Row::flatten_mut(out)));
    }

    fn prepare(&self, direction: Direction, layout: LaneLayout) -> Result<Option<Inlined<'_>>> {
        Operator::<R>::prepare(&self.in_lanes, direction, layout)
    }

    fn multiply(
        &self,
        direction: Direction,
        layout: LaneLayout,
        step: Step,
        column: &[Row],
        out: &mut [Row],
    ) {
        if layout == LaneLayout::Segments {
            return Operator::<R>::multiply(&self.in_lanes, direction, layout, step, column, out);
        }
        let states = self.profile.states;
        self.with_matrix::<R>(step.row, |matrix| {
            vectorized!(s => match direction {
                Direction::Forward => add_rows::<R, _>(s, matrix, &Row::flatten(column)[..states], out),
                Direction::Backward => dot_rows::<R, _>(s, matrix, states, column, out),
            })
        });
    }

    fn origins<'s>(&'s self, step: Step, lane: usize, target: usize, spare: &'s mut Vec<Edge>) -> &'s [Edge] {
        if !step.weights.is_empty() {
            return Operator::<R>::origins(&self.in_lanes, step, lane, target, spare);
        }
        let stack = self.stack_from(step.row);
        let (states, len) = (self.profile.states, self.profile.states.min(stack.len()));
        spare.clear();
        let (read, mut write) = (
            |origin| stack[origin * states + target],
            |origin, weight| spare.push(Edge::from(origin, weight)),
        );
        match self.conversion {
            Some(conversion) => conversion.each(len, read, write),
            None => (0..len).for_each(|origin| write(origin, read(origin))),
        }
        spare
    }

    fn weigh_origins(&self, step: Step, targets: &Row, out: &mut [Row]) {
        if step.weights.is_empty() {
            super::weigh_listed_origins::<R>(self, step, targets, out);
        } else {
            Operator::<R>::weigh_origins(&self.in_lanes, step, targets, out);
        }
    }

    fn count(&self, counting: &Counting, _: &mut [Row], counts: &mut [f64]) {
        let (&Counting { tile, before, ratios, .. }, Profile { states, terms, .. }) =
            (counting, self.profile);
        let (mut line, mut joint) =
            (Scratch::filled(states.div_ceil(LANES), R::ZERO), Scratch::new(terms / LANES + 2));
        let joint = Row::flatten_mut(&mut joint);
        for lane in 0..LANES {
            let weight = counting.sequence_weights.map_or(1.0, |weights| weights[lane]);
            for step in 0..tile.lengths[lane] as usize {
                let (row, first) = (tile.spans.rows[lane] + step, step * states);
                if self.stack.index[row] == Stack::NO_MATRIX {
                    continue;
                }
                for (ratio, ratios) in
                    Row::flatten_mut(&mut line).iter_mut().zip(&ratios[first..first + states])
                {
                    *ratio = ratios[lane];
                }
                // What runs over the end of one origin's moves is overwritten by the next origin's.
                self.with_matrix::<R>(row, |matrix| vectorized!(s => for origin in 0..states {
                    let before = Vector::splat(s, before[first + origin][lane]);
                    for (at, ratios) in (origin * states..).step_by(LANES).zip(&*line) {
                        let product = R::times(R::times(before, ratios.load(s)), Vector::from_slice(s, &matrix[at..]));
                        let counts = underflow::posterior::<R, _>(product) * weight;
                        joint[at..at + LANES].copy_from_slice(&*counts.row());
                    }
                }));
                let (at, joint) = (self.stack.index[row] as usize * terms, &joint[..terms]);
                match counting.by_matrix {
                    // SAFETY: no other row has this matrix, and one task at a time has this row.
                    Some(out) => unsafe { out.fill(at, terms, |out| out.copy_from_slice(joint)) },
                    None => counts[at..].iter_mut().zip(joint).for_each(|(count, term)| *count += term),
                }
            }
        }
    }
}

/// The last few weights of a stack, as a whole group.
#[cold]
fn pad<'s>(values: &[f64], padding: f64, group: &'s mut [f64; GROUP]) -> &'s [f64; GROUP] {
    *group = std::array::from_fn(|index| values.get(index).copied().unwrap_or(padding));
    group
}

/// The forward product: the sum of the matrix's rows, each times its entry of the vector. It reads the matrix in
/// order, a few rows at a time.
#[inline(always)]
fn add_rows<R: Semiring, S: Simd>(s: S, matrix: &[f64], vector: &[f64], out: &mut [Row]) {
    const TOGETHER: usize = 4;
    let states = vector.len();
    out.fill(Row::splat(R::ZERO));
    for (first, values) in (0..).step_by(TOGETHER * states).zip(vector.chunks(TOGETHER)) {
        for (at, out) in (first..).step_by(LANES).zip(&mut *out) {
            let mut sum = out.load(s);
            for (origin, &value) in values.iter().enumerate() {
                let weights = Vector::from_slice(s, &matrix[at + origin * states..]);
                sum = R::times_plus(Vector::splat(s, value), weights, sum);
            }
            *out = sum.row();
        }
    }
    // The lanes past the last state have been reading the beginning of the next row.
    Row::flatten_mut(out)[states..].fill(R::ZERO);
}

/// The backward product: each row of the matrix times the vector.
#[inline(always)]
fn dot_rows<R: Semiring, S: Simd>(s: S, matrix: &[f64], states: usize, vector: &[Row], out: &mut [Row]) {
    let (out, padding) = Row::flatten_mut(out).split_at_mut(states);
    padding.fill(R::ZERO);
    let (last, whole) = (vector.len() - 1, &vector[..vector.len() - 1]);
    let is_state = LaneLayout::States.holds_state(s, last, states);
    for (first, out) in (0..).step_by(states).zip(out) {
        let weights = is_state.select(Vector::from_slice(s, &matrix[first + last * LANES..]), R::ZERO);
        let mut sum = R::times(weights, vector[last].load(s));
        for (at, values) in (first..).step_by(LANES).zip(whole) {
            sum = R::times_plus(Vector::from_slice(s, &matrix[at..]), values.load(s), sum);
        }
        *out = R::total(sum).row()[0];
    }
}
