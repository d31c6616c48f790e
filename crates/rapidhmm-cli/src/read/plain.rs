//! Numbers with no grouping, unit or other ornament, a column at a time. Most of the reading time is spent here.

use lexical_parse_float::format::STANDARD;
use lexical_parse_float::{FromLexical, FromLexicalWithOptions, Options};

use super::cell::Cell;

/// Reads every `stride`th cell into `values`, and gives NaN or an infinity for one that is no plain number.
pub fn read_column(cells: &[Cell], stride: usize, values: &mut [f64], mark: Option<u8>) {
    const COMMA: Options = Options::builder().decimal_point(b',').build_strict();
    let with_point = |digits: &[u8]| Some(f64::from_lexical(digits).unwrap_or(f64::NAN));
    let with_comma =
        |digits: &[u8]| Some(f64::from_lexical_with_options::<STANDARD>(digits, &COMMA).unwrap_or(f64::NAN));
    let _ = read(cells, stride, values, |digits| short_decimal(digits, mark))
        || match mark {
            Some(b'.') => read(cells, stride, values, with_point),
            Some(_) => read(cells, stride, values, with_comma),
            None => read(cells, stride, values, |_| Some(f64::NAN)),
        };
}

/// Stops early, and returns false, as soon as `parse` gives up.
#[inline(never)]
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
            Cell::Single(value) => value.into(),
            _ => f64::NAN,
        };
    }
    true
}

/// Up to 15 digits make an exact whole number, and one division by an exact power of ten rounds correctly.
#[inline(always)]
fn short_decimal(text: &[u8], mark: Option<u8>) -> Option<f64> {
    const POWERS: [f64; 15] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    if text.len() > POWERS.len() || !text.last()?.is_ascii_digit() {
        return None;
    }
    let (mut whole, mut decimals) = (0_i64, 0);
    for (index, &byte) in text.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ 0..=9 => whole = 10 * whole + i64::from(digit),
            _ if Some(byte) == mark && decimals == 0 => decimals = text.len() - 1 - index,
            _ => return None,
        }
    }
    Some(whole as f64 / POWERS[decimals])
}
