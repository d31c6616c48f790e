//! The model file: versioned JSON that people can read. `docs/model-file.md` describes the format.

mod array;
mod design;
mod document;
mod mixture;
mod parameter;
pub mod schema;
mod transitions;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use self::document::Document;
use self::schema::Schema;
use crate::error::require;
use crate::limits::MAX_FILE_BYTES;
use crate::parameter::with_most_values;
use crate::{Emission, Error, Family, Model, Result, TransitionKind, emission, transition};

const FORMAT: &str = "rapidhmm";
const VERSION: u64 = 2;

/// A model, with what it remembers of its table and the notes that a program keeps beside it.
///
/// ```
/// use rapidhmm::{Emission, Model, ModelFile, emission::Categorical};
///
/// let mut file = ModelFile::new(Model::from_emissions(vec![Emission::new(Categorical { symbols: 4 }, 2, 1)?])?);
/// file.schema.groups = Some(vec!["chromosome".into()]);
/// file.notes.insert("genome".into(), "GRCh38".into());
/// let read = ModelFile::from_json(&file.to_json()?)?;
/// assert_eq!((read.model.states(), read.schema, read.notes), (2, file.schema, file.notes));
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ModelFile<M = Model> {
    /// The model. In a file that may hold a mixture, it is an [`AnyModel`](crate::AnyModel).
    pub model: M,
    /// How a table becomes its data.
    pub schema: Schema,
    /// Whatever else a program needs. The library stores it and makes no use of it.
    pub notes: Map<String, Value>,
}

impl<M> ModelFile<M> {
    /// A file that holds the model alone.
    pub fn new(model: M) -> Self {
        Self { model, schema: Schema::default(), notes: Map::new() }
    }
}

impl ModelFile {
    /// The file's text. Every number reads back bit for bit.
    pub fn to_json(&self) -> Result<String> {
        write(&self.model, &self.schema, &self.notes)
    }

    /// Reads a file's text.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::from_json_with(text, emission::family)
    }

    /// Reads a file that has families of your own: `family` makes one from its name and options, and can
    /// leave the built-in ones to [`emission::family`].
    pub fn from_json_with(
        text: &str,
        family: impl FnMut(&str, Value) -> Result<Arc<dyn Family>>,
    ) -> Result<Self> {
        Self::from_json_with_kinds(text, family, transition::kind)
    }

    /// As [`from_json_with`](Self::from_json_with), for a file that has a kind of transition of your own too. `kind`
    /// can leave the built-in ones to [`transition::kind`].
    pub fn from_json_with_kinds(
        text: &str,
        family: impl FnMut(&str, Value) -> Result<Arc<dyn Family>>,
        kind: impl FnOnce(&str, Value) -> Result<Arc<dyn TransitionKind>>,
    ) -> Result<Self> {
        let mut is_mixture = false;
        let file = with_text(text, |text, header| {
            is_mixture = header.clusters.is_some();
            header.read(text, family, kind)
        });
        require!(!is_mixture, "the file holds a mixture, not one model; read it with Mixture::load");
        file
    }

    /// Writes the file whole, or else leaves what was at `path` as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace(path.as_ref(), &self.to_json()?)
    }

    /// Reads the file at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), Self::from_json)
    }
}

impl Model {
    /// The text of a [`ModelFile`] with no notes.
    pub fn to_json(&self) -> Result<String> {
        write(self, &Schema::default(), &Map::new())
    }

    /// The model in a [`ModelFile`]'s text.
    pub fn from_json(text: &str) -> Result<Self> {
        ModelFile::from_json(text).map(|file| file.model)
    }

    /// Writes a [`ModelFile`] with no notes, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace(path.as_ref(), &self.to_json()?)
    }

    /// The model in the [`ModelFile`] at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        ModelFile::load(path).map(|file| file.model)
    }
}

fn write(model: &Model, schema: &Schema, notes: &Map<String, Value>) -> Result<String> {
    model.parameters().try_for_each(|parameter| parameter.check(parameter.values()))?;
    let text = serde_json::to_string_pretty(&Document::of(model, schema, notes)).map_err(damaged)? + "\n";
    // A file that would not open is worse than none, since its owner finds out too late.
    let mut families = model.emissions.iter().map(Emission::family);
    let family = |name: &str, _| families.next().cloned().ok_or_else(|| damaged(name));
    ModelFile::from_json_with_kinds(&text, family, |_, _| Ok(model.transitions.kind().clone()))
        .map_err(|error| Error::Input(format!("the model was not saved, as it would not open: {error}")))?;
    Ok(text)
}

/// What `read` makes of the text in the file at `path`.
fn read_file<T>(path: &Path, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let failed = |cause| Error::File { path: path.into(), cause };
    let named = |error| Error::Input(format!("{}: {error}", path.display()));
    let file = File::open(path).map_err(failed)?;
    check_size(file.metadata().map_err(failed)?.len()).map_err(named)?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(failed)?;
    let not_text = |_| Error::Input("this is not a rapidhmm model file, which is JSON in UTF-8".into());
    str::from_utf8(&bytes).map_err(not_text).and_then(read).map_err(named)
}

/// What `read` makes of a text that this release can take for a model file. Whatever it refuses is damage.
fn with_text<T>(text: &str, read: impl FnOnce(&str, Header) -> Result<T>) -> Result<T> {
    check_size(text.len() as u64)?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let header = Header::of(text)?;
    // Each value takes a byte or more, so a short file cannot claim a great deal of memory.
    with_most_values(text.len().max(1 << 16), || read(text, header)).map_err(damaged)
}

/// The family or the kind of transition `name`, from the options that were saved with it.
pub(crate) fn from_options<T: serde::de::DeserializeOwned>(name: &str, options: Value) -> Result<T> {
    serde_json::from_value(options)
        .map_err(|error| Error::Input(format!("the options of {name} are wrong: {error}")))
}

/// Fails if there are any options.
pub(crate) fn no_options(name: &str, options: Value) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct NoOptions {}
    from_options::<NoOptions>(name, options).map(drop)
}

fn check_size(bytes: u64) -> Result<()> {
    require!(bytes <= MAX_FILE_BYTES, "a model file has at most {MAX_FILE_BYTES} bytes, not {bytes}");
    Ok(())
}

/// All that is read of a file at first, since a later version may differ in the rest.
#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<u64>,
    /// Only a mixture has any.
    clusters: Option<serde::de::IgnoredAny>,
}

impl Header {
    fn of(text: &str) -> Result<Self> {
        require!(
            text.trim_start().starts_with('{'),
            "this is not a rapidhmm model file, which is a JSON object"
        );
        let header: Self = serde_json::from_str(text).map_err(damaged)?;
        require!(
            header.format.as_deref() == Some(FORMAT),
            "this is not a rapidhmm model file: it lacks \"format\": \"{FORMAT}\""
        );
        match header.version {
            Some(1..=VERSION) => Ok(header),
            None | Some(0) => Err(damaged("it has no version")),
            Some(newer) => Err(Error::Input(format!(
                "the model file has version {newer}, but this release reads up to {VERSION}; upgrade rapidhmm"
            ))),
        }
    }

    /// The single model in the text that has this header.
    fn read(
        &self,
        text: &str,
        family: impl FnMut(&str, Value) -> Result<Arc<dyn Family>>,
        kind: impl FnOnce(&str, Value) -> Result<Arc<dyn TransitionKind>>,
    ) -> Result<ModelFile> {
        let document: Document<_> =
            serde_json::from_str(text).map_err(|error| Error::Input(error.to_string()))?;
        let mut file = document.build(family, kind)?;
        if self.version == Some(1) {
            file.schema = Schema::take_from_notes(&mut file.notes);
            file.model.parameters_mut().for_each(crate::Parameter::count_zeros);
        }
        Ok(file)
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Input(format!("the model file is damaged: {cause}"))
}

/// Writes beside the destination and then renames, which happens whole or not at all.
fn replace(path: &Path, text: &str) -> Result<()> {
    let attempt = || -> io::Result<()> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        let mut file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        if let Ok(old) = fs::metadata(&target) {
            if !old.is_file() {
                return Err(io::Error::other("not a regular file"));
            }
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file_mut().write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&target)?;
        Ok(())
    };
    attempt().map_err(|cause| Error::File { path: path.into(), cause })
}
