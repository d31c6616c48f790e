//! Parquet, a column at a time. Lists and maps are left out.

mod arrow;
mod columns;
mod pages;
mod values;

use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Result, bail};
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::file::reader::{FileReader, SerializedFileReader};

use self::columns::{Origin, ParquetColumn};
use self::pages::CheckedPages;
use self::values::{Value, read_column};
use super::cell::{BATCH_CELLS, Batch, Batches, Cell, Grid, Visit};
use super::head::Head;
use super::time_type::{DAY_NANOSECONDS, TimeStyle, TimeType};

pub struct Parquet {
    reader: SerializedFileReader<File>,
    columns: Vec<ParquetColumn>,
}

impl Parquet {
    pub fn open(file: File) -> Result<(Head, Self)> {
        let reader = contained(|| Ok(SerializedFileReader::new(file)?))?;
        let (columns, notes) = contained(|| columns::describe(&reader))?;
        if columns.iter().all(|column| matches!(column.origin, Origin::Range { .. })) {
            bail!("the file has no column of plain values; unpack its lists into rows");
        }
        let head = Head {
            declared: columns.iter().map(|column| column.declared.clone()).collect(),
            indexes: (0..columns.len()).filter(|&column| columns[column].is_index).collect(),
            notes,
            ..Head::new(columns.iter().map(|column| column.name.clone()), true)
        };
        let mut file = Self { reader, columns };
        file.find_plain_dates()?;
        Ok((head, file))
    }

    /// pandas holds a date as a time at midnight. If a column begins with nothing else, it is written as dates.
    fn find_plain_dates(&mut self) -> Result<()> {
        let is_local =
            |column: &ParquetColumn| matches!(column.time, Some(TimeType { style: TimeStyle::Local, .. }));
        let mut dates: Vec<_> =
            (0..self.columns.len()).filter(|&column| is_local(&self.columns[column])).collect();
        let is_midnight = |cell: &Cell| match cell {
            Cell::Time(ticks, time_type) => ticks % (DAY_NANOSECONDS / time_type.nanoseconds) == 0,
            _ => true,
        };
        // Damage is reported only if the column is needed.
        if let Some(Ok(batch)) = self.batches(&dates).next() {
            batch.grids(&mut |grid| {
                dates.retain(|&column| grid.column(column).all(is_midnight));
                Ok(())
            })?;
        }
        for column in dates {
            self.columns[column].time.iter_mut().for_each(|time_type| time_type.style = TimeStyle::Day);
        }
        Ok(())
    }

    /// The rows, with empty cells in the columns that are not `wanted`.
    pub fn batches<'a>(&'a self, wanted: &[usize]) -> Batches<'a> {
        let mut is_wanted = vec![false; self.columns.len()];
        wanted.iter().for_each(|&column| is_wanted[column] = true);
        let mut scan =
            Scan { file: self, is_wanted, next_group: 0, readers: Vec::new(), rows_left: 0, row: 0 };
        Box::new(std::iter::from_fn(move || contained(|| scan.next_batch()).transpose()))
    }
}

/// The `parquet` crate panics on some damaged pages. This makes that an error, and keeps the panic's report
/// off the terminal.
fn contained<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_READING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_READING.get() {
                report(panic);
            }
        }));
    });
    IS_READING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_READING.set(false);
    outcome.unwrap_or_else(|_| bail!("the file is damaged: its values cannot be decoded"))
}

struct Scan<'a> {
    file: &'a Parquet,
    is_wanted: Vec<bool>,
    next_group: usize,
    readers: Vec<Option<ColumnReader>>,
    rows_left: usize,
    /// How many rows have been read.
    row: u64,
}

impl<'a> Scan<'a> {
    fn next_batch(&mut self) -> Result<Option<Box<dyn Batch + 'a>>> {
        let Parquet { reader, columns } = self.file;
        while self.rows_left == 0 {
            if self.next_group == reader.num_row_groups() {
                return Ok(None);
            }
            let group = reader.get_row_group(self.next_group)?;
            let open = |(column, &is_wanted): (&ParquetColumn, &bool)| match &column.origin {
                Origin::Stored(place, descriptor) if is_wanted => {
                    let pages = CheckedPages(group.get_column_page_reader(*place)?);
                    anyhow::Ok(Some(get_column_reader(descriptor.clone(), Box::new(pages))))
                }
                _ => Ok(None),
            };
            self.readers = columns.iter().zip(&self.is_wanted).map(open).collect::<Result<_>>()?;
            self.rows_left = usize::try_from(group.metadata().num_rows())?;
            self.next_group += 1;
        }
        let (first, rows) = (self.row, self.rows_left.min(BATCH_CELLS.div_ceil(columns.len())));
        let read = |(reader, column): (&mut Option<_>, &'a ParquetColumn)| match (reader, &column.origin) {
            (Some(reader), Origin::Stored(_, descriptor)) => read_column(reader, column, descriptor, rows),
            (_, &Origin::Range { start, step }) => {
                let value = |row| Value::Plain(Cell::Integer(start.wrapping_add(step.wrapping_mul(row))));
                Ok((first as i64..).take(rows).map(value).collect())
            }
            _ => Ok(Vec::new()),
        };
        let values = self.readers.iter_mut().zip(columns).map(read).collect::<Result<_>>()?;
        self.rows_left -= rows;
        self.row += rows as u64;
        Ok(Some(Box::new(ColumnBatch { places: first + 1..self.row + 1, values })))
    }
}

struct ColumnBatch<'a> {
    places: std::ops::Range<u64>,
    /// Column after column.
    values: Vec<Vec<Value<'a>>>,
}

impl Batch for ColumnBatch<'_> {
    fn grids(&self, visit: &mut Visit) -> Result<()> {
        Grid::visit_all(self.values.len(), self.places.clone(), visit, |row, cells| {
            cells.extend(self.values.iter().map(|column| column.get(row).map_or(Cell::Empty, Value::cell)));
        })
    }
}
