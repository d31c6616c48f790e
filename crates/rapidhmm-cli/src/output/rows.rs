//! Rows of CSV, gathered in memory, in which a spreadsheet finds no formula.

use std::collections::HashSet;

use crate::read::{Head, is_number, number_text};

pub struct Rows {
    /// Each cell is followed by the delimiter, which the end of its row replaces.
    bytes: Vec<u8>,
    delimiter: u8,
    has_decimal_commas: bool,
}

impl Default for Rows {
    fn default() -> Self {
        Self { bytes: Vec::new(), delimiter: b',', has_decimal_commas: false }
    }
}

impl Rows {
    /// Rows that will open in the spreadsheet that saved this table.
    pub fn like(head: &Head) -> Self {
        let has_decimal_commas = head.has_decimal_commas();
        let delimiter = if head.has_semicolons || has_decimal_commas { b';' } else { b',' };
        Self { bytes: Vec::new(), delimiter, has_decimal_commas }
    }

    /// Adds a header, in which a name that is taken gets a number: `state`, `state_2`.
    pub fn with_header(self, given: &[String], added: impl IntoIterator<Item = String>) -> Self {
        let (mut rows, mut taken) = (self, given.iter().cloned().collect::<HashSet<_>>());
        given.iter().for_each(|name| rows.text(name));
        for name in added {
            let mut choices =
                std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
            rows.text(&choices.find(|choice| taken.insert(choice.clone())).unwrap_or_default());
        }
        rows.end_row();
        rows
    }

    #[inline]
    pub fn text(&mut self, text: &str) {
        // Most text is a date, a name or a state's number.
        if text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.bytes().fold(true, |all, byte| all & is_harmless(byte))
        {
            self.verbatim(text);
        } else {
            self.guarded(text);
        }
    }

    fn guarded(&mut self, text: &str) {
        // A sign on its own is harmless, and is a common symbol.
        let start = text.trim_start_matches(' ');
        let is_formula = start.trim_end().len() > 1
            && start.starts_with(['=', '+', '-', '@', '\t', '\r'])
            && !is_number(start);
        let guard = if is_formula { "'" } else { "" };
        if !text.bytes().all(is_harmless) {
            self.verbatim(&format!("\"{guard}{}\"", text.replace('"', "\"\"")));
        } else {
            self.bytes.extend(guard.bytes());
            self.verbatim(text);
        }
    }

    /// NaN leaves the cell empty.
    pub fn number(&mut self, value: impl zmij::Float + Into<f64>) {
        let mut buffer = zmij::Buffer::new();
        let start = self.bytes.len();
        self.verbatim(if value.into().is_nan() { "" } else { number_text(&mut buffer, value) });
        if self.has_decimal_commas {
            self.bytes[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = b',');
        }
    }

    /// Whether the text is digits, with a minus sign or this table's decimal mark at most.
    #[inline]
    pub(super) fn is_plain_number(&self, text: &str) -> bool {
        let (digits, mark) =
            (text.strip_prefix('-').unwrap_or(text), if self.has_decimal_commas { b',' } else { b'.' });
        digits.ends_with(|c: char| c.is_ascii_digit())
            && digits.bytes().fold(true, |all, byte| all & (byte.is_ascii_digit() | (byte == mark)))
    }

    pub fn numbers(&mut self, values: &[f64]) {
        values.iter().for_each(|&value| self.number(value));
    }

    pub fn integer(&mut self, value: impl itoa::Integer) {
        self.verbatim(itoa::Buffer::new().format(value));
    }

    pub fn end_row(&mut self) {
        self.bytes.pop();
        self.bytes.push(b'\n');
    }

    #[inline]
    pub(super) fn verbatim(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(self.delimiter);
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
    }
}

/// Spreadsheets in many countries also split at semicolons.
#[inline]
fn is_harmless(byte: u8) -> bool {
    !matches!(byte, b',' | b';' | b'"' | b'\t' | b'\n' | b'\r')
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
