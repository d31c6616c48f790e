//! The three arithmetics in which one recursion gives the likelihood, its logarithm or the best path.

use super::{Simd, Vector};

/// A way to add and multiply probabilities.
pub trait Semiring: Send + Sync + 'static {
    /// Whether numbers stand for their exponentials.
    const LOGARITHMIC: bool;
    /// Whether alternatives add up, as opposed to the best one standing for all.
    const SUMS: bool = true;
    /// An impossible event.
    const ZERO: f64 = if Self::LOGARITHMIC { f64::NEG_INFINITY } else { 0.0 };
    /// A certain event.
    const ONE: f64 = if Self::LOGARITHMIC { 0.0 } else { 1.0 };

    /// One event or the other.
    fn plus<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S>;

    /// The sum over all lanes, in every lane.
    fn total<S: Simd>(a: Vector<S>) -> Vector<S>;

    /// One event and the other.
    #[inline(always)]
    fn times<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S> {
        if Self::LOGARITHMIC { a + b } else { a * b }
    }

    /// The same for two plain numbers.
    #[inline(always)]
    fn product(a: f64, b: f64) -> f64 {
        if Self::LOGARITHMIC { a + b } else { a * b }
    }

    /// `a` times `b`, plus `sum`.
    #[inline(always)]
    fn times_plus<S: Simd>(a: Vector<S>, b: Vector<S>, sum: Vector<S>) -> Vector<S> {
        if Self::LOGARITHMIC { Self::plus(a + b, sum) } else { a.mul_add(b, sum) }
    }

    /// What `a` must be multiplied by to give one; zero for zero.
    #[inline(always)]
    fn inverse<S: Simd>(a: Vector<S>) -> Vector<S> {
        a.gt(Self::ZERO).select(if Self::LOGARITHMIC { -a } else { a.recip() }, Self::ZERO)
    }

    /// The probability that a number stands for.
    #[inline(always)]
    fn probability<S: Simd>(a: Vector<S>) -> Vector<S> {
        if Self::LOGARITHMIC { a.exp() } else { a }
    }
}

/// Ordinary arithmetic.
pub struct SumProduct;

impl Semiring for SumProduct {
    const LOGARITHMIC: bool = false;

    #[inline(always)]
    fn plus<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S> {
        a + b
    }

    #[inline(always)]
    fn total<S: Simd>(a: Vector<S>) -> Vector<S> {
        Vector::splat(a.simd(), a.sum())
    }
}

/// Logarithms, where only the better of two alternatives counts: Viterbi's arithmetic.
pub struct MaxPlus;

impl Semiring for MaxPlus {
    const LOGARITHMIC: bool = true;
    const SUMS: bool = false;

    #[inline(always)]
    fn plus<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S> {
        a.max(b)
    }

    #[inline(always)]
    fn total<S: Simd>(a: Vector<S>) -> Vector<S> {
        Vector::splat(a.simd(), a.largest())
    }
}

/// Logarithms, added by log-sum-exp: slow, but nothing underflows.
pub struct LogSumExp;

impl Semiring for LogSumExp {
    const LOGARITHMIC: bool = true;

    // One copy serves every kernel, since a call costs little beside an `exp` and a `ln`.
    #[inline(never)]
    fn plus<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S> {
        a.simd().vectorize(
            #[inline(always)]
            || {
                // Shift by the larger term, so that no exponential overflows.
                let larger = a.max(b);
                let gap = a.min(b) - larger.max(f64::MIN);
                if gap.lt(-40.0).all() { larger } else { larger + (gap.exp() + 1.0).ln() }
            },
        )
    }

    #[inline(always)]
    fn total<S: Simd>(a: Vector<S>) -> Vector<S> {
        let largest = a.largest().max(f64::MIN);
        Vector::splat(a.simd(), largest + (a - largest).exp().sum().ln())
    }
}
