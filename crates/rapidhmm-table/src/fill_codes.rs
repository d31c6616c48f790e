//! Codes such as -999, which stand in for missing values and would pass for measurements.

use std::ops::Range;

use rapidhmm::Error;

use crate::column::with_slice;
use crate::wording::{number, shell_word};
use crate::{Column, Numbers, Schema, Table};

/// With either sign. They are compared in single precision, in which many files hold them.
#[rustfmt::skip]
const CODES: [f32; 31] = [
    99.0, 99.9, 99.99, 99.999, 999.0, 999.9, 999.99, 999.999, 9999.0, 9999.9, 9999.99, 99999.0, 99999.9, 999_999.0,
    9_999_999.0, 99_999_999.0, 999_999_999.0, 999.25, 7777.0, 8888.0, 9998.0,
    32767.0, 32768.0, 65535.0, 2_147_483_648.0, 4_294_967_296.0, 1e20, 1e30, 1e36, 9.96921e36, f32::MAX,
];
/// These are ordinary numbers unless they are negative.
const NEGATIVE_CODES: [f32; 5] = [-9.99, -9.999, -777.0, -888.0, -998.0];
/// Fewer values than this do not show where a column lies.
const FEWEST_VALUES: usize = 10;

fn is_code(value: f64) -> bool {
    CODES.contains(&(value.abs() as f32)) || NEGATIVE_CODES.contains(&(value as f32))
}

/// The codes that a column holds, and the range of its other values.
#[derive(Clone)]
pub(crate) struct Extent {
    low: f64,
    high: f64,
    rows: usize,
    /// Each with the row in which it first comes, counted over all batches.
    codes: Vec<(f64, usize)>,
}

impl Default for Extent {
    fn default() -> Self {
        Self { low: f64::INFINITY, high: f64::NEG_INFINITY, rows: 0, codes: Vec::new() }
    }
}

impl Extent {
    /// The most rows to add at a time.
    pub const STRETCH: usize = 2048;

    /// Takes in the next rows, apart from the values that are known to be `missing`.
    pub fn add(&mut self, column: &Column, numbers: &Numbers, rows: Range<usize>, missing: &[f64]) {
        let first = self.rows;
        self.rows += rows.len();
        // A code that is no extreme lies among other values, so most rows need no closer look.
        let [low, high] = with_slice!(numbers.matrix, values => extremes(values, numbers, rows.clone()));
        let is_plain = |value: f64| !is_code(value) && !missing.contains(&value);
        if column.nulls.is_none()
            && (low >= self.low || is_plain(low))
            && (high <= self.high || is_plain(high))
        {
            (self.low, self.high) = (self.low.min(low), self.high.max(high));
            return;
        }
        for (row, value) in (first..).zip(rows.map(|row| column.number(row))) {
            if (self.low..=self.high).contains(&value) || missing.contains(&value) {
                continue;
            }
            if !is_code(value) {
                (self.low, self.high) = (self.low.min(value), self.high.max(value));
            } else if self.codes.iter().all(|(known, _)| *known as f32 != value as f32) {
                self.codes.push((value, row));
            }
        }
    }

    /// A complaint about a code that lies far from the other values, unless the user has called it real. It
    /// points into `table`, which holds the latest rows.
    pub fn stray_code(&self, table: &Table, column: usize, schema: &Schema) -> Option<Error> {
        let Self { low, high, rows, .. } = *self;
        let is_stray = |code: f64| match code < 0.0 {
            true => low >= 0.0 || low - code > (high - low) / 2.0,
            false => (code - high).max(low - code) > high - low,
        };
        let is_real = |code: f64| schema.real.iter().any(|&real| real as f32 == code as f32);
        let &(code, row) = self.codes.iter().find(|&&(code, _)| !is_real(code) && is_stray(code))?;
        if rows < FEWEST_VALUES || low > high {
            return None;
        }
        let code = if code.fract() == 0.0 && code.abs() < 1e10 { number(code) } else { number(code as f32) }
            .replace('e', "e+");
        let all_codes = Vec::from_iter(schema.missing.iter().flatten().chain([&code]).map(String::as_str));
        let way_out = table.front_end.choose(
            "if it is one, replace it with NaN".into(),
            format!(
                "add --missing {}, or --real {code} if it was measured",
                shell_word(&all_codes.join(","))
            ),
        );
        let problem = format!(
            "{code} looks like a code for a missing value, since the others lie from {} to {}; {way_out}",
            number(low),
            number(high)
        );
        Some(match row.checked_sub(rows - table.rows()) {
            Some(row) => table.bad_cell(row, column, problem),
            None => Error::Input(format!("data row {}, {}: {problem}", row + 1, table.title(&[column]))),
        })
    }
}

/// The least and the greatest value that is not missing.
fn extremes<T: rapidhmm::Number>(matrix: &[T], numbers: &Numbers, rows: Range<usize>) -> [f64; 2] {
    // Unlike `f64::min` and `f64::max`, each of these is one instruction.
    let least = |low: f64, value: f64| if value < low { value } else { low };
    let greatest = |high: f64, value: f64| if value > high { value } else { high };
    let values = &matrix[rows.start * numbers.width..rows.end * numbers.width];
    let (Numbers { width, column, .. }, mut lows, mut highs) =
        (*numbers, [f64::INFINITY; 8], [f64::NEG_INFINITY; 8]);
    let mut take = |eight: [T; 8]| {
        lows = std::array::from_fn(|lane| least(lows[lane], eight[lane].widen()));
        highs = std::array::from_fn(|lane| greatest(highs[lane], eight[lane].widen()));
    };
    let eights = values.chunks_exact(8 * width);
    let rest = eights.remainder();
    match width {
        1 => values.as_chunks().0.iter().copied().for_each(take),
        _ => eights.for_each(|rows| take(std::array::from_fn(|lane| rows[lane * width + column]))),
    }
    let rest = rest.iter().skip(column).step_by(width).map(|value| value.widen());
    [
        lows.into_iter().chain(rest.clone()).fold(f64::INFINITY, least),
        highs.into_iter().chain(rest).fold(f64::NEG_INFINITY, greatest),
    ]
}
