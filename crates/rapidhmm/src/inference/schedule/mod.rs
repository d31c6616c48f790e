//! Decides which stretches of the data run together, and takes a job through all of them.
//!
//! A [`plan`] [packs](packing) short sequences end to end and cuts long ones into [`chunks`], as their [`cost`]
//! suggests. Sequences that run whole go straight to the kernel, and [`chunked`] ones by way of [`checkpoints`].
//! Any sequence that underflow may have spoilt is then redone in log space.

mod checkpoints;
mod chunked;
mod chunks;
pub mod cost;
mod packing;
mod plan;
mod sums;

use std::ops::Range;

use self::chunked::run_chunked;
use self::packing::mark_restarts;
use self::plan::Plan;
use self::sums::SumsPool;
use super::kernel::batch::{Batch, LaneLayout, Segment};
use super::kernel::chain::Chain;
use super::kernel::forward::{Lattice, Purpose};
use super::kernel::messages::Messages;
use super::kernel::score::SegmentScore;
use super::kernel::{Job, Sums};
use super::{Problem, semi_markov};
use crate::simd::{LANES, LogSumExp, MaxPlus, Semiring, SumProduct};
use crate::{Error, Result, Runtime, memory, runtime};

/// Sequences that are not packed take memory of their own, so only so many are planned at once.
const UNPACKED_TOGETHER: usize = 1 << 16;
/// An allocation of fewer sums is taken to succeed.
const MANY_SUMS: usize = 1 << 20;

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
    pub error_bound: f64,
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

    /// Takes in the score of a run of sequences, which share their weight.
    fn record(&mut self, problem: &Problem, sequence: usize, score: SegmentScore) {
        let weight = problem.sequence_weights.map_or(1.0, |weights| weights[sequence]);
        self.score += if weight == 0.0 { 0.0 } else { weight * score.log_likelihood };
        self.error_bound = self.error_bound.max(score.error_bound);
        if !score.is_possible() {
            let failure = (sequence, score.dead_end.unwrap_or(problem.sequences.rows(sequence).end - 1));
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

/// The same, in log space from the outset, where nothing underflows.
pub fn sum_paths_in_logs(problem: Problem, job: &impl Job) -> Result<Outcome> {
    solve::<LogSumExp, LogSumExp>(problem, job)
}

/// Does a job on the best paths.
pub fn best_paths(problem: Problem, job: &impl Job) -> Result<Outcome> {
    solve::<MaxPlus, MaxPlus>(problem, job)
}

/// As [`sum_paths`], and gives the log-weight of all paths through each sequence, whatever its own weight.
pub fn sum_paths_each(problem: Problem, job: &impl Job) -> Result<(Outcome, Vec<f64>)> {
    let (mut outcome, mut each) = (Outcome::default(), vec![0.0; problem.sequences.count()]);
    let sums =
        run_unpacked::<SumProduct, LogSumExp>(problem, job, 0..each.len(), &mut |sequences, score| {
            each[sequences.start] = score.log_likelihood;
            outcome.record(&problem, sequences.start, score);
        })?;
    Ok((Outcome { sums, ..outcome }, each))
}

fn solve<Quick: Semiring, Exact: Semiring>(problem: Problem, job: &impl Job) -> Result<Outcome> {
    let (mut outcome, all) = (Outcome::default(), 0..problem.sequences.count());
    let record = &mut |sequences: Range<usize>, score| outcome.record(&problem, sequences.start, score);
    let sums = if problem.sequence_weights.is_some() {
        run_unpacked::<Quick, Exact>(problem, job, all, record)?
    } else {
        run_exactly::<Quick, Exact>(problem, job, &[all], record)?
    };
    Ok(Outcome { sums, ..outcome })
}

/// Runs the chosen sequences in one arithmetic, and the inexact ones again in the other. A pack that is inexact or
/// impossible is first taken apart, to find the sequences at fault. Each sequence is recorded once.
fn run_exactly<Quick: Semiring, Exact: Semiring>(
    problem: Problem,
    job: &impl Job,
    chosen: &[Range<usize>],
    record: &mut Record,
) -> Result<Sums> {
    let (mut to_unpack, mut inexact, pool) = (Vec::new(), Vec::new(), SumsPool::new(job.sum_lens()));
    let mut sums = run::<Quick, _>(problem, job, chosen, !Quick::SUMS, &mut |sequences, score| {
        if sequences.len() > 1 && !score.is_exact() {
            to_unpack.push(sequences);
        } else if score.is_inexact() {
            inexact.push(sequences);
        } else {
            record(sequences, score);
        }
    })?;
    if !inexact.is_empty() {
        inexact.sort_unstable_by_key(|sequences| sequences.start);
        pool.add(&mut sums, run::<Exact, _>(problem, job, &inexact, false, record)?);
    }
    if !to_unpack.is_empty() {
        to_unpack.sort_unstable_by_key(|sequences| sequences.start);
        pool.add(
            &mut sums,
            run_unpacked::<Quick, Exact>(problem, job, to_unpack.into_iter().flatten(), record)?,
        );
    }
    Ok(sums)
}

/// Gives each of the chosen sequences a score of its own.
fn run_unpacked<Quick: Semiring, Exact: Semiring>(
    problem: Problem,
    job: &impl Job,
    chosen: impl Iterator<Item = usize>,
    record: &mut Record,
) -> Result<Sums> {
    let (problem, pool) = (Problem { may_pack: false, ..problem }, SumsPool::new(job.sum_lens()));
    let (mut chosen, mut sums) = (chosen.map(|sequence| sequence..sequence + 1), Sums::new());
    while let part @ [_, ..] = &Vec::from_iter(chosen.by_ref().take(UNPACKED_TOGETHER))[..] {
        pool.add(&mut sums, run_exactly::<Quick, Exact>(problem, job, part, record)?);
    }
    Ok(sums)
}

/// Takes the score of a run of sequences.
type Record<'a> = dyn FnMut(Range<usize>, SegmentScore) + Send + 'a;

/// Records the scores of all the chosen sequences, and returns the sums over those that need no second run in log
/// space. If `has_floor`, Viterbi scores may be raised to the [floor](super::kernel::underflow) at checkpoints, so
/// that chunks agree sooner.
fn run<R: Semiring, J: Job>(
    problem: Problem,
    job: &J,
    chosen: &[Range<usize>],
    has_floor: bool,
    record: &mut Record,
) -> Result<Sums> {
    if let Some(chain) = problem.stays {
        let record = &mut |sequence, score| record(sequence..sequence + 1, score);
        return semi_markov::run(chain, &problem, job.on_semi_markov(), chosen, record);
    }
    let chain = Chain::<R>::new(Problem { end: problem.end.filter(|_| !J::CAUSAL), ..problem });
    let plan = Plan::new(&chain, chosen, job);
    if let len @ MANY_SUMS.. = job.sum_lens().iter().sum() {
        let copies = if plan.tasks.len() + plan.chunking.chunks.len() > 1 {
            1 + Runtime::current().thread_count()
        } else {
            1
        };
        memory::check_room::<f64>(
            copies * len,
            format_args!("the expected counts of {} states", chain.states()),
        )?;
    }
    let mut record = |sequences: Range<usize>, mut score: SegmentScore| {
        if chain.profile.log_factor != 0.0 {
            let moves = problem.sequences.frames_in(sequences.clone()) - sequences.len();
            score.log_likelihood += moves as f64 * chain.profile.log_factor;
        }
        record(sequences, score);
    };
    let (mut sums, pool) = (Sums::new(), SumsPool::new(job.sum_lens()));
    let task =
        |index: usize| run_whole(&chain, &plan, job, &plan.batches[plan.tasks[index].clone()], pool.zeros());
    let mut packs = plan.packs.iter();
    runtime::in_order(plan.tasks.len(), task, |(scores, more)| {
        scores.into_iter().zip(&mut packs).for_each(|(score, pack)| record(pack.sequences.clone(), score));
        pool.add(&mut sums, more);
    })?;
    for chunks in &plan.chunking.groups {
        let (scores, more) = run_chunked(&chain, &plan, chunks.clone(), job, &pool, has_floor)?;
        scores.into_iter().for_each(|(sequence, score)| record(sequence..sequence + 1, score));
        pool.add(&mut sums, more);
    }

    if sums.is_empty() {
        sums = pool.zeros();
    }
    job.finish(&chain, &mut sums);
    Ok(sums)
}

/// Returns the score of each pack of these batches, and their sums.
fn run_whole<R: Semiring, J: Job>(
    chain: &Chain<R>,
    plan: &Plan,
    job: &J,
    batches: &[(Range<usize>, LaneLayout)],
    mut sums: Sums,
) -> Result<(Vec<SegmentScore>, Sums)> {
    runtime::poll()?;
    let mut scores = Vec::with_capacity(LANES * batches.len());
    let (sequences, mut segments, mut restarts) =
        (chain.problem.sequences, [Segment::default(); LANES], Vec::new());
    for (packs, layout) in batches {
        let packs = &plan.packs[packs.clone()];
        segments.iter_mut().zip(packs).for_each(|(segment, pack)| *segment = pack.segment(sequences));
        mark_restarts(sequences, packs, *layout, &mut restarts);
        let batch = Batch::new(&segments[..packs.len()], &restarts, *layout, chain.states());
        let purpose = Purpose { keeps: J::KEEPS, is_causal: J::CAUSAL };
        let mut lattice = Lattice::new(chain, batch, purpose, Messages::default())?;
        scores.extend_from_slice(&lattice.scores[..packs.len()]);
        job.visit(&mut lattice, Messages::default(), Some(&mut sums))?;
    }
    Ok((scores, sums))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Moves;
    use crate::data::Spans;
    use crate::inference::{Evidence, Scale, Score, Structure, WeightedMoves};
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
            scale: Scale::Weight,
            transitions: &Structure::Constant(WeightedMoves::trusted(moves, weights)),
            stays: None,
            emission_of: None,
            evidence: &evidence,
            sequences,
            may_pack: true,
        };
        let mut is_inexact = false;
        run::<SumProduct, _>(problem, &Score, &[0..1, 1..2], false, &mut |_, score| {
            is_inexact |= score.is_inexact()
        })
        .unwrap();
        is_inexact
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
