//! Chains in continuous time.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use rapidhmm::analysis::{Band, ErrorMethod};
use rapidhmm::regression::Predictor;
use rapidhmm::{Error, Transitions};

use crate::array::{Array, Floats, copied};
use crate::data::Data;
use crate::error::Result;
use crate::model::Model;
use crate::parts::{self, Unset, renamed};

/// What `rapidhmm._rates.described` gives.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Described<'py> {
    exact: Vec<usize>,
    mask: Option<Vec<bool>>,
    rates: Option<Bound<'py, PyAny>>,
    coefficients: Option<Bound<'py, PyAny>>,
}

/// The rates that a dict describes. Their coefficients, if there are any, take the place of the matrix.
pub fn transitions(
    states: usize,
    description: &Bound<'_, PyDict>,
    predictor: Predictor,
    unset: Unset,
) -> Result<Transitions> {
    let Described { exact, mask, rates, coefficients } = description.extract()?;
    let transitions = Transitions::rates(states, mask.as_deref(), predictor, &exact)?;
    match (coefficients, rates) {
        (Some(coefficients), _) => parts::with_coefficients(transitions, &coefficients),
        (None, Some(rates)) => {
            let rates = Floats::new(&rates, "rates_")?;
            transitions
                .with_rates(rates.shaped(&[states, states], "rates_")?)
                .map_err(|error| renamed(error, "rates_"))
        }
        (None, None) => unset.check("rates_").map(|()| transitions),
    }
}

/// The states whose entry is seen at its very time.
#[pyfunction]
pub fn exact_states(model: &Model) -> &[usize] {
    model.inner.transitions.exact_states()
}

/// The matrix Q at these covariates, or with an `elapsed` time exp(Qt).
#[pyfunction]
pub fn rate_matrix<'py>(
    py: Python<'py>,
    model: &Model,
    covariates: Vec<f64>,
    elapsed: Option<f64>,
) -> Result<Array<'py>> {
    let (transitions, states) = (&model.inner.transitions, model.inner.states());
    let matrix = match elapsed {
        Some(elapsed) => transitions.over(&covariates, elapsed)?,
        None => transitions
            .rate_matrix(&covariates)?
            .ok_or_else(|| Error::Input("the chain has no rates".into()))?,
    };
    copied(py, &[states, states], &matrix)
}

/// The rates, the mean stays and the transitions, and the hazard ratios by term. Each is an array of its estimate and
/// its two edges.
type Bands<'py> = ([Array<'py>; 3], Vec<(String, Array<'py>)>);

/// The fields of `rapidhmm._rates.RateEstimates`.
#[pyfunction]
pub fn rate_estimates<'py>(
    py: Python<'py>,
    model: &Model,
    data: &Data,
    covariates: Vec<f64>,
    elapsed: Vec<f64>,
    level: f64,
    sandwich: bool,
) -> Result<Bands<'py>> {
    let found = model.run(py, data, |model, data| {
        model.rate_estimates(data, &covariates, &elapsed, level, ErrorMethod::sandwich_if(sandwich))
    })?;
    let states = model.inner.states();
    let array = |band: &Band, shape: &[usize]| {
        copied(py, &[&[3], shape].concat(), &[&band.estimate[..], &band.lower, &band.upper].concat())
    };
    let ratios =
        found.hazard_ratios.iter().map(|(term, band)| Ok((term.clone(), array(band, &[states, states])?)));
    let bands = [
        array(&found.rates, &[states, states])?,
        array(&found.mean_stays, &[states])?,
        array(&found.transitions, &[elapsed.len(), states, states])?,
    ];
    Ok((bands, ratios.collect::<Result<_>>()?))
}
