//! How much a change in each coordinate matters: the diagonal of the complete-data information, roughly.

use crate::parameter::Coordinates;
use crate::{Domain, Model, Owner, Result, Statistics};

/// Weights for the model's coordinates, which make distances free of units.
///
/// The domain settles the weight of all but real values, such as means. For those, an EM step is the gradient
/// divided by the information, so the ratio of the two measures it.
#[derive(Clone, Default)]
pub(super) struct Metric {
    /// The weight that each coordinate has by its domain.
    known: Vec<f64>,
    gradients: Vec<f64>,
    steps: Vec<f64>,
}

impl Metric {
    /// Takes in an E-step at models that are fitted together.
    pub fn observe(
        &mut self,
        members: &[Model],
        coordinates: &Coordinates,
        statistics: &[Statistics],
    ) -> Result<()> {
        self.known.clear();
        self.gradients.resize(coordinates.len(), 0.0);
        let mut indices = coordinates.indices();
        members
            .iter()
            .zip(statistics)
            .try_for_each(|(member, own)| self.observe_one(member, &mut indices, own))
    }

    /// Takes in one member, whose parameters have the next of the coordinates' `indices`.
    fn observe_one<'a>(
        &mut self,
        model: &Model,
        indices: impl Iterator<Item = &'a [usize]>,
        statistics: &Statistics,
    ) -> Result<()> {
        let visits = model.occupancy(statistics);
        let (frames, sequences) = (visits.iter().sum::<f64>(), statistics.start.iter().sum::<f64>());
        let (mut present, mut gradient, mut first) = (None, None, 0);
        for ((owner, parameter), indices) in model.owned_parameters().zip(indices) {
            if present.replace(owner) != Some(owner) {
                (gradient, first) = (None, 0);
            }
            if parameter.domain() == Domain::Real && !indices.is_empty() {
                if gradient.is_none() {
                    gradient = model.gradient_of(owner, statistics)?;
                }
                for (sum, &index) in self.gradients[self.known.len()..].iter_mut().zip(indices) {
                    let slopes =
                        gradient.iter().flat_map(|all| parameter.copies(index).map(|copy| all[first + copy]));
                    *sum += slopes.sum::<f64>().abs();
                }
            }
            let information = match parameter.domain() {
                Domain::Real => 0.0,
                Domain::Positive => 0.5,
                Domain::Angle | Domain::Covariance => 1.0,
                Domain::NonNegative | Domain::Probability | Domain::Simplex => 4.0,
            };
            let visits = match owner {
                Owner::Emission(index) => model.emissions[index].pooled(&visits),
                _ => visits.as_slice().into(),
            };
            let rows = |index: usize| match parameter.state_of(index) {
                _ if owner == Owner::Start => sequences,
                Some(state) if !parameter.is_tied() => visits[state],
                _ => frames,
            };
            self.known.extend(indices.iter().map(|&index| information * rows(index)));
            first += parameter.values().len();
        }
        Ok(())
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
