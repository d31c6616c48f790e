//! Large sparse matrices whose entries mostly lie on a few diagonals.

use super::matrix::WideMatrix;
use super::{LANES, Row, Scratch, Semiring, Simd, Vector};
use crate::vectorized;

/// A wider band is multiplied as quickly by its columns.
const MOST_DIAGONALS: usize = 16;

/// A matrix that multiplies a single vector, with its own rows spread over the lanes. Each sixteen entries of a
/// diagonal multiply a window of the vector, and the entries that lie elsewhere form a small matrix of their own.
pub struct BandedMatrix {
    /// The column minus the row, for each diagonal.
    offsets: Vec<isize>,
    /// For each sixteen rows, their part of each diagonal.
    weights: Vec<Row>,
    rest: Rest,
}

/// The entries off the diagonals, without the rows and columns that have none.
struct Rest {
    matrix: WideMatrix,
    rows: Vec<u32>,
    columns: Vec<u32>,
    /// The groups of sixteen rows that hold any of `rows`, ascending.
    groups: Vec<usize>,
}

impl BandedMatrix {
    /// Packs the square matrix whose row `i` has the (column, weight) entries `row(i)`, if it has a few diagonals
    /// that are at least a quarter full.
    pub fn new<I: Iterator<Item = (usize, f64)>>(
        size: usize,
        zero: f64,
        row: impl Fn(usize) -> I,
    ) -> Option<Self> {
        let mut counts = vec![0; 2 * size];
        (0..size).for_each(|i| row(i).for_each(|(column, _)| counts[size + column - i] += 1));
        let is_full = |&diagonal: &usize| 4 * counts[diagonal] >= size;
        let offsets: Vec<_> =
            (0..2 * size).filter(is_full).map(|diagonal| diagonal as isize - size as isize).collect();
        if !(1..=MOST_DIAGONALS).contains(&offsets.len()) {
            return None;
        }

        let height = size.div_ceil(LANES);
        let (mut weights, mut others) = (vec![Row::splat(zero); height * offsets.len()], Vec::new());
        for i in 0..size {
            for (column, weight) in row(i) {
                // The window that holds the column must lie within the vector.
                let fits = column.checked_sub(i % LANES).is_some_and(|window| window <= (height - 1) * LANES);
                match offsets.binary_search(&(column as isize - i as isize)) {
                    Ok(diagonal) if fits => weights[i / LANES * offsets.len() + diagonal][i % LANES] = weight,
                    _ => others.push((i as u32, column as u32, weight)),
                }
            }
        }
        Some(Self { offsets, weights, rest: Rest::new(&others, zero) })
    }

    /// Calls `finish(r, sums)` with entries `16 r..16 (r + 1)` of the product, for each `r` in turn.
    #[inline(always)]
    pub fn multiply<R: Semiring, S: Simd>(
        &self,
        s: S,
        input: &[Row],
        mut finish: impl FnMut(usize, Vector<S>),
    ) {
        let rest = self.rest.multiply::<R>(input);
        let (input, mut next) = (Row::flatten(input), 0);
        let last_window = input.len() - LANES;
        for (r, weights) in self.weights.chunks_exact(self.offsets.len()).enumerate() {
            let mut sum = Vector::splat(s, R::ZERO);
            if self.rest.groups.get(next) == Some(&r) {
                (sum, next) = (rest[next].load(s), next + 1);
            }
            for (weight, &offset) in weights.iter().zip(&self.offsets) {
                let window = (r * LANES).wrapping_add_signed(offset);
                if window <= last_window {
                    sum = R::times_plus(weight.load(s), Vector::from_slice(s, &input[window..]), sum);
                }
            }
            finish(r, sum);
        }
    }
}

impl Rest {
    /// Takes (row, column, weight) entries in the order of their rows.
    fn new(entries: &[(u32, u32, f64)], zero: f64) -> Self {
        let by_row: Vec<_> = entries.chunk_by(|a, b| a.0 == b.0).collect();
        let rows: Vec<_> = by_row.iter().map(|entries| entries[0].0).collect();
        let mut columns: Vec<_> = entries.iter().map(|entry| entry.1).collect();
        columns.sort_unstable();
        columns.dedup();
        let place = |column: u32| columns.partition_point(|&other| other < column);
        let row = |i: usize| by_row[i].iter().map(|&(_, column, weight)| (place(column), weight));
        let matrix = WideMatrix::listed(rows.len(), columns.len(), zero, row);
        let mut groups: Vec<_> = rows.iter().map(|&row| row as usize / LANES).collect();
        groups.dedup();
        Self { matrix, rows, columns, groups }
    }

    /// These entries' part of the product, in each of `groups`.
    #[inline(never)]
    fn multiply<R: Semiring>(&self, input: &[Row]) -> Scratch {
        let mut values = Scratch::new(self.columns.len().div_ceil(LANES));
        for (value, &column) in Row::flatten_mut(&mut values).iter_mut().zip(&self.columns) {
            *value = Row::flatten(input)[column as usize];
        }
        let (mut sums, mut groups) =
            (Scratch::new(self.rows.len().div_ceil(LANES)), Scratch::new(self.groups.len()));
        vectorized!(s => {
            self.matrix.multiply::<R, _>(s, &values, #[inline(always)] |r, sum| sums[r] = sum.row());
            groups.fill(Row::splat(R::ZERO));
        });
        let mut group = 0;
        for (&row, &sum) in self.rows.iter().zip(Row::flatten(&sums)) {
            group += usize::from(self.groups[group] < row as usize / LANES);
            groups[group][row as usize % LANES] = sum;
        }
        groups
    }
}
