//! From a tile's log-likelihoods to the likelihoods that the scaled recursion multiplies.

use super::batch::Lanes;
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

/// Adds a log-weight for each state to the log-likelihoods of the `chosen` steps and lanes. The largest sum is
/// taken out and joins `shifts`, so that the states that the weights allow are not measured against one that they
/// rule out, and a huge log-likelihood does not round the weights away.
pub fn fold_in(
    log_weights: &[f64],
    chosen: impl Iterator<Item = (usize, Lanes)>,
    table: &mut [Row],
    shifts: &mut Row,
) {
    vectorized!(s => for (step, lanes) in chosen {
        let (rows, lanes) = (&mut table[step * log_weights.len()..], Mask::from_bits(s, lanes));
        let mut largest = Vector::splat(s, f64::MIN);
        for (row, &log) in rows.iter().zip(log_weights) {
            largest = largest.max(row.load(s) + log);
        }
        for (row, &log) in rows.iter_mut().zip(log_weights) {
            let folded = if log > f64::NEG_INFINITY { row.load(s) - largest + log } else { Vector::splat(s, log) };
            *row = lanes.select(folded, row.load(s)).row();
        }
        *shifts = (shifts.load(s) + lanes.select(largest, 0.0)).row();
    });
}
