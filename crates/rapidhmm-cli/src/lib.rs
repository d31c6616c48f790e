//! The `rapidhmm` command: files, the terminal and the report. The statistics are all the library's.
//!
//! Data flow one way. `read` turns any file into typed columns, `dataset` has `rapidhmm-table` make the engine's
//! data of them, and `commands` hands those to the library and writes the answer.

#![warn(missing_docs)]

mod commands;
mod dataset;
mod observed;
mod output;
mod parallel;
mod read;
mod report;
mod search;
mod states;
mod terminal;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;

/// Runs a command line, whose first item is the program's name, and returns the exit code: 0 for
/// success, 1 if the work failed and 2 if the arguments are wrong.
///
/// ```
/// assert_eq!(rapidhmm_cli::run(["rapidhmm", "--version"]), 0);
/// ```
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let outcome = match commands::Cli::try_parse_from(args) {
        Ok(cli) => cli.run(),
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    match outcome {
        Ok(()) => 0,
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            1
        }
    }
}

/// A reader such as `head` has all that it wants, which is no failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
