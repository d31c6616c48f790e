//! The tails of the standard distributions, each computed from its own end so that a small one is accurate.

use std::f64::consts::FRAC_1_SQRT_2;

use statrs::function::beta::beta_reg;
use statrs::function::gamma::{gamma_lr, gamma_ur};

/// Past this shape the series for the incomplete gamma function is slow, and less accurate than a normal
/// distribution of the cube root, which errs by 0.005 / shape.
const LARGE_GAMMA: f64 = 1e6;
/// Past this in both shapes the continued fraction for the incomplete beta function is cut off too early.
const LARGE_BETA: f64 = 3e4;

/// The two tails of a distribution about a value. Whatever they leave is the mass at the value itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tails {
    /// P(X < value).
    pub below: f64,
    /// P(X > value).
    pub above: f64,
}

impl Tails {
    /// The tails about a value under all that the distribution takes.
    pub const ALL_ABOVE: Self = Self { below: 0.0, above: 1.0 };
    /// The tails about a value over all that the distribution takes.
    pub const ALL_BELOW: Self = Self { below: 1.0, above: 0.0 };
    /// The tails of a distribution that is not known.
    pub const UNKNOWN: Self = Self { below: f64::NAN, above: f64::NAN };

    /// Of a continuous distribution, given its smaller tail.
    fn from_below(below: f64) -> Self {
        let below = below.clamp(0.0, 1.0);
        Self { below, above: 1.0 - below }
    }

    /// Of the standard normal distribution.
    pub fn normal(z: f64) -> Self {
        let tails = Self::from_below(0.5 * libm::erfc(z.abs() * FRAC_1_SQRT_2));
        if z > 0.0 { tails.mirrored() } else { tails }
    }

    /// Of the gamma distribution with unit scale.
    pub fn gamma(shape: f64, x: f64) -> Self {
        if x <= 0.0 {
            Self::ALL_ABOVE
        } else if x == f64::INFINITY || shape <= 0.0 {
            Self::ALL_BELOW
        } else if shape > LARGE_GAMMA {
            Self::normal((cube_root_less_one(x, shape) + 1.0 / (9.0 * shape)) * (9.0 * shape).sqrt())
        } else if x < shape {
            Self::from_below(gamma_lr(shape, x))
        } else {
            Self::from_below(gamma_ur(shape, x)).mirrored()
        }
    }

    /// Of the beta distribution, at the point whose odds are `x` to `rest`.
    pub fn beta(a: f64, b: f64, x: f64, rest: f64) -> Self {
        if x.is_nan() || rest.is_nan() {
            Self::UNKNOWN
        } else if x <= 0.0 || rest == f64::INFINITY || b <= 0.0 {
            Self::ALL_ABOVE
        } else if rest <= 0.0 || x == f64::INFINITY || a <= 0.0 {
            Self::ALL_BELOW
        } else if a.min(b) > LARGE_BETA {
            // The odds are a ratio of two gamma variables, whose cube roots are close to normal.
            let (excess, a, b) = (cube_root_less_one(x * b, rest * a), 1.0 / (9.0 * a), 1.0 / (9.0 * b));
            Self::normal((excess * (1.0 - b) + a - b) / (a + b * (1.0 + excess).powi(2)).sqrt())
        } else if b > 1e3 * LARGE_BETA {
            Self::gamma(a, (b + 0.5 * (a - 1.0)) * (x / rest).ln_1p())
        } else if a > 1e3 * LARGE_BETA || x / rest > (a + 1.0) / (b + 1.0) * (1.0 + 1e-9) {
            Self::beta(b, a, rest, x).mirrored()
        } else {
            Self::from_below(beta_reg(a, b, x / (x + rest)))
        }
    }

    /// Of a distribution of counts, given `split(k)`: P(X < k) and P(X ≥ k), for whole k from 1 on.
    pub fn of_counts(value: f64, split: impl Fn(f64) -> Self) -> Self {
        let split = |k: f64| match k {
            ..1.0 => Self::ALL_ABOVE,
            f64::INFINITY => Self::ALL_BELOW,
            _ => split(k),
        };
        Self { below: split(value.ceil()).below, above: split(value.floor() + 1.0).above }
    }

    /// The two tails swapped.
    pub fn mirrored(self) -> Self {
        Self { below: self.above, above: self.below }
    }

    /// Of a mixture, given each part's weight and tails.
    pub fn mixed(parts: impl IntoIterator<Item = (f64, Self)>) -> Self {
        parts.into_iter().fold(Self { below: 0.0, above: 0.0 }, |sum, (weight, part)| Self {
            below: sum.below + weight * part.below,
            above: sum.above + weight * part.above,
        })
    }
}

/// ∛(x / y) - 1.
fn cube_root_less_one(x: f64, y: f64) -> f64 {
    (((x - y) / y).min(f64::MAX).ln_1p() / 3.0).exp_m1()
}
