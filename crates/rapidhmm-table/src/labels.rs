//! Known states, as numbers or as names.

use rapidhmm::Result;

use crate::symbols::{MissingCodes, symbols_of};
use crate::{Column, Reading, Values};

/// Among names as among numbers, -1 says that a row's state is not known.
pub(crate) fn is_unknown(label: &str) -> bool {
    label.parse() == Ok(-1.0)
}

/// The names of the states in a column of labels. There are none if the labels are the states' numbers.
pub(crate) fn state_names(column: &Column, rows: usize, missing: &MissingCodes) -> Vec<String> {
    let Values::Text(text) = &column.values else { return Vec::new() };
    let mut names = symbols_of(column, rows, missing, false);
    names.retain(|name| !is_unknown(name));
    let are_numbered_categories = text.is_ordered && names.iter().all(|name| name.parse::<usize>().is_ok());
    if are_numbered_categories { Vec::new() } else { names }
}

impl Reading<'_> {
    /// How many states the labels tell of, if there are labels.
    pub fn labelled_states(&self) -> Result<Option<usize>> {
        let encoding = self.encode(&[])?;
        Ok(self.labels(&encoding)?.map(|labels| {
            let last = (0..labels.rows()).map(|row| labels.get(row, 0)).fold(0.0, f64::max);
            self.schema().states.len().max(last.min(u32::MAX.into()) as usize + 1)
        }))
    }
}
