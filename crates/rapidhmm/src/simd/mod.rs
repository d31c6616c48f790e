//! Vectors and the few kernels built on them: the only code that knows about instruction sets.
//!
//! Memory holds [`Row`]s of [`LANES`] numbers and registers hold [`Vector`]s. Code inside
//! [`vectorized!`](crate::vectorized) is compiled once for each instruction set. It stays fast only while
//! everything that touches a vector is inlined into it: use `for` loops, and mark helper functions and
//! closures `#[inline(always)]`.
//!
//! ```
//! use rapidhmm::{simd::Row, vectorized};
//!
//! let mut rows = [Row::splat(0.0); 4];
//! vectorized!(s => for row in &mut rows {
//!     *row = (row.load(s).exp() + 1.0).row();
//! });
//! assert_eq!(rows[3][15], 2.0);
//! ```

mod banded;
mod elementary;
mod gram;
mod matrix;
mod normal;
mod scratch;
mod semiring;
mod slice;
pub(crate) mod special;
mod transpose;
mod vector;

use std::cell::Cell;
use std::sync::OnceLock;

pub use fearless_simd::Simd;
pub use vector::{LANES, Mask, Operand, Row, Vector};
// These are for `vectorized!`, and for the crate's own tests and benchmarks.
#[doc(hidden)]
pub use {
    fearless_simd::{Level, dispatch},
    matrix::TallMatrix,
    semiring::{Semiring, SumProduct},
};

pub(crate) use banded::BandedMatrix;
pub(crate) use elementary::{LN_ZERO, exp_rows};
pub(crate) use gram::{Columns, add_gram, add_lower_gram};
pub(crate) use matrix::{WideMatrix, weighted_sum};
pub(crate) use scratch::Scratch;
pub(crate) use semiring::{LogSumExp, MaxPlus};
pub(crate) use slice::{add_to, ln_in_place, map_in_place, sum};
pub(crate) use transpose::{GROUP, add_groups, into_lanes, out_of_lanes, prefetch};

/// Evaluates an expression with `s` bound to the instruction set in force.
#[macro_export]
macro_rules! vectorized {
    ($s:pat => $body:expr) => {
        $crate::simd::dispatch!($crate::simd::level(), $s => $body)
    };
}

thread_local! {
    static FORCED: Cell<Option<Level>> = const { Cell::new(None) };
}

/// The instruction set in force on this thread.
#[doc(hidden)]
#[inline]
pub fn level() -> Level {
    FORCED.get().unwrap_or_else(default_level)
}

/// Overrides this thread's instruction set, and returns the override that it had.
pub(crate) fn force_level(level: Option<Level>) -> Option<Level> {
    FORCED.replace(level)
}

/// How many [`Vector`]s the registers hold at once.
pub(crate) const fn vectors_in_registers<S: Simd>() -> usize {
    match <S::f64s as fearless_simd::SimdBase<S>>::LEN {
        8.. => 16,
        4.. => 4,
        _ => 2,
    }
}

/// Does some bulky `work`. Narrow vectors make its code so long that a kernel with many inlined copies of it takes minutes
/// to compile, so for them it is a function of its own.
#[inline(always)]
fn bulky<S: Simd, T>(s: S, work: impl FnOnce() -> T) -> T {
    if const { vectors_in_registers::<S>() <= 2 } { s.vectorize(work) } else { work() }
}

/// Every instruction set that this machine runs, widest first.
#[doc(hidden)]
pub fn levels() -> Vec<Level> {
    let widest = Level::new();
    let mut levels = vec![widest];
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        levels.extend(widest.as_avx512().and(widest.as_avx2()).map(Level::Avx2));
        levels.extend(widest.as_avx2().map(|_| Level::baseline()));
    }
    levels
}

/// The widest instruction set whose vectors are within `RAPIDHMM_VECTOR_BITS`, if that is set.
fn default_level() -> Level {
    fn bits<S: Simd>(_: S) -> usize {
        64 * <S::f64s as fearless_simd::SimdBase<S>>::LEN
    }
    static LEVEL: OnceLock<Level> = OnceLock::new();
    *LEVEL.get_or_init(|| {
        let most = std::env::var("RAPIDHMM_VECTOR_BITS").ok().and_then(|bits| bits.parse().ok());
        let allowed = |&level: &Level| most.is_none_or(|most| dispatch!(level, s => bits(s)) <= most);
        levels().into_iter().find(allowed).unwrap_or(Level::baseline())
    })
}
