//! CSV, TSV and their kin, cut into blocks of whole records that threads can parse side by side.

mod ends;
mod footer;
mod header;
mod layout;
mod records;
mod text;

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use self::layout::Layout;
pub use self::records::NO_DELIMITER;
use self::records::{BadQuote, Records};
use self::text::Text;
use super::spelling::Decimal;
use super::{Batch, Batches, Cell, Head, ReadOptions, Visit, quoted};

/// The longest record. A longer one is far more likely a quotation mark that never closes.
const MAX_RECORD_BYTES: usize = 16 << 20;

/// What is needed to read the rows, once the first lines have been studied.
#[derive(Clone)]
pub struct Dialect {
    options: ReadOptions,
    delimiter: u8,
    width: usize,
    first_line: u64,
    /// Whether a row with nothing in it is a moment with no values, and not mere spacing.
    pub keeps_gaps: bool,
    /// The column that tells the time.
    pub time_axis: Option<usize>,
}

/// Studies the first lines. The text that is returned still holds them.
pub fn open(
    reader: Box<dyn Read + Send>,
    options: &ReadOptions,
    expected: &[&str],
    is_live: bool,
) -> Result<(Head, Dialect, Text)> {
    let mut text = Text::new(reader, options.encoding(), is_live);
    // Wide tables need several blocks to show a few rows; a live one must make do with its first.
    let lines = if is_live { 1 } else { 30 };
    while !text.has_ended
        && text.whole_lines().trim().lines().take(lines).count() < lines
        && text.pending.len() <= MAX_RECORD_BYTES
    {
        text.read_more()?;
    }
    if text.whole_lines().is_empty() && !text.has_ended {
        bail!(too_long(1));
    }
    if text.pending.bytes().take(64).filter(|&byte| byte == 0).count() > 8 {
        bail!("this is not UTF-8 text; if it is text, name its encoding, as in --encoding utf-16le");
    }
    let Layout { delimiter, width, names, first_line, sample } =
        Layout::detect(text.whole_lines(), options, expected)?;
    // Where semicolons part the cells, 1.234 may well be over a thousand.
    let decimal = if delimiter == b';' { Decimal::Unknown } else { Decimal::LikelyPoint };
    let dialect =
        Dialect { options: options.clone(), delimiter, width, first_line, keeps_gaps: true, time_axis: None };
    Ok((Head { width, names, sample, decimal }, dialect, text))
}

impl Dialect {
    pub fn batches(&self, reader: Box<dyn Read + Send>) -> Batches<'static> {
        self.resume(Text::new(reader, self.options.encoding(), false))
    }

    pub fn resume(&self, mut text: Text) -> Batches<'static> {
        let dialect = Arc::new(self.clone());
        Box::new(std::iter::from_fn(move || dialect.next_block(&mut text).transpose()))
    }

    fn next_block(self: &Arc<Self>, text: &mut Text) -> Result<Option<Box<dyn Batch>>> {
        loop {
            let records = self.whole_records(text);
            // Blank rows wait for a value to follow them, since at the end of a file they mean nothing.
            let last_value = records
                .trim_end_matches(|c: char| c.is_whitespace() || c == char::from(self.delimiter))
                .len();
            let end = match records[last_value..].find('\n') {
                _ if last_value == 0 && text.pending.len() <= MAX_RECORD_BYTES => 0,
                Some(offset) if last_value > 0 => last_value + offset + 1,
                _ => records.len(),
            };
            if end > 0 {
                let is_last = text.has_ended;
                let (text, line) = text.take(end);
                return Ok(Some(Box::new(Block { text, line, is_last, dialect: Arc::clone(self) })));
            }
            if text.has_ended {
                return Ok(None);
            }
            if text.pending.len() > MAX_RECORD_BYTES {
                bail!(too_long(text.line));
            }
            text.read_more()?;
        }
    }

    /// The pending text up to its last line end that is not inside quotation marks.
    fn whole_records<'a>(&self, text: &'a Text) -> &'a str {
        let lines = text.whole_lines();
        if text.has_ended || memchr::memchr(b'"', lines.as_bytes()).is_none() {
            return lines;
        }
        let (mut records, mut cells) = (Records::new(lines, self.delimiter, text.line), Vec::new());
        while !records.is_done() {
            let (start, line) = (records.position, records.line);
            if self.skips(line) {
                records.skip_line();
            } else if let Err(problem) = records.read(&mut cells) {
                return if problem == BadQuote::Unclosed { &lines[..start] } else { lines };
            }
        }
        lines
    }

    #[inline]
    fn skips(&self, line: u64) -> bool {
        line < self.first_line || self.options.skips(line)
    }
}

fn too_long(line: u64) -> String {
    format!(
        "line {line} begins a row of over {} MB; look for a quotation mark that is never closed",
        MAX_RECORD_BYTES >> 20
    )
}

struct Block {
    text: String,
    line: u64,
    is_last: bool,
    dialect: Arc<Dialect>,
}

impl Batch for Block {
    fn rows(&self, visit: &mut Visit) -> Result<()> {
        let dialect = &*self.dialect;
        let (mut records, mut cells) = (Records::new(&self.text, dialect.delimiter, self.line), Vec::new());
        while !records.is_done() {
            let line = records.line;
            if dialect.skips(line) {
                records.skip_line();
                continue;
            }
            records.read(&mut cells).ok().with_context(|| {
                format!("line {line}: a quotation mark opens a cell and does not close it; write a mark that belongs to the text as \"\", inside quotation marks")
            })?;
            if cells.iter().all(|cell| matches!(cell, Cell::Empty)) {
                if !dialect.keeps_gaps || (cells.is_empty() && dialect.width > 1) {
                    continue;
                }
                cells.resize(dialect.width, Cell::Empty);
            }
            if cells.len() != dialect.width {
                fit_to_width(&mut cells, dialect.width, line)?;
            }
            if self.is_last {
                footer::refuse(dialect, &self.text, &cells, line, &records)?;
            }
            visit(line, &cells)?;
        }
        Ok(())
    }
}

fn fit_to_width(cells: &mut Vec<Cell>, width: usize, line: u64) -> Result<()> {
    if cells.get(width..).is_none_or(|extra| extra.iter().any(|cell| *cell != Cell::Empty)) {
        let row: Vec<_> = cells.iter().map(|cell| cell.text()).collect();
        bail!(
            "line {line}: {} has {} where the table has {width}; correct it, leave it out with --skip {line}, \
             or set --delimiter",
            quoted(&row.join(" | ")),
            crate::terminal::count(cells.len(), "cell"),
        );
    }
    cells.truncate(width);
    Ok(())
}
