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
    /// k-means on the values.
    KMeans,
    /// Slices along the principal axis of the ranks, for states that overlap and for data with outliers.
    Quantiles,
    /// k-means on moving averages, for states that last but in which single rows say little.
    MovingAverages,
    /// k-means on moving averages of squares and products, for states that differ in variance, correlation or slope.
    MovingSpreads,
    /// k-means on each row together with its neighbours, for overlapping states that each have a place in a cycle.
    Context,
    /// The nearest of some random rows, with random transitions.
    RandomCentres,
    /// The best cuts in time by level, by spread, and then random cuts, for a chain that never goes back.
    Segments,
    /// See [`Initializer::by_repeated_values`].
    RepeatedValues,
    /// See [`Initializer::by_exchange`].
    Exchange,
    /// See [`Initializer::by_distributions`].
    Distributions,
}

impl Initializer {
    /// The one start of a fit that does not search. It keeps every value that is given.
    pub fn first_guess(&self, rng: &mut Rng) -> Result<Model> {
        self.start(usize::from(self.has_alike_states && self.suggestion.is_none()), rng)
    }

    /// Start number `index`. The first few are the likeliest to be right.
    pub fn start(&self, index: usize, rng: &mut Rng) -> Result<Model> {
        let index = match (&self.suggestion, index) {
            (Some(model), 0) => return Ok(model.clone()),
            (Some(_), _) => index - 1,
            (None, _) => index,
        };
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
                self.by(methods[place], index, rng)
            }
        }
    }

    /// The methods that suit these data and this chain, in the order that they take turns.
    fn methods(&self) -> Vec<Method> {
        use Method::*;
        let mut methods = match self.topology.order {
            Some(_) => vec![Segments, Quantiles, Segments, KMeans, Segments, MovingAverages],
            None => vec![KMeans, Quantiles, MovingAverages, Context, MovingSpreads, RandomCentres],
        };
        methods
            .retain(|&method| method != Context || 3 * self.features.levels.width() <= MOST_CONTEXT_COLUMNS);
        let between = |methods: Vec<Method>, added: &[Method]| {
            methods.into_iter().flat_map(|method| [added, &[method]].concat()).collect()
        };
        if self.can_exchange() {
            methods =
                if self.topology.blocks.len() > 1 { vec![Exchange] } else { between(methods, &[Exchange]) };
        }
        if self.has_repeated_values() {
            methods.insert(1, RepeatedValues);
        }
        if self.tied_emission().is_some() && self.table.labels.is_empty() {
            methods = between(methods, &[Distributions]);
        }
        methods
    }

    /// Whether some of the states' emission parameters are given.
    pub fn has_given_emissions(&self) -> bool {
        let mut parameters = self.pooled.emissions.iter().flat_map(|emission| emission.parameters().list());
        parameters.any(|parameter| parameter.given && !parameter.is_shared())
    }

    /// A start by one method, which has made `index` starts before.
    fn by(&self, method: Method, index: usize, rng: &mut Rng) -> Result<Model> {
        let (features, states, rows) = (&self.features, self.pooled.states(), self.table.rows());
        let hard = |labels: Vec<usize>| Partition::hard(&labels, states, &self.table);
        let runs: Vec<_> = self.table.runs().iter().collect();
        let smoothed = |points: &PointSet, window: usize| points.smoothed(&runs, window);
        let (window, is_first) = (self.window(rng), index == 0);
        let partition = match method {
            Method::KMeans if features.is_symbolic => {
                hard(smoothed(&features.levels, window.min(16)).cluster(states, rng))
            }
            Method::KMeans => hard(features.levels.cluster(states, rng)),
            Method::Quantiles => {
                let points = smoothed(&features.ranks, if features.is_symbolic { 4 * window } else { 1 });
                hard(points.slice(&cuts(states, is_first, rng), if is_first { TURNS } else { 1 }, rng))
            }
            Method::MovingAverages => hard(smoothed(&features.levels, window).cluster(states, rng)),
            Method::MovingSpreads => hard(smoothed(&features.spreads, window.min(32)).cluster(states, rng)),
            Method::RandomCentres => {
                let centres = features.ranks.select((0..states).map(|_| rng.random_range(0..rows)));
                let (blur, partition) = (rng.random_range(0.05..0.5), hard(features.ranks.nearest(&centres)));
                Partition { blur, ..partition.with_random_flows(rng) }
            }
            Method::Context => {
                let reach = (MOST_CONTEXT_COLUMNS / features.levels.width() - 1) / 2;
                hard(
                    features
                        .levels
                        .with_neighbours(reach.saturating_sub(index % 3).max(1))
                        .cluster(states, rng),
                )
            }
            Method::Segments if index < 2 => {
                hard(self.segments([&features.levels, &features.spreads][index]))
            }
            Method::Segments => {
                let cuts = cuts(states, index == 2, rng);
                hard(
                    self.table
                        .positions()
                        .map(|position| cuts.partition_point(|&cut| cut <= position))
                        .collect(),
                )
            }
            Method::RepeatedValues => self.by_repeated_values(index, rng),
            Method::Exchange => return self.by_exchange(&self.divide_sequences(index, rng), is_first, rng),
            Method::Distributions => return self.by_distributions(index, rng),
        };
        self.build(partition, rng)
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
            let points = if index.is_multiple_of(2) { &self.features.levels } else { &self.features.ranks };
            let clusters = points.select(others.iter().copied()).cluster(states - taken, rng);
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

    /// For each row, the block of the chain that its sequence is put in. Sequences are clustered by their averages.
    /// With symbols, three starts in four instead give each block but one the sequences that reach some kind of row.
    fn divide_sequences(&self, index: usize, rng: &mut Rng) -> Vec<usize> {
        let (count, runs) = (self.topology.blocks.len(), Vec::from_iter(self.table.runs().iter()));
        if count == 1 {
            return vec![0; self.table.rows()];
        }
        let Some(kinds) = self.features.kinds.as_ref().filter(|_| !index.is_multiple_of(4)) else {
            return self.features.levels.smoothed(&runs, usize::MAX / 2).cluster(count, rng);
        };
        // The kinds that divide the sequences most evenly come first, and each is tried in each block.
        let (mut reached, mut last) = (vec![0; kinds.symbols.len()], vec![usize::MAX; kinds.symbols.len()]);
        for (number, run) in runs.iter().enumerate() {
            for &kind in &kinds.of_row[run.clone()] {
                reached[kind] += usize::from(std::mem::replace(&mut last[kind], number) != number);
            }
        }
        let mut ranked = Vec::from_iter(0..reached.len());
        ranked.sort_by_key(|&kind| reached[kind].abs_diff(runs.len() / count));
        ranked.truncate(self.pooled.states());
        let turn = index - index / 4 - 1;
        let mut blocks = vec![turn % count; self.table.rows()];
        for step in 1..count {
            let rank =
                if step == 1 { turn / count % ranked.len() } else { rng.random_range(0..ranked.len()) };
            for run in runs.iter().filter(|&run| kinds.of_row[run.clone()].contains(&ranked[rank])) {
                blocks[run.clone()].fill((turn + step) % count);
            }
        }
        blocks
    }

    /// Kinds of row, grouped by what precedes and follows them. Each row stays within its one of the chain's `blocks`.
    /// A `thorough` start is the best of many attempts, and the others vary more.
    pub fn by_exchange(&self, blocks: &[usize], is_thorough: bool, rng: &mut Rng) -> Result<Model> {
        let (states, topology) = (self.pooled.states(), &self.topology);
        let wider = self.features.wider_kinds.as_ref().filter(|_| is_thorough && topology.blocks.len() == 1);
        let runs = wider.map_or_else(|| self.table.runs().iter().collect(), |(_, runs)| runs.clone());
        let known = wider.map(|(kinds, _)| kinds).or(self.features.kinds.as_ref());
        let mut kinds = known.cloned().unwrap_or_else(|| {
            // A few more kinds than components, since k-means may put two in one cluster.
            let count = rng.random_range(states * self.components()..=2 * states * self.components());
            RowKinds::of_columns(&[self.features.levels.cluster(count, rng)])
        });
        if topology.blocks.len() > 1 {
            kinds = kinds.within(blocks);
        }
        let mut block_of = vec![0; kinds.symbols.len()];
        kinds.of_row.iter().zip(blocks).for_each(|(&kind, &block)| block_of[kind] = block);
        // What a forbidden move will cost depends on how long the symbols last, so starts differ in what they assume.
        let penalty = if is_thorough { 5.0 } else { rng.random_range(-1.5..2.5_f64).exp() };
        let exchange = Exchange::new(&kinds, &runs, states, &topology.allowed, penalty);
        let affordable = (EXCHANGE_BUDGET / (block_of.len() * states * states)).max(1);
        // The more kinds there are, the more local optima the exchange has.
        let enough = 1 << block_of.len().clamp(6, 10);
        let attempts =
            if is_thorough { (8 * affordable).min(enough) } else { affordable.min(rng.random_range(1..=8)) };
        let labels = exchange.best_of(attempts, |kind| &topology.blocks[block_of[kind]], rng);
        let partition = Partition::hard(&labels[..self.table.rows()], states, &self.table);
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
            return self.by(Method::KMeans, index, rng);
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

    /// Each sequence cut into one stretch for each state, within which the points' mean changes least.
    fn segments(&self, points: &PointSet) -> Vec<usize> {
        let (states, table) = (self.pooled.states(), &self.table);
        // Runs from one sequence are segmented together.
        let mut firsts: Vec<_> = (0..table.places.len())
            .filter(|&run| run == 0 || table.places[run].offset <= table.places[run - 1].offset)
            .map(|run| table.runs().starts()[run])
            .collect();
        firsts.push(table.rows());
        firsts.windows(2).flat_map(|ends| points.select(ends[0]..ends[1]).segment(states)).collect()
    }

    /// A length from 3 up, each doubling as likely as the next.
    pub fn window(&self, rng: &mut Rng) -> usize {
        let longest = (self.table.rows() / (8 * self.pooled.states())).clamp(4, LONGEST_WINDOW);
        rng.random_range(3_f64.ln()..(longest as f64).ln()).exp().round() as usize
    }
}

/// Ascending shares that cut the unit interval into `parts`, evenly or at random.
fn cuts(parts: usize, even: bool, rng: &mut Rng) -> Vec<f64> {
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
