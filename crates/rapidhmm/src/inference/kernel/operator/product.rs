//! An operator that is ready to multiply columns in one direction and layout.
//!
//! With a few states a product takes a few dozen instructions, and a call or a choice at each step would take as
//! long. So a recursion is generic over a [`Multiplier`], and [`with_multiplier`] chooses one for a whole tile.

use super::{Direction, Edges, Operator, Step};
use crate::Result;
use crate::inference::kernel::batch::{Batch, LaneLayout};
use crate::simd::{BandedMatrix, Row, Semiring, Simd, TallMatrix, Vector, WideMatrix, weighted_sum};

/// The most states for which the recursions are compiled with their number.
pub const FEW_STATES: usize = 4;

/// For each entry of a product among a few states, the weight of each entry of the column.
pub type FewWeights = [[f64; FEW_STATES]; FEW_STATES];

/// Weights in a form that a recursion can multiply by within its own loop.
#[derive(Clone, Copy)]
pub enum Packed<'a> {
    /// Constant weights among this number of states, from two to [`FEW_STATES`], with a segment in each lane.
    Few(usize, &'a FewWeights),
    /// Constant weights, with a segment in each lane.
    Tall(&'a TallMatrix),
    /// Constant weights, with the states in the lanes.
    Wide(&'a WideMatrix),
    /// The same, where the states fit in one row.
    OneRow(&'a [Row]),
    /// The same, where most moves lie on a few diagonals.
    Banded(&'a BandedMatrix),
    /// Each step's own weights, with a segment in each lane.
    Varying(&'a Edges),
}

/// The work on a row of a product that is best done while the row is in the registers.
pub trait Finish<S: Simd>: FnMut(usize, Vector<S>) -> Vector<S> {}

impl<S: Simd, F: FnMut(usize, Vector<S>) -> Vector<S>> Finish<S> for F {}

/// A way to multiply a column by the transitions.
pub trait Multiplier<R: Semiring>: Copy {
    /// The layout and the number of rows of every column, where the type alone settles them.
    const LAYOUT: Option<LaneLayout> = None;
    const HEIGHT: Option<usize> = None;

    /// Writes to `out` what `finish` makes of each row of the product, given its index.
    fn apply<S: Simd>(self, s: S, step: Step, column: &[Row], out: &mut [Row], finish: impl Finish<S>);

    /// Writes the product as it is.
    #[inline(always)]
    fn store<S: Simd>(self, s: S, step: Step, column: &[Row], out: &mut [Row]) {
        self.apply(
            s,
            step,
            column,
            out,
            #[inline(always)]
            |_, sum| sum,
        );
    }

    /// The batch's layout and the rows in its columns, as constants where they can be.
    #[inline(always)]
    fn shape(batch: &Batch) -> (LaneLayout, usize) {
        (Self::LAYOUT.unwrap_or(batch.layout), Self::HEIGHT.unwrap_or(batch.height()))
    }
}

/// Evaluates an expression with `$multiplier` bound to a [`Product`] in the arithmetic `$semiring`.
///
/// If the product's weights are packed for a few states or in one of the listed `$form`s, the multiplier is of their
/// own type. Otherwise it is the product itself, which makes a call at each step. So is any in log-sum-exp, which is
/// too slow to gain from inlining.
macro_rules! with_multiplier {
    ($semiring:ty, $product:expr, [$($form:ident),*], $multiplier:ident => $body:expr) => {{
        use $crate::inference::kernel::operator::{Few, Packed};
        let $multiplier = $product;
        if const { <$semiring>::LOGARITHMIC && <$semiring>::SUMS } {
            $body
        } else {
            match $multiplier.packed {
                Some(Packed::Few(2, weights)) => { let $multiplier = Few::<2>(weights); $body }
                Some(Packed::Few(3, weights)) => { let $multiplier = Few::<3>(weights); $body }
                Some(Packed::Few(4, weights)) => { let $multiplier = Few::<4>(weights); $body }
                Some(Packed::OneRow($multiplier)) => $body,
                $(Some(Packed::$form($multiplier)) => $body,)*
                _ => $body,
            }
        }
    }};
}

pub(in crate::inference::kernel) use with_multiplier;

/// An operator with its direction and layout, and its packed weights if it has any.
pub struct Product<'a, R> {
    operator: &'a dyn Operator<R>,
    direction: Direction,
    layout: LaneLayout,
    pub packed: Option<Packed<'a>>,
}

impl<R: Semiring> dyn Operator<R> + '_ {
    /// The product in one direction and layout.
    pub fn product(&self, direction: Direction, layout: LaneLayout) -> Result<Product<'_, R>> {
        Ok(Product { packed: self.prepare(direction, layout)?, operator: self, direction, layout })
    }
}

impl<R: Semiring> Product<'_, R> {
    /// Writes the product.
    #[inline]
    pub fn write(&self, step: Step, column: &[Row], out: &mut [Row]) {
        match self.packed {
            Some(packed) if !(R::LOGARITHMIC && R::SUMS) => packed.write::<R>(step, column, out),
            _ => self.operator.multiply(self.direction, self.layout, step, column, out),
        }
    }
}

impl Packed<'_> {
    /// Writes the product.
    #[inline(never)]
    pub fn write<R: Semiring>(&self, step: Step, column: &[Row], out: &mut [Row]) {
        fn write<R: Semiring>(multiplier: impl Multiplier<R>, step: Step, column: &[Row], out: &mut [Row]) {
            crate::vectorized!(s => multiplier.store(s, step, column, out));
        }
        match *self {
            Self::Few(2, weights) => write::<R>(Few::<2>(weights), step, column, out),
            Self::Few(3, weights) => write::<R>(Few::<3>(weights), step, column, out),
            Self::Few(_, weights) => write::<R>(Few::<4>(weights), step, column, out),
            Self::Tall(matrix) => write::<R>(matrix, step, column, out),
            Self::Wide(matrix) => write::<R>(matrix, step, column, out),
            Self::OneRow(weights) => write::<R>(weights, step, column, out),
            Self::Banded(matrix) => write::<R>(matrix, step, column, out),
            Self::Varying(edges) => write::<R>(edges, step, column, out),
        }
    }
}

impl<R: Semiring> Multiplier<R> for &Product<'_, R> {
    #[inline(always)]
    fn apply<S: Simd>(self, s: S, step: Step, column: &[Row], out: &mut [Row], mut finish: impl Finish<S>) {
        self.write(step, column, out);
        for (index, sum) in out.iter_mut().enumerate() {
            *sum = finish(index, sum.load(s)).row();
        }
    }

    #[inline(always)]
    fn store<S: Simd>(self, _: S, step: Step, column: &[Row], out: &mut [Row]) {
        self.write(step, column, out);
    }
}

/// The weights among a number of states that the compiler knows.
#[derive(Clone, Copy)]
pub struct Few<'a, const STATES: usize>(pub &'a FewWeights);

impl<R: Semiring, const STATES: usize> Multiplier<R> for Few<'_, STATES> {
    const LAYOUT: Option<LaneLayout> = Some(LaneLayout::Segments);
    const HEIGHT: Option<usize> = Some(STATES);

    #[inline(always)]
    fn apply<S: Simd>(self, s: S, _: Step, column: &[Row], out: &mut [Row], mut finish: impl Finish<S>) {
        let column = &column[..STATES];
        for (index, weights) in self.0[..STATES].iter().enumerate() {
            let mut sum = R::times(column[0].load(s), Vector::splat(s, weights[0]));
            for other in 1..STATES {
                sum = R::times_plus(column[other].load(s), Vector::splat(s, weights[other]), sum);
            }
            out[index] = finish(index, sum).row();
        }
    }
}

/// For each entry of the column, its weights in all entries of the product.
impl<R: Semiring> Multiplier<R> for &[Row] {
    const LAYOUT: Option<LaneLayout> = Some(LaneLayout::States);
    const HEIGHT: Option<usize> = Some(1);

    #[inline(always)]
    fn apply<S: Simd>(self, s: S, _: Step, column: &[Row], out: &mut [Row], mut finish: impl Finish<S>) {
        out[0] = finish(0, weighted_sum::<R, S>(s, self, &column[0][..self.len()])).row();
    }
}

macro_rules! matrices {
    ($($matrix:ty: $layout:ident),*) => {$(
        impl<R: Semiring> Multiplier<R> for &$matrix {
            const LAYOUT: Option<LaneLayout> = Some(LaneLayout::$layout);

            #[inline(always)]
            fn apply<S: Simd>(self, s: S, _: Step, column: &[Row], out: &mut [Row], mut finish: impl Finish<S>) {
                self.multiply::<R, S>(s, column, #[inline(always)] |index, sum| out[index] = finish(index, sum).row());
            }
        }
    )*};
}

matrices!(TallMatrix: Segments, WideMatrix: States, BandedMatrix: States);

impl<R: Semiring> Multiplier<R> for &Edges {
    const LAYOUT: Option<LaneLayout> = Some(LaneLayout::Segments);

    #[inline(always)]
    fn apply<S: Simd>(self, s: S, step: Step, column: &[Row], out: &mut [Row], mut finish: impl Finish<S>) {
        for (state, out) in out.iter_mut().enumerate() {
            let mut sum = Vector::splat(s, R::ZERO);
            for edge in self.of(state) {
                let (weight, value) = (&step.weights[edge.number as usize], &column[edge.other as usize]);
                sum = R::times_plus(weight.load(s), value.load(s), sum);
            }
            *out = finish(state, sum).row();
        }
    }
}
