//! A table's columns: their names, what they hold, and how messages point at them.

use std::collections::HashMap;

use anyhow::{Result, anyhow, bail};

use super::calendar::{is_calendar, joint};
use super::direction::is_newest_first;
use super::notation::{is_number, split_suffix};
use super::spelling::{Decimal, Flaw, Spelling, shell_word};
use super::style::Style;
use super::{Batch, CHANGED, Cell, Grid, Head, Identity, Kind, ReadOptions, canonical, quoted};
use crate::terminal::list;

const MAX_COLUMNS: usize = 100_000;
/// Words for an amount too small to measure.
const NEAR_ZERO: [&str; 5] = ["t", "tr", "trace", "bdl", "zero"];

pub struct Table {
    pub names: Vec<String>,
    /// The columns that have each name, once it is [`folded`].
    places: HashMap<String, Vec<usize>>,
    /// Whether the file names its columns. If not, they are called x1, x2 and so on.
    pub has_header: bool,
    pub kinds: Vec<Kind>,
    /// Whether each column is a part of the time, such as the month.
    pub is_calendar: Vec<bool>,
    pub identities: Vec<Identity>,
    pub spelling: Spelling,
    styles: Vec<Style>,
    /// Whether each sequence is to be read from its last row to its first.
    pub is_newest_first: bool,
    pub has_semicolons: bool,
    /// Whether the program that wrote the file would need a byte-order mark to read UTF-8.
    pub needs_mark: bool,
    /// The column that tells sequences apart.
    pub group: Option<usize>,
    /// What a row's place is called: "line", "row" or "position".
    pub unit: &'static str,
}

impl Table {
    pub(super) fn new(head: &Head, options: &ReadOptions, unit: &'static str) -> Result<Self> {
        if head.width > MAX_COLUMNS {
            bail!(
                "the table has {} columns, and the limit is {MAX_COLUMNS}; time should run down the rows",
                head.width
            );
        }
        let cells = |column: usize| {
            head.sample.iter().map(|row| row.get(column).map_or("", String::as_str)).collect()
        };
        let columns: Vec<Vec<&str>> = (0..head.width).map(cells).collect();
        let decimal = options.form.decimal.unwrap_or_else(|| match head.decimal {
            Decimal::Point => Decimal::Point,
            unsettled => Decimal::detect(&columns, unsettled),
        });
        let name = |column: usize| {
            let given =
                head.names.as_ref().map(|names| names[column].clone()).filter(|name| !name.is_empty());
            given.unwrap_or_else(|| format!("x{}", column + 1))
        };
        let spelling = Spelling::new(decimal, options.words.clone());
        let mut table = Self {
            names: Vec::new(),
            places: HashMap::new(),
            has_header: head.names.is_some(),
            kinds: Vec::new(),
            is_calendar: vec![false; head.width],
            identities: Vec::new(),
            styles: Style::of_columns(&columns, &head.padded_dashes, &spelling),
            spelling,
            is_newest_first: false,
            has_semicolons: false,
            needs_mark: false,
            group: None,
            unit,
        };
        table.rename((0..head.width).map(name).collect());
        table.group = options.group.as_deref().map(|name| table.find(name)).transpose()?;
        table.group = table.group.or_else(|| table.find(options.usual_group.as_ref()?).ok());
        let groups = table.group.map(|group| &columns[group][..]);
        table.kinds = columns.iter().map(|cells| Kind::of_column(cells, groups, &table.spelling)).collect();
        // pandas saves its index beside the data, in whatever order sorting and filtering have left it.
        for (column, name) in head.names.iter().flatten().enumerate() {
            let is_index =
                name.starts_with("__index_level_") || (column == 0 && ["", "Unnamed: 0"].contains(&&**name));
            if is_index && table.kinds[column] == Kind::Numbers {
                table.kinds[column] = Kind::Index;
            }
        }
        // A table's only column is its data, even if it rises steadily or never repeats.
        match table.kinds[..] {
            [Kind::Index] => table.kinds[0] = Kind::Numbers,
            [Kind::Remarks] => table.kinds[0] = Kind::Symbols,
            _ => {}
        }
        for column in (0..head.width).filter(|&column| head.width > 1 && Some(column) != table.group) {
            table.is_calendar[column] =
                is_calendar(&folded(&table.names[column]), &columns[column], &table.spelling);
        }
        let times = table.time_axis().map(|time| &columns[time][..]);
        let identity = |(name, cells): (&String, &Vec<&str>)| Identity::of(&folded(name), cells, times);
        table.identities = table.names.iter().zip(&columns).map(identity).collect();
        table.is_newest_first =
            options.form.newest_first || (!options.form.file_order && is_newest_first(&table, &head.sample)?);
        Ok(table)
    }

    pub(super) fn rename(&mut self, names: Vec<String>) {
        self.places.clear();
        for (column, name) in names.iter().enumerate() {
            self.places.entry(folded(name)).or_default().push(column);
        }
        self.names = names;
    }

    /// Finds a column by its exact name, or else without regard to case, spaces and underscores.
    pub fn find(&self, name: &str) -> Result<usize> {
        let mut found = self.places.get(&folded(name)).cloned().unwrap_or_default();
        if found.iter().any(|&column| self.names[column] == name) {
            found.retain(|&column| self.names[column] == name);
        }
        match found[..] {
            [column] => Ok(column),
            [] => {
                let hint = if self.has_header {
                    ""
                } else {
                    " (no header was found; if there is one, add --header yes)"
                };
                bail!(
                    "there is no column {}; the columns are {}{hint}",
                    quoted(name),
                    self.list(0..self.names.len())
                )
            }
            _ => bail!("{} columns are called {}; give each its own name", found.len(), quoted(name)),
        }
    }

    /// The column that tells the time: dates if there are any, or else an index.
    pub fn time_axis(&self) -> Option<usize> {
        let first = |kind| {
            (0..self.kinds.len()).rfind(|&column| self.kinds[column] == kind && Some(column) != self.group)
        };
        first(Kind::Dates).or_else(|| first(Kind::Index))
    }

    /// The columns that label a row: the time axis, or else all the parts of the calendar.
    pub fn time_columns(&self) -> Vec<usize> {
        match self.time_axis().filter(|&time| !self.is_calendar[time]) {
            Some(time) => vec![time],
            None => (0..self.names.len()).filter(|&column| self.is_calendar[column]).collect(),
        }
    }

    /// What stands between two of those columns in a label.
    pub fn joint(&self, first: usize, second: usize) -> char {
        joint(&folded(&self.names[first]), &folded(&self.names[second]))
    }

    /// Whether the file's numbers have decimal commas, or would have if they had fractions.
    pub fn has_decimal_commas(&self) -> bool {
        self.spelling.decimal == Decimal::Comma
            || (self.has_semicolons && self.spelling.decimal == Decimal::Unknown)
    }

    /// The columns that a model would describe, unless told otherwise.
    pub fn observed_columns(&self) -> Vec<usize> {
        let is_observed = |&column: &usize| {
            matches!(self.kinds[column], Kind::Numbers | Kind::Symbols)
                && !self.is_calendar[column]
                && Some(column) != self.group
        };
        (0..self.kinds.len()).filter(is_observed).collect()
    }

    /// The names of some columns, for a message.
    pub fn list(&self, columns: impl IntoIterator<Item = usize>) -> String {
        list(columns.into_iter().map(|column| quoted(&self.names[column])))
    }

    /// An error that points at a cell, given its row's index in a batch.
    pub fn bad_row(
        &self,
        batch: &dyn Batch,
        row: usize,
        column: usize,
        problem: impl Fn(Cell) -> String,
    ) -> anyhow::Error {
        let mut rows = 0..;
        let search = batch.rows(&mut |place, cells| match rows.next() == Some(row) {
            true => Err(self.bad_cell(place, column, problem(cells[column]))),
            false => Ok(()),
        });
        search.err().unwrap_or_else(|| anyhow!(CHANGED))
    }

    /// A column's numbers however they are spelled, or an error that points at a cell.
    pub fn numbers(&self, grid: &Grid, column: usize, values: &mut [f64]) -> Result<()> {
        self.spelling.plain_numbers(&grid.cells[column..], grid.width, values);
        if self.spelling.all_stand(values) {
            return Ok(());
        }
        for (row, value) in values.iter_mut().enumerate().filter(|(_, value)| !self.spelling.stands(**value))
        {
            let (cells, place) = (&grid.cells[row * grid.width..][..grid.width], grid.places[row]);
            *value = self.number(column, cells[column]).map_err(|flaw| match flaw {
                Flaw::NoNumber => self.bad_cell(place, column, self.advice(place, cells, column)),
                Flaw::Other(problem) => self.bad_cell(place, column, problem),
            })?;
        }
        Ok(())
    }

    /// One cell of a column as a finite number, or NaN if it is missing.
    pub fn number(&self, column: usize, cell: Cell) -> Result<f64, Flaw> {
        self.styles[column].number(cell, &self.spelling)
    }

    /// The way out that fits a cell that is no number. Skipping a row of data would shift all later ones in time.
    fn advice(&self, place: u64, cells: &[Cell], column: usize) -> String {
        let text = cells[column].text();
        let missing = self.spelling.missing_flag(&text);
        let has_digit = |text: &str| text.contains(|c: char| c.is_ascii_digit());
        let is_data =
            |cell: &Cell| is_number(&cell.text()) || cell.text().starts_with(|c: char| c.is_ascii_digit());
        let way_out = match split_suffix(&text) {
            _ if self.unit == "line" && cells.len() > 1 && !cells.iter().any(is_data) => format!(
                "if the line holds units or a note, add --skip {place}; if the word stands for no value, add {missing}"
            ),
            Some(_) => format!(
                "remove the letters, or if the column holds codes, add --family {}=categorical",
                shell_word(&self.names[column])
            ),
            None if has_digit(&text) => format!("correct it, or if it stands for no value, add {missing}"),
            None if NEAR_ZERO.contains(&&*text.to_lowercase()) => {
                format!("if it stands for a trace, add --zero {text}; if for no value, {missing}")
            }
            None => format!("if it stands for no value, add {missing}; or else correct it"),
        };
        format!("{} is not a finite number; {way_out}", quoted(&text))
    }

    pub fn bad_cell(&self, place: u64, column: usize, problem: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{} {place}, column {}: {problem}", self.unit, quoted(&self.names[column]))
    }
}

pub(super) fn folded(name: &str) -> String {
    canonical(name.into()).to_lowercase().replace([' ', '_', '\''], "")
}
