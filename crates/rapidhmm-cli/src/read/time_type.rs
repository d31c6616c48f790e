//! The times that Parquet files and workbooks hold as numbers, and how they are written out.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::{Offset, TimeZone};
use rapidhmm_table::TimeKind;

pub const DAY_NANOSECONDS: i64 = 86_400_000_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct TimeType {
    /// The length of a tick.
    pub nanoseconds: i64,
    pub style: TimeStyle,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TimeStyle {
    Year,
    Quarter,
    Month,
    /// A date, with its time only if that is not midnight.
    Day,
    /// A date and a time on the wall clock.
    Local,
    /// A date and a time in a zone, with its offset from UTC.
    Zoned(TimeZone),
    Clock,
    Duration,
}

impl TimeType {
    pub fn kind(&self) -> TimeKind {
        match self.style {
            TimeStyle::Clock => TimeKind::Clock,
            TimeStyle::Duration => TimeKind::Duration,
            _ => TimeKind::Date,
        }
    }

    /// The time in ISO 8601, with every digit that it has. A duration is in hours, minutes and seconds.
    pub fn spell(&self, ticks: i64) -> String {
        let nanoseconds = i128::from(ticks) * i128::from(self.nanoseconds);
        let is_duration = self.style == TimeStyle::Duration;
        let size = if is_duration { nanoseconds.abs() } else { nanoseconds };
        let Ok(instant) = Timestamp::from_nanosecond(size) else { return ticks.to_string() };
        let offset =
            if let TimeStyle::Zoned(zone) = &self.style { zone.to_offset(instant) } else { Offset::UTC };
        let moment = offset.to_datetime(instant);
        let (date, time) = (moment.date(), moment.time());
        match self.style {
            TimeStyle::Year => date.year().to_string(),
            TimeStyle::Quarter => format!("{}Q{}", date.year(), (date.month() + 2) / 3),
            TimeStyle::Month => date.strftime("%Y-%m").to_string(),
            TimeStyle::Day if time == Time::midnight() => date.to_string(),
            TimeStyle::Day | TimeStyle::Local => format!("{date} {time}"),
            TimeStyle::Zoned(_) => instant.display_with_offset(offset).to_string().replacen('T', " ", 1),
            TimeStyle::Clock => time.to_string(),
            TimeStyle::Duration => {
                let sign = if ticks < 0 { "-" } else { "" };
                format!("{sign}{:02}{}", instant.as_second() / 3600, time.strftime(":%M:%S%.f"))
            }
        }
    }
}
