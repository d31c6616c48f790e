//! The fit of symbols whose states are all known. It needs no start and no iteration: it counts once.

use super::em::Trace;
use super::{Dataset, FitOptions, FitReport, needs_a_guess};
use crate::{Model, Result};

impl Model {
    /// Whether one M-step from any values reaches the maximum for these data, and the options allow that step.
    pub(super) fn is_fitted_by_counting(&self, data: &dyn Dataset, options: &FitOptions) -> bool {
        let is_plain = options.n_iter.is_some() && !self.parameters().any(needs_a_guess);
        let is_guessed_and_held = |parameter: &crate::Parameter| parameter.fixed && needs_a_guess(parameter);
        self.emissions.iter().all(|emission| emission.family().is_fitted_by_counting())
            && self.transitions.matrix().is_some()
            && matches!(self.start, crate::Start::Free(_))
            && options.n_iter != Some(0)
            && !is_plain
            && data.is_fully_labelled()
            && !self
                .parameters()
                .any(|parameter| is_guessed_and_held(parameter) || parameter.has_sparse_prior())
    }

    /// Takes that step. `original` is the model as the user gave it.
    pub(super) fn fit_by_counting(
        mut self,
        original: &Self,
        data: &dyn Dataset,
        options: &FitOptions,
    ) -> Result<(Self, FitReport)> {
        self.checked_sample(data)?;
        let (mut statistics, mut trace) = (data.expect(&self)?, Trace::new(options, data.frames()));
        trace.push(statistics.log_likelihood, statistics.log_likelihood);
        trace.tell(options, 0);
        self.take_m_step(&mut statistics)?;
        let log_likelihood = super::bounds::keep_inside(&mut self, original, data, f64::NEG_INFINITY)?;
        let is_degenerate = self.flaws(&mut statistics, data.frames()) > 0;
        Ok((self, FitReport { converged: true, ..trace.into_report(log_likelihood, 1, is_degenerate) }))
    }
}
