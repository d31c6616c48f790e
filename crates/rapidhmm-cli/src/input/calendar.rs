//! Columns that each hold one part of the time: the year, the month, the hour.

use std::ops::RangeInclusive;

use super::Cell;
use super::notation::is_month_or_weekday;
use super::spelling::Spelling;

/// Each part's names, without case, spaces and underscores, and the values that it may have.
const PARTS: [(&[&str], RangeInclusive<f64>); 10] = [
    (&["year", "yr", "yyyy", "yy"], 0.0..=2500.0),
    (&["quarter", "qtr"], 1.0..=4.0),
    (&["month", "mon", "mnth"], 0.0..=12.0),
    (&["week", "wk", "weekofyear", "isoweek"], 0.0..=53.0),
    (&["day", "dayofyear", "doy", "yday", "julianday"], 0.0..=366.0),
    (&["dayofmonth", "dd"], 1.0..=31.0),
    (&["weekday", "dayofweek", "dow", "wday"], 0.0..=7.0),
    (&["hour", "hourofday", "hh"], 0.0..=24.0),
    (&["minute"], 0.0..=59.0),
    (&["second"], 0.0..=60.0),
];

/// The last value of each cycle of a calendar or a clock, counted from 0 or from 1.
const CYCLE_ENDS: [f64; 15] = [6., 7., 11., 12., 23., 24., 28., 29., 30., 31., 52., 53., 59., 365., 366.];

/// Judged by the name and the range of the values, or, in any language, by the way that they count.
pub fn is_calendar(folded_name: &str, cells: &[&str], spelling: &Spelling) -> bool {
    let filled: Vec<_> = cells.iter().copied().filter(|text| !spelling.is_missing_number(text)).collect();
    let nearly_all = |count: usize| 10 * count > 9 * filled.len();
    let whole = |text: &&str| spelling.number(Cell::Text(text)).ok().filter(|value| value.fract() == 0.0);
    let values: Vec<_> = filled.iter().filter_map(whole).collect();
    if !nearly_all(values.len()) {
        return nearly_all(filled.iter().filter(|text| is_month_or_weekday(text)).count());
    }
    let is_named = |(names, range): &(&[&str], RangeInclusive<f64>)| {
        names.contains(&folded_name)
            && nearly_all(values.iter().filter(|value| range.contains(value)).count())
    };
    PARTS.iter().any(is_named) || counts_time(&values)
}

/// What stands between two parts, given their folded names: 2021-01-31 9:30.
pub fn joint(first: &str, second: &str) -> char {
    let part = |name: &str| PARTS.iter().find(|(names, _)| names.contains(&name)).map(|(names, _)| names[0]);
    match part(first).zip(part(second)) {
        Some(
            ("year" | "day" | "dayofmonth", "month")
            | ("month" | "day", "year")
            | ("month", "day" | "dayofmonth"),
        ) => '-',
        Some(("hour", "minute") | ("minute", "second")) => ':',
        _ => ' ',
    }
}

/// Whether the values go up one at a time, and either are years or start again at the end of a cycle.
fn counts_time(values: &[f64]) -> bool {
    let changes: Vec<_> = values.windows(2).filter(|pair| pair[0] != pair[1]).collect();
    let rises = changes.iter().filter(|pair| pair[1] == pair[0] + 1.0).count();
    let wraps =
        changes.iter().filter(|pair| CYCLE_ENDS.contains(&pair[0]) && (0.0..=1.0).contains(&pair[1])).count();
    let are_years = values.iter().all(|value| (1700.0..2200.0).contains(value));
    // A sample of hourly rows may show only one turn of the day of the month, or of the year.
    let is_regular = 10 * (rises + wraps) > 9 * changes.len();
    is_regular && (are_years || (wraps > 0 && rises >= 4 * wraps))
}
