//! `rapidhmm estimates`

use anyhow::{Result, bail};
use rapidhmm::analysis::{ErrorMethod, EstimatedValue, Estimates};
use rapidhmm_table::{Design, Purpose};

use super::inputs::Inputs;
use crate::output::Rows;
use crate::terminal::Progress;

/// List each estimate with its standard error and its confidence interval, given the training data
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rapidhmm estimates model.json survey.csv --sandwich
  rapidhmm estimates model.json tracks.csv --random-effects")]
pub struct ListEstimates {
    /// The confidence level of the intervals
    #[arg(long, value_name = "P", default_value_t = 0.95)]
    level: f64,

    /// Take the errors from how the sequences differ, and weights as those of a survey
    #[arg(long)]
    sandwich: bool,

    /// List the effect of each level of the random() terms instead
    #[arg(long)]
    random_effects: bool,

    #[command(flatten)]
    inputs: Inputs,
}

impl ListEstimates {
    pub fn run(self) -> Result<()> {
        let mut output = self.inputs.destination()?;
        let job = self.inputs.open(Purpose::Score)?;
        if self.random_effects && !job.model.layout().has_random_effects() {
            bail!("the model has no random() term; leave --random-effects out");
        }
        job.with_dataset(|dataset| {
            let (progress, method) =
                (Progress::new("estimating", None), ErrorMethod::sandwich_if(self.sandwich));
            let Estimates { table, random_effects, .. } =
                dataset.call(|data| job.model.estimates_by(data, self.level, method))?;
            drop(progress);
            let names = [
                "cluster",
                "parameter",
                "state",
                "to",
                "term",
                "place",
                "level",
                "estimate",
                "se",
                "lower",
                "upper",
            ];
            let is_mixture = job.model.mixture().is_some();
            let header = names.into_iter().filter(|&name| match name {
                "cluster" => is_mixture,
                "level" => self.random_effects,
                _ => true,
            });
            let values = if self.random_effects { random_effects } else { table };
            let write = |row: &mut Rows, value| write_value(row, value, &job.request.remembered.design);
            output.write_rows(&dataset.source.head, header.map(String::from), values, write)
        })?;
        output.commit()
    }
}

fn write_value(row: &mut Rows, value: EstimatedValue, design: &Design) {
    let term = value.term.unwrap_or_default();
    value.cluster.inspect(|cluster| row.text(&cluster.to_string()));
    row.text(&value.parameter);
    for state in [value.state, value.to] {
        row.text(&state.map(|state| state.to_string()).unwrap_or_default());
    }
    row.text(&term);
    row.text(&value.place.unwrap_or_default());
    if let Some(level) = value.level {
        let name = design.factor_of(&term).and_then(|factor| design.random_levels.get(factor)?.get(level));
        row.text(name.unwrap_or(&level.to_string()));
    }
    row.numbers(&[value.estimate, value.uncertainty.value(), value.lower, value.upper]);
}
