//! The integration tests, as one program so that they link once.

mod engine;
mod model_file;
mod textbook;
