//! The user's model, adapted to the data: what is given, what is held, and what is left to guess.

use std::sync::Arc;

use super::regimes::shows_regimes;
use super::rows::typical_covariates;
use crate::emission::Resolution;
use crate::fit::needs_a_guess;
use crate::{Data, End, Model, Parameter, Result, Start, Status};

/// Sets the floors, and centres the covariates.
pub(in crate::fit) fn calibrate(model: &mut Model, data: &Data, inputs: &[Vec<f64>]) {
    let is_only_column = model.observed_width() == 1;
    for (emission, inputs) in model.parts.emissions.iter_mut().zip(inputs) {
        let step =
            is_only_column.then(|| Resolution::step_of_two_values(inputs, emission.input_width())).flatten();
        emission.calibrate_after(inputs, &[step]);
    }
    let mut resolutions = model.emissions.iter().flat_map(|emission| emission.parameters().resolutions());
    if resolutions.any(|resolution| !resolution.isolated_values().is_empty())
        && model.emissions.iter().zip(inputs).any(|(emission, inputs)| shows_regimes(emission, inputs))
    {
        for emission in &mut model.parts.emissions {
            let resolutions = Arc::make_mut(&mut emission.parameters_mut().resolutions);
            resolutions.iter_mut().for_each(|resolution| resolution.has_other_regimes = true);
        }
    }
    model.set_centre(&typical_covariates(model, data));
}

pub(in crate::fit) struct Template {
    /// The user's model, calibrated.
    pub model: Model,
}

impl Template {
    /// `data` and `inputs` are a sample.
    pub fn new(original: &Model, data: &Data, inputs: &[Vec<f64>]) -> Self {
        let mut model = original.clone();
        holding_given(&mut model, original, |model| calibrate(model, data, inputs));
        Self { model }
    }

    /// A copy of `base` after `guess`, which sees as held exactly what it must leave alone.
    pub fn guess(&self, base: &Model, guess: impl FnOnce(&mut Model) -> Result<()>) -> Result<Model> {
        let mut model = base.clone();
        holding_given(&mut model, &self.model, guess).map(|()| model)
    }

    /// Makes every event possible, with about this probability in all, apart from those that the user ruled out.
    /// EM never brings back a zero, and other rows may need what these did not.
    pub fn open(&self, model: &mut Model, share: f64) {
        model.open(&self.model, |_| share);
    }

    /// Whether two of a model's states have traded the values that they were given, where that changes its meaning: a
    /// single value that is held belongs to the state that the given values describe.
    pub fn has_traded_states(&self, model: &Model) -> bool {
        let is_traded = |(given, now): (&Parameter, &Parameter)| {
            let (len, states) = (given.state_len(), given.values().len() / given.state_len());
            let gap = |of: &Parameter, a: usize, b: usize, at: usize| {
                of.values()[a * len + at] - of.values()[b * len + at]
            };
            let are_reversed =
                |a, b| (0..len).map(|at| gap(given, a, b, at) * gap(now, a, b, at)).sum::<f64>() < 0.0;
            given.given && (0..states).any(|a| (0..a).any(|b| are_reversed(a, b)))
        };
        let holds_one =
            |parameter: &Parameter| !parameter.fixed && parameter.marked(Status::Held).next().is_some();
        let mut emissions = self.model.emissions.iter().zip(&model.emissions);
        self.model.parameters().any(holds_one)
            && emissions.any(|(given, now)| {
                given.parameters().list().iter().zip(now.parameters().list()).any(is_traded)
            })
    }

    /// Gives a model the template's start and end. Runs that were `cut` from within sequences may instead begin and
    /// end anywhere.
    pub fn restart(&self, model: &mut Model, cut: bool) -> Result<()> {
        (model.parts.start, model.parts.end) = (self.model.start.clone(), self.model.end.clone());
        if cut {
            loosen_ends(model)?;
        }
        Ok(())
    }
}

/// Lets the model's sequences begin and end in all states alike. It keeps a parameter wherever it had one.
pub(in crate::fit) fn loosen_ends(model: &mut Model) -> Result<()> {
    let (states, parts) = (model.states(), &mut model.parts);
    match &mut parts.start {
        Start::Free(_) => parts.start = Start::free(states)?,
        Start::Regression(regression) => regression.is_loose = true,
        Start::Stationary => {}
    }
    parts.end = if parts.end.parameter().is_some() { End::free(states)? } else { End::Open };
    parts.start.parameter_mut().into_iter().chain(parts.end.parameter_mut()).for_each(|one| one.fixed = true);
    Ok(())
}

/// Runs `work` while exactly those parameters are held that `original` gives values to.
fn holding_given<T>(model: &mut Model, original: &Model, work: impl FnOnce(&mut Model) -> T) -> T {
    model
        .parameters_mut()
        .zip(original.parameters())
        .for_each(|(ours, theirs)| ours.fixed = !needs_a_guess(theirs));
    let outcome = work(model);
    model.parameters_mut().zip(original.parameters()).for_each(|(ours, theirs)| ours.fixed = theirs.fixed);
    outcome
}
