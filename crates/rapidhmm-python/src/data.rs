//! Observations that Python holds, and the way back to the rows and columns that the user knows.

use numpy::{Element, PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rapidhmm::limits::MAX_VALUES;
use rapidhmm::{Dataset, Error, Sequences};
use rapidhmm_table::Encoding;

use crate::array::{Array, Floats, Numbers, filled};
use crate::error::{Exception, Result, invalid};
use crate::formula::Past;
use crate::model::Model;
use crate::table::Reading;

/// What the engine reads: columns of numbers, split into sequences.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct Data(Source);

enum Source {
    Arrays(Arrays),
    Table(Py<Reading>, Encoding),
}

/// Arrays side by side, whose rows are in the engine's order already.
#[derive(Default)]
struct Arrays {
    arrays: Vec<Numbers>,
    sequences: Option<Sequences<'static>>,
    labels: Option<Numbers>,
    weights: Option<Vec<f64>>,
    /// Where each row of the input went, if the rows were sorted into their sequences.
    places: Option<Py<PyAny>>,
    /// Given a row and a column of these data, says where in the input they came from.
    locate: Option<Py<PyAny>>,
}

#[pymethods]
impl Data {
    #[new]
    #[pyo3(signature = (arrays, lengths=None, labels=None, places=None, locate=None, weights=None))]
    fn new(
        arrays: &Bound<'_, PyTuple>,
        lengths: Option<&Bound<'_, PyAny>>,
        labels: Option<&Bound<'_, PyAny>>,
        places: Option<Py<PyAny>>,
        locate: Option<Py<PyAny>>,
        weights: Option<Vec<f64>>,
    ) -> Result<Self> {
        let arrays = arrays.iter().map(|array| Numbers::new(&array, "X")).collect::<Result<_>>()?;
        let labels = labels.map(|labels| Numbers::new(labels, "labels")).transpose()?;
        let sequences = lengths.map(read_lengths).transpose()?;
        Ok(Self(Source::Arrays(Arrays { arrays, sequences, labels, weights, places, locate })))
    }

    /// The data for a plain array of numbers with one or two axes, which needs no other preparation.
    #[staticmethod]
    pub fn plain(x: &Bound<'_, PyAny>, lengths: Option<&Bound<'_, PyAny>>) -> Result<Option<Self>> {
        let is_plain = |array: &&Bound<'_, PyUntypedArray>| {
            matches!(array.ndim(), 1 | 2) && !array.is_empty() && b"biuf".contains(&array.dtype().kind())
        };
        let Some(array) = x.cast_exact().ok().filter(is_plain) else { return Ok(None) };
        let (arrays, sequences) = (vec![Numbers::new(array, "X")?], lengths.map(read_lengths).transpose()?);
        Ok(Some(Self(Source::Arrays(Arrays { arrays, sequences, ..Arrays::default() }))))
    }

    /// The number of rows.
    #[getter]
    pub fn rows(&self, py: Python<'_>) -> usize {
        match &self.0 {
            Source::Arrays(own) => {
                own.arrays.first().and_then(|array| array.shape(py).first()).copied().unwrap_or(0)
            }
            Source::Table(reading, _) => reading.get().inner().table().rows(),
        }
    }

    /// The values at these positions, or at all, as rows × columns. With `labels`, any labels are a last column.
    #[pyo3(signature = (positions=None, labels=false))]
    fn values<'py>(
        &self,
        py: Python<'py>,
        positions: Option<&Bound<'_, PyAny>>,
        labels: bool,
    ) -> Result<Array<'py>> {
        let data = self.view(py)?;
        let positions = positions.map(|positions| Floats::new(positions, "positions")).transpose()?;
        let (positions, labels) = (positions.as_ref().map(Floats::values), data.labels().filter(|_| labels));
        let shape =
            [positions.map_or(data.rows(), <[f64]>::len), data.width() + usize::from(labels.is_some())];
        let fill = |values: &mut [f64]| {
            for (index, row) in values.chunks_exact_mut(shape[1]).enumerate() {
                let position = positions.map_or(index, |positions| positions[index] as usize);
                let own = data.row(position).chain(labels.map(|labels| labels.get(position, 0)));
                row.iter_mut().zip(own).for_each(|(slot, value)| *slot = value);
            }
            Ok(())
        };
        Ok(filled(py, &shape, fill)?.1)
    }

    /// What the lags of formulas remember of each sequence after these rows, which may continue an `earlier` one.
    #[pyo3(signature = (earlier=None))]
    fn pasts(&self, py: Python<'_>, earlier: Option<&Past>) -> Result<Vec<Past>> {
        let Source::Table(reading, encoding) = &self.0 else {
            return Ok(self.view(py)?.sequences().iter().map(|_| Past::default()).collect());
        };
        let earlier = earlier.map(|past| std::slice::from_ref(&past.0));
        Ok(reading.get().inner().pasts(encoding, earlier)?.into_iter().map(Past).collect())
    }

    /// The n of BIC for a model.
    fn sample_size(&self, py: Python<'_>, model: &Model) -> Result<f64> {
        model.run(py, self, |model, data| data.sample_size(model))
    }

    /// Whether a column holds no value at all.
    fn is_blank(&self, py: Python<'_>, column: usize) -> Result<bool> {
        Ok(Dataset::is_blank(&self.view(py)?, column))
    }

    /// The number of columns.
    #[getter]
    fn width(&self, py: Python<'_>) -> Result<usize> {
        Ok(self.view(py)?.width())
    }

    /// The length of each sequence.
    #[getter]
    fn lengths(&self, py: Python<'_>) -> Result<Vec<usize>> {
        Ok(self.view(py)?.sequences().iter().map(|rows| rows.len()).collect())
    }

    /// The number of symbols that the largest value in a column calls for. Other faults of the values are
    /// left for the model to name.
    fn count_symbols(&self, py: Python<'_>, column: usize) -> Result<usize> {
        let data = self.view(py)?;
        let symbol = |row| data.row(row).nth(column).filter(|value| value.is_finite());
        let largest = py.detach(|| (0..data.rows()).filter_map(symbol).fold(0.0, f64::max));
        if largest >= MAX_VALUES as f64 {
            return Err(invalid(format!(
                "the symbol {largest} is too large: number the symbols from 0, or pass them as strings"
            )));
        }
        Ok(largest as usize + 1)
    }

    /// The sum of the first `columns` of each row.
    fn row_sums<'py>(&self, py: Python<'py>, columns: usize) -> Result<Array<'py>> {
        let data = self.view(py)?;
        let ((), sums) = filled(py, &[data.rows()], |sums| {
            py.detach(|| (0..).zip(sums).for_each(|(row, sum)| *sum = data.row(row).take(columns).sum()));
            Ok(())
        })?;
        self.restore(sums, 0)
    }
}

impl Data {
    /// Some columns of a table.
    pub fn of_table(reading: Py<Reading>, encoding: Encoding) -> Self {
        Self(Source::Table(reading, encoding))
    }

    /// The number of columns of arrays; 0 for a table.
    pub fn columns(&self, py: Python<'_>) -> usize {
        let Source::Arrays(own) = &self.0 else { return 0 };
        own.arrays.iter().map(|array| array.shape(py).get(1).copied().unwrap_or(1)).sum()
    }

    /// The data as the library reads them.
    pub fn view(&self, py: Python<'_>) -> Result<rapidhmm::Data<'_>> {
        let own = match &self.0 {
            Source::Table(reading, encoding) => return Ok(reading.get().inner().data(encoding)?),
            Source::Arrays(own) => own,
        };
        let mut blocks = Vec::with_capacity(own.arrays.len());
        for array in &own.arrays {
            array.add_blocks(py, &mut blocks)?;
        }
        let mut data = rapidhmm::Data::new(blocks)?;
        if let Some(sequences) = &own.sequences {
            data = data.with_sequences(sequences.view())?;
        }
        if let Some(labels) = &own.labels {
            data = data.with_labels(labels.column(py, "labels")?)?;
        }
        if let Some(weights) = &own.weights {
            data = data.with_weights(&weights[..])?;
        }
        Ok(data)
    }

    /// Puts a result that has an entry for each row along `axis` into the order of the input's rows.
    pub fn restore<'py, T: Element>(&self, result: Array<'py, T>, axis: usize) -> Result<Array<'py, T>> {
        let py = result.py();
        let places = match &self.0 {
            Source::Arrays(own) => own.places.as_ref().map(|places| places.bind(py).clone()),
            Source::Table(reading, _) => reading.get().positions(py)?.map(Bound::into_any),
        };
        let Some(places) = places else { return Ok(result) };
        Ok(result.call_method1("take", (places, axis))?.cast_into().map_err(PyErr::from)?)
    }

    /// The exception for an error, with the place of a bad value as the user knows it.
    pub fn explain(&self, py: Python<'_>, error: Error) -> Exception {
        let own = match &self.0 {
            Source::Table(reading, encoding) => return reading.get().inner().explain(encoding, error).into(),
            Source::Arrays(own) => own,
        };
        let Error::Observation { row, column, name, value, expected } = error else { return error.into() };
        let place = match &own.locate {
            Some(locate) => match locate.bind(py).call1((row, column)) {
                Ok(place) => place.to_string(),
                Err(raised) => return raised.into(),
            },
            None => format!("row {row}, column {name}"),
        };
        let value = if value.is_nan() { "a missing value".into() } else { format!("{value:?}") };
        invalid(format!("{place}: {} is not {expected}", value.trim_end_matches(".0")))
    }
}

pub fn read_lengths(lengths: &Bound<'_, PyAny>) -> Result<Sequences<'static>> {
    // There may be nearly as many lengths as rows, so NumPy's usual integers are taken in bulk.
    if let Ok(array) = lengths.cast::<PyArray1<i64>>()
        && let Ok(array) = array.try_readonly()
        && let Ok(values) = array.as_slice()
        && let Ok(sequences) = Sequences::from_lengths(values.iter().map(|&length| length.max(0) as usize))
    {
        return Ok(sequences);
    }
    let numbers = Numbers::new(lengths, "lengths")?;
    let column = numbers.column(lengths.py(), "lengths")?;
    let lengths = (0..column.rows()).map(|index| column.get(index, 0));
    let is_bad = |&(_, length): &(usize, f64)| !(length >= 1.0 && length == (length as usize) as f64);
    if let Some((index, length)) = lengths.clone().enumerate().find(is_bad) {
        return Err(invalid(format!("lengths must be whole numbers above 0, but entry {index} is {length}")));
    }
    Ok(Sequences::from_lengths(lengths.map(|length| length as usize))?)
}
