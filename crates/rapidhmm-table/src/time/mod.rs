//! Which columns tell the time.
//!
//! Each spare column is sorted into one of four classes, or is left to be a measurement:
//!
//! - a *time*: dates, or numbers that move one way and are named like a time;
//! - a *part* of the calendar, such as the month, which refines a coarser time;
//! - a *counter*: numbers that move one way under any other name;
//! - text that looks like dates, but that no reader has parsed.
//!
//! The axis is the best of the times, or else a counter, or else a cycle such as the hour of the day.

mod calendar;
pub(crate) mod elapsed;
pub(crate) mod iso;
mod trend;

use std::borrow::Cow;
use std::cmp::Ordering;

use rapidhmm::Result;

use self::calendar::{Evidence, Unit};
pub(crate) use self::trend::{Direction, Trend};
use crate::groups::Grouping;
use crate::names::{means_instant, suggests_owner, suggests_time};
use crate::wording::{Setting, quoted};
use crate::{Column, Table, TimeKind, Times, Values, refuse};

/// How many steps show that a column is a measurement, which spares it a whole pass.
const SAMPLED_STEPS: usize = 1000;
/// Measurements fall in order this many times running once in 40 million tables.
const STEPS_BEYOND_CHANCE: usize = 10;

/// The columns that together give each row's time.
#[derive(Clone)]
pub(crate) struct Axis {
    /// From the coarsest part to the finest.
    pub columns: Vec<usize>,
    pub trend: Trend,
    /// Whether the times start again, as those of a clock do.
    pub is_cyclic: bool,
    /// Whether the type or the name says that these are times. If not, they merely count.
    pub is_certain: bool,
}

impl Axis {
    /// The axis that the user has named.
    pub fn named(table: &Table, grouping: &Grouping, columns: Vec<usize>) -> Result<Self> {
        for &index in &columns {
            let column = &table.columns[index];
            match &column.values {
                Values::Other(what) => refuse!("{} holds {what}, which are no times", table.title(&[index])),
                Values::Text(_)
                    if calendar::unit_of(column, 0..table.rows().min(SAMPLED_STEPS)).is_none() =>
                {
                    return Err(unparsed(table, index));
                }
                _ => {}
            }
        }
        let axis = Self::new(table, grouping, columns);
        Ok(Self { is_cyclic: kind_of(&table.columns[axis.columns[0]]) == Some(TimeKind::Clock), ..axis })
    }

    fn new(table: &Table, grouping: &Grouping, columns: Vec<usize>) -> Self {
        Self {
            trend: Trend::of(table, grouping, &columns, usize::MAX),
            columns,
            is_cyclic: false,
            is_certain: true,
        }
    }

    pub fn compare(&self, table: &Table, a: usize, b: usize) -> Ordering {
        trend::compare(table, &self.columns, a, b)
    }

    pub fn steps(
        &self,
        table: &Table,
        rows: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = (usize, Ordering)> {
        trend::steps(table, &self.columns, rows)
    }

    /// Adds each of these finer parts that tells some equal times apart.
    fn refined(mut self, table: &Table, grouping: &Grouping, parts: impl Iterator<Item = usize>) -> Self {
        for part in parts {
            if self.trend.ties == 0 {
                break;
            }
            let columns = [&self.columns[..], &[part]].concat();
            let trend = Trend::of(table, grouping, &columns, usize::MAX);
            // A part that goes back and forth among equal times is a duration or a count.
            let added = Trend {
                rises: trend.rises.saturating_sub(self.trend.rises),
                falls: trend.falls.saturating_sub(self.trend.falls),
                ..Trend::default()
            };
            if trend.ties < self.trend.ties
                && (trend.is_ordered() || !self.trend.is_ordered() || added.leans(0.8))
            {
                (self.columns, self.trend) = (columns, trend);
            }
        }
        self
    }
}

/// The spare columns that have to do with time.
#[derive(Default)]
pub(crate) struct Candidates {
    /// The likeliest axis comes first.
    times: Vec<Axis>,
    counters: Vec<Axis>,
    /// From the coarsest to the finest.
    parts: Vec<(Unit, usize)>,
    /// Numbers that count the rows, with a few slips or fresh starts.
    rough_counters: Vec<usize>,
    unparsed: Vec<usize>,
}

pub(crate) fn kind_of(column: &Column) -> Option<TimeKind> {
    if let Values::Times(Times { kind, .. }) = column.values { Some(kind) } else { None }
}

impl Candidates {
    /// Sorts the `spare` columns into their classes.
    pub fn find(table: &Table, grouping: &Grouping, spare: &[usize]) -> Self {
        let (mut found, mut doubtful_parts, mut years) = (Self::default(), Vec::new(), Vec::new());
        for &index in spare {
            let column = &table.columns[index];
            let sample = || grouping.rows_at(0..table.rows().min(SAMPLED_STEPS));
            let trend = || Trend::of(table, grouping, &[index], SAMPLED_STEPS);
            match (kind_of(column), calendar::unit_of(column, sample())) {
                (Some(TimeKind::Date), _) => found.times.push(Axis::new(table, grouping, vec![index])),
                (Some(TimeKind::Clock), _) => found.parts.push((Unit::Hour, index)),
                (_, Some((Unit::Year, Evidence::Values))) => years.push(index),
                (_, Some((unit, Evidence::Values))) => found.parts.push((unit, index)),
                (_, Some((unit, _))) if trend().leans(2.0 / 3.0) => found.parts.push((unit, index)),
                (_, Some((unit, _))) => doubtful_parts.push((unit, index)),
                _ if column.is_symbolic() => {
                    found.unparsed.extend(is_unparsed_time(column, table.rows()).then_some(index))
                }
                _ => found.add_numbers(table, grouping, index, trend()),
            }
        }
        found.times.extend(years.iter().map(|&year| Axis::new(table, grouping, vec![year])));

        // A unit's name and range are enough beside a coarser time that repeats, and so needs a finer part.
        let is_coarse = |axis: &Axis| axis.trend.ties > axis.trend.changes() || !axis.trend.is_ordered();
        let has_dates = found.times.iter().any(|axis| kind_of(&table.columns[axis.columns[0]]).is_some());
        let needs_parts = found.times.iter().any(is_coarse) && found.times.iter().all(is_coarse);
        let is_finer = |&(unit, _): &(Unit, usize)| needs_parts && (!has_dates || unit >= Unit::Hour);
        found.parts.extend(doubtful_parts.into_iter().filter(is_finer));
        let changes = |column| Trend::of(table, grouping, &[column], SAMPLED_STEPS).changes();
        found.parts.sort_by_cached_key(|&(unit, column)| (unit, changes(column)));

        for axis in std::mem::take(&mut found.times) {
            let axis = found.refine(table, grouping, axis);
            found.times.push(axis);
        }
        if let Some(first) = found.parts_from(Unit::Year).next().filter(|_| years.is_empty()) {
            let axis = Axis::new(table, grouping, vec![first]);
            let axis = axis.refined(table, grouping, found.parts_from(Unit::Year).skip(1));
            if axis.trend.leans(0.8) {
                // Days that only fall may be counting down to something, whatever their name.
                let is_countdown = axis.columns.len() == 1
                    && axis.trend.rises == 0
                    && matches!(table.columns[first].values, Values::Numbers(_));
                match is_countdown {
                    true => found.counters.push(Axis { is_certain: false, ..axis }),
                    false => found.times.push(Axis { is_cyclic: true, ..axis }),
                }
            }
        }
        let is_dated = |axis: &Axis| kind_of(&table.columns[axis.columns[0]]) == Some(TimeKind::Date);
        found.times.sort_by_key(|axis| {
            let is_index = table.columns[axis.columns[0]].is_index;
            (
                axis.trend.changes() == 0,
                axis.is_cyclic,
                !axis.trend.is_ordered(),
                !is_dated(axis),
                !is_index,
                axis.trend.ties,
            )
        });
        found.counters.sort_by_key(|axis| (suggests_owner(table.name(axis.columns[0])), axis.trend.ties));
        found
    }

    /// Adds to a time that repeats the finer parts that tell its rows apart.
    pub fn refine(&self, table: &Table, grouping: &Grouping, axis: Axis) -> Axis {
        let first = &table.columns[axis.columns[0]];
        let is_year = calendar::unit_of(first, 0..table.rows().min(SAMPLED_STEPS))
            .is_some_and(|unit| unit.0 == Unit::Year);
        axis.refined(table, grouping, self.parts_from(if is_year { Unit::Year } else { Unit::Hour }))
    }

    /// The parts that can order rows, from this unit down. Weeks straddle months, so they count only on their own.
    fn parts_from(&self, coarsest: Unit) -> impl Iterator<Item = usize> + use<> {
        let has = |unit| self.parts.iter().any(|part| part.0 == unit);
        let counts_weeks = has(Unit::Week) && !has(Unit::Month) && !has(Unit::Day);
        let orders =
            |unit| unit >= coarsest && (counts_weeks || ![Unit::Week, Unit::Weekday].contains(&unit));
        Vec::from_iter(self.parts.iter().filter(|part| orders(part.0)).map(|part| part.1)).into_iter()
    }

    fn add_numbers(&mut self, table: &Table, grouping: &Grouping, index: usize, sample: Trend) {
        let column = &table.columns[index];
        let is_named = suggests_time(&column.name) || kind_of(column) == Some(TimeKind::Duration);
        let may_trend = sample.is_ordered() || sample.leans(2.0 / 3.0) || means_instant(&column.name);
        // An index that is not named like a time keeps whatever order sorting and filtering have left.
        if !may_trend || column.len().is_none() || (column.is_index && !is_named) {
            return;
        }
        let axis = Axis::new(table, grouping, vec![index]);
        let (trend, is_steady) = (&axis.trend, axis.trend.is_one_way() || axis.trend.is_ordered_at_length());
        if is_named {
            let moves_so = is_steady || trend.leans(2.0 / 3.0) || means_instant(&column.name);
            self.times.extend((moves_so && trend.changes() >= 2).then_some(axis));
            return;
        }
        // A level that steps up a few times within each sequence, such as a stage of disease, is a measurement.
        let is_long =
            if trend.ties == 0 { trend.changes() } else { trend.most_in_a_sequence } >= STEPS_BEYOND_CHANCE;
        let counts_rows = || trend.changes() >= 3 && has_regular_steps(column, grouping);
        if is_steady && (is_long || (trend.ties == 0 && counts_rows())) {
            self.counters.push(Axis { is_certain: false, ..axis });
        } else if trend.leans(0.95) && 20 * trend.ties < trend.changes() && counts_rows() {
            self.rough_counters.push(index);
        }
    }

    /// All the columns that tell the time or count the rows.
    pub fn columns(&self) -> Vec<usize> {
        let axes = self.times.iter().chain(&self.counters).flat_map(|axis| &axis.columns);
        axes.chain(self.parts.iter().map(|part| &part.1))
            .chain(&self.rough_counters)
            .chain(&self.unparsed)
            .copied()
            .collect()
    }

    /// Gives up the counters in a table that has nothing else to model; or else the times that are numbers, if they
    /// `are_alone`. Beside a column that is empty or constant, the year is still the time.
    pub fn release_numbers(&mut self, table: &Table, are_alone: bool) {
        let is_numbers = |column: usize| matches!(table.columns[column].values, Values::Numbers(_));
        if are_alone && self.counters.is_empty() && self.rough_counters.is_empty() {
            self.times.retain(|axis| !axis.columns.iter().any(|&column| is_numbers(column)));
            self.parts.retain(|part| kind_of(&table.columns[part.1]).is_some());
        }
        self.counters.clear();
        self.rough_counters.clear();
    }

    /// The likeliest axis.
    pub fn best(&self) -> Option<&Axis> {
        let moving = |is_cyclic| {
            self.times.iter().find(|axis| axis.is_cyclic == is_cyclic && axis.trend.changes() > 0)
        };
        moving(false).or(moving(true)).or(self.counters.first()).or(self.times.first())
    }

    /// Fails if the columns leave it open which way time runs.
    pub fn check_direction(&self, table: &Table) -> Result<()> {
        let best = self.best().filter(|axis| axis.trend.changes() > 0);
        if let Some(&column) =
            self.unparsed.first().filter(|_| best.is_none_or(|axis| !axis.is_certain || axis.is_cyclic))
        {
            return Err(unparsed(table, column));
        }
        let Some(best) = best else { return Ok(()) };
        let spell = |setting| table.front_end.spell(setting);
        // A number that counts down beside a true time, such as a machine's remaining life, casts no doubt on it.
        let counters = self.counters.iter().filter(|other| !best.is_certain || other.trend.rises > 0);
        if let Some(other) = self.times.iter().chain(counters).find(|other| other.trend.opposes(&best.trend))
        {
            refuse!(
                "{} and {} could each be the time, but run opposite ways; name the time, as in {}, or add {} to take \
                 the rows as they come",
                table.title(&best.columns),
                table.title(&other.columns),
                spell(Setting::Time(Some(table.name(best.columns[0])))),
                spell(Setting::RowOrder)
            );
        }
        if !best.is_certain && best.trend.falls > 0 {
            let name = table.name(best.columns[0]);
            refuse!(
                "{} runs backwards, and could be the time or a countdown; add {} or {} to read from the last row up, \
                 or {} to take the rows as they come; or if it is a measurement, {}",
                table.title(&best.columns),
                spell(Setting::Time(Some(name))),
                spell(Setting::Reversed),
                spell(Setting::RowOrder),
                spell(Setting::Model(name))
            );
        }
        Ok(())
    }
}

/// Whether nearly all of the first steps of a column are whole numbers, or nearly all are equal.
fn has_regular_steps(column: &Column, grouping: &Grouping) -> bool {
    let values =
        grouping.rows_at(0..grouping.sequences.last().end.min(SAMPLED_STEPS)).map(|row| column.number(row));
    let values: Vec<_> = values.filter(|value| !value.is_nan()).collect();
    let steps: Vec<_> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let nearly_all =
        |test: &dyn Fn(f64) -> bool| 10 * steps.iter().filter(|&&step| !test(step)).count() < steps.len();
    nearly_all(&|step| (step / steps[0] - 1.0).abs() < 0.02)
        || (steps.len() >= 2 * STEPS_BEYOND_CHANCE && nearly_all(&|step| step.fract() == 0.0))
}

/// Whether nearly all of some texts from all over a column look like dates, and they are not all the same. Under
/// a name such as "time", any texts of several numbers will do if none of them comes twice.
fn is_unparsed_time(column: &Column, rows: usize) -> bool {
    let texts = (0..rows).step_by(rows.div_ceil(50)).map(|row| column.spelled(row));
    let texts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
    let is_named =
        suggests_time(&column.name) && (1..texts.len()).all(|end| !texts[..end].contains(&texts[end]));
    let numbers =
        |text: &str| text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count();
    let dates = texts
        .iter()
        .filter(|text| calendar::looks_like_a_date(text) || (is_named && numbers(text) > 1))
        .count();
    texts.iter().any(|text| *text != texts[0]) && 10 * dates >= 9 * texts.len()
}

/// The refusal of text that stands where times should.
fn unparsed(table: &Table, index: usize) -> rapidhmm::Error {
    let column = &table.columns[index];
    let is_unread =
        |&row: &usize| column.key(row).is_some() && iso::parse_iso(&column.spelled(row)).is_none();
    let row = (0..table.rows()).find(is_unread).unwrap_or(0);
    let way_out = table.front_end.choose(
        "convert the column to dates, as pandas.to_datetime does",
        "give its form with --time-format, as in --time-format \"%d.%m.%Y\"",
    );
    let problem = format!(
        "{} cannot be read as a time, so the order of the rows cannot be checked; {way_out}, or add {} to take the \
         rows as they come",
        quoted(&column.spelled(row)),
        table.front_end.spell(Setting::RowOrder)
    );
    table.bad_cell(row, index, problem)
}

/// Joins the parts of one time, as in 1990-01.
pub(crate) fn label<'t>(table: &Table, columns: &[usize], text: impl Fn(usize) -> Cow<'t, str>) -> String {
    let mut label = columns.first().map_or_else(String::new, |&column| text(column).into_owned());
    for pair in columns.windows(2) {
        let (separator, part) =
            (calendar::separator(table.name(pair[0]), table.name(pair[1])), text(pair[1]));
        label.push(separator);
        label.extend((separator != ' ' && part.len() == 1).then_some('0'));
        label += &part;
    }
    label
}
