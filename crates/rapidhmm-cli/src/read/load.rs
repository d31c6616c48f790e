//! The parsed batches of a file, gathered into one array for each column.

use std::ops::Range;

use anyhow::{Result, bail};
use rapidhmm_table::store::{HEAP_BYTES, Spool, Store};
use rapidhmm_table::{Codes, Column, FrontEnd, Naming, Numbers, Table, Text, Times, Values, quoted};

use super::cell::{Batch, Cell, texts};
use super::dictionary::Dictionary;
use super::fasta::Letters;
use super::footer;
use super::head::Declared;
use super::kind::Kind;
use super::parse::{Parsed, Parser};
use super::rows::{Class, OddRecord};
use super::totals::Totals;

/// More than any vocabulary. A column with more is one of identifiers or remarks, and would fill the memory.
const MAX_SYMBOLS: usize = 2_000_000;
/// A column that nobody asks for is given up sooner, if no text of this many has come twice.
const MAX_UNIQUE_TEXTS: usize = 100_000;
/// The most records that a footer has. More are likely rows that are written in another way.
const MAX_FOOTER_RECORDS: usize = 1000;
/// How many of the last rows a footer is compared with.
const TAIL_ROWS: usize = 200;

/// The arrays while they grow.
pub struct Loader<'a> {
    parser: &'a Parser,
    numbers: [Spool<f64>; 2],
    ticks: Vec<Spool<i64>>,
    /// `None` for a column that has been given up.
    codes: Vec<Option<(Spool<i32>, Dictionary)>>,
    runs: Spool<[u64; 2]>,
    batch_starts: Vec<usize>,
    /// The records since the last row.
    below: Vec<OddRecord>,
    /// The first record of each class that gets a note, with that note.
    noted: Vec<(OddRecord, String)>,
}

impl<'a> Loader<'a> {
    pub fn new(parser: &'a Parser) -> Self {
        let heap_bytes = HEAP_BYTES / (2 + parser.times.len() + parser.texts.len());
        let coded = |&column: &usize| {
            let mut dictionary = Dictionary::default();
            if let Some(Declared::Categories(categories)) = parser.head.declared.get(column) {
                dictionary.texts.extend(categories.iter().cloned());
            }
            Some((Spool::new(heap_bytes), dictionary))
        };
        Self {
            parser,
            numbers: [(); 2].map(|()| Spool::new(heap_bytes)),
            ticks: parser.times.iter().map(|_| Spool::new(heap_bytes)).collect(),
            codes: parser.texts.iter().map(coded).collect(),
            runs: Spool::new(heap_bytes),
            batch_starts: vec![0],
            below: Vec::new(),
            noted: Vec::new(),
        }
    }

    pub fn push(&mut self, mut parsed: Parsed) -> Result<()> {
        let (parser, start) = (self.parser, self.batch_starts[self.batch_starts.len() - 1]);
        let end = start + parsed.rows;
        self.below.extend(parsed.odd.into_iter().map(|odd| OddRecord { row: start + odd.row, ..odd }));
        let amid_rows = self.below.partition_point(|odd| odd.row < end);
        self.settle(if self.below.len() > MAX_FOOTER_RECORDS { self.below.len() } else { amid_rows })?;

        self.numbers.iter_mut().zip(&parsed.numbers).try_for_each(|(spool, values)| spool.extend(values))?;
        self.ticks.iter_mut().zip(&parsed.ticks).try_for_each(|(spool, ticks)| spool.extend(ticks))?;
        for ((slot, (codes, own)), column) in self.codes.iter_mut().zip(&mut parsed.codes).zip(&parser.texts)
        {
            let Some((spool, dictionary)) = slot else { continue };
            dictionary.absorb(own, codes, parser.missing_symbols(*column));
            spool.extend(codes)?;
            let (size, is_needed) = (dictionary.texts.len(), || parser.uses.needed.contains(column));
            if size <= MAX_UNIQUE_TEXTS || parser.uses.groups.contains(column) {
                continue;
            } else if size > MAX_SYMBOLS && is_needed() {
                bail!(
                    "column {} has over {MAX_SYMBOLS} different symbols",
                    quoted(&parser.head.names[*column])
                );
            } else if (size > MAX_SYMBOLS || size >= end) && !is_needed() {
                *slot = None;
            }
        }
        self.runs.extend_with(parsed.runs.iter().map(|&[row, line]| [start as u64 + row, line]))?;
        self.batch_starts.push(end);
        Ok(())
    }

    /// Leaves out or refuses the first `count` of the waiting records, which are no footer.
    fn settle(&mut self, count: usize) -> Result<()> {
        for odd in self.below.drain(..count) {
            if self.noted.iter().all(|(other, _)| other.class != odd.class) {
                let note = odd.note(&self.parser.head)?;
                self.noted.push((odd, note));
            }
        }
        Ok(())
    }

    /// A footer is looked for in the `last_batches` of the file. Without any, the rows are not the file's last.
    pub fn finish(mut self, last_batches: &[Box<dyn Batch + 'a>]) -> Result<Loaded<'a>> {
        let rows = self.batch_starts[self.batch_starts.len() - 1];
        self.settle(if last_batches.is_empty() || rows == 0 { self.below.len() } else { 0 })?;
        let Self { parser, numbers: [needed, others], .. } = self;
        let coded = |(codes, dictionary): (Spool<i32>, Dictionary)| {
            anyhow::Ok((codes.finish()?, Vec::from_iter(dictionary.texts)))
        };
        let mut loaded = Loaded {
            parser,
            rows,
            numbers: [needed.finish()?, others.finish()?],
            ticks: self.ticks.into_iter().map(Spool::finish).collect::<Result<_, _>>()?,
            codes: self.codes.into_iter().map(|slot| slot.map(coded).transpose()).collect::<Result<_>>()?,
            runs: self.runs.finish()?,
            batch_starts: self.batch_starts,
            notes: Vec::new(),
            letters: None,
        };
        let footer = loaded.cut_footer(last_batches, &self.below)?;
        let noted =
            self.noted.into_iter().filter(|(odd, _)| odd.class != Class::Gap || odd.row < loaded.rows);
        loaded.notes = noted.map(|(_, note)| note).chain(footer).collect();
        Ok(loaded)
    }
}

/// The typed columns of a file.
pub struct Loaded<'a> {
    pub parser: &'a Parser,
    pub rows: usize,
    numbers: [Store<f64>; 2],
    ticks: Vec<Store<i64>>,
    codes: Vec<Option<(Store<i32>, Vec<String>)>>,
    /// The first row and the first line of each run of rows that lie on consecutive lines.
    runs: Store<[u64; 2]>,
    /// How many rows come before each batch, and then how many there are with any footer.
    batch_starts: Vec<usize>,
    /// What was left out.
    pub notes: Vec<String>,
    /// The values of a FASTA file, which are too many to take row by row.
    letters: Option<Letters>,
}

impl<'a> Loaded<'a> {
    pub(super) fn of_letters(parser: &'a Parser, mut letters: Letters) -> Result<Self> {
        let (rows, batch_starts) = (letters.codes.len(), std::mem::take(&mut letters.batch_starts));
        Ok(Self {
            rows,
            batch_starts,
            runs: Store::Heap(vec![[0, 1]]),
            letters: Some(letters),
            ..Loader::new(parser).finish(&[])?
        })
    }

    /// The line or the row in the file of each row from this one on.
    pub fn places(&self, first: usize) -> impl Iterator<Item = u64> {
        let mut runs =
            &self.runs[self.runs.partition_point(|run| run[0] <= first as u64).saturating_sub(1)..];
        (first as u64..self.rows as u64).map(move |row| {
            runs = &runs[usize::from(runs.get(1).is_some_and(|next| next[0] == row))..];
            runs[0][1] + row - runs[0][0]
        })
    }

    /// The rows of the batch with this number.
    pub fn rows_of_batch(&self, number: usize) -> Range<usize> {
        let start =
            |number: usize| self.batch_starts.get(number).map_or(self.rows, |&start| start.min(self.rows));
        start(number)..start(number + 1)
    }

    /// Shows `visit` each of a batch's records that is one of these rows, with that row's number.
    pub fn visit_rows(
        &self,
        batch: &dyn Batch,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, &[Cell]),
    ) -> Result<()> {
        let mut rows = rows.clone().zip(self.places(rows.start)).peekable();
        batch.grids(&mut |grid| {
            for (index, &place) in grid.places.iter().enumerate() {
                if let Some((row, _)) = rows.next_if(|row| row.1 == place) {
                    visit(row, grid.record(index));
                }
            }
            Ok(())
        })
    }

    /// Leaves out any footer, and returns the note that says so.
    fn cut_footer(&mut self, batches: &[Box<dyn Batch + 'a>], below: &[OddRecord]) -> Result<Option<String>> {
        let Some(rules) = self.parser.rules.as_ref().filter(|_| self.rows > 0) else { return Ok(None) };
        let first = self
            .rows
            .saturating_sub(TAIL_ROWS)
            .max(self.batch_starts[self.batch_starts.len() - 1 - batches.len()]);
        let (mut tail, lines) = (Vec::new(), Vec::from_iter(self.places(first)));
        for batch in batches {
            self.visit_rows(&**batch, first + tail.len()..self.rows, |row, cells| {
                tail.push(OddRecord {
                    line: lines[row - first],
                    row,
                    cells: texts(cells),
                    class: Class::Data,
                })
            })?;
        }
        let totals_before = |row: usize| {
            let mut totals = vec![Totals::default(); self.parser.types.len()];
            for (columns, matrix) in self.parser.matrices.iter().zip(&self.numbers) {
                let values = columns.iter().cycle().zip(&matrix[..row * columns.len()]);
                for (&column, &value) in values.filter(|(column, _)| Some(**column) != rules.clock) {
                    totals[column] = totals[column].add(value);
                }
            }
            totals
        };
        let Some(top) = footer::find(self.parser, &tail, below, &totals_before)? else { return Ok(None) };
        self.rows = top.row - tail[..top.row - first].iter().rev().take_while(|row| row.is_blank()).count();
        Ok(Some(format!(
            "the totals or footnotes from {} on are left out",
            self.parser.head.cite(top.line, &top.cells)
        )))
    }

    /// The columns, for the table layer to read.
    pub fn table(&self) -> Result<Table<'_>> {
        let (Self { parser, rows, .. }, head) = (self, &self.parser.head);
        let mut columns: Vec<_> = head
            .names
            .iter()
            .map(|name| Column::new(name, Values::Other("values that are not read".into())))
            .collect();
        for (places, matrix) in parser.matrices.iter().zip(&self.numbers) {
            for (offset, &place) in places.iter().enumerate() {
                columns[place].values =
                    Values::Numbers(Numbers::in_matrix(&matrix[..rows * places.len()], places.len(), offset));
            }
        }
        for (&place, ticks) in parser.times.iter().zip(&self.ticks) {
            if let Kind::Times { ref formats, kind, nanoseconds } = parser.types[place].kind
                && formats.len() <= 1
            {
                columns[place].values =
                    Values::Times(Times { ticks: ticks[..*rows].into(), nanoseconds, kind });
            }
        }
        for (&place, coded) in parser.texts.iter().zip(&self.codes) {
            let is_ordered =
                matches!(head.declared.get(place), Some(Declared::Categories(order)) if !order.is_empty());
            columns[place].values = match coded {
                Some((codes, dictionary)) => {
                    Values::Text(Text { codes: Codes::Wide(&codes[..*rows]), dictionary, is_ordered })
                }
                None => Values::Other("text that hardly ever repeats".into()),
            };
        }
        head.indexes.iter().for_each(|&place| columns[place].is_index = true);
        let table = match &self.letters {
            Some(letters) => letters.table(columns)?,
            None => Table::new(columns, FrontEnd::Command)?,
        };
        let place = move |row| format!("{} {}", head.unit, self.places(row).next().unwrap_or(0));
        Ok(table
            .with_naming(if head.has_header { Naming::Given } else { Naming::Default })
            .with_places(place))
    }
}
