//! Which records are rows of data. A record is one if its time parses or, in a table with no times, any of its
//! numbers. This module says what the others are.

use std::ops::RangeInclusive;

use anyhow::{Error, anyhow};
use rapidhmm_table::TimeKind;

use super::cell::Cell;
use super::head::{Head, is_listed, span};
use super::kind::{ColumnType, Kind, Uses};
use super::totals::{has_total, shows_subtotals, words};
use crate::terminal::count;

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Data,
    /// An empty row, which is a step with missing values.
    Gap,
    /// An empty row, which is mere spacing.
    Blank,
    Note,
    Total,
    /// Words where values should be. This and the classes below are refused, unless they belong to a footer.
    Words,
    /// Words in a column of text and no values, which may be a row with a rare symbol.
    WordsOrSymbol,
    /// Values or symbols, with no time.
    NoTime,
    /// Values in too few or too many cells.
    Ragged,
}

#[derive(Clone)]
pub struct RowRules {
    /// The column that says when each row is: the fullest of times, or else the first of numbers that move one way.
    pub clock: Option<usize>,
    /// Whether a row of data may leave that cell empty.
    is_clock_optional: bool,
    /// Whether an empty row is a step with no values. In other tables such a step would say when it is, or whose.
    keeps_gaps: bool,
    /// The first column of text, where a spreadsheet would label a total.
    pub label: Option<usize>,
    /// Whether a word such as "Total" in that column has been seen to mark subtotals.
    pub has_subtotals: bool,
    /// The most words that a cell of each column of text usually has.
    most_words: Vec<Option<usize>>,
    pub keep: Vec<RangeInclusive<u64>>,
}

impl RowRules {
    pub fn new(head: &Head, types: &[ColumnType], uses: &Uses, keep: &[RangeInclusive<u64>]) -> Self {
        let filled = |column: usize| {
            head.column(column).iter().filter(|text| types[column].has_value(Cell::Text(text))).count()
        };
        let is_dated = |column: usize| matches!(types[column].kind, Kind::Times { kind: TimeKind::Date, .. });
        let times = (0..types.len()).rev().filter(|&column| matches!(types[column].kind, Kind::Times { .. }));
        let times =
            times.max_by_key(|&column| (uses.times.contains(&column), is_dated(column), filled(column)));
        let counter = || (0..types.len()).find(|&column| moves_one_way(&head.column(column), &types[column]));
        let clock = times.or_else(counter).filter(|_| types.len() > 1);
        let label = types.iter().position(ColumnType::is_text);
        let most_words = |column: usize| types[column].is_text().then(|| most_words(head.column(column)));
        Self {
            clock,
            // Rising numbers may be a measurement after all, and some tables give a date only where it changes.
            is_clock_optional: times
                .is_none_or(|times| !is_dated(times) || 4 * filled(times) < 3 * head.sample.len()),
            keeps_gaps: clock.is_none() && uses.groups.is_empty(),
            label,
            has_subtotals: clock.is_none()
                && label.is_some_and(|label| shows_subtotals(&head.sample, label, types)),
            most_words: (0..types.len()).map(most_words).collect(),
            keep: keep.into(),
        }
    }

    pub fn classify(&self, line: u64, cells: &[Cell], types: &[ColumnType]) -> Class {
        let fits = cells.len() == types.len();
        let as_data = if fits { Class::Data } else { Class::Ragged };
        let filled = || (0..cells.len()).filter(|&column| cells[column] != Cell::Empty);
        let text = |column: usize| cells.get(column).map(|cell| cell.text()).unwrap_or_default();
        let is_text = |column: usize| types.get(column).is_some_and(ColumnType::is_text);
        let has_value = |column: usize| cells.get(column).is_some_and(|&cell| types[column].has_value(cell));
        if filled().next().is_none() {
            return if fits && self.keeps_gaps { Class::Gap } else { Class::Blank };
        } else if is_listed(&self.keep, line) || self.clock.is_some_and(has_value) {
            return as_data;
        } else if (!is_text(0) && text(0).starts_with("# ")) || cells == [Cell::Text("```")] {
            return Class::Note;
        }

        let is_missing = |column: usize| types[column].numbers.is_missing(&text(column));
        let word_count = |column: usize| words(&text(column)).count();
        let is_prose = |column: usize| match self.most_words.get(column) {
            Some(&Some(most)) => word_count(column) > most,
            Some(None) => !has_value(column) && !is_missing(column),
            None => true,
        };
        // The commas of a sentence cut it into too few cells, of which some may be numbers; and a short record
        // that begins with a digit is a row cut short.
        let is_words_alone = (cells.len() < types.len() && is_prose(0) && word_count(0) > 2)
            || (filled().all(is_prose) && (fits || !text(0).starts_with(char::is_numeric)));
        if let Some(clock) = self.clock {
            let is_empty = is_missing(clock);
            // Beside nothing but symbols, an empty time and a few words may be a row that has lost its time.
            let may_be_row =
                is_empty && fits && (0..types.len()).all(|column| column == clock || is_text(column));
            if has_total(&text(if is_empty { self.label.unwrap_or(0) } else { clock })) {
                return Class::Total;
            } else if is_words_alone && !may_be_row && !text(clock).starts_with(char::is_numeric) {
                return Class::Note;
            } else if fits && !(is_empty && self.is_clock_optional) {
                return Class::NoTime;
            }
        } else if self.has_subtotals && self.label.is_some_and(|label| has_total(&text(label))) {
            return Class::Total;
        }
        match (is_words_alone, fits) {
            (false, _) => as_data,
            (true, false) if !is_text(0) => Class::Note,
            (true, true) if filled().all(is_text) => Class::WordsOrSymbol,
            // One word among numbers is more likely a mistyped or a missing value, and is refused as a cell.
            (true, true) if filled().count() == 1 && filled().all(|column| word_count(column) <= 1) => {
                Class::Data
            }
            _ => Class::Words,
        }
    }
}

/// Whether these cells are numbers that only rise or only fall. Whole numbers may start again, as months do.
fn moves_one_way(cells: &[&str], column: &ColumnType) -> bool {
    let values: Vec<_> = cells.iter().filter_map(|text| column.number(text)).collect();
    let [rises, falls] =
        [f64::lt, f64::gt].map(|is| values.windows(2).filter(|pair| is(&pair[0], &pair[1])).count());
    let turns = rises.min(falls);
    4 * turns + 3 <= rises.max(falls) && (turns == 0 || values.iter().all(|value| value.fract() == 0.0))
}

/// The most words in nine cells of ten, or in any text that comes twice.
fn most_words(mut cells: Vec<&str>) -> usize {
    cells.sort_by_cached_key(|text| (words(text).count(), *text));
    let longest_twice = cells.windows(2).rposition(|pair| pair[0] == pair[1]).unwrap_or(0);
    match cells.len() {
        ..5 => usize::MAX,
        length => words(cells[longest_twice.max((length - 1) * 9 / 10)]).count(),
    }
}

/// A record that is no plain row of data, or that may be none.
pub struct OddRecord {
    pub line: u64,
    /// How many rows of data come before it.
    pub row: usize,
    pub cells: Vec<String>,
    pub class: Class,
}

impl OddRecord {
    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(String::is_empty)
    }

    /// What the user is told of this record amid the rows, or else its refusal.
    pub fn note(&self, head: &Head) -> Result<String, Error> {
        let (record, unit) = (head.cite(self.line, &self.cells), head.unit);
        match self.class {
            Class::Gap => Ok(format!(
                "{unit} {} is empty, and each such {unit} is a step with missing values",
                self.line
            )),
            Class::Note => Ok(format!("{record} is left out, as are any other notes")),
            Class::Total => Ok(format!("{record} is left out, as are any other totals")),
            _ => Err(self.refusal(head, self.line)),
        }
    }

    /// The refusal of this record, whose ways out reach down to the `last` line.
    pub fn refusal(&self, head: &Head, last: u64) -> Error {
        let (record, lines) = (head.cite(self.line, &self.cells), span(self.line, last));
        let problem = match self.class {
            Class::Ragged => {
                let (cells, width) = (count(self.cells.len(), "cell"), head.names.len());
                return anyhow!(
                    "{record} has {cells} where the table has {width}; correct it, leave it out with --skip {lines}, or set --delimiter"
                );
            }
            Class::NoTime => "has something else in place of a time, or a time that needs --time-format",
            Class::Words | Class::WordsOrSymbol => "could be a note, or a step whose values are missing",
            _ => "looks like a row of totals",
        };
        anyhow!(
            "{record} {problem}; leave it out with --skip {lines}, or take it as data with --keep {lines} or --keep all"
        )
    }
}
