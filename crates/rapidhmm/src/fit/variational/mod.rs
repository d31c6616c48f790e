//! Variational Bayes for categorical and Gaussian emissions (Beal, 2003; McGrory and Titterington, 2009).
//!
//! The E-step is the ordinary one under exp E[ln θ], and the M-step is the ordinary one with the priors as extra
//! data. So the engine and the families do the work, and only the weights and the bound are worked out here.

mod dirichlet;
mod steps;
mod wishart;

pub use dirichlet::dirichlet_terms;

use rand::SeedableRng;

use super::{FitOptions, FitReport, fit_with};
use crate::fit::init::Initializer;
use crate::{Data, Model, Result, Rng};
use steps::VariationalFit;

/// The parameters of conjugate distributions over a model's parameters. An empty array is not given, and those
/// of the other family stay empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hyperparameters {
    /// Dirichlet concentrations, one a state. The default prior is 1 / states.
    pub startprob: Vec<f64>,
    /// Dirichlet concentrations, one a move. The default prior is 1 / the moves out of the state.
    pub transmat: Vec<f64>,
    /// Dirichlet concentrations, states × symbols. The default prior is 1 / symbols.
    pub emissionprob: Vec<f64>,
    /// The centres of the means, states × columns. The default prior is the mean of the data.
    pub means: Vec<f64>,
    /// The number of frames that each state's centre is worth. The default prior is 1.
    pub beta: Vec<f64>,
    /// The Wishart degrees of freedom: one a state, or one in all if tied. The default prior is the number of columns.
    pub dof: Vec<f64>,
    /// The inverse Wishart scale, shaped like `covariance`. The default prior is diagonal, and 10⁻³ times the
    /// column's variance or 10⁻³, whichever is less.
    pub scale: Vec<f64>,
}

/// What is believed of the parameters before and after the data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Beliefs {
    /// A fit fills in the defaults.
    pub prior: Hyperparameters,
    /// A fit starts from those that are given, and guesses the rest.
    pub posterior: Hyperparameters,
}

impl Model {
    /// Fits a posterior over the parameters by variational Bayes, and sets the model to its means (for a
    /// covariance, to the inverse of the mean precision). States that the data do not need fall out of use.
    ///
    /// The model has a free start, constant transitions, and one categorical or Gaussian emission; its values
    /// and priors are not used, but a `fixed` parameter keeps its posterior. The report's history holds the
    /// lower bound on the log evidence. On an error, the model and the beliefs are as they were.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, FitOptions, Model, emission::Categorical, fit::Beliefs};
    ///
    /// let tosses: Vec<u8> = (0..400).map(|t| u8::from(t % 100 < 50)).collect();
    /// let mut coins = Model::from_emissions(vec![Emission::new(Categorical { symbols: 2 }, 4, 1)?])?;
    /// let mut beliefs = Beliefs::default();
    /// coins.fit_variational(&Data::column(&tosses)?, &mut beliefs, &FitOptions::default())?;
    /// let is_used = |counts: &&[f64]| counts[0] + counts[1] > 10.0;
    /// assert_eq!(beliefs.posterior.emissionprob.chunks(2).filter(is_used).count(), 2);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn fit_variational(
        &mut self,
        data: &Data,
        beliefs: &mut Beliefs,
        options: &FitOptions,
    ) -> Result<FitReport> {
        let (problem, given) = (VariationalFit::new(self, data, &beliefs.prior)?, &beliefs.posterior);
        problem.check(given, "posterior")?;
        let is_complete =
            given.arrays().iter().zip(problem.prior.arrays()).all(|(a, b)| a.1.len() == b.1.len());
        let initializer =
            (!is_complete).then(|| Initializer::new(&problem.anchored(given), data)).transpose()?;
        let is_single = initializer.as_ref().is_none_or(Initializer::has_given_emissions);
        let options = FitOptions { n_init: if is_single { Some(1) } else { options.n_init }, ..*options };

        let start = |index, seed| match &initializer {
            Some(initializer) => {
                problem.start(&initializer.start(index, &mut Rng::seed_from_u64(seed))?, given)
            }
            None => Ok(given.clone()),
        };
        let (posterior, mut report) = fit_with(&options, data.frames(), start, |now| problem.step(now))?;
        let fitted = problem.means(&posterior)?;
        report.log_likelihood = fitted.log_likelihood(data)?;
        for (parameter, fitted) in self.parameters_mut().zip(fitted.parameters()) {
            parameter.values_mut().copy_from_slice(fitted.values());
            parameter.given = true;
        }
        *beliefs = Beliefs { prior: problem.prior, posterior };
        Ok(report)
    }
}

impl Hyperparameters {
    /// Each array with its name.
    pub fn arrays(&self) -> [(&'static str, &Vec<f64>); 7] {
        let Self { startprob, transmat, emissionprob, means, beta, dof, scale } = self;
        [
            ("startprob", startprob),
            ("transmat", transmat),
            ("emissionprob", emissionprob),
            ("means", means),
            ("beta", beta),
            ("dof", dof),
            ("scale", scale),
        ]
    }

    /// The same, for changing.
    pub fn arrays_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut Vec<f64>)> {
        let names = self.arrays().map(|(name, _)| name);
        let Self { startprob, transmat, emissionprob, means, beta, dof, scale } = self;
        names.into_iter().zip([startprob, transmat, emissionprob, means, beta, dof, scale])
    }

    /// These arrays, and `other`'s in place of the empty ones.
    fn or(&self, mut other: Self) -> Self {
        let given = other.arrays_mut().zip(self.arrays()).filter(|(_, (_, ours))| !ours.is_empty());
        given.for_each(|((_, theirs), (_, ours))| theirs.clone_from(ours));
        other
    }
}
