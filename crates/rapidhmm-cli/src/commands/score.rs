//! `rapidhmm score`

use anyhow::Result;
use rapidhmm::AnyModel;
use rapidhmm_table::Purpose;
use serde_json::json;

use super::inputs::Inputs;
use crate::dataset::Dataset;
use crate::output::Destination;
use crate::states::likeliest;
use crate::terminal::Progress;

/// Give the log-likelihood of the data under a model
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rapidhmm score model.json flow.csv
  rapidhmm score model.json tracks.csv --group id --each")]
pub struct Score {
    /// Give one log-likelihood for each sequence; for a mixture, with the probability of each cluster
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
        let job = self.inputs.open(Purpose::Score)?;
        job.with_dataset(|dataset| self.write(&job.model, dataset, &mut output))?;
        output.commit()
    }

    fn write(&self, model: &AnyModel, dataset: &Dataset, output: &mut Destination) -> Result<()> {
        let progress = Progress::new("scoring", None);
        let scores = dataset.call(|data| model.score_sequences(data))?;
        let mixture = model.mixture().filter(|_| self.each);
        let clusters = mixture.map_or(0, |mixture| mixture.clusters());
        let probabilities = mixture.map(|mixture| dataset.call(|data| mixture.cluster_probabilities(data)));
        let probabilities = probabilities.transpose()?.unwrap_or_default();
        drop(progress);

        let (reading, weights) = (&dataset.reading, dataset.reading.weights().unwrap_or_default());
        // A sequence of weight 0 does not count, even if it is impossible.
        let weighted = scores
            .iter()
            .zip(weights.iter().chain(std::iter::repeat(&1.0)))
            .filter(|(_, weight)| **weight > 0.0);
        let total: f64 = weighted.map(|(score, weight)| score * weight).sum();
        let each = || {
            let rows = reading.sequences().iter().enumerate();
            rows.map(|(index, rows)| {
                let own = &probabilities[index * clusters..][..clusters];
                (reading.sequence_name(index).unwrap_or_default(), rows.len(), scores[index], own)
            })
        };
        if self.json {
            let mut answer =
                json!({"log_likelihood": total, "rows": dataset.rows(), "sequences": scores.len()});
            if self.each {
                let entry = |(name, rows, score, own): (_, _, _, &[f64])| {
                    let mut entry = json!({"sequence": name, "rows": rows, "log_likelihood": score});
                    if let Some(cluster) = likeliest(own) {
                        (entry["cluster"], entry["cluster_probabilities"]) = (cluster.into(), own.into());
                    }
                    entry
                };
                answer["each"] = each().map(entry).collect();
            }
            output.write(format!("{answer:#}\n"))?;
        } else if self.each {
            let added = (0..clusters).map(|cluster| format!("p_cluster_{cluster}"));
            let added = mixture.map(|_| "cluster".into()).into_iter().chain(added);
            output.write_rows(
                &dataset.source.head,
                ["sequence", "rows", "log_likelihood"].map(String::from).into_iter().chain(added),
                each(),
                |row, (name, length, score, own)| {
                    row.text(&name);
                    row.integer(length);
                    row.number(score);
                    likeliest(own).into_iter().for_each(|cluster| row.integer(cluster));
                    row.numbers(own);
                },
            )?;
        } else {
            output.write(format!("{total}\n"))?;
        }
        Ok(())
    }
}
