//! A family's parameters as regressions. One that has no covariates is a regression with an intercept alone, but is
//! kept on its own scale.

use std::f64::consts::TAU;

use super::columns::{Predictors, Source};
use super::response::Responder;
use crate::emission::binomial::Trials;
use crate::emission::family::refuse_prior;
use crate::emission::{Density, Estimate, Family, Resolution};
use crate::regression::{Design, INTERCEPT, Layout, Linear, Link, Newton, Predictor, Slot, interned, random};
use crate::{Axis, Domain, Parameter, Parameters, Result, Status};

/// Where a regression begins if the base family's guess is a probability of 0 or 1, or a rate of 0.
const FAR: f64 = 10.0;

/// One parameter of the base family.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub name: &'static str,
    /// It has no columns if the parameter is plain.
    pub predictor: Predictor,
    pub design: Design,
    /// The place of the parameter, or of its intercept, in the list.
    pub first: usize,
}

impl Part {
    pub fn is_plain(&self) -> bool {
        self.design.places.is_empty()
    }

    /// The parameters that take the place of the base family's.
    fn declare(&self, base: Parameter, link: Link, width: usize) -> Result<Vec<Parameter>> {
        if self.is_plain() {
            return Ok(vec![base]);
        }
        let state = base.axes().first().filter(|_| base.has_states()).cloned();
        let each = if link == Link::Softmax { base.axes()[1].clone() } else { Axis::Column(width) };
        let Predictor { covariates, shared, .. } = &self.predictor;
        let kinds = [
            (INTERCEPT, &state, vec![INTERCEPT.into()]),
            ("coefficients", &state, covariates.clone()),
            ("shared", &None, shared.clone()),
        ];
        let declare = |(kind, state, terms): (&str, &Option<Axis>, Vec<String>)| {
            let along = (kind != INTERCEPT).then_some(Axis::Term(terms.len()));
            let axes = Vec::from_iter(state.iter().chain([&each]).cloned().chain(along));
            let mut parameter =
                Parameter::new(interned(format!("{}_{kind}", self.name)), Domain::Real, &axes)?;
            // The first symbol is the reference of the others.
            let is_reference =
                |index: &usize| link == Link::Softmax && (index / terms.len()).is_multiple_of(each.size());
            let references = (0..parameter.values().len()).filter(is_reference);
            references.for_each(|index| parameter.set_status(index, Status::Held));
            Ok(parameter.standing_for(self.name, link, terms))
        };
        let kinds = kinds.into_iter().filter(|(_, _, terms)| !terms.is_empty());
        let mut list = kinds.map(declare).collect::<Result<Vec<_>>>()?;
        list.extend(random::declare(&self.predictor, self.name, &list[0])?);
        Ok(list)
    }
}

/// All the parameters of a base family.
#[derive(Clone, Debug)]
pub(in crate::emission) struct Parts {
    pub(super) responder: Responder,
    pub(super) list: Vec<Part>,
    pub(super) penalty: f64,
    pub(super) trials: Option<Trials>,
}

impl Parts {
    /// Those of a binomial that has no covariates.
    pub fn of_binomial(responder: Responder, trials: Trials) -> Self {
        let only = Part {
            name: "probability",
            predictor: Predictor::default(),
            design: Design::default(),
            first: 0,
        };
        Self { responder, list: vec![only], penalty: 0.0, trials: Some(trials) }
    }

    pub(super) fn declare(&self, base: Vec<Parameter>, width: usize) -> Result<Vec<Parameter>> {
        let parts = self.list.iter().zip(base).zip(self.responder.links);
        Ok(parts
            .map(|((part, base), &link)| part.declare(base, link, width))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    /// The units of one part are each state's columns, or its symbols.
    pub(super) fn layout(&self, place: usize, parameters: &Parameters) -> Layout<'_> {
        let (Part { design, first, .. }, list) = (&self.list[place], parameters.list());
        let is_softmax = self.responder.links[place] == Link::Softmax;
        let each = if is_softmax { list[*first].state_len() } else { parameters.width() };
        let blocks = [1, design.own, design.shared].into_iter().filter(|&terms| terms > 0).zip(*first..);
        // A parameter that has no axis of states serves them all.
        let slots_of = |unit: usize| {
            blocks.clone().flat_map(move |(terms, parameter)| {
                let start = unit * terms % list[parameter].values().len();
                (start..start + terms).map(move |index| Some(Slot { parameter, index }))
            })
        };
        let sets = (0..if is_softmax { parameters.states() } else { 0 })
            .map(|state| state * each..(state + 1) * each);
        let slots = (0..parameters.states() * each).flat_map(slots_of).collect();
        Layout { design, slots, without_offsets: Vec::new(), sets: sets.collect() }
    }

    /// The density, unless the family is a multinomial logit.
    pub fn density(&self, base: &dyn Family, parameters: &Parameters) -> Result<Option<Box<dyn Density>>> {
        parameters.list().iter().try_for_each(|parameter| refuse_prior(parameter, base.name()))?;
        let part = |place: usize| {
            let layout = self.layout(place, parameters);
            let source = match self.list[place].is_plain() {
                true => Source::Plain(
                    layout.slots.iter().flatten().map(|slot| slot.value(parameters.list())).collect(),
                ),
                false => Source::Predicted(Linear::new(&layout, parameters.list()).into_owned()),
            };
            (source, layout.design.clone(), layout.sums())
        };
        Ok(self.responder.density.map(|density| {
            density(Predictors {
                states: parameters.states(),
                width: parameters.width(),
                support: base.support(),
                parts: (0..self.list.len()).map(part).collect(),
                centre: parameters.centre().to_vec(),
                trials: self.trials.clone(),
                least_deviations: parameters.resolutions().iter().map(Resolution::least_deviation).collect(),
            })
        }))
    }

    /// One Newton step in each part. That of a plain probability is taken on its own scale, where it is exact.
    pub fn maximize(&self, parameters: &mut Parameters, mut statistics: &mut [f64]) {
        for (place, (part, &link)) in self.list.iter().zip(self.responder.links).enumerate() {
            let layout = self.layout(place, parameters);
            let sums = statistics.split_off_mut(..layout.sums().len()).unwrap_or_default();
            let is_damped = link != Link::Identity && !(part.is_plain() && link == Link::Logit);
            let newton =
                Newton { layout: &layout, list: parameters.list(), penalty: self.penalty, is_damped };
            let (changes, width) = (newton.changes(sums), parameters.width());
            for (Slot { parameter, index }, change) in changes {
                let parameter = &mut parameters.list_mut()[parameter];
                let mut estimate = Estimate::of(parameter, index, index % width);
                let (value, (least, most)) = (estimate.value, (self.responder.log_range)(place));
                estimate.set(match if part.is_plain() { link } else { Link::Identity } {
                    Link::Logit => value + value * (1.0 - value) * change,
                    Link::Log if value > 0.0 => (value.ln() + change).clamp(least, most).exp(),
                    Link::Log => value,
                    _ if parameter.domain() == Domain::Angle => libm::remainder(value + change, TAU),
                    _ => value + change,
                });
                parameter.values_mut()[index] = estimate.value;
            }
        }
    }

    /// See [`Family::gradient`].
    pub fn gradient(&self, parameters: &Parameters, mut statistics: &[f64]) -> Vec<f64> {
        let lens = || parameters.list().iter().map(|parameter| parameter.values().len());
        let mut gradient = vec![0.0; lens().sum()];
        for (place, (part, link)) in self.list.iter().zip(self.responder.links).enumerate() {
            let layout = self.layout(place, parameters);
            let sums = statistics.split_off(..layout.sums().len()).unwrap_or_default();
            layout.add_gradient(parameters.list(), sums, &mut gradient);
            let (slopes, values) =
                (&mut gradient[lens().take(part.first).sum()..], parameters.list()[part.first].values());
            for (slope, value) in
                slopes.iter_mut().zip(values).filter(|(slope, _)| part.is_plain() && **slope != 0.0)
            {
                *slope /= match link {
                    Link::Log => *value,
                    Link::Logit => value * (1.0 - value),
                    _ => 1.0,
                };
            }
        }
        gradient
    }

    /// The predictor of each unit of one part, at typical covariates and with no random effects.
    fn at_centre(&self, place: usize, parameters: &Parameters) -> Vec<f64> {
        let linear = Linear::new(&self.layout(place, parameters), parameters.list());
        (0..linear.units()).map(|unit| linear.fixed_at(unit, |place| parameters.centre()[place])).collect()
    }

    /// The base family's parameters at typical covariates.
    pub(super) fn project(&self, base: &dyn Family, parameters: &Parameters) -> Result<Parameters> {
        let (states, width) = (parameters.states(), parameters.width());
        let mut list = base.parameters(states, width)?;
        for (place, (part, projected)) in self.list.iter().zip(&mut list).enumerate() {
            if part.is_plain() {
                projected.clone_from(&parameters.list()[part.first]);
                continue;
            }
            let link = self.responder.links[place];
            for (value, linked) in projected.values_mut().iter_mut().zip(self.at_centre(place, parameters)) {
                *value =
                    link.inverse(if link == Link::Identity { linked } else { linked.clamp(-700.0, 700.0) });
            }
            projected.normalize();
        }
        let mut projected = Parameters::new(states, width, list).with_covariates(base.covariates().len());
        projected.resolutions = parameters.resolutions.clone();
        Ok(projected)
    }

    /// Lets the base family change the [projection](Self::project), and moves the free intercepts to match.
    pub(super) fn through_base(
        &self,
        base: &dyn Family,
        parameters: &mut Parameters,
        change: impl FnOnce(&mut Parameters) -> Result<()>,
    ) -> Result<()> {
        let before = self.project(base, parameters)?;
        let mut after = before.clone();
        change(&mut after)?;
        for (place, (part, (before, after))) in
            self.list.iter().zip(before.list().iter().zip(after.list())).enumerate()
        {
            if part.is_plain() {
                parameters.list_mut()[part.first].clone_from(after);
            } else if before.values() != after.values() {
                let (link, now) = (self.responder.links[place], self.at_centre(place, parameters));
                let linked = |index: usize| {
                    let linked = link.of(after.values()[index]);
                    if linked.is_finite() { linked } else { FAR.copysign(linked) }
                };
                let intercepts = &mut parameters.list_mut()[part.first];
                let original = intercepts.clone();
                for index in (0..original.values().len()).filter(|&index| !original.is_held(index)) {
                    let reference = index - index % original.state_len();
                    let level = if link == Link::Softmax { now[reference] - linked(reference) } else { 0.0 };
                    intercepts.values_mut()[index] += level + linked(index) - now[index];
                }
                intercepts.conform_to(&original);
            }
        }
        Ok(())
    }
}
