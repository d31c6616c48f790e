//! Observations that Python holds, and the way back to the rows and columns that the user knows.

use numpy::{Element, PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rapidhmm::limits::MAX_VALUES;
use rapidhmm::{Error, Sequences};

use crate::array::{Array, Numbers, filled};
use crate::error::{Exception, Result, invalid};

/// Arrays side by side, split into sequences.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct Data {
    arrays: Vec<Numbers>,
    sequences: Option<Sequences<'static>>,
    labels: Option<Numbers>,
    /// Where each row of the input went, if the rows were sorted into their sequences.
    places: Option<Py<PyAny>>,
    /// Given a row and a column of these data, says where in the input they came from.
    locate: Option<Py<PyAny>>,
}

#[pymethods]
impl Data {
    #[new]
    #[pyo3(signature = (arrays, lengths=None, labels=None, places=None, locate=None))]
    fn new(
        arrays: &Bound<'_, PyTuple>,
        lengths: Option<&Bound<'_, PyAny>>,
        labels: Option<&Bound<'_, PyAny>>,
        places: Option<Py<PyAny>>,
        locate: Option<Py<PyAny>>,
    ) -> Result<Self> {
        let arrays = arrays.iter().map(|array| Numbers::new(&array, "X")).collect::<Result<_>>()?;
        let labels = labels.map(|labels| Numbers::new(labels, "labels")).transpose()?;
        Ok(Self { arrays, sequences: lengths.map(read_lengths).transpose()?, labels, places, locate })
    }

    /// The data for a plain array of numbers with one or two axes, which needs no other preparation.
    #[staticmethod]
    fn plain(x: &Bound<'_, PyAny>, lengths: Option<&Bound<'_, PyAny>>) -> Result<Option<Self>> {
        let is_plain = |array: &&Bound<'_, PyUntypedArray>| {
            matches!(array.ndim(), 1 | 2) && !array.is_empty() && b"biuf".contains(&array.dtype().kind())
        };
        let Some(array) = x.cast_exact().ok().filter(is_plain) else { return Ok(None) };
        let (arrays, sequences) = (vec![Numbers::new(array, "X")?], lengths.map(read_lengths).transpose()?);
        Ok(Some(Self { arrays, sequences, labels: None, places: None, locate: None }))
    }

    /// The number of rows.
    #[getter]
    pub fn rows(&self, py: Python<'_>) -> usize {
        self.arrays.first().and_then(|array| array.shape(py).first()).copied().unwrap_or(0)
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
    /// The data as the library reads them.
    pub fn view(&self, py: Python<'_>) -> Result<rapidhmm::Data<'_>> {
        let mut blocks = Vec::with_capacity(self.arrays.len());
        for array in &self.arrays {
            array.add_blocks(py, &mut blocks)?;
        }
        let mut data = rapidhmm::Data::new(blocks)?;
        if let Some(sequences) = &self.sequences {
            data = data.with_sequences(sequences.view())?;
        }
        if let Some(labels) = &self.labels {
            data = data.with_labels(labels.column(py, "labels")?)?;
        }
        Ok(data)
    }

    /// Puts a result that has an entry for each row along `axis` into the order of the input's rows.
    pub fn restore<'py, T: Element>(&self, result: Array<'py, T>, axis: usize) -> Result<Array<'py, T>> {
        let Some(places) = &self.places else { return Ok(result) };
        Ok(result.call_method1("take", (places, axis))?.cast_into().map_err(PyErr::from)?)
    }

    /// The exception for an error, with the place of a bad value as the user knows it.
    pub fn explain(&self, py: Python<'_>, error: Error) -> Exception {
        let Error::Observation { row, column, name, value, expected } = error else { return error.into() };
        let place = match &self.locate {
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
