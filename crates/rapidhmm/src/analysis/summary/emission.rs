//! The tables of an emission's parameters.

use super::{
    ACROSS, MOST_LINES, MOST_STATES, Table, coefficients, counted, estimate, held_mark, largest, left_out,
    probability,
};
use crate::analysis::places::PlaceNames;
use crate::analysis::{StandardErrors, Uncertainty};
use crate::emission::Trials;
use crate::regression::Link;
use crate::{Axis, Domain, Emission, Model, Owner, Parameter};

/// How many of its likeliest outcomes each state shows, when there are too many to list.
const LIKELIEST: usize = 8;
/// The most characters of a name or a symbol that a cell shows.
const LONGEST: usize = 32;

pub(super) fn tables(model: &Model, index: usize, errors: &StandardErrors) -> Vec<Table> {
    let (emission, names) = (&model.emissions[index], PlaceNames::of(model, Owner::Emission(index)));
    let shown = model.states().min(MOST_STATES);
    let distributions: Vec<_> = (0..shown).map(|state| emission.distribution_of(state)).collect();
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    // The coefficients of one regression stand together.
    let (list, options) = (emission.parameters().list(), emission.family().options());
    let mut ordered: Vec<_> = list.iter().filter(|one| one.random_term().is_none()).collect();
    ordered.sort_by_key(|one| list.iter().position(|other| names.modelled(other) == names.modelled(one)));
    let has_origin =
        list.iter().any(|one| one.name() == "origin" && one.values().iter().any(|&value| value != 0.0));
    for parameter in ordered {
        // A point of reference, such as the origin of the regressors, is a detail until it moves.
        if parameter.name() != "origin" || has_origin {
            let errors = errors.get(Some(index), parameter.name());
            notes.extend(
                Lines { names, parameter, errors, has_origin, distributions: &distributions }
                    .append(&mut rows),
            );
        }
    }
    let predictors = options["regression"].as_object().into_iter().flatten();
    notes.extend(predictors.filter_map(|(name, predictor)| {
        let parameter = list.iter().find(|one| names.modelled(one) == name)?;
        coefficients::offsets(&linked(parameter)?, predictor)
    }));
    notes.extend(coefficients::random_terms(list));
    if list.iter().filter_map(Parameter::regression).any(|regression| regression.link == Link::Softmax) {
        notes.push("Odds are against the first symbol.".into());
    }
    notes.extend(emission.family().trials().map(|trials| match trials {
        Trials::Each(trials) => format!("Each row has {trials} trial(s)."),
        Trials::Column(name) => format!("The trials are in {name}."),
    }));
    let penalty = options["penalty"].as_f64().filter(|&penalty| penalty > 0.0);
    notes.extend(penalty.map(|penalty| format!("The slopes have a penalty of {penalty}.")));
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

/// What the coefficients of a regression add up to, such as "log rate".
fn linked(parameter: &Parameter) -> Option<String> {
    let regression = parameter.regression()?;
    let name = if regression.parameter == "covariance" { "variance" } else { regression.parameter };
    Some(match regression.link {
        Link::Identity => name.into(),
        Link::Log => format!("log {name}"),
        Link::Logit => format!("logit {name}"),
        Link::Softmax => "log-odds".into(),
    })
}

fn short(name: &str) -> String {
    name.char_indices().nth(LONGEST).map_or(name.into(), |(end, _)| format!("{}...", &name[..end]))
}

/// One parameter's rows: a label, and then a cell for each state shown.
struct Lines<'a> {
    names: PlaceNames<'a>,
    parameter: &'a Parameter,
    errors: Option<&'a [Uncertainty]>,
    /// Whether a Gaussian regression is taken about an origin other than zero.
    has_origin: bool,
    /// The distribution of each state that is shown.
    distributions: &'a [usize],
}

impl Lines<'_> {
    /// Returns a note if some are left out.
    fn append(&self, rows: &mut Vec<Vec<String>>) -> Option<String> {
        let Self { names, parameter, errors, has_origin, distributions } = *self;
        let (size, values, domain) = (parameter.state_len(), parameter.plain_estimates(), parameter.domain());
        let (shown, first) = (distributions.len(), |state: usize| distributions[state] * size % values.len());
        let place = |index| {
            let term = match names.term_of(parameter, index) {
                Some(_) if has_origin && names.slopes_of(parameter).is_some() => Some("at the origin".into()),
                term => term,
            };
            let places = names.places(parameter, index);
            Vec::from_iter(places.iter().map(|name| short(name)).chain(term)).join(", ")
        };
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
        let is_softmax = parameter.regression().is_some_and(|regression| regression.link == Link::Softmax);
        let is_reference = |index: usize| {
            parameter
                .places(index)
                .any(|(axis, at)| at == 0 && !matches!(axis, Axis::State(_) | Axis::Term(_)))
        };
        let wanted = wanted.filter(|&index| !(is_softmax && is_reference(index)));
        // However long a regression is, every term shows at least once.
        let is_regression = names.term_of(parameter, 0).is_some();
        let has_terms = matches!(parameter.axes().last(), Some(Axis::Term(_) | Axis::Regressor(_)));
        let most = if has_terms { last.max(2 * MOST_LINES) } else { MOST_LINES };
        let caption = match linked(parameter) {
            Some(linked) => linked,
            None if is_regression => names.modelled(parameter).into(),
            None => parameter.caption().into(),
        };
        // Variances come before covariances, so that they are the last to be left out.
        let is_first = |index: &usize| domain != Domain::Covariance || on_diagonal(index);
        let ordered = wanted.clone().filter(is_first).chain(wanted.clone().filter(|index| !is_first(index)));
        rows.extend(ordered.take(most).map(|index| {
            let mut label = if is_first(&index) { &caption } else { parameter.name() }.to_owned();
            match place(index) {
                place if place.is_empty() => {}
                place => label += &format!(" [{place}]"),
            }
            label += if parameter.fixed {
                " (fixed)"
            } else if parameter.is_tied() || (is_regression && !parameter.has_states()) {
                " (shared)"
            } else {
                ""
            };
            let marked = |state: usize| cell(state, index) + held_mark(parameter, first(state) + index);
            [label].into_iter().chain((0..shown).map(marked)).collect()
        }));
        left_out(wanted.count(), most, &format!("{} value", parameter.name()))
            .map(|note| note + if is_regression { " The table of estimates has them all." } else { "" })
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
