//! What a model can tell once it has its parameters: samples, live state probabilities, forecasts, residuals,
//! standard errors and a summary. Each begins at a method of [`Model`](crate::Model).

mod belief;
mod forecast;
mod history;
mod inputs;
mod live_filter;
mod one_step;
mod places;
mod predictive;
mod prepared;
mod residuals;
mod resting;
mod sample;
mod smoother;
mod stream;
mod streams;
mod summary;
mod uncertainty;
mod walk;

pub use forecast::Forecast;
pub use one_step::OneStep;
pub use sample::{Sample, Sampler};
pub use stream::Stream;
pub use streams::Streams;
pub use summary::{Summary, Table};
pub use uncertainty::{EstimatedValue, Estimates, ParameterErrors, StandardErrors, Uncertainty};
