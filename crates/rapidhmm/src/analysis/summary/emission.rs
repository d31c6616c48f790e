//! The tables of an emission's parameters.

use super::{
    ACROSS, MOST_LINES, MOST_STATES, Table, counted, estimate, held_mark, largest, left_out, probability,
};
use crate::analysis::places::PlaceNames;
use crate::analysis::{StandardErrors, Uncertainty};
use crate::{Domain, Emission, Model, Owner, Parameter};

/// How many of its likeliest outcomes each state shows, when there are too many to list.
const LIKELIEST: usize = 8;
/// The most characters of a name or a symbol that a cell shows.
const LONGEST: usize = 32;

pub(super) fn tables(model: &Model, index: usize, errors: &StandardErrors) -> Vec<Table> {
    let (emission, names) = (&model.emissions[index], PlaceNames::of(model, Owner::Emission(index)));
    let shown = model.states().min(MOST_STATES);
    let distributions: Vec<_> = (0..shown).map(|state| emission.distribution_of(state)).collect();
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for parameter in emission.parameters().list() {
        // A point of reference, such as the origin of the regressors, is a detail until it moves.
        if parameter.has_states() || !parameter.fixed || parameter.values().iter().any(|&value| value != 0.0)
        {
            let errors = errors.get(Some(index), parameter.name());
            notes.extend(Lines { names, parameter, errors, distributions: &distributions }.append(&mut rows));
        }
    }
    notes.extend(emission.emission_of().map(|_| format!("The states have the emissions {distributions:?}.")));
    notes.extend(left_out(model.states(), shown, "state"));
    let parts = (0..shown).step_by(ACROSS).map(|first| {
        let states = first..shown.min(first + ACROSS);
        let part = |row: &Vec<String>| [&row[..1], &row[1..][states.clone()]].concat();
        Table {
            title: title(emission, names) + if first > 0 { ", continued" } else { "" },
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

fn title(emission: &Emission, names: PlaceNames) -> String {
    let (family, width, column) =
        (emission.family(), emission.width(), |column| short(&names.column(column)));
    let columns = match width {
        ..=4 => (0..width).map(column).collect::<Vec<_>>().join(", "),
        _ => format!("{} to {} ({width} columns)", column(0), column(width - 1)),
    };
    let lags = if family.lags() > 0 { format!(", {}", counted(family.lags(), "lag")) } else { String::new() };
    format!("{columns}: {}{lags}", family.title(width))
}

fn short(name: &str) -> String {
    name.char_indices().nth(LONGEST).map_or(name.into(), |(end, _)| format!("{}...", &name[..end]))
}

/// One parameter's rows: a label, and then a cell for each state shown.
struct Lines<'a> {
    names: PlaceNames<'a>,
    parameter: &'a Parameter,
    errors: Option<&'a [Uncertainty]>,
    /// The distribution of each state that is shown.
    distributions: &'a [usize],
}

impl Lines<'_> {
    /// Returns a note if some are left out.
    fn append(&self, rows: &mut Vec<Vec<String>>) -> Option<String> {
        let Self { names, parameter, errors, distributions } = *self;
        let (size, values, domain) = (parameter.state_len(), parameter.plain_estimates(), parameter.domain());
        let (shown, first) = (distributions.len(), |state: usize| distributions[state] * size % values.len());
        let place =
            |index| Vec::from_iter(names.all(parameter, index).iter().map(|name| short(name))).join(", ");
        let cell = |state: usize, index: usize| match (first(state) + index, domain) {
            (at, Domain::Simplex | Domain::Probability) => probability(values[at], errors, at),
            (at, _) => estimate(values[at], self.digits(size, index), errors, at),
        };
        if domain == Domain::Simplex && size > MOST_LINES {
            let ranked: Vec<_> =
                (0..shown).map(|state| largest(&values[first(state)..][..size], LIKELIEST)).collect();
            rows.extend((0..LIKELIEST).map(|rank| {
                let named = |(state, order): (usize, &Vec<usize>)| {
                    format!("{}: {}", place(order[rank]), cell(state, order[rank]))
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
        let last = parameter.row_len();
        let on_diagonal = |index: &usize| index / last % last == index % last;
        let wanted =
            (0..size).filter(|index| domain != Domain::Covariance || index / last % last <= index % last);
        // Variances come before covariances, so that they are the last to be left out.
        let is_first = |index: &usize| domain != Domain::Covariance || on_diagonal(index);
        let ordered = wanted.clone().filter(is_first).chain(wanted.clone().filter(|index| !is_first(index)));
        rows.extend(ordered.take(MOST_LINES).map(|index| {
            let mut label = if is_first(&index) { parameter.caption() } else { parameter.name() }.to_owned();
            match place(index) {
                place if place.is_empty() => {}
                place => label += &format!(" [{place}]"),
            }
            label += if parameter.fixed {
                " (fixed)"
            } else if parameter.is_tied() {
                " (shared)"
            } else {
                ""
            };
            let marked = |state: usize| cell(state, index) + held_mark(parameter, first(state) + index);
            [label].into_iter().chain((0..shown).map(marked)).collect()
        }));
        left_out(wanted.count(), MOST_LINES, &format!("{} value", parameter.name()))
    }

    /// Enough digits to tell the states apart, even on a large offset.
    fn digits(&self, size: usize, index: usize) -> usize {
        let across =
            self.parameter.values()[index..].iter().step_by(size).take(self.distributions.len()).copied();
        let (least, most) = (across.clone().fold(f64::MAX, f64::min), across.fold(f64::MIN, f64::max));
        let offset = if most > least { (most.abs() / (most - least)).log10() } else { 0.0 };
        (offset + 3.0).clamp(5.0, 15.0) as usize
    }
}
