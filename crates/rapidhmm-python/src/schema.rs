//! What a model remembers of its table, as a value that Python can keep and pickle.

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use rapidhmm_table::{Covariates, RowOrder, expand};

use crate::error::{Result, invalid};
use crate::formula::{self, Survey, Written};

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

    /// A copy with other `groups`, `labels`, `state_names`, `time`, `weights`, `order` or `unknown_missing`, or with
    /// the `design` of another schema. None forgets one.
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
                "unknown_missing" => schema.unknown_missing = value.extract()?,
                "design" => {
                    schema.design =
                        value.cast::<Self>().map(|other| other.get().0.design.clone()).unwrap_or_default()
                }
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

    /// A copy that also knows these formulas, with the levels and knots that `surveys` of the training data show.
    fn with_formulas(&self, formulas: Vec<Written>, surveys: Vec<Bound<'_, Survey>>) -> Result<Self> {
        let survey = surveys.iter().map(|survey| survey.get().0.clone()).reduce(|mut whole, part| {
            whole.merge(part);
            whole
        });
        let mut schema = self.0.clone();
        match expand(&mut schema.design, &formula::covariates(formulas), survey.as_ref()) {
            // Without data, what is missing is a fit.
            Err(error) if survey.is_none() => Err(PyAttributeError::new_err(error.to_string()).into()),
            outcome => Ok(outcome.map(|_| Self(schema))?),
        }
    }

    /// A copy that also has the formulas of another schema, which must agree on all levels and knots that both know.
    fn with_design_of(&self, other: &Self) -> Result<Self> {
        let mut schema = self.0.clone();
        schema.design.merge(&other.0.design)?;
        Ok(Self(schema))
    }

    /// The names of the `covariates`, the `shared` terms and the `offsets` that a formula stands for.
    fn predictor<'py>(&self, py: Python<'py>, formula: Written) -> Result<Bound<'py, PyAny>> {
        let predictors = expand(&mut self.0.design.clone(), &[Covariates::from(formula)], None)
            .map_err(|error| PyAttributeError::new_err(error.to_string()))?;
        Ok(pythonize::pythonize(py, &predictors[0]).map_err(PyErr::from)?)
    }

    /// What the user wrote for a predictor.
    fn written(&self, predictor: &Bound<'_, PyAny>) -> Result<Written> {
        Ok(self.0.design.written(&formula::predictor(predictor)?).into())
    }

    /// The distinct columns of a table that these covariates are made from.
    fn sources(&self, covariates: Vec<String>) -> Vec<String> {
        self.0.design.sources(covariates.iter().map(String::as_str))
    }

    /// Whether a formula makes the covariate of this name.
    fn derives(&self, name: &str) -> bool {
        self.0.design.columns.contains_key(name)
    }

    /// The levels of a random term's factor.
    fn random_levels(&self, factor: &str) -> Vec<String> {
        self.0.design.random_levels.get(factor).cloned().unwrap_or_default()
    }

    /// The factor whose levels a covariate numbers, if it is that of a random term.
    fn factor_of(&self, covariate: &str) -> Option<&str> {
        self.0.design.factor_of(covariate)
    }

    /// Whether any formula looks at earlier rows.
    #[getter]
    fn has_lags(&self) -> bool {
        self.0.design.columns.values().flat_map(|column| column.reads()).any(|(_, lag)| lag > 0)
    }

    /// The emissions for which a symbol that they do not have is a missing value.
    #[getter]
    fn unknown_missing(&self) -> Vec<usize> {
        self.0.unknown_missing.clone()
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
        self.0.missing.is_none()
            && self.0.missing_in.is_empty()
            && self.0.unknown_missing.is_empty()
            && self.0.order != Some(RowOrder::Reversed)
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
