//! A column's histogram, with what each state should add to it.

use std::f64::consts::{PI, TAU};

use super::prepared::ObservedColumn;
use super::spread_rows;
use crate::emission::in_every_lane;
use crate::error::require;
use crate::simd::{LANES, Row};
use crate::{Data, Error, Model, Result, Support, runtime};

/// How many points of a smooth curve fall in one bar.
const POINTS_PER_BAR: usize = 6;
/// How many rows stand for all in placing the bars.
const RANGE_ROWS: usize = 20_000;
/// Where a distribution depends on other values, as many rows stand for all as take this many of its tails.
const MOST_TAILS: usize = 160_000;

/// Bars of one width, and a curve for each state. In a good fit the curves sum to the bars.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Histogram {
    /// Where the bars begin and end. Each symbol has a bar of its own, about its code.
    pub edges: Vec<f64>,
    /// Each bar's share of the values. The outermost thousandth at each end of a column of numbers may be in none.
    pub shares: Vec<f64>,
    /// Where the curves are taken.
    pub points: Vec<f64>,
    /// For each state that was asked for, what it should add to a bar at each point.
    pub curves: Vec<Vec<f64>>,
}

impl Model {
    /// The histogram of one observed column, with the curves of these `states`. `posteriors` are [those](Self::posteriors)
    /// of the data, and each row counts by its sequence's weight. A state's distribution is averaged over the covariates and lags of the rows that it holds.
    pub fn histogram(
        &self,
        data: &Data,
        posteriors: &[f64],
        column: usize,
        states: &[usize],
    ) -> Result<Histogram> {
        self.check_width(data)?;
        let (count, rows) = (self.states(), data.rows());
        require!(posteriors.len() == rows * count, "the posteriors must hold {rows} × {count} values");
        require!(states.iter().all(|&state| state < count), "the model has only {count} state(s)");
        let observed = ObservedColumn::all(self)?.get(column).copied();
        let observed =
            observed.ok_or_else(|| Error::Input(format!("there is no observed column {column}")))?;
        let (emission, place) =
            (&self.emissions[observed.emission], self.column_of(observed.emission, observed.column));
        let block = data.columns(place..place + 1).next();
        let value = |row: usize| {
            let value = block.as_ref()?.get(row, 0);
            let value =
                if observed.support == Support::Angle { (value + PI).rem_euclid(TAU) - PI } else { value };
            value.is_finite().then_some(value)
        };

        let (first, width, bars) =
            place_bars(observed.support, spread_rows(rows, RANGE_ROWS).filter_map(value));
        let (mut shares, mut weights, mut total) = (vec![0.0; bars], vec![0.0; states.len()], 0.0_f64);
        for (row, weight) in data.weighted_rows() {
            let Some(value) = value(row) else { continue };
            total += weight;
            weights
                .iter_mut()
                .zip(states)
                .for_each(|(sum, state)| *sum += weight * posteriors[row * count + state]);
            if let Some(share) = shares.get_mut(((value - first) / width) as usize).filter(|_| value >= first)
            {
                *share += weight;
            }
        }
        shares.iter_mut().chain(&mut weights).for_each(|sum| *sum /= total.max(f64::MIN_POSITIVE));

        let parts = if observed.support.is_discrete() { 1 } else { POINTS_PER_BAR };
        let cuts = Vec::from_iter((0..=bars * parts).map(|cut| first + cut as f64 * width / parts as f64));
        let chosen = spread_rows(rows, MOST_TAILS / cuts.len().next_multiple_of(LANES).min(MOST_TAILS / 500));
        let cases = chosen.filter(|&row| emission.has_regressors() && value(row).is_some()).map(|row| {
            let sequence = data.sequences().containing(row);
            let inputs = self.inputs(observed.emission, data, data.sequences().rows(sequence).start, row);
            (row, data.weight(sequence), Vec::from_iter(inputs.skip(emission.width())))
        });
        let cases: Vec<_> =
            cases.filter(|(.., regressors)| regressors.iter().all(|one| one.is_finite())).collect();
        let density = emission.density()?;
        let curves = runtime::map(states.len(), |index| {
            let (state, mut below, mut sum) = (states[index], vec![0.0; cuts.len()], 0.0_f64);
            let weighted = cases
                .iter()
                .map(|(row, weight, regressors)| (weight * posteriors[row * count + state], &regressors[..]));
            for (weight, regressors) in weighted.chain((!emission.has_regressors()).then_some((1.0, &[][..])))
            {
                runtime::poll()?;
                let regressors = in_every_lane(regressors);
                for (cuts, below) in cuts.chunks(LANES).zip(below.chunks_mut(LANES)) {
                    let tails = density.tails_in_lanes(
                        state,
                        observed.column,
                        &regressors,
                        &Row::padded(cuts, first),
                    );
                    below
                        .iter_mut()
                        .zip(tails.below.iter())
                        .for_each(|(below, tail)| *below += weight * tail);
                }
                sum += weight;
            }
            let scale = weights[index] * parts as f64 / sum.max(f64::MIN_POSITIVE);
            Ok(below.windows(2).map(|pair| scale * (pair[1] - pair[0]).max(0.0)).collect())
        })?;
        Ok(Histogram {
            edges: cuts.iter().copied().step_by(parts).collect(),
            shares,
            points: cuts.windows(2).map(|pair| pair[0].midpoint(pair[1])).collect(),
            curves,
        })
    }
}

/// Where the first bar begins, the width of each and their number, given a sample of the values.
fn place_bars(support: Support, sample: impl Iterator<Item = f64>) -> (f64, f64, usize) {
    if let Some(symbols) = support.symbols() {
        return (-0.5, 1.0, symbols);
    }
    let mut sample: Vec<_> = sample.collect();
    sample.sort_by(f64::total_cmp);
    // The outermost thousandth is left out, or one outlier would squeeze the rest into a single bar.
    let (least, most) = match sample[sample.len() / 1000..sample.len() - sample.len() / 1000] {
        [least, .., most] if least < most => (least, most),
        [only, ..] => (only - only.abs().max(1.0) / 2.0, only + only.abs().max(1.0) / 2.0),
        [] => (0.0, 1.0),
    };
    let wanted = (1.5 * (sample.len() as f64).sqrt()).clamp(8.0, 50.0).round();
    let (first, width) = match most - least {
        length if support.is_discrete() => (least.floor() - 0.5, ((length + 1.0) / wanted.max(20.0)).ceil()),
        length => (least, (length / wanted * (1.0 + 1e-9)).max(f64::MIN_POSITIVE)),
    };
    (first, width, ((most - first) / width) as usize + 1)
}
