//! Which way a column, or several that spell one time together, move from row to row.

use std::cmp::Ordering;

use super::calendar::month_number;
use crate::groups::Grouping;
use crate::{Column, Table, Times, Values};

/// The way that one sequence's times go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Level,
    Rising,
    Falling,
    Mixed,
}

/// The steps between neighbouring rows of each sequence. Rows that lack the value are passed over.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trend {
    pub rises: usize,
    pub falls: usize,
    pub ties: usize,
    /// The most rises or falls in one sequence.
    pub most_in_a_sequence: usize,
    /// One for each sequence that was looked at.
    pub directions: Vec<Direction>,
}

/// A value that rises with the time. The only text that is a part of a time is the name of a month.
#[inline]
fn rank(column: &Column, row: usize) -> Option<i64> {
    match &column.values {
        Values::Text(text) => month_number(&text.dictionary[column.key(row)? as usize]),
        _ => column.key(row),
    }
}

/// Compares two rows by these columns, of which the first counts most.
pub(crate) fn compare(table: &Table, columns: &[usize], a: usize, b: usize) -> Ordering {
    let ranks = |row| columns.iter().map(move |&column| rank(&table.columns[column], row));
    ranks(a).cmp(ranks(b))
}

/// Each row but the first, with how its time compares to the one before.
pub(crate) fn steps(
    table: &Table,
    columns: &[usize],
    rows: impl Iterator<Item = usize>,
) -> impl Iterator<Item = (usize, Ordering)> {
    let is_whole = |&row: &usize| columns.iter().all(|&column| rank(&table.columns[column], row).is_some());
    let mut previous = None;
    rows.filter(is_whole)
        .filter_map(move |row| Some((row, compare(table, columns, row, previous.replace(row)?))))
}

/// The numbers of rises, of falls and of ties among some values.
#[inline]
fn count_steps<T: PartialOrd + Copy>(mut values: impl Iterator<Item = T>) -> [usize; 3] {
    let Some(first) = values.next() else { return [0; 3] };
    let count = |(before, [rises, falls, ties]): (T, [usize; 3]), now: T| {
        let (rise, fall) = (usize::from(now > before), usize::from(now < before));
        (now, [rises + rise, falls + fall, ties + 1 - rise - fall])
    };
    values.fold((first, [0; 3]), count).1
}

impl Trend {
    /// The trend of these columns together, in about the first `most_steps` steps.
    pub fn of(table: &Table, grouping: &Grouping, columns: &[usize], most_steps: usize) -> Self {
        let (mut trend, mut left, first) = (Self::default(), most_steps, &table.columns[columns[0]]);
        for positions in grouping.sequences.iter() {
            let length = positions.len().min(left.saturating_add(1));
            let rows = grouping.rows_at(positions.start..positions.start + length);
            let [rises, falls, ties] = match (columns.len(), &first.values, first.nulls) {
                (1, Values::Times(Times { ticks, .. }), None) => {
                    let ticks = &ticks[..];
                    count_steps(rows.map(|row| ticks[row]).filter(|&ticks| ticks != Times::MISSING))
                }
                (1, ..) => count_steps(rows.filter_map(|row| rank(first, row))),
                _ => steps(table, columns, rows).fold([0; 3], |mut counts, (_, step)| {
                    counts[usize::from(step.is_lt()) + 2 * usize::from(step.is_eq())] += 1;
                    counts
                }),
            };
            (trend.rises, trend.falls, trend.ties) =
                (trend.rises + rises, trend.falls + falls, trend.ties + ties);
            trend.most_in_a_sequence = trend.most_in_a_sequence.max(rises.max(falls));
            trend.directions.push(match (rises, falls) {
                (0, 0) => Direction::Level,
                (_, 0) => Direction::Rising,
                (0, _) => Direction::Falling,
                _ => Direction::Mixed,
            });
            left -= length - 1;
            if left == 0 {
                break;
            }
        }
        trend
    }

    pub fn changes(&self) -> usize {
        self.rises + self.falls
    }

    /// Whether no sequence goes both ways.
    pub fn is_ordered(&self) -> bool {
        !self.directions.contains(&Direction::Mixed)
    }

    /// Whether no step goes against the others, in any sequence.
    pub fn is_one_way(&self) -> bool {
        self.rises == 0 || self.falls == 0
    }

    /// Whether each sequence goes one way, and for longer than chance would take it.
    pub fn is_ordered_at_length(&self) -> bool {
        let moving = self.directions.iter().filter(|&&direction| direction != Direction::Level).count();
        self.is_ordered() && self.changes() >= 5 * moving
    }

    /// Whether at least this share of the changes go one way, and they lead by more than chance explains.
    pub fn leans(&self, share: f64) -> bool {
        let (changes, most) = (self.changes() as f64, self.rises.max(self.falls) as f64);
        let lead = self.rises.abs_diff(self.falls) as f64;
        most > 0.0 && (self.is_one_way() || (most >= share * changes && lead >= 2.0 * changes.sqrt()))
    }

    /// Whether some sequence rises here and falls there, or the other way round.
    pub fn opposes(&self, other: &Self) -> bool {
        use Direction::{Falling, Rising};
        self.directions
            .iter()
            .zip(&other.directions)
            .any(|pair| matches!(pair, (Rising, Falling) | (Falling, Rising)))
    }
}
