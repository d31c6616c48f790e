//! `rapidhmm forecast`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use rapidhmm_table::Purpose;

use super::future::{Ahead, Future, with_future};
use super::inputs::{Inputs, Job};
use crate::dataset::Dataset;
use crate::observed::Observed;
use crate::output::Destination;

/// Look past the end of each sequence: state probabilities, means and quantiles
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rapidhmm forecast model.json flow.csv --steps 10
  rapidhmm forecast model.json sales.csv --future prices.csv --quantiles 0.1,0.9")]
pub struct Forecast {
    /// How many rows to look ahead
    #[arg(short = 'n', long, value_name = "N", required_unless_present_any = ["future", "elapsed"])]
    steps: Option<NonZeroUsize>,

    /// A table of the model's covariates, and for rates the times, with a row for each step
    #[arg(long, value_name = "FILE")]
    future: Option<PathBuf>,

    /// For rates, the time of each step since a sequence's last row; dates count in days
    #[arg(long, value_name = "TIMES", value_delimiter = ',', conflicts_with_all = ["steps", "future"])]
    elapsed: Vec<f64>,

    /// The levels of the quantiles
    #[arg(short, long, value_name = "LEVELS", value_delimiter = ',', default_value = "0.05,0.5,0.95")]
    quantiles: Vec<f64>,

    #[command(flatten)]
    inputs: Inputs,
}

impl Forecast {
    pub fn run(self) -> Result<()> {
        let read: Vec<_> = [&self.inputs.model, &self.inputs.data]
            .into_iter()
            .chain(&self.future)
            .map(PathBuf::as_path)
            .collect();
        let mut output = Destination::open(self.inputs.output.as_deref(), &read)?;
        let job = self.inputs.open(Purpose::Score)?;
        with_future(
            (job.model.layout(), &job.request.remembered),
            Ahead {
                file: self.future.as_deref(),
                rows: self.steps,
                elapsed: &self.elapsed,
                is_forecast: true,
            },
            |future| job.with_dataset(|dataset| self.write(&job, dataset, future, &mut output)),
        )?;
        output.commit()
    }

    fn write(&self, job: &Job, dataset: &Dataset, future: &Future, output: &mut Destination) -> Result<()> {
        let Job { model, states, source, .. } = job;
        let (data, columns) = (dataset.data()?, Observed::all(model.layout()));
        dataset.call(|data| model.layout().check_data(data))?;

        let names =
            dataset.group_names().into_iter().chain(["step".into()]).chain(states.probability_columns());
        let mut rows = output
            .begin_like(&source.head)?
            .with_header(&[], names.chain(columns.iter().flat_map(|column| self.names(column))));
        let pasts = dataset.reading.pasts(&dataset.encoding, None)?;
        for (sequence, range) in data.sequences().iter().enumerate() {
            let own = data.excerpt(vec![range])?;
            let forecast = future.with_covariates(Some(&pasts[sequence]), |covariates| {
                model.layout().check_covariates(covariates, future.rows)?;
                Ok(model.forecast(&own, future.rows, covariates)?)
            })?;
            let (means, has_numbers) = (forecast.mean()?, columns.iter().any(|column| column.symbols() == 0));
            let quantiles = if has_numbers { forecast.quantiles(&self.quantiles)? } else { Vec::new() };
            let chances = |(place, column): (usize, &Observed)| match column.symbols() {
                0 => Ok(Vec::new()),
                _ => forecast.probabilities(place),
            };
            let chances = columns.iter().enumerate().map(chances).collect::<Result<Vec<_>, _>>()?;
            for (step, probabilities) in forecast.state_probabilities().chunks(model.states()).enumerate() {
                dataset.write_group(&mut rows, sequence);
                rows.integer(step + 1);
                rows.numbers(probabilities);
                for (place, chances) in chances.iter().enumerate() {
                    let symbols = columns[place].symbols();
                    rows.numbers(&chances[step * symbols..][..symbols]);
                    if chances.is_empty() {
                        let tables = std::iter::once(&means[..]).chain(quantiles.chunks(means.len()));
                        tables.for_each(|table| rows.number(table[step * columns.len() + place]));
                    }
                }
                output.end_row(&mut rows)?;
            }
        }
        output.write(rows)
    }

    /// Symbols have no mean or quantiles, so each gets its probability.
    fn names(&self, column: &Observed) -> Vec<String> {
        let suffixes: Vec<_> = match column.symbols() {
            0 => {
                let percent = |level: &f64| format!("q{}", (level * 1e8).round() / 1e6);
                std::iter::once("mean".into()).chain(self.quantiles.iter().map(percent)).collect()
            }
            symbols => (0..symbols).map(|symbol| format!("p_{}", column.symbol(symbol))).collect(),
        };
        suffixes.iter().map(|suffix| format!("{}_{suffix}", column.name)).collect()
    }
}
