//! `rapidhmm sample`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use rapidhmm::{AnyModel, Data, Error, ModelFile};

use super::future::{Ahead, Future, with_future};
use super::inputs::load_model;
use crate::observed::Observed;
use crate::output::{Destination, Rows};
use crate::states::StateNames;
use crate::terminal::Progress;

/// About how many values are drawn at a time.
const PIECE_VALUES: usize = 1 << 14;

/// Simulate a sequence from a model
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rapidhmm sample model.json --length 1000 --seed 7 -o simulated.csv
  rapidhmm sample model.json --future prices.csv")]
pub struct Sample {
    /// A model file, from `rapidhmm fit -o` or from Python
    model: PathBuf,

    /// How many rows to draw
    #[arg(short = 'n', long, value_name = "N", required_unless_present = "future")]
    length: Option<NonZeroUsize>,

    /// A table of the model's covariates, and for rates the times, with a row for each row to draw
    #[arg(long, value_name = "FILE")]
    future: Option<PathBuf>,

    /// One seed always gives the same rows
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Write to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Sample {
    pub fn run(self) -> Result<()> {
        let read: Vec<_> = std::iter::once(&self.model).chain(&self.future).map(PathBuf::as_path).collect();
        let mut output = Destination::open(self.output.as_deref(), &read)?;
        let ModelFile { model, schema, .. } = load_model(&self.model)?;
        let states = StateNames::new(&model, &schema.states);
        let ahead =
            Ahead { file: self.future.as_deref(), rows: self.length, elapsed: &[], is_forecast: false };
        with_future((model.layout(), &schema), ahead, |future| {
            future.with_covariates(None, |covariates| {
                self.write(&model, &states, future, covariates, &mut output)
            })
        })?;
        output.commit()
    }

    fn write(
        &self,
        model: &AnyModel,
        states: &StateNames,
        future: &Future,
        covariates: Option<&Data>,
        output: &mut Destination,
    ) -> Result<()> {
        let (columns, length) = (Observed::all(model.layout()), future.rows);
        let names = columns.iter().map(|column| column.name.clone()).chain(future.given_names());
        output.write(Rows::default().with_header(&[], names.chain(states.columns())))?;

        let progress = Progress::new("drawing", Some(length));
        let (mut sampler, piece) = (sampler(model, self.seed)?, PIECE_VALUES.div_ceil(columns.len()));
        for start in (0..length).step_by(piece) {
            let (range, mut rows) = (start..length.min(start + piece), Rows::default());
            let given: Vec<f64> =
                covariates.iter().flat_map(|all| range.clone().flat_map(|row| all.row(row))).collect();
            let data = covariates.map(|all| Data::matrix(&given, all.width())).transpose()?;
            let sample = sampler(range.len(), data.as_ref()).map_err(|mut error| {
                if let Error::Observation { row, .. } = &mut error {
                    *row += start;
                }
                error
            })?;
            for (row, (values, state)) in sample.values.chunks(columns.len()).zip(sample.states).enumerate() {
                for (column, &value) in columns.iter().zip(values) {
                    if column.symbols() > 0 {
                        rows.text(&column.symbol(value as usize))
                    } else {
                        rows.number(value)
                    }
                }
                future.write_given(&mut rows, start + row);
                states.write(&mut rows, state);
                rows.end_row();
            }
            output.write(rows)?;
            progress.advance(range.len());
        }
        Ok(())
    }
}

/// Draws so many more rows of one sequence, given their covariates.
type Draw<'a> = Box<dyn FnMut(usize, Option<&Data>) -> rapidhmm::Result<rapidhmm::analysis::Sample> + 'a>;

fn sampler(model: &AnyModel, seed: u64) -> Result<Draw<'_>> {
    let Some(mixture) = model.mixture() else {
        let mut sampler = model.layout().sampler(seed)?;
        return Ok(Box::new(move |rows, covariates| sampler.draw(rows, covariates)));
    };
    let mut sampler = mixture.sampler(seed)?;
    Ok(Box::new(move |rows, covariates| sampler.draw(rows, covariates)))
}
