//! The series and the states against time. Rows are pooled into a fixed number of buckets, so the page stays small.

use std::ops::Range;

use super::chart::{Axis, Chart, extent, lane, state_class};
use super::page::Section;
use super::subject::{Series, Subject};
use crate::terminal::list;

/// About one for each pixel of a wide screen.
const BUCKETS: usize = 800;
const CLOSE_UP_ROWS: usize = 400;

fn buckets(rows: usize, count: usize) -> Vec<Range<usize>> {
    let count = count.clamp(1, rows);
    (0..count).map(|bucket| bucket * rows / count..(bucket + 1) * rows / count).collect()
}

fn span(rows: &Range<usize>) -> Range<f64> {
    rows.start as f64..rows.end as f64
}

fn middle(rows: &Range<usize>) -> f64 {
    (rows.start + rows.end) as f64 / 2.0
}

pub fn series(subject: &Subject) -> Section {
    let rows = subject.data.rows();
    let mut text =
        String::from("The shading and the numbers along the top give the likeliest path of states.");
    if !borders(subject, rows).is_empty() {
        text += " Gaps part the sequences.";
    }
    if rows > BUCKETS {
        text += " Rows are pooled: a line gives their mean, a band their range, and the shading each state's share.";
    }
    let mut charts = shaded_charts(subject, rows);
    // Stays that are shorter than a bucket blur together, and only a closer look shows them.
    if rows > 2 * BUCKETS && subject.path.segments(subject.data.sequences()).nth(BUCKETS / 4).is_some() {
        for mut chart in shaded_charts(subject, CLOSE_UP_ROWS) {
            chart.title += &format!(", in the first {CLOSE_UP_ROWS} rows");
            charts.push(chart);
        }
    }
    Section { charts, ..Section::new("series", "The series", text) }
}

/// A chart of each column's first `rows` rows.
fn shaded_charts(subject: &Subject, rows: usize) -> Vec<Chart> {
    let buckets = buckets(rows, BUCKETS);
    let (shares, borders) = (path_shares(subject, &buckets), borders(subject, rows));
    let chart = |series: &Series| {
        let x = time_axis(subject, rows);
        let mut chart = if series.is_symbolic() {
            symbol_chart(series, x, rows)
        } else {
            number_chart(series, x, &buckets, &borders)
        };
        let marks = std::mem::take(&mut chart.marks);
        shade(&mut chart, subject, &buckets, &shares, &borders);
        chart.marks.extend(marks);
        chart
    };
    subject.series.iter().map(chart).collect()
}

/// The sequences in the first `rows` rows, as far as they reach into them.
fn sequences(subject: &Subject, rows: usize) -> Vec<Range<usize>> {
    let begun = subject.data.sequences().iter().take_while(|sequence| sequence.start < rows);
    begun.map(|sequence| sequence.start..sequence.end.min(rows)).collect()
}

pub fn probabilities(subject: &Subject) -> Section {
    let buckets = buckets(subject.data.rows(), BUCKETS);
    let strip = |&state: &usize| {
        let x = if Some(&state) == subject.states.last() {
            time_axis(subject, subject.data.rows())
        } else {
            Axis::bare(span(&(0..subject.data.rows())))
        };
        let y = Axis::bare(0.0..1.0).with_ticks([(0.0, "0".into()), (1.0, "1".into())]);
        let mean = |rows: &Range<usize>| {
            rows.clone().map(|row| subject.smoothed(row)[state]).sum::<f64>() / rows.len() as f64
        };
        let mut chart = Chart::new(format!("state {state}"), "strip", x, y);
        chart.boxes(&state_class(state), buckets.iter().map(|rows| (span(rows), 0.0..mean(rows))));
        chart
    };
    let text = "The probability of each state at each time, given all the data.";
    Section {
        charts: subject.states.iter().map(strip).collect(),
        ..Section::new("probabilities", "State probabilities", text)
    }
}

/// For each bucket, the share of its rows in each state that is shown.
fn path_shares(subject: &Subject, buckets: &[Range<usize>]) -> Vec<Vec<f64>> {
    let shares = |rows: &Range<usize>| {
        let mut counts = vec![0_usize; subject.model.states()];
        rows.clone().for_each(|row| counts[subject.path.get(row)] += 1);
        subject.states.iter().map(|&state| counts[state] as f64 / rows.len() as f64).collect()
    };
    buckets.iter().map(shares).collect()
}

fn shade(
    chart: &mut Chart,
    subject: &Subject,
    buckets: &[Range<usize>],
    shares: &[Vec<f64>],
    borders: &[usize],
) {
    let (y, rows) = (chart.y.range(), buckets[buckets.len() - 1].end);
    let height = |shares: &[f64]| y.start + (y.end - y.start) * shares.iter().sum::<f64>();
    for (index, &state) in subject.states.iter().enumerate() {
        let layer = |(rows, shares): (_, &Vec<f64>)| {
            (span(rows), height(&shares[..index])..height(&shares[..=index]))
        };
        chart.boxes(&format!("shade {}", state_class(state)), buckets.iter().zip(shares).map(layer));
    }

    let leaders: Vec<_> =
        shares.iter().map(|shares| shares.iter().position(|&share| share > 0.5)).zip(buckets).collect();
    for run in leaders.chunk_by(|a, b| a.0 == b.0 && !is_parted(borders, a.1, b.1)) {
        let stay = run[0].1.start..run[run.len() - 1].1.end;
        if let Some(leader) = run[0].0.filter(|_| stay.len() * 35 >= rows) {
            chart.tag(middle(&stay), subject.states[leader].to_string());
        }
    }
    if !borders.is_empty() {
        chart.line(
            "border",
            borders.iter().flat_map(|&row| [y.start, y.end, f64::NAN].map(|y| (row as f64, y))),
        );
    }
}

/// The rows at which one sequence follows another, if they are few enough to draw.
fn borders(subject: &Subject, rows: usize) -> Vec<usize> {
    let sequences = sequences(subject, rows);
    sequences[1..].iter().filter(|_| sequences.len() <= 40).map(|rows| rows.start).collect()
}

/// Whether a border lies between the middles of two buckets.
fn is_parted(borders: &[usize], earlier: &Range<usize>, later: &Range<usize>) -> bool {
    borders.iter().any(|&row| (middle(earlier)..middle(later)).contains(&(row as f64)))
}

fn number_chart(series: &Series, x: Axis, buckets: &[Range<usize>], borders: &[usize]) -> Chart {
    let pool = |rows: &Range<usize>| {
        let values = rows.clone().map(|row| series.get(row)).filter(|value| !value.is_nan());
        let (mut sum, mut count) = (0.0, 0.0);
        let range = extent(values.inspect(|value| (sum, count) = (sum + value, count + 1.0)));
        (range, (rows.clone(), sum / count))
    };
    let (ranges, means): (Vec<_>, Vec<_>) = buckets.iter().map(pool).unzip();
    let all = extent(ranges.iter().flatten().flat_map(|range| [range.start, range.end])).unwrap_or(0.0..1.0);
    let margin = (all.end - all.start) / 30.0;
    let y = Axis::numeric(all.start - margin..all.end + 4.0 * margin);

    let mut chart = Chart::new(&series.observed.name, "wide", x, y);
    chart.boxes("faint", buckets.iter().zip(ranges).filter_map(|(rows, range)| Some((span(rows), range?))));
    let runs = means.chunk_by(|a, b| !is_parted(borders, &a.0, &b.0));
    chart.line(
        "thin",
        runs.flat_map(|run| run.iter().map(|(rows, mean)| (middle(rows), *mean)).chain([(0.0, f64::NAN)])),
    );
    chart
}

/// A lane for each symbol, filled to its share of the rows.
fn symbol_chart(series: &Series, x: Axis, rows: usize) -> Chart {
    let (windows, (names, lanes)) = (buckets(rows, BUCKETS / 2), series.lanes());
    let shares = |rows: &Range<usize>| {
        let counts = series.count_symbols(rows.clone());
        let total = counts.iter().sum::<usize>().max(1) as f64;
        let share =
            |symbols: &Vec<usize>| symbols.iter().map(|&symbol| counts[symbol]).sum::<usize>() as f64 / total;
        lanes.iter().map(share).collect::<Vec<_>>()
    };
    let shares: Vec<_> = windows.iter().map(shares).collect();
    let top = shares.iter().flatten().copied().fold(0.01, f64::max);
    let title = match rows > windows.len() {
        true => format!("{}: share of rows, up to {:.0}%", series.observed.name, 100.0 * top),
        false => series.observed.name.clone(),
    };
    let mut chart = Chart::new(title, "wide lanes", x, Axis::lanes(names));
    for index in 0..lanes.len() {
        let bars =
            windows.iter().zip(&shares).map(|(rows, shares)| (span(rows), lane(index, shares[index] / top)));
        chart.boxes("bars", bars);
    }
    chart
}

/// Sequences' names if there are several, or else times if the table has them, or else row numbers.
fn time_axis(subject: &Subject, rows: usize) -> Axis {
    let sequences = sequences(subject, rows);
    let (dataset, axis) = (subject.dataset, Axis::bare(span(&(0..rows))));
    let marked = buckets(rows, 4).into_iter().map(|rows| rows.start).chain([rows - 1]);
    match (dataset.group_names(), &subject.times) {
        (groups, _) if sequences.len() > 1 => {
            let middles = buckets(rows, 5).into_iter().map(|rows| rows.start.midpoint(rows.end));
            let mut shown: Vec<_> =
                middles.map(|row| sequences.partition_point(|rows| rows.end <= row)).collect();
            shown.dedup();
            let is_roomy = |&index: &usize| sequences.len() > 7 || sequences[index].len() * 7 >= rows;
            let tick = |index: usize| {
                (middle(&sequences[index]), dataset.reading.sequence_name(index).unwrap_or_default())
            };
            axis.with_ticks(shown.into_iter().filter(is_roomy).map(tick))
                .titled(format!("{}, end to end", list(groups)))
        }
        (_, Some(times)) => {
            axis.with_ticks(marked.map(|row| (row as f64 + 0.5, times.get(row).to_owned()))).titled(list(
                dataset.reading.time_columns().iter().map(|&column| &dataset.source.head.names[column]),
            ))
        }
        _ => Axis::whole(span(&(0..rows))).titled(if dataset.source.is_fasta() { "position" } else { "row" }),
    }
}
