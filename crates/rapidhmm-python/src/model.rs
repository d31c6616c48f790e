//! The model that an estimator holds: it is built from the estimator's arrays, and read back after a fit.
//!
//! A parameter is addressed by its full name, such as `transmat` or `step.mean`.

use std::iter::once;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use rapidhmm::{Column, End, Parameter, Prior, Role, Start};

use crate::array::{Array, Floats, copied};
use crate::constraints;
use crate::data::Data;
use crate::error::{Result, invalid};
use crate::formula;
use crate::mixture::either;
use crate::parts::{self, Unset};
use crate::rates;
use crate::runtime::{detached, threads};

#[pyclass(module = "rapidhmm._native")]
pub struct Model {
    /// For a mixture, this is only its [layout](rapidhmm::Mixture::layout).
    pub inner: rapidhmm::Model,
    pub mixture: Option<rapidhmm::Mixture>,
    pub threads: Option<usize>,
}

type Indices<'py> = Bound<'py, PyArray1<usize>>;

#[pymethods]
impl Model {
    /// `transitions` are the coefficients if there are `covariates`, and otherwise the matrix, or a dict that
    /// describes a kind of chain. `covariates` is a predictor, and so may `start` be. The values that go with those
    /// but are no arguments here are left to `assign`. Only a `draft` may leave parameters unset.
    #[new]
    #[pyo3(signature = (states, start, startprob, transitions, mask, covariates, emissions, n_jobs, draft=false, emission_of=None))]
    #[expect(clippy::too_many_arguments, reason = "one call from Python costs far less than one a part")]
    fn new(
        states: &Bound<'_, PyAny>,
        start: &Bound<'_, PyAny>,
        startprob: Option<&Bound<'_, PyAny>>,
        transitions: Option<&Bound<'_, PyAny>>,
        mask: Option<&Bound<'_, PyAny>>,
        covariates: Option<&Bound<'_, PyAny>>,
        emissions: &Bound<'_, PyTuple>,
        n_jobs: Option<isize>,
        draft: bool,
        emission_of: Option<Vec<usize>>,
    ) -> Result<Self> {
        let (states, unset) = (parts::count(states, "n_components")?, Unset::in_a(draft));
        let transitions = match (covariates, transitions.and_then(|given| given.cast_exact::<PyDict>().ok()))
        {
            (_, Some(description)) if description.contains("exact")? => {
                let predictor = covariates.map(formula::predictor).transpose()?.unwrap_or_default();
                rates::transitions(states, description, predictor, unset)?
            }
            (_, Some(description)) => parts::structured(states, description)?,
            (Some(covariates), _) => {
                parts::logit(states, formula::predictor(covariates)?, transitions, mask, unset)?
            }
            (None, None) => parts::constant(states, transitions, mask, unset)?,
        };
        let start = match start.cast::<PyDict>() {
            Ok(predictor) => Start::regression(states, formula::predictor(predictor)?)?,
            Err(_) => parts::start(&start.str()?.to_cow()?, states, startprob, unset)?,
        };
        let emissions = emissions
            .iter()
            .map(|emission| parts::emission(states, emission_of.as_deref(), &emission, unset));
        let inner = rapidhmm::Model::new(start, transitions, emissions.collect::<Result<_>>()?)?;
        Ok(Self::single(inner, threads(n_jobs)?))
    }

    /// Sets a parameter of the chain from the attribute of its name. Only a `draft` may leave it as None.
    fn assign(&mut self, name: &str, values: Option<&Bound<'_, PyAny>>, draft: bool) -> Result<()> {
        let attribute = format!("{name}_");
        let Some(values) = values else { return Unset::in_a(draft).check(&attribute) };
        let outcome = self.inner.update(name, |parameter| parts::assign(parameter, values));
        outcome.map_err(|error| parts::renamed(error, &attribute))
    }

    /// Says how sequences end: in one of a list of states, or with the probabilities `endprob` if `end` is "free".
    fn set_end(
        &mut self,
        end: &Bound<'_, PyAny>,
        endprob: Option<&Bound<'_, PyAny>>,
        draft: bool,
    ) -> Result<()> {
        let end = parts::end(end, self.states(), endprob, Unset::in_a(draft))?;
        self.inner = self.inner.clone().with_end(end)?;
        Ok(())
    }

    /// Makes the chain semi-Markov, with stays of the family that `options` describe and these values of its
    /// parameters. Only a `draft` may leave one as None.
    fn set_durations(
        &mut self,
        options: &Bound<'_, PyDict>,
        values: &Bound<'_, PyDict>,
        draft: bool,
    ) -> Result<()> {
        let family = pythonize::depythonize(options).map_err(PyErr::from)?;
        let mut transitions = self.inner.transitions.with_durations(family)?;
        for (name, values) in values {
            let name: &str = name.extract()?;
            let attribute = name.replace('.', "_.");
            if values.is_none() {
                Unset::in_a(draft).check(&attribute)?;
            } else {
                let assigned = parts::assign(transitions.parameters_mut().get_mut(name)?, &values);
                assigned.map_err(|error| parts::renamed(error, &attribute))?;
            }
        }
        self.inner = self.inner.clone().rebuilt(|parts| parts.transitions = transitions)?;
        Ok(())
    }

    /// The probability that a stay in each state lasts 1, 2, ..., `longest` rows.
    fn stay_probabilities<'py>(&self, py: Python<'py>, longest: usize) -> Result<Array<'py>> {
        let size = self.states().saturating_mul(longest);
        let mut table = rapidhmm::memory::with_capacity(size, format_args!("stays of up to {longest} rows"))?;
        for state in 0..self.states() {
            table.extend(self.inner.transitions.stay_probabilities(state, longest)?);
        }
        copied(py, &[self.states(), longest], &table)
    }

    /// The states that every sequence must end in, if there are such.
    fn last_states(&self) -> Option<Vec<usize>> {
        let End::Weights(weights) = &self.inner.end else { return None };
        Some((0..weights.len()).filter(|&state| weights[state] > 0.0).collect())
    }

    /// The number of states.
    #[getter]
    fn states(&self) -> usize {
        either!(self, own => own.states())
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

    /// The names of the columns that the first state depends on, if any.
    #[getter]
    fn start_covariates(&self) -> Option<&[String]> {
        Some(self.inner.start.covariates()).filter(|names| !names.is_empty())
    }

    /// The predictor of the first state, if it has covariates.
    #[getter]
    fn start_options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let predictor =
            if let Start::Regression(own) = &self.inner.start { Some(own.predictor()) } else { None };
        Ok(pythonize::pythonize(py, &predictor)?)
    }

    /// Whether any regression has a random term.
    #[getter]
    fn has_random_effects(&self) -> bool {
        self.inner.has_random_effects()
    }

    /// The options of the kind of transition, but for exact states. With covariates, they are a predictor.
    #[getter]
    fn transition_options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut options = self.inner.transitions.kind().options();
        options.as_object_mut().map(|options| options.remove("exact"));
        Ok(pythonize::pythonize(py, &options)?)
    }

    /// Whether the chain runs in continuous time.
    #[getter]
    fn is_continuous(&self) -> bool {
        self.inner.transitions.is_continuous()
    }

    /// The probability of each first state, at these values of the start's covariates.
    fn start_at(&self, covariates: Vec<f64>) -> Result<Vec<f64>> {
        Ok(self.inner.start_at(&covariates)?.to_vec())
    }

    /// The name of the kind of transition.
    #[getter]
    fn transition_kind(&self) -> &'static str {
        self.inner.transitions.kind().name()
    }

    /// The origins and the targets of the direct moves, unless all are allowed.
    fn moves<'py>(&self, py: Python<'py>) -> Option<(Indices<'py>, Indices<'py>)> {
        let moves = self.inner.transitions.direct_moves();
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
        either!(self, own => own.free_parameters())
    }

    /// For each observed column: its place among all that the model reads, the emission that describes it, and
    /// whether it holds whole numbers.
    fn observed_columns(&self) -> Vec<(usize, usize, bool)> {
        let observed = |(place, column): (usize, Column)| match column.role {
            Role::Observed(emission) => Some((place, emission, column.support.is_discrete())),
            _ => None,
        };
        self.inner.columns().into_iter().enumerate().filter_map(observed).collect()
    }

    /// The names of the parameters of the start, the transitions and the end.
    fn chain_parameters(&self) -> Vec<&str> {
        self.chain().map(Parameter::name).collect()
    }

    /// For each emission, the full name of each parameter by its plain name.
    fn emission_parameters<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let names: Vec<_> = self.inner.emissions.iter().map(|_| PyDict::new(py)).collect();
        for (name, owner, parameter) in self.inner.named_parameters() {
            if let Some(index) = owner.emission() {
                names[index].set_item(parameter.name(), name)?;
            }
        }
        Ok(names)
    }

    /// The names of the parameters that the states were told to share.
    fn shared_parameters(&self) -> Vec<String> {
        self.inner.named_parameters().filter(|(_, _, one)| one.is_tied()).map(|(name, _, _)| name).collect()
    }

    /// The values of every parameter but the random effects, by name.
    fn parameters<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
        let all = PyDict::new(py);
        for (name, _, parameter) in
            self.inner.named_parameters().filter(|(.., one)| one.random_term().is_none())
        {
            all.set_item(name, copied(py, parameter.shape(), parameter.values())?)?;
        }
        Ok(all)
    }

    /// The values of the chain's parameters, and then those of each emission's, by their plain names. Those of
    /// random terms are left out.
    fn values_by_part<'py>(&self, py: Python<'py>) -> Result<Vec<Bound<'py, PyDict>>> {
        let values = |parameters: &mut dyn Iterator<Item = &Parameter>| {
            let part = PyDict::new(py);
            for parameter in parameters.filter(|parameter| parameter.random().is_none()) {
                part.set_item(parameter.name(), copied(py, parameter.shape(), parameter.values())?)?;
            }
            Ok(part)
        };
        let emissions =
            self.inner.emissions.iter().map(|emission| values(&mut emission.parameters().list().iter()));
        once(values(&mut self.chain())).chain(emissions).collect()
    }

    /// The values of a parameter.
    fn values<'py>(&self, py: Python<'py>, name: &str) -> Result<Array<'py>> {
        let parameter = self.parameter(name)?;
        copied(py, parameter.shape(), parameter.values())
    }

    /// The values that the parameter with this intercept has where all its terms are zero.
    fn natural_values<'py>(&self, py: Python<'py>, intercept: &str) -> Result<Array<'py>> {
        let parameter = self.parameter(intercept)?;
        copied(py, parameter.shape(), &parts::natural(parameter))
    }

    /// The shape of a parameter.
    fn shape(&self, name: &str) -> Result<Vec<usize>> {
        Ok(self.parameter(name)?.shape().to_vec())
    }

    /// Whether a parameter has been given values.
    fn is_given(&self, name: &str) -> Result<bool> {
        Ok(self.parameter(name)?.given)
    }

    /// The values of a parameter that a fit leaves as they are, with NaN for the others.
    fn held_values<'py>(&self, py: Python<'py>, name: &str) -> Result<Array<'py>> {
        let parameter = self.parameter(name)?;
        let held = |(index, &value)| if parameter.is_held(index) { value } else { f64::NAN };
        copied(py, parameter.shape(), &parameter.values().iter().enumerate().map(held).collect::<Vec<_>>())
    }

    /// Whether a parameter's values move when the states are renumbered. Those of a tied emission do not.
    fn moves_with_states(&self, name: &str) -> bool {
        self.inner
            .named_parameters()
            .find(|(full, _, _)| full == name || full.strip_suffix("_intercept") == Some(name))
            .is_some_and(|(_, owner, parameter)| {
                let is_own = |index: usize| self.inner.emissions[index].emission_of().is_none();
                owner.emission().is_none_or(|index| is_own(index) && parameter.has_states())
            })
    }

    /// Holds single values of a parameter: those that are not NaN in `values`, which an error calls `title`.
    fn hold_values(
        &mut self,
        name: &str,
        values: &Bound<'_, PyAny>,
        title: &str,
        overwrite: bool,
    ) -> Result<()> {
        let parameter = self.parameter(name)?;
        let values = Floats::new(values, title)?;
        let values = parts::broadcast(&values, parameter, title)?;
        let given = Vec::from_iter(values.iter().map(|&value| (!value.is_nan()).then_some(value)));
        let meant = parameter.values_meant(name, &given).map_err(|error| parts::renamed(error, title))?;
        let values = Vec::from_iter(meant.into_iter().map(|value| value.unwrap_or(f64::NAN)));
        let held = self.inner.update(name, |parameter| constraints::hold(parameter, &values, overwrite));
        held.map_err(|error| parts::renamed(error, title))
    }

    /// Makes the states share a parameter. Values that differ are refused, unless they are to be averaged.
    fn share(&mut self, name: &str, average: bool) -> Result<()> {
        Ok(self.inner.update(name, |parameter| constraints::share(parameter, average))?)
    }

    /// Makes a fit leave a parameter as it is.
    fn hold(&mut self, name: &str) -> Result<()> {
        Ok(self.inner.hold(name)?)
    }

    /// Turns a parameter's estimate sum / count into (sum + total) / (count + weight). With no weight, that is zero.
    #[pyo3(signature = (name, total, weight=None))]
    fn set_prior(
        &mut self,
        name: &str,
        total: &Bound<'_, PyAny>,
        weight: Option<&Bound<'_, PyAny>>,
    ) -> Result<()> {
        let read = |part| Floats::new(part, name).map(|part| part.values().to_vec());
        let total = read(total)?;
        let prior = Prior { weight: weight.map_or_else(|| Ok(vec![0.0; total.len()]), read)?, total };
        Ok(self.inner.update(name, |parameter| parameter.set_prior(prior))?)
    }

    /// Sets the least value that a fit may give a parameter, for each observed column.
    fn set_floor(&mut self, name: &str, floor: Vec<f64>) -> Result<()> {
        Ok(self.inner.update(name, |parameter| {
            parameter.floor = floor;
            Ok(())
        })?)
    }

    /// Marks what the `fitted` model's fit found of single values, wherever they are still the same.
    fn take_marks(&mut self, fitted: &Self) -> Result<()> {
        Ok(constraints::take_marks(&mut self.inner, &fitted.inner)?)
    }

    /// Records which zeros an M-step from the model `before` has estimated.
    fn mark_estimates(&mut self, before: &Self) -> Result<()> {
        Ok(self.inner.mark_estimates(&before.inner)?)
    }

    /// Makes every zero count as an estimate, though it stays zero.
    fn count_zeros(&mut self) -> Result<()> {
        Ok(self.inner.update_all(|parameter| {
            parameter.count_zeros();
            Ok(())
        })?)
    }

    /// Renumbers the states, so that state k is the old state `order[k]`.
    fn permute(&mut self, order: Vec<usize>) -> Result<()> {
        Ok(self.inner.permute(&order)?)
    }

    /// The order that gives each state the number of the most similar state of `other`.
    fn alignment(&self, py: Python<'_>, other: &Self) -> Result<Vec<usize>> {
        Ok(detached(py, self.threads, || self.inner.alignment(&other.inner))?)
    }

    /// The model in a model file's text.
    #[staticmethod]
    fn from_json(text: &str) -> Result<Self> {
        Ok(Self::of(rapidhmm::ModelFile::any_from_json(text)?.model, None))
    }

    /// A pickle holds the model file's text, which every later release reads.
    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyAny>, (String,))> {
        Ok((py.get_type::<Self>().getattr("from_json")?, (either!(self, own => own.to_json())?,)))
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        Self::of(self.any(), self.threads)
    }

    /// For each emission: `family`, `options`, `width`, `columns`, `symbols` and `emission_of`.
    fn emissions<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let describe = |emission: &rapidhmm::Emission| {
            let (description, family) = (PyDict::new(py), emission.family());
            description.set_item("family", family.name())?;
            description.set_item("options", pythonize::pythonize(py, &family.options())?)?;
            description.set_item("width", emission.width())?;
            description.set_item("columns", emission.columns())?;
            description.set_item("symbols", emission.symbols())?;
            description.set_item("emission_of", emission.emission_of())?;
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
        if self.mixture.is_some() {
            return Err(invalid("a Mixture cannot answer this; ask the model of one cluster, in models_"));
        }
        self.call(py, data, |data| work(&self.inner, data))
    }

    /// As [`run`](Self::run), for work that knows whether the model is a mixture.
    pub fn call<T: Send>(
        &self,
        py: Python<'_>,
        data: &Data,
        work: impl FnOnce(&rapidhmm::Data) -> rapidhmm::Result<T> + Send,
    ) -> Result<T> {
        let view = data.view(py)?;
        detached(py, self.threads, || work(&view)).map_err(|error| data.explain(py, error))
    }

    /// The parameters of the start, the transitions and the end.
    fn chain(&self) -> impl Iterator<Item = &Parameter> {
        let (start, end) = (self.inner.start.parameters(), self.inner.end.parameter());
        start.iter().chain(self.inner.transitions.parameters().list()).chain(end)
    }

    fn parameter(&self, name: &str) -> Result<&Parameter> {
        Ok(self.inner.parameter(name)?)
    }
}
