//! The fit of a mixture.

mod sample;
mod search;
mod starts;

use rand::SeedableRng;

use super::bounds::REOPENED;
use super::em::{EmRun, Trace};
use super::init::rows;
use super::init::template::calibrate;
use super::{Dataset, FitOptions, FitReport, needs_a_guess, order, room};
use crate::error::require;
use crate::regression::typical;
use crate::{Data, Error, Mixture, Model, Result, Rng, Status};

impl Mixture {
    /// Fits every cluster's model, and the clusters' weights or coefficients. On an error, the mixture is as it was.
    ///
    /// If the clusters' emissions are all given, and their given values tell them apart, EM runs from those. Otherwise
    /// it searches, and `n_init` counts the starts of the whole mixture. Clusters that were given the same model are
    /// numbered from the largest to the smallest.
    pub fn fit(&mut self, data: &dyn Dataset, options: &FitOptions) -> Result<FitReport> {
        let problem = Problem::new(self, data, options)?;
        let (mut fitted, report) = if self.clusters() == 1 {
            problem.fit_lone_cluster(data, options)
        } else if problem.is_given() {
            problem.refine(self.clone(), data, options)
        } else {
            problem.discover(data, options)
        }?;
        count_what_others_show(&mut fitted.members[1..]);
        if let Some(name) = options.order_by {
            fitted.members[1..].iter_mut().try_for_each(|model| order::sort_by(model, name))?;
        }
        let mut result = self.clone();
        if fitted.coefficients().is_some() {
            let sizes = data.expect_mixture(&fitted)?.swap_remove(0).start;
            result.shares = sizes.iter().map(|size| size / sizes.iter().sum::<f64>()).collect();
        }
        result.members.iter_mut().zip(fitted.members).for_each(|(member, fitted)| member.take_on(fitted));
        *self = result.permuted(&problem.largest_first(result.weights()))?;
        Ok(report)
    }
}

/// A symbol that one cluster never shows is still an estimate of zero, and so a parameter, if another cluster shows it.
fn count_what_others_show(models: &mut [Model]) {
    let before = models.to_vec();
    for (index, emission) in models.iter_mut().flat_map(|model| model.parts.emissions.iter_mut().enumerate())
    {
        for parameter in emission.parameters_mut().list_mut() {
            let (name, len) = (parameter.name(), parameter.state_len());
            let others = before.iter().filter_map(|model| model.emissions.get(index));
            let others = others.flat_map(|other| other.parameters().list());
            let others =
                Vec::from_iter(others.filter(|other| other.name() == name && other.state_len() == len));
            let is_shown =
                |at: &usize| others.iter().any(|other| other.status(at % len) != Status::Uninformed);
            for at in Vec::from_iter(parameter.marked(Status::Uninformed).filter(is_shown)) {
                parameter.set_status(at, Status::AtBound);
            }
        }
    }
}

/// The mixture as the user gave it, with what every start needs to know of the data.
struct Problem<'a> {
    original: &'a Mixture,
    /// For each cluster, the first that was given the same model.
    forms: Vec<usize>,
    /// The rows that set the floors and the centres.
    sample: Data<'a>,
    /// For each cluster, each emission's inputs in those rows.
    inputs: Vec<Vec<Vec<f64>>>,
    /// The membership, centred on the data's covariates.
    membership: Model,
}

impl<'a> Problem<'a> {
    fn new(original: &'a Mixture, data: &'a dyn Dataset, options: &FitOptions) -> Result<Self> {
        options.check()?;
        let counted = sample::counted(data).count();
        let clusters = original.clusters();
        require!(counted > 0, "all weights are 0, so there is nothing to fit");
        require!(
            counted >= clusters,
            "{clusters} clusters need at least as many sequences, but the data have {counted}; say which rows make up \
             each sequence, or ask for fewer clusters"
        );
        // This names a bad value by its place in the whole data, before any sample is taken.
        data.mixture_log_likelihood(original)?;
        let texts = original.models().iter().map(Model::to_json).collect::<Result<Vec<_>>>()?;
        let forms =
            texts.iter().map(|text| texts.iter().take_while(|other| *other != text).count()).collect();
        let (sample, mut inputs) = (original.layout().checked_sample(data)?.0, Vec::new());
        for (cluster, model) in original.models().iter().enumerate() {
            options
                .order_by
                .map_or(Ok(()), |name| order::check_order_by(model, name, sample.labels().is_some()))?;
            model.check_room_to_fit(clusters * room::SEARCH_COPIES)?;
            inputs.push(rows::inputs(model, &original.view(cluster, &sample)?));
        }
        let (mut membership, covariates) =
            (original.membership().clone(), original.first_covariates(&sample));
        membership.set_centre(&Vec::from_iter(covariates.map(|values| typical(values.into_iter()))));
        Ok(Self { original, forms, sample, inputs, membership })
    }

    /// The fit of a mixture of one, which is that of its model.
    fn fit_lone_cluster(&self, data: &dyn Dataset, options: &FitOptions) -> Result<(Mixture, FitReport)> {
        let mut fitted = self.original.clone();
        let model = &mut fitted.members[1];
        let report = if self.original.covariates().is_empty() {
            model.fit(data, options)?
        } else if let Some(data) = data.in_memory() {
            self.original.in_cluster(0, data, |_, own| model.fit(own, options))?
        } else {
            // Only the whole mixture can read data that lie elsewhere with its covariates among them.
            *model = self.fit_alone(0, &self.first_sample(data, options)?, options)?;
            return self.refine(fitted, data, options);
        };
        Ok((fitted, report))
    }

    /// A fit from starts of our own.
    fn discover(&self, data: &dyn Dataset, options: &FitOptions) -> Result<(Mixture, FitReport)> {
        let (mut fitted, report) = search::run(self, data, options)?;
        let models = fitted.members[1..].iter_mut().zip(self.original.models());
        for ((model, original), inputs) in models.zip(&self.inputs) {
            order::sort_components(model, original);
            if self.sample.labels().is_none() {
                order::sort_states(model, original, inputs)?;
            }
        }
        Ok((fitted, report))
    }

    fn first_sample<'b>(&self, data: &'b dyn Dataset, options: &FitOptions) -> Result<Data<'b>> {
        let samples = sample::samples(self.original, data, &mut Rng::seed_from_u64(options.seed))?;
        samples.into_iter().next().map_or_else(|| sample::whole(data), Ok)
    }

    /// Whether the values that were given make a start in which no two clusters are the same.
    fn is_given(&self) -> bool {
        let models = self.original.models();
        let given = |model: &'a Model| model.parameters().filter(|one| one.given).map(|one| one.values());
        let mut emissions = models.iter().flat_map(|model| &model.emissions);
        !emissions.any(|emission| emission.parameters().list().iter().any(needs_a_guess))
            && (0..models.len()).all(|a| (0..a).all(|b| given(&models[a]).ne(given(&models[b]))))
    }

    /// One EM run from the values that `start` has been given.
    fn refine(
        &self,
        mut start: Mixture,
        data: &dyn Dataset,
        options: &FitOptions,
    ) -> Result<(Mixture, FitReport)> {
        let is_complete = |model: &Model| !model.parameters().any(needs_a_guess);
        let is_plain = options.n_iter.is_some() && self.original.models().iter().all(is_complete);
        start.members[0] = self.membership.clone();
        if !is_plain {
            start.members[0].reopen(data, REOPENED);
        }
        for (cluster, model) in start.members[1..].iter_mut().enumerate() {
            if !is_complete(model) {
                let guess = FitOptions { n_iter: Some(0), ..FitOptions::default() };
                *model = self.fit_alone(cluster, &self.first_sample(data, options)?, &guess)?;
            }
            if !is_plain {
                model.reopen(data, REOPENED);
            }
            self.calibrate(cluster, model)?;
        }
        let trace = Trace::new(options, data.frames());
        let run =
            if is_plain { EmRun::plain(start, trace.exhaustive()) } else { EmRun::accelerated(start, trace) };
        run.finish(self.original, data, options, 1)
    }

    /// A cluster's model, fitted by itself to those of the sequences that its zeros do not rule out.
    fn fit_alone(&self, cluster: usize, data: &Data, options: &FitOptions) -> Result<Model> {
        self.original.in_cluster(cluster, data, |original, own| {
            let mut model = original.clone();
            match model.fit(own, options) {
                Err(Error::Impossible { .. }) => {
                    let scores = original.score_sequences(own)?;
                    if let Some(possible) = own.only(|at| scores[at].is_finite() && own.weight(at) > 0.0)? {
                        model.fit(&possible, options)?;
                    }
                }
                outcome => drop(outcome?),
            }
            Ok(model)
        })
    }

    /// Gives a cluster's model the floors and the centres of the whole data.
    fn calibrate(&self, cluster: usize, model: &mut Model) -> Result<()> {
        calibrate(model, &self.original.view(cluster, &self.sample)?, &self.inputs[cluster]);
        Ok(())
    }

    /// The order in which clusters of one form have falling shares, and all others stay where they are.
    fn largest_first(&self, shares: &[f64]) -> Vec<usize> {
        let mut left = Vec::from_iter(0..shares.len());
        left.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
        let next =
            |&form: &usize| left.remove(left.iter().take_while(|&&one| self.forms[one] != form).count());
        self.forms.iter().map(next).collect()
    }
}
