//! Tables are written here as a few columns, each a function of the row.

mod encoding;
mod live;
mod sequences;
mod time;

use rapidhmm::Result;
use rapidhmm_table::{Column, FrontEnd, Reading, Request, Table};

/// The values of a column, which a table borrows.
pub enum Cells {
    Numbers(Vec<f64>),
    Text(Vec<i32>, Vec<String>),
}

pub const ROWS: usize = 120;

pub fn numbers(value: impl Fn(usize) -> f64) -> Cells {
    Cells::Numbers((0..ROWS).map(value).collect())
}

pub fn whole(value: impl Fn(usize) -> usize) -> Cells {
    numbers(|row| value(row) as f64)
}

pub fn text<T: ToString>(value: impl Fn(usize) -> T) -> Cells {
    let mut dictionary = Vec::new();
    let code = |row| {
        let entry = value(row).to_string();
        let known = dictionary.iter().position(|known| *known == entry).unwrap_or(dictionary.len());
        dictionary.extend((known == dictionary.len()).then_some(entry));
        known as i32
    };
    let codes = (0..ROWS).map(code).collect();
    Cells::Text(codes, dictionary)
}

/// A number below `limit` that follows no pattern.
pub fn scrambled(row: usize, limit: usize) -> usize {
    let mixed = (row as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 33) as usize % limit
}

pub fn noise() -> Cells {
    numbers(|row| scrambled(row, 1000) as f64 / 8.0)
}

/// A date in a calendar whose months have 28 days.
pub fn day(number: usize) -> String {
    format!("2021-{:02}-{:02}", 1 + number / 28, 1 + number % 28)
}

pub fn backwards(row: usize) -> usize {
    ROWS - 1 - row
}

pub fn table<'a>(cells: &'a [(&str, Cells)], front_end: FrontEnd) -> Table<'a> {
    let column = |(name, cells): &'a (&str, Cells)| match cells {
        Cells::Numbers(values) => Column::numbers(*name, values),
        Cells::Text(codes, dictionary) => Column::text(*name, codes, dictionary),
    };
    Table::new(cells.iter().map(column).collect(), front_end).unwrap()
}

pub fn read<'a>(cells: &'a [(&str, Cells)], request: &Request) -> Result<Reading<'a>> {
    Reading::new(table(cells, FrontEnd::Command), request)
}

pub fn fit_with(tell: impl FnOnce(&mut rapidhmm_table::Schema)) -> Request {
    let mut request = Request::for_fit();
    tell(&mut request.told);
    request
}

pub fn strings(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

pub fn names<'a>(reading: &'a Reading, columns: &[usize]) -> Vec<&'a str> {
    columns.iter().map(|&column| reading.table().columns()[column].name.as_str()).collect()
}

pub fn order(reading: &Reading) -> Vec<usize> {
    (0..reading.table().rows()).map(|position| reading.input_row(position)).collect()
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T>, words: &[&str]) {
    let message = outcome.err().expect("a refusal").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}
