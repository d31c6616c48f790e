//! Fresh starts, each kind suited to one way in which states differ.

use rand::RngExt;

use super::brown_clustering::group_by_neighbours;
use crate::fit::init::point_set::PointSet;
use crate::fit::init::{Initializer, Partition, guess_transitions};
use crate::{Model, Result, Rng};

/// The longest window that is averaged over.
const LONGEST_WINDOW: usize = 512;
/// Grouping kinds of row takes time in the fourth power of their number.
const MOST_KINDS: usize = 96;
/// Rounds of power iteration for the principal axis.
const TURNS: usize = 6;

impl Initializer {
    /// The one start of a fit that does not search. It keeps every value that is given.
    pub fn first_guess(&self, rng: &mut Rng) -> Result<Model> {
        self.start(usize::from(self.has_alike_states), rng)
    }

    /// Start number `index`. The first few are the likeliest to be right.
    pub fn start(&self, index: usize, rng: &mut Rng) -> Result<Model> {
        // The given values come first, unless they leave states alike.
        let index = if self.has_alike_states && index < 2 { 1 - index } else { index };
        let labels_every_state = !self.table.unlabelled_states(self.pooled.states()).contains(&true);
        let special = [self.has_given_emissions(), labels_every_state];
        match (index, special) {
            (0, [true, _]) => self.template.guess(&self.pooled, |model| {
                let states = model.states() as f64;
                guess_transitions(model, |origin, target| 1.0 + states * f64::from(origin == target))
            }),
            (0, [_, true]) => self.fit_states(Partition::of_labels(&self.table, self.pooled.states()), rng),
            _ => {
                let index = index - usize::from(special.contains(&true));
                let partition = match self.topology.order {
                    Some(_) if index % 4 != 3 => self.by_time(index - index / 4, rng),
                    Some(_) => self.by_similarity(index / 4, rng),
                    None if self.has_repeated_values() && index % 6 == 1 => {
                        self.by_repeated_values(index, rng)
                    }
                    None if self.has_hidden_kinds() && index.is_multiple_of(2) => self.by_neighbours(rng),
                    None if self.has_hidden_kinds() => self.by_similarity(index / 2, rng),
                    None if self.has_repeated_values() => self.by_similarity(index - (index + 4) / 6, rng),
                    None => self.by_similarity(index, rng),
                };
                self.build(partition, rng)
            }
        }
    }

    /// Whether some of the states' emission parameters are given.
    pub fn has_given_emissions(&self) -> bool {
        let mut parameters = self.pooled.emissions.iter().flat_map(|emission| emission.parameters().list());
        parameters.any(|parameter| parameter.given && !parameter.is_shared())
    }

    /// Groups of rows that look alike.
    fn by_similarity(&self, index: usize, rng: &mut Rng) -> Partition {
        let (features, states, rows) = (&self.features, self.pooled.states(), self.table.rows());
        let hard = |labels: Vec<usize>| Partition::hard(&labels, states, &self.table);
        let runs: Vec<_> = self.table.runs().iter().collect();
        let smoothed = |points: &PointSet, window: usize| points.smoothed(&runs, window);
        let (window, is_first) = (self.window(rng), index < 8);
        match index % 8 {
            0 if features.is_symbolic => {
                hard(smoothed(&features.levels, window.min(16)).cluster(states, rng))
            }
            0 => hard(features.levels.cluster(states, rng)),
            1 => {
                let points = if features.is_symbolic {
                    &smoothed(&features.ranks, 4 * window)
                } else {
                    &features.ranks
                };
                hard(points.slice(&cuts(states, is_first, rng), if is_first { TURNS } else { 1 }, rng))
            }
            2 => hard(smoothed(&features.levels, window).cluster(states, rng)),
            3 if index % 16 == 3 => hard(smoothed(&features.spreads, window.min(32)).cluster(states, rng)),
            3 => hard(smoothed(&features.spreads, window).slice(&cuts(states, false, rng), TURNS, rng)),
            4 => {
                let centres = features.ranks.select((0..states).map(|_| rng.random_range(0..rows)));
                let (blur, partition) = (rng.random_range(0.05..0.5), hard(features.ranks.nearest(&centres)));
                Partition { blur, ..partition.with_random_flows(0.0, rng) }
            }
            5 => self.in_windows(window, rng),
            6 => hard(smoothed(&features.ranks, window.min(4)).cluster(states, rng)),
            _ => {
                let partition = hard(features.levels.slice(&cuts(states, false, rng), 0, rng));
                let (blur, dwell) = (rng.random_range(0.0..0.5), rng.random_range(0.0..2.0));
                Partition { blur, ..partition.with_random_flows(dwell, rng) }
            }
        }
    }

    /// Whether some state may rest on one value while the others take the remaining rows.
    pub fn has_repeated_values(&self) -> bool {
        !self.features.repeated_values.is_empty() && self.pooled.states() > 1
    }

    /// A group for each of some repeated values, and k-means on the other rows. The first such start takes as many
    /// of the values as it can, and later ones choose among them.
    fn by_repeated_values(&self, index: usize, rng: &mut Rng) -> Partition {
        let (states, mut labels, mut taken) = (self.pooled.states(), vec![None; self.table.rows()], 0);
        for rows in &self.features.repeated_values {
            // A machine that is off may show a repeated value in several columns at once.
            let is_new = 2 * rows.iter().filter(|&&row| labels[row].is_none()).count() > rows.len();
            if is_new && taken + 1 < states && (index == 1 || rng.random_bool(0.6)) {
                rows.iter().for_each(|&row| labels[row] = labels[row].or(Some(taken)));
                taken += 1;
            }
        }
        let others: Vec<_> = (0..labels.len()).filter(|&row| labels[row].is_none()).collect();
        if !others.is_empty() {
            let clusters = self.features.levels.select(others.iter().copied()).cluster(states - taken, rng);
            others.into_iter().zip(clusters).for_each(|(row, cluster)| labels[row] = Some(taken + cluster));
        }
        Partition::hard(&Vec::from_iter(labels.into_iter().flatten()), states, &self.table)
    }

    /// Whether states are mixtures, of few enough components in all to be found apart and then grouped.
    fn has_hidden_kinds(&self) -> bool {
        self.components() > 1 && 2 * self.pooled.states() <= MOST_KINDS
    }

    /// Kinds of row that look alike, a few more than there are components, grouped by the company they keep.
    fn by_neighbours(&self, rng: &mut Rng) -> Partition {
        let (states, components) = (self.pooled.states(), self.pooled.states() * self.components());
        let count = rng.random_range(components..=2 * components).min(MOST_KINDS);
        let kinds = self.features.levels.cluster(count, rng);
        let groups = group_by_neighbours(&Partition::hard(&kinds, count, &self.table).flows, states);
        Partition::hard(&kinds.iter().map(|&kind| groups[kind]).collect::<Vec<_>>(), states, &self.table)
    }

    /// Each state fitted to one stretch of rows, which finds differences of any kind that the family can show.
    fn in_windows(&self, window: usize, rng: &mut Rng) -> Partition {
        let (states, rows) = (self.pooled.states(), self.table.rows());
        let mut partition =
            Partition::hard(&vec![0; rows], states, &self.table).with_random_flows(window as f64, rng);
        partition.weights.fill(0.0);
        let length = (2 * window).min(rows);
        for state in 0..states {
            let first = rng.random_range(0..=rows - length);
            (first..first + length).for_each(|row| partition.weights[row * states + state] = 1.0);
        }
        Partition { blur: (0.2 * (length * states) as f64 / rows as f64).min(0.5), ..partition }
    }

    /// Stretches that follow each other, for a chain that never goes back.
    fn by_time(&self, index: usize, rng: &mut Rng) -> Partition {
        let (states, table) = (self.pooled.states(), &self.table);
        let segmented = |points: &PointSet| {
            // Runs from one sequence are segmented together.
            let mut firsts: Vec<_> = (0..table.places.len())
                .filter(|&run| run == 0 || table.places[run].offset <= table.places[run - 1].offset)
                .map(|run| table.runs().starts()[run])
                .collect();
            firsts.push(table.rows());
            firsts.windows(2).flat_map(|ends| points.select(ends[0]..ends[1]).segment(states)).collect()
        };
        let labels: Vec<_> = match index {
            1 => segmented(&self.features.levels),
            2 => segmented(&self.features.spreads),
            _ => {
                let cuts = cuts(states, index == 0, rng);
                table.positions().map(|position| cuts.partition_point(|&cut| cut <= position)).collect()
            }
        };
        Partition::hard(&labels, states, table)
    }

    /// A length from 3 up, each doubling as likely as the next.
    pub fn window(&self, rng: &mut Rng) -> usize {
        let longest = (self.table.rows() / (8 * self.pooled.states())).clamp(4, LONGEST_WINDOW);
        rng.random_range(3_f64.ln()..(longest as f64).ln()).exp().round() as usize
    }
}

/// Ascending shares that cut the unit interval into `parts`, evenly or at random.
pub(in crate::fit) fn cuts(parts: usize, even: bool, rng: &mut Rng) -> Vec<f64> {
    let mut total = 0.0;
    let mut ends: Vec<f64> = (0..parts)
        .map(|_| {
            total += if even { 1.0 } else { 0.1 + rng.sample::<f64, _>(rand_distr::Exp1) };
            total
        })
        .collect();
    ends.pop();
    ends.into_iter().map(|end| end / total).collect()
}
