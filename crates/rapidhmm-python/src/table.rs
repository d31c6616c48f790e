//! The table layer, for columns that Python holds.

use numpy::PyArray1;
use pyo3::prelude::*;
use rapidhmm_table::{Encoding, Field, FrontEnd, Naming, Purpose, Request, Rest, TimeKind, Values};

use crate::array::{Array, Floats, copied, filled};
use crate::columns::{Handed, Keeper};
use crate::data::{Data, read_lengths};
use crate::error::{Result, invalid};
use crate::formula::{self, Past, Survey, Written};
use crate::model::Model;
use crate::schema::Schema;

/// An emission's family, columns and symbols.
type DefaultFamily<'a> = (String, Vec<&'a str>, Vec<String>);

/// A column's name, and the text of each of its symbols.
type NamedField = (String, Vec<String>);

/// The fields of `rapidhmm._table.table.Call`.
#[derive(FromPyObject)]
struct Call<'py> {
    purpose: String,
    told: Bound<'py, Schema>,
    remembered: Option<Bound<'py, Schema>>,
    columns: Vec<Option<String>>,
    rest: String,
    weights: Option<Bound<'py, PyAny>>,
    as_given: bool,
}

impl Call<'_> {
    fn into_request(self) -> Result<Request> {
        let purpose = match &*self.purpose {
            "fit" => Purpose::Fit,
            "score" => Purpose::Score,
            "decode" => Purpose::Decode,
            other => return Err(invalid(format!("a table cannot be read for the purpose {other:?}"))),
        };
        let weights = self.weights.map(|weights| Floats::new(&weights, "weights")).transpose()?;
        Ok(Request {
            purpose,
            told: self.told.get().0.clone(),
            remembered: self.remembered.map(|schema| schema.get().0.clone()).unwrap_or_default(),
            columns: self.columns,
            rest: match &*self.rest {
                "chosen" => Rest::Chosen,
                "all" => Rest::All,
                _ => Rest::Unused,
            },
            weights: weights.map(|weights| weights.values().to_vec()),
            allow_unseen: false,
            as_given: self.as_given,
        })
    }
}

/// A table, with its sequences, its time and the order of its rows.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct Reading {
    /// It borrows from the keeper, and is declared first so that it is dropped first.
    inner: rapidhmm_table::Reading<'static>,
    _keeper: Keeper,
}

#[pymethods]
impl Reading {
    /// `extras` hold values that were given beside the table, and `place` words a row for a message.
    #[new]
    fn new(
        py: Python<'_>,
        columns: Vec<Handed<'_>>,
        extras: Vec<Handed<'_>>,
        naming: &str,
        lengths: Option<&Bound<'_, PyAny>>,
        place: Option<Py<PyAny>>,
        call: Call<'_>,
    ) -> Result<Self> {
        let mut keeper = Keeper::default();
        let mut borrow = |arrays: Vec<Handed<'_>>| -> Result<Vec<_>> {
            // SAFETY: the columns go only into `inner`, which never outlives the keeper.
            let columns = arrays.into_iter().map(|handed| unsafe { keeper.columns(handed) });
            Ok(columns.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
        };
        let mut table =
            rapidhmm_table::Table::new(borrow(columns)?, FrontEnd::Python)?.with_naming(match naming {
                "given" => Naming::Given,
                "positions" => Naming::Positions,
                _ => Naming::Default,
            });
        table = borrow(extras)?.into_iter().try_fold(table, rapidhmm_table::Table::with_extra)?;
        if let Some(lengths) = lengths {
            table = table.with_sequences(read_lengths(lengths)?.iter().map(|rows| rows.len()), Vec::new())?;
        }
        if let Some(place) = place {
            table = table.with_places(move |row| {
                let words = Python::attach(|py| place.call1(py, (row,))?.extract(py));
                words.unwrap_or_else(|_: PyErr| format!("row {row}"))
            });
        }
        let request = call.into_request()?;
        let inner = py.detach(|| rapidhmm_table::Reading::new(table, &request))?;
        Ok(Self { inner, _keeper: keeper })
    }

    /// What a fit to this table remembers.
    #[getter]
    fn schema(&self) -> Schema {
        Schema(self.inner.schema().clone())
    }

    /// The text of each note, and whether it is a warning.
    fn notes(&self) -> Vec<(String, bool)> {
        self.inner.notes().into_iter().map(|note| (note.text, note.is_warning)).collect()
    }

    /// The names of the columns that have a role: "requested", "rest", "groups", "labels" or else "unused".
    fn names(&self, role: &str) -> Vec<&str> {
        let columns = match role {
            "requested" => self.inner.requested().to_vec(),
            "rest" => self.inner.rest().to_vec(),
            "groups" => self.inner.group_columns().to_vec(),
            "labels" => self.inner.label_column().into_iter().collect(),
            _ => self.inner.unused_columns(),
        };
        columns.into_iter().map(|column| self.name(column)).collect()
    }

    /// The table's own name for the column of this name, or for the one that stands for it.
    fn own_name(&self, name: &str) -> Result<&str> {
        Ok(self.name(self.inner.find(name)?))
    }

    /// Whether a column of text that was not read could change how the table is read.
    #[getter]
    fn has_repeated_times(&self) -> bool {
        self.inner.has_repeated_times()
    }

    /// The family, the columns and the symbols of each emission that the columns left to a fit get.
    fn default_families(&self, usual: Option<&str>) -> Result<Vec<DefaultFamily<'_>>> {
        let named = |part: rapidhmm_table::Part| {
            (part.family, part.columns.into_iter().map(|column| self.name(column)).collect(), part.symbols)
        };
        Ok(self.inner.parts(self.inner.rest(), &[], usual)?.into_iter().map(named).collect())
    }

    /// The symbols of a column of text or categories. Numbers and booleans are their own codes, and have none.
    fn symbols(&self, py: Python<'_>, name: &str) -> Result<Option<Vec<String>>> {
        let column = self.inner.find(name)?;
        Ok(py.detach(|| self.inner.holds_text(column).then(|| self.inner.symbols(column)).transpose())?)
    }

    /// What these formulas need to know of the table.
    fn survey(&self, py: Python<'_>, formulas: Vec<Written>) -> Result<Survey> {
        Ok(Survey(py.detach(|| self.inner.survey(&formula::covariates(formulas)))?))
    }

    /// The table's own name for each column that a model needs of it.
    fn inputs(&self, model: &Model, schema: &Schema) -> Result<Vec<&str>> {
        Ok(self.inner.inputs(&model.inner, &schema.0)?.into_iter().map(|column| self.name(column)).collect())
    }

    /// The table's own name for each of a model's columns, or for a source of it.
    fn fields(&self, model: &Model, schema: &Schema) -> Result<Vec<&str>> {
        Ok(self
            .inner
            .fields_under(&model.inner, &schema.0)?
            .iter()
            .map(|field| self.name(field.column))
            .collect())
    }

    /// The engine's data for a model whose formulas are in this schema. With a `past`, they continue its sequence.
    #[pyo3(signature = (model, schema, past=None))]
    fn data(this: Bound<'_, Self>, model: &Model, schema: &Schema, past: Option<&Past>) -> Result<Data> {
        let fields = this.get().inner.fields_under(&model.inner, &schema.0)?;
        Self::encoded(this, |reading| match past {
            Some(past) => reading.encode_continuing(&fields, std::slice::from_ref(&past.0)),
            None => reading.encode(&fields),
        })
    }

    /// The covariates of a forecast from a sequence's `past`, or else of a sample.
    fn future(this: Bound<'_, Self>, model: &Model, schema: &Schema, past: Option<&Past>) -> Result<Data> {
        let model = &model.inner;
        Self::encoded(this, |reading| reading.encode_future(model, &schema.0, past.map(|past| &past.0)))
    }

    /// The engine's data for these columns, of which the schema may derive some.
    fn encode(this: Bound<'_, Self>, fields: Vec<NamedField>, schema: &Schema) -> Result<Data> {
        let inner = &this.get().inner;
        let field =
            |(name, symbols): NamedField| Ok(Field { symbols, ..inner.field(&schema.0.design, &name)? });
        let fields = fields.into_iter().map(field).collect::<Result<Vec<_>>>()?;
        Self::encoded(this, |reading| reading.encode(&fields))
    }

    /// The values of these covariates, if each row stands alone: covariates × rows.
    fn covariates_at<'py>(&self, py: Python<'py>, schema: &Schema, names: Vec<String>) -> Result<Array<'py>> {
        let columns =
            self.inner.covariates_at(&schema.0.design, &Vec::from_iter(names.iter().map(String::as_str)))?;
        copied(py, &[names.len(), self.inner.table().rows()], &columns.concat())
    }

    /// The length of each sequence.
    fn lengths(&self) -> Vec<usize> {
        self.inner.sequences().iter().map(|rows| rows.len()).collect()
    }

    /// The known state at each position, with NaN where it is unknown.
    fn labels<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyArray1<f64>>>> {
        let encoding = self.inner.encode(&[])?;
        let labels = self.inner.labels(&encoding)?;
        Ok(labels.map(|labels| PyArray1::from_iter(py, (0..labels.rows()).map(|row| labels.get(row, 0)))))
    }

    /// The weight of each sequence.
    fn weights<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray1<f64>>> {
        self.inner.weights().map(|weights| PyArray1::from_slice(py, weights))
    }

    /// The table's row at each position, unless every row stays in its place.
    fn order<'py>(&self, py: Python<'py>) -> Result<Option<Array<'py, isize>>> {
        self.inner
            .is_reordered()
            .then(|| self.each_row(py, |position| self.inner.input_row(position)))
            .transpose()
    }

    /// The name of the time's column, its value at each position, and for dates the nanoseconds in one unit.
    fn times<'py>(&self, py: Python<'py>) -> Option<(&str, Bound<'py, PyAny>, Option<i64>)> {
        let &[index] = self.inner.time_columns() else { return None };
        let column = &self.inner.table().columns()[index];
        let rows = (0..self.inner.table().rows()).map(|position| self.inner.input_row(position));
        Some(match &column.values {
            Values::Times(times) if times.kind == TimeKind::Date => {
                let ticks = PyArray1::from_iter(py, rows.map(|row| times.ticks[row]));
                (&column.name, ticks.into_any(), Some(times.nanoseconds))
            }
            Values::Numbers(_) => {
                (&column.name, PyArray1::from_iter(py, rows.map(|row| column.number(row))).into_any(), None)
            }
            _ => return None,
        })
    }
}

impl Reading {
    pub fn inner(&self) -> &rapidhmm_table::Reading<'_> {
        &self.inner
    }

    /// The position of each of the table's rows, unless every row stays in its place.
    pub fn positions<'py>(&self, py: Python<'py>) -> Result<Option<Array<'py, isize>>> {
        let positions = self.inner.positions()?;
        self.inner.is_reordered().then(|| self.each_row(py, |row| positions.get(row))).transpose()
    }

    fn each_row<'py>(&self, py: Python<'py>, index: impl Fn(usize) -> usize) -> Result<Array<'py, isize>> {
        let fill = |indices: &mut [isize]| {
            indices.iter_mut().enumerate().for_each(|(row, slot)| *slot = index(row) as isize);
            Ok(())
        };
        Ok(filled(py, &[self.inner.table().rows()], fill)?.1)
    }

    fn name(&self, column: usize) -> &str {
        &self.inner.table().columns()[column].name
    }

    fn encoded(
        this: Bound<'_, Self>,
        encode: impl FnOnce(&rapidhmm_table::Reading) -> rapidhmm::Result<Encoding> + Send,
    ) -> Result<Data> {
        let inner = &this.get().inner;
        let encoding = this.py().detach(|| encode(inner))?;
        Ok(Data::of_table(this.unbind(), encoding))
    }
}

/// The name of each column that a table must have for a model, or None for one that has no name.
#[pyfunction]
#[pyo3(signature = (model, schema=None))]
pub fn column_names(model: &Model, schema: Option<&Schema>) -> Vec<Option<String>> {
    rapidhmm_table::input_columns(&model.inner, &schema.unwrap_or(&Schema::default()).0)
}

/// The columns that the rows of a forecast, or else of a sample, must be given; None if they need no covariates.
#[pyfunction]
pub fn future_columns(model: &Model, schema: &Schema, is_forecast: bool) -> Option<Vec<String>> {
    let names = rapidhmm_table::future_columns(&model.inner, &schema.0, is_forecast);
    (!names.is_empty() || !model.inner.covariate_columns().is_empty()).then_some(names)
}

/// The places among `names` of those of the `wanted` columns that are there.
#[pyfunction]
pub fn find_columns(names: Vec<String>, wanted: Vec<String>) -> Vec<usize> {
    wanted.iter().filter_map(|name| rapidhmm_table::find_column(&names, name).ok()).collect()
}

/// Symbols in their default order.
#[pyfunction]
pub fn sorted_symbols(mut symbols: Vec<String>) -> Vec<String> {
    rapidhmm_table::sort_symbols(&mut symbols);
    symbols
}

/// The data for a plain array of numbers that the table layer would pass on to this model unchanged. It spares
/// small calls the work of describing the array.
#[pyfunction]
pub fn plain_data(
    model: &Model,
    x: &Bound<'_, PyAny>,
    lengths: Option<&Bound<'_, PyAny>>,
    schema: Option<&Schema>,
) -> Result<Option<Data>> {
    let columns = model.inner.columns();
    let is_in_place = |(place, column): (usize, &rapidhmm::Column)| {
        column.name.and_then(|name| name.parse().ok()).is_none_or(|position: usize| position == place)
    };
    let is_plain = schema.is_none_or(Schema::is_plain)
        && model.inner.emissions.iter().all(|emission| emission.symbols().is_empty())
        && columns.len() == model.inner.observed_width()
        && columns.iter().enumerate().all(is_in_place);
    let data = if is_plain { Data::plain(x, lengths)? } else { None };
    Ok(data.filter(|data| data.columns(x.py()) == columns.len()))
}
