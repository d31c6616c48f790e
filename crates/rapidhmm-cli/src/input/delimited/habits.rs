//! What a table's rows of data look like, and so which rows are something else.

use std::collections::HashSet;

use super::times::{Times, total_in};
use crate::input::notation::{count_words, is_date, is_number, words};
use crate::input::spelling::Spelling;
use crate::input::{Cell, Kind, Table};

/// Fewer rows than this show no habits.
const FEWEST_ROWS: usize = 5;

pub struct Habits {
    columns: Vec<Column>,
    pub spelling: Spelling,
    /// The column that says when each row is: the time axis, or a part of the calendar.
    clock: Option<usize>,
    /// That column, and any other parts of the calendar.
    times: Vec<Times>,
    /// The [labels](Self::labels) of rows that were seen to add up those above them.
    pub subtotal_labels: HashSet<String>,
    /// A column of text, and the word in it that was seen to mark subtotals.
    pub subtotal_word: Option<(usize, String)>,
    /// The columns of observed numbers.
    pub measures: Vec<usize>,
    /// Whether a row with nothing in it is a moment with no values, and not mere spacing.
    pub keeps_gaps: bool,
}

struct Column {
    is_text: bool,
    /// Nine cells in ten have no more words than this.
    usual_words: usize,
    /// The column's name, and the longer texts that come more than once.
    phrases: HashSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Oddity {
    /// Words alone, where a row of data would have had more.
    Note,
    /// Words alone, which may as well explain why a step has no values.
    NoteOrGap,
    /// Values, with a label of totals where their time should be.
    Subtotal,
    /// Values, with something else where their time should be, which is in this column.
    NoTime(usize),
}

impl Habits {
    pub fn new(table: &Table, sample: &[Vec<String>]) -> Self {
        let cells = |column: usize| sample.iter().map(move |row| row.get(column).map_or("", String::as_str));
        let column = |(column, &kind): (usize, &Kind)| {
            let mut words: Vec<_> = cells(column).map(count_words).collect();
            words.sort_unstable();
            let usual_words = match kind {
                _ if sample.len() < FEWEST_ROWS => usize::MAX,
                // A single word among numbers is more likely a mistyped or a missing one.
                Kind::Numbers if !table.is_calendar[column] && cells(column).any(is_number) => 1,
                Kind::Numbers | Kind::Index => 0,
                _ => words[(words.len() - 1) * 9 / 10],
            };
            let is_text = matches!(kind, Kind::Symbols | Kind::Remarks);
            let mut seen = HashSet::new();
            let repeats = |text: &&str| {
                kind == Kind::Symbols && count_words(text) > usual_words && !seen.insert(text.to_string())
            };
            let phrases =
                cells(column).filter(repeats).chain([&*table.names[column]]).map(String::from).collect();
            Column { is_text, usual_words, phrases }
        };
        let is_clock = |&column: &usize| {
            table.is_calendar[column]
                && 10 * cells(column).filter(|cell| is_number(cell)).count() > 9 * sample.len()
        };
        let clock = table.time_axis().or_else(|| (0..table.kinds.len()).find(is_clock));
        let mut measures = table.observed_columns();
        measures.retain(|&column| table.kinds[column] == Kind::Numbers && cells(column).any(is_number));
        let times = |column: usize| {
            let mut times = Times::new(table, column, &cells(column).collect::<Vec<_>>());
            times.is_optional |= clock != Some(column);
            times
        };
        let mut time_columns = table.time_columns();
        time_columns.extend(clock.filter(|clock| !time_columns.contains(clock)));
        Self {
            times: time_columns.into_iter().map(times).collect(),
            subtotal_labels: HashSet::new(),
            subtotal_word: None,
            columns: table.kinds.iter().enumerate().map(column).collect(),
            spelling: table.spelling.clone(),
            clock,
            measures,
            // A real row would at least say when it is, or whose.
            keeps_gaps: clock.or(table.group).is_none(),
        }
    }

    /// How many rows, from the first, pass a quick test that fails every blank row and [oddity](Self::oddity).
    pub fn count_ordinary(&self, cells: &[Cell]) -> usize {
        let is_numeric =
            |cell: &Cell| matches!(cell, Cell::Text(text) if matches!(text.as_bytes(), [b'-'..=b'9', ..]));
        let is_full = |row: &[Cell]| row.iter().all(|cell| !matches!(cell, Cell::Empty)) && !is_comment(row);
        let (rows, measure) = (cells.chunks_exact(self.columns.len()), self.measures.first().copied());
        let has_values =
            |row: &[Cell]| measure.is_some_and(|column| is_numeric(&row[column])) || is_full(row);
        let mut valued = rows.clone().take_while(|row| has_values(row)).count();
        if self.subtotal_word.is_some() {
            valued = rows.clone().take(valued).take_while(|row| !self.has_subtotal_word(row)).count();
        }
        self.times.iter().fold(valued, |count, times| {
            rows.clone().take(count).take_while(|row| times.surely_holds(&row[times.column])).count()
        })
    }

    /// What a record of any width is, if it is no row of data.
    pub fn oddity(&self, cells: &[Cell]) -> Option<Oddity> {
        let opens_with_value = !self.columns[0].is_text;
        if opens_with_value && is_comment(cells) {
            return Some(Oddity::Note);
        }
        if self.has_subtotal_word(cells) {
            return Some(Oddity::Subtotal);
        }
        let mut filled = cells.iter().enumerate().filter(|(_, cell)| **cell != Cell::Empty).peekable();
        filled.peek()?;
        let is_timeless = self.is_timeless(cells);
        let is_ragged = cells.len() != self.columns.len();
        if !filled.all(|(column, cell)| self.is_prose(column, &cell.text())) {
            // The commas of a sentence cut it into cells, of which some may be numbers.
            let is_sentence = || count_words(&cells[0].text()) > 2 && self.is_prose(0, &cells[0].text());
            return match cells.len() < self.columns.len() && is_timeless && opens_with_value && is_sentence()
            {
                true => Some(Oddity::Note),
                false => self.lack_of_time(cells),
            };
        }
        if is_timeless || (is_ragged && opens_with_value && self.clock.is_none()) {
            return Some(Oddity::Note);
        }
        let lacks_values = is_ragged || cells.contains(&Cell::Empty) || opens_with_value;
        lacks_values.then_some(Oddity::NoteOrGap)
    }

    fn has_subtotal_word(&self, cells: &[Cell]) -> bool {
        self.subtotal_word.as_ref().is_some_and(|(column, word)| {
            cells.get(*column).is_some_and(|cell| words(&cell.text()).any(|other| other == word))
        })
    }

    /// The first column of text, where a spreadsheet would label a subtotal that is not one of time.
    pub fn label_column(&self) -> Option<usize> {
        self.columns.iter().position(|column| column.is_text)
    }

    fn lack_of_time(&self, cells: &[Cell]) -> Option<Oddity> {
        let lacks = |times: &Times| {
            let time = cells.get(times.column).filter(|cell| !times.surely_holds(cell))?.text();
            if times.holds(&time) {
                return None;
            }
            let is_missing = self.spelling.is_missing_number(&time);
            let is_known = || {
                !self.subtotal_labels.is_empty()
                    && self.labels(cells).iter().any(|label| self.subtotal_labels.contains(label))
            };
            if total_in(&if is_missing && !times.is_optional { cells[0].text() } else { time }).is_some()
                || is_known()
            {
                return Some(Oddity::Subtotal);
            }
            (!is_missing || !times.is_optional).then_some(Oddity::NoTime(times.column))
        };
        self.times.iter().find_map(lacks)
    }

    /// What a row with no time is known by: the words that stand in its place, or else all of its cells.
    pub fn labels(&self, cells: &[Cell]) -> Vec<String> {
        let times = self.times.iter().filter_map(|times| Some((times, cells.get(times.column)?.text())));
        let strays =
            times.filter(|(times, text)| !times.holds(text) && !self.spelling.is_missing_number(text));
        let mut labels: Vec<_> =
            strays.flat_map(|(_, text)| words(&text).map(String::from).collect::<Vec<_>>()).collect();
        if labels.is_empty() {
            labels.push(cells.iter().map(|cell| cell.text()).collect::<Vec<_>>().join("|"));
        }
        labels
    }

    /// Whether the table has a clock, and the row has nothing in it that could be a time.
    pub fn is_timeless(&self, cells: &[Cell]) -> bool {
        self.clock.is_some_and(|clock| {
            let time = cells.get(clock).map(|cell| cell.text()).unwrap_or_default();
            // A date in another language is no date to us, but it has digits, and no more words than the rest.
            let has_digit = time.contains(|c: char| c.is_ascii_digit());
            !time.starts_with(|c: char| c.is_ascii_digit()) && (!has_digit || self.is_prose(clock, &time))
        })
    }

    /// Whether the text has more words than the column's values do.
    fn is_prose(&self, column: usize, text: &str) -> bool {
        let words = count_words(text);
        let Some(Column { usual_words, phrases, .. }) = self.columns.get(column) else { return words > 0 };
        // Cells that another delimiter parts are data, however wrongly written.
        let is_row = || {
            let cells = || text.split([';', '\t', '|', ',']);
            let is_sentence = text.contains(": ") || cells().any(|cell| count_words(cell) > 2);
            cells().count() > 1 && cells().any(is_number) && !is_sentence
        };
        let is_value = || {
            self.spelling.is_missing_number(text) || phrases.contains(text) || (words <= 2 && is_date(text))
        };
        words > *usual_words && !is_value() && !is_row()
    }
}

#[inline]
fn is_comment(cells: &[Cell]) -> bool {
    matches!(cells, [Cell::Text(text), ..] if text.starts_with("# "))
}
