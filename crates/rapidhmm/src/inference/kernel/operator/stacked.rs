//! A full matrix for each row, out of a stack that is read in place.
//!
//! With a segment in each lane, the lanes' matrices are transposed into lane order and treated as computed weights
//! are. That suits a few states. With the states in the lanes, a matrix is multiplied where it lies.

use std::borrow::Cow;

use super::conversion::Conversion;
use super::{Counting, Direction, Edge, Operator, Packed, Profile, Step, Varying};
use crate::inference::kernel::batch::{LaneLayout, Tile};
use crate::inference::kernel::underflow;
use crate::inference::{Evidence, Stack};
use crate::simd::{GROUP, LANES, Row, Scratch, Semiring, Simd, Vector, into_lanes, prefetch};
use crate::{Result, vectorized};

/// A stack of up to so many weights is converted once. A larger one is converted a matrix at a time.
const MOST_CONVERTED: usize = 1 << 21;
/// The multiply-adds that it takes to bring a weight into lane order, and to convert it.
const TRANSPOSING_COST: usize = 8;
const CONVERTING_COST: usize = 20;

pub struct Stacked<'a> {
    stack: &'a Stack<'a>,
    matrices: Cow<'a, [f64]>,
    /// A copy of the last weights, so that a vector may be read from any of them. A matrix that rules every move out
    /// follows.
    tail: Vec<f64>,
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
        let mut tail = matrices[matrices.len().saturating_sub(terms + LANES)..].to_vec();
        tail.resize(
            tail.len() + terms + LANES,
            if conversion.is_some() { stack.scale.zero() } else { R::ZERO },
        );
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
        Self { stack, matrices, tail, conversion, in_lanes: Varying::new::<R>(&stack.moves, floor), profile }
    }

    /// The matrix of a row before [`conversion`](Self::conversion), followed by [`LANES`] numbers that may be anything.
    /// Where no move leads into the row, it rules every move out.
    #[inline(always)]
    fn stored(&self, row: usize) -> &[f64] {
        let (len, all) = (self.profile.terms + LANES, self.matrices.len());
        let number = self.stack.index.get(row).filter(|&&number| number != Stack::NO_MATRIX);
        let first = number.map_or(all, |&number| number as usize * self.profile.terms);
        match self.matrices.get(first..first + len) {
            Some(matrix) => matrix,
            None => &self.tail[self.tail.len() - len - (all - first)..][..len],
        }
    }

    /// Hands `read` the same in the arithmetic.
    #[inline(always)]
    fn with_matrix(&self, row: usize, read: impl FnOnce(&[f64])) {
        let mut matrix = self.stored(row);
        let mut copy = Scratch::new(self.conversion.map_or(0, |_| matrix.len().div_ceil(LANES)));
        if let Some(conversion) = self.conversion {
            let copy = &mut Row::flatten_mut(&mut copy)[..matrix.len()];
            copy.copy_from_slice(matrix);
            conversion.slice(copy);
            matrix = copy;
        }
        read(matrix);
    }
}

impl<R: Semiring> Operator<R> for Stacked<'_> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn load_weights(&self, _: &dyn Evidence, tile: &Tile, out: &mut [Row]) {
        let groups = self.profile.terms.div_ceil(GROUP);
        tile.spans.rows.iter().for_each(|row| prefetch(self.stack.index.as_ptr(), row + tile.steps + LANES));
        vectorized!(s => for (step, out) in out.chunks_exact_mut(self.profile.terms).enumerate() {
            let mut matrices: [&[[f64; GROUP]]; LANES] = [&[]; LANES];
            for (matrix, first) in matrices.iter_mut().zip(&tile.spans.rows) {
                *matrix = &self.stored(first + step).as_chunks().0[..groups];
            }
            into_lanes(s, out, #[inline(always)] |lane, first| matrices[lane][first / GROUP]);
        });
        self.conversion.inspect(|conversion| conversion.slice(Row::flatten_mut(out)));
    }

    fn prepare(&self, direction: Direction, layout: LaneLayout) -> Result<Option<Packed<'_>>> {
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
        self.with_matrix(step.row, |matrix| {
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
        let (states, matrix) = (self.profile.states, self.stored(step.row));
        spare.clear();
        spare.extend((0..states).map(|origin| Edge::from(origin, matrix[origin * states + target])));
        if let Some(conversion) = self.conversion {
            conversion.edges(spare);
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
                self.with_matrix(row, |matrix| vectorized!(s => for origin in 0..states {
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
