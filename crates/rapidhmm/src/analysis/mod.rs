//! What a model can tell once it has its parameters: samples, live state probabilities, forecasts, residuals,
//! standard errors, effects and a summary. Each begins at a method of [`Model`](crate::Model).

mod belief;
mod effects;
mod forecast;
mod histogram;
mod history;
mod inputs;
mod live_filter;
mod mixed;
mod one_step;
mod places;
mod prediction;
mod predictive;
mod prepared;
mod rate_estimates;
mod residual_check;
mod residuals;
mod resting;
mod sample;
mod smoother;
mod stay_filter;
mod stream;
mod streams;
mod summary;
mod time_to;
mod uncertainty;
mod walk;

pub use effects::{Band, Effects, Grid};
pub use forecast::Forecast;
pub use histogram::Histogram;
pub use mixed::{MixedPrediction, MixtureErrors};
pub use one_step::OneStep;
pub use prediction::Prediction;
pub use rate_estimates::RateEstimates;
pub use residual_check::ResidualCheck;
pub use sample::{Sample, Sampler};
pub use stream::Stream;
pub use streams::Streams;
pub use summary::{Summary, Table};
pub use time_to::{Goal, TimeTo};
pub use uncertainty::{ErrorMethod, EstimatedValue, Estimates, ParameterErrors, StandardErrors, Uncertainty};

/// All of so many `rows`, or `most` from all over them. These follow the golden ratio, and so no cycle in the data.
fn spread_rows(rows: usize, most: usize) -> impl Iterator<Item = usize> {
    let scattered =
        move |index: usize| ((index as f64 * 0.618_033_988_749_895).fract() * rows as f64) as usize;
    (0..rows.min(most)).map(move |index| if rows <= most { index } else { scattered(index) })
}
