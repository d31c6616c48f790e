//! What a call asks of a table.

use rapidhmm::Model;

use crate::{RowOrder, Schema, TextFormat};

/// What the data are for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// A model is fitted to them, and will remember how they were read.
    Fit,
    /// A model is judged on them, as it was in its fit: with the labels that it remembers.
    #[default]
    Score,
    /// Their states are wanted, so labels count only if the call gives them.
    Decode,
}

/// What becomes of the columns that have no role and that the call does not name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rest {
    /// They are not modelled.
    #[default]
    Unused,
    /// They are modelled, except for times, counters, constants and remarks.
    Chosen,
    /// They are modelled, except for dates.
    All,
}

/// What a call asks of a table.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// What the data are for.
    pub purpose: Purpose,
    /// What the call says. The columns that this names must exist.
    pub told: Schema,
    /// What the model remembers. The columns that this names are used if the table has them.
    pub remembered: Schema,
    /// The columns that the model reads, with `None` for each that has no name. In a fit, those that the user
    /// has named.
    pub columns: Vec<Option<String>>,
    /// What becomes of the other columns.
    pub rest: Rest,
    /// A weight for each sequence, in place of a column of them.
    pub weights: Option<Vec<f64>>,
    /// Whether a symbol that the model has never seen is a missing value, and not an error.
    pub allow_unseen: bool,
    /// Whether to read as hmmlearn does: numbers are never a time or a category, and unless the call gives an
    /// order or a time, rows are taken as they come.
    pub as_given: bool,
}

impl Request {
    /// A fit in which nothing is said about the table.
    pub fn for_fit() -> Self {
        Self { purpose: Purpose::Fit, rest: Rest::Chosen, ..Self::default() }
    }

    /// A call that reads the columns of this model.
    pub fn for_model(model: &Model, purpose: Purpose) -> Self {
        let columns = model.columns().iter().map(|column| column.name.map(String::from)).collect();
        Self { purpose, columns, ..Self::default() }
    }

    /// A call that reads the columns of a model that remembers this schema, and so the sources of its formulas.
    pub fn for_fitted(model: &Model, remembered: Schema, purpose: Purpose) -> Self {
        Self { purpose, columns: crate::input_columns(model, &remembered), remembered, ..Self::default() }
    }

    /// What the call says, with what the model remembers wherever the call says nothing.
    pub fn schema(&self) -> Schema {
        fn either<T>(own: Vec<T>, other: Vec<T>) -> Vec<T> {
            if own.is_empty() { other } else { own }
        }
        let (told, old) = (self.told.clone(), self.remembered.clone());
        let is_not_missing = |word: &String| !told.missing.iter().flatten().any(|missing| missing == word);
        // Naming the time takes the place of an order that was only a way round it.
        let old_order = old.order.filter(|&order| told.time.is_empty() || order == RowOrder::Time);
        Schema {
            zero: told.zero.into_iter().chain(old.zero.into_iter().filter(is_not_missing)).collect(),
            groups: told.groups.or(old.groups),
            labels: told.labels.or(old.labels),
            states: either(told.states, old.states),
            weights: told.weights.or(old.weights),
            order: told.order.or(old_order),
            time: either(told.time, old.time),
            numbered_names: old.numbered_names,
            missing: told.missing.or(old.missing),
            missing_in: old.missing_in.into_iter().chain(told.missing_in).collect(),
            real: [told.real, old.real].concat(),
            magnitudes: told.magnitudes || old.magnitudes,
            alphabet: told.alphabet.or(old.alphabet),
            unknown_missing: either(told.unknown_missing, old.unknown_missing),
            design: old.design,
            text: TextFormat {
                delimiter: told.text.delimiter.or(old.text.delimiter),
                decimal: told.text.decimal.or(old.text.decimal),
                header: told.text.header.or(old.text.header),
                encoding: told.text.encoding.or(old.text.encoding),
                time_format: told.text.time_format.or(old.text.time_format),
                sheet: told.text.sheet.or(old.text.sheet),
                skip: either(told.text.skip, old.text.skip),
                keep: either(told.text.keep, old.text.keep),
                fingerprint: told.text.fingerprint.or(old.text.fingerprint),
            },
        }
    }
}
