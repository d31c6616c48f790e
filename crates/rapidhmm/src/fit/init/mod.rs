//! First guesses. A sample of rows is partitioned among the states, and each state is fitted to its rows.

mod alike;
pub(super) mod exchange;
mod features;
pub(crate) mod point_set;
mod regimes;
pub(super) mod rows;
pub(super) mod starts;
pub(super) mod template;
pub(super) mod topology;

use rand::{RngExt, SeedableRng};

pub(super) use self::alike::alike_states;
use self::features::Features;
use self::rows::SampledRows;
use self::template::Template;
use self::topology::{MOST_FOR_FLOWS, Topology};
use crate::fit::Dataset;
use crate::fit::sample::RUNS;
use crate::{Model, Parameter, Result, Rng, Status, Support, memory};

/// The rows that guesses are made from: at least the first number, and more for a model of many parameters,
/// while the tables of inputs and of weights stay within the second.
const FEWEST_ROWS: usize = 4096;
const MOST_VALUES: usize = 1 << 20;
/// The share of every row that all states get in an emission of symbols, whose groups would otherwise shut
/// each other's symbols out.
const SYMBOL_BLUR: f64 = 0.1;
/// The most states for which every group is tried in every state.
const MOST_FOR_MATCHING: usize = 12;
/// The moves out of a state that are added to those seen.
const EXTRA_MOVES: f64 = 1.0;

/// How the sampled rows are shared among as many groups as there are states.
pub(in crate::fit) struct Partition {
    /// Rows × groups.
    pub weights: Vec<f64>,
    /// Groups × groups: how often one follows another. Empty for very many states.
    pub flows: Vec<f64>,
    /// The share of every row that all groups get.
    pub blur: f64,
}

impl Partition {
    /// Each row wholly in one group.
    pub fn hard(labels: &[usize], groups: usize, table: &SampledRows) -> Self {
        let mut weights = vec![0.0; labels.len() * groups];
        labels.iter().enumerate().for_each(|(row, label)| weights[row * groups + label] = 1.0);
        let mut flows = Vec::new();
        if groups <= MOST_FOR_FLOWS {
            flows.resize(groups * groups, 0.0);
            let pairs = table.runs().iter().flat_map(|run| labels[run].windows(2));
            pairs.for_each(|pair| flows[pair[0] * groups + pair[1]] += 1.0);
        }
        Self { weights, flows, blur: 0.0 }
    }

    /// Each labelled row in the group of its state, and the other rows in none.
    pub fn of_labels(table: &SampledRows, states: usize) -> Self {
        let mut flows = vec![0.0; if states <= MOST_FOR_FLOWS { states * states } else { 0 }];
        for pair in table.runs().iter().flat_map(|run| table.labels[run].windows(2)) {
            if let ([Some(origin), Some(target)], false) = (pair, flows.is_empty()) {
                flows[origin * states + target] += 1.0;
            }
        }
        Self { weights: vec![0.0; table.rows() * states], flows, blur: 1.0 / table.rows() as f64 }
    }

    /// The same partition, in which group `groups[k]` is numbered k.
    fn renumbered(self, groups: &[usize]) -> Self {
        let count = groups.len();
        let permute = |row: &[f64]| Vec::from_iter(groups.iter().map(|&group| row[group]));
        let origins = groups.iter().filter_map(|group| self.flows.get(group * count..(group + 1) * count));
        Self {
            weights: self.weights.chunks(count).flat_map(permute).collect(),
            flows: origins.flat_map(permute).collect(),
            ..self
        }
    }

    /// Replaces the flows by random ones.
    pub fn with_random_flows(mut self, rng: &mut Rng) -> Self {
        self.flows.iter_mut().for_each(|flow| *flow = 100.0 * rng.sample::<f64, _>(rand_distr::Exp1));
        self
    }
}

/// Everything that starts are made from: the model as it was given, a sample of rows, and what is derived from them.
pub(in crate::fit) struct Initializer {
    pub template: Template,
    pub table: SampledRows,
    pub topology: Topology,
    pub features: Features,
    /// The model with every state fitted to all rows alike.
    pub pooled: Model,
    /// Whether the start values leave some states the same.
    pub has_alike_states: bool,
    /// A start that comes before all others.
    pub suggestion: Option<Model>,
}

impl Initializer {
    pub fn new(model: &Model, data: &dyn Dataset) -> Result<Self> {
        let (states, width) = (model.states(), row_width(model));
        let topology = Topology::new(model)?;
        // Symbols that last give few moves for their rows.
        let is_symbolic = model.emissions.iter().all(|emission| has_symbols(emission.family().support()));
        let (mut fewest, mut runs) = (if is_symbolic { 4 * FEWEST_ROWS } else { FEWEST_ROWS }, RUNS);
        if topology.order.is_some() {
            // A long sequence visits each state of a one-way chain only once, so a few long runs could miss one.
            let length = data.frames() / data.sequences().count();
            (fewest, runs) = ((64 * length).clamp(2 * FEWEST_ROWS, 8 * FEWEST_ROWS), 1024);
        }
        let rows = (8 * model.free_parameters()).max(fewest).min(MOST_VALUES / width.max(states));
        let rows = rows.max((2 * states).min(8 * MOST_VALUES / states)).max(16);
        let table = SampledRows::new(model, data, rows, runs)?;
        // A guess at a mixture keeps a few tables of each row's weight in each component.
        let (rows, components) = (table.rows(), states * most_components(model));
        memory::check_room::<f64>(
            8 * rows * components,
            format_args!("first guesses at {components} components from {rows} rows"),
        )?;
        let template = Template::new(model, &table.data, &table.inputs);
        let pooled = template.guess(&template.model, |pooled| {
            let weights = vec![1.0 / states as f64; table.rows() * states];
            for (emission, inputs) in pooled.parts.emissions.iter_mut().zip(&table.inputs) {
                emission.guess(inputs, &weights, &mut Rng::seed_from_u64(0))?;
            }
            template.open(pooled, 1.0 / (table.rows() + 1) as f64);
            Ok(())
        })?;
        let features = Features::new(&pooled, &table, data)?;
        let mut initializer =
            Self { template, table, topology, features, pooled, has_alike_states: false, suggestion: None };
        if initializer.has_given_emissions() {
            // Values that are not given come from different rows for each state, so they tell states apart.
            let rng = &mut Rng::seed_from_u64(0);
            let sets = alike_states(&initializer.start(1, rng)?, &initializer.table.data)?;
            initializer.has_alike_states = !sets.is_empty();
        }
        Ok(initializer)
    }

    /// The most components that a state's emission is a mixture of.
    pub fn components(&self) -> usize {
        most_components(&self.pooled)
    }

    /// The model whose states are the groups, matched to the mask, the labels and the values that are given.
    pub fn build(&self, partition: Partition, rng: &mut Rng) -> Result<Model> {
        let states = self.pooled.states();
        let assigned = self.topology.assign(
            &self.table,
            &partition.weights,
            &partition.flows,
            &self.fits(&partition, rng)?,
        );
        let mut groups = vec![0; states];
        assigned.iter().enumerate().for_each(|(group, &state)| groups[state] = group);
        self.fit_states(partition.renumbered(&groups), rng)
    }

    /// Groups × states: the log-likelihood of each group's rows in each state, once the state's free values are fitted
    /// to them. It is empty unless given or held values make that depend on the state.
    fn fits(&self, partition: &Partition, rng: &mut Rng) -> Result<Vec<f64>> {
        let (states, emissions) = (self.pooled.states(), self.pooled.emissions.iter());
        let is_set = |one: &Parameter, index: usize| one.given || one.status(index) == Status::Held;
        let names_states = |one: &Parameter| {
            let first = |index: usize| index % one.state_len();
            let differs = |index: usize| {
                (is_set(one, index), one.values()[index])
                    != (is_set(one, first(index)), one.values()[first(index)])
            };
            one.has_states()
                && (0..one.values().len())
                    .any(|index| (is_set(one, index) || is_set(one, first(index))) && differs(index))
        };
        if states > MOST_FOR_MATCHING
            || !emissions.flat_map(|emission| emission.parameters().list()).any(names_states)
        {
            return Ok(Vec::new());
        }
        let (mut fits, mut densities) = (vec![0.0; states * states], vec![0.0; partition.weights.len()]);
        for shift in 0..states {
            let mut weights = partition.weights.clone();
            weights.chunks_mut(states).for_each(|row| row.rotate_left(shift));
            let model = self
                .template
                .guess(&self.pooled, |model| self.guess_emissions(model, &weights, partition.blur, rng))?;
            model.log_densities_into(&self.table.data, &mut densities)?;
            for (cell, (weight, density)) in weights.iter().zip(&densities).enumerate() {
                fits[(cell + shift) % states * states + cell % states] += weight * density.max(-1e6);
            }
        }
        Ok(fits)
    }

    /// The model in which state k is fitted to group k, and to the rows that are labelled k.
    pub fn fit_states(
        &self,
        Partition { mut weights, flows, blur }: Partition,
        rng: &mut Rng,
    ) -> Result<Model> {
        let states = self.pooled.states();
        for (row, label) in weights.chunks_mut(states).zip(&self.table.labels) {
            if let Some(state) = *label {
                row.fill(0.0);
                row[state] = 1.0;
            }
        }
        let flow = |origin: usize, target: usize| match flows.is_empty() {
            true => f64::from(origin == target),
            false => flows[origin * states + target],
        };
        let mut model = self.template.guess(&self.pooled, |model| {
            self.guess_emissions(model, &weights, blur, rng)?;
            guess_transitions(model, flow)?;
            self.template.open(model, 1.0 / (self.table.rows() + 1) as f64);
            Ok(())
        })?;
        if self.has_alike_states {
            self.separate_alike_states(&mut model, &weights, rng)?;
        }
        Ok(model)
    }

    /// Fits the emissions to the rows' weights in the states.
    pub fn guess_emissions(
        &self,
        model: &mut Model,
        weights: &[f64],
        blur: f64,
        rng: &mut Rng,
    ) -> Result<()> {
        let states = model.states() as f64;
        for (emission, inputs) in model.parts.emissions.iter_mut().zip(&self.table.inputs) {
            let blur = if has_symbols(emission.family().support()) { blur.max(SYMBOL_BLUR) } else { blur };
            let blurred: Vec<_> =
                weights.iter().map(|weight| weight * (1.0 - blur) + blur / states).collect();
            emission.guess(inputs, &blurred, rng)?;
        }
        Ok(())
    }
}

fn has_symbols(support: Support) -> bool {
    matches!(support, Support::Symbol(_) | Support::Binary)
}

fn most_components(model: &Model) -> usize {
    model.emissions.iter().map(|emission| emission.family().components()).max().unwrap_or(1)
}

/// Copies the emissions' values in these states from one model to another of the same form.
pub(in crate::fit) fn copy_emissions(source: &Model, target: &mut Model, states: &[usize]) {
    for (emission, source) in target.parts.emissions.iter_mut().zip(&source.emissions) {
        let pairs = emission.parameters_mut().list_mut().iter_mut().zip(source.parameters().list());
        for (parameter, from) in pairs.filter(|(parameter, _)| !parameter.is_shared()) {
            for first in states.iter().map(|&state| source.distribution_of(state) * from.state_len()) {
                let own = first..first + from.state_len();
                parameter.values_mut()[own.clone()].copy_from_slice(&from.values()[own]);
            }
        }
    }
}

/// The numbers that a row brings: the emissions' inputs, and the columns of the transitions and the start.
pub(in crate::fit) fn row_width(model: &Model) -> usize {
    let lagged = model.emissions.iter().map(|emission| emission.width() * emission.family().lags());
    model.start_columns().end + lagged.sum::<usize>()
}

/// Guesses the transitions from the flows along the moves that exist.
pub(in crate::fit) fn guess_transitions(model: &mut Model, flow: impl Fn(usize, usize) -> f64) -> Result<()> {
    let moves = model.transitions.moves();
    let count = |(origin, target)| flow(origin, target) + EXTRA_MOVES / moves.out_of(origin).len() as f64;
    let counts: Vec<_> = moves.iter().map(count).collect();
    model.parts.transitions.guess(&counts)
}
