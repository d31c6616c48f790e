//! Codes such as -999, which stand in for missing values and would pass for measurements.

use anyhow::Result;

use super::{Table, number_text};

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
pub struct Extent {
    low: f64,
    high: f64,
    rows: usize,
    /// Each with the place where it first comes.
    codes: Vec<(f64, u64)>,
}

impl Default for Extent {
    fn default() -> Self {
        Self { low: f64::INFINITY, high: f64::NEG_INFINITY, rows: 0, codes: Vec::new() }
    }
}

impl Extent {
    pub fn add(&mut self, values: &[f64], places: &[u64]) {
        self.rows += values.len();
        // A code that is no extreme lies among other values, so most rows need no closer look.
        let [low, high] = extremes(values);
        if (low >= self.low || !is_code(low)) && (high <= self.high || !is_code(high)) {
            return self.widen(low, high);
        }
        for (&value, &place) in values.iter().zip(places) {
            if is_code(value) { self.add_code(value, place) } else { self.widen(value, value) }
        }
    }

    /// Takes in the rows that follow.
    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.widen(other.low, other.high);
        other.codes.iter().for_each(|&(code, place)| self.add_code(code, place));
    }

    /// Refuses a code that lies far from the other values, unless the user has called it real.
    pub fn check(&self, table: &Table, column: usize) -> Result<()> {
        let Self { low, high, rows, .. } = *self;
        let is_stray = |code: f64| match code < 0.0 {
            true => low >= 0.0 || low - code > (high - low) / 2.0,
            false => (code - high).max(low - code) > high - low,
        };
        let mut codes = self.codes.iter().filter(|(code, _)| !table.spelling.words.real.contains(code));
        match codes.find(|(code, _)| rows >= FEWEST_VALUES && low <= high && is_stray(*code)) {
            None => Ok(()),
            Some(&(code, place)) => {
                let [code, low, high] =
                    [code, low, high].map(|value| number_text(&mut zmij::Buffer::new(), value).to_owned());
                let problem = format!(
                    "{code} looks like a code for a missing value, since the others lie from {low} to {high}; \
                     add {}, or --real {code} if it was measured",
                    table.spelling.missing_flag(&code)
                );
                Err(table.bad_cell(place, column, problem))
            }
        }
    }

    fn widen(&mut self, low: f64, high: f64) {
        (self.low, self.high) = (self.low.min(low), self.high.max(high));
    }

    fn add_code(&mut self, code: f64, place: u64) {
        if self.codes.iter().all(|&(known, _)| known as f32 != code as f32) {
            self.codes.push((code, place));
        }
    }
}

/// The least and the greatest value that is not missing.
fn extremes(values: &[f64]) -> [f64; 2] {
    // Unlike `f64::min` and `f64::max`, each of these is one instruction.
    let least = |low: f64, value: f64| if value < low { value } else { low };
    let greatest = |high: f64, value: f64| if value > high { value } else { high };
    let (eights, rest) = values.as_chunks::<8>();
    let (mut lows, mut highs) = ([f64::INFINITY; 8], [f64::NEG_INFINITY; 8]);
    for eight in eights {
        lows = std::array::from_fn(|lane| least(lows[lane], eight[lane]));
        highs = std::array::from_fn(|lane| greatest(highs[lane], eight[lane]));
    }
    [
        lows.iter().chain(rest).copied().fold(f64::INFINITY, least),
        highs.iter().chain(rest).copied().fold(f64::NEG_INFINITY, greatest),
    ]
}
