//! Takes a job through the sequences that are cut into pieces: a sweep forward, and a sweep back.

use std::ops::Range;

use super::batch::Batch;
use super::chain::Chain;
use super::forward::{Lattice, Purpose};
use super::guard::LN_FLOOR;
use super::plan::Plan;
use super::seams::{Pass, Place, Relay, Sweep};
use super::sums::Ledger;
use super::verdict::Verdict;
use super::{Job, Sums};
use crate::Result;
use crate::simd::Semiring;

/// How far apart two vectors at a seam may be: relatively going forward, and absolutely going back.
const SEAM_TOLERANCE: f64 = 1e-12;

/// Returns the verdict on each sequence of these pieces, and the sums over the sound ones.
pub fn run_cut<R: Semiring, J: Job>(
    chain: &Chain<R>,
    plan: &Plan,
    pieces: Range<usize>,
    job: &J,
    ledger: &Ledger,
    has_floor: bool,
) -> Result<(Vec<(usize, Verdict)>, Sums)> {
    let mut guess = vec![if R::LOGARITHMIC { 0.0 } else { 1.0 / chain.states() as f64 }; chain.states()];
    guess.resize(chain.vector_len(), 0.0);
    let mut forward = Sweep::new(plan, pieces.clone(), false, &guess);
    let patience = plan.cuts.patience;
    forward.settle(
        &Forward { chain, is_causal: J::CAUSAL, has_floor },
        if chain.may_forget(plan.cuts.frames) { patience } else { 0 },
    )?;

    let mut verdicts = Vec::<(usize, Verdict)>::new();
    for (sequence, notes) in forward.notes() {
        let verdict = notes.iter().copied().fold(Verdict::default(), Verdict::and);
        match verdicts.last_mut() {
            Some((last, total)) if *last == sequence => *total = total.and(verdict),
            _ => verdicts.push((sequence, verdict)),
        }
    }
    let mut sums = Sums::new();
    if !J::VISITS {
        return Ok((verdicts, sums));
    }

    let find =
        |verdicts: &[(usize, Verdict)], sequence| verdicts.partition_point(|&(other, _)| other < sequence);
    let is_sound = |&piece: &usize| verdicts[find(&verdicts, plan.cuts.pieces[piece].sequence)].1.is_sound();
    let mut backward = Sweep::new(plan, pieces.filter(is_sound), true, &vec![f64::NAN; job.message_len()]);
    let looking = Backward { chain, forward: &forward, job, ledger, has_floor, adds: false };
    if job.sum_lens().is_empty() {
        backward.settle(&looking, patience)?;
        for (sequence, _) in backward.notes().filter(|(_, meets_floor)| meets_floor.contains(&true)) {
            let index = find(&verdicts, sequence);
            verdicts[index].1 = verdicts[index].1.and(Verdict::IN_DOUBT);
        }
        return Ok((verdicts, sums));
    }
    // Sums cannot be taken back, so they need the right messages from the outset. A chain forgets about as
    // fast going back as going forward, and a generous warm-up nearly always finds them.
    let adding = Backward { adds: true, ..looking };
    if let Some(memory) = forward.memory() {
        backward.warm_up(&looking, memory + memory.div_ceil(2))?;
        backward.run_all(&adding, |more| ledger.add(&mut sums, more))?;
        if backward.is_settled() {
            return Ok((verdicts, sums));
        }
        sums.clear();
    }
    backward.settle(&looking, patience)?;
    backward.run_all(&adding, |more| ledger.add(&mut sums, more))?;
    Ok((verdicts, sums))
}

struct Forward<'a, R> {
    chain: &'a Chain<'a, R>,
    is_causal: bool,
    has_floor: bool,
}

impl<R: Semiring> Pass for Forward<'_, R> {
    type Note = Verdict;
    type Totals = ();

    fn agree(&self, old: &[f64], new: &[f64]) -> bool {
        // An entry's doubtful part is measured against the entry itself.
        let sizes = new[..self.chain.states()].iter().cycle();
        old.iter().zip(new).zip(sizes).all(|((&old, &new), &size)| {
            let allowed = if R::LOGARITHMIC { 1.0 + 1e-3 * old.max(new).abs() } else { size };
            old == new || (old - new).abs() <= SEAM_TOLERANCE * allowed
        })
    }

    fn totals(&self) {}

    fn run(
        &self,
        batch: Batch,
        _: &[Place],
        mut relay: Relay,
        verdicts: &mut [Verdict],
        (): &mut (),
    ) -> Result<()> {
        let purpose = Purpose { keeps_lattice: false, is_causal: self.is_causal };
        verdicts.copy_from_slice(
            &Lattice::new(self.chain, batch, purpose, relay.lend())?.verdicts[..verdicts.len()],
        );
        if self.has_floor {
            relay
                .replies()
                .flatten()
                .filter(|score| **score > R::ZERO)
                .for_each(|score| *score = score.max(LN_FLOOR));
        }
        Ok(())
    }
}

/// Rebuilds each batch's lattice from the vectors at the seams, and hands it to the job.
struct Backward<'a, R, J> {
    chain: &'a Chain<'a, R>,
    forward: &'a Sweep<'a, Verdict>,
    job: &'a J,
    ledger: &'a Ledger<'a>,
    has_floor: bool,
    adds: bool,
}

impl<R: Semiring, J: Job> Pass for Backward<'_, R, J> {
    /// Whether the best path enters the segment from a score on the floor.
    type Note = bool;
    type Totals = Sums;

    fn agree(&self, old: &[f64], new: &[f64]) -> bool {
        old.iter().zip(new).all(|(old, new)| (old - new).abs() <= SEAM_TOLERANCE)
    }

    fn totals(&self) -> Sums {
        if self.adds { self.ledger.zeros() } else { Sums::new() }
    }

    fn run(
        &self,
        batch: Batch,
        places: &[Place],
        mut relay: Relay,
        meets_floor: &mut [bool],
        sums: &mut Sums,
    ) -> Result<()> {
        let mut vectors = Vec::with_capacity(places.len() * self.chain.vector_len());
        places.iter().for_each(|&place| vectors.extend_from_slice(self.forward.vector(place)));
        let purpose = Purpose { keeps_lattice: true, is_causal: J::CAUSAL };
        let mut lattice =
            Lattice::new(self.chain, batch, purpose, Relay::new(&mut vectors, self.chain.vector_len()))?;
        // The forward sweep found these sequences sound. A second verdict could differ, with other lanes
        // prompting the scaling, and would then silence a segment that nothing redoes.
        lattice.verdicts = Default::default();
        self.job.visit(&mut lattice, relay.lend(), self.adds.then_some(sums))?;
        if self.has_floor {
            for ((meets_floor, &place), message) in meets_floor.iter_mut().zip(places).zip(relay.received()) {
                // A seam that was left as it was, for agreeing, may stand just off the floor.
                *meets_floor = self.forward.vector(place)[message[0] as usize] < LN_FLOOR + 1e-6;
            }
        }
        Ok(())
    }
}
