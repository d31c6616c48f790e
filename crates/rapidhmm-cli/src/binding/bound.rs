//! Hands a data set to the library, and turns its complaints back into places in the file.

use anyhow::{Result, anyhow};
use rapidhmm::{Data, Error};

use crate::dataset::{Captions, Dataset, Field, Request};
use crate::input::{Cell, Table, quoted};

/// A data set whose fields are a model's columns, in order, perhaps followed by labels or captions.
pub struct Bound<'a> {
    pub dataset: Dataset<'a>,
    /// The field that holds known states.
    pub labels: Option<usize>,
}

impl Bound<'_> {
    pub fn captions(&self) -> Option<&Captions> {
        self.dataset
            .fields
            .iter()
            .find_map(|field| if let Field::Captions(captions) = field { Some(captions) } else { None })
    }

    pub fn data(&self) -> rapidhmm::Result<Data<'_>> {
        let mut blocks: Vec<_> = self.dataset.fields.iter().filter_map(Field::block).collect();
        let labels = self.labels.map(|field| blocks.remove(field));
        let data = Data::new(blocks)?.with_lengths(&self.dataset.sequences.lengths)?;
        labels.into_iter().try_fold(data, Data::with_labels)
    }

    /// Calls the library, and words any refusal in the terms of the file.
    pub fn call<T>(&self, work: impl FnOnce(&Data) -> rapidhmm::Result<T>) -> Result<T> {
        let Dataset { source, requests, sequences, .. } = &self.dataset;
        self.data().and_then(|data| work(&data)).map_err(|error| match error {
            Error::Observation { row, column, ref expected, .. } => match place_of(requests, column) {
                Some(column) => {
                    self.dataset.bad_value(row, column, |cell| refusal(&source.table, cell, expected))
                }
                None => error.into(),
            },
            Error::Impossible { sequence, .. } => {
                let which = if sequences.names.is_empty() {
                    "these data".into()
                } else {
                    format!("sequence {}", quoted(sequences.name(sequence)))
                };
                anyhow!(
                    "{}: the model cannot produce {which}: every path of states has probability zero; \
                     a fit with --pseudocount 0.1 keeps all moves and symbols possible",
                    source.name
                )
            }
            other => anyhow!(other).context(source.name.clone()),
        })
    }
}

/// The table's column behind a column of the library's data.
pub fn place_of(requests: &[Request], column: usize) -> Option<usize> {
    requests.iter().flat_map(Request::columns).nth(column).copied()
}

pub fn refusal(table: &Table, cell: Cell, expected: &str) -> String {
    match table.spelling.number(cell) {
        Ok(value) if value.is_nan() => format!("the value is missing, but must be {expected}; fill it in"),
        _ => format!(
            "{} is not {expected}; correct it, name it in --missing, or fit another --family",
            cell.text()
        ),
    }
}
