//! CSV, TSV and their kin, cut into blocks of whole records that threads can split side by side.

mod delimiter;
mod ends;
mod lines;
mod records;

use std::io::Read;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs::Encoding;
use rapidhmm_table::TextFormat;

use self::lines::Lines;
pub use self::records::NO_DELIMITER;
use self::records::{BadQuote, Records};
use super::cell::{Batch, Batches, Grid, Visit};
use super::head::{Head, is_listed};
use super::header;
use super::number::Decimal;
use super::signature::{Signature, signature};

/// The longest record. A longer one is far more likely a quotation mark that never closes.
const MAX_RECORD_BYTES: usize = 16 << 20;

/// What is needed to split the records, once the first lines have been studied.
#[derive(Clone)]
pub struct Dialect {
    encoding: &'static Encoding,
    delimiter: u8,
    keeps_padding: bool,
    width: usize,
    /// The lines above the first row, and those that the user leaves out.
    skip: Vec<RangeInclusive<u64>>,
}

/// Studies the first lines, and returns the batches from the start. A live text is never waited for beyond its
/// first line. `expected` holds column names that give a header away.
pub fn open<'a>(
    reader: Box<dyn Read + Send>,
    format: &TextFormat,
    expected: &[&str],
    is_live: bool,
) -> Result<(Head, Dialect, Batches<'a>)> {
    let label = format.encoding.as_deref().unwrap_or("utf-8");
    let encoding =
        Encoding::for_label(label.as_bytes()).context("the encoding is unknown; set --encoding")?;
    let mut lines = Lines::new(reader, encoding, is_live);
    // Wide tables need several blocks to show a few rows.
    let wanted = if is_live { 1 } else { 30 };
    while !lines.has_ended && lines.whole_lines().trim().lines().take(wanted).count() < wanted {
        match lines.pending.len() {
            ..=MAX_RECORD_BYTES => lines.read_more()?,
            _ if lines.whole_lines().is_empty() => return Err(too_long(1)),
            _ => break,
        }
    }
    let text = lines.whole_lines();
    if text.bytes().take(64).filter(|&byte| byte == 0).count() > 8 {
        bail!("this is not UTF-8 text; if it is text, name its encoding, as in --encoding utf-16le");
    }
    ensure!(
        signature(text.as_bytes())? == Signature::Text,
        "this format is read only in UTF-8; save the file so"
    );
    let delimiter = format.delimiter.unwrap_or_else(|| delimiter::sniff(text, format));
    let blank = Head { unit: "line", ..Head::default() };
    let (mut head, first_line) =
        header::find(delimiter::first_records(text, delimiter, format), blank, format, expected)?;
    (head.has_semicolons, head.needs_mark) = (delimiter == b';', lines.needs_mark);
    // Where semicolons part the cells, 1.234 may well be over a thousand.
    let usual = if head.has_semicolons { Decimal::Unknown } else { Decimal::LikelyPoint };
    head.decimal = usual.settled(format.decimal, (0..head.names.len()).map(|column| head.column(column)));
    if format.delimiter.is_none() && format.decimal.is_none() {
        head.notes.extend(delimiter::note_about_commas(&head, delimiter));
    }
    // Spaces that the header has too are the layout of the file.
    let top = text.lines().nth(first_line.saturating_sub(2) as usize).unwrap_or_default();
    let keeps_padding = head.has_header && top.split(char::from(delimiter)).all(|name| name == name.trim());
    let skip = format.skip.iter().cloned().chain([0..=first_line - 1]).collect();
    let dialect = Dialect { encoding, delimiter, keeps_padding, width: head.names.len(), skip };
    Ok((head, dialect.clone(), dialect.blocks(lines)))
}

impl Dialect {
    pub fn batches<'a>(&self, reader: Box<dyn Read + Send>) -> Batches<'a> {
        self.clone().blocks(Lines::new(reader, self.encoding, false))
    }

    fn blocks<'a>(self, mut lines: Lines) -> Batches<'a> {
        Box::new(std::iter::from_fn(move || self.next_block(&mut lines).transpose()))
    }

    fn next_block<'a>(&self, lines: &mut Lines) -> Result<Option<Box<dyn Batch + 'a>>> {
        loop {
            let (records, is_full) = (self.whole_records(lines), lines.pending.len() > MAX_RECORD_BYTES);
            // Blank rows wait for a value to follow them, since at the end of a file they mean nothing.
            let filled =
                records.trim_end_matches(|c: char| c.is_whitespace() || c == self.delimiter.into()).len();
            let end = match filled {
                0 if !is_full => 0,
                _ => records[filled..]
                    .find('\n')
                    .filter(|_| filled > 0)
                    .map_or(records.len(), |end| filled + end + 1),
            };
            if end > 0 {
                let (text, line) = lines.take(end);
                return Ok(Some(Box::new(Block { text, line, dialect: self.clone() })));
            } else if lines.has_ended {
                return Ok(None);
            } else if is_full {
                return Err(too_long(lines.line));
            }
            lines.read_more()?;
        }
    }

    /// The pending text up to its last line end that is not inside quotation marks.
    fn whole_records<'a>(&self, lines: &'a Lines) -> &'a str {
        let text = lines.whole_lines();
        // A quotation mark right after a cell's own text opens nothing, so if the last one is such, all are closed.
        let follows_text =
            |mark| text.as_bytes()[..mark].last().is_some_and(|&c| c > b'"' && c != self.delimiter);
        if lines.has_ended || memchr::memrchr(b'"', text.as_bytes()).is_none_or(follows_text) {
            return text;
        }
        let (mut records, mut cells) = (Records::new(text, self.delimiter, lines.line), Vec::new());
        while !records.is_done() {
            let start = records.position;
            if is_listed(&self.skip, records.line) {
                records.skip_line();
            } else if let Err(problem) = records.read(&mut cells) {
                return if problem == BadQuote::Unclosed { &text[..start] } else { text };
            }
        }
        text
    }
}

/// Whole records, and the line on which they begin.
struct Block {
    text: String,
    line: u64,
    dialect: Dialect,
}

impl Batch for Block {
    fn grids(&self, visit: &mut Visit) -> Result<()> {
        let Dialect { delimiter, keeps_padding, width, ref skip, .. } = self.dialect;
        let mut records = Records::new(&self.text, delimiter, self.line);
        records.keeps_padding = keeps_padding;
        let (mut grid, mut cells, mut stride) = (Grid::new(width), Vec::new(), 1);
        while !records.is_done() {
            let first = records.line;
            let skips = skip
                .iter()
                .filter(|lines| *lines.end() >= first)
                .map(|lines| lines.start().saturating_sub(first));
            let most = skips.fold(grid.room().min(stride) as u64, u64::min) as usize;
            records.read_plain(&mut grid, most);
            let (line, plain) = (records.line, (records.line - first) as usize);
            // Room for many rows would be wasted where few in a row are plain.
            stride = 2 * plain + 8;
            if most == 0 {
                records.skip_line();
            } else if plain < most && !records.is_done() {
                if records.read(&mut cells).is_err() {
                    // A fault in an earlier row is named first.
                    grid.hand_to(visit)?;
                    bail!(
                        "line {line}: a quotation mark opens a cell and does not close it; write a mark that \
                         belongs to the text as \"\", inside quotation marks"
                    );
                }
                grid.push(line, &cells);
            }
            if grid.room() == 0 {
                grid.hand_to(visit)?;
            }
        }
        grid.hand_to(visit)
    }
}

fn too_long(line: u64) -> anyhow::Error {
    let megabytes = MAX_RECORD_BYTES >> 20;
    anyhow!("line {line} begins a row of over {megabytes} MB; look for a quotation mark that is never closed")
}
