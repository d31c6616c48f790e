//! The M-step of a whole model, and the objective that it raises.

use crate::error::require;
use crate::joint::Joint;
use crate::parameter::Coordinates;
use crate::{Emission, Model, Parameter, Result, Start, StartRegression, Statistics};

impl Model {
    /// The M-step: moves the free values to the maximum of Q, or towards it, given the statistics that
    /// [`expect`](Self::expect) found under this model. Sums that were taken about the old parameters are
    /// rewritten about the new ones.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, Model, emission::Categorical};
    ///
    /// let mut model = Model::from_emissions(vec![Emission::new(Categorical { symbols: 2 }, 1, 1)?])?;
    /// let mut statistics = model.expect(&Data::column(&[0_u8, 1, 1, 1])?)?;
    /// model.maximize(&mut statistics)?;
    /// assert_eq!(model.emissions[0].parameters()["probabilities"], [0.25, 0.75]);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn maximize(&mut self, statistics: &mut Statistics) -> Result<()> {
        self.check_statistics(statistics)?;
        let mut stepped = self.clone();
        stepped.take_m_step(statistics)?;
        stepped.mark_bounds(self, |_| 0.0);
        *self = stepped;
        Ok(())
    }

    /// Fails unless the statistics have the sizes that an E-step under this model gives, and are all numbers.
    pub(crate) fn check_statistics(&self, statistics: &Statistics) -> Result<()> {
        let Statistics { start, end, moves, covariates, start_covariates, emissions, .. } = statistics;
        let lens = self.densities()?.into_iter().map(|density| density.statistics_len());
        require!(
            start.len() == self.states()
                && (end.len() == self.states() || self.end.parameter().is_none())
                && moves.len() == self.transitions.count_len()
                && (covariates.len() == self.transitions.statistics_len()
                    || self.transitions.durations().is_some())
                && start_covariates.len() == self.start.logit().map_or(0, StartRegression::statistics_len)
                && emissions.iter().map(Vec::len).eq(lens),
            "the statistics are those of another model"
        );
        let mut sums =
            [start, end, moves, covariates, start_covariates].into_iter().chain(emissions).flatten();
        require!(!sums.any(|sum| sum.is_nan()), "the statistics must be numbers, but one is NaN");
        Ok(())
    }

    /// [`maximize`](Self::maximize), for statistics that are known to be this model's.
    pub(crate) fn take_m_step(&mut self, statistics: &mut Statistics) -> Result<()> {
        if self.end.parameter().is_some() {
            let visits = self.occupancy(statistics);
            self.parts.end.maximize(&statistics.end, visits);
        }
        let counts = self.counts(&statistics.start, &statistics.moves);
        self.parts.transitions.maximize(counts, &mut statistics.covariates)?;
        match &mut self.parts.start {
            Start::Free(startprob) => {
                startprob.set_in_proportion(&startprob.with_prior(&statistics.start, false))
            }
            Start::Regression(regression) => regression.maximize(&mut statistics.start_covariates),
            Start::Stationary => {}
        }
        for (emission, sums) in self.parts.emissions.iter_mut().zip(&mut statistics.emissions) {
            emission.maximize(sums)?;
        }
        Ok(())
    }

    /// The term that the priors add to the log-likelihood in the objective of a fit.
    pub fn log_prior(&self) -> f64 {
        let emissions =
            self.emissions.iter().map(|emission| emission.family().log_prior(emission.parameters()));
        self.start.parameter().map_or(0.0, Parameter::dirichlet_log_prior)
            + self.transitions.kind().log_prior(self.transitions.parameters())
            + self.end.log_prior()
            + emissions.sum::<f64>()
    }

    /// Whether some part's M-step can lower the likelihood, so that a fit has to check it.
    pub(in crate::fit) fn may_overshoot(&self) -> bool {
        self.transitions.kind().may_overshoot()
            || self.start.logit().is_some()
            || self.emissions.iter().any(|emission| emission.family().may_overshoot(emission.parameters()))
    }
}

/// Moves the free values from the point `from` towards `to`, as far as is safe in one step.
pub(in crate::fit) fn step_towards(
    model: &mut impl Joint,
    coordinates: &Coordinates,
    from: &[f64],
    to: &[f64],
) {
    coordinates.step(model.parameters_mut(), from, to);
    let emissions = model.members_mut().iter_mut().flat_map(|member| &mut member.parts.emissions);
    emissions.for_each(Emission::keep_to_resolution);
}
