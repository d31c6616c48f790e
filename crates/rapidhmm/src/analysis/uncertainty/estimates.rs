//! A table of the free values, with standard errors, intervals and their covariance.

use super::{Curvature, ErrorMethod, Uncertainty, standard_error};
use crate::analysis::places::PlaceNames;
use crate::error::require;
use crate::joint::Joint;
use crate::regression::Link;
use crate::simd::Vector;
use crate::{Axis, Data, Domain, Model, Owner, Parameter, Result, vectorized};

/// One free value of a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EstimatedValue {
    /// The parameter's [full name](Model::named_parameters). A coefficient has that of the parameter which it
    /// models, such as `y.rate`, `transmat` or `startprob`.
    pub parameter: String,
    /// Its cluster, in a mixture.
    pub cluster: Option<usize>,
    /// Its state, or the origin of its move; none if all states share it. Under `emission_of` it is the emission.
    pub state: Option<usize>,
    /// The target of its move.
    pub to: Option<usize>,
    /// Its term of a regression.
    pub term: Option<String>,
    /// The number of its level, if it is a random effect.
    pub level: Option<usize>,
    /// Its column, symbol or component, where the parameter has several.
    pub place: Option<String>,
    /// The value. A coefficient is on the scale of its link, and an intercept is at covariates of zero.
    pub estimate: f64,
    /// Its standard error, if it has one.
    pub uncertainty: Uncertainty,
    /// The lower end of its confidence interval; NaN if it has no standard error.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
}

/// Every free value of a model. A distribution's largest probability is left out, since the others settle it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimates {
    /// One row for each of the [free parameters](Model::free_parameters).
    pub table: Vec<EstimatedValue>,
    /// Rows × rows of the table. It is NaN for values that have no standard error.
    pub covariance: Vec<f64>,
    /// The prediction of each random effect that the data speak of, with its error and its interval.
    pub random_effects: Vec<EstimatedValue>,
}

impl Model {
    /// The free values with their [standard errors](Self::standard_errors) and covariance, for the data that the model
    /// was fitted to. The Wald intervals, at confidence `level`, are taken on the log scale for positive values and on
    /// the logit scale for probabilities, so that they stay in range.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, Model, emission::Poisson};
    ///
    /// let model = Model::from_emissions(vec![Emission::new(Poisson, 1, 1)?.with("rate", &[4.0])?])?;
    /// let estimates = model.estimates(&Data::column(&[3_u8, 5].repeat(50))?, 0.95)?;
    /// assert!((estimates.covariance[0] - 0.04).abs() < 1e-6 && estimates.table[0].lower > 3.6);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn estimates(&self, data: &Data, level: f64) -> Result<Estimates> {
        self.estimates_by(data, level, ErrorMethod::default())
    }

    /// The [`estimates`](Self::estimates) by either method.
    pub fn estimates_by(&self, data: &Data, level: f64, method: ErrorMethod) -> Result<Estimates> {
        estimates(self, data, level, method)
    }

    /// For a mean of a Gaussian regression, the slopes whose regressors have an origin other than zero. Each comes as
    /// its place among the model's values, counted from the first mean, with its value and that origin.
    fn slopes_about_origin(&self, owner: Owner, means: &Parameter, index: usize) -> Vec<(usize, f64, f64)> {
        let found = owner.emission().zip(PlaceNames::of(self, owner).slopes_of(means));
        let Some((emission, (position, slopes))) = found else { return Vec::new() };
        let list = self.emissions[emission].parameters().list();
        let between = list[..position].iter().skip_while(|other| other.name() != means.name());
        let first: usize = between.map(|other| other.values().len()).sum();
        let origins = list.iter().filter(|other| other.name() == "origin").flat_map(Parameter::values);
        let moved = (index * slopes.row_len()..).zip(origins).filter(|(_, origin)| **origin != 0.0);
        moved.map(|(at, &origin)| (first + at, slopes.values()[at], origin)).collect()
    }
}

/// The estimates of all members. Those after the first are clusters.
pub(in crate::analysis) fn estimates(
    model: &impl Joint,
    data: &Data,
    level: f64,
    method: ErrorMethod,
) -> Result<Estimates> {
    let (reach, curvature) = (normal_reach(level)?, Curvature::of(model, data, method)?);
    let (mut table, mut all_loads, mut random_effects) = (Vec::new(), Vec::new(), Vec::new());
    let mut first = curvature.directions.first_of_parameters;
    let named = model.members().iter().enumerate().flat_map(|(number, member)| {
        member.named_parameters().map(move |named| (number.checked_sub(1), member, named))
    });
    for (cluster, member, (name, owner, parameter)) in named {
        let (names, own) = (PlaceNames::of(member, owner), first..first + parameter.values().len());
        let name = [&name[..name.len() - parameter.name().len()], names.modelled(parameter)].concat();
        let row = |index: usize, estimate: f64, uncertainty: Uncertainty| {
            let places: Vec<_> =
                parameter.places(index).filter_map(|(axis, at)| names.place(axis, at)).collect();
            let [lower, upper] = [-reach, reach]
                .map(|reach| shifted(estimate, scale_of(parameter, index), reach * uncertainty.value()));
            EstimatedValue {
                parameter: name.clone(),
                cluster,
                state: parameter.state_of(index).filter(|_| !parameter.is_tied()),
                to: parameter.places(index).find_map(|(axis, at)| match axis {
                    Axis::Target(_) => Some(at),
                    Axis::Move(moves) => Some(moves.ends(at).1),
                    _ => None,
                }),
                term: names.term_of(parameter, index),
                level: parameter.random_term().map(|term| index % term.levels),
                place: (!places.is_empty()).then(|| places.join(", ")),
                estimate,
                uncertainty,
                lower,
                upper,
            }
        };
        for &place in curvature.directions.free.iter().filter(|place| own.contains(place)) {
            let (index, mut uncertainty) = (place - first, curvature.directions.uncertainties[place]);
            let (mut estimate, mut loads) = (parameter.values()[index], curvature.loads(place));
            for (slope, value, origin) in member.slopes_about_origin(owner, parameter, index) {
                estimate -= value * origin;
                loads -= curvature.loads(first + slope) * origin;
                uncertainty = match standard_error(loads.iter().copied(), &curvature.curvatures) {
                    error if error > 0.0 => Uncertainty::Error(error),
                    _ => Uncertainty::Undetermined,
                };
            }
            table.push(row(index, estimate, uncertainty));
            all_loads.push(loads);
        }
        if parameter.random_term().is_some() {
            let all =
                parameter.values().iter().zip(&curvature.directions.uncertainties[own.clone()]).enumerate();
            let predicted = all.filter(|(_, (_, uncertainty))| **uncertainty != Uncertainty::Fixed);
            random_effects
                .extend(predicted.map(|(index, (&effect, &uncertainty))| row(index, effect, uncertainty)));
        }
        first = own.end;
    }
    Ok(Estimates { table, covariance: curvature.covariance(&all_loads), random_effects })
}

/// How many standard errors an interval at this confidence level reaches to each side.
pub(in crate::analysis) fn normal_reach(level: f64) -> Result<f64> {
    require!(level > 0.0 && level < 1.0, "level must be between 0 and 1, not {level}");
    Ok(vectorized!(s => Vector::splat(s, (1.0 - level) / 2.0).normal_reach().largest()))
}

/// The scale on which a value cannot leave its range.
fn scale_of(parameter: &Parameter, index: usize) -> Link {
    let side = parameter.row_len();
    match parameter.domain() {
        Domain::Covariance if index / side % side != index % side => Link::Identity,
        Domain::Real | Domain::Angle => Link::Identity,
        Domain::Positive | Domain::NonNegative | Domain::Covariance => Link::Log,
        Domain::Probability | Domain::Simplex => Link::Logit,
    }
}

/// A value moved by `change` to first order, along a scale.
pub(in crate::analysis) fn shifted(value: f64, scale: Link, change: f64) -> f64 {
    match scale {
        _ if change == 0.0 => value,
        Link::Log => value * (change / value).exp(),
        Link::Logit => value / (value + (1.0 - value) * (-change / (value * (1.0 - value))).exp()),
        _ => value + change,
    }
}
