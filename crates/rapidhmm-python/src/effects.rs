//! What the plots of a model show: effects, histograms and checks of residuals.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use rapidhmm::Role;
use rapidhmm::analysis::{Band, ErrorMethod, Histogram, ResidualCheck};
use rapidhmm_table::Setting;

use crate::array::{Array, copied};
use crate::data::Data;
use crate::error::Result;
use crate::mixture::either;
use crate::model::Model;
use crate::table::Reading;

/// A number, or a level of a factor.
#[derive(FromPyObject, IntoPyObject)]
pub enum Value {
    Level(String),
    Number(f64),
}

/// The fields of `rapidhmm._effects.Effects` along one source. Each band is an array of its estimate and its two edges.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are those of the Python method")]
pub fn effects<'py>(
    py: Python<'py>,
    model: &Model,
    reading: &Reading,
    data: &Data,
    name: &str,
    at: Vec<(String, Value)>,
    level: f64,
    sandwich: bool,
) -> Result<Bound<'py, PyDict>> {
    let setting = |(name, value)| match value {
        Value::Level(level) => (name, Setting::Level(level)),
        Value::Number(number) => (name, Setting::Number(number)),
    };
    let (reading, at) = (reading.inner(), Vec::from_iter(at.into_iter().map(setting)));
    let sweep = py.detach(|| reading.sweep(&model.inner, name, &at))?;
    let grids = std::slice::from_ref(&sweep.grid);
    let found = model
        .run(py, data, |model, data| {
            model.effects_by(data, grids, level, ErrorMethod::sandwich_if(sandwich))
        })?
        .remove(0);

    let (points, states) = (sweep.values.len(), model.inner.states());
    let array = |band: &Band| {
        let shape = [3, points, states, band.estimate.len() / (points * states)];
        copied(py, &shape, &[&band.estimate[..], &band.lower, &band.upper].concat())
    };
    let arrays = |bands: &[Option<Band>]| {
        bands.iter().map(|band| band.as_ref().map(array).transpose()).collect::<Result<Vec<_>>>()
    };
    let value = |(name, setting)| match setting {
        Setting::Level(level) => (name, Value::Level(level)),
        Setting::Number(number) => (name, Value::Number(number)),
    };
    let depends = |role: Role| sweep.roles.contains(&role);
    let emissions = model.inner.emissions.iter().enumerate();
    let columns = emissions.flat_map(|(index, one)| vec![depends(Role::Covariate(index)); one.width()]);

    let fields = PyDict::new(py);
    fields.set_item(
        "depends",
        (depends(Role::Start), depends(Role::Transition), columns.collect::<Vec<_>>()),
    )?;
    fields.set_item("is_periodic", sweep.grid.rows_per_point.is_some())?;
    fields.set_item("values", sweep.values)?;
    fields.set_item("levels", sweep.levels)?;
    fields.set_item("held", Vec::from_iter(sweep.held.into_iter().map(value)))?;
    fields.set_item("start", array(&found.start)?)?;
    fields.set_item("transitions", array(&found.transitions)?)?;
    fields.set_item("occupancy", array(&found.occupancy)?)?;
    fields.set_item("means", arrays(&found.means)?)?;
    fields.set_item("probabilities", arrays(&found.probabilities)?)?;
    Ok(fields)
}

/// The edges, the shares, the points and the states' curves of each of these observed columns.
#[pyfunction]
pub fn histograms<'py>(
    py: Python<'py>,
    model: &Model,
    data: &Data,
    columns: Vec<usize>,
) -> Result<Vec<[Array<'py>; 4]>> {
    let states = Vec::from_iter(0..model.inner.states());
    let found = model.run(py, data, |model, data| {
        let posteriors = model.posteriors(data)?;
        columns.iter().map(|&column| model.histogram(data, &posteriors, column, &states)).collect()
    });
    let arrays = |Histogram { edges, shares, points, curves, .. }| {
        let list = |values: &[f64]| copied(py, &[values.len()], values);
        Ok([
            list(&edges)?,
            list(&shares)?,
            list(&points)?,
            copied(py, &[curves.len(), points.len()], &curves.concat())?,
        ])
    };
    found.and_then(|found: Vec<_>| found.into_iter().map(arrays).collect())
}

/// Pairs of quantiles, the autocorrelations and their bound.
type Check = (Vec<(f64, f64)>, Vec<f64>, f64);

/// The check of the residuals of each of these observed columns, unless it has too few.
#[pyfunction]
pub fn residual_checks(
    py: Python<'_>,
    model: &Model,
    data: &Data,
    columns: Vec<usize>,
    seed: u64,
) -> Result<Vec<Option<Check>>> {
    model.call(py, data, |data| {
        let width = model.inner.observed_width();
        let mut residuals = rapidhmm::memory::zeros(data.rows() * width, format_args!("the residuals"))?;
        either!(model, own => own.residuals_into(data, seed, &mut residuals))?;
        let check = |&column: &usize| {
            let check = ResidualCheck::of(&residuals, width, column, data.sequences())?;
            Some((check.quantiles, check.autocorrelations, check.bound))
        };
        Ok(columns.iter().map(check).collect())
    })
}
