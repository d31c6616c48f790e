//! The distribution that a chain preserves.

use super::Moves;
use crate::Result;

/// The long-run share of time in each state, for a chain with one probability a move. Where that depends on
/// the first state, because the chain has several closed classes, each first state counts equally.
///
/// States are taken out one at a time and their traffic is sent on to the rest (Grassmann, Taksar and Heyman,
/// 1985). Nothing is subtracted, so even the smallest shares keep their digits.
pub fn stationary_distribution(moves: &Moves, probabilities: &[f64]) -> Result<Vec<f64>> {
    let states = moves.states();
    let mut matrix = moves.to_dense(probabilities)?;
    let mut arriving = vec![1.0 / states as f64; states];
    let mut present = vec![true; states];
    let mut removed = Vec::with_capacity(states);
    for state in 0..states {
        let onward: Vec<_> = (0..states)
            .map(|target| (target, matrix[state * states + target]))
            .filter(|&(target, probability)| present[target] && target != state && probability > 0.0)
            .collect();
        let leaving: f64 = onward.iter().map(|&(_, probability)| probability).sum();
        // A state that leads to no other is what is left of a closed class, and it stays.
        if leaving < f64::MIN_POSITIVE {
            continue;
        }
        present[state] = false;
        removed.push((state, leaving));
        let send_on = |row: &mut [f64]| {
            let entering = row[state];
            if entering > 0.0 {
                onward
                    .iter()
                    .for_each(|&(target, probability)| row[target] += entering * (probability / leaving));
            }
        };
        matrix
            .chunks_exact_mut(states)
            .zip(&present)
            .filter(|(_, present)| **present)
            .for_each(|(row, _)| send_on(row));
        send_on(&mut arriving);
    }

    let mut shares = vec![0.0; states];
    for root in (0..states).filter(|&state| present[state]) {
        let mut class = vec![(root, 1.0)];
        for &(state, leaving) in removed.iter().rev() {
            let entering: f64 =
                class.iter().map(|&(origin, share)| share * matrix[origin * states + state]).sum();
            if entering > 0.0 {
                // Keep the shares summing to one, since their ratios can overflow.
                class.iter_mut().for_each(|(_, share)| *share *= leaving / (leaving + entering));
                class.push((state, entering / (leaving + entering)));
            }
        }
        class.into_iter().for_each(|(state, share)| shares[state] = share * arriving[root]);
    }
    Ok(shares)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_stationary(matrix: &[f64], expected: &[f64]) {
        let found = stationary_distribution(&Moves::all(expected.len()).unwrap(), matrix).unwrap();
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-14 * b), "{found:?}");
    }

    #[test]
    fn tiny_shares_keep_their_digits() {
        assert_stationary(&[1.0, 1e-200, 0.5, 0.5], &[1.0, 2e-200]);
    }

    #[test]
    fn a_periodic_chain_has_one() {
        assert_stationary(&[0.0, 1.0, 0.0, 0.3, 0.0, 0.7, 0.0, 1.0, 0.0], &[0.15, 0.5, 0.35]);
    }

    #[test]
    fn closed_classes_share_what_flows_into_them() {
        assert_stationary(&[1.0, 0.0, 0.0, 0.1, 0.6, 0.3, 0.0, 0.0, 1.0], &[1.25 / 3.0, 0.0, 1.75 / 3.0]);
    }
}
