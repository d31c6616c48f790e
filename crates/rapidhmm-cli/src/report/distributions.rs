//! Each state's distribution over the histogram of the data.

use anyhow::Result;
use rapidhmm::analysis::Histogram;

use super::chart::{Axis, Chart, lane, state_class};
use super::page::Section;
use super::subject::{Series, Subject};

pub fn section(subject: &Subject) -> Result<Section> {
    let text = "The bars are the share of the data in each range. Each line is what one state should add to them, \
                so in a good fit the lines sum to the bars.";
    let Subject { model, data, states, .. } = subject;
    let chart = |(column, series): (usize, &Series)| {
        let histogram = model.histogram(data, subject.posteriors(), column, states)?;
        Ok(if series.is_symbolic() { symbol_chart } else { number_chart }(states, series, histogram))
    };
    let charts = subject.series.iter().enumerate().map(chart).collect::<Result<_>>()?;
    Ok(Section { charts, ..Section::new("distributions", "Distributions", text) })
}

fn number_chart(states: &[usize], series: &Series, histogram: Histogram) -> Chart {
    let Histogram { edges, shares, points, curves, .. } = histogram;
    let tallest_bar = shares.iter().copied().fold(0.0, f64::max);
    let tallest_curve = curves.iter().flatten().copied().fold(0.0, f64::max);
    // A spike in one state must not flatten all else.
    let top = (1.05 * tallest_curve.clamp(tallest_bar, 1.5 * tallest_bar)).min(1.0);

    let all = edges[0]..edges[shares.len()];
    let x = if series.observed.support.is_discrete() { Axis::whole(all) } else { Axis::numeric(all) };
    let mut chart = Chart::new(&series.observed.name, "half", x, Axis::numeric(0.0..top.max(1e-9)));
    chart.boxes("faint", edges.windows(2).zip(shares).map(|(bar, share)| (bar[0]..bar[1], 0.0..share)));
    for (&state, curve) in states.iter().zip(curves) {
        chart.named_line(format!("state {state}"), &state_class(state), points.iter().copied().zip(curve));
    }
    chart
}

/// The bars lie on their sides, so that each has room for its name.
fn symbol_chart(states: &[usize], series: &Series, histogram: Histogram) -> Chart {
    let (names, lanes) = series.lanes();
    let in_lanes = |shares: &[f64]| -> Vec<f64> {
        lanes.iter().map(|symbols| symbols.iter().map(|&symbol| shares[symbol]).sum()).collect()
    };
    let bars = in_lanes(&histogram.shares);
    let x = Axis::numeric(0.0..(1.1 * bars.iter().copied().fold(0.01, f64::max)).min(1.0));
    let mut chart = Chart::new(&series.observed.name, "half lanes", x, Axis::lanes(names));
    chart.boxes("faint", bars.into_iter().enumerate().map(|(index, share)| (0.0..share, lane(index, 1.0))));
    for (&state, curve) in states.iter().zip(&histogram.curves) {
        let stroke =
            |(index, level)| [lane(index, 1.0).start, lane(index, 1.0).end, f64::NAN].map(|y| (level, y));
        let strokes = in_lanes(curve).into_iter().enumerate().flat_map(stroke);
        chart.named_line(format!("state {state}"), &state_class(state), strokes);
    }
    chart
}
