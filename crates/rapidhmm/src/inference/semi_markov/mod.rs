//! The recursions of a semi-Markov chain, in which the length of each stay has a law of its own.
//!
//! They sum over the rows at which the present stay may have begun, so a row costs as much as there are *open* stays.
//! No length is ruled out. A stay is closed only once it is [proven](DurationLaw::margin) never to matter again.
//!
//! Begin with [`forward`]. [`jobs`] takes the engine's jobs through whole sequences.

mod backward;
mod counts;
mod durations;
mod forward;
mod jobs;
mod traceback;

use std::sync::Arc;

pub use self::backward::Backward;
pub use self::counts::StayCounts;
pub use self::durations::{DurationLaw, DurationTable, Hazards};
pub use self::forward::Forward;
pub use self::jobs::{SemiMarkovJob, run};
use crate::simd::{LANES, Row, Simd, Vector};
use crate::{Moves, StateIndex};

/// The ages that each state's table has at first.
const FIRST_AGES: usize = 64;

/// The laws of the stays, and the jumps between them. A state that is never left has stays of one row, and jumps to
/// itself.
pub struct SemiMarkovChain {
    pub moves: Moves,
    /// For each move, its probability when a stay in its origin ends.
    pub probabilities: Vec<f64>,
    pub laws: Vec<DurationLaw>,
    tables: Vec<Arc<DurationTable>>,
    /// For each sixteen targets, the origins that lead to any of them.
    jumps: Vec<Vec<Jump>>,
}

/// The log-probabilities of the jumps from one state to sixteen.
struct Jump {
    origin: usize,
    logs: Row,
}

impl Jump {
    /// The origin's exit times these probabilities, over exp(`top`).
    #[inline(always)]
    fn flows<S: Simd>(&self, s: S, (peak, sum): (f64, f64), top: Vector<S>) -> Vector<S> {
        (self.logs.load(s) + peak - top.max(f64::MIN)).exp() * sum
    }
}

impl SemiMarkovChain {
    pub fn new(moves: Moves, probabilities: Vec<f64>, laws: Vec<DurationLaw>) -> Self {
        let mut jumps: Vec<Vec<Jump>> = (0..moves.states().div_ceil(LANES)).map(|_| Vec::new()).collect();
        for ((origin, target), probability) in moves.iter().zip(&probabilities).filter(|(_, p)| **p > 0.0) {
            let into = &mut jumps[target / LANES];
            if into.last().is_none_or(|jump| jump.origin != origin) {
                into.push(Jump { origin, logs: Row::splat(durations::NEVER) });
            }
            into.last_mut().into_iter().for_each(|jump| jump.logs[target % LANES] = probability.ln());
        }
        let tables = laws.iter().map(|law| law.table(FIRST_AGES).into()).collect();
        Self { moves, probabilities, laws, tables, jumps }
    }

    pub fn states(&self) -> usize {
        self.laws.len()
    }

    /// The jumps out of a state, as targets and probabilities.
    pub fn jumps_from(&self, origin: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.moves.targets(origin).zip(self.probabilities[self.moves.out_of(origin)].iter().copied())
    }

    /// Whether a state is never left.
    pub fn is_absorbing(&self, state: usize) -> bool {
        self.jumps_from(state).any(|(target, probability)| target == state && probability > 0.0)
    }

    /// The log-probability of the stays and jumps of each of these paths, given its first state.
    pub fn log_probabilities<'a, T: StateIndex + 'a>(
        &'a self,
        paths: impl Iterator<Item = &'a [T]> + 'a,
    ) -> impl Iterator<Item = f64> + 'a {
        let mut tables = self.tables.clone();
        paths.map(move |path| {
            let (mut end, mut sum) = (0, 0.0);
            for stay in path.chunk_by(|a, b| a.state() == b.state()) {
                let (state, next) = (stay[0].state(), path.get(end + stay.len()));
                end += stay.len();
                if !self.is_absorbing(state) {
                    if tables[state].ages() < stay.len() {
                        tables[state] = self.laws[state].table(2 * stay.len()).into();
                    }
                    sum += tables[state].log_probability(stay.len() - 1, next.is_none());
                }
                let jump = next.map(|next| self.moves.number(state, next.state()));
                sum +=
                    jump.map_or(1.0, |number| number.map_or(0.0, |number| self.probabilities[number])).ln();
            }
            sum
        })
    }
}
