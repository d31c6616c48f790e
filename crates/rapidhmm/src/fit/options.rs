//! What a fit is asked for, and what it answers.

use std::fmt;

use crate::Result;
use crate::error::require;

/// The most starts that can be asked for.
const MAX_STARTS: usize = 1_000_000;

/// How to fit. The default searches for the best optimum and runs to convergence.
#[derive(Clone, Copy, Default)]
pub struct FitOptions<'a> {
    /// The most steps that a start takes; 0 only guesses the parameters that are not given. If all are given,
    /// the steps are plain Baum-Welch.
    pub n_iter: Option<usize>,
    /// Stop at the first step that gains less than this. Without it, a fit stops when the gain still to come
    /// is under max(10⁻⁴, 10⁻⁸ × frames, 10⁻⁶ × free parameters).
    pub tol: Option<f64>,
    /// The number of starts. Without it, as many as the data afford and the problem needs.
    pub n_init: Option<usize>,
    /// One seed gives one result, whatever the thread count.
    pub seed: u64,
    /// The parameter whose values sort the states, such as `y.covariance`. Without it, they are sorted by their
    /// expected values, unless the model or the labels tell them apart.
    pub order_by: Option<&'a str>,
    /// Called on the caller's own thread as the fit goes on.
    pub progress: Option<&'a (dyn Fn(Progress) + Sync)>,
    /// Later releases add options, so end a literal with `..FitOptions::default()`.
    #[doc(hidden)]
    pub __later_options: (),
}

impl FitOptions<'_> {
    pub(super) fn check(&self) -> Result<()> {
        require!(!self.tol.is_some_and(f64::is_nan), "tol must be a number, not NaN");
        let starts = self.n_init.unwrap_or(1);
        require!((1..=MAX_STARTS).contains(&starts), "n_init must be from 1 to {MAX_STARTS}, not {starts}");
        Ok(())
    }

    pub(super) fn tell(&self, progress: Progress) {
        if let Some(callback) = self.progress {
            callback(progress);
        }
    }
}

impl fmt::Debug for FitOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("FitOptions")
            .field("n_iter", &self.n_iter)
            .field("tol", &self.tol)
            .field("n_init", &self.n_init)
            .field("seed", &self.seed)
            .field("order_by", &self.order_by)
            .finish_non_exhaustive()
    }
}

/// News of a fit under way.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// Starts are being compared.
    Search {
        /// How many have been tried.
        starts: usize,
        /// The best log-likelihood so far, on a sample if the data are large.
        log_likelihood: f64,
    },
    /// The winning start took a step. Each entry of [`FitReport::history`] is told once, in order.
    Step {
        /// The step, counted from 1.
        step: usize,
        /// The log-likelihood before it.
        log_likelihood: f64,
    },
}

/// How a fit went.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FitReport {
    /// Of the data, at the fitted parameters.
    pub log_likelihood: f64,
    /// The log-likelihood before each step that the winning start took on the whole data.
    pub history: Vec<f64>,
    /// The number of those steps.
    pub steps: usize,
    /// Whether the gains had died away. Running out of steps is not convergence.
    pub converged: bool,
    /// The number of starts tried.
    pub starts: usize,
    /// Whether a state has no data, or too few distinct points to support it, as when the data hold fewer
    /// states than the model. Such a fit is kept only if no start did better.
    pub degenerate: bool,
    /// The best few of the distinct optima that were reached on the whole data, the winner first and degenerate
    /// ones last. Starts that fell behind were given up, and count towards none.
    pub optima: Vec<Optimum>,
}

impl FitReport {
    /// Whether the search has reason to doubt that it found the best optimum: of several starts, only one reached
    /// the winner.
    pub fn is_doubtful(&self) -> bool {
        self.starts > 2 && self.optima.first().is_some_and(|winner| winner.starts == 1)
    }
}

/// One of the local optima that a fit found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Optimum {
    /// The log-likelihood there.
    pub log_likelihood: f64,
    /// The number of starts that reached it.
    pub starts: usize,
    /// See [`FitReport::degenerate`].
    pub degenerate: bool,
}
