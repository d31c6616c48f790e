//! The input's rows written again, with more cells after each.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Rows;
use crate::input::{Batch, CHANGED, Cell, Kind, Table};

/// About how many added cells a thread holds at a time.
const PIECE_CELLS: usize = 1 << 18;

/// Some rows of a batch: all of them, unless the model has many states.
pub struct Piece<B> {
    pub batch: Arc<B>,
    pub rows: Range<usize>,
    batch_rows: usize,
}

impl<B> Piece<B> {
    /// The pieces of a batch of this many rows, to each of which `added` cells will be added.
    pub fn split(batch: Result<(B, usize)>, added: usize) -> Vec<Result<Self>> {
        let (batch, batch_rows) = match batch {
            Ok((batch, rows)) => (Arc::new(batch), rows),
            Err(error) => return vec![Err(error)],
        };
        let size = PIECE_CELLS.div_ceil(added);
        let piece = |start: usize| Self {
            batch: Arc::clone(&batch),
            rows: start..batch_rows.min(start + size),
            batch_rows,
        };
        (0..batch_rows).step_by(size).map(piece).map(Ok).collect()
    }

    /// The rows as CSV, each with the cells that `extend` adds, given its index in the piece.
    pub fn echo(&self, table: &Table, batch: &dyn Batch, extend: impl Fn(&mut Rows, usize)) -> Result<Rows> {
        let (mut lines, mut seen, mut plain) = (Rows::like(table), 0, Vec::new());
        let is_numeric = |column: usize| matches!(table.kinds[column], Kind::Numbers | Kind::Index);
        batch.grids(&mut |grid| {
            let (first, height) = (seen, grid.places.len());
            seen += height;
            if seen <= self.rows.start || first >= self.rows.end {
                return Ok(());
            }
            plain.resize(grid.cells.len(), 0.0);
            for (column, values) in
                plain.chunks_exact_mut(height).enumerate().filter(|(column, _)| is_numeric(*column))
            {
                table.spelling.plain_numbers(&grid.cells[column..], grid.width, values);
            }
            for (row, (_, cells)) in
                grid.rows().enumerate().filter(|(row, _)| self.rows.contains(&(first + row)))
            {
                for (column, &cell) in cells.iter().enumerate() {
                    match cell {
                        Cell::Integer(value) => lines.integer(value),
                        Cell::Number(value) => lines.number(value),
                        Cell::Text(text) if is_numeric(column) => {
                            respell(&mut lines, table, column, text, plain[column * height + row])
                        }
                        _ => lines.text(&cell.text()),
                    }
                }
                extend(&mut lines, first + row - self.rows.start);
                lines.end_row();
            }
            Ok(())
        })?;
        ensure!(seen == self.batch_rows, CHANGED);
        Ok(lines)
    }
}

/// Numbers keep their digits, but lose any ornament. `plain` is the text's value if it has no ornament.
#[inline]
fn respell(lines: &mut Rows, table: &Table, column: usize, text: &str, plain: f64) {
    match table.spelling.stands(plain) {
        true => lines.verbatim(text),
        false => match table.number(column, Cell::Text(text)) {
            Ok(value) => lines.number(value),
            Err(_) => lines.text(text),
        },
    }
}
