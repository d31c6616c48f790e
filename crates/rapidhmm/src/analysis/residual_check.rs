//! Whether one column's residuals look as they should: standard normal, and independent.

use super::spread_rows;
use crate::simd::Vector;
use crate::{Sequences, vectorized};

const LAGS: usize = 20;
/// How many residuals stand for all.
const SAMPLE: usize = 100_000;

/// What the plots of a column's [residuals](crate::Model::residuals) show.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ResidualCheck {
    /// Rising pairs of a standard normal quantile and the residuals' own. They thin out toward the middle.
    pub quantiles: Vec<(f64, f64)>,
    /// The autocorrelations within the sequences, at lags of 1 to 20 rows.
    pub autocorrelations: Vec<f64>,
    /// The size that 19 in 20 autocorrelations of independent residuals stay within.
    pub bound: f64,
}

impl ResidualCheck {
    /// The check of one `column` in a table of residuals with this `width`, unless it has fewer than three.
    pub fn of(residuals: &[f64], width: usize, column: usize, sequences: &Sequences) -> Option<Self> {
        let rows = || spread_rows(sequences.last().end, SAMPLE);
        let residual =
            |row: usize| residuals.get(row * width + column).copied().filter(|one| one.is_finite());
        let mut sample: Vec<_> = rows().filter_map(residual).collect();
        let count = Some(sample.len()).filter(|&count| count >= 3)?;

        let (mean, mut sums) = (sample.iter().sum::<f64>() / count as f64, [0.0; LAGS + 1]);
        for row in rows() {
            let end = sequences.rows(sequences.containing(row)).end;
            for (sum, later) in sums.iter_mut().zip(row..end) {
                *sum += residual(row).zip(residual(later)).map_or(0.0, |(a, b)| (a - mean) * (b - mean));
            }
        }
        let correlation = |sum: &f64| if sums[0] > 0.0 { sum / sums[0] } else { 0.0 };

        sample.sort_by(f64::total_cmp);
        let next = |&rank: &usize| {
            let stride = (rank.min(count - rank) / 8).clamp(1, count.div_ceil(150));
            Some(rank + stride).filter(|&next| next < count)
        };
        let normal = |rank: usize| {
            let below = (rank as f64 + 0.5) / count as f64;
            vectorized!(s => Vector::splat(s, below.min(1.0 - below)).normal_reach().largest())
                .copysign(below - 0.5)
        };
        Some(Self {
            quantiles: std::iter::successors(Some(0), next)
                .map(|rank| (normal(rank), sample[rank]))
                .collect(),
            autocorrelations: sums[1..].iter().map(correlation).collect(),
            bound: 1.96 / (count as f64).sqrt(),
        })
    }
}
