//! The columns that a call or a model names, and where they are in a table.

use foldhash::HashMap;
use rapidhmm::{Error, Result};

use crate::time::{iso, kind_of};
use crate::wording::quoted_list;
use crate::{Naming, Note, Purpose, Request, Table, Values, refuse};

/// The places of the columns that have been named.
#[derive(Default)]
pub(crate) struct Roles {
    pub groups: Vec<usize>,
    pub labels: Option<usize>,
    pub weights: Option<usize>,
    pub time: Vec<usize>,
    /// One for each of [`Request::columns`], once they are located.
    pub read: Vec<usize>,
    /// Whether `read` is complete. Columns that go by order may have to wait until the times are set apart.
    pub is_located: bool,
    /// Columns that had a role in the fit, and have none in this call.
    idle: Vec<usize>,
}

impl Roles {
    pub fn find(table: &Table, request: &Request, notes: &mut Vec<Note>) -> Result<Self> {
        let (told, old, mut roles) = (&request.told, &request.remembered, Self::default());
        let has_all =
            |names: &[String]| table.naming != Naming::Positions && names.iter().all(|name| table.has(name));
        // The columns that the call names, or else those that the model remembers if the table has them.
        let mut role = |told: Option<&[String]>, old: &[String], is_remembered: bool| -> Result<Vec<usize>> {
            let present = old.iter().filter(|name| has_all(std::slice::from_ref(name)));
            roles.idle.extend(present.filter_map(|name| table.find(name).ok()));
            table.find_all(told.unwrap_or(if is_remembered && has_all(old) { old } else { &[] }))
        };
        let one = |name| Some(Option::as_slice(name)).filter(|names: &&[String]| !names.is_empty());
        let old_groups = old.groups.as_deref().unwrap_or_default();
        let groups = role(told.groups.as_deref(), old_groups, table.sequences.is_none())?;
        let labels = role(one(&told.labels), old.labels.as_slice(), request.purpose != Purpose::Decode)?;
        let weights = role(one(&told.weights), old.weights.as_slice(), request.weights.is_none())?;
        let time = role(Some(&told.time[..]).filter(|names| !names.is_empty()), &old.time, true)?;
        (roles.groups, roles.labels, roles.weights) =
            (groups, labels.first().copied(), weights.first().copied());
        // A remembered time that this table spells in another way is looked at afresh.
        let is_unread = |&column: &usize| matches!(table.columns[column].values, Values::Other(_));
        roles.time = if told.time.is_empty() && time.iter().any(is_unread) { Vec::new() } else { time };

        if table.sequences.is_some() && !roles.groups.is_empty() {
            refuse!("the data hold their sequences apart already, so they take no groups");
        }
        if told.groups.is_none()
            && table.sequences.is_none()
            && table.naming == Naming::Given
            && !has_all(old_groups)
        {
            let (present, absent): (Vec<_>, Vec<_>) = old_groups.iter().partition(|name| table.has(name));
            roles.groups = table.find_all(&present)?;
            let outcome = match present.is_empty() {
                true => "its rows are taken as one sequence".into(),
                false => format!("its sequences are told apart by {} alone", quoted_list(present)),
            };
            let text = format!("the table has no column {}, so {outcome}", quoted_list(absent));
            notes.push(Note { text, is_warning: table.front_end.choose(false, true) });
        }
        roles.locate(table, request)?;
        Ok(roles)
    }

    /// The table's own columns that have no role and are not read.
    pub fn spare(&self, table: &Table) -> Vec<usize> {
        let mut is_taken = vec![false; table.columns.len()];
        let lists = [
            &self.groups[..],
            self.labels.as_slice(),
            self.weights.as_slice(),
            &self.time,
            &self.read,
            &self.idle,
        ];
        lists.into_iter().flatten().for_each(|&column| is_taken[column] = true);
        (0..table.own_columns).filter(|&column| !is_taken[column]).collect()
    }

    /// Finds the model's columns by name, or else by order if the table has exactly as many to offer.
    fn locate(&mut self, table: &Table, request: &Request) -> Result<()> {
        let names = request.columns.iter().map(Option::as_deref).collect::<Option<Vec<_>>>();
        let mut offered = self.spare(table);
        offered.retain(|&index| {
            let column = &table.columns[index];
            !column.is_index && kind_of(column).is_none() && iso::parse_iso(&column.spelled(0)).is_none()
        });
        let is_by_name = names.as_ref().is_some_and(|names| match table.naming {
            Naming::Given => true,
            Naming::Positions if request.remembered.numbered_names => names.is_empty(),
            _ => names.iter().all(|name| table.has(name)) || request.rest != crate::Rest::Unused,
        });
        if let Some(names) = names.filter(|_| is_by_name) {
            let advice = table.front_end.choose("", "; name those to read with --columns");
            let advice = if request.purpose == Purpose::Fit { "" } else { advice };
            self.read = table.find_all(names).map_err(|error| Error::Input(format!("{error}{advice}")))?;
            self.is_located = true;
        } else if offered.len() == distinct_places(request).1 {
            self.locate_among(table, request, &offered)?;
        }
        Ok(())
    }

    /// Lets these columns stand for the model's in order, if they are as many.
    pub fn locate_among(&mut self, table: &Table, request: &Request, offered: &[usize]) -> Result<()> {
        let (places, needed) = distinct_places(request);
        if offered.len() != needed {
            let names = quoted_list(request.columns.iter().flatten());
            refuse!(
                "the model reads {needed} column(s){}, but the data have {}{}",
                if names.is_empty() { names } else { format!(" ({names})") },
                offered.len(),
                table.front_end.choose(
                    String::new(),
                    format!("; choose from {} with --columns", quoted_list(table.columns()))
                )
            );
        }
        // Columns that are named 0, 1, 2, ... keep those places when a frame lists them in another order.
        let mut offered = offered.to_vec();
        let number =
            |column: usize| table.name(column).parse::<usize>().ok().filter(|&number| number < needed);
        if request.columns.iter().all(Option::is_none)
            && offered.iter().all(|&column| number(column).is_some())
        {
            offered.sort_by_key(|&column| number(column));
        }
        self.read = places.into_iter().map(|place| offered[place]).collect();
        self.is_located = true;
        Ok(())
    }
}

/// For each of the model's columns, its place among the distinct ones; and how many those are. A covariate of
/// several parts of a model is one column of a table.
fn distinct_places(request: &Request) -> (Vec<usize>, usize) {
    let (mut known, mut count) = (HashMap::default(), 0);
    let mut places = Vec::with_capacity(request.columns.len());
    for name in &request.columns {
        let place = name.as_ref().map_or(count, |name| *known.entry(name).or_insert(count));
        count += usize::from(place == count);
        places.push(place);
    }
    (places, count)
}
