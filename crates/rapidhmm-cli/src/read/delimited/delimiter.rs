//! Finds the character between the cells.

use csv_nose::{SampleSize, Sniffer};
use rapidhmm_table::TextFormat;

use super::records::{NO_DELIMITER, Records};
use crate::read::cell::texts;
use crate::read::head::{Head, SAMPLE_ROWS};
use crate::read::header::{Record, filled_records, usual_width};
use crate::read::number::is_number;

const DELIMITERS: [u8; 5] = *b"\t;|, ";

pub fn sniff(text: &str, format: &TextFormat) -> u8 {
    let splits = |&delimiter: &u8| {
        let rows = first_records(text, delimiter, format);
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
fn is_one_column(rows: &[Record], delimiter: u8) -> bool {
    let has_number = |row: &Record| row.cells.iter().any(|cell| is_number(cell));
    let is_lone = |row: &Record| row.cells.len() == 1;
    let first = rows.iter().position(|row| has_number(row) && !row.is_comment()).unwrap_or(0);
    let is_named = !rows[first].follows_blank && is_lone(&rows[first - 1]) && !rows[first - 1].is_comment();
    let is_whole = |row: &&Record| is_number(&row.cells.join(&char::from(delimiter).to_string()));
    let is_one_number = (is_named || rows.iter().any(|row| is_lone(row) && has_number(row)))
        && rows.iter().filter(is_whole).count() * 2 >= rows.len();
    match delimiter {
        b',' => is_one_number,
        b' ' => is_one_number || is_named || !rows.iter().any(has_number),
        _ => false,
    }
}

/// Lines such as "12,5" may be one number or two, and only a header of two names settles it.
pub fn note_about_commas(head: &Head, delimiter: u8) -> Option<String> {
    let note = match (delimiter, head.has_header) {
        (NO_DELIMITER, _) => {
            "each line is read as one number; if its comma parts two columns, add --delimiter ,"
        }
        (b',', false) => "commas are taken to part columns; if they mark decimals, add --delimiter none",
        _ => return None,
    };
    let mut lines = head.sample.iter().map(|cells| cells.join(","));
    (!head.sample.is_empty() && lines.all(|line| line.contains(',') && is_number(&line))).then(|| note.into())
}

pub fn first_records(text: &str, delimiter: u8, format: &TextFormat) -> Vec<Record> {
    let (mut records, mut cells) = (Records::new(text, delimiter, 1), Vec::new());
    // Excel reads a first line such as "sep=;" as a hint.
    if text.starts_with("sep=") {
        records.skip_line();
    }
    let next = || {
        let line = Some(records.line).filter(|_| !records.is_done())?;
        // If a line with a stray quotation mark is part of the table, reading it will report this.
        if records.read(&mut cells).is_err() {
            records.skip_line();
            return Some((line..records.line, vec!["\"".into()]));
        }
        let mut cells = texts(&cells);
        // NumPy writes its header as a comment.
        if delimiter == b' ' && cells.len() > 1 && cells[0] == "#" {
            cells.remove(0);
            cells[0].insert_str(0, "# ");
        }
        Some((line..records.line, cells))
    };
    filled_records(std::iter::from_fn(next), format)
}
