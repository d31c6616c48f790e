//! A table of the free values, with standard errors, intervals and their covariance.

use super::{Curvature, Uncertainty};
use crate::analysis::places::PlaceNames;
use crate::error::require;
use crate::simd::Vector;
use crate::{Axis, Data, Domain, Model, Parameter, Result, vectorized};

/// One free value of a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EstimatedValue {
    /// The parameter's [full name](Model::named_parameters).
    pub parameter: String,
    /// Its state, or the origin of its move; none if all states share it. Under `emission_of` it is the emission.
    pub state: Option<usize>,
    /// The target of its move.
    pub to: Option<usize>,
    /// Its term of a regression.
    pub term: Option<String>,
    /// Its column, symbol or component, where the parameter has several.
    pub place: Option<String>,
    /// The value.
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
        require!(level > 0.0 && level < 1.0, "level must be between 0 and 1, not {level}");
        let reach = vectorized!(s => Vector::splat(s, (1.0 - level) / 2.0).normal_reach().largest());
        let curvature = Curvature::of(self, data)?;
        let (mut table, mut first) = (Vec::new(), curvature.directions.first_of_parameters);
        for (name, owner, parameter) in self.named_parameters() {
            let (names, own) = (PlaceNames::of(self, owner), first..first + parameter.values().len());
            for &place in curvature.directions.free.iter().filter(|place| own.contains(place)) {
                let (index, uncertainty) = (place - first, curvature.directions.uncertainties[place]);
                let places: Vec<_> =
                    parameter.places(index).filter_map(|(axis, at)| names.place(axis, at)).collect();
                let [lower, upper] =
                    [-reach, reach].map(|reach| shifted(parameter, index, reach * uncertainty.value()));
                table.push(EstimatedValue {
                    parameter: name.clone(),
                    state: parameter.state_of(index).filter(|_| !parameter.is_tied()),
                    to: parameter.places(index).find_map(|(axis, at)| match axis {
                        Axis::Target(_) => Some(at),
                        Axis::Move(moves) => Some(moves.ends(at).1),
                        _ => None,
                    }),
                    term: parameter.places(index).find_map(|(axis, at)| names.term(axis, at)),
                    place: (!places.is_empty()).then(|| places.join(", ")),
                    estimate: parameter.values()[index],
                    uncertainty,
                    lower,
                    upper,
                });
            }
            first = own.end;
        }
        Ok(Estimates { table, covariance: curvature.covariance() })
    }
}

/// A value moved by `change` to first order, on a scale where it cannot leave its range.
fn shifted(parameter: &Parameter, index: usize, change: f64) -> f64 {
    let (value, side) = (parameter.values()[index], parameter.row_len());
    match parameter.domain() {
        Domain::Covariance if index / side % side != index % side => value + change,
        Domain::Real | Domain::Angle => value + change,
        Domain::Positive | Domain::NonNegative | Domain::Covariance => value * (change / value).exp(),
        Domain::Probability | Domain::Simplex => {
            value / (value + (1.0 - value) * (-change / (value * (1.0 - value))).exp())
        }
    }
}
