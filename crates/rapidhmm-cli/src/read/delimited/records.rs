//! Splits text into records and cells, without copying.
//!
//! General CSV readers drop empty lines, which here may be missing values, and let a stray quotation
//! mark swallow the rows after it. Either would shift a time series without a word.

use super::ends::ends;
use crate::read::cell::{ACCOUNTING_ZERO, Cell, Grid};

/// The records of a text whose lines end in `\n` or `\r\n`.
pub struct Records<'a> {
    text: &'a str,
    delimiter: u8,
    /// Whether the spaces around a bare cell are a part of what was typed, and not of the file's layout.
    pub keeps_padding: bool,
    ends: Vec<u32>,
    /// How many of `ends` are known to lie before `position`.
    passed: usize,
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
        let ends = ends(text.as_bytes(), delimiter);
        Self { text, delimiter, keeps_padding: false, ends, passed: 0, position: 0, line }
    }

    pub fn is_done(&self) -> bool {
        self.position >= self.text.len()
    }

    /// Replaces `cells` with the next record's. A blank line has none.
    pub fn read(&mut self, cells: &mut Vec<Cell<'a>>) -> Result<(), BadQuote> {
        cells.clear();
        loop {
            let start = self.position;
            self.skip_padding();
            if self.peek() == b'\n' && (cells.is_empty() || self.delimiter == b' ') {
                break;
            }
            let start = if self.delimiter == b' ' { self.position } else { start };
            let quoted = if self.peek() == b'"' { self.quoted_cell()? } else { None };
            cells.push(quoted.unwrap_or_else(|| {
                self.position = start;
                self.position = self.next_end();
                bare_cell(&self.text[start..self.position], self.keeps_padding)
            }));
            if self.peek() == b'\n' {
                break;
            }
            self.position += 1;
        }
        self.position += 1;
        self.line += 1;
        Ok(())
    }

    /// Adds up to `most` records to the grid, for as long as each is one line of the grid's width that needs no
    /// unescaping. This is [`Self::read`] for nearly all records, at half the cost.
    #[inline(never)]
    pub fn read_plain(&mut self, grid: &mut Grid<'a>, most: usize) {
        self.next_end();
        let (text, delimiter, width, first) = (self.text, self.delimiter, grid.width, grid.cells.len());
        let ends = &self.ends[self.passed..];
        grid.cells.resize(first + most * width, Cell::Empty);
        let (mut start, mut left, mut count) = (self.position, width, 0);
        for (cell, &end) in grid.cells[first..].iter_mut().zip(ends) {
            let end = end as usize;
            left -= 1;
            let Some(plain) = plain_cell(&text[start..end], delimiter, self.keeps_padding) else { break };
            if (text.as_bytes()[end] == b'\n') != (left == 0) {
                break;
            }
            (*cell, start, count, left) = (plain, end + 1, count + 1, if left == 0 { width } else { left });
        }
        let rows = count / width;
        grid.cells.truncate(first + rows * width);
        grid.places.extend(self.line..self.line + rows as u64);
        self.position = ends[..rows * width].last().map_or(self.position, |&end| end as usize + 1);
        (self.line, self.passed) = (self.line + rows as u64, self.passed + rows * width);
    }

    /// The first delimiter or line end from the present position on, or else the text's length.
    #[inline]
    fn next_end(&mut self) -> usize {
        self.passed +=
            self.ends[self.passed..].iter().take_while(|&&end| (end as usize) < self.position).count();
        self.ends.get(self.passed).map_or(self.text.len(), |&end| end as usize)
    }

    #[inline]
    fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.position).copied().unwrap_or(b'\n')
    }

    #[inline]
    fn skip_padding(&mut self) {
        while matches!(self.peek(), b' ' | b'\r') || (self.peek() == b'\t' && self.delimiter != b'\t') {
            self.position += 1;
        }
    }

    /// The cell that the quotation mark at the present position opens, or `None` if the mark is only a character.
    fn quoted_cell(&mut self) -> Result<Option<Cell<'a>>, BadQuote> {
        let rest = &self.text[self.position + 1..];
        let mut marks = memchr::memchr_iter(b'"', rest.as_bytes()).peekable();
        let closing = loop {
            match marks.next() {
                Some(mark) if marks.next_if_eq(&(mark + 1)).is_some() => {}
                closing => break closing,
            }
        };
        let text = &rest[..closing.unwrap_or(rest.len())];
        // Many programs write tabs, spaces or a single column with no quoting at all, and there a mark may be a word
        // of its own. It opens no cell if it stands alone, or if that cell would swallow rows below the header.
        let may_be_unquoted = matches!(self.delimiter, b'\t' | b' ' | NO_DELIMITER);
        let stands_alone = rest.starts_with(['\t', '\r', '\n']) || rest.is_empty();
        let is_lone_header = self.delimiter == NO_DELIMITER && self.line == 1;
        let swallows_rows =
            || text.contains('\n') && text.contains(char::from(self.delimiter)) && !is_lone_header;
        if may_be_unquoted && (stands_alone || swallows_rows()) {
            return Ok(None);
        }
        self.position += closing.ok_or(BadQuote::Unclosed)? + 2;
        if self.delimiter != b' ' || self.peek() == b'\r' {
            self.skip_padding();
        }
        if ![self.delimiter, b'\n'].contains(&self.peek()) {
            return if may_be_unquoted { Ok(None) } else { Err(BadQuote::TextAfterClosing) };
        }
        self.line += text.matches('\n').count() as u64;
        Ok(Some(if text.contains(['"', '\r']) { Cell::Escaped(text) } else { Cell::of_text(text) }))
    }

    /// Moves past the line on which reading failed.
    pub fn skip_line(&mut self) {
        self.position += self.text[self.position..].find('\n').unwrap_or(self.text.len()) + 1;
        self.line += 1;
    }
}

#[inline(always)]
fn plain_cell(text: &str, delimiter: u8, keeps_padding: bool) -> Option<Cell<'_>> {
    match text.as_bytes() {
        [b'#'..=b'~', .., b'!'..=b'~'] | [b'#'..=b'~'] => Some(Cell::Text(text)),
        [b'#'..=b'~', .., b'!'..=b'~', b'\r'] => Some(Cell::Text(&text[..text.len() - 1])),
        [b'"', inner @ .., b'"'] | [b'"', inner @ .., b'"', b'\r']
            if inner.iter().all(|&byte| byte != b'"') =>
        {
            Some(Cell::of_text(&text[1..=inner.len()]))
        }
        // A run of spaces is one delimiter.
        _ if delimiter == b' ' || text.trim_start().starts_with('"') => None,
        _ => Some(bare_cell(text, keeps_padding)),
    }
}

#[inline(always)]
fn bare_cell(text: &str, keeps_padding: bool) -> Cell<'_> {
    match Cell::of_text(text.strip_suffix('\r').unwrap_or(text)) {
        Cell::Padded(text) if !keeps_padding && text != ACCOUNTING_ZERO => Cell::of_text(text.trim()),
        cell => cell,
    }
}

#[cfg(test)]
mod tests;
