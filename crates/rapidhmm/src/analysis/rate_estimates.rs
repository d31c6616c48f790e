//! What a chain in continuous time implies, with confidence intervals.

use super::Band;
use super::uncertainty::{Curvature, ErrorMethod, normal_reach, shifted};
use crate::error::require;
use crate::regression::Link;
use crate::{Axis, Data, Model, Result, memory};

/// The rates of a chain in continuous time and what follows from them, at one value of each covariate.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RateEstimates {
    /// The matrix Q: states × states.
    pub rates: Band,
    /// The mean length of a stay in each state. It is infinite for an absorbing state.
    pub mean_stays: Band,
    /// exp(Qt) for each time t: times × states × states.
    pub transitions: Band,
    /// For each term of the covariates, the factor by which one more unit of it multiplies each rate: states × states.
    /// It is NaN where there is no direct move.
    pub hazard_ratios: Vec<(String, Band)>,
}

impl Model {
    /// The rates, the mean stays and the transition matrix after each `elapsed` time at these values of the transitions'
    /// covariates, and the hazard ratios, given the data that the model was fitted to.
    ///
    /// The intervals come from the full [covariance](Self::estimates) by the delta method, at confidence `level`. They are
    /// taken on the logit scale for probabilities and on the log scale for the rest.
    ///
    /// ```
    /// use rapidhmm::{Data, Emission, Model, Start, Transitions, emission::Categorical, regression::Predictor};
    ///
    /// // A hundred lives of two years each: a row at birth, and one at the very time of death.
    /// let seen = Emission::new(Categorical { symbols: 2 }, 2, 1)?.with("probabilities", &[1.0, 0.0, 0.0, 1.0])?;
    /// let life = Transitions::rates(2, None, Predictor::default(), &[1])?.with_rates(&[0.0, 0.5, 0.0, 0.0])?;
    /// let model = Model::new(Start::given(&[1.0, 0.0])?, life, vec![seen])?;
    /// let rows = [0.0, 0.0, 1.0, 2.0].repeat(100);
    /// let found = model.rate_estimates(&Data::matrix(&rows, 2)?.with_lengths(&[2; 100])?, &[], &[], 0.95, Default::default())?;
    /// assert!((found.mean_stays.upper[0] - 2.0 * 0.196_f64.exp()).abs() < 1e-3);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn rate_estimates(
        &self,
        data: &Data,
        covariates: &[f64],
        elapsed: &[f64],
        level: f64,
        method: ErrorMethod,
    ) -> Result<RateEstimates> {
        require!(self.transitions.is_continuous(), "the chain moves once a row, so it has no rates");
        let (reach, size, terms) = (normal_reach(level)?, self.states().pow(2), self.hazard_ratios());
        // Each value has a change along the axis of every free parameter.
        let values = (elapsed.len() + terms.len() + 2).saturating_mul(size * (self.free_parameters() + 8));
        memory::check_room::<f64>(values, format_args!("these intervals"))?;
        let tables = |model: &Self| {
            let mut tables = model.transitions.rate_matrix(covariates)?.unwrap_or_default();
            for &time in elapsed {
                tables.extend(model.transitions.over(covariates, time)?);
            }
            tables.extend(model.hazard_ratios().into_iter().flat_map(|(_, ratios)| ratios));
            Ok(tables)
        };
        let estimates = tables(self)?;
        let errors =
            Curvature::of(self, data, method)?.errors_of(self, &vec![false; estimates.len()], tables)?;
        let mut pairs = estimates.into_iter().zip(errors);
        let mut band = |len: usize, scale: Link| {
            let mut band = Band::default();
            for (value, error) in pairs.by_ref().take(len) {
                // A rate of zero, or a probability that has rounded to an end of its range, has no place on the scale.
                let is_on_edge = value == 0.0 || (scale == Link::Logit && value >= 1.0);
                let edge = |change: f64| if is_on_edge { value } else { shifted(value, scale, change) };
                band.estimate.push(value);
                band.lower.push(edge(-reach * error));
                band.upper.push(edge(reach * error));
            }
            band
        };
        let (rates, transitions) = (band(size, Link::Log), band(elapsed.len() * size, Link::Logit));
        let hazard_ratios = terms.into_iter().map(|(term, _)| (term, band(size, Link::Log))).collect();
        let stays =
            |rates: &[f64]| rates.iter().step_by(self.states() + 1).map(|rate| rate.abs().recip()).collect();
        let mean_stays =
            Band { estimate: stays(&rates.estimate), lower: stays(&rates.lower), upper: stays(&rates.upper) };
        Ok(RateEstimates { rates, mean_stays, transitions, hazard_ratios })
    }

    /// Each term of the rates but the intercept, with the exponentials of its coefficients as states × states.
    fn hazard_ratios(&self) -> Vec<(String, Vec<f64>)> {
        let (states, direct, mut all) = (self.states(), self.transitions.direct_moves(), Vec::new());
        for parameter in self.transitions.parameters().list() {
            let (places, stride) = match *parameter.axes() {
                [Axis::Move(_), Axis::Term(terms)] => (1..terms, terms),
                [Axis::Term(shared)] => (0..shared, 0),
                _ => continue,
            };
            for (place, term) in places.filter_map(|place| Some((place, parameter.term(place)?))) {
                let mut ratios = vec![f64::NAN; states * states];
                for (number, (from, to)) in direct.iter().enumerate().filter(|(_, (from, to))| from != to) {
                    ratios[from * states + to] = parameter.values()[number * stride + place].exp();
                }
                all.push((term.into(), ratios));
            }
        }
        all
    }
}
