//! A model that lives for one call: it is built from an estimator's arrays, and read back after a fit.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use rapidhmm::transition::Rule;
use rapidhmm::{Column, Parameter, Prior, Role, Start};

use crate::array::{Array, Floats, copied};
use crate::data::Data;
use crate::error::{Result, invalid};
use crate::parts::{self, Unset};
use crate::runtime::{detached, threads};

#[pyclass(module = "rapidhmm._native")]
pub struct Model {
    pub inner: rapidhmm::Model,
    pub threads: Option<usize>,
}

type Indices<'py> = Bound<'py, PyArray1<usize>>;

#[pymethods]
impl Model {
    /// `transitions` are the coefficients if there are `covariates`, and otherwise the matrix. Only a `draft`
    /// may leave parameters unset.
    #[new]
    #[pyo3(signature = (states, start, startprob, transitions, mask, covariates, emissions, n_jobs, draft=false))]
    #[expect(clippy::too_many_arguments, reason = "one call from Python costs far less than one a part")]
    fn new(
        states: &Bound<'_, PyAny>,
        start: &str,
        startprob: Option<&Bound<'_, PyAny>>,
        transitions: Option<&Bound<'_, PyAny>>,
        mask: Option<&Bound<'_, PyAny>>,
        covariates: Option<Vec<String>>,
        emissions: &Bound<'_, PyTuple>,
        n_jobs: Option<isize>,
        draft: bool,
    ) -> Result<Self> {
        let (states, unset) =
            (parts::count(states, "n_components")?, if draft { Unset::Allowed } else { Unset::Refused });
        let transitions = match covariates {
            Some(covariates) => parts::logit(states, covariates, transitions, mask, unset)?,
            None => parts::constant(states, transitions, mask, unset)?,
        };
        let start = parts::start(start, states, startprob, unset)?;
        let emissions = emissions.iter().map(|emission| parts::emission(states, &emission, unset));
        let inner = rapidhmm::Model::new(start, transitions, emissions.collect::<Result<_>>()?)?;
        Ok(Self { inner, threads: threads(n_jobs)? })
    }

    /// The number of states.
    #[getter]
    fn states(&self) -> usize {
        self.inner.states()
    }

    /// Whether every parameter has been given values.
    #[getter]
    fn is_complete(&self) -> bool {
        self.inner.parameters().all(|parameter| parameter.given)
    }

    /// Whether the start is the stationary distribution.
    #[getter]
    fn starts_stationary(&self) -> bool {
        matches!(self.inner.start, Start::Stationary)
    }

    /// The names of the columns that drive the transitions, if any do.
    #[getter]
    fn covariates(&self) -> Option<&[String]> {
        if let Rule::Logit(logit) = self.inner.transitions.rule() { Some(logit.covariates()) } else { None }
    }

    /// The origins and the targets of the moves, unless all are allowed.
    fn moves<'py>(&self, py: Python<'py>) -> Option<(Indices<'py>, Indices<'py>)> {
        let moves = self.inner.transitions.moves();
        let (origins, targets) = moves.is_listed().then(|| moves.iter().unzip())?;
        Some((PyArray1::from_vec(py, origins), PyArray1::from_vec(py, targets)))
    }

    /// The probability of each first state.
    fn startprob<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        copied(py, &[self.states()], &self.inner.start_probabilities()?)
    }

    /// The long-run share of time in each state.
    fn stationary_distribution<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        copied(py, &[self.states()], &detached(py, self.threads, || self.inner.stationary_distribution())?)
    }

    /// The probability of each move into a row that has these covariates.
    fn transitions_at<'py>(&self, py: Python<'py>, covariates: &Bound<'_, PyAny>) -> Result<Array<'py>> {
        let (transitions, covariates) = (&self.inner.transitions, Floats::new(covariates, "covariates")?);
        let probabilities = transitions.at(covariates.shaped(&[transitions.width()], "covariates")?);
        copied(py, &[probabilities.len()], &probabilities)
    }

    /// The number of values that a fit is free to choose.
    fn free_parameters(&self) -> usize {
        self.inner.free_parameters()
    }

    /// For each observed column, the emission that describes it and whether it holds whole numbers.
    fn observed_columns(&self) -> Vec<(usize, bool)> {
        let observed = |column: Column| match column.role {
            Role::Observed(emission) => Some((emission, column.support.is_discrete())),
            _ => None,
        };
        self.inner.columns().into_iter().filter_map(observed).collect()
    }

    /// The values of a parameter of the emission with this index, or else of the start or the transitions.
    fn values<'py>(&mut self, py: Python<'py>, emission: Option<usize>, name: &str) -> Result<Array<'py>> {
        let parameter = self.parameter(emission, name)?;
        copied(py, parameter.shape(), parameter.values())
    }

    /// The shape of a parameter.
    fn shape(&mut self, emission: Option<usize>, name: &str) -> Result<Vec<usize>> {
        Ok(self.parameter(emission, name)?.shape().to_vec())
    }

    /// Whether a parameter has been given values.
    fn is_given(&mut self, emission: Option<usize>, name: &str) -> Result<bool> {
        Ok(self.parameter(emission, name)?.given)
    }

    /// Whether a fit leaves a parameter as it is.
    fn is_held(&mut self, emission: Option<usize>, name: &str) -> Result<bool> {
        Ok(self.parameter(emission, name)?.fixed)
    }

    /// Makes a fit leave a parameter as it is.
    fn hold(&mut self, emission: Option<usize>, name: &str) -> Result<()> {
        self.parameter(emission, name)?.fixed = true;
        Ok(())
    }

    /// Turns a parameter's estimate sum / count into (sum + total) / (count + weight).
    fn set_prior(
        &mut self,
        emission: Option<usize>,
        name: &str,
        total: &Bound<'_, PyAny>,
        weight: &Bound<'_, PyAny>,
    ) -> Result<()> {
        let read = |part| Floats::new(part, name).map(|part| part.values().to_vec());
        Ok(self.parameter(emission, name)?.set_prior(Prior { total: read(total)?, weight: read(weight)? })?)
    }

    /// Sets the least value that a fit may give a parameter, for each observed column.
    fn set_floor(&mut self, emission: usize, name: &str, floor: Vec<f64>) -> Result<()> {
        self.parameter(Some(emission), name)?.floor = floor;
        Ok(())
    }

    /// Tells an emission the names of its columns and the text of its symbols.
    fn name(
        &mut self,
        emission: usize,
        columns: Option<Vec<String>>,
        symbols: Option<Vec<String>>,
    ) -> Result<()> {
        let emission = self.emission(emission)?;
        if let Some(columns) = columns {
            *emission = emission.clone().named(columns)?;
        }
        if let Some(symbols) = symbols {
            *emission = emission.clone().with_symbols(symbols)?;
        }
        Ok(())
    }

    /// For each emission: `family`, `options`, `width`, `columns`, `symbols`, and the names of its
    /// `parameters`.
    fn emissions<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let describe = |emission: &rapidhmm::Emission| {
            let (description, family) = (PyDict::new(py), emission.family());
            let names: Vec<_> = emission.parameters().list().iter().map(Parameter::name).collect();
            description.set_item("family", family.name())?;
            description.set_item("options", pythonize::pythonize(py, &family.options())?)?;
            description.set_item("width", emission.width())?;
            description.set_item("columns", emission.columns())?;
            description.set_item("symbols", emission.symbols())?;
            description.set_item("parameters", names)?;
            Ok(description)
        };
        self.inner.emissions.iter().map(describe).collect()
    }
}

impl Model {
    /// Runs the library on these data without the GIL. An error names the place of a bad value.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        data: &Data,
        work: impl FnOnce(&rapidhmm::Model, &rapidhmm::Data) -> rapidhmm::Result<T> + Send,
    ) -> Result<T> {
        let view = data.view(py)?;
        detached(py, self.threads, || work(&self.inner, &view)).map_err(|error| data.explain(py, error))
    }

    pub fn emission(&mut self, index: usize) -> Result<&mut rapidhmm::Emission> {
        self.inner.emissions.get_mut(index).ok_or_else(|| invalid(format!("there is no emission {index}")))
    }

    fn parameter(&mut self, emission: Option<usize>, name: &str) -> Result<&mut Parameter> {
        if let Some(index) = emission {
            return Ok(self.emission(index)?.parameters_mut().get_mut(name)?);
        }
        let found = self.inner.parameters_mut().find(|parameter| parameter.name() == name);
        found.ok_or_else(|| invalid(format!("this model has no parameter {name}")))
    }
}
