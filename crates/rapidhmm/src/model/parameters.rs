//! A model's parameters by name: reading, setting, holding and sharing them.

use std::iter::repeat;

use crate::regression::INTERCEPT;
use crate::{Error, Model, Parameter, Result};

/// The part of a model that a parameter belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Owner {
    /// The start.
    Start,
    /// The transitions.
    Transitions,
    /// The end.
    End,
    /// The emission with this index.
    Emission(usize),
}

impl Owner {
    /// The index of the emission, if it is one.
    pub fn emission(self) -> Option<usize> {
        if let Self::Emission(index) = self { Some(index) } else { None }
    }
}

impl Model {
    /// Every parameter: the start's, the transitions', the end's, and then each emission's.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.owned_parameters().map(|(_, parameter)| parameter)
    }

    /// Every parameter with its full name and its owner. An emission's parameter is named after its columns, as in
    /// `step.mean`, or `x,y.mean` for a group. Columns that have no names go by their positions.
    pub fn named_parameters(&self) -> impl Iterator<Item = (String, Owner, &Parameter)> {
        let mut end = 0;
        let prefix = |emission: &crate::Emission| {
            end += emission.width();
            match emission.columns() {
                [] => Vec::from_iter((end - emission.width()..end).map(|place| place.to_string())).join(","),
                names => names.join(","),
            }
        };
        let prefixes: Vec<_> = self.emissions.iter().map(prefix).collect();
        self.owned_parameters().map(move |(owner, parameter)| match owner {
            Owner::Emission(index) => (format!("{}.{}", prefixes[index], parameter.name()), owner, parameter),
            _ => (parameter.name().into(), owner, parameter),
        })
    }

    /// The parameter with this [full name](Self::named_parameters). The plain name will do, such as `mean`, if only
    /// one parameter has it. The name of a parameter that has a regression stands for its intercept.
    pub fn parameter(&self, name: &str) -> Result<&Parameter> {
        self.find(name).map(|(_, _, parameter)| parameter)
    }

    /// Changes one parameter or its settings. If `change` fails, or leaves values that are not in their domain, the
    /// model stays as it was.
    ///
    /// ```
    /// use rapidhmm::{Emission, Model, emission::Gaussian};
    ///
    /// let mut model = Model::from_emissions(vec![Emission::new(Gaussian::default(), 2, 1)?.named(["y"])?])?;
    /// model.hold_values("y.mean", &[None, Some(0.0)])?;
    /// model.share("y.covariance")?;
    /// assert_eq!(model.free_parameters(), 1 + 2 + 1 + 1);
    /// assert!(model.update("y.covariance", |variance| Ok(variance.values_mut().fill(-1.0))).is_err());
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn update(&mut self, name: &str, change: impl FnOnce(&mut Parameter) -> Result<()>) -> Result<()> {
        let (place, _, old) = self.find(name)?;
        let mut new = old.clone();
        change(&mut new).and_then(|()| check_change(old, &new)).map_err(|error| match error {
            Error::Parameter { problem, .. } => Error::parameter(name, problem),
            other => other,
        })?;
        self.parameters_mut()
            .nth(place)
            .into_iter()
            .for_each(|parameter| std::mem::swap(parameter, &mut new));
        Ok(())
    }

    /// [Updates](Self::update) every parameter, in the order of [`parameters`](Self::parameters), or none.
    pub fn update_all(&mut self, mut change: impl FnMut(&mut Parameter) -> Result<()>) -> Result<()> {
        let mut changed = self.clone();
        for (new, old) in changed.parameters_mut().zip(self.parameters()) {
            change(new).and_then(|()| check_change(old, new))?;
        }
        *self = changed;
        Ok(())
    }

    /// Gives one parameter its values. See [`Parameter::set`]. Under the name of a parameter that has a regression, they
    /// are its own values where all covariates are zero, and the intercepts are set to match.
    pub fn set(&mut self, name: &str, values: &[f64]) -> Result<()> {
        self.update(name, |parameter| parameter.set_as(name, values))
    }

    /// Makes a fit leave one parameter as it is. If it is not given, it is guessed and then held.
    pub fn hold(&mut self, name: &str) -> Result<()> {
        self.update(name, |parameter| {
            parameter.fixed = true;
            Ok(())
        })
    }

    /// Holds single values of one parameter. See [`Parameter::hold_values`], and [`set`](Self::set) for a regression.
    pub fn hold_values(&mut self, name: &str, values: &[Option<f64>]) -> Result<()> {
        self.update(name, |parameter| parameter.hold_values(&parameter.values_meant(name, values)?))
    }

    /// Makes all states share one parameter. See [`Parameter::share`].
    pub fn share(&mut self, name: &str) -> Result<()> {
        self.update(name, Parameter::share)
    }

    /// The number of values that a fit is free to choose. Held values count for nothing, and shared ones count once.
    /// Neither do zeros that were given, moves that do not exist, or symbols that the training data never showed.
    ///
    /// ```
    /// use rapidhmm::{Emission, Model, emission::Categorical};
    ///
    /// let dice = Model::from_emissions(vec![Emission::new(Categorical { symbols: 6 }, 2, 1)?])?;
    /// assert_eq!(dice.free_parameters(), 1 + 2 + 2 * 5);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn free_parameters(&self) -> usize {
        self.parameters().map(Parameter::free_count).sum()
    }

    /// A parameter's place among all of them, with its owner.
    pub(crate) fn find(&self, name: &str) -> Result<(usize, Owner, &Parameter)> {
        let all = || self.owned_parameters().enumerate().map(|(place, (owner, one))| (place, owner, one));
        let mut plain = all().filter(|(_, _, parameter)| parameter.name() == name);
        if let (Some(only), None) = (plain.next(), plain.next()) {
            return Ok(only);
        }
        let names: Vec<_> = self.named_parameters().map(|(name, _, _)| name).collect();
        let intercept =
            || (!name.ends_with(INTERCEPT)).then(|| self.find(&format!("{name}_{INTERCEPT}")).ok())?;
        all().find(|&(place, _, _)| names[place] == name).or_else(intercept).ok_or_else(|| {
            Error::parameter(
                name,
                format!("is not one of the model's parameters, which are {}", names.join(", ")),
            )
        })
    }

    pub(crate) fn owned_parameters(&self) -> impl Iterator<Item = (Owner, &Parameter)> {
        let emissions = self.emissions.iter().enumerate();
        repeat(Owner::Start)
            .zip(self.start.parameters())
            .chain(repeat(Owner::Transitions).zip(self.transitions.parameters().list()))
            .chain(repeat(Owner::End).zip(self.end.parameter()))
            .chain(
                emissions
                    .flat_map(|(index, one)| repeat(Owner::Emission(index)).zip(one.parameters().list())),
            )
    }

    /// Every parameter, in the order of [`parameters`](Self::parameters), for changing.
    pub(crate) fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let parts = &mut self.parts;
        let emissions = parts.emissions.iter_mut().flat_map(|emission| emission.parameters_mut().list_mut());
        let transitions = parts.transitions.parameters_mut().list_mut();
        parts
            .start
            .parameters_mut()
            .iter_mut()
            .chain(transitions)
            .chain(parts.end.parameter_mut())
            .chain(emissions)
    }
}

fn check_change(old: &Parameter, new: &Parameter) -> Result<()> {
    if !new.has_form_of(old) {
        return Err(Error::parameter(
            old.name(),
            "cannot be replaced by a parameter of another name, domain or shape",
        ));
    }
    new.check_constraints()
}
