//! One self-contained HTML page about a model and its data.

mod chart;
mod distributions;
mod durations;
mod dwell;
mod effects;
mod meaning;
mod page;
mod parameters;
mod residuals;
mod subject;
mod timeline;

use anyhow::Result;
use askama::Template;
use indicatif::HumanCount;
use rapidhmm::Model;

use self::page::Page;
use self::subject::Subject;
use crate::dataset::Dataset;
use crate::search::Search;
use crate::states::StateNames;
use crate::terminal::{Progress, count, list};

pub fn render(
    file_name: &str,
    model: &Model,
    names: &StateNames,
    search: Option<&Search>,
    dataset: &Dataset,
) -> Result<String> {
    let subject = Subject::new(model, dataset)?;
    let _progress = Progress::new("drawing", None);
    let [transitions, parameters] = parameters::sections(&subject);
    let mut sections = vec![
        meaning::section(&subject),
        timeline::series(&subject),
        timeline::probabilities(&subject),
        distributions::section(&subject)?,
        transitions,
        dwell::section(&subject),
    ];
    sections.extend(durations::section(&subject)?);
    sections.push(parameters);
    sections.extend(effects::section(&subject));
    sections.push(residuals::section(&subject)?);
    let title = format!("{} in {file_name}", count(model.states(), "hidden state"));
    let mut facts = facts(&subject, names)?;
    facts.extend(search.map(|search| ("Search", search.outcome())));
    facts.extend(search.and_then(Search::warning).map(|warning| ("Warning", warning.into())));
    Ok(Page { title, facts, sections, version: env!("CARGO_PKG_VERSION") }.render()?)
}

fn facts(subject: &Subject, names: &StateNames) -> Result<Vec<(&'static str, String)>> {
    let Subject { model, data, log_likelihood, states, series, .. } = subject;
    let mut facts = vec![
        ("Rows", HumanCount(data.rows() as u64).to_string()),
        ("Sequences", HumanCount(data.sequences().count() as u64).to_string()),
        ("Log-likelihood", format!("{log_likelihood:.2}")),
        ("BIC", format!("{:.2}", model.criteria_at(*log_likelihood, data)?.bic)),
    ];
    if names.0[0] != "0" {
        facts.push((
            "States",
            list(names.0.iter().enumerate().map(|(state, name)| format!("{state} is {name}"))),
        ));
    }
    if states.len() < model.states() {
        facts.push(("States drawn", format!("the {} most used", states.len())));
    }
    if series.len() < model.observed_width() {
        facts.push(("Columns drawn", format!("the first {} of {}", series.len(), model.observed_width())));
    }
    let Dataset { source, reading, .. } = subject.dataset;
    let roles = [("Known states", reading.label_column()), ("Weights", reading.weight_column())];
    facts.extend(
        roles.into_iter().filter_map(|(role, column)| Some((role, source.head.names[column?].clone()))),
    );
    Ok(facts)
}
