//! Opens a data file of any format, and hands its batches to threads.

use std::fs::File;
use std::io::BufRead;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use rapidhmm::Runtime;
use rapidhmm_table::{Request, Schema, TextFormat};

use super::bytes::{fingerprint, is_standard_stream, open_file, open_pipe, reread, unpacked};
use super::cell::{Batch, Batches, texts};
use super::delimited::{self, Dialect};
use super::fasta::{LetterSet, Pieces};
use super::head::{Declared, Head, SAMPLE_ROWS};
use super::kind::{ColumnType, Uses};
use super::load::{Loaded, Loader};
use super::npy::Array;
use super::parquet::Parquet;
use super::parse::Parser;
use super::signature::{Signature, signature};
use super::time::{TimeFormat, split_at_clock};
use super::workbook::Sheet;
use super::{bed, number};
use crate::parallel::map_in_order;
use crate::terminal::Progress;

const MAX_COLUMNS: usize = 100_000;
/// One thread at a time reads the file, so more than this many would only wait.
const MOST_THREADS: usize = 16;
/// How many different cells settle the type of a column, where its first rows do not.
const SETTLING_CELLS: usize = 40;

pub struct Source {
    /// What messages call the file.
    pub name: String,
    pub head: Head,
    /// The columns of each row's start and end, if the file is BED.
    pub interval: Option<[usize; 2]>,
    format: Format,
}

enum Format {
    Delimited(File, Dialect),
    /// A pipe that is answered as it arrives, and so can be read only once.
    Live(Mutex<Option<Batches<'static>>>),
    Fasta(File, LetterSet),
    Npy(Array),
    Parquet(Parquet),
    Workbook(Sheet),
}

impl Source {
    /// Opens a file as the request says, and adds to the request what the format says: its groups, its time or its
    /// alphabet. If `may_be_live`, a pipe gives its rows as soon as they arrive.
    pub fn open(path: &Path, request: &mut Request, may_be_live: bool) -> Result<Self> {
        let name =
            if is_standard_stream(path) { "standard input".into() } else { path.display().to_string() };
        let source = Self::open_unnamed(path, request, may_be_live).context(name.clone())?;
        Ok(Self { name, ..source })
    }

    fn open_unnamed(path: &Path, request: &mut Request, may_be_live: bool) -> Result<Self> {
        let (mut reader, file) = match if may_be_live { open_pipe(path)? } else { None } {
            Some(pipe) => (unpacked(pipe)?, None),
            None => (Box::new(std::io::empty()) as Box<dyn BufRead + Send>, Some(open_file(path)?)),
        };
        // Lines are counted in one file, and would be others in the next.
        let (told, old) = (&mut request.told.text, &mut request.remembered.text);
        let own = file.as_ref().map(fingerprint).transpose()?;
        if own.is_none() || old.fingerprint != own {
            (old.skip, old.keep) = Default::default();
        }
        told.fingerprint = own.filter(|_| !told.skip.is_empty() || !told.keep.is_empty());
        if let Some(file) = &file {
            reader = reread(file)?;
        }
        let (mut text, names) = (request.schema().text, request.columns.clone());
        let expected: Vec<_> = names.iter().flatten().map(String::as_str).collect();
        let (start, told, mut interval) = (reader.fill_buf()?, &mut request.told, None);
        let preamble = bed::recognize(start, path).filter(|_| told.text.header.is_none());
        let (mut head, format) = match (signature(start)?, file) {
            (Signature::Text, file) => {
                if let Some(bed) = &preamble {
                    text = TextFormat { header: Some(false), delimiter: Some(bed.delimiter), ..text };
                    text.skip.push(0..=bed.lines);
                }
                let (mut head, dialect, batches) = delimited::open(reader, &text, &expected, file.is_none())?;
                if let Some(bed) = preamble.filter(|_| head.names.len() > bed::END) {
                    bed.name_columns(&mut head);
                    told.groups.get_or_insert_with(|| vec![head.names[bed::CHROMOSOME].clone()]);
                    told.time.extend(told.time.is_empty().then(|| head.names[bed::START].clone()));
                    interval = Some([bed::START, bed::END]);
                }
                match file {
                    Some(file) => (head, Format::Delimited(file, dialect)),
                    None => (head, Format::Live(Mutex::new(Some(batches)))),
                }
            }
            (_, None) => bail!(
                "a pipe that is answered as it arrives must hold delimited text; name a file in its place"
            ),
            (Signature::Fasta, Some(file)) => {
                let set = LetterSet::detect(reader)?;
                told.alphabet = Some(set.alphabet);
                (set.head(), Format::Fasta(file, set))
            }
            (Signature::Npy, Some(file)) => {
                let array = Array::open(&file)?;
                check_width(array.width())?;
                told.groups = told.groups.take().or(array.is_stack.then(|| vec!["sequence".into()]));
                (array.head(), Format::Npy(array))
            }
            (Signature::Parquet, Some(file)) => {
                Parquet::open(file).map(|(head, file)| (head, Format::Parquet(file)))?
            }
            (Signature::Container, Some(file)) => {
                Sheet::open(&file, &text, &expected).map(|(head, sheet)| (head, Format::Workbook(sheet)))?
            }
        };
        check_width(head.names.len())?;
        if !head.declared.is_empty() {
            head.decimal = number::Decimal::Point;
        }
        Ok(Self { name: String::new(), head, interval, format })
    }

    pub fn is_fasta(&self) -> bool {
        matches!(self.format, Format::Fasta(..))
    }

    pub fn is_live(&self) -> bool {
        matches!(self.format, Format::Live(_))
    }

    /// Takes the first rows from a batch, if a pipe had given none when it was opened.
    pub fn sample_from(&mut self, batch: &dyn Batch) -> Result<()> {
        let (sample, is_empty) = (&mut Vec::new(), self.head.sample.is_empty());
        batch.grids(&mut |grid| {
            let room = if is_empty { SAMPLE_ROWS.saturating_sub(sample.len()) } else { 0 };
            sample.extend((0..grid.places.len().min(room)).map(|index| texts(grid.record(index))));
            Ok(())
        })?;
        self.head.sample.append(sample);
        Ok(())
    }

    /// Types the columns. The first rows may leave a type open, if they are all empty or if their dates could have
    /// the day or the month first. The file is then read on, until more cells settle it.
    pub fn parser(&self, schema: &Schema, uses: Uses) -> Result<Parser> {
        let head = &self.head;
        let mut cells: Vec<_> = (0..head.names.len()).map(|column| head.column(column)).collect();
        let is_open = |&column: &usize| match head.declared.get(column) {
            None if head.sample.len() < SAMPLE_ROWS / 2 || self.is_live() => false,
            None if cells[column].iter().all(|text| number::NumberFormat::default().is_missing(text)) => {
                uses.may_need_all || uses.needed.contains(&column) || uses.labels == Some(column)
            }
            None => {
                let last = &cells[column][head.sample.len() - 100..];
                !last.iter().any(|text| number::is_number(text))
                    && TimeFormat::fitting(last, TimeFormat::all()).len() > 1
            }
            Some(Declared::Text) => true,
            Some(Declared::Numbers) => uses.times.contains(&column) && schema.text.time_format.is_some(),
            Some(_) => false,
        };
        let open: Vec<_> = (0..cells.len()).filter(is_open).collect();
        let found = if open.is_empty() { Vec::new() } else { self.different_cells(&open)? };
        for (&column, found) in open.iter().zip(&found) {
            cells[column] = found.values().map(String::as_str).collect();
        }
        let types = ColumnType::of_all(head, &cells, schema, &uses, self.is_live())?;
        Ok(Parser::new(head.clone(), types, uses, schema))
    }

    /// The first different cells of these columns, each under its text. Times on one day count as one.
    fn different_cells(&self, columns: &[usize]) -> Result<Vec<IndexMap<String, String>>> {
        let mut found = vec![IndexMap::new(); columns.len()];
        for batch in self.batches(columns)? {
            batch?.grids(&mut |grid| {
                for (&column, found) in columns.iter().zip(&mut found) {
                    for text in grid.column(column).map(|cell| cell.text()).filter(|text| !text.is_empty()) {
                        let day = split_at_clock(&text).0;
                        if found.len() < SETTLING_CELLS && !found.contains_key(day) {
                            found.insert(day.to_owned(), text.into_owned());
                        }
                    }
                }
                Ok(())
            })?;
            // A typed file's first batch shows enough, and its columns of text may have few different cells.
            if !self.head.declared.is_empty() || found.iter().all(|found| found.len() == SETTLING_CELLS) {
                break;
            }
        }
        Ok(found)
    }

    /// The records from the start, in the same batches each time. A column that is not `wanted` may be empty.
    pub fn batches(&self, wanted: &[usize]) -> Result<Batches<'_>> {
        Ok(match &self.format {
            Format::Delimited(file, dialect) => dialect.batches(reread(file)?),
            Format::Live(_) => Box::new(self.live_batches()?.map(|batch| Ok(batch? as Box<dyn Batch>))),
            Format::Fasta(file, set) => {
                Box::new(Pieces::new(reread(file)?, *set).map(|piece| Ok(Box::new(piece?) as Box<dyn Batch>)))
            }
            Format::Npy(array) => array.batches(),
            Format::Parquet(file) => file.batches(wanted),
            Format::Workbook(sheet) => sheet.batches(),
        })
    }

    pub fn live_batches(&self) -> Result<Batches<'static>> {
        let Format::Live(batches) = &self.format else { bail!("{} is no pipe", self.name) };
        batches.lock().ok().and_then(|mut batches| batches.take()).context("a pipe cannot be read twice")
    }

    /// Reads the whole file.
    pub fn load<'a>(&'a self, parser: &'a Parser) -> Result<Loaded<'a>> {
        let _progress = Progress::new(format_args!("reading {}", self.name), None);
        if let Format::Fasta(file, set) = &self.format {
            return Loaded::of_letters(parser, Pieces::new(reread(file)?, *set).load()?);
        }
        let (mut loader, batches) = (Loader::new(parser), self.batches(&Vec::from_iter(parser.columns()))?);
        let parse = |batch: Box<dyn Batch + 'a>| Ok((parser.parse(&*batch)?, batch));
        let mut last_batches = Vec::new();
        Self::share(batches, parse, |(parsed, batch)| {
            last_batches.drain(..last_batches.len().saturating_sub(1));
            last_batches.push(batch);
            loader.push(parsed)
        })?;
        loader.finish(&last_batches)
    }

    /// Reads one batch, which is not taken for the end of the file.
    pub fn load_batch<'a>(parser: &'a Parser, batch: &dyn Batch) -> Result<Loaded<'a>> {
        let mut loader = Loader::new(parser);
        loader.push(parser.parse(batch)?)?;
        loader.finish(&[])
    }

    /// Gives each job, which is a batch or comes from one, to `work` on any thread, and the results to `consume`
    /// in order.
    pub fn share<Job, T: Send>(
        jobs: impl Iterator<Item = Result<Job>> + Send,
        work: impl Fn(Job) -> Result<T> + Sync,
        consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        map_in_order(
            Runtime::current().thread_count().min(MOST_THREADS),
            jobs,
            |job| job.and_then(&work),
            consume,
        )
    }
}

fn check_width(columns: usize) -> Result<()> {
    ensure!(
        columns <= MAX_COLUMNS,
        "the table has {columns} columns, and the limit is {MAX_COLUMNS}; time should run down the rows"
    );
    Ok(())
}
