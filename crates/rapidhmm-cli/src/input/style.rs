//! What only a column as a whole can tell: whether its dashes are zeros, and its letters magnitudes.

use std::collections::HashMap;

use super::notation::{CURRENCIES, is_number, split_suffix};
use super::spelling::{Flaw, Spelling, shell_word};
use super::{Cell, quoted};

pub struct Style {
    dash: Dash,
    has_magnitudes: bool,
}

#[derive(Clone, Copy)]
enum Dash {
    Missing,
    Zero,
    Unclear,
}

impl Style {
    /// A style for each column of a sample. `padded` lists those whose dashes are padded as accounting zeros.
    pub fn of_columns(columns: &[Vec<&str>], padded: &[usize], spelling: &Spelling) -> Vec<Self> {
        let is_debit = |text: &&str| text.contains('(') && is_number(text);
        let is_money = |text: &&str| is_debit(text) || (text.contains(CURRENCIES) && is_number(text));
        let has_money = columns.iter().flatten().any(is_money);
        let style = |(column, cells): (usize, &Vec<&str>)| {
            let has_zero = || {
                cells.iter().any(|text| text.contains('0') && spelling.number(Cell::Text(text)) == Ok(0.0))
            };
            let dash = match (padded.contains(&column), has_money) {
                (true, _) => Dash::Zero,
                (_, false) => Dash::Missing,
                _ if has_zero() => Dash::Missing,
                _ if cells.iter().any(is_debit) => Dash::Zero,
                _ => Dash::Unclear,
            };
            Self { dash, has_magnitudes: spelling.words.magnitudes || has_magnitudes(cells, spelling) }
        };
        columns.iter().enumerate().map(style).collect()
    }

    /// As [`Spelling::number`], for a cell of this column.
    pub fn number(&self, cell: Cell, spelling: &Spelling) -> Result<f64, Flaw> {
        let (text, number) = (cell.text(), spelling.number(cell));
        if ["-", "–", "—"].contains(&&*text) && !spelling.is_declared(&text) {
            return match self.dash {
                Dash::Missing => number,
                Dash::Zero => Ok(0.0),
                Dash::Unclear => Err(Flaw::Other(format!(
                    "beside sums of money, {} could be zero or a missing value; say which with --zero {} or {}",
                    quoted(&text),
                    shell_word(&text),
                    spelling.missing_flag(&text)
                ))),
            };
        }
        match number.is_err().then(|| magnitude(&text)).flatten() {
            None => number,
            // Multiplying would round a second time.
            Some((digits, power)) if self.has_magnitudes => {
                let scaled = format!("{}e{power}", spelling.number(Cell::Text(digits))?).parse().ok();
                scaled.filter(|value: &f64| !value.is_infinite()).ok_or(Flaw::NoNumber)
            }
            Some(_) => Err(Flaw::Other(format!(
                "the letter in {} could be a magnitude or a unit; if K, M, B and T are thousands, millions, billions \
                 and trillions, add --magnitudes, or else remove it",
                quoted(&text)
            ))),
        }
    }
}

/// The digits of `2.48M`, and its power of ten.
fn magnitude(text: &str) -> Option<(&str, u8)> {
    let (digits, suffix) = split_suffix(text)?;
    let power = match suffix {
        "K" | "k" => 3,
        "M" | "mn" => 6,
        "B" | "bn" => 9,
        "T" | "tn" => 12,
        _ => return None,
    };
    Some((digits, power))
}

/// One letter alone may be a unit, as in 300K or 2M. Money is not, nor a column that steps from one power of a
/// thousand to the next.
fn has_magnitudes(cells: &[&str], spelling: &Spelling) -> bool {
    let mut ranges = HashMap::new();
    for &text in cells {
        let (digits, power) = magnitude(text).unwrap_or((text, 0));
        if power > 0 && digits.contains(CURRENCIES) {
            return true;
        }
        if let Some(size) =
            spelling.number(Cell::Text(digits)).ok().map(f64::abs).filter(|size| *size < 1000.0)
        {
            let (low, high, count) = ranges.entry(power).or_insert((size, size, 0));
            (*low, *high, *count) = (size.min(*low), size.max(*high), *count + 1);
        }
    }
    ranges.iter().any(|(&power, &(_, high, _))| {
        // Among bare numbers, one letter is more likely a slip.
        ranges.get(&(power + 3)).is_some_and(|&(low, _, count)| 10.0 * low < high && (power > 0 || count > 1))
    })
}
