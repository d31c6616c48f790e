//! The log-likelihood as a function of the free values, with its gradient.
//!
//! By Fisher's identity the gradient equals that of Q at the parameters of the E-step, so one E-step gives both.

use std::borrow::Cow;

use nalgebra::DVector;

use crate::error::require;
use crate::parameter::{Coordinates, central_differences};
use crate::transition::{Counts, log_slopes};
use crate::{Dataset, Model, Owner, Result, Statistics};

/// The log-likelihood of some data, as a function of one unconstrained vector. Any optimiser or sampler can work on it.
///
/// The vector has a coordinate for each free value: a real value itself, the logarithm of a positive one, the square
/// root of a rate or of a probability in a distribution, the angle whose squared sine is a single probability, and
/// the Cholesky factor of a covariance. Scaling all coordinates of one distribution changes nothing. Priors play no part.
///
/// ```
/// use rapidhmm::{Data, Emission, Likelihood, Model, emission::Poisson};
///
/// let (model, data) = (Model::from_emissions(vec![Emission::new(Poisson, 1, 1)?])?, Data::column(&[3_u8, 5])?);
/// let likelihood = Likelihood::new(&model, &data);
/// let mut point = likelihood.start();
/// for _ in 0..50 {
///     point[0] += 0.1 * likelihood.value_and_gradient(&point)?.1[0];
/// }
/// assert!((likelihood.model_at(&point)?.parameter("rate")?.values()[0] - 4.0).abs() < 1e-9);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
pub struct Likelihood<'a> {
    model: &'a Model,
    data: &'a dyn Dataset,
    coordinates: Coordinates,
}

impl<'a> Likelihood<'a> {
    /// The likelihood of `data` under models that have the form and the held values of `model`.
    pub fn new(model: &'a Model, data: &'a dyn Dataset) -> Self {
        Self { model, data, coordinates: Coordinates::of(model.parameters()) }
    }

    /// The point at which the model is.
    pub fn start(&self) -> Vec<f64> {
        self.coordinates.read(self.model.parameters(), &[])
    }

    /// The model at a point.
    pub fn model_at(&self, point: &[f64]) -> Result<Model> {
        let (len, found) = (self.coordinates.len(), point.len());
        require!(found == len, "a point has {len} coordinates, not {found}");
        let mut model = self.model.clone();
        self.coordinates.write(model.parameters_mut(), point);
        for parameter in model.parameters_mut() {
            parameter.check(parameter.values())?;
            parameter.given = true;
        }
        Ok(model)
    }

    /// The log-likelihood at a point, and its gradient there. It takes one E-step, unless a family gives no gradient
    /// of its own; then the likelihood is differenced.
    pub fn value_and_gradient(&self, point: &[f64]) -> Result<(f64, Vec<f64>)> {
        let model = self.model_at(point)?;
        let statistics = self.data.expect(&model)?;
        let score = |point: &DVector<f64>| self.data.log_likelihood(&self.model_at(point.as_slice())?);
        let gradient = match model.gradient(&statistics)? {
            Some(slopes) => self.coordinates.pull_back(model.parameters(), point, &slopes),
            None => {
                let mut failure = Ok(());
                let differences = central_differences(&DVector::from_column_slice(point), |point| {
                    score(point).unwrap_or_else(|error| {
                        failure = Err(error);
                        f64::NAN
                    })
                });
                failure.map(|()| differences.as_slice().to_vec())?
            }
        };
        Ok((statistics.log_likelihood, gradient))
    }
}

impl Model {
    /// The gradient in the values of all parameters end to end, each taken as free, given an E-step under this model.
    /// There is none if a family that has something to estimate does not give its own.
    pub(crate) fn gradient(&self, statistics: &Statistics) -> Result<Option<Vec<f64>>> {
        let mut gradient = Vec::new();
        let emissions = (0..self.emissions.len()).map(Owner::Emission);
        for owner in [Owner::Start, Owner::Transitions, Owner::End].into_iter().chain(emissions) {
            let Some(slopes) = self.gradient_of(owner, statistics)? else { return Ok(None) };
            gradient.extend(slopes);
        }
        Ok(Some(gradient))
    }

    /// One part's share of the [`gradient`](Self::gradient).
    pub(crate) fn gradient_of(&self, owner: Owner, statistics: &Statistics) -> Result<Option<Vec<f64>>> {
        Ok(Some(match (owner, self.start.parameter(), self.end.parameter()) {
            (Owner::Start, Some(startprob), _) => match self.start.logit() {
                Some(regression) => regression.gradient(&statistics.start_covariates),
                None => log_slopes(&statistics.start, startprob.values()),
            },
            (Owner::Transitions, _, _) => {
                let (kind, parameters) = (self.transitions.kind(), self.transitions.parameters());
                kind.gradient(
                    parameters,
                    self.counts(&statistics.start, &statistics.moves),
                    &statistics.covariates,
                )?
            }
            (Owner::End, _, Some(endprob)) => {
                let visits = self.occupancy(statistics).into_iter().zip(&statistics.end);
                let onward: Vec<_> = visits.map(|(visits, last)| visits - last).collect();
                let going_on: Vec<_> = endprob.values().iter().map(|stop| 1.0 - stop).collect();
                let slopes = log_slopes(&statistics.end, endprob.values()).into_iter();
                slopes.zip(log_slopes(&onward, &going_on)).map(|(stop, go)| stop - go).collect()
            }
            (Owner::Emission(index), _, _) => {
                let (family, parameters) =
                    (self.emissions[index].family(), self.emissions[index].parameters());
                let list = parameters.list().iter();
                let zeros = || list.clone().flat_map(|one| one.values()).map(|_| 0.0).collect();
                let if_held = || list.clone().all(|one| one.fixed).then(zeros);
                return Ok(family.gradient(parameters, &statistics.emissions[index]).or_else(if_held));
            }
            _ => Vec::new(),
        }))
    }

    /// The expected counts of first states and of moves, as the transitions see them.
    pub(crate) fn counts<'a>(&self, starts: &'a [f64], moves: &'a [f64]) -> Counts<'a> {
        Counts { moves, stationary_starts: self.start.parameter().is_none().then_some(starts) }
    }

    /// How often each move is made. A kind with a structure does not count single moves, so its states' visits are
    /// shared out by the moves' probabilities.
    pub(crate) fn flows<'a>(&self, statistics: &'a Statistics) -> Cow<'a, [f64]> {
        let Some(probabilities) = self.transitions.structure().and_then(|_| self.transitions.constant())
        else {
            return statistics.moves.as_slice().into();
        };
        let (visits, moves) = (self.occupancy(statistics), self.transitions.moves().iter());
        moves
            .zip(probabilities.iter())
            .map(|((origin, _), probability)| visits[origin] * probability)
            .collect()
    }

    /// Σ γₜ: the expected number of rows in each state.
    pub(crate) fn occupancy(&self, statistics: &Statistics) -> Vec<f64> {
        let mut visits = self.transitions.kind().arrivals(self.transitions.parameters(), &statistics.moves);
        visits.iter_mut().zip(&statistics.start).for_each(|(visits, starts)| *visits += starts);
        visits
    }
}
