//! Names for the places along a parameter's axes: columns, symbols, regressors and so on.

use crate::{Axis, Emission, Model, Owner, Parameter};

/// What the columns, regressors and symbols of one part of a model are called.
#[derive(Clone, Copy)]
pub(super) struct PlaceNames<'a> {
    emission: Option<&'a Emission>,
    covariates: &'a [String],
    /// How many observed columns come before the emission's.
    first: usize,
}

impl<'a> PlaceNames<'a> {
    pub fn of(model: &'a Model, owner: Owner) -> Self {
        let emission = owner.emission().map(|index| &model.emissions[index]);
        Self {
            emission,
            covariates: emission
                .map_or(model.transitions.covariates(), |emission| emission.family().covariates()),
            first: model.emissions[..owner.emission().unwrap_or(0)].iter().map(Emission::width).sum(),
        }
    }

    pub fn column(&self, column: usize) -> String {
        let name = self.emission.and_then(|emission| emission.columns().get(column));
        name.cloned().unwrap_or_else(|| format!("column {}", self.first + column))
    }

    /// The slopes of a Gaussian regression and their place in the emission's list, if this parameter is its `mean`.
    pub fn slopes_of(&self, parameter: &Parameter) -> Option<(usize, &'a Parameter)> {
        let list = self.emission.filter(|_| parameter.name() == "mean")?.parameters().list();
        list.iter().enumerate().find(|(_, other)| is_slopes(other))
    }

    /// The parameter that this one's values are coefficients of, or else its own name.
    pub fn modelled(&self, parameter: &Parameter) -> &'static str {
        match parameter.regression() {
            Some(regression) => regression.parameter,
            None if is_slopes(parameter) => "mean",
            None if matches!(parameter.axes(), [Axis::Move(_), Axis::Term(_)]) => "transmat",
            None => parameter.name(),
        }
    }

    /// The term of a regression that one value is the coefficient of.
    pub fn term_of(&self, parameter: &Parameter, index: usize) -> Option<String> {
        let named = parameter.term(index).or(self.slopes_of(parameter).map(|_| "intercept"));
        named.map(String::from).or_else(|| parameter.places(index).find_map(|(axis, at)| self.term(axis, at)))
    }

    /// The name of a regressor or a term. There is none along other axes.
    pub fn term(&self, axis: &Axis, place: usize) -> Option<String> {
        let regressor = match axis {
            Axis::Term(_) if place == 0 => return Some("intercept".into()),
            Axis::Term(_) => place - 1,
            Axis::Regressor(_) => place,
            _ => return None,
        };
        let (width, lagged) =
            (self.emission.map_or(1, Emission::width), regressor.wrapping_sub(self.covariates.len()));
        let lag = || format!("{} lag {}", self.column(lagged % width), lagged / width + 1);
        Some(self.covariates.get(regressor).cloned().unwrap_or_else(lag))
    }

    /// The name of a column, a symbol, a component or a numbered place. There is none for a lone column.
    pub fn place(&self, axis: &Axis, place: usize) -> Option<String> {
        let symbol = || self.emission.and_then(|emission| emission.symbols().get(place)).cloned();
        match axis {
            Axis::Column(2..) => Some(self.column(place)),
            Axis::Symbol(_) => Some(symbol().unwrap_or_else(|| place.to_string())),
            Axis::Component(_) => Some(format!("component {place}")),
            Axis::Other(_) => Some(place.to_string()),
            _ => None,
        }
    }

    /// The names of a value's places within its state, but for its term. A variance names its column once.
    pub fn places(&self, parameter: &Parameter, index: usize) -> Vec<String> {
        let mut names: Vec<_> =
            parameter.places(index).filter_map(|(axis, at)| self.place(axis, at)).collect();
        if parameter.domain() == crate::Domain::Covariance {
            names.dedup();
        }
        names
    }
}

/// Whether these are the `coefficients` of a Gaussian regression, which are taken about its `origin`.
fn is_slopes(parameter: &Parameter) -> bool {
    parameter.regression().is_none() && matches!(parameter.axes(), [_, .., Axis::Regressor(_)])
}
