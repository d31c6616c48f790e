//! The search for a mixture's best optimum.
//!
//! ```text
//! for each stage (a sample of the sequences, samples five times as large, and at last all of them):
//!     run EM from the best optima of the stage before
//!     until many starts in a row have found nothing better, or the budget is spent:
//!         make a round of fresh starts and of variations on the best optima
//!         run them by successive halving, and remember the distinct optima
//! ```

use rand::SeedableRng;

use super::Problem;
use super::sample::{MOST_VALUES, samples, whole};
use super::starts::Starts;
use crate::fit::em::{EmRun, Trace};
use crate::fit::init::row_width;
use crate::fit::sample::without_copies;
use crate::fit::search::Stage;
use crate::fit::search::cost::step_cost;
use crate::fit::search::optima::Reached;
use crate::fit::search::pool::{Pool, Round};
use crate::fit::{Dataset, FitOptions, FitReport};
use crate::{Data, Mixture, Result, Rng};

/// The search may spend this much [work](crate::fit::search::cost) for each cluster, and as much as this many steps on
/// all the data would take, up to a limit.
const BUDGET_A_CLUSTER: f64 = 1e10;
const BUDGET_IN_STEPS: f64 = 300.0;
const MOST_BUDGET: f64 = 4e11;
/// The steps that a start takes on average, for planning, and those that it costs to make one.
const STEPS_A_START: f64 = 30.0;
const STEPS_TO_MAKE: f64 = 8.0;
/// The starts in a round, and the most optima that are remembered.
const ROUND: usize = 8;
const REMEMBERED: usize = 6;

struct Search<'a> {
    problem: &'a Problem<'a>,
    options: &'a FitOptions<'a>,
    starts: Starts<'a>,
    pool: Pool<Mixture>,
}

pub(super) fn run(
    problem: &Problem,
    data: &dyn Dataset,
    options: &FitOptions,
) -> Result<(Mixture, FitReport)> {
    let layout = problem.original.layout();
    if data.frames() * row_width(layout) > MOST_VALUES {
        return run_in_stages(problem, data, None, options);
    }
    // Panels of short discrete sequences repeat themselves, so all of them may cost no more than a sample would.
    let is_discrete = layout.emissions.iter().all(|one| one.family().support().is_discrete());
    let whole = whole(data)?;
    let distinct = if is_discrete { without_copies(&whole)? } else { None };
    let data = distinct.as_ref().unwrap_or(&whole);
    run_in_stages(problem, data, Some(data), options)
}

/// `at_hand` are the same data, if they are small enough to make starts on.
fn run_in_stages(
    problem: &Problem,
    data: &dyn Dataset,
    at_hand: Option<&Data>,
    options: &FitOptions,
) -> Result<(Mixture, FitReport)> {
    let (original, mut rng) = (problem.original, Rng::seed_from_u64(options.seed));
    let samples = samples(original, data, &mut rng)?;
    let Some(first) = samples.first().or(at_hand) else {
        // There are too few sequences to leave any out, and they cannot be cut.
        let whole = whole(data)?;
        return run_in_stages(problem, &whole, Some(&whole), options);
    };
    let mut starts = Starts::new(problem, first, rng)?;
    if options.n_iter == Some(0) {
        let start = starts.make(1, &[], first, true)?.swap_remove(0)?.0;
        return EmRun::accelerated(start, Trace::new(options, data.frames()))
            .finish(original, data, options, 1);
    }
    let budget = BUDGET_A_CLUSTER * original.clusters() as f64
        + (BUDGET_IN_STEPS * cost(original, data.frames())).min(MOST_BUDGET);
    let mut search = Search { problem, options, starts, pool: Pool::new(budget) };
    for sample in &samples {
        search
            .explore(&Stage { data: sample, is_local: true, is_cut: false, is_last: false }, Some(sample))?;
    }
    let last = Stage { data, is_local: at_hand.is_some(), is_cut: false, is_last: true };
    search.explore(&last, at_hand)?;
    search.pool.conclude(&last, original, options, search.starts.made)
}

fn cost(mixture: &Mixture, frames: usize) -> f64 {
    mixture.models().iter().map(|model| step_cost(model, frames)).sum()
}

impl Search<'_> {
    /// Brings the optima of the stage before to this one, and looks for better ones while that seems worthwhile.
    /// Starts are made only if its data are `at_hand`.
    fn explore(&mut self, stage: &Stage, at_hand: Option<&Data>) -> Result<()> {
        let (original, is_first) = (self.problem.original, self.pool.optima.is_empty());
        let cost = cost(original, stage.data.frames());
        let reserve = if stage.is_last { 0.0 } else { self.pool.budget.max(0.0) / 3.0 };
        let affordable = |budget: f64| ((budget - reserve) / cost / STEPS_A_START) as usize;
        let leaders =
            std::mem::take(&mut self.pool.optima).into_iter().take(affordable(self.pool.budget).max(1));
        let carried = leaders.map(|one| (self.starts.carried(one.run.model), one.starts)).collect();
        self.compete(stage, carried)?;

        // Each cluster may be the one that is in the wrong place.
        let patience = if is_first { ROUND * (1 + original.clusters()) } else { ROUND };
        let mut idle = 0;
        while let Some(data) = at_hand {
            let count = match self.options.n_init {
                Some(wanted) => wanted.saturating_sub(self.starts.made).min(ROUND),
                None if self.starts.made < 2 * ROUND && is_first => ROUND,
                None if idle < patience => ROUND.min(affordable(self.pool.budget)),
                None => 0,
            };
            if count == 0 {
                break;
            }
            let best = Vec::from_iter(self.pool.optima.iter().map(|one| &one.run.model));
            let made = self.starts.make(count, &best, data, is_first)?;
            self.pool.budget -= STEPS_TO_MAKE * cost * count as f64;
            let made = self.pool.drop_invalid(made)?;
            let least_gain = if stage.is_last { 10.0 * stage.resolution() } else { 1.0 };
            idle = if self.compete(stage, made)? > least_gain { 0 } else { idle + count };
            self.pool.tell(self.options, self.starts.made);
        }
        Ok(())
    }

    /// Runs EM from mixtures that each count as so many starts, and returns by how much one beat the known optima.
    fn compete(&mut self, stage: &Stage, starts: Vec<(Mixture, usize)>) -> Result<f64> {
        let (frames, original) = (stage.data.frames(), self.problem.original);
        let begin = |(start, starts)| Reached {
            run: EmRun::accelerated(start, Trace::new(self.options, frames)),
            starts,
        };
        let margin = 2.0 * (original.free_parameters() as f64).sqrt();
        let round = Round { cost: cost(original, frames), first_steps: 10, margin };
        let gain = self.pool.compete(stage, &round, starts.into_iter().map(begin).collect(), |_| true)?;
        self.pool.optima.truncate(REMEMBERED);
        Ok(gain)
    }
}
