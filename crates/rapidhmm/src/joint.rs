//! Models that share one likelihood, and so are fitted together.

use crate::{Data, Dataset, Model, Parameter, Result, Statistics};

/// What EM and standard errors work on: a [`Model`] by itself, or the models that make up a mixture. The E-step is
/// joint, while each *member* has its own M-step and its own part of the gradient.
pub(crate) trait Joint: Clone + Send + Sync {
    fn members(&self) -> &[Model];

    fn members_mut(&mut self) -> &mut [Model];

    /// The E-step: the statistics of each member. The log-likelihood in the first is that of the whole.
    fn expect_each(&self, data: &dyn Dataset) -> Result<Vec<Statistics>>;

    /// The log-likelihood of the whole.
    fn score(&self, data: &dyn Dataset) -> Result<f64>;

    /// The log-likelihood of each sequence, whatever its weight.
    fn score_sequences(&self, data: &Data) -> Result<Vec<f64>>;

    /// The rows that each member's statistics rest on, in data of so many `frames`. It is `None` for a member whose
    /// states are not those of rows.
    fn frames_each(&self, statistics: &[Statistics], frames: usize) -> Vec<Option<usize>>;

    /// The parameters of one member after another.
    fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.members().iter().flat_map(Model::parameters)
    }

    fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        self.members_mut().iter_mut().flat_map(Model::parameters_mut)
    }

    fn free_parameters(&self) -> usize {
        self.members().iter().map(Model::free_parameters).sum()
    }

    fn log_prior(&self) -> f64 {
        self.members().iter().map(Model::log_prior).sum()
    }

    fn take_m_steps(&mut self, statistics: &mut [Statistics]) -> Result<()> {
        self.members_mut().iter_mut().zip(statistics).try_for_each(|(member, own)| member.take_m_step(own))
    }

    /// The [gradients](Model::gradient) of the members end to end, if each has one.
    fn gradients(&self, statistics: &[Statistics]) -> Result<Option<Vec<f64>>> {
        let each = self.members().iter().zip(statistics).map(|(member, own)| member.gradient(own));
        Ok(each.collect::<Result<Option<Vec<_>>>>()?.map(|each| each.concat()))
    }
}

impl Joint for Model {
    fn members(&self) -> &[Model] {
        std::slice::from_ref(self)
    }

    fn members_mut(&mut self) -> &mut [Model] {
        std::slice::from_mut(self)
    }

    fn expect_each(&self, data: &dyn Dataset) -> Result<Vec<Statistics>> {
        Ok(vec![data.expect(self)?])
    }

    fn score(&self, data: &dyn Dataset) -> Result<f64> {
        data.log_likelihood(self)
    }

    fn score_sequences(&self, data: &Data) -> Result<Vec<f64>> {
        self.score_sequences(data)
    }

    fn frames_each(&self, _: &[Statistics], frames: usize) -> Vec<Option<usize>> {
        vec![Some(frames)]
    }
}
