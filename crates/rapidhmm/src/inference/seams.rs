//! Runs the pieces of a long sequence side by side, and makes them agree where they meet.
//!
//! Every piece first runs from a guess, and the vector at each seam between its segments is kept. A piece
//! whose neighbour then ends with another vector is run again from that one, but only until it reaches a
//! seam where nothing has changed: the chain has forgotten the guess. A chain that does not forget gains
//! nothing from such rounds, and is finished one piece at a time.

use std::sync::{Mutex, PoisonError};

use super::batch::{Batch, Segment};
use super::plan::Plan;
use crate::simd::LANES;
use crate::{Result, runtime};

/// The vectors that a batch's segments receive, which a kernel replaces with those that they send on.
/// It is empty for whole sequences.
#[derive(Default)]
pub struct Relay<'a> {
    vectors: &'a mut [f64],
    width: usize,
}

impl<'a> Relay<'a> {
    pub fn new(vectors: &'a mut [f64], width: usize) -> Self {
        Self { vectors, width }
    }

    /// The same vectors, on loan.
    pub fn lend(&mut self) -> Relay<'_> {
        Relay { vectors: self.vectors, width: self.width }
    }

    pub fn is_empty(&self) -> bool {
        self.vectors.is_empty()
    }

    /// One segment's vector.
    pub fn message(&mut self, segment: usize) -> Option<&mut [f64]> {
        self.replies().nth(segment)
    }

    pub fn received(&self) -> impl Iterator<Item = &[f64]> {
        self.vectors.chunks_exact(self.width.max(1))
    }

    pub fn replies(&mut self) -> impl Iterator<Item = &mut [f64]> {
        self.vectors.chunks_exact_mut(self.width.max(1))
    }
}

/// Which segment of which piece.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub piece: usize,
    pub segment: usize,
}

/// One direction's work on segments.
pub trait Pass: Sync {
    /// What is kept about each segment.
    type Note: Copy + Default + Send + Sync;
    /// What a task adds up over its segments.
    type Totals: Send;

    /// Whether two vectors at a seam are the same but for rounding.
    fn agree(&self, old: &[f64], new: &[f64]) -> bool;

    /// The totals of no segments.
    fn totals(&self) -> Self::Totals;

    /// Runs one batch, whose segments are at `places`.
    fn run(
        &self,
        batch: Batch,
        places: &[Place],
        relay: Relay,
        notes: &mut [Self::Note],
        totals: &mut Self::Totals,
    ) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// Every segment has yet to run.
    Fresh,
    /// The vector that the piece starts from has changed since it ran.
    Stale,
    Settled,
}

/// A piece's state. Its *steps* are its segments in the order of the sweep.
struct Track<Note> {
    piece: usize,
    progress: Progress,
    /// The vector before each step, and last the one that the piece ends with.
    vectors: Vec<f64>,
    notes: Vec<Note>,
    /// The most steps that one repair has taken.
    repaired: usize,
}

/// The vectors at all seams, in one direction.
pub struct Sweep<'a, Note> {
    plan: &'a Plan,
    is_backward: bool,
    width: usize,
    /// In the order of the sweep.
    tracks: Vec<Track<Note>>,
}

impl<'a, Note: Copy + Default + Send + Sync> Sweep<'a, Note> {
    /// A sweep over the given pieces in which every seam holds `guess`.
    pub fn new(
        plan: &'a Plan,
        pieces: impl Iterator<Item = usize>,
        is_backward: bool,
        guess: &[f64],
    ) -> Self {
        let track = |piece: usize| {
            let steps = plan.cuts.pieces[piece].segment_count();
            let (vectors, notes) = (guess.repeat(steps + 1), vec![Note::default(); steps]);
            Track { piece, progress: Progress::Fresh, vectors, notes, repaired: 0 }
        };
        let mut tracks: Vec<_> = pieces.map(track).collect();
        if is_backward {
            tracks.reverse();
        }
        Self { plan, is_backward, width: guess.len(), tracks }
    }

    /// The vector before a segment, in a forward sweep over consecutive pieces.
    pub fn vector(&self, place: Place) -> &[f64] {
        &self.tracks[place.piece - self.tracks[0].piece].vectors[place.segment * self.width..][..self.width]
    }

    /// The notes on each segment, with its sequence.
    pub fn notes(&self) -> impl Iterator<Item = (usize, &[Note])> {
        self.tracks.iter().map(|track| (self.plan.cuts.pieces[track.piece].sequence, &track.notes[..]))
    }

    /// How many segments the chain has taken to forget; `None` if that was ever half a piece.
    pub fn memory(&self) -> Option<usize> {
        let forgot = self.tracks.iter().all(|track| 2 * track.repaired <= track.notes.len());
        forgot.then(|| self.tracks.iter().map(|track| track.repaired).fold(1, usize::max))
    }

    pub fn is_settled(&self) -> bool {
        self.tracks.iter().all(|track| track.progress == Progress::Settled)
    }

    /// Improves each piece's guess by running the last `steps` of the piece before it.
    pub fn warm_up<P: Pass<Note = Note>>(&mut self, pass: &P, steps: usize) -> Result<()> {
        let chosen: Vec<_> = (0..self.tracks.len()).map(|index| self.has_successor(index)).collect();
        self.round(pass, &chosen, steps, drop)?;
        self.tracks.iter_mut().for_each(|track| track.progress = Progress::Fresh);
        Ok(())
    }

    /// Runs every segment once, and hands over the totals of each task in a fixed order.
    pub fn run_all<P: Pass<Note = Note>>(
        &mut self,
        pass: &P,
        merge: impl FnMut(P::Totals) + Send,
    ) -> Result<()> {
        self.tracks.iter_mut().for_each(|track| track.progress = Progress::Fresh);
        self.round(pass, &vec![true; self.tracks.len()], usize::MAX, merge)
    }

    /// Runs and repairs until all seams agree. Pieces run side by side while it seems that the chain forgets:
    /// until `patience` rounds have each left most repairs undone.
    pub fn settle<P: Pass<Note = Note>>(&mut self, pass: &P, mut patience: usize) -> Result<()> {
        let mut repairs_before = usize::MAX;
        while !self.is_settled() {
            let mut chosen: Vec<_> =
                self.tracks.iter().map(|track| track.progress != Progress::Settled).collect();
            let repairs = self.tracks.iter().filter(|track| track.progress == Progress::Stale).count();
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
        let sequence = |track: &Track<Note>| self.plan.cuts.pieces[track.piece].sequence;
        self.tracks.get(index + 1).is_some_and(|next| sequence(next) == sequence(&self.tracks[index]))
    }

    /// Runs at most the last `steps` of the chosen tracks, and passes what they end with to their successors.
    fn round<P: Pass<Note = Note>>(
        &mut self,
        pass: &P,
        chosen: &[bool],
        steps: usize,
        merge: impl FnMut(P::Totals) + Send,
    ) -> Result<()> {
        let (plan, is_backward, width) = (self.plan, self.is_backward, self.width);
        let mut tracks: Vec<_> =
            self.tracks.iter_mut().zip(chosen).filter_map(|(t, &on)| on.then_some(t)).collect();
        tracks.sort_by_key(|track| std::cmp::Reverse(track.notes.len()));
        let is_heavy = plan.costs.batch_count(plan.cuts.frames) > 1;
        let lanes = if is_heavy { plan.layout(tracks.iter().take(LANES).map(|_| 1)).width() } else { LANES };
        let tasks: Vec<_> = tracks.chunks_mut(lanes).map(Mutex::new).collect();
        let task = |index: usize| {
            let mut tracks = tasks[index].lock().unwrap_or_else(PoisonError::into_inner);
            run_tracks(plan, pass, &mut tracks, is_backward, width, steps)
        };
        runtime::in_order(tasks.len(), task, merge)?;

        for (index, &has_run) in chosen.iter().enumerate() {
            if has_run && self.has_successor(index) {
                let [track, next] = &mut self.tracks[index..index + 2] else { continue };
                let (old, new) = (&mut next.vectors[..width], &track.vectors[track.notes.len() * width..]);
                if !pass.agree(old, new) {
                    old.copy_from_slice(new);
                    next.progress =
                        if next.progress == Progress::Fresh { Progress::Fresh } else { Progress::Stale };
                }
            }
        }
        Ok(())
    }
}

/// Runs some tracks in step with each other.
fn run_tracks<P: Pass>(
    plan: &Plan,
    pass: &P,
    tracks: &mut [&mut Track<P::Note>],
    is_backward: bool,
    width: usize,
    steps: usize,
) -> Result<P::Totals> {
    let mut totals = pass.totals();
    let mut running: Vec<_> =
        tracks.iter_mut().map(|track| (track.notes.len().saturating_sub(steps), track)).collect();
    let (mut places, mut segments, mut vectors) = (Vec::new(), Vec::<Segment>::new(), Vec::new());
    let mut notes = vec![P::Note::default(); running.len()];
    while !running.is_empty() {
        runtime::poll()?;
        places.clear();
        segments.clear();
        vectors.clear();
        for (step, track) in &running {
            let segment = if is_backward { track.notes.len() - 1 - step } else { *step };
            places.push(Place { piece: track.piece, segment });
            segments.push(plan.cuts.pieces[track.piece].segment(segment));
            vectors.extend_from_slice(&track.vectors[step * width..][..width]);
        }
        for (first, batch) in plan.batches(&segments) {
            let lanes = first..first + batch.segments.len();
            let relay = Relay::new(&mut vectors[lanes.start * width..lanes.end * width], width);
            pass.run(batch, &places[lanes.clone()], relay, &mut notes[lanes], &mut totals)?;
        }

        let mut lanes = 0..;
        running.retain_mut(|(step, track)| {
            let lane = lanes.next().unwrap_or_default();
            track.notes[*step] = notes[lane];
            *step += 1;
            let (old, new) =
                (&mut track.vectors[*step * width..][..width], &vectors[lane * width..][..width]);
            let is_repair = track.progress == Progress::Stale;
            let has_forgotten = is_repair && pass.agree(old, new);
            if !has_forgotten {
                old.copy_from_slice(new);
            }
            if is_repair {
                track.repaired = track.repaired.max(*step);
            }
            let is_done = has_forgotten || *step == track.notes.len();
            if is_done {
                track.progress = Progress::Settled;
            }
            !is_done
        });
    }
    Ok(totals)
}
