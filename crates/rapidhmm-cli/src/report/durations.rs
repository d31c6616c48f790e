//! The fitted law of each state's stays, over the stays on the likeliest path.

use anyhow::Result;

use super::chart::{Axis, Chart, state_class};
use super::page::Section;
use super::subject::Subject;

const MOST_BARS: usize = 40;

/// There is none unless the model has durations.
pub fn section(subject: &Subject) -> Result<Option<Section>> {
    let Some(family) = subject.model.transitions.durations() else { return Ok(None) };
    // For each state and length, the stays that ended there and those that the end of their sequence cut off.
    let (sequences, mut stays) = (subject.data.sequences(), vec![Vec::new(); subject.model.states()]);
    for segment in subject.path.segments(sequences) {
        let (own, is_cut) =
            (&mut stays[segment.state], segment.rows.end == sequences.rows(segment.sequence).end);
        own.resize(own.len().max(segment.rows.len()), [0.0; 2]);
        own[segment.rows.len() - 1][usize::from(is_cut)] += 1.0;
    }
    let mut charts = Vec::new();
    for &state in subject.states.iter().filter(|&&state| stays[state].iter().any(|[ended, _]| *ended > 0.0)) {
        let mut seen = kaplan_meier(&stays[state]);
        seen.resize(seen.len() + seen.len().div_ceil(8), 0.0);
        charts.push(chart(state, &seen, &subject.model.transitions.stay_probabilities(state, seen.len())?));
    }
    let text = format!(
        "A stay lasts {family}. The bars show the stays on the likeliest path, allowing for those that the end of a \
         sequence cut off, and the line shows the fitted law."
    );
    Ok(Some(Section { charts, ..Section::new("durations", "Durations", text) }))
}

/// The share of stays that has each length.
fn kaplan_meier(stays: &[[f64; 2]]) -> Vec<f64> {
    let (mut at_risk, mut lasting) = (stays.as_flattened().iter().sum::<f64>(), 1.0);
    let share = |[ended, cut]: &[f64; 2]| {
        let share = lasting * ended / at_risk;
        (at_risk, lasting) = (at_risk - ended - cut, lasting - share);
        share
    };
    stays.iter().map(share).collect()
}

fn chart(state: usize, seen: &[f64], fitted: &[f64]) -> Chart {
    let width = seen.len().div_ceil(MOST_BARS);
    let bars = Vec::from_iter(seen.chunks(width).map(|shares| shares.iter().sum::<f64>() / width as f64));
    let top = bars.iter().chain(fitted).copied().fold(0.0, f64::max);
    let x = Axis::whole(0.0..(bars.len() * width + 1) as f64).titled("rows in a stay");
    let mut chart = Chart::new(format!("Stays in state {state}"), "half", x, Axis::numeric(0.0..top));
    let edge = |bar: usize| (bar * width) as f64 + 0.5;
    chart.boxes("faint", bars.iter().enumerate().map(|(bar, &share)| (edge(bar)..edge(bar + 1), 0.0..share)));
    let curve = fitted.iter().enumerate().map(|(age, &probability)| (age as f64 + 1.0, probability));
    chart.named_line("fitted", &state_class(state), curve);
    chart
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stay_that_was_cut_off_counts_for_the_longer_lengths() {
        assert_eq!(super::kaplan_meier(&[[1.0, 1.0], [1.0, 0.0], [0.0, 1.0]]), [0.25, 0.375, 0.0]);
    }
}
