//! Which way time runs. Exports often list the newest row first, and a model of them would run it backwards.

use std::cmp::Ordering;
use std::collections::HashMap;

use anyhow::{Result, bail};

use super::notation::{digit_runs, is_date, is_month_or_weekday, month, words};
use super::table::folded;
use super::{Batches, Cell, Kind, Table};

/// The places of the year, the month and the day in each way of writing a date.
const ORDERS: [[usize; 3]; 3] = [[0, 1, 2], [2, 1, 0], [2, 0, 1]];
/// Falling numbers under another name may be a countdown or a depth.
const TIME_NAMES: [&str; 8] = ["t", "time", "timestamp", "date", "datetime", "epoch", "unix", "unixtime"];
/// Past this many rows, only one in a hundred is compared.
const CLOSELY_CHECKED_ROWS: usize = 100_000;

/// Whether the times of the first rows fall throughout. It fails if they fall, and that does not settle it.
pub fn is_newest_first(table: &Table, sample: &[Vec<String>]) -> Result<bool> {
    let mut trend = Trend::new(table);
    for row in sample.iter().filter(|row| row.len() >= table.names.len()) {
        trend.add(&row.iter().map(|text| Cell::Text(text)).collect::<Vec<_>>());
    }
    match trend.steps() {
        (0, 2..) if trend.is_surely_time() => Ok(true),
        // A few measurements may fall by chance.
        (_, ..10) if !trend.is_surely_time() => Ok(false),
        (rises, falls) if falls > 2 + 2 * rises => trend.refuse(),
        _ => Ok(false),
    }
}

/// Fails unless the times of the whole file fall, as its first did.
pub fn confirm(table: &Table, batches: Batches) -> Result<()> {
    let (mut trend, mut rows) = (Trend::new(table), 0);
    for batch in batches {
        batch?.rows(&mut |_, cells| {
            if rows < CLOSELY_CHECKED_ROWS || rows % 100 == 0 {
                trend.add(cells);
            }
            rows += 1;
            Ok(())
        })?;
    }
    if trend.steps().0 == 0 { Ok(()) } else { trend.refuse() }
}

fn is_named_time(table: &Table, column: usize) -> bool {
    TIME_NAMES.contains(&&*folded(&table.names[column]))
}

/// Counts the steps of time within each sequence.
struct Trend<'a> {
    table: &'a Table,
    /// The dates and the parts of the calendar, or else the index.
    columns: Vec<usize>,
    is_index: bool,
    latest: HashMap<String, Moment>,
    /// The rises and the falls, under each of the [`ORDERS`].
    counts: [(usize, usize); 3],
}

#[derive(Default)]
struct Moment {
    date: Vec<f64>,
    clock: Vec<f64>,
}

impl<'a> Trend<'a> {
    fn new(table: &'a Table) -> Self {
        let all = || (0..table.kinds.len()).filter(|&column| Some(column) != table.group);
        let dates = all().filter(|&column| table.kinds[column] == Kind::Dates);
        let mut columns: Vec<_> = dates.chain(all().filter(|&column| table.is_calendar[column])).collect();
        let is_index = columns.is_empty();
        let indices = all().filter(|&column| is_index && table.kinds[column] == Kind::Index);
        columns.extend(indices.min_by_key(|&column| !is_named_time(table, column)));
        Self { table, columns, is_index, latest: HashMap::new(), counts: [(0, 0); 3] }
    }

    fn add(&mut self, cells: &[Cell]) {
        let Some(now) = self.moment(cells) else { return };
        let group = self.table.group.map(|column| cells[column].text().into_owned()).unwrap_or_default();
        if let Some(before) = self.latest.get(&group).filter(|before| before.date.len() == now.date.len()) {
            for (order, (rises, falls)) in ORDERS.iter().zip(&mut self.counts) {
                let step = now.parts(order).partial_cmp(before.parts(order));
                *rises += usize::from(step == Some(Ordering::Greater));
                *falls += usize::from(step == Some(Ordering::Less));
            }
        }
        self.latest.insert(group, now);
    }

    fn moment(&self, cells: &[Cell]) -> Option<Moment> {
        let mut moment = Moment::default();
        for &column in &self.columns {
            match (self.table.spelling.number(cells[column]), cells[column].text()) {
                (Ok(number), _) if !number.is_nan() => moment.date.push(number),
                (_, text) if is_date(&text) || is_month_or_weekday(&text) => {
                    moment.read(&text.to_lowercase())
                }
                _ => return None,
            }
        }
        Some(moment)
    }

    /// The rises and the falls, in the order of a date's parts that makes time the steadiest.
    fn steps(&self) -> (usize, usize) {
        self.counts.into_iter().min_by_key(|&(rises, falls)| (rises.min(falls), falls)).unwrap_or_default()
    }

    fn is_surely_time(&self) -> bool {
        !self.is_index || self.columns.iter().any(|&column| is_named_time(self.table, column))
    }

    fn refuse<T>(&self) -> Result<T> {
        let name = self.table.list(self.columns.iter().copied());
        let flags = "--newest-first to read from the last row up, or --file-order";
        if !self.is_surely_time() {
            bail!("column {name} runs backwards, and could be the time or a countdown; add {flags}");
        }
        bail!(
            "the times in column {name} run backwards, but not throughout; sort the rows, name their sequences with \
             --group, or add {flags}"
        )
    }
}

impl Moment {
    /// Takes the parts of a date or a time of day, in lower case.
    fn read(&mut self, text: &str) {
        let numbers =
            |text: &str| -> Vec<f64> { digit_runs(text).filter_map(|digits| digits.parse().ok()).collect() };
        let hour =
            text.find(':').map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let (date, clock) = text.split_at(hour.unwrap_or(text.len()));
        for run in date.split(|c: char| !c.is_alphanumeric()) {
            self.date
                .extend(words(run).find_map(month).map(|month| month as f64).into_iter().chain(numbers(run)));
        }
        // The digits of a fraction of a second do not compare as a whole number.
        let mut parts =
            clock.split(|c: char| !c.is_ascii_digit() && c != '.').filter_map(|part| part.parse().ok());
        self.clock.extend(parts.next().map(|hour: f64| match (clock.contains("am"), clock.contains("pm")) {
            (true, _) => hour % 12.0,
            (_, true) => hour % 12.0 + 12.0,
            _ => hour,
        }));
        self.clock.extend(parts);
    }

    /// From the coarsest part to the finest.
    fn parts(&self, order: &[usize; 3]) -> impl Iterator<Item = &f64> {
        order
            .iter()
            .filter_map(|&place| self.date.get(place))
            .chain(self.date.iter().skip(3))
            .chain(&self.clock)
    }
}
