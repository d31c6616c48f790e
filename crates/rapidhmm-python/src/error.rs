//! The library's errors as Python exceptions.

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;
use rapidhmm::Error;

/// An exception, which `?` makes from the errors of both Python and the library.
pub struct Exception(PyErr);

pub type Result<T> = std::result::Result<T, Exception>;

/// A `ValueError`.
pub fn invalid(message: impl Into<String>) -> Exception {
    Exception(PyValueError::new_err(message.into()))
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted => Self(PyKeyboardInterrupt::new_err(())),
            Error::OutOfMemory { .. } => Self(PyMemoryError::new_err(error.to_string())),
            Error::External(cause) => match cause.downcast::<PyErr>() {
                Ok(raised) => Self(*raised),
                Err(other) => invalid(other.to_string()),
            },
            Error::File { path, cause } => Self(match cause.raw_os_error() {
                Some(code) => {
                    let reason = cause.to_string().replace(&format!(" (os error {code})"), "");
                    PyOSError::new_err((code, reason, path.into_os_string()))
                }
                None => PyOSError::new_err(format!("{}: {cause}", path.display())),
            }),
            other => invalid(other.to_string()),
        }
    }
}

impl From<PyErr> for Exception {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Exception> for PyErr {
    fn from(exception: Exception) -> Self {
        exception.0
    }
}

/// Carries an exception through the library, to be raised as it was on the way out.
pub fn external(error: PyErr) -> Error {
    Error::External(Box::new(error))
}
