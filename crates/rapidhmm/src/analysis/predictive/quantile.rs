//! The quantiles of a predictive distribution, by bisection.

use std::f64::consts::PI;

use crate::Support;
use crate::emission::Tails;
use crate::simd::{LANES, Row, Simd, Vector};

/// Halving the list of floats takes this many steps on any scale.
pub(super) const HALVINGS: usize = 64;

/// The least value x with P(X ≤ x) ≥ `level`, in the distribution that has these `tails`.
#[inline(always)]
pub(in crate::analysis) fn invert<S: Simd>(
    tails: impl Fn(Vector<S>) -> Tails<Vector<S>>,
    level: Vector<S>,
    support: Support,
) -> Vector<S> {
    let (s, is_high) = (level.simd(), level.gt(0.5));
    let (least, most) = if support == Support::Angle { (-PI, PI.next_down()) } else { support.range() };
    let rank = |x: f64| if x < 0.0 { -((-x).to_bits() as i64) } else { x.to_bits() as i64 };
    let value = |rank: i64| {
        let x = f64::from_bits(rank.unsigned_abs()).copysign(rank as f64);
        if support.is_discrete() { x.floor() } else { x }
    };
    let (mut low, mut high) = ([rank(least); LANES], [rank(most); LANES]);
    for _ in 0..HALVINGS {
        let middle: [i64; LANES] =
            std::array::from_fn(|lane| low[lane] + (high[lane].abs_diff(low[lane]) / 2) as i64);
        let values = Row(middle.map(value));
        let next = Row(values.map(|x| if support.is_discrete() { x + 1.0 } else { x.next_up() }));
        let tails = tails(is_high.select(values.load(s), next.load(s)));
        let reached = is_high & tails.above.le(-level + 1.0) | !is_high & tails.below.ge(level);
        for (lane, reached) in reached.select(1.0, 0.0).indices().into_iter().enumerate() {
            if reached == 1 {
                high[lane] = middle[lane]
            } else {
                low[lane] = high[lane].min(middle[lane] + 1)
            }
        }
    }
    tails(Vector::splat(s, 0.0)).below.is_nan().select(f64::NAN, Row(low.map(value)).load(s))
}
