//! The tables of an emission's parameters.

use super::{ACROSS, MOST_LINES, MOST_STATES, Table, counted, estimate, largest, left_out, probability};
use crate::analysis::{StandardErrors, Uncertainty};
use crate::{Domain, Emission, Model, Parameter, Support};

/// How many of its likeliest outcomes each state shows, when there are too many to list.
const LIKELIEST: usize = 8;
/// The most characters of a name or a symbol that a cell shows.
const LONGEST: usize = 32;

pub(super) fn tables(model: &Model, index: usize, errors: &StandardErrors) -> Vec<Table> {
    let (emission, shown) = (&model.emissions[index], model.states().min(MOST_STATES));
    let names = Names { emission, first: model.emissions[..index].iter().map(Emission::width).sum() };
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for parameter in emission.parameters().list() {
        // The origin of the regressors is a detail until it moves.
        if parameter.name() != "origin" || parameter.values().iter().any(|&value| value != 0.0) {
            let lines =
                Lines { names: &names, parameter, errors: errors.get(Some(index), parameter.name()), shown };
            notes.extend(lines.append(&mut rows));
        }
    }
    notes.extend(left_out(model.states(), shown, "state"));
    let parts = (0..shown).step_by(ACROSS).map(|first| {
        let states = first..shown.min(first + ACROSS);
        let part = |row: &Vec<String>| [&row[..1], &row[1..][states.clone()]].concat();
        Table {
            title: names.title() + if first > 0 { ", continued" } else { "" },
            header: [String::new()]
                .into_iter()
                .chain(states.clone().map(|state| format!("state {state}")))
                .collect(),
            rows: rows.iter().map(part).collect(),
            notes: if states.end == shown { notes.clone() } else { Vec::new() },
        }
    });
    parts.collect()
}

/// What an emission's columns, regressors and symbols are called.
struct Names<'a> {
    emission: &'a Emission,
    /// How many observed columns come before the emission's.
    first: usize,
}

impl Names<'_> {
    fn title(&self) -> String {
        let (family, width) = (self.emission.family(), self.emission.width());
        let columns = match width {
            ..=4 => (0..width).map(|column| self.column(column)).collect::<Vec<_>>().join(", "),
            _ => format!("{} to {} ({width} columns)", self.column(0), self.column(width - 1)),
        };
        let options = family.options();
        let kind = options["covariance_type"].as_str().filter(|&kind| width > 1 || kind == "tied");
        let kind = kind.map(|kind| format!(", {kind} covariance")).unwrap_or_default();
        let lags =
            if family.lags() > 0 { format!(", {}", counted(family.lags(), "lag")) } else { String::new() };
        format!("{columns}: {}{kind}{lags}", family.name())
    }

    fn column(&self, column: usize) -> String {
        self.emission
            .columns()
            .get(column)
            .map_or_else(|| format!("column {}", self.first + column), |name| short(name))
    }

    fn regressor(&self, index: usize) -> String {
        let (covariates, width) = (self.emission.family().covariates(), self.emission.width());
        match index.checked_sub(covariates.len()) {
            None => short(&covariates[index]),
            Some(lagged) => format!("{} lag {}", self.column(lagged % width), lagged / width + 1),
        }
    }

    /// The name of a place in one state's part of a parameter; empty if there is nothing to tell apart.
    fn place(&self, parameter: &Parameter, shape: &[usize], mut index: usize) -> String {
        let (family, width) = (self.emission.family(), self.emission.width());
        let spherical =
            parameter.name() == "covariance" && family.options()["covariance_type"] == "spherical";
        let mut parts = Vec::new();
        for (from_end, &len) in shape.iter().rev().enumerate() {
            let at = index % len;
            index /= len;
            let is_column = match (from_end, parameter.name()) {
                (0, "coefficients" | "origin") => {
                    parts.push(self.regressor(at));
                    continue;
                }
                (0, _) if matches!(family.support(), Support::Symbol(symbols) if symbols == len) => {
                    parts
                        .push(self.emission.symbols().get(at).map_or(at.to_string(), |symbol| short(symbol)));
                    continue;
                }
                (0, name) => name != "weights" && !spherical,
                (1, name) => name == "coefficients" || parameter.domain() == Domain::Covariance,
                _ => false,
            };
            if !is_column || len != width {
                parts.push(format!("component {at}"));
            } else if width > 1 {
                parts.push(self.column(at));
            }
        }
        parts.reverse();
        if parameter.domain() == Domain::Covariance {
            parts.dedup();
        }
        parts.join(", ")
    }
}

fn short(name: &str) -> String {
    name.char_indices().nth(LONGEST).map_or(name.into(), |(end, _)| format!("{}…", &name[..end]))
}

/// One parameter's rows: a label, and then a cell for each state shown.
struct Lines<'a> {
    names: &'a Names<'a>,
    parameter: &'a Parameter,
    errors: Option<&'a [Uncertainty]>,
    shown: usize,
}

impl Lines<'_> {
    /// Returns a note if some are left out.
    fn append(&self, rows: &mut Vec<Vec<String>>) -> Option<String> {
        let Self { names, parameter, errors, shown } = *self;
        let shape = parameter.shape().get(usize::from(!parameter.is_shared())..).unwrap_or_default();
        let (size, values, domain) =
            (shape.iter().product::<usize>(), parameter.values(), parameter.domain());
        let first = |state: usize| if parameter.is_shared() { 0 } else { state * size };
        let cell = |state: usize, index: usize| match (first(state) + index, domain) {
            (at, Domain::Simplex | Domain::Probability) => probability(values[at], errors, at),
            (at, _) => estimate(values[at], self.digits(size, index), errors, at),
        };
        if domain == Domain::Simplex && size > MOST_LINES {
            let ranked: Vec<_> =
                (0..shown).map(|state| largest(&values[first(state)..][..size], LIKELIEST)).collect();
            rows.extend((0..LIKELIEST).map(|rank| {
                let named = |(state, order): (usize, &Vec<usize>)| {
                    format!("{}: {}", names.place(parameter, shape, order[rank]), cell(state, order[rank]))
                };
                [format!("rank {}", rank + 1)]
                    .into_iter()
                    .chain(ranked.iter().enumerate().map(named))
                    .collect()
            }));
            return Some(format!(
                "Each state's {LIKELIEST} largest of {size} {} are shown.",
                parameter.name()
            ));
        }
        let last = shape.last().copied().unwrap_or(1);
        let on_diagonal = |index: &usize| index / last % last == index % last;
        let wanted =
            (0..size).filter(|index| domain != Domain::Covariance || index / last % last <= index % last);
        // Variances come before covariances, so that they are the last to be left out.
        let is_first = |index: &usize| domain != Domain::Covariance || on_diagonal(index);
        let ordered = wanted.clone().filter(is_first).chain(wanted.clone().filter(|index| !is_first(index)));
        rows.extend(ordered.take(MOST_LINES).map(|index| {
            let is_variance = parameter.name() == "covariance" && is_first(&index);
            let mut label = if is_variance { "variance" } else { parameter.name() }.to_owned();
            match names.place(parameter, shape, index) {
                place if place.is_empty() => {}
                place => label += &format!(" [{place}]"),
            }
            label += if parameter.fixed { " (fixed)" } else { "" };
            [label].into_iter().chain((0..shown).map(|state| cell(state, index))).collect()
        }));
        left_out(wanted.count(), MOST_LINES, &format!("{} value", parameter.name()))
    }

    /// Enough digits to tell the states apart, even on a large offset.
    fn digits(&self, size: usize, index: usize) -> usize {
        let across = self.parameter.values()[index..].iter().step_by(size).take(self.shown).copied();
        let (least, most) = (across.clone().fold(f64::MAX, f64::min), across.fold(f64::MIN, f64::max));
        let offset = if most > least { (most.abs() / (most - least)).log10() } else { 0.0 };
        (offset + 3.0).clamp(5.0, 15.0) as usize
    }
}
