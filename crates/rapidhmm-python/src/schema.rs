//! What a model remembers of its table, as a value that Python can keep and pickle.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use rapidhmm_table::RowOrder;

use crate::error::{Result, invalid};

/// How a table becomes a model's data. It never changes: `replace` gives a new one.
#[pyclass(frozen, eq, module = "rapidhmm._native")]
#[derive(Clone, Default, PartialEq)]
pub struct Schema(pub rapidhmm_table::Schema);

#[pymethods]
impl Schema {
    #[new]
    #[pyo3(signature = (**changes))]
    fn new(changes: Option<&Bound<'_, PyDict>>) -> Result<Self> {
        Self::default().replace(changes)
    }

    /// A copy with other `groups`, `labels`, `state_names`, `time`, `weights` or `order`. None forgets one.
    #[pyo3(signature = (**changes))]
    fn replace(&self, changes: Option<&Bound<'_, PyDict>>) -> Result<Self> {
        let mut schema = self.0.clone();
        for (name, value) in changes.into_iter().flatten() {
            let names = || value.extract::<Option<Vec<String>>>();
            match &*name.extract::<String>()? {
                "groups" => schema.groups = names()?,
                "labels" => schema.labels = value.extract()?,
                "state_names" => schema.states = names()?.unwrap_or_default(),
                "time" => schema.time = names()?.unwrap_or_default(),
                "weights" => schema.weights = value.extract()?,
                "order" if value.is_none() => schema.order = None,
                "order" => {
                    let wrong = |_| {
                        invalid(format!("order must be \"time\", \"rows\" or \"reversed\", not {value:?}"))
                    };
                    schema.order = Some(pythonize::depythonize(&value).map_err(wrong)?);
                }
                other => return Err(invalid(format!("a schema has no {other}"))),
            }
        }
        Ok(Self(schema))
    }

    /// The columns that tell sequences apart. An empty list says that all rows are one sequence.
    #[getter]
    fn groups(&self) -> Option<Vec<String>> {
        self.0.groups.clone()
    }

    /// The column of known states.
    #[getter]
    fn labels(&self) -> Option<&str> {
        self.0.labels.as_deref()
    }

    /// The name of each state, if the labels were names.
    #[getter]
    fn state_names(&self) -> Option<Vec<String>> {
        Some(self.0.states.clone()).filter(|names| !names.is_empty())
    }

    /// The column of times, or the columns of its parts.
    #[getter]
    fn time(&self) -> Option<Vec<String>> {
        Some(self.0.time.clone()).filter(|names| !names.is_empty())
    }

    /// The column of the sequences' weights.
    #[getter]
    fn weights(&self) -> Option<&str> {
        self.0.weights.as_deref()
    }

    /// Whether the values and the order of a plain array of numbers stand as they are.
    #[getter]
    pub fn is_plain(&self) -> bool {
        self.0.missing.is_none() && self.0.missing_in.is_empty() && self.0.order != Some(RowOrder::Reversed)
    }

    /// Reads the text that the model file has for a schema.
    #[staticmethod]
    fn from_json(text: &str) -> Result<Self> {
        serde_json::from_str(text)
            .map(Self)
            .map_err(|error| invalid(format!("the schema is damaged: {error}")))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>)> {
        Ok((py.get_type::<Self>().getattr("from_json")?, PyTuple::new(py, [self.json()])?))
    }

    fn __repr__(&self) -> String {
        format!("Schema({})", self.json())
    }
}

impl Schema {
    fn json(&self) -> String {
        serde_json::to_string(&self.0).unwrap_or_default()
    }
}
