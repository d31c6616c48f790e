//! Splits text into records and cells, without copying.
//!
//! General CSV readers drop empty lines, which here may be missing values, and let a stray quotation
//! mark swallow the rows after it. Either would shift a time series without a word.

use crate::input::Cell;

/// The records of a text whose lines end in `\n`.
pub struct Records<'a> {
    text: &'a str,
    delimiter: u8,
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
        Self { text, delimiter, position: 0, line }
    }

    pub fn is_done(&self) -> bool {
        self.position >= self.text.len()
    }

    /// Replaces `cells` with the next record's, less their padding. A blank line has none.
    #[inline]
    pub fn read(&mut self, cells: &mut Vec<Cell<'a>>) -> Result<(), BadQuote> {
        cells.clear();
        self.skip_padding();
        while !(cells.is_empty() && self.peek() == b'\n') {
            let cell = if self.peek() == b'"' { self.quoted_cell()? } else { self.bare_cell() };
            cells.push(cell);
            if self.delimiter == b' ' {
                self.skip_padding();
            }
            match self.peek() {
                b'\n' => break,
                byte => self.position += usize::from(byte == self.delimiter),
            }
            self.skip_padding();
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

    #[inline]
    fn bare_cell(&mut self) -> Cell<'a> {
        let rest = &self.text[self.position..];
        let length = cell_length(rest.as_bytes(), self.delimiter);
        self.position += length;
        trimmed(&rest[..length])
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

/// How many bytes come before the next delimiter or line end. Cells are short, so testing eight bytes
/// at a time in a register beats a call to a vector search.
#[inline]
fn cell_length(bytes: &[u8], delimiter: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // The top bit is set in the lowest byte that equals `byte`, and in none below it.
    let matches = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().map(|&word| u64::from_le_bytes(word)).enumerate() {
        let ends = matches(word, delimiter) | matches(word, b'\n');
        if ends != 0 {
            return 8 * index + ends.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + tail.iter().take_while(|&&byte| byte != delimiter && byte != b'\n').count()
}

#[inline]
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
