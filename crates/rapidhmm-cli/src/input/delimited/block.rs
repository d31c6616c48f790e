//! Whole records, which one thread turns into rows of data.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::Dialect;
use super::habits::Oddity;
use super::records::Records;
use crate::input::{Batch, Cell, Grid, Visit, quoted};
use crate::terminal::note;

pub struct Block {
    pub text: String,
    /// The line on which the text begins.
    pub line: u64,
    pub is_last: bool,
    pub dialect: Arc<Dialect>,
}

impl Batch for Block {
    fn grids(&self, visit: &mut Visit) -> Result<()> {
        let dialect = &*self.dialect;
        let mut records = Records::new(&self.text, dialect.delimiter, self.line);
        let (mut grid, mut cells, mut stride) = (Grid::new(dialect.width), Vec::new(), 1);
        while !records.is_done() {
            let first = records.line;
            let most = grid.room().min(stride).min(dialect.lines_before_skip(first));
            records.read_plain(&mut grid, most, |cells| dialect.habits.count_ordinary(cells));
            let (line, plain) = (records.line, (records.line - first) as usize);
            // Room for many rows would be wasted where few in a row are plain.
            stride = 2 * plain + 8;
            if (plain < most || most == 0) && !records.is_done() {
                match read_row(dialect, &mut records, &mut cells) {
                    Ok(false) => {}
                    Ok(true) => {
                        grid.places.push(line);
                        grid.cells.extend(&cells);
                    }
                    // A fault in an earlier row is named first.
                    Err(error) => return grid.hand_to(visit).and(Err(error)),
                }
            }
            if grid.room() == 0 {
                grid.hand_to(visit)?;
            }
        }
        grid.hand_to(visit)
    }
}

/// Reads a record of any form, and tells whether it is a row of data.
fn read_row<'a>(dialect: &Dialect, records: &mut Records<'a>, cells: &mut Vec<Cell<'a>>) -> Result<bool> {
    let line = records.line;
    if dialect.skips(line) {
        records.skip_line();
        return Ok(false);
    }
    records.read(cells).ok().with_context(|| {
        format!("line {line}: a quotation mark opens a cell and does not close it; write a mark that belongs to the text as \"\", inside quotation marks")
    })?;
    if cells.iter().all(|cell| matches!(cell, Cell::Empty)) {
        if !dialect.habits.keeps_gaps || (cells.is_empty() && dialect.width > 1) {
            return Ok(false);
        }
        cells.resize(dialect.width, Cell::Empty);
    }
    match dialect.habits.oddity(cells).filter(|_| !dialect.options.keeps(line)) {
        Some(oddity @ (Oddity::Note | Oddity::Subtotal)) => {
            let (once, kind) = match oddity {
                Oddity::Note => (&dialect.tell_of_notes, "notes"),
                _ => (&dialect.tell_of_subtotals, "totals"),
            };
            once.call_once(|| {
                note(format_args!("line {line} ({}) is left out, as are any other {kind}", shown(cells)))
            });
            return Ok(false);
        }
        Some(Oddity::NoteOrGap) => bail!(
            "line {line}: {} could be a note, or a step whose values are missing; leave it out with --skip {line}, \
             or take it as data with --keep {line} or --keep all",
            shown(cells)
        ),
        Some(Oddity::NoTime(column)) if cells.len() >= dialect.width => bail!(
            "line {line}: {} has {} in place of a time; if it is a subtotal or a note, leave it out with \
             --skip {line}, or else take it as data with --keep {line} or --keep all",
            shown(cells),
            if cells[column] == Cell::Empty { "nothing".into() } else { quoted(&cells[column].text()) }
        ),
        _ => {}
    }
    if cells.len() != dialect.width {
        fit_to_width(cells, dialect.width, line)?;
    }
    Ok(true)
}

/// A row, quoted for a message.
pub fn shown(cells: &[Cell]) -> String {
    let filled = cells.iter().rposition(|cell| *cell != Cell::Empty).map_or(0, |last| last + 1);
    quoted(&cells[..filled].iter().map(|cell| cell.text()).collect::<Vec<_>>().join(" | "))
}

fn fit_to_width(cells: &mut Vec<Cell>, width: usize, line: u64) -> Result<()> {
    if cells.get(width..).is_none_or(|extra| extra.iter().any(|cell| *cell != Cell::Empty)) {
        bail!(
            "line {line}: {} has {} where the table has {width}; correct it, leave it out with --skip {line}, \
             or set --delimiter",
            shown(cells),
            crate::terminal::count(cells.len(), "cell"),
        );
    }
    cells.truncate(width);
    Ok(())
}
