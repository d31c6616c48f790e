//! The command line, which the package installs as a script.

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs a command line, whose first item is the program's name, and returns its exit code.
#[pyfunction]
pub fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| rapidhmm_cli::run(arguments))
}
