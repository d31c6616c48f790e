//! Takes a job through all sequences: the whole ones, the cut ones, and again those left in doubt.

use super::batch::{Batch, Segment};
use super::chain::Chain;
use super::forward::{Lattice, Purpose};
use super::plan::{Plan, sort_longest_first};
use super::seams::{Pass, Place, Relay, Sweep};
use super::verdict::Verdict;
use super::{Job, Problem, Sums};
use crate::simd::{LANES, LogSumExp, MaxPlus, Semiring, SumProduct};
use crate::{Result, runtime};

/// How far apart two vectors at a seam may be: relatively going forward, and absolutely going back.
const SEAM_TOLERANCE: f64 = 1e-12;

/// What a job found. An impossible sequence adds nothing to the sums, and its outputs mean nothing.
pub struct Outcome {
    /// For each sequence, the log-weight of all its paths or of the best one.
    pub scores: Vec<f64>,
    pub sums: Sums,
}

/// Does a job on the sum over all paths.
pub fn sum_paths(problem: Problem, job: &impl Job) -> Result<Outcome> {
    let mut scores = vec![0.0; problem.sequences.count()];
    let (mut sums, doubtful) = run::<SumProduct, _>(problem, job, 0..scores.len(), &mut scores)?;
    if !doubtful.is_empty() {
        add(&mut sums, run::<LogSumExp, _>(problem, job, doubtful.into_iter(), &mut scores)?.0);
    }
    Ok(Outcome { scores, sums })
}

/// Does a job on the best paths.
pub fn best_paths(problem: Problem, job: &impl Job) -> Result<Outcome> {
    let mut scores = vec![0.0; problem.sequences.count()];
    let (sums, _) = run::<MaxPlus, _>(problem, job, 0..scores.len(), &mut scores)?;
    Ok(Outcome { scores, sums })
}

fn zeros(job: &impl Job) -> Sums {
    job.sum_lens().iter().map(|&len| vec![0.0; len]).collect()
}

/// Adds sums, where no arrays at all stand for zeros.
fn add(total: &mut Sums, more: Sums) {
    if total.is_empty() {
        *total = more;
    } else {
        total
            .iter_mut()
            .zip(more)
            .for_each(|(sums, terms)| sums.iter_mut().zip(terms).for_each(|(a, b)| *a += b));
    }
}

/// Scores the chosen sequences. Returns the sums over the sound ones, and the list of doubtful ones.
fn run<R: Semiring, J: Job>(
    problem: Problem,
    job: &J,
    chosen: impl Iterator<Item = usize> + Clone,
    scores: &mut [f64],
) -> Result<(Sums, Vec<usize>)> {
    let chain = Chain::<R>::new(problem);
    let plan = Plan::new(&chain, chosen, job);
    let (mut sums, mut doubtful) = (Sums::new(), Vec::new());
    let mut record = |sequence: usize, verdict: Verdict| {
        scores[sequence] = verdict.log_likelihood;
        if verdict.is_doubtful() {
            doubtful.push(sequence);
        }
    };

    let task = |index: usize| run_whole(&chain, &plan, job, &plan.whole[plan.tasks[index].clone()]);
    runtime::in_order(plan.tasks.len(), task, |(verdicts, more)| {
        verdicts.into_iter().for_each(|(sequence, verdict)| record(sequence, verdict));
        add(&mut sums, more);
    })?;
    if !plan.pieces.is_empty() {
        add(&mut sums, run_cut(&chain, &plan, job, record)?);
    }

    if sums.is_empty() {
        sums = zeros(job);
    }
    job.finish(&chain, &mut sums);
    doubtful.sort_unstable();
    Ok((sums, doubtful))
}

fn run_whole<R: Semiring, J: Job>(
    chain: &Chain<R>,
    plan: &Plan,
    job: &J,
    sequences: &[usize],
) -> Result<(Vec<(usize, Verdict)>, Sums)> {
    runtime::poll()?;
    let mut sequences = sequences.to_vec();
    sort_longest_first(&mut sequences, |sequence| chain.problem.sequences.rows(sequence).len());
    let (mut verdicts, mut sums) = (Vec::with_capacity(sequences.len()), zeros(job));
    let mut segments = [Segment::default(); LANES];
    for sequences in sequences.chunks(LANES) {
        for (segment, &sequence) in segments.iter_mut().zip(sequences) {
            let rows = chain.problem.sequences.rows(sequence);
            *segment = Segment { row: rows.start, position: 0, len: rows.len(), is_last: true };
        }
        for (first, batch) in plan.batches(&segments[..sequences.len()]) {
            let purpose = Purpose { keeps_lattice: J::VISITS, is_causal: J::CAUSAL };
            let mut lattice = Lattice::new(chain, batch, purpose, Relay::default())?;
            verdicts.extend(
                (0..batch.segments.len()).map(|lane| (sequences[first + lane], lattice.verdicts[lane])),
            );
            job.visit(&mut lattice, Relay::default(), Some(&mut sums))?;
        }
    }
    Ok((verdicts, sums))
}

fn run_cut<R: Semiring, J: Job>(
    chain: &Chain<R>,
    plan: &Plan,
    job: &J,
    mut record: impl FnMut(usize, Verdict),
) -> Result<Sums> {
    let mut guess = vec![if R::LOGARITHMIC { 0.0 } else { 1.0 / chain.states() as f64 }; chain.states()];
    guess.resize(chain.vector_len(), 0.0);
    let mut forward = Sweep::new(plan, 0..plan.pieces.len(), false, &guess);
    forward.settle(&Forward { chain, is_causal: J::CAUSAL }, chain.may_forget(plan.cut_frames))?;

    let total = |notes: &[Verdict]| notes.iter().copied().fold(Verdict::default(), Verdict::and);
    let pieces: Vec<_> = forward.notes().map(|(sequence, notes)| (sequence, total(notes))).collect();
    let mut is_sound = Vec::with_capacity(pieces.len());
    for pieces in pieces.chunk_by(|a, b| a.0 == b.0) {
        let verdict = pieces.iter().map(|&(_, verdict)| verdict).fold(Verdict::default(), Verdict::and);
        record(pieces[0].0, verdict);
        is_sound.extend(pieces.iter().map(|_| verdict.is_sound()));
    }
    let mut sums = Sums::new();
    if !J::VISITS {
        return Ok(sums);
    }

    let sound = (0..plan.pieces.len()).filter(|&piece| is_sound[piece]);
    let mut backward = Sweep::new(plan, sound, true, &vec![f64::NAN; job.message_len()]);
    let looking = Backward { chain, forward: &forward, job, adds: false };
    if job.sum_lens().is_empty() {
        backward.settle(&looking, true)?;
        return Ok(sums);
    }
    // Sums cannot be taken back, so they need the right messages from the outset. A chain forgets about as
    // fast going back as going forward, and a generous warm-up nearly always finds them.
    let adding = Backward { adds: true, ..looking };
    if let Some(memory) = forward.memory() {
        backward.warm_up(&looking, memory + memory.div_ceil(2))?;
        backward.run_all(&adding, |more| add(&mut sums, more))?;
        if backward.is_settled() {
            return Ok(sums);
        }
        sums.clear();
    }
    backward.settle(&looking, true)?;
    backward.run_all(&adding, |more| add(&mut sums, more))?;
    Ok(sums)
}

struct Forward<'a, R> {
    chain: &'a Chain<'a, R>,
    is_causal: bool,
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
        relay: Relay,
        verdicts: &mut [Verdict],
        (): &mut (),
    ) -> Result<()> {
        let purpose = Purpose { keeps_lattice: false, is_causal: self.is_causal };
        verdicts
            .copy_from_slice(&Lattice::new(self.chain, batch, purpose, relay)?.verdicts[..verdicts.len()]);
        Ok(())
    }
}

/// Rebuilds each batch's lattice from the vectors at the seams, and hands it to the job.
struct Backward<'a, R, J> {
    chain: &'a Chain<'a, R>,
    forward: &'a Sweep<'a, Verdict>,
    job: &'a J,
    adds: bool,
}

impl<R: Semiring, J: Job> Pass for Backward<'_, R, J> {
    type Note = ();
    type Totals = Sums;

    fn agree(&self, old: &[f64], new: &[f64]) -> bool {
        old.iter().zip(new).all(|(old, new)| (old - new).abs() <= SEAM_TOLERANCE)
    }

    fn totals(&self) -> Sums {
        if self.adds { zeros(self.job) } else { Sums::new() }
    }

    fn run(&self, batch: Batch, places: &[Place], relay: Relay, _: &mut [()], sums: &mut Sums) -> Result<()> {
        let mut vectors = Vec::with_capacity(places.len() * self.chain.vector_len());
        places.iter().for_each(|&place| vectors.extend_from_slice(self.forward.vector(place)));
        let purpose = Purpose { keeps_lattice: true, is_causal: J::CAUSAL };
        let mut lattice =
            Lattice::new(self.chain, batch, purpose, Relay::new(&mut vectors, self.chain.vector_len()))?;
        // The forward sweep found these sequences sound. A second verdict could differ, with other lanes
        // prompting the scaling, and would then silence a segment that nothing redoes.
        lattice.verdicts = Default::default();
        self.job.visit(&mut lattice, relay, self.adds.then_some(sums))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Moves;
    use crate::data::Spans;
    use crate::inference::{Evidence, Score};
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
        let problem = Problem { start, moves, weights: Some(weights), evidence: &evidence, sequences };
        !run::<SumProduct, _>(problem, &Score, 0..2, &mut [0.0; 2]).unwrap().1.is_empty()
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
