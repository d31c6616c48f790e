//! One batch of cells, parsed into numbers, ticks and codes.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use rapidhmm_table::{Schema, Times, quoted};

use super::cell::{Batch, Cell, Grid, texts};
use super::dictionary::Dictionary;
use super::head::{Head, is_listed};
use super::kind::{ColumnType, Kind, Uses};
use super::rows::{Class, OddRecord, RowRules};

/// These mean "missing" among the symbols of a text file, in exactly this case. "None" and "?" may well be symbols.
#[rustfmt::skip]
const MISSING_SYMBOLS: [&str; 17] = [
    "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A", "<NA>", "n.a.", "k.A.", "k. A.", "n/d", "N/D", "n.d.", "#NV", "#N/D",
];

#[derive(Clone)]
pub struct Parser {
    pub head: Head,
    pub types: Vec<ColumnType>,
    pub uses: Uses,
    /// A file that declares its types has none, since each of its records is a row.
    pub rules: Option<RowRules>,
    /// The columns of numbers: those that the model reads, as it reads them, and then the others.
    pub matrices: [Vec<usize>; 2],
    pub times: Vec<usize>,
    pub texts: Vec<usize>,
    /// The column in which a value shows that a record is a row of data.
    witness: Option<usize>,
    is_needed: Vec<bool>,
}

/// The values of one batch, with an array for each of the parser's matrices, times and texts.
#[derive(Default)]
pub struct Parsed {
    pub rows: usize,
    pub numbers: [Vec<f64>; 2],
    pub ticks: Vec<Vec<i64>>,
    pub codes: Vec<(Vec<i32>, Dictionary)>,
    /// The first row and the first line of each run of rows that lie on consecutive lines.
    pub runs: Vec<[u64; 2]>,
    /// The records that are neither rows nor blank, and the first empty row that is a step.
    pub odd: Vec<OddRecord>,
    has_gap: bool,
    /// Room for one column of a grid.
    column: Vec<f64>,
}

impl Parser {
    pub(super) fn new(head: Head, types: Vec<ColumnType>, uses: Uses, schema: &Schema) -> Self {
        let columns = |is_kind: fn(&Kind) -> bool| {
            (0..types.len()).filter(|&column| is_kind(&types[column].kind)).collect::<Vec<_>>()
        };
        let mut is_needed = vec![false; types.len()];
        let mut needed = uses.needed.clone();
        needed.retain(|&column| {
            !std::mem::replace(&mut is_needed[column], true) && matches!(types[column].kind, Kind::Numbers)
        });
        let numbers = columns(|kind| matches!(kind, Kind::Numbers));
        let others: Vec<_> = numbers.iter().copied().filter(|&column| !is_needed[column]).collect();
        uses.numbers.iter().chain(&uses.labels).for_each(|&column| is_needed[column] = true);
        let rules = head.declared.is_empty().then(|| RowRules::new(&head, &types, &uses, &schema.text.keep));
        let first_number = needed.iter().chain(&others).next().copied();
        let witness = rules
            .as_ref()
            .filter(|rules| !rules.has_subtotals)
            .and_then(|rules| rules.clock.or(first_number));
        let (times, texts) =
            (columns(|kind| matches!(kind, Kind::Times { .. })), columns(|kind| matches!(kind, Kind::Text)));
        Self { matrices: [needed, others], times, texts, head, types, uses, rules, witness, is_needed }
    }

    /// A parser that does not read these columns, if that spares any. It still tells the rows as this one does.
    pub fn without(&self, columns: &[usize]) -> Option<Self> {
        let spared: HashSet<_> =
            columns.iter().copied().filter(|&column| Some(column) != self.witness).collect();
        let mut lean = self.clone();
        lean.matrices[1].retain(|column| !spared.contains(column));
        lean.texts.retain(|column| !spared.contains(column));
        (lean.columns().count() < self.columns().count()).then_some(lean)
    }

    /// The columns that are read.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.matrices.iter().chain([&self.times, &self.texts]).flatten().copied()
    }

    /// The usual words for a missing symbol. The user's own words replace them, so that "NA" can be a symbol; and
    /// it is always one in a typed file, or as the name of a sequence.
    pub(super) fn missing_symbols(&self, column: usize) -> &'static [&'static str] {
        let has_own = self.types[column].numbers.missing.iter().any(|word| word.parse::<f64>().is_err());
        if has_own || self.rules.is_none() || self.uses.groups.contains(&column) {
            &[]
        } else {
            &MISSING_SYMBOLS
        }
    }

    /// Parses each grid as if all its records were rows, as nearly all are, and sorts them only if that fails.
    pub(super) fn parse(&self, batch: &dyn Batch) -> Result<Parsed> {
        let codes = self.texts.iter().map(|_| Default::default()).collect();
        let mut parsed = Parsed { ticks: vec![Vec::new(); self.times.len()], codes, ..Parsed::default() };
        batch.grids(&mut |grid| {
            let (start, outcome) = (parsed.rows, self.append(grid, &mut parsed));
            let Some(rules) = self.rules.as_ref().filter(|_| !matches!(outcome, Ok(true))) else {
                return outcome.map(drop);
            };
            // In a table with no times, anything like a number makes a row. That is quicker to see than to parse.
            let witness = self.witness.filter(|_| rules.clock.is_none());
            let classify = |(index, &line): (usize, &u64)| match witness
                .map(|column| grid.cells[index * grid.width + column])
            {
                Some(Cell::Text(text))
                    if text.ends_with(|c: char| c.is_ascii_digit()) && !text.contains(' ') =>
                {
                    Class::Data
                }
                _ => rules.classify(line, grid.record(index), &self.types),
            };
            let classes: Vec<_> = grid.places.iter().enumerate().map(classify).collect();
            if classes.iter().all(|&class| class == Class::Data || (class == Class::Gap && parsed.has_gap)) {
                return outcome.map(drop);
            }
            let mut rows = Grid::new(grid.width);
            for (index, (&line, class)) in grid.places.iter().zip(classes).enumerate() {
                let (row, cells) = (start + rows.places.len(), grid.record(index));
                if let Class::Data | Class::Gap = class {
                    rows.push(line, cells);
                }
                let is_later_gap = class == Class::Gap && std::mem::replace(&mut parsed.has_gap, true);
                if !matches!(class, Class::Data | Class::Blank) && !is_later_gap {
                    parsed.odd.push(OddRecord { line, row, cells: texts(cells), class });
                }
            }
            self.truncate(&mut parsed, start);
            rows.hand_to(&mut |rows| self.append(rows, &mut parsed).map(drop))
        })?;
        Ok(parsed)
    }

    /// Parses every record of a grid as a row, and tells whether each has a value that shows it to be one.
    fn append(&self, grid: &Grid, parsed: &mut Parsed) -> Result<bool> {
        let (start, rows, mut are_rows) = (parsed.rows, grid.places.len(), false);
        for (columns, matrix) in self.matrices.iter().zip(&mut parsed.numbers) {
            let width = columns.len();
            matrix.resize((start + rows) * width, 0.0);
            parsed.column.resize(rows, 0.0);
            for (offset, &column) in columns.iter().enumerate() {
                let values = if width == 1 { &mut matrix[start..] } else { &mut parsed.column[..] };
                are_rows |= self.numbers(grid, column, values)? && self.witness == Some(column);
                if width > 1 {
                    let rows = matrix[start * width..].chunks_exact_mut(width);
                    rows.zip(&parsed.column).for_each(|(row, &value)| row[offset] = value);
                }
            }
        }
        for (&column, ticks) in self.times.iter().zip(&mut parsed.ticks) {
            ticks.resize(start + rows, Times::MISSING);
            are_rows |= self.ticks(grid, column, &mut ticks[start..])? && self.witness == Some(column);
        }
        for (&column, (codes, dictionary)) in self.texts.iter().zip(&mut parsed.codes) {
            codes.extend(grid.column(column).map(|cell| dictionary.code(cell)));
        }
        let is_one_run = grid.places[rows - 1] - grid.places[0] == rows as u64 - 1;
        for (row, &line) in (start as u64..).zip(&grid.places).take(if is_one_run { 1 } else { rows }) {
            if parsed.runs.last().is_none_or(|[first_row, first_line]| line - first_line != row - first_row) {
                parsed.runs.push([row, line]);
            }
        }
        parsed.rows += rows;
        Ok(are_rows)
    }

    /// Parses a column of numbers however they are spelled, and tells whether none is missing.
    fn numbers(&self, grid: &Grid, column: usize, values: &mut [f64]) -> Result<bool> {
        let format = &self.types[column].numbers;
        format.parse_plain(&grid.cells[column..], grid.width, values);
        // With no early exit, this is vectorised.
        if values.iter().fold(true, |all, value| all & (value.abs() <= f64::MAX)) {
            return Ok(true);
        }
        let may_be_needed = self.uses.may_need_all || self.uses.times.contains(&column);
        let is_clock = self.rules.as_ref().is_some_and(|rules| rules.clock == Some(column));
        for (row, value) in values.iter_mut().enumerate().filter(|(_, value)| !value.is_finite()) {
            let (cell, line) = (grid.cells[row * grid.width + column], grid.places[row]);
            *value = match format.parse(cell) {
                Ok(value) => value,
                Err(flaw)
                    if self.is_needed[column] || (may_be_needed && !(is_clock && self.is_kept(line))) =>
                {
                    let problem = format.explain(flaw, &cell.text(), &self.head.names[column]);
                    return Err(self.bad_cell(line, column, &problem));
                }
                Err(_) => f64::NAN,
            };
        }
        Ok(!values.iter().any(|value| value.is_nan()))
    }

    /// Parses a column of times, and tells whether none is missing.
    fn ticks(&self, grid: &Grid, column: usize, ticks: &mut [i64]) -> Result<bool> {
        if let Kind::Times { formats, .. } = &self.types[column].kind
            && let [format] = &formats[..]
            && format.parse_column(&grid.cells[column..], grid.width, ticks)
        {
            return Ok(true);
        }
        for (row, tick) in ticks.iter_mut().enumerate().filter(|(_, tick)| **tick == Times::MISSING) {
            let (cell, line) = (grid.cells[row * grid.width + column], grid.places[row]);
            match self.types[column].ticks(cell) {
                Some(parsed) => *tick = parsed,
                None if !self.uses.times.contains(&column) || self.is_kept(line) => {}
                None => {
                    let problem = "is not a time like the others; correct it, or set --time-format";
                    return Err(self.bad_cell(line, column, &format!("{} {problem}", quoted(&cell.text()))));
                }
            }
        }
        Ok(!ticks.contains(&Times::MISSING))
    }

    fn is_kept(&self, line: u64) -> bool {
        self.rules.as_ref().is_some_and(|rules| is_listed(&rules.keep, line))
    }

    fn truncate(&self, parsed: &mut Parsed, rows: usize) {
        parsed.rows = rows;
        self.matrices
            .iter()
            .zip(&mut parsed.numbers)
            .for_each(|(columns, matrix)| matrix.truncate(rows * columns.len()));
        parsed.ticks.iter_mut().for_each(|ticks| ticks.truncate(rows));
        parsed.codes.iter_mut().for_each(|(codes, _)| codes.truncate(rows));
        parsed.runs.truncate(parsed.runs.partition_point(|run| run[0] < rows as u64));
    }

    fn bad_cell(&self, place: u64, column: usize, problem: &str) -> anyhow::Error {
        anyhow!("{} {place}, column {}: {problem}", self.head.unit, quoted(&self.head.names[column]))
    }
}
