//! Opens a data file, whose first bytes tell its format, and hands its rows to threads.

use std::cell::Cell as Slot;
use std::fs::File;
use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rapidhmm::Runtime;

use super::bytes::{fingerprint, open_file, open_pipe, reread, unpacked};
use super::delimited::{self, Dialect};
use super::direction;
use super::fasta::{self, Alphabet, Pieces};
use super::npy::Array;
use super::parquet::Parquet;
use super::relay::relay;
use super::spelling::Decimal;
use super::{Batch, Batches, Head, Kind, ReadOptions, SAMPLE_ROWS, Table, is_standard_stream};

/// One thread at a time reads the file, so more than this many would only wait.
const MOST_THREADS: usize = 16;

pub struct Source {
    /// What messages call the file.
    pub name: String,
    pub table: Table,
    /// What tells this file from others. A live pipe has none.
    pub fingerprint: Option<String>,
    format: Format,
}

enum Format {
    Delimited(File, Arc<Dialect>),
    /// A pipe that is answered as it arrives, and so can be read only once.
    Live(Slot<Option<Batches<'static>>>),
    Fasta(File, Alphabet),
    Npy(Array),
    Parquet(Parquet),
}

impl Source {
    /// `expected` holds any column names that are known to be wanted.
    pub fn open(path: &Path, options: &ReadOptions, expected: &[&str]) -> Result<Self> {
        Self::named(path, |name| {
            let file = open_file(path)?;
            let fingerprint = fingerprint(&file)?;
            let options = options.for_file(&fingerprint);
            let (table, format) = open(file, &options, expected)?;
            let source = Self { name, table, fingerprint: Some(fingerprint), format };
            if source.table.is_newest_first && !options.form.newest_first {
                direction::confirm(&source.table, source.batches(|_| true)?)?;
            }
            Ok(source)
        })
    }

    /// As [`Self::open`], but a pipe gives its rows as soon as they arrive.
    pub fn open_live(path: &Path, options: &ReadOptions, expected: &[&str]) -> Result<Self> {
        let Some(pipe) = Self::named(path, |_| open_pipe(path))? else {
            return Self::open(path, options, expected);
        };
        Self::named(path, |name| {
            let (table, dialect, text) = delimited::open(unpacked(pipe)?, options, expected, true)?;
            if table.is_newest_first {
                bail!(
                    "the rows come newest first, and a pipe is answered as it arrives; name a file in its place, \
                     sort the rows oldest first, or add --file-order to let time run backwards"
                );
            }
            Ok(Self {
                name,
                table,
                fingerprint: None,
                format: Format::Live(Slot::new(Some(dialect.resume(text)))),
            })
        })
    }

    fn named<T>(path: &Path, open: impl FnOnce(String) -> Result<T>) -> Result<T> {
        let name =
            if is_standard_stream(path) { "standard input".into() } else { path.display().to_string() };
        open(name.clone()).context(name)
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
            Format::Delimited(file, dialect) => dialect.batches(file)?,
            Format::Live(batches) => shorten(batches.take().context("a pipe cannot be read twice")?),
            Format::Fasta(file, alphabet) => Box::new(
                Pieces::new(reread(file)?, *alphabet).map(|piece| Ok(Box::new(piece?) as Box<dyn Batch>)),
            ),
            Format::Npy(array) => array.batches(),
            Format::Parquet(file) => file.batches((0..self.table.names.len()).map(wanted).collect()),
        })
    }

    /// Gives each job, which is a batch or comes from one, to `work` on any thread, and the results to `consume`
    /// in order.
    pub fn share<Job, T: Send>(
        &self,
        jobs: impl Iterator<Item = Result<Job>> + Send,
        work: impl Fn(Job) -> Result<T> + Sync,
        consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        // A thread that waits for a pipe could not be stopped when another fails.
        let most = if matches!(self.format, Format::Live(_)) { 1 } else { MOST_THREADS };
        let (name, threads) = (&self.name, Runtime::current().thread_count().min(most));
        relay(threads, jobs, |job| job.and_then(&work).with_context(|| name.clone()), consume)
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
        Ok((Table::new(&head, options, "row")?, Format::Parquet(file)))
    } else if start.starts_with(b"\x93NUMPY") {
        let array = Array::open(&file)?;
        let mut table = Table::new(&binary_head(array.width(), None, array.batches())?, options, "row")?;
        if array.is_stack {
            table.rename([&["sequence".into()], &table.names[..array.width() - 1]].concat());
            table.group = Some(0);
        }
        Ok((table, Format::Npy(array)))
    } else if fasta::is_fasta(start) {
        let alphabet = Alphabet::detect(reader)?;
        let mut table = Table::new(&alphabet.head(), options, "position")?;
        (table.group, table.kinds) =
            (Some(fasta::NAME_COLUMN), vec![Kind::Symbols, Kind::Index, Kind::Symbols]);
        Ok((table, Format::Fasta(file, alphabet)))
    } else if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\xd0\xcf\x11\xe0") {
        bail!("this is a workbook or a zip archive; save the sheet as CSV, or unpack the archive")
    } else {
        let (table, dialect, _) = delimited::open(reader, options, expected, false)?;
        Ok((table, Format::Delimited(file, dialect)))
    }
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
    Ok(Head { width, names, sample, decimal: Decimal::Point, padded_dashes: Vec::new() })
}
