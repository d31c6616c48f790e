//! What a column holds, judged from its first rows.

use std::collections::{HashMap, HashSet};

use super::Cell;
use super::notation::{is_date, is_number, split_suffix};
use super::spelling::Spelling;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Numbers,
    Symbols,
    Dates,
    /// Numbers that count the rows or tell the time.
    Index,
    /// Text that never repeats or is rarely there, such as names or remarks, from which a model could learn nothing.
    Remarks,
}

impl Kind {
    /// Numbers, dates or symbols, by majority: a mistyped cell must not change its column's kind.
    pub fn of_cells(cells: &[&str], spelling: &Spelling) -> Self {
        let filled = || cells.iter().filter(|text| !spelling.is_missing_number(text));
        let most =
            |test: fn(&str) -> bool| 2 * filled().filter(|text| test(text)).count() >= filled().count();
        // "12 kg" counts as a number, so that its unit is reported and it does not pass for a symbol.
        let is_quantity =
            |text: &str| is_number(text) || (text.split(' ').next().is_some_and(is_number) && !is_date(text));
        // However often it comes, one word among many different numbers most likely means "missing".
        let is_one_word_among_numbers = || {
            let (numbers, words): (HashSet<&str>, HashSet<&str>) =
                filled().copied().partition(|text| is_number(text));
            words.len() == 1 && numbers.len() >= 10
        };
        // So do "2.48M" and "12kg", though not a few codes such as "1B" and "2B".
        let has_suffixes = || {
            let (numbers, suffixes): (HashSet<_>, HashSet<_>) =
                filled().filter_map(|text| split_suffix(text)).unzip();
            most(|text| is_number(text) || split_suffix(text).is_some())
                && (numbers.len() >= 10 || numbers.iter().any(|number| number.contains(['.', ','])))
                && suffixes.len() <= 5
        };
        match () {
            () if most(is_quantity) || is_one_word_among_numbers() || has_suffixes() => Self::Numbers,
            () if most(is_date) => Self::Dates,
            () => Self::Symbols,
        }
    }

    /// As [`Self::of_cells`], but also finds an index and remarks. `groups` names each cell's sequence.
    pub fn of_column(cells: &[&str], groups: Option<&[&str]>, spelling: &Spelling) -> Self {
        let filled: Vec<_> = cells.iter().filter(|text| !text.is_empty()).collect();
        match Self::of_cells(cells, spelling) {
            Self::Numbers if is_index(cells, groups, spelling) => Self::Index,
            Self::Symbols
                if filled.len() >= 20 && filled.iter().collect::<HashSet<_>>().len() == filled.len() =>
            {
                Self::Remarks
            }
            Self::Symbols if 10 * filled.len() < cells.len() => Self::Remarks,
            kind => kind,
        }
    }
}

/// Whether the values move one way within each sequence, in whole or in equal steps.
fn is_index(cells: &[&str], groups: Option<&[&str]>, spelling: &Spelling) -> bool {
    let mut latest = HashMap::new();
    let mut steps = Vec::new();
    for (row, text) in cells.iter().enumerate() {
        let value = spelling.number(Cell::Text(text)).unwrap_or(f64::NAN);
        if !value.is_nan() {
            let previous = latest.insert(groups.map(|groups| groups[row]), value);
            steps.extend(previous.map(|previous| value - previous));
        }
    }
    let Some(&first) = steps.first().filter(|_| steps.len() >= 3) else { return false };
    // A year typed twice, or a clock put back, does not make a time axis into an observation.
    let nearly_all =
        |test: &dyn Fn(f64) -> bool| 20 * steps.iter().filter(|&&step| !test(step)).count() < steps.len();
    let is_whole = |step: f64| step.fract() == 0.0;
    nearly_all(&|step| step > 0.0 && is_whole(step))
        || nearly_all(&|step| step < 0.0 && is_whole(step))
        || nearly_all(&|step| (step / first - 1.0).abs() < 0.02)
}
