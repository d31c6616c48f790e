//! The distinct optima that a search has found, and how many starts reached each.

use super::halving::{Competitor, compare};
use crate::fit::Optimum;
use crate::fit::em::{EmRun, Trace};
use crate::{Data, Model, Result};

/// An optimum on a sample stays in the running if it is within this many standard errors of the best.
const STANDARD_ERRORS: f64 = 2.5;
/// In the report, runs that end this many times the resolution apart count as one optimum, since a run may have
/// been stopped that far short of it.
const SAME_IN_REPORT: f64 = 10.0;

/// An EM run, and the number of independent starts that ended where it did.
pub(in crate::fit) struct Reached<M = Model> {
    pub run: EmRun<M>,
    pub starts: usize,
}

impl<M> Competitor for Reached<M> {
    fn trace(&self) -> &Trace {
        self.run.trace()
    }

    fn flaws(&self) -> usize {
        self.run.flaws()
    }
}

/// Sorts the optima, best first, and joins those whose objectives are within `resolution`.
pub(in crate::fit) fn merge<M>(optima: &mut Vec<Reached<M>>, resolution: f64) {
    optima.sort_by(compare);
    optima.dedup_by(|next, kept| {
        let is_same = next.flaws() == kept.flaws()
            && (next.trace().objective() - kept.trace().objective()).abs() < resolution;
        kept.starts += if is_same { next.starts } else { 0 };
        is_same
    });
    // A small change to a known optimum counts as a start only if it has led to a new one.
    optima.iter_mut().for_each(|optimum| optimum.starts = optimum.starts.max(1));
}

/// Drops the optima of a `sample` that cannot be the best on all the data. The standard error of each one's deficit
/// comes from how it varies between the sample's runs, and `margin` allows for their being fitted to those runs.
pub(super) fn keep_plausible(optima: &mut Vec<Reached>, sample: &Data, margin: f64) -> Result<()> {
    let Some((best, others)) = optima.split_first().filter(|(_, others)| !others.is_empty()) else {
        return Ok(());
    };
    let (scores, mut is_plausible) = (best.run.model.score_sequences(sample)?, vec![true]);
    for other in others {
        let deficits: Vec<_> =
            scores.iter().zip(other.run.model.score_sequences(sample)?).map(|(a, b)| a - b).collect();
        let each_row = deficits.iter().sum::<f64>() / sample.frames() as f64;
        let runs = deficits.iter().zip(sample.sequences().iter());
        let variance: f64 = runs.map(|(deficit, run)| (deficit - each_row * run.len() as f64).powi(2)).sum();
        // A flawed fit may go on too: more data can give a state the rows that it lacked.
        let deficit = best.trace().objective() - other.trace().objective();
        is_plausible.push(deficit <= margin.max(STANDARD_ERRORS * variance.sqrt()));
    }
    let mut is_plausible = is_plausible.into_iter();
    optima.retain(|_| is_plausible.next() == Some(true));
    Ok(())
}

/// The optima as a report lists them. It leaves out the runs that were given up before they converged.
pub(in crate::fit) fn listed<M>(optima: &mut Vec<Reached<M>>, resolution: f64) -> Vec<Optimum> {
    merge(optima, SAME_IN_REPORT * resolution);
    let ended = optima
        .iter()
        .enumerate()
        .filter(|(rank, one)| *rank == 0 || one.trace().is_within(resolution) || one.starts > 1);
    let optimum = |one: &Reached<M>| Optimum {
        log_likelihood: one.trace().log_likelihood(),
        starts: one.starts,
        degenerate: one.flaws() > 0,
    };
    ended.map(|(_, one)| optimum(one)).collect()
}
