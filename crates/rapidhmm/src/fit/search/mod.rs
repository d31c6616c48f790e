//! The search for the best optimum.
//!
//! ```text
//! for each stage (a sample, samples five times as large, and at last all the data):
//!     run EM from the optima of the stage before
//!     until many starts in a row have found nothing better, or the budget is spent:
//!         make a round of fresh starts and of variations on the best optima
//!         run them by successive halving, and remember the distinct optima
//!     drop the optima that are too far behind to be the best on all the data
//! ```

pub(super) mod cost;
pub(super) mod halving;
pub(super) mod optima;
mod plan;
pub(super) mod pool;
mod state_split;
mod variations;

use self::cost::{frame_cost, step_cost};
use self::halving::Competitor;
use self::optima::Reached;
use self::plan::{PlannedStart, StartPlan};
use self::pool::{Pool, Round};
use crate::fit::em::{EmRun, Trace};
use crate::fit::init::{Initializer, row_width};
use crate::fit::sample::{Sample, without_copies};
use crate::fit::{Dataset, FitOptions, FitReport};
use crate::{Model, Result};

/// The first sample is as large as allows this many steps, within these limits, but has at least this many rows
/// for each parameter.
const FIRST_STEPS: f64 = 2000.0;
const FIRST_ROWS: (usize, usize) = (1 << 12, 1 << 15);
const ROWS_A_PARAMETER: usize = 6;
/// Each later sample is this many times as large, and none holds more than this many values.
const GROWTH: usize = 5;
const MOST_VALUES: usize = 1 << 21;
/// Sequences count as short up to the first number of rows, and as long beyond the second.
const SHORT: usize = 64;
const LONG: usize = 2048;
/// The numbers that record where each run of a sample lies. They matter for memory if sequences are very short.
const NUMBERS_A_RUN: usize = 4;
/// The search may spend this much [work](cost), and as much as this many steps on all the data would
/// take, up to a limit.
const BASE_BUDGET: f64 = 3e9;
const BUDGET_IN_STEPS: f64 = 300.0;
const MOST_BUDGET: f64 = 2e11;
/// A step that costs less than this is so cheap that the search is twice as thorough.
const CHEAP: f64 = 5e5;
/// The steps that a start takes on average, for planning.
const STEPS_A_START: f64 = 20.0;
/// The starts in a round, and the most optima that are remembered.
const ROUND: usize = 8;
const REMEMBERED: usize = 8;
/// A likelihood is *rugged* if the starts disagree. Then the budget and the optima remembered grow by this factor, and
/// this many starts in a row may find nothing better.
const RUGGED_FACTOR: usize = 3;
const RUGGED_PATIENCE: usize = 64;

/// Data that starts are compared on.
pub(super) struct Stage<'a> {
    pub data: &'a dyn Dataset,
    /// Whether the data are in memory and small, so that starts can run side by side.
    pub is_local: bool,
    /// Whether its sequences are pieces of longer ones, which may begin and end in any state.
    pub is_cut: bool,
    pub is_last: bool,
}

impl Stage<'_> {
    /// The least difference between two optima that matters.
    pub fn resolution(&self) -> f64 {
        if self.is_last { (1e-7 * self.data.frames() as f64).max(4e-3) } else { 0.1 }
    }
}

/// The best optima of a search, each with the starts that reached it, and the number of all its starts.
pub(in crate::fit) struct Leaders {
    pub optima: Vec<(Model, usize)>,
    pub starts: usize,
}

pub(in crate::fit) struct Search<'a> {
    initializer: &'a Initializer,
    options: &'a FitOptions<'a>,
    plan: StartPlan<'a>,
    pool: Pool<Model>,
    /// More work, which is added to the budget once the likelihood proves to have many optima.
    spare_budget: f64,
    /// Whether it has.
    is_rugged: bool,
    /// How far behind the best an optimum can be on a sample and still be the best on all the data.
    margin: f64,
    /// The size of the stage that the optima were found on.
    frames: usize,
}

impl<'a> Search<'a> {
    pub fn run(
        initializer: &'a Initializer,
        data: &dyn Dataset,
        options: &'a FitOptions,
    ) -> Result<(Model, FitReport)> {
        Self::run_and(initializer, data, options, Self::conclude)
    }

    /// The sound optima of a search, or else its best, before any is taken to full convergence.
    pub fn leaders(
        initializer: &'a Initializer,
        data: &dyn Dataset,
        options: &'a FitOptions,
    ) -> Result<Leaders> {
        Self::run_and(initializer, data, options, |search, _| {
            let mut optima = search.pool.into_optima()?;
            optima.truncate(optima.iter().take_while(|one| one.flaws() == 0).count().max(1));
            let optima = optima.into_iter().map(|one| (one.run.model, one.starts)).collect();
            Ok(Leaders { optima, starts: search.plan.starts })
        })
    }

    /// A search whose earlier stages were those of a simpler model.
    pub fn run_from(
        leaders: Leaders,
        initializer: &'a Initializer,
        data: &dyn Dataset,
        options: &'a FitOptions,
    ) -> Result<(Model, FitReport)> {
        let (mut search, stage) = (
            Self::new(initializer, data, options),
            Stage { data, is_local: false, is_cut: false, is_last: true },
        );
        let runs = leaders.optima.into_iter().map(|(model, starts)| search.begin_run(&stage, model, starts));
        (search.pool.optima, search.plan.starts) = (runs.collect::<Result<_>>()?, leaders.starts);
        search.explore(&stage)?;
        search.conclude(&stage)
    }

    /// Explores every stage, and gives the last to `finish`.
    fn run_and<T>(
        initializer: &'a Initializer,
        data: &dyn Dataset,
        options: &'a FitOptions,
        finish: impl FnOnce(Self, &Stage) -> Result<T>,
    ) -> Result<T> {
        let (model, frames) = (&initializer.pooled, data.frames());
        // Panels of short discrete sequences repeat themselves, so all of them may cost no more than a sample would.
        if model.emissions.iter().all(|emission| emission.family().support().is_discrete())
            && frames <= (SHORT * data.sequences().count()).min(MOST_VALUES / row_width(model))
            && let Some(distinct) = without_copies(&Sample::of(data, frames, &[])?.data)?
        {
            return Self::new(initializer, &distinct, options).run_in_stages(&distinct, finish);
        }
        Self::new(initializer, data, options).run_in_stages(data, finish)
    }

    fn new(initializer: &'a Initializer, data: &dyn Dataset, options: &'a FitOptions) -> Self {
        let (model, frames) = (&initializer.pooled, data.frames());
        let budget = BASE_BUDGET + (BUDGET_IN_STEPS * step_cost(model, frames)).min(MOST_BUDGET);
        let (plan, margin) =
            (StartPlan::new(initializer, options.seed), 4.0 + 2.0 * (model.free_parameters() as f64).sqrt());
        Self {
            initializer,
            options,
            plan,
            pool: Pool::new(budget),
            spare_budget: (RUGGED_FACTOR - 1) as f64 * budget,
            is_rugged: false,
            margin,
            frames,
        }
    }

    fn run_in_stages<T>(
        mut self,
        data: &dyn Dataset,
        finish: impl FnOnce(Self, &Stage) -> Result<T>,
    ) -> Result<T> {
        let Self { initializer, frames, margin, pool: Pool { budget, .. }, .. } = self;
        let model = &initializer.pooled;
        let places = NUMBERS_A_RUN * data.sequences().count() / frames;
        let most = (MOST_VALUES / (row_width(model) + places)).max(64);
        let affordable =
            ((budget / FIRST_STEPS / frame_cost(model)) as usize).clamp(FIRST_ROWS.0, FIRST_ROWS.1);
        let mut rows = affordable.max(ROWS_A_PARAMETER * model.free_parameters()).min(most);
        if frames <= 2 * rows {
            let sample = Sample::of(data, frames, &[])?;
            let stage = Stage { data: &sample.data, is_local: true, is_cut: false, is_last: true };
            return self.explore(&stage).and_then(|()| finish(self, &stage));
        }
        while rows <= most && 2 * rows < frames {
            let sample = Sample::of(data, rows, &initializer.table.landmarks)?;
            let is_cut = sample.is_cut();
            // Runs cut from a chain that never goes back say nothing of the order of its states.
            if !(is_cut && initializer.topology.order.is_some()) {
                self.explore(&Stage { data: &sample.data, is_local: true, is_cut, is_last: false })?;
                optima::keep_plausible(&mut self.pool.optima, &sample.data, margin)?;
            }
            rows *= GROWTH;
        }
        let stage = Stage { data, is_local: false, is_cut: false, is_last: true };
        self.explore(&stage).and_then(|()| finish(self, &stage))
    }

    fn conclude(self, stage: &Stage) -> Result<(Model, FitReport)> {
        self.pool.conclude(stage, &self.initializer.template.model, self.options, self.plan.starts)
    }

    /// Brings the optima of the stage before to this one, and looks for better ones for as long as that seems worthwhile.
    fn explore(&mut self, stage: &Stage) -> Result<()> {
        let (model, is_first) = (&self.initializer.pooled, self.pool.optima.is_empty());
        let cost = step_cost(model, stage.data.frames());
        let reserve = if stage.is_last { 0.0 } else { self.pool.budget.max(0.0) / 3.0 };
        let affordable = |budget: f64| ((budget - reserve) / cost / STEPS_A_START) as usize;
        if !is_first {
            let carried = self.carry(stage, affordable(self.pool.budget).max(1))?;
            // A single optimum needs no comparison, so its steps can be reported to the caller as they are taken.
            if stage.is_last && carried.len() == 1 {
                self.pool.optima = carried;
                return Ok(());
            }
            // These runs begin near their optima, so a few steps show which can win.
            let first_round = if carried.len() > REMEMBERED { 3 } else { 8 };
            self.compete(stage, carried, first_round)?;
        }

        self.frames = stage.data.frames();
        // A round has this many starts, and each takes as many steps before any is dropped.
        let round = if cost < CHEAP { 2 * ROUND } else { ROUND };
        let size = (affordable(self.pool.budget) / 3).clamp(2, round);
        let mut idle = 0;
        for number in 0.. {
            let patience = self.patience(is_first, round, cost < CHEAP);
            let count = match self.options.n_init {
                Some(wanted) if is_first => wanted.saturating_sub(self.plan.starts).min(round),
                Some(_) => 0,
                None if is_first && number == 0 => size.min(patience.max(2)),
                None if idle < patience => size.min(affordable(self.pool.budget)),
                None => 0,
            };
            if count == 0 {
                break;
            }
            let made = self.plan.make(count, &self.pool.optima, self.frames, is_first)?;
            self.pool.budget -= cost * count as f64;
            let starts = self.pool.drop_invalid(made)?;
            let begin = |start: PlannedStart| self.begin_run(stage, start.model, start.is_independent.into());
            let runs = starts.into_iter().map(begin).collect::<Result<_>>()?;
            let gain = self.compete(stage, runs, round)?;
            let is_better = gain > if stage.is_last { stage.resolution() } else { self.margin / 8.0 };
            idle = if is_better { 0 } else { idle + count };
            let is_much_better = gain > if stage.is_last { 1.0 } else { self.margin / 4.0 };
            if is_first && number > 0 && self.starts_disagree(is_much_better) {
                self.is_rugged = true;
                self.pool.budget += std::mem::take(&mut self.spare_budget);
            }
            self.pool.tell(self.options, self.plan.starts);
        }
        Ok(())
    }

    /// How many starts in a row may find nothing better before a stage ends.
    fn patience(&self, is_first: bool, round: usize, is_thorough: bool) -> usize {
        let others = self.initializer.pooled.states() * self.initializer.components() - 1;
        let has_close_rival = self.has_close_rival();
        if self.is_trivial() || !(is_first || has_close_rival || self.is_rugged) {
            0
        } else if is_first && self.is_rugged && others > 1 {
            RUGGED_PATIENCE * self.initializer.components().min(2)
        } else if is_first && (has_close_rival || is_thorough) {
            // Mixtures have more optima, since a component can end up in the wrong state.
            round * others.min(4) * self.initializer.components().min(2)
        } else {
            ROUND * others.min(2)
        }
    }

    /// Whether too few starts have ended near the best optimum to trust it, or the latest round `has_improved` on it.
    fn starts_disagree(&self, has_improved: bool) -> bool {
        let Initializer { topology, table, features, .. } = self.initializer;
        let is_one_way = topology.order.is_some();
        // EM hardly moves the change points of a long sequence. Only the segmentation can find them, so more starts
        // would not help.
        if is_one_way && table.places.iter().all(|place| place.length > LONG) {
            return false;
        }
        // There are many ways to match symbols or sequences to a mask's states, and often a few starts find the same
        // poor one.
        let needed =
            if topology.blocks.len() > 1 || (is_one_way && features.kinds.is_some()) { ROUND } else { 2 };
        let Some(best) = self.pool.optima.first() else { return false };
        let is_near =
            |one: &&Reached| (best.trace().objective() - one.trace().objective()).abs() < self.margin / 4.0;
        has_improved || self.pool.optima.iter().filter(is_near).map(|one| one.starts).sum::<usize>() < needed
    }

    /// Whether there is nothing to search for: every row's state is known, and none is a mixture.
    fn is_trivial(&self) -> bool {
        let labels = &self.initializer.table.labels;
        let is_known =
            self.initializer.pooled.states() == 1 || (!labels.is_empty() && !labels.contains(&None));
        is_known && self.initializer.components() == 1
    }

    /// Whether the best optimum has a close rival or a flaw, which suggests that there are more.
    fn has_close_rival(&self) -> bool {
        let mut objectives = self.pool.optima.iter().map(|run| run.trace().objective());
        objectives.next().zip(objectives.next()).is_some_and(|(best, next)| (best - next).abs() < self.margin)
            || self.pool.optima.first().is_some_and(|best| best.flaws() > 0)
    }

    fn begin_run(&self, stage: &Stage, mut model: Model, starts: usize) -> Result<Reached> {
        if stage.is_cut {
            self.initializer.template.restart(&mut model, true)?;
        }
        Ok(Reached { run: EmRun::accelerated(model, Trace::new(self.options, stage.data.frames())), starts })
    }

    /// The leading optima, ready for a larger stage.
    fn carry(&mut self, stage: &Stage, most: usize) -> Result<Vec<Reached>> {
        // An event that the smaller stage never showed gets about the probability of one of its rows.
        let share = (self.initializer.pooled.free_parameters() as f64 / self.frames as f64).min(0.5);
        let leaders = std::mem::take(&mut self.pool.optima).into_iter();
        let carried = leaders.take(most).map(|Reached { run: EmRun { mut model, .. }, starts }| {
            self.initializer.template.restart(&mut model, false)?;
            self.initializer.template.open(&mut model, share);
            self.begin_run(stage, model, starts)
        });
        carried.collect()
    }

    /// Runs the competitors by successive halving, and returns by how much the best of them beat the known optima.
    fn compete(&mut self, stage: &Stage, competitors: Vec<Reached>, first_steps: usize) -> Result<f64> {
        let cost = step_cost(&self.initializer.pooled, stage.data.frames());
        let keeps_states = |model: &Model| !self.initializer.template.has_traded_states(model);
        let round = Round { cost, first_steps, margin: self.margin };
        let gain = self.pool.compete(stage, &round, competitors, keeps_states)?;
        // After a small gain the best fit is much as it was, so its variations need not be tried again.
        if gain > self.margin / 4.0 {
            self.plan.renew();
        }
        // A sample may rank the optima of a rugged likelihood very differently from all the data.
        self.pool
            .optima
            .truncate(REMEMBERED * if self.is_rugged && !stage.is_last { RUGGED_FACTOR } else { 1 });
        Ok(gain)
    }
}
