//! The regularised incomplete beta function, from which all tails but the normal's and the angles' follow.
//!
//! Everything is written in λ = a - (a + b) x, the distance from the mean, and in deviances. Nothing then
//! cancels, however large a shape is.

use super::Tails;
use crate::simd::{Mask, Simd, Vector};

/// A shape, or a number of trials, that is as good as infinite. Scaling by a power of two rounds nothing.
pub(super) const LIMIT: f64 = f64::from_bits((1023 + 200) << 52);

/// Past this in both shapes the fraction takes a thousand terms, and the saddle point is good to 10⁻⁹.
const LARGE: f64 = 1e6;
const MOST_TERMS: u32 = 2000;

/// The tails of the beta distribution with these shapes, about the point with these odds.
// One copy serves every family, since a call costs little beside the fraction.
#[inline(never)]
pub(super) fn incomplete_beta<S: Simd>(
    [odds, rest]: [Vector<S>; 2],
    shapes: [Vector<S>; 2],
) -> Tails<Vector<S>> {
    odds.simd().vectorize(
        #[inline(always)]
        || {
            let (a, b) = (shapes[0].max(1e-300).min(1e300), shapes[1].max(1e-300).min(1e300));
            let (whole, total) = (odds + rest, a + b);
            let (x, y, scale) = (odds / whole, rest / whole, (total / whole).min(f64::MAX));
            let lambda = a * y - b * x;
            let deviance = deviance(a, odds * scale, lambda) + deviance(b, rest * scale, -lambda);

            let inside = odds.gt(0.0) & rest.gt(0.0) & whole.le(f64::MAX);
            let (large, moderate) = (inside & a.min(b).gt(LARGE), inside & a.min(b).le(LARGE));
            let mut tails = Tails::UNKNOWN.splat(a.simd());
            if large.any() {
                tails = tails.except(large, saddle_point(a, b, lambda, deviance).normal_tails());
            }
            if moderate.any() {
                // xᵃ yᵇ / B(a, b).
                let rests =
                    total.ln_gamma_rest(total.ln()) - a.ln_gamma_rest(a.ln()) - b.ln_gamma_rest(b.ln());
                let front = (rests - deviance).exp();
                // Just past the mean, the fraction for the near tail is still the quicker one.
                let upper = lambda.lt((x - y) * 2.0);
                let (shapes, point) = (swapped(upper, a, b), swapped(upper, x, y));
                let fraction =
                    fraction(shapes, point, upper.select(-lambda, lambda), moderate & front.gt(0.0));
                let tail = front.gt(0.0).select(front / fraction, 0.0).max(0.0).min(1.0);
                tails = tails.except(moderate, Tails::from_one(tail, upper));
            }
            tails
                .except(rest.le(0.0) | odds.eq(f64::INFINITY), Tails::ALL_BELOW)
                .except(odds.le(0.0) | rest.eq(f64::INFINITY), Tails::ALL_ABOVE)
        },
    )
}

#[inline(always)]
fn deviance<S: Simd>(shape: Vector<S>, expected: Vector<S>, excess: Vector<S>) -> Vector<S> {
    shape.deviance_by(excess, (shape / expected).max(f64::MIN_POSITIVE).min(f64::MAX).ln()).max(0.0)
}

#[inline(always)]
fn swapped<S: Simd>(lanes: Mask<S>, first: Vector<S>, second: Vector<S>) -> [Vector<S>; 2] {
    [lanes.select(second, first), lanes.select(first, second)]
}

/// Barndorff-Nielsen's r*: the normal value that has the same tails, however far out.
#[inline(always)]
fn saddle_point<S: Simd>(a: Vector<S>, b: Vector<S>, lambda: Vector<S>, deviance: Vector<S>) -> Vector<S> {
    let (size, unit) = ((deviance * 2.0).sqrt(), (a.recip() + b.recip()).sqrt());
    let root = lambda.gt(0.0).select(-size, size);
    // At the mean the correction is 0 / 0, with a sixth of the skewness as its limit.
    let is_apart = size.gt(1e-5) & size.lt(40.0);
    root + is_apart.select((-lambda * unit / root).ln() / root, (b - a) / (a + b) * unit / 3.0)
}

/// DiDonato and Morris's continued fraction β₁ + α₂ / (β₂ + ...), summed by Steed's method. Each of the `open`
/// lanes stops at its own last term, so that none depends on its neighbours.
#[inline(always)]
fn fraction<S: Simd>(
    [a, b]: [Vector<S>; 2],
    [x, y]: [Vector<S>; 2],
    lambda: Vector<S>,
    mut open: Mask<S>,
) -> Vector<S> {
    let mut inverse = (a + 1.0).recip();
    let mut sum = a * inverse * (lambda + 1.0);
    let (mut ratio, mut carried) = (Vector::splat(a.simd(), 0.0), Vector::splat(a.simd(), 1.0));
    for n in (1..MOST_TERMS).map(f64::from) {
        let shared = (b - n) * x * inverse * n;
        let alpha = (a + (n - 1.0)) * inverse * ((a + b + (n - 1.0)) * x) * shared;
        inverse = (a + (2.0 * n + 1.0)).recip();
        let beta = ((a + n) * inverse).mul_add(y.mul_add(n, lambda + (n + 1.0)), shared + n);
        ratio = alpha.mul_add(ratio, beta).recip();
        let term = alpha * carried * ratio;
        (sum, carried) = (sum + open.select(term, 0.0), -term * ratio);
        open = open & term.abs().gt(sum.abs() * 1e-15);
        if !open.any() {
            break;
        }
    }
    sum
}
