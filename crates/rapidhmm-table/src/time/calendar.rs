//! Columns that each hold one part of the time: the year, the month, the hour.

use std::ops::RangeInclusive;

use crate::names::{folded, suggests_time};
use crate::{Column, Values};

/// A part of the calendar, from the coarsest to the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Weekday,
    /// A cycle that is known by the way that it counts, and not by its name.
    Unnamed,
    Hour,
    Minute,
    Second,
}

/// Each unit's names, without case, spaces and underscores, and the values that it may have.
const UNITS: [(Unit, &[&str], RangeInclusive<f64>); 9] = [
    (Unit::Year, &["year", "yr", "yyyy", "yy"], 0.0..=2500.0),
    (Unit::Quarter, &["quarter", "qtr"], 1.0..=4.0),
    (Unit::Month, &["month", "mon", "mnth"], 0.0..=12.0),
    (Unit::Week, &["week", "wk", "weekofyear", "isoweek"], 0.0..=53.0),
    (Unit::Day, &["day", "dayofyear", "doy", "yday", "julianday", "dayofmonth", "dd"], 0.0..=366.0),
    (Unit::Weekday, &["weekday", "dayofweek", "dow", "wday"], 0.0..=7.0),
    (Unit::Hour, &["hour", "hourofday", "hh"], 0.0..=24.0),
    (Unit::Minute, &["minute"], 0.0..=59.0),
    (Unit::Second, &["second"], 0.0..=60.0),
];
const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
/// The last value of each cycle of a calendar or a clock, counted from 0 or from 1.
const CYCLE_ENDS: [f64; 15] = [6., 7., 11., 12., 23., 24., 28., 29., 30., 31., 52., 53., 59., 365., 366.];
pub(crate) const YEARS: RangeInclusive<f64> = 1700.0..=2200.0;

/// The place from 1 of the name that this text spells, in full or by three letters or more.
fn place_among(names: &str, text: &str) -> Option<i64> {
    let text = text.trim_end_matches('.');
    let begins_so = |name: &str| name.get(..text.len()).is_some_and(|start| start.eq_ignore_ascii_case(text));
    names.split(' ').position(begins_so).filter(|_| text.len() >= 3).map(|place| place as i64 + 1)
}

pub(crate) fn month_number(text: &str) -> Option<i64> {
    place_among(MONTHS, text)
}

/// The unit that a column is named after.
pub(crate) fn named_unit(name: &str) -> Option<Unit> {
    let name = folded(name);
    UNITS.iter().find(|(_, names, _)| names.contains(&name.as_str())).map(|entry| entry.0)
}

/// How a column shows itself to be a part of the calendar.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Evidence {
    /// Its values leave no doubt: they name months, or count through a cycle.
    Values,
    /// It has a unit's name and range, as a measurement might too.
    NameAndRange,
}

/// The unit of a column, judged from these rows, which follow each other in time.
pub(crate) fn unit_of(column: &Column, rows: impl Iterator<Item = usize>) -> Option<(Unit, Evidence)> {
    if let Values::Text(_) = column.values {
        let texts: Vec<_> = rows.map(|row| column.spelled(row)).filter(|text| !text.is_empty()).collect();
        let all_among =
            |names| !texts.is_empty() && texts.iter().all(|text| place_among(names, text).is_some());
        let spelled =
            [(Unit::Month, MONTHS), (Unit::Weekday, WEEKDAYS)].into_iter().find(|unit| all_among(unit.1));
        return spelled.map(|(unit, _)| (unit, Evidence::Values));
    }
    let Values::Numbers(_) = column.values else { return None };
    let values = rows.map(|row| column.number(row)).filter(|value| !value.is_nan());
    let values = values.map(|value| (value.fract() == 0.0).then_some(value)).collect::<Option<Vec<_>>>()?;
    let all_in =
        |range: &RangeInclusive<f64>| !values.is_empty() && values.iter().all(|value| range.contains(value));
    let named = named_unit(&column.name)
        .filter(|unit| UNITS.iter().any(|entry| entry.0 == *unit && all_in(&entry.2)));
    match named {
        Some(Unit::Year) if all_in(&YEARS) => Some((Unit::Year, Evidence::Values)),
        Some(unit) => Some((unit, Evidence::NameAndRange)),
        // Under a name such as "time", numbers that start again show that a new sequence has begun.
        None if suggests_time(&column.name) && !all_in(&YEARS) => None,
        None => {
            let unit = if all_in(&YEARS) { Unit::Year } else { Unit::Unnamed };
            let counts_so = |is_reversed| counts_time(&values, unit == Unit::Year, is_reversed);
            (counts_so(false) || counts_so(true)).then_some((unit, Evidence::Values))
        }
    }
}

/// Whether the values go up one at a time, and either are years or start again at the end of a cycle.
fn counts_time(values: &[f64], are_years: bool, is_reversed: bool) -> bool {
    let (mut changes, mut rises, mut wraps) = (0, 0, 0);
    for pair in values.windows(2).filter(|pair| pair[0] != pair[1]) {
        let (before, after) = if is_reversed { (pair[1], pair[0]) } else { (pair[0], pair[1]) };
        changes += 1;
        rises += usize::from(after == before + 1.0);
        wraps += usize::from(CYCLE_ENDS.contains(&before) && (0.0..=1.0).contains(&after));
    }
    let is_regular = 10 * (rises + wraps) > 9 * changes;
    is_regular && if are_years { rises >= 3 } else { wraps > 0 && rises >= 4 * wraps }
}

/// What stands between two parts in a label: 2021-01-31 9:30.
pub(crate) fn separator(first: &str, second: &str) -> char {
    match named_unit(first).zip(named_unit(second)) {
        Some((Unit::Year, Unit::Month) | (Unit::Month, Unit::Day)) => '-',
        Some((Unit::Hour, Unit::Minute) | (Unit::Minute, Unit::Second)) => ':',
        _ => ' ',
    }
}

/// Whether a text has the parts of a date: a year beside a month's name or beside two short numbers, or three
/// short numbers between slashes.
pub(crate) fn looks_like_a_date(text: &str) -> bool {
    let numbers: Vec<_> = text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
    let is_year = |run: &&str| run.len() == 4 && run.parse().is_ok_and(|year| YEARS.contains(&year));
    let has_month = || text.split(|c: char| !c.is_alphabetic()).any(|word| month_number(word).is_some());
    let date = &numbers[..numbers.len().min(3)];
    let short = date.iter().filter(|run| run.len() <= 2).count();
    // The date may come before or after a time of day.
    let is_in_digits = |first: usize| {
        let date = || numbers[first..].iter().take(3);
        date().filter(|run| run.len() <= 2).count() == 2 && date().any(is_year)
    };
    text.len() <= 40
        && match numbers.iter().any(is_year) {
            true => is_in_digits(0) || is_in_digits(numbers.len().saturating_sub(3)) || has_month(),
            false => (short == 3 && text.matches('/').count() == 2) || (short >= 2 && has_month()),
        }
}
