//! The likelihood with the random effects integrated out, by Laplace's approximation.
//!
//! Write each effect as u = σz, where z is standard normal. With ℓ the HMM's log-likelihood given the effects,
//!
//! ```text
//! ẑ = argmax ℓ(z) - |z|² / 2                  Newton's method, in all blocks at once
//! A = I - ∂²ℓ/∂z² at ẑ                        central differences of the exact gradient
//! L = ℓ(ẑ) - |ẑ|² / 2 - ln det A / 2
//! ```
//!
//! A is the observed information, with the states summed out. The gradient of L in any other value θ needs third
//! derivatives of ℓ, but only along the columns rⱼ of a square root of A⁻¹:
//!
//! ```text
//! c = Σⱼ (second difference of the gradient of ℓ along rⱼ) / 2      in θ and in z
//! ∂L/∂θ = ∂ℓ/∂θ + c(θ) + (difference of ∂ℓ/∂θ along A⁻¹ c(z))
//! ```
//!
//! So if the largest block has q effects, L takes about 2q + 4 E-steps and its gradient 2q + 2 more, however many
//! blocks there are. No family or kind of transition has to give more than its gradient.

mod blocks;
mod modes;
mod restarts;

use nalgebra::{DMatrix, DVector};

pub(crate) use self::blocks::Blocks;
use super::Slot;
use crate::{Data, Error, Model, Parameter, Result, Statistics, runtime};

/// The steps of first and of second differences, in standard deviations of an effect given the data.
const FIRST_STEP: f64 = 1e-3;
const SECOND_STEP: f64 = 1e-2;
/// The likelihood of an HMM need not be concave, so an eigenvalue of A can be near zero where a mode is about to
/// vanish. Its logarithm would draw a fit to that point, though the true integral stays finite. Below this value,
/// the logarithm goes on as a parabola that is flat at zero.
const FLAT_TOP: f64 = 0.5;

/// The approximation at one model.
#[derive(Clone)]
pub(crate) struct Laplace<'a> {
    blocks: &'a Blocks<'a>,
    /// Its effects are at their modes.
    pub model: Model,
    /// The E-step there.
    pub statistics: Statistics,
    /// L, summed over the blocks by their weights.
    pub log_likelihood: f64,
    /// σ and ẑ for each of the blocks' effects.
    spreads: Vec<f64>,
    modes: Vec<f64>,
    peaks: Vec<Peak>,
}

/// The curvature at one block's mode.
#[derive(Clone)]
struct Peak {
    /// -∂²ℓ/∂u², which changes little with σ.
    information: DMatrix<f64>,
    /// The eigenvectors and the eigenvalues of A.
    axes: DMatrix<f64>,
    curvatures: DVector<f64>,
}

impl Peak {
    fn new(information: DMatrix<f64>, spreads: &[f64]) -> Self {
        let size = spreads.len();
        let entry = |a: usize, b: usize| f64::from(a == b) + spreads[a] * information[(a, b)] * spreads[b];
        if size < 2 {
            let curvatures = DVector::from_fn(size, entry);
            return Self { axes: DMatrix::identity(size, size), curvatures, information };
        }
        let principal = DMatrix::from_fn(size, size, entry).symmetric_eigen();
        Self { information, axes: principal.eigenvectors, curvatures: principal.eigenvalues }
    }

    /// ln det A, with a [flat top](FLAT_TOP).
    fn log_determinant(&self) -> f64 {
        let parabola = |curvature: f64| FLAT_TOP.ln() + ((curvature.max(0.0) / FLAT_TOP).powi(2) - 1.0) / 2.0;
        self.curvatures.iter().map(|&one| if one < FLAT_TOP { parabola(one) } else { one.ln() }).sum()
    }

    /// The derivative of the [`log_determinant`](Self::log_determinant) in one eigenvalue.
    fn log_slope(&self, axis: usize) -> f64 {
        self.curvatures[axis].max(0.0) / self.curvatures[axis].max(FLAT_TOP).powi(2)
    }

    /// The variance of one z, given the data.
    fn variance(&self, effect: usize) -> f64 {
        let loads = self.axes.row(effect);
        loads
            .iter()
            .zip(&self.curvatures)
            .map(|(load, curvature)| load * load / curvature.max(FLAT_TOP))
            .sum()
    }
}

/// What the data say of one effect, if all other parameters are taken as known.
pub(crate) struct Prediction {
    /// The places of the effect and of its standard deviation, among all the model's parameters.
    pub slot: Slot,
    pub spread: Slot,
    /// The weight of its sequences.
    pub weight: f64,
    /// The mode and the variance of z.
    pub mode: f64,
    pub variance: f64,
}

impl<'a> Laplace<'a> {
    /// The approximation at `model`, whose own effects are where the search for the modes begins.
    pub fn new(blocks: &'a Blocks<'a>, model: Model) -> Result<Self> {
        let none = |block: &blocks::Block| DMatrix::zeros(block.effects.len(), block.effects.len());
        let mut laplace = Self::unsettled(blocks, model, blocks.list.iter().map(none));
        laplace.measure(&laplace.all())?;
        laplace.settled()
    }

    /// The approximation at a model near this one.
    pub fn moved_to(&self, model: Model) -> Result<Self> {
        self.beside(model).settled()
    }

    /// Another model, with this one's information as a guess at its own.
    fn beside(&self, model: Model) -> Self {
        Self::unsettled(self.blocks, model, self.peaks.iter().map(|peak| peak.information.clone()))
    }

    fn unsettled(blocks: &'a Blocks<'a>, model: Model, each: impl Iterator<Item = DMatrix<f64>>) -> Self {
        let list = Vec::from_iter(model.parameters());
        let value = |slot: Slot| list[slot.parameter].values()[slot.index];
        let spreads = Vec::from_iter(blocks.effects.iter().map(|effect| value(effect.spread)));
        let modes =
            blocks.effects.iter().zip(&spreads).map(|(effect, &spread)| ratio(value(effect.slot), spread));
        let peaks =
            blocks.list.iter().zip(each).map(|(block, own)| Peak::new(own, &spreads[block.effects.clone()]));
        let (modes, peaks) = (modes.collect(), peaks.collect());
        Self {
            blocks,
            model,
            statistics: Statistics::default(),
            log_likelihood: f64::NAN,
            spreads,
            modes,
            peaks,
        }
    }

    fn settled(mut self) -> Result<Self> {
        self.find_modes(self.all())?;
        self.measure(&self.all())?;
        self.model = self.model_at(&self.modes);
        self.statistics = self.model.expect(self.blocks.data)?;
        let rest =
            self.blocks.list.iter().enumerate().map(|(number, block)| block.weight * self.rest(number));
        self.log_likelihood = self.statistics.log_likelihood + rest.sum::<f64>();
        Ok(self)
    }

    /// What one block's L has beside ℓ.
    fn rest(&self, block: usize) -> f64 {
        self.log_prior(&self.modes, block) - self.peaks[block].log_determinant() / 2.0
    }

    fn log_prior(&self, point: &[f64], block: usize) -> f64 {
        point[self.blocks.list[block].effects.clone()].iter().map(|z| -z * z / 2.0).sum()
    }

    pub fn data(&self) -> &'a Data<'a> {
        self.blocks.data
    }

    fn all(&self) -> Vec<usize> {
        (0..self.peaks.len()).collect()
    }

    /// L in each block, whatever its weight.
    pub fn score_blocks(&self) -> Result<Vec<f64>> {
        let scores = self.scores(&self.modes, &self.all())?.into_iter().enumerate();
        Ok(scores.map(|(block, score)| score + self.rest(block)).collect())
    }

    /// Each effect that the data speak of.
    pub fn predictions(&self) -> impl Iterator<Item = Prediction> {
        self.blocks.list.iter().zip(&self.peaks).flat_map(move |(block, peak)| {
            block.effects.clone().enumerate().map(move |(within, number)| {
                let blocks::Effect { slot, spread } = self.blocks.effects[number];
                let (mode, variance) = (self.modes[number], peak.variance(within));
                Prediction { slot, spread, weight: block.weight, mode, variance }
            })
        })
    }

    /// The gradient of L in the values of all parameters end to end. The entries of the effects have no meaning.
    pub fn gradient(&self) -> Result<Vec<f64>> {
        let (at_mode, data) = (self.gradient_at_modes()?, self.blocks.data);
        let around = |step: &[f64], length: f64| -> Result<[Vec<f64>; 2]> {
            let at = |length| self.conditional_gradient(&shifted(&self.modes, step, length), data);
            Ok([at(length)?, at(-length)?])
        };
        let mut correction = vec![0.0; at_mode.len()];
        for axis in 0..self.peaks.iter().map(|peak| peak.curvatures.len()).max().unwrap_or(0) {
            let mut root = vec![0.0; self.modes.len()];
            for (block, peak) in self.blocks.list.iter().zip(&self.peaks) {
                for (within, number) in
                    block.effects.clone().enumerate().filter(|_| axis < block.effects.len())
                {
                    root[number] = peak.axes[(within, axis)] * peak.log_slope(axis).sqrt();
                }
            }
            let [ahead, behind] = around(&root, SECOND_STEP)?;
            for (place, sum) in correction.iter_mut().enumerate() {
                *sum += (ahead[place] + behind[place] - 2.0 * at_mode[place]) / (2.0 * SECOND_STEP.powi(2));
            }
        }
        let (pull, mut drift) = (self.slopes_in_z(&correction), vec![0.0; self.modes.len()]);
        let longest =
            (0..self.peaks.len()).map(|block| self.solve(block, &pull, &mut drift)).fold(1.0, f64::max);
        let length = FIRST_STEP / longest.sqrt();
        let [ahead, behind] = around(&drift, length)?;
        let total = |at: usize| at_mode[at] + correction[at] + (ahead[at] - behind[at]) / (2.0 * length);
        Ok((0..at_mode.len()).map(total).collect())
    }

    /// The [`gradient`](Self::gradient) without the part that comes from ln det A.
    pub fn gradient_at_modes(&self) -> Result<Vec<f64>> {
        self.with_spreads(&self.model, &self.statistics, &self.modes)
    }

    /// The same at a model that is a very short step away and has the same σ. It takes two E-steps, and its
    /// differences are the Schur complement of the effects in the joint information.
    pub fn gradient_at_modes_of(&self, model: Model) -> Result<Vec<f64>> {
        let at = |point: &[f64]| {
            let model = self.with_effects(model.clone(), point);
            self.with_spreads(&model, &model.expect(self.blocks.data)?, point)
        };
        let slopes = shifted(&self.slopes_in_z(&at(&self.modes)?), &self.modes, -1.0);
        let mut step = vec![0.0; slopes.len()];
        (0..self.peaks.len()).for_each(|block| _ = self.solve(block, &slopes, &mut step));
        at(&shifted(&self.modes, &step, 1.0))
    }

    /// The gradient of ℓ on some data, where the effects have these z.
    fn conditional_gradient(&self, point: &[f64], data: &Data) -> Result<Vec<f64>> {
        runtime::poll()?;
        let model = self.model_at(point);
        self.with_spreads(&model, &model.expect(data)?, point)
    }

    /// The model's gradient, completed by that in each σ at constant z.
    fn with_spreads(&self, model: &Model, statistics: &Statistics, point: &[f64]) -> Result<Vec<f64>> {
        let (mut gradient, place) = (exact_gradient(model, statistics)?, places(model));
        for (effect, z) in self.blocks.effects.iter().zip(point) {
            gradient[place(effect.spread)] += z * gradient[place(effect.slot)];
        }
        Ok(gradient)
    }

    /// The part of a gradient that is in the effects, as slopes in z for one copy of each block.
    fn slopes_in_z(&self, gradient: &[f64]) -> Vec<f64> {
        let place = places(&self.model);
        let slope = |number: usize| self.spreads[number] * gradient[place(self.blocks.effects[number].slot)];
        let own =
            |block: &'a blocks::Block| block.effects.clone().map(move |number| slope(number) / block.weight);
        self.blocks.list.iter().flat_map(own).collect()
    }

    fn model_at(&self, point: &[f64]) -> Model {
        self.with_effects(self.model.clone(), point)
    }

    fn with_effects(&self, mut model: Model, point: &[f64]) -> Model {
        let mut list: Vec<&mut Parameter> = model.parameters_mut().collect();
        list.iter_mut().filter(|one| one.random_term().is_some()).for_each(|one| one.values_mut().fill(0.0));
        for ((effect, spread), z) in self.blocks.effects.iter().zip(&self.spreads).zip(point) {
            list[effect.slot.parameter].values_mut()[effect.slot.index] = spread * z;
        }
        model
    }
}

impl Model {
    /// The log-likelihood with the random effects integrated out, by Laplace's approximation. It is what a fit
    /// maximises, and without random effects it is the [`log_likelihood`](Self::log_likelihood) itself. Rows of new
    /// levels have no effects to integrate, and count as they do there.
    pub fn marginal_log_likelihood(&self, data: &dyn crate::Dataset) -> Result<f64> {
        if !self.has_random_effects() {
            return data.log_likelihood(self);
        }
        Ok(Laplace::new(&Blocks::of(self, in_memory(data)?)?, self.clone())?.log_likelihood)
    }
}

/// The data, which have to be at hand to tell which levels meet in a sequence.
pub(crate) fn in_memory(data: &dyn crate::Dataset) -> Result<&Data<'_>> {
    data.in_memory().ok_or_else(|| {
        Error::Input(
            "a fit with random(), and its AIC and BIC, need the data in memory; gather them first, as Dask's \
             compute() does"
                .into(),
        )
    })
}

pub(crate) fn exact_gradient(model: &Model, statistics: &Statistics) -> Result<Vec<f64>> {
    let refusal =
        "random() needs the gradient of every family, but one gives none; hold that family's parameters";
    model.gradient(statistics)?.ok_or_else(|| Error::Input(refusal.into()))
}

/// The place of any value among those of all the model's parameters, end to end.
pub(crate) fn places(model: &Model) -> impl Fn(Slot) -> usize + use<> {
    let lens = model.parameters().map(|parameter| parameter.values().len());
    let firsts = Vec::from_iter(lens.scan(0, |end, len| Some(std::mem::replace(end, *end + len))));
    move |slot| firsts[slot.parameter] + slot.index
}

fn shifted(point: &[f64], step: &[f64], length: f64) -> Vec<f64> {
    point.iter().zip(step).map(|(from, step)| from + length * step).collect()
}

/// A quotient that is zero where a standard deviation is.
fn ratio(value: f64, spread: f64) -> f64 {
    if spread.is_normal() { value / spread } else { 0.0 }
}
