//! The sections of a mixture's report: its sequences by cluster, and the model of each cluster.

use std::ops::Range;

use anyhow::Result;
use indicatif::HumanCount;
use rapidhmm::Mixture;
use rapidhmm::analysis::{MixtureErrors, StandardErrors};

use super::chart::{Axis, Chart, extent};
use super::page::{HtmlTable, Section};
use super::subject::{MOST_DRAWN, Series, Subject};
use super::{meaning, parameters};

/// The most columns that are drawn by cluster, and the most sequences and rows in a chart.
const MOST_COLUMNS: usize = 3;
const MOST_SEQUENCES: usize = 80;
const MOST_ROWS: usize = 60;
/// Lines hide each other sooner than stripes do.
const MOST_LINES: usize = 25;

/// The sequences that are likeliest in one cluster.
struct Cluster {
    number: usize,
    /// Their total weight, and their mean probability of being in the cluster.
    size: f64,
    certainty: f64,
    /// Some that stand for them all, with those that go through the same states side by side.
    drawn: Vec<Range<usize>>,
}

pub fn sections(subject: &Subject, mixture: &Mixture) -> Result<Vec<Section>> {
    let longest = subject.data.sequences().iter().map(|rows| rows.len()).max().unwrap_or(1);
    let count = longest.min(MOST_ROWS);
    let steps = Vec::from_iter((0..count).map(|step| step * longest / count..(step + 1) * longest / count));
    let mut clusters = clusters(subject, mixture, &steps)?;
    let (errors, about_errors) =
        parameters::errors(subject, || mixture.standard_errors_by(&subject.data, subject.errors));

    let mut tables =
        mixture.cluster_tables(errors.as_ref().map_or(&StandardErrors(Vec::new()), |all| &all.membership));
    tables[0].header.extend(["sequences likeliest in it", "their mean probability"].map(String::from));
    for (row, Cluster { size, certainty, .. }) in tables[0].rows.iter_mut().zip(&clusters) {
        let certainty = if *size > 0.0 { format!("{certainty:.2}") } else { "-".into() };
        row.extend([HumanCount(size.round() as u64).to_string(), certainty]);
    }
    clusters.sort_by(|a, b| b.size.total_cmp(&a.size));
    clusters.truncate(MOST_DRAWN);
    clusters.sort_by_key(|cluster| cluster.number);

    let text =
        format!("Each whole sequence comes from one cluster, which has a model of its own. {about_errors}");
    let grids = tables.into_iter().map(HtmlTable::from).collect();
    let mut sections = vec![Section { grids, ..Section::new("clusters", "The clusters", text) }];
    sections.push(sequences(subject, mixture, &clusters, &steps));
    sections.extend(clusters.iter().map(|cluster| model(subject, mixture, cluster.number, errors.as_ref())));
    Ok(sections)
}

fn clusters(subject: &Subject, mixture: &Mixture, steps: &[Range<usize>]) -> Result<Vec<Cluster>> {
    let (data, path) = (&subject.data, &subject.path);
    let probabilities = subject.dataset.call(|data| mixture.cluster_probabilities(data))?;
    let weight = |sequence: usize| data.weights().map_or(1.0, |weights| weights[sequence]);
    let mut members = vec![Vec::new(); mixture.clusters()];
    for (sequence, rows) in data.sequences().iter().enumerate().filter(|&(at, _)| weight(at) > 0.0) {
        members[mixture.cluster_of(path.get(rows.start))].push(sequence);
    }
    let cluster = |(number, members): (usize, Vec<usize>)| {
        let size: f64 = members.iter().map(|&one| weight(one)).sum();
        let sure = members.iter().map(|&one| weight(one) * probabilities[one * mixture.clusters() + number]);
        let are_alike = members.iter().all(|&one| weight(one) == weight(members[0]));
        let count = if are_alike { members.len().min(MOST_SEQUENCES) } else { MOST_SEQUENCES };
        // Each that is drawn stands for as much of the cluster's weight.
        let (mut drawn, mut sum) = (Vec::new(), 0.0);
        for &one in &members {
            sum += weight(one);
            drawn.resize((sum / size * count as f64).round() as usize, data.sequences().rows(one));
        }
        drawn.sort_by_cached_key(|rows| Vec::from_iter(shown(rows, steps).map(|(_, row)| path.get(row))));
        Cluster { number, size, certainty: sure.sum::<f64>() / size, drawn }
    };
    Ok(members.into_iter().enumerate().map(cluster).collect())
}

/// The steps that a sequence reaches, each as a stretch of the axis and the row that stands for it.
fn shown(rows: &Range<usize>, steps: &[Range<usize>]) -> impl Iterator<Item = (Range<f64>, usize)> {
    let reached = steps.iter().take_while(|step| step.start < rows.len());
    reached
        .map(|step| (step.start as f64 + 0.5..step.end.min(rows.len()) as f64 + 0.5, rows.start + step.start))
}

fn sequences(subject: &Subject, mixture: &Mixture, clusters: &[Cluster], steps: &[Range<usize>]) -> Section {
    let (mut charts, drawn) = (Vec::new(), clusters.iter().filter(|cluster| !cluster.drawn.is_empty()));
    for series in subject.series.iter().take(MOST_COLUMNS) {
        let title = |cluster: &Cluster| format!("Cluster {}: {}", cluster.number, series.observed.name);
        if series.is_symbolic() {
            let (names, lanes) = series.lanes();
            let lane = |row: usize| {
                let code = Some(series.get(row)).filter(|code| !code.is_nan())?;
                lanes.iter().position(|symbols| symbols.contains(&(code as usize)))
            };
            charts.extend(drawn.clone().map(|cluster| stripes(title(cluster), cluster, steps, &names, lane)));
        } else {
            let rows = drawn.clone().flat_map(|cluster| &cluster.drawn).flat_map(|rows| shown(rows, steps));
            let y = Axis::numeric(extent(rows.map(|(_, row)| series.get(row))).unwrap_or(0.0..1.0));
            charts.extend(
                drawn.clone().map(|cluster| lines(title(cluster), cluster, steps, series, y.clone())),
            );
        }
    }
    for cluster in drawn {
        let (first, states) =
            (mixture.first_state(cluster.number), mixture.models()[cluster.number].states());
        let names = Vec::from_iter((0..states.min(MOST_DRAWN)).map(|state| format!("state {state}")));
        let state = |row: usize| Some(subject.path.get(row) - first);
        charts.push(stripes(format!("Cluster {}: states", cluster.number), cluster, steps, &names, state));
    }
    let text = format!(
        "Each stripe or thin line is one sequence, in its likeliest cluster. A chart shows up to {MOST_SEQUENCES}, \
         sorted by their paths of states."
    );
    Section { charts, ..Section::new("sequences", "The sequences by cluster", text) }
}

fn row_axis(steps: &[Range<usize>]) -> Axis {
    Axis::whole(0.5..steps[steps.len() - 1].end as f64 + 0.5).titled("row of the sequence")
}

/// A stripe for each sequence, in the colour of each row's `kind`.
fn stripes(
    title: String,
    cluster: &Cluster,
    steps: &[Range<usize>],
    names: &[String],
    kind: impl Fn(usize) -> Option<usize>,
) -> Chart {
    let mut chart =
        Chart::new(title, "half", row_axis(steps), Axis::bare(-(cluster.drawn.len() as f64)..0.0));
    for (number, name) in names.iter().enumerate() {
        let cells = (0..).map(f64::from).zip(&cluster.drawn).flat_map(|(place, rows)| {
            shown(rows, steps)
                .filter(|(_, row)| kind(*row) == Some(number))
                .map(move |(x, _)| (x, -1.0 - place..-place))
        });
        chart.boxes(&format!("s{number}"), cells);
        chart.legend.push((format!("line thick s{number}"), name.clone()));
    }
    chart
}

/// A line for each of some sequences, and one for the mean of all that are drawn.
fn lines(title: String, cluster: &Cluster, steps: &[Range<usize>], series: &Series, y: Axis) -> Chart {
    let mut chart = Chart::new(title, "half", row_axis(steps), y);
    let some = cluster.drawn.iter().step_by(cluster.drawn.len().div_ceil(MOST_LINES));
    let points =
        |rows| shown(rows, steps).map(|(x, row)| (x.start + 0.5, series.get(row))).chain([(0.0, f64::NAN)]);
    chart.line("thin faint", some.flat_map(points));
    let mean = |step: &Range<usize>| {
        let rows = cluster.drawn.iter().filter(|rows| step.start < rows.len());
        let values =
            Vec::from_iter(rows.map(|rows| series.get(rows.start + step.start)).filter(|x| !x.is_nan()));
        (step.start as f64 + 1.0, values.iter().sum::<f64>() / values.len() as f64)
    };
    chart.named_line("mean", "s0", steps.iter().map(mean));
    chart
}

/// What one cluster's states mean, and its parameters.
fn model(subject: &Subject, mixture: &Mixture, cluster: usize, errors: Option<&MixtureErrors>) -> Section {
    let (model, first) = (&mixture.models()[cluster], mixture.first_state(cluster));
    let summary =
        errors.map_or_else(|| model.summary(), |errors| model.summary_with(&errors.clusters[cluster]));
    let states = Vec::from_iter((first..first + model.states()).take(MOST_DRAWN));
    let mut grids = vec![meaning::table(subject, &states, first)];
    grids.extend(parameters::tables(model, summary).into_iter().flatten());
    let text = "How the data look while each of its states holds, and then its parameters.";
    Section { grids, ..Section::new(format!("cluster-{cluster}"), format!("Cluster {cluster}"), text) }
}
