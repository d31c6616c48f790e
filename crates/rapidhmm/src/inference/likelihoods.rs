//! From a tile's log-likelihoods to the likelihoods that the scaled recursion multiplies.

use super::batch::Batch;
use super::{Tile, guard};
use crate::simd::{Mask, Row, Vector};
use crate::vectorized;

/// Turns log-likelihoods into likelihoods relative to each frame's largest, whose logarithm joins `shifts`.
pub fn exponentiate(tile: &Tile, table: &mut [Row], shifts: &mut Row) {
    let states = table.len() / tile.steps;
    vectorized!(s => {
        let mut total = shifts.load(s);
        for (step, rows) in table.chunks_exact_mut(states).enumerate() {
            let mut largest = Vector::splat(s, f64::MIN);
            for row in &*rows {
                largest = largest.max(row.load(s));
            }
            for row in rows {
                *row = guard::raised_exp(row.load(s) - largest).row();
            }
            total += tile.lengths.load(s).gt(step as f64).select(largest, 0.0);
        }
        *shifts = total.row();
    });
}

/// Adds ln π to the log-likelihoods of the frames that begin a sequence. A fitted start vector usually has
/// zeros, and the states that it allows must not be measured against one that it rules out.
pub fn fold_in_start(batch: &Batch, tile: &Tile, log_start: &[f64], table: &mut [Row], shifts: &mut Row) {
    vectorized!(s => for (step, begins) in batch.begins_in(tile) {
        let (rows, begins) = (&mut table[step * batch.states..], Mask::from_bits(s, begins));
        let mut largest = Vector::splat(s, f64::MIN);
        for (row, &log) in rows.iter().zip(log_start) {
            largest = largest.max(row.load(s) + log);
        }
        for (row, &log) in rows.iter_mut().zip(log_start) {
            let folded = if log > f64::NEG_INFINITY { row.load(s) - largest + log } else { Vector::splat(s, log) };
            *row = begins.select(folded, row.load(s)).row();
        }
        *shifts = (shifts.load(s) + begins.select(largest, 0.0)).row();
    });
}
