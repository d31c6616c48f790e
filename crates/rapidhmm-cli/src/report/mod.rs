//! One self-contained HTML page about a model and its data.

mod chart;
mod clusters;
mod distributions;
mod durations;
mod dwell;
mod effects;
mod meaning;
mod page;
mod parameters;
mod rates;
mod residuals;
mod subject;
mod timeline;

use anyhow::Result;
use askama::Template;
use indicatif::HumanCount;
use rapidhmm::AnyModel;
use rapidhmm::analysis::ErrorMethod;
use rapidhmm::fit::Selectable;

use self::page::{Page, Section};
use self::subject::Subject;
use crate::dataset::Dataset;
use crate::search::Search;
use crate::states::StateNames;
use crate::terminal::{Progress, count, list};

pub fn render(
    file_name: &str,
    model: &AnyModel,
    names: &StateNames,
    search: Option<&Search>,
    dataset: &Dataset,
    errors: ErrorMethod,
) -> Result<String> {
    let subject = Subject::new(model, dataset, errors)?;
    let _progress = Progress::new("drawing", None);
    let (mut sections, size) = match model.mixture() {
        Some(mixture) => (clusters::sections(&subject, mixture)?, count(mixture.clusters(), "cluster")),
        None => (sections(&subject)?, count(model.states(), "hidden state")),
    };
    sections.push(residuals::section(&subject)?);
    let title = format!("{size} in {file_name}");
    let mut facts = facts(&subject, names)?;
    facts.extend(search.map(|search| ("Search", search.outcome())));
    facts.extend(search.and_then(Search::warning).map(|warning| ("Warning", warning.into())));
    Ok(Page { title, facts, sections, version: env!("CARGO_PKG_VERSION") }.render()?)
}

/// The sections about a single model.
fn sections(subject: &Subject) -> Result<Vec<Section>> {
    let [transitions, parameters] = parameters::sections(subject);
    let mut sections = vec![
        meaning::section(subject),
        timeline::series(subject),
        timeline::probabilities(subject),
        distributions::section(subject)?,
        transitions,
        if subject.model.transitions.is_continuous() {
            rates::section(subject)?
        } else {
            dwell::section(subject)
        },
    ];
    sections.extend(durations::section(subject)?);
    sections.push(parameters);
    sections.extend(effects::section(subject));
    Ok(sections)
}

fn facts(subject: &Subject, names: &StateNames) -> Result<Vec<(&'static str, String)>> {
    let Subject { whole, model, data, log_likelihood, states, series, .. } = subject;
    let mut facts = vec![
        ("Rows", HumanCount(data.rows() as u64).to_string()),
        ("Sequences", HumanCount(data.sequences().count() as u64).to_string()),
        ("Log-likelihood", format!("{log_likelihood:.2}")),
        ("BIC", format!("{:.2}", whole.criteria_at(*log_likelihood, data)?.bic)),
    ];
    if names.0[0] != "0" {
        facts.push((
            "States",
            list(names.0.iter().enumerate().map(|(state, name)| format!("{state} is {name}"))),
        ));
    }
    if states.len() < model.states() && whole.mixture().is_none() {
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
