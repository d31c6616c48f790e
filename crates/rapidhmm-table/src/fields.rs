//! Which of a table's columns stand behind each column that a model reads.

use foldhash::HashSet;
use rapidhmm::schema::Derived;
use rapidhmm::{Error, Model, Result, Role, Support};

use crate::formula::Derivation;
use crate::{Alphabet, Design, Purpose, Reading, Schema, quoted, refuse};

/// One column that a model reads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Field {
    /// The table's column. For a derived field, one of its sources.
    pub column: usize,
    /// The model's name for it, if it has one.
    pub name: Option<String>,
    /// The text of each symbol, if its values are symbols that have texts.
    pub symbols: Vec<String>,
    /// The number of symbols, if any other symbol is a missing value.
    pub known_symbols: Option<usize>,
    /// What the model does with it.
    pub role: Option<Role>,
    /// How it is worked out, if a formula has made it.
    pub derivation: Option<Derivation>,
}

impl Field {
    /// Each of the table's columns that it reads, with the model's name for that.
    pub fn sources(&self) -> Vec<(usize, Option<&str>)> {
        match &self.derivation {
            Some(own) => {
                own.sources.iter().filter_map(|(name, &column)| Some((column?, Some(&**name)))).collect()
            }
            None if self.role == Some(Role::Elapsed) => Vec::new(),
            None => vec![(self.column, self.name.as_deref())],
        }
    }

    /// The covariate of this name, given the table's column for each source.
    pub(crate) fn covariate(
        design: &Design,
        name: &str,
        find: impl Fn(&str) -> Result<Option<usize>>,
    ) -> Result<Self> {
        let derivation =
            design.columns.get(name).map(|own| Derivation::new(design, own, &find)).transpose()?;
        let column = match &derivation {
            Some(own) => own.sources.values().find_map(|&column| column),
            None => find(name)?,
        };
        Ok(Self { column: column.unwrap_or(0), name: Some(name.into()), derivation, ..Self::default() })
    }

    /// The field in its role in a model. Rates take their covariates from the row at which an interval begins, and the
    /// engine reads them in the row at which it ends.
    pub(crate) fn in_role(mut self, model: &Model, role: Role) -> Result<Self> {
        if role == Role::Transition && model.transitions.is_continuous() {
            let plain = Derived::Column(self.name.clone().unwrap_or_default());
            let as_it_stands = || Derivation::new(&Design::default(), &plain, |_| Ok(Some(self.column)));
            self.derivation = Some(self.derivation.clone().map_or_else(as_it_stands, Ok)?.lagged());
        }
        Ok(Self { role: Some(role), ..self })
    }
}

/// The columns that a table must have for a model, with `None` for each that has no name. They are the model's own
/// [`columns`](Model::columns), with the sources of each derived one in its place, unless they have come before.
/// The time is not among them, since a table has its own.
pub fn input_columns(model: &Model, schema: &Schema) -> Vec<Option<String>> {
    let (mut inputs, mut seen) = (Vec::new(), HashSet::default());
    for column in model.columns().into_iter().filter(|column| column.role != Role::Elapsed) {
        match derived_name(&column, &schema.design) {
            Some(name) => {
                let sources =
                    schema.design.reads(name).into_iter().filter(|&(source, _)| seen.insert(source));
                inputs.extend(sources.map(|(source, _)| Some(source.into())));
            }
            None => {
                seen.extend(column.name);
                inputs.push(column.name.map(String::from));
            }
        }
    }
    inputs
}

/// The distinct columns of a table that the covariates of a model are made from, apart from its random terms.
pub fn source_columns(model: &Model, schema: &Schema) -> Vec<String> {
    let covariates = model.columns().into_iter().filter(|column| !matches!(column.role, Role::Observed(_)));
    schema.design.sources(
        covariates.filter_map(|column| column.name).filter(|name| schema.design.factor_of(name).is_none()),
    )
}

fn derived_name<'a>(column: &rapidhmm::Column<'a>, design: &Design) -> Option<&'a str> {
    column.name.filter(|&name| !matches!(column.role, Role::Observed(_)) && design.columns.contains_key(name))
}

impl Reading<'_> {
    /// The table's column for each of a model's [`input_columns`].
    pub fn inputs(&self, model: &Model, schema: &Schema) -> Result<Vec<usize>> {
        let names = input_columns(model, schema);
        // A fit's model is built after the request, from the columns that were chosen.
        if self.request.purpose != Purpose::Fit && self.requested().len() == names.len() {
            return Ok(self.requested().to_vec());
        }
        let mut unnamed = self.rest().iter().copied();
        let locate = |name: &Option<String>| match name {
            Some(name) => self.find(name),
            None => unnamed.next().ok_or_else(|| {
                let (needed, found) = (model.observed_width(), self.rest().len());
                Error::Input(format!("the model reads {needed} column(s), but the data have {found}"))
            }),
        };
        names.iter().map(locate).collect()
    }

    /// The table's column and the symbols of each column that a model reads.
    pub fn fields(&self, model: &Model) -> Result<Vec<Field>> {
        self.fields_under(model, self.schema())
    }

    /// As [`fields`](Self::fields), for a model whose formulas are in another schema than the table's.
    pub fn fields_under(&self, model: &Model, schema: &Schema) -> Result<Vec<Field>> {
        let (names, inputs) = (input_columns(model, schema), self.inputs(model, schema)?);
        let place_of = |source: &str| names.iter().position(|name| name.as_deref() == Some(source));
        self.note_uneven_times(model);
        let mut next = 0;
        let field = |read: &rapidhmm::Column| {
            if read.role == Role::Elapsed {
                return self.elapsed_field(None);
            }
            if let Some(name) = derived_name(read, &schema.design) {
                let places = schema.design.reads(name).into_iter().filter_map(|(source, _)| place_of(source));
                next = places.fold(next, |next, place| next.max(place + 1));
                let find = |source: &str| Ok(place_of(source).map(|place| inputs[place]));
                return Field::covariate(&schema.design, name, find)?.in_role(model, read.role);
            }
            if let Some(name) = read.name.filter(|&name| schema.design.columns.contains_key(name)) {
                refuse!("{} is the name of both a column and a term; rename the column", quoted(name));
            }
            let symbols = match (read.role, read.support, self.schema().alphabet) {
                (Role::Observed(index), ..) if !model.emissions[index].symbols().is_empty() => {
                    model.emissions[index].symbols().to_vec()
                }
                (_, Support::Symbol(4), Some(Alphabet::Nucleotides)) => {
                    ["A", "C", "G", "T"].map(String::from).into()
                }
                _ => Vec::new(),
            };
            let known_symbols = match (read.role, read.support) {
                (Role::Observed(index), Support::Symbol(count))
                    if schema.unknown_missing.contains(&index) =>
                {
                    Some(count)
                }
                _ => None,
            };
            next += 1;
            let (column, name) = (inputs[next - 1], read.name.map(String::from));
            Field { column, name, symbols, known_symbols, ..Field::default() }.in_role(model, read.role)
        };
        model.columns().iter().map(field).collect()
    }

    /// The field of this name: one that the design derives, or else a column of the table.
    pub fn field(&self, design: &Design, name: &str) -> Result<Field> {
        Field::covariate(design, name, |source| self.find(source).map(Some))
    }

    /// The values of a source of covariates at each position, with NaN where one is missing. For a factor, they are
    /// the numbers of the levels.
    pub fn source_values(&self, design: &Design, name: &str) -> Result<Vec<f64>> {
        let levels = design.levels.get(name).map_or(&[][..], Vec::as_slice);
        Ok(self.source(self.find(name)?, name, levels, false)?.to_vec())
    }
}
