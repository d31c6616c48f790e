//! The gamma function and its relatives in every lane.
//!
//! A log-density with large arguments is a small difference of huge terms. These functions return what is
//! left once those terms have been cancelled on paper, so counts of 10⁹ lose no digits.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use super::{LANES, Row, Simd, Vector, bulky};

/// The Bernoulli numbers B₂ to B₁₄, on which Stirling's series and its derivatives rest.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// From here on those series are good to the last place. Smaller arguments are raised by this much.
const SERIES_FROM: usize = 10;

/// B₂ₖ (2k - 2 + order)! / (2k)! for the derivative of this order, highest power first.
const fn stirling_terms(order: usize) -> [f64; 7] {
    let (mut terms, mut k) = ([0.0; 7], 1);
    while k <= 7 {
        terms[7 - k] = BERNOULLI[k - 1] / [2 * k * (2 * k - 1), 2 * k, 1][order] as f64;
        k += 1;
    }
    terms
}

/// 2 (atanh(v) - v) / v³ in powers of v², for |v| < 0.1.
const ATANH_TERMS: [f64; 7] =
    [2.0 / 15.0, 2.0 / 13.0, 2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0];

/// The Taylor coefficients of cos x (from power 0) or sin x / x (from power 1) in x², highest first.
const fn circular_terms(first_power: usize) -> [f64; 15] {
    let (mut terms, mut k) = ([1.0; 15], 1);
    while k < 15 {
        let power = 2 * k + first_power;
        terms[14 - k] = -terms[15 - k] / (power * (power - 1)) as f64;
        k += 1;
    }
    terms
}

static LN_FACTORIALS: LazyLock<[f64; 1024]> =
    LazyLock::new(|| std::array::from_fn(|count| libm::lgamma(count as f64 + 1.0)));

impl<S: Simd> Vector<S> {
    /// ln x! of whole numbers that are not negative.
    #[inline(always)]
    pub fn ln_factorial(self) -> Self {
        let table = &*LN_FACTORIALS;
        let listed = self.lt(table.len() as f64);
        let (indices, mut found) = (self.indices(), Row::default());
        for lane in 0..LANES {
            found[lane] = table[indices[lane] % table.len()];
        }
        if listed.all() {
            return found.load(self.simd());
        }
        let stirling = (self + 0.5).mul_add(self.ln(), -self) + 0.5 * TAU.ln() + self.stirling_series();
        listed.select(found.load(self.simd()), stirling)
    }

    /// ln x! - x ln x + x of whole numbers that are not negative, given ln x (or 0 where x is 0).
    #[inline(always)]
    pub fn ln_factorial_rest(self, ln: Self) -> Self {
        bulky(
            self.simd(),
            #[inline(always)]
            || {
                let (small, series) =
                    (self.lt(SERIES_FROM as f64), (ln + TAU.ln()) * 0.5 + self.stirling_series());
                if !small.any() {
                    return series;
                }
                small.select(self.min(SERIES_FROM as f64).ln_factorial() - self * ln + self, series)
            },
        )
    }

    /// ln Γ(x) - x ln x + x of positive numbers, given ln x.
    #[inline(always)]
    pub fn ln_gamma_rest(self, ln: Self) -> Self {
        bulky(
            self.simd(),
            #[inline(always)]
            || {
                let small = self.lt(SERIES_FROM as f64);
                let raised = small.select(self + SERIES_FROM as f64, self);
                let series = raised.stirling_series() + 0.5 * TAU.ln();
                if !small.any() {
                    return series - ln * 0.5;
                }
                let rest = (raised - 0.5) * raised.ln() - self.rising_product().0.ln() - self * ln;
                series + small.select(rest - SERIES_FROM as f64, ln * -0.5)
            },
        )
    }

    /// The first two derivatives of that: ψ(x) - ln x and ψ′(x) - 1 / x.
    #[inline(always)]
    pub fn digamma_rests(self) -> (Self, Self) {
        bulky(
            self.simd(),
            #[inline(always)]
            || {
                let small = self.lt(SERIES_FROM as f64);
                let inverse = small.select(self + SERIES_FROM as f64, self).recip();
                let square = inverse * inverse;
                let first = -square.polynomial(&const { stirling_terms(1) }).mul_add(square, inverse * 0.5);
                let second = square.polynomial(&const { stirling_terms(2) }).mul_add(inverse, 0.5) * square;
                if !small.any() {
                    return (first, second);
                }
                // Σ 1 / (x + i) and Σ 1 / (x + i)² follow from the derivatives of Π (x + i).
                let (product, slope, curvature) = self.rising_product();
                let (share, reciprocal) = (product.recip(), self.recip());
                let sum = slope * share;
                let squares = sum * sum - curvature * share;
                (
                    first + small.select(-(self * inverse).ln() - sum, 0.0),
                    second + small.select(inverse - reciprocal + squares, 0.0),
                )
            },
        )
    }

    /// x ln(x / mean) - x + mean, which is half the Poisson deviance, given ln(x / mean).
    #[inline(always)]
    pub fn deviance(self, mean: Self, ln_ratio: Self) -> Self {
        self.deviance_by(self - mean, ln_ratio)
    }

    /// The same, given x - mean instead of the mean.
    #[inline(always)]
    pub fn deviance_by(self, excess: Self, ln_ratio: Self) -> Self {
        let v = excess / (self - excess + self);
        let square = v * v;
        let series = (square.polynomial(&ATANH_TERMS) * square).mul_add(self, excess) * v;
        square.lt(0.01).select(series, self.mul_add(ln_ratio, -excess))
    }

    /// The same angles from -π to π, for angles of a few turns at most.
    #[inline(always)]
    pub fn wrapped(self) -> Self {
        (self / TAU).round().mul_add(-TAU, self)
    }

    /// The sine and cosine of angles from about -π to π.
    #[inline(always)]
    pub fn sin_cos(self) -> (Self, Self) {
        let square = self * self;
        (
            square.polynomial(&const { circular_terms(1) }) * self,
            square.polynomial(&const { circular_terms(0) }),
        )
    }

    /// The direction from -π to π of the point (`x`, `self`), which must not be the origin.
    #[inline(always)]
    pub fn atan2(self, x: Self) -> Self {
        use std::f64::consts::{FRAC_PI_2, PI};
        const SERIES: [f64; 12] = {
            let (mut terms, mut power) = ([0.0; 12], 0);
            while power < 12 {
                terms[11 - power] = if power % 2 == 0 { 1.0 } else { -1.0 } / (2 * power + 1) as f64;
                power += 1;
            }
            terms
        };
        let mut tangent = self.abs().min(x.abs()) / self.abs().max(x.abs());
        // A quarter of an angle of up to π / 4 has a tangent below 0.2, where the series is good to the last place.
        for _ in 0..2 {
            tangent = tangent / (tangent.mul_add(tangent, 1.0).sqrt() + 1.0);
        }
        let angle = (tangent * tangent).polynomial(&SERIES) * tangent * 4.0;
        let angle = self.abs().gt(x.abs()).select(-angle + FRAC_PI_2, angle);
        let angle = x.lt(0.0).select(-angle + PI, angle);
        self.lt(0.0).select(-angle, angle)
    }

    /// What Stirling's formula leaves of ln Γ(x), for large x.
    #[inline(always)]
    fn stirling_series(self) -> Self {
        let inverse = self.recip();
        (inverse * inverse).polynomial(&const { stirling_terms(0) }) * inverse
    }

    /// Γ(x + 10) / Γ(x), with its first two derivatives.
    #[inline(always)]
    fn rising_product(self) -> (Self, Self, Self) {
        let (mut product, mut slope) = (self, Self::splat(self.simd(), 1.0));
        let mut half_curvature = Self::splat(self.simd(), 0.0);
        for i in 1..SERIES_FROM {
            let factor = self + i as f64;
            half_curvature = half_curvature.mul_add(factor, slope);
            slope = slope.mul_add(factor, product);
            product *= factor;
        }
        (product, slope, half_curvature * 2.0)
    }
}

/// Evaluates a function of vectors on one number.
macro_rules! on_one_lane {
    ($x:ident => $body:expr) => {
        crate::vectorized!(s => {
            let $x = Vector::splat(s, $x);
            $body.row()[0]
        })
    };
}

/// ln Γ(x) - x ln x + x.
pub(crate) fn ln_gamma_rest(x: f64) -> f64 {
    on_one_lane!(x => x.ln_gamma_rest(x.ln()))
}

/// ψ(x) - ln x.
pub(crate) fn digamma_rest(x: f64) -> f64 {
    on_one_lane!(x => x.digamma_rests().0)
}

/// ψ′(x) - 1 / x.
pub(crate) fn trigamma_rest(x: f64) -> f64 {
    on_one_lane!(x => x.digamma_rests().1)
}

/// x ln(x / mean) - x + mean, of positive numbers.
pub(crate) fn deviance(x: f64, mean: f64) -> f64 {
    let ln_ratio = x.ln() - mean.ln();
    on_one_lane!(x => x.deviance(Vector::splat(x.simd(), mean), Vector::splat(x.simd(), ln_ratio)))
}
