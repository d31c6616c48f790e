//! Ways to cut the rows of every state in two.

use std::ops::Range;

use rand::RngExt;

use crate::Rng;
use crate::fit::init::Initializer;
use crate::fit::init::exchange::{Exchange, RowKinds};
use crate::fit::init::point_set::PointSet;

/// What is added to every count of moves between halves, when shares are taken.
const EXTRA: f64 = 0.5;

/// What tells the two halves of a state apart.
#[derive(Clone, Copy)]
pub(in crate::fit) enum SplitBy {
    /// The values of single rows.
    Level,
    /// The average of a window of rows.
    Window,
    /// The spread in a window of rows.
    Spread,
    /// Whether a row comes early or late in a visit.
    Time,
    /// Which clusters of rows follow each other, for a mixture that has taken the components of two states.
    Exchange,
    /// Whether a row holds one of the repeated values.
    RepeatedValue,
}

/// Each row's half, numbered 2 × state + side, and how often each half follows each other.
pub(in crate::fit) struct StateSplit {
    pub labels: Vec<usize>,
    states: usize,
    moves: Vec<f64>,
}

impl Initializer {
    /// The ways to split a state that suit these data, in the order that they take turns.
    pub fn cuts(&self) -> Vec<SplitBy> {
        use SplitBy::{Exchange, Level, Spread, Time, Window};
        let mut cuts = match (self.topology.order.is_some(), self.features.is_symbolic) {
            (true, _) => vec![Time, Level, Time, Window, Spread],
            (_, true) => vec![Window, Time, Level],
            _ if self.components() > 1 => vec![Exchange, Level, Exchange, Window],
            _ => vec![Level, Window, Level, Spread, Window, Time],
        };
        if self.has_repeated_values() {
            cuts.insert(2, SplitBy::RepeatedValue);
        }
        cuts
    }

    /// Cuts the rows that have each state as their label.
    pub fn split_states(&self, labels: &[usize], cut: SplitBy, rng: &mut Rng) -> StateSplit {
        let (states, window) = (self.pooled.states(), self.window(rng));
        let mut visits = vec![Vec::<Range<usize>>::new(); states];
        for run in self.table.runs().iter() {
            let mut end = run.start;
            for visit in labels[run].chunk_by(|a, b| a == b) {
                visits[visit[0]].push(end..end + visit.len());
                end += visit.len();
            }
        }
        let mut halves = vec![0; labels.len()];
        for (state, visits) in visits.iter().enumerate().filter(|(_, visits)| !visits.is_empty()) {
            let rows = visits.iter().cloned().flatten();
            let (levels, all) = (&self.features.levels, 0..rows.clone().count());
            let smoothed =
                |points: &PointSet| points.select(rows.clone()).smoothed(std::slice::from_ref(&all), window);
            let sides = match cut {
                SplitBy::Level => levels.select(rows.clone()).cluster(2, rng),
                SplitBy::Window => smoothed(levels).cluster(2, rng),
                SplitBy::Spread => smoothed(&self.features.spreads).cluster(2, rng),
                SplitBy::Exchange => {
                    let clusters = levels.select(rows.clone()).cluster(3 * self.components(), rng);
                    let lay_end_to_end = |end: &mut usize, visit: &Range<usize>| {
                        *end += visit.len();
                        Some(*end - visit.len()..*end)
                    };
                    let runs = Vec::from_iter(visits.iter().scan(0, lay_end_to_end));
                    Exchange::new(&RowKinds::of_columns(&[clusters]), &runs, 2, &[], 0.0).best_of(
                        4,
                        |_| &[0, 1],
                        rng,
                    )
                }
                SplitBy::RepeatedValue => {
                    let repeated = &self.features.repeated_values;
                    let chosen = &repeated[rng.random_range(0..repeated.len())];
                    rows.clone().map(|row| usize::from(chosen.binary_search(&row).is_ok())).collect()
                }
                SplitBy::Time => {
                    visits.iter().flat_map(|visit| levels.select(visit.clone()).segment(2)).collect()
                }
            };
            rows.zip(sides).for_each(|(row, side)| halves[row] = 2 * state + side);
        }
        let mut moves = vec![0.0; 4 * states * states];
        let pairs = self.table.runs().iter().flat_map(|run| halves[run].windows(2));
        pairs.for_each(|pair| moves[pair[0] * 2 * states + pair[1]] += 1.0);
        StateSplit { labels: halves, states, moves }
    }
}

impl StateSplit {
    fn count(&self, from: usize, to: usize) -> f64 {
        self.moves[from * 2 * self.states + to]
    }

    /// The moves from `other` into each half of `state`, and from each half to `other`.
    fn moves_between(&self, state: usize, other: usize) -> [[f64; 2]; 2] {
        let (halves, other) = ([2 * state, 2 * state + 1], 2 * other);
        [
            halves.map(|half| self.count(other, half) + self.count(other + 1, half)),
            halves.map(|half| self.count(half, other) + self.count(half, other + 1)),
        ]
    }

    /// The moves from each half of `state` to each.
    fn within(&self, state: usize) -> [[f64; 2]; 2] {
        [0, 1].map(|from| [0, 1].map(|to| self.count(2 * state + from, 2 * state + to)))
    }

    /// What the log-likelihood of the moves gains if `state` alone is split. Moves into it become less likely, since
    /// they choose between two halves, and moves out of it more likely, if the halves lead to different states.
    pub fn gain(&self, state: usize) -> f64 {
        let entropy = |counts: &[f64]| {
            let total: f64 = counts.iter().sum();
            counts.iter().filter(|&&count| count > 0.0).map(|count| count * (total / count).ln()).sum::<f64>()
        };
        let (mut gain, mut leaving) = (0.0, self.within(state).map(Vec::from));
        let mut together = vec![self.within(state).as_flattened().iter().sum()];
        for other in (0..self.states).filter(|&other| other != state) {
            let [into, out] = self.moves_between(state, other);
            gain -= entropy(&into);
            together.push(out[0] + out[1]);
            leaving.iter_mut().zip(out).for_each(|(leaving, count)| leaving.push(count));
        }
        gain + entropy(&together) - entropy(&leaving[0]) - entropy(&leaving[1])
    }

    /// Shares the `flows` of `state` between itself and `freed`, which takes its second half.
    pub fn share(&self, flows: &mut [f64], state: usize, freed: usize) {
        let mut divide = |cells: &[(usize, usize)], counts: &[f64]| {
            let total = counts.iter().map(|count| count + EXTRA).sum::<f64>();
            let flow = flows[cells[0].0 * self.states + cells[0].1];
            for ((from, to), count) in cells.iter().zip(counts) {
                flows[from * self.states + to] = flow * (count + EXTRA) / total;
            }
        };
        for other in (0..self.states).filter(|&other| other != state && other != freed) {
            let [into, out] = self.moves_between(state, other);
            divide(&[(other, state), (other, freed)], &into);
            divide(&[(state, other), (freed, other)], &out);
        }
        divide(
            &[(state, state), (state, freed), (freed, state), (freed, freed)],
            self.within(state).as_flattened(),
        );
    }
}
