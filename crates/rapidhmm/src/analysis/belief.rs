//! One step of the forward recursion, on probabilities that are kept with their logarithms.

use crate::Moves;

/// A sum above this has lost nothing that matters to the terms that underflowed.
const SAFE: f64 = 1e-280;

/// A distribution over the states, with its logarithms.
#[derive(Clone)]
pub(super) struct Belief {
    pub probabilities: Vec<f64>,
    pub logs: Vec<f64>,
}

impl Belief {
    pub fn new(probabilities: Vec<f64>) -> Self {
        Self { logs: probabilities.iter().map(|p| p.ln()).collect(), probabilities }
    }

    /// Becomes the distribution one move after `before`.
    #[inline]
    pub fn predict(&mut self, before: &Self, moves: &Moves, chances: Chances) {
        let states = moves.states();
        self.probabilities.fill(0.0);
        for (origin, &share) in before.probabilities.iter().enumerate().filter(|(_, share)| **share > 0.0) {
            let row = &chances.probabilities[moves.out_of(origin)];
            if moves.is_listed() {
                moves
                    .targets(origin)
                    .zip(row)
                    .for_each(|(target, p)| self.probabilities[target] += share * p);
            } else {
                self.probabilities.iter_mut().zip(row).for_each(|(sum, p)| *sum += share * p);
            }
        }
        let mut faint = false;
        for (log, &probability) in self.logs.iter_mut().zip(&self.probabilities) {
            *log = if probability > SAFE { probability.ln() } else { f64::NEG_INFINITY };
            faint |= probability <= SAFE;
        }
        for origin in (0..if faint { states } else { 0 }).filter(|&origin| before.logs[origin].is_finite()) {
            for (target, log) in moves.targets(origin).zip(&chances.logs[moves.out_of(origin)]) {
                if self.probabilities[target] <= SAFE {
                    self.logs[target] = log_add(self.logs[target], before.logs[origin] + log);
                }
            }
        }
    }

    /// Becomes `predicted` weighed by one row's log-likelihoods, and returns ln cₜ unless that is -∞.
    #[inline]
    pub fn update(&mut self, predicted: &Self, evidence: &[f64]) -> Option<f64> {
        let pairs = || predicted.logs.iter().zip(evidence);
        // The largest log-likelihood is taken out first, or an outlier would round the prediction away.
        let peak = largest(pairs().filter(|(log, _)| log.is_finite()).map(|(_, &evidence)| evidence));
        for (joint, (log, evidence)) in self.logs.iter_mut().zip(pairs()) {
            *joint = log + (evidence - peak).min(0.0);
        }
        let top = largest(self.logs.iter().copied());
        self.probabilities.iter_mut().zip(&self.logs).for_each(|(p, log)| *p = (log - top).exp());
        let total: f64 = self.probabilities.iter().sum();
        let log_total = total.ln();
        self.probabilities.iter_mut().for_each(|p| *p /= total);
        self.logs.iter_mut().for_each(|log| *log = *log - top - log_total);
        (total > 0.0).then_some(peak + top + log_total)
    }
}

/// Never -∞, so that it can be subtracted.
pub(super) fn largest(logs: impl Iterator<Item = f64>) -> f64 {
    logs.fold(f64::MIN, |largest, log| if log > largest { log } else { largest })
}

fn log_add(a: f64, b: f64) -> f64 {
    let (larger, gap) = (a.max(b), -(a - b).abs());
    if gap > -40.0 { larger + gap.exp().ln_1p() } else { larger }
}

/// The probability of each move into one row.
#[derive(Clone, Copy)]
pub(super) struct Chances<'a> {
    pub probabilities: &'a [f64],
    pub logs: &'a [f64],
}

/// What the filter knows just after a row.
pub(super) struct Step<'a> {
    /// p(zₜ | x₁..xₜ₋₁).
    pub predicted: &'a Belief,
    /// p(zₜ | x₁..xₜ).
    pub filtered: &'a Belief,
    /// The row before's filtered distribution and the moves from it, unless this row is a sequence's first.
    pub arrival: Option<(&'a Belief, Chances<'a>)>,
}

impl Step<'_> {
    /// Writes p(zₜ₋₁ = i | zₜ = j, x₁..xₜ₋₁) for each move from i to j; nothing at a sequence's first row.
    pub fn write_origins(&self, moves: &Moves, out: &mut [f64]) {
        let Some((before, chances)) = self.arrival else { return };
        for origin in 0..moves.states() {
            for (number, target) in moves.out_of(origin).zip(moves.targets(origin)) {
                let arriving = self.predicted.probabilities[target];
                out[number] = if arriving > SAFE {
                    before.probabilities[origin] * chances.probabilities[number] / arriving
                } else {
                    (before.logs[origin] + chances.logs[number] - self.predicted.logs[target].max(f64::MIN))
                        .exp()
                };
            }
        }
        // Huge logarithms round away the number of origins that share a faint state.
        if self.predicted.probabilities.iter().any(|&arriving| arriving <= SAFE) {
            let mut totals = vec![f64::MIN_POSITIVE; moves.states()];
            moves.iter().zip(&*out).for_each(|((_, target), share)| totals[target] += share);
            moves.iter().zip(out).for_each(|((_, target), share)| *share /= totals[target]);
        }
    }
}
