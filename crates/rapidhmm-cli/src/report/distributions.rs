//! Each state's distribution over the histogram of the data.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use anyhow::Result;
use rapidhmm::Support;

use super::chart::{Axis, Chart, extent, lane, state_class};
use super::page::Section;
use super::subject::{Series, Subject};

/// How many points of a smooth curve fall in one bar.
const POINTS_PER_BAR: usize = 6;
/// How many rows stand for all, where a distribution depends on other values.
const REGRESSOR_ROWS: usize = 200;

pub fn section(subject: &Subject) -> Result<Section> {
    let text = "The bars are the share of the data in each range. Each line is what one state should add to them, \
                so in a good fit the lines sum to the bars.";
    let chart = |series: &Series| match series.is_symbolic() {
        true => symbol_chart(subject, series),
        false => number_chart(subject, series),
    };
    let charts = subject.series.iter().map(chart).collect::<Result<_>>()?;
    Ok(Section { charts, ..Section::new("distributions", "Distributions", text) })
}

/// The bars of a histogram, and the points at which to draw the states over them.
struct Histogram {
    axis: Axis,
    /// Each bar's place, and its share of the data.
    bars: Vec<(Range<f64>, f64)>,
    /// Each point's place, and the values whose probability it shows.
    points: Vec<(f64, Range<f64>)>,
    /// How many such ranges make one bar.
    scale: f64,
}

fn number_chart(subject: &Subject, series: &Series) -> Result<Chart> {
    let histogram = of_numbers(subject, series);
    let curve = |&state: &usize| -> Result<Vec<_>> {
        let share = expected_share(subject, series, state)?;
        Ok(histogram.points.iter().map(|(place, values)| (*place, histogram.scale * share(values))).collect())
    };
    let curves = subject.states.iter().map(curve).collect::<Result<Vec<_>>>()?;
    let tallest_bar = histogram.bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
    let tallest_curve = curves.iter().flatten().map(|point| point.1).fold(0.0, f64::max);
    // A spike in one state must not flatten all else.
    let top = (1.05 * tallest_curve.clamp(tallest_bar, 1.5 * tallest_bar)).min(1.0);

    let mut chart =
        Chart::new(&series.observed.name, "half", histogram.axis, Axis::numeric(0.0..top.max(1e-9)));
    chart.boxes("faint", histogram.bars.into_iter().map(|(place, share)| (place, 0.0..share)));
    for (&state, curve) in subject.states.iter().zip(curves) {
        chart.named_line(format!("state {state}"), &state_class(state), curve);
    }
    Ok(chart)
}

/// The bars lie on their sides, so that each has room for its name.
fn symbol_chart(subject: &Subject, series: &Series) -> Result<Chart> {
    let ((names, lanes), counts) = (series.lanes(), series.count_symbols(0..series.rows()));
    let total = counts.iter().sum::<usize>().max(1) as f64;
    let bar =
        |symbols: &Vec<usize>| symbols.iter().map(|&symbol| counts[symbol]).sum::<usize>() as f64 / total;
    let bars: Vec<_> = lanes.iter().map(bar).collect();
    let x = Axis::numeric(0.0..(1.1 * bars.iter().copied().fold(0.01, f64::max)).min(1.0));
    let mut chart = Chart::new(&series.observed.name, "half lanes", x, Axis::lanes(names));
    chart.boxes("faint", bars.into_iter().enumerate().map(|(index, share)| (0.0..share, lane(index, 1.0))));
    for &state in &subject.states {
        let share = expected_share(subject, series, state)?;
        let of_symbol = |symbol: usize| share(&(symbol as f64 - 0.5..symbol as f64 + 0.5));
        let mut levels: Vec<f64> = lanes.iter().map(|symbols| of_symbol(symbols[0])).collect();
        // The last lane may hold a whole vocabulary.
        levels.pop();
        levels.push(subject.shares[state] - levels.iter().sum::<f64>());
        let stroke =
            |(index, level)| [lane(index, 1.0).start, lane(index, 1.0).end, f64::NAN].map(|y| (level, y));
        chart.named_line(
            format!("state {state}"),
            &state_class(state),
            levels.into_iter().enumerate().flat_map(stroke),
        );
    }
    Ok(chart)
}

fn of_numbers(subject: &Subject, series: &Series) -> Histogram {
    let wrapped = |value: f64| {
        if series.observed.support == Support::Angle { (value + PI).rem_euclid(TAU) - PI } else { value }
    };
    let value = |row| Some(wrapped(series.get(row))).filter(|value| !value.is_nan());

    // The outermost thousandth is left out, or one outlier would squeeze the rest into a single bar.
    let mut sample: Vec<_> = subject.spread_rows(20_000).filter_map(value).collect();
    sample.sort_by(f64::total_cmp);
    let trimmed = &sample[sample.len() / 1000..sample.len() - sample.len() / 1000];
    let range = Axis::bare(extent(trimmed.iter().copied()).unwrap_or(0.0..1.0)).range();
    let wanted = (1.5 * (sample.len() as f64).sqrt()).clamp(8.0, 50.0).round();
    let is_discrete = series.observed.support.is_discrete();
    let (first, width) = match range.end - range.start {
        length if is_discrete => (range.start.floor() - 0.5, ((length + 1.0) / wanted.max(20.0)).ceil()),
        length => (range.start, length / wanted * (1.0 + 1e-9)),
    };

    let mut counts = vec![0_usize; ((range.end - first) / width) as usize + 1];
    let mut total = 0.0;
    for value in (0..series.rows()).filter_map(value) {
        total += 1.0;
        if let Some(count) = counts.get_mut(((value - first) / width) as usize).filter(|_| value >= first) {
            *count += 1;
        }
    }
    let stretch = |index: usize, width: f64| first + index as f64 * width..first + (index + 1) as f64 * width;
    let parts = if is_discrete { 1 } else { POINTS_PER_BAR };
    let points = (0..counts.len() * parts).map(|index| stretch(index, width / parts as f64));
    let all = first..first + counts.len() as f64 * width;
    Histogram {
        axis: if is_discrete { Axis::whole(all) } else { Axis::numeric(all) },
        bars: counts
            .iter()
            .enumerate()
            .map(|(index, &count)| (stretch(index, width), count as f64 / total))
            .collect(),
        points: points.map(|values| (values.start.midpoint(values.end), values)).collect(),
        scale: parts as f64,
    }
}

/// Gives the probability of a range of values in one state, times the state's share of the rows.
fn expected_share(subject: &Subject, series: &Series, state: usize) -> Result<impl Fn(&Range<f64>) -> f64> {
    let Subject { model, data, .. } = subject;
    let emission = &model.emissions[series.observed.emission];
    let (density, family) = (emission.density()?, emission.family());
    let regressors = |row: usize| {
        let sequence = data.sequences().rows(data.sequences().containing(row));
        model
            .inputs(series.observed.emission, data, sequence.start, row)
            .skip(emission.width())
            .collect::<Vec<_>>()
    };
    let cases: Vec<(f64, Vec<f64>)> = if family.lags() + family.covariates().len() == 0 {
        vec![(1.0, Vec::new())]
    } else {
        let cases =
            subject.spread_rows(REGRESSOR_ROWS).map(|row| (subject.smoothed(row)[state], regressors(row)));
        cases.filter(|(_, regressors)| regressors.iter().all(|value| value.is_finite())).collect()
    };
    let scale = subject.shares[state] / cases.iter().map(|(weight, _)| weight).sum::<f64>();
    let column = series.observed.column;
    Ok(move |values: &Range<f64>| {
        let weighted = |(weight, regressors): &(f64, Vec<f64>)| {
            let below = |value| density.tails(state, column, regressors, value).below;
            weight * (below(values.end) - below(values.start))
        };
        scale * cases.iter().map(weighted).sum::<f64>()
    })
}
