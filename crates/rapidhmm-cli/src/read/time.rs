//! Dates and times in text, read as microseconds.

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;
use rapidhmm_table::TimeKind;

use super::cell::Cell;

const SECOND: i64 = 1_000_000;
const HOUR: i64 = 3600 * SECOND;
pub const DAY: i64 = 24 * HOUR;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// The spellings of a date, once its separators are dashes and its month is three letters of English.
#[rustfmt::skip]
const DATES: [&str; 23] = [
    "%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y",
    "%b-%d-%y", "%Y%m%d", "%Y-%m", "%m-%Y", "%Y-m-%m", "%b-%Y", "%Y-%b", "%b-%y", "%b-%d", "%d-%b", "%y-%b", "%Y-q-%m", "q-%m-%Y",
];
/// The spellings that are not a date with a time of day after it.
#[rustfmt::skip]
const WHOLE_TIMES: [&str; 13] = [
    "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%dT%H%M%S%z", "%Y%m%d_%H%M%S", "%G-W%V", "%a %b %e %T %Y", "%a %b %e %T %z %Y",
    "%d/%b/%Y:%T %z", "%Y%m%d %H%M", "%Y%m%d %H%M%S", "%F_%H-%M-%S", "%F %H.%M.%S", "%Y:%m:%d %T",
];
/// The names of each month in English, German, French, Spanish, Italian, Portuguese and Dutch.
#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january januar janvier enero gennaio janeiro januari", "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt", "april avril abril aprile", "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho", "july juli juillet julio luglio julho", "august août agosto augustus",
    "september septembre septiembre settembre setembro", "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro", "december dezember décembre diciembre dicembre dezembro",
];

#[derive(Clone, Debug, PartialEq)]
pub enum TimeFormat {
    /// One of [`DATES`], perhaps followed by a time of day and a zone.
    Date(&'static str),
    /// A time of day or a duration: `9:30 PM`, `25:10:02.5`, `3 days 01:00:00`.
    Clock,
    /// The whole cell, in the codes of `strftime`.
    Pattern(String),
}

impl TimeFormat {
    /// The formats under which the most of these cells parse, if that is at least half of them.
    pub fn fitting(cells: &[&str], formats: impl Iterator<Item = Self>) -> Vec<Self> {
        let probes =
            || cells.iter().step_by(cells.len() / 6 + 1).filter(|text| text.contains(char::is_numeric));
        let count = |format: &Self| cells.iter().filter_map(|text| format.parse(text)).count();
        let formats = formats.filter(|format| probes().any(|text| format.parse(text).is_some()));
        let counted: Vec<_> = formats.map(|format| (count(&format), format)).collect();
        let most = counted.iter().map(|(count, _)| *count).fold(cells.len().div_ceil(2), usize::max);
        counted.into_iter().filter(|(count, _)| *count == most).map(|(_, format)| format).collect()
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let patterns = WHOLE_TIMES.into_iter().map(|pattern| Self::Pattern(pattern.into()));
        DATES.into_iter().map(Self::Date).chain([Self::Clock]).chain(patterns)
    }

    /// What times of this format measure, given the first of them.
    pub fn kind(&self, cells: &[&str]) -> TimeKind {
        let is_clock = |text: &&str| self.parse(text).is_none_or(|time| (0..DAY).contains(&time));
        match self {
            Self::Clock if cells.iter().all(|text| is_clock(text) && !text.contains("day")) => {
                TimeKind::Clock
            }
            Self::Clock => TimeKind::Duration,
            Self::Pattern(codes) if codes.contains(['H', 'I', 'M', 'T']) && cells.iter().all(is_clock) => {
                TimeKind::Clock
            }
            _ => TimeKind::Date,
        }
    }

    pub fn parse(&self, text: &str) -> Option<i64> {
        match self {
            Self::Date(codes) => match split_at_clock(text) {
                (day, "") => date(day, codes),
                (day, rest) => Some(date(day, codes)? + clock(rest)?),
            },
            Self::Clock => match text.split_once(" day") {
                Some((days, rest)) => {
                    let rest = clock(rest.trim_start_matches(['s', ',', ' ', '+']))?;
                    days.parse::<i64>().ok()?.checked_mul(DAY)?.checked_add(rest)
                }
                None => clock(text),
            },
            Self::Pattern(codes) => instant(strtime::parse(codes, text).ok()?, 1970),
        }
    }

    /// Reads every `stride`th cell into `ticks` for as long as each is a date, and tells whether all were. Rows come
    /// by the thousand on one day, so a day is parsed only when it changes.
    pub fn parse_column(&self, cells: &[Cell], stride: usize, ticks: &mut [i64]) -> bool {
        let Self::Date(codes) = self else { return false };
        let (mut day, mut midnight, mut suffix, mut shift) = ("", None, (0, ""), 0);
        for (row, tick) in ticks.iter_mut().enumerate() {
            let Cell::Text(text) = cells[row * stride] else { return false };
            // The day takes in the space before the hour, without which "March 1" would be a part of "March 10".
            let may_begin = day.len() == text.len() || matches!(day.as_bytes(), [.., b' ' | b'T']);
            if !may_begin || !is_prefix(day, text) {
                day = split_at_clock(text).0;
                midnight = date(day, codes);
            }
            let rest = &text[day.len()..];
            let time = match rest.as_bytes().split_first_chunk().and_then(|(start, _)| plain_clock(*start)) {
                Some(time) if rest.len() == 8 => Some(time),
                // Within one hour, the same zone and the same AM or PM shift every time alike.
                Some(time) if suffix == (time / HOUR, &rest[8..]) => Some(time + shift),
                Some(time) => clock(rest)
                    .inspect(|shifted| (suffix, shift) = ((time / HOUR, &rest[8..]), shifted - time)),
                None if rest.is_empty() => Some(0),
                None => clock(rest),
            };
            let Some((midnight, time)) = midnight.zip(time) else { return false };
            *tick = midnight + time;
        }
        true
    }
}

/// As `starts_with`, but with no call to `memcmp` for a prefix as long as a date.
#[inline(always)]
fn is_prefix(prefix: &str, text: &str) -> bool {
    let ends = |bytes: &[u8]| Some((*bytes.first_chunk::<8>()?, *bytes.last_chunk::<8>()?));
    match (prefix.as_bytes(), text.as_bytes().get(..prefix.len())) {
        (prefix, Some(start)) if (8..=16).contains(&prefix.len()) => ends(prefix) == ends(start),
        (prefix, start) => Some(prefix) == start,
    }
}

/// As [`clock`] for `HH:MM:SS`, whose eight bytes are handled at once.
#[inline(always)]
fn plain_clock(text: [u8; 8]) -> Option<i64> {
    let digits = u64::from_le_bytes(text) ^ u64::from_le_bytes(*b"00:00:00");
    // A byte's top bit is set by this sum if it is above the greatest that its place allows.
    let excess = digits.wrapping_add(u64::from_le_bytes([9, 9, 0, 5, 9, 0, 5, 9].map(|most| 127 - most)));
    let [hours, _, _, minutes, _, _, seconds, _] =
        digits.wrapping_mul(10).wrapping_add(digits >> 8).to_le_bytes().map(i64::from);
    ((digits | excess) & 0x8080_8080_8080_8080 == 0)
        .then_some((3600 * hours + 60 * minutes + seconds) * SECOND)
}

/// Whether the text is a date, a time or a period in any format that is known.
pub fn is_time(text: &str) -> bool {
    !TimeFormat::fitting(&[text], TimeFormat::all()).is_empty()
}

/// The text before the hour, and the rest.
pub fn split_at_clock(text: &str) -> (&str, &str) {
    let before_hour = |(start, _): (&str, _)| start.trim_end_matches(|c: char| c.is_ascii_digit()).len();
    text.split_at(text.split_once(':').map_or(text.len(), before_hour))
}

fn date(text: &str, codes: &str) -> Option<i64> {
    const NO_PARTS: &str = "mon tue wed thu fri sat sun t st nd rd th at de";
    if codes == DATES[0]
        && matches!(
            text.as_bytes(),
            [_, _, _, _, b'-', _, _, b'-', _, _] | [_, _, _, _, b'-', .., b' ' | b'T']
        )
        && let Ok(date) = text.trim_end_matches([' ', 'T']).parse::<Date>()
    {
        return Some(EPOCH.duration_until(date.into()).as_secs() * SECOND);
    }
    let (lower, mut dashed) = (text.to_lowercase(), String::with_capacity(text.len() + 2));
    let runs = lower.split([' ', '-', '/', '.', ',', '年', '月', '日']).map(str::as_bytes);
    for part in runs.flat_map(|run| run.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())) {
        let part = str::from_utf8(part).ok()?;
        let is_month = |names: &&&str| part.len() >= 3 && names.split(' ').any(|name| name.starts_with(part));
        if part.starts_with(char::is_numeric) {
            dashed.extend(["-", part]);
        } else if !NO_PARTS.split(' ').any(|word| word == part) && !part.ends_with("day") {
            dashed.extend(["-", MONTHS.iter().find(is_month).map_or(part, |names| &names[..3])]);
        }
    }
    // Codes take fewer digits than they should, which would make a date of a version such as 1.2.3.
    let has_short_year = codes.contains('y')
        && codes
            .split('-')
            .zip(dashed.split('-').skip(1))
            .any(|(code, part)| code == "%y" && part.len() != 2);
    let mut parts = strtime::parse(codes, dashed.get(1..)?).ok().filter(|_| !has_short_year)?;
    if codes.contains('q') {
        parts.set_month(Some(3 * parts.month()? - 2)).ok()?;
    }
    // A date with no year may be 29 February.
    let is_plausible = parts.year().is_none_or(|year| (1000..3000).contains(&year));
    instant(parts, 1972).filter(|_| is_plausible)
}

/// The start of the period that these parts give, in UTC.
fn instant(mut parts: BrokenDownTime, usual_year: i16) -> Option<i64> {
    if let Some(timestamp) = parts.timestamp() {
        return Some(timestamp.as_microsecond());
    }
    if parts.iso_week().or(parts.sunday_based_week()).or(parts.monday_based_week()).is_some() {
        parts.set_weekday(parts.weekday().or(Some(Weekday::Monday)));
    } else if parts.day_of_year().is_none() {
        let year = parts.year().unwrap_or(if parts.month().is_some() { usual_year } else { 1970 });
        parts.set_year(Some(year)).ok()?;
        parts.set_month(parts.month().or(Some(1))).ok()?;
        parts.set_day(parts.day().or(Some(1))).ok()?;
    }
    let [hour, minute, second] =
        [parts.hour(), parts.minute(), parts.second()].map(Option::unwrap_or_default);
    let time = parts.to_time().or_else(|_| Time::new(hour, minute, second, 0)).ok()?;
    let moment = parts.to_date().ok()?.to_datetime(time);
    Some(parts.offset().unwrap_or(Offset::UTC).to_timestamp(moment).ok()?.as_microsecond())
}

/// Hours and minutes, with any seconds, AM or PM, and zone.
fn clock(text: &str) -> Option<i64> {
    let number = |digits: &[u8]| {
        digits
            .iter()
            .try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| 10 * sum + i64::from(digit & 15)))
    };
    let (hours, minutes, rest) = match text.as_bytes() {
        [a, b, b':', c @ b'0'..=b'5', d, rest @ ..] => (number(&[*a, *b])?, number(&[*c, *d])?, rest),
        [a, b':', c @ b'0'..=b'5', d, rest @ ..] => (number(&[*a])?, number(&[*c, *d])?, rest),
        [a, b, c, b':', d @ b'0'..=b'5', e, rest @ ..] => (number(&[*a, *b, *c])?, number(&[*d, *e])?, rest),
        _ => return None,
    };
    let (seconds, mut rest) = match rest {
        [b':', a, b, rest @ ..] => (number(&[*a, *b])?, rest),
        _ => (0, rest),
    };
    let mut time = hours * HOUR + (60 * minutes + seconds) * SECOND;
    if let [b'.' | b',', ..] | [b':', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..] = rest {
        let digits = &rest[1..];
        let length = digits.iter().take_while(|digit| digit.is_ascii_digit()).count();
        time += number(&digits[..length.min(6)])? * 10_i64.pow(6 - length.min(6) as u32);
        rest = &digits[length..];
    }
    if let [] | [b'Z'] = rest {
        Some(time)
    } else {
        with_suffix(time, text[text.len() - rest.len()..].trim_start())
    }
}

/// Applies AM or PM, and a zone. Those of the United States have their offsets, as in RFC 2822. Any other
/// abbreviation tells only whether it is summer time, which is all that the order of one place's rows depends on.
fn with_suffix(time: i64, suffix: &str) -> Option<i64> {
    let suffix = suffix.replace(['.', '(', ')'], "");
    let half =
        ["am", "pm"].iter().position(|half| suffix.get(..2).is_some_and(|s| s.eq_ignore_ascii_case(half)));
    let (time, zone) = match half.filter(|_| !suffix.starts_with("America/")) {
        Some(half) => (time % (DAY / 2) + half as i64 * DAY / 2, &suffix[2..]),
        None => (time, &*suffix),
    };
    let zone = zone.split('[').next()?.trim().trim_start_matches("UTC").trim_start_matches("GMT");
    let offset = match zone.split(' ').next()?.as_bytes() {
        [] | b"Uhr" => 0,
        [b'A'..=b'Z', b'a'..=b'z', ..] if zone.contains('/') => 0,
        [b'+' | b'-', ..] => {
            let parts = ["%:z", "%z", "%:::z"]
                .iter()
                .find_map(|codes| BrokenDownTime::parse_prefix(codes, zone).ok())?;
            i64::from(parts.0.offset()?.seconds()) * SECOND
        }
        &[zone @ (b'E' | b'C' | b'M' | b'P'), season @ (b'S' | b'D'), b'T'] => {
            (i64::from(season == b'D') - 5 - "ECMP".find(char::from(zone))? as i64) * HOUR
        }
        [.., b'D', b'T'] | b"BST" | b"CEST" | b"EEST" | b"WEST" | b"MESZ" => HOUR,
        letters
            if letters.len() <= 5 && letters.iter().all(u8::is_ascii_uppercase) && !zone.contains(' ') =>
        {
            0
        }
        _ => return None,
    };
    Some(time - offset)
}

#[cfg(test)]
mod tests;
