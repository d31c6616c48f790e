//! Splits text into records and cells, without copying.
//!
//! General CSV readers drop empty lines, which here may be missing values, and let a stray quotation
//! mark swallow the rows after it. Either would shift a time series without a word.

use super::ends::ends;
use crate::input::{Cell, Grid};

/// The records of a text whose lines end in `\n` or `\r\n`.
pub struct Records<'a> {
    text: &'a str,
    delimiter: u8,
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
        Self { text, delimiter, ends: ends(text.as_bytes(), delimiter), passed: 0, position: 0, line }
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

    /// Adds up to `most` records to the grid, for as long as each is one line of the grid's width that needs no
    /// unescaping. Of those rows, `count_ordinary` says how many to take. This is [`Self::read`] for nearly all
    /// records, at half the cost.
    #[inline(never)]
    pub fn read_plain(
        &mut self,
        grid: &mut Grid<'a>,
        most: usize,
        count_ordinary: impl Fn(&[Cell]) -> usize,
    ) {
        self.next_end();
        let (text, delimiter, width, first) = (self.text, self.delimiter, grid.width, grid.cells.len());
        let ends = &self.ends[self.passed..];
        grid.cells.resize(first + most * width, Cell::Empty);
        let (mut start, mut left, mut count) = (self.position, width, 0);
        for (cell, &end) in grid.cells[first..].iter_mut().zip(ends) {
            let end = end as usize;
            left -= 1;
            let Some(plain) = plain_cell(&text[start..end], delimiter) else { break };
            if (text.as_bytes()[end] == b'\n') != (left == 0) {
                break;
            }
            (*cell, start, count, left) = (plain, end + 1, count + 1, if left == 0 { width } else { left });
        }
        let rows = count_ordinary(&grid.cells[first..][..count - count % width]);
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

    #[inline(always)]
    fn bare_cell(&mut self) -> Cell<'a> {
        let start = self.position;
        self.position = self.next_end();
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
        if self.delimiter != b' ' || self.peek() == b'\r' {
            self.skip_padding();
        }
        if ![self.delimiter, b'\n'].contains(&self.peek()) {
            return Err(BadQuote::TextAfterClosing);
        }
        let breaks = text.bytes().filter(|&byte| byte == b'\n').count();
        self.line += breaks as u64;
        Ok(if is_escaped || text.trim().contains('\r') { Cell::Escaped(text.trim()) } else { trimmed(text) })
    }

    /// Moves past the line on which reading failed.
    pub fn skip_line(&mut self) {
        self.position += self.text[self.position..].find('\n').unwrap_or(self.text.len()) + 1;
        self.line += 1;
    }
}

#[inline(always)]
fn plain_cell(text: &str, delimiter: u8) -> Option<Cell<'_>> {
    match text.as_bytes() {
        [b'#'..=b'~', .., b'!'..=b'~'] | [b'#'..=b'~'] => Some(Cell::Text(text)),
        [b'#'..=b'~', .., b'!'..=b'~', b'\r'] => Some(Cell::Text(&text[..text.len() - 1])),
        [b'"', inner @ .., b'"'] | [b'"', inner @ .., b'"', b'\r']
            if inner.iter().all(|&byte| byte != b'"') =>
        {
            Some(trimmed(&text[1..=inner.len()]))
        }
        // A run of spaces is one delimiter.
        _ if delimiter == b' ' || text.trim_start().starts_with('"') => None,
        _ => Some(trimmed(text)),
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

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            cases: 5000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_plain_record_is_split_as_any_other(text in "(([1é \t\",]{0,3}|\"[1, ]\")[, ]([1é \t\"]{0,3})\r?\n){1,4}", delimiter in "[, \t]") {
            let [mut quick, mut general] = [(); 2].map(|()| Records::new(&text, delimiter.as_bytes()[0], 1));
            let (mut grid, mut cells) = (Grid::new(2), Vec::new());
            quick.read_plain(&mut grid, 3, |cells| cells.chunks(2).take_while(|row| *row != [Cell::Empty; 2]).count());
            for (line, row) in grid.rows() {
                assert_eq!((general.line, general.read(&mut cells), &cells[..]), (line, Ok(()), row));
            }
            let mut rest = Vec::new();
            assert_eq!((quick.read(&mut rest), quick.position), (general.read(&mut cells), general.position));
            assert_eq!(rest, cells);
        }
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
