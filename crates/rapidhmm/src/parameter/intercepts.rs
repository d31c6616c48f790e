//! The intercept of a regression also answers to the name of the parameter that the regression stands for.

use super::Parameter;
use crate::Result;
use crate::regression::{INTERCEPT, Link};

impl Parameter {
    /// [`set`](Self::set), for values that were given under `name`. Those given as `rate` to the parameter
    /// `rate_intercept` are rates where all covariates are zero.
    pub fn set_as(&mut self, name: &str, values: &[f64]) -> Result<()> {
        if self.link_under(name).is_none() {
            return self.set(values);
        }
        let meant = self.values_meant(name, &Vec::from_iter(values.iter().copied().map(Some)))?;
        self.set(&Vec::from_iter(meant.into_iter().flatten()))
    }

    /// The link, if this is an intercept and `name` is that of what it stands for.
    fn link_under(&self, name: &str) -> Option<Link> {
        let is_alias = self.name.ends_with(INTERCEPT) && !name.ends_with(INTERCEPT);
        self.regression().filter(|_| is_alias).map(|regression| regression.link)
    }

    /// The parameter's own values that are meant by some given under `name`. Those of a softmax are taken against the
    /// first of their row. A reference has no random effects, so a standard deviation that is given for it means nothing.
    pub fn values_meant(&self, name: &str, values: &[Option<f64>]) -> Result<Vec<Option<f64>>> {
        if self.is_spread() {
            let is_reference = |index: usize| self.is_held(index) && self.values.get(index) == Some(&0.0);
            return Ok(values
                .iter()
                .enumerate()
                .map(|(index, value)| value.filter(|_| !is_reference(index)))
                .collect());
        }
        let Some(link) = self.link_under(name) else { return Ok(values.to_vec()) };
        let refusal =
            |problem: &str| crate::Error::parameter(name, format!("has a regression, so {problem}"));
        let convert = |(index, value): (usize, &Option<f64>)| {
            let Some(value) = *value else { return Ok(None) };
            let reference = match values[index - index % self.row_len()] {
                _ if link != Link::Softmax => 0.0,
                Some(first) => link.of(first),
                None => return Err(refusal("the probability of its first symbol is needed too")),
            };
            match link.of(value) - reference {
                linked if linked.is_finite() => Ok(Some(linked)),
                _ => Err(refusal("it must lie strictly within its range")),
            }
        };
        values.iter().enumerate().map(convert).collect()
    }
}
