//! Everything that is decided about a table before its values are converted.

use std::borrow::Cow;
use std::sync::Mutex;

use foldhash::HashMap;
use rapidhmm::{Result, Sequences};

use crate::groups::Grouping;
use crate::roles::Roles;
use crate::symbols::{MissingCodes, note_twins};
use crate::time::{Axis, iso};
use crate::{
    FrontEnd, Naming, Note, Positions, Purpose, Request, Rest, Schema, Table, Values, labels, time, weights,
};

/// A table, with its sequences, its time, the order of its rows and the columns to model.
///
/// A *row* is a row of the table. A *position* is a row of the engine's data, in which each sequence's rows
/// are together and oldest first.
pub struct Reading<'a> {
    pub(crate) table: Table<'a>,
    pub(crate) roles: Roles,
    pub(crate) grouping: Grouping,
    pub(crate) axis: Option<Axis>,
    pub(crate) request: Request,
    pub(crate) schema: Schema,
    pub(crate) rest: Vec<usize>,
    weights: Option<Vec<f64>>,
    /// The columns that stand, by their order, for a model's columns of other names.
    pub(crate) aliases: HashMap<String, usize>,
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
        reading.settle_time(&candidates)?;
        reading.complete_schema();
        Ok(reading)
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

    /// A note of a column that a fit does not model. Whoever passes a bare array expects all of it to be modelled,
    /// and so is warned.
    pub(crate) fn note_unmodelled(&self, text: String) {
        let is_bare = self.table.naming == Naming::Positions && self.table.front_end == FrontEnd::Python;
        let is_chosen = self.request.rest == Rest::Chosen && self.roles.time.is_empty();
        self.note(Note { text, is_warning: is_bare && is_chosen });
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
        self.axis.as_ref().is_some_and(|axis| axis.trend.ties > 0)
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
