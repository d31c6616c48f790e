//! A file's typed columns, handed to the table layer, and the way back from the engine's rows to the file's.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rapidhmm::Data;
use rapidhmm_table::store::{HEAP_BYTES, Spool, Store};
use rapidhmm_table::{Encoding, Field, Purpose, Reading, Request, Rest, find_column};

use crate::output::{Destination, Echo, Rows};
use crate::read::{Batch, Cell, Loaded, Parser, Source, Uses};
use crate::terminal::{Progress, note};

/// The columns that a model or a flag says hold numbers, or symbols, whatever they look like.
#[derive(Default)]
pub struct Expectations<'a> {
    pub numbers: Vec<&'a str>,
    pub symbols: Vec<&'a str>,
}

/// What the reader must know of the columns. A name that the file lacks is left for the table layer to report.
pub fn column_uses(source: &Source, request: &Request, mut expected: Expectations) -> Uses {
    let (names, schema) = (&source.head.names, request.schema());
    let exact: HashMap<_, _> = names.iter().map(String::as_str).zip(0..).collect();
    let find = |name: &str| exact.get(name).copied().or_else(|| find_column(names, name).ok());
    let find_all = |names: &[String]| names.iter().filter_map(|name| find(name)).collect();
    let needed: Vec<_> = request.columns.iter().map_while(|name| find(name.as_ref()?)).collect();
    let is_by_name = needed.len() == request.columns.len();
    if !is_by_name {
        expected = Expectations::default();
    }
    let labels = if request.purpose == Purpose::Decode { &request.told.labels } else { &schema.labels };
    let labels = labels.as_deref().and_then(find);
    Uses {
        may_need_all: request.rest != Rest::Unused || !is_by_name,
        needed: if is_by_name { needed } else { Vec::new() },
        numbers: expected.numbers.into_iter().chain(schema.weights.as_deref()).filter_map(find).collect(),
        symbols: expected.symbols.into_iter().filter_map(find).collect(),
        groups: find_all(schema.groups.as_deref().unwrap_or_default()),
        times: find_all(&schema.time),
        labels,
    }
}

/// Reads a file, and shows `work` its columns with what the table layer makes of them.
pub fn with_reading<T>(
    source: &Source,
    request: &Request,
    expected: Expectations,
    work: impl for<'a> FnOnce(&'a Loaded<'a>, Reading<'a>) -> Result<T>,
) -> Result<T> {
    let name = || source.name.clone();
    for column in request.told.missing_in.keys() {
        find_column(&source.head.names, column).context("--missing").with_context(name)?;
    }
    let uses = column_uses(source, request, expected);
    let whole = source.parser(&request.schema(), uses).with_context(name)?;
    if let Some(lean) = without_unused_columns(source, &whole, request) {
        let loaded = source.load(&lean).with_context(name)?;
        // Any column may show that repeated times are a panel, or give a refusal its best advice.
        match loaded.table().and_then(|table| Ok(Reading::new(table, request)?)) {
            Ok(reading) if !reading.has_repeated_times() => return work(&loaded, reading),
            _ => {}
        }
    }
    let loaded = source.load(&whole).with_context(name)?;
    let reading = loaded.table().and_then(|table| Ok(Reading::new(table, request)?)).with_context(name)?;
    work(&loaded, reading)
}

/// A parser that passes over the columns for which the first batch shows no use, if there are any.
fn without_unused_columns(source: &Source, parser: &Parser, request: &Request) -> Option<Parser> {
    let named = parser.uses.needed.len() + parser.uses.groups.len() + parser.times.len();
    if request.purpose == Purpose::Fit || parser.columns().count() <= named {
        return None;
    }
    let mut batches = source.batches(&Vec::from_iter(parser.columns())).ok()?;
    // A file of one batch is read at once anyway.
    let (first, _) = batches.next()?.ok().zip(batches.next())?;
    let loaded = Source::load_batch(parser, &*first).ok()?;
    let reading =
        Reading::new(loaded.table().ok()?, request).ok().filter(|reading| !reading.has_repeated_times())?;
    parser.without(&reading.unused_columns())
}

/// The engine's data, and the file that they came from. A *position* is a row of those data.
pub struct Dataset<'a> {
    pub source: &'a Source,
    loaded: &'a Loaded<'a>,
    pub reading: Reading<'a>,
    pub encoding: Encoding,
}

impl<'a> Dataset<'a> {
    /// Converts these fields, and tells the user of anything that was left out or looks amiss.
    pub fn new(
        source: &'a Source,
        loaded: &'a Loaded<'a>,
        reading: Reading<'a>,
        fields: &[Field],
    ) -> Result<Self> {
        let encoding = reading.encode(fields).with_context(|| source.name.clone())?;
        source.head.notes.iter().chain(&loaded.notes).for_each(note);
        reading.notes().iter().filter(|note| note.is_warning).for_each(note);
        Ok(Self { source, loaded, reading, encoding })
    }

    pub fn rows(&self) -> usize {
        self.loaded.rows
    }

    /// All that was left out, reversed or taken as time.
    pub fn notes(&self) -> Vec<String> {
        let of_rows = self.source.head.notes.iter().chain(&self.loaded.notes).cloned();
        of_rows.chain(self.reading.notes().into_iter().map(|note| note.text)).collect()
    }

    pub fn data(&self) -> Result<Data<'_>> {
        Ok(self.reading.data(&self.encoding)?)
    }

    /// Calls the library, and words any refusal in the terms of the file.
    pub fn call<T>(&self, work: impl FnOnce(&Data) -> rapidhmm::Result<T>) -> Result<T> {
        self.reading.call(&self.encoding, work).with_context(|| self.source.name.clone())
    }

    /// The headings of the columns that name a sequence.
    pub fn group_names(&self) -> Vec<String> {
        let columns = if self.source.is_fasta() { &[0] } else { self.reading.group_columns() };
        columns.iter().map(|&column| self.source.head.names[column].clone()).collect()
    }

    /// Adds a sequence's cell for each of those columns.
    pub fn write_group(&self, line: &mut Rows, sequence: usize) {
        let (reading, columns) = (&self.reading, self.reading.group_columns());
        let row = reading.input_row(reading.sequences().rows(sequence).start);
        match columns {
            [] => reading.sequence_name(sequence).iter().for_each(|name| line.text(name)),
            _ => {
                columns.iter().for_each(|&column| line.text(&reading.table().columns()[column].spelled(row)))
            }
        }
    }

    /// Writes the file's rows again, in their own order. `extend` adds about `added` cells to each, given its position.
    pub fn annotate(
        &self,
        output: &mut Destination,
        added: usize,
        extend: impl Fn(&mut Rows, usize) + Sync,
    ) -> Result<()> {
        let (progress, positions) = (Progress::new("writing", Some(self.rows())), self.reading.positions()?);
        let (echo, mut written) = (Echo::new(self.loaded, self.reading.requested(), added), 0);
        let batches = self.source.batches(&Vec::from_iter(0..self.source.head.names.len()))?.enumerate();
        let jobs = batches.flat_map(|(number, batch)| match batch.map(Arc::<dyn Batch>::from) {
            Ok(batch) => echo.pieces(number).map(|rows| Ok((Arc::clone(&batch), rows))).collect(),
            Err(error) => vec![Err(error.context(self.source.name.clone()))],
        });
        Source::share(
            jobs,
            |(batch, rows)| {
                Ok((rows.len(), echo.lines(&*batch, rows, |line, row| extend(line, positions.get(row)))?))
            },
            |(rows, lines)| {
                written += rows;
                progress.advance(rows);
                output.write(lines)
            },
        )?;
        ensure!(written == self.rows(), CHANGED);
        Ok(())
    }

    /// The time of each row as its file spells it, if there is a time axis.
    pub fn time_captions(&self) -> Result<Option<Captions<'_>>> {
        let label = |cells: &[Cell]| self.reading.time_label(|column| cells[column].text());
        let columns = self.reading.time_columns();
        (!columns.is_empty()).then(|| self.captions(columns, label)).transpose()
    }

    /// Reads these columns again, and keeps the text that `caption` makes of each row's cells.
    pub fn captions(
        &self,
        columns: &[usize],
        caption: impl Fn(&[Cell]) -> String + Sync,
    ) -> Result<Captions<'_>> {
        let (mut text, mut ends, mut length) = (Spool::new(HEAP_BYTES), Spool::new(HEAP_BYTES), 0);
        ends.extend(&[0])?;
        Source::share(
            self.source.batches(columns)?.enumerate().map(|(number, batch)| Ok((number, batch?))),
            |(number, batch)| {
                let (mut text, mut ends) = (String::new(), Vec::new());
                self.loaded.visit_rows(&*batch, self.loaded.rows_of_batch(number), |_, cells| {
                    text += &caption(cells);
                    ends.push(text.len() as u64);
                })?;
                Ok((text, ends))
            },
            |(own, own_ends)| {
                ends.extend_with(own_ends.iter().map(|end| length + end))?;
                length += own.len() as u64;
                Ok(text.extend(own.as_bytes())?)
            },
        )?;
        let captions = Captions { reading: &self.reading, text: text.finish()?, ends: ends.finish()? };
        ensure!(captions.ends.len() == self.rows() + 1, CHANGED);
        Ok(captions)
    }
}

const CHANGED: &str = "the file changed while it was being read";

/// A text for each row, which is only shown.
pub struct Captions<'a> {
    reading: &'a Reading<'a>,
    text: Store<u8>,
    /// 0, and then where each row's text ends.
    ends: Store<u64>,
}

impl Captions<'_> {
    pub fn get(&self, position: usize) -> &str {
        let row = self.reading.input_row(position);
        str::from_utf8(&self.text[self.ends[row] as usize..self.ends[row + 1] as usize]).unwrap_or_default()
    }
}
