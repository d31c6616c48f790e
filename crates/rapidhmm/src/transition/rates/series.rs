//! The series exp(xR) = Σ xⁿRⁿ / n! of uniformisation, and its derivative.
//!
//! With a *pace* λ that no state's rate of leaving exceeds, R = I + Q / λ has no negative entry, and
//! exp(Qh) = e⁻ˣ exp(xR) at x = λh. Nothing is subtracted, so the smallest entries keep their digits, and equal rates
//! are nothing special. The series ends when a term changes no entry of the sum.
//!
//! The derivative of a log-likelihood in Rᵢⱼ, times Rᵢⱼ, is the expected number of jumps from i to j. That in Rᵢᵢ,
//! divided by λ, is the expected time in i.

use nalgebra::DMatrix;

use super::pattern::Pattern;
use crate::simd::{Row, Scratch, Semiring, Simd, Vector};

/// A term that is at most this share of every entry of the sum is the last.
const NEGLIGIBLE: f64 = f64::EPSILON / 4.0;
/// The entries of the shared series that are summed side by side.
const TOGETHER: usize = 4;

/// A plain number in this arithmetic.
#[inline(always)]
pub(super) fn lift<R: Semiring, S: Simd>(value: Vector<S>) -> Vector<S> {
    if R::LOGARITHMIC { value.ln() } else { value }
}

/// Whether `a` is at most `share` of `b` in each lane.
#[inline(always)]
fn is_at_most<R: Semiring, S: Simd>(a: Vector<S>, share: f64, b: Vector<S>) -> bool {
    a.le(if R::LOGARITHMIC { b + share.ln() } else { b * share }).all()
}

/// The series of rates that are the same in all lanes. Its coefficients are matrices that are worked out once.
pub(super) struct SharedSeries {
    pace: f64,
    /// R, transposed.
    jumps: DMatrix<f64>,
    /// Rⁿ / n! for each n, transposed, so that its entries lie row after row.
    coefficients: Vec<DMatrix<f64>>,
    /// The same for each few of the pattern's cells in turn, from the last term to the first.
    packed: Vec<[f64; TOGETHER]>,
}

impl SharedSeries {
    /// The series for x up to `longest`. `jumps` has R for each direct move.
    pub fn new(pattern: &Pattern, jumps: &[f64], pace: f64, longest: f64) -> Self {
        let states = pattern.states;
        let mut matrix = DMatrix::zeros(states, states);
        pattern
            .direct
            .iter()
            .zip(jumps)
            .for_each(|(&(origin, target), &jump)| matrix[(target, origin)] = jump);
        let mut sum = DMatrix::identity(states, states);
        let (mut coefficients, mut power) = (vec![sum.clone()], 1.0);
        loop {
            let next = &matrix * &coefficients[coefficients.len() - 1] / coefficients.len() as f64;
            power *= longest;
            sum.zip_apply(&next, |sum, entry| *sum += entry * power);
            let is_last = next.iter().zip(&sum).all(|(entry, sum)| entry * power <= NEGLIGIBLE * sum);
            coefficients.push(next);
            if is_last {
                break;
            }
        }
        let mut packed = Vec::with_capacity(coefficients.len() * pattern.cells.len().div_ceil(TOGETHER));
        for cells in pattern.cells.chunks(TOGETHER) {
            packed.extend(coefficients.iter().rev().map(|matrix| {
                std::array::from_fn(|at| {
                    cells.get(at).map_or(0.0, |&(origin, target)| matrix[(target, origin)])
                })
            }));
        }
        Self { pace, jumps: matrix, coefficients, packed }
    }

    pub fn terms(&self) -> usize {
        self.coefficients.len()
    }

    /// Writes exp(xR), by Horner's rule.
    #[inline(always)]
    pub fn sum<S: Simd>(&self, pattern: &Pattern, x: Vector<S>, out: &mut [Row]) {
        for (cells, coefficients) in
            pattern.cells.chunks(TOGETHER).zip(self.packed.chunks_exact(self.terms()))
        {
            let mut sums = [Vector::splat(x.simd(), 0.0); TOGETHER];
            for coefficients in coefficients {
                for at in 0..TOGETHER {
                    sums[at] = sums[at].mul_add(x, coefficients[at]);
                }
            }
            for (&(origin, target), sum) in cells.iter().zip(sums) {
                out[origin * pattern.states + target] = sum.row();
            }
        }
    }

    /// Adds the expected jumps and times to `expected`, given the derivative in each coefficient as terms × cells.
    pub fn pull_back(&self, pattern: &Pattern, slopes: &[f64], expected: &mut [f64]) {
        let (states, back) = (pattern.states, self.jumps.transpose());
        // The first is transposed, as the coefficients are, and the second is not.
        let (mut in_term, mut in_jumps) = (DMatrix::zeros(states, states), DMatrix::zeros(states, states));
        let (mut spare, mut upright) = (in_term.clone(), in_term.clone());
        for (n, slopes) in slopes.chunks_exact(pattern.cells.len()).enumerate().skip(1).rev() {
            for (&(origin, target), slope) in pattern.cells.iter().zip(slopes) {
                in_term[(target, origin)] += slope;
            }
            in_term.transpose_to(&mut upright);
            in_jumps.gemm(1.0 / n as f64, &self.coefficients[n - 1], &upright, 1.0);
            spare.gemm(1.0 / n as f64, &back, &in_term, 0.0);
            std::mem::swap(&mut in_term, &mut spare);
        }
        for (&(origin, target), expected) in pattern.direct.iter().zip(expected) {
            let factor = if origin == target { self.pace.recip() } else { self.jumps[(target, origin)] };
            *expected += factor * in_jumps[(origin, target)];
        }
    }
}

/// The series of rates that differ from lane to lane.
pub(super) struct LaneSeries {
    /// xR for each direct move.
    steps: Scratch,
    /// Each term but the last, which is negligible.
    terms: Vec<Scratch>,
}

impl LaneSeries {
    /// Writes exp(xR), given R for each direct move as plain numbers.
    #[inline(always)]
    pub fn sum<R: Semiring, S: Simd>(
        pattern: &Pattern,
        jumps: &[Row],
        x: Vector<S>,
        out: &mut [Row],
    ) -> Self {
        let (s, states, x) = (x.simd(), pattern.states, lift::<R, S>(x));
        let (mut steps, mut term) = (Scratch::new(jumps.len()), Scratch::filled(pattern.size(), R::ZERO));
        for (step, jump) in steps.iter_mut().zip(jumps) {
            *step = R::times(lift::<R, S>(jump.load(s)), x).row();
        }
        term.iter_mut().step_by(states + 1).for_each(|entry| *entry = Row::splat(R::ONE));
        out.copy_from_slice(&term);
        let mut terms = Vec::with_capacity(32);
        loop {
            let (mut next, mut is_last) = (Scratch::new(pattern.size()), true);
            if pattern.cells.len() < pattern.size() {
                next.fill(Row::splat(R::ZERO));
            }
            let share = lift::<R, S>(Vector::splat(s, 1.0 / (terms.len() + 1) as f64));
            for &(origin, target) in &pattern.cells {
                let (line, mut entry) = (&term[origin * states..][..states], Vector::splat(s, R::ZERO));
                for link in &pattern.incoming[target] {
                    entry = R::times_plus(line[link.other].load(s), steps[link.number].load(s), entry);
                }
                let (at, entry) = (origin * states + target, R::times(entry, share));
                let sum = R::plus(out[at].load(s), entry);
                (next[at], out[at]) = (entry.row(), sum.row());
                is_last = is_last && is_at_most::<R, S>(entry, NEGLIGIBLE, sum);
            }
            terms.push(std::mem::replace(&mut term, next));
            if is_last {
                return Self { steps, terms };
            }
        }
    }

    /// Writes each lane's expected jumps and times as plain numbers, given the derivative in the sum and the time h.
    #[inline(always)]
    pub fn pull_back<R: Semiring, S: Simd>(
        &self,
        pattern: &Pattern,
        in_sum: &[Row],
        time: Vector<S>,
        expected: &mut [Row],
    ) {
        let (s, states) = (time.simd(), pattern.states);
        let (mut in_term, mut spare) = (Scratch::new(in_sum.len()), Scratch::filled(in_sum.len(), R::ZERO));
        in_term.copy_from_slice(in_sum);
        expected.fill(Row::splat(R::ZERO));
        for (n, before) in self.terms.iter().enumerate().rev() {
            let share = lift::<R, S>(Vector::splat(s, 1.0 / (n + 1) as f64));
            for (&(from, to), in_step) in pattern.direct.iter().zip(&mut *expected) {
                let mut sum = Vector::splat(s, R::ZERO);
                for origin in pattern.behind[from].clone() {
                    let line = origin * states;
                    sum = R::times_plus(before[line + from].load(s), in_term[line + to].load(s), sum);
                }
                *in_step = R::times_plus(sum, share, in_step.load(s)).row();
            }
            for &(origin, target) in &pattern.cells {
                let (line, mut sum) = (&in_term[origin * states..][..states], Vector::splat(s, R::ZERO));
                for link in &pattern.outgoing[target] {
                    sum = R::times_plus(line[link.other].load(s), self.steps[link.number].load(s), sum);
                }
                let at = origin * states + target;
                spare[at] = R::times_plus(sum, share, in_sum[at].load(s)).row();
            }
            std::mem::swap(&mut in_term, &mut spare);
        }
        let time = lift::<R, S>(time);
        for ((&(from, to), expected), step) in pattern.direct.iter().zip(expected).zip(&*self.steps) {
            let factor = if from == to { time } else { step.load(s) };
            *expected = R::probability(R::times(expected.load(s), factor)).row();
        }
    }
}
