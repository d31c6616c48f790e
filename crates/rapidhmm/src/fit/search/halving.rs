//! Successive halving: all starts take a few EM steps, the better half take as many again, and so on.

use std::cmp::Ordering;

use crate::Result;
use crate::fit::em::Trace;

/// No run is dropped for its rank alone while there are only this many.
const FINALISTS: usize = 3;
/// A run is given up if it would need more than this many further steps at its present pace.
const PATIENCE: f64 = 100.0;

/// A start under way.
pub(in crate::fit) trait Competitor {
    fn trace(&self) -> &Trace;

    /// How many of its parts are collapsed or dead.
    fn flaws(&self) -> usize {
        0
    }
}

/// Puts fits without flaws first, and among those the higher objective.
pub(in crate::fit) fn compare(a: &impl Competitor, b: &impl Competitor) -> Ordering {
    (a.flaws() > 0).cmp(&(b.flaws() > 0)).then(b.trace().objective().total_cmp(&a.trace().objective()))
}

/// How many steps the runs take.
#[derive(Clone, Copy)]
pub(in crate::fit) struct SuccessiveHalving {
    /// The steps that all take. Each later round doubles the total.
    pub first_round: usize,
    pub most_steps: usize,
    /// The gain still to come that cannot change the outcome.
    pub threshold: f64,
    /// The objective of the best sound fit known beforehand.
    pub record: f64,
    /// How far behind a run may end and still be of interest.
    pub margin: f64,
}

impl SuccessiveHalving {
    /// Whether a run has a step to take in a round that ends at step `until`.
    pub fn goes_on(&self, competitor: &impl Competitor, until: usize) -> bool {
        let trace = competitor.trace();
        trace.steps() < until && !trace.is_finished() && !trace.is_within(self.threshold)
    }

    /// Returns the runs that lasted, best first. `advance` steps each of them for as long as it
    /// [goes on](Self::goes_on), and may drop some.
    pub fn run<E: Competitor>(
        &self,
        mut competitors: Vec<E>,
        mut advance: impl FnMut(Vec<E>, usize) -> Result<Vec<E>>,
    ) -> Result<Vec<E>> {
        let (mut ended, mut until) = (Vec::<E>::new(), self.first_round);
        while !competitors.is_empty() {
            competitors = advance(competitors, until.min(self.most_steps))?;
            competitors.sort_by(compare);
            // Only present objectives count. Under a sparse prior they can fall, and the leader must not be given
            // up for lagging behind its own past.
            let sound = competitors.iter().chain(&ended).filter(|competitor| competitor.flaws() == 0);
            let record = sound.map(|competitor| competitor.trace().objective()).fold(self.record, f64::max);
            ended.extend(competitors.extract_if(.., |competitor| !self.goes_on(competitor, self.most_steps)));
            // After the first round, a small lead says little of where a run will end, so close runs all go on.
            let is_close = |competitor: &&E| {
                until == self.first_round && competitor.trace().objective() + 2.0 * self.margin > record
            };
            let close = competitors.iter().filter(is_close).count();
            competitors.truncate(competitors.len().div_ceil(2).max(FINALISTS).max(close));
            competitors.retain(|competitor| {
                let pace = competitor.trace().gain(3, 0).map_or(f64::INFINITY, |gain| gain.abs() / 3.0);
                competitor.trace().objective() + PATIENCE * pace + self.margin >= record
            });
            until *= 2;
        }
        ended.sort_by(compare);
        Ok(ended)
    }
}
