//! The layout of version 1, and its translation to and from a model.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::array::{Array, Line};
use super::schema::Schema;
use super::{FORMAT, ModelFile, VERSION};
use crate::error::require;
use crate::transition::Rule;
use crate::{Domain, Emission, Error, Family, Model, Moves, Parameter, Prior, Result, Start, Transitions};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Document {
    format: String,
    version: u64,
    states: usize,
    start: StartEntry,
    transitions: TransitionsEntry,
    emissions: Vec<EmissionEntry>,
    #[serde(default, skip_serializing_if = "Schema::is_empty")]
    schema: Schema,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    notes: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
enum StartEntry {
    Probabilities(ParameterEntry),
    Weights(ParameterEntry),
    Stationary,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct TransitionsEntry {
    /// The targets of each state; absent where all moves are allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    moves: Option<Vec<Line<Vec<usize>>>>,
    rule: RuleEntry,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
enum RuleEntry {
    Probabilities(ParameterEntry),
    Weights(ParameterEntry),
    Logit { covariates: Vec<String>, coefficients: ParameterEntry },
    FromData,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct EmissionEntry {
    family: String,
    #[serde(default = "no_options", skip_serializing_if = "are_no_options")]
    options: Value,
    columns: ColumnsEntry,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    symbols: Vec<String>,
    parameters: BTreeMap<String, ParameterEntry>,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "columns must be a list of names or a number")]
enum ColumnsEntry {
    Named(Vec<String>),
    Unnamed(usize),
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct ParameterEntry {
    values: Array,
    #[serde(default, skip_serializing_if = "is_false")]
    fixed: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    placeholder: bool,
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

fn no_options() -> Value {
    Value::Object(Map::new())
}

fn are_no_options(options: &Value) -> bool {
    *options == no_options()
}

impl Document {
    pub fn of(model: &Model, schema: &Schema, notes: &Map<String, Value>) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            states: model.states(),
            start: StartEntry::of(&model.start),
            transitions: TransitionsEntry::of(&model.transitions),
            emissions: model.emissions.iter().map(EmissionEntry::of).collect(),
            schema: schema.clone(),
            notes: notes.clone(),
        }
    }

    pub fn build(self, mut family: impl FnMut(&str, Value) -> Result<Arc<dyn Family>>) -> Result<ModelFile> {
        let transitions = self.transitions.build(self.states)?;
        let emissions = self.emissions.into_iter().enumerate().map(|(index, entry)| {
            let built =
                family(&entry.family, entry.options.clone()).and_then(|f| entry.build(f, self.states));
            built.map_err(|error| Error::Input(format!("in emission {index}, {error}")))
        });
        let model = Model::new(self.start.build()?, transitions, emissions.collect::<Result<_>>()?)?;
        Ok(ModelFile { model, schema: self.schema, notes: self.notes })
    }
}

impl StartEntry {
    fn of(start: &Start) -> Self {
        match start {
            Start::Free(free) if free.domain() == Domain::Probability => {
                Self::Weights(ParameterEntry::of(free))
            }
            Start::Free(free) => Self::Probabilities(ParameterEntry::of(free)),
            Start::Stationary => Self::Stationary,
        }
    }

    fn build(self) -> Result<Start> {
        let (mut start, entry) = match self {
            Self::Probabilities(entry) => (Start::given(&entry.values.values)?, entry),
            Self::Weights(entry) => (Start::unnormalized(&entry.values.values)?, entry),
            Self::Stationary => return Ok(Start::Stationary),
        };
        if let Start::Free(startprob) = &mut start {
            entry.fill(startprob, 0)?;
        }
        Ok(start)
    }
}

impl TransitionsEntry {
    fn of(transitions: &Transitions) -> Self {
        let moves = transitions.moves();
        let listed = (0..moves.states()).map(|origin| Line(moves.targets(origin).collect()));
        let rule = match (transitions.rule(), transitions.parameter().map(ParameterEntry::of)) {
            (Rule::Constant(given), Some(entry)) if given.domain() == Domain::Probability => {
                RuleEntry::Weights(entry)
            }
            (Rule::Logit(logit), Some(coefficients)) => {
                RuleEntry::Logit { covariates: logit.covariates().to_vec(), coefficients }
            }
            (_, Some(entry)) => RuleEntry::Probabilities(entry),
            (_, None) => RuleEntry::FromData,
        };
        Self { moves: moves.is_listed().then(|| listed.collect()), rule }
    }

    fn build(self, states: usize) -> Result<Transitions> {
        let moves = match self.moves {
            None => Moves::all(states)?,
            Some(rows) => {
                require!(rows.len() == states, "moves are listed for {} of {states} states", rows.len());
                let (mut starts, mut targets) = (vec![0], Vec::new());
                for Line(row) in rows {
                    targets.extend(row);
                    starts.push(targets.len());
                }
                Moves::listed(starts, targets)?
            }
        };
        let (mut transitions, entry) = match self.rule {
            RuleEntry::Probabilities(entry) => (Transitions::sparse(moves, &entry.values.values)?, entry),
            RuleEntry::Weights(entry) => (Transitions::unnormalized(moves, &entry.values.values)?, entry),
            RuleEntry::Logit { covariates, coefficients } => {
                (Transitions::logit(moves, covariates)?, coefficients)
            }
            RuleEntry::FromData => return Ok(Transitions::from_data(moves)),
        };
        if let Some(parameter) = transitions.parameter_mut() {
            entry.fill(parameter, 0)?;
        }
        Ok(transitions)
    }
}

impl EmissionEntry {
    fn of(emission: &Emission) -> Self {
        let parameters = emission.parameters().list().iter();
        Self {
            family: emission.family().name().into(),
            options: emission.family().options(),
            columns: match emission.columns() {
                [] => ColumnsEntry::Unnamed(emission.width()),
                names => ColumnsEntry::Named(names.to_vec()),
            },
            symbols: emission.symbols().to_vec(),
            parameters: parameters.map(|one| (one.name().into(), ParameterEntry::of(one))).collect(),
        }
    }

    fn build(self, family: Arc<dyn Family>, states: usize) -> Result<Emission> {
        let mut emission = match self.columns {
            ColumnsEntry::Named(names) => Emission::of(family, states, names.len())?.named(names)?,
            ColumnsEntry::Unnamed(width) => Emission::of(family, states, width)?,
        };
        if !self.symbols.is_empty() {
            emission = emission.with_symbols(self.symbols)?;
        }
        for name in emission.parameters().list().iter().map(Parameter::name) {
            require!(self.parameters.contains_key(name), "the parameter {name} is missing");
        }
        let width = emission.width();
        for (name, entry) in self.parameters {
            entry.fill(emission.parameters_mut().get_mut(&name)?, width)?;
        }
        Ok(emission)
    }
}

impl ParameterEntry {
    fn of(parameter: &Parameter) -> Self {
        let array = |values: &[f64]| Array { shape: parameter.shape().to_vec(), values: values.to_vec() };
        Self {
            values: array(parameter.values()),
            fixed: parameter.fixed,
            placeholder: !parameter.given,
            floor: (!parameter.floor.is_empty()).then(|| Line(parameter.floor.clone())),
            prior: parameter
                .prior()
                .map(|prior| PriorEntry { total: array(&prior.total), weight: array(&prior.weight) }),
        }
    }

    /// Sets a parameter that belongs to `width` observed columns.
    fn fill(self, parameter: &mut Parameter, width: usize) -> Result<()> {
        let (name, shape, found) = (parameter.name(), parameter.shape(), &self.values.shape);
        require!(shape == found, "{name} must have shape {shape:?}, but has shape {found:?}");
        parameter.set(&self.values.values)?;
        (parameter.fixed, parameter.given) = (self.fixed, !self.placeholder);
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
