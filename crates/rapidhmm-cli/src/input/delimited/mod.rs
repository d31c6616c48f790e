//! CSV, TSV and their kin, cut into blocks of whole records that threads can parse side by side.

mod block;
mod ends;
mod footer;
mod habits;
mod header;
mod layout;
mod records;
mod text;
mod times;
mod totals;

use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Once};

use anyhow::{Result, bail};

use self::block::Block;
use self::habits::Habits;
use self::layout::Layout;
pub use self::records::NO_DELIMITER;
use self::records::{BadQuote, Records};
use self::text::Text;
use super::bytes::reread;
use super::spelling::Decimal;
use super::{Batch, Batches, Head, ReadOptions, Table};

/// This much of a file's end is kept for its last block, so that a footer lies in one block with the rows above it.
const TAIL_BYTES: usize = 1 << 14;
/// The longest record. A longer one is far more likely a quotation mark that never closes.
const MAX_RECORD_BYTES: usize = 16 << 20;

/// What is needed to read the rows, once the first lines have been studied.
pub struct Dialect {
    options: ReadOptions,
    delimiter: u8,
    width: usize,
    first_line: u64,
    habits: Habits,
    // A file may be read several times, and the user is told once of what is left out.
    tell_of_notes: Once,
    tell_of_subtotals: Once,
    tell_of_footer: Once,
}

/// Studies the first lines. The text that is returned still holds them.
pub fn open(
    reader: Box<dyn Read + Send>,
    options: &ReadOptions,
    expected: &[&str],
    is_live: bool,
) -> Result<(Table, Arc<Dialect>, Text)> {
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
    let padded_dashes = layout::padded_dashes(text.whole_lines(), delimiter);
    let head = Head { width, names, sample, decimal, padded_dashes };
    let mut table = Table::new(&head, options, "line")?;
    (table.has_semicolons, table.needs_mark) = (delimiter == b';', text.needs_mark);
    let mut habits = Habits::new(&table, &head.sample);
    totals::learn_subtotals(&mut habits, &head.sample);
    let dialect = Dialect {
        options: options.clone(),
        delimiter,
        width,
        first_line,
        habits,
        tell_of_notes: Once::new(),
        tell_of_subtotals: Once::new(),
        tell_of_footer: Once::new(),
    };
    Ok((table, Arc::new(dialect), text))
}

impl Dialect {
    /// The rows of a file, less its footer.
    pub fn batches<'a>(self: &'a Arc<Self>, file: &'a File) -> Result<Batches<'a>> {
        let blocks =
            move || anyhow::Ok(self.blocks(Text::new(reread(file)?, self.options.encoding(), false)));
        Ok(Box::new(blocks()?.map(move |block| {
            let mut block = block?;
            if block.is_last {
                footer::cut_off(&mut block, blocks)?;
            }
            Ok(Box::new(block) as Box<dyn Batch>)
        })))
    }

    /// The rows of a pipe, which has no end to study.
    pub fn resume(self: &Arc<Self>, text: Text) -> Batches<'static> {
        Box::new(self.blocks(text).map(|block| Ok(Box::new(block?) as Box<dyn Batch>)))
    }

    fn blocks(self: &Arc<Self>, mut text: Text) -> impl Iterator<Item = Result<Block>> + use<> {
        let dialect = Arc::clone(self);
        std::iter::from_fn(move || dialect.next_block(&mut text).transpose())
    }

    fn next_block(self: &Arc<Self>, text: &mut Text) -> Result<Option<Block>> {
        loop {
            let records = self.whole_records(text);
            // Blank rows wait for a value to follow them, since at the end of a file they mean nothing.
            let last_value = self.last_value(records);
            let end = match records[last_value..].find('\n') {
                _ if last_value == 0 && text.pending.len() <= MAX_RECORD_BYTES => 0,
                Some(offset) if last_value > 0 => last_value + offset + 1,
                _ => records.len(),
            };
            if end > 0 {
                let is_last = text.has_ended;
                let (text, line) = text.take(end);
                return Ok(Some(Block { text, line, is_last, dialect: Arc::clone(self) }));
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

    /// The length of the text less the blank rows at its end.
    fn last_value(&self, text: &str) -> usize {
        text.trim_end_matches(|c: char| c.is_whitespace() || c == char::from(self.delimiter)).len()
    }

    /// The pending text up to its last line end that is not inside quotation marks.
    fn whole_records<'a>(&self, text: &'a Text) -> &'a str {
        let mut lines = text.whole_lines();
        if !text.is_live && !text.has_ended && text.pending.len() <= MAX_RECORD_BYTES {
            let early = &lines.as_bytes()[..self.last_value(lines).saturating_sub(TAIL_BYTES)];
            lines = &lines[..memchr::memrchr(b'\n', early).map_or(0, |end| end + 1)];
        }
        if text.has_ended || !self.may_end_in_quotes(lines.as_bytes()) {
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

    /// A quotation mark right after a cell's own text opens nothing, so if the last one is such, all are closed.
    fn may_end_in_quotes(&self, text: &[u8]) -> bool {
        let follows_text =
            |mark: usize| text[..mark].last().is_some_and(|&byte| byte > b'"' && byte != self.delimiter);
        memchr::memrchr(b'"', text).is_some_and(|mark| !follows_text(mark))
    }

    /// How many lines from this one on are not skipped.
    fn lines_before_skip(&self, line: u64) -> usize {
        let coming = self.options.form.skip.iter().filter(|lines| *lines.end() >= line);
        let next = coming.map(|lines| *lines.start()).min().unwrap_or(u64::MAX);
        if line < self.first_line { 0 } else { next.saturating_sub(line).try_into().unwrap_or(usize::MAX) }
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
