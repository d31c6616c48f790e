//! Whether the model's one-step-ahead errors look as they should: standard normal, and independent.

use anyhow::Result;
use rapidhmm::analysis::ResidualCheck;
use rapidhmm_table::store::Store;

use super::chart::{Axis, Chart};
use super::page::Section;
use super::subject::Subject;

pub fn section(subject: &Subject) -> Result<Section> {
    let section = |text: &str| Section::new("residuals", "Residual checks", text);
    // The order of symbols is arbitrary, and so would their residuals be.
    let numeric: Vec<_> =
        subject.series.iter().enumerate().filter(|(_, series)| !series.is_symbolic()).collect();
    if numeric.is_empty() {
        return Ok(section("Symbols have no order, and so no residuals."));
    }
    let width = subject.model.observed_width();
    let mut residuals = Store::zeroed(subject.data.rows() * width)?;
    subject.dataset.call(|data| subject.whole.residuals_into(data, 0, &mut residuals))?;

    let mut charts = Vec::new();
    for (column, series) in numeric {
        if let Some(check) = ResidualCheck::of(&residuals, width, column, subject.data.sequences()) {
            let name = &series.observed.name;
            charts.extend([quantiles(name, &check.quantiles), autocorrelations(name, &check)]);
        }
    }
    let text = "Each value is compared with what the model expected from the rows before it. If the model is right, \
                the dots follow the diagonal, and about 19 in 20 bars stay between the dashed lines. Dots that bend \
                away call for another family; tall bars call for more states, or for lags.";
    Ok(Section { charts, ..section(text) })
}

fn quantiles(name: &str, pairs: &[(f64, f64)]) -> Chart {
    let ((_, least), (last, most)) = (pairs[0], pairs[pairs.len() - 1]);
    let reach = 1.05 * last;
    // A far outlier sits on the edge, so that it does not flatten the rest.
    let y = (1.05 * least).clamp(-2.0 * reach, -reach)..(1.05 * most).clamp(reach, 2.0 * reach);

    let x = Axis::numeric(-reach..reach).titled("normal quantile");
    let mut chart = Chart::new(format!("{name}: residual quantiles"), "half", x, Axis::numeric(y));
    chart.line("guide", [(-reach, -reach), (reach, reach)]);
    chart.dots(pairs.iter().copied());
    chart
}

fn autocorrelations(name: &str, check: &ResidualCheck) -> Chart {
    let (correlations, bound) = (&check.autocorrelations, check.bound);
    let end = correlations.len() as f64 + 0.5;
    let reach = 1.1 * correlations.iter().map(|correlation| correlation.abs()).fold(1.5 * bound, f64::max);

    let x = Axis::whole(0.5..end).titled("lag");
    let mut chart =
        Chart::new(format!("{name}: residual autocorrelation"), "half", x, Axis::numeric(-reach..reach));
    let bar = |(lag, &correlation): (i32, &f64)| {
        (f64::from(lag) - 0.25..f64::from(lag) + 0.25, correlation.min(0.0)..correlation.max(0.0))
    };
    chart.boxes("", (1..).zip(correlations).map(bar));
    for (class, level) in [("guide", 0.0), ("guide d1", bound), ("guide d1", -bound)] {
        chart.line(class, [(0.5, level), (end, level)]);
    }
    chart
}
