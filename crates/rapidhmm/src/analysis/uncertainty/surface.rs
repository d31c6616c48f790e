//! The log-likelihood around a model, measured by central differences.
//!
//! A step's length is chosen by how far the log-likelihood drops over it, so units and offsets do not matter.

use nalgebra::{DMatrix, DVector};

use super::objective::Objective;
use crate::joint::Joint;
use crate::{Error, Result, runtime};

/// The least drop that counts as one.
pub(super) const FAINTEST: f64 = 1e-13;
/// A step changes a bounded value by at most this share of its distance from the bound.
pub(super) const REACH: f64 = 0.01;
/// How often a step's length is corrected.
const TRIES: usize = 24;

/// How many of the [`values`] are those of a stationary start.
pub(super) fn stationary_len(model: &impl Joint) -> usize {
    let first = &model.members()[0];
    if first.start.parameter().is_none() { first.states() } else { 0 }
}

/// The values of all parameters end to end. A lone model's stationary start comes first, so that it gets errors too.
pub(super) fn values(model: &impl Joint) -> Result<Vec<f64>> {
    let mut values =
        if stationary_len(model) > 0 { model.members()[0].stationary_distribution()? } else { Vec::new() };
    values.extend(model.parameters().flat_map(|parameter| parameter.values()));
    Ok(values)
}

/// The model with a change in each of these `places` among its [`values`], unless that takes one out of its domain.
pub(super) fn stepped<M: Joint>(model: &M, places: &[usize], step: &DVector<f64>) -> Option<M> {
    let mut model = model.clone();
    let mut first = stationary_len(&model);
    for parameter in model.parameters_mut() {
        let own = first..first + parameter.values().len();
        first = own.end;
        for (place, change) in places.iter().zip(step).filter(|(place, _)| own.contains(place)) {
            parameter.values_mut()[place - own.start] += change;
        }
        parameter.check(parameter.values()).ok()?;
    }
    Some(model)
}

/// The log-likelihood as a function of some of the model's values.
pub(super) struct Surface<'a, M> {
    model: &'a M,
    objective: &'a Objective<'a>,
    /// Which of the [`values`] vary. Steps have an entry for each.
    places: Vec<usize>,
    /// How far each is from the edge of its range.
    rooms: Vec<f64>,
    log_likelihood: f64,
    has_gradient: bool,
}

/// What a step forwards and a step back have shown.
pub(super) struct Probe {
    /// The step, as it came out after rounding.
    pub step: DVector<f64>,
    /// The gradient times the step.
    pub slope: f64,
    /// The curvature over the step: sᵀ I s, where I is the information, or minus the Hessian.
    pub drop: f64,
    /// I s, if there is a gradient.
    bend: Option<DVector<f64>>,
}

struct Point {
    values: DVector<f64>,
    log_likelihood: f64,
    gradient: Option<DVector<f64>>,
}

impl<'a, M: Joint> Surface<'a, M> {
    pub fn new(model: &'a M, objective: &'a Objective, places: Vec<usize>, rooms: Vec<f64>) -> Result<Self> {
        let (log_likelihood, gradient) = objective.at(model, true)?;
        Ok(Self { model, objective, places, rooms, log_likelihood, has_gradient: gradient.is_some() })
    }

    /// A drop well above rounding, over which the surface is still a parabola. Differences of the gradient
    /// keep more digits than second differences of the likelihood, so they can take shorter steps. The gradient
    /// of a marginal likelihood is itself made of differences.
    pub fn wanted_drop(&self) -> f64 {
        match (self.has_gradient, &self.objective.laplace) {
            (true, None) => 1e-7,
            (true, Some(_)) => 1e-4,
            (false, _) => (1e-8 * self.log_likelihood.abs()).clamp(1e-5, 0.1),
        }
    }

    /// Measures along `step`, at a length that suits the surface.
    pub fn probe(&self, mut step: DVector<f64>) -> Result<Probe> {
        let mut probe =
            Probe { step: &step * 0.0, slope: 0.0, drop: 0.0, bend: self.has_gradient.then(|| &step * 0.0) };
        let (mut factor, mut ceiling) = (1.0_f64, f64::INFINITY);
        for _ in 0..TRIES {
            let reaches = step.iter().zip(&self.rooms).map(|(change, room)| REACH * room / change.abs());
            ceiling = reaches.fold(ceiling, f64::min);
            factor = factor.min(ceiling);
            (step, ceiling) = (step * factor, ceiling / factor);
            let (Some(ahead), Some(behind)) = (self.point(&step)?, self.point(&-&step)?) else {
                (factor, ceiling) = (1e-3, 0.1);
                continue;
            };
            let fall = 2.0 * self.log_likelihood - ahead.log_likelihood - behind.log_likelihood;
            let (taken, slope) =
                ((ahead.values - behind.values) / 2.0, (ahead.log_likelihood - behind.log_likelihood) / 2.0);
            probe = match ahead.gradient.zip(behind.gradient) {
                Some((ahead, behind)) => {
                    let (slope, bend) = ((&ahead + &behind).dot(&taken) / 2.0, (behind - ahead) / 2.0);
                    Probe { slope, drop: bend.dot(&taken), step: taken, bend: Some(bend) }
                }
                None => Probe { step: taken, slope, drop: fall, bend: None },
            };
            // Far from the peak the gradient can vanish again, and only the likelihood shows the overshoot.
            let size = probe.drop.abs().max(fall.abs() - 1e-11 * self.log_likelihood.abs());
            factor = (self.wanted_drop() / size).sqrt().clamp(1e-8, 1e8);
            if (0.1..10.0).contains(&factor.min(ceiling.max(1.0))) {
                break;
            }
            if factor < 1.0 {
                ceiling = 0.5;
            }
        }
        Ok(probe)
    }

    /// sᵀ I t for each pair of steps.
    pub fn information(&self, probes: &[Probe]) -> Result<DMatrix<f64>> {
        let entry = |a: &Probe, b: &Probe| -> Result<f64> {
            if let (Some(along_a), Some(along_b)) = (&a.bend, &b.bend) {
                return Ok((along_a.dot(&b.step) + along_b.dot(&a.step)) / 2.0);
            }
            let both = &a.step + &b.step;
            let corners = self.point(&both)?.zip(self.point(&-both)?);
            let fall = |(ahead, behind): (Point, Point)| {
                2.0 * self.log_likelihood - ahead.log_likelihood - behind.log_likelihood
            };
            Ok(corners.map_or(0.0, |corners| (fall(corners) - a.drop - b.drop) / 2.0))
        };
        let below = runtime::map(probes.len(), |row| {
            runtime::poll()?;
            probes[..row].iter().map(|other| entry(&probes[row], other)).collect::<Result<Vec<_>>>()
        })?;
        let value = |a: usize, b: usize| if a == b { probes[a].drop } else { below[a.max(b)][a.min(b)] };
        Ok(DMatrix::from_fn(probes.len(), probes.len(), value))
    }

    /// The surface one step away, unless the model is invalid there or cannot produce the data.
    fn point(&self, step: &DVector<f64>) -> Result<Option<Point>> {
        runtime::poll()?;
        let Some(model) = stepped(self.model, &self.places, step) else { return Ok(None) };
        let (log_likelihood, gradient) = match self.objective.at(&model, self.has_gradient) {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(_) => return Ok(None),
            Ok(measured) => measured,
        };
        let varying = |all: Vec<f64>| {
            DVector::from_iterator(self.places.len(), self.places.iter().map(|&place| all[place]))
        };
        let (values, gradient) = (varying(values(&model)?), gradient.map(varying));
        let finite = log_likelihood.is_finite() && gradient.iter().flatten().all(|slope| slope.is_finite());
        Ok(finite.then_some(Point { values, log_likelihood, gradient }))
    }
}
