//! How much a change in each coordinate matters: the diagonal of the complete-data information, roughly.

use crate::transition::Rule;
use crate::{Domain, Model, Parameter, Start, Statistics};

/// Weights for the model's [coordinates](super::coordinates), which make distances free of units.
///
/// The domain settles the weight of all but real values, such as means. For those, an EM step is the gradient
/// divided by the information, so the ratio of the two measures it.
#[derive(Clone, Default)]
pub(in crate::fit) struct Metric {
    /// The weight that each coordinate has by its domain.
    known: Vec<f64>,
    gradients: Vec<f64>,
    steps: Vec<f64>,
}

impl Metric {
    /// Takes in an E-step at `model`.
    pub fn observe(&mut self, model: &Model, statistics: &Statistics) {
        let (visits, moves) = (model.occupancy(statistics), model.transitions.moves());
        self.known.clear();
        if let Start::Free(startprob) = &model.start {
            let sequences: f64 = statistics.start.iter().sum();
            self.add(startprob, |_| sequences, None);
        }
        match model.transitions.rule() {
            Rule::Constant(transmat) => {
                let origins: Vec<_> = moves.iter().map(|(origin, _)| visits[origin]).collect();
                self.add(transmat, |number| origins[number], None);
            }
            Rule::Logit(logit) => {
                let gradient = logit.gradient(moves, &statistics.covariates);
                model.transitions.parameter().into_iter().for_each(|p| self.add(p, |_| 0.0, Some(&gradient)));
            }
            Rule::FromData => {}
        }
        for (emission, sums) in model.emissions.iter().zip(&statistics.emissions) {
            let list = emission.parameters().list();
            let has_real = list.iter().any(|parameter| parameter.domain() == Domain::Real);
            let gradient =
                has_real.then(|| emission.family().gradient(emission.parameters(), sums)).flatten();
            let (mut first, frames) = (0, visits.iter().sum());
            for parameter in list {
                let each = (parameter.values().len() / visits.len()).max(1);
                let count = |i: usize| if parameter.is_shared() { frames } else { visits[i / each] };
                self.add(parameter, count, gradient.as_ref().map(|gradient| &gradient[first..]));
                first += parameter.values().len();
            }
        }
    }

    fn add(&mut self, parameter: &Parameter, frames: impl Fn(usize) -> f64, gradient: Option<&[f64]>) {
        if parameter.fixed {
            return;
        }
        let (first, count) = (self.known.len(), parameter.values().len());
        let information = match parameter.domain() {
            Domain::Real => 0.0,
            Domain::Positive => 0.5,
            Domain::Angle | Domain::Covariance => 1.0,
            Domain::NonNegative | Domain::Probability | Domain::Simplex => 4.0,
        };
        self.known.extend((0..count).map(|i| information * frames(i)));
        self.gradients.resize(self.gradients.len().max(first + count), 0.0);
        if let Some(gradient) = gradient.filter(|_| parameter.domain() == Domain::Real) {
            self.gradients[first..first + count]
                .iter_mut()
                .zip(gradient)
                .for_each(|(sum, g)| *sum += g.abs());
        }
    }

    /// Takes in the M-step that followed, and returns what to multiply each coordinate by.
    pub fn weights(&mut self, from: &[f64], to: &[f64]) -> Vec<f64> {
        self.steps.resize(from.len(), 0.0);
        self.steps
            .iter_mut()
            .zip(from.iter().zip(to))
            .for_each(|(sum, (from, to))| *sum += (to - from).abs());
        let ratios = self.gradients.iter().zip(&self.steps).map(|(gradient, step)| gradient / step);
        self.known
            .iter()
            .zip(ratios)
            .map(|(known, ratio)| if ratio.is_normal() { ratio } else { *known })
            .map(f64::sqrt)
            .collect()
    }
}
