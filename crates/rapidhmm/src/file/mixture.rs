//! The file of a mixture, which holds the document of each cluster's model.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::array::Line;
use super::document::{Document, StartEntry};
use super::schema::Schema;
use super::{FORMAT, ModelFile, VERSION, damaged, read_file, replace, with_text};
use crate::error::require;
use crate::{AnyModel, Error, Mixture, Result, emission, transition};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct MixtureDocument<D> {
    format: String,
    version: u64,
    /// The clusters' probabilities or their logit, in the form of a model's start.
    membership: StartEntry,
    /// With a logit, the clusters' shares of the training sequences.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shares: Option<Line<Vec<f64>>>,
    clusters: Vec<D>,
    #[serde(default, skip_serializing_if = "Schema::is_empty")]
    schema: Schema,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    notes: Map<String, Value>,
}

fn write(mixture: &Mixture, schema: &Schema, notes: &Map<String, Value>) -> Result<String> {
    let (start, blank) = (&mixture.membership().start, (Schema::default(), Map::new()));
    start.parameter().map_or(Ok(()), |parameter| parameter.check(parameter.values()))?;
    // This fails for a model that would not open again.
    mixture.models().iter().try_for_each(|model| model.to_json().map(drop))?;
    let document = MixtureDocument {
        format: FORMAT.into(),
        version: VERSION,
        membership: StartEntry::of(start),
        shares: mixture.coefficients().map(|_| Line(mixture.weights().to_vec())),
        clusters: mixture.models().iter().map(|model| Document::of(model, &blank.0, &blank.1)).collect(),
        schema: schema.clone(),
        notes: notes.clone(),
    };
    Ok(serde_json::to_string_pretty(&document).map_err(damaged)? + "\n")
}

fn read(text: &str) -> Result<ModelFile<AnyModel>> {
    let MixtureDocument::<Document<Box<RawValue>>> { membership, shares, clusters, schema, notes, .. } =
        serde_json::from_str(text).map_err(|error| Error::Input(error.to_string()))?;
    let model = |(cluster, document): (usize, Document<_>)| match document
        .build(emission::family, transition::kind)
    {
        Ok(file) => Ok(file.model),
        Err(error) => Err(Error::Input(format!("in cluster {cluster}, {error}"))),
    };
    let models = clusters.into_iter().enumerate().map(model).collect::<Result<Vec<_>>>()?;
    require!(
        matches!(membership, StartEntry::Probabilities(_) | StartEntry::Logit { .. }),
        "the membership must be probabilities or a logit"
    );
    let start = membership.build(models.len())?;
    let mut mixture = Mixture::of(models, start)?;
    if let Some(Line(shares)) = shares.filter(|_| mixture.coefficients().is_some()) {
        mixture = mixture.with_weights(&shares)?;
    }
    Ok(ModelFile { model: AnyModel::Mixture(mixture), schema, notes })
}

impl ModelFile<AnyModel> {
    /// The file's text. Every number reads back bit for bit.
    pub fn to_json(&self) -> Result<String> {
        match &self.model {
            AnyModel::Single(model) => super::write(model, &self.schema, &self.notes),
            AnyModel::Mixture(mixture) => write(mixture, &self.schema, &self.notes),
        }
    }

    /// Writes the file whole, or else leaves what was at `path` as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace(path.as_ref(), &self.to_json()?)
    }

    /// Reads the text of a file that holds a model or a mixture.
    pub fn any_from_json(text: &str) -> Result<Self> {
        with_text(text, |text, header| match header.clusters {
            Some(_) => read(text),
            None => {
                let ModelFile { model, schema, notes } =
                    header.read(text, emission::family, transition::kind)?;
                Ok(Self { model: AnyModel::Single(model), schema, notes })
            }
        })
    }

    /// Reads the file at `path`, which holds a model or a mixture.
    pub fn load_any(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), Self::any_from_json)
    }
}

impl Mixture {
    /// The text of a [`ModelFile`] with no notes.
    pub fn to_json(&self) -> Result<String> {
        write(self, &Schema::default(), &Map::new())
    }

    /// The mixture in a [`ModelFile`]'s text. A single model becomes a mixture of one.
    pub fn from_json(text: &str) -> Result<Self> {
        match ModelFile::any_from_json(text)?.model {
            AnyModel::Single(model) => Self::new(vec![model]),
            AnyModel::Mixture(mixture) => Ok(mixture),
        }
    }

    /// Writes a [`ModelFile`] with no notes, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace(path.as_ref(), &self.to_json()?)
    }

    /// The mixture in the [`ModelFile`] at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), Self::from_json)
    }
}
