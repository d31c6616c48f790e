//! How long each state lasts.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use rapidhmm::analysis::Table;

use super::chart::{Axis, Chart, state_class};
use super::page::Section;
use super::subject::Subject;

/// How many stays had each length.
type Stays = BTreeMap<usize, usize>;

pub fn section(subject: &Subject) -> Section {
    let mut stays = vec![Stays::new(); subject.model.states()];
    for segment in subject.path.segments(subject.data.sequences()) {
        *stays[segment.state].entry(segment.rows.len()).or_default() += 1;
    }
    let header = ["", "share of rows", "stays", "mean stay", "longest stay"].map(String::from).into();
    let rows = subject.states.iter().map(|&state| row(subject, state, &stays[state])).collect();
    let text = "Stays on the likeliest path, in rows. That path passes over brief visits, so its stays tend to be longer \
                than the transitions imply.";
    Section {
        grids: vec![Table { header, rows, ..Table::default() }.into()],
        charts: vec![survival(subject, &stays)],
        ..Section::new("dwell", "Dwell times", text)
    }
}

fn row(subject: &Subject, state: usize, stays: &Stays) -> Vec<String> {
    let count: usize = stays.values().sum();
    let rows = stays.iter().map(|(length, count)| length * count).sum::<usize>() as f64;
    vec![
        format!("state {state}"),
        format!("{:.1}%", 100.0 * rows / subject.data.rows() as f64),
        HumanCount(count as u64).to_string(),
        format!("{:.1}", rows / count.max(1) as f64),
        HumanCount(stays.keys().last().map_or(0, |&length| length as u64)).to_string(),
    ]
}

fn survival(subject: &Subject, stays: &[Stays]) -> Chart {
    let longest = subject
        .states
        .iter()
        .filter_map(|&state| stays[state].keys().last())
        .max()
        .map_or(1, |&length| length);
    let x = Axis::whole(0.0..longest as f64).titled("rows since the stay began");
    let mut chart = Chart::new("Stays not yet ended", "half", x, Axis::numeric(0.0..1.0));
    for &state in subject.states.iter().filter(|&&state| !stays[state].is_empty()) {
        let total = stays[state].values().sum::<usize>() as f64;
        let mut points = vec![(0.0, 1.0)];
        for (&length, &count) in &stays[state] {
            let left = points[points.len() - 1].1;
            points.extend([(length as f64, left), (length as f64, left - count as f64 / total)]);
        }
        chart.named_line(format!("state {state}"), &state_class(state), points);
    }
    chart
}
