//! The values that a parameter may take.

use super::Parameter;
use crate::Result;

/// How far from one the probabilities that a user gives may sum.
pub(super) const SUM_TOLERANCE: f64 = 1e-5;

/// The values that a parameter may take. All are finite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Domain {
    /// Any number.
    Real,
    /// An angle in radians.
    Angle,
    /// Above zero.
    Positive,
    /// Zero or more.
    NonNegative,
    /// From 0 to 1.
    Probability,
    /// Probabilities that sum to one along the last axis. Along an axis of moves, those out of each state do.
    Simplex,
    /// Symmetric positive definite matrices in the last two axes.
    Covariance,
}

impl Domain {
    /// Whether a value is on the edge of the domain, where it makes some event impossible.
    pub(crate) fn is_bound(self, value: f64) -> bool {
        match self {
            Self::NonNegative | Self::Simplex => value == 0.0,
            Self::Probability => value == 0.0 || value == 1.0,
            _ => false,
        }
    }
}

impl Parameter {
    /// Declares that values of its domain are refused if they lie outside these limits.
    pub(crate) fn within(self, least: f64, most: f64) -> Self {
        Self { limits: (least, most), ..self }
    }

    /// Fails unless `values` could be this parameter's.
    pub fn check(&self, values: &[f64]) -> Result<()> {
        self.check_len(values.len())?;
        let (least, most, expected) = match self.domain {
            Domain::Real | Domain::Angle | Domain::Covariance => (f64::MIN, f64::MAX, "finite"),
            Domain::Positive => (f64::MIN_POSITIVE, f64::MAX, "finite and above zero"),
            Domain::NonNegative => (0.0, f64::MAX, "finite and not negative"),
            Domain::Probability => (0.0, 1.0, "between 0 and 1"),
            Domain::Simplex => (0.0, 1.0 + SUM_TOLERANCE, "between 0 and 1"),
        };
        let (lowest, highest) = (least.max(self.limits.0), most.min(self.limits.1));
        let inside = |value: f64| (lowest <= value) & (value <= highest);
        // The first pass has no early exit, so it is vectorised.
        if !crate::vectorized!(_ => values.iter().fold(true, |all, &value| all & inside(value)))
            && let Some(value) = values.iter().find(|&&value| !inside(value))
        {
            let expected = match value {
                _ if !(least..=most).contains(value) => expected.into(),
                _ if *value < lowest => format!("at least {lowest:e}"),
                _ => format!("at most {highest:e}"),
            };
            return Err(self.error(format!("must be {expected}, but holds {value:?}")));
        }
        if self.is_tied && values.chunks(self.state_len()).any(|own| own != &values[..own.len()]) {
            return Err(self.error("is shared, so it must be the same in all states"));
        }
        match self.domain {
            Domain::Simplex => self.check_sums(values),
            Domain::Covariance => self.blocks().try_for_each(|matrix| self.check_definite(&values[matrix])),
            _ => Ok(()),
        }
    }

    pub(super) fn check_len(&self, len: usize) -> Result<()> {
        if len == self.values.len() {
            return Ok(());
        }
        Err(self.error(format!("must have shape {:?}, but has {len} values", self.shape)))
    }

    fn check_sums(&self, values: &[f64]) -> Result<()> {
        let has_several = self.blocks().len() > 1;
        for (index, row) in self.blocks().enumerate() {
            let sum = crate::simd::sum(&values[row]);
            if (sum - 1.0).abs() > SUM_TOLERANCE {
                let which = if has_several { format!("row {index}") } else { "it".into() };
                return Err(self.error(format!("must sum to 1, but {which} sums to {sum}")));
            }
        }
        Ok(())
    }

    fn check_definite(&self, values: &[f64]) -> Result<()> {
        let size = self.row_len();
        let matrix = nalgebra::DMatrix::from_row_slice(size, size, values);
        let scale = |i: usize| matrix[(i, i)].abs().sqrt();
        let mirrored = |i, j| (matrix[(i, j)] - matrix[(j, i)]).abs() <= 1e-6 * scale(i) * scale(j);
        let symmetric = (0..size).all(|i| (0..i).all(|j| mirrored(i, j)));
        if symmetric && matrix.cholesky().is_some() {
            Ok(())
        } else {
            Err(self.error("must be symmetric and positive definite"))
        }
    }
}
