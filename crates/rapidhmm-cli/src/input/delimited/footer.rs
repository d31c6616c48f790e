//! Totals and footnotes below a table, which would pass for more observations.

use anyhow::{Result, bail};

use super::Dialect;
use super::records::Records;
use crate::input::notation::{is_date, is_number};
use crate::input::{Cell, quoted};

/// How far from the end of a file a footer is looked for.
const FOOTER_BYTES: usize = 1024;
const TOTALS: [&str; 8] = ["total", "totals", "grand total", "sum", "average", "mean", "summe", "gesamt"];

/// Fails if this row begins a footer. `text` is the end of the file, and `rest` stands just after the row.
#[inline]
pub fn refuse(dialect: &Dialect, text: &str, cells: &[Cell], line: u64, rest: &Records) -> Result<()> {
    if rest.position + FOOTER_BYTES <= text.len() {
        return Ok(());
    }
    let is_total = has_total_label(text, cells);
    if !is_total && !is_timeless(dialect, cells) {
        return Ok(());
    }
    let (mut later, mut row) =
        (Records::new(&text[rest.position..], dialect.delimiter, rest.line), Vec::new());
    let (mut last, mut ends_table) = (line, true);
    while !later.is_done() && ends_table {
        let at = later.line;
        if later.read(&mut row).is_err() {
            break;
        }
        if !dialect.skips(at) && row.iter().any(|cell| *cell != Cell::Empty) {
            ends_table =
                has_total_label(text, &row) || is_timeless(dialect, &row) || row.len() < dialect.width;
            last = if ends_table { at } else { last };
        }
    }
    // Amid the data, a row with no time is merely one whose time is missing.
    if is_total || ends_table {
        let row: Vec<_> = cells.iter().map(|cell| cell.text()).collect();
        let lines = if last > line { format!("{line}-{last}") } else { line.to_string() };
        bail!(
            "line {line}: {} looks like a row of totals or a footnote; correct it, or leave it out with --skip {lines}",
            quoted(&row.join(" | "))
        );
    }
    Ok(())
}

fn has_total_label(text: &str, cells: &[Cell]) -> bool {
    let is_label = |label: &str| {
        TOTALS.contains(&&*label.trim_end_matches(':').to_lowercase()) && text.matches(label).count() == 1
    };
    cells.iter().map(|cell| cell.text()).find(|text| !text.is_empty()).is_some_and(|label| is_label(&label))
        && cells.iter().any(|cell| is_number(&cell.text()))
}

/// Whether the table has a time axis, and the row has nothing in it that could be a time.
fn is_timeless(dialect: &Dialect, cells: &[Cell]) -> bool {
    dialect.time_axis.is_some_and(|column| {
        let time = cells.get(column).map(|cell| cell.text()).unwrap_or_default();
        // A date in another language is no date to us, but it begins with a digit or has two numbers.
        let numbers = time.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).count();
        !(is_number(&time) || is_date(&time) || numbers > 1 || time.starts_with(|c: char| c.is_ascii_digit()))
    })
}
