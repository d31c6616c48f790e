//! Whether the model's one-step-ahead errors look as they should: standard normal, and independent.

use anyhow::Result;
use rapidhmm_table::store::Store;
use special::Error;

use super::chart::{Axis, Chart};
use super::page::Section;
use super::subject::Subject;

const LAGS: usize = 20;
/// How many residuals stand for all.
const SAMPLE: usize = 100_000;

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
    subject.dataset.call(|data| subject.model.residuals_into(data, 0, &mut residuals))?;

    let mut charts = Vec::new();
    for (column, series) in numeric {
        let residual = |row: usize| Some(residuals[row * width + column]).filter(|value| value.is_finite());
        let sample: Vec<_> = subject.spread_rows(SAMPLE).filter_map(residual).collect();
        if sample.len() >= 3 {
            let name = &series.observed.name;
            charts.push(autocorrelations(name, subject, &sample, residual));
            charts.insert(charts.len() - 1, quantiles(name, sample));
        }
    }
    let text = "Each value is compared with what the model expected from the rows before it. If the model is right, \
                the dots follow the diagonal, and about 19 in 20 bars stay between the dashed lines. Dots that bend \
                away call for another family; tall bars call for more states, or for lags.";
    Ok(Section { charts, ..section(text) })
}

fn quantiles(name: &str, mut sample: Vec<f64>) -> Chart {
    sample.sort_by(f64::total_cmp);
    // The tails matter most, so the points thin out only toward the middle.
    let (count, stride) = (sample.len(), sample.len().div_ceil(150));
    let next = |&rank: &usize| {
        Some(rank + (rank.min(count - rank) / 8).clamp(1, stride)).filter(|&next| next < count)
    };
    let ranks = std::iter::successors(Some(0), next);
    let normal =
        |rank: usize| std::f64::consts::SQRT_2 * ((2 * rank + 1) as f64 / count as f64 - 1.0).inv_error();
    let reach = 1.05 * normal(count - 1);
    // A far outlier sits on the edge, so that it does not flatten the rest.
    let y =
        (1.05 * sample[0]).clamp(-2.0 * reach, -reach)..(1.05 * sample[count - 1]).clamp(reach, 2.0 * reach);

    let x = Axis::numeric(-reach..reach).titled("normal quantile");
    let mut chart = Chart::new(format!("{name}: residual quantiles"), "half", x, Axis::numeric(y));
    chart.line("guide", [(-reach, -reach), (reach, reach)]);
    chart.dots(ranks.map(|rank| (normal(rank), sample[rank])));
    chart
}

fn autocorrelations(
    name: &str,
    subject: &Subject,
    sample: &[f64],
    residual: impl Fn(usize) -> Option<f64>,
) -> Chart {
    let mean = sample.iter().sum::<f64>() / sample.len() as f64;
    let (mut sums, sequences) = ([0.0; LAGS + 1], subject.data.sequences());
    for row in subject.spread_rows(SAMPLE) {
        let end = sequences.rows(sequences.containing(row)).end;
        for (sum, later) in sums.iter_mut().zip(row..end) {
            *sum += residual(row).zip(residual(later)).map_or(0.0, |(a, b)| (a - mean) * (b - mean));
        }
    }
    let correlation = |lag: usize| if sums[0] > 0.0 { sums[lag] / sums[0] } else { 0.0 };
    let (bound, end) = (1.96 / (sample.len() as f64).sqrt(), LAGS as f64 + 0.5);
    let reach = 1.1 * (1..=LAGS).map(|lag| correlation(lag).abs()).fold(1.5 * bound, f64::max);

    let x = Axis::whole(0.5..end).titled("lag");
    let mut chart =
        Chart::new(format!("{name}: residual autocorrelation"), "half", x, Axis::numeric(-reach..reach));
    let bar = |lag: usize| {
        (lag as f64 - 0.25..lag as f64 + 0.25, correlation(lag).min(0.0)..correlation(lag).max(0.0))
    };
    chart.boxes("", (1..=LAGS).map(bar));
    for (class, level) in [("guide", 0.0), ("guide d1", bound), ("guide d1", -bound)] {
        chart.line(class, [(0.5, level), (end, level)]);
    }
    chart
}
