//! The layout of the file, and its translation to and from a model.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::array::Line;
use super::parameter::ParameterEntry;
use super::schema::Schema;
use super::transitions::{Rule, TransitionsEntry};
use super::{FORMAT, ModelFile, VERSION};
use crate::error::require;
use crate::regression::{Predictor, RandomTerm};
use crate::{Domain, Emission, End, Error, Family, Model, Parameter, Result, Start, TransitionKind};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Document<R> {
    format: String,
    version: u64,
    states: usize,
    start: StartEntry,
    transitions: TransitionsEntry<R>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    end: Option<EndEntry>,
    emissions: Vec<EmissionEntry>,
    #[serde(default, skip_serializing_if = "Schema::is_empty")]
    schema: Schema,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    notes: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) enum StartEntry {
    Probabilities(ParameterEntry),
    Weights(ParameterEntry),
    Stationary,
    Logit {
        covariates: Vec<String>,
        coefficients: ParameterEntry,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        random: Vec<RandomTerm>,
        /// Those of the random terms.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        parameters: BTreeMap<String, ParameterEntry>,
    },
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
enum EndEntry {
    Probabilities(Box<ParameterEntry>),
    Weights(Line<Vec<f64>>),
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    emission_of: Option<Line<Vec<usize>>>,
    parameters: BTreeMap<String, ParameterEntry>,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "columns must be a list of names or a number")]
enum ColumnsEntry {
    Named(Vec<String>),
    Unnamed(usize),
}

fn no_options() -> Value {
    Value::Object(Map::new())
}

fn are_no_options(options: &Value) -> bool {
    *options == no_options()
}

impl Document<Rule> {
    pub fn of(model: &Model, schema: &Schema, notes: &Map<String, Value>) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            states: model.states(),
            start: StartEntry::of(&model.start),
            transitions: TransitionsEntry::of(&model.transitions),
            end: EndEntry::of(&model.end),
            emissions: model.emissions.iter().map(EmissionEntry::of).collect(),
            schema: schema.clone(),
            notes: notes.clone(),
        }
    }
}

impl Document<Box<RawValue>> {
    pub fn build(
        self,
        mut family: impl FnMut(&str, Value) -> Result<Arc<dyn Family>>,
        kind: impl FnOnce(&str, Value) -> Result<Arc<dyn TransitionKind>>,
    ) -> Result<ModelFile> {
        let transitions = self.transitions.build(self.states, kind)?;
        let emissions = self.emissions.into_iter().enumerate().map(|(index, entry)| {
            let built =
                family(&entry.family, entry.options.clone()).and_then(|f| entry.build(f, self.states));
            built.map_err(|error| Error::Input(format!("in emission {index}, {error}")))
        });
        let model =
            Model::new(self.start.build(self.states)?, transitions, emissions.collect::<Result<_>>()?)?;
        let model = model.with_end(self.end.map_or(Ok(End::Open), EndEntry::build)?)?;
        Ok(ModelFile { model, schema: self.schema, notes: self.notes })
    }
}

impl StartEntry {
    pub fn of(start: &Start) -> Self {
        match start {
            Start::Free(free) if free.domain() == Domain::Probability => {
                Self::Weights(ParameterEntry::of(free))
            }
            Start::Free(free) => Self::Probabilities(ParameterEntry::of(free)),
            Start::Stationary => Self::Stationary,
            Start::Regression(regression) => Self::Logit {
                covariates: regression.predictor().covariates.clone(),
                coefficients: ParameterEntry::of(&regression.parameters.list()[0]),
                random: regression.predictor().random.clone(),
                parameters: start.parameters()[1..]
                    .iter()
                    .map(|one| (one.name().into(), ParameterEntry::of(one)))
                    .collect(),
            },
        }
    }

    pub fn build(self, states: usize) -> Result<Start> {
        let (mut start, entry) = match self {
            Self::Probabilities(entry) => (Start::given(entry.values())?, entry),
            Self::Weights(entry) => (Start::unnormalized(entry.values())?, entry),
            Self::Stationary => return Ok(Start::Stationary),
            Self::Logit { covariates, coefficients, random, mut parameters } => {
                let mut start = Start::regression(states, Predictor { random, ..Predictor::of(covariates) })?;
                for parameter in &mut start.parameters_mut()[1..] {
                    let missing = || Error::Input(format!("the parameter {} is missing", parameter.name()));
                    parameters.remove(parameter.name()).ok_or_else(missing)?.fill(parameter, 0)?;
                }
                require!(parameters.is_empty(), "the start has parameters that none of its random terms has");
                (start, coefficients)
            }
        };
        start.parameter_mut().map_or(Ok(()), |parameter| entry.fill(parameter, 0)).map(|()| start)
    }
}

impl EndEntry {
    fn of(end: &End) -> Option<Self> {
        match end {
            End::Open => None,
            End::Weights(weights) => Some(Self::Weights(Line(weights.clone()))),
            End::Free(endprob) => Some(Self::Probabilities(Box::new(ParameterEntry::of(endprob)))),
        }
    }

    fn build(self) -> Result<End> {
        let entry = match self {
            Self::Weights(Line(weights)) => return Ok(End::Weights(weights)),
            Self::Probabilities(entry) => entry,
        };
        let mut end = End::free(entry.values().len())?;
        end.parameter_mut().map_or(Ok(()), |endprob| entry.fill(endprob, 0)).map(|()| end)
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
            emission_of: emission.emission_of().map(|emission_of| Line(emission_of.to_vec())),
            parameters: parameters.map(|one| (one.name().into(), ParameterEntry::of(one))).collect(),
        }
    }

    fn build(self, family: Arc<dyn Family>, states: usize) -> Result<Emission> {
        let greatest = self.emission_of.as_ref().and_then(|Line(emission_of)| emission_of.iter().max());
        let states = greatest.map_or(states, |greatest| greatest.saturating_add(1));
        let mut emission = match self.columns {
            ColumnsEntry::Named(names) => Emission::of(family, states, names.len())?.named(names)?,
            ColumnsEntry::Unnamed(width) => Emission::of(family, states, width)?,
        };
        if let Some(Line(emission_of)) = &self.emission_of {
            emission = emission.tied(emission_of)?;
        }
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
