//! The search for the best optimum: rounds of starts on a sample, and the best of them on ever more data.

use std::sync::{Mutex, PoisonError};

use rand::{RngExt, SeedableRng};

use super::climb::{Climb, is_invalid, unless_invalid};
use super::contest::{Contest, Entrant, compare};
use super::guess::{Guesser, row_width};
use super::layout::MOST_FOR_FLOWS;
use super::sample::Sample;
use super::stopping::Trace;
use super::work::step_cost;
use super::{Dataset, FitOptions, FitReport, Progress};
use crate::{Error, Model, Result, Rng, runtime};

/// The first sample has this many rows, or this many for each parameter; each later one is this many times
/// as large; and none holds more than this many values.
const FIRST_SAMPLE: usize = 1 << 15;
const ROWS_A_PARAMETER: usize = 16;
const GROWTH: usize = 6;
const MOST_VALUES: usize = 1 << 21;
/// A stage may spend this much [work](super::work), and as much as this many steps on all the data would
/// take, up to a limit.
const BASE_BUDGET: f64 = 2e9;
const BUDGET_IN_STEPS: f64 = 60.0;
const MOST_BUDGET: f64 = 1e11;
/// The steps that a start takes on average, for planning.
const STEPS_A_START: f64 = 25.0;
/// The most starts in a round, and the most optima that are remembered.
const ROUND: usize = 16;
const REMEMBERED: usize = 4;

/// Data that starts are compared on.
struct Stage<'a> {
    data: &'a dyn Dataset,
    /// Whether the data are in memory and small, so that starts can run side by side.
    is_local: bool,
    is_cut: bool,
    is_last: bool,
}

/// What a start is made from.
enum Recipe {
    Fresh(usize),
    Regroup(usize, usize),
    Shake(usize, usize),
}

pub(super) struct Search<'a> {
    guesser: &'a Guesser,
    options: &'a FitOptions<'a>,
    rng: Rng,
    budget: f64,
    /// Distinct optima on the present stage, best first.
    optima: Vec<Climb>,
    /// The starts made so far, and how many of them were fresh.
    starts: usize,
    fresh: usize,
    /// Why the first start that failed did so.
    failure: Option<Error>,
}

impl<'a> Search<'a> {
    pub fn run(
        guesser: &'a Guesser,
        data: &dyn Dataset,
        options: &'a FitOptions,
    ) -> Result<(Model, FitReport)> {
        let (model, frames) = (&guesser.template.model, data.frames());
        let budget = BASE_BUDGET + (BUDGET_IN_STEPS * step_cost(model, frames)).min(MOST_BUDGET);
        let rng = Rng::seed_from_u64(options.seed);
        let mut search =
            Self { guesser, options, rng, budget, optima: Vec::new(), starts: 0, fresh: 0, failure: None };

        let most = (MOST_VALUES / row_width(model)).max(64);
        let mut rows = (ROWS_A_PARAMETER * model.free_parameters()).max(FIRST_SAMPLE).min(most);
        if frames <= 2 * rows {
            let sample = Sample::of(data, frames)?;
            return search.conclude(&Stage {
                data: &sample.data,
                is_local: true,
                is_cut: false,
                is_last: true,
            });
        }
        while rows <= most && 2 * rows < frames {
            let sample = Sample::of(data, rows)?;
            // Runs cut from a chain that never goes back say nothing of the order of its states.
            if sample.is_cut() && guesser.layout.order.is_some() {
                break;
            }
            search.explore(&Stage {
                data: &sample.data,
                is_local: true,
                is_cut: sample.is_cut(),
                is_last: false,
            })?;
            rows *= GROWTH;
        }
        search.conclude(&Stage { data, is_local: false, is_cut: false, is_last: true })
    }

    fn conclude(mut self, stage: &Stage) -> Result<(Model, FitReport)> {
        self.explore(stage)?;
        match self.optima.into_iter().next() {
            Some(winner) => winner.finish(stage.data, self.options, self.starts),
            None => Err(self
                .failure
                .unwrap_or_else(|| Error::Input("no start could be fitted to the data".into()))),
        }
    }

    /// How far behind the best an optimum can be on a sample and still be the best on all the data.
    fn margin(&self) -> f64 {
        4.0 + 2.0 * (self.guesser.pooled.free_parameters() as f64).sqrt()
    }

    /// Brings the optima of the stage before to this one, and looks for better ones while there is doubt.
    fn explore(&mut self, stage: &Stage) -> Result<()> {
        let (model, is_first) = (&self.guesser.pooled, self.optima.is_empty());
        let cost = step_cost(model, stage.data.frames());
        let mut steps = self.budget / cost / if is_first { 1.0 } else { 2.0 };
        let size = ((steps / (3.0 * STEPS_A_START)) as usize).clamp(2, ROUND);
        if !is_first {
            let carried = self.carry(stage, ((steps / STEPS_A_START) as usize).max(1))?;
            // A lone survivor needs no contest, and its steps can be told as they are taken.
            if stage.is_last && carried.len() == 1 {
                self.optima = carried;
                return Ok(());
            }
            steps -= self.compete(stage, carried)? as f64;
        }
        let patience = match is_first {
            true => (model.states() - 1).clamp(1, 4),
            false => usize::from(self.is_in_doubt() && self.options.n_init.is_none()),
        };
        let mut idle = 0;
        for round in 0.. {
            let count = match self.options.n_init {
                Some(wanted) if is_first => (wanted - self.starts.min(wanted)).min(ROUND),
                _ if is_first && round == 0 => size,
                _ if idle >= patience || self.is_settled() => 0,
                _ => size.min((steps / STEPS_A_START) as usize),
            };
            if count == 0 {
                break;
            }
            let before = self.optima.first().map(|best| (best.flaws() > 0, best.trace().objective()));
            let entrants = self.enter(stage, count, round, is_first)?;
            steps -= self.compete(stage, entrants)? as f64;
            let Some(best) = self.optima.first() else { continue };
            let stood = |(flawed, objective): (bool, f64)| {
                flawed == (best.flaws() > 0) && best.trace().objective() < objective + self.resolution(stage)
            };
            idle = if before.is_some_and(stood) { idle + 1 } else { 0 };
            self.options
                .tell(Progress::Search { starts: self.starts, log_likelihood: best.trace().objective() });
        }
        Ok(())
    }

    /// Whether the states leave nothing to search for: there is one, or every row has a label.
    fn is_settled(&self) -> bool {
        let labels = &self.guesser.table.labels;
        self.guesser.pooled.states() == 1 || (!labels.is_empty() && !labels.contains(&None))
    }

    /// Whether more data might put another optimum first.
    fn is_in_doubt(&self) -> bool {
        let is_close =
            |best: &Climb, next: &Climb| best.trace().objective() - next.trace().objective() < self.margin();
        matches!(&self.optima[..], [best, next, ..] if is_close(best, next))
            || self.optima.first().is_some_and(|best| best.flaws() > 0)
    }

    /// The least difference between two optima that matters.
    fn resolution(&self, stage: &Stage) -> f64 {
        if stage.is_last { (1e-7 * stage.data.frames() as f64).max(4e-3) } else { 0.2 }
    }

    fn climb(&self, stage: &Stage, model: Model) -> Climb {
        Climb::accelerated(model, Trace::new(self.options, stage.data.frames()))
    }

    /// The leading optima, ready for a larger stage.
    fn carry(&mut self, stage: &Stage, most: usize) -> Result<Vec<Climb>> {
        let (least, flaws) = (self.optima[0].trace().objective() - self.margin(), self.optima[0].flaws());
        let leaders = std::mem::take(&mut self.optima).into_iter();
        let leaders = leaders.filter(|climb| climb.trace().objective() >= least && climb.flaws() <= flaws);
        let carried = leaders.take(most).map(|Climb { mut model, .. }| {
            self.guesser.template.restart(&mut model, stage.is_cut)?;
            self.guesser.template.open(&mut model, 1.0 / FIRST_SAMPLE as f64);
            Ok(self.climb(stage, model))
        });
        carried.collect()
    }

    /// New starts: fresh ones, and once there are optima, variations on those too.
    fn enter(&mut self, stage: &Stage, count: usize, round: usize, with_fresh: bool) -> Result<Vec<Climb>> {
        let (guesser, states) = (self.guesser, self.guesser.pooled.states());
        let has_given = guesser
            .pooled
            .emissions
            .iter()
            .flat_map(|e| e.parameters().list())
            .any(|p| p.given && !p.is_shared());
        let mut readings = Vec::new();
        for optimum in
            self.optima.iter().take(2).filter(|_| (2..=MOST_FOR_FLOWS).contains(&states) && !has_given)
        {
            readings.extend(unless_invalid(guesser.read(&optimum.model, optimum.flaws() > 0))?);
        }
        let recipes: Vec<_> = (0..count)
            .map(|place| {
                let turn = self.rng.random_range(0..4);
                let recipe = match place % 8 {
                    3 if !self.optima.is_empty() => {
                        Recipe::Shake((place / 8) % self.optima.len(), round.saturating_sub(1) + place / 8)
                    }
                    0 | 1 | 2 | 4 if !readings.is_empty() && place < 8 => {
                        Recipe::Regroup(0, place.min(3) + 4 * (round / 2))
                    }
                    _ if !readings.is_empty() && (!with_fresh || place % 8 < 3) => {
                        Recipe::Regroup(place % readings.len(), 4 + turn)
                    }
                    _ => {
                        self.fresh += 1;
                        Recipe::Fresh(self.fresh - 1)
                    }
                };
                (recipe, self.rng.random())
            })
            .collect();
        self.starts += count;
        let made = runtime::map(count, |place| {
            let (recipe, seed) = &recipes[place];
            let rng = &mut Rng::seed_from_u64(*seed);
            let model = match *recipe {
                Recipe::Fresh(index) => guesser.start(index, rng),
                Recipe::Regroup(optimum, attempt) => guesser.regroup(&readings[optimum], attempt, rng),
                Recipe::Shake(optimum, attempt) => {
                    return Ok(Ok(guesser.shake(&self.optima[optimum].model, attempt, rng)));
                }
            };
            Ok(model.and_then(|mut model| guesser.template.restart(&mut model, stage.is_cut).map(|()| model)))
        })?;
        Ok(self.sift(made)?.into_iter().map(|model| self.climb(stage, model)).collect())
    }

    /// Drops the starts whose parameters would not do, and passes on any other error.
    fn sift<T>(&mut self, outcomes: Vec<Result<T>>) -> Result<Vec<T>> {
        let mut kept = Vec::new();
        for outcome in outcomes {
            match outcome {
                Ok(value) => kept.push(value),
                Err(error) if is_invalid(&error) => self.failure = self.failure.take().or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        Ok(kept)
    }

    /// Runs the entrants against each other and the known optima, and returns the steps that this took.
    fn compete(&mut self, stage: &Stage, entrants: Vec<Climb>) -> Result<usize> {
        let affordable = self.budget / step_cost(&self.guesser.pooled, stage.data.frames());
        let sound = self.optima.first().filter(|best| best.flaws() == 0);
        let contest = Contest {
            first_leg: if affordable > 4000.0 { 16 } else { 8 },
            most_steps: (affordable as usize / 4).clamp(32, 256),
            threshold: self.resolution(stage) / 4.0,
            record: sound.map_or(f64::NEG_INFINITY, |best| best.trace().objective()),
            margin: if stage.is_last { 0.0 } else { self.margin() },
        };
        let mut spent = 0;
        let ended = contest.run(entrants, |entrants, until| {
            let waiting: Vec<_> = entrants.into_iter().map(Mutex::new).collect();
            let advance = |place: usize| {
                let climb = &mut *waiting[place].lock().unwrap_or_else(PoisonError::into_inner);
                let (before, mut outcome) = (climb.evaluations, Ok(()));
                while outcome.is_ok() && contest.goes_on(climb, until) {
                    outcome = climb.step(stage.data);
                }
                match outcome {
                    Err(error) if !is_invalid(&error) => Err(error),
                    outcome => Ok((climb.evaluations - before, outcome)),
                }
            };
            let outcomes = match stage.is_local {
                true => runtime::map(waiting.len(), advance)?,
                false => (0..waiting.len()).map(advance).collect::<Result<_>>()?,
            };
            spent += outcomes.iter().map(|outcome| outcome.0).sum::<usize>();
            let climbs =
                waiting.into_iter().map(|climb| climb.into_inner().unwrap_or_else(PoisonError::into_inner));
            self.sift(climbs.zip(outcomes).map(|(climb, (_, outcome))| outcome.map(|()| climb)).collect())
        })?;

        self.optima.extend(ended);
        self.optima.sort_by(compare);
        let resolution = self.resolution(stage);
        self.optima
            .dedup_by(|next, kept| (kept.trace().objective() - next.trace().objective()).abs() < resolution);
        self.optima.truncate(REMEMBERED);
        Ok(spent)
    }
}
