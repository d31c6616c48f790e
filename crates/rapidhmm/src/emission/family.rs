//! What a family of distributions has to provide. A family sees frames and weights, never a recursion.

use std::fmt::Debug;
use std::sync::Arc;

use super::{Collapse, CovarianceType, Responder, Tails, Trials, fit_weighted};
use crate::simd::{Row, Scratch};
use crate::{Error, Frames, Parameter, Parameters, Result, Rng, Support};

/// A kind of distribution for the observations in each state, with its options but without its parameters.
///
/// A family whose columns are independent is easier to write as a [`Univariate`](super::Univariate).
///
/// The *inputs* of a frame are its observed columns, then its [covariates](Self::covariates), then the
/// observed columns once more for each [lag](Self::lags). All but the observed columns are *regressors*.
pub trait Family: Debug + Send + Sync {
    /// The name under which the family is saved, such as `von-mises`.
    fn name(&self) -> &'static str;

    /// The options that are saved with the name.
    fn options(&self) -> serde_json::Value {
        serde_json::json!({})
    }

    /// What a summary calls the family, for this many observed columns.
    fn title(&self, _width: usize) -> String {
        self.name().into()
    }

    /// Whether its [`Density`] can draw values and give their means and tails, and not only their likelihoods.
    fn has_distribution(&self) -> bool {
        true
    }

    /// The values that each observed column may hold.
    fn support(&self) -> Support;

    /// The names of further columns that the distribution depends on.
    fn covariates(&self) -> &[String] {
        &[]
    }

    /// How many earlier rows of the observed columns it depends on.
    fn lags(&self) -> usize {
        0
    }

    /// The number of trials, which no observed count may exceed, if the family has one.
    fn trials(&self) -> Option<&Trials> {
        None
    }

    /// How its parameters can [depend on covariates](super::with_regression), if they can.
    fn responder(&self) -> Option<Responder> {
        None
    }

    /// The family with these further covariates of its mean, if it fits such a regression in closed form.
    fn with_covariates(&self, _covariates: &[String]) -> Option<Arc<dyn Family>> {
        None
    }

    /// Declares the parameters for this many states and observed columns.
    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>>;

    /// Prepares the distributions of all states for use on many frames.
    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>>;

    /// The M-step: moves the parameters to the maximum of Q, or towards it, given the sums that
    /// [`Density::accumulate`] made under them.
    ///
    /// It honours each parameter's held and shared values, its `floor` and its prior, and leaves a state that got no weight as it
    /// is. Sums that were taken about the old parameters are rewritten about the new ones, so that online
    /// EM can go on adding to them.
    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]);

    /// Whether its statistics are plain counts. Given the states, one M-step from any values then reaches the maximum,
    /// so a fit to fully labelled data needs no first guess.
    fn is_fitted_by_counting(&self) -> bool {
        false
    }

    /// Whether an M-step from these parameters can lower the likelihood. A fit then checks it, and shortens it.
    fn may_overshoot(&self, _parameters: &Parameters) -> bool {
        false
    }

    /// The term that the priors add to the objective which [`maximize`](Self::maximize) raises.
    fn log_prior(&self, _parameters: &Parameters) -> f64 {
        0.0
    }

    /// λ, if a fit subtracts λ/2 times the square of each coefficient along an axis of [terms](crate::Axis::Term).
    /// Unlike a prior, it counts in standard errors.
    fn penalty(&self) -> f64 {
        0.0
    }

    /// The gradient of Q, and so of the log-likelihood, in the values of all parameters end to end, each
    /// value taken as free. Without it, standard errors fall back on differences of the likelihood.
    fn gradient(&self, _parameters: &Parameters, _statistics: &[f64]) -> Option<Vec<f64>> {
        None
    }

    /// Adapts the parameters to the data before a fit, as a regression places its origin. `inputs` is a sample,
    /// row after row.
    fn calibrate(&self, _parameters: &mut Parameters, _inputs: &[f64]) {}

    /// The family with the options that it learns from such a sample, if it has any.
    fn adapted(&self, _parameters: &Parameters, _inputs: &[f64]) -> Option<Arc<dyn Family>> {
        None
    }

    /// Sets each `floor` that is empty from the columns' [resolutions](Parameters::resolutions).
    fn set_floors(&self, _parameters: &mut Parameters) {}

    /// Widens any state that is narrower than the floors and resolutions allow. [`maximize`](Self::maximize)
    /// keeps to them by itself; this is for parameters that were moved in some other way.
    fn keep_to_resolution(&self, _parameters: &mut Parameters) {}

    /// A first guess at the parameters that are not fixed, from a sample of `inputs` (row after row) and
    /// each row's weight in each state. By default, a few M-steps on those weights.
    fn guess(
        &self,
        parameters: &mut Parameters,
        inputs: &[f64],
        weights: &[f64],
        _rng: &mut Rng,
    ) -> Result<()> {
        fit_weighted(self, parameters, inputs, weights, 3)
    }

    /// For each state, whether the rows behind these statistics support its spread. A family whose likelihood is
    /// bounded in any case returns nothing.
    fn collapse(&self, _parameters: &Parameters, _statistics: &[f64]) -> Vec<Collapse> {
        Vec::new()
    }

    /// The number of components that each state is a mixture of.
    fn components(&self) -> usize {
        1
    }

    /// The conjugate prior of the parameters, if a variational fit can use one.
    fn conjugate(&self) -> Option<Conjugate> {
        None
    }
}

/// The conjugate priors that a variational fit knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Conjugate {
    /// The only parameter is a table of states × symbols, with a Dirichlet distribution for each row.
    Dirichlet,
    /// The parameters are a mean and a covariance of this type, with a normal-Wishart distribution.
    NormalWishart(CovarianceType),
}

/// A family at given parameters. Tables of states hold one [`Row`] a state for each step of the frames.
pub trait Density: Send + Sync {
    /// Writes ln bₜ(j) for every frame and state. A missing value contributes 0. Never NaN or +∞.
    fn log_density(&self, frames: &Frames, out: &mut [Row]);

    /// Whether bₜ(j) itself is cheaper than its logarithm, and never above one.
    fn has_probability(&self) -> bool {
        false
    }

    /// Writes bₜ(j), if the family [has it](Self::has_probability). Values between zero and `floor` are
    /// raised to `floor`, which is the same in every call.
    fn probability(&self, _frames: &Frames, _floor: f64, _out: &mut [Row]) {}

    /// Whether the frames' counts are within their [trials](Family::trials).
    fn admits(&self, _frames: &Frames) -> bool {
        true
    }

    /// How many sums [`accumulate`](Self::accumulate) keeps.
    fn statistics_len(&self) -> usize;

    /// Adds the frames, weighted by γₜ(j), to the sufficient statistics. These start at zero, and the
    /// statistics of two parts of the data merge by addition.
    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]);

    /// Writes the log-density of each frame in its `known` state, which is one of so many `states`. Both `known` and
    /// `out` have a single [`Row`] for each step. By default it works out all states, and picks from them.
    fn log_density_in(&self, frames: &Frames, known: &[Row], states: usize, out: &mut [Row]) {
        let mut all = Scratch::new(frames.len() * states);
        self.log_density(frames, &mut all);
        for ((out, known), all) in out.iter_mut().zip(known).zip(all.chunks_exact(states)) {
            *out = Row(std::array::from_fn(|lane| all[known[lane] as usize][lane]));
        }
    }

    /// As [`accumulate`](Self::accumulate), for frames that each have all their weight in one `known` state.
    fn accumulate_in(
        &self,
        frames: &Frames,
        known: &[Row],
        weights: &[Row],
        states: usize,
        statistics: &mut [f64],
    ) {
        let mut all = Scratch::filled(frames.len() * states, 0.0);
        for ((all, known), weights) in all.chunks_exact_mut(states).zip(known).zip(weights) {
            known
                .iter()
                .zip(weights.iter())
                .enumerate()
                .for_each(|(lane, (&state, &weight))| all[state as usize][lane] = weight);
        }
        self.accumulate(frames, &all, statistics);
    }

    /// Draws a frame's observed columns for each lane.
    fn sample_in_lanes(&self, state: usize, regressors: &[Row], rng: &mut Rng, out: &mut [Row]);

    /// Draws one frame.
    fn sample(&self, state: usize, regressors: &[f64], rng: &mut Rng, out: &mut [f64]) {
        let mut drawn = Scratch::new(out.len());
        self.sample_in_lanes(state, &in_every_lane(regressors), rng, &mut drawn);
        out.iter_mut().zip(&*drawn).for_each(|(out, drawn)| *out = drawn[0]);
    }

    /// Typical regressors, if regressors do nothing but shift the distribution. A sequence is then drawn at
    /// these, in lanes, and each row is moved to its own mean afterwards.
    fn origin(&self) -> Option<&[f64]> {
        None
    }

    /// The expected value of one observed column.
    fn mean(&self, state: usize, column: usize, regressors: &[f64]) -> f64;

    /// For a column of angles, whose mean is a direction: the expected cosine of the deviation from it.
    fn resultant(&self, _state: usize, _column: usize) -> f64 {
        1.0
    }

    /// The probabilities that one observed column falls below and above the value in each lane. A lane with a
    /// missing value or regressor may get anything.
    fn tails_in_lanes(&self, state: usize, column: usize, regressors: &[Row], values: &Row) -> Tails<Row>;

    /// Whether a column's residual is taken given the rest of its row, as a multinomial count's is given the
    /// row's sum. If so, the tails for residuals get the row's observed columns before its regressors.
    fn conditions_on_row(&self) -> bool {
        false
    }

    /// The tails about one value.
    fn tails(&self, state: usize, column: usize, regressors: &[f64], value: f64) -> Tails {
        self.tails_in_lanes(state, column, &in_every_lane(regressors), &Row::splat(value)).lane(0)
    }
}

pub(crate) fn in_every_lane(values: &[f64]) -> Vec<Row> {
    values.iter().copied().map(Row::splat).collect()
}

/// Fails if the parameter has a prior, which the family would otherwise ignore.
pub(super) fn refuse_prior(parameter: &Parameter, family: &str) -> Result<()> {
    match parameter.prior() {
        Some(_) => Err(Error::parameter(parameter.name(), format!("takes no prior in the {family} family"))),
        None => Ok(()),
    }
}
