//! The model and the data that most commands begin with.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rapidhmm::Model;

use crate::binding::{Binding, Bound, MatchOptions};
use crate::dataset::Request;
use crate::input::{ReadOptions, Source, quoted};
use crate::output::Destination;
use crate::saved::{Saved, StateNames};
use crate::terminal::note;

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

    pub fn open(&self) -> Result<(Model, StateNames, Source)> {
        self.open_with(Source::open)
    }

    pub fn open_with(
        &self,
        open: fn(&Path, &ReadOptions, &[&str]) -> Result<Source>,
    ) -> Result<(Model, StateNames, Source)> {
        let saved = Saved::load(&self.model)?;
        let source = open(
            &self.data,
            &saved.complete(self.reading.clone()),
            &self.matching.expected_names(&saved.model),
        )?;
        if let (Some(group), None) = (&saved.group, source.table.group) {
            note(format_args!(
                "{} has no column {}, so it is taken as one sequence",
                source.name,
                quoted(group)
            ));
        }
        let states = saved.state_names();
        Ok((saved.model, states, source))
    }

    /// Reads the model's columns, and with `captions` the time axis too.
    pub fn bind<'a>(&self, model: &Model, source: &'a Source, captions: bool) -> Result<Bound<'a>> {
        let time = Some(source.table.time_columns())
            .filter(|times| captions && !times.is_empty() && !source.is_fasta());
        Binding::new(model, source, &self.matching)?.load(source, time.map(Request::Captions))
    }
}
