//! The choice of the number of states or of clusters.

use super::{Criteria, Dataset, FitOptions, FitReport};
use crate::error::require;
use crate::{Error, Mixture, Model, Result};

/// What [`select`] can choose among: models, mixtures, or [either](crate::AnyModel).
pub trait Selectable {
    /// As [`Model::fit`].
    fn fit(&mut self, data: &dyn Dataset, options: &FitOptions) -> Result<FitReport>;

    /// The log-likelihood of the data.
    fn score(&self, data: &dyn Dataset) -> Result<f64>;

    /// As [`Model::criteria_at`].
    fn criteria_at(&self, log_likelihood: f64, data: &dyn Dataset) -> Result<Criteria>;
}

impl Selectable for Model {
    fn fit(&mut self, data: &dyn Dataset, options: &FitOptions) -> Result<FitReport> {
        self.fit(data, options)
    }

    fn score(&self, data: &dyn Dataset) -> Result<f64> {
        data.log_likelihood(self)
    }

    fn criteria_at(&self, log_likelihood: f64, data: &dyn Dataset) -> Result<Criteria> {
        self.criteria_at(log_likelihood, data)
    }
}

impl Selectable for Mixture {
    fn fit(&mut self, data: &dyn Dataset, options: &FitOptions) -> Result<FitReport> {
        self.fit(data, options)
    }

    fn score(&self, data: &dyn Dataset) -> Result<f64> {
        data.mixture_log_likelihood(self)
    }

    fn criteria_at(&self, log_likelihood: f64, data: &dyn Dataset) -> Result<Criteria> {
        self.criteria_at(log_likelihood, data)
    }
}

/// What decides between fits with different numbers of states.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Criterion<'a> {
    /// The lowest Bayesian information criterion.
    Bic,
    /// The lowest of Akaike's information criterion.
    Aic,
    /// The highest log-likelihood of these data, which the fits have not seen.
    HeldOut(&'a dyn Dataset),
}

/// One fit among those compared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate<M = Model> {
    /// The fitted model.
    pub model: M,
    /// How its fit went.
    pub report: FitReport,
    /// Akaike's information criterion.
    pub aic: f64,
    /// The Bayesian information criterion.
    pub bic: f64,
    /// The log-likelihood of the held-out data, if there were any.
    pub held_out: Option<f64>,
}

/// The outcome of [`select`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Selection<M = Model> {
    /// Every fit, in the order asked for.
    pub candidates: Vec<Candidate<M>>,
    /// The place of the best among them.
    pub best: usize,
}

/// Fits `build(count)` for each count of states or of clusters, and picks the best by the criterion. A degenerate fit, whose
/// likelihood can be as high as its floors allow, is picked only if all are.
///
/// ```
/// use rapidhmm::fit::{Criterion, select};
/// use rapidhmm::{Data, Emission, FitOptions, Model, emission::Categorical};
///
/// let tosses: Vec<u8> = (0..400).map(|t| u8::from(t % 100 < 50)).collect();
/// let coins = |states| Model::from_emissions(vec![Emission::new(Categorical { symbols: 2 }, states, 1)?]);
/// let choice = select(1..=3, coins, &Data::column(&tosses)?, Criterion::Bic, &FitOptions::default())?;
/// assert_eq!(choice.candidates[choice.best].model.states(), 2);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
pub fn select<M: Selectable>(
    counts: impl IntoIterator<Item = usize>,
    mut build: impl FnMut(usize) -> Result<M>,
    data: &dyn Dataset,
    criterion: Criterion,
    options: &FitOptions,
) -> Result<Selection<M>> {
    let mut candidates = Vec::new();
    for count in counts {
        let mut model = build(count)?;
        let report = model.fit(data, options)?;
        let held_out = if let Criterion::HeldOut(data) = criterion { Some(model.score(data)?) } else { None };
        let Criteria { aic, bic, .. } = model.criteria_at(report.log_likelihood, data)?;
        candidates.push(Candidate { model, report, aic, bic, held_out });
    }
    let losses = candidates.iter().map(|candidate| {
        let loss = match criterion {
            Criterion::Bic => candidate.bic,
            Criterion::Aic => candidate.aic,
            Criterion::HeldOut(_) => -candidate.held_out.unwrap_or(f64::NEG_INFINITY),
        };
        (loss, candidate.report.degenerate)
    });
    let best = best_of(&losses.collect::<Vec<_>>())?;
    Ok(Selection { candidates, best })
}

/// The rule of [`select`], for fits made elsewhere: the place of the lowest loss, where each comes with
/// whether its fit is degenerate.
pub fn best_of(losses: &[(f64, bool)]) -> Result<usize> {
    require!(!losses.is_empty(), "at least one number of states is needed to choose from");
    let finite = losses.iter().enumerate().filter(|(_, (loss, _))| loss.is_finite());
    let best = finite.min_by(|(_, a), (_, b)| a.1.cmp(&b.1).then(a.0.total_cmp(&b.0)));
    let impossible = "the held-out data are impossible under every fit, because of zeros or moves that the model rules out";
    best.map(|(place, _)| place).ok_or_else(|| Error::Input(impossible.into()))
}
