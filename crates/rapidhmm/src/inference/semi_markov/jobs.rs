//! The engine's jobs on a semi-Markov chain. Each sequence runs whole, and threads take different sequences.

use std::ops::Range;
use std::sync::Arc;

use rand::SeedableRng;

use super::backward::{Backward, Tally};
use super::durations::NEVER;
use super::forward::{Block, Forward};
use super::{SemiMarkovChain, traceback};
use crate::inference::kernel::Sums;
use crate::inference::kernel::score::SegmentScore;
use crate::inference::{Choice, Problem, Share, Smooth, Smoothed, Tile, Traceback};
use crate::simd::{LANES, Row, Scratch};
use crate::{Result, Rng, memory, runtime};

/// A task takes sequences until it has this many rows.
const TASK_ROWS: usize = 1024;
/// The rows whose likelihoods are computed together.
const TILE_ROWS: usize = 256;
/// A forward pass with fewer blocks is taken to fit in memory.
const MANY_BLOCKS: usize = 1 << 14;

/// Is given a table with a row for each state at each step of a tile.
type Visit<'a> = &'a (dyn Fn(&Tile, &[Row]) + Sync);

/// What to find. The variants are the jobs of the same names.
#[derive(Clone, Copy)]
pub enum SemiMarkovJob<'a> {
    Score,
    Filter(Visit<'a>),
    Predict { visit: Visit<'a>, in_logs: bool },
    Smooth(&'a Smooth<'a>),
    Traceback(&'a Traceback<'a>),
    Last(&'a (dyn Fn(usize, Vec<Share>) + Sync)),
}

/// Does a job on the chosen sequences, records their scores in order, and returns the sums. The transitions' own sums
/// are the [counts of stays](super::StayCounts).
pub fn run(
    chain: &Arc<SemiMarkovChain>,
    problem: &Problem,
    job: SemiMarkovJob,
    chosen: &[Range<usize>],
    record: &mut (dyn FnMut(usize, SegmentScore) + Send),
) -> Result<Sums> {
    let (mut tasks, mut rows): (Vec<Vec<usize>>, _) = (Vec::new(), TASK_ROWS);
    for sequence in chosen.iter().cloned().flatten() {
        if rows >= TASK_ROWS {
            tasks.push(Vec::new());
            rows = 0;
        }
        tasks.last_mut().into_iter().for_each(|task| task.push(sequence));
        rows += problem.sequences.rows(sequence).len();
    }
    let task = |index: usize| {
        let mut worker = Worker::new(chain, problem, job);
        let scores = tasks[index].iter().map(|&sequence| Ok((sequence, worker.run(sequence)?)));
        Ok((scores.collect::<Result<Vec<_>>>()?, worker.finish()))
    };
    let mut sums = Sums::new();
    runtime::in_order(tasks.len(), task, |(scores, more): (_, Sums)| {
        scores.into_iter().for_each(|(sequence, score)| record(sequence, score));
        sums.resize(more.len(), Vec::new());
        sums.iter_mut().zip(&more).for_each(|(sums, terms)| crate::simd::add_to(sums, terms));
    })?;
    Ok(sums)
}

/// Runs sequences one after another.
struct Worker<'a> {
    problem: &'a Problem<'a>,
    job: SemiMarkovJob<'a>,
    forward: Forward,
    /// A number for each state.
    shares: Vec<f64>,
    sums: Sums,
    tally: Option<Tally>,
}

impl<'a> Worker<'a> {
    fn new(chain: &Arc<SemiMarkovChain>, problem: &'a Problem, job: SemiMarkovJob<'a>) -> Self {
        let is_best = matches!(job, SemiMarkovJob::Traceback(Traceback { choice: Choice::Best, .. }));
        let lens = if let SemiMarkovJob::Smooth(smooth) = job { smooth.sum_lens } else { &[] };
        Self {
            problem,
            job,
            forward: Forward::new(chain.clone(), is_best),
            shares: vec![0.0; chain.states()],
            sums: lens.iter().map(|&len| vec![0.0; len]).collect(),
            tally: (!lens.is_empty()).then(|| Tally::new(chain)),
        }
    }

    fn finish(mut self) -> Sums {
        if let (Some(tally), [_, _, moves, stays, ..]) = (self.tally, &mut self.sums[..]) {
            *stays = tally.finish(&self.forward.chain, moves);
        }
        self.sums
    }

    fn run(&mut self, sequence: usize) -> Result<SegmentScore> {
        let rows = self.problem.sequences.rows(sequence);
        let goes_back = matches!(self.job, SemiMarkovJob::Smooth(_) | SemiMarkovJob::Traceback(_));
        let blocks = rows.len().div_ceil(LANES) * self.shares.len();
        if goes_back && blocks >= MANY_BLOCKS {
            // The blocks' vectors may be half empty.
            memory::check_room::<Block>(2 * blocks, format_args!("the stays of {} rows", rows.len()))?;
        }
        self.forward.restart(self.problem.start);
        for tile in tiles(&rows) {
            runtime::poll()?;
            if let Some(row) = self.filter(&tile) {
                return Ok(SegmentScore { log_likelihood: NEVER, error_bound: 0.0, dead_end: Some(row) });
            }
            if !goes_back {
                self.forward.forget_before(usize::MAX);
            }
        }
        let end = self.problem.end.filter(|_| goes_back || matches!(self.job, SemiMarkovJob::Score));
        let log_likelihood = self.forward.write_log_shares(end, &mut self.shares);
        match self.job {
            _ if log_likelihood == NEVER => {}
            SemiMarkovJob::Smooth(smooth) => self.smooth(smooth, sequence)?,
            SemiMarkovJob::Traceback(job) => self.trace(job, rows)?,
            SemiMarkovJob::Last(visit) => visit(sequence, self.forward.shares()),
            _ => {}
        }
        Ok(SegmentScore { log_likelihood, error_bound: 0.0, dead_end: None })
    }

    /// Takes the forward pass through a tile, and returns the row at which it fails, if it does.
    fn filter(&mut self, tile: &Tile) -> Option<usize> {
        let (states, forward, shares) = (self.shares.len(), &mut self.forward, &mut self.shares);
        let mut evidence = Scratch::new(tile.steps * states);
        self.problem.evidence.log_likelihoods(&tile.spans, tile.steps, &mut evidence);
        let (visit, predicts, in_logs) = match self.job {
            SemiMarkovJob::Filter(visit) => (Some(visit), false, false),
            SemiMarkovJob::Predict { visit, in_logs } => (Some(visit), true, in_logs),
            _ => (None, false, false),
        };
        let mut table = Scratch::filled(if visit.is_some() { evidence.len() } else { 0 }, 0.0);
        for (row, (lane, step)) in (tile.spans.rows[0]..).zip(places(tile)) {
            let mut write = |forward: &mut Forward| {
                forward.write_log_shares(None, shares);
                for (out, log) in table[step * states..].iter_mut().zip(&*shares) {
                    out[lane] = if in_logs { *log } else { log.exp() };
                }
            };
            forward.open_row();
            if predicts {
                write(forward);
            }
            if !forward.weigh(|state| evidence[step * states + state][lane]) {
                return Some(row);
            }
            if visit.is_some() && !predicts {
                write(forward);
            }
        }
        visit.inspect(|visit| visit(tile, &table));
        None
    }

    fn smooth(&mut self, job: &Smooth, sequence: usize) -> Result<()> {
        let (rows, states) = (self.problem.sequences.rows(sequence), self.shares.len());
        let weight = self.problem.sequence_weights.map_or(1.0, |weights| weights[sequence]);
        let mut backward = Backward::new(&self.forward, &self.shares);
        for tile in tiles(&rows).rev() {
            runtime::poll()?;
            let mut table = Scratch::filled(tile.steps * states, 0.0);
            for (offset, (lane, step)) in places(&tile).enumerate().rev() {
                backward.step(&mut self.shares, self.tally.as_mut().map(|tally| (tally, weight)));
                table[step * states..]
                    .iter_mut()
                    .zip(&self.shares)
                    .for_each(|(out, share)| out[lane] = *share);
                let row = tile.spans.rows[0] + offset;
                for (sums, _) in
                    self.sums.iter_mut().zip([rows.start, rows.end - 1]).filter(|(_, at)| *at == row)
                {
                    sums.iter_mut().zip(&self.shares).for_each(|(sum, share)| *sum += weight * share);
                }
            }
            // SAFETY: each sequence belongs to one task.
            job.posteriors.inspect(|out| unsafe { out.scatter(&tile, &table) });
            job.look.inspect(|look| look(&Smoothed { tile: &tile, states: &table, moves: &[] }));
            if let (Some(accumulate), [_, _, _, own @ ..]) = (job.accumulate, &mut self.sums[..]) {
                Row::flatten_mut(&mut table).iter_mut().for_each(|posterior| *posterior *= weight);
                accumulate(&Smoothed { tile: &tile, states: &table, moves: &[] }, own);
            }
        }
        Ok(())
    }

    fn trace(&self, job: &Traceback, rows: Range<usize>) -> Result<()> {
        let mut states = vec![0; rows.len()];
        for path in 0..job.paths {
            runtime::poll()?;
            let rng = match job.choice {
                Choice::Best => None,
                Choice::Drawn { seed } => {
                    Some(Rng::seed_from_u64(seed ^ ((path as u64) << 40) ^ rows.start as u64))
                }
            };
            traceback::trace(&self.forward, &self.shares, rng, &mut states);
            (job.write)(path, rows.start, &states);
        }
        Ok(())
    }
}

fn tiles(rows: &Range<usize>) -> impl DoubleEndedIterator<Item = Tile> {
    let tile = |first: usize| Tile::along(first, first - rows.start, TILE_ROWS.min(rows.end - first));
    rows.clone().step_by(TILE_ROWS).map(tile)
}

/// The lane and the step of each of a tile's rows.
fn places(tile: &Tile) -> impl DoubleEndedIterator<Item = (usize, usize)> + ExactSizeIterator {
    let steps = tile.steps as u32;
    (0..tile.columns.len() as u32).map(move |offset| ((offset / steps) as usize, (offset % steps) as usize))
}
