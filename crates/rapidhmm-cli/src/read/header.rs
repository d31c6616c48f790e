//! Tells the record that names the columns from the titles above it, and from the units and the data below it.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Result, bail};
use rapidhmm_table::TextFormat;

use super::cell::Cell;
use super::head::{Head, SAMPLE_ROWS, is_listed, span};
use super::number::{CURRENCIES, NumberFormat, is_number, split_suffix};
use super::time::is_time;

/// How far down a header is looked for.
const MAX_TITLE_ROWS: usize = 50;

/// One of a file's first records that hold anything.
pub struct Record {
    pub lines: Range<u64>,
    /// Whether it is the first record, or follows a blank one.
    pub follows_blank: bool,
    pub cells: Vec<String>,
}

impl Record {
    pub fn is_comment(&self) -> bool {
        self.cells[0].starts_with("# ") || self.cells[0].starts_with("```")
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The first records that hold anything, less those that the user leaves out.
pub fn filled_records(
    all: impl Iterator<Item = (Range<u64>, Vec<String>)>,
    format: &TextFormat,
) -> Vec<Record> {
    let mut follows_blank = true;
    let record = |(lines, cells): (Range<u64>, Vec<String>)| {
        let is_blank = cells.iter().all(String::is_empty);
        (!is_blank).then_some(Record {
            lines,
            follows_blank: std::mem::replace(&mut follows_blank, is_blank),
            cells,
        })
    };
    all.filter(|(lines, _)| !is_listed(&format.skip, lines.start))
        .filter_map(record)
        .take(SAMPLE_ROWS)
        .collect()
}

pub fn usual_width(records: &[Record]) -> usize {
    let mut widths: Vec<_> = records.iter().map(|record| record.cells.len()).collect();
    widths.sort_unstable();
    widths.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or(0, |run| run[0])
}

/// Gives `head` its names and its sample, and returns it with the line on which the rows begin.
pub fn find(
    records: Vec<Record>,
    mut head: Head,
    format: &TextFormat,
    expected: &[&str],
) -> Result<(Head, u64)> {
    if records.is_empty() {
        bail!("the file is empty");
    }
    let width = usual_width(&records);
    // A short record with a number in it is data, cut short.
    let is_full = |record: &Record| {
        (record.cells.len() >= width && !record.is_comment()) || is_number(&record.cells[0])
    };
    let top = records.iter().position(is_full).unwrap_or(0);
    let header = match (format.header, header_index(&records, top, &head, format, expected)) {
        (Some(true), found) => found.ok().flatten().or(Some(top)),
        (Some(false), _) => None,
        (None, found) => found?,
    };
    let mut first = header.map_or(top, |header| header + 1);
    while header.is_some_and(|header| first <= header + 2) && holds_units(&records[first..], format) {
        first += 1;
    }
    let first_line = if header.is_some() { records[first - 1].lines.end } else { records[first].lines.start };
    let mut above = (0..first).filter(|&index| Some(index) != header).map(|index| &records[index]);
    if let Some(record) = above.next() {
        let others = if above.next().is_some() { ", as are other titles or units" } else { "" };
        head.notes.push(format!("{} is left out{others}", head.cite(record.lines.start, &record.cells)));
    }
    if let Some(dash) = records.get(first).filter(|record| header.is_some() && record.cells == ["-"]) {
        let line = dash.lines.start;
        head.notes.push(format!(
            "the dash on {} {line} is taken as data; if it is a unit, add --skip {line}",
            head.unit
        ));
    }
    let mut names = header.map_or_else(Vec::new, |header| records[header].cells.clone());
    head.sample = records.into_iter().skip(first).map(|record| record.cells).collect();

    // A delimiter at the end of every line makes no column.
    let filled_width =
        |cells: &Vec<String>| cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    let data_width = head.sample.iter().map(filled_width).max().unwrap_or(0).min(width);
    // R leaves the column of row numbers out of the header.
    if header.is_some() && names.len() + 1 == data_width && head.sample[0][0] == "1" {
        names.insert(0, String::new());
    }
    let data_width = if header.is_some() { data_width.min(names.len()) } else { data_width };
    names.resize(filled_width(&names).max(data_width).max(1), String::new());
    names[0] = names[0].trim_start_matches("# ").into();
    // pandas saves its index before the data, in whatever order sorting and filtering have left it.
    let has_index = header.is_some() && names.len() > 1 && ["", "Unnamed: 0"].contains(&&*names[0]);
    head.indexes.extend((has_index && head.column(0).into_iter().any(is_number)).then_some(0));
    Ok((Head { names: Head::new(names, true).names, has_header: header.is_some(), ..head }, first_line))
}

fn header_index(
    records: &[Record],
    top: usize,
    head: &Head,
    format: &TextFormat,
    expected: &[&str],
) -> Result<Option<usize>> {
    let has_expected = |record: &Record| {
        let cells: HashSet<_> = record.cells.iter().map(String::as_str).collect();
        expected.iter().any(|name| !is_number(name)) && expected.iter().all(|name| cells.contains(name))
    };
    if let Some(header) = records.iter().take(MAX_TITLE_ROWS).position(has_expected) {
        return Ok(Some(header));
    }
    // A header is the record that has words in the columns of numbers and times.
    let (width, numbers) = (usual_width(records), NumberFormat::default());
    let is_typed = |&column: &usize| {
        let cells = records[records.len() / 2..].iter().filter_map(|record| record.cells.get(column));
        let cells: Vec<_> = cells.filter(|cell| !numbers.is_missing(cell)).take(30).collect();
        4 * cells.iter().filter(|cell| is_value(cell) || split_suffix(cell).is_some()).count() > cells.len()
            && cells.iter().any(|cell| is_value(cell))
    };
    let typed: Vec<_> = (0..width).filter(is_typed).collect();
    let any_typed = |record: &Record, test: &dyn Fn(&str) -> bool| {
        typed.iter().filter_map(|&column| record.cells.get(column)).any(|cell| test(cell))
    };
    let has_words = |record: &Record| {
        !any_typed(record, &is_value) && any_typed(record, &|cell| !numbers.is_missing(cell))
    };
    if typed.is_empty() {
        // Among symbols alone, the first record is a header unless its cells come again below. A live pipe may
        // begin with a lone row, which as a header would have held the expected names.
        let first = records
            .iter()
            .position(|record| record.filled() >= width.min(2) && !record.is_comment())
            .unwrap_or(0);
        let below = &records[first + 1..];
        let recurs = |(column, cell)| below.iter().any(|record| record.cells.get(column) == Some(cell));
        let is_data =
            (below.is_empty() && !expected.is_empty()) || records[first].cells.iter().enumerate().all(recurs);
        return Ok((!is_data).then_some(first));
    }

    // Export details above a table may hold numbers too, but a blank line and a header end them.
    let next_data = |from: usize| {
        from + records[from..].iter().position(|record| any_typed(record, &is_value)).unwrap_or(0)
    };
    let opens_table = |record: &Record| {
        let names = record.cells.iter().filter(|cell| cell.starts_with(char::is_alphabetic));
        record.follows_blank && has_words(record) && names.count() >= width.max(2)
    };
    let first_data = next_data(records.iter().take(next_data(0) + 10).rposition(opens_table).unwrap_or(0));
    let block = records[..first_data].iter().rposition(|record| record.follows_blank && has_words(record));
    let mut candidates: Vec<_> =
        (block.unwrap_or(0)..first_data).filter(|&index| has_words(&records[index])).collect();
    let first = candidates.first().copied();
    candidates.retain(|&index| Some(index) == first || !holds_units(&records[index..], format));
    let rank = |&index: &usize| (!records[index].is_comment(), records[index].filled());
    let best = candidates.iter().map(rank).max();
    candidates.retain(|index| Some(rank(index)) == best);
    let (line, cite) = (
        |index: usize| records[index].lines.start,
        |record: &Record| head.cite(record.lines.start, &record.cells),
    );
    // Headings may stand above the names. A row whose values are mistyped or missing has one word, or the same ones.
    let has_own_names =
        |record: &Record| typed.len() > 1 && record.cells.iter().collect::<HashSet<_>>().len() == width;
    match candidates[..] {
        [] => match is_header_of_numbers(&records[top..], &typed) {
            Some(is_header) => Ok(is_header.then_some(top)),
            None => bail!(
                "{} could be values or names; say which with --header no or --header yes",
                cite(&records[top])
            ),
        },
        [.., upper, lower] if records[lower].cells.iter().all(|cell| cell.starts_with(char::is_numeric)) => {
            Ok(Some(upper))
        }
        [.., upper, lower] if !records[lower].is_comment() && !has_own_names(&records[lower]) => bail!(
            "{} and {} could each be the header; correct them, or leave one out with --skip {} or --skip {}",
            cite(&records[upper]),
            cite(&records[lower]),
            span(line(candidates[0]), line(upper)),
            line(lower)
        ),
        [.., header] => Ok(Some(header)),
    }
}

/// Whether the first of these records holds names, though they are numbers. `None` if it is unlike the rows below
/// it in every column of numbers, as years or wavelengths would be.
fn is_header_of_numbers(records: &[Record], typed: &[usize]) -> Option<bool> {
    let value = |record: &Record, column: usize| {
        NumberFormat::default()
            .parse(Cell::of_text(record.cells.get(column)?))
            .ok()
            .filter(|value| !value.is_nan())
    };
    let stands_out = |&column: &usize| {
        let below: Vec<_> = records[1..].iter().filter_map(|record| value(record, column)).collect();
        let (low, high) =
            (below.iter().copied().fold(f64::MAX, f64::min), below.iter().copied().fold(f64::MIN, f64::max));
        let fractions = below.iter().filter(|value| value.fract() != 0.0).count();
        let is_unlike = |top: f64| match typed.len() {
            1 => top == 0.0 && fractions == below.len(),
            _ => {
                (top.fract() == 0.0 && 10 * fractions >= 8 * below.len())
                    || (top - high).max(low - top) > high - low
            }
        };
        below.len() >= 20 && value(&records[0], column).is_some_and(is_unlike)
    };
    // pandas calls unnamed columns 0, 1, 2 and so on, after an empty name for its index.
    let cells = &records[0].cells;
    let names = cells.strip_prefix(&[String::new()]).unwrap_or(cells);
    let is_counting =
        cells.len() > 1 && names.iter().enumerate().all(|(column, name)| *name == column.to_string());
    let is_unlike = typed.iter().all(stands_out) && cells.iter().collect::<HashSet<_>>().len() == cells.len();
    if is_counting { Some(is_unlike || names.len() < cells.len()) } else { (!is_unlike).then_some(false) }
}

/// Whether the first of these records gives the units of the numbers below it.
fn holds_units(records: &[Record], format: &TextFormat) -> bool {
    let [Record { lines, cells, .. }, below @ ..] = records else { return false };
    let is_over = |column: usize, test: fn(&str) -> bool| {
        below.iter().take(10).any(|record| record.cells.get(column).is_some_and(|cell| test(cell)))
    };
    let is_word = |&(column, cell): &(usize, &String)| {
        is_over(column, is_number) && !NumberFormat::default().is_missing(cell)
    };
    let words: HashSet<_> = cells.iter().enumerate().filter(is_word).map(|(_, cell)| cell).collect();
    let is_dashes = cells.len() > 1 && cells.iter().all(|cell| cell.is_empty() || cell == "-");
    // Any words will do if they differ, as words for "missing" would not, and the time has none.
    let has_unit = words.iter().any(|word| is_unit(word))
        || (words.len() > 1 && cells[0].is_empty() && is_over(0, is_value));
    !is_listed(&format.keep, lines.start)
        && (is_dashes || (has_unit && !cells.iter().any(|cell| is_value(cell))))
}

/// Whether the text can only be a unit of measurement: `(m3/s)`, `[kg]`, `°C`, `km/h`, `mm`.
fn is_unit(text: &str) -> bool {
    const BARE: &str = "kg mg km cm mm m2 m3 ml ms sec Hz kHz mV mA Volts kW MW kWh MWh Pa hPa kPa bar mbar psi ppm ppb \
        rpm dB lux deg degC degF USD EUR";
    (text.starts_with(['(', '[']) && text.ends_with([')', ']']))
        || (text.len() <= 12 && (text.contains(['/', '°', '%', '²', '³', 'µ']) || text.contains(CURRENCIES)))
        || BARE.split(' ').any(|unit| unit.eq_ignore_ascii_case(text))
}

fn is_value(text: &str) -> bool {
    is_number(text) || is_time(text)
}
