//! `rapidhmm report`

use std::io::IsTerminal;

use anyhow::{Result, bail};
use rapidhmm::analysis::ErrorMethod;
use rapidhmm_table::Purpose;

use super::inputs::Inputs;

/// Show a model and its data on one self-contained HTML page
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rapidhmm report model.json flow.csv -o report.html")]
pub struct Report {
    /// Take the standard errors from how the sequences differ, and weights as those of a survey
    #[arg(long)]
    sandwich: bool,

    #[command(flatten)]
    inputs: Inputs,
}

impl Report {
    pub fn run(self) -> Result<()> {
        if self.inputs.output.is_none() && std::io::stdout().is_terminal() {
            bail!("the report is a web page; name a file for it, as in -o report.html");
        }
        let mut output = self.inputs.destination()?;
        let job = self.inputs.open(Purpose::Score)?;
        // A report is passed around, so it does not tell the folders of its maker.
        let title = std::path::Path::new(&job.source.name).file_name().unwrap_or_default().to_string_lossy();
        output.write(job.with_dataset(|dataset| {
            crate::report::render(
                &title,
                &job.model,
                &job.states,
                job.search.as_ref(),
                dataset,
                ErrorMethod::sandwich_if(self.sandwich),
            )
        })?)?;
        output.commit()
    }
}
