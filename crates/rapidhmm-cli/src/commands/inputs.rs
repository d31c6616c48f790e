//! The model and the data that most commands begin with.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rapidhmm::{Model, ModelFile};

use crate::binding::{Binding, Bound, MatchOptions};
use crate::dataset::Request;
use crate::input::{ReadOptions, Source};
use crate::output::Destination;

#[derive(clap::Args)]
pub struct Inputs {
    /// A model file, from `rapidhmm fit -o` or from Python
    pub model: PathBuf,

    /// The data file, or - for standard input
    pub data: PathBuf,

    /// Write to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    #[command(flatten)]
    pub matching: MatchOptions,

    #[command(flatten)]
    pub reading: ReadOptions,
}

impl Inputs {
    pub fn destination(&self) -> Result<Destination> {
        Destination::open(self.output.as_deref(), &[&self.model, &self.data])
    }

    pub fn open(&self) -> Result<(Model, Source)> {
        self.open_with(Source::open)
    }

    pub fn open_with(
        &self,
        open: fn(&Path, &ReadOptions, &[&str]) -> Result<Source>,
    ) -> Result<(Model, Source)> {
        let ModelFile { model, notes } = ModelFile::load(&self.model)?;
        let source =
            open(&self.data, &self.reading.clone().recall(&notes), &self.matching.expected_names(&model))?;
        Ok((model, source))
    }

    /// Reads the model's columns, and with `captions` the time axis too.
    pub fn bind<'a>(&self, model: &Model, source: &'a Source, captions: bool) -> Result<Bound<'a>> {
        let time = source.table.time_axis().filter(|_| captions && !source.is_fasta());
        Binding::new(model, source, &self.matching)?.load(source, time.map(Request::Captions))
    }
}
