//! How the search for a model went. `fit` prints it and keeps it in the model file, where `report` finds it.

use anyhow::Result;
use rapidhmm::{AnyModel, FitReport, ModelFile};
use serde::{Deserialize, Serialize};

use crate::terminal::count;

/// The key in a model file's notes.
const NOTE: &str = "search";

#[derive(Deserialize, Serialize)]
pub struct Search {
    starts: usize,
    /// How many of the starts reached the winning optimum.
    pub reached: usize,
    doubtful: bool,
    /// Other programs keep a file's notes when they change its model, of which this note is then no longer true.
    model_checksum: u32,
}

impl Search {
    pub fn new(model: &AnyModel, report: &FitReport) -> Result<Self> {
        Ok(Self {
            starts: report.starts,
            reached: report.optima.first().map_or(1, |winner| winner.starts),
            doubtful: report.is_doubtful(),
            model_checksum: checksum(model)?,
        })
    }

    /// The search that found the file's model, if the file tells of it.
    pub fn saved_in(file: &ModelFile<AnyModel>) -> Option<Self> {
        let search = Self::deserialize(file.notes.get(NOTE)?).ok()?;
        (search.model_checksum == checksum(&file.model).ok()?).then_some(search)
    }

    pub fn save_in(&self, file: &mut ModelFile<AnyModel>) -> Result<()> {
        file.notes.insert(NOTE.into(), serde_json::to_value(self)?);
        Ok(())
    }

    pub fn outcome(&self) -> String {
        let doubt = if self.doubtful { ", so a better one may exist" } else { "" };
        match self.starts {
            ..=1 => "a single start was tried".into(),
            starts => format!("{} of {} reached this optimum{doubt}", self.reached, count(starts, "start")),
        }
    }

    /// The warning to give, if the search has reason to doubt its winner.
    pub fn warning(&self) -> Option<&'static str> {
        self.doubtful.then_some(
            "too few starts reached this optimum to be sure that it is the best; fit again with more --starts or \
             another --seed, and compare the log-likelihoods",
        )
    }
}

fn checksum(model: &AnyModel) -> Result<u32> {
    let mut checksum = flate2::Crc::new();
    checksum.update(model.to_json()?.as_bytes());
    Ok(checksum.sum())
}
