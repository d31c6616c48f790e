//! Text and other Python objects as small whole numbers.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::array::{Array, convert, filled};
use crate::error::Result;

/// Numbers the distinct values in the order in which they first appear, and returns each value's number and
/// the distinct values. A missing value gets -1.
#[pyfunction]
pub fn factorize<'py>(values: &Bound<'py, PyAny>) -> Result<(Array<'py, i32>, Bound<'py, PyList>)> {
    // A field of a record array may have any stride and alignment, so NumPy first makes the array a plain one.
    let (py, array) = (values.py(), convert(values, Some("object"))?);
    let array =
        array.cast::<PyArray1<Py<PyAny>>>().map_err(PyErr::from)?.try_readonly().map_err(PyErr::from)?;
    let values = array.as_slice().map_err(PyErr::from)?;
    let known = PyDict::new(py);
    let ((), codes) = filled(py, &[values.len()], |codes| {
        for (code, value) in codes.iter_mut().zip(values) {
            // Hashing can run Python code, which could replace the array's own reference.
            let value = &value.bind(py).clone();
            *code = match known.get_item(value)? {
                Some(code) => code.extract()?,
                None if is_missing(value) => -1,
                None => {
                    known.set_item(value, known.len())?;
                    known.len() as i32 - 1
                }
            };
        }
        Ok(())
    })?;
    Ok((codes, known.keys()))
}

/// NaN and NaT differ from themselves, and pandas' NA refuses to say.
fn is_missing(value: &Bound<'_, PyAny>) -> bool {
    value.is_none() || value.ne(value).unwrap_or(true)
}
