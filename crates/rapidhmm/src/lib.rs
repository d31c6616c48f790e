//! Exact, fast hidden Markov models.

#![warn(missing_docs)]

pub mod analysis;
mod data;
pub mod emission;
mod error;
mod file;
pub mod fit;
mod inference;
pub mod limits;
mod model;
mod parameter;
mod runtime;
pub mod simd;
pub mod textbook;
pub mod transition;

pub use data::{Block, Data, Frames, Number, Support};
pub use emission::{Density, Emission, Family};
pub use error::{Error, Result};
pub use file::ModelFile;
pub use fit::{Dataset, FitOptions, FitReport};
pub use model::{Column, Model, Role, Start, StateIndex, Statistics};
pub use parameter::{Domain, Parameter, Parameters, Prior};
pub use runtime::Runtime;
pub use transition::{Moves, Transitions};

/// The random generator behind every draw. A seed gives the same stream on every platform.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;
