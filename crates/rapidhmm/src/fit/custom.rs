//! The stopping rule and the choice among starts, for models whose steps the caller takes.

use rand::{RngExt, SeedableRng};

use super::{FitOptions, FitReport, Progress};
use crate::fit::em::Trace;
use crate::fit::search::halving::{Competitor, SuccessiveHalving, compare};
use crate::{Error, Result, Rng, runtime};

/// The starts that are tried unless `n_init` says otherwise, and the most that are held at once.
const STARTS: usize = 8;
const ROUND: usize = 16;

struct Run<S> {
    state: S,
    trace: Trace,
}

impl<S> Competitor for Run<S> {
    fn trace(&self) -> &Trace {
        &self.trace
    }
}

/// Runs the caller's own steps from several starts, and returns where the best one ended.
///
/// `start(index, seed)` makes a start. `step` improves it and returns the objective *before* the change, as
/// an E-step followed by an M-step does. `frames` is the size of the data, which sets the default threshold.
/// A start whose objective stops being finite is dropped. The report's `log_likelihood` is the last objective
/// seen, one step behind the result. All calls are made on this thread.
///
/// ```
/// use rapidhmm::{FitOptions, fit::fit_with};
///
/// let halve = |x: &mut f64| Ok(-std::mem::replace(x, *x / 2.0).powi(2));
/// let (x, report) = fit_with(&FitOptions::default(), 1, |index, _| Ok(1.0 + index as f64), halve)?;
/// assert!(report.converged && x.abs() < 0.01);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
pub fn fit_with<S>(
    options: &FitOptions,
    frames: usize,
    mut start: impl FnMut(usize, u64) -> Result<S>,
    mut step: impl FnMut(&mut S) -> Result<f64>,
) -> Result<(S, FitReport)> {
    options.check()?;
    let mut advance = |run: &mut Run<S>| {
        runtime::poll()?;
        let objective = step(&mut run.state)?;
        run.trace.push(objective, objective);
        Ok::<_, Error>(objective.is_finite())
    };
    let starts = if options.n_iter == Some(0) { 1 } else { options.n_init.unwrap_or(STARTS) };
    let (mut rng, mut best) = (Rng::seed_from_u64(options.seed), Vec::<Run<S>>::new());
    let mut objectives = Vec::new();
    for first in (0..starts).step_by(ROUND) {
        let begin =
            |index| Ok(Run { state: start(index, rng.random())?, trace: Trace::new(options, frames) });
        let mut runs = (first..starts.min(first + ROUND)).map(begin).collect::<Result<Vec<_>>>()?;
        if starts > 1 {
            let record = best.first().map_or(f64::NEG_INFINITY, |best| best.trace.objective());
            let halving =
                SuccessiveHalving { first_round: 10, most_steps: 320, threshold: 1e-3, record, margin: 0.0 };
            runs = halving.run(runs, |runs, until| {
                let mut lasting = Vec::new();
                for mut run in runs {
                    let mut is_finite = true;
                    while is_finite && halving.goes_on(&run, until) {
                        is_finite = advance(&mut run)?;
                    }
                    lasting.extend(is_finite.then_some(run));
                }
                Ok(lasting)
            })?;
        }
        objectives.extend(runs.iter().map(|run| run.trace.objective()));
        best = best.into_iter().chain(runs).min_by(compare).into_iter().collect();
        if let Some(best) = best.first().filter(|_| starts > 1) {
            let starts = starts.min(first + ROUND);
            options.tell(Progress::Search { starts, log_likelihood: best.trace.objective() });
        }
    }

    let lost = || Error::Input("the fit failed: the log-likelihood is not finite from any start".into());
    let mut winner = best.pop().ok_or_else(lost)?;
    let reached = objectives.iter().filter(|&objective| winner.trace.objective() - objective < 0.05).count();
    let mut told = winner.trace.tell(options, 0);
    while !winner.trace.is_finished() {
        if !advance(&mut winner)? {
            return Err(lost());
        }
        told = winner.trace.tell(options, told);
    }
    let objective = winner.trace.objective();
    let mut report = winner.trace.into_report(objective, starts, false);
    report.optima[0].starts = reached.max(1);
    Ok((winner.state, report))
}
