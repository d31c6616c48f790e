//! Parquet, a column at a time. Lists and maps are left out.

use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Result, bail};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescPtr;

use super::parquet_pages::CheckedPages;
use super::{BATCH_CELLS, Batch, Batches, Cell, Grid, Visit};

pub struct Parquet {
    reader: SerializedFileReader<File>,
    /// The readable columns, each with its place in the file.
    columns: Vec<(usize, ColumnDescPtr)>,
}

impl Parquet {
    pub fn open(file: File) -> Result<Self> {
        let reader = contained(|| Ok(SerializedFileReader::new(file)?))?;
        let all = reader.metadata().file_metadata().schema_descr().columns().iter().cloned().enumerate();
        let is_flat = |column: &ColumnDescPtr| {
            column.max_rep_level() == 0 && column.converted_type() != ConvertedType::INTERVAL
        };
        let columns: Vec<_> = all.filter(|(_, column)| is_flat(column)).collect();
        if columns.is_empty() {
            bail!("the file has no column of plain values; unpack its lists into rows");
        }
        Ok(Self { reader, columns })
    }

    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|(_, column)| column.path().string()).collect()
    }

    /// The rows, with empty cells in the columns that are not `wanted`.
    pub fn batches(&self, wanted: Vec<bool>) -> Batches<'_> {
        let mut scan = Scan { file: self, wanted, next_group: 0, readers: Vec::new(), rows_left: 0, row: 1 };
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
    wanted: Vec<bool>,
    next_group: usize,
    readers: Vec<Option<ColumnReader>>,
    rows_left: usize,
    row: u64,
}

impl<'a> Scan<'a> {
    fn next_batch(&mut self) -> Result<Option<Box<dyn Batch + 'a>>> {
        while self.rows_left == 0 {
            if self.next_group == self.file.reader.num_row_groups() {
                return Ok(None);
            }
            let group = self.file.reader.get_row_group(self.next_group)?;
            let open = |((place, column), &wanted): (&(usize, ColumnDescPtr), &bool)| {
                let pages = wanted.then(|| group.get_column_page_reader(*place)).transpose()?;
                anyhow::Ok(
                    pages.map(|pages| get_column_reader(column.clone(), Box::new(CheckedPages(pages)))),
                )
            };
            self.readers = self.file.columns.iter().zip(&self.wanted).map(open).collect::<Result<_, _>>()?;
            self.rows_left = usize::try_from(group.metadata().num_rows())?;
            self.next_group += 1;
        }
        let rows = self.rows_left.min(BATCH_CELLS.div_ceil(self.readers.len()));
        let read = |(reader, (_, column)): (&mut Option<_>, &(_, _))| {
            reader.as_mut().map_or(Ok(Vec::new()), |reader| read_column(reader, column, rows))
        };
        let columns = self.readers.iter_mut().zip(&self.file.columns).map(read).collect::<Result<_>>()?;
        let batch = Columns { first_row: self.row, rows, columns };
        self.rows_left -= rows;
        self.row += rows as u64;
        Ok(Some(Box::new(batch)))
    }
}

enum Value {
    Plain(Cell<'static>),
    Bytes(ByteArray),
    Text(String),
}

fn read_column(reader: &mut ColumnReader, column: &ColumnDescPtr, rows: usize) -> Result<Vec<Value>> {
    let in_nanoseconds = matches!(column.logical_type_ref(), Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::NANOS);
    let from_bytes = |bytes: ByteArray| match (column.converted_type(), column.logical_type_ref()) {
        (ConvertedType::DECIMAL, _) | (_, Some(LogicalType::Float16)) => {
            Field::convert_byte_array(column, bytes).map_or(Value::Plain(Cell::Empty), from_field)
        }
        _ if bytes.as_utf8().is_ok() => Value::Bytes(bytes),
        _ => Value::Text(bytes.data().iter().map(|byte| format!("{byte:02x}")).collect()),
    };
    match reader {
        ColumnReader::BoolColumnReader(reader) => {
            read(reader, column, rows, |value| Value::Plain(Cell::Text(if value { "True" } else { "False" })))
        }
        ColumnReader::DoubleColumnReader(reader) => {
            read(reader, column, rows, |value| Value::Plain(Cell::Number(value)))
        }
        ColumnReader::FloatColumnReader(reader) => {
            read(reader, column, rows, |value| Value::Plain(Cell::Number(value.into())))
        }
        ColumnReader::Int32ColumnReader(reader) => {
            read(reader, column, rows, |value| from_field(Field::convert_int32(column, value)))
        }
        ColumnReader::Int64ColumnReader(reader) if in_nanoseconds => {
            read(reader, column, rows, |value| from_field(Field::TimestampMicros(value.div_euclid(1000))))
        }
        ColumnReader::Int64ColumnReader(reader) => {
            read(reader, column, rows, |value| from_field(Field::convert_int64(column, value)))
        }
        ColumnReader::Int96ColumnReader(reader) => {
            read(reader, column, rows, |value| from_field(Field::convert_int96(column, value)))
        }
        ColumnReader::ByteArrayColumnReader(reader) => read(reader, column, rows, from_bytes),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            read(reader, column, rows, |bytes| from_bytes(bytes.into()))
        }
    }
}

fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    column: &ColumnDescPtr,
    rows: usize,
    convert: impl Fn(T::T) -> Value,
) -> Result<Vec<Value>> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let (records, ..) = reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    if records != rows {
        bail!("column {:?} is shorter than the others; the file is damaged", column.name());
    }
    // A null has a lower definition level and no value. A column that allows none has no levels.
    let mut values = values.into_iter().map(convert);
    let is_defined = |row: usize| levels.get(row).is_none_or(|&level| level == column.max_def_level());
    Ok((0..rows)
        .map(|row| is_defined(row).then(|| values.next()).flatten().unwrap_or(Value::Plain(Cell::Empty)))
        .collect())
}

fn from_field(field: Field) -> Value {
    let integer = |value: i64| Value::Plain(Cell::Integer(value));
    match field {
        Field::Byte(value) => integer(value.into()),
        Field::Short(value) => integer(value.into()),
        Field::Int(value) => integer(value.into()),
        Field::Long(value) => integer(value),
        Field::UByte(value) => integer(value.into()),
        Field::UShort(value) => integer(value.into()),
        Field::UInt(value) => integer(value.into()),
        Field::TimestampMillis(_) | Field::TimestampMicros(_) => {
            let text = field.to_string();
            Value::Text(
                text.trim_end_matches(" +00:00").trim_end_matches('0').trim_end_matches('.').to_owned(),
            )
        }
        other => Value::Text(other.to_string()),
    }
}

struct Columns {
    first_row: u64,
    rows: usize,
    columns: Vec<Vec<Value>>,
}

impl Batch for Columns {
    fn grids(&self, visit: &mut Visit) -> Result<()> {
        let places = self.first_row..self.first_row + self.rows as u64;
        Grid::visit_all(self.columns.len(), places, visit, |row, cells| {
            cells.extend(self.columns.iter().map(|column| column.get(row).map_or(Cell::Empty, Value::cell)));
        })
    }
}

impl Value {
    fn cell(&self) -> Cell<'_> {
        match self {
            Self::Plain(cell) => *cell,
            Self::Bytes(bytes) => Cell::Text(bytes.as_utf8().unwrap_or_default()),
            Self::Text(text) => Cell::Text(text),
        }
    }
}
