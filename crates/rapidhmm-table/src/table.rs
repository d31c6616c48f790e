//! Columns of equal length, and the way that messages point at their cells.

use std::fmt::Display;
use std::sync::OnceLock;

use bytemuck::Pod;
use rapidhmm::{Error, Result, Sequences};

use crate::names::NameIndex;
use crate::store::{HEAP_BYTES, Store};
use crate::wording::{quoted, quoted_list};
use crate::{Column, FrontEnd, refuse};

/// Where the names of a table's columns come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// They are the user's own, and a model's columns must be found among them.
    Given,
    /// A program made them up. If a model's columns are not among them, the columns stand for those in order.
    Default,
    /// They are the positions 0, 1, 2, ... in an array, and are otherwise treated as [`Naming::Default`].
    Positions,
}

/// What a front end hands over.
pub struct Table<'a> {
    pub(crate) columns: Vec<Column<'a>>,
    pub(crate) front_end: FrontEnd,
    pub(crate) naming: Naming,
    /// The sequences and their names, if the input holds them apart.
    pub(crate) sequences: Option<(Sequences<'static>, Vec<String>)>,
    /// How many of the columns are the input's own. Those after them hold values that were given beside it.
    pub(crate) own_columns: usize,
    rows: usize,
    index: OnceLock<NameIndex>,
    places: Option<Box<dyn Fn(usize) -> String + Send + Sync + 'a>>,
}

impl AsRef<str> for Column<'_> {
    fn as_ref(&self) -> &str {
        &self.name
    }
}

impl<'a> Table<'a> {
    /// A table of these columns, which must be equally long and not empty.
    pub fn new(columns: Vec<Column<'a>>, front_end: FrontEnd) -> Result<Self> {
        let mut lengths = columns.iter().filter_map(|column| Some((column, column.len()?)));
        let Some((first, rows)) = lengths.next() else {
            refuse!("none of the columns {} holds numbers or text", quoted_list(&columns));
        };
        if let Some((other, length)) = lengths.find(|&(_, length)| length != rows) {
            let [first, other] = [first, other].map(|column| quoted(&column.name));
            refuse!("the columns differ in length: {first} has {rows} rows, and {other} has {length}");
        }
        if let Some(column) = columns.iter().find(|column| column.nulls.is_some_and(|n| n.len() != rows)) {
            refuse!("the mask of column {} does not have {rows} rows", quoted(&column.name));
        }
        if rows == 0 {
            refuse!("there are no rows of data");
        }
        let (naming, index) = (Naming::Given, OnceLock::new());
        Ok(Self {
            own_columns: columns.len(),
            columns,
            front_end,
            naming,
            sequences: None,
            rows,
            index,
            places: None,
        })
    }

    /// Says where the names come from.
    pub fn with_naming(self, naming: Naming) -> Self {
        Self { naming, ..self }
    }

    /// Adds values that were given beside the table, such as an array of labels. A request can name them like a
    /// column, but they are never modelled or remembered. A final `=` keeps their name apart from those of the
    /// table's own columns, and errors leave it out.
    pub fn with_extra(mut self, column: Column<'a>) -> Result<Self> {
        let rows = self.rows;
        if let Some(length) =
            column.len().into_iter().chain(column.nulls.map(<[u8]>::len)).find(|&n| n != rows)
        {
            refuse!(
                "{} must have a value for each of the {rows} rows, but has {length}",
                column.name.trim_end_matches('=')
            );
        }
        self.columns.push(column);
        Ok(Self { index: OnceLock::new(), ..self })
    }

    /// Splits the rows into consecutive sequences of these lengths. `names` may be empty.
    pub fn with_sequences(
        self,
        lengths: impl IntoIterator<Item = usize>,
        names: Vec<String>,
    ) -> Result<Self> {
        let sequences = Sequences::from_lengths(lengths)?;
        let (total, rows) = (sequences.last().end, self.rows);
        if total != rows {
            refuse!("the lengths sum to {total}, but the data have {rows} rows");
        }
        Ok(Self { sequences: Some((sequences, names)), ..self })
    }

    /// Gives messages their words for a row, such as "line 14". It is called only for a message.
    pub fn with_places(self, place: impl Fn(usize) -> String + Send + Sync + 'a) -> Self {
        Self { places: Some(Box::new(place)), ..self }
    }

    /// The columns.
    pub fn columns(&self) -> &[Column<'a>] {
        &self.columns
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Finds a column by its exact name, or else without regard to case, spaces and underscores.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.index().find(&self.columns, name).map_err(|error| match (self.front_end, self.naming) {
            (FrontEnd::Command, Naming::Default) => {
                Error::Input(format!("{error} (no header was found; if there is one, add --header yes)"))
            }
            _ => error,
        })
    }

    pub(crate) fn find_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<usize>> {
        names.into_iter().map(|name| self.find(name.as_ref())).collect()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        !self.index().matches(&self.columns, name).is_empty()
    }

    fn index(&self) -> &NameIndex {
        self.index.get_or_init(|| NameIndex::new(&self.columns))
    }

    pub(crate) fn name(&self, column: usize) -> &str {
        &self.columns[column].name
    }

    pub(crate) fn names(&self, columns: &[usize]) -> Vec<&str> {
        columns.iter().map(|&column| self.name(column)).collect()
    }

    /// `column "a"` or `columns "a", "b"`.
    pub(crate) fn title(&self, columns: &[usize]) -> String {
        if let [extra] = *columns
            && extra >= self.own_columns
        {
            return self.name(extra).into();
        }
        format!("column{} {}", if columns.len() == 1 { "" } else { "s" }, quoted_list(self.names(columns)))
    }

    /// The words for a row of the input.
    pub(crate) fn place(&self, row: usize) -> String {
        match &self.places {
            Some(place) => place(row),
            None => format!("row {}", row + self.front_end.choose(0, 1)),
        }
    }

    /// An error that points at a cell.
    pub(crate) fn bad_cell(&self, row: usize, column: usize, problem: impl Display) -> Error {
        Error::Input(format!(
            "{}, {}: {problem}",
            self.place(row),
            self.title(&[column]).trim_end_matches('=')
        ))
    }

    /// An array of zeros, in the kind of memory that suits the front end.
    pub(crate) fn allocate<T: Pod>(&self, length: usize) -> Result<Store<T>> {
        Store::zeroed_within(length, self.front_end.choose(usize::MAX, HEAP_BYTES))
    }
}
