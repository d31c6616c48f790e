//! The resolution of a column: the smallest difference that its values can show.
//!
//! Rounding to a step q leaves a standard deviation of q / √12, so no state is fitted more narrowly than that.
//! This bounds the likelihood, and lets a state rest on one value, such as the zero of a machine that is off.

use std::f64::consts::TAU;

use super::ROWS_FOR_ONE_VALUE;
use crate::Support;

/// The standard deviation of the error of rounding to a step of one: 1 / √12.
const ROUNDING_DEVIATION: f64 = 0.288_675_134_594_812_9;
/// Values that differ by less than this share of the interquartile range differ by the rounding of doubles
/// alone, as 0.3 - 0.2 and 0.2 - 0.1 do.
const DOUBLE_ROUNDING: f64 = 1e-11;
/// Rounding to single precision, and a little arithmetic there, changes a value by at most this share of it.
const SINGLE_ROUNDING: f64 = 4.0 * f32::EPSILON as f64;
/// Two gaps that differ by less than this share are the same step.
const SAME_STEP: f64 = 0.02;
/// So many values may lie off the grid of the others without hiding its step.
const MOST_STRAYS: usize = 3;
/// A value is isolated if it is this many times as frequent as any value next to it.
const ISOLATION: usize = 10;

/// What a sample tells of how finely one column was measured.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolution {
    /// The step that the values were rounded to, or a small share of their spread if they show none.
    step: f64,
    /// Whether the sample has two different values. If not, `step` is only a convention.
    varies: bool,
    /// The repeated values that have similarly frequent neighbours, as those of a rounded column do. Ascending.
    grid_values: Vec<f64>,
    /// The values that are frequent enough to be a state, and have no such neighbours.
    isolated_values: Vec<f64>,
    /// Whether the data show regimes apart from their isolated values, in this column or another.
    pub(crate) has_other_regimes: bool,
}

/// A distinct value, and the number of rows that hold it.
#[derive(Clone, Copy)]
struct Level {
    value: f64,
    rows: usize,
}

impl Resolution {
    /// The resolution of each of the first `width` columns of a table that has `stride` columns. There is none
    /// for counts or symbols, whose probabilities are bounded in any case.
    pub(crate) fn of_columns(inputs: &[f64], stride: usize, width: usize, support: Support) -> Vec<Self> {
        if support.is_discrete() || support == Support::LogLikelihood {
            return Vec::new();
        }
        let on_one_turn = |x: f64| if support == Support::Angle { libm::remainder(x, TAU) } else { x };
        let column = |column| inputs.iter().skip(column).step_by(stride).map(|&x| on_one_turn(x));
        let resolution = |index: usize| {
            let (levels, merged_span) = levels(column(index));
            let mut resolution = Self::of_levels(&levels, merged_span);
            // If all that was observed is one of two values, those values are the states.
            if width == 1 && levels.len() == 2 {
                resolution.grid_values.clear();
            }
            resolution
        };
        (0..width).map(resolution).collect()
    }

    fn of_levels(levels: &[Level], merged_span: f64) -> Self {
        // The finest detail goes by the tightest run of distinct values and not by their whole spread. So it
        // follows the units, and ignores offsets, outliers and the distance between states.
        let run = 2 + levels.len() / 32;
        let span = levels.windows(run).map(|run| run[run.len() - 1].value - run[0].value).reduce(f64::min);
        let smallest = levels.iter().map(|level| level.value.abs()).reduce(f64::min).unwrap_or(0.0);
        let deviation = match span {
            Some(span) => 1e-2 * span,
            None if smallest > 0.0 => 1e-6 * smallest,
            None => 1e-6,
        };
        // A mean cannot be placed more finely than doubles are spaced.
        let finest = deviation.max(f64::EPSILON * smallest).max(merged_span) / ROUNDING_DEVIATION;
        let step = rounding_step(levels).map_or(finest, |step| step.max(finest));
        let mut resolution = Self { step, varies: span.is_some(), ..Self::default() };
        for (index, level) in levels.iter().enumerate().filter(|(_, level)| level.rows > 1) {
            if has_frequent_neighbour(levels, index, step) {
                resolution.grid_values.push(level.value);
            } else if level.rows as f64 >= ROWS_FOR_ONE_VALUE {
                resolution.isolated_values.push(level.value);
            }
        }
        resolution
    }

    /// A step for the first column of a table, if it has exactly two values. Where nothing else is observed they are
    /// the states, and their distance is no rounding. With a tenth of it, one row is enough to tell them apart.
    pub(crate) fn step_of_two_values(inputs: &[f64], stride: usize) -> Option<f64> {
        let mut values = inputs.iter().step_by(stride).filter(|value| !value.is_nan());
        let first = values.next()?;
        let second = values.find(|value| *value != first)?;
        let (gap, is_apart) = ((second - first).abs(), levels([*first, *second].into_iter()).0.len() == 2);
        (is_apart && values.all(|value| value == first || value == second)).then_some(gap / 10.0)
    }

    /// The least standard deviation that a state may have. It is zero if the column has not been measured.
    pub fn least_deviation(&self) -> f64 {
        self.step * ROUNDING_DEVIATION
    }

    /// The step, if the sample had different values to measure it by.
    pub(crate) fn step(&self) -> Option<f64> {
        self.varies.then_some(self.step)
    }

    /// Takes in the step that other rows of the same column showed. The finer of the two holds.
    pub(crate) fn refine(&mut self, step: f64) {
        self.step = self.step().map_or(step, |own| own.min(step));
        self.varies = true;
    }

    /// The frequent values of the sample that stand apart from the others.
    pub(crate) fn isolated_values(&self) -> &[f64] {
        &self.isolated_values
    }

    /// Whether a value is one of the [isolated values](Self::isolated_values), as nearly as the column can show.
    pub(crate) fn is_at_isolated_value(&self, value: f64) -> bool {
        let next = self.isolated_values.partition_point(|&isolated| isolated < value - self.step / 2.0);
        self.isolated_values.get(next).is_some_and(|&isolated| isolated <= value + self.step / 2.0)
    }

    /// Whether this value stands apart from the others, and is not one of a row of similarly frequent ones.
    pub(crate) fn is_isolated(&self, value: f64) -> bool {
        let next = self.grid_values.partition_point(|&grid| grid < value - self.step / 2.0);
        !value.is_nan() && self.grid_values.get(next).is_none_or(|&grid| grid > value + self.step / 2.0)
    }
}

/// The least standard deviation of a state whose mean lies this far from the end of the support. A value that
/// close to the end was not rounded to a larger step.
pub(super) fn least_deviation_near_end(least_deviation: f64, distance: f64) -> f64 {
    least_deviation.min(distance * ROUNDING_DEVIATION)
}

/// The distinct values in ascending order, where those that differ by rounding error alone count as one. Also
/// returns the widest range of single-precision values that was merged.
fn levels(values: impl Iterator<Item = f64>) -> (Vec<Level>, f64) {
    // Integers sort more quickly than floats. Flipping the other bits of a negative number keeps the order.
    let flip = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
    let mut keys: Vec<_> = values.filter(|x| !x.is_nan()).map(|x| flip(x.to_bits() as i64)).collect();
    keys.sort_unstable();
    let values: Vec<_> = keys.into_iter().map(|key| f64::from_bits(flip(key) as u64)).collect();
    let equals = values.chunk_by(|a, b| a == b);
    let mut levels: Vec<_> = equals.map(|equal| Level { value: equal[0], rows: equal.len() }).collect();
    let Some(last) = levels.len().checked_sub(1) else { return (levels, 0.0) };
    let range = match values[3 * values.len() / 4] - values[values.len() / 4] {
        0.0 => levels[3 * last / 4].value - levels[last / 4].value,
        range => range,
    };
    levels.dedup_by(|next, kept| {
        let is_same = next.value - kept.value <= DOUBLE_ROUNDING * range;
        kept.rows += if is_same { next.rows } else { 0 };
        is_same
    });

    let (mut merged, mut widest) = (Vec::with_capacity(levels.len()), 0_f64);
    for close in levels.chunk_by(|a, b| b.value - a.value <= SINGLE_ROUNDING * b.value.abs()) {
        if close.len() > 1 && is_one_value(close) {
            widest = widest.max(close[close.len() - 1].value - close[0].value);
            merged.push(Level { value: close[0].value, rows: close.iter().map(|level| level.rows).sum() });
        } else {
            merged.extend(close);
        }
    }
    (merged, widest)
}

/// Whether close values are one number and its roundings. Closeness alone does not say so, since data may lie far
/// from zero for their spread; all but one of the values must also have come from single precision.
fn is_one_value(close: &[Level]) -> bool {
    let (least, span) = (close[0].value, close[close.len() - 1].value - close[0].value);
    let came_from_single = |x: f64| {
        let single = f64::from(x as f32);
        x == single || [7, 8].iter().any(|&decimals| format!("{single:.decimals$e}").parse() == Ok(x))
    };
    let are_whole_numbers = close.iter().all(|level| level.value.fract() == 0.0);
    span <= SINGLE_ROUNDING * least.abs()
        && close.len() <= 8
        && !are_whole_numbers
        && (span <= 2.0 * f64::EPSILON * least.abs()
            || close.iter().filter(|level| !came_from_single(level.value)).count() <= 1)
}

/// The step that the values were rounded to, if they show one.
fn rounding_step(levels: &[Level]) -> Option<f64> {
    step_of_frequent_values(levels).or_else(|| {
        // A gap is a step only if it is no accident: it recurs, or both of its ends do. A few stray values may
        // have left smaller gaps.
        let gap = |pair: &[Level]| (pair[1].value - pair[0].value, pair[0].rows.min(pair[1].rows) > 1);
        let mut gaps: Vec<_> = levels.windows(2).map(gap).collect();
        let has_repeats = levels.iter().filter(|level| level.rows > 1).count() * 2 >= levels.len();
        let strays = if has_repeats { MOST_STRAYS } else { 0 };
        for rank in 0..gaps.len().min(strays + 1) {
            gaps[rank..].select_nth_unstable_by(0, |a, b| a.0.total_cmp(&b.0));
        }
        gaps.iter().take(strays + 1).map(|&(gap, _)| gap).find(|&step| {
            let mut alike = gaps.iter().filter(|(gap, _)| (step..=step * (1.0 + SAME_STEP)).contains(gap));
            alike.clone().count() >= 3 || alike.any(|&(_, has_repeated_ends)| has_repeated_ends)
        })
    })
}

/// The step between the frequent values. Values that were filled in by a mean or by interpolation lie off that
/// grid, and must not hide it.
fn step_of_frequent_values(levels: &[Level]) -> Option<f64> {
    let mut counts: Vec<_> = levels.iter().map(|level| level.rows).collect();
    counts.sort_unstable();
    // The count of the median row's value. The most frequent value may be an "off" that outnumbers all others.
    counts.pop();
    let (half, mut so_far) = (counts.iter().sum::<usize>() / 2, 0);
    let typical = counts.into_iter().find(|count| {
        so_far += count;
        so_far > half
    });
    let least = typical.filter(|&count| count > 1)?.div_ceil(8).max(2);
    let (frequent, rare): (Vec<Level>, Vec<Level>) = levels.iter().partition(|level| level.rows >= least);

    let mut gaps: Vec<_> = frequent.windows(2).map(|pair| pair[1].value - pair[0].value).collect();
    gaps.sort_unstable_by(f64::total_cmp);
    let recurrences = gaps.len().div_ceil(4).max(3);
    let step = gaps.windows(recurrences).find(|run| run[recurrences - 1] <= run[0] * (1.0 + SAME_STEP))?;
    let step = step[recurrences / 2];

    // Rare values that crowd around the frequent ones are finer readings of them, and not fillings.
    let (mut off_grid, mut crowding) = (0, 0);
    for Level { value, rows } in rare {
        let nearest = frequent[frequent.partition_point(|level| level.value < value).saturating_sub(1)];
        let offset = libm::remainder((value - nearest.value) / step, 1.0).abs();
        off_grid += if offset > 1e-3 { rows } else { 0 };
        crowding += if offset > 1e-3 && offset < 0.125 { rows } else { 0 };
    }
    (crowding <= (off_grid / 2).max(MOST_STRAYS)).then_some(step)
}

/// Whether a repeated value has a neighbour that is nearly as frequent. A neighbour is one step away, or about as
/// far as the values beyond it are from each other, since the logarithms of rounded values have no single step.
fn has_frequent_neighbour(levels: &[Level], index: usize, step: f64) -> bool {
    let Level { value, rows } = levels[index];
    let has_one = |side: &mut dyn Iterator<Item = &Level>| {
        let side: Vec<_> = side.take(32).collect();
        let spacing = if let [next, beyond, ..] = side[..] { (beyond.value - next.value).abs() } else { 0.0 };
        let reach = (1.5 * step).max(2.5 * spacing);
        let mut near = side.iter().take_while(|level| (level.value - value).abs() <= reach);
        near.any(|level| level.rows > 1 && level.rows * ISOLATION >= rows)
    };
    has_one(&mut levels[..index].iter().rev()) || has_one(&mut levels[index + 1..].iter())
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Resolution {
        fn of(values: impl Iterator<Item = f64>) -> Self {
            let (levels, merged_span) = levels(values);
            Self::of_levels(&levels, merged_span)
        }
    }

    fn step(values: impl IntoIterator<Item = f64>) -> f64 {
        Resolution::of(values.into_iter()).step
    }

    /// Tenths from 0 to 1.9, ten times each.
    fn tenths() -> impl Iterator<Item = f64> + Clone {
        (0..200).map(|row| f64::from(row % 20) / 10.0)
    }

    #[test]
    fn the_step_follows_the_units_and_ignores_the_offset() {
        for (scale, offset) in [(1.0, 0.0), (1e-30, 0.0), (25.4, 1013.0), (1.0, 1e8)] {
            let found = step(tenths().map(|x| x * scale + offset));
            assert!((found / scale - 0.1).abs() < 1e-6, "{found} for {scale} and {offset}");
        }
    }

    #[test]
    fn values_that_were_filled_in_do_not_hide_the_step() {
        let filled = [0.9512; 30].into_iter().chain([0.25, 0.4333, 1.1667]);
        assert!((step(tenths().chain(filled)) - 0.1).abs() < 1e-9);
    }

    #[test]
    fn rare_fine_readings_around_set_points_give_the_step() {
        let jitter = |row: i32| f64::from(100 * (row % 5) + i32::from(row % 19 == 0));
        assert_eq!(step((0..500).map(jitter)), 1.0);
    }

    #[test]
    fn roundings_to_single_precision_are_one_value() {
        for twin in [f64::from(0.2_f32), 0.200000003] {
            assert!((step([0.0, 0.2, twin].repeat(9)) - 0.2).abs() < 1e-7);
            assert_eq!(Resolution::of([0.2, twin].repeat(9).into_iter()).step(), None);
        }
        assert_eq!(step([1e8, 1e8 + 1.0, 2e8, 2e8 + 1.0].repeat(9)), 1.0);
    }

    #[test]
    fn a_lone_value_is_no_evidence_of_a_step() {
        assert!(step([0.0; 99].into_iter().chain([500.0])) < 20.0);
    }

    #[test]
    fn a_value_is_isolated_if_it_is_far_from_its_neighbours_or_far_more_frequent() {
        let resolution = Resolution::of(tenths().chain([-5.0; 10]).chain([1.0; 200]));
        assert!(resolution.is_isolated(-5.0) && resolution.is_isolated(1.0) && !resolution.is_isolated(0.5));
        let logarithms = Resolution::of(tenths().map(|x| (10.0 * x).ln_1p()));
        assert!(!logarithms.is_isolated(0.0));
    }
}
