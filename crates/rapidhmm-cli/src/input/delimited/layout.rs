//! Finds the table in the first lines of a file: its delimiter, its header and its first row.

use anyhow::{Result, bail};
use csv_nose::{SampleSize, Sniffer};

use super::header::{find_header, holds_units};
use super::records::{NO_DELIMITER, Records};
use crate::input::notation::is_number;
use crate::input::{Cell, ReadOptions, SAMPLE_ROWS};
use crate::terminal::note;

const DELIMITERS: [u8; 5] = *b"\t;|, ";

pub struct Layout {
    pub delimiter: u8,
    pub width: usize,
    pub names: Option<Vec<String>>,
    /// The line of the first row of data; what lies above it is the header, or a title.
    pub first_line: u64,
    /// The first rows of data.
    pub sample: Vec<Vec<String>>,
}

/// A row that holds anything.
pub struct Row {
    pub line: u64,
    /// Whether it is the first row, or follows a blank one.
    pub opens_block: bool,
    pub cells: Vec<String>,
}

impl Row {
    pub fn is_comment(&self) -> bool {
        self.cells[0].starts_with("# ")
    }
}

impl Layout {
    /// `expected` holds column names that a model asks for, which give a header away.
    pub fn detect(text: &str, options: &ReadOptions, expected: &[&str]) -> Result<Self> {
        let delimiter = options.form.delimiter.unwrap_or_else(|| sniff_delimiter(text, options));
        let rows = filled_rows(text, delimiter, options);
        if rows.is_empty() {
            bail!("the file is empty");
        }
        let width = usual_width(&rows);
        let header = match options.form.header {
            Some(true) => find_header(&rows, width, options, expected)
                .ok()
                .flatten()
                .or(Some(first_full_row(&rows, width))),
            Some(false) => None,
            None => find_header(&rows, width, options, expected)?,
        };
        let mut first = header.map_or_else(|| first_full_row(&rows, width), |header| header + 1);
        while header.is_some_and(|header| first <= header + 2) && holds_units(&rows[first..], options) {
            first += 1;
        }
        let first_line = rows.get(first).map_or(rows[first.saturating_sub(1)].line + 1, |row| row.line);
        let mut names = header.map(|header| rows[header].cells.clone());
        let sample: Vec<_> = rows.into_iter().skip(first).map(|row| row.cells).collect();

        // A delimiter at the end of every line makes no column.
        let filled_width =
            |cells: &Vec<String>| cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let data_width = sample.iter().map(filled_width).max().unwrap_or(0).min(width);
        if let Some(names) = &mut names {
            // NumPy writes its header as a comment.
            names[0] = names[0].trim_start_matches("# ").to_owned();
            if delimiter == b' ' && names.len() > width && names[0] == "#" {
                names.remove(0);
            }
            if names.len() + 1 == data_width && sample[0][0] == "1" {
                // R leaves the column of row numbers out of the header.
                names.insert(0, String::new());
            }
            names.truncate(filled_width(names).max(data_width));
        }
        let width = names.as_ref().map_or(data_width, Vec::len).max(1);
        let layout = Self { delimiter, width, names, first_line, sample };
        if options.form.delimiter.is_none() && options.form.decimal.is_none() {
            layout.tell_of_commas();
        }
        Ok(layout)
    }

    /// Lines such as "12,5" may be one number or two, and only a header of two names settles it.
    fn tell_of_commas(&self) {
        let lines = || self.sample.iter().map(|cells| cells.join(","));
        if self.sample.is_empty() || !lines().all(|line| line.contains(',') && is_number(&line)) {
            return;
        }
        match self.delimiter {
            NO_DELIMITER => {
                note("each line is read as one number; if its comma parts two columns, add --delimiter ,")
            }
            b',' if self.names.is_none() => {
                note("commas are taken to part columns; if they mark decimals, add --delimiter none")
            }
            _ => {}
        }
    }
}

/// The columns that hold a dash with the padding that a spreadsheet's accounting format gives to a zero.
pub fn padded_dashes(text: &str, delimiter: u8) -> Vec<usize> {
    const ZERO: &str = " -   ";
    let bounds = [char::from(delimiter), '"', '\r', '\n'];
    let column = |(start, _): (usize, &str)| {
        let (before, after, mut cells) = (&text[..start], &text[start + ZERO.len()..], Vec::new());
        (delimiter != b' ' && before.ends_with(bounds) && after.starts_with(bounds)).then_some(())?;
        let line = before.rsplit('\n').next()?;
        Records::new(line.strip_suffix('"').unwrap_or(line), delimiter, 1).read(&mut cells).ok()?;
        Some(cells.len().saturating_sub(1))
    };
    text.match_indices(ZERO).take(SAMPLE_ROWS).filter_map(column).collect()
}

fn sniff_delimiter(text: &str, options: &ReadOptions) -> u8 {
    let splits = |&delimiter: &u8| {
        let rows = filled_rows(text, delimiter, options);
        let follows_quote = text.contains(&format!("\"{}", char::from(delimiter)));
        usual_width(&rows) > 1 && (follows_quote || !is_one_column(&rows, delimiter))
    };
    let present = DELIMITERS.into_iter().filter(|&delimiter| text.contains(char::from(delimiter)));
    let mut candidates: Vec<u8> = present.filter(splits).collect();
    // Spaces pad cells and commas mark decimals, so each gives way to a rarer delimiter.
    for weak in *b" ," {
        if candidates.len() > 1 && (weak == b' ' || commas_are_in_numbers(text)) {
            candidates.retain(|&delimiter| delimiter != weak);
        }
    }
    let sniffed = || Sniffer::new().sample_size(SampleSize::Records(100)).sniff_bytes(text.as_bytes()).ok();
    match candidates[..] {
        [] => NO_DELIMITER,
        [only] => only,
        [first, ..] => sniffed()
            .map(|found| found.dialect.delimiter)
            .filter(|found| candidates.contains(found))
            .unwrap_or(first),
    }
}

fn commas_are_in_numbers(text: &str) -> bool {
    let cells = text.split(['\t', ';', '|', '\n']).take(SAMPLE_ROWS).filter(|cell| cell.contains(','));
    let (numbers, others): (Vec<_>, Vec<_>) =
        cells.partition(|cell| is_number(cell.trim().trim_matches('"')));
    numbers.len() > others.len()
}

/// Whether the rows only seem split: "12,5" below a single name, or phrases with spaces in them.
fn is_one_column(rows: &[Row], delimiter: u8) -> bool {
    let has_number = |row: &Row| row.cells.iter().any(|cell| is_number(cell));
    let is_lone = |row: &Row| row.cells.len() == 1;
    let first = rows.iter().position(|row| has_number(row) && !row.is_comment()).unwrap_or(0);
    let is_named = !rows[first].opens_block && is_lone(&rows[first - 1]) && !rows[first - 1].is_comment();
    let is_whole = |row: &&Row| is_number(&row.cells.join(&char::from(delimiter).to_string()));
    let is_one_number = (is_named || rows.iter().any(|row| is_lone(row) && has_number(row)))
        && rows.iter().filter(is_whole).count() * 2 >= rows.len();
    match delimiter {
        b',' => is_one_number,
        b' ' => is_one_number || is_named || !rows.iter().any(has_number),
        _ => false,
    }
}

/// The first rows that hold anything, less the lines that the user leaves out.
fn filled_rows(text: &str, delimiter: u8, options: &ReadOptions) -> Vec<Row> {
    let (mut records, mut cells, mut rows) = (Records::new(text, delimiter, 1), Vec::new(), Vec::new());
    let mut opens_block = true;
    while !records.is_done() && rows.len() < SAMPLE_ROWS {
        let line = records.line;
        if records.read(&mut cells).is_err() {
            // If the line is part of the table, reading it will report this.
            records.skip_line();
            cells = vec![Cell::Text("\"")];
        }
        let cells: Vec<String> = cells.iter().map(|cell| cell.text().into_owned()).collect();
        if cells.iter().all(String::is_empty) {
            opens_block = true;
        } else if !(options.skips(line) || (line == 1 && text.starts_with("sep="))) {
            rows.push(Row { line, opens_block: std::mem::take(&mut opens_block), cells });
        }
    }
    rows
}

fn usual_width(rows: &[Row]) -> usize {
    let mut widths: Vec<_> = rows.iter().map(|row| row.cells.len()).collect();
    widths.sort_unstable();
    widths.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or(0, |run| run[0])
}

/// The first row that is not a title or a comment. A short row with a number in it is data, cut short.
pub fn first_full_row(rows: &[Row], width: usize) -> usize {
    let is_full = |row: &Row| (row.cells.len() >= width && !row.is_comment()) || is_number(&row.cells[0]);
    rows.iter().position(is_full).unwrap_or(0)
}
