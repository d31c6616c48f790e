//! Random intercepts: their parameters, and their part in a linear predictor.
//!
//! A random term gives its owner two parameters: the standard deviation of each unit, and right after it each unit's
//! effect for every level. To all code but [`laplace`](super::laplace), the effects are held values.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Layout, Predictor, Regressed, interned};
use crate::error::require;
use crate::limits::MAX_LEVELS;
use crate::simd::{Row, Scratch, Vector};
use crate::{Axis, Domain, Frames, Model, Owner, Parameter, Result, Status, vectorized};

/// The code of a level that a model was not fitted to. Its effect is zero.
pub const NEW_LEVEL: f64 = -1.0;

/// A normal intercept for each level of a factor.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RandomTerm {
    /// The factor's name, as in the term `sd(id)`.
    pub factor: String,
    /// The covariate that holds the number of each row's level, counted from 0, or else [`NEW_LEVEL`].
    pub column: String,
    /// The number of levels.
    pub levels: usize,
    /// Whether a level has one effect for all states or moves, rather than an independent one for each.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
}

impl RandomTerm {
    /// A term for this factor, whose codes are in the covariate `random(factor)`.
    pub fn new(factor: &str, levels: usize) -> Self {
        Self { factor: factor.into(), column: format!("random({factor})"), levels, shared: false }
    }
}

/// Which of a random term's two parameters one is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Random {
    /// The standard deviation of the effects.
    Spread,
    /// The effects of this term. The last axis is the levels.
    Effects(RandomTerm),
}

impl Parameter {
    /// Its part in a random term, if it has one.
    pub fn random(&self) -> Option<&Random> {
        self.regression()?.random.as_ref()
    }

    /// The random term whose effects it holds, if it does.
    pub fn random_term(&self) -> Option<&RandomTerm> {
        if let Some(Random::Effects(term)) = self.random() { Some(term) } else { None }
    }

    /// How many of its values take part in the likelihood of one row: of random effects, those of one level.
    pub(crate) fn values_in_a_row(&self) -> usize {
        self.values().len() / self.random_term().map_or(1, |term| term.levels)
    }

    /// Whether it is the standard deviation of a random term.
    pub fn is_spread(&self) -> bool {
        self.random() == Some(&Random::Spread)
    }
}

impl Model {
    /// Whether any of its regressions has a [random term](RandomTerm).
    pub fn has_random_effects(&self) -> bool {
        self.parameters().any(Parameter::is_spread)
    }

    /// The place among the model's [columns](Self::columns) of the codes of one owner's term.
    pub(crate) fn codes_of(&self, owner: Owner, term: &RandomTerm) -> usize {
        let mut places = match owner {
            Owner::Emission(index) => self.emission_columns().nth(index).unwrap_or_default().1,
            Owner::Start => self.start_columns(),
            _ => self.transition_columns(),
        };
        let columns = self.columns();
        places.find(|&place| columns[place].name == Some(&term.column)).unwrap_or_default()
    }
}

/// The parameters of a predictor's random terms, such as `rate_sd(id)` and `rate_random(id)` for the `prefix` "rate".
///
/// `intercepts` is the parameter that holds each unit's intercept, alone or as the first of its terms. A unit whose
/// intercept is held as a reference has no random effects either.
pub(crate) fn declare(predictor: &Predictor, prefix: &str, intercepts: &Parameter) -> Result<Vec<Parameter>> {
    let (Some(regressed), mut list) = (intercepts.regression(), Vec::new()) else { return Ok(Vec::new()) };
    for (number, term) in predictor.random.iter().enumerate() {
        let RandomTerm { factor, levels, shared, .. } = term;
        require!(
            predictor.random[..number].iter().all(|other| other.factor != *factor),
            "random({factor}) is in one regression twice"
        );
        require!(
            (2..=MAX_LEVELS).contains(levels),
            "random({factor}) needs from 2 to {MAX_LEVELS} levels, but has {levels}"
        );
        let parameter = |kind: &str, domain, axes: &[Axis], random| {
            let name = format!("{kind}({factor})");
            let parameter = Parameter::new(interned(format!("{prefix}_{name}")), domain, axes);
            let regressed = Regressed { terms: vec![name], random: Some(random), ..regressed.clone() };
            parameter.map(|parameter| parameter.with_regression(regressed))
        };
        let is_kept = |axis: &&Axis| match axis {
            Axis::Term(_) => false,
            Axis::State(_) | Axis::Move(_) => !shared,
            _ => true,
        };
        let mut axes = Vec::from_iter(intercepts.axes().iter().filter(is_kept).cloned());
        let mut spread = parameter("sd", Domain::NonNegative, &axes, Random::Spread)?;
        for unit in 0..if axes.is_empty() { 0 } else { spread.values().len() } {
            if intercepts.is_held(unit * regressed.terms.len()) {
                spread.values_mut()[unit] = 0.0;
                spread.set_status(unit, Status::Held);
            }
        }
        axes.push(Axis::Level(*levels));
        let mut effects = parameter("random", Domain::Real, &axes, Random::Effects(term.clone()))?;
        (effects.given, effects.fixed) = (true, true);
        list.extend([spread, effects]);
    }
    Ok(list)
}

/// The level that a code stands for, unless it is a new one or missing.
#[inline(always)]
pub(super) fn level_of(code: f64, levels: usize) -> Option<usize> {
    Some(code as usize).filter(|&level| level as f64 == code && level < levels)
}

/// One random term as it acts on a regression's units.
pub(super) struct Intercepts<'a> {
    /// The place of the codes among the owner's covariates.
    place: usize,
    pub levels: usize,
    /// The place of the effects in the owner's list of parameters.
    pub parameter: usize,
    /// For each unit that the term acts on, the index of its first level's effect.
    pub firsts: Vec<Option<usize>>,
    effects: Cow<'a, [f64]>,
}

impl Layout<'_> {
    pub(super) fn random<'a>(&self, list: &'a [Parameter]) -> Vec<Intercepts<'a>> {
        let intercept = |unit: usize| self.slots_of(unit)[0];
        let Some(regressed) = intercept(0).and_then(|slot| list[slot.parameter].regression()) else {
            return Vec::new();
        };
        let own = list.iter().enumerate().filter_map(|(parameter, effects)| {
            let is_own = effects.regression()?.parameter == regressed.parameter;
            Some((parameter, effects.values(), effects.random_term().filter(|_| is_own)?))
        });
        let acting = |((parameter, effects, term), (place, levels)): ((_, &'a [f64], &RandomTerm), _)| {
            let first = |unit: usize| {
                let acts = !(term.shared && self.without_offsets.binary_search(&unit).is_ok());
                let row = intercept(unit).filter(|_| acts)?.index / regressed.terms.len();
                Some(row * levels % effects.len())
            };
            let firsts = (0..self.units()).map(first).collect();
            Intercepts { place, levels, parameter, firsts, effects: effects.into() }
        };
        own.zip(self.design.random()).map(acting).collect()
    }
}

impl Intercepts<'_> {
    pub fn into_owned(self) -> Intercepts<'static> {
        Intercepts { effects: self.effects.into_owned().into(), ..self }
    }

    /// One unit's effect, given the value of the covariate in each place. It is NaN if the code is missing.
    #[inline(always)]
    pub fn at(&self, unit: usize, covariate: impl Fn(usize) -> f64) -> f64 {
        let code = covariate(self.place);
        let index = self.firsts[unit].zip(level_of(code, self.levels));
        index.map_or(0.0 * code, |(first, level)| self.effects[first + level])
    }

    /// Adds the effects to every unit's predictor, for each step of frames whose covariates begin at column `first`.
    pub fn add_to(&self, frames: &Frames, first: usize, predictors: &mut [Row]) {
        let (units, mut effects) = (self.firsts.len(), Scratch::new(self.firsts.len()));
        vectorized!(s => for (steps, codes) in runs(frames, first + self.place) {
            for (unit, effects) in effects.iter_mut().enumerate() {
                *effects = Row(codes.map(|code| self.at(unit, |_| code)));
            }
            for step in predictors[steps.start * units..steps.end * units].chunks_exact_mut(units) {
                for (predictor, effect) in step.iter_mut().zip(&*effects) {
                    *predictor = (predictor.load(s) + effect.load(s)).row();
                }
            }
        });
    }
}

/// Adds the `scores` (steps × units) to the `sums` (units × levels) of the levels whose codes are in one column.
pub(super) fn add_by_level(frames: &Frames, column: usize, scores: &[Row], levels: usize, sums: &mut [f64]) {
    let units = sums.len() / levels;
    vectorized!(s => for (steps, codes) in runs(frames, column) {
        let lanes = codes.map(|code| level_of(code, levels));
        for (unit, sums) in sums.chunks_exact_mut(levels).enumerate() {
            let mut total = Vector::splat(s, 0.0);
            for step in steps.clone() {
                total += scores[step * units + unit].load(s);
            }
            for (level, total) in lanes.iter().zip(total.row().iter()) {
                level.iter().for_each(|&level| sums[level] += total);
            }
        }
    });
}

/// The runs of steps in which no lane's code changes, each with those codes. A sequence usually has one level, so
/// a run is often the whole tile.
#[inline(always)]
fn runs(frames: &Frames, column: usize) -> impl Iterator<Item = (Range<usize>, &Row)> {
    let (codes, mut end) = (move |step: usize| &frames.rows()[step * frames.width() + column], 0);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let start = Some(end).filter(|&start| start < frames.len())?;
            end = (start + 1..frames.len()).find(|&step| codes(step) != codes(start)).unwrap_or(frames.len());
            Some((start..end, codes(start)))
        },
    )
}
