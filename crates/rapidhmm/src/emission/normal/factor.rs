//! A covariance, factorised and ready to measure distances with.

use nalgebra::{DMatrix, DVector};

use crate::simd::{Row, Simd, Vector, vectors_in_registers};

/// The longest offset between two means, in standard deviations. It costs three digits.
const FURTHEST: f64 = 1e3;

/// A covariance Σ = L Lᵀ.
pub(super) struct Factor {
    /// L.
    pub root: DMatrix<f64>,
    /// L⁻¹.
    inverse_root: DMatrix<f64>,
    pub log_determinant: f64,
}

impl Factor {
    /// `None` unless the matrix is positive definite.
    pub fn new(covariance: DMatrix<f64>) -> Option<Self> {
        let root = covariance.cholesky()?.unpack();
        let mut inverse_root = DMatrix::identity(root.nrows(), root.nrows());
        let log_determinant = 2.0 * (0..root.nrows()).map(|i| root[(i, i)].ln()).sum::<f64>();
        root.solve_lower_triangular_mut(&mut inverse_root).then_some(Self {
            root,
            inverse_root,
            log_determinant,
        })
    }

    /// Σ⁻¹.
    pub fn precision(&self) -> DMatrix<f64> {
        self.inverse_root.tr_mul(&self.inverse_root)
    }

    /// L⁻¹ (`to` - `from`), unless it is so long that a distance measured by way of it would lose digits.
    pub fn offset(&self, from: &[f64], to: &[f64]) -> Option<DVector<f64>> {
        let way = DVector::from_column_slice(to) - DVector::from_column_slice(from);
        (self.inverse_root.abs() * way.abs())
            .iter()
            .all(|&size| size <= FURTHEST)
            .then(|| &self.inverse_root * way)
    }

    /// |L⁻¹ (x - mean)|².
    #[inline(always)]
    pub fn distance<S: Simd>(&self, s: S, x: &[Row], mean: &[f64]) -> Vector<S> {
        self.whiten(s, x, mean, &mut [])
    }

    /// The same, which also writes L⁻¹ (x - mean) as far as `out` goes. Unlike a general product, this does no work
    /// above the diagonal.
    #[inline(always)]
    pub fn whiten<S: Simd>(&self, s: S, x: &[Row], mean: &[f64], out: &mut [Row]) -> Vector<S> {
        let (width, sum) = (mean.len(), Vector::splat(s, 0.0));
        let height = if const { vectors_in_registers::<S>() > 4 } { 4 } else { 2 };
        // The rows left over come first, where they are shortest.
        let mut sum = match width % height {
            0 => sum,
            1 => self.add_squares::<S, 1>(0, x, mean, sum, out),
            2 => self.add_squares::<S, 2>(0, x, mean, sum, out),
            _ => self.add_squares::<S, 3>(0, x, mean, sum, out),
        };
        for panel in 0..width / height {
            let first = width % height + panel * height;
            sum = match height {
                4 => self.add_squares::<S, 4>(first, x, mean, sum, out),
                _ => self.add_squares::<S, 2>(first, x, mean, sum, out),
            };
        }
        sum
    }

    /// Adds the squares of `HEIGHT` entries of L⁻¹ (x - mean), from `first` on.
    #[inline(always)]
    fn add_squares<S: Simd, const HEIGHT: usize>(
        &self,
        first: usize,
        x: &[Row],
        mean: &[f64],
        mut sum: Vector<S>,
        out: &mut [Row],
    ) -> Vector<S> {
        let (s, width) = (sum.simd(), mean.len());
        let (mut white, mut columns) = ([Vector::splat(s, 0.0); HEIGHT], self.inverse_root.as_slice());
        for (x, &mean) in x[..first].iter().zip(&mean[..first]) {
            let (deviation, weights) = (x.load(s) - mean, &columns[first..][..HEIGHT]);
            for i in 0..HEIGHT {
                white[i] = deviation.mul_add(weights[i], white[i]);
            }
            columns = &columns[width..];
        }
        let (x, mean) = (&x[first..][..HEIGHT], &mean[first..][..HEIGHT]);
        for j in 0..HEIGHT {
            let (deviation, weights) = (x[j].load(s) - mean[j], &columns[j * width + first..][..HEIGHT]);
            for i in j..HEIGHT {
                white[i] = deviation.mul_add(weights[i], white[i]);
            }
            sum = white[j].mul_add(white[j], sum);
            if let Some(out) = out.get_mut(first + j) {
                *out = white[j].row();
            }
        }
        sum
    }
}
