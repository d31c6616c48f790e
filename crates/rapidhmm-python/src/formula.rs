//! What formulas learn of a table, and what their lags remember of a sequence.

use pyo3::prelude::*;
use rapidhmm::regression::Predictor;
use rapidhmm_table::{Covariates, Formula};

use crate::error::{Result, invalid};

/// A formula, or the names of columns.
#[derive(FromPyObject, IntoPyObject)]
pub enum Written {
    Formula(String),
    List(Vec<String>),
}

impl From<Written> for Covariates {
    fn from(written: Written) -> Self {
        match written {
            Written::Formula(text) => Self::Formula(text),
            Written::List(names) => Self::List(names),
        }
    }
}

impl From<Covariates> for Written {
    fn from(covariates: Covariates) -> Self {
        match covariates {
            Covariates::Formula(text) => Self::Formula(text),
            Covariates::List(names) => Self::List(names),
        }
    }
}

pub fn covariates(formulas: Vec<Written>) -> Vec<Covariates> {
    formulas.into_iter().map(Covariates::from).collect()
}

/// The predictor in a dict of `covariates`, `shared` and `offsets`.
pub fn predictor(description: &Bound<'_, PyAny>) -> PyResult<Predictor> {
    Ok(pythonize::depythonize(description)?)
}

/// The columns that a formula reads, in a table that has these `names` if they are known.
#[pyfunction]
pub fn formula_sources(formula: String, names: Option<Vec<String>>) -> Result<Vec<String>> {
    Ok(Formula::new(&Covariates::Formula(formula), names.as_deref())?.sources())
}

/// The levels and the spread of some training rows.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct Survey(pub rapidhmm_table::Survey);

#[pymethods]
impl Survey {
    #[staticmethod]
    fn from_json(text: &str) -> Result<Self> {
        serde_json::from_str(text)
            .map(Self)
            .map_err(|error| invalid(format!("the survey is damaged: {error}")))
    }

    /// One that is sent to another process keeps only so many of a spline's values.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (String,))> {
        const MOST_VALUES: usize = 50_000;
        let mut survey = self.0.clone();
        survey.thin(MOST_VALUES);
        Ok((
            py.get_type::<Self>().getattr("from_json")?,
            (serde_json::to_string(&survey).unwrap_or_default(),),
        ))
    }
}

/// What the lags of a model remember of a sequence. A new one is that of a sequence without rows.
#[pyclass(frozen, module = "rapidhmm._native")]
#[derive(Default)]
pub struct Past(pub rapidhmm_table::Past);

#[pymethods]
impl Past {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// The same past, from whose last row the times of the rows to come are counted.
    fn at_time_zero(&self) -> Self {
        Self(self.0.clone().at_time_zero())
    }
}
