//! The parameters of one part of a model.

use std::ops::Index;

use super::Parameter;
use crate::emission::Resolution;
use crate::{Error, Result};

/// The parameters of one emission, or of the transitions. Indexing by a name that was declared gives that one's values.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    states: usize,
    width: usize,
    list: Vec<Parameter>,
    /// Measured at the start of a fit, and empty outside one.
    pub(crate) resolutions: std::sync::Arc<[Resolution]>,
    centre: std::sync::Arc<[f64]>,
}

impl Parameters {
    pub(crate) fn new(states: usize, width: usize, list: Vec<Parameter>) -> Self {
        Self { states, width, list, resolutions: Default::default(), centre: Default::default() }
    }

    /// The parameters of a part that reads so many covariates.
    pub(crate) fn with_covariates(self, count: usize) -> Self {
        if count == 0 { self } else { Self { centre: vec![0.0; count].into(), ..self } }
    }

    /// A typical value of each covariate in the latest fit, and zeros before any. Subtracting it before summing keeps
    /// the digits of a covariate that is far from zero, such as a timestamp.
    pub fn centre(&self) -> &[f64] {
        &self.centre
    }

    /// Takes a typical value for each covariate from these, for as long as they last.
    pub(crate) fn set_centre(&mut self, typical: &mut impl Iterator<Item = f64>) {
        if !self.centre.is_empty() {
            let centre = std::sync::Arc::make_mut(&mut self.centre).iter_mut();
            centre.zip(typical).for_each(|(centre, typical)| *centre = crate::regression::as_centre(typical));
        }
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.states
    }

    /// The number of observed columns, or of those that the transitions read.
    pub fn width(&self) -> usize {
        self.width
    }

    /// During a fit, the resolution of each observed column. Counts and symbols have none.
    pub fn resolutions(&self) -> &[Resolution] {
        &self.resolutions
    }

    /// All of them, in the order that the family declared.
    pub fn list(&self) -> &[Parameter] {
        &self.list
    }

    /// All of them, for a family's own updates.
    pub fn list_mut(&mut self) -> &mut [Parameter] {
        &mut self.list
    }

    /// The one with this name.
    pub fn get(&self, name: &str) -> Result<&Parameter> {
        Ok(&self.list[self.position(name)?])
    }

    /// The one with this name, for changing.
    pub fn get_mut(&mut self, name: &str) -> Result<&mut Parameter> {
        let position = self.position(name)?;
        Ok(&mut self.list[position])
    }

    fn position(&self, name: &str) -> Result<usize> {
        self.list.iter().position(|parameter| parameter.name() == name).ok_or_else(|| {
            let names: Vec<_> = self.list.iter().map(Parameter::name).collect();
            Error::parameter(
                name,
                format!("is not a parameter of this family, which has {}", names.join(", ")),
            )
        })
    }
}

impl Index<&str> for Parameters {
    type Output = [f64];

    fn index(&self, name: &str) -> &[f64] {
        self.get(name).expect("a family asks only for the parameters that it declared").values()
    }
}
