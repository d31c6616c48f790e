//! Runs the chunks of a long sequence side by side, and makes them agree where they meet.
//!
//! ```text
//! run every chunk from a guess, and keep the vector between each two of its segments as a checkpoint
//! until every chunk begins with the vector that its neighbour ends with:
//!     repair each chunk that does not: run it again from that vector,
//!         but stop at the first checkpoint that has not changed, where the chain has forgotten the guess
//! ```
//!
//! A chain that does not forget gains nothing from such rounds, and is finished one chunk at a time.

use std::sync::{Mutex, PoisonError};

use super::plan::Plan;
use crate::inference::kernel::batch::{Batch, Segment};
use crate::inference::kernel::messages::Messages;
use crate::simd::LANES;
use crate::{Result, runtime};

/// Which segment of which chunk.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub chunk: usize,
    pub segment: usize,
}

/// One direction's work on segments.
pub trait Pass: Sync {
    /// What is kept about each segment.
    type Note: Copy + Default + Send + Sync;
    /// What a task adds up over its segments.
    type Totals: Send;

    /// Whether two vectors at a checkpoint are the same but for rounding.
    fn agree(&self, old: &[f64], new: &[f64]) -> bool;

    /// The totals of no segments.
    fn totals(&self) -> Self::Totals;

    /// Runs one batch, whose segments are at `places`.
    fn run(
        &self,
        batch: Batch,
        places: &[Place],
        messages: Messages,
        notes: &mut [Self::Note],
        totals: &mut Self::Totals,
    ) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
enum ChunkStatus {
    /// Every segment has yet to run.
    Fresh,
    /// The vector that the chunk starts from has changed since it ran.
    Stale,
    Settled,
}

/// A chunk's state. Its *steps* are its segments in the order of the pass.
struct ChunkRun<Note> {
    chunk: usize,
    status: ChunkStatus,
    /// The vector before each step, and last the one that the chunk ends with.
    vectors: Vec<f64>,
    notes: Vec<Note>,
    /// The most steps that one repair has taken.
    repaired: usize,
}

/// The vectors at all checkpoints, in one direction.
pub struct Checkpoints<'a, Note> {
    plan: &'a Plan,
    is_backward: bool,
    width: usize,
    /// In the order of the pass.
    runs: Vec<ChunkRun<Note>>,
}

impl<'a, Note: Copy + Default + Send + Sync> Checkpoints<'a, Note> {
    /// The checkpoints of the given chunks, which all hold `guess`.
    pub fn new(
        plan: &'a Plan,
        chunks: impl Iterator<Item = usize>,
        is_backward: bool,
        guess: &[f64],
    ) -> Self {
        let run = |chunk: usize| {
            let steps = plan.chunking.chunks[chunk].segment_count();
            let (vectors, notes) = (guess.repeat(steps + 1), vec![Note::default(); steps]);
            ChunkRun { chunk, status: ChunkStatus::Fresh, vectors, notes, repaired: 0 }
        };
        let mut runs: Vec<_> = chunks.map(run).collect();
        if is_backward {
            runs.reverse();
        }
        Self { plan, is_backward, width: guess.len(), runs }
    }

    /// The vector before a segment, in a forward pass over consecutive chunks.
    pub fn vector(&self, place: Place) -> &[f64] {
        &self.runs[place.chunk - self.runs[0].chunk].vectors[place.segment * self.width..][..self.width]
    }

    /// The notes on each segment, with its sequence.
    pub fn notes(&self) -> impl Iterator<Item = (usize, &[Note])> {
        self.runs.iter().map(|run| (self.plan.chunking.chunks[run.chunk].sequence, &run.notes[..]))
    }

    /// The most segments that any repair ran before it agreed with the old checkpoints, and at least one. `None` if a
    /// repair ran through more than half of its chunk.
    pub fn longest_repair(&self) -> Option<usize> {
        let forgot = self.runs.iter().all(|run| 2 * run.repaired <= run.notes.len());
        forgot.then(|| self.runs.iter().map(|run| run.repaired).fold(1, usize::max))
    }

    pub fn is_settled(&self) -> bool {
        self.runs.iter().all(|run| run.status == ChunkStatus::Settled)
    }

    /// Improves each chunk's guess by running the last `steps` of the chunk before it.
    pub fn warm_up<P: Pass<Note = Note>>(&mut self, pass: &P, steps: usize) -> Result<()> {
        let chosen: Vec<_> = (0..self.runs.len()).map(|index| self.has_successor(index)).collect();
        self.round(pass, &chosen, steps, drop)?;
        self.runs.iter_mut().for_each(|run| run.status = ChunkStatus::Fresh);
        Ok(())
    }

    /// Runs every segment once, and hands over the totals of each task in a fixed order.
    pub fn run_all<P: Pass<Note = Note>>(
        &mut self,
        pass: &P,
        merge: impl FnMut(P::Totals) + Send,
    ) -> Result<()> {
        self.runs.iter_mut().for_each(|run| run.status = ChunkStatus::Fresh);
        self.round(pass, &vec![true; self.runs.len()], usize::MAX, merge)
    }

    /// Runs and repairs until all checkpoints agree. Chunks run side by side while it seems that the chain forgets:
    /// until `patience` rounds have each left most repairs undone.
    pub fn settle<P: Pass<Note = Note>>(&mut self, pass: &P, mut patience: usize) -> Result<()> {
        let mut repairs_before = usize::MAX;
        while !self.is_settled() {
            let mut chosen: Vec<_> = self.runs.iter().map(|run| run.status != ChunkStatus::Settled).collect();
            let repairs = self.runs.iter().filter(|run| run.status == ChunkStatus::Stale).count();
            if repairs > 0 {
                patience = patience
                    .saturating_sub(usize::from(repairs > repairs_before - repairs_before.div_ceil(4)));
                repairs_before = repairs;
            }
            if patience == 0 {
                let mut waits = false;
                for (index, chosen) in chosen.iter_mut().enumerate() {
                    (*chosen, waits) = (*chosen && !waits, (*chosen || waits) && self.has_successor(index));
                }
            }
            self.round(pass, &chosen, usize::MAX, drop)?;
        }
        Ok(())
    }

    fn has_successor(&self, index: usize) -> bool {
        let sequence = |run: &ChunkRun<Note>| self.plan.chunking.chunks[run.chunk].sequence;
        self.runs.get(index + 1).is_some_and(|next| sequence(next) == sequence(&self.runs[index]))
    }

    /// Runs at most the last `steps` of the chosen chunks, and passes what they end with to their successors.
    fn round<P: Pass<Note = Note>>(
        &mut self,
        pass: &P,
        chosen: &[bool],
        steps: usize,
        merge: impl FnMut(P::Totals) + Send,
    ) -> Result<()> {
        let (plan, is_backward, width) = (self.plan, self.is_backward, self.width);
        let mut runs: Vec<_> =
            self.runs.iter_mut().zip(chosen).filter_map(|(t, &on)| on.then_some(t)).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.notes.len()));
        let is_heavy = plan.costs.batch_count(plan.chunking.frames) > 1;
        let lanes =
            if is_heavy { plan.costs.layout(runs.iter().take(LANES).map(|_| 1)).width() } else { LANES };
        let tasks: Vec<_> = runs.chunks_mut(lanes).map(Mutex::new).collect();
        let task = |index: usize| {
            let mut runs = tasks[index].lock().unwrap_or_else(PoisonError::into_inner);
            run_in_step(plan, pass, &mut runs, is_backward, width, steps)
        };
        runtime::in_order(tasks.len(), task, merge)?;

        for (index, &has_run) in chosen.iter().enumerate() {
            if has_run && self.has_successor(index) {
                let [run, next] = &mut self.runs[index..index + 2] else { continue };
                let (old, new) = (&mut next.vectors[..width], &run.vectors[run.notes.len() * width..]);
                if !pass.agree(old, new) {
                    old.copy_from_slice(new);
                    next.status = if next.status == ChunkStatus::Fresh {
                        ChunkStatus::Fresh
                    } else {
                        ChunkStatus::Stale
                    };
                }
            }
        }
        Ok(())
    }
}

/// Advances some chunks in step with each other.
fn run_in_step<P: Pass>(
    plan: &Plan,
    pass: &P,
    runs: &mut [&mut ChunkRun<P::Note>],
    is_backward: bool,
    width: usize,
    steps: usize,
) -> Result<P::Totals> {
    let mut totals = pass.totals();
    let mut running: Vec<_> =
        runs.iter_mut().map(|run| (run.notes.len().saturating_sub(steps), run)).collect();
    let (mut places, mut segments, mut vectors) = (Vec::new(), Vec::<Segment>::new(), Vec::new());
    let mut notes = vec![P::Note::default(); running.len()];
    while !running.is_empty() {
        runtime::poll()?;
        places.clear();
        segments.clear();
        vectors.clear();
        for (step, run) in &running {
            let segment = if is_backward { run.notes.len() - 1 - step } else { *step };
            places.push(Place { chunk: run.chunk, segment });
            segments.push(plan.chunking.chunks[run.chunk].segment(segment));
            vectors.extend_from_slice(&run.vectors[step * width..][..width]);
        }
        for (first, batch) in plan.batches(&segments) {
            let lanes = first..first + batch.segments.len();
            let messages = Messages::new(&mut vectors[lanes.start * width..lanes.end * width], width);
            pass.run(batch, &places[lanes.clone()], messages, &mut notes[lanes], &mut totals)?;
        }

        let mut lanes = 0..;
        running.retain_mut(|(step, run)| {
            let lane = lanes.next().unwrap_or_default();
            run.notes[*step] = notes[lane];
            *step += 1;
            let (old, new) = (&mut run.vectors[*step * width..][..width], &vectors[lane * width..][..width]);
            let is_repair = run.status == ChunkStatus::Stale;
            let has_forgotten = is_repair && pass.agree(old, new);
            if !has_forgotten {
                old.copy_from_slice(new);
            }
            if is_repair {
                run.repaired = run.repaired.max(*step);
            }
            let is_done = has_forgotten || *step == run.notes.len();
            if is_done {
                run.status = ChunkStatus::Settled;
            }
            !is_done
        });
    }
    Ok(totals)
}
