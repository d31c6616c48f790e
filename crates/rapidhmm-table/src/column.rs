//! The typed columns that a front end hands over. They borrow their values.

use std::borrow::Cow;
use std::cmp::Ordering;

/// One column of a [`Table`](crate::Table).
#[derive(Clone, Debug)]
pub struct Column<'a> {
    /// Its name. Columns that are not used may share one.
    pub name: String,
    /// Its values.
    pub values: Values<'a>,
    /// A byte for each row, which is not 0 where the value is missing. Most types can also say so themselves.
    pub nulls: Option<&'a [u8]>,
    /// Whether it labels the rows, as the index of a pandas frame does. It is then modelled only on request.
    pub is_index: bool,
}

/// The values of a column, by type.
#[derive(Clone, Debug)]
pub enum Values<'a> {
    /// Numbers, among which NaN is missing.
    Numbers(Numbers<'a>),
    /// 0 for false and 1 for true.
    Booleans(Numbers<'a>),
    /// Text or categories.
    Text(Text<'a>),
    /// Dates, times or durations.
    Times(Times<'a>),
    /// Values that were not read or that no model can take. The text says what they are, as in "lists".
    Other(String),
}

/// A number type that is read in place.
pub trait Number: rapidhmm::Number + bytemuck::Pod {
    #[doc(hidden)]
    fn slice(values: &[Self]) -> Slice<'_>;
}

macro_rules! number_types {
    ($($variant:ident $type:ty),*) => {
        #[doc(hidden)]
        #[derive(Clone, Copy, Debug)]
        pub enum Slice<'a> {
            $($variant(&'a [$type])),*
        }

        $(impl Number for $type {
            fn slice(values: &[Self]) -> Slice<'_> {
                Slice::$variant(values)
            }
        })*

        /// Evaluates the expression with the values as a slice of their own type.
        macro_rules! with_slice {
            ($slice:expr, $values:ident => $body:expr) => {
                match $slice {
                    $($crate::column::Slice::$variant($values) => $body),*
                }
            };
        }
        pub(crate) use with_slice;
    };
}

number_types!(F64 f64, F32 f32, I64 i64, I32 i32, U16 u16, U8 u8);

/// Numbers in their own type: a plain column, or one column of a matrix that is stored row after row.
#[derive(Clone, Copy, Debug)]
pub struct Numbers<'a> {
    pub(crate) matrix: Slice<'a>,
    pub(crate) width: usize,
    pub(crate) column: usize,
}

impl<'a> Numbers<'a> {
    /// A plain column.
    pub fn new<T: Number>(values: &'a [T]) -> Self {
        Self::in_matrix(values, 1, 0)
    }

    /// One column of a matrix. A model that reads all its columns in order reads the matrix in place.
    ///
    /// # Panics
    ///
    /// If `column` is not below `width`.
    pub fn in_matrix<T: Number>(values: &'a [T], width: usize, column: usize) -> Self {
        assert!(column < width, "a matrix of {width} columns has no column {column}");
        Self { matrix: T::slice(values), width, column }
    }

    fn len(&self) -> usize {
        with_slice!(self.matrix, values => values.len()) / self.width
    }

    #[inline]
    pub(crate) fn get(&self, row: usize) -> f64 {
        with_slice!(self.matrix, values => rapidhmm::Number::widen(values[row * self.width + self.column]))
    }

    /// The value of a 64-bit integer, which a float may not hold exactly.
    #[inline]
    pub(crate) fn long_integer(&self, row: usize) -> Option<i64> {
        if let Slice::I64(values) = self.matrix { Some(values[row * self.width + self.column]) } else { None }
    }
}

/// Text or categories, with each row as a place in a dictionary.
#[derive(Clone, Debug)]
pub struct Text<'a> {
    /// The place of each row's text in the dictionary.
    pub codes: Codes<'a>,
    /// The texts. Some may be unused.
    pub dictionary: &'a [String],
    /// Whether the dictionary is a declared list of categories. A model then has them all, in this order.
    pub is_ordered: bool,
}

/// Places in a dictionary.
#[derive(Clone, Copy, Debug)]
pub enum Codes<'a> {
    /// A byte for each row, as for the letters of a genome. 255 is missing.
    Narrow(&'a [u8]),
    /// Four bytes for each row. -1 is missing.
    Wide(&'a [i32]),
}

impl<'a> Text<'a> {
    /// Text whose dictionary has no order of its own. The code -1 is missing.
    pub fn new(codes: &'a [i32], dictionary: &'a [String]) -> Self {
        Self { codes: Codes::Wide(codes), dictionary, is_ordered: false }
    }

    #[inline]
    pub(crate) fn code(&self, row: usize) -> Option<usize> {
        let code = match self.codes {
            Codes::Narrow(codes) => Some(codes[row]).filter(|&code| code != u8::MAX)?.into(),
            Codes::Wide(codes) => codes[row] as usize,
        };
        (code < self.dictionary.len()).then_some(code)
    }
}

/// Times as whole numbers of some unit.
#[derive(Clone, Debug)]
pub struct Times<'a> {
    /// The ticks since 1970 began, since midnight, or of a duration. [`Times::MISSING`] is missing.
    pub ticks: Cow<'a, [i64]>,
    /// The length of a tick in nanoseconds.
    pub nanoseconds: i64,
    /// What the ticks measure.
    pub kind: TimeKind,
}

impl Times<'_> {
    /// The ticks of a missing time, as in NumPy's `NaT`.
    pub const MISSING: i64 = i64::MIN;
}

/// What a column of times measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeKind {
    /// A date, with or without a time of day. One that has a zone is counted in UTC.
    Date,
    /// A time of day, which starts again at midnight.
    Clock,
    /// A length of time.
    Duration,
}

impl<'a> Column<'a> {
    /// A column that has no mask and is no index.
    pub fn new(name: impl Into<String>, values: Values<'a>) -> Self {
        Self { name: name.into(), values, nulls: None, is_index: false }
    }

    /// A plain column of numbers.
    pub fn numbers<T: Number>(name: impl Into<String>, values: &'a [T]) -> Self {
        Self::new(name, Values::Numbers(Numbers::new(values)))
    }

    /// A column of text, as [`Text::new`] takes it.
    pub fn text(name: impl Into<String>, codes: &'a [i32], dictionary: &'a [String]) -> Self {
        Self::new(name, Values::Text(Text::new(codes, dictionary)))
    }

    /// Whether it holds text, categories or booleans, which are symbols unless a model says otherwise.
    pub fn is_symbolic(&self) -> bool {
        matches!(self.values, Values::Text(_) | Values::Booleans(_))
    }

    /// The number of rows, if the values were read.
    pub(crate) fn len(&self) -> Option<usize> {
        Some(match &self.values {
            Values::Numbers(numbers) | Values::Booleans(numbers) => numbers.len(),
            Values::Text(Text { codes: Codes::Narrow(codes), .. }) => codes.len(),
            Values::Text(Text { codes: Codes::Wide(codes), .. }) => codes.len(),
            Values::Times(times) => times.ticks.len(),
            Values::Other(_) => return None,
        })
    }

    #[inline]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls[row] != 0)
    }

    /// A row's number, or its place in the dictionary, or its ticks. NaN if it is missing.
    #[inline]
    pub fn number(&self, row: usize) -> f64 {
        match &self.values {
            _ if self.is_null(row) => f64::NAN,
            Values::Numbers(numbers) | Values::Booleans(numbers) => numbers.get(row),
            _ => self.key(row).map_or(f64::NAN, |key| key as f64),
        }
    }

    /// A whole number that is equal for equal values, and that rises with numbers and times. `None` if the
    /// value is missing.
    #[inline]
    pub(crate) fn key(&self, row: usize) -> Option<i64> {
        match &self.values {
            _ if self.is_null(row) => None,
            Values::Numbers(numbers) | Values::Booleans(numbers) => numbers.long_integer(row).or_else(|| {
                // Adding zero makes -0 into 0. The bits of a float rise with its size.
                let value = numbers.get(row) + 0.0;
                let size = value.abs().to_bits() as i64;
                value.partial_cmp(&0.0).map(|sign| if sign == Ordering::Less { -size } else { size })
            }),
            Values::Text(text) => text.code(row).map(|code| code as i64),
            Values::Times(times) => Some(times.ticks[row]).filter(|&ticks| ticks != Times::MISSING),
            Values::Other(_) => None,
        }
    }

    /// A row's value as text, which is empty if the value is missing. Dates are in ISO 8601.
    pub fn spelled(&self, row: usize) -> Cow<'a, str> {
        let Some(key) = self.key(row) else { return "".into() };
        match &self.values {
            Values::Numbers(numbers) => match numbers.matrix {
                Slice::I64(_) => key.to_string().into(),
                Slice::F32(_) => crate::wording::number(numbers.get(row) as f32).into(),
                _ => crate::wording::number(numbers.get(row)).into(),
            },
            Values::Booleans(_) => if key == 0 { "False" } else { "True" }.into(),
            Values::Text(text) => text.dictionary[key as usize].as_str().into(),
            Values::Times(times) => crate::time::iso::spelled(key, times).into(),
            Values::Other(_) => "".into(),
        }
    }
}
