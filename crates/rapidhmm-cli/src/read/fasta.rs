//! FASTA, read in pieces, since one record may be larger than memory.

use std::io::BufRead;

use anyhow::{Result, bail};
use rapidhmm_table::store::{HEAP_BYTES, Spool, Store};
use rapidhmm_table::{Alphabet, Codes, Column, FrontEnd, Table, Text, Values};

use super::cell::{Batch, Cell, Grid, Visit};
use super::head::{Declared, Head};

const LETTER_COLUMN: usize = 2;
/// The code of a letter that stands for no symbol in particular.
const MISSING: u8 = u8::MAX;
const INVALID: u8 = MISSING - 1;
const PIECE_LETTERS: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct LetterSet {
    pub alphabet: Alphabet,
    symbols: &'static str,
    unknown: &'static str,
    column: &'static str,
}

const BASES: LetterSet = LetterSet {
    alphabet: Alphabet::Nucleotides,
    symbols: "ACGTU",
    unknown: "NRYSWKMBDHVX-.",
    column: "base",
};
const AMINO_ACIDS: LetterSet = LetterSet {
    alphabet: Alphabet::AminoAcids,
    symbols: "ACDEFGHIKLMNOPQRSTUVWY",
    unknown: "XBZJ*-.",
    column: "residue",
};

impl LetterSet {
    /// N is an unknown base but a known amino acid, so the first letters must say which the file holds.
    pub fn detect(reader: Box<dyn BufRead + Send>) -> Result<Self> {
        let pieces = Pieces::new(reader, AMINO_ACIDS).take(10).collect::<Result<Vec<_>>>()?;
        let letters = || pieces.iter().flat_map(|piece| &piece.codes).filter(|&&code| code != MISSING);
        let is_base = |&&code: &&u8| b"ACGTUN".contains(&AMINO_ACIDS.symbols.as_bytes()[usize::from(code)]);
        Ok(if letters().filter(is_base).count() * 4 >= letters().count() * 3 { BASES } else { AMINO_ACIDS })
    }

    pub fn head(self) -> Head {
        let head = Head::new(["sequence", "position", self.column].map(String::from), false);
        Head { declared: vec![Declared::Unread; 3], indexes: vec![0, 1], unit: "letter", ..head }
    }

    fn codes(self) -> [u8; 256] {
        let mut codes = [INVALID; 256];
        let known = self.symbols.bytes().zip(0..);
        for (letter, code) in known.chain(self.unknown.bytes().map(|letter| (letter, MISSING))) {
            codes[usize::from(letter)] = code;
            codes[usize::from(letter.to_ascii_lowercase())] = code;
        }
        codes
    }
}

/// A stretch of one record.
pub struct Piece {
    name: String,
    /// How many letters of the record come before it.
    start: u64,
    /// Each letter's place in the alphabet, or [`MISSING`].
    codes: Vec<u8>,
    set: LetterSet,
    /// How many letters of the file come before it.
    offset: u64,
}

pub struct Pieces {
    reader: Box<dyn BufRead + Send>,
    set: LetterSet,
    codes: [u8; 256],
    name: String,
    position: u64,
    offset: u64,
    line: u64,
}

impl Pieces {
    pub fn new(reader: Box<dyn BufRead + Send>, set: LetterSet) -> Self {
        Self { reader, set, codes: set.codes(), name: String::new(), position: 0, offset: 0, line: 1 }
    }

    /// Reads the whole file.
    pub fn load(self) -> Result<Letters> {
        let (dictionary, mut codes) =
            (self.set.symbols.chars().map(String::from).collect(), Spool::new(HEAP_BYTES));
        let (mut names, mut starts, mut batch_starts) = (Vec::new(), Vec::new(), vec![0]);
        for piece in self {
            let piece = piece?;
            if piece.start == 0 {
                names.push(piece.name);
                starts.push(piece.offset as usize);
            }
            batch_starts.push(piece.offset as usize + piece.codes.len());
            codes.extend(&piece.codes)?;
        }
        starts.extend(batch_starts.last());
        Ok(Letters { codes: codes.finish()?, dictionary, names, starts, batch_starts })
    }

    fn read(&mut self) -> Result<Option<Piece>> {
        let mut codes = Vec::new();
        while codes.len() < PIECE_LETTERS {
            let bytes = self.reader.fill_buf()?;
            match bytes.first() {
                None => break,
                Some(b'>') if !codes.is_empty() => break,
                Some(b'>') => self.read_name()?,
                Some(b';') => drop(self.rest_of_line()?),
                Some(_) if bytes.starts_with(BYTE_ORDER_MARK) => self.reader.consume(BYTE_ORDER_MARK.len()),
                Some(_) => self.read_letters(&mut codes)?,
            }
        }
        let (start, offset) = (self.position, self.offset);
        self.position += codes.len() as u64;
        self.offset += codes.len() as u64;
        Ok((!codes.is_empty()).then(|| Piece {
            name: self.name.clone(),
            start,
            codes,
            set: self.set,
            offset,
        }))
    }

    /// A record's name is the first word of its title, as in BED files and genome browsers.
    fn read_name(&mut self) -> Result<()> {
        let title = self.rest_of_line()?;
        self.name = title[1..].split_whitespace().next().unwrap_or("unnamed").to_owned();
        self.position = 0;
        Ok(())
    }

    fn rest_of_line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        loop {
            let bytes = self.reader.fill_buf()?;
            let length = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
            if length == 0 {
                return Ok(String::from_utf8_lossy(&line).into_owned());
            }
            line.extend(bytes[..length].iter().take(4096_usize.saturating_sub(line.len())));
            self.reader.consume(length);
        }
    }

    /// Takes the buffered letters, up to the next title or comment.
    fn read_letters(&mut self, codes: &mut Vec<u8>) -> Result<()> {
        let bytes = self.reader.fill_buf()?;
        let length = memchr::memchr2(b'>', b';', bytes).unwrap_or(bytes.len());
        let mut filled = codes.len();
        codes.resize(filled + length, 0);
        for &byte in &bytes[..length] {
            match self.codes[usize::from(byte)] {
                INVALID if byte.is_ascii_whitespace() => self.line += u64::from(byte == b'\n'),
                INVALID => bail!(
                    "line {}: '{}' is not a {}; correct it, or write {} for one that is unknown",
                    self.line,
                    byte.escape_ascii(),
                    self.set.column,
                    &self.set.unknown[..1]
                ),
                code => {
                    codes[filled] = code;
                    filled += 1;
                }
            }
        }
        codes.truncate(filled);
        self.reader.consume(length);
        Ok(())
    }
}

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// All the letters of a file, a byte each.
pub struct Letters {
    pub codes: Store<u8>,
    dictionary: Vec<String>,
    /// The name of each record.
    names: Vec<String>,
    /// How many letters come before each record, and then how many there are.
    starts: Vec<usize>,
    /// The same for each piece.
    pub batch_starts: Vec<usize>,
}

impl Letters {
    /// The table of the file's columns, with the letters filled in and a sequence for each record.
    pub fn table<'a>(&'a self, mut columns: Vec<Column<'a>>) -> Result<Table<'a>> {
        let letters =
            Text { codes: Codes::Narrow(&self.codes), dictionary: &self.dictionary, is_ordered: false };
        columns[LETTER_COLUMN].values = Values::Text(letters);
        let lengths = self.starts.windows(2).map(|ends| ends[1] - ends[0]);
        Ok(Table::new(columns, FrontEnd::Command)?.with_sequences(lengths, self.names.clone())?)
    }
}

impl Iterator for Pieces {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

impl Batch for Piece {
    fn grids(&self, visit: &mut Visit) -> Result<()> {
        let (first, place) = (self.start + 1, self.offset + 1);
        Grid::visit_all(3, place..place + self.codes.len() as u64, visit, |row, cells| {
            let code = usize::from(self.codes[row]);
            let letter = self.set.symbols.get(code..=code).map_or(Cell::Empty, Cell::Text);
            cells.extend([Cell::Text(&self.name), Cell::Integer(first as i64 + row as i64), letter]);
        })
    }
}
