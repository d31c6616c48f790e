//! A parameter as the model file holds it.

use serde::{Deserialize, Serialize};

use super::array::{Array, Line};
use crate::error::require;
use crate::{Parameter, Prior, Result, Status};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ParameterEntry {
    values: Array,
    #[serde(default, skip_serializing_if = "is_false")]
    fixed: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    shared: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    placeholder: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    held: Option<Line<Vec<usize>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    at_bound: Option<Line<Vec<usize>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uninformed: Option<Line<Vec<usize>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    counted_zeros: Option<Line<Vec<usize>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    floor: Option<Line<Vec<f64>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prior: Option<PriorEntry>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct PriorEntry {
    total: Array,
    weight: Array,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl ParameterEntry {
    pub fn of(parameter: &Parameter) -> Self {
        let array = |values: &[f64]| Array { shape: parameter.shape().to_vec(), values: values.to_vec() };
        let marked =
            |status| Some(Vec::from_iter(parameter.marked(status))).filter(|all| !all.is_empty()).map(Line);
        Self {
            values: array(parameter.values()),
            fixed: parameter.fixed,
            shared: parameter.is_tied(),
            placeholder: !parameter.given,
            held: marked(Status::Held),
            at_bound: marked(Status::AtBound),
            uninformed: marked(Status::Uninformed),
            counted_zeros: marked(Status::CountedZero),
            floor: (!parameter.floor.is_empty()).then(|| Line(parameter.floor.clone())),
            prior: parameter
                .prior()
                .map(|prior| PriorEntry { total: array(&prior.total), weight: array(&prior.weight) }),
        }
    }

    pub fn values(&self) -> &[f64] {
        &self.values.values
    }

    /// Sets a parameter that belongs to `width` observed columns.
    pub fn fill(self, parameter: &mut Parameter, width: usize) -> Result<()> {
        let (name, shape, found) = (parameter.name(), parameter.shape(), &self.values.shape);
        require!(shape == found, "{name} must have shape {shape:?}, but has shape {found:?}");
        if self.shared {
            parameter.share()?;
        }
        parameter.set(&self.values.values)?;
        (parameter.fixed, parameter.given) = (self.fixed, !self.placeholder);
        // The file's list replaces the values that the parameter's form holds by default.
        for index in
            Vec::from_iter(parameter.marked(Status::Held)).into_iter().filter(|_| self.held.is_some())
        {
            parameter.set_status(index, Status::Free);
        }
        let lists = [
            (self.at_bound, Status::AtBound),
            (self.uninformed, Status::Uninformed),
            (self.counted_zeros, Status::CountedZero),
            (self.held, Status::Held),
        ];
        for (list, status) in lists {
            for index in list.into_iter().flat_map(|Line(indices)| indices) {
                let count = parameter.values().len();
                require!(index < count, "{name} has {count} values, so there is no value {index}");
                parameter.set_status(index, status);
            }
        }
        parameter.check_constraints()?;
        if let Some(Line(floor)) = self.floor {
            require!(
                floor.len() == width,
                "the floor of {name} needs {width} values, but has {}",
                floor.len()
            );
            parameter.floor = floor;
        }
        self.prior.map_or(Ok(()), |PriorEntry { total, weight }| {
            parameter.set_prior(Prior { total: total.values, weight: weight.values })
        })
    }
}
