//! What a model file remembers of the table that it was fitted to. Python keeps the same notes.

use std::path::Path;

use anyhow::Result;
use rapidhmm::{Model, ModelFile};
use serde_json::Value;

use crate::input::{KnownFile, ReadOptions, Words};
use crate::output::Rows;

pub struct Saved {
    pub model: Model,
    /// The name of each state, if its labels were names.
    pub labels: Vec<String>,
    // Forgetting either of these in a later command would change the answer unseen.
    pub group: Option<String>,
    pub words: Words,
    /// The file, if it took flags to read it.
    pub file: Option<KnownFile>,
}

impl Saved {
    pub fn load(path: &Path) -> Result<Self> {
        let ModelFile { model, notes, .. } = ModelFile::load(path)?;
        let list = |key: &str| serde_json::from_value(notes.get(key)?.clone()).ok();
        let group = notes.get("group").and_then(Value::as_str).map(String::from);
        let file = notes.get("file").and_then(|file| serde_json::from_value(file.clone()).ok());
        let words = Words {
            missing: list("missing"),
            zero: list("zero").unwrap_or_default(),
            real: notes
                .get("real")
                .and_then(|real| serde_json::from_value(real.clone()).ok())
                .unwrap_or_default(),
            magnitudes: notes.get("magnitudes") == Some(&Value::Bool(true)),
        };
        Ok(Self { model, file, labels: list("states").unwrap_or_default(), group, words })
    }

    pub fn into_json(self) -> Result<String> {
        let labels = (!self.labels.is_empty()).then_some(self.labels);
        let Words { missing, zero, real, magnitudes } = self.words;
        let notes = [
            ("group", Value::from(self.group)),
            ("missing", missing.into()),
            ("zero", (!zero.is_empty()).then_some(zero).into()),
            ("real", (!real.is_empty()).then_some(real).into()),
            ("magnitudes", magnitudes.then_some(true).into()),
            ("states", labels.into()),
            ("file", serde_json::to_value(self.file)?),
        ];
        let notes =
            notes.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value));
        Ok(ModelFile { notes: notes.collect(), ..ModelFile::new(self.model) }.to_json()?)
    }

    /// Fills in what the flags leave open.
    pub fn complete(&self, flags: ReadOptions) -> ReadOptions {
        ReadOptions {
            usual_group: self.group.clone(),
            words: flags.words.or(self.words.clone()),
            known_file: self.file.clone(),
            ..flags
        }
    }

    pub fn state_names(&self) -> StateNames {
        let name = |state: usize| self.labels.get(state).cloned().unwrap_or_else(|| state.to_string());
        StateNames((0..self.model.states()).map(name).collect())
    }
}

/// Each state's label, or else its number.
pub struct StateNames(pub Vec<String>);

impl StateNames {
    pub fn write(&self, rows: &mut Rows, state: usize) {
        rows.text(&self.0[state]);
    }

    pub fn probability_columns(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|name| format!("p_{name}"))
    }
}
