//! The commands, a file each, with their flags and their help.

mod decode;
mod estimates;
mod filter;
mod fit;
mod forecast;
mod future;
mod inputs;
mod reading;
mod report;
mod sample;
mod score;

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::CommandFactory;
use rapidhmm::Runtime;

use crate::output::Destination;

const EXAMPLES: &str = "\
Examples:
  rapidhmm fit flow.csv --states 2 -o model.json        find two regimes
  rapidhmm decode model.json flow.csv --segments        list when each one held
  rapidhmm report model.json flow.csv -o report.html    see it all on one page

Data may be CSV or TSV (also gzipped, or - for standard input), a workbook, Parquet, .npy, FASTA or BED.";

/// Find the hidden regimes in a series, with a hidden Markov model
#[derive(clap::Parser)]
#[command(name = "rapidhmm", bin_name = "rapidhmm", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The most threads to use; the results are the same [default: one a core]
    #[arg(long, global = true, value_name = "N", help_heading = "Running")]
    threads: Option<NonZeroUsize>,
}

#[derive(clap::Subcommand)]
enum Command {
    Fit(Box<fit::Fit>),
    Decode(decode::Decode),
    Score(score::Score),
    Filter(filter::Filter),
    Forecast(forecast::Forecast),
    Sample(sample::Sample),
    Estimates(estimates::ListEstimates),
    Report(report::Report),
    /// Print the script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(rapidhmm completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Cli {
    pub fn run(self) -> Result<()> {
        // More threads than cores gain nothing, and each takes memory.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = Runtime::new()
            .threads(self.threads.map_or_else(|| Runtime::new().thread_count(), usize::from).min(cores));
        runtime.install(|| match self.command {
            Command::Fit(command) => command.run(),
            Command::Decode(command) => command.run(),
            Command::Score(command) => command.run(),
            Command::Filter(command) => command.run(),
            Command::Forecast(command) => command.run(),
            Command::Sample(command) => command.run(),
            Command::Estimates(command) => command.run(),
            Command::Report(command) => command.run(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "rapidhmm", &mut script);
                Destination::standard_output().write(script)
            }
        })
    }
}
