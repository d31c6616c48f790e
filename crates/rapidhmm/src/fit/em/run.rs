//! EM from one start.

use std::sync::Arc;

use super::accelerator::Accelerator;
use super::maximize::step_towards;
use crate::fit::bounds::keep_inside;
use crate::fit::em::Trace;
use crate::fit::search::halving::Competitor;
use crate::fit::{Dataset, FitOptions, FitReport};
use crate::joint::Joint;
use crate::parameter::Coordinates;
use crate::{Error, Model, Parameter, Result, Statistics, runtime};

/// How often a step that went wrong is halved before it is given up.
const MOST_HALVINGS: usize = 8;
/// A fall of this share of the objective is put down to rounding.
const SLACK: f64 = 1e-12;

/// An EM run in progress: the model so far, and the objectives of the steps that it has taken.
#[derive(Clone)]
pub(in crate::fit) struct EmRun<M = Model> {
    /// Where the latest M-step led.
    pub model: M,
    /// Whether the steps are to be Baum-Welch's and nothing more.
    is_plain: bool,
    trace: Trace,
    accelerator: Option<Accelerator>,
    /// Where that M-step began, if it is of a kind that can go wrong.
    before: Option<M>,
    has_sparse_prior: bool,
    flaws: usize,
    /// The E-steps taken, those of rejected points included.
    pub evaluations: usize,
}

impl<M: Joint> EmRun<M> {
    /// Baum-Welch as the books have it.
    pub fn plain(model: M, trace: Trace) -> Self {
        let (has_sparse_prior, trace) = (
            model.parameters().any(Parameter::has_sparse_prior),
            trace.for_parameters(model.free_parameters()),
        );
        Self {
            model,
            is_plain: true,
            trace,
            accelerator: None,
            before: None,
            has_sparse_prior,
            flaws: 0,
            evaluations: 0,
        }
    }

    /// Baum-Welch that leaps ahead whenever that raises the objective.
    pub fn accelerated(model: M, trace: Trace) -> Self {
        let plain = Self::plain(model, trace);
        let accelerator = (!plain.has_sparse_prior)
            .then(|| Accelerator::new(Arc::new(Coordinates::of(plain.model.parameters()))));
        Self { accelerator, is_plain: false, ..plain }
    }

    /// One E-step and one M-step.
    pub fn step(&mut self, data: &dyn Dataset) -> Result<()> {
        runtime::poll()?;
        let mut statistics = match self.leap(data)? {
            Some(statistics) => statistics,
            None => self.settle(|model| model.expect_each(data), |each| each[0].log_likelihood)?,
        };
        let log_likelihood = statistics[0].log_likelihood;
        self.trace.push(log_likelihood, self.objective(&self.model, log_likelihood));
        // A Newton step can overshoot, and a sparse prior can remove an outcome that the data need.
        if self.has_sparse_prior || self.model.members().iter().any(Model::may_overshoot) {
            self.before = Some(self.model.clone());
        }
        match &mut self.accelerator {
            Some(accelerator) => accelerator.maximize(&mut self.model, &mut statistics)?,
            None => self.model.take_m_steps(&mut statistics)?,
        }
        if self.accelerator.is_some() || self.has_sparse_prior || self.trace.is_finished() {
            let frames = self.model.frames_each(&statistics, data.frames());
            let each = self.model.members().iter().zip(&mut statistics).zip(frames);
            self.flaws = each.filter_map(|((member, own), frames)| Some(member.flaws(own, frames?))).sum();
        }
        Ok(())
    }

    /// Takes the remaining steps, and scores the result. `original` is the model as the user gave it.
    pub fn finish(
        mut self,
        original: &M,
        data: &dyn Dataset,
        options: &FitOptions,
        starts: usize,
    ) -> Result<(M, FitReport)> {
        let mut told = self.trace.tell(options, 0);
        while !self.trace.is_finished() {
            self.step(data)?;
            told = self.trace.tell(options, told);
        }
        let mut log_likelihood = self.trace.log_likelihood();
        if self.is_plain || self.before.is_some() {
            log_likelihood = self.settle(|model| model.score(data), |&score| score)?;
        }
        if self.is_plain {
            let pairs = self.model.members_mut().iter_mut().zip(original.members());
            pairs.for_each(|(member, original)| member.mark_bounds(original, |_| 0.0));
        } else {
            log_likelihood = keep_inside(&mut self.model, original, data, log_likelihood)?;
        }
        Ok((self.model, self.trace.into_report(log_likelihood, starts, self.flaws > 0)))
    }

    fn objective(&self, model: &M, log_likelihood: f64) -> f64 {
        log_likelihood + if self.has_sparse_prior { 0.0 } else { model.log_prior() }
    }

    /// Moves to the accelerator's point and returns its statistics, if it has one that is an advance.
    fn leap(&mut self, data: &dyn Dataset) -> Result<Option<Vec<Statistics>>> {
        let Some(leap) = self.accelerator.as_ref().and_then(|accelerator| accelerator.leap(&self.model))
        else {
            return Ok(None);
        };
        self.evaluations += 1;
        // A tie goes to the leap, or else the order in which statistics were added would decide it.
        let least = self.trace.target() - SLACK * self.trace.target().abs();
        let statistics = unless_invalid(leap.expect_each(data))?
            .filter(|each| self.objective(&leap, each[0].log_likelihood) > least);
        self.accelerator.iter_mut().for_each(|accelerator| accelerator.judge(statistics.is_some()));
        if statistics.is_some() {
            self.model = leap;
        }
        Ok(statistics)
    }

    /// Evaluates the model, after shortening the last M-step for as long as it does harm.
    fn settle<T>(&mut self, evaluate: impl Fn(&M) -> Result<T>, score: impl Fn(&T) -> f64) -> Result<T> {
        if let Some(before) = self.before.take() {
            let last = self.trace.objective();
            let least = if self.has_sparse_prior { f64::MIN } else { last - SLACK * last.abs() };
            for _ in 0..MOST_HALVINGS {
                self.evaluations += 1;
                let outcome = unless_invalid(evaluate(&self.model))?;
                if let Some(good) =
                    outcome.filter(|outcome| self.objective(&self.model, score(outcome)) >= least)
                {
                    return Ok(good);
                }
                let coordinates = Coordinates::of(before.parameters());
                let from = coordinates.read(before.parameters(), &[]);
                let to = coordinates.read(self.model.parameters(), &from);
                let middle: Vec<_> = from.iter().zip(to).map(|(from, to)| from.midpoint(to)).collect();
                self.model = before.clone();
                step_towards(&mut self.model, &coordinates, &from, &middle);
            }
            self.model = before;
        }
        self.evaluations += 1;
        evaluate(&self.model)
    }
}

impl<M> Competitor for EmRun<M> {
    fn trace(&self) -> &Trace {
        &self.trace
    }

    fn flaws(&self) -> usize {
        self.flaws
    }
}

/// Whether an error says only that these parameters will not do, so that others may be tried.
pub(in crate::fit) fn is_invalid(error: &Error) -> bool {
    matches!(error, Error::Impossible { .. } | Error::Parameter { .. })
}

pub(in crate::fit) fn unless_invalid<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if is_invalid(&error) => Ok(None),
        result => result.map(Some),
    }
}
