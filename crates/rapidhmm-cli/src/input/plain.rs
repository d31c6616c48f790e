//! Numbers with no grouping, unit or other ornament, a column at a time. Most of the reading time is spent here.
//!
//! Each function reads every `stride`th cell into `values`, and gives NaN or an infinity for one that it cannot.

use lexical_parse_float::format::STANDARD;
use lexical_parse_float::{FromLexical, FromLexicalWithOptions, Options};

use super::Cell;
use super::notation::short_decimal;

/// Tells whether every number was a short decimal with this mark. If not, it stops early.
pub fn short(cells: &[Cell], stride: usize, values: &mut [f64], mark: Option<u8>) -> bool {
    read(cells, stride, values, |digits| short_decimal(digits, mark))
}

#[inline(never)]
pub fn with_points(cells: &[Cell], stride: usize, values: &mut [f64]) {
    read(cells, stride, values, |digits| Some(f64::from_lexical(digits).unwrap_or(f64::NAN)));
}

#[inline(never)]
pub fn with_commas(cells: &[Cell], stride: usize, values: &mut [f64]) {
    const COMMA: Options = Options::builder().decimal_point(b',').build_strict();
    read(cells, stride, values, |digits| {
        Some(f64::from_lexical_with_options::<STANDARD>(digits, &COMMA).unwrap_or(f64::NAN))
    });
}

#[inline(always)]
fn read(cells: &[Cell], stride: usize, values: &mut [f64], parse: impl Fn(&[u8]) -> Option<f64>) -> bool {
    for (row, value) in values.iter_mut().enumerate() {
        *value = match cells[row * stride] {
            Cell::Text(text) => {
                // Signs come at random, and so are taken off and put back without a branch.
                let signs = usize::from(text.starts_with('-'));
                let size = match &text.as_bytes()[signs..] {
                    digits @ [b'.'..=b'9', ..] => parse(digits),
                    _ => Some(f64::NAN),
                };
                let Some(size) = size else { return false };
                f64::from_bits(size.to_bits() | (signs as u64) << 63)
            }
            Cell::Number(value) => value,
            Cell::Integer(value) => value as f64,
            Cell::Empty | Cell::Escaped(_) => f64::NAN,
        };
    }
    true
}
