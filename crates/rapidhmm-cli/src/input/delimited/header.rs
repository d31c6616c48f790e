//! Tells the row that names the columns from titles above it and data below it.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::layout::{Row, first_full_row};
use crate::input::notation::{is_date, is_number, is_unit};
use crate::input::spelling::{Decimal, Spelling};
use crate::input::{Kind, ReadOptions, quoted};

/// How far down a header is looked for.
const MAX_TITLE_ROWS: usize = 50;

/// The index of the header among `rows`, if there is one.
pub fn find_header(
    rows: &[Row],
    width: usize,
    options: &ReadOptions,
    expected: &[&str],
) -> Result<Option<usize>> {
    let has_expected = |row: &Row| {
        let cells: HashSet<_> = row.cells.iter().map(String::as_str).collect();
        expected.iter().all(|name| cells.contains(name))
    };
    if expected.iter().any(|name| !is_number(name))
        && let Some(header) = rows.iter().take(MAX_TITLE_ROWS).position(has_expected)
    {
        return Ok(Some(header));
    }
    let typed = TypedColumns::find(rows, width, options);
    if typed.columns.is_empty() {
        return Ok(header_of_symbols(rows, width, expected));
    }

    // Export details above a table may hold numbers too, but a blank line and a header end them.
    let next_data =
        |from: usize| from + rows[from..].iter().position(|row| typed.has_value(row)).unwrap_or(0);
    let opens_table = |row: &Row| {
        let is_name = |cell: &String| cell.starts_with(char::is_alphabetic);
        row.opens_block
            && typed.has_words(row)
            && row.cells.iter().filter(|cell| is_name(cell)).count() >= width.max(2)
    };
    let first_data = next_data(rows.iter().take(next_data(0) + 10).rposition(opens_table).unwrap_or(0));

    let block =
        rows[..first_data].iter().rposition(|row| row.opens_block && typed.has_words(row)).unwrap_or(0);
    let mut candidates: Vec<usize> = (block..first_data).filter(|&row| typed.has_words(&rows[row])).collect();
    let first = candidates.first().copied();
    candidates.retain(|&row| Some(row) == first || !holds_units(&rows[row..], options));
    let rank = |&row: &usize| (!rows[row].is_comment(), filled(&rows[row]));
    let best = candidates.iter().map(rank).max();
    candidates.retain(|row| Some(rank(row)) == best);
    match candidates[..] {
        [] => header_of_numbers(rows, first_full_row(rows, width)),
        [header] => Ok(Some(header)),
        [.., last] if rows[last].is_comment() => Ok(Some(last)),
        [.., upper, lower] => {
            let (top, upper, lower) = (rows[candidates[0]].line, &rows[upper], &rows[lower]);
            let above = if top == upper.line { top.to_string() } else { format!("{top}-{}", upper.line) };
            let show = |row: &Row| format!("line {} ({})", row.line, quoted(&row.cells.join(" | ")));
            bail!(
                "{} and {} could each be the header; correct them, or leave one out with --skip {above} or --skip {}",
                show(upper),
                show(lower),
                lower.line
            )
        }
    }
}

/// Whether the first of these rows gives the units of the numbers below it.
pub fn holds_units(rows: &[Row], options: &ReadOptions) -> bool {
    let [row, below @ ..] = rows else { return false };
    let spelling = Spelling::new(Decimal::LikelyPoint, options.words.clone());
    let is_over = |column: usize, test: fn(&str) -> bool| {
        below.iter().take(10).any(|row| row.cells.get(column).is_some_and(|cell| test(cell)))
    };
    let is_word =
        |&(column, cell): &(usize, &String)| is_over(column, is_number) && !spelling.is_missing_number(cell);
    let words: HashSet<_> = row.cells.iter().enumerate().filter(is_word).map(|(_, cell)| cell).collect();
    // A row of units may hold nothing but dashes.
    let is_dashes = row.cells.len() > 1 && row.cells.iter().all(|cell| cell.is_empty() || cell == "-");
    // Any words will do if they differ, as words for "missing" would not, and the time has none.
    let has_unit = words.iter().any(|word| is_unit(word))
        || (words.len() > 1 && row.cells[0].is_empty() && is_over(0, is_value));
    !options.keeps(row.line) && (is_dashes || (has_unit && !row.cells.iter().any(|cell| is_value(cell))))
}

/// The columns of numbers or dates. A header is the row that has words in them.
struct TypedColumns {
    columns: Vec<usize>,
    spelling: Spelling,
}

impl TypedColumns {
    fn find(rows: &[Row], width: usize, options: &ReadOptions) -> Self {
        let spelling = Spelling::new(Decimal::LikelyPoint, options.words.clone());
        let is_typed = |&column: &usize| {
            let lower_half = rows[rows.len() / 2..].iter().filter_map(|row| row.cells.get(column));
            let cells: Vec<_> = lower_half.map(String::as_str).collect();
            cells.iter().any(|cell| is_value(cell)) && Kind::of_cells(&cells, &spelling) != Kind::Symbols
        };
        Self { columns: (0..width).filter(is_typed).collect(), spelling }
    }

    fn cells<'a>(&self, row: &'a Row) -> impl Iterator<Item = &'a String> {
        self.columns.iter().filter_map(|&column| row.cells.get(column))
    }

    fn has_value(&self, row: &Row) -> bool {
        self.cells(row).any(|cell| is_value(cell))
    }

    fn has_words(&self, row: &Row) -> bool {
        !self.has_value(row) && self.cells(row).any(|cell| !self.spelling.is_missing_number(cell))
    }
}

fn is_value(cell: &str) -> bool {
    // "Flow, March 2024" is a title, though it holds a date.
    is_number(cell)
        || (is_date(cell)
            && !cell.starts_with(['(', '['])
            && cell.split(' ').filter(|word| word.starts_with(char::is_alphabetic)).count() <= 2)
}

fn filled(row: &Row) -> usize {
    row.cells.iter().filter(|cell| !cell.is_empty()).count()
}

/// In a table of symbols alone, the first row is a header unless its cells come again below.
fn header_of_symbols(rows: &[Row], width: usize, expected: &[&str]) -> Option<usize> {
    let first = rows.iter().position(|row| filled(row) >= width.min(2)).unwrap_or(0);
    let below = &rows[first + 1..];
    let recurs =
        |(column, cell): (usize, &String)| below.iter().any(|row| row.cells.get(column) == Some(cell));
    // A live pipe may begin with a lone row. As a header, it would have held the expected names.
    let is_data =
        (below.is_empty() && !expected.is_empty()) || rows[first].cells.iter().enumerate().all(recurs);
    (!is_data).then_some(first)
}

/// pandas calls unnamed columns 0, 1, 2 and so on, after an empty name for its index.
fn header_of_numbers(rows: &[Row], first: usize) -> Result<Option<usize>> {
    let cells = &rows[first].cells;
    let names = cells.strip_prefix(&[String::new()]).unwrap_or(cells);
    if names.iter().enumerate().any(|(column, name)| *name != column.to_string()) {
        return Ok(None);
    }
    let mut below =
        rows[first + 1..].iter().filter_map(|row| row.cells.last()).filter(|cell| !cell.is_empty());
    let has_fractions = rows.len() > 20 && below.all(|cell| cell.contains(['.', ',', 'e']));
    if cells.len() == 1 && has_fractions {
        let line = rows[first].line;
        bail!(
            "the 0 on line {line} could be a value or a column's name; say which with --header no or --header yes"
        );
    }
    Ok((has_fractions || names.len() < cells.len()).then_some(first))
}
