//! The values of a table as its file holds them, and the batches in which they arrive.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::Result;

use super::time_type::TimeType;

/// A dash with the padding that a spreadsheet's accounting format gives to a zero.
pub const ACCOUNTING_ZERO: &str = " -   ";
/// About how many cells a batch of a binary file holds.
pub const BATCH_CELLS: usize = 1 << 16;
/// How many cells a grid holds: few enough to stay in the nearest cache.
const GRID_CELLS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Empty,
    Integer(i64),
    Number(f64),
    Single(f32),
    Time(i64, &'a TimeType),
    Text(&'a str),
    /// Text with spaces around it, which are no part of its value.
    Padded(&'a str),
    /// Padded text in which each quotation mark is still doubled, and a line may end in `\r\n`.
    Escaped(&'a str),
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn of_text(text: &'a str) -> Self {
        match text.as_bytes() {
            [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => Self::Text(text),
            _ => match unpadded(text).len() {
                0 => Self::Empty,
                length if length == text.len() => Self::Text(text),
                _ => Self::Padded(text),
            },
        }
    }

    /// The value as text.
    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Padded(text) => unpadded(text).into(),
            Self::Escaped(text) => Self::Escaped(unpadded(text)).as_typed(),
            other => other.as_typed(),
        }
    }

    /// The value as text, with any padding.
    pub fn as_typed(self) -> Cow<'a, str> {
        match self {
            Self::Integer(value) => value.to_string().into(),
            Self::Number(value) if !value.is_nan() => {
                number_text(&mut zmij::Buffer::new(), value).to_owned().into()
            }
            Self::Single(value) if !value.is_nan() => {
                number_text(&mut zmij::Buffer::new(), value).to_owned().into()
            }
            Self::Time(ticks, time_type) => time_type.spell(ticks).into(),
            Self::Text(text) | Self::Padded(text) => text.into(),
            Self::Escaped(text) => text.replace("\"\"", "\"").replace("\r\n", "\n").into(),
            _ => "".into(),
        }
    }
}

fn unpadded(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\0')
}

/// The shortest text that reads back as `value`. A whole number has no decimal point.
pub fn number_text(buffer: &mut zmij::Buffer, value: impl zmij::Float) -> &str {
    let text = buffer.format(value);
    text.strip_suffix(".0").unwrap_or(text)
}

pub fn texts(cells: &[Cell]) -> Vec<String> {
    cells.iter().map(|cell| cell.text().into_owned()).collect()
}

/// Some consecutive records, which any thread can split into cells.
pub trait Batch: Send + Sync {
    fn grids(&self, visit: &mut Visit) -> Result<()>;
}

pub type Batches<'a> = Box<dyn Iterator<Item = Result<Box<dyn Batch + 'a>>> + Send + 'a>;
pub type Visit<'a> = dyn FnMut(&Grid) -> Result<()> + 'a;

/// A few records at a time, so that each column is parsed in a tight loop of its own.
#[derive(Default)]
pub struct Grid<'a> {
    pub width: usize,
    /// Each record's line or row in its file.
    pub places: Vec<u64>,
    /// Record after record.
    pub cells: Vec<Cell<'a>>,
    /// The records of another width, each with its index. In `cells` they are empty.
    pub ragged: Vec<(usize, Vec<Cell<'a>>)>,
}

impl<'a> Grid<'a> {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// Shows `visit` the records at these places. `fill` appends the cells of each, given its index among them.
    pub fn visit_all(
        width: usize,
        places: Range<u64>,
        visit: &mut Visit,
        mut fill: impl FnMut(usize, &mut Vec<Cell<'a>>),
    ) -> Result<()> {
        let mut grid = Self::new(width);
        for (row, place) in places.enumerate() {
            fill(row, &mut grid.cells);
            grid.places.push(place);
            if grid.room() == 0 {
                grid.hand_to(visit)?;
            }
        }
        grid.hand_to(visit)
    }

    /// Adds a record of any width. Empty cells past the last column do not count, and a blank line is one cell.
    pub fn push(&mut self, place: u64, cells: &[Cell<'a>]) {
        match cells.split_at_checked(self.width) {
            Some((cells, extra)) if extra.iter().all(|cell| *cell == Cell::Empty) => self.cells.extend(cells),
            _ => {
                self.ragged
                    .extend((self.width > 1 || !cells.is_empty()).then(|| (self.places.len(), cells.into())));
                self.cells.resize(self.cells.len() + self.width, Cell::Empty);
            }
        }
        self.places.push(place);
    }

    /// How many more records it should take.
    #[inline]
    pub fn room(&self) -> usize {
        GRID_CELLS.saturating_sub(self.cells.len()).div_ceil(self.width)
    }

    /// Shows `visit` the records, if there are any, and forgets them.
    pub fn hand_to(&mut self, visit: &mut Visit) -> Result<()> {
        let outcome = if self.places.is_empty() { Ok(()) } else { visit(self) };
        self.places.clear();
        self.cells.clear();
        self.ragged.clear();
        outcome
    }

    #[inline]
    pub fn record(&self, index: usize) -> &[Cell<'a>] {
        match self.ragged.binary_search_by_key(&index, |ragged| ragged.0) {
            Ok(found) => &self.ragged[found].1,
            Err(_) => &self.cells[index * self.width..][..self.width],
        }
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = &Cell<'a>> {
        self.cells.chunks_exact(self.width).map(move |record| &record[column])
    }
}
