//! Any family, with some of its parameters given by linear predictors.

mod columns;
mod parts;
mod response;
mod symbols;

use std::collections::BTreeMap;
use std::sync::Arc;

use parts::Part;
pub(super) use parts::Parts;
pub use response::{Linked, MOST_LINKED, Responder, Response, Slope};
use symbols::SymbolDensity;

use super::collapse::{UNUSED, judge};
use super::{Collapse, Density, Estimate, Family, Spread, fit_weighted};
use crate::error::require;
use crate::regression::{Design, Predictor};
use crate::{Axis, Domain, Error, Parameter, Parameters, Result, Rng, Support};

/// The Newton steps that a first guess takes from the base family's.
const GUESS_STEPS: usize = 4;

/// The family that `base` makes from its own options, with the regression that the other options describe.
pub(super) fn from_options(
    name: &str,
    mut options: serde_json::Value,
    base: impl FnOnce(serde_json::Value) -> Result<Arc<dyn Family>>,
) -> Result<Arc<dyn Family>> {
    let mut take = |key| options.as_object_mut()?.remove(key).filter(|value| !value.is_null());
    let predictors: BTreeMap<String, Predictor> =
        take("regression").map_or(Ok(BTreeMap::new()), |value| crate::file::from_options(name, value))?;
    let penalty = take("penalty").map_or(Ok(0.0), |value| crate::file::from_options(name, value))?;
    with_regression(base(options)?, predictors, penalty)
}

/// A family whose named parameters depend on covariates, each through its usual link. The name `mean` stands for the
/// first parameter of a family that has none of that name. A fit subtracts half the `penalty` times the square of each
/// coefficient but the intercepts.
///
/// A parameter `p` gives way to `p_intercept`, `p_coefficients` and `p_shared`, on the scale of the link, and to
/// `p_sd(id)` and `p_random(id)` for a random term. But a plain
/// regression of a Gaussian's mean has a closed form, and comes back as a [`Gaussian`](super::Gaussian) with covariates.
///
/// ```
/// use std::sync::Arc;
///
/// use rapidhmm::emission::{Poisson, with_regression};
/// use rapidhmm::{Emission, regression::Predictor};
///
/// let family = with_regression(Arc::new(Poisson), [("rate", Predictor::of(["heat"]))], 0.0)?;
/// let calls = Emission::of(family, 2, 1)?.with("rate_intercept", &[0.0, 1.0])?.with("rate_coefficients", &[0.5, 2.0])?;
/// assert_eq!(calls.density()?.mean(1, 0, &[3.0]), 7_f64.exp());
/// # Ok::<(), rapidhmm::Error>(())
/// ```
pub fn with_regression(
    base: Arc<dyn Family>,
    predictors: impl IntoIterator<Item = (impl AsRef<str>, Predictor)>,
    penalty: f64,
) -> Result<Arc<dyn Family>> {
    require!(
        (0.0..=f64::MAX).contains(&penalty),
        "penalty must be a finite number of zero or more, not {penalty}"
    );
    let given =
        Vec::from_iter(predictors.into_iter().filter(|(_, predictor)| predictor.columns().next().is_some()));
    if given.is_empty() {
        return Ok(base);
    }
    let (family, names) = (base.name(), Vec::from_iter(base.parameters(1, 1)?.iter().map(Parameter::name)));
    let mut predictors = vec![Predictor::default(); names.len()];
    for (name, predictor) in &given {
        let (name, listed) = (name.as_ref(), names.join(", "));
        let place =
            names.iter().position(|own| *own == name).or((name == "mean" && !names.is_empty()).then_some(0));
        let place = place.ok_or_else(|| {
            Error::Input(format!(
                "covariates name the parameter {name:?}, but the {family} family has {listed}"
            ))
        })?;
        require!(predictors[place] == Predictor::default(), "{} is given covariates twice", names[place]);
        predictors[place] = predictor.clone();
    }
    if let [(name, Predictor { covariates, shared, offsets, random })] = &given[..]
        && (name.as_ref(), penalty, shared.len() + offsets.len() + random.len()) == ("mean", 0.0, 0)
        && let Some(closed_form) = base.with_covariates(covariates)
    {
        return Ok(closed_form);
    }
    let Some(responder) = base.responder().filter(|responder| responder.links.len() == names.len()) else {
        let (with_lags, way_out) = match (base.lags(), base.with_covariates(&[])) {
            (0, None) => ("", "takes no covariates"),
            (0, Some(_)) => (
                "",
                "takes only plain covariates of its mean, with no shared term, random term, offset or penalty",
            ),
            _ => (
                " with lags",
                "cannot take this regression; leave out lags, and write them as lag() in the formula",
            ),
        };
        return Err(Error::Input(format!("the {family} family{with_lags} {way_out}")));
    };

    let (mut covariates, mut list, mut first) = (base.covariates().to_vec(), Vec::new(), 0);
    for (name, predictor) in names.into_iter().zip(predictors) {
        let design = Design::new(&predictor, |column| {
            covariates.iter().position(|known| known == column).unwrap_or_else(|| {
                covariates.push(column.clone());
                covariates.len() - 1
            })
        });
        let declared =
            1 + usize::from(design.own > 0) + usize::from(design.shared > 0) + 2 * predictor.random.len();
        list.push(Part { name, predictor, design, first });
        first += declared;
    }
    let trials = base.trials().cloned();
    Ok(Arc::new(Regression { parts: Parts { responder, list, penalty, trials }, base, covariates }))
}

/// The base family knows the parameters' ranges, floors and first guesses. It is asked about them at typical covariates.
#[derive(Clone, Debug)]
struct Regression {
    base: Arc<dyn Family>,
    parts: Parts,
    /// The base family's own, and then each other column that a predictor reads.
    covariates: Vec<String>,
}

impl Regression {
    /// The inputs that the base family reads, row after row.
    fn base_inputs(&self, width: usize, inputs: &[f64]) -> Vec<f64> {
        let rows = inputs.chunks(width + self.covariates.len());
        rows.flat_map(|row| &row[..width + self.base.covariates().len()]).copied().collect()
    }

    /// [`Parts::through_base`] for a change that cannot fail. Nor can the projection, once the parameters exist.
    fn adjust(&self, parameters: &mut Parameters, change: impl FnOnce(&mut Parameters)) {
        let outcome = self.parts.through_base(&*self.base, parameters, |projected| {
            change(projected);
            Ok(())
        });
        debug_assert!(outcome.is_ok());
    }
}

impl Family for Regression {
    fn name(&self) -> &'static str {
        self.base.name()
    }

    fn options(&self) -> serde_json::Value {
        let regressed = self.parts.list.iter().filter(|part| !part.is_plain());
        let mut options = self.base.options();
        options["regression"] =
            serde_json::json!(BTreeMap::from_iter(regressed.map(|part| (part.name, &part.predictor))));
        if self.parts.penalty > 0.0 {
            options["penalty"] = self.parts.penalty.into();
        }
        options
    }

    fn title(&self, width: usize) -> String {
        self.base.title(width)
    }

    fn support(&self) -> Support {
        self.base.support()
    }

    fn covariates(&self) -> &[String] {
        &self.covariates
    }

    fn trials(&self) -> Option<&super::Trials> {
        self.base.trials()
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        let list = self.base.parameters(states, width)?;
        require!(
            width == 1
                || list
                    .iter()
                    .all(|parameter| parameter.axes() == [Axis::State(states), Axis::Column(width)]),
            "this regression needs columns that are independent given the state: use covariance_type \"diag\", or a \
             family for each column"
        );
        self.parts.declare(list, width)
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        Ok(match self.parts.density(&*self.base, parameters)? {
            Some(density) => density,
            None => Box::new(SymbolDensity::new(&*self.base, &self.parts, parameters)?),
        })
    }

    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        self.parts.maximize(parameters, statistics);
        self.keep_to_resolution(parameters);
    }

    fn may_overshoot(&self, _: &Parameters) -> bool {
        true
    }

    fn log_prior(&self, parameters: &Parameters) -> f64 {
        let slopes = parameters.list().iter().filter(|one| matches!(one.axes().last(), Some(Axis::Term(_))));
        let distinct = slopes
            .flat_map(|one| if one.is_tied() { &one.values()[..one.state_len()] } else { one.values() });
        distinct.map(|slope| -0.5 * self.parts.penalty * slope * slope).sum()
    }

    fn penalty(&self) -> f64 {
        self.parts.penalty
    }

    fn gradient(&self, parameters: &Parameters, statistics: &[f64]) -> Option<Vec<f64>> {
        Some(self.parts.gradient(parameters, statistics))
    }

    fn calibrate(&self, parameters: &mut Parameters, inputs: &[f64]) {
        let inputs = self.base_inputs(parameters.width(), inputs);
        self.adjust(parameters, |projected| self.base.calibrate(projected, &inputs));
    }

    fn adapted(&self, parameters: &Parameters, inputs: &[f64]) -> Option<Arc<dyn Family>> {
        let projected = self.parts.project(&*self.base, parameters).ok()?;
        let base = self.base.adapted(&projected, &self.base_inputs(parameters.width(), inputs))?;
        Some(Arc::new(Self { base, ..self.clone() }))
    }

    fn set_floors(&self, parameters: &mut Parameters) {
        self.adjust(parameters, |projected| self.base.set_floors(projected));
    }

    fn keep_to_resolution(&self, parameters: &mut Parameters) {
        if parameters.resolutions().is_empty() {
            return;
        }
        let width = parameters.width();
        self.adjust(parameters, |projected| {
            self.base.set_floors(projected);
            for parameter in projected.list_mut().iter_mut().filter(|one| one.domain() != Domain::Real) {
                for index in 0..parameter.values().len() {
                    let mut estimate = Estimate::of(parameter, index, index % width);
                    estimate.set(estimate.value);
                    parameter.values_mut()[index] = estimate.value;
                }
            }
            let before = projected.clone();
            self.base.keep_to_resolution(projected);
            projected
                .list_mut()
                .iter_mut()
                .zip(before.list())
                .for_each(|(now, before)| now.conform_to(before));
        });
    }

    fn guess(
        &self,
        parameters: &mut Parameters,
        inputs: &[f64],
        weights: &[f64],
        rng: &mut Rng,
    ) -> Result<()> {
        let own = self.base_inputs(parameters.width(), inputs);
        self.parts.through_base(&*self.base, parameters, |projected| {
            self.base.set_floors(projected);
            self.base.guess(projected, &own, weights, rng)
        })?;
        fit_weighted(self, parameters, inputs, weights, GUESS_STEPS)
    }

    /// A state rests on a curve if most of its rows have the highest density that the resolution allows. If its
    /// spread has covariates too, a few such rows are enough.
    fn collapse(&self, parameters: &Parameters, statistics: &[f64]) -> Vec<Collapse> {
        let ([mean, others @ ..], width) = (&self.parts.list[..], parameters.width()) else {
            return Vec::new();
        };
        let is_held = |part: &Part| parameters.list()[part.first].fixed && part.is_plain();
        if parameters.resolutions().is_empty() || others.iter().all(is_held) {
            return Vec::new();
        }
        let spread = |&[rows, peaked]: &[f64; 2]| {
            let rests = peaked > if others.iter().all(Part::is_plain) { rows / 2.0 } else { 0.5 };
            let supporting = if rests { peaked } else { rows } - mean.design.own as f64;
            (rows > UNUSED).then_some(Spread { rows: supporting, resting_value: rests.then_some(f64::NAN) })
        };
        let tallies = &statistics[statistics.len() - 2 * parameters.states() * width..];
        judge(&Vec::from_iter(tallies.as_chunks().0.iter().map(spread)), width, parameters.resolutions())
    }
}
