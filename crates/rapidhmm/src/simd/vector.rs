//! Sixteen numbers, in memory and in registers.

use std::ops::{
    Add, AddAssign, BitAnd, BitOr, Deref, DerefMut, Div, Mul, MulAssign, Neg, Not, Sub, SubAssign,
};

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

/// How many independent numbers each operation works on: enough to hide a multiply-add's latency.
pub const LANES: usize = 16;

/// One number for each lane, in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Row(pub [f64; LANES]);

impl Row {
    /// The same value in every lane.
    #[inline(always)]
    pub const fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    /// The number of each lane, from 0.
    pub(crate) const NUMBERS: Self =
        Self([0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.]);

    /// The first [`LANES`] of these values, with `padding` in the lanes left over.
    #[inline(always)]
    pub(crate) fn padded(values: &[f64], padding: f64) -> Self {
        Self(std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(padding)))
    }

    /// One lane of a row that holds [indices](Vector::index_bits).
    #[inline(always)]
    pub(crate) fn index(&self, lane: usize) -> usize {
        self.0[lane].to_bits() as usize
    }

    /// The row in registers.
    #[inline(always)]
    pub fn load<S: Simd>(&self, s: S) -> Vector<S> {
        Vector::from_slice(s, &self.0)
    }

    /// The numbers of some rows, end to end.
    #[inline(always)]
    pub fn flatten(rows: &[Self]) -> &[f64] {
        bytemuck::cast_slice(rows)
    }

    /// The numbers of some rows, end to end, for writing.
    #[inline(always)]
    pub fn flatten_mut(rows: &mut [Self]) -> &mut [f64] {
        bytemuck::cast_slice_mut(rows)
    }
}

impl Deref for Row {
    type Target = [f64; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// One number for each lane, in registers. The second operand of any operation may be a plain `f64`.
#[derive(Clone, Copy, Debug)]
pub struct Vector<S: Simd>(pub(super) f64x8<S>, pub(super) f64x8<S>);

/// One truth value for each lane.
#[derive(Clone, Copy)]
pub struct Mask<S: Simd>(mask64x8<S>, mask64x8<S>);

/// A [`Vector`], or a number that stands for itself in every lane.
pub trait Operand<S: Simd>: Copy {
    /// The operand as a vector.
    fn vector(self, s: S) -> Vector<S>;
}

impl<S: Simd> Operand<S> for Vector<S> {
    #[inline(always)]
    fn vector(self, _: S) -> Self {
        self
    }
}

impl<S: Simd> Operand<S> for f64 {
    #[inline(always)]
    fn vector(self, s: S) -> Vector<S> {
        Vector::splat(s, self)
    }
}

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident -> $output:ident = $native:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name(self) -> $output<S> {
            $output(self.0.$native(), self.1.$native())
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident -> $output:ident = $native:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name(self, other: impl Operand<S>) -> $output<S> {
            let other = other.vector(self.simd());
            $output(self.0.$native(other.0), self.1.$native(other.1))
        }
    )*};
}

impl<S: Simd> Vector<S> {
    /// The same value in every lane.
    #[inline(always)]
    pub fn splat(s: S, value: f64) -> Self {
        let half = f64x8::splat(s, value);
        Self(half, half)
    }

    /// The first [`LANES`] of these numbers.
    #[inline(always)]
    pub(crate) fn from_slice(s: S, values: &[f64]) -> Self {
        let (low, high) = values[..LANES].split_at(LANES / 2);
        Self(f64x8::from_slice(s, low), f64x8::from_slice(s, high))
    }

    /// The instruction set that holds this vector.
    #[inline(always)]
    pub fn simd(self) -> S {
        self.0.simd
    }

    /// The vector in memory.
    #[inline(always)]
    pub fn row(self) -> Row {
        let mut row = Row::default();
        self.0.store_slice(&mut row.0[..8]);
        self.1.store_slice(&mut row.0[8..]);
        row
    }

    /// `self * factor + term`, fused where the processor can.
    #[inline(always)]
    pub fn mul_add(self, factor: impl Operand<S>, term: impl Operand<S>) -> Self {
        let (factor, term) = (factor.vector(self.simd()), term.vector(self.simd()));
        Self(self.0.mul_add(factor.0, term.0), self.1.mul_add(factor.1, term.1))
    }

    /// `1 / self`.
    #[inline(always)]
    pub fn recip(self) -> Self {
        Self::splat(self.simd(), 1.0) / self
    }

    /// The sum over the lanes.
    #[inline(always)]
    pub fn sum(self) -> f64 {
        (self.0 + self.1).reduce_sum()
    }

    /// The largest lane.
    #[inline(always)]
    pub fn largest(self) -> f64 {
        self.0.max(self.1).reduce_max()
    }

    /// Whether every lane lies between two numbers. A lane that holds NaN may count as either.
    #[inline(always)]
    pub(crate) fn is_within(self, least: f64, most: f64) -> bool {
        (self.0.min(self.1).simd_ge(least) & self.0.max(self.1).simd_le(most)).all_true()
    }

    unary! {
        /// The absolute value.
        abs -> Vector = abs;
        /// The square root.
        sqrt -> Vector = sqrt;
        /// The nearest whole number.
        round -> Vector = round_ties_even;
        /// The whole number at or below.
        floor -> Vector = floor;
        /// The whole number at or above.
        ceil -> Vector = ceil;
        /// Which lanes hold NaN, the mark of a missing value.
        is_nan -> Mask = is_nan;
    }

    binary! {
        /// The larger of the two; either one where a lane holds NaN.
        max -> Vector = max;
        /// The smaller of the two; either one where a lane holds NaN.
        min -> Vector = min;
        /// Which lanes equal the other's.
        eq -> Mask = simd_eq;
        /// Which lanes are less than the other's.
        lt -> Mask = simd_lt;
        /// Which lanes are at most the other's.
        le -> Mask = simd_le;
        /// Which lanes are greater than the other's.
        gt -> Mask = simd_gt;
        /// Which lanes are at least the other's.
        ge -> Mask = simd_ge;
    }
}

macro_rules! arithmetic {
    ($($trait:ident $name:ident $(, $assign_trait:ident $assign:ident)?;)*) => {$(
        impl<S: Simd, T: Operand<S>> $trait<T> for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $name(self, other: T) -> Self {
                let other = other.vector(self.simd());
                Self(self.0.$name(other.0), self.1.$name(other.1))
            }
        }
        $(impl<S: Simd, T: Operand<S>> $assign_trait<T> for Vector<S> {
            #[inline(always)]
            fn $assign(&mut self, other: T) {
                *self = self.$name(other);
            }
        })?
    )*};
}

arithmetic! {
    Add add, AddAssign add_assign;
    Sub sub, SubAssign sub_assign;
    Mul mul, MulAssign mul_assign;
    Div div;
}

impl<S: Simd> Neg for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

impl<S: Simd> Mask<S> {
    /// The same truth value in every lane.
    #[inline(always)]
    pub fn splat(s: S, value: bool) -> Self {
        let half = mask64x8::splat(s, value);
        Self(half, half)
    }

    /// True in the lanes whose bits are set, the lowest for lane 0.
    #[inline(always)]
    pub fn from_bits(s: S, bits: u16) -> Self {
        let [low, high] = bits.to_le_bytes();
        Self(mask64x8::from_bitmask(s, low.into()), mask64x8::from_bitmask(s, high.into()))
    }

    /// A bit for each lane that is true, the lowest for lane 0.
    #[inline(always)]
    pub fn bits(self) -> u16 {
        u16::from_le_bytes([self.0.to_bitmask() as u8, self.1.to_bitmask() as u8])
    }

    /// The lanes that are true, in order.
    #[inline(always)]
    pub fn lanes(self) -> impl Iterator<Item = usize> {
        let mut bits = self.bits();
        std::iter::from_fn(move || {
            let lane = bits.trailing_zeros() as usize;
            bits &= bits.wrapping_sub(1);
            (lane < LANES).then_some(lane)
        })
    }

    /// `yes` in the lanes that are true and `no` in the others.
    #[inline(always)]
    pub fn select(self, yes: impl Operand<S>, no: impl Operand<S>) -> Vector<S> {
        let (yes, no) = (yes.vector(self.0.token()), no.vector(self.0.token()));
        Vector(self.0.select(yes.0, no.0), self.1.select(yes.1, no.1))
    }

    /// Whether any lane is true.
    #[inline(always)]
    pub fn any(self) -> bool {
        (self.0 | self.1).any_true()
    }

    /// Whether every lane is true.
    #[inline(always)]
    pub fn all(self) -> bool {
        (self.0 & self.1).all_true()
    }
}

impl<S: Simd> BitAnd for Mask<S> {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0, self.1 & other.1)
    }
}

impl<S: Simd> BitOr for Mask<S> {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0, self.1 | other.1)
    }
}

impl<S: Simd> Not for Mask<S> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(!self.0, !self.1)
    }
}
