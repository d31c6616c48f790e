//! Paths of a semi-Markov chain: the best one, or draws from the posterior.
//!
//! ```text
//! choose the last state by its probability at the last row
//! until the first row is reached:
//!     choose the row at which the stay began, by the forward terms
//!     choose the state before it, by exit(i) Aᵢⱼ
//! ```

use rand::RngExt;

use super::durations::NEVER;
use super::forward::{Forward, Terms};
use crate::Rng;
use crate::draw::pick;
use crate::simd::LANES;

/// Writes a path through all the rows of a forward pass. `log_shares` are the log-probabilities of the last states.
/// Without a generator, every choice is the heaviest.
pub fn trace(forward: &Forward, log_shares: &[f64], mut rng: Option<Rng>, path: &mut [u64]) {
    let mut choose = |options: &[(usize, f64)]| {
        let top = options.iter().map(|option| option.1).fold(NEVER, f64::max);
        let place = match &mut rng {
            Some(rng) => pick(options.iter().map(|option| (option.1 - top).exp()), rng.random()),
            None => options.iter().position(|option| option.1 == top).unwrap_or(0),
        };
        options.get(place).map_or(0, |option| option.0)
    };
    let (mut options, mut terms) = (Vec::from_iter(log_shares.iter().copied().enumerate()), Terms::default());
    let (mut state, mut end) = (choose(&options), path.len());
    loop {
        forward.write_terms(state, end - 1, end == path.len(), &mut terms);
        options.clear();
        options.extend(terms.by_age(end - 1));
        let first = end - 1 - choose(&options);
        path[first..end].fill(state as u64);
        if first == 0 {
            return;
        }
        options.clear();
        options.extend(forward.chain.jumps[state / LANES].iter().map(|jump| {
            let (peak, sum) = forward.exit(jump.origin, first - 1);
            (jump.origin, jump.logs[state % LANES] + peak + sum.ln())
        }));
        (state, end) = (choose(&options), first);
    }
}
