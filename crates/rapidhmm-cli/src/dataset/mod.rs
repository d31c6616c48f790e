//! A file's observations as typed arrays, parsed once, with each sequence's rows together and oldest first.

mod field;
mod sequences;
mod symbols;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use rapidhmm::Block;

use self::field::Growing;
pub use self::field::{Captions, Field, Parsed, Request};
use self::sequences::Grouper;
pub use self::sequences::Sequences;
pub use self::symbols::{Dictionary, Symbols, tell_of_twins, translate};
use crate::input::fasta::{self, Pieces};
use crate::input::{Batch, CHANGED, Cell, Extent, Source, Table};
use crate::output::{Destination, Piece, Rows};
use crate::store::{HEAP_BYTES, Spool};
use crate::terminal::Progress;

pub struct Dataset<'a> {
    pub source: &'a Source,
    pub requests: Vec<Request>,
    /// One for each request.
    pub fields: Vec<Field>,
    pub sequences: Sequences,
    /// How many rows of the file come before each batch, and then how many there are in all.
    batch_starts: Vec<usize>,
}

/// What one batch holds.
pub struct ParsedBatch {
    pub rows: usize,
    pub fields: Vec<Parsed>,
    pub groups: Parsed,
}

impl ParsedBatch {
    pub fn new(batch: &dyn Batch, table: &Table, requests: &[Request]) -> Result<Self> {
        let (mut rows, mut groups) = (0, Parsed::default());
        let mut fields: Vec<_> = requests.iter().map(|_| Parsed::default()).collect();
        batch.grids(&mut |grid| {
            rows += grid.places.len();
            table.group.map_or(Ok(()), |column| groups.append_groups(column, table, grid))?;
            fields
                .iter_mut()
                .zip(requests)
                .try_for_each(|(field, request)| field.append(request, table, grid))
        })?;
        Ok(Self { rows, fields, groups })
    }
}

/// The extent of each column of numbers, in the batches so far.
#[derive(Default)]
pub struct Extents(BTreeMap<usize, Extent>);

impl Extents {
    pub fn add(&mut self, batch: &ParsedBatch, requests: &[Request]) {
        for (field, request) in batch.fields.iter().zip(requests) {
            for (extent, &column) in field.extents.iter().zip(request.columns()) {
                self.0.entry(column).or_default().merge(extent);
            }
        }
    }

    /// Refuses a code for a missing value that has been read as a number.
    pub fn check(&self, table: &Table) -> Result<()> {
        self.0.iter().try_for_each(|(&column, extent)| extent.check(table, column))
    }
}

impl<'a> Dataset<'a> {
    pub fn load(source: &'a Source, requests: Vec<Request>) -> Result<Self> {
        let _progress = Progress::new(format_args!("reading {}", source.name), None);
        let sequences = Sequences::adjacent(Vec::new(), Vec::new());
        let mut dataset = Self { source, requests, fields: Vec::new(), sequences, batch_starts: vec![0] };
        match source.pieces()? {
            Some(pieces) => dataset.load_letters(pieces).with_context(|| source.name.clone())?,
            None => dataset.load_rows()?,
        }
        if dataset.rows() == 0 {
            bail!("{}: there are no rows of data", source.name);
        }
        tell_of_twins("sequences", &dataset.sequences.names);
        dataset.sequences.are_reversed = source.table.is_newest_first;
        if dataset.sequences.are_moved() {
            dataset.fields.iter_mut().try_for_each(|field| field.reorder(dataset.sequences.positions()))?;
        }
        Ok(dataset)
    }

    pub fn rows(&self) -> usize {
        self.batch_starts[self.batch_starts.len() - 1]
    }

    pub fn field(&self, request: &Request) -> Option<&Field> {
        self.requests.iter().position(|other| other == request).map(|index| &self.fields[index])
    }

    /// The values of one of the table's columns: a block, and their place in it.
    pub fn column(&self, column: usize) -> Option<(Block<'_>, usize)> {
        self.field_of(column).and_then(|(field, offset)| Some((field.block()?, offset)))
    }

    /// The field that holds one of the table's columns, and the column's place in it.
    pub fn field_of(&self, column: usize) -> Option<(&Field, usize)> {
        let find = |(request, field): (&Request, _)| {
            Some((field, request.columns().iter().position(|&other| other == column)?))
        };
        self.requests.iter().zip(&self.fields).find_map(find)
    }

    fn load_rows(&mut self) -> Result<()> {
        let Self { source, requests, batch_starts, .. } = self;
        let (table, heap_bytes) = (&source.table, HEAP_BYTES / (requests.len() + 1));
        let mut fields: Vec<_> = requests.iter().map(|request| Growing::new(request, heap_bytes)).collect();
        let (mut grouper, mut extents, mut rows) = (Grouper::new(heap_bytes), Extents::default(), 0);
        let is_wanted = |column| {
            table.group == Some(column) || requests.iter().any(|request| request.columns().contains(&column))
        };
        source.share(
            source.batches(is_wanted)?,
            |batch| ParsedBatch::new(&*batch, table, requests),
            |mut batch| {
                rows += batch.rows;
                batch_starts.push(rows);
                extents.add(&batch, requests);
                grouper.append(&batch.groups.dictionary, &mut batch.groups.codes)?;
                fields.iter_mut().zip(batch.fields).try_for_each(|(field, parsed)| field.append(parsed))
            },
        )?;
        extents.check(table).with_context(|| source.name.clone())?;
        self.fields = fields.into_iter().map(Growing::finish).collect::<Result<_>>()?;
        self.sequences = if table.group.is_some() {
            grouper.finish()?
        } else {
            Sequences::adjacent(Vec::new(), vec![rows])
        };
        Ok(())
    }

    fn load_letters(&mut self, pieces: Pieces) -> Result<()> {
        let [Request::Symbols(fasta::LETTER_COLUMN)] = self.requests[..] else {
            bail!("a FASTA file holds one column of symbols, and nothing else to model");
        };
        let alphabet = pieces.alphabet();
        let (mut codes, mut is_present) = (Spool::new(HEAP_BYTES), vec![false; alphabet.len()]);
        for piece in pieces {
            let piece = piece?;
            if piece.start == 0 {
                self.sequences.names.push(piece.name);
                self.sequences.lengths.push(0);
            }
            self.sequences.lengths.iter_mut().rev().take(1).for_each(|length| *length += piece.codes.len());
            self.batch_starts.push(self.rows() + piece.codes.len());
            for (code, is_present) in (0..).zip(&mut is_present) {
                *is_present = *is_present || piece.codes.contains(&code);
            }
            codes.extend(&piece.codes)?;
        }

        // The symbols are those that occur, as in a table: DNA has no U.
        let present = alphabet.chars().zip(&is_present).filter(|(_, is_present)| **is_present);
        let mut symbols =
            Symbols::narrow(codes.finish()?, present.map(|(letter, _)| letter.into()).collect());
        let used = is_present.iter().rposition(|&is_present| is_present).map_or(0, |last| last + 1);
        let rank = |code: usize| is_present[..code].iter().filter(|&&is_present| is_present).count() as i32;
        symbols.recode(&(0..used).map(rank).collect::<Vec<_>>());
        self.fields.push(Field::Symbols(symbols));
        Ok(())
    }

    /// Writes the file's rows again, in their own order. `extend` adds about `added` cells to each, given its row
    /// in the arrays.
    pub fn annotate(
        &self,
        output: &mut Destination,
        added: usize,
        extend: impl Fn(&mut Rows, usize) + Sync,
    ) -> Result<()> {
        let progress = Progress::new("writing", Some(self.rows()));
        let (table, mut positions, mut written) = (&self.source.table, self.sequences.positions(), 0);
        let mut sizes = self.batch_starts.windows(2).map(|ends| ends[1] - ends[0]);
        let batches =
            self.source.batches(|_| true)?.map(|batch| Ok((batch?, sizes.next().context(CHANGED)?)));
        let jobs = batches.flat_map(|batch| Piece::split(batch, added)).map(|piece| {
            piece.map(|piece| (positions.by_ref().take(piece.rows.len()).collect::<Vec<_>>(), piece))
        });
        self.source.share(
            jobs,
            |(positions, piece)| {
                let lines = piece.echo(table, &**piece.batch, |lines, row| extend(lines, positions[row]))?;
                Ok((lines, positions.len()))
            },
            |(lines, rows)| {
                written += rows;
                progress.advance(rows);
                output.write(lines)
            },
        )?;
        if written == self.rows() { Ok(()) } else { bail!(CHANGED) }
    }

    /// An error that points at the cell from which a value of the arrays came.
    pub fn bad_value(&self, row: usize, column: usize, problem: impl Fn(Cell) -> String) -> anyhow::Error {
        let file_row = self.sequences.positions().position(|at| at == row).unwrap_or(row);
        let number = self.batch_starts.partition_point(|&start| start <= file_row) - 1;
        let batch = self
            .source
            .batches(|other| other == column)
            .and_then(|mut batches| batches.nth(number).context(CHANGED)?);
        let point = |batch: Box<dyn Batch + '_>| {
            self.source.table.bad_row(&*batch, file_row - self.batch_starts[number], column, problem)
        };
        batch.map_or_else(|error| error, point).context(self.source.name.clone())
    }
}
