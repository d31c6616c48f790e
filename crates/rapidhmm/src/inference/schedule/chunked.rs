//! Takes a job through the sequences that are cut into chunks.
//!
//! ```text
//! forward:   find α̂ at every checkpoint, keeping no lattice
//! backward:  from the last segment to the first, rebuild its lattice from its checkpoint and hand it to the job
//! ```

use std::ops::Range;

use super::checkpoints::{Checkpoints, Pass, Place};
use super::cost::may_forget;
use super::plan::Plan;
use super::sums::SumsPool;
use crate::Result;
use crate::inference::kernel::batch::{Batch, LaneLayout};
use crate::inference::kernel::chain::Chain;
use crate::inference::kernel::forward::{Keep, Lattice, Purpose};
use crate::inference::kernel::messages::Messages;
use crate::inference::kernel::score::SegmentScore;
use crate::inference::kernel::underflow::LN_FLOOR;
use crate::inference::kernel::{Job, Sums};
use crate::simd::Semiring;

/// How far apart two vectors at a checkpoint may be: relatively going forward, and absolutely going back.
const CHECKPOINT_TOLERANCE: f64 = 1e-12;

/// Returns the score of each sequence of these chunks, and the sums over the exact ones.
pub fn run_chunked<R: Semiring, J: Job>(
    chain: &Chain<R>,
    plan: &Plan,
    chunks: Range<usize>,
    job: &J,
    pool: &SumsPool,
    has_floor: bool,
) -> Result<(Vec<(usize, SegmentScore)>, Sums)> {
    let mut guess = vec![if R::LOGARITHMIC { 0.0 } else { 1.0 / chain.states() as f64 }; chain.states()];
    guess.resize(chain.message_len(), 0.0);
    let mut forward = Checkpoints::new(plan, chunks.clone(), false, &guess);
    let (patience, may_forget) = (plan.chunking.patience, may_forget(chain, plan.chunking.frames));
    let has_floor = has_floor && may_forget;
    forward.settle(
        &ForwardPass { chain, is_causal: J::CAUSAL, has_floor },
        if may_forget { patience } else { 0 },
    )?;

    let mut scores = Vec::<(usize, SegmentScore)>::new();
    for (sequence, notes) in forward.notes() {
        let score = notes.iter().copied().fold(SegmentScore::default(), SegmentScore::and);
        match scores.last_mut() {
            Some((last, total)) if *last == sequence => *total = total.and(score),
            _ => scores.push((sequence, score)),
        }
    }
    let mut sums = Sums::new();
    if J::KEEPS == Keep::Nothing {
        return Ok((scores, sums));
    }

    let find =
        |scores: &[(usize, SegmentScore)], sequence| scores.partition_point(|&(other, _)| other < sequence);
    let is_exact = |&chunk: &usize| scores[find(&scores, plan.chunking.chunks[chunk].sequence)].1.is_exact();
    let mut backward =
        Checkpoints::new(plan, chunks.filter(is_exact), true, &vec![f64::NAN; job.message_len()]);
    let without_sums = BackwardPass { chain, forward: &forward, job, pool, has_floor, adds: false };
    if job.sum_lens().is_empty() {
        backward.settle(&without_sums, patience)?;
        for (sequence, _) in backward.notes().filter(|(_, meets_floor)| meets_floor.contains(&true)) {
            let index = find(&scores, sequence);
            scores[index].1 = scores[index].1.and(SegmentScore::INEXACT);
        }
        return Ok((scores, sums));
    }
    // Expected counts that have been added to the sums cannot be removed, so each chunk needs the right backward
    // message before it adds any. The effect of a wrong guess fades about as fast backward as forward, so a warm-up
    // over 1.5 times the forward pass's longest repair nearly always gives that message. If not, the sums are cleared
    // and redone.
    let with_sums = BackwardPass { adds: true, ..without_sums };
    if let Some(segments) = forward.longest_repair() {
        backward.warm_up(&without_sums, segments + segments.div_ceil(2))?;
        backward.run_all(&with_sums, |more| pool.add(&mut sums, more))?;
        if backward.is_settled() {
            return Ok((scores, sums));
        }
        sums.clear();
    }
    backward.settle(&without_sums, patience)?;
    backward.run_all(&with_sums, |more| pool.add(&mut sums, more))?;
    Ok((scores, sums))
}

struct ForwardPass<'a, R> {
    chain: &'a Chain<'a, R>,
    is_causal: bool,
    has_floor: bool,
}

impl<R: Semiring> Pass for ForwardPass<'_, R> {
    type Note = SegmentScore;
    type Totals = ();

    fn agree(&self, old: &[f64], new: &[f64]) -> bool {
        // An entry's error is measured against the entry itself.
        let sizes = new[..self.chain.states()].iter().cycle();
        old.iter().zip(new).zip(sizes).all(|((&old, &new), &size)| {
            let allowed = if R::LOGARITHMIC { 1.0 + 1e-3 * old.max(new).abs() } else { size };
            old == new || (old - new).abs() <= CHECKPOINT_TOLERANCE * allowed
        })
    }

    fn totals(&self) {}

    fn run(
        &self,
        batch: Batch,
        _: &[Place],
        mut messages: Messages,
        scores: &mut [SegmentScore],
        (): &mut (),
    ) -> Result<()> {
        let purpose = Purpose { keeps: Keep::Nothing, is_causal: self.is_causal };
        scores.copy_from_slice(
            &Lattice::new(self.chain, batch, purpose, messages.reborrow())?.scores[..scores.len()],
        );
        if self.has_floor {
            messages
                .iter_mut()
                .flatten()
                .filter(|score| **score > R::ZERO)
                .for_each(|score| *score = score.max(LN_FLOOR));
        }
        Ok(())
    }
}

/// Rebuilds each batch's lattice from the vectors at the checkpoints, and hands it to the job.
struct BackwardPass<'a, R, J> {
    chain: &'a Chain<'a, R>,
    forward: &'a Checkpoints<'a, SegmentScore>,
    job: &'a J,
    pool: &'a SumsPool<'a>,
    has_floor: bool,
    adds: bool,
}

impl<R: Semiring, J: Job> Pass for BackwardPass<'_, R, J> {
    /// Whether the best path enters the segment from a score on the floor.
    type Note = bool;
    type Totals = Sums;

    fn agree(&self, old: &[f64], new: &[f64]) -> bool {
        old.iter().zip(new).all(|(old, new)| (old - new).abs() <= CHECKPOINT_TOLERANCE)
    }

    fn totals(&self) -> Sums {
        if self.adds { self.pool.zeros() } else { Sums::new() }
    }

    fn run(
        &self,
        batch: Batch,
        places: &[Place],
        mut messages: Messages,
        meets_floor: &mut [bool],
        sums: &mut Sums,
    ) -> Result<()> {
        let is_done = batch.layout == LaneLayout::States
            && messages.of(0).is_some_and(|message| {
                self.job.visit_without_lattice(
                    self.chain,
                    &batch.segments[0],
                    self.forward.vector(places[0]),
                    message,
                )
            });
        if !is_done {
            let (mut vectors, width) =
                (Vec::with_capacity(places.len() * self.chain.message_len()), self.chain.message_len());
            places.iter().for_each(|&place| vectors.extend_from_slice(self.forward.vector(place)));
            let purpose = Purpose { keeps: J::KEEPS, is_causal: J::CAUSAL };
            let mut lattice = Lattice::new(self.chain, batch, purpose, Messages::new(&mut vectors, width))?;
            // The forward pass found these sequences exact. This pass may scale at other steps, as its other lanes
            // prompt it to, and so judge a segment inexact. The job would then skip it, and nothing would redo it.
            lattice.scores = Default::default();
            self.job.visit(&mut lattice, messages.reborrow(), self.adds.then_some(sums))?;
        }
        if self.has_floor {
            for ((meets_floor, &place), message) in meets_floor.iter_mut().zip(places).zip(messages.iter()) {
                // A repair leaves a checkpoint as it is if it agrees, so a raised score may be slightly off the floor.
                *meets_floor = self.forward.vector(place)[message[0] as usize] < LN_FLOOR + 1e-6;
            }
        }
        Ok(())
    }
}
