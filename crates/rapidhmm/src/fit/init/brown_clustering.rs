//! Groups kinds of row by what comes before and after them (Brown and others, 1992).
//!
//! The components of one state's mixture may lie far apart, with those of other states between them. Only
//! time shows that they belong together.

use crate::fit::init::point_set::cheapest_pair;

/// Merges kinds until `groups` are left, each time the two whose merging says least about the next row's kind.
/// `flows` counts how often each kind follows each. Returns each kind's group.
pub(in crate::fit) fn group_by_neighbours(flows: &[f64], groups: usize) -> Vec<usize> {
    let kinds = flows.len().isqrt();
    let mut table =
        Flows::new(flows.chunks(kinds).map(|row| row.iter().map(|&flow| flow as usize).collect()).collect());
    let mut labels = Vec::from_iter(0..kinds);
    for left in (groups + 1..=kinds).rev() {
        let (a, b) = cheapest_pair(left, |(a, b)| table.loss(a, b));
        table.merge(a, b);
        labels
            .iter_mut()
            .for_each(|label| *label = if *label == b { a } else { *label - usize::from(*label > b) });
    }
    labels
}

struct Flows {
    counts: Vec<Vec<usize>>,
    /// n ln n, for every count up to the total.
    entropies: Vec<f64>,
}

impl Flows {
    fn new(counts: Vec<Vec<usize>>) -> Self {
        let total: usize = counts.iter().flatten().sum();
        Self { counts, entropies: (0..=total).map(|n| n as f64 * (n.max(1) as f64).ln()).collect() }
    }

    /// What the log-likelihood of the flows, Σ nᵢⱼ ln(nᵢⱼ / nᵢ. n.ⱼ), loses if two kinds become one.
    fn loss(&self, a: usize, b: usize) -> f64 {
        let n = &self.counts;
        let joining = |x: usize, y: usize| self.entropies[x] + self.entropies[y] - self.entropies[x + y];
        let (mut loss, mut leaving, mut entering) = (0.0, (0, 0), (0, 0));
        for (other, row) in n.iter().enumerate() {
            loss += joining(n[a][other], n[b][other]);
            loss += if other == a || other == b { 0.0 } else { joining(row[a], row[b]) };
            leaving = (leaving.0 + n[a][other], leaving.1 + n[b][other]);
            entering = (entering.0 + row[a], entering.1 + row[b]);
        }
        loss + joining(n[a][a] + n[b][a], n[a][b] + n[b][b])
            - joining(leaving.0, leaving.1)
            - joining(entering.0, entering.1)
    }

    /// Adds kind `b` to the earlier kind `a`.
    fn merge(&mut self, a: usize, b: usize) {
        let row = self.counts.remove(b);
        self.counts[a].iter_mut().zip(row).for_each(|(count, more)| *count += more);
        for row in &mut self.counts {
            let more = row.remove(b);
            row[a] += more;
        }
    }
}
