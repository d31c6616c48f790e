//! Fresh starts, each kind suited to one way in which states differ.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::exchange::{Exchange, RowKinds};
use super::topology::MOST_FOR_FLOWS;
use crate::fit::init::point_set::PointSet;
use crate::fit::init::{Initializer, Partition, guess_transitions};
use crate::{Emission, Model, Result, Rng};

/// The longest window that is averaged over.
const LONGEST_WINDOW: usize = 512;
/// A pass of the exchange algorithm costs kinds × states². It is used only where that is below the first number,
/// and repeated from other random assignments until it has cost the second.
const MOST_EXCHANGE_COST: usize = 1 << 24;
const EXCHANGE_BUDGET: usize = 1 << 14;
/// The most columns that a row and its neighbours are clustered in.
const MOST_CONTEXT_COLUMNS: usize = 8;
/// Rounds of power iteration for the principal axis.
const TURNS: usize = 6;

/// A way to divide the rows among the states.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    Similarity,
    Time,
    RepeatedValues,
    Neighbours,
    Context,
    Distributions,
}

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
                let methods = self.methods();
                let (round, place) = (index / methods.len(), index % methods.len());
                let uses =
                    |methods: &[Method], method| methods.iter().filter(|&&other| other == method).count();
                // Each method counts its own starts.
                let index = round * uses(&methods, methods[place]) + uses(&methods[..place], methods[place]);
                let partition = match methods[place] {
                    Method::Similarity => self.by_similarity(index, rng),
                    Method::Time => self.by_time(index, rng),
                    Method::RepeatedValues => self.by_repeated_values(index, rng),
                    Method::Context => self.by_context(index, rng),
                    Method::Distributions => return self.by_distributions(index, rng),
                    Method::Neighbours => {
                        return self.by_neighbours(&self.random_blocks(rng), index == 0, rng);
                    }
                };
                self.build(partition, rng)
            }
        }
    }

    /// The methods that suit these data and this chain, in the order that they take turns.
    fn methods(&self) -> Vec<Method> {
        use Method::{Context, Distributions, Neighbours, RepeatedValues, Similarity, Time};
        let has_blocks = self.topology.blocks.len() > 1;
        let mut methods = match (self.topology.order.is_some(), self.can_exchange()) {
            (true, true) if has_blocks => vec![Neighbours, Neighbours, Time, Neighbours],
            (false, true) if has_blocks => vec![Neighbours, Neighbours, Similarity, Neighbours],
            (true, true) => vec![Time, Neighbours, Time, Neighbours, Time, Similarity],
            (true, false) => vec![Time, Time, Time, Similarity],
            (false, true) if self.components() > 1 => vec![Neighbours, Similarity],
            (false, true) => vec![Similarity, Neighbours, Similarity],
            (false, false) if self.features.levels.width() * 3 > MOST_CONTEXT_COLUMNS => vec![Similarity; 5],
            (false, false) => vec![Similarity, Similarity, Similarity, Context, Similarity],
        };
        if self.has_repeated_values() {
            methods.insert(1, RepeatedValues);
        }
        if self.tied_emission().is_some() && self.table.labels.is_empty() {
            methods = methods.into_iter().flat_map(|method| [Distributions, method]).collect();
        }
        methods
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
            if is_new && taken + 1 < states && (index == 0 || rng.random_bool(0.6)) {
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

    /// Whether rows come in kinds that are to be grouped into states: symbols, the components of mixtures, or the
    /// clusters that each block of the chain has a state for.
    pub fn can_exchange(&self) -> bool {
        let (states, blocks) = (self.pooled.states(), self.topology.blocks.len());
        let kinds = match &self.features.kinds {
            Some(kinds) => blocks * kinds.symbols.len(),
            None if self.components() > 1 || blocks > 1 => 2 * states * self.components(),
            None => 0,
        };
        (2..=MOST_FOR_FLOWS).contains(&states)
            && kinds >= states
            && kinds * states * states <= MOST_EXCHANGE_COST
    }

    /// For each row, the block of the chain that its sequence is put in, by k-means on the sequences' averages.
    fn random_blocks(&self, rng: &mut Rng) -> Vec<usize> {
        match self.topology.blocks.len() {
            1 => vec![0; self.table.rows()],
            blocks => {
                let runs: Vec<_> = self.table.runs().iter().collect();
                self.features.levels.smoothed(&runs, usize::MAX / 2).cluster(blocks, rng)
            }
        }
    }

    /// Kinds of row, grouped by what precedes and follows them. Each row stays within its one of the chain's `blocks`.
    /// A `thorough` start is the best of many attempts, and the others vary more.
    pub fn by_neighbours(&self, blocks: &[usize], is_thorough: bool, rng: &mut Rng) -> Result<Model> {
        let (states, topology) = (self.pooled.states(), &self.topology);
        let mut kinds = self.features.kinds.clone().unwrap_or_else(|| {
            // A few more kinds than components, since k-means may put two in one cluster.
            let count = rng.random_range(states * self.components()..=2 * states * self.components());
            RowKinds::of_columns(&[self.features.levels.cluster(count, rng)])
        });
        if topology.blocks.len() > 1 {
            kinds = kinds.within(blocks);
        }
        let mut block_of = vec![0; kinds.symbols.len()];
        kinds.of_row.iter().zip(blocks).for_each(|(&kind, &block)| block_of[kind] = block);
        let exchange = Exchange::new(&kinds, self.table.runs(), states, &topology.allowed);
        let affordable = (EXCHANGE_BUDGET / (block_of.len() * states * states)).max(1);
        let attempts =
            if is_thorough { (8 * affordable).min(64) } else { affordable.min(rng.random_range(1..=8)) };
        let results = (0..attempts).map(|_| exchange.run(|kind| &topology.blocks[block_of[kind]], rng));
        let (state_of, _) = results.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        let labels: Vec<_> = kinds.of_row.iter().map(|&kind| state_of[kind]).collect();
        let partition = Partition::hard(&labels, states, &self.table);
        // The exchange has matched the groups to a mask already, but not to labels or to given probabilities.
        match topology.allowed.is_empty() || !self.table.labels.is_empty() {
            true => self.build(partition, rng),
            false => self.fit_states(partition, rng),
        }
    }

    /// An emission in which some states share a distribution.
    fn tied_emission(&self) -> Option<&Emission> {
        self.pooled.emissions.iter().find(|emission| emission.parameters().states() < emission.states())
    }

    /// A group of rows that look alike for each distribution of a tied emission. The states that share it take turns
    /// within each visit, or else take whole visits by their length.
    fn by_distributions(&self, index: usize, rng: &mut Rng) -> Result<Model> {
        let Some(emission) = self.tied_emission() else {
            return self.build(self.by_similarity(index, rng), rng);
        };
        let (states, runs) = (self.pooled.states(), Vec::from_iter(self.table.runs().iter()));
        let mut members = vec![Vec::new(); emission.parameters().states()];
        (0..states).for_each(|state| members[emission.distribution_of(state)].push(state));
        members.shuffle(rng);
        let window = if self.features.is_symbolic || index % 4 == 3 { self.window(rng).min(16) } else { 1 };
        let groups = self.features.levels.smoothed(&runs, window).cluster(members.len(), rng);
        let visits = Vec::from_iter(runs.iter().flat_map(|run| groups[run.clone()].chunk_by(|a, b| a == b)));
        let mut lengths = vec![Vec::new(); members.len()];
        visits.iter().for_each(|visit| lengths[visit[0]].push(visit.len()));
        lengths.iter_mut().for_each(|lengths| lengths.sort_unstable());
        let label = |visit: &[usize], row: usize| {
            let (own, lengths) = (&members[visit[0]], &lengths[visit[0]]);
            let rank = lengths.partition_point(|&length| length < visit.len());
            own[if index.is_multiple_of(2) {
                row * own.len() / visit.len()
            } else {
                rank * own.len() / lengths.len()
            }]
        };
        let labels: Vec<_> =
            visits.iter().flat_map(|visit| (0..visit.len()).map(|row| label(visit, row))).collect();
        self.fit_states(Partition::hard(&labels, states, &self.table), rng)
    }

    /// Groups of rows that look alike together with their neighbours. This tells states whose values overlap, if each
    /// has its own place in a cycle.
    fn by_context(&self, index: usize, rng: &mut Rng) -> Partition {
        let (levels, states) = (&self.features.levels, self.pooled.states());
        let reach = ((MOST_CONTEXT_COLUMNS / levels.width() - 1) / 2).saturating_sub(index % 3).max(1);
        Partition::hard(&levels.with_neighbours(reach).cluster(states, rng), states, &self.table)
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
