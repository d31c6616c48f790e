//! The input's rows written again, with more cells after each.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::rows::Rows;
use crate::read::{Batch, Cell, Loaded};

/// About how many added cells a thread holds at a time.
const PIECE_CELLS: usize = 1 << 18;

pub struct Echo<'a> {
    loaded: &'a Loaded<'a>,
    /// Whether each column holds numbers that the model reads.
    is_respelled: Vec<bool>,
    /// How many cells each row gains.
    added: usize,
}

impl<'a> Echo<'a> {
    /// The `modelled` numbers keep their digits but lose any ornament. All other cells stay as they were typed.
    pub fn new(loaded: &'a Loaded<'a>, modelled: &[usize], added: usize) -> Self {
        let types = &loaded.parser.types;
        let mut is_respelled = vec![false; types.len()];
        modelled.iter().for_each(|&column| is_respelled[column] = !types[column].is_text());
        Self { loaded, is_respelled, added }
    }

    /// The rows of the batch with this number, in pieces: just one, unless the model has many states.
    pub fn pieces(&self, number: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let (rows, size) = (self.loaded.rows_of_batch(number), PIECE_CELLS.div_ceil(self.added));
        rows.clone().step_by(size).map(move |start| start..rows.end.min(start + size))
    }

    /// One piece of a batch as CSV. `extend` adds the cells of each row, given its number in the file.
    pub fn lines(
        &self,
        batch: &dyn Batch,
        rows: Range<usize>,
        extend: impl Fn(&mut Rows, usize),
    ) -> Result<Rows> {
        let (mut lines, mut written) = (Rows::like(&self.loaded.parser.head), 0);
        self.loaded.visit_rows(batch, rows.clone(), |row, cells| {
            cells.iter().enumerate().for_each(|(column, &cell)| self.copy(&mut lines, column, cell));
            extend(&mut lines, row);
            lines.end_row();
            written += 1;
        })?;
        ensure!(written == rows.len(), "the file changed while it was being read");
        Ok(lines)
    }

    #[inline]
    fn copy(&self, lines: &mut Rows, column: usize, cell: Cell) {
        match cell {
            Cell::Integer(value) => lines.integer(value),
            Cell::Number(value) => lines.number(value),
            Cell::Single(value) => lines.number(value),
            Cell::Text(text) if lines.is_plain_number(text) => lines.verbatim(text),
            _ if self.is_respelled[column] => {
                let (format, mut plain) = (&self.loaded.parser.types[column].numbers, [0.0]);
                format.parse_plain(&[cell], 1, &mut plain);
                match cell {
                    Cell::Text(text) if plain[0].is_finite() => lines.verbatim(text),
                    _ => lines.number(format.parse(cell).unwrap_or(f64::NAN)),
                }
            }
            Cell::Text(text) => lines.text(text),
            _ => lines.text(&cell.as_typed()),
        }
    }
}
