//! The expected number of stays of each length.

/// For each age and then each state, the expected number of stays that ended at that age and of those that were cut
/// off there. The array is only as long as the oldest stay needs, and two of them merge by addition.
#[derive(Clone, Copy)]
pub struct StayCounts<'a> {
    pub sums: &'a [f64],
    pub states: usize,
}

impl StayCounts<'_> {
    pub fn add(sums: &mut Vec<f64>, states: usize, state: usize, age: usize, is_censored: bool, count: f64) {
        sums.resize(sums.len().max(2 * states * (age + 1)), 0.0);
        sums[2 * (age * states + state) + usize::from(is_censored)] += count;
    }

    /// One state's stays that ended and that were cut off, by age, up to the oldest.
    pub fn of(&self, state: usize) -> Vec<[f64; 2]> {
        let pairs = self.sums.as_chunks::<2>().0.iter().skip(state).step_by(self.states);
        let mut counts = Vec::from_iter(pairs.copied());
        counts.truncate(counts.iter().rposition(|pair| *pair != [0.0; 2]).map_or(0, |last| last + 1));
        counts
    }
}
