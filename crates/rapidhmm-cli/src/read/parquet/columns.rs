//! The name and the type of each column of a Parquet file, with what pandas and Arrow have noted of it.

use std::collections::HashMap;
use std::fs::File;

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use parquet::basic::{Compression, ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::page::Page;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescPtr;
use rapidhmm_table::quoted;
use serde_json::Value;

use super::arrow::{self, ArrowType};
use crate::read::head::Declared;
use crate::read::time_type::{DAY_NANOSECONDS, TimeStyle, TimeType};

pub struct ParquetColumn {
    pub name: String,
    pub origin: Origin,
    pub declared: Declared,
    /// What its whole numbers count, if they are times.
    pub time: Option<TimeType>,
    pub is_index: bool,
}

pub enum Origin {
    /// With its place in the file.
    Stored(usize, ColumnDescPtr),
    /// A pandas index that is only described.
    Range { start: i64, step: i64 },
}

/// The columns of plain values, and a note of each other one.
pub fn describe(reader: &SerializedFileReader<File>) -> Result<(Vec<ParquetColumn>, Vec<String>)> {
    let chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
    if let Some(codec) = chunks
        .map(|chunk| chunk.compression())
        .find(|codec| matches!(codec, Compression::BROTLI(_) | Compression::LZO))
    {
        let name = if codec == Compression::LZO { "LZO" } else { "Brotli" };
        bail!("the file is packed with {name}, which is not read; save it with Snappy or Zstandard");
    }
    let metadata = reader.metadata().file_metadata();
    let noted =
        |key: &str| metadata.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref();
    let arrow_types = noted("ARROW:schema").and_then(arrow::types).unwrap_or_default();
    let pandas: Value = noted("pandas").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let [indexes, described] =
        ["index_columns", "columns"].map(|key| pandas[key].as_array().map_or(&[][..], Vec::as_slice));
    let described: HashMap<_, _> =
        described.iter().map(|column| (column["field_name"].as_str(), column)).collect();

    let mut columns: Vec<_> =
        indexes.iter().filter_map(|index| range_index(index, metadata.num_rows())).collect();
    let mut notes = Vec::new();
    for (place, descriptor) in metadata.schema_descr().columns().iter().enumerate() {
        if descriptor.max_rep_level() > 0 || descriptor.converted_type() == ConvertedType::INTERVAL {
            let name = quoted(&descriptor.path().parts()[0]);
            notes.push(format!("column {name} is left out, since it holds no plain values"));
            continue;
        }
        let name = descriptor.path().string();
        let (pandas, arrow_type) =
            (described.get(&Some(&*name)).copied().unwrap_or(&Value::Null), arrow_types.get(&name));
        let time = time_type(descriptor, arrow_type, pandas["numpy_type"].as_str().unwrap_or_default());
        let is_number = descriptor.converted_type() == ConvertedType::DECIMAL
            || descriptor.logical_type_ref() == Some(&LogicalType::Float16);
        let declared = match (&time, descriptor.physical_type()) {
            (Some(time), _) => Declared::Times(time.kind(), time.nanoseconds),
            _ if pandas["pandas_type"] == "categorical"
                || matches!(arrow_type, Some(ArrowType::OrderedCategories)) =>
            {
                Declared::Categories(categories(reader, place, descriptor)?)
            }
            (_, Type::BOOLEAN | Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY) if !is_number => {
                Declared::Text
            }
            _ => Declared::Numbers,
        };
        let is_index = indexes.iter().any(|index| *index == name) || name.starts_with("__index_level_");
        columns.push(ParquetColumn {
            name,
            origin: Origin::Stored(place, descriptor.clone()),
            declared,
            time,
            is_index,
        });
    }
    notes.dedup();
    Ok((columns, notes))
}

/// An index of evenly spaced numbers, unless it merely counts the rows or describes some other table.
fn range_index(index: &Value, rows: i64) -> Option<ParquetColumn> {
    let (start, stop, step) = (index["start"].as_i64()?, index["stop"].as_i64()?, index["step"].as_i64()?);
    let name = index["name"].as_str().or((start != 0 && step > 0).then_some("index"))?.into();
    let length = (stop.abs_diff(start).saturating_sub(1)).checked_div(step.unsigned_abs())? + 1;
    let origin = Origin::Range { start, step };
    (length == rows as u64).then_some(ParquetColumn {
        name,
        origin,
        declared: Declared::Numbers,
        time: None,
        is_index: true,
    })
}

fn time_type(
    descriptor: &ColumnDescPtr,
    arrow_type: Option<&ArrowType>,
    numpy_type: &str,
) -> Option<TimeType> {
    let tick = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    let moment = |is_utc: bool| match arrow_type {
        Some(ArrowType::Zoned(name)) => TimeStyle::Zoned(zone(name)),
        _ if is_utc => TimeStyle::Zoned(TimeZone::UTC),
        _ => TimeStyle::Local,
    };
    let period = numpy_type.strip_prefix("period[").map(|unit| unit.trim_end_matches(']'));
    let (nanoseconds, style) = match (descriptor.logical_type_ref(), descriptor.converted_type(), period) {
        (Some(LogicalType::Timestamp(time)), ..) => (tick(&time.unit), moment(time.is_adjusted_to_u_t_c)),
        (Some(LogicalType::Time(time)), ..) => (tick(&time.unit), TimeStyle::Clock),
        (_, ConvertedType::DATE, _) | (.., Some("D")) => (DAY_NANOSECONDS, TimeStyle::Day),
        (_, ConvertedType::TIMESTAMP_MILLIS, _) => (1_000_000, moment(true)),
        (_, ConvertedType::TIMESTAMP_MICROS, _) => (1000, moment(true)),
        (_, ConvertedType::TIME_MILLIS, _) => (1_000_000, TimeStyle::Clock),
        (_, ConvertedType::TIME_MICROS, _) => (1000, TimeStyle::Clock),
        _ if descriptor.physical_type() == Type::INT96 => (1, moment(false)),
        (.., Some("M")) => (DAY_NANOSECONDS, TimeStyle::Month),
        (.., Some(unit)) if unit.starts_with('Q') => (DAY_NANOSECONDS, TimeStyle::Quarter),
        (.., Some(unit)) if unit.starts_with(['Y', 'A']) => (DAY_NANOSECONDS, TimeStyle::Year),
        (.., Some("h" | "H")) => (DAY_NANOSECONDS / 24, TimeStyle::Local),
        (.., Some("min" | "T")) => (60_000_000_000, TimeStyle::Local),
        (.., Some("s" | "S")) => (1_000_000_000, TimeStyle::Local),
        _ => match arrow_type? {
            ArrowType::Duration(nanoseconds) => (*nanoseconds, TimeStyle::Duration),
            _ => return None,
        },
    };
    Some(TimeType { nanoseconds, style })
}

/// A zone's name or its offset. Where the system does not know the name, times are written in UTC.
fn zone(name: &str) -> TimeZone {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).unwrap_or(TimeZone::UTC)
}

/// The categories of a column of text in their own order, which is that of its dictionary page.
fn categories(
    reader: &SerializedFileReader<File>,
    place: usize,
    descriptor: &ColumnDescPtr,
) -> Result<Vec<String>> {
    let mut categories = Vec::new();
    if reader.num_row_groups() > 0
        && descriptor.physical_type() == Type::BYTE_ARRAY
        && let Some(Page::DictionaryPage { buf, .. }) =
            reader.get_row_group(0)?.get_column_page_reader(place)?.get_next_page()?
    {
        let mut left = &buf[..];
        while let Some((length, rest)) = left.split_first_chunk()
            && let Some((text, rest)) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            categories.push(String::from_utf8_lossy(text).into());
            left = rest;
        }
    }
    Ok(categories)
}
