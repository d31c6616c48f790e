//! A symmetric matrix that keeps each row from its first entry that is not zero. Factorising it fills no others in,
//! so many small blocks that a few last rows join together cost little more than the blocks alone.

/// A variable is left out if the earlier ones leave less than this share of its diagonal entry.
const LEAST_PIVOT: f64 = 1e-13;

pub(super) struct Skyline {
    /// The first column of each row, and where the row begins among the entries.
    rows: Vec<(usize, usize)>,
    entries: Vec<f64>,
}

impl Skyline {
    /// A matrix of zeros, whose rows begin at these columns.
    pub fn new(firsts: &[usize]) -> Self {
        let (mut rows, mut len) = (Vec::with_capacity(firsts.len()), 0);
        for (row, &first) in firsts.iter().enumerate() {
            rows.push((first, len));
            len += row + 1 - first;
        }
        Self { rows, entries: vec![0.0; len] }
    }

    /// The place of an entry on or below the diagonal.
    fn place(&self, row: usize, column: usize) -> usize {
        self.rows[row].1 + column - self.rows[row].0
    }

    pub fn add(&mut self, row: usize, column: usize, term: f64) {
        let place = self.place(row, column);
        self.entries[place] += term;
    }

    /// The entries of a row from column `from` up to, but not including, column `to`.
    fn part(&self, row: usize, from: usize, to: usize) -> &[f64] {
        &self.entries[self.place(row, from)..self.place(row, to)]
    }

    /// Replaces `values` by the solution of matrix · x = values, through a Cholesky factor. A variable that the data
    /// say nothing of, or that repeats earlier ones, gets zero. The units of the variables do not matter.
    pub fn solve(mut self, values: &mut [f64]) {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        // The diagonal of the factor is kept as its reciprocal.
        for row in 0..values.len() {
            let first = self.rows[row].0;
            for column in first..=row {
                let (from, place) = (first.max(self.rows[column].0), self.place(row, column));
                let entry = self.entries[place];
                let rest = entry - dot(self.part(row, from, column), self.part(column, from, column));
                self.entries[place] = if column < row {
                    rest * self.entries[self.place(column, column)]
                } else if rest > LEAST_PIVOT * entry && rest.is_normal() {
                    rest.sqrt().recip()
                } else {
                    0.0
                };
            }
            let known = dot(self.part(row, first, row), &values[first..row]);
            values[row] = (values[row] - known) * self.entries[self.place(row, row)];
        }
        for row in (0..values.len()).rev() {
            let (first, value) = (self.rows[row].0, values[row] * self.entries[self.place(row, row)]);
            values[row] = value;
            values[first..row].iter_mut().zip(self.part(row, first, row)).for_each(|(x, l)| *x -= l * value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Skyline;

    fn solved(lower: &[&[f64]], mut values: Vec<f64>) -> Vec<f64> {
        let firsts = Vec::from_iter(lower.iter().enumerate().map(|(row, entries)| row + 1 - entries.len()));
        let mut matrix = Skyline::new(&firsts);
        for (row, entries) in lower.iter().enumerate() {
            (firsts[row]..).zip(*entries).for_each(|(column, &entry)| matrix.add(row, column, entry));
        }
        matrix.solve(&mut values);
        values
    }

    #[test]
    fn a_last_row_joins_two_blocks() {
        let found = solved(&[&[4.0], &[9.0], &[2.0, 3.0, 6.0]], vec![10.0, 27.0, 26.0]);
        assert!(found.iter().zip([1.0, 2.0, 3.0]).all(|(found, expected)| (found - expected).abs() < 1e-14));
    }

    #[test]
    fn a_variable_that_repeats_another_or_has_no_data_gets_zero() {
        assert_eq!(solved(&[&[4.0], &[8.0, 16.0], &[0.0]], vec![4.0, 8.0, 0.0]), [1.0, 0.0, 0.0]);
    }
}
