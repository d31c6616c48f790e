//! The model and the data that most commands begin with.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rapidhmm::{AnyModel, ModelFile, Role};
use rapidhmm_table::{Purpose, Request, input_columns};

use super::future::has_worded_levels;
use super::reading::ReadOptions;
use crate::dataset::{Dataset, Expectations, with_reading};
use crate::output::Destination;
use crate::read::{Source, unpacked};
use crate::search::Search;
use crate::states::StateNames;
use crate::terminal::count;

#[derive(clap::Args)]
pub struct Inputs {
    /// A model file, from `rapidhmm fit -o` or from Python
    pub model: PathBuf,

    /// The data file, or - for standard input
    pub data: PathBuf,

    /// Write to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// The columns to read, in the model's order [default: those that the model names]
    #[arg(short, long, value_name = "A,B", value_delimiter = ',', help_heading = "Matching the model")]
    columns: Vec<String>,

    /// Take a symbol that the model has never seen as missing
    #[arg(long, help_heading = "Matching the model")]
    allow_unseen: bool,

    #[command(flatten)]
    reading: ReadOptions,
}

/// A model, and a file that is open for it.
pub struct Job {
    pub model: AnyModel,
    pub search: Option<Search>,
    pub states: StateNames,
    pub source: Source,
    pub request: Request,
}

impl Inputs {
    pub fn destination(&self) -> Result<Destination> {
        Destination::open(self.output.as_deref(), &[&self.model, &self.data])
    }

    pub fn open(&self, purpose: Purpose) -> Result<Job> {
        self.open_with(purpose, false)
    }

    /// If `may_be_live`, a pipe gives its rows as soon as they arrive.
    pub fn open_with(&self, purpose: Purpose, may_be_live: bool) -> Result<Job> {
        let file = load_model(&self.model)?;
        let (search, ModelFile { model, schema, .. }) = (Search::saved_in(&file), file);
        let (states, told) = (StateNames::new(&model, &schema.states), self.reading.schema());
        let mut request = Request {
            told,
            allow_unseen: self.allow_unseen,
            ..Request::for_fitted(model.layout(), schema, purpose)
        };
        match (self.columns.len(), request.columns.len()) {
            (0, _) => {}
            (named, needed) if named == needed => {
                request.columns = self.columns.iter().cloned().map(Some).collect()
            }
            (named, needed) => {
                bail!("the model reads {}, but --columns names {named}", count(needed, "column"))
            }
        }
        let source = Source::open(&self.data, &mut request, may_be_live)?;
        Ok(Job { model, search, states, source, request })
    }
}

impl Job {
    /// What the model says that its columns hold.
    pub fn expectations(&self) -> Expectations<'_> {
        let (mut expected, schema) = (Expectations::default(), &self.request.remembered);
        let model = self.model.layout();
        let observed = model.columns().into_iter().filter_map(|column| match column.role {
            Role::Observed(index) => Some((column.name, !model.emissions[index].symbols().is_empty())),
            _ => None,
        });
        let (named, unnamed): (Vec<_>, Vec<_>) = observed.partition(|(name, _)| name.is_some());
        let (named, mut unnamed) = (HashMap::<_, _>::from_iter(named), unnamed.into_iter());
        for (own, name) in input_columns(model, schema).iter().zip(&self.request.columns) {
            let has_texts = match own.as_deref() {
                Some(own) => named.get(&Some(own)) == Some(&true) || has_worded_levels(schema, own),
                None => unnamed.next().is_some_and(|(_, has_texts)| has_texts),
            };
            if has_texts { &mut expected.symbols } else { &mut expected.numbers }.extend(name.as_deref());
        }
        expected
    }

    /// Reads the whole file.
    pub fn with_dataset<T>(&self, work: impl FnOnce(&Dataset) -> Result<T>) -> Result<T> {
        with_reading(&self.source, &self.request, self.expectations(), |loaded, reading| {
            let fields = reading.fields(self.model.layout()).with_context(|| self.source.name.clone())?;
            work(&Dataset::new(&self.source, loaded, reading, &fields)?)
        })
    }
}

/// A model is gzipped, like any other output, if its name ends in `.gz`.
pub fn load_model(path: &Path) -> Result<ModelFile<AnyModel>> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        return Ok(ModelFile::load_any(path)?);
    }
    let load = || anyhow::Ok(ModelFile::any_from_json(&model_text(path)?)?);
    load().with_context(|| path.display().to_string())
}

/// The text of a model file, which may be gzipped.
pub fn model_text(path: &Path) -> Result<String> {
    /// More than a model file may hold, so that the library refuses what is cut off here.
    const MOST_BYTES: u64 = 1 << 31;
    Ok(std::io::read_to_string(unpacked(Box::new(File::open(path)?))?.take(MOST_BYTES))?)
}
