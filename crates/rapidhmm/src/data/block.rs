//! Columns that share one array.

use std::borrow::Cow;
use std::ops::Range;

use super::Spans;
use crate::error::require;
use crate::simd::{GROUP, LANES, Row, Scratch, into_lanes, prefetch};
use crate::{Result, vectorized};

/// The furthest ahead that a lane asks for its values.
const PREFETCHED: usize = 64;

/// A number type that observations can be read from in place.
pub trait Number: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    fn wrap(values: Cow<'_, [Self]>) -> Values<'_>;
    #[doc(hidden)]
    fn widen(self) -> f64;
}

macro_rules! numbers {
    ($($variant:ident $type:ty: $widen:expr),*) => {
        #[derive(Clone, Debug)]
        pub enum Values<'a> {
            $($variant(Cow<'a, [$type]>)),*
        }

        $(impl Number for $type {
            fn wrap(values: Cow<'_, [Self]>) -> Values<'_> {
                Values::$variant(values)
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                $widen(self)
            }
        })*

        /// Evaluates the expression with the values as a slice of their own type.
        macro_rules! typed {
            ($values:expr, $slice:ident => $body:expr) => {
                match $values {
                    $(Values::$variant($slice) => $body),*
                }
            };
        }
    };
}

numbers!(F64 f64: f64::from, F32 f32: f64::from, I64 i64: nearest_float, I32 i32: f64::from, U16 u16: f64::from, U8 u8: f64::from);

/// `value as f64`, in operations that every instruction set has for vectors. Each half of the integer becomes the
/// low bits of a float's mantissa, and the offsets that this adds are then taken away.
#[inline(always)]
fn nearest_float(value: i64) -> f64 {
    const LOW: f64 = (1_u128 << 52) as f64;
    const HIGH: f64 = ((1_u128 << 84) + (1 << 63)) as f64;
    let low = f64::from_bits(value as u64 & 0xffff_ffff | LOW.to_bits());
    let high = f64::from_bits(value as u64 >> 32 ^ HIGH.to_bits());
    high - (HIGH + LOW) + low
}

/// One column, or several stored row after row, borrowed or owned.
#[derive(Clone, Debug)]
pub struct Block<'a> {
    values: Values<'a>,
    rows: usize,
    width: usize,
    stride: usize,
    missing: Option<f64>,
    lag: usize,
}

impl<'a> Block<'a> {
    /// A single column.
    pub fn column<T: Number>(values: impl Into<Cow<'a, [T]>>) -> Self {
        let values = values.into();
        Self { rows: values.len(), values: T::wrap(values), width: 1, stride: 1, missing: None, lag: 0 }
    }

    /// `width` columns, stored row after row.
    pub fn matrix<T: Number>(values: impl Into<Cow<'a, [T]>>, width: usize) -> Result<Self> {
        let flat = Self::column(values);
        require!(width > 0, "the data are empty: at least one column is needed");
        require!(flat.rows % width == 0, "{} values do not make whole rows of {width} columns", flat.rows);
        Ok(Self { rows: flat.rows / width, width, stride: width, ..flat })
    }

    /// Reads `code` as a missing value, for integer types, which have no NaN.
    pub fn with_missing(self, code: f64) -> Self {
        Self { missing: Some(code), ..self }
    }

    pub(super) fn missing_by_default(self, code: f64) -> Self {
        Self { missing: self.missing.or(Some(code)), ..self }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// One value; NaN if it is missing or outside the block.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        if row >= self.rows || column >= self.width {
            return f64::NAN;
        }
        let value = typed!(&self.values, values => values[row * self.stride + column].widen());
        if self.missing == Some(value) { f64::NAN } else { value }
    }

    /// Whether the first column has a value in each of these rows.
    pub(crate) fn is_complete(&self, rows: Range<usize>) -> bool {
        let code = self.missing.unwrap_or(f64::NAN);
        typed!(&self.values, values => {
            let column = values[rows.start * self.stride..].iter().step_by(self.stride).take(rows.len());
            column.map(|value| value.widen()).all(|value| !value.is_nan() && value != code)
        })
    }

    /// The first column in these rows, if each value is a whole number below `count`.
    pub(crate) fn indices(&self, rows: Range<usize>, count: usize) -> Option<Vec<usize>> {
        let mut are_valid = true;
        let index = |value: f64| {
            are_valid &= f64::from(value as u32) == value && (value as u32 as usize) < count;
            value as u32 as usize
        };
        let indices = typed!(&self.values, values => {
            let column = values[rows.start * self.stride..].iter().step_by(self.stride).take(rows.len());
            column.map(|value| value.widen()).map(index).collect()
        });
        are_valid.then_some(indices)
    }

    /// A view of some of the columns.
    pub(crate) fn select(&self, columns: Range<usize>) -> Block<'_> {
        let values = typed!(&self.values, values => Number::wrap(Cow::Borrowed(&values[columns.start..])));
        Block { values, width: columns.len(), ..*self }
    }

    /// The block as it was `lag` rows earlier; missing at the start of each sequence.
    pub(crate) fn lagged(self, lag: usize) -> Self {
        Self { lag, ..self }
    }

    /// Fills `out` in lane order, `width` rows a step. A lane that passes the last row repeats it.
    pub(super) fn gather(&self, spans: &Spans, out: &mut [Row]) {
        let has_past = self.lag == 0 || spans.positions.iter().all(|&position| position >= self.lag);
        typed!(&self.values, values => if self.stride == self.width && has_past {
            self.transpose(values, spans, out);
        } else if self.stride <= 4 * self.width && has_past {
            // Moving a few neighbouring columns along is cheaper than leaving them out.
            let mut all = Scratch::new(out.len() / self.width * self.stride);
            self.transpose(values, spans, &mut all);
            for (out, all) in out.chunks_exact_mut(self.width).zip(all.chunks_exact(self.stride)) {
                out.copy_from_slice(&all[..self.width]);
            }
        } else {
            self.pick(values, spans, out);
        });
        if let Some(code) = self.missing {
            vectorized!(s => for row in out {
                *row = row.load(s).eq(code).select(f64::NAN, row.load(s)).row();
            });
        }
    }

    /// Fills `stride` rows a step. Each lane's values lie side by side, so they move a group at a time.
    fn transpose<T: Number>(&self, values: &[T], spans: &Spans, out: &mut [Row]) {
        let (starts, ahead) =
            (spans.rows.map(|row| (row - self.lag) * self.stride), out.len().min(PREFETCHED));
        vectorized!(s => into_lanes(s, out, #[inline(always)] |lane, first| {
            let at = starts[lane] + first;
            prefetch(values.as_ptr(), at + ahead);
            // Choosing between references, not values, keeps the group in one load.
            let spare;
            let group: &[T; GROUP] = match values.get(at..).and_then(<[T]>::first_chunk) {
                Some(group) => group,
                None => {
                    spare = self.past_the_end(values, at);
                    std::hint::black_box(&spare)
                }
            };
            let mut wide = [0.0; GROUP];
            for i in 0..GROUP {
                wide[i] = group[i].widen();
            }
            wide
        }));
    }

    #[cold]
    fn past_the_end<T: Number>(&self, values: &[T], at: usize) -> [T; GROUP] {
        let last_row = &values[(self.rows - 1) * self.stride..];
        let mut column = if self.stride == 1 { 0 } else { at % self.stride };
        std::array::from_fn(|i| {
            let value = *values.get(at + i).or(last_row.get(column)).unwrap_or(&last_row[0]);
            column = if column + 1 == self.stride { 0 } else { column + 1 };
            value
        })
    }

    fn pick<T: Number>(&self, values: &[T], spans: &Spans, out: &mut [Row]) {
        for (step, out) in out.chunks_exact_mut(self.width).enumerate() {
            for lane in 0..LANES {
                if spans.positions[lane] + step < self.lag {
                    out.iter_mut().for_each(|row| row[lane] = f64::NAN);
                } else {
                    let row = (spans.rows[lane] + step - self.lag).min(self.rows - 1);
                    out.iter_mut()
                        .zip(&values[row * self.stride..])
                        .for_each(|(row, x)| row[lane] = x.widen());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn integers_of_any_size_become_the_nearest_float() {
        let sizes = (0..63).flat_map(|power| [-3, -1, 0, 1, 3].map(|offset| (1_i64 << power) + offset));
        for value in sizes.flat_map(|size| [size, -size]).chain([i64::MIN, i64::MAX]) {
            assert_eq!(super::nearest_float(value), value as f64);
        }
    }
}
