//! Dates and times in ISO 8601, the one spelling that every front end meets.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::{SignedDuration, Timestamp};

use crate::{Column, TimeKind, Times, Values};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Reads a date, a month or a quarter (`2024-03`, `2024Q1`), a date with a time and perhaps an offset, or a time of
/// day. Gives microseconds since 1970 began in UTC, or since midnight.
///
/// ```
/// use rapidhmm_table::{TimeKind, parse_iso};
///
/// assert_eq!(parse_iso("1970-01-01 01:00:02+01:00"), Some((2_000_000, TimeKind::Date)));
/// assert_eq!(parse_iso("00:01"), Some((60_000_000, TimeKind::Clock)));
/// assert_eq!(parse_iso("10.0.0.1"), None);
/// ```
pub fn parse_iso(text: &str) -> Option<(i64, TimeKind)> {
    let microseconds = |span: SignedDuration| span.as_micros() as i64;
    let month = |month: i8| Date::new(text.get(..4)?.parse().ok()?, month, 1).ok().map(DateTime::from);
    let (moment, offset) = match *text.as_bytes() {
        [_, _, b':', ..] => {
            let time: Time = text.parse().ok()?;
            return Some((microseconds(time.duration_since(Time::midnight())), TimeKind::Clock));
        }
        [_, _, _, _, b'Q', quarter @ b'1'..=b'4'] | [_, _, _, _, b'-', b'Q', quarter @ b'1'..=b'4'] => {
            (month(3 * (quarter - b'1') as i8 + 1)?, 0)
        }
        [b'1' | b'2', _, _, _, b'-', _, _] => (month(text.get(5..)?.parse().ok()?)?, 0),
        [_, _, _, _, b'-', ..] => {
            let pieces = Pieces::parse(text).ok()?;
            let offset = pieces.to_numeric_offset().map_or(0, |offset| offset.seconds());
            (pieces.date().to_datetime(pieces.time().unwrap_or_default()), offset)
        }
        _ => return None,
    };
    Some((microseconds(moment.duration_since(EPOCH)) - 1_000_000 * i64::from(offset), TimeKind::Date))
}

/// The times that a column of text spells, if every row that is not empty spells one of the same kind.
pub(crate) fn parse_column(column: &Column, rows: usize) -> Option<Times<'static>> {
    let Values::Text(text) = &column.values else { return None };
    let is_blank = |entry: &str| matches!(entry, "" | "NaT");
    let kind = parse_iso(&(0..rows).map(|row| column.spelled(row)).find(|entry| !is_blank(entry))?)?.1;
    let parse = |entry: &String| match is_blank(entry) {
        true => Some(Times::MISSING),
        false => parse_iso(entry).filter(|parsed| parsed.1 == kind).map(|parsed| parsed.0),
    };
    let entries: Vec<_> = text.dictionary.iter().map(parse).collect();
    let ticks =
        (0..rows).map(|row| column.key(row).map_or(Some(Times::MISSING), |code| entries[code as usize]));
    Some(Times { ticks: ticks.collect::<Option<_>>()?, nanoseconds: 1000, kind })
}

/// One time as text. A date at midnight has no time of day.
pub(crate) fn spelled(ticks: i64, times: &Times) -> String {
    let nanoseconds = i128::from(ticks) * i128::from(times.nanoseconds);
    let Ok(instant) = Timestamp::from_nanosecond(nanoseconds) else { return ticks.to_string() };
    let moment = jiff::tz::Offset::UTC.to_datetime(instant);
    match times.kind {
        TimeKind::Date if moment.time() == Time::midnight() => moment.date().to_string(),
        TimeKind::Date => format!("{} {}", moment.date(), moment.time()),
        TimeKind::Clock => moment.time().to_string(),
        TimeKind::Duration => format!("{:#}", instant.as_duration()),
    }
}
