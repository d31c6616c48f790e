//! From exp(Qh) to exp(Qt) by squaring, and back with the derivative.
//!
//! ```text
//! h = t / 2ᵐ, with the least m for which the series at λh is short
//! P = the series, with its rows scaled to sum to one
//! m times, or until P stays as it is:
//!     P = P², with its rows scaled to sum to one
//! ```
//!
//! The scaling keeps rounding errors from doubling at each step. A chain that has forgotten its past stops early, so a
//! huge gap counts as one that is just long enough to forget, and does not swamp the expected jumps of all the others.

use super::pattern::{Pattern, overlap};
use crate::simd::{Mask, Row, Scratch, Semiring, Simd, Vector};

/// If squaring changes no entry by more than this share, the next change would be the square of it.
const SETTLED: f64 = 1e-9;
/// No chain is taken to have settled after fewer squarings than this, which spares short gaps the test.
const FIRST_TEST: usize = 3;

/// The time h of each lane, and how often its matrix has to be squared, if λh may be at most `longest`.
#[inline(always)]
pub(super) fn halve<S: Simd>(mut time: Vector<S>, pace: Vector<S>, longest: f64) -> (Vector<S>, Vector<S>) {
    let mut count = Vector::splat(time.simd(), 0.0);
    while let is_long = (time * pace).gt(longest)
        && is_long.any()
    {
        (time, count) = (is_long.select(time * 0.5, time), is_long.select(count + 1.0, count));
    }
    (time, count)
}

/// A matrix exponential in each lane, with the steps that led to it.
pub(super) struct Squares {
    pub matrix: Scratch,
    /// e⁻ˣ, by which the series was scaled.
    scale: Row,
    /// Each matrix that was squared, with the lanes in which it was.
    earlier: Vec<(Scratch, u16)>,
}

impl Squares {
    /// Scales the `series`, and squares it `count` times.
    #[inline(always)]
    pub fn new<R: Semiring, S: Simd>(pattern: &Pattern, series: Scratch, mut count: Vector<S>) -> Self {
        let (s, states, mut matrix, mut earlier) = (count.simd(), pattern.states, series, Vec::new());
        let scale = normalize::<R, S>(s, pattern, &mut matrix).row();
        while let goes_on = count.gt(earlier.len() as f64)
            && goes_on.any()
        {
            let mut next = blank::<R>(pattern);
            for &(origin, target) in &pattern.cells {
                let (line, mut sum) = (&matrix[origin * states..][..states], Vector::splat(s, R::ZERO));
                for via in overlap(&pattern.ahead[origin], &pattern.behind[target]) {
                    sum = R::times_plus(line[via].load(s), matrix[via * states + target].load(s), sum);
                }
                next[origin * states + target] = goes_on.select(sum, line[target].load(s)).row();
            }
            normalize::<R, S>(s, pattern, &mut next);
            if earlier.len() >= FIRST_TEST {
                count = have_settled::<R, S>(s, &matrix, &next).select(0.0, count);
            }
            earlier.push((std::mem::replace(&mut matrix, next), goes_on.bits()));
        }
        Self { matrix, scale, earlier }
    }

    /// Turns the derivative in the final matrix into that in the series.
    #[inline(always)]
    pub fn pull_back<R: Semiring, S: Simd>(&self, s: S, pattern: &Pattern, slopes: &mut Scratch) {
        let states = pattern.states;
        for (matrix, lanes) in self.earlier.iter().rev() {
            let (mut next, was_squared) = (blank::<R>(pattern), Mask::from_bits(s, *lanes));
            for &(origin, target) in &pattern.cells {
                let (line, mut first) = (&slopes[origin * states..][..states], Vector::splat(s, R::ZERO));
                let (onward, mut second) = (&matrix[target * states..][..states], first);
                for end in pattern.ahead[target].clone() {
                    first = R::times_plus(line[end].load(s), onward[end].load(s), first);
                }
                for start in pattern.behind[origin].clone() {
                    let at = start * states;
                    second = R::times_plus(matrix[at + origin].load(s), slopes[at + target].load(s), second);
                }
                let slope = was_squared.select(R::plus(first, second), line[target].load(s));
                next[origin * states + target] = slope.row();
            }
            *slopes = next;
        }
        for slope in &mut **slopes {
            *slope = R::times(slope.load(s), self.scale.load(s)).row();
        }
    }
}

/// A matrix whose cells are yet to be written, and whose other entries are zero.
#[inline(always)]
pub(super) fn blank<R: Semiring>(pattern: &Pattern) -> Scratch {
    let size = pattern.size();
    if pattern.cells.len() < size { Scratch::filled(size, R::ZERO) } else { Scratch::new(size) }
}

/// Makes each row sum to one, and returns the factor of the last.
#[inline(always)]
fn normalize<R: Semiring, S: Simd>(s: S, pattern: &Pattern, matrix: &mut [Row]) -> Vector<S> {
    let mut factor = Vector::splat(s, R::ONE);
    for (line, ahead) in matrix.chunks_exact_mut(pattern.states).zip(&pattern.ahead) {
        let mut total = Vector::splat(s, R::ZERO);
        for entry in &line[ahead.clone()] {
            total = R::plus(total, entry.load(s));
        }
        factor = R::inverse(total);
        for entry in &mut line[ahead.clone()] {
            *entry = R::times(entry.load(s), factor).row();
        }
    }
    factor
}

/// The lanes in which every entry is much the same in both matrices.
#[inline(always)]
fn have_settled<R: Semiring, S: Simd>(s: S, before: &[Row], after: &[Row]) -> Mask<S> {
    let mut has_moved = Mask::splat(s, false);
    for (before, after) in before.iter().zip(after) {
        let (change, after) = ((before.load(s) - after.load(s)).abs(), after.load(s));
        has_moved = has_moved | if R::LOGARITHMIC { change.gt(SETTLED) } else { change.gt(after * SETTLED) };
    }
    !has_moved
}
