//! Charts as plain geometry. The marks stretch with the page while the labels, which are HTML, keep their size.

use std::fmt::Write;
use std::ops::Range;

/// The side of the square in which marks are drawn.
const SIDE: f64 = 1000.0;

/// A range of values along one edge.
#[derive(Clone)]
pub struct Axis {
    range: Range<f64>,
    pub ticks: Vec<Tick>,
    pub title: String,
}

#[derive(Clone)]
pub struct Tick {
    pub percent: String,
    pub label: String,
}

impl Axis {
    /// An axis with no ticks. A range of no length is widened.
    pub fn bare(range: Range<f64>) -> Self {
        let margin = if range.end > range.start { 0.0 } else { range.start.abs().max(1.0) / 2.0 };
        Self { range: range.start - margin..range.end + margin, ticks: Vec::new(), title: String::new() }
    }

    /// An axis with a few ticks at round numbers.
    pub fn numeric(range: Range<f64>) -> Self {
        Self::bare(range).with_round_ticks(0.0)
    }

    /// An axis with a few ticks at whole numbers.
    pub fn whole(range: Range<f64>) -> Self {
        Self::bare(range).with_round_ticks(1.0)
    }

    fn with_round_ticks(self, least_step: f64) -> Self {
        let values = round_values(&self.range, least_step);
        let step = values.get(1).map_or(least_step, |second| second - values[0]);
        self.with_ticks(values.into_iter().map(|value| (value, tick_label(value, step))))
    }

    /// An axis with a lane for each name, from the top down. The name stands above the lane's [marks](lane).
    pub fn lanes(names: Vec<String>) -> Self {
        let count = names.len();
        let ticks = names.into_iter().enumerate().map(|(index, name)| (lane(index, 1.0).end, name));
        Self::bare(-(count as f64)..0.0).with_ticks(ticks)
    }

    pub fn with_ticks(mut self, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        self.ticks = ticks.into_iter().map(|(value, label)| self.tick(value, label)).collect();
        self
    }

    pub fn titled(self, title: impl Into<String>) -> Self {
        Self { title: title.into(), ..self }
    }

    /// Whether the labels need two lines on a narrow page.
    pub fn is_wordy(&self) -> bool {
        self.ticks.iter().any(|tick| tick.label.chars().count() > 10)
    }

    pub fn range(&self) -> Range<f64> {
        self.range.clone()
    }

    fn tick(&self, value: f64, label: String) -> Tick {
        Tick { percent: format!("{:.2}", 100.0 * self.fraction(value)), label }
    }

    fn fraction(&self, value: f64) -> f64 {
        ((value - self.range.start) / (self.range.end - self.range.start)).clamp(0.0, 1.0)
    }
}

/// The height of a mark that fills this share of a lane.
pub fn lane(index: usize, share: f64) -> Range<f64> {
    let floor = -1.0 - index as f64;
    floor..floor + 0.55 * share
}

/// Two to five multiples of 1, 2 or 5 times a power of ten.
fn round_values(range: &Range<f64>, least_step: f64) -> Vec<f64> {
    let rough = ((range.end - range.start) / 4.9).max(least_step);
    let power = 10_f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0) * power;
    let first = (range.start / step).ceil();
    (0..6).map(|index| (first + f64::from(index)) * step).filter(|value| *value <= range.end).collect()
}

fn tick_label(value: f64, step: f64) -> String {
    let (size, step) = (value.abs(), if step > 0.0 { step } else { value.abs() });
    let scaled = |unit: f64, suffix: &str| format!("{}{suffix}", (value / unit * 1e6).round() / 1e6);
    match size {
        0.0 => "0".into(),
        ..1e-4 | 1e12.. => format!("{value:.*e}", (size / step).log10().ceil().clamp(0.0, 12.0) as usize),
        1e9.. if step >= 1e7 => scaled(1e9, "G"),
        1e6.. if step >= 1e4 => scaled(1e6, "M"),
        1e4.. if step >= 1e3 => scaled(1e3, "k"),
        _ => format!("{value:.*}", (-(step * 1.001).log10().floor()).clamp(0.0, 12.0) as usize),
    }
}

/// A shape, with the classes of the style sheet that paint it.
pub struct Mark {
    pub class: String,
    pub path: String,
}

pub struct Chart {
    pub title: String,
    /// The classes that set the chart's shape.
    pub size: &'static str,
    pub x: Axis,
    pub y: Axis,
    pub marks: Vec<Mark>,
    /// Labels along the top edge.
    pub tags: Vec<Tick>,
    /// The classes and the name of each kind of line.
    pub legend: Vec<(String, String)>,
}

impl Chart {
    pub fn new(title: impl Into<String>, size: &'static str, x: Axis, y: Axis) -> Self {
        Self { title: title.into(), size, x, y, marks: Vec::new(), tags: Vec::new(), legend: Vec::new() }
    }

    /// A line, which breaks where a value is missing. A point on its own shows as a dot.
    pub fn line(&mut self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        let (mut path, mut pen) = (String::new(), None);
        for (x, y) in points {
            let point = (!y.is_nan()).then(|| self.place(x, y));
            let _ = match (pen, point) {
                (None, Some((x, y))) => write!(path, "M{x} {y}h0"),
                (Some(_), Some((x, y))) if point != pen => write!(path, "L{x} {y}"),
                _ => Ok(()),
            };
            pen = point;
        }
        self.add(format!("line {class}"), path);
    }

    /// A line with an entry in the legend.
    pub fn named_line(
        &mut self,
        name: impl Into<String>,
        class: &str,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) {
        self.legend.push((format!("line {class}"), name.into()));
        self.line(class, points);
    }

    /// The area between two lines through the same places. It breaks where a value is missing.
    pub fn band(&mut self, class: &str, lower: &[(f64, f64)], upper: &[(f64, f64)]) {
        let (mut path, pairs) = (String::new(), Vec::from_iter(lower.iter().zip(upper)));
        for run in pairs.split(|(low, high)| low.1.is_nan() || high.1.is_nan()).filter(|run| !run.is_empty())
        {
            let outline = run.iter().map(|pair| pair.0).chain(run.iter().rev().map(|pair| pair.1));
            let corners = outline.map(|&(x, y)| self.place(x, y)).map(|(x, y)| format!("{x} {y}"));
            let _ = write!(path, "M{}z", corners.collect::<Vec<_>>().join("L"));
        }
        self.add(format!("area band {class}"), path);
    }

    pub fn dots(&mut self, points: impl IntoIterator<Item = (f64, f64)>) {
        self.line("dots", points.into_iter().flat_map(|point| [point, (0.0, f64::NAN)]));
    }

    /// Rectangles, each given by its two ranges. Neighbours of one height are drawn as one.
    pub fn boxes(&mut self, class: &str, boxes: impl IntoIterator<Item = (Range<f64>, Range<f64>)>) {
        let mut joined: Vec<[f64; 4]> = Vec::new();
        for (x, y) in boxes {
            let ((left, bottom), (right, top)) = (self.place(x.start, y.start), self.place(x.end, y.end));
            match joined.last_mut() {
                Some([_, end, low, high]) if [*end, *low, *high] == [left, bottom, top] => *end = right,
                _ if top < bottom => joined.push([left, right, bottom, top]),
                _ => {}
            }
        }
        let path =
            joined.iter().map(|[left, right, bottom, top]| format!("M{left} {bottom}H{right}V{top}H{left}z"));
        self.add(format!("area {class}"), path.collect());
    }

    pub fn tag(&mut self, x: f64, label: String) {
        self.tags.push(self.x.tick(x, label));
    }

    fn add(&mut self, class: String, path: String) {
        if !path.is_empty() {
            self.marks.push(Mark { class, path });
        }
    }

    fn place(&self, x: f64, y: f64) -> (f64, f64) {
        ((SIDE * self.x.fraction(x) * 10.0).round() / 10.0, (SIDE * (1.0 - self.y.fraction(y))).round())
    }
}

/// The classes that give a state its colour and its dashes.
pub fn state_class(state: usize) -> String {
    format!("s{} d{}", state % 8, state % 5)
}

/// The least and the greatest value that is not missing.
pub fn extent(values: impl IntoIterator<Item = f64>) -> Option<Range<f64>> {
    let (low, high) =
        values.into_iter().fold((f64::NAN, f64::NAN), |(low, high), value| (low.min(value), high.max(value)));
    (!low.is_nan()).then_some(low..high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_distinct_at_any_scale() {
        let labels =
            |range| Axis::numeric(range).ticks.into_iter().map(|tick| tick.label).collect::<Vec<_>>();
        assert_eq!(labels(456.0..1370.0), ["600", "800", "1000", "1200"]);
        assert_eq!(labels(-0.11..0.31), ["-0.1", "0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels(0.0..1e7), ["0", "5M", "10M"]);
        assert_eq!(labels(1e6..1e6 + 2.2), ["1000000.0", "1000000.5", "1000001.0", "1000001.5", "1000002.0"]);
    }
}
