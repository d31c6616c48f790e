//! Text and other Python objects as small whole numbers.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::array::{Array, filled};
use crate::error::Result;

/// Numbers the distinct values in the order in which they first appear, and returns each value's number and
/// the distinct values. A missing value gets -1.
#[pyfunction]
pub fn factorize<'py>(
    values: PyReadonlyArray1<'py, Py<PyAny>>,
) -> Result<(Array<'py, i32>, Bound<'py, PyList>)> {
    let (py, values) = (values.py(), values.as_array());
    let known = PyDict::new(py);
    let ((), codes) = filled(py, &[values.len()], |codes| {
        for (code, value) in codes.iter_mut().zip(values) {
            let value = value.bind(py);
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
