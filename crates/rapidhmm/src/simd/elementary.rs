//! `exp` and `ln` in every lane, to within two units in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u64x8};

use super::{LANES, Row, Simd, Vector, bulky};

/// The argument for which [`Vector::exp_in_range`] is exactly zero.
pub(crate) const LN_ZERO: f64 = -709.0;

/// ln 2 in two parts, the first so short that its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0xffff_ffff);
const LN_2_LOW: f64 = 4.749_325_039_031_672_6e-7;
const MANTISSA_BITS: u32 = 52;
/// Adding 2⁵² to a small number rounds it to a whole one, which then stands in the lowest bits.
const TWO_52: f64 = (1_u64 << MANTISSA_BITS) as f64;

/// The Chebyshev fit to (eʳ - 1 - r) / r² for |r| ≤ ½ ln 2: its odd and its even terms, highest power first.
const EXP_TERMS: [[f64; 2]; 5] = [
    [2.510_521_700_472_074_5e-8, 2.762_637_106_569_635_4e-7],
    [2.755_725_540_020_642_2e-6, 2.480_150_431_378_554e-5],
    [1.984_126_987_482_062_7e-4, 1.388_888_893_251_478e-3],
    [8.333_333_333_326_136e-3, 4.166_666_666_657_306_6e-2],
    [0.166_666_666_666_666_7, 0.500_000_000_000_000_6],
];

/// The Chebyshev fit to (2 atanh(z) / z - 2) / z², in powers of z², for |z| ≤ (√2 - 1) / (√2 + 1).
const LN_TERMS: [f64; 7] = [
    0.146_165_854_248_886_23,
    0.153_317_106_182_107_73,
    0.181_828_894_556_749_47,
    0.222_222_111_302_598_78,
    0.285_714_286_260_032_7,
    0.399_999_999_998_994_44,
    0.666_666_666_666_667,
];

impl<S: Simd> Vector<S> {
    /// The polynomial with these coefficients, highest power first.
    #[inline(always)]
    pub fn polynomial<const N: usize>(self, terms: &[f64; N]) -> Self {
        let mut sum = Self::splat(self.simd(), terms[0]);
        for &term in &terms[1..] {
            sum = sum.mul_add(self, term);
        }
        sum
    }

    /// eˣ for x up to 709. Results too small for a normal number are zero.
    #[inline(always)]
    pub fn exp(self) -> Self {
        self.exp_argument().exp_in_range()
    }

    /// What [`exp_in_range`](Self::exp_in_range) needs in order to give [`exp`](Self::exp). A loop that does nothing
    /// but exponentials is a third quicker than one that also prepares their arguments.
    #[inline(always)]
    pub(crate) fn exp_argument(self) -> Self {
        self.ge(-708.0).select(self, LN_ZERO)
    }

    /// eˣ for x from -708 to 709, zero for -709, and nonsense for any other.
    #[inline(always)]
    pub fn exp_in_range(self) -> Self {
        bulky(
            self.simd(),
            #[inline(always)]
            || Self(exp_of_half(self.0), exp_of_half(self.1)),
        )
    }

    /// The natural logarithm: -∞ at zero, and NaN below it.
    #[inline(always)]
    pub fn ln(self) -> Self {
        bulky(
            self.simd(),
            #[inline(always)]
            || {
                let subnormal = self.lt(f64::MIN_POSITIVE);
                let (mantissa, exponent) = (self * subnormal.select(TWO_52, 1.0)).split_exponent();
                let exponent = exponent - subnormal.select(f64::from(MANTISSA_BITS), 0.0);
                let z = (mantissa - 1.0) / (mantissa + 1.0);
                let square = z * z;
                let small = (square.polynomial(&LN_TERMS) * square).mul_add(z, z + z);
                let ordinary = exponent.mul_add(LN_2_HIGH, exponent.mul_add(LN_2_LOW, small));
                let at_most_zero = self.eq(0.0).select(f64::NEG_INFINITY, f64::NAN);
                self.gt(0.0).select(self.le(f64::MAX).select(ordinary, self), at_most_zero)
            },
        )
    }

    /// ln(1 + x), accurate also for small x.
    #[inline(always)]
    pub fn ln_1p(self) -> Self {
        let sum = self + 1.0;
        let rounded_off = self - (sum - 1.0);
        sum.ln() + (sum.gt(0.0) & sum.le(f64::MAX)).select(rounded_off / sum, 0.0)
    }

    /// Writes a positive normal number as m · 2ᵉ with m in [1/√2, √2), and returns m and e.
    #[inline(always)]
    pub fn split_exponent(self) -> (Self, Self) {
        const LEAST: u64 = FRAC_1_SQRT_2.to_bits();
        const OFFSET: u64 = 1_f64.to_bits() - LEAST;
        let mantissa = self.map_bits(
            #[inline(always)]
            |bits| ((bits + OFFSET) & ((1 << MANTISSA_BITS) - 1)) + LEAST,
        );
        let biased = self.map_bits(
            #[inline(always)]
            |bits| ((bits + OFFSET) >> MANTISSA_BITS) | TWO_52.to_bits(),
        );
        (mantissa, biased - (TWO_52 + 1023.0))
    }

    /// Whole numbers from 0 to 2⁵², as indices.
    #[inline(always)]
    pub fn indices(self) -> [usize; LANES] {
        bytemuck::cast::<_, [u64; LANES]>(self.index_bits().0).map(|index| index as usize)
    }

    /// The same as the bits of a row, from which [`Row::index`] reads them.
    #[inline(always)]
    pub(crate) fn index_bits(self) -> Row {
        let bits = (self + TWO_52).map_bits(
            #[inline(always)]
            |bits| bits ^ TWO_52.to_bits(),
        );
        bits.row()
    }

    #[inline(always)]
    fn map_bits(self, map: impl Fn(u64x8<S>) -> u64x8<S>) -> Self {
        Self(map(self.0.bitcast()).bitcast::<f64x8<S>>(), map(self.1.bitcast()).bitcast::<f64x8<S>>())
    }
}

/// [`Vector::exp_in_range`] for half of the lanes, which is as many as the registers can hold the terms of.
#[inline(always)]
fn exp_of_half<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    // x = k ln 2 + r, so eˣ = 2ᵏ eʳ. The biased exponent of 2ᵏ ends up in the low bits of `rounded`.
    const ROUNDER: f64 = TWO_52 + 1023.0;
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let k = rounded - ROUNDER;
    let r = k.mul_add(-LN_2_LOW, k.mul_add(-LN_2_HIGH, x));
    // Two short chains of multiply-adds keep the processor busier than one long chain does.
    let square = r * r;
    let (mut odd, mut even) = (f64x8::splat(x.simd, EXP_TERMS[0][0]), f64x8::splat(x.simd, EXP_TERMS[0][1]));
    for terms in &EXP_TERMS[1..] {
        (odd, even) = (odd.mul_add(square, terms[0]), even.mul_add(square, terms[1]));
    }
    let power: f64x8<S> = (rounded.bitcast::<u64x8<S>>() << MANTISSA_BITS).bitcast();
    odd.mul_add(r, even).mul_add(square, r).mul_add(power, power)
}

/// Replaces each value by its [`Vector::exp_in_range`].
#[inline(never)]
pub(crate) fn exp_rows(rows: &mut [Row]) {
    crate::vectorized!(s => for row in rows {
        *row = row.load(s).exp_in_range().row();
    });
}

#[cfg(test)]
mod tests {
    use crate::simd::{Row, levels};
    use crate::{Runtime, vectorized};

    /// Checks exp, ln and ln_1p of `x` against the standard library's, at each instruction set.
    fn assert_accurate(x: f64, which: usize, expected: f64) {
        for level in levels() {
            let found = Runtime::new().level(level).install(|| {
                vectorized!(s => {
                    let x = Row::splat(x).load(s);
                    [x.exp(), x.ln(), x.ln_1p()][which].row()[11]
                })
            });
            let close = (found - expected).abs() <= 2.0 * f64::EPSILON * expected.abs();
            assert!(
                close || found == expected || found.is_nan() && expected.is_nan(),
                "{x}: {found}, {expected}"
            );
        }
    }

    #[test]
    fn exp_is_accurate_over_its_whole_range() {
        (-7079..7090).map(|i| f64::from(i) * 0.1).for_each(|x| assert_accurate(x, 0, x.exp()));
        [-709.0, -1e300, f64::NEG_INFINITY].into_iter().for_each(|x| assert_accurate(x, 0, 0.0));
    }

    #[test]
    fn logarithms_are_accurate_from_subnormals_to_infinity() {
        let spread = (-7440..7090).map(|i| (f64::from(i) * 0.1).exp());
        let near_one = (-999..999).map(|i| 1.0 + f64::from(i) * 1e-3);
        for x in spread.chain(near_one).chain([0.0, -1.0, -0.3, f64::INFINITY, f64::NAN]) {
            assert_accurate(x, 1, x.ln());
            assert_accurate(x, 2, x.ln_1p());
        }
    }
}
