//! A table's columns: their names, what they hold, and how messages point at them.

use std::collections::HashMap;

use anyhow::{Result, anyhow, bail};

use super::calendar::is_calendar;
use super::notation::{dates_fall, mostly_falls};
use super::spelling::{Decimal, Spelling};
use super::{Batch, CHANGED, Cell, Grid, Head, Kind, ReadOptions, canonical, quoted};
use crate::terminal::{list, note};

const MAX_COLUMNS: usize = 100_000;

pub struct Table {
    pub names: Vec<String>,
    /// The columns that have each name, once it is [`folded`].
    places: HashMap<String, Vec<usize>>,
    /// Whether the file names its columns. If not, they are called x1, x2 and so on.
    pub has_header: bool,
    pub kinds: Vec<Kind>,
    /// Whether each column is a part of the time, such as the month.
    pub is_calendar: Vec<bool>,
    pub spelling: Spelling,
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
        let mut table = Self {
            names: Vec::new(),
            places: HashMap::new(),
            has_header: head.names.is_some(),
            kinds: Vec::new(),
            is_calendar: vec![false; head.width],
            spelling: Spelling::new(decimal, options.missing.clone()),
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
        for time in table.time_columns().into_iter().filter(|_| !options.form.file_order) {
            table.check_direction(time, &columns[time])?;
        }
        Ok(table)
    }

    pub(super) fn rename(&mut self, names: Vec<String>) {
        self.places.clear();
        for (column, name) in names.iter().enumerate() {
            self.places.entry(folded(name)).or_default().push(column);
        }
        self.names = names;
    }

    /// Exports often list the newest row first, and a model of them would run time backwards.
    fn check_direction(&self, time: usize, cells: &[&str]) -> Result<()> {
        let name = self.list([time]);
        let numbers: Vec<_> =
            cells.iter().filter_map(|&cell| self.spelling.number(Cell::Text(cell)).ok()).collect();
        if (self.kinds[time] == Kind::Dates && dates_fall(cells))
            || (self.is_calendar[time] && mostly_falls(&numbers))
        {
            bail!(
                "the dates in column {name} run backwards; sort the rows oldest first, or add --file-order"
            );
        }
        // Other falling numbers may be a countdown or a depth.
        if self.kinds[time] == Kind::Index && mostly_falls(&numbers) {
            note(format_args!("column {name} runs backwards, but the rows are taken in the file's order"));
        }
        Ok(())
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
            let number = self.spelling.number(grid.cells[row * grid.width + column]);
            *value = number.map_err(|problem| self.bad_cell(grid.places[row], column, problem))?;
        }
        Ok(())
    }

    pub fn bad_cell(&self, place: u64, column: usize, problem: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{} {place}, column {}: {problem}", self.unit, quoted(&self.names[column]))
    }
}

fn folded(name: &str) -> String {
    canonical(name.into()).to_lowercase().replace([' ', '_', '\''], "")
}
