//! Opens a data file, whose first bytes tell its format, and hands its rows to threads.

use std::cell::Cell as Slot;
use std::fs::File;
use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rapidhmm::Runtime;
use rayon::prelude::*;

use super::bytes::{open_file, open_pipe, reread, unpacked};
use super::delimited::{self, Dialect};
use super::fasta::{self, Alphabet, Pieces};
use super::npy::Array;
use super::parquet::Parquet;
use super::spelling::Decimal;
use super::{Batch, Batches, Head, Kind, ReadOptions, SAMPLE_ROWS, Table, is_standard_stream};

/// How many batches are parsed side by side. It bounds the memory, whatever the number of cores.
const WAVE: usize = 16;

pub struct Source {
    /// What messages call the file.
    pub name: String,
    pub table: Table,
    format: Format,
}

enum Format {
    Delimited(File, Dialect),
    /// A pipe that is answered as it arrives, and so can be read only once.
    Live(Slot<Option<Batches<'static>>>),
    Fasta(File, Alphabet),
    Npy(Array),
    Parquet(Parquet),
}

impl Source {
    /// `expected` holds any column names that are known to be wanted.
    pub fn open(path: &Path, options: &ReadOptions, expected: &[&str]) -> Result<Self> {
        Self::named(path, || open(open_file(path)?, options, expected))
    }

    /// As [`Self::open`], but a pipe gives its rows as soon as they arrive.
    pub fn open_live(path: &Path, options: &ReadOptions, expected: &[&str]) -> Result<Self> {
        Self::named(path, || {
            let Some(pipe) = open_pipe(path)? else { return open(open_file(path)?, options, expected) };
            let (head, mut dialect, text) = delimited::open(unpacked(pipe)?, options, expected, true)?;
            let table = delimited_table(head, &mut dialect, options)?;
            Ok((table, Format::Live(Slot::new(Some(dialect.resume(text))))))
        })
    }

    fn named(path: &Path, open: impl FnOnce() -> Result<(Table, Format)>) -> Result<Self> {
        let name =
            if is_standard_stream(path) { "standard input".into() } else { path.display().to_string() };
        let (table, format) = open().with_context(|| name.clone())?;
        Ok(Self { name, table, format })
    }

    pub fn is_fasta(&self) -> bool {
        matches!(self.format, Format::Fasta(..))
    }

    /// The letters of a FASTA file, which are too many to take row by row.
    pub fn pieces(&self) -> Result<Option<Pieces>> {
        let Format::Fasta(file, alphabet) = &self.format else { return Ok(None) };
        Ok(Some(Pieces::new(reread(file)?, *alphabet)))
    }

    /// The rows from the start, in the same batches each time. A column that is not `wanted` may be empty.
    pub fn batches(&self, wanted: impl Fn(usize) -> bool) -> Result<Batches<'_>> {
        Ok(match &self.format {
            Format::Delimited(file, dialect) => shorten(dialect.batches(reread(file)?)),
            Format::Live(batches) => shorten(batches.take().context("a pipe cannot be read twice")?),
            Format::Fasta(file, alphabet) => Box::new(
                Pieces::new(reread(file)?, *alphabet).map(|piece| Ok(Box::new(piece?) as Box<dyn Batch>)),
            ),
            Format::Npy(array) => array.batches(),
            Format::Parquet(file) => file.batches((0..self.table.names.len()).map(wanted).collect()),
        })
    }

    /// Gives each batch, with its number, to `parse` on any thread, and the results to `consume` in order.
    pub fn scan<T: Send>(
        &self,
        wanted: impl Fn(usize) -> bool,
        parse: impl Fn(usize, &dyn Batch) -> Result<T> + Sync,
        mut consume: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut batches = self.batches(wanted)?.enumerate();
        let mut next_wave = || {
            batches
                .by_ref()
                .take(WAVE)
                .map(|(number, batch)| Ok((number, batch?)))
                .collect::<Result<Vec<_>>>()
        };
        let parse = |(number, batch): (usize, Box<dyn Batch + '_>)| parse(number, &*batch);
        let mut finish = |parsed: Vec<Result<T>>| {
            parsed.into_iter().try_for_each(|part| consume(part.with_context(|| self.name.clone())?))
        };

        let mut wave = next_wave().with_context(|| self.name.clone())?;
        if wave.len() <= 1 {
            return finish(wave.into_iter().map(parse).collect());
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(Runtime::current().thread_count().min(WAVE))
            .build()?;
        let mut parsed = Vec::new();
        while !wave.is_empty() {
            // While the pool parses one wave, this thread stores the last and reads the next.
            let previous = std::mem::take(&mut parsed);
            wave = pool.in_place_scope(|scope| {
                scope.spawn(|_| parsed = wave.into_par_iter().map(parse).collect());
                finish(previous)?;
                next_wave().with_context(|| self.name.clone())
            })?;
        }
        finish(parsed)
    }
}

fn shorten<'a>(batches: Batches<'static>) -> Batches<'a> {
    Box::new(batches.map(|batch| Ok(batch? as Box<dyn Batch>)))
}

fn open(file: File, options: &ReadOptions, expected: &[&str]) -> Result<(Table, Format)> {
    let mut reader = reread(&file)?;
    let start = reader.fill_buf()?;
    if start.starts_with(b"PAR1\x15") || start.starts_with(b"PAR1\x19") {
        let file = Parquet::open(file)?;
        let names = file.names();
        let head = binary_head(names.len(), Some(names.clone()), file.batches(vec![true; names.len()]))?;
        Ok((Table::new(head, options, "row")?, Format::Parquet(file)))
    } else if start.starts_with(b"\x93NUMPY") {
        let array = Array::open(&file)?;
        let mut table = Table::new(binary_head(array.width(), None, array.batches())?, options, "row")?;
        if array.is_stack {
            table.names.pop();
            table.names.insert(0, "sequence".into());
            table.group = Some(0);
        }
        Ok((table, Format::Npy(array)))
    } else if fasta::is_fasta(start) {
        let alphabet = Alphabet::detect(reader)?;
        let mut table = Table::new(alphabet.head(), options, "position")?;
        (table.group, table.kinds) =
            (Some(fasta::NAME_COLUMN), vec![Kind::Symbols, Kind::Index, Kind::Symbols]);
        Ok((table, Format::Fasta(file, alphabet)))
    } else if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\xd0\xcf\x11\xe0") {
        bail!("this is a workbook or a zip archive; save the sheet as CSV, or unpack the archive")
    } else {
        let (head, mut dialect, _) = delimited::open(reader, options, expected, false)?;
        Ok((delimited_table(head, &mut dialect, options)?, Format::Delimited(file, dialect)))
    }
}

fn delimited_table(head: Head, dialect: &mut Dialect, options: &ReadOptions) -> Result<Table> {
    let table = Table::new(head, options, "line")?;
    // A real row would at least say when it is, or whose.
    dialect.keeps_gaps = table.time_axis().or(table.group).is_none();
    Ok(table)
}

fn binary_head(width: usize, names: Option<Vec<String>>, mut batches: Batches) -> Result<Head> {
    let mut sample = Vec::new();
    while sample.len() < 30
        && let Some(batch) = batches.next()
    {
        batch?.rows(&mut |_, cells| {
            if sample.len() < SAMPLE_ROWS {
                sample.push(cells.iter().map(|cell| cell.text().into_owned()).collect());
            }
            Ok(())
        })?;
    }
    Ok(Head { width, names, sample, decimal: Decimal::Point })
}
