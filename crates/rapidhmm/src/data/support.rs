//! The values that a column may hold.

use std::fmt;

use crate::simd::{Mask, Simd, Vector};

/// The values that a column may hold. Every kind but `Covariate`, `Elapsed`, `Weight` and `LogLikelihood` also admits
/// missing values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Support {
    /// Any number whose square is finite with room to spare: up to 10¹⁵⁰ in size.
    Real,
    /// A number of zero or more.
    NonNegative,
    /// A number above zero.
    Positive,
    /// A number strictly between 0 and 1.
    Proportion,
    /// An angle in radians, from -2π to 2π.
    Angle,
    /// A whole number of zero or more.
    Count,
    /// 0 or 1.
    Binary,
    /// A whole number from 0 up to, but not including, this one.
    Symbol(usize),
    /// One of this many states.
    Label(usize),
    /// A real number that is never missing.
    Covariate,
    /// A length of time, of zero or more, that is never missing.
    Elapsed,
    /// A number from 0 to 1 that is never missing.
    Weight,
    /// A finite number or -∞, never missing.
    LogLikelihood,
}

const LARGEST: f64 = 1e150;
/// Past 2⁵³ a float cannot tell one count from the next.
const LARGEST_COUNT: f64 = (1_u64 << 53) as f64;
/// Room for a bound that was rounded to a few decimals or to single precision.
const SLACK: f64 = 1.001;

/// A support as a test.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub least: f64,
    most: f64,
    whole: bool,
    pub may_be_missing: bool,
}

impl Support {
    /// Whether a column of this kind may hold `value`.
    pub fn admits(self, value: f64) -> bool {
        let Bounds { least, most, whole, may_be_missing } = self.bounds();
        if value.is_nan() {
            may_be_missing
        } else {
            least <= value && value <= most && (!whole || value.fract() == 0.0)
        }
    }

    /// Whether the values are whole numbers.
    pub fn is_discrete(self) -> bool {
        self.bounds().whole
    }

    /// How many symbols there are, if the values are categorical or binary.
    pub fn symbols(self) -> Option<usize> {
        match self {
            Self::Symbol(symbols) => Some(symbols),
            _ => (self == Self::Binary).then_some(2),
        }
    }

    /// The least and the greatest value.
    pub(crate) fn range(self) -> (f64, f64) {
        (self.bounds().least, self.bounds().most)
    }

    pub(super) fn bounds(self) -> Bounds {
        let (least, most, whole) = match self {
            Self::Real | Self::Covariate => (-LARGEST, LARGEST, false),
            Self::NonNegative | Self::Elapsed => (0.0, LARGEST, false),
            Self::Positive => (0_f64.next_up(), LARGEST, false),
            Self::Proportion => (0_f64.next_up(), 1_f64.next_down(), false),
            Self::Angle => (-std::f64::consts::TAU * SLACK, std::f64::consts::TAU * SLACK, false),
            Self::Count => (0.0, LARGEST_COUNT, true),
            Self::Binary => (0.0, 1.0, true),
            Self::Symbol(count) | Self::Label(count) => (0.0, count as f64 - 1.0, true),
            Self::Weight => (0.0, SLACK, false),
            Self::LogLikelihood => (f64::NEG_INFINITY, LARGEST, false),
        };
        let may_be_missing =
            !matches!(self, Self::Covariate | Self::Elapsed | Self::Weight | Self::LogLikelihood);
        Bounds { least, most, whole, may_be_missing }
    }
}

impl Bounds {
    /// Which lanes hold an admitted value that is not missing.
    #[inline(always)]
    pub fn hold<S: Simd>(&self, values: Vector<S>) -> Mask<S> {
        let inside = values.ge(self.least) & values.le(self.most);
        if self.whole { inside & values.round().eq(values) } else { inside }
    }
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Real => write!(f, "a finite number of size at most {LARGEST:e}"),
            Self::NonNegative => write!(f, "a finite number of zero or more, up to {LARGEST:e}"),
            Self::Positive => write!(f, "a finite number above zero, up to {LARGEST:e}"),
            Self::Proportion => write!(f, "a proportion strictly between 0 and 1"),
            Self::Angle => write!(f, "an angle in radians, from -2π to 2π"),
            Self::Count => write!(f, "a count (a whole number that is not negative, up to 2^53)"),
            Self::Binary => write!(f, "0 or 1"),
            Self::Symbol(count) => write!(f, "a symbol from 0 to {}", count.saturating_sub(1)),
            Self::Label(count) => {
                write!(f, "a state from 0 to {}, or -1 for unknown", count.saturating_sub(1))
            }
            Self::Covariate => {
                write!(f, "a finite number of size at most {LARGEST:e}, and a covariate cannot be missing")
            }
            Self::Elapsed => write!(f, "a length of time from 0 to {LARGEST:e}"),
            Self::Weight => write!(f, "a probability from 0 to 1"),
            Self::LogLikelihood => write!(f, "a log-likelihood (a finite number up to {LARGEST:e}, or -inf)"),
        }
    }
}
