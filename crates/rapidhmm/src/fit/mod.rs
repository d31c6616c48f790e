//! Fitting: EM from varied starts, the choice of the number of states, online EM and variational Bayes.
//!
//! [`Model::fit`] is the way in. `docs/fitting.md` describes the method.

mod bounds;
mod clusters;
mod counting;
mod criteria;
mod custom;
mod dataset;
mod degeneracy;
mod em;
pub(crate) mod init;
mod online;
mod options;
mod order;
mod random;
mod room;
mod sample;
mod search;
mod select;
mod stays;
mod uninformed;
mod variational;

use rand::SeedableRng;

pub use criteria::Criteria;
pub use custom::fit_with;
pub use dataset::Dataset;
pub use online::Online;
pub use options::{FitOptions, FitReport, Optimum, Progress};
pub use select::{Candidate, Criterion, Selectable, Selection, best_of, select};

pub use variational::{Beliefs, Hyperparameters, dirichlet_terms};

use crate::error::require;
use crate::{Data, Domain, Model, Parameter, Result, Rng};
use dataset::has_labels;
use em::{EmRun, Trace};
use init::{Initializer, rows, template};
use sample::Sample;
use search::Search;

/// The fewest and the most rows that set the floors when there is nothing to guess. Between the two, they hold
/// this many values.
const CALIBRATION_ROWS: (usize, usize) = (1024, 4096);
const CALIBRATION_VALUES: usize = 1 << 14;

impl Model {
    /// Fits the parameters that are not `fixed`, starting from those that are `given` and guessing the rest.
    /// Afterwards all are given, so a second fit goes on from the first. On an error, the model is as it was.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, FitOptions, Model, emission::Categorical};
    ///
    /// let tosses: Vec<u8> = (0..400).map(|t| u8::from(t % 100 < 50)).collect();
    /// let mut coins = Model::from_emissions(vec![Emission::new(Categorical { symbols: 2 }, 2, 1)?])?;
    /// let report = coins.fit(&Data::column(&tosses)?, &FitOptions::default())?;
    /// assert!(report.converged && coins.emissions[0].parameters()["probabilities"][0] > 0.99);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn fit(&mut self, data: &dyn Dataset, options: &FitOptions) -> Result<FitReport> {
        options.check()?;
        if let Some(name) = options.order_by {
            order::check_order_by(self, name, has_labels(data)?)?;
        }
        require!(
            data.weights().is_none_or(|weights| weights.iter().any(|&weight| weight > 0.0)),
            "all weights are 0, so there is nothing to fit"
        );
        if self.has_random_effects() {
            self.fit_marginal(data, options)
        } else {
            self.fit_conditional(data, options)
        }
    }

    /// The fit by EM, to which any random effects are held values.
    fn fit_conditional(&mut self, data: &dyn Dataset, options: &FitOptions) -> Result<FitReport> {
        let is_given = !self.parameters().any(needs_a_guess);
        let is_plain = is_given && options.n_iter.is_some();
        self.check_room_to_fit(if is_plain { room::PLAIN_COPIES } else { room::ACCELERATED_COPIES })?;
        let mut model = self.clone();
        if !is_plain {
            model.reopen(data, bounds::REOPENED);
        }
        let (mut fitted, report) = if self.is_fitted_by_counting(data, options) {
            model.fit_by_counting(self, data, options)
        } else if is_plain || (is_given && !model.has_alike_states(data)?) {
            model.refine(data, options)
        } else {
            model.discover(data, options)
        }?;
        if let Some(name) = options.order_by {
            order::sort_by(&mut fitted, name)?;
        }
        self.take_on(fitted);
        Ok(report)
    }

    /// Becomes a fitted copy of itself.
    fn take_on(&mut self, mut fitted: Self) {
        for (parameter, original) in fitted.parameters_mut().zip(self.parameters()) {
            parameter.given = true;
            // Floors that came from these data would be wrong for the next.
            parameter.floor.clone_from(&original.floor);
        }
        fitted
            .parts
            .emissions
            .iter_mut()
            .for_each(|emission| emission.parameters_mut().resolutions = Default::default());
        *self = fitted;
    }

    /// One EM run from the values given.
    fn refine(&self, data: &dyn Dataset, options: &FitOptions) -> Result<(Self, FitReport)> {
        let (mut model, (sample, inputs)) = (self.clone(), self.checked_sample(data)?);
        template::calibrate(&mut model, &sample, &inputs);
        let trace = Trace::new(options, data.frames());
        let run = match options.n_iter {
            Some(_) => EmRun::plain(model, trace.exhaustive()),
            None => EmRun::accelerated(model, trace),
        };
        run.finish(self, data, options, 1)
    }

    /// The calibration sample and each emission's inputs in it, or an error if the data say nothing of a column.
    fn checked_sample<'a>(&self, data: &'a dyn Dataset) -> Result<(Data<'a>, Vec<Vec<f64>>)> {
        let sample = self.calibration_sample(data)?.data;
        let inputs = rows::inputs(self, &sample);
        self.rows_missed_by(&inputs, sample.labels().is_some(), data)?;
        Ok((sample, inputs))
    }

    /// A copy that is adapted to the scale of the data.
    fn calibrated(&self, data: &dyn Dataset) -> Result<Self> {
        let (mut model, sample) = (self.clone(), self.calibration_sample(data)?);
        template::calibrate(&mut model, &sample.data, &rows::inputs(self, &sample.data));
        Ok(model)
    }

    /// The rows that the resolution of each column is measured on.
    fn calibration_sample<'a>(&self, data: &'a dyn Dataset) -> Result<Sample<'a>> {
        let rows = (CALIBRATION_VALUES / init::row_width(self)).clamp(CALIBRATION_ROWS.0, CALIBRATION_ROWS.1);
        let sample = Sample::of(data, rows, &[])?;
        self.check_width(&sample.data)?;
        Ok(sample)
    }

    /// Whether some states have start values that EM could not separate.
    fn has_alike_states(&self, data: &dyn Dataset) -> Result<bool> {
        let rows = (CALIBRATION_VALUES / self.states()).clamp(16, 256) + self.most_lags();
        // A bad value is left for the fit to report, which knows its row in the whole data.
        let sets = init::alike_states(self, &Sample::of(data, rows, &[])?.data);
        Ok(sets.is_ok_and(|sets| !sets.is_empty()))
    }

    /// A fit from starts of our own.
    fn discover(&self, data: &dyn Dataset, options: &FitOptions) -> Result<(Self, FitReport)> {
        let mut initializer = Initializer::new(self, data)?;
        let mut emitted = self.emissions.iter().flat_map(|emission| emission.parameters().list());
        let searches =
            options.n_iter != Some(0) && (emitted.any(needs_a_guess) || initializer.has_alike_states);
        let leaders = initializer.starts_from_twin(self, data, options, searches)?;
        initializer.suggestion = leaders.as_ref().map(|leaders| leaders.optima[0].0.clone());
        let (mut fitted, report) = if searches {
            self.check_room_to_fit(room::SEARCH_COPIES)?;
            match leaders.filter(|_| !stays::is_searched_whole(data)) {
                Some(leaders) => Search::run_from(leaders, &initializer, data, options)?,
                None => Search::run(&initializer, data, options)?,
            }
        } else {
            let start = initializer.first_guess(&mut Rng::seed_from_u64(options.seed))?;
            EmRun::accelerated(start, Trace::new(options, data.frames())).finish(self, data, options, 1)?
        };
        order::sort_components(&mut fitted, self);
        if initializer.table.labels.is_empty() {
            order::sort_states(&mut fitted, self, &initializer.table.inputs)?;
        }
        Ok((fitted, report))
    }
}

/// A held value that all states share and that may be any number, such as a regression's origin, is a point of
/// reference rather than an estimate.
fn needs_a_guess(parameter: &Parameter) -> bool {
    !(parameter.given
        || (parameter.fixed && parameter.state_of(0).is_none() && parameter.domain() == Domain::Real))
}
