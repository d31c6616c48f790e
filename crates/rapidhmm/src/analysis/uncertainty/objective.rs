//! The function whose curvature gives standard errors: the log-likelihood, with any random effects integrated out,
//! less the penalties on coefficients.

use super::surface::stationary_len;
use crate::joint::Joint;
use crate::regression::laplace::{Blocks, Laplace};
use crate::{Axis, Data, Model, Result};

pub(super) struct Objective<'a> {
    data: &'a Data<'a>,
    /// At the fitted model, if that has random effects.
    pub laplace: Option<Laplace<'a>>,
    /// The weight of each *cluster*: a sequence, or those that random effects link. Clusters are independent.
    weights: Vec<f64>,
}

impl<'a> Objective<'a> {
    /// Calls `work` with the objective of a model on its training data.
    pub fn with<T>(model: &impl Joint, data: &Data, work: impl FnOnce(&Objective) -> Result<T>) -> Result<T> {
        let first = &model.members()[0];
        if !first.has_random_effects() {
            let weights = data.weights().map_or_else(|| vec![1.0; data.sequences().count()], <[f64]>::to_vec);
            return work(&Objective { data, laplace: None, weights });
        }
        let blocks = Blocks::of(first, data)?;
        work(&Objective {
            data,
            laplace: Some(Laplace::new(&blocks, first.clone())?),
            weights: blocks.weights(),
        })
    }

    /// The approximation at a model near the fitted one, if that has random effects.
    pub fn laplace_at(&self, model: &impl Joint) -> Result<Option<Laplace<'a>>> {
        self.laplace.as_ref().map(|laplace| laplace.moved_to(model.members()[0].clone())).transpose()
    }

    /// The value; and if it is `wanted` and all families give theirs, the gradient in each of the model's
    /// [values](super::surface::values), taken as free.
    pub fn at(&self, model: &impl Joint, wanted: bool) -> Result<(f64, Option<Vec<f64>>)> {
        let (mut value, mut gradient) = match self.laplace_at(model)? {
            Some(laplace) => (laplace.log_likelihood, Some(laplace.gradient()?)),
            None if wanted => {
                let statistics = model.expect_each(self.data)?;
                (statistics[0].log_likelihood, model.gradients(&statistics)?)
            }
            None => (model.score(self.data)?, None),
        };
        let values = model.parameters().flat_map(|parameter| parameter.values());
        for (place, (coefficient, penalty)) in
            values.zip(model.members().iter().flat_map(penalties)).enumerate()
        {
            value -= penalty * coefficient * coefficient / 2.0;
            gradient.iter_mut().for_each(|gradient| gradient[place] -= penalty * coefficient);
        }
        Ok((value, gradient.map(|gradient| [vec![0.0; stationary_len(model)], gradient].concat())))
    }

    /// The log-likelihood of each cluster that counts, times its weight.
    pub fn of_clusters(&self, model: &impl Joint) -> Result<Vec<f64>> {
        let scores = match self.laplace_at(model)? {
            Some(laplace) => laplace.score_blocks()?,
            None => model.score_sequences(self.data)?,
        };
        let counted = scores.into_iter().zip(&self.weights).filter(|(_, weight)| **weight > 0.0);
        Ok(counted.map(|(score, weight)| score * weight).collect())
    }

    /// The number of clusters that count.
    pub fn clusters(&self) -> usize {
        self.weights.iter().filter(|&&weight| weight > 0.0).count()
    }
}

/// The penalty on each of a model's values. A coefficient that the states share is penalised in the first alone.
fn penalties(model: &Model) -> impl Iterator<Item = f64> {
    model.owned_parameters().flat_map(|(owner, parameter)| {
        let is_slope = matches!(parameter.axes().last(), Some(Axis::Term(_)));
        let family = owner.emission().filter(|_| is_slope).map(|index| model.emissions[index].family());
        let (penalty, len) = (family.map_or(0.0, |family| family.penalty()), parameter.values().len());
        let distinct = if parameter.is_tied() { parameter.state_len() } else { len };
        (0..len).map(move |index| if index < distinct { penalty } else { 0.0 })
    })
}
