//! The order in which the rows of each sequence are read.

use rapidhmm::{Error, Result};

use crate::groups::Grouping;
use crate::names::suggests_owner;
use crate::panels::Suspects;
use crate::time::{Axis, Candidates, Direction, Trend};
use crate::wording::Setting;
use crate::{Note, Purpose, Reading, Rest, RowOrder, Table, refuse};

impl Reading<'_> {
    /// Settles the time axis, puts the rows of each sequence in their order, and looks for sequences that the
    /// user has not told apart.
    pub(crate) fn settle_time(&mut self, candidates: &Candidates) -> Result<()> {
        self.axis = match self.roles.time.is_empty() {
            true => candidates.best().cloned(),
            false => {
                let named = Axis::named(&self.table, &self.grouping, self.roles.time.clone())?;
                Some(candidates.refine(&self.table, &self.grouping, named))
            }
        };
        let order = self.row_order();
        if order.is_none() && self.roles.time.is_empty() {
            candidates.check_direction(&self.table)?;
        }
        if let Some(note) = self.move_rows(order)? {
            self.note(note);
        }
        if order != Some(RowOrder::Rows) && !self.schema.groups.as_ref().is_some_and(Vec::is_empty) {
            self.look_for_panel()?;
        }

        if let Some(axis) = &self.axis {
            self.note_unmodelled(format!("the time is in {}", self.table.title(&axis.columns)));
        }
        let mut left_out = if self.request.rest == Rest::Chosen { candidates.columns() } else { Vec::new() };
        left_out.sort_unstable();
        left_out.dedup();
        for &column in left_out.iter().filter(|column| !self.time_columns().contains(column)) {
            let title = self.table.title(&[column]);
            self.note_unmodelled(format!("{title} is left out, since it tells the time or counts the rows"));
        }
        Ok(())
    }

    /// Whether there is a time that changes, and that is more than a count of the rows.
    fn has_true_time(&self) -> bool {
        self.axis.as_ref().is_some_and(|axis| axis.is_certain && axis.trend.changes() > 0)
    }

    /// The order that holds for this table; `None` if its times are to decide.
    fn row_order(&self) -> Option<RowOrder> {
        match (self.request.told.order, self.schema.order) {
            (Some(order), _) => Some(order),
            // The order of the fit's table gives way where this table has no time to sort by, or has its own.
            (None, Some(RowOrder::Time)) if !self.has_true_time() => None,
            (None, Some(RowOrder::Reversed)) if self.has_true_time() => None,
            (None, None) if self.request.as_given && self.roles.time.is_empty() => Some(RowOrder::Rows),
            (None, remembered) => remembered,
        }
    }

    /// Puts the rows in this order, and returns what the user should know of it.
    fn move_rows(&mut self, order: Option<RowOrder>) -> Result<Option<Note>> {
        let Self { table, grouping, roles, axis, request, .. } = self;
        let (sequences, spell) = (grouping.sequences.count(), |setting| table.front_end.spell(setting));
        Ok(match (order, &mut *axis) {
            (Some(RowOrder::Reversed), _) => {
                reverse(table, grouping, 0..sequences)?;
                Some(Note::fact("each sequence is read from its last row up".into()))
            }
            (Some(RowOrder::Time), Some(axis)) if axis.is_certain => {
                sort(table, grouping, axis)?;
                axis.trend = Trend::of(table, grouping, &axis.columns, usize::MAX);
                Some(Note::fact(format!("the rows are sorted by {}", table.title(&axis.columns))))
            }
            (Some(RowOrder::Time), _) => {
                refuse!(
                    "no column is known to be the time to sort by; name it with {}",
                    spell(Setting::Time(None))
                )
            }
            (Some(RowOrder::Rows), Some(axis)) => {
                let is_unexpected = request.told.order.is_none() && axis.is_certain && !axis.is_cyclic;
                (is_unexpected && axis.trend.falls > 0).then(|| {
                    Note::warning(format!(
                        "the rows are taken as they come, though the times in {} fall; {} sorts them",
                        table.title(&axis.columns),
                        spell(Setting::Sort)
                    ))
                })
            }
            (None, Some(axis)) => {
                let spare = roles.spare(table).into_iter().filter(|column| !axis.columns.contains(column));
                let reversed =
                    follow_time(table, grouping, axis, || Suspects::new(table, &roles.groups, spare))?;
                let which = if reversed == sequences {
                    "the rows".into()
                } else {
                    format!("{reversed} of {sequences} sequences")
                };
                let title = table.title(&axis.columns);
                (reversed > 0).then(|| {
                    Note::warning(format!("the times in {title} fall, so {which} are read oldest first"))
                })
            }
            (_, None) => None,
        })
    }

    /// Fails if a spare column tells apart sequences whose rows are mixed.
    fn look_for_panel(&self) -> Result<()> {
        let Self { table, grouping, roles, .. } = self;
        let suspects = |excluded: &[usize]| {
            Suspects::new(
                table,
                &roles.groups,
                roles.spare(table).into_iter().filter(|column| !excluded.contains(column)),
            )
        };
        // The repeats of a counter that is named like `user_id` are no repeated times.
        let is_time = |axis: &&Axis| axis.is_certain || !suggests_owner(table.name(axis.columns[0]));
        if let Some(axis) = self.axis.as_ref().filter(is_time).filter(|axis| axis.trend.ties > 0) {
            suspects(&axis.columns).check_repeated_times(table, grouping, axis)?;
        }
        if self.request.purpose == Purpose::Fit && roles.groups.is_empty() && table.sequences.is_none() {
            let times = if self.has_true_time() { self.time_columns() } else { &[] };
            suspects(times).check_identifiers(table)?.into_iter().for_each(|note| self.note(note));
        }
        Ok(())
    }
}

/// Turns round the sequences with these numbers.
fn reverse(table: &Table, grouping: &mut Grouping, chosen: impl Iterator<Item = usize>) -> Result<()> {
    for sequence in chosen {
        grouping.rows.to_mut(table)?[grouping.sequences.rows(sequence)].reverse();
    }
    Ok(())
}

/// Sorts each sequence by time. Rows with equal times keep their order, unless the sequence is simply newest first.
fn sort(table: &Table, grouping: &mut Grouping, axis: &Axis) -> Result<()> {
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
fn follow_time<'a>(
    table: &Table,
    grouping: &mut Grouping,
    axis: &Axis,
    suspects: impl FnOnce() -> Suspects<'a>,
) -> Result<usize> {
    let directions = &axis.trend.directions;
    if axis.is_cyclic {
        // A clock or a month falls whenever it starts again, so only the majority of all steps tells its direction.
        let count = if axis.trend.falls > axis.trend.rises { directions.len() } else { 0 };
        return reverse(table, grouping, 0..count).map(|()| count);
    }
    if let Some(sequence) = directions.iter().position(|&direction| direction == Direction::Mixed) {
        return Err(disorder(table, grouping, axis, sequence, &suspects()));
    }
    let falling = || (0..directions.len()).filter(|&sequence| directions[sequence] == Direction::Falling);
    reverse(table, grouping, falling()).map(|()| falling().count())
}

/// The refusal of a sequence whose times go both ways. It names the first row that goes against the majority.
fn disorder(table: &Table, grouping: &Grouping, axis: &Axis, sequence: usize, suspects: &Suspects) -> Error {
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
