//! The tails of the standard distributions, each computed from its own end so that a small one is accurate.

use super::incomplete_beta::{LIMIT, incomplete_beta};
use crate::simd::{Mask, Operand, Row, Simd, Vector};
use crate::vectorized;

/// The two tails of a distribution about a value, or about one in each lane. Whatever they leave is the mass
/// at the value itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tails<T = f64> {
    /// P(X < value).
    pub below: T,
    /// P(X > value).
    pub above: T,
}

impl<T> Tails<T> {
    /// The two tails swapped.
    #[inline(always)]
    pub fn mirrored(self) -> Self {
        Self { below: self.above, above: self.below }
    }
}

impl Tails {
    /// The tails about a value under all that the distribution takes.
    pub const ALL_ABOVE: Self = Self { below: 0.0, above: 1.0 };
    /// The tails about a value over all that the distribution takes.
    pub const ALL_BELOW: Self = Self { below: 1.0, above: 0.0 };
    /// The tails of a distribution that is not known.
    pub const UNKNOWN: Self = Self { below: f64::NAN, above: f64::NAN };

    /// [`Vector::normal_tails`] of one number.
    pub fn normal(z: f64) -> Self {
        vectorized!(s => Vector::splat(s, z).normal_tails().rows().lane(0))
    }

    /// [`Vector::gamma_tails`] of one number.
    pub fn gamma(shape: f64, x: f64) -> Self {
        vectorized!(s => Vector::splat(s, x).gamma_tails(shape).rows().lane(0))
    }

    /// [`Vector::beta_tails`] of one number.
    pub fn beta(a: f64, b: f64, x: f64, rest: f64) -> Self {
        vectorized!(s => Vector::splat(s, x).beta_tails(rest, a, b).rows().lane(0))
    }

    /// The same tails in every lane.
    #[inline(always)]
    pub fn splat<S: Simd>(self, s: S) -> Tails<Vector<S>> {
        Tails { below: Vector::splat(s, self.below), above: Vector::splat(s, self.above) }
    }
}

impl Tails<Row> {
    /// The tails that `each` gives for each lane.
    #[inline(always)]
    pub fn from_lanes(each: impl Fn(usize) -> Tails) -> Self {
        let mut tails = Self { below: Row::default(), above: Row::default() };
        for (lane, (below, above)) in tails.below.iter_mut().zip(&mut *tails.above).enumerate() {
            Tails { below: *below, above: *above } = each(lane);
        }
        tails
    }

    /// Those of one lane.
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> Tails {
        Tails { below: self.below[lane], above: self.above[lane] }
    }

    /// The tails in registers.
    #[inline(always)]
    pub fn load<S: Simd>(&self, s: S) -> Tails<Vector<S>> {
        Tails { below: self.below.load(s), above: self.above.load(s) }
    }
}

impl<S: Simd> Tails<Vector<S>> {
    /// Of a continuous distribution, given one tail, which is the upper one in the lanes that say so.
    #[inline(always)]
    pub fn from_one(tail: Vector<S>, is_above: Mask<S>) -> Self {
        let rest = -tail + 1.0;
        Self { below: is_above.select(rest, tail), above: is_above.select(tail, rest) }
    }

    /// Of a mixture, given each part's weight. A part that has no weight in any lane is not asked for.
    #[inline(always)]
    pub fn mixed(s: S, weights: impl Iterator<Item = Row>, mut part: impl FnMut(usize) -> Self) -> Self {
        let (mut sum, mut total) = (Tails { below: 0.0, above: 0.0 }.splat(s), Vector::splat(s, 0.0));
        for (index, weight) in weights.enumerate() {
            let weight = weight.load(s);
            if weight.gt(0.0).any() {
                let Self { below, above } = part(index);
                sum =
                    Self { below: below.mul_add(weight, sum.below), above: above.mul_add(weight, sum.above) };
                total += weight;
            }
        }
        Self { below: sum.below / total, above: sum.above / total }
    }

    /// Those about `x` of a distribution that is zero with this probability, and otherwise has these tails.
    #[inline(always)]
    pub fn with_zero_mass(self, x: Vector<S>, zero_mass: impl Operand<S>) -> Self {
        let zero_mass = zero_mass.vector(x.simd());
        Self {
            below: self.below.mul_add(-zero_mass + 1.0, x.gt(0.0).select(zero_mass, 0.0)),
            above: self.above.mul_add(-zero_mass + 1.0, x.lt(0.0).select(zero_mass, 0.0)),
        }
    }

    /// These tails, but `others` in the chosen lanes.
    #[inline(always)]
    pub fn except(self, lanes: Mask<S>, others: Tails<impl Operand<S>>) -> Self {
        Self { below: lanes.select(others.below, self.below), above: lanes.select(others.above, self.above) }
    }

    /// The tails in memory.
    #[inline(always)]
    pub fn rows(self) -> Tails<Row> {
        Tails { below: self.below.row(), above: self.above.row() }
    }
}

impl<S: Simd> Vector<S> {
    /// The tails of the standard normal distribution about these values.
    #[inline(always)]
    pub fn normal_tails(self) -> Tails<Self> {
        Tails::from_one(self.normal_tail(), self.gt(0.0))
    }

    /// Those of the gamma distribution with unit scale, which is a beta distribution's limit.
    #[inline(always)]
    pub fn gamma_tails(self, shape: impl Operand<S>) -> Tails<Self> {
        self.beta_tails(LIMIT, shape, LIMIT)
    }

    /// Those of the beta distribution, about the point whose odds are `self` to `rest`.
    #[inline(always)]
    pub fn beta_tails(self, rest: impl Operand<S>, a: impl Operand<S>, b: impl Operand<S>) -> Tails<Self> {
        let s = self.simd();
        incomplete_beta([self, rest.vector(s)], [a.vector(s), b.vector(s)])
    }

    /// Those of a distribution of counts up to `most`, given `split(k)`: P(X < k) and P(X ≥ k), for whole k
    /// from 1 to `most`.
    #[inline(always)]
    pub fn count_tails(self, most: impl Operand<S>, split: impl Fn(Self) -> Tails<Self>) -> Tails<Self> {
        let most = most.vector(self.simd());
        let mut splits = [Tails::UNKNOWN.splat(self.simd()); 2];
        for (tails, k) in splits.iter_mut().zip([self.ceil(), self.floor() + 1.0]) {
            *tails = split((k.ge(1.0) & k.le(most)).select(k, 1.0))
                .except(k.lt(1.0), Tails::ALL_ABOVE)
                .except(k.gt(most), Tails::ALL_BELOW);
        }
        Tails { below: splits[0].below, above: splits[1].above }
    }
}
