//! What each state means: how the data look while it holds.

use rapidhmm::Support;
use rapidhmm::analysis::Table;

use super::page::{HtmlTable, Section};
use super::subject::{Series, Subject};

/// How many of a state's commonest symbols are named.
const SYMBOLS: usize = 3;

pub fn section(subject: &Subject) -> Section {
    let text = "Each column's average and standard deviation (sd), or its commonest symbols, while each state holds. \
                Rows count by the state's probability.";
    Section { grids: vec![table(subject, &subject.states, 0)], ..Section::new("states", "The states", text) }
}

/// A column for each of these states, which it numbers from the `first`.
pub fn table(subject: &Subject, states: &[usize], first: usize) -> HtmlTable {
    let each = |heading: &str, cell: &dyn Fn(usize) -> String| -> Vec<String> {
        std::iter::once(heading.into()).chain(states.iter().map(|&state| cell(state))).collect()
    };
    let mut rows = vec![each("share of rows", &|state| format!("{:.1}%", 100.0 * subject.shares[state]))];
    rows.extend(
        subject
            .series
            .iter()
            .map(|series| each(&series.observed.name, &|state| describe(subject, series, state))),
    );
    let header = each("", &|state| format!("state {}", state - first));
    Table { header, rows, ..Table::default() }.into()
}

fn describe(subject: &Subject, series: &Series, state: usize) -> String {
    let weighted = || {
        let rows = subject
            .data
            .weighted_rows()
            .map(|(row, weight)| (weight * subject.smoothed(row)[state], series.get(row)));
        rows.filter(|(_, value)| !value.is_nan())
    };
    let total: f64 = weighted().map(|(weight, _)| weight).sum();
    if total == 0.0 {
        return "no values".into();
    }
    if series.is_symbolic() {
        let mut shares: Vec<_> = (0..series.observed.symbols()).map(|symbol| (symbol, 0.0)).collect();
        weighted().for_each(|(weight, symbol)| shares[symbol as usize].1 += 100.0 * weight / total);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        let common = shares.iter().take(SYMBOLS).filter(|(_, share)| *share >= 0.5 || *share == shares[0].1);
        let lines =
            common.map(|&(symbol, share)| format!("{share:.0}%\u{a0}{}", series.observed.symbol(symbol)));
        return lines.collect::<Vec<_>>().join("\n");
    }
    let (mean, deviation) = if series.observed.support == Support::Angle {
        let [sine, cosine] = [f64::sin, f64::cos]
            .map(|part| weighted().map(|(weight, angle)| weight * part(angle)).sum::<f64>() / total);
        (sine.atan2(cosine), (-2.0 * sine.hypot(cosine).min(1.0).ln()).sqrt().abs())
    } else {
        let mean = weighted().map(|(weight, value)| weight * value).sum::<f64>() / total;
        (
            mean,
            (weighted().map(|(weight, value)| weight * (value - mean).powi(2)).sum::<f64>() / total).sqrt(),
        )
    };
    // Both go down to the third digit of the deviation, or to the sixth of a mean that dwarfs it.
    let scale = deviation.max(mean.abs() / 1e3);
    match scale {
        0.0 => "0 (sd 0)".into(),
        1e-6..1e12 => {
            let decimals = (2.0 - scale.log10().floor()).max(0.0) as usize;
            format!("{mean:.decimals$} (sd {deviation:.decimals$})")
        }
        _ => format!("{mean:.3e} (sd {deviation:.2e})"),
    }
}
