//! A model as tables for people to read.

mod chain;
mod coefficients;
mod durations;
mod emission;
mod mixture;
mod table;

use std::fmt::{self, Write};

use html_escape::encode_quoted_attribute as escape;
pub use table::Table;

use super::{StandardErrors, Uncertainty};
use crate::Model;

/// A big model is shown in part: this many states, and this many lines of any one list.
const MOST_STATES: usize = 24;
const MOST_LINES: usize = 24;
/// The most states that stand side by side.
const ACROSS: usize = 8;

/// A model's columns, families, parameters, transitions, dwell times and stationary distribution.
///
/// ```
/// use rapidhmm::{Emission, Model, emission::Categorical};
///
/// let die = Emission::new(Categorical { symbols: 6 }, 2, 1)?.named(["roll"])?;
/// let summary = Model::from_emissions(vec![die])?.summary().with_fact("Rows", 300);
/// assert!(summary.to_string().contains("roll: categorical") && summary.to_html().contains("<table>"));
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The heading.
    pub title: String,
    /// Names and values to show under it, such as the log-likelihood.
    pub facts: Vec<(String, String)>,
    /// For each state its start probability, its stationary share and its mean dwell time.
    pub states: Table,
    /// The coefficients of the start, if it has covariates.
    pub start: Option<Table>,
    /// The probabilities of the moves, or their coefficients.
    pub transitions: Table,
    /// The law of the stays in each state, if the chain has durations.
    pub durations: Option<Table>,
    /// The parameters of each emission, in as many tables as it takes to keep them narrow.
    pub emissions: Vec<Table>,
    /// For a mixture, the tables of its clusters. The other tables are then empty.
    pub clusters: Vec<Table>,
}

impl Model {
    /// The model as tables.
    pub fn summary(&self) -> Summary {
        self.summary_with(&StandardErrors(Vec::new()))
    }

    /// The model as tables, with each estimate's standard error.
    pub fn summary_with(&self, errors: &StandardErrors) -> Summary {
        let start = if self.start.parameter().is_none() { " and a stationary start" } else { "" };
        let semi = self.transitions.durations().map_or("", |_| "semi-");
        let shown = self.emissions.iter().enumerate().take(MOST_LINES);
        let mut emissions: Vec<_> =
            shown.flat_map(|(index, _)| emission::tables(self, index, errors)).collect();
        if let Some(last) = emissions.last_mut() {
            last.notes.extend(left_out(self.emissions.len(), MOST_LINES, "emission"));
        }
        Summary {
            title: format!("Hidden {semi}Markov model with {}{start}", counted(self.states(), "state")),
            facts: Vec::new(),
            states: chain::states(self, errors),
            start: chain::start(self, errors),
            transitions: chain::transitions(self, errors),
            durations: durations::laws(self, errors),
            emissions,
            clusters: Vec::new(),
        }
    }
}

impl Summary {
    /// Adds a line under the heading.
    pub fn with_fact(mut self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        self.facts.push((name.into(), value.to_string()));
        self
    }

    /// All tables, in the order in which they are shown.
    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        // If covariates drive both the start and the moves, there may be nothing to say of each state.
        let states = Some(&self.states).filter(|states| states.header.len() > 1);
        let transitions = Some(&self.transitions).filter(|_| self.clusters.is_empty());
        let chain = states.into_iter().chain(&self.start).chain(transitions).chain(&self.durations);
        self.clusters.iter().chain(&self.emissions).chain(chain)
    }

    /// A fragment of HTML, in which every name and symbol is escaped.
    pub fn to_html(&self) -> String {
        let mut html =
            format!("<div class=\"rapidhmm-summary\">\n<p><strong>{}</strong>", escape(&self.title));
        for (name, value) in &self.facts {
            _ = write!(html, "<br>{}: {}", escape(name), escape(value));
        }
        html.push_str("</p>\n");
        html.extend(self.tables().map(Table::to_html));
        html + "</div>\n"
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.title)?;
        self.facts.iter().try_for_each(|(name, value)| write!(f, "\n{name}: {}", table::printable(value)))?;
        self.tables().try_for_each(|table| write!(f, "\n\n{table}"))
    }
}

/// A number to this many significant digits.
fn rounded(value: f64, digits: usize) -> String {
    let (magnitude, decimals) = (value.abs().log10().floor(), digits as f64 - 1.0);
    if value == 0.0 {
        "0".into()
    } else if value.is_infinite() {
        "inf".into()
    } else if (-4.0..decimals.max(7.0) + 1.0).contains(&magnitude) {
        format!("{value:.*}", (decimals - magnitude) as usize)
    } else {
        format!("{value:.*e}", digits - 1)
    }
}

/// The same, with no zeros after its last decimal.
fn number(value: f64, digits: usize) -> String {
    fn trimmed(text: &str) -> &str {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
    }
    rounded(value, digits).split('e').map(trimmed).collect::<Vec<_>>().join("e")
}

/// One value of a parameter, with what is known of its uncertainty.
fn estimate(value: f64, digits: usize, errors: Option<&[Uncertainty]>, index: usize) -> String {
    match errors.and_then(|errors| errors.get(index)) {
        Some(&Uncertainty::Error(error)) => {
            let sure = (value.abs().log10().floor() - error.log10().floor() + 2.0).clamp(2.0, 15.0);
            format!("{} ± {}", rounded(value, sure as usize), rounded(error, 2))
        }
        Some(Uncertainty::Boundary) => format!("{} (boundary)", number(value, digits)),
        Some(Uncertainty::Undetermined) => format!("{} (undetermined)", number(value, digits)),
        Some(Uncertainty::Fixed) | None => number(value, digits),
    }
}

/// A probability, of which nobody needs the digits once it is all but zero.
fn probability(value: f64, errors: Option<&[Uncertainty]>, index: usize) -> String {
    let digits = if value < 1.0 { (1.0 - (1.0 - value).log10().floor()).clamp(4.0, 12.0) } else { 4.0 };
    estimate(if value < 1e-12 { 0.0 } else { value }, digits as usize, errors, index)
}

/// What follows a single value that is held, in a parameter that is not held as a whole.
fn held_mark(parameter: &crate::Parameter, index: usize) -> &'static str {
    if !parameter.fixed && parameter.is_held(index) { " (fixed)" } else { "" }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn left_out(count: usize, shown: usize, noun: &str) -> Option<String> {
    (count > shown).then(|| format!("Not shown: {}.", counted(count - shown, &format!("more {noun}"))))
}

/// The indices of the `count` largest values, the largest first.
fn largest(values: &[f64], count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    order.truncate(count);
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_the_digits_that_matter() {
        let shown = [1097.152, 0.5, 17888.52, -1.23456e-7, 3e12, 0.0].map(|value| number(value, 4));
        assert_eq!(shown, ["1097", "0.5", "17889", "-1.235e-7", "3e12", "0"]);
        assert_eq!([0.9999987, 1e-40].map(|value| probability(value, None, 0)), ["0.9999987", "0"]);
        assert_eq!(
            estimate(1e9 + 0.123456, 4, Some(&[Uncertainty::Error(0.0251)]), 0),
            "1000000000.123 ± 0.025"
        );
    }
}
