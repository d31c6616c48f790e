//! What a search has found and what it may still spend, whatever makes its starts.

use std::sync::{Mutex, PoisonError};

use super::Stage;
use super::halving::{Competitor, SuccessiveHalving, compare};
use super::optima::{self, Reached};
use crate::fit::em::is_invalid;
use crate::fit::{FitOptions, FitReport, Progress};
use crate::joint::Joint;
use crate::{Error, Result, runtime};

pub(in crate::fit) struct Pool<M> {
    /// The work that is left to spend.
    pub budget: f64,
    /// Distinct optima on the present stage, best first.
    pub optima: Vec<Reached<M>>,
    /// Why the first start that failed did so.
    failure: Option<Error>,
}

/// How a round of starts is run.
pub(in crate::fit) struct Round {
    /// The work of one step.
    pub cost: f64,
    /// The steps that each start takes before any is dropped.
    pub first_steps: usize,
    /// How far behind the best an optimum can be on a sample and still be the best on all the data.
    pub margin: f64,
}

impl<M: Joint> Pool<M> {
    pub fn new(budget: f64) -> Self {
        Self { budget, optima: Vec::new(), failure: None }
    }

    /// Drops the starts whose parameters would not do, and passes on any other error.
    pub fn drop_invalid<T>(&mut self, outcomes: Vec<Result<T>>) -> Result<Vec<T>> {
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

    /// Runs the competitors by successive halving, and returns by how much the best of them beat the known optima.
    /// A run that stops being `acceptable` is dropped, unless nothing else is left.
    pub fn compete(
        &mut self,
        stage: &Stage,
        &Round { cost, first_steps, margin }: &Round,
        competitors: Vec<Reached<M>>,
        acceptable: impl Fn(&M) -> bool,
    ) -> Result<f64> {
        let sound = self.optima.first().filter(|best| best.flaws() == 0);
        let halving = SuccessiveHalving {
            first_round: first_steps,
            most_steps: ((self.budget / cost / 8.0) as usize).clamp(32, 256),
            threshold: stage.resolution() / 4.0,
            record: sound.map_or(f64::NEG_INFINITY, |best| best.trace().objective()),
            margin: if stage.is_last { 0.0 } else { margin },
        };
        let ended = halving.run(competitors, |competitors, until| {
            let evaluations =
                |runs: &[Reached<M>]| runs.iter().map(|one| one.run.evaluations as f64).sum::<f64>();
            let (before, count) = (evaluations(&competitors), competitors.len() as f64);
            let mut lasting =
                self.drop_invalid(advance(stage, competitors, |run| halving.goes_on(run, until))?)?;
            self.budget -= cost * (evaluations(&lasting) - before).max(count);
            let is_acceptable = |one: &Reached<M>| acceptable(&one.run.model);
            if !self.optima.is_empty() || lasting.iter().any(is_acceptable) {
                lasting.retain(is_acceptable);
            }
            Ok(lasting)
        })?;

        let objective = |one: &Reached<M>| one.trace().objective();
        let gain = match (ended.first(), self.optima.first()) {
            (Some(new), Some(old)) if compare(new, old).is_ge() => 0.0,
            (Some(new), Some(old)) if (new.flaws() > 0) == (old.flaws() > 0) => {
                objective(new) - objective(old)
            }
            (Some(_), _) => f64::INFINITY,
            (None, _) => 0.0,
        };
        self.optima.extend(ended);
        optima::merge(&mut self.optima, stage.resolution());
        Ok(gain)
    }

    /// Tells the caller of the best optimum after so many `starts`.
    pub fn tell(&self, options: &FitOptions, starts: usize) {
        if let Some(best) = self.optima.first() {
            options.tell(Progress::Search { starts, log_likelihood: best.trace().objective() });
        }
    }

    /// The optima, of which there is at least one.
    pub fn into_optima(self) -> Result<Vec<Reached<M>>> {
        let lost =
            || self.failure.unwrap_or_else(|| Error::Input("no start could be fitted to the data".into()));
        Some(self.optima).filter(|optima| !optima.is_empty()).ok_or_else(lost)
    }

    /// Takes the winner of the last stage to convergence. `original` is the model as the user gave it.
    pub fn conclude(
        mut self,
        stage: &Stage,
        original: &M,
        options: &FitOptions,
        starts: usize,
    ) -> Result<(M, FitReport)> {
        let mut listed = optima::listed(&mut self.optima, stage.resolution());
        let winner = self.into_optima()?.swap_remove(0);
        let (model, mut report) = winner.run.finish(original, stage.data, options, starts)?;
        // The winner has taken more steps since it was listed.
        (listed[0].log_likelihood, listed[0].degenerate) = (report.log_likelihood, report.degenerate);
        report.optima = listed;
        Ok((model, report))
    }
}

/// Steps each run for as long as it `goes_on`.
fn advance<M: Joint>(
    stage: &Stage,
    runs: Vec<Reached<M>>,
    goes_on: impl Fn(&Reached<M>) -> bool + Sync,
) -> Result<Vec<Result<Reached<M>>>> {
    let runs: Vec<_> = runs.into_iter().map(Mutex::new).collect();
    let advance_one = |place: usize| {
        let mut run = runs[place].lock().unwrap_or_else(PoisonError::into_inner);
        while goes_on(&run) {
            match run.run.step(stage.data) {
                Err(error) if is_invalid(&error) => return Ok(Err(error)),
                outcome => outcome?,
            }
        }
        Ok(Ok(()))
    };
    let count = runs.len();
    let outcomes = if stage.is_local {
        runtime::map(count, advance_one)
    } else {
        (0..count).map(advance_one).collect()
    }?;
    let runs = runs.into_iter().map(|run| run.into_inner().unwrap_or_else(PoisonError::into_inner));
    Ok(runs.zip(outcomes).map(|(run, outcome)| outcome.map(|()| run)).collect())
}
