//! The stored values of a Parquet column, as cells.

use anyhow::{Context, Result, bail};
use jiff::civil::{Date, date};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::record::Field;
use parquet::schema::types::ColumnDescPtr;
use rapidhmm_table::quoted;

use super::columns::ParquetColumn;
use crate::read::cell::Cell;
use crate::read::time_type::{TimeStyle, TimeType};

pub enum Value<'a> {
    Plain(Cell<'a>),
    Bytes(ByteArray),
    /// A number that no float holds exactly, or bytes that are no text.
    Spelled(String),
}

impl Value<'_> {
    pub fn cell(&self) -> Cell<'_> {
        match self {
            Self::Plain(cell) => *cell,
            Self::Bytes(bytes) => Cell::Text(bytes.as_utf8().unwrap_or_default()),
            Self::Spelled(text) => Cell::Text(text),
        }
    }
}

pub fn read_column<'a>(
    reader: &mut ColumnReader,
    column: &'a ParquetColumn,
    descriptor: &ColumnDescPtr,
    rows: usize,
) -> Result<Vec<Value<'a>>> {
    let converted = descriptor.converted_type();
    let integer =
        |value: i64| Value::Plain(column.time.as_ref().map_or(Cell::Integer(value), |of| time(value, of)));
    let spelled = |field: Field| Value::Spelled(field.to_string());
    let from_bytes = |bytes: ByteArray| match (converted, descriptor.logical_type_ref()) {
        (ConvertedType::DECIMAL, _) | (_, Some(LogicalType::Float16)) => {
            Field::convert_byte_array(descriptor, bytes).map_or(Value::Plain(Cell::Empty), spelled)
        }
        _ if bytes.as_utf8().is_ok() => Value::Bytes(bytes),
        _ => Value::Spelled(bytes.data().iter().map(|byte| format!("{byte:02x}")).collect()),
    };
    match reader {
        ColumnReader::BoolColumnReader(reader) => read(reader, descriptor, rows, |value| {
            Value::Plain(Cell::Text(if value { "True" } else { "False" }))
        }),
        ColumnReader::DoubleColumnReader(reader) => {
            read(reader, descriptor, rows, |value| Value::Plain(Cell::Number(value)))
        }
        ColumnReader::FloatColumnReader(reader) => {
            read(reader, descriptor, rows, |value| Value::Plain(Cell::Single(value)))
        }
        ColumnReader::Int32ColumnReader(reader) => read(reader, descriptor, rows, |value| match converted {
            ConvertedType::DECIMAL => spelled(Field::convert_int32(descriptor, value)),
            ConvertedType::UINT_32 => integer((value as u32).into()),
            _ => integer(value.into()),
        }),
        ColumnReader::Int64ColumnReader(reader) => read(reader, descriptor, rows, |value| match converted {
            ConvertedType::DECIMAL => spelled(Field::convert_int64(descriptor, value)),
            ConvertedType::UINT_64 if value < 0 => spelled(Field::ULong(value as u64)),
            _ => integer(value),
        }),
        ColumnReader::Int96ColumnReader(reader) => {
            read(reader, descriptor, rows, |value| integer(value.to_nanos()))
        }
        ColumnReader::ByteArrayColumnReader(reader) => read(reader, descriptor, rows, from_bytes),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            read(reader, descriptor, rows, |bytes| from_bytes(bytes.into()))
        }
    }
    .with_context(|| format!("column {} is damaged or cannot be unpacked", quoted(&column.name)))
}

/// pandas counts its years, quarters and months from 1970, and each becomes its first day.
fn time(count: i64, time_type: &TimeType) -> Cell<'_> {
    let months = match time_type.style {
        TimeStyle::Year => count.saturating_mul(12),
        TimeStyle::Quarter => count.saturating_mul(3),
        TimeStyle::Month => count,
        _ => return Cell::Time(count, time_type),
    };
    let year = i16::try_from(1970 + months.div_euclid(12)).unwrap_or(i16::MAX);
    let days = |day: Date| day.duration_since(date(1970, 1, 1)).as_hours() / 24;
    Date::new(year, months.rem_euclid(12) as i8 + 1, 1)
        .map_or(Cell::Empty, |day| Cell::Time(days(day), time_type))
}

fn read<'a, T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    descriptor: &ColumnDescPtr,
    rows: usize,
    convert: impl Fn(T::T) -> Value<'a>,
) -> Result<Vec<Value<'a>>> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let (records, ..) = reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    if records != rows {
        bail!("it is shorter than the others");
    }
    // A null has a lower definition level and no value. A column that allows none has no levels.
    let mut values = values.into_iter().map(convert);
    let is_defined = |row: usize| levels.get(row).is_none_or(|&level| level == descriptor.max_def_level());
    Ok((0..rows)
        .map(|row| is_defined(row).then(|| values.next()).flatten().unwrap_or(Value::Plain(Cell::Empty)))
        .collect())
}
