//! What a model remembers of the table that it was fitted to.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use super::design::{Covariates, Derived, Design, Expansion};

/// How a table becomes a model's data: which columns have a role of their own, and what its cells mean.
///
/// This crate only stores it. The crate `rapidhmm-table` fills it in during a fit, and applies it to later
/// tables. Every field is optional, and the default says nothing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schema {
    /// The columns that tell sequences apart. An empty list says that all rows are one sequence.
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Option<Vec<String>>,
    /// The column of known states.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Option<String>,
    /// The name of each state, if the labels were names.
    #[serde(skip_serializing_if = "is_default")]
    pub states: Vec<String>,
    /// The column that holds each sequence's weight.
    #[serde(skip_serializing_if = "is_default")]
    pub weights: Option<String>,
    /// The column of times, or the columns of its parts from the coarsest to the finest.
    #[serde(skip_serializing_if = "is_default")]
    pub time: Vec<String>,
    /// The order in which each sequence's rows are read, if their times are not to decide it.
    #[serde(skip_serializing_if = "is_default")]
    pub order: Option<RowOrder>,
    /// Whether the table's own column names were whole numbers, which are then no positions in an array.
    #[serde(skip_serializing_if = "is_default")]
    pub numbered_names: bool,
    /// The words and numbers that stand for a missing value in any column.
    #[serde(skip_serializing_if = "is_default")]
    pub missing: Option<Vec<String>>,
    /// The words and numbers that stand for a missing value in one column, by its name.
    #[serde(skip_serializing_if = "is_default")]
    pub missing_in: BTreeMap<String, Vec<String>>,
    /// The words that stand for zero among numbers.
    #[serde(skip_serializing_if = "is_default")]
    pub zero: Vec<String>,
    /// The numbers that were measured, though they look like codes for a missing value.
    #[serde(skip_serializing_if = "is_default")]
    pub real: Vec<f64>,
    /// Whether K, M, B and T after a number are thousands, millions, billions and trillions.
    #[serde(skip_serializing_if = "is_default")]
    pub magnitudes: bool,
    /// The biological alphabet of the symbols, if they are the letters of one.
    #[serde(skip_serializing_if = "is_default")]
    pub alphabet: Option<Alphabet>,
    /// The emissions, by number, for which a symbol that they do not have is a missing value.
    #[serde(skip_serializing_if = "is_default")]
    pub unknown_missing: Vec<usize>,
    /// How formulas make the covariates.
    #[serde(skip_serializing_if = "is_default")]
    pub design: Design,
    /// How the text file was written.
    #[serde(skip_serializing_if = "is_default")]
    pub text: TextFormat,
}

/// The order in which the rows of a sequence are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RowOrder {
    /// Sorted by time. Rows with equal times keep their order.
    Time,
    /// As they come.
    Rows,
    /// From the last to the first.
    Reversed,
}

/// An alphabet whose letters may have either case, and whose codes for ambiguity and gaps are missing values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Alphabet {
    /// The bases of DNA or RNA.
    Nucleotides,
    /// The residues of a protein.
    AminoAcids,
}

/// What the user has said of a text file. Whatever is left open is detected.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct TextFormat {
    /// The byte between cells.
    #[serde(skip_serializing_if = "is_default")]
    pub delimiter: Option<u8>,
    /// The mark before a number's fraction.
    #[serde(skip_serializing_if = "is_default")]
    pub decimal: Option<DecimalMark>,
    /// Whether a row names the columns.
    #[serde(skip_serializing_if = "is_default")]
    pub header: Option<bool>,
    /// The name of the character encoding.
    #[serde(skip_serializing_if = "is_default")]
    pub encoding: Option<String>,
    /// How times are spelled, in the codes of `strftime`.
    #[serde(skip_serializing_if = "is_default")]
    pub time_format: Option<String>,
    /// The sheet of a workbook.
    #[serde(skip_serializing_if = "is_default")]
    pub sheet: Option<String>,
    /// The lines that are no data, counted from 1.
    #[serde(skip_serializing_if = "is_default")]
    pub skip: Vec<RangeInclusive<u64>>,
    /// The lines that are data whatever they look like, counted from 1.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: Vec<RangeInclusive<u64>>,
    /// Identifies the file that `skip` and `keep` count the lines of.
    #[serde(skip_serializing_if = "is_default")]
    pub fingerprint: Option<String>,
}

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DecimalMark {
    /// As in 1.5.
    Point,
    /// As in 1,5.
    Comma,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Schema {
    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    /// Takes out of a version 1 file's notes what Python and the command line kept there. A note of another
    /// shape belongs to some other program, and stays.
    pub(super) fn take_from_notes(notes: &mut Map<String, Value>) -> Self {
        fn take<T: DeserializeOwned>(notes: &mut Map<String, Value>, key: &str) -> Option<T> {
            let value = T::deserialize(notes.get(key)?).ok()?;
            notes.remove(key);
            Some(value)
        }
        // The note on the data file held the order of its rows beside the format of its text.
        let mut file = notes.get("file").and_then(Value::as_object).cloned().unwrap_or_default();
        let [file_order, newest_first] =
            ["file_order", "newest_first"].map(|key| take(&mut file, key) == Some(true));
        let text = TextFormat::deserialize(Value::Object(file)).unwrap_or_default();
        if text.fingerprint.is_some() {
            notes.remove("file");
        }
        Self {
            groups: take(notes, "group").map(|group| vec![group]),
            states: take(notes, "states").unwrap_or_default(),
            order: newest_first.then_some(RowOrder::Reversed).or(file_order.then_some(RowOrder::Rows)),
            missing: take(notes, "missing"),
            zero: take(notes, "zero").unwrap_or_default(),
            real: take(notes, "real").unwrap_or_default(),
            magnitudes: take(notes, "magnitudes").unwrap_or_default(),
            text,
            ..Self::default()
        }
    }
}
