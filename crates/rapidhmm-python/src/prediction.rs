//! Forecasts and one-step predictions.

use pyo3::prelude::*;
use rapidhmm::analysis::Prediction;

use crate::array::{Array, copied};
use crate::data::Data;
use crate::error::Result;
use crate::mixture::either;
use crate::model::Model;
use crate::parts::count;
use crate::runtime::detached;

fn boxed(prediction: impl Prediction + 'static) -> Box<dyn Prediction> {
    Box::new(prediction)
}

/// The distribution of the rows after the last sequence, or after each. Every table is sequences × steps × values.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct Forecast {
    each: Vec<Box<dyn Prediction>>,
    steps: usize,
    threads: Option<usize>,
}

#[pymethods]
impl Forecast {
    /// `futures` has the covariates of the steps: once, or once for each sequence.
    #[new]
    fn new(
        model: &Model,
        data: &Data,
        steps: &Bound<'_, PyAny>,
        futures: Vec<Option<Bound<'_, Data>>>,
        each: bool,
    ) -> Result<Self> {
        let (py, steps) = (steps.py(), count(steps, "steps")?);
        let mut covariates = Vec::new();
        for future in &futures {
            let view = future.as_ref().map(|future| future.get().view(py)).transpose()?;
            if let Some(future) = future {
                let checked = model.inner.check_covariates(view.as_ref(), steps);
                checked.map_err(|error| future.get().explain(py, error))?;
            }
            covariates.push(view);
        }
        let each = model.call(py, data, |data| match &covariates[..] {
            [common] if each => {
                either!(model, own => Ok(own.forecast_each(data, steps, common.as_ref())?.into_iter().map(boxed).collect()))
            }
            [last] => Ok(vec![either!(model, own => boxed(own.forecast(data, steps, last.as_ref())?))]),
            futures => {
                model.inner.check_data(data)?;
                let forecast = |(rows, future): (_, &Option<_>)| {
                    let data = data.excerpt(vec![rows])?;
                    either!(model, own => own.forecast(&data, steps, future.as_ref()).map(boxed))
                };
                data.sequences().iter().zip(futures).map(forecast).collect()
            }
        })?;
        Ok(Self { each, steps, threads: model.threads })
    }

    fn state_probabilities<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        self.table(py, &[], |forecast| Ok(forecast.state_probabilities().to_vec()))
    }

    fn mean<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        self.table(py, &[], |forecast| forecast.mean())
    }

    fn probabilities<'py>(&self, py: Python<'py>, column: usize) -> Result<Array<'py>> {
        self.table(py, &[], |forecast| forecast.probabilities(column))
    }

    /// The levels are the first axis.
    fn quantiles<'py>(&self, py: Python<'py>, levels: Vec<f64>) -> Result<Bound<'py, PyAny>> {
        let table = self.table(py, &[levels.len()], |forecast| forecast.quantiles(&levels))?;
        Ok(table.call_method1("swapaxes", (0, 1))?)
    }
}

impl Forecast {
    /// One table of each sequence's forecast, which has the axes `before` its steps.
    fn table<'py>(
        &self,
        py: Python<'py>,
        before: &[usize],
        of: impl Fn(&dyn Prediction) -> rapidhmm::Result<Vec<f64>> + Sync,
    ) -> Result<Array<'py>> {
        let tables = detached(py, self.threads, || {
            self.each.iter().map(|one| of(&**one)).collect::<rapidhmm::Result<Vec<_>>>()
        })?;
        let width = tables[0].len() / (self.steps * before.iter().product::<usize>()).max(1);
        copied(py, &[&[tables.len()], before, &[self.steps, width]].concat(), &tables.concat())
    }
}

/// Each row's prediction from the rows before it. Every table has its rows in the order of the input.
#[pyclass(frozen, module = "rapidhmm._native")]
pub struct OneStep {
    inner: Box<dyn Prediction>,
    data: Py<Data>,
    threads: Option<usize>,
}

#[pymethods]
impl OneStep {
    #[new]
    fn new(py: Python<'_>, model: &Model, data: Py<Data>) -> Result<Self> {
        let inner =
            model.call(py, data.get(), |data| either!(model, own => own.one_step(data).map(boxed)))?;
        Ok(Self { inner, data, threads: model.threads })
    }

    fn state_probabilities<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        self.table(py, &[], self.inner.state_probabilities())
    }

    fn log_density<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        self.table(py, &[], self.inner.log_density())
    }

    fn mean<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        self.table(py, &[], &detached(py, self.threads, || self.inner.mean())?)
    }

    fn probabilities<'py>(&self, py: Python<'py>, column: usize) -> Result<Array<'py>> {
        self.table(py, &[], &detached(py, self.threads, || self.inner.probabilities(column))?)
    }

    /// The levels are the first axis.
    fn quantiles<'py>(&self, py: Python<'py>, levels: Vec<f64>) -> Result<Array<'py>> {
        self.table(py, &[levels.len()], &detached(py, self.threads, || self.inner.quantiles(&levels))?)
    }
}

impl OneStep {
    fn table<'py>(&self, py: Python<'py>, before: &[usize], values: &[f64]) -> Result<Array<'py>> {
        let rows = self.inner.log_density().len();
        let width = values.len() / (rows * before.iter().product::<usize>()).max(1);
        self.data.get().restore(copied(py, &[before, &[rows, width]].concat(), values)?, before.len())
    }
}

/// The places, among the observed columns, of those that are categorical or binary.
#[pyfunction]
pub fn symbol_columns(model: &Model) -> Vec<usize> {
    let supports = model.inner.emissions.iter().flat_map(|one| vec![one.family().support(); one.width()]);
    supports.enumerate().filter(|(_, support)| support.symbols().is_some()).map(|(place, _)| place).collect()
}
