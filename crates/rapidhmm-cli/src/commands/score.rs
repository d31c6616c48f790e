//! `rapidhmm score`

use anyhow::Result;
use serde_json::json;

use super::inputs::Inputs;
use crate::terminal::Progress;

/// Give the log-likelihood of the data under a model
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rapidhmm score model.json flow.csv
  rapidhmm score model.json tracks.csv --group id --each")]
pub struct Score {
    /// Give one log-likelihood for each sequence
    #[arg(long)]
    each: bool,

    /// Answer in JSON, where an impossible sequence scores null
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    inputs: Inputs,
}

impl Score {
    pub fn run(self) -> Result<()> {
        let mut output = self.inputs.destination()?;
        let (model, _, source) = self.inputs.open()?;
        let bound = self.inputs.bind(&model, &source, false)?;
        let progress = Progress::new("scoring", None);
        let scores = bound.call(|data| model.score_sequences(data))?;
        drop(progress);

        let (total, sequences) = (scores.iter().sum::<f64>(), &bound.dataset.sequences);
        let each = || {
            (0..scores.len()).map(|index| (sequences.name(index), sequences.lengths[index], scores[index]))
        };
        if self.json {
            let mut answer =
                json!({"log_likelihood": total, "rows": bound.dataset.rows(), "sequences": scores.len()});
            if self.each {
                let entry =
                    |(name, rows, score)| json!({"sequence": name, "rows": rows, "log_likelihood": score});
                answer["each"] = each().map(entry).collect();
            }
            output.write(format!("{answer:#}\n"))?;
        } else if self.each {
            output.write_rows(
                &source.table,
                ["sequence", "rows", "log_likelihood"].map(String::from),
                each(),
                |row, (name, length, score)| {
                    row.text(name);
                    row.integer(length);
                    row.number(score);
                },
            )?;
        } else {
            output.write(format!("{total}\n"))?;
        }
        output.commit()
    }
}
