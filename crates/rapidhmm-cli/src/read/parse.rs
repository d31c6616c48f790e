//! One batch of cells, parsed into numbers, ticks and codes.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use rapidhmm_table::{Schema, Times, quoted};

use super::cell::{Batch, Cell, Grid, texts};
use super::dictionary::Dictionary;
use super::footer::shows_subtotals;
use super::head::{Head, is_listed};
use super::kind::{ColumnType, Kind, Uses};
use super::rows::{OddRecord, RowRules, Verdict};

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
    /// The records that are neither rows nor blank.
    pub odd: Vec<OddRecord>,
    /// The first empty line that is a row.
    pub first_gap: Option<u64>,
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
        let mut rules =
            head.declared.is_empty().then(|| RowRules::new(&head, &types, &uses, &schema.text.keep));
        if let Some(rules) = rules.as_mut().filter(|rules| rules.clock.is_none()) {
            rules.has_subtotals =
                rules.label.is_some_and(|label| shows_subtotals(&head, label, &numbers, &types));
        }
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

    pub(super) fn parse(&self, batch: &dyn Batch) -> Result<Parsed> {
        let codes = self.texts.iter().map(|_| Default::default()).collect();
        let mut parsed = Parsed { ticks: vec![Vec::new(); self.times.len()], codes, ..Parsed::default() };
        batch.grids(&mut |grid| {
            let (start, outcome) = (parsed.rows, self.append(grid, &mut parsed));
            let Some(rules) = self.rules.as_ref().filter(|_| !matches!(outcome, Ok(true))) else {
                return outcome.map(drop);
            };
            let judge = |(index, &line): (usize, &u64)| match self
                .witness
                .map(|column| grid.cells[index * grid.width + column])
            {
                Some(Cell::Text(text))
                    if rules.clock.is_none()
                        && text.ends_with(|c: char| c.is_ascii_digit())
                        && !text.contains(' ') =>
                {
                    Verdict::Data
                }
                _ => rules.judge(line, grid.record(index), &self.types),
            };
            let verdicts: Vec<_> = grid.places.iter().enumerate().map(judge).collect();
            let gap = verdicts.iter().position(|&verdict| verdict == Verdict::Gap);
            parsed.first_gap = parsed.first_gap.or(gap.map(|index| grid.places[index]));
            if verdicts.iter().all(|verdict| matches!(verdict, Verdict::Data | Verdict::Gap)) {
                return outcome.map(drop);
            }
            let mut rows = Grid::new(grid.width);
            for (index, (&line, verdict)) in grid.places.iter().zip(verdicts).enumerate() {
                let (row, cells) = (start + rows.places.len(), grid.record(index));
                match verdict {
                    Verdict::Data | Verdict::Gap => rows.push(line, cells),
                    Verdict::Blank => {}
                    _ => parsed.odd.push(OddRecord { line, row, cells: texts(cells), verdict }),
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
        let keep = self.rules.as_ref().map_or(&[][..], |rules| &rules.keep);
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
            let (mut latest, column_type) = (Default::default(), &self.types[column]);
            let is_time = self.uses.times.contains(&column);
            for (&cell, &line) in grid.column(column).zip(&grid.places) {
                ticks.push(match column_type.ticks(cell, &mut latest) {
                    Some(ticks) => ticks,
                    None if !is_time || is_listed(keep, line) => Times::MISSING,
                    None => {
                        let problem = format!(
                            "{} is not a time like the others; correct it, or set --time-format",
                            quoted(&cell.text())
                        );
                        return Err(self.bad_cell(line, column, problem));
                    }
                });
            }
            are_rows |= self.witness == Some(column) && !ticks[start..].contains(&Times::MISSING);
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
        let is_kept_clock = |line| {
            self.rules
                .as_ref()
                .is_some_and(|rules| rules.clock == Some(column) && is_listed(&rules.keep, line))
        };
        for (row, value) in values.iter_mut().enumerate().filter(|(_, value)| !value.is_finite()) {
            let (cell, line) = (grid.cells[row * grid.width + column], grid.places[row]);
            *value = match format.parse(cell) {
                Ok(value) => value,
                Err(flaw) if self.is_needed[column] || (may_be_needed && !is_kept_clock(line)) => {
                    return Err(self.bad_cell(
                        line,
                        column,
                        format.explain(flaw, &cell.text(), &self.head.names[column]),
                    ));
                }
                Err(_) => f64::NAN,
            };
        }
        Ok(!values.iter().any(|value| value.is_nan()))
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

    fn bad_cell(&self, place: u64, column: usize, problem: String) -> anyhow::Error {
        anyhow!("{} {place}, column {}: {problem}", self.head.unit, quoted(&self.head.names[column]))
    }
}
