//! Takes a job through all sequences: the whole ones, the cut ones, and again those left in doubt.

use std::ops::Range;

use super::batch::{Batch, Layout, Segment};
use super::chain::Chain;
use super::cut::run_cut;
use super::forward::{Lattice, Purpose};
use super::plan::Plan;
use super::seams::Relay;
use super::sums::Ledger;
use super::train::mark_joints;
use super::verdict::Verdict;
use super::{Job, Problem, Score, Sums};
use crate::simd::{LANES, LogSumExp, MaxPlus, Semiring, SumProduct};
use crate::{Error, Result, runtime};

/// Sequences that are not coupled take memory of their own, so only so many are planned at once.
const UNCOUPLED_TOGETHER: usize = 1 << 16;

/// What a job found. An impossible sequence adds nothing to the sums, and its outputs mean nothing.
#[derive(Default)]
pub struct Outcome {
    /// The log-weight of all paths or of the best ones, summed over the sequences by their weights.
    pub score: f64,
    /// The first sequence that no path gets through, and the row where it fails.
    impossible: Option<(usize, usize)>,
    /// The same, among the sequences whose weight is not zero.
    counted_impossible: Option<(usize, usize)>,
    /// A bound on the mass that the floor added to any α̂ that the job saw.
    pub doubt: f64,
    pub sums: Sums,
}

impl Outcome {
    /// The score, if every sequence is possible, so that every row has its output.
    pub fn total(&self) -> Result<f64> {
        self.unless(self.impossible)
    }

    /// The score, if every sequence that counts is possible, so that the sums are whole.
    pub fn total_of_counted(&self) -> Result<f64> {
        self.unless(self.counted_impossible)
    }

    fn unless(&self, impossible: Option<(usize, usize)>) -> Result<f64> {
        impossible.map_or(Ok(self.score), |(sequence, row)| Err(Error::Impossible { sequence, row }))
    }

    /// Takes in the verdict on a run of sequences, which share their weight.
    fn record(&mut self, problem: &Problem, sequence: usize, verdict: Verdict) {
        let weight = problem.weight_of(sequence);
        self.score += if weight == 0.0 { 0.0 } else { weight * verdict.log_likelihood };
        self.doubt = self.doubt.max(verdict.doubt);
        if !verdict.is_possible() {
            let failure = (sequence, verdict.dead_end.unwrap_or(problem.sequences.rows(sequence).end - 1));
            let earlier = |other: Option<_>| Some(other.map_or(failure, |other| failure.min(other)));
            self.impossible = earlier(self.impossible);
            if weight != 0.0 {
                self.counted_impossible = earlier(self.counted_impossible);
            }
        }
    }
}

/// Does a job on the sum over all paths.
pub fn sum_paths(problem: Problem, job: &impl Job) -> Result<Outcome> {
    solve::<SumProduct, LogSumExp>(problem, job)
}

/// The same, in log space from the outset, which leaves no doubt.
pub fn sum_paths_in_logs(problem: Problem, job: &impl Job) -> Result<Outcome> {
    solve::<LogSumExp, LogSumExp>(problem, job)
}

/// Does a job on the best paths.
pub fn best_paths(problem: Problem, job: &impl Job) -> Result<Outcome> {
    solve::<MaxPlus, MaxPlus>(problem, job)
}

/// The log-weight of all paths through each sequence, whatever the sequence's own weight.
pub fn score_each(problem: Problem) -> Result<Vec<f64>> {
    let mut scores = vec![0.0; problem.sequences.count()];
    run_uncoupled::<SumProduct, LogSumExp>(problem, &Score, 0..scores.len(), &mut |sequences, verdict| {
        scores[sequences.start] = verdict.log_likelihood;
    })?;
    Ok(scores)
}

fn solve<Quick: Semiring, Sure: Semiring>(problem: Problem, job: &impl Job) -> Result<Outcome> {
    let (mut outcome, all) = (Outcome::default(), 0..problem.sequences.count());
    let record = &mut |sequences: Range<usize>, verdict| outcome.record(&problem, sequences.start, verdict);
    let sums = if problem.sequence_weights.is_some() {
        run_uncoupled::<Quick, Sure>(problem, job, all, record)?
    } else {
        run_surely::<Quick, Sure>(problem, job, &[all], record)?
    };
    Ok(Outcome { sums, ..outcome })
}

/// Runs the chosen sequences in one arithmetic, and those left in doubt in the other. A train that is not sound
/// is first taken apart, to find the sequences at fault. Each sequence is recorded once.
fn run_surely<Quick: Semiring, Sure: Semiring>(
    problem: Problem,
    job: &impl Job,
    chosen: &[Range<usize>],
    record: &mut Record,
) -> Result<Sums> {
    let (mut unsound, mut doubtful, ledger) = (Vec::new(), Vec::new(), Ledger::new(job.sum_lens()));
    let mut sums = run::<Quick, _>(problem, job, chosen, !Quick::SUMS, &mut |sequences, verdict| {
        if sequences.len() > 1 && !verdict.is_sound() {
            unsound.push(sequences);
        } else if verdict.is_doubtful() {
            doubtful.push(sequences);
        } else {
            record(sequences, verdict);
        }
    })?;
    if !doubtful.is_empty() {
        doubtful.sort_unstable_by_key(|sequences| sequences.start);
        ledger.add(&mut sums, run::<Sure, _>(problem, job, &doubtful, false, record)?);
    }
    if !unsound.is_empty() {
        unsound.sort_unstable_by_key(|sequences| sequences.start);
        ledger.add(
            &mut sums,
            run_uncoupled::<Quick, Sure>(problem, job, unsound.into_iter().flatten(), record)?,
        );
    }
    Ok(sums)
}

/// Gives each of the chosen sequences a verdict of its own.
fn run_uncoupled<Quick: Semiring, Sure: Semiring>(
    problem: Problem,
    job: &impl Job,
    chosen: impl Iterator<Item = usize>,
    record: &mut Record,
) -> Result<Sums> {
    let (problem, ledger) = (Problem { may_couple: false, ..problem }, Ledger::new(job.sum_lens()));
    let (mut chosen, mut sums) = (chosen.map(|sequence| sequence..sequence + 1), Sums::new());
    while let part @ [_, ..] = &Vec::from_iter(chosen.by_ref().take(UNCOUPLED_TOGETHER))[..] {
        ledger.add(&mut sums, run_surely::<Quick, Sure>(problem, job, part, record)?);
    }
    Ok(sums)
}

/// Takes the verdict on a run of sequences.
type Record<'a> = dyn FnMut(Range<usize>, Verdict) + Send + 'a;

/// Records a verdict on all the chosen sequences, and returns the sums over the sound ones. The scores of best
/// paths may have a [floor](super::guard) at the seams.
fn run<R: Semiring, J: Job>(
    problem: Problem,
    job: &J,
    chosen: &[Range<usize>],
    has_floor: bool,
    record: &mut Record,
) -> Result<Sums> {
    let chain = Chain::<R>::new(Problem { end: problem.end.filter(|_| !J::CAUSAL), ..problem });
    let plan = Plan::new(&chain, chosen, job);
    let (mut sums, ledger) = (Sums::new(), Ledger::new(job.sum_lens()));
    let task = |index: usize| {
        run_whole(&chain, &plan, job, &plan.batches[plan.tasks[index].clone()], ledger.zeros())
    };
    let mut trains = plan.trains.iter();
    runtime::in_order(plan.tasks.len(), task, |(verdicts, more)| {
        verdicts
            .into_iter()
            .zip(&mut trains)
            .for_each(|(verdict, train)| record(train.sequences.clone(), verdict));
        ledger.add(&mut sums, more);
    })?;
    for pieces in &plan.cuts.sweeps {
        let (verdicts, more) = run_cut(&chain, &plan, pieces.clone(), job, &ledger, has_floor)?;
        verdicts.into_iter().for_each(|(sequence, verdict)| record(sequence..sequence + 1, verdict));
        ledger.add(&mut sums, more);
    }

    if sums.is_empty() {
        sums = ledger.zeros();
    }
    job.finish(&chain, &mut sums);
    Ok(sums)
}

/// Returns the verdict on each train of these batches, and their sums.
fn run_whole<R: Semiring, J: Job>(
    chain: &Chain<R>,
    plan: &Plan,
    job: &J,
    batches: &[(Range<usize>, Layout)],
    mut sums: Sums,
) -> Result<(Vec<Verdict>, Sums)> {
    runtime::poll()?;
    let mut verdicts = Vec::with_capacity(LANES * batches.len());
    let (sequences, mut segments, mut joints) =
        (chain.problem.sequences, [Segment::default(); LANES], Vec::new());
    for (trains, layout) in batches {
        let trains = &plan.trains[trains.clone()];
        segments.iter_mut().zip(trains).for_each(|(segment, train)| *segment = train.segment(sequences));
        mark_joints(sequences, trains, *layout, &mut joints);
        let batch = Batch::new(&segments[..trains.len()], &joints, *layout, chain.states());
        let purpose = Purpose { keeps_lattice: J::VISITS, is_causal: J::CAUSAL };
        let mut lattice = Lattice::new(chain, batch, purpose, Relay::default())?;
        verdicts.extend_from_slice(&lattice.verdicts[..trains.len()]);
        job.visit(&mut lattice, Relay::default(), Some(&mut sums))?;
    }
    Ok((verdicts, sums))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Moves;
    use crate::data::Spans;
    use crate::inference::Evidence;
    use crate::simd::Row;

    /// Evidence that favours one state at each row by a margin.
    struct Favouring(fn(usize) -> usize, f64);

    impl Evidence for Favouring {
        fn log_likelihoods(&self, spans: &Spans, steps: usize, out: &mut [Row]) {
            let states = out.len() / steps;
            for (index, row) in out.iter_mut().enumerate() {
                let is_favoured = |first: usize| self.0(first + index / states) == index % states;
                *row = Row(spans.rows.map(|first| if is_favoured(first) { 0.0 } else { -self.1 }));
            }
        }

        fn likelihoods(&self, _: &Spans, _: usize, _: &mut [Row]) -> bool {
            false
        }

        fn log_weights(&self, _: &Spans, _: usize, _: &mut [Row]) {}

        fn cost(&self) -> usize {
            1
        }
    }

    fn needs_log_space(start: &[f64], weights: &[f64], evidence: Favouring, rows: usize) -> bool {
        let (moves, sequences) =
            (&Moves::all(start.len()).unwrap(), &crate::Sequences::from_lengths([rows, 1]).unwrap());
        let problem = Problem {
            start,
            end: None,
            sequence_weights: None,
            moves,
            weights: Some(weights),
            evidence: &evidence,
            sequences,
            may_couple: true,
        };
        let mut is_doubtful = false;
        run::<SumProduct, _>(problem, &Score, &[0..1, 1..2], false, &mut |_, verdict| {
            is_doubtful |= verdict.is_doubtful()
        })
        .unwrap();
        is_doubtful
    }

    #[test]
    fn a_first_frame_against_the_start_stays_scaled() {
        assert!(!needs_log_space(&[1.0, 0.0], &[0.9, 0.1, 0.1, 0.9], Favouring(|_| 1, 800.0), 50));
    }

    #[test]
    fn a_left_to_right_chain_stays_scaled_while_it_fits_its_data() {
        let (start, weights) = ([1.0, 0.0, 0.0], [0.99, 0.01, 0.0, 0.0, 0.99, 0.01, 0.0, 0.0, 1.0]);
        assert!(!needs_log_space(&start, &weights, Favouring(|row| row / 3000, 12.0), 8000));
        assert!(needs_log_space(&start, &weights, Favouring(|row| usize::from(row < 70), 12.0), 8000));
    }
}
