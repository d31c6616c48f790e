//! Moves numbers between the order of the caller's arrays and lane order.

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, f64x8};

use super::{LANES, Row};

/// How many consecutive numbers of one lane move at a time.
pub const GROUP: usize = 8;

/// Sets `rows[first + i][lane]` to `load(lane, first)[i]`, for `first` = 0, 8, 16 and so on. Numbers past
/// the last row are dropped.
#[inline(always)]
pub fn into_lanes<S: Simd>(s: S, rows: &mut [Row], load: impl Fn(usize, usize) -> [f64; GROUP]) {
    let side = S::f64s::LEN;
    for (group, rows) in rows.chunks_mut(GROUP).enumerate() {
        for lane in (0..LANES / side).map(|part| part * side) {
            let mut groups = [[0.0; GROUP]; GROUP];
            for (i, values) in groups[..side].iter_mut().enumerate() {
                *values = load(lane + i, group * GROUP);
            }
            for first in (0..GROUP / side).map(|part| part * side) {
                if first >= rows.len() {
                    break;
                }
                let mut square = [S::f64s::splat(s, 0.0); GROUP];
                for i in 0..side {
                    square[i] = S::f64s::from_slice(s, &groups[i][first..first + side]);
                }
                let square = transposed(s, square);
                // A whole square is stored without a branch, so that its shuffles stay together.
                if let Some(rows) = rows.get_mut(first..first + side) {
                    for i in 0..side {
                        square[i].store_slice(&mut rows[i][lane..lane + side]);
                    }
                    continue;
                }
                for (i, vector) in square[..side - 1].iter().enumerate() {
                    if let Some(row) = rows.get_mut(first + i) {
                        vector.store_slice(&mut row[lane..lane + side]);
                    }
                }
            }
        }
    }
}

/// Calls `store(lane, first, values)` with `values[i]` = `rows[first + i][lane]`, for `first` = 0, 8, 16
/// and so on. Numbers past the last row are zero.
#[inline(always)]
pub fn out_of_lanes<S: Simd>(s: S, rows: &[Row], mut store: impl FnMut(usize, usize, [f64; GROUP])) {
    let side = S::f64s::LEN;
    for lane in (0..LANES / side).map(|part| part * side) {
        for (group, rows) in rows.chunks(GROUP).enumerate() {
            let mut groups = [[0.0; GROUP]; GROUP];
            for first in (0..GROUP / side).map(|part| part * side) {
                let mut square = [S::f64s::splat(s, 0.0); GROUP];
                for (i, vector) in square[..side].iter_mut().enumerate() {
                    if let Some(row) = rows.get(first + i) {
                        *vector = S::f64s::from_slice(s, &row[lane..lane + side]);
                    }
                }
                for (i, vector) in transposed(s, square)[..side].iter().enumerate() {
                    vector.store_slice(&mut groups[i][first..first + side]);
                }
            }
            // Written out, because the compiler does not unroll a loop around a large `store`, and the
            // groups would then go through memory.
            macro_rules! store_each {
                ($($i:literal)*) => {$(if $i < side { store(lane + $i, group * GROUP, groups[$i]) })*};
            }
            store_each!(0 1 2 3 4 5 6 7);
        }
    }
}

/// Transposes the square that the first few registers make. A square of side 2ⁿ takes n perfect shuffles.
#[inline(always)]
fn transposed<S: Simd>(s: S, mut square: [S::f64s; GROUP]) -> [S::f64s; GROUP] {
    let half = S::f64s::LEN / 2;
    if half == 2 {
        // A register of four is slow to shuffle across its middle, so its halves are shuffled apart.
        let mut halves = [[f64x4::splat(s, 0.0).split().0; 2]; 4];
        for i in 0..4 {
            halves[i] = f64x4::from_slice(s, square[i].as_slice()).split().into();
        }
        for i in 0..2 {
            let (top, bottom) =
                (halves[0][i].interleave(halves[1][i]), halves[2][i].interleave(halves[3][i]));
            square[2 * i] = S::f64s::from_slice(s, top.0.combine(bottom.0).as_slice());
            square[2 * i + 1] = S::f64s::from_slice(s, top.1.combine(bottom.1).as_slice());
        }
        return square;
    }
    for _ in 0..S::f64s::LEN.ilog2() {
        let before = square;
        for i in 0..half {
            (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + half]);
        }
    }
    square
}

/// The sum of two groups, entry by entry.
#[inline(always)]
pub fn add_groups<S: Simd>(s: S, a: [f64; GROUP], b: [f64; GROUP]) -> [f64; GROUP] {
    (f64x8::load_array(s, a) + f64x8::load_array(s, b)).to_array()
}

/// Asks for an entry to be brought into the cache, if there is one. The processor does not foresee what
/// sixteen lanes will touch next.
#[inline(always)]
pub fn prefetch<T>(start: *const T, index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, which never faults and reads nothing that we see.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
            start.wrapping_add(index).cast(),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (start, index);
}
