//! Transitions as the model file holds them.
//!
//! The `rule` is written in the shortest of three forms: `"name"` for a kind with neither options nor parameters,
//! `{"name": PARAMETER}` for one with a single parameter and no options, and otherwise `{"name": {...}}` with the
//! options and the parameters side by side. There a parameter's name loses its prefix `transition_`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::array::Line;
use super::parameter::ParameterEntry;
use crate::error::require;
use crate::{Error, Moves, Parameter, Result, TransitionKind, Transitions};

/// `R` is a [`Rule`] when it is written, and its text when it is read.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TransitionsEntry<R> {
    /// The targets of each state; absent where all moves are allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    moves: Option<Vec<Line<Vec<usize>>>>,
    rule: R,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Rule {
    Name(&'static str),
    Option(Value),
    Parameter(Box<ParameterEntry>),
    Object(BTreeMap<String, Rule>),
}

fn key(parameter: &Parameter) -> &'static str {
    parameter.name().trim_start_matches("transition_")
}

impl TransitionsEntry<Rule> {
    pub fn of(transitions: &Transitions) -> Self {
        let (moves, kind, parameters) =
            (transitions.direct_moves(), transitions.kind(), transitions.parameters().list());
        let options = kind.options().as_object().cloned().unwrap_or_default();
        let entry = |parameter| Rule::Parameter(Box::new(ParameterEntry::of(parameter)));
        let named = |body| Rule::Object([(kind.name().into(), body)].into());
        let rule = match parameters {
            [] if options.is_empty() => Rule::Name(kind.name()),
            [only] if options.is_empty() => named(entry(only)),
            _ => {
                let options = options.into_iter().map(|(name, value)| (name, Rule::Option(value)));
                named(Rule::Object(
                    options.chain(parameters.iter().map(|one| (key(one).into(), entry(one)))).collect(),
                ))
            }
        };
        let listed = (0..moves.states()).map(|origin| Line(moves.targets(origin).collect()));
        Self { moves: moves.is_listed().then(|| listed.collect()), rule }
    }
}

impl TransitionsEntry<Box<RawValue>> {
    pub fn build(
        self,
        states: usize,
        kind: impl FnOnce(&str, Value) -> Result<Arc<dyn TransitionKind>>,
    ) -> Result<Transitions> {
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
        let (name, fields): (String, BTreeMap<String, &RawValue>) = if self.rule.get().starts_with('"') {
            (parse(&self.rule)?, BTreeMap::new())
        } else {
            let mut named: BTreeMap<String, &RawValue> = parse(&self.rule)?;
            let only = named.pop_first().filter(|_| named.is_empty());
            let (name, body) =
                only.ok_or_else(|| Error::Input("the rule must name exactly one kind".into()))?;
            let fields: BTreeMap<_, _> = parse(body)?;
            (name, if fields.contains_key("values") { [(String::new(), body)].into() } else { fields })
        };
        let (mut fields, options): (BTreeMap<_, _>, BTreeMap<_, _>) =
            fields.into_iter().partition(|(_, value)| value.get().starts_with('{'));
        let options = options
            .into_iter()
            .map(|(name, value)| Ok((name, parse(value)?)))
            .collect::<Result<Map<_, _>>>()?;
        let mut transitions = Transitions::of(kind(&name, options.into())?, moves)?;
        for parameter in transitions.parameters_mut().list_mut() {
            let text = fields.remove(key(parameter)).or_else(|| fields.remove(""));
            let missing = || Error::Input(format!("the parameter {} is missing", parameter.name()));
            parse::<ParameterEntry>(text.ok_or_else(missing)?)?.fill(parameter, 0)?;
        }
        match fields.pop_first() {
            Some((extra, _)) => {
                Err(Error::Input(format!("the {name} transitions have no parameter {extra:?}")))
            }
            None => Ok(transitions),
        }
    }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a RawValue) -> Result<T> {
    serde_json::from_str(text.get())
        .map_err(|error| Error::Input(format!("{error} of the transitions' rule")))
}
