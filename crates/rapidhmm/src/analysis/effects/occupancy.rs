//! The long-run probability of each state, where the transitions differ from point to point.

use std::borrow::Cow;

use crate::transition::stationary_distribution;
use crate::{Moves, Result, runtime};

/// Each point's own stationary distribution, given the probability of each move there: points × states.
pub(super) fn pointwise(moves: &Moves, points: &[Cow<[f64]>]) -> Result<Vec<f64>> {
    let each = points.iter().map(|chances| stationary_distribution(moves, chances));
    Ok(each.collect::<Result<Vec<_>>>()?.concat())
}

/// The periodically stationary distribution of a chain that goes round the points, with so many `rows` at each.
///
/// The distribution at the last row of a turn is stationary for the product of the turn's matrices, and the others
/// follow from it. It lags behind the pointwise one by about as long as a stay lasts.
pub(super) fn periodic(moves: &Moves, points: &[Cow<[f64]>], rows: usize) -> Result<Vec<f64>> {
    let states = moves.states();
    let mut spare = vec![0.0; states];
    let mut step = |shares: &mut [f64], chances: &[f64]| {
        spare.fill(0.0);
        moves.iter().zip(chances).for_each(|((from, to), chance)| spare[to] += shares[from] * chance);
        shares.copy_from_slice(&spare);
    };
    let mut turn = vec![0.0; states * states];
    for (origin, shares) in turn.chunks_exact_mut(states).enumerate() {
        runtime::poll()?;
        shares[origin] = 1.0;
        points.iter().for_each(|chances| (0..rows).for_each(|_| step(shares, chances)));
    }
    let (mut shares, mut out) =
        (stationary_distribution(&Moves::all(states)?, &turn)?, vec![0.0; points.len() * states]);
    for (chances, out) in points.iter().zip(out.chunks_exact_mut(states)) {
        for _ in 0..rows {
            step(&mut shares, chances);
            out.iter_mut().zip(&shares).for_each(|(sum, share)| *sum += share / rows as f64);
        }
    }
    Ok(out)
}
