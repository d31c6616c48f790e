//! The integration tests, as one program so that they link once.

mod analysis;
mod engine;
mod families;
mod fitting;
mod mixture;
mod model_file;
mod regression;
mod structured_models;
mod structures;
mod textbook;
