//! A model file as the template of a fit. Any part of it may be left out, and then comes from the flags and the data.
//!
//! This module reads only the template's structure: its moves, families, columns and formulas. The plan builds a blank
//! model of that structure, and `values` then lays the template's parameters over it.

mod emissions;
mod values;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rapidhmm::regression::Predictor;
use rapidhmm::{End, Model, ModelFile, Moves, Transitions, transition};
use rapidhmm_table::{Covariates, Request, Rest, Schema};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use self::emissions::EmissionOutline;
use super::options::ModelOptions;
use super::regressions::Target;
use crate::commands::future::has_worded_levels;
use crate::commands::inputs::model_text;
use crate::dataset::Expectations;
use crate::terminal::count;

/// The keys of a model file, all of them optional. The default says nothing.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a JSON object with the keys of a model file")]
pub struct Template {
    format: Option<String>,
    version: Option<u64>,
    pub states: Option<usize>,
    start: Option<Value>,
    transitions: TransitionsOutline,
    end: Option<Value>,
    pub emissions: Vec<EmissionOutline>,
    pub schema: Schema,
    /// They tell of another fit.
    #[serde(rename = "notes")]
    _notes: IgnoredAny,
    /// The formulas that were written in place of covariates.
    #[serde(skip)]
    pub formulas: Vec<(Target, Covariates)>,
    /// What messages call the file.
    #[serde(skip)]
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TransitionsOutline {
    moves: Option<Vec<Vec<usize>>>,
    rule: Option<Value>,
}

impl Template {
    /// The template that the flags name, or else one that says nothing.
    pub fn open(options: &ModelOptions) -> Result<Self> {
        let Some(path) = &options.template else { return Ok(Self::default()) };
        let name = format!("the template {}", path.display());
        let template = Self::read(path).and_then(|own| own.check_flags(options).map(|()| own));
        Ok(Self { name: name.clone(), ..template.context(name)? })
    }

    fn read(path: &Path) -> Result<Self> {
        let text = model_text(path)?;
        let complete = ModelFile::any_from_json(&text);
        ensure!(
            !complete.as_ref().is_ok_and(|file| file.model.mixture().is_some()),
            "it is a mixture; give the model of one cluster as the template, and their number in --clusters"
        );
        // The library brings a complete file of an earlier version up to date.
        let text = complete.and_then(|file| file.to_json()).unwrap_or(text);
        let text = text.trim_start_matches('\u{feff}');
        ensure!(text.trim_start().starts_with('{'), "this is not a model file, which is a JSON object");
        let mut template: Self = serde_json::from_str(text)?;
        let Self { states, start, transitions, emissions, formulas, .. } = &mut template;
        let tied = emissions.iter().find_map(|emission| emission.emission_of.as_ref().map(Vec::len));
        *states = states.or(transitions.moves.as_ref().map(Vec::len)).or(tied);
        for (target, part) in [(Target::Start, start), (Target::Transitions, &mut transitions.rule)] {
            formulas.extend(part.as_mut().and_then(take_formula).map(|formula| (target, formula)));
        }
        for (index, emission) in emissions.iter_mut().enumerate() {
            let aim = |(parameter, formula)| (Target::Emission(index, parameter), formula);
            formulas.extend(emission.take_formulas().into_iter().map(aim));
        }
        Ok(template)
    }

    /// Each part of the model is described by the template or by flags, and never by both.
    fn check_flags(&self, options: &ModelOptions) -> Result<()> {
        let parts = [
            ("start", self.start.is_some(), options.start_flag()),
            ("rule", self.transitions.rule.is_some(), options.transition_flag()),
            ("end", self.end.is_some(), options.end.as_ref().map(|_| "--end")),
            ("emissions", !self.emissions.is_empty(), options.emission_flag()),
        ];
        for (key, is_given, flag) in parts {
            if let (true, Some(flag)) = (is_given, flag) {
                bail!("it gives \"{key}\", which {flag} describes too; leave out the key or the flag");
            }
        }
        Ok(())
    }

    /// Adds the columns that the template reads, and what it remembers of its table.
    pub fn extend_request(&self, request: &mut Request) -> Result<()> {
        let renames = request.rest == Rest::Unused;
        let observed = self.emissions.iter().flat_map(EmissionOutline::names).filter(|_| !renames).cloned();
        for name in observed.chain(self.sources()?).map(Some) {
            if !request.columns.contains(&name) {
                request.columns.push(name);
            }
        }
        if !self.emissions.is_empty() && self.emissions.iter().all(|emission| !emission.names().is_empty()) {
            request.rest = Rest::Unused;
        }
        request.remembered = self.schema.clone();
        Ok(())
    }

    /// The columns behind those covariates that the template lists by name.
    pub fn sources(&self) -> Result<Vec<String>> {
        let gather = || {
            let mut covariates =
                Vec::from_iter(self.start_predictor()?.into_iter().flat_map(|own| own.covariates));
            if let Some((name, options)) =
                self.rule(None)?.filter(|_| !self.has_formula(&Target::Transitions))
            {
                covariates.extend_from_slice(transition::kind(name, options)?.covariates());
            }
            for emission in &self.emissions {
                covariates.extend(emission.covariates()?);
            }
            anyhow::Ok(self.schema.design.sources(covariates.iter().map(String::as_str)))
        };
        gather().context(self.name.clone())
    }

    /// Adds what the template says that its columns hold, given its [`sources`](Self::sources).
    pub fn extend_expectations<'a>(
        &'a self,
        options: &'a ModelOptions,
        sources: &'a [String],
        expected: &mut Expectations<'a>,
    ) {
        let mut renamed = options.columns.iter();
        for emission in &self.emissions {
            let names = match options.columns.is_empty() {
                true => Vec::from_iter(emission.names()),
                false => renamed.by_ref().take(emission.width().unwrap_or(usize::MAX)).collect(),
            };
            if let Some(has_texts) = emission.has_texts() {
                let list = if has_texts { &mut expected.symbols } else { &mut expected.numbers };
                list.extend(names.into_iter().map(String::as_str));
            }
        }
        for name in sources {
            if has_worded_levels(&self.schema, name) {
                expected.symbols.push(name);
            } else if !expected.symbols.contains(&name.as_str()) {
                expected.numbers.push(name);
            }
        }
    }

    fn has_formula(&self, target: &Target) -> bool {
        self.formulas.iter().any(|(own, _)| own == target)
    }

    /// The covariates of the first state, if the template lists them by name.
    pub fn start_predictor(&self) -> Result<Option<Predictor>> {
        let names = self.start.as_ref().and_then(|start| start.pointer("/logit/covariates"));
        Ok(names.map(Vec::<String>::deserialize).transpose()?.map(Predictor::of))
    }

    /// The moves that exist. With rates or durations, whether the flags or the template give those, every state may stay.
    pub fn moves(&self, states: usize, flags_let_stay: bool) -> Result<Moves> {
        let Some(mut rows) = self.transitions.moves.clone() else { return Ok(Moves::all(states)?) };
        if flags_let_stay || matches!(self.rule(None)?, Some(("rates" | "semi-markov", _))) {
            for (state, row) in rows.iter_mut().enumerate().filter(|(state, row)| !row.contains(state)) {
                row.insert(row.partition_point(|&target| target < state), state);
            }
        }
        ensure!(
            rows.len() == states,
            "{} lists moves for {}, not {states}",
            self.name,
            count(rows.len(), "state")
        );
        let ends = rows.iter().scan(0, |end, row| Some(*end + row.len()).inspect(|next| *end = *next));
        Moves::listed([0].into_iter().chain(ends).collect(), rows.concat()).context(self.name.clone())
    }

    /// Blank transitions on these moves, if the template names their kind. `predictor` is what its formula stands for.
    pub fn transitions(&self, moves: &Moves, predictor: Option<&Predictor>) -> Result<Option<Transitions>> {
        let build = |(name, options)| Transitions::of(transition::kind(name, options)?, moves.clone());
        self.rule(predictor)?.map(build).transpose().context(self.name.clone())
    }

    /// The name and the options of the kind of transition.
    fn rule(&self, predictor: Option<&Predictor>) -> Result<Option<(&str, Value)>> {
        let Some(rule) = &self.transitions.rule else { return Ok(None) };
        let (name, body) = kind_and_body(rule).context("the rule must name exactly one kind")?;
        // The body has options and parameters side by side, unless it is itself the kind's only parameter.
        let fields = body.filter(|body| !values::is_parameter(body)).into_iter().flatten();
        let mut options: Map<_, _> = fields
            .filter(|(_, value)| !value.is_object())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        if let Value::Object(terms) = json!(predictor) {
            options.extend(terms);
        }
        Ok(Some((name, options.into())))
    }

    /// A blank model of the template's structure, with the template's end and parameters. With `afresh`, it keeps only
    /// those values that a fit cannot change.
    pub fn fill(&self, mut blank: Model, afresh: bool) -> Result<Model> {
        if self.name.is_empty() {
            return Ok(blank);
        }
        if self.end.as_ref().and_then(kind_and_body).is_some_and(|(name, _)| name == "probabilities") {
            let states = blank.states();
            blank = blank.with_end(End::free(states)?)?;
        }
        let mut model = values::lay_over(self, &blank).context(self.name.clone())?;
        if afresh {
            values::forget(&mut model, &blank)?;
        }
        Ok(model)
    }
}

/// The two halves of `{"kind": {...}}`. A kind with nothing to add may be written `"kind"`.
fn kind_and_body(part: &Value) -> Option<(&str, Option<&Map<String, Value>>)> {
    match part {
        Value::String(name) => Some((name, None)),
        Value::Object(named) if named.len() == 1 => {
            named.iter().next().and_then(|(name, body)| Some((&**name, Some(body.as_object()?))))
        }
        _ => None,
    }
}

/// Takes the formula out of `{"kind": {"covariates": "formula"}}`.
fn take_formula(part: &mut Value) -> Option<Covariates> {
    let body = part.as_object_mut()?.values_mut().next()?.as_object_mut()?;
    let formula = body.get("covariates")?.as_str()?.into();
    body.remove("covariates");
    Some(Covariates::Formula(formula))
}
