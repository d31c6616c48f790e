//! `rapidhmm fit`

mod options;
mod plan;
mod regressions;
mod summary;
mod template;

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rapidhmm::fit::{self, Criterion, Selectable, Selection, select};
use rapidhmm::{AnyModel, Error, FitOptions, ModelFile};
use rapidhmm_table::{Request, Schema};

use self::options::ModelOptions;
use self::plan::Plan;
use self::regressions::{Regression, regressions};
use self::summary::Outcome;
use self::template::Template;
use super::reading::{ReadOptions, range};
use crate::dataset::{Dataset, with_reading};
use crate::output::Destination;
use crate::read::{Source, is_standard_stream};
use crate::search::Search;
use crate::terminal::{Progress, count, note};

const USUAL_MOST_STATES: usize = 6;

/// Fit a model to a data file, and print a summary
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rapidhmm fit flow.csv --states 2 -o model.json
  rapidhmm fit quakes.csv --states 1-4 --family poisson
  rapidhmm fit tracks.csv --states 2 --group id --columns step,angle --family step=gamma,angle=von-mises
  rapidhmm fit visits.csv --states 3 --group customer --clusters 1-4
  rapidhmm fit clinic.csv --states 3 --group id --time years --transitions rates
  rapidhmm fit next-year.csv --template model.json -o refitted.json
  rapidhmm fit genome.fasta.gz --states 2 -o model.json")]
pub struct Fit {
    /// The data file, or - for standard input
    data: PathBuf,

    /// The number of states, or a range to choose from [default: 1-6, or as many as --template, --labels or --emission-of has]
    #[arg(short = 'k', long, value_name = "N|N-M", value_parser = range::<usize>)]
    states: Option<RangeInclusive<usize>>,

    /// Save the model to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    model: ModelOptions,

    #[command(flatten)]
    search: SearchOptions,

    #[command(flatten)]
    reading: ReadOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The search")]
struct SearchOptions {
    /// One seed always gives the same model
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// How many starts to try [default: as many as the data need and afford]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    starts: Option<u32>,

    /// The most steps that a start may take [default: until it converges]
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,

    /// Stop at the first step that gains less log-likelihood than this
    #[arg(long, value_name = "GAIN")]
    tolerance: Option<f64>,

    /// What chooses from a range of --states or --clusters
    #[arg(long, value_parser = ["bic", "aic"], default_value = "bic")]
    criterion: String,
}

impl Fit {
    pub fn run(self) -> Result<()> {
        let inputs =
            Vec::from_iter([&self.data].into_iter().chain(&self.model.template).map(PathBuf::as_path));
        let file = self.output.as_deref().map(|path| Destination::open(Some(path), &inputs)).transpose()?;
        let template = Template::open(&self.model)?;
        let ask = |told: Schema, regressions: &[Regression]| {
            let mut request = self.model.request(told, regressions);
            template.extend_request(&mut request).map(|()| request)
        };
        let mut request = ask(self.reading.schema(), &regressions(&self.model, &template, None)?)?;
        let source = Source::open(&self.data, &mut request, false)?;
        // Only the file's own names tell a formula from a column that is named like one.
        let regressions =
            regressions(&self.model, &template, Some(&source.head.names)).context(source.name.clone())?;
        let request = Request { remembered: request.remembered, ..ask(request.told, &regressions)? };
        let numeric = Vec::from_iter(regressions.iter().flat_map(|own| own.formula.numeric_sources()));
        let (mut expected, sources) = (self.model.expectations(), template.sources()?);
        expected.numbers.extend(numeric.iter().map(String::as_str));
        template.extend_expectations(&self.model, &sources, &mut expected);
        with_reading(&source, &request, expected, |loaded, mut reading| {
            let plan = Plan::new(&self.model, &template, &regressions, &mut reading)
                .with_context(|| source.name.clone())?;
            let dataset = Dataset::new(&source, loaded, reading, &plan.fields)?;
            self.fit(&plan, &dataset, file)
        })
    }

    fn fit(&self, plan: &Plan, dataset: &Dataset, file: Option<Destination>) -> Result<()> {
        let tied = Some(self.model.emission_of.len()).filter(|&states| states > 0);
        if let (Some(own), Some(asked)) = (plan.template.states, &self.states)
            && *asked != (own..=own)
        {
            bail!("the template has {}; leave --states out", count(own, "state"));
        }
        let told = plan
            .template
            .states
            .or(tied)
            .or(plan.observed_states().map(<[_]>::len))
            .or(dataset.reading.labelled_states()?)
            .map(|states| states..=states);
        let fewest = self.model.fewest_states();
        let usual = fewest..=dataset.rows().min(USUAL_MOST_STATES).max(fewest);
        let selection = self.search.run(self.states.clone().or(told).unwrap_or(usual), plan, dataset)?;

        let best = &selection.candidates[selection.best];
        let search = Search::new(&best.model, &best.report)?;
        let outcome = Outcome { plan, dataset, selection: &selection, search: &search };
        let summary = if self.json { format!("{:#}\n", outcome.json()?) } else { outcome.text()? };
        if let Some(mut file) = file {
            let mut saved = ModelFile::new(best.model.clone());
            search.save_in(&mut saved)?;
            saved.schema = dataset.reading.schema().clone();
            if let Some(names) = plan.observed_states().filter(|_| saved.schema.states.is_empty()) {
                saved.schema.states = names.into();
            }
            saved.schema.unknown_missing = plan.unknown_missing();
            file.write(saved.to_json()?)?;
            file.commit()?;
        }
        if !self.output.as_deref().is_some_and(is_standard_stream) {
            Destination::standard_output().write(summary)?;
        }
        if self.model.template.is_some() && best.report.starts == 1 && self.search.starts > Some(1) {
            note("one start was tried, from the template's values; add --afresh to try others");
        }
        outcome.cautions().iter().for_each(note);
        Ok(())
    }
}

impl SearchOptions {
    fn run(
        &self,
        states: RangeInclusive<usize>,
        plan: &Plan,
        dataset: &Dataset,
    ) -> Result<Selection<AnyModel>> {
        let (most, rows) = (*states.end(), dataset.rows());
        if most > rows {
            bail!(
                "{}: {} cannot show {most} states; ask for fewer with --states",
                dataset.source.name,
                count(rows, "row")
            );
        }
        let (clusters, sequences) =
            (plan.options.clusters.clone().unwrap_or(1..=1), dataset.reading.sequences().count());
        if *clusters.end() > rapidhmm::limits::MAX_CLUSTERS {
            bail!("--clusters is at most {}", rapidhmm::limits::MAX_CLUSTERS);
        } else if *clusters.end() > sequences {
            bail!(
                "{}: {} cannot show {} clusters; tell the sequences apart with --group, or ask for fewer --clusters",
                dataset.source.name,
                count(sequences, "sequence"),
                clusters.end()
            );
        }
        // This finds a value that its family cannot take, or too large a model, before any time is spent.
        let largest = plan.in_clusters(plan.model(most)?, 1)?;
        dataset.call(|data| largest.score(data))?;

        let progress = Progress::new("fitting", None);
        let show = |news| match news {
            fit::Progress::Search { starts, .. } => {
                progress.detail(format!("{} tried", count(starts, "start")))
            }
            fit::Progress::Step { step, log_likelihood } => {
                progress.detail(format!("step {step}, log-likelihood {log_likelihood:.4}"))
            }
            _ => {}
        };
        let n_init = self.starts.map(|starts| starts as usize);
        let options = FitOptions {
            n_iter: self.max_steps,
            tol: self.tolerance,
            n_init,
            seed: self.seed,
            order_by: plan.options.order_by.as_deref(),
            progress: Some(&show),
            ..FitOptions::default()
        };
        let criterion = if self.criterion == "aic" { Criterion::Aic } else { Criterion::Bic };
        let sizes = Vec::from_iter(
            clusters.flat_map(|clusters| states.clone().map(move |states| (clusters, states))),
        );
        let build = |place: usize| {
            let (clusters, states) = sizes[place];
            let within = if clusters > 1 { format!("{clusters} clusters of ") } else { String::new() };
            progress.rename(format!("fitting {within}{}", count(states, "state")));
            let model = plan.model(states).and_then(|model| plan.in_clusters(model, clusters));
            model.map_err(|error| Error::External(error.into()))
        };
        dataset.call(|data| select(0..sizes.len(), build, data, criterion, &options))
    }
}
