//! The stationary distribution of a chain in continuous time, and the M-step of one that begins in it.

use super::stays;
use crate::transition::stationary::stationary_gradient;
use crate::transition::{stationary_distribution, weighted_logs};
use crate::{Moves, Result};

/// The most steps that the M-step tries, and the gain at which it stops.
const ROUNDS: usize = 30;
const SMALL_GAIN: f64 = 1e-10;

/// A pace λ, and the probabilities I + Q / λ, which have the same stationary distribution as Q.
fn uniformized(direct: &Moves, rates: &[f64]) -> (f64, Vec<f64>) {
    let stays = stays(direct);
    let onward = || rates.iter().zip(&stays).enumerate().filter(|(number, (_, stay))| number != *stay);
    let pace = onward().map(|(_, (rate, _))| rate).sum::<f64>().max(f64::MIN_POSITIVE) * 2.0;
    let mut probabilities = vec![1.0; rates.len()];
    for (number, (rate, &stay)) in onward() {
        probabilities[number] = rate / pace;
        probabilities[stay] -= rate / pace;
    }
    (pace, probabilities)
}

/// The long-run share of time in each state, given the rate of each direct move.
pub(super) fn shares(direct: &Moves, rates: &[f64]) -> Result<Vec<f64>> {
    stationary_distribution(direct, &uniformized(direct, rates).1)
}

/// The gradient of Σ startⱼ ln πⱼ in the rates.
pub(super) fn gradient(direct: &Moves, rates: &[f64], starts: &[f64]) -> Result<Vec<f64>> {
    let (pace, probabilities) = uniformized(direct, rates);
    let slopes = stationary_gradient(direct, &probabilities, starts)?;
    Ok(slopes.iter().zip(stays(direct)).map(|(slope, stay)| (slope - slopes[stay]) / pace).collect())
}

/// The objective Σ (jumps · ln q - time · q) + Σ startⱼ ln πⱼ(q), whose maximum has no closed form.
pub(super) struct StationaryStart<'a> {
    pub direct: &'a Moves,
    /// The expected jumps and time of each direct move.
    pub evidence: &'a [(f64, f64)],
    pub starts: &'a [f64],
    /// The moves whose rates may change.
    pub free: &'a [usize],
}

impl StationaryStart<'_> {
    /// Ascends from the better of the `old` rates and those that were `counted` without regard to the start. Each step
    /// multiplies a rate by a power of the ratio of the positive to the negative terms of its gradient.
    pub fn maximize(&self, old: Vec<f64>, counted: Vec<f64>) -> Result<Vec<f64>> {
        let (old, counted) = ((self.objective(&old)?, old), (self.objective(&counted)?, counted));
        let ((mut value, mut rates), mut power) = (if counted.0 >= old.0 { counted } else { old }, 1.0);
        for _ in 0..ROUNDS {
            let (pulls, mut next) = (gradient(self.direct, &rates, self.starts)?, rates.clone());
            for &number in self.free {
                let ((jumps, time), pull) = (self.evidence[number], pulls[number]);
                let ratio = (jumps / rates[number] + pull.max(0.0)) / (time - pull.min(0.0));
                next[number] *= if ratio.is_normal() { ratio.powf(power) } else { 1.0 };
            }
            let gain = self.objective(&next)? - value;
            if gain > 0.0 {
                (value, rates) = (value + gain, next);
            } else {
                power /= 2.0;
            }
            if gain.abs() < SMALL_GAIN {
                break;
            }
        }
        Ok(rates)
    }

    fn objective(&self, rates: &[f64]) -> Result<f64> {
        let term = |&number: &usize| {
            let ((jumps, time), rate) = (self.evidence[number], rates[number]);
            weighted_logs(&[jumps], &[rate]) - time * rate
        };
        Ok(self.free.iter().map(term).sum::<f64>() + weighted_logs(self.starts, &shares(self.direct, rates)?))
    }
}
