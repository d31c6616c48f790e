//! Marginalises the missing columns of a multivariate normal, whatever each lane lacks.
//!
//! Take a residual d with zeros for its missing part m, a precision P, and the *pull* g = (P d)ₘ. Given the rest,
//! the missing part is normal about -Pₘₘ⁻¹ g, with covariance Pₘₘ⁻¹. The marginal density is the joint one at that
//! value, times √|2π Pₘₘ⁻¹|. Each lane gathers its own small Pₘₘ, padded to the size of the largest, and all are
//! factorised together.

use std::f64::consts::{LN_2, TAU};

use super::factor::Factor;
use crate::simd::{LANES, Row, Scratch, Simd, SumProduct, TallMatrix, Vector};

/// How many times its variance given all the others a column's own may be, before columns count as nearly alike.
const MOST_INFLATION: f64 = 100.0;

/// The inverse of a covariance.
pub(super) struct Precision {
    /// Row after row, as far apart as those of the sums that [`Gaps::add_uncertainty`] adds to.
    entries: Vec<f64>,
    packed: TallMatrix,
    /// Whether the difference that [`Gaps::pull`] takes keeps its digits.
    pub is_tame: bool,
}

impl Precision {
    pub fn new(factor: &Factor, stride: usize) -> Self {
        let entries = factor.precision();
        let is_tame = factor
            .root
            .row_iter()
            .enumerate()
            .all(|(i, row)| row.norm_squared() * entries[(i, i)] <= MOST_INFLATION);
        let packed = TallMatrix::from_fn(entries.nrows(), entries.ncols(), |i, j| entries[(i, j)]);
        Self { entries: entries.resize_vertically(stride, 0.0).data.into(), packed, is_tame }
    }
}

/// What one step lacks, and the workspace for making up for it.
pub(super) struct Gaps {
    /// How far apart the rows of a matrix are.
    stride: usize,
    /// How many columns each lane lacks, and the most that any does; one at least.
    lacks: Row,
    depth: usize,
    /// Each lane's first missing column, its second, and so on.
    columns: Vec<[usize; LANES]>,
    /// For each missing value, its place in a vector of `depth` rows and in one of `width` rows.
    values: Vec<(u32, u32)>,
    /// For each two missing values of a lane, their place in `factor` and in a matrix.
    pairs: Vec<(u32, u32)>,
    /// Pₘₘ = U D⁻¹ Uᵀ, where D is the diagonal of the lower triangle U: `depth` columns of `depth` rows, with D⁻¹ on
    /// the diagonal. Then as much again for Pₘₘ⁻¹.
    factor: Scratch,
    /// Which covariance the factor belongs to, and ln √|2π Pₘₘ⁻¹|.
    factorised: Option<usize>,
    log_volume: Row,
    /// Room for a row for each column, and for each missing value.
    wide: Scratch,
    deep: Scratch,
}

impl Gaps {
    pub fn new(width: usize, stride: usize) -> Self {
        Self {
            stride,
            lacks: Row::default(),
            depth: 0,
            columns: Vec::new(),
            values: Vec::new(),
            pairs: Vec::new(),
            factor: Scratch::new(0),
            factorised: None,
            log_volume: Row::default(),
            wide: Scratch::new(width),
            deep: Scratch::new(width),
        }
    }

    /// ln √|2π Pₘₘ⁻¹| for the covariance of the last [`pull`](Self::pull).
    #[inline(always)]
    pub fn log_volume<S: Simd>(&self, s: S) -> Vector<S> {
        self.log_volume.load(s)
    }

    /// Turns to a step that begins with these observed columns.
    #[inline(always)]
    pub fn find<S: Simd>(&mut self, s: S, step: &[Row]) {
        let mut lacks = Vector::splat(s, 0.0);
        for (rank, x) in self.wide.iter_mut().zip(step) {
            *rank = x.load(s).is_nan().select(lacks, -1.0).row();
            lacks += x.load(s).is_nan().select(1.0, 0.0);
        }
        (self.lacks, self.depth, self.factorised) = (lacks.row(), (lacks.largest() as usize).max(1), None);
        let depth = self.depth;
        if self.factor.len() < 2 * depth * depth {
            self.factor = Scratch::new(2 * depth * depth);
        }
        self.columns.clear();
        self.values.clear();
        self.pairs.clear();
        for a in 0..depth {
            // The padding is that of the identity, and factorising leaves it so.
            self.factor[a * depth + a..(a + 1) * depth].fill(Row::default());
            self.factor[a * depth + a] = Row::splat(1.0);
            // Each lane's column with `a` missing ones before it.
            let (mut found, mut column) = (Vector::splat(s, 0.0), Vector::splat(s, 0.0));
            for rank in &*self.wide {
                (found, column) = (rank.load(s).eq(a as f64).select(column, found), column + 1.0);
            }
            self.columns.push(found.indices());
            let columns = &self.columns[..];
            for lane in lacks.gt(a as f64).lanes() {
                let (place, column) = (a * LANES + lane, columns[a][lane]);
                self.values.push((place as u32, (column * LANES + lane) as u32));
                let pair = |(b, earlier): (usize, &[usize; LANES])| {
                    ((b * depth * LANES + place) as u32, (column * self.stride + earlier[lane]) as u32)
                };
                self.pairs.extend(columns.iter().enumerate().map(pair));
            }
        }
    }

    /// Takes in residuals with zeros for the missing ones, under the covariance with this index and precision.
    /// Returns the squared distance of the others from their mean, as dᵀ P d - gᵀ Pₘₘ⁻¹ g.
    #[inline(always)]
    pub fn pull<S: Simd>(
        &mut self,
        s: S,
        index: usize,
        precision: &Precision,
        residuals: &[Row],
    ) -> Vector<S> {
        let (depth, is_new) = (self.depth, self.factorised.replace(index) != Some(index));
        // Each gather comes well before its numbers are loaded as vectors, which would otherwise stall.
        if is_new {
            let (factor, entries) = (Row::flatten_mut(&mut self.factor), &precision.entries[..]);
            self.pairs.iter().for_each(|&(place, at)| factor[place as usize] = entries[at as usize]);
        }
        let (pulls, mut distance) = (&mut self.wide[..], Vector::splat(s, 0.0));
        precision.packed.multiply::<SumProduct, S>(
            s,
            residuals,
            #[inline(always)]
            |i, pull| {
                (pulls[i], distance) = (pull.row(), pull.mul_add(residuals[i].load(s), distance));
            },
        );
        self.deep[..depth].fill(Row::default());
        let (gathered, pulls) = (Row::flatten_mut(&mut self.deep), Row::flatten(pulls));
        self.values.iter().for_each(|&(place, at)| gathered[place as usize] = pulls[at as usize]);
        if is_new {
            self.factorise(s);
        }
        let solved = &mut self.deep[..depth];
        for (k, column) in self.factor.chunks_exact(depth).take(depth).enumerate() {
            let (pull, scaled) = (solved[k].load(s), solved[k].load(s) * column[k].load(s));
            subtract(&mut solved[k + 1..], &column[k + 1..], scaled);
            distance -= pull * scaled;
        }
        distance
    }

    #[inline(always)]
    fn factorise<S: Simd>(&mut self, s: S) {
        let (depth, least) = (self.depth, &mut self.wide[..]);
        let mut columns = &mut self.factor[..depth * depth];
        for k in 0..depth {
            least[k] = (columns[k * depth + k].load(s) * f64::EPSILON).row();
        }
        let (mut mantissa, mut exponent) = (Vector::splat(s, 1.0), Vector::splat(s, 0.0));
        for k in 0..depth {
            let column;
            (column, columns) = columns.split_at_mut(depth);
            let pivot = column[k].load(s).max(least[k].load(s));
            column[k] = pivot.recip().row();
            for j in k + 1..depth {
                let later = &mut columns[(j - k - 1) * depth..][j..depth];
                subtract(later, &column[j..], column[j].load(s) * column[k].load(s));
            }
            let more;
            (mantissa, more) = (mantissa * pivot).split_exponent();
            exponent += more;
        }
        let log_determinant = exponent.mul_add(LN_2, mantissa.ln());
        self.log_volume = ((self.lacks.load(s) * TAU.ln() - log_determinant) * 0.5).row();
    }

    /// Replaces the zeros in the residuals of the last [`pull`](Self::pull) by their expected values.
    #[inline(always)]
    pub fn impute<S: Simd>(&mut self, s: S, residuals: &mut [Row]) {
        let (depth, solved) = (self.depth, &mut self.deep[..self.depth]);
        for k in (0..depth).rev() {
            let (column, mut rest) = (&self.factor[k * depth..][..depth], solved[k].load(s));
            for i in (k + 1..depth).rev() {
                rest = column[i].load(s).mul_add(solved[i].load(s), rest);
            }
            solved[k] = (-rest * column[k].load(s)).row();
        }
        let (residuals, solved) = (Row::flatten_mut(residuals), Row::flatten(solved));
        self.values.iter().for_each(|&(place, at)| residuals[at as usize] = solved[place as usize]);
    }

    /// Adds the weighted covariance Pₘₘ⁻¹ of the values last imputed to the lower triangle of `scatter`.
    #[inline(always)]
    pub fn add_uncertainty<S: Simd>(&mut self, weight: Vector<S>, scatter: &mut [f64]) {
        let (s, depth) = (weight.simd(), self.depth);
        let (factor, inverse) = self.factor.split_at_mut(depth * depth);
        // V U is upper triangular, which gives each column of V from those to its right.
        for j in (0..depth).rev() {
            let (column, reciprocal) = (&factor[j * depth..][j + 1..depth], factor[j * depth + j].load(s));
            for i in (j..depth).rev() {
                let mut sum = if i == j { weight } else { Vector::splat(s, 0.0) };
                for (known, entry) in inverse[i * depth + j + 1..].iter().zip(column) {
                    sum = known.load(s).mul_add(-entry.load(s), sum);
                }
                (inverse[j * depth + i], inverse[i * depth + j]) =
                    ((sum * reciprocal).row(), (sum * reciprocal).row());
            }
        }
        let inverse = Row::flatten(inverse);
        self.pairs.iter().for_each(|&(place, at)| scatter[at as usize] += inverse[place as usize]);
    }
}

/// Takes `factor` times each of `rows` from each of `from`.
#[inline(always)]
fn subtract<S: Simd>(from: &mut [Row], rows: &[Row], factor: Vector<S>) {
    for (from, row) in from.iter_mut().zip(rows) {
        *from = row.load(factor.simd()).mul_add(-factor, from.load(factor.simd())).row();
    }
}
