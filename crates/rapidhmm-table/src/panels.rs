//! Tables that hold several sequences, though the user has not said so.
//!
//! Sequences that are joined end to end cost a few false moves, but mixed ones make every move false. So the
//! first get a note, and the second are refused.

use foldhash::{HashMap, HashSet};
use rapidhmm::Result;

use crate::groups::Grouping;
use crate::names::suggests_owner;
use crate::time::{Axis, Direction, Trend};
use crate::wording::Setting;
use crate::{Column, Note, Table, Values, refuse};

/// How many rows are studied. A panel shows itself long before.
const STUDIED_ROWS: usize = 200_000;
/// Fewer rows than this show no pattern.
const FEWEST_ROWS: usize = 20;

/// The columns that could tell sequences apart, beyond those that already do.
pub(crate) struct Suspects<'a> {
    pub groups: &'a [usize],
    pub columns: Vec<usize>,
}

impl<'a> Suspects<'a> {
    /// Those of the `spare` columns that hold text or whole numbers, with the likeliest names first.
    pub fn new(table: &Table, groups: &'a [usize], spare: impl Iterator<Item = usize>) -> Self {
        let could_name = |column: &Column| match column.values {
            Values::Text(_) | Values::Booleans(_) => true,
            Values::Numbers(_) => (0..table.rows().min(1000)).all(|row| column.number(row).fract() == 0.0),
            _ => false,
        };
        let mut columns: Vec<_> = spare.filter(|&column| could_name(&table.columns[column])).collect();
        columns.sort_by_cached_key(|&column| !suggests_owner(table.name(column)));
        Self { groups, columns }
    }

    fn with(&self, column: usize) -> Vec<usize> {
        [self.groups, &[column]].concat()
    }

    /// The group columns under which times that are out of order would all be in order.
    pub fn that_orders(&self, table: &Table, axis: &Axis) -> Option<Vec<usize>> {
        self.columns.iter().take(20).map(|&column| self.with(column)).find(|groups| {
            Grouping::by_columns(table, groups).is_ok_and(|grouping| {
                let trend = Trend::of(table, &grouping, &axis.columns, usize::MAX);
                trend.changes() >= grouping.sequences.count()
                    && (trend.rises == 0
                        || trend.falls == 0
                        || trend.changes() >= 4 * grouping.sequences.count())
                    && !trend.directions.contains(&Direction::Mixed)
            })
        })
    }

    /// Fails if a column tells apart the rows that share a time. The rows must be in the order of time.
    pub fn check_repeated_times(&self, table: &Table, grouping: &Grouping, axis: &Axis) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        let (mut moments, mut studied): (Vec<Vec<usize>>, _) = (Vec::new(), 0);
        for rows in grouping.each() {
            let rows: Vec<_> = rows.take(STUDIED_ROWS - studied).collect();
            moments.extend(rows.chunk_by(|&a, &b| axis.compare(table, a, b).is_eq()).map(Vec::from));
            studied += rows.len();
        }
        match self.columns.iter().find(|&&column| splits(&table.columns[column], &moments)) {
            Some(&column) => self.refuse(table, column, "since each of its values comes once at each time"),
            None => Ok(()),
        }
    }

    /// Looks at the columns of a table without groups for one that is named or numbered like an identifier.
    /// Fails if its rows are mixed, and otherwise gives a note.
    pub fn check_identifiers(&self, table: &Table) -> Result<Vec<Note>> {
        let (rows, mut notes) = (table.rows().min(STUDIED_ROWS), Vec::new());
        for &index in self.columns.iter().filter(|_| rows >= FEWEST_ROWS) {
            let column = &table.columns[index];
            let is_named = suggests_owner(&column.name);
            let is_numbered = matches!(column.values, Values::Numbers(_))
                && (0.0..=1.0).contains(&column.number(0))
                && (0..rows).map(|row| column.key(row)).is_sorted();
            if !is_named && !is_numbered && !matches!(column.values, Values::Text(_)) {
                continue;
            }
            let keys: Vec<_> = (0..rows).filter_map(|row| column.key(row)).collect();
            let (values, runs) = (keys.iter().collect::<HashSet<_>>().len(), keys.chunk_by(i64::eq).count());
            if values < 2 || 2 * values > rows || 10 * keys.len() < 9 * rows {
                continue;
            }
            if is_named && runs >= 2 * values {
                return self.refuse(table, index, "and their rows are mixed");
            }
            if is_named || runs == values {
                let groups = table.front_end.spell(Setting::Groups(vec![&column.name]));
                notes.push(Note::warning(format!(
                    "if {} tells sequences apart, add {groups}",
                    table.title(&[index])
                )));
            }
        }
        Ok(notes)
    }

    fn refuse<T>(&self, table: &Table, column: usize, evidence: &str) -> Result<T> {
        let as_they_are = if self.groups.is_empty() { Setting::OneSequence } else { Setting::RowOrder };
        refuse!(
            "{} seems to tell sequences apart, {evidence}; add {}, or {} if each row does follow the one above",
            table.title(&[column]),
            table.front_end.spell(Setting::Groups(table.names(&self.with(column)))),
            table.front_end.spell(as_they_are)
        )
    }
}

/// Whether a column's values recur from one time to the next, yet avoid each other within a time far more than
/// chance explains. `moments` holds the rows of each time.
fn splits(column: &Column, moments: &[Vec<usize>]) -> bool {
    // Chance leaves no repeat, where this many are expected, once in 20,000 tables.
    const FEWEST_EXPECTED_REPEATS: f64 = 10.0;
    let pairs = |count: usize| (count * count.saturating_sub(1) / 2) as f64;
    // For each value: its rows in all, the last time at which it came, and its rows at that time.
    let mut seen = HashMap::<i64, (usize, usize, usize)>::default();
    let (mut repeats, mut pairs_within_times, mut rows) = (0, 0.0, 0);
    for (moment, members) in moments.iter().enumerate() {
        let before = rows;
        for key in members.iter().filter_map(|&row| column.key(row)) {
            let (total, latest, now) = seen.entry(key).or_default();
            let earlier = if *latest == moment { *now } else { 0 };
            (*total, *latest, *now) = (*total + 1, moment, earlier + 1);
            (repeats, rows) = (repeats + earlier, rows + 1);
        }
        pairs_within_times += pairs(rows - before);
    }
    let chance_of_a_match = seen.values().map(|&(total, ..)| pairs(total)).sum::<f64>() / pairs(rows);
    let expected = pairs_within_times * chance_of_a_match;
    // A few rows that were entered twice do not hide a panel.
    expected >= FEWEST_EXPECTED_REPEATS && (repeats as f64) < expected / 20.0
}
