//! Bytes as text whose lines end in `\n` or `\r\n`, a block at a time.

use std::io::Read;

use anyhow::{Result, bail};
use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Large enough to be worth a thread, and small enough to stay in its cache.
const BLOCK_BYTES: usize = 1 << 18;

pub struct Lines {
    reader: Box<dyn Read + Send>,
    decoder: Decoder,
    is_live: bool,
    /// Text that has been read and not yet taken.
    pub pending: String,
    /// The line on which `pending` begins.
    pub line: u64,
    pub has_ended: bool,
    /// Whether the text began with a byte-order mark, or is not UTF-8.
    pub needs_mark: bool,
}

impl Lines {
    /// A byte-order mark overrides `encoding`. A live text never waits to fill a block.
    pub fn new(reader: Box<dyn Read + Send>, encoding: &'static Encoding, is_live: bool) -> Self {
        let decoder = encoding.new_decoder();
        Self {
            reader,
            decoder,
            is_live,
            pending: String::new(),
            line: 1,
            has_ended: false,
            needs_mark: encoding != encoding_rs::UTF_8,
        }
    }

    pub fn read_more(&mut self) -> Result<()> {
        // Threads take turns at reading, and a buffer that they shared would travel between their caches.
        let (mut bytes, goal) = ([0; 1 << 16], self.pending.len() + BLOCK_BYTES);
        self.pending.reserve(BLOCK_BYTES + 3 * bytes.len());
        let result = loop {
            let length = self.reader.read(&mut bytes)?;
            self.has_ended = length == 0;
            self.needs_mark |= self.line == 1 && Encoding::for_bom(&bytes[..length]).is_some();
            self.pending
                .reserve(self.decoder.max_utf8_buffer_length_without_replacement(length).unwrap_or(0));
            let (result, _) = self.decoder.decode_to_string_without_replacement(
                &bytes[..length],
                &mut self.pending,
                self.has_ended,
            );
            if result != DecoderResult::InputEmpty
                || self.has_ended
                || self.is_live
                || self.pending.len() >= goal
            {
                break result;
            }
        };
        self.unify_line_ends();
        if result != DecoderResult::InputEmpty {
            bail!(
                "line {} is not {} text; name the file's encoding, as in --encoding windows-1252",
                self.line + count_lines(&self.pending),
                self.decoder.encoding().name()
            );
        }
        Ok(())
    }

    fn unify_line_ends(&mut self) {
        // A return at the very end may be the first half of a pair.
        let end = if self.has_ended { self.pending.len() } else { self.pending.trim_end_matches('\r').len() };
        let (text, undecided) = self.pending.split_at(end);
        if !has_lone_return(text.as_bytes()) {
            return;
        }
        // Programs that translate line ends twice write "\r\r\n".
        self.pending = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n") + undecided;
    }

    /// The pending lines that have arrived in full.
    pub fn whole_lines(&self) -> &str {
        let last_end = || self.pending.rfind('\n').map_or(0, |end| end + 1);
        if self.has_ended { &self.pending } else { &self.pending[..last_end()] }
    }

    /// Removes the first `length` bytes, and returns them with the line on which they begin.
    pub fn take(&mut self, length: usize) -> (String, u64) {
        let rest = self.pending.split_off(length);
        let taken = std::mem::replace(&mut self.pending, rest);
        let line = self.line;
        self.line += count_lines(&taken);
        (taken, line)
    }
}

fn has_lone_return(text: &[u8]) -> bool {
    let Some(first) = memchr::memchr(b'\r', text) else { return false };
    // With no early exit, this loop is vectorised.
    let pairs = text[first..].iter().zip(&text[first + 1..]);
    pairs.fold(text.ends_with(b"\r"), |found, (&byte, &next)| found | (byte == b'\r') & (next != b'\n'))
}

fn count_lines(text: &str) -> u64 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64
}
