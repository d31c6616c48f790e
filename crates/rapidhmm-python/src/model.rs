//! The model that an estimator holds: it is built from the estimator's arrays, and read back after a fit.
//!
//! A parameter is addressed by its full name, such as `transmat` or `step.mean`.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use rapidhmm::{Column, Parameter, Prior, Role, Start, Status};

use crate::array::{Array, Floats, copied};
use crate::data::Data;
use crate::error::Result;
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
        Some(self.inner.transitions.covariates()).filter(|names| !names.is_empty())
    }

    /// The origins and the targets of the moves, unless all are allowed.
    fn moves<'py>(&self, py: Python<'py>) -> Option<(Indices<'py>, Indices<'py>)> {
        let moves = self.inner.transitions.moves();
        let (origins, targets) = moves.is_listed().then(|| moves.iter().unzip())?;
        Some((PyArray1::from_vec(py, origins), PyArray1::from_vec(py, targets)))
    }

    /// The long-run share of time in each state.
    fn stationary_distribution<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        copied(py, &[self.states()], &detached(py, self.threads, || self.inner.stationary_distribution())?)
    }

    /// The probability of each move into a row that has these covariates.
    fn transitions_at<'py>(&self, py: Python<'py>, covariates: &Bound<'_, PyAny>) -> Result<Array<'py>> {
        let (transitions, covariates) = (&self.inner.transitions, Floats::new(covariates, "covariates")?);
        let probabilities = transitions.at(covariates.shaped(&[transitions.width()], "covariates")?)?;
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

    /// The names of the parameters of the start and the transitions.
    fn chain_parameters(&self) -> Vec<&'static str> {
        let emitted: usize =
            self.inner.emissions.iter().map(|emission| emission.parameters().list().len()).sum();
        let all: Vec<_> = self.inner.parameters().map(Parameter::name).collect();
        all[..all.len() - emitted].to_vec()
    }

    /// The values of a parameter.
    fn values<'py>(&self, py: Python<'py>, name: &str) -> Result<Array<'py>> {
        let parameter = self.parameter(name)?;
        copied(py, parameter.shape(), parameter.values())
    }

    /// The shape of a parameter.
    fn shape(&self, name: &str) -> Result<Vec<usize>> {
        Ok(self.parameter(name)?.shape().to_vec())
    }

    /// Whether a parameter has been given values.
    fn is_given(&self, name: &str) -> Result<bool> {
        Ok(self.parameter(name)?.given)
    }

    /// Whether a fit leaves a parameter as it is.
    fn is_held(&self, name: &str) -> Result<bool> {
        Ok(self.parameter(name)?.fixed)
    }

    /// Makes a fit leave a parameter as it is.
    fn hold(&mut self, name: &str) -> Result<()> {
        Ok(self.inner.hold(name)?)
    }

    /// Turns a parameter's estimate sum / count into (sum + total) / (count + weight).
    fn set_prior(&mut self, name: &str, total: &Bound<'_, PyAny>, weight: &Bound<'_, PyAny>) -> Result<()> {
        let read = |part| Floats::new(part, name).map(|part| part.values().to_vec());
        let prior = Prior { total: read(total)?, weight: read(weight)? };
        Ok(self.inner.update(name, |parameter| parameter.set_prior(prior))?)
    }

    /// Sets the least value that a fit may give a parameter, for each observed column.
    fn set_floor(&mut self, name: &str, floor: Vec<f64>) -> Result<()> {
        Ok(self.inner.update(name, |parameter| {
            parameter.floor = floor;
            Ok(())
        })?)
    }

    /// Marks what the `fitted` model's fit was not free to change, wherever the values are still the same.
    fn take_marks(&mut self, fitted: &Self) -> Result<()> {
        let mut originals = fitted.inner.parameters();
        Ok(self.inner.update_all(|ours| {
            if let Some(theirs) =
                originals.next().filter(|one| one.name() == ours.name() && one.axes() == ours.axes())
            {
                ours.fixed |= theirs.fixed && ours.values() == theirs.values();
                for index in 0..ours.values().len() {
                    let is_found = !matches!(theirs.status(index), Status::Free | Status::Held);
                    if is_found && !ours.is_held(index) && ours.values()[index] == theirs.values()[index] {
                        ours.set_status(index, theirs.status(index));
                    }
                }
            }
            Ok(())
        })?)
    }

    /// The model in a model file's text.
    #[staticmethod]
    fn from_json(text: &str) -> Result<Self> {
        Ok(Self { inner: rapidhmm::Model::from_json(text)?, threads: None })
    }

    /// A pickle holds the model file's text, which every later release reads.
    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyAny>, (String,))> {
        Ok((py.get_type::<Self>().getattr("from_json")?, (self.inner.to_json()?,)))
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        Self { inner: self.inner.clone(), threads: self.threads }
    }

    /// For each emission: `family`, `options`, `width`, `columns`, `symbols`, and the full name of
    /// each of its `parameters`.
    fn emissions<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let describe = |(index, emission): (usize, &rapidhmm::Emission)| {
            let (description, family) = (PyDict::new(py), emission.family());
            let names = emission.parameters().list().iter().map(Parameter::name);
            let names = names.map(|name| (name, self.full_name(Some(index), name))).into_py_dict(py)?;
            description.set_item("family", family.name())?;
            description.set_item("options", pythonize::pythonize(py, &family.options())?)?;
            description.set_item("width", emission.width())?;
            description.set_item("columns", emission.columns())?;
            description.set_item("symbols", emission.symbols())?;
            description.set_item("parameters", names)?;
            Ok(description)
        };
        self.inner.emissions.iter().enumerate().map(describe).collect()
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

    /// The full name of a parameter of the emission with this index, or else of the chain.
    pub fn full_name(&self, emission: Option<usize>, name: &str) -> String {
        let mut all = self.inner.named_parameters();
        let found =
            all.find(|(_, owner, parameter)| owner.emission() == emission && parameter.name() == name);
        found.map_or_else(|| name.into(), |(full, _, _)| full)
    }

    fn parameter(&self, name: &str) -> Result<&Parameter> {
        Ok(self.inner.parameter(name)?)
    }
}
