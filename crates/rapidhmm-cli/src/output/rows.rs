//! Rows of standard CSV, gathered in memory, in which a spreadsheet finds no formula.

use std::collections::HashSet;

use anyhow::Result;

use crate::input::{Batch, Cell, Kind, Table, is_number, number_text};

#[derive(Default)]
pub struct Rows {
    /// Each cell is followed by a comma, which the end of its row replaces.
    bytes: Vec<u8>,
}

impl Rows {
    /// A header, in which a name that is taken gets a number: `state`, `state_2`.
    pub fn header(given: &[String], added: impl IntoIterator<Item = String>) -> Self {
        let (mut rows, mut taken) = (Self::default(), given.iter().cloned().collect::<HashSet<_>>());
        given.iter().for_each(|name| rows.text(name));
        for name in added {
            let mut choices =
                std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
            rows.text(&choices.find(|choice| taken.insert(choice.clone())).unwrap_or_default());
        }
        rows.end_row();
        rows
    }

    pub fn text(&mut self, text: &str) {
        // A sign on its own is harmless, and is a common symbol.
        let is_formula =
            text.len() > 1 && text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number(text);
        let guard = if is_formula { "'" } else { "" };
        // Spreadsheets in many countries also split at semicolons.
        if text.bytes().any(|byte| matches!(byte, b',' | b';' | b'"' | b'\t' | b'\n' | b'\r')) {
            self.verbatim(&format!("\"{guard}{}\"", text.replace('"', "\"\"")));
        } else {
            self.bytes.extend(guard.bytes());
            self.verbatim(text);
        }
    }

    /// NaN leaves the cell empty.
    pub fn number(&mut self, value: f64) {
        let mut buffer = zmij::Buffer::new();
        self.verbatim(if value.is_nan() { "" } else { number_text(&mut buffer, value) });
    }

    pub fn numbers(&mut self, values: &[f64]) {
        values.iter().for_each(|&value| self.number(value));
    }

    pub fn integer(&mut self, value: impl itoa::Integer) {
        self.verbatim(itoa::Buffer::new().format(value));
    }

    /// The rows of a batch, each with the cells that `extend` adds, given its index. Numbers keep their digits,
    /// but lose any local spelling.
    pub fn echo(
        table: &Table,
        batch: &dyn Batch,
        mut extend: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<(Self, usize)> {
        let (mut rows, mut count, mut plain) = (Self::default(), 0, Vec::new());
        let is_numeric = |column: usize| matches!(table.kinds[column], Kind::Numbers | Kind::Index);
        batch.grids(&mut |grid| {
            let height = grid.places.len();
            plain.resize(grid.cells.len(), 0.0);
            for (column, values) in
                plain.chunks_exact_mut(height).enumerate().filter(|(column, _)| is_numeric(*column))
            {
                table.spelling.plain_numbers(&grid.cells[column..], grid.width, values);
            }
            for (row, (_, cells)) in grid.rows().enumerate() {
                for (column, &cell) in cells.iter().enumerate() {
                    match cell {
                        Cell::Integer(value) => rows.integer(value),
                        Cell::Number(value) => rows.number(value),
                        Cell::Text(text) if is_numeric(column) => {
                            rows.respell(table, text, plain[column * height + row])
                        }
                        _ => rows.text(&cell.text()),
                    }
                }
                extend(&mut rows, count)?;
                rows.end_row();
                count += 1;
            }
            Ok(())
        })?;
        Ok((rows, count))
    }

    #[inline]
    fn respell(&mut self, table: &Table, text: &str, plain: f64) {
        match table.spelling.stands(plain) {
            true if text.bytes().any(|byte| byte == b',') => self.number(plain),
            true => self.verbatim(text),
            false => match table.spelling.number(Cell::Text(text)) {
                Ok(value) => self.number(value),
                Err(_) => self.text(text),
            },
        }
    }

    pub fn end_row(&mut self) {
        self.bytes.pop();
        self.bytes.push(b'\n');
    }

    #[inline]
    fn verbatim(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(b',');
    }
}

impl AsRef<[u8]> for Rows {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_and_numbers_stay_numbers() {
        let mut rows = Rows::default();
        ["=SUM(A1)", "@x", "-a,\"b\"", "-1.5", "-", "a;=1"].iter().for_each(|text| rows.text(text));
        rows.numbers(&[2.0, f64::NAN, 0.1]);
        rows.end_row();
        assert_eq!(rows.as_ref(), b"'=SUM(A1),'@x,\"'-a,\"\"b\"\"\",-1.5,-,\"a;=1\",2,,0.1\n");
    }
}
