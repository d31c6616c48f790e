//! The model file.

use std::path::PathBuf;

use pyo3::prelude::*;
use rapidhmm::ModelFile;

use crate::error::Result;
use crate::model::Model;

/// Writes the model with its notes, whole or not at all.
#[pyfunction]
pub fn save(model: &Model, notes: &Bound<'_, PyAny>, path: PathBuf) -> Result<()> {
    let file = ModelFile {
        notes: pythonize::depythonize(notes).map_err(PyErr::from)?,
        ..ModelFile::new(model.inner.clone())
    };
    Ok(notes.py().detach(|| file.save(path))?)
}

/// Reads a model and its notes.
#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf) -> Result<(Model, Bound<'_, PyAny>)> {
    let ModelFile { model, notes, .. } = py.detach(|| ModelFile::load(path))?;
    Ok((Model { inner: model, threads: None }, pythonize::pythonize(py, &notes).map_err(PyErr::from)?))
}
