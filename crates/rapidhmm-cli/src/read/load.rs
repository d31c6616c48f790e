//! The parsed batches of a file, gathered into one array for each column.

use std::ops::Range;

use anyhow::{Result, bail};
use rapidhmm_table::store::{HEAP_BYTES, Spool, Store};
use rapidhmm_table::{Codes, Column, FrontEnd, Naming, Numbers, Table, Text, Times, Values, quoted};

use super::cell::{Batch, Cell, texts};
use super::dictionary::Dictionary;
use super::fasta::Letters;
use super::footer::{Ending, TAIL_ROWS, Totals};
use super::head::Declared;
use super::kind::Kind;
use super::parse::{Parsed, Parser};
use super::rows::{OddRecord, Verdict};

/// More than any vocabulary. A column with more is one of identifiers or remarks, and would fill the memory.
const MAX_SYMBOLS: usize = 2_000_000;
/// A column that nobody asks for is given up sooner, if no text of this many has come twice.
const MAX_UNIQUE_TEXTS: usize = 100_000;
/// The most records that a footer has. More are likely rows that are written in another way.
const MAX_FOOTER_RECORDS: usize = 1000;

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
    /// The first note and the first subtotal.
    left_out: Vec<OddRecord>,
    first_gap: Option<u64>,
    last_batches: [Option<Box<dyn Batch + 'a>>; 2],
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
            left_out: Vec::new(),
            first_gap: None,
            last_batches: [None, None],
        }
    }

    pub fn push(&mut self, mut parsed: Parsed, batch: Box<dyn Batch + 'a>) -> Result<()> {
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
        self.first_gap = self.first_gap.or(parsed.first_gap);
        self.batch_starts.push(end);
        self.last_batches = [self.last_batches[1].take(), Some(batch)];
        Ok(())
    }

    /// Leaves out or refuses the first `count` of the waiting records, which are no footer.
    fn settle(&mut self, count: usize) -> Result<()> {
        for odd in self.below.drain(..count) {
            if let Verdict::Stray(_) = odd.verdict {
                return Err(odd.refusal(&self.parser.head, odd.line));
            } else if self.left_out.iter().all(|other| other.verdict != odd.verdict) {
                self.left_out.push(odd);
            }
        }
        Ok(())
    }

    /// Only the true end of a file may have a footer.
    pub fn finish(mut self, is_end: bool) -> Result<Loaded<'a>> {
        self.settle(if is_end { 0 } else { self.below.len() })?;
        let Self { parser, numbers: [needed, others], last_batches, below, .. } = self;
        let coded = |(codes, dictionary): (Spool<i32>, Dictionary)| {
            anyhow::Ok((codes.finish()?, Vec::from_iter(dictionary.texts)))
        };
        let note = |odd: &OddRecord| {
            let others = if odd.verdict == Verdict::Note { "notes" } else { "totals" };
            format!("{} is left out, as are any other {others}", parser.head.cite(odd.line, &odd.cells))
        };
        let mut loaded = Loaded {
            parser,
            rows: self.batch_starts[self.batch_starts.len() - 1],
            numbers: [needed.finish()?, others.finish()?],
            ticks: self.ticks.into_iter().map(Spool::finish).collect::<Result<_, _>>()?,
            codes: self.codes.into_iter().map(|slot| slot.map(coded).transpose()).collect::<Result<_>>()?,
            runs: self.runs.finish()?,
            batch_starts: self.batch_starts,
            notes: self.left_out.iter().map(note).collect(),
            letters: None,
        };
        if is_end && loaded.rows > 0 {
            loaded.cut_footer(last_batches.into_iter().flatten(), &below)?;
            if let Some(gap) = self
                .first_gap
                .filter(|&gap| loaded.places(loaded.rows.saturating_sub(1)).any(|last| gap <= last))
            {
                let unit = parser.head.unit;
                loaded.notes.push(format!(
                    "{unit} {gap} is empty, and each such {unit} is a step with missing values"
                ));
            }
        }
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
            ..Loader::new(parser).finish(false)?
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

    fn cut_footer(
        &mut self,
        batches: impl Iterator<Item = Box<dyn Batch + 'a>>,
        below: &[OddRecord],
    ) -> Result<()> {
        let Parser { head, types, rules: Some(rules), matrices, .. } = self.parser else { return Ok(()) };
        let first = self
            .rows
            .saturating_sub(TAIL_ROWS)
            .max(self.batch_starts[self.batch_starts.len().saturating_sub(3)]);
        let (mut tail, lines) = (Vec::new(), Vec::from_iter(self.places(first)));
        for batch in batches {
            self.visit_rows(&*batch, first + tail.len()..self.rows, |row, cells| {
                tail.push(OddRecord {
                    line: lines[row - first],
                    row,
                    cells: texts(cells),
                    verdict: Verdict::Data,
                })
            })?;
        }
        let measures: Vec<_> =
            matrices.concat().into_iter().filter(|&column| Some(column) != rules.clock).collect();
        let totals_before = |row: usize| {
            let each = matrices.iter().zip(&self.numbers).flat_map(|(columns, matrix)| {
                let values =
                    move |offset| matrix.chunks_exact(columns.len()).take(row).map(move |row| row[offset]);
                columns.iter().enumerate().map(move |(offset, &column)| (column, Totals::of(values(offset))))
            });
            each.filter(|(column, _)| Some(*column) != rules.clock).collect()
        };
        let ending = Ending {
            head,
            types,
            rules,
            measures: &measures,
            tail: &tail,
            below,
            totals_before: &totals_before,
        };
        if let Some(OddRecord { line, row, cells, .. }) = ending.footer()? {
            let blanks =
                tail.iter().rev().skip(self.rows - row).take_while(|above| above.cells.concat().is_empty());
            let note = format!("the totals or footnotes from {} on are left out", head.cite(*line, cells));
            self.rows = row - blanks.count();
            self.notes.push(note);
        }
        Ok(())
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
