//! What the start of a file shows.

use rapidhmm_table::{TimeKind, quoted};

use super::number::Decimal;

/// How many rows are studied to tell what a file holds.
pub const SAMPLE_ROWS: usize = 1000;

#[derive(Clone, Default)]
pub struct Head {
    pub names: Vec<String>,
    /// Whether the file names its columns. If not, they are called x1, x2 and so on.
    pub has_header: bool,
    /// The first rows, as text.
    pub sample: Vec<Vec<String>>,
    /// The type of each column. It is empty for text and for sheets, in which people may type anything anywhere.
    pub declared: Vec<Declared>,
    /// The columns that only label the rows, as a pandas index does.
    pub indexes: Vec<usize>,
    pub decimal: Decimal,
    /// What a record's place is called: "line" or "row".
    pub unit: &'static str,
    pub has_semicolons: bool,
    /// Whether the program that wrote the file would need a byte-order mark to read UTF-8.
    pub needs_mark: bool,
    /// What was left out above the first row.
    pub notes: Vec<String>,
}

/// The type that a file gives to a column.
#[derive(Clone)]
pub enum Declared {
    Numbers,
    /// Times, with the nanoseconds of a tick.
    Times(TimeKind, i64),
    Text,
    /// Symbols, with their own order if it is known.
    Categories(Vec<String>),
    /// Values that are only copied to the output.
    Unread,
}

impl Head {
    /// A column whose name is empty gets one from its place.
    pub fn new(names: impl IntoIterator<Item = String>, has_header: bool) -> Self {
        let name = |(name, place): (String, usize)| if name.is_empty() { format!("x{place}") } else { name };
        Self {
            names: names.into_iter().zip(1..).map(name).collect(),
            has_header,
            unit: "row",
            ..Self::default()
        }
    }

    /// The first cells of a column.
    pub fn column(&self, column: usize) -> Vec<&str> {
        self.sample.iter().map(|row| row.get(column).map_or("", String::as_str)).collect()
    }

    /// Whether the file's numbers have decimal commas, or would have if they had fractions.
    pub fn has_decimal_commas(&self) -> bool {
        self.decimal == Decimal::Comma || (self.has_semicolons && self.decimal == Decimal::Unknown)
    }

    /// A record for a message, as in `line 7 ("Total | 12")`.
    pub fn cite(&self, place: u64, cells: &[String]) -> String {
        format!("{} {place} ({})", self.unit, quoted(cells.join(" | ").trim_end_matches([' ', '|'])))
    }
}

/// Some lines as --skip takes them.
pub fn span(first: u64, last: u64) -> String {
    if last > first { format!("{first}-{last}") } else { first.to_string() }
}

pub fn is_listed(list: &[std::ops::RangeInclusive<u64>], line: u64) -> bool {
    list.iter().any(|lines| lines.contains(&line))
}
