//! The rows of a table as points without units, in the ways that states tend to differ.

use std::ops::Range;

use rand::{RngExt, SeedableRng};

use super::exchange::RowKinds;
use super::has_symbols;
use super::rows::{SampledRows, inputs};
use crate::emission::ROWS_FOR_ONE_VALUE;
use crate::fit::Dataset;
use crate::fit::init::point_set::PointSet;
use crate::fit::sample::Sample;
use crate::{Emission, Model, Result, Rng, Support};

/// Symbols take at most this many dimensions: past it, each is a random corner of a cube.
const SYMBOL_DIMENSIONS: usize = 24;
/// The most products of a column with another that an emission adds to the spreads.
const MOST_PRODUCTS: usize = 16;
/// The most repeated values that starts are made for.
const MOST_REPEATED_VALUES: usize = 4;
/// The most columns of symbols whose distinct rows are listed.
const MOST_KIND_COLUMNS: usize = 8;
/// The most symbols that are read in order to tell groupings of them apart.
const MOST_COUNTED_SYMBOLS: usize = 1 << 18;

pub(in crate::fit) struct Features {
    /// The values, in units of their noise.
    pub levels: PointSet,
    /// Their ranks, on which outliers have no pull.
    pub ranks: PointSet,
    /// How far they stray, and how they move with each other and with their regressors.
    pub spreads: PointSet,
    /// The rows that hold each of the few values that a state might rest on, most rows first.
    pub repeated_values: Vec<Vec<usize>>,
    /// The distinct rows, if all columns hold symbols.
    pub kinds: Option<RowKinds>,
    /// The kinds of the table's rows followed by those of a much larger sample, and the runs of that sample. Many groupings
    /// of long-lasting symbols are nearly as good as each other, and the table is too small to rank them.
    pub wider_kinds: Option<(RowKinds, Vec<Range<usize>>)>,
    /// Whether a single row says little, as with symbols.
    pub is_symbolic: bool,
}

impl Features {
    /// `pooled` is the model with every state fitted to all rows.
    pub fn new(pooled: &Model, table: &SampledRows, data: &dyn Dataset) -> Result<Self> {
        let (mut levels, mut ranked, mut spreads, mut is_symbolic) =
            (Vec::new(), Vec::new(), Vec::new(), true);
        for (emission, inputs) in pooled.emissions.iter().zip(&table.inputs) {
            let (width, stride) = (emission.width(), inputs.len() / table.rows());
            let column = |index: usize| inputs[index..].iter().step_by(stride).copied();
            let support = emission.family().support();
            if let Support::Symbol(symbols) = support {
                let columns = (0..width).flat_map(|index| indicators(column(index).collect(), symbols));
                let columns: Vec<_> = columns.collect();
                [&mut levels, &mut ranked, &mut spreads]
                    .into_iter()
                    .for_each(|view| view.extend(columns.clone()));
                continue;
            }
            is_symbolic &= support == Support::Binary && width < 4;
            let own = match stride > width {
                true => residuals(emission, inputs, stride)?,
                false => (0..width).flat_map(|index| straighten(column(index).collect(), support)).collect(),
            };
            let own_ranks: Vec<_> = own.iter().map(|values| ranks(values)).collect();
            let others: Vec<_> =
                (width..stride).map(|index| ranks(&column(index).collect::<Vec<_>>())).collect();
            let pairs = own_ranks.iter().enumerate().flat_map(|(index, first)| {
                others.iter().chain(&own_ranks[..index]).map(move |second| (first, second))
            });
            let pairs = own_ranks.iter().zip(&own_ranks).chain(pairs.take(MOST_PRODUCTS));
            spreads.extend(pairs.map(|(a, b)| standardize(a.iter().zip(b).map(|(a, b)| a * b).collect())));
            levels.extend(own.into_iter().map(|values| per_noise(standardize(values))));
            ranked.extend(own_ranks);
            // One autoregression for all states takes most of the differences in level out of its residuals.
            if emission.family().lags() > 0 {
                ranked.extend((0..width).map(|index| ranks(&Vec::from_iter(column(index)))));
            }
        }
        let points = |columns: Vec<_>| PointSet::from_columns(&columns, table.rows());
        let columns = symbol_columns(pooled, &table.inputs);
        let kinds = columns.as_deref().map(RowKinds::of_columns);
        let has_choices = kinds.as_ref().is_some_and(|kinds| kinds.symbols.len() > pooled.states());
        let wider = columns.filter(|_| has_choices && !table.is_whole && table.labels.is_empty());
        Ok(Self {
            wider_kinds: wider.map(|columns| wider_kinds(columns, pooled, data)).transpose()?,
            levels: points(levels),
            ranks: points(ranked),
            spreads: points(spreads),
            repeated_values: repeated_values(pooled, table),
            kinds,
            is_symbolic,
        })
    }
}

/// The columns of the emissions' `inputs`, if they are few and all hold symbols.
fn symbol_columns(pooled: &Model, inputs: &[Vec<f64>]) -> Option<Vec<Vec<usize>>> {
    let mut columns = Vec::new();
    for (emission, inputs) in pooled.emissions.iter().zip(inputs) {
        if !has_symbols(emission.family().support()) || emission.has_regressors() {
            return None;
        }
        // A missing value counts as one more symbol.
        let number = |symbol: &f64| if symbol.is_nan() { usize::MAX } else { *symbol as usize };
        let column =
            |column: usize| Vec::from_iter(inputs[column..].iter().step_by(emission.width()).map(number));
        columns.extend((0..emission.width()).map(column));
    }
    // In many columns, hardly two rows are the same.
    (columns.len() <= MOST_KIND_COLUMNS).then_some(columns)
}

fn wider_kinds(
    mut columns: Vec<Vec<usize>>,
    pooled: &Model,
    data: &dyn Dataset,
) -> Result<(RowKinds, Vec<Range<usize>>)> {
    let (sample, mut end) =
        (Sample::of(data, MOST_COUNTED_SYMBOLS / columns.len(), &[])?.data, columns[0].len());
    let more = symbol_columns(pooled, &inputs(pooled, &sample)).unwrap_or_default();
    columns.iter_mut().zip(more).for_each(|(column, more)| column.extend(more));
    let lay_end_to_end = |run: Range<usize>| {
        end += run.len();
        end - run.len()..end
    };
    Ok((RowKinds::of_columns(&columns), sample.sequences().iter().map(lay_end_to_end).collect()))
}

/// The rows of the values that stand apart from the others in their column, or that last for many rows on end.
fn repeated_values(pooled: &Model, table: &SampledRows) -> Vec<Vec<usize>> {
    let mut found = Vec::new();
    for (emission, inputs) in pooled.emissions.iter().zip(&table.inputs) {
        for (column, resolution) in emission.parameters().resolutions().iter().enumerate() {
            let Some(step) = resolution.step() else { continue };
            let values: Vec<_> =
                inputs[column..].iter().step_by(inputs.len() / table.rows()).copied().collect();
            let is_same = |a: &f64, b: &f64| (a - b).abs() < step / 2.0;
            let longest_run = values.chunk_by(|a, b| a == b).max_by_key(|run| run.len());
            let stuck = longest_run.filter(|run| run.len() as f64 >= ROWS_FOR_ONE_VALUE).map(|run| &run[0]);
            let isolated = resolution.isolated_values().iter().take(16 * MOST_REPEATED_VALUES);
            for value in isolated.chain(stuck.filter(|&&value| !resolution.is_isolated(value))) {
                found.push(Vec::from_iter((0..values.len()).filter(|&row| is_same(&values[row], value))));
            }
            found.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
            found.truncate(MOST_REPEATED_VALUES);
        }
    }
    found
}

/// The values on a scale where their noise is about the same at every level.
fn straighten(values: Vec<f64>, support: Support) -> Vec<Vec<f64>> {
    let mapped = |map: fn(f64) -> f64| values.iter().map(|&value| map(value)).collect();
    match support {
        Support::Angle => vec![mapped(f64::cos), mapped(f64::sin)],
        Support::Count => vec![mapped(f64::sqrt)],
        Support::NonNegative => vec![mapped(f64::cbrt)],
        Support::Positive => vec![mapped(f64::ln)],
        Support::Proportion => vec![mapped(|share| (share / (1.0 - share)).ln())],
        _ => vec![values],
    }
}

/// What the pooled regression leaves of each observed column.
fn residuals(emission: &Emission, inputs: &[f64], stride: usize) -> Result<Vec<Vec<f64>>> {
    let (density, width) = (emission.density()?, emission.width());
    let residual = |row: &[f64], column: usize| row[column] - density.mean(0, column, &row[width..]);
    Ok((0..width).map(|column| inputs.chunks(stride).map(|row| residual(row, column)).collect()).collect())
}

/// Columns in which any two symbols are equally far apart, or nearly so.
fn indicators(values: Vec<f64>, symbols: usize) -> Vec<Vec<f64>> {
    let corner = |symbol: f64| match symbols <= SYMBOL_DIMENSIONS {
        true => 1 << symbol as u32,
        false => Rng::seed_from_u64(symbol as u64).random::<u32>(),
    };
    let corners: Vec<_> =
        values.into_iter().map(|symbol| (!symbol.is_nan()).then(|| corner(symbol))).collect();
    let size = if symbols <= SYMBOL_DIMENSIONS { 1.0 } else { 2.0 / (SYMBOL_DIMENSIONS as f64).sqrt() };
    let column = |bit: usize| {
        centre(
            corners
                .iter()
                .map(|corner| corner.map_or(f64::NAN, |c| f64::from(c >> bit & 1) * size))
                .collect(),
        )
    };
    (0..symbols.min(SYMBOL_DIMENSIONS)).map(column).collect()
}

/// Takes out the mean, and puts missing values there.
fn centre(mut values: Vec<f64>) -> Vec<f64> {
    let present = values.iter().filter(|value| value.is_finite());
    let first = present.clone().next().copied().unwrap_or(0.0);
    let mean = present.clone().map(|value| value - first).sum::<f64>() / present.count().max(1) as f64;
    values.iter_mut().for_each(|value| *value = if value.is_finite() { *value - first - mean } else { 0.0 });
    values
}

fn standardize(values: Vec<f64>) -> Vec<f64> {
    let divide =
        |values: Vec<f64>, size: f64| values.into_iter().map(|x| x / size.max(f64::MIN_POSITIVE)).collect();
    let values = centre(values);
    let largest = values.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let values: Vec<f64> = divide(values, largest);
    let variance = values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64;
    divide(values, variance.sqrt())
}

/// Rescales by the change from row to row, so that a column whose levels persist outweighs one of noise.
fn per_noise(values: Vec<f64>) -> Vec<f64> {
    let changes = values.windows(2).map(|pair| (pair[1] - pair[0]).powi(2));
    let noise = (changes.sum::<f64>() / (2 * values.len()) as f64).sqrt().clamp(0.1, 1.0);
    values.into_iter().map(|value| value / noise).collect()
}

/// Standardised ranks. Equal values share theirs.
fn ranks(values: &[f64]) -> Vec<f64> {
    let mut sorted: Vec<_> = values.iter().copied().zip(0..).filter(|(value, _)| !value.is_nan()).collect();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut ranks, mut below) = (vec![f64::NAN; values.len()], 0);
    for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
        ties.iter().for_each(|&(_, row): &(f64, usize)| ranks[row] = (2 * below + ties.len()) as f64);
        below += ties.len();
    }
    standardize(ranks)
}
