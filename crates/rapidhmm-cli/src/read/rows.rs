//! Which records are rows of data. A record is one if its time parses or, in a table with no times, any of its
//! numbers. This module says what the others are.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::RangeInclusive;

use anyhow::{Error, anyhow};
use rapidhmm_table::TimeKind;

use super::cell::Cell;
use super::head::{Head, is_listed, span};
use super::kind::{ColumnType, Kind, Uses};
use crate::terminal::count;

/// What spreadsheets and their users call a row of totals.
const TOTALS: &str = "total totals subtotal subtotals sum average mean ytd summe zwischensumme gesamt gesamtsumme \
    ergebnis gesamtergebnis mittelwert somme moyenne suma promedio soma totale totaal subtotaal eindtotaal summa \
    итог итого всего 合计 小计 总计 合計 小計 総計 합계 소계";

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Data,
    /// An empty row, which is a step with missing values.
    Gap,
    /// An empty row, which is mere spacing.
    Blank,
    Note,
    Total,
    /// It is refused, unless it turns out to belong to a footer.
    Stray(Fault),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Words where values should be.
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
    /// Whether a row with nothing in it is a step with no values. Otherwise it would say when it is, or whose.
    keeps_gaps: bool,
    /// The first column of text, where a spreadsheet would label a total.
    pub label: Option<usize>,
    /// Whether a word such as "Total" in that column has been seen to mark subtotals.
    pub has_subtotals: bool,
    /// For each column, the most words of nine cells in ten, and the longer texts that come more than once.
    usual_texts: Vec<(usize, HashSet<String>)>,
    pub keep: Vec<RangeInclusive<u64>>,
}

impl RowRules {
    pub fn new(head: &Head, types: &[ColumnType], uses: &Uses, keep: &[RangeInclusive<u64>]) -> Self {
        let values = |column: usize| {
            head.column(column).into_iter().filter(move |text| types[column].has_value(Cell::Text(text)))
        };
        let counts_steps = |&column: &usize| {
            let values: Vec<_> = values(column)
                .filter_map(|text| types[column].numbers.parse(Cell::Text(text)).ok())
                .collect();
            let [rises, falls] =
                [f64::lt, f64::gt].map(|is| values.windows(2).filter(|pair| is(&pair[0], &pair[1])).count());
            // Whole numbers may start again, as months do.
            let turns = rises.min(falls);
            4 * turns + 3 <= rises.max(falls)
                && (turns == 0 || values.iter().all(|value| value.fract() == 0.0))
        };
        let is_dated = |column: usize| matches!(types[column].kind, Kind::Times { kind: TimeKind::Date, .. });
        let times = (0..types.len()).rev().filter(|&column| matches!(types[column].kind, Kind::Times { .. }));
        let times = times
            .max_by_key(|&column| (uses.times.contains(&column), is_dated(column), values(column).count()));
        let clock = times.or_else(|| (0..types.len()).find(counts_steps)).filter(|_| types.len() > 1);
        let usual_texts = |column: usize| {
            let (mut cells, mut seen) = (head.column(column), HashSet::new());
            cells.sort_by_cached_key(|text| words(text).count());
            let most =
                if cells.len() < 5 { usize::MAX } else { words(cells[(cells.len() - 1) * 9 / 10]).count() };
            let is_phrase = |text: &&str| {
                types[column].is_text() && words(text).count() > most && !seen.insert(text.to_string())
            };
            (most, cells.into_iter().filter(is_phrase).map(String::from).collect())
        };
        Self {
            clock,
            // Rising numbers may be a measurement after all, and some tables give a date only where it changes.
            is_clock_optional: times
                .is_none_or(|times| !is_dated(times) || 4 * values(times).count() < 3 * head.sample.len()),
            keeps_gaps: clock.is_none() && uses.groups.is_empty(),
            label: types.iter().position(ColumnType::is_text),
            has_subtotals: false,
            usual_texts: (0..types.len()).map(usual_texts).collect(),
            keep: keep.into(),
        }
    }

    pub fn judge(&self, line: u64, cells: &[Cell], types: &[ColumnType]) -> Verdict {
        let record = Candidate { rules: self, cells, types };
        let is_comment = || !record.is_text(0) && record.text(0).starts_with("# ");
        match self.clock {
            _ if record.filled().next().is_none() => {
                if record.fits() && self.keeps_gaps {
                    Verdict::Gap
                } else {
                    Verdict::Blank
                }
            }
            _ if is_listed(&self.keep, line) => record.as_data(),
            Some(clock) if record.has_value(clock) => record.as_data(),
            _ if is_comment() || cells == [Cell::Text("```")] => Verdict::Note,
            Some(clock) => record.without_time(clock),
            None if self.has_subtotals && self.label.is_some_and(|label| has_total(&record.text(label))) => {
                Verdict::Total
            }
            None => record.by_its_words(),
        }
    }
}

/// A record that may be a row of data.
struct Candidate<'a> {
    rules: &'a RowRules,
    cells: &'a [Cell<'a>],
    types: &'a [ColumnType],
}

impl Candidate<'_> {
    /// The verdict in a table with times, when this record's cell for the time does not parse.
    fn without_time(&self, clock: usize) -> Verdict {
        let is_empty = self.is_missing(clock);
        // Beside nothing but symbols, an empty time and a few words may be a row that has lost its time.
        let has_numbers = || (0..self.types.len()).any(|column| column != clock && !self.is_text(column));
        if has_total(&self.text(if is_empty { self.rules.label.unwrap_or(0) } else { clock })) {
            Verdict::Total
        } else if !self.text(clock).starts_with(char::is_numeric)
            && self.is_words_alone()
            && (!is_empty || !self.fits() || has_numbers())
        {
            Verdict::Note
        } else if self.fits() && !(is_empty && self.rules.is_clock_optional) {
            Verdict::Stray(Fault::NoTime)
        } else {
            self.by_its_words()
        }
    }

    /// The verdict where no time tells a row from a note.
    fn by_its_words(&self) -> Verdict {
        let is_one_word =
            || self.filled().count() == 1 && self.filled().all(|column| self.words(column) <= 1);
        match (self.is_words_alone(), self.fits()) {
            (false, _) => self.as_data(),
            (true, false) if !self.is_text(0) => Verdict::Note,
            (true, true) if self.filled().all(|column| self.is_text(column)) => {
                Verdict::Stray(Fault::WordsOrSymbol)
            }
            // One word among numbers is more likely a mistyped or a missing value, and is refused as a cell.
            (true, true) if is_one_word() => Verdict::Data,
            _ => Verdict::Stray(Fault::Words),
        }
    }

    fn as_data(&self) -> Verdict {
        if self.fits() { Verdict::Data } else { Verdict::Stray(Fault::Ragged) }
    }

    /// Whether no cell holds what its column usually does. The commas of a sentence cut it into too few cells, of
    /// which some may be numbers; and a short record that begins with a digit is a row cut short.
    fn is_words_alone(&self) -> bool {
        let is_sentence = self.cells.len() < self.types.len() && self.is_prose(0) && self.words(0) > 2;
        let is_cut_short = || !self.fits() && self.text(0).starts_with(char::is_numeric);
        is_sentence || (self.filled().all(|column| self.is_prose(column)) && !is_cut_short())
    }

    fn is_prose(&self, column: usize) -> bool {
        match self.rules.usual_texts.get(column).filter(|_| self.is_text(column)) {
            Some((most, phrases)) => self.words(column) > *most && !phrases.contains(&*self.text(column)),
            None => !self.has_value(column) && !self.is_missing(column),
        }
    }

    fn fits(&self) -> bool {
        self.cells.len() == self.types.len()
    }

    fn filled(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|&column| self.cells[column] != Cell::Empty)
    }

    fn text(&self, column: usize) -> Cow<'_, str> {
        self.cells.get(column).map(|cell| cell.text()).unwrap_or_default()
    }

    fn words(&self, column: usize) -> usize {
        words(&self.text(column)).count()
    }

    fn has_value(&self, column: usize) -> bool {
        self.types.get(column).zip(self.cells.get(column)).is_some_and(|(of, &cell)| of.has_value(cell))
    }

    fn is_missing(&self, column: usize) -> bool {
        self.types.get(column).is_some_and(|of| of.numbers.is_missing(&self.text(column)))
    }

    fn is_text(&self, column: usize) -> bool {
        self.types.get(column).is_some_and(ColumnType::is_text)
    }
}

/// A record that is no plain row of data.
pub struct OddRecord {
    pub line: u64,
    /// How many rows of data come before it.
    pub row: usize,
    pub cells: Vec<String>,
    pub verdict: Verdict,
}

impl OddRecord {
    /// The refusal of this record, whose ways out reach down to the `last` line.
    pub fn refusal(&self, head: &Head, last: u64) -> Error {
        let (record, lines) = (head.cite(self.line, &self.cells), span(self.line, last));
        let doubt = match self.verdict {
            Verdict::Stray(Fault::Ragged) => {
                let (cells, width) = (count(self.cells.len(), "cell"), head.names.len());
                return anyhow!(
                    "{record} has {cells} where the table has {width}; correct it, leave it out with --skip {lines}, or set --delimiter"
                );
            }
            Verdict::Stray(Fault::NoTime) => {
                "has something else in place of a time, or a time that needs --time-format"
            }
            Verdict::Stray(_) => "could be a note, or a step whose values are missing",
            _ => "looks like a row of totals",
        };
        anyhow!(
            "{record} {doubt}; leave it out with --skip {lines}, or take it as data with --keep {lines} or --keep all"
        )
    }
}

/// The text's runs of letters. One letter alone is no word.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|run| run.chars().nth(1).is_some())
}

pub fn has_total(text: &str) -> bool {
    words(text).map(str::to_lowercase).any(|word| TOTALS.split(' ').any(|total| total == word))
}
