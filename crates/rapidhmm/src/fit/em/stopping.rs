//! When a run of steps has converged.

use crate::fit::{FitOptions, FitReport, Optimum, Progress};

/// The most steps that a start takes when `n_iter` is not given.
const MOST_STEPS: usize = 5_000;
/// Gains are compared in windows of this many steps, because those of accelerated steps are uneven.
const WINDOW: usize = 3;
/// A gain of this share of the objective is rounding error.
const ROUNDING: f64 = 4.0 * f64::EPSILON;
/// A single gain of this share of the threshold ends a fit, without waiting for two windows.
const NEGLIGIBLE: f64 = 1e-5;

/// The steps that a start has taken, and the rule that ends them.
#[derive(Clone, Debug)]
pub(in crate::fit) struct Trace {
    log_likelihoods: Vec<f64>,
    /// What the steps raise: the log-likelihood, with the priors' term.
    objectives: Vec<f64>,
    most_steps: usize,
    tol: Option<f64>,
    /// The gain still to come that is not worth waiting for.
    threshold: f64,
    /// Whether to take every step allowed, unless nothing changes any more.
    exhaustive: bool,
}

impl Trace {
    pub fn new(options: &FitOptions, frames: usize) -> Self {
        Self {
            log_likelihoods: Vec::new(),
            objectives: Vec::new(),
            most_steps: options.n_iter.unwrap_or(MOST_STEPS),
            tol: options.tol,
            threshold: (1e-8 * frames as f64).max(1e-4),
            exhaustive: false,
        }
    }

    /// Widens the threshold for a model of very many parameters, whose log-likelihood is too high by about half
    /// their number in any case.
    pub fn for_parameters(self, count: usize) -> Self {
        Self { threshold: self.threshold.max(1e-6 * count as f64), ..self }
    }

    /// Takes all `n_iter` steps even after convergence, unless `tol` was given.
    pub fn exhaustive(self) -> Self {
        Self { exhaustive: self.tol.is_none(), ..self }
    }

    pub fn push(&mut self, log_likelihood: f64, objective: f64) {
        self.log_likelihoods.push(log_likelihood);
        self.objectives.push(objective);
    }

    pub fn steps(&self) -> usize {
        self.objectives.len()
    }

    /// The latest log-likelihood.
    pub fn log_likelihood(&self) -> f64 {
        self.log_likelihoods.last().copied().unwrap_or(f64::NEG_INFINITY)
    }

    /// The latest objective.
    pub fn objective(&self) -> f64 {
        self.objectives.last().copied().unwrap_or(f64::NEG_INFINITY)
    }

    /// The least objective that counts as a step forward.
    pub fn target(&self) -> f64 {
        self.objective() + self.tol.unwrap_or(0.0).max(0.0)
    }

    /// The gain over `span` steps that ended `ago` steps before the latest.
    pub fn gain(&self, span: usize, ago: usize) -> Option<f64> {
        let first = self.steps().checked_sub(span + ago + 1)?;
        Some(self.objectives[first + span] - self.objectives[first])
    }

    pub fn has_converged(&self) -> bool {
        self.is_within(self.threshold)
    }

    /// Whether the rule is met with this threshold for the gain still to come.
    pub fn is_within(&self, threshold: f64) -> bool {
        let Some(gain) = self.gain(1, 0) else { return false };
        if let Some(tol) = self.tol {
            return gain < tol;
        }
        if gain.abs() <= NEGLIGIBLE * threshold || self.is_at_rest() {
            return true;
        }
        let Some((latest, earlier)) = self.gain(WINDOW, 0).zip(self.gain(WINDOW, WINDOW)) else {
            return false;
        };
        // Gains that shrink by a steady ratio add up to a geometric series.
        let (latest, ratio) = (latest.abs(), (latest / earlier).abs());
        latest < threshold / 2.0 && latest * ratio < threshold / 2.0 * (1.0 - ratio)
    }

    fn is_at_rest(&self) -> bool {
        self.gain(1, 0).is_some_and(|gain| gain.abs() <= ROUNDING * self.objective().abs())
    }

    pub fn is_finished(&self) -> bool {
        self.steps() >= self.most_steps
            || if self.exhaustive { self.is_at_rest() } else { self.has_converged() }
    }

    /// Tells the caller of the steps after the first `told`, and returns how many have now been told.
    pub fn tell(&self, options: &FitOptions, told: usize) -> usize {
        for (step, &log_likelihood) in self.log_likelihoods.iter().enumerate().skip(told) {
            options.tell(Progress::Step { step: step + 1, log_likelihood });
        }
        self.steps()
    }

    pub fn into_report(self, log_likelihood: f64, starts: usize, degenerate: bool) -> FitReport {
        let (steps, converged) = (self.steps(), self.has_converged());
        let optima = vec![Optimum { log_likelihood, starts: 1, degenerate }];
        FitReport {
            log_likelihood,
            history: self.log_likelihoods,
            steps,
            converged,
            starts,
            degenerate,
            optima,
        }
    }
}
