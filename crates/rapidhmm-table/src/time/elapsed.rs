//! The time from each row to the next, which transitions in continuous time read.

use rapidhmm::{Model, Result, Role};

use super::kind_of;
use crate::formula::Before;
use crate::names::suggests_time;
use crate::store::Store;
use crate::wording::{Setting, number};
use crate::{Column, Field, Note, Past, Purpose, Reading, TimeKind, Values, refuse};

/// Dates and durations count in days.
const NANOSECONDS_A_DAY: f64 = 86_400e9;
/// The most gaps that show whether the times are even, and what the usual gap is.
const SAMPLED_GAPS: usize = 4096;
/// A gap within this share of the usual one is regular, as every month and year is. Times are uneven if more than one
/// gap in so many is not.
const JITTER: f64 = 0.25;
const GAPS_AN_IRREGULAR_ONE: usize = 20;

/// One row's time. Whole numbers and dates are subtracted before they are rounded.
#[derive(Clone, Copy, Debug)]
enum Instant {
    Number(f64),
    Whole(i64),
    Nanoseconds(i128),
}

impl Instant {
    #[inline]
    fn of(column: &Column, row: usize) -> Option<Self> {
        let key = column.key(row)?;
        Some(match &column.values {
            Values::Times(times) => Self::Nanoseconds(i128::from(key) * i128::from(times.nanoseconds)),
            Values::Numbers(numbers) => {
                numbers.long_integer(row).map_or(Self::Number(numbers.get(row)), Self::Whole)
            }
            _ => return None,
        })
    }

    /// The time since an `earlier` instant; none if one is a date and the other a number.
    #[inline]
    fn since(self, earlier: Self) -> Option<f64> {
        let float = |whole: i128| i64::try_from(whole).map_or_else(|_| whole as f64, |whole| whole as f64);
        Some(match (self, earlier) {
            (Self::Number(now), Self::Number(then)) => now - then,
            (Self::Number(now), Self::Whole(then)) => now - then as f64,
            (Self::Whole(now), Self::Number(then)) => now as f64 - then,
            (Self::Whole(now), Self::Whole(then)) => float(i128::from(now) - i128::from(then)),
            (Self::Nanoseconds(now), Self::Nanoseconds(then)) => float(now - then) / NANOSECONDS_A_DAY,
            _ => return None,
        })
    }
}

/// The time of a sequence's last row, and the name of its column.
#[derive(Clone, Debug)]
pub(crate) struct LastTime {
    instant: Instant,
    column: String,
}

impl Past {
    /// The same past, in which the last row is at time zero. The times of the rows to come are then counted from it.
    pub fn at_time_zero(mut self) -> Self {
        self.time.iter_mut().for_each(|time| time.instant = Instant::Number(0.0));
        self
    }
}

impl Reading<'_> {
    /// The field of the time since the row before. A table of a few rows may not show which column is the time, and then
    /// it is the one that the `past` had, or the only one that is named like a time.
    pub(crate) fn elapsed_field(&self, past: Option<&Past>) -> Result<Field> {
        let (table, spare) = (self.table(), self.unused_columns());
        let name_it = |name| table.front_end.spell(Setting::Time(name));
        let is_time = |&&column: &&usize| {
            suggests_time(table.name(column)) || kind_of(&table.columns[column]).is_some()
        };
        let by_name = Vec::from_iter(spare.iter().chain(self.time_columns()).filter(is_time));
        let earlier = past.and_then(|past| past.time.as_ref()).and_then(|time| table.find(&time.column).ok());
        let column = match (&self.axis, earlier, &by_name[..]) {
            (Some(axis), ..) if axis.is_certain && axis.is_cyclic => refuse!(
                "rates need a time that never starts again, but {} goes round a cycle; name a column of dates or of \
                 numbers with {}",
                table.title(&axis.columns),
                name_it(None)
            ),
            (Some(axis), ..) if axis.is_certain && self.clock().is_none() && axis.columns.len() > 1 => {
                refuse!(
                    "rates need the time in one column, but it is spread over {}; combine them into dates or numbers",
                    table.title(&axis.columns)
                )
            }
            (Some(axis), ..) if axis.is_certain => axis.columns[0],
            (_, Some(column), _) | (_, _, &[&column]) => column,
            (axis, ..) => refuse!(
                "rates need the time of each row, and no column is known to be the time; name it with {}",
                name_it(axis.as_ref().map(|axis| table.name(axis.columns[0])))
            ),
        };
        if !matches!(table.columns[column].values, Values::Numbers(_) | Values::Times(_)) {
            refuse!(
                "rates need times that are numbers or dates, which {} does not hold",
                table.title(&[column])
            );
        }
        Ok(Field { column, role: Some(Role::Elapsed), ..Field::default() })
    }

    /// The column of times of day, if the time is a date and such a column.
    fn clock(&self) -> Option<&Column<'_>> {
        let &[date, clock] = self.time_columns() else { return None };
        let [date, clock] = [date, clock].map(|column| &self.table().columns[column]);
        (kind_of(date) == Some(TimeKind::Date) && kind_of(clock) == Some(TimeKind::Clock)).then_some(clock)
    }

    /// What gives the time at a position, given its first column.
    fn instants(&self, column: usize) -> impl Fn(usize) -> Option<Instant> {
        let (column, clock) = (&self.table().columns[column], self.clock());
        move |position| {
            let row = self.input_row(position);
            match (Instant::of(column, row)?, clock.map(|clock| Instant::of(clock, row))) {
                (Instant::Nanoseconds(day), Some(Some(Instant::Nanoseconds(time)))) => {
                    Some(Instant::Nanoseconds(day + time))
                }
                (instant, clock) => clock.is_none().then_some(instant),
            }
        }
    }

    /// The time since the row before at each position. It is zero where a sequence begins.
    pub(crate) fn elapsed(&self, column: usize, before: Before) -> Result<Store<f64>> {
        let (table, instant) = (self.table(), self.instants(column));
        let mut gaps = table.allocate(table.rows())?;
        for (sequence, positions) in self.sequences().iter().enumerate() {
            let mut last = match before {
                Before::Pasts(pasts) => pasts[sequence].time.as_ref().map(|time| time.instant),
                _ => None,
            };
            for position in positions {
                let now = instant(position);
                let gap = now.and_then(|now| now.since(last.unwrap_or(now)));
                if let Some(gap @ 0.0..=1e150) = gap {
                    (gaps[position], last) = (gap, now);
                    continue;
                }
                let row = self.input_row(position);
                let time = table.columns[column].spelled(row);
                let problem = match (now, gap) {
                    (None, _) => {
                        "the time is missing, but rates need the time of each row; fill it in".into()
                    }
                    (_, None) => format!(
                        "the time {time} cannot follow the one before, as only one of them is a number"
                    ),
                    (_, Some(..0.0)) => format!(
                        "the time {time} is earlier than that of the row before, and rates need times that never fall"
                    ),
                    _ => format!("the time {time} is not finite, or is more than 1e150 after the one before"),
                };
                return Err(table.bad_cell(row, column, problem));
            }
        }
        Ok(gaps)
    }

    /// Records the time of each sequence's last row in its past.
    pub(crate) fn remember_times(&self, column: usize, pasts: &mut [Past]) {
        let (instant, name) = (self.instants(column), self.table().name(column));
        for (past, positions) in pasts.iter_mut().zip(self.sequences().iter()) {
            past.time = instant(positions.end - 1).map(|instant| LastTime { instant, column: name.into() });
        }
    }

    /// Some gaps from all over the table, ascending. Rows that have the same time make none.
    fn sampled_gaps(&self, column: usize) -> Vec<f64> {
        let (instant, sequences, rows) = (self.instants(column), self.sequences(), self.table().rows());
        // Runs of neighbouring rows, so that no cycle in the data is missed.
        let runs = (0..rows)
            .step_by((rows / (SAMPLED_GAPS / 64)).max(64))
            .flat_map(|first| first..rows.min(first + 64));
        let onward = runs.filter(|&position| sequences.rows(sequences.containing(position)).start < position);
        let gaps = onward.filter_map(|position| instant(position)?.since(instant(position - 1)?));
        let mut gaps = Vec::from_iter(gaps.filter(|gap| *gap > 0.0 && gap.is_finite()));
        gaps.sort_unstable_by(f64::total_cmp);
        gaps
    }

    /// The median time between two rows of a sequence that differ in their times; one if no two do.
    pub(crate) fn usual_gap(&self) -> Result<f64> {
        let gaps = self.sampled_gaps(self.elapsed_field(None)?.column);
        Ok(gaps.get(gaps.len() / 2).copied().unwrap_or(1.0))
    }

    /// Notes that a fit takes every row as one step, if the times are uneven and the model has no use for them.
    pub(crate) fn note_uneven_times(&self, model: &Model) {
        let is_wanted = self.request.purpose == Purpose::Fit && !self.request.as_given && model.states() > 1;
        let axis = self.axis.as_ref().filter(|axis| is_wanted && axis.is_certain && !axis.is_cyclic);
        let Some(axis) = axis.filter(|axis| axis.columns.len() == 1 || self.clock().is_some()) else {
            return;
        };
        let (table, gaps) = (self.table(), self.sampled_gaps(axis.columns[0]));
        let Some(usual) = gaps.get(gaps.len() / 2).filter(|_| !model.transitions.is_continuous()) else {
            return;
        };
        let irregular = gaps.iter().filter(|&gap| (gap - usual).abs() > JITTER * usual).count();
        if GAPS_AN_IRREGULAR_ONE * irregular <= gaps.len() {
            return;
        }
        let [least, most] =
            [gaps[0], gaps[gaps.len() - 1]].map(|gap| number(format!("{gap:.2e}").parse().unwrap_or(gap)));
        let note = Note::fact(format!(
            "the times in {} are uneven, with gaps such as {least} and {most}{}, but each row counts as one step; {} \
             fits the chain in continuous time",
            table.title(&axis.columns),
            if kind_of(&table.columns[axis.columns[0]]).is_some() { " days" } else { "" },
            table.front_end.choose("transitions=Rates()", "--transitions rates")
        ));
        if !self.notes().contains(&note) {
            self.note(note);
        }
    }
}
