//! Exact, fast hidden Markov models.
//!
//! A [`Model`] is a [`Start`], [`Transitions`] and one [`Emission`] for each group of columns. It reads
//! borrowed [`Data`], and every call that can be refused returns the one [`Error`] type.
//!
//! ```
//! use rapidhmm::{Data, Emission, FitOptions, Model, emission::Poisson};
//!
//! let visits: [u8; 16] = [1, 0, 2, 1, 0, 1, 9, 12, 8, 11, 10, 1, 2, 0, 1, 1];
//! let data = Data::column(&visits)?;
//! let mut model = Model::from_emissions(vec![Emission::new(Poisson, 2, 1)?])?;
//! model.fit(&data, &FitOptions::default())?;
//!
//! let (_, states) = model.viterbi(&data)?;
//! assert_eq!(states, [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0]);
//! assert!((model.emissions[0].parameters()["rate"][1] - 10.0).abs() < 0.01);
//! # Ok::<(), rapidhmm::Error>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | likelihoods, state probabilities and paths | the methods of [`Model`] |
//! | distributions, and writing your own | [`emission`] |
//! | covariates in any part of the model | [`regression`] |
//! | kinds of transition, and writing your own | [`transition`] |
//! | clusters of sequences, each with a model of its own | [`Mixture`] |
//! | holding and sharing values | [`Parameter`], [`Model::update`] |
//! | the log-likelihood with its gradient | [`Likelihood`] |
//! | starts, stopping, and choosing the number of states | [`fit`] |
//! | samples, streams, forecasts, residuals and standard errors | [`analysis`] |
//! | the recursions on likelihoods of your own | [`inference`] |
//! | saving and loading | [`ModelFile`] |
//! | threads and interruption | [`Runtime`] |
//! | the recursions as the books print them | [`textbook`] |

#![warn(missing_docs)]

pub mod analysis;
mod any_model;
mod data;
mod draw;
pub mod emission;
mod error;
mod file;
pub mod fit;
pub mod inference;
mod joint;
pub mod limits;
pub mod memory;
mod mixture;
mod model;
mod moves;
mod parameter;
mod pool;
pub mod regression;
mod runtime;
pub mod simd;
pub mod textbook;
pub mod transition;

pub use any_model::AnyModel;
pub use data::{Block, Data, Frames, Number, Sequences, Support};
pub use emission::{Density, Emission, Family};
pub use error::{Error, Result};
pub use file::{ModelFile, schema};
pub use fit::{Dataset, FitOptions, FitReport};
pub use mixture::{Mixture, MixtureSampler, MixtureStream};
pub use model::{
    Column, End, Likelihood, Model, ModelParts, Owner, Role, Start, StartRegression, StateIndex, Statistics,
};
pub use moves::Moves;
pub use parameter::{Axis, Domain, Parameter, Parameters, Prior, Status};
pub use runtime::Runtime;
pub use transition::{TransitionKind, Transitions};

/// The random generator behind every draw. A seed gives the same stream on every platform.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;
