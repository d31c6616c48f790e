//! What a chain in continuous time implies: where it is after any time, and the hazard ratios.

use anyhow::Result;
use rapidhmm::analysis::{Band, Table};

use super::chart::{Axis, Chart, state_class};
use super::page::{HtmlTable, Section};
use super::subject::Subject;

/// The times at which the curves are taken, after the first.
const STEPS: usize = 48;
/// The curves end once the slowest state has had this many mean stays, or with the longest sequence.
const STAYS: f64 = 4.0;

pub fn section(subject: &Subject) -> Result<Section> {
    let Subject { model, data, .. } = subject;
    let (covariates, longest) = means_and_longest_time(subject);
    let stays = model.transitions.mean_stays(&covariates)?.unwrap_or_default();
    let slowest = stays.iter().copied().filter(|stay| stay.is_finite()).fold(0.0, f64::max);
    let horizon = Some(longest.min(STAYS * slowest)).filter(|&time| time > 0.0).unwrap_or(1.0);
    let times = Vec::from_iter((0..=STEPS).map(|step| horizon * step as f64 / STEPS as f64));
    let found = subject.check_errors_are_quick().ok();
    let found =
        found.and_then(|()| model.rate_estimates(data, &covariates, &times, 0.95, subject.errors).ok());
    let matrices = times.iter().map(|&time| model.transitions.over(&covariates, time));
    let (matrices, size) = (matrices.collect::<Result<Vec<_>, _>>()?.concat(), model.states());

    let mut charts = Vec::new();
    for &origin in subject.states.iter().filter(|&&state| stays[state].is_finite()) {
        let x = Axis::numeric(0.0..horizon).titled("time");
        let mut chart = Chart::new(format!("From state {origin}"), "half", x, Axis::numeric(0.0..1.0));
        let is_reached = |&&target: &&usize| model.transitions.moves().number(origin, target).is_some();
        for &target in subject.states.iter().filter(is_reached) {
            let points = |table: &[f64]| {
                let along = table[origin * size + target..].iter().copied().step_by(size * size);
                Vec::from_iter(times.iter().copied().zip(along))
            };
            if let Some(Band { lower, upper, .. }) = found.as_ref().map(|found| &found.transitions) {
                chart.band(&state_class(target), &points(lower), &points(upper));
            }
            chart.named_line(format!("state {target}"), &state_class(target), points(&matrices));
        }
        charts.push(chart);
    }
    let mut text =
        String::from("The probability of each state, some time after the chain was in a given one.");
    if !covariates.is_empty() {
        text += " The covariates are at their means. One more unit of a term multiplies a rate by its hazard ratio.";
    }
    if found.is_some() {
        text += " Bands and brackets are 95% confidence intervals.";
    }
    let ratios = found.iter().filter(|found| !found.hazard_ratios.is_empty());
    let grids = ratios.map(|found| hazard_ratios(subject, &found.hazard_ratios)).collect();
    Ok(Section { charts, grids, ..Section::new("outlook", "Outlook", text) })
}

/// The mean of each covariate of the rates over all gaps, and the time that the longest sequence spans.
fn means_and_longest_time(Subject { model, data, .. }: &Subject) -> (Vec<f64>, f64) {
    let (columns, mut gaps, mut longest) = (model.transition_columns(), 0.0_f64, 0.0_f64);
    let mut sums = vec![0.0; columns.len()];
    for rows in data.sequences().iter() {
        for row in rows.skip(1) {
            let values = data.row(row).skip(columns.start);
            sums.iter_mut()
                .zip(values)
                .filter(|(_, value)| !value.is_nan())
                .for_each(|(sum, value)| *sum += value);
            gaps += 1.0;
        }
        longest = longest.max(std::mem::take(&mut sums[columns.len() - 1]));
    }
    let mut means = Vec::from_iter(sums[..columns.len() - 1].iter().map(|sum| sum / gaps.max(1.0)));
    // The codes of random terms come last, and a new level stands for them.
    let terms = model.transitions.parameters().list().iter().filter(|one| one.is_spread()).count();
    means.iter_mut().rev().take(terms).for_each(|code| *code = rapidhmm::regression::NEW_LEVEL);
    (means, longest)
}

fn hazard_ratios(Subject { model, states, .. }: &Subject, terms: &[(String, Band)]) -> HtmlTable {
    let is_drawn =
        |&(from, to): &(usize, usize)| from != to && states.contains(&from) && states.contains(&to);
    let row = |(from, to): (usize, usize)| {
        let at = from * model.states() + to;
        let cell = |(_, band): &(String, Band)| {
            let [estimate, lower, upper] =
                [&band.estimate, &band.lower, &band.upper].map(|all| ratio(all[at]));
            if band.lower[at].is_nan() { estimate } else { format!("{estimate} ({lower} to {upper})") }
        };
        [format!("{from} to {to}")].into_iter().chain(terms.iter().map(cell)).collect()
    };
    Table {
        title: "Hazard ratios".into(),
        header: ["move".into()].into_iter().chain(terms.iter().map(|(term, _)| term.clone())).collect(),
        rows: model.transitions.direct_moves().iter().filter(is_drawn).map(row).collect(),
        ..Table::default()
    }
    .into()
}

fn ratio(value: f64) -> String {
    if (1e-3..1e4).contains(&value) || value == 0.0 { format!("{value:.3}") } else { format!("{value:.1e}") }
}
