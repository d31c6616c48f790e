//! Splits text into records and cells, without copying.
//!
//! General CSV readers drop empty lines, which here may be missing values, and let a stray quotation
//! mark swallow the rows after it. Either would shift a time series without a word.

use super::ends::Ends;
use crate::input::Cell;

/// The records of a text whose lines end in `\n`.
pub struct Records<'a> {
    text: &'a str,
    delimiter: u8,
    ends: Ends<'a>,
    /// The offset of the next record.
    pub position: usize,
    /// The line on which the next record begins.
    pub line: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BadQuote {
    Unclosed,
    TextAfterClosing,
}

/// Stands for the delimiter of a file with one column.
pub const NO_DELIMITER: u8 = b'\n';

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8, line: u64) -> Self {
        Self { text, delimiter, ends: Ends::new(text.as_bytes(), delimiter), position: 0, line }
    }

    pub fn is_done(&self) -> bool {
        self.position >= self.text.len()
    }

    /// Replaces `cells` with the next record's, less their padding. A blank line has none.
    #[inline(always)]
    pub fn read(&mut self, cells: &mut Vec<Cell<'a>>) -> Result<(), BadQuote> {
        cells.clear();
        loop {
            // Padding, quotation marks and line ends all come before '#', and digits and letters after it.
            if self.peek() < b'#' {
                self.skip_padding();
                if self.peek() == b'\n' && (cells.is_empty() || self.delimiter == b' ') {
                    break;
                }
            }
            let cell = if self.peek() == b'"' { self.quoted_cell()? } else { self.bare_cell() };
            cells.push(cell);
            if self.peek() == b'\n' {
                break;
            }
            self.position += 1;
        }
        self.position += 1;
        self.line += 1;
        Ok(())
    }

    #[inline]
    fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.position).copied().unwrap_or(b'\n')
    }

    #[inline]
    fn skip_padding(&mut self) {
        while self.peek() == b' ' || (self.peek() == b'\t' && self.delimiter != b'\t') {
            self.position += 1;
        }
    }

    #[inline(always)]
    fn bare_cell(&mut self) -> Cell<'a> {
        let start = self.position;
        self.position = self.ends.next_from(start);
        trimmed(&self.text[start..self.position])
    }

    fn quoted_cell(&mut self) -> Result<Cell<'a>, BadQuote> {
        let rest = &self.text[self.position + 1..];
        let (mut length, mut is_escaped) = (0, false);
        loop {
            length += rest[length..].find('"').ok_or(BadQuote::Unclosed)?;
            if !rest[length + 1..].starts_with('"') {
                break;
            }
            (length, is_escaped) = (length + 2, true);
        }
        let text = &rest[..length];
        self.position += length + 2;
        if self.delimiter != b' ' {
            self.skip_padding();
        }
        if ![self.delimiter, b'\n'].contains(&self.peek()) {
            return Err(BadQuote::TextAfterClosing);
        }
        self.line += text.bytes().filter(|&byte| byte == b'\n').count() as u64;
        Ok(if is_escaped { Cell::Escaped(text.trim()) } else { trimmed(text) })
    }

    /// Moves past the line on which reading failed.
    pub fn skip_line(&mut self) {
        self.position += self.text[self.position..].find('\n').unwrap_or(self.text.len()) + 1;
        self.line += 1;
    }
}

#[inline(always)]
fn trimmed(text: &str) -> Cell<'_> {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => Cell::Text(text),
        _ => match text.trim_matches(|c: char| c.is_whitespace() || c == '\0') {
            "" => Cell::Empty,
            text => Cell::Text(text),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str, delimiter: u8) -> Result<Vec<(u64, String)>, BadQuote> {
        let (mut records, mut cells, mut rows) = (Records::new(text, delimiter, 1), Vec::new(), Vec::new());
        while !records.is_done() {
            let line = records.line;
            records.read(&mut cells)?;
            rows.push((line, cells.iter().map(|cell| format!("<{}>", cell.text())).collect()));
        }
        Ok(rows)
    }

    #[test]
    fn quotes_padding_and_blank_lines_keep_their_line_numbers() {
        let rows = split("a , \"b,\n\"\"c\" ,\n \n5\" nail,é", b',').unwrap();
        assert_eq!(rows, [(1, "<a><b,\n\"c><>".into()), (3, String::new()), (4, "<5\" nail><é>".into())]);
    }

    #[test]
    fn a_run_of_spaces_is_one_delimiter() {
        assert_eq!(split("  1   \"a b\"  2 \n", b' ').unwrap(), [(1, "<1><a b><2>".into())]);
    }

    #[test]
    fn a_stray_quote_does_not_swallow_rows() {
        assert_eq!(split("1,\"a\n2,b\n", b','), Err(BadQuote::Unclosed));
        assert_eq!(split("1,\"a\n2,\"b\n", b','), Err(BadQuote::TextAfterClosing));
    }
}
