//! The user's model, adapted to the data: what is given, what is held, and what is left to guess.

use super::rows::typical_covariates;
use crate::fit::em::coordinates::{last_axis, normalize};
use crate::transition::Rule;
use crate::{Data, Domain, Model, Result, Start};

/// Sets the floors, holds what the data cannot inform, and centres the transitions' covariates.
pub(in crate::fit) fn calibrate(model: &mut Model, data: &Data, inputs: &[Vec<f64>]) {
    for (emission, inputs) in model.emissions.iter_mut().zip(inputs) {
        emission.calibrate(inputs);
    }
    if matches!(model.transitions.rule(), Rule::Logit(_)) {
        model.transitions.set_centre(typical_covariates(model, data));
    }
}

pub(in crate::fit) struct Template {
    /// Calibrated, and with the `fixed` flags that the fit goes by.
    pub model: Model,
    /// Which parameters a guess leaves alone.
    settled: Vec<bool>,
    /// The parameters that the sample could not inform, although the rest of the data may.
    in_doubt: Vec<bool>,
}

impl Template {
    /// `data` and `inputs` are a sample, which `is_whole` if it is all of the data.
    pub fn new(original: &Model, data: &Data, inputs: &[Vec<f64>], is_whole: bool) -> Self {
        let mut model = original.clone();
        model.parameters_mut().for_each(|parameter| parameter.fixed = parameter.given);
        calibrate(&mut model, data, inputs);
        let (mut settled, mut in_doubt) = (Vec::new(), Vec::new());
        for (parameter, original) in model.parameters_mut().zip(original.parameters()) {
            let uninformed = parameter.fixed && !original.given;
            settled.push(original.given || (uninformed && is_whole));
            in_doubt.push(uninformed && !is_whole);
            parameter.given = original.given;
            parameter.fixed = original.fixed || (uninformed && is_whole);
        }
        Self { model, settled, in_doubt }
    }

    /// A copy of `base` after `guess`, which sees as fixed exactly what it must leave alone.
    pub fn guess(&self, base: &Model, guess: impl FnOnce(&mut Model) -> Result<()>) -> Result<Model> {
        let mut model = base.clone();
        model.parameters_mut().zip(&self.settled).for_each(|(parameter, &settled)| parameter.fixed = settled);
        guess(&mut model)?;
        model
            .parameters_mut()
            .zip(self.model.parameters())
            .for_each(|(ours, theirs)| ours.fixed = theirs.fixed);
        Ok(model)
    }

    /// [Opens](open) a model's outcomes, apart from those that the user gave as impossible.
    pub fn open(&self, model: &mut Model, share: f64) {
        open(model, &self.model, share);
    }

    /// Gives a model the template's start, or for runs that were `cut` from within sequences, an even one.
    pub fn restart(&self, model: &mut Model, cut: bool) -> Result<()> {
        model.start = self.model.start.clone();
        if cut && !matches!(&model.start, Start::Stationary) {
            model.start = Start::free(model.states())?;
            model.parameters_mut().take(1).for_each(|startprob| startprob.fixed = true);
        }
        Ok(())
    }

    /// Holds what the whole data turned out not to inform either, so that it is not counted as estimated.
    pub fn close(&self, model: &mut Model) {
        for ((parameter, calibrated), &doubt) in
            model.parameters_mut().zip(self.model.parameters()).zip(&self.in_doubt)
        {
            parameter.fixed |= doubt && parameter.values() == calibrated.values();
        }
    }
}

/// Makes every outcome possible, with about this probability in all, unless `original` gives it as
/// impossible. EM never brings back a zero, and other rows may need what these did not.
pub(in crate::fit) fn open(model: &mut Model, original: &Model, share: f64) {
    let moves_a_row = model.transitions.moves().count() / model.states();
    for (parameter, given) in model.parameters_mut().zip(original.parameters()) {
        let (least, most) = match parameter.domain() {
            _ if parameter.fixed => continue,
            Domain::Simplex => (share / last_axis(parameter) as f64, 1.0),
            Domain::Probability => (share / 2.0, 1.0 - share / 2.0),
            Domain::NonNegative if parameter.name() == "transmat" => (share / moves_a_row as f64, 1.0),
            Domain::NonNegative => (share, f64::MAX),
            _ => continue,
        };
        let is_certain = |value: f64| value == 0.0 || (value == 1.0 && given.domain() == Domain::Probability);
        for (value, &first) in parameter.values_mut().iter_mut().zip(given.values()) {
            if !(given.given && is_certain(first)) {
                *value = value.clamp(least, most);
            }
        }
    }
    normalize(model);
}
