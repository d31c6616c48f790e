//! What a table's rows of data look like, and so which rows are something else.

use std::collections::HashSet;

use crate::input::notation::{count_words, is_date, is_number};
use crate::input::spelling::Spelling;
use crate::input::{Cell, Kind, Table};

/// Fewer rows than this show no habits.
const FEWEST_ROWS: usize = 5;

pub struct Habits {
    columns: Vec<Column>,
    pub spelling: Spelling,
    /// The column that says when each row is: the time axis, or a part of the calendar.
    clock: Option<usize>,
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
    /// Values, with words where their time should be.
    WordsForTime,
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
        Self {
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
        let (rows, clock, measure) =
            (cells.chunks_exact(self.columns.len()), self.clock, self.measures.first().copied());
        let has_values =
            |row: &[Cell]| measure.is_some_and(|column| is_numeric(&row[column])) || is_full(row);
        rows.take_while(|row| has_values(row) && clock.is_none_or(|column| is_numeric(&row[column]))).count()
    }

    /// What a record of any width is, if it is no row of data.
    pub fn oddity(&self, cells: &[Cell]) -> Option<Oddity> {
        let opens_with_value = !self.columns[0].is_text;
        if opens_with_value && is_comment(cells) {
            return Some(Oddity::Note);
        }
        let mut filled = cells.iter().enumerate().filter(|(_, cell)| **cell != Cell::Empty).peekable();
        filled.peek()?;
        let is_timeless = self.is_timeless(cells);
        if !filled.all(|(column, cell)| self.is_prose(column, &cell.text())) {
            let has_words =
                |clock: usize| cells.get(clock).is_some_and(|time| self.is_prose(clock, &time.text()));
            return self.clock.filter(|&clock| is_timeless && has_words(clock)).map(|_| Oddity::WordsForTime);
        }
        let is_ragged = cells.len() != self.columns.len();
        if is_timeless || (is_ragged && opens_with_value && self.clock.is_none()) {
            return Some(Oddity::Note);
        }
        let lacks_values = is_ragged || cells.contains(&Cell::Empty) || opens_with_value;
        lacks_values.then_some(Oddity::NoteOrGap)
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
        let is_row =
            || text.contains([';', '\t', '|', ',']) && text.split([';', '\t', '|', ',']).any(is_number);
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
