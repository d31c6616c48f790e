//! Everything that is decided about a table before its values are converted.

use std::borrow::Cow;
use std::sync::Mutex;

use foldhash::HashMap;
use rapidhmm::{Result, Sequences};

use crate::choice::reason_to_leave_out;
use crate::groups::Grouping;
use crate::panels::Suspects;
use crate::roles::Roles;
use crate::symbols::{MissingCodes, note_twins};
use crate::time::{Axis, Candidates, iso, kind_of};
use crate::wording::{Setting, quoted_list};
use crate::{
    Naming, Note, Positions, Purpose, Request, Rest, RowOrder, Schema, Table, TimeKind, Values, labels,
    order, refuse, time, weights,
};

/// A table, with its sequences, its time, the order of its rows and the columns to model.
///
/// A *row* is a row of the table. A *position* is a row of the engine's data, in which each sequence's rows
/// are together and oldest first.
pub struct Reading<'a> {
    table: Table<'a>,
    pub(crate) roles: Roles,
    pub(crate) grouping: Grouping,
    pub(crate) axis: Option<Axis>,
    pub(crate) request: Request,
    schema: Schema,
    rest: Vec<usize>,
    weights: Option<Vec<f64>>,
    /// The columns that stand, by their order, for a model's columns of other names.
    aliases: HashMap<String, usize>,
    notes: Mutex<Vec<Note>>,
}

impl<'a> Reading<'a> {
    /// Decides how to read a table, or refuses it and names the ways out.
    pub fn new(mut table: Table<'a>, request: &Request) -> Result<Self> {
        let (schema, mut notes) = (request.schema(), Vec::new());
        let roles = Roles::find(&table, request, &mut notes)?;
        let rows = table.rows();
        for index in roles.spare(&table).into_iter().chain(roles.time.iter().copied()) {
            if let Some(times) = iso::parse_column(&table.columns[index], rows) {
                table.columns[index].values = Values::Times(times);
            }
        }
        let grouping = match (&table.sequences, &roles.groups[..]) {
            (Some((sequences, _)), _) => Grouping::consecutive(sequences.clone()),
            (None, []) => Grouping::consecutive(Sequences::from_lengths([rows])?),
            (None, groups) => Grouping::by_columns(&table, groups)?,
        };
        let weights = match (&request.weights, roles.weights) {
            (Some(weights), _) => Some(weights::from_list(weights, grouping.sequences.count())?),
            (None, column) => {
                column.map(|column| weights::from_column(&table, &grouping, column)).transpose()?
            }
        };
        let mut reading = Self {
            table,
            roles,
            grouping,
            axis: None,
            request: request.clone(),
            schema,
            rest: Vec::new(),
            weights,
            aliases: HashMap::default(),
            notes: Mutex::new(notes),
        };
        let candidates = reading.choose_columns()?;
        reading.order_rows(&candidates)?;
        reading.complete_schema();
        Ok(reading)
    }

    /// Sets apart the columns that have to do with time, and finds the model's columns among the others.
    fn choose_columns(&mut self) -> Result<Candidates> {
        let Self { table, request, .. } = &*self;
        let spare = self.roles.spare(table);
        let is_modelled_anyway = |column: usize| {
            let column = &table.columns[column];
            (request.as_given || request.rest == Rest::All && !column.is_index)
                && matches!(kind_of(column), None | Some(TimeKind::Duration))
        };
        let studied: Vec<_> = spare.iter().copied().filter(|&column| !is_modelled_anyway(column)).collect();
        let mut candidates = Candidates::find(table, &self.grouping, &studied);
        let others = |candidates: &Candidates| {
            let mut is_taken = vec![false; table.columns.len()];
            candidates.columns().into_iter().for_each(|column| is_taken[column] = true);
            Vec::from_iter(
                spare.iter().copied().filter(|&column| !is_taken[column] && !table.columns[column].is_index),
            )
        };
        let has_use = |&column: &usize| reason_to_leave_out(table, column, &self.schema).is_none();

        let mut rest = others(&candidates);
        if request.rest == Rest::Chosen {
            if !rest.iter().any(has_use) && self.roles.read.is_empty() {
                candidates.release_numbers(table);
                rest = others(&candidates);
            }
            // A table's only column is its data, even if it never varies or never repeats.
            let is_only_column = table.columns.iter().filter(|column| !column.is_index).count() == 1;
            rest.retain(|&column| match reason_to_leave_out(table, column, &self.schema) {
                Some(reason) if !is_only_column => {
                    self.note(Note::fact(format!("{} is left out, since {reason}", table.title(&[column]))));
                    false
                }
                _ => true,
            });
        }
        if !self.roles.is_located {
            self.roles.locate_among(&self.table, &self.request, &rest)?;
        }
        let names = self.request.columns.iter().zip(&self.roles.read);
        self.aliases = names.filter_map(|(name, &column)| Some((name.clone()?, column))).collect();
        if self.request.rest != Rest::Unused {
            if rest.is_empty() && self.roles.read.is_empty() {
                refuse!(
                    "no column is left to model among {}, since each is constant, tells the time or has another use; {}",
                    quoted_list(self.table.columns()),
                    self.table.front_end.choose("name one in emissions", "choose with --columns")
                );
            }
            self.rest = rest;
        }
        Ok(candidates)
    }

    /// Settles the time axis, and puts the rows of each sequence in their order.
    fn order_rows(&mut self, candidates: &Candidates) -> Result<()> {
        let Self { table, grouping, roles, request, .. } = self;
        let axis = match roles.time.is_empty() {
            true => candidates.best().cloned(),
            false => Some(Axis::named(table, grouping, roles.time.clone())?),
        };
        let has_true_time = axis.as_ref().is_some_and(|axis| axis.is_certain && axis.trend.changes() > 0);
        let order = match (request.told.order, self.schema.order) {
            (Some(order), _) => Some(order),
            // The order of the fit's table gives way where this table has no time to sort by, or has its own.
            (None, Some(RowOrder::Time)) if !has_true_time => None,
            (None, Some(RowOrder::Reversed)) if has_true_time => None,
            (None, None) if request.as_given && roles.time.is_empty() => Some(RowOrder::Rows),
            (None, remembered) => remembered,
        };
        let is_on_axis = |column: &usize| axis.as_ref().is_some_and(|axis| axis.columns.contains(column));
        let spare = roles.spare(table).into_iter().filter(|column| !is_on_axis(column));
        let suspects = Suspects::new(table, &roles.groups, spare.filter(|_| order != Some(RowOrder::Rows)));
        let (mut notes, spell) = (Vec::new(), |setting| table.front_end.spell(setting));

        if order.is_none() && roles.time.is_empty() {
            candidates.check_direction(table)?;
        }
        match (order, &axis) {
            (Some(RowOrder::Reversed), _) => {
                order::reverse(table, grouping, 0..grouping.sequences.count())?;
                notes.push(Note::fact("each sequence is read from its last row up".into()));
            }
            (Some(RowOrder::Time), Some(axis)) if axis.is_certain => {
                order::sort(table, grouping, axis)?;
                notes.push(Note::fact(format!("the rows are sorted by {}", table.title(&axis.columns))));
            }
            (Some(RowOrder::Time), _) => {
                refuse!(
                    "no column is known to be the time to sort by; name it with {}",
                    spell(Setting::Time(None))
                )
            }
            (Some(RowOrder::Rows), Some(axis))
                if request.told.order.is_none()
                    && axis.is_certain
                    && !axis.is_cyclic
                    && axis.trend.falls > 0 =>
            {
                notes.push(Note::warning(format!(
                    "the rows are taken as they come, though the times in {} fall; {} sorts them",
                    table.title(&axis.columns),
                    spell(Setting::Sort)
                )));
            }
            (None, Some(axis)) => {
                let (reversed, all) =
                    (order::follow_time(table, grouping, axis, &suspects)?, grouping.sequences.count());
                let which = if reversed == all {
                    "the rows".into()
                } else {
                    format!("{reversed} of {all} sequences")
                };
                notes.extend((reversed > 0).then(|| {
                    let title = table.title(&axis.columns);
                    Note::warning(format!("the times in {title} fall, so {which} are read oldest first"))
                }));
            }
            _ => {}
        }

        let is_one_sequence = self.schema.groups.as_ref().is_some_and(Vec::is_empty);
        if !is_one_sequence && order != Some(RowOrder::Rows) {
            if let Some(mut axis) =
                axis.clone().filter(|axis| axis.is_certain || !time::is_identifier(table, axis))
            {
                axis.trend.ties += usize::from(order == Some(RowOrder::Time));
                suspects.check_repeated_times(table, grouping, &axis)?;
            }
            if request.purpose == Purpose::Fit && roles.groups.is_empty() && table.sequences.is_none() {
                Suspects::new(table, &[], roles.spare(table).into_iter())
                    .check_identifiers(table, &mut notes)?;
            }
        }
        notes.extend(
            axis.iter().map(|axis| Note::fact(format!("the time is in {}", table.title(&axis.columns)))),
        );
        if request.rest == Rest::Chosen {
            let mut left_out = candidates.columns();
            left_out.sort_unstable();
            left_out.dedup();
            notes.extend(left_out.iter().filter(|column| !is_on_axis(column)).map(|&column| {
                Note::fact(format!(
                    "{} is left out, since it tells the time or counts the rows",
                    table.title(&[column])
                ))
            }));
        }
        self.axis = axis;
        notes.into_iter().for_each(|note| self.note(note));
        Ok(())
    }

    /// Makes the schema that of this table: with its own spelling of names, and with what a fit has found.
    fn complete_schema(&mut self) {
        let Self { table, roles, request, .. } = &*self;
        let mut schema = self.schema.clone();
        if let Some(column) =
            roles.labels.filter(|_| schema.states.is_empty()).map(|index| &table.columns[index])
        {
            schema.states =
                labels::state_names(column, table.rows(), &MissingCodes::new(&schema, &[&column.name]));
        }
        // An array's positions, and values that were given apart from the table, are nothing to look for later.
        let is_lasting = |&column: &usize| table.naming != Naming::Positions && column < table.own_columns;
        let names = |columns: &[usize]| {
            columns
                .iter()
                .all(is_lasting)
                .then(|| table.names(columns).into_iter().map(String::from).collect())
        };
        let is_true_time = |axis: &&Axis| {
            !roles.time.is_empty()
                || (axis.is_certain && !axis.is_cyclic && !request.as_given && axis.trend.changes() > 0)
        };
        schema.time =
            self.axis.as_ref().filter(is_true_time).and_then(|axis| names(&axis.columns)).unwrap_or_default();
        if request.purpose == Purpose::Fit {
            let name =
                |column: Option<usize>| column.filter(is_lasting).map(|column| table.name(column).into());
            let is_one_sequence = schema.groups.as_ref().is_some_and(Vec::is_empty);
            schema.groups = names(&roles.groups).filter(|_| is_one_sequence || !roles.groups.is_empty());
            (schema.labels, schema.weights) = (name(roles.labels), name(roles.weights));
            let is_numbered = |&column: &usize| table.name(column).parse::<usize>().is_ok();
            schema.numbered_names =
                table.naming == Naming::Given && roles.read.iter().chain(&self.rest).any(is_numbered);
        }
        if !roles.groups.is_empty() && self.sequences().count() <= 1000 {
            let is_text = |&column: &usize| matches!(table.columns[column].values, Values::Text(_));
            let names = (0..self.sequences().count()).filter(|_| roles.groups.iter().any(is_text));
            let names: Vec<_> = names.filter_map(|sequence| self.sequence_name(sequence)).collect();
            note_twins("sequences", &names).into_iter().for_each(|note| self.note(note));
        }
        self.schema = schema;
    }

    /// The table.
    pub fn table(&self) -> &Table<'a> {
        &self.table
    }

    /// What is known of the table. A model that is fitted to it should be saved with this.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// What was left out, reversed or taken as time, and what looks amiss. Choosing families and encoding may
    /// add to them.
    pub fn notes(&self) -> Vec<Note> {
        self.notes.lock().map_or_else(|_| Vec::new(), |notes| notes.clone())
    }

    pub(crate) fn note(&self, note: Note) {
        if let Ok(mut notes) = self.notes.lock()
            && !(note.is_warning && notes.contains(&note))
        {
            notes.push(note);
        }
    }

    /// The table's column for each of [`Request::columns`].
    pub fn requested(&self) -> &[usize] {
        &self.roles.read
    }

    /// The other columns to model, as [`Request::rest`] asks.
    pub fn rest(&self) -> &[usize] {
        &self.rest
    }

    /// The column of this name, or the one that stands for it.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.aliases.get(name).map_or_else(|| self.table.find(name), |&column| Ok(column))
    }

    /// The columns that tell the sequences apart.
    pub fn group_columns(&self) -> &[usize] {
        &self.roles.groups
    }

    /// The column of known states.
    pub fn label_column(&self) -> Option<usize> {
        self.roles.labels
    }

    /// The column of the sequences' weights.
    pub fn weight_column(&self) -> Option<usize> {
        self.roles.weights
    }

    /// The column of times, or the columns of its parts from the coarsest to the finest.
    pub fn time_columns(&self) -> &[usize] {
        self.axis.as_ref().map_or(&[], |axis| &axis.columns)
    }

    /// The columns that are not modelled and have no role.
    pub fn unused_columns(&self) -> Vec<usize> {
        let mut spare = self.roles.spare(&self.table);
        spare.retain(|column| {
            self.rest.binary_search(column).is_err() && !self.time_columns().contains(column)
        });
        spare
    }

    /// Joins the parts of one row's time, as in 1990-01, given the text of each of the [time
    /// columns](Self::time_columns) in that row.
    pub fn time_label<'t>(&self, text: impl Fn(usize) -> Cow<'t, str>) -> String {
        time::label(&self.table, self.time_columns(), text)
    }

    /// Whether two rows of a sequence have one time. Only then can a column of text that was not read show the
    /// table to be a panel, so a front end that has skipped such columns should hand them over and try again.
    pub fn has_repeated_times(&self) -> bool {
        self.axis.as_ref().is_some_and(|axis| axis.trend.ties > 0 || !axis.trend.is_ordered())
    }

    /// The positions of each sequence. They come in the order of their first rows.
    pub fn sequences(&self) -> &Sequences<'static> {
        &self.grouping.sequences
    }

    /// The name of a sequence, if it has one: its values in the group columns.
    pub fn sequence_name(&self, sequence: usize) -> Option<String> {
        if let Some((_, names)) = &self.table.sequences {
            return names.get(sequence).cloned();
        }
        let row = self.input_row(self.sequences().rows(sequence).start);
        let values = self.roles.groups.iter().map(|&column| self.table.columns[column].spelled(row));
        (!self.roles.groups.is_empty()).then(|| Vec::from_iter(values).join(", "))
    }

    /// The weight of each sequence, if they have weights.
    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    /// Whether any row's position differs from its place in the table.
    pub fn is_reordered(&self) -> bool {
        self.grouping.rows.moved().is_some()
    }

    /// The table's row at a position.
    #[inline]
    pub fn input_row(&self, position: usize) -> usize {
        self.grouping.rows.get(position)
    }

    /// The position of each of the table's rows, with which results go back into the table's order.
    pub fn positions(&self) -> Result<Positions> {
        self.grouping.rows.inverse(&self.table)
    }
}
