//! The model file.

use std::path::PathBuf;

use pyo3::prelude::*;
use rapidhmm::ModelFile;

use crate::error::Result;
use crate::model::Model;
use crate::schema::Schema;

/// Writes the model with its schema and its notes, whole or not at all.
#[pyfunction]
pub fn save(model: &Model, schema: &Schema, notes: &Bound<'_, PyAny>, path: PathBuf) -> Result<()> {
    let file = ModelFile {
        schema: schema.0.clone(),
        notes: pythonize::depythonize(notes).map_err(PyErr::from)?,
        ..ModelFile::new(model.any())
    };
    Ok(notes.py().detach(|| file.save(path))?)
}

/// Reads a model, its schema and its notes.
#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf) -> Result<(Model, Schema, Bound<'_, PyAny>)> {
    let ModelFile { model, schema, notes, .. } = py.detach(|| ModelFile::load_any(path))?;
    Ok((Model::of(model, None), Schema(schema), pythonize::pythonize(py, &notes).map_err(PyErr::from)?))
}
