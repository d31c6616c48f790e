//! Moves numbers between the order of the caller's arrays and lane order.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::{LANES, Row};

/// How many consecutive numbers of one lane move at a time.
pub const GROUP: usize = 8;

/// Sets `rows[first + i][lane]` to `load(lane, first)[i]`, for `first` = 0, 8, 16 and so on. Numbers past
/// the last row are dropped.
#[inline(always)]
pub fn into_lanes<S: Simd>(s: S, rows: &mut [Row], load: impl Fn(usize, usize) -> [f64; GROUP]) {
    for (group, rows) in rows.chunks_mut(GROUP).enumerate() {
        for half in (0..LANES).step_by(GROUP) {
            let mut square = [f64x8::splat(s, 0.0); GROUP];
            for (lane, vector) in square.iter_mut().enumerate() {
                *vector = f64x8::load_array(s, load(half + lane, group * GROUP));
            }
            for (i, vector) in transposed(square).into_iter().enumerate() {
                if let Some(row) = rows.get_mut(i) {
                    vector.store_slice(&mut row[half..half + GROUP]);
                }
            }
        }
    }
}

/// Calls `store(lane, first, values)` with `values[i]` = `rows[first + i][lane]`, for `first` = 0, 8, 16
/// and so on. Numbers past the last row are zero.
#[inline(always)]
pub fn out_of_lanes<S: Simd>(s: S, rows: &[Row], mut store: impl FnMut(usize, usize, [f64; GROUP])) {
    for half in (0..LANES).step_by(GROUP) {
        for (group, rows) in rows.chunks(GROUP).enumerate() {
            let mut square = [f64x8::splat(s, 0.0); GROUP];
            for (i, vector) in square.iter_mut().enumerate() {
                if let Some(row) = rows.get(i) {
                    *vector = f64x8::from_slice(s, &row[half..half + GROUP]);
                }
            }
            // Written out, because the compiler does not unroll a loop around a large `store`, and the
            // square would then go through memory.
            let ([a, b, c, d, e, f, g, h], first) = (transposed(square), group * GROUP);
            store(half, first, a.to_array());
            store(half + 1, first, b.to_array());
            store(half + 2, first, c.to_array());
            store(half + 3, first, d.to_array());
            store(half + 4, first, e.to_array());
            store(half + 5, first, f.to_array());
            store(half + 6, first, g.to_array());
            store(half + 7, first, h.to_array());
        }
    }
}

/// Three perfect shuffles transpose a square of side 2³.
#[inline(always)]
fn transposed<S: Simd>(square: [f64x8<S>; GROUP]) -> [f64x8<S>; GROUP] {
    shuffled(shuffled(shuffled(square)))
}

#[inline(always)]
fn shuffled<S: Simd>([a, b, c, d, e, f, g, h]: [f64x8<S>; GROUP]) -> [f64x8<S>; GROUP] {
    let (ae, bf, cg, dh) = (a.interleave(e), b.interleave(f), c.interleave(g), d.interleave(h));
    [ae.0, ae.1, bf.0, bf.1, cg.0, cg.1, dh.0, dh.1]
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
