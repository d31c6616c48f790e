//! The order in which the rows of each sequence are read.

use rapidhmm::{Error, Result};

use crate::groups::Grouping;
use crate::store::Store;
use crate::time::{Axis, Direction};
use crate::wording::Setting;
use crate::{Table, panels, refuse};

/// The input's row at each position of the engine's data. By default every row stays where it is.
#[derive(Default)]
pub(crate) struct Permutation(Option<Store<u32>>);

/// The position in the engine's data of each row of the input.
pub struct Positions(Permutation);

impl Positions {
    /// The position of one row.
    #[inline]
    pub fn get(&self, input_row: usize) -> usize {
        self.0.get(input_row)
    }
}

impl Permutation {
    pub fn moved(&self) -> Option<&[u32]> {
        self.0.as_deref()
    }

    #[inline]
    pub fn get(&self, position: usize) -> usize {
        self.moved().map_or(position, |rows| rows[position] as usize)
    }

    /// The rows as an array that can be changed.
    pub fn to_mut(&mut self, table: &Table) -> Result<&mut [u32]> {
        let rows = match self.0.take() {
            Some(rows) => rows,
            None if u32::try_from(table.rows()).is_err() => refuse!(
                "at most {} rows can be put in order; sort the data by sequence and time first",
                u32::MAX
            ),
            None => {
                let mut rows = table.allocate(table.rows())?;
                rows.iter_mut().zip(0..).for_each(|(row, position)| *row = position);
                rows
            }
        };
        Ok(self.0.insert(rows))
    }

    pub fn inverse(&self, table: &Table) -> Result<Positions> {
        let Some(rows) = self.moved() else { return Ok(Positions(Self(None))) };
        let mut positions = table.allocate(rows.len())?;
        rows.iter().zip(0..).for_each(|(&row, position)| positions[row as usize] = position);
        Ok(Positions(Self(Some(positions))))
    }
}

/// Turns round the sequences with these numbers.
pub(crate) fn reverse(
    table: &Table,
    grouping: &mut Grouping,
    chosen: impl Iterator<Item = usize>,
) -> Result<()> {
    for sequence in chosen {
        grouping.rows.to_mut(table)?[grouping.sequences.rows(sequence)].reverse();
    }
    Ok(())
}

/// Sorts each sequence by time. Rows with equal times keep their order, unless the sequence is simply newest first.
pub(crate) fn sort(table: &Table, grouping: &mut Grouping, axis: &Axis) -> Result<()> {
    for &column in &axis.columns {
        if let Some(row) = (0..table.rows()).find(|&row| table.columns[column].key(row).is_none()) {
            return Err(table.bad_cell(
                row,
                column,
                "the time is missing, so the row cannot be sorted; fill it in",
            ));
        }
    }
    for (sequence, direction) in axis.trend.directions.iter().enumerate() {
        if matches!(direction, Direction::Falling | Direction::Mixed) {
            let rows = &mut grouping.rows.to_mut(table)?[grouping.sequences.rows(sequence)];
            match direction {
                Direction::Falling => rows.reverse(),
                _ => {
                    rows.sort_unstable_by(|a, b| axis.compare(table, *a as usize, *b as usize).then(a.cmp(b)))
                }
            }
        }
    }
    Ok(())
}

/// Reads each sequence whose times never rise from its last row up, and returns how many those are. Fails if the
/// times of a sequence go both ways.
pub(crate) fn follow_time(
    table: &Table,
    grouping: &mut Grouping,
    axis: &Axis,
    suspects: &panels::Suspects,
) -> Result<usize> {
    let directions = &axis.trend.directions;
    if axis.is_cyclic {
        // A clock or a month falls whenever it starts again, so only the majority of all steps tells its direction.
        let count = if axis.trend.falls > axis.trend.rises { directions.len() } else { 0 };
        return reverse(table, grouping, 0..count).map(|()| count);
    }
    if let Some(sequence) = directions.iter().position(|&direction| direction == Direction::Mixed) {
        return Err(disorder(table, grouping, axis, sequence, suspects));
    }
    let falling = || (0..directions.len()).filter(|&sequence| directions[sequence] == Direction::Falling);
    reverse(table, grouping, falling()).map(|()| falling().count())
}

/// The refusal of a sequence whose times go both ways. It names the first row that goes against the majority.
fn disorder(
    table: &Table,
    grouping: &Grouping,
    axis: &Axis,
    sequence: usize,
    suspects: &panels::Suspects,
) -> Error {
    let steps = || axis.steps(table, grouping.rows_at(grouping.sequences.rows(sequence)));
    let mostly_falls = steps().map(|(_, step)| step as i64).sum::<i64>() < 0;
    let against = if mostly_falls { std::cmp::Ordering::Greater } else { std::cmp::Ordering::Less };
    let row = steps().find(|&(_, step)| step == against).map_or(0, |(row, _)| row);

    let spell = |setting| table.front_end.spell(setting);
    let grouped = suspects.that_orders(table, axis).map_or(String::new(), |groups| {
        format!("{} if that tells sequences apart, ", spell(Setting::Groups(table.names(&groups))))
    });
    Error::Input(format!(
        "{}, {}: the time {} is out of order, as the times {}, but not throughout; add {grouped}{} to sort the \
         rows by time, or {} to take them as they come",
        table.place(row),
        table.title(&axis.columns),
        crate::time::label(table, &axis.columns, |column| table.columns[column].spelled(row)),
        if mostly_falls { "fall" } else { "rise" },
        spell(Setting::Sort),
        spell(Setting::RowOrder),
    ))
}
