//! Mixtures of whole models: each sequence comes from one of several.
//!
//! The clusters stay separate [`Model`]s, so each runs on the engine in its own way. Which cluster a sequence is in is
//! one more model, the *membership*: its states are the clusters, its sequences have one row, and that row's
//! log-likelihoods are the sequence's scores under the clusters. Its start thus holds the clusters' weights, or their
//! multinomial logit.
//!
//! The fit is in `fit/clusters/`, and predictions are in `analysis/mixed/`.

mod inference;
mod layout;
mod live;
mod sample;

pub use self::live::MixtureStream;
pub use self::sample::MixtureSampler;
use crate::emission::Precomputed;
use crate::error::require;
use crate::regression::Predictor;
use crate::{Emission, Error, Model, Moves, Result, Start, Transitions};

/// Draws each whole sequence from one of several models, which describe the same columns.
///
/// Its states are those of the first cluster, then those of the second, and so on. Its data have the columns of its
/// [`layout`](Self::layout), and a label in them is a state's number within whichever cluster.
///
/// ```
/// use rapidhmm::{Data, Emission, FitOptions, Mixture, Model, emission::Poisson};
///
/// let visits = [[1_u8, 0, 2, 1], [9, 12, 8, 11], [0, 1, 1, 2]].concat();
/// let data = Data::column(&visits)?.with_lengths(&[4, 4, 4])?;
/// let model = Model::from_emissions(vec![Emission::new(Poisson, 1, 1)?])?;
/// let mut mixture = Mixture::new(vec![model; 2])?;
/// mixture.fit(&data, &FitOptions::default())?;
/// assert_eq!(mixture.likeliest_clusters(&data)?, [0, 1, 0]);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mixture {
    /// The membership, and then the model of each cluster.
    pub(crate) members: Vec<Model>,
    layout: std::sync::Arc<layout::Layout>,
    /// With covariates, the clusters' shares of the training sequences.
    pub(crate) shares: Vec<f64>,
}

impl Mixture {
    /// A cluster for each of these models, with weights that are not yet given.
    pub fn new(models: Vec<Model>) -> Result<Self> {
        let start = Start::free(models.len().max(1))?;
        Self::of(models, start)
    }

    /// The mixture whose membership has this start.
    pub(crate) fn of(models: Vec<Model>, start: Start) -> Result<Self> {
        let count = models.len();
        let most = crate::limits::MAX_CLUSTERS;
        require!((1..=most).contains(&count), "a mixture has 1 to {most} clusters, not {count}");
        let found = start.parameter().map_or(0, |parameter| parameter.shape()[0]);
        require!(count == found, "there are {count} models, but weights for {found} clusters");
        let layout = layout::Layout::new(&models, start.covariates())?.into();
        let stays = Moves::listed((0..=count).collect(), (0..count).collect())?;
        let scores = Emission::new(Precomputed, count, count)?;
        let mut membership = Model::new(start, Transitions::sparse(stays, &vec![1.0; count])?, vec![scores])?;
        membership.hold("transmat")?;
        require!(
            !models.iter().chain([&membership]).any(Model::has_random_effects),
            "a mixture cannot have random() terms; let the sequences differ by clusters or by random effects"
        );
        let members = [membership].into_iter().chain(models).collect();
        Ok(Self { members, layout, shares: vec![1.0 / count as f64; count] })
    }

    /// The mixture in which each sequence's cluster follows a multinomial logit of its first row's covariates.
    pub fn with_covariates(self, predictor: Predictor) -> Result<Self> {
        if let Some(name) = predictor.shared.iter().chain(&predictor.offsets).next() {
            return Err(Error::Input(format!(
                "the clusters cannot take {name} as a shared term or an offset, since what acts on all of them alike \
                 changes no probability; make it a plain term"
            )));
        }
        Self::of(self.models().to_vec(), Start::regression(self.clusters(), predictor)?)
    }

    /// The mixture with these probabilities of the clusters. With covariates they only describe the training data.
    pub fn with_weights(mut self, weights: &[f64]) -> Result<Self> {
        let (mut checked, named) = (Start::free(self.clusters())?, renamed("cluster_weights"));
        let start =
            if self.coefficients().is_some() { &mut checked } else { &mut self.members[0].parts.start };
        start.parameter_mut().map_or(Ok(()), |parameter| parameter.set(weights)).map_err(named)?;
        Ok(Self { shares: weights.into(), ..self })
    }

    /// The mixture with these [`coefficients`](Self::coefficients).
    pub fn with_coefficients(mut self, coefficients: &[f64]) -> Result<Self> {
        require!(self.coefficients().is_some(), "cluster_coefficients need covariates");
        self.members[0].set("start_coefficients", coefficients).map_err(renamed("cluster_coefficients"))?;
        Ok(self)
    }

    /// The number of clusters.
    pub fn clusters(&self) -> usize {
        self.members.len() - 1
    }

    /// The model of each cluster.
    pub fn models(&self) -> &[Model] {
        &self.members[1..]
    }

    pub(crate) fn membership(&self) -> &Model {
        &self.members[0]
    }

    /// The number of states in all clusters.
    pub fn states(&self) -> usize {
        self.first_state(self.clusters())
    }

    /// The mixture's number for a cluster's state 0.
    pub fn first_state(&self, cluster: usize) -> usize {
        self.models().iter().take(cluster).map(Model::states).sum()
    }

    /// The cluster that has one of the mixture's states.
    pub fn cluster_of(&self, state: usize) -> usize {
        let mut end = 0;
        let ends_before = |model: &&Model| {
            end += model.states();
            end <= state
        };
        self.models()[..self.clusters() - 1].iter().take_while(ends_before).count()
    }

    /// A model that reads the columns that the mixture does, for laying data out. It has no other use.
    pub fn layout(&self) -> &Model {
        &self.layout.reader
    }

    /// The names of the columns that the clusters' probabilities depend on.
    pub fn covariates(&self) -> &[String] {
        self.membership().start.covariates()
    }

    /// The probability of each cluster. With covariates, it is the mean over the training sequences.
    pub fn weights(&self) -> &[f64] {
        match &self.membership().start {
            Start::Free(weights) => weights.values(),
            _ => &self.shares,
        }
    }

    /// With covariates, each cluster's intercept and coefficients of its log-odds against cluster 0.
    pub fn coefficients(&self) -> Option<&[f64]> {
        let start = &self.membership().start;
        start.logit().and(start.parameter()).map(crate::Parameter::values)
    }

    /// The probability of each cluster at these values of the [`covariates`](Self::covariates).
    pub fn weights_at(&self, covariates: &[f64]) -> Result<Vec<f64>> {
        for (name, value) in self.covariates().iter().zip(covariates) {
            require!(
                value.is_finite(),
                "the clusters depend on {name:?}, which must be a number, not {value}"
            );
        }
        Ok(self.membership().start_at(covariates)?.into_owned())
    }

    /// The [centre](Model::centre) of the membership, and then that of each cluster's model.
    pub fn centres(&self) -> Vec<Vec<f64>> {
        self.members.iter().map(Model::centre).collect()
    }

    /// Sets as many of the [`centres`](Self::centres) as are given.
    pub fn set_centres(&mut self, centres: &[Vec<f64>]) {
        self.members.iter_mut().zip(centres).for_each(|(member, centre)| member.set_centre(centre));
    }

    /// The number of values that a fit is free to choose: those of the clusters, and their weights or coefficients.
    pub fn free_parameters(&self) -> usize {
        crate::joint::Joint::free_parameters(self)
    }

    /// The mixture in which cluster k is the old cluster `order[k]`.
    pub(crate) fn permuted(&self, order: &[usize]) -> Result<Self> {
        let mut membership = self.membership().clone();
        membership.permute(order)?;
        let models = order.iter().map(|&cluster| self.models()[cluster].clone()).collect();
        let shares = order.iter().map(|&cluster| self.shares[cluster]).collect();
        Ok(Self { shares, ..Self::of(models, membership.into_parts().start)? })
    }
}

fn renamed(name: &str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Parameter { problem, .. } => Error::parameter(name, problem),
        other => other,
    }
}
