//! Whether a row's numbers are the sums or the means of those above it.

use super::habits::{Habits, Oddity};
use super::times::total_in;
use crate::input::Cell;

/// The running totals of a table's observed numbers.
pub struct Totals<'a> {
    habits: &'a Habits,
    columns: Vec<Column>,
}

#[derive(Clone, Default)]
struct Column {
    sum: f64,
    count: f64,
    nonzero: usize,
    /// The largest magnitude.
    peak: f64,
    /// The most digits after the decimal mark.
    decimals: i32,
}

/// How a row, or one of its numbers, compares with the rows above it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    None,
    /// It is a sum or a mean, but so coarse that any value might be.
    Loose,
    /// It is a sum or a mean, which settles it for a row that looks unlike the rest.
    Close,
    /// It is a sum, beyond all chance.
    Certain,
}

impl<'a> Totals<'a> {
    pub fn new(habits: &'a Habits) -> Self {
        Self { habits, columns: vec![Column::default(); habits.measures.len()] }
    }

    pub fn add(&mut self, cells: &[Cell]) {
        for (index, value) in numbers(self.habits, cells) {
            let column = &mut self.columns[index];
            (column.sum, column.count, column.peak) =
                (column.sum + value, column.count + 1.0, column.peak.max(value.abs()));
            (column.nonzero, column.decimals) =
                (column.nonzero + usize::from(value != 0.0), decimals(value, column.decimals));
        }
    }

    /// The best agreement of any number in the row, if at least half of them agree at all: some may be ratios.
    pub fn agreement(&self, cells: &[Cell]) -> Agreement {
        let each: Vec<_> =
            numbers(self.habits, cells).map(|(index, value)| self.columns[index].agreement(value)).collect();
        let agreeing = each.iter().filter(|&&agreement| agreement > Agreement::None).count();
        each.iter().copied().max().filter(|_| 2 * agreeing >= each.len()).unwrap_or(Agreement::None)
    }

    /// Amid the data, a mean is not enough: a row that has lost its time may well lie near one.
    fn are_summed_by(&self, cells: &[Cell]) -> bool {
        let is_sum = |(index, value): (usize, f64)| {
            let column = &self.columns[index];
            column.nonzero >= 2 && (value - column.sum).abs() < (value - column.sum / column.count).abs()
        };
        self.agreement(cells) >= Agreement::Close && numbers(self.habits, cells).any(is_sum)
    }

    /// Whether one of the row's numbers is several times as large as any above it.
    pub fn is_dwarfed_by(&self, cells: &[Cell]) -> bool {
        numbers(self.habits, cells).any(|(index, value)| {
            let Column { peak, count, decimals, .. } = self.columns[index];
            count >= 5.0 && value.abs() > 4.0 * peak.max(unit(decimals))
        })
    }
}

impl Column {
    fn agreement(&self, value: f64) -> Agreement {
        let rounding = unit(decimals(value, 0).max(self.decimals)) / 2.0 + 1e-9 * value.abs();
        // A spreadsheet adds up digits that it does not show.
        let hidden = unit(self.decimals) * self.count.sqrt();
        let (off_sum, off_mean) = ((value - self.sum).abs(), (value - self.sum / self.count).abs());
        let is_sharp = |tolerance: f64, ratio: f64| tolerance * ratio < self.peak.max(self.sum.abs());
        let shown = unit(decimals(value, 0)) / 2.0;
        let is_beyond = value.abs() > 1.5 * self.peak && (off_sum <= rounding || is_sharp(hidden, 1e3));
        match () {
            () if off_sum <= rounding + hidden
                && self.nonzero >= 5
                && (is_beyond || is_sharp(rounding + hidden, 1e5)) =>
            {
                Agreement::Certain
            }
            () if off_sum <= rounding && self.nonzero >= 2 => Agreement::Close,
            () if off_sum <= shown + hidden && is_sharp(shown + hidden, 1e2) => Agreement::Close,
            () if off_mean <= shown + rounding && (shown + rounding) * 1e2 < self.peak => Agreement::Close,
            () if off_sum <= shown + rounding || off_mean <= shown + rounding => Agreement::Loose,
            () => Agreement::None,
        }
    }
}

/// Learns how a table marks its subtotals, from the first rows that sum up those since the last such one.
pub fn learn_subtotals(habits: &mut Habits, sample: &[Vec<String>]) {
    let (mut totals, column) = (Totals::new(habits), habits.label_column());
    // Each row's word for a total, and whether the row is one: "average" may as well be a symbol.
    let (mut labels, mut marked) = (Vec::new(), Vec::new());
    for row in sample {
        let cells: Vec<_> =
            row.iter().map(|text| if text.is_empty() { Cell::Empty } else { Cell::Text(text) }).collect();
        let word = column.and_then(|column| total_in(row.get(column)?));
        match habits.oddity(&cells) {
            None if word.is_none() => totals.add(&cells),
            Some(Oddity::Note | Oddity::NoteOrGap) => {}
            oddity => {
                let is_sum = std::mem::replace(&mut totals, Totals::new(habits)).are_summed_by(&cells);
                marked.extend(word.map(|word| (word, is_sum)));
                if is_sum && oddity.is_some() {
                    labels.extend(habits.labels(&cells));
                }
            }
        }
    }
    habits.subtotal_labels.extend(labels);
    if let [(first, true), (second, true), ..] = marked[..]
        && first == second
    {
        habits.subtotal_word = column.map(|column| (column, first.into()));
    }
}

/// The row's observed numbers, each with its column's index among them.
pub fn numbers(habits: &Habits, cells: &[Cell]) -> impl Iterator<Item = (usize, f64)> {
    let number =
        |&column: &usize| habits.spelling.number(*cells.get(column)?).ok().filter(|value| !value.is_nan());
    habits.measures.iter().map(number).enumerate().filter_map(|(index, value)| Some((index, value?)))
}

/// How many digits after the decimal mark it takes to write the value, but no fewer than `least`.
fn decimals(value: f64, least: i32) -> i32 {
    let is_enough = |&decimals: &i32| {
        let scaled = value / unit(decimals);
        (scaled - scaled.round()).abs() <= 1e-13 * scaled.abs()
    };
    (least..15).find(is_enough).unwrap_or(15)
}

fn unit(decimals: i32) -> f64 {
    0.1_f64.powi(decimals)
}
