//! Starts made from a fit: two states that say the same become one, and a state that says too much becomes two.

use rand::RngExt;

use super::state_split::StateSplit;
use crate::fit::init::{Initializer, Partition, copy_emissions};
use crate::{Model, Result, Rng};

/// A log-density this far below a row's best counts as no worse, so that one outlier decides nothing.
const WORST: f64 = 100.0;
const FEW_STATES: usize = 5;
/// One attempt in this many makes a catch-all, which is expected to last this many rows.
const CATCH_ALL_EVERY: usize = 11;
const CATCH_ALL_DWELL: f64 = 4.0;

/// How a fit sees the rows of the table.
pub(in crate::fit) struct Decoding {
    states: usize,
    posteriors: Vec<f64>,
    flows: Vec<f64>,
    /// Each row's likeliest state, and its log-density there.
    labels: Vec<usize>,
    fits: Vec<f64>,
    /// Each state with the one that could best stand in for it, cheapest first.
    merges: Vec<(usize, usize)>,
}

impl Initializer {
    /// With `smallest_first`, the states with least data are the first to be merged, whatever that costs.
    pub fn read(&self, model: &Model, smallest_first: bool) -> Result<Decoding> {
        let (states, rows, mut model) = (model.states(), self.table.rows(), model.clone());
        self.template.restart(&mut model, true)?;
        self.template.open(&mut model, 1e-6);
        let (mut posteriors, mut densities) = (vec![0.0; rows * states], vec![0.0; rows * states]);
        let statistics = model.expect_into(&self.table.data, &mut posteriors, None)?;
        model.log_densities_into(&self.table.data, &mut densities)?;
        let likeliest = |row: &[f64]| (0..states).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0);
        let labels: Vec<_> = posteriors.chunks(states).map(likeliest).collect();
        let fits = labels.iter().zip(densities.chunks(states)).map(|(&state, row)| row[state]).collect();

        let mut losses = vec![0.0; states * states];
        for (&state, row) in labels.iter().zip(densities.chunks(states)) {
            let lost = losses[state * states..].iter_mut().zip(row);
            lost.for_each(|(loss, other)| *loss += (row[state] - other).clamp(-WORST, WORST));
        }
        (0..states).for_each(|state| losses[state * states + state] = f64::INFINITY);
        let flows = model.transitions.moves().to_dense(&model.flows(&statistics))?;
        if self.topology.order.is_some() || self.topology.blocks.len() > 1 {
            // Where the chain cannot go back and forth, only a neighbour can take over a state's rows.
            let is_apart = |cell: usize| flows[cell] + flows[cell % states * states + cell / states] < 0.5;
            (0..losses.len())
                .filter(|&cell| is_apart(cell))
                .for_each(|cell| losses[cell] += WORST * rows as f64);
        }
        let partners: Vec<_> = losses.chunks(states).map(|row| ranking(row.iter().copied())[0]).collect();
        let costs = match smallest_first {
            true => model.occupancy(&statistics),
            false => (0..states).map(|state| losses[state * states + partners[state]]).collect(),
        };
        let merges = ranking(costs.into_iter()).into_iter().map(|state| (state, partners[state])).collect();
        Ok(Decoding { states, posteriors, flows, labels, fits, merges })
    }

    /// Merges one state and splits another. The first attempts take the most promising pair; later ones wander.
    pub fn merge_and_split(&self, decoding: &Decoding, attempt: usize, rng: &mut Rng) -> Result<Model> {
        let (states, cuts) = (decoding.states, self.cuts());
        let mut rank =
            |count: usize, wander: f64| (0..attempt).take_while(|_| rng.random_bool(wander)).count() % count;
        let (freed, partner) = decoding.merges[rank(states, 0.3)];
        // The table may be too small to show which state to split, so a few states are all tried in turn.
        let split_rank = match states {
            3..=FEW_STATES if attempt % 5 != 4 => (attempt + attempt / cuts.len()) % (states - 2),
            _ => rank(states - 1, 0.6),
        };
        let (mut weights, mut flows) = (decoding.posteriors.clone(), decoding.flows.clone());
        for row in weights.chunks_mut(states).chain(flows.chunks_mut(states)) {
            row[partner] += std::mem::take(&mut row[freed]);
        }
        for target in 0..states {
            flows[partner * states + target] += std::mem::take(&mut flows[freed * states + target]);
        }

        if attempt % CATCH_ALL_EVERY == 1 && self.topology.order.is_none() {
            return self.catch_all(Partition { weights, flows, blur: 0.0 }, freed, rng);
        }
        let merged = decoding.labels.iter().map(|&state| if state == freed { partner } else { state });
        let halves = self.split_states(&merged.collect::<Vec<_>>(), cuts[attempt % cuts.len()], rng);
        let mut splits = ranking(self.gains(decoding, &halves, rng)?.into_iter().map(|gain| -gain));
        // Splitting what was just merged is the last resort.
        splits.retain(|&state| state != freed && state != partner);
        let split = splits.get(split_rank).copied().unwrap_or(partner);
        for (row, &half) in weights.chunks_mut(states).zip(&halves.labels) {
            row[freed] = row[split] * if half / 2 == split { (half % 2) as f64 } else { 0.5 };
            row[split] -= row[freed];
        }
        halves.share(&mut flows, split, freed);
        self.build(Partition { weights, flows, blur: 0.0 }, rng)
    }

    /// Keeps the fit's division of the sequences among the chain's blocks, and groups each block's rows anew. The
    /// blocks may differ in size or form, so every other attempt swaps two of them.
    pub fn regroup_blocks(&self, decoding: &Decoding, attempt: usize, rng: &mut Rng) -> Result<Model> {
        let (blocks, mut block_of) = (&self.topology.blocks, vec![0; decoding.states]);
        let mut numbers = Vec::from_iter(0..blocks.len());
        if attempt % 2 == 1 {
            let first = rng.random_range(0..blocks.len());
            numbers.swap(first, (first + rng.random_range(1..blocks.len())) % blocks.len());
        }
        blocks
            .iter()
            .zip(numbers)
            .for_each(|(states, block)| states.iter().for_each(|&state| block_of[state] = block));
        self.by_neighbours(
            &Vec::from_iter(decoding.labels.iter().map(|&state| block_of[state])),
            attempt < 2,
            rng,
        )
    }

    /// Makes the freed state broad and rare. EM then takes it to the rows that no state explains, even if the
    /// table has none of them.
    fn catch_all(&self, mut partition: Partition, freed: usize, rng: &mut Rng) -> Result<Model> {
        let states = self.pooled.states();
        partition.weights.chunks_mut(states).for_each(|row| row[freed] = 1.0);
        partition.flows[freed * states + freed] = CATCH_ALL_DWELL;
        self.build(partition, rng)
    }

    /// What the log-likelihood of each state's rows gains if the state is split.
    fn gains(&self, decoding: &Decoding, halves: &StateSplit, rng: &mut Rng) -> Result<Vec<f64>> {
        let (states, labels) = (decoding.states, &halves.labels);
        let mut gains: Vec<_> = (0..states).map(|state| halves.gain(state)).collect();
        // With three states or fewer there is no choice to make.
        for side in (0..2).filter(|_| states > 3) {
            let rows =
                (0..labels.len()).filter(|&row| labels[row] % 2 == side).map(|row| (row, labels[row] / 2));
            let mut table = vec![0.0; labels.len() * states];
            rows.clone().for_each(|(row, state)| table[row * states + state] = 1.0);
            let model =
                self.template.guess(&self.pooled, |model| self.guess_emissions(model, &table, 0.0, rng))?;
            model.log_densities_into(&self.table.data, &mut table)?;
            for (row, state) in rows {
                gains[state] += (table[row * states + state] - decoding.fits[row]).clamp(-WORST, WORST);
            }
        }
        Ok(gains)
    }

    /// The fit with emissions guessed anew from each state's rows, so that a mixture's components can settle
    /// elsewhere. All states that gain by it at once take the guess, or else one state does.
    pub fn reseed(&self, model: &Model, decoding: &Decoding, attempt: usize, rng: &mut Rng) -> Result<Model> {
        let (states, mut model) = (decoding.states, model.clone());
        let guess = self
            .template
            .guess(&model, |guess| self.guess_emissions(guess, &decoding.posteriors, 0.0, rng))?;
        let (mut densities, mut gains) = (vec![0.0; decoding.posteriors.len()], vec![0.0; states]);
        guess.log_densities_into(&self.table.data, &mut densities)?;
        for ((&state, fit), row) in decoding.labels.iter().zip(&decoding.fits).zip(densities.chunks(states)) {
            gains[state] += (row[state] - fit).clamp(-WORST, WORST);
        }
        let mut renewed: Vec<_> = (0..states).filter(|&state| gains[state] > 0.0).collect();
        if renewed.is_empty() || attempt % 4 == 3 {
            renewed = vec![rng.random_range(0..states)];
        }
        copy_emissions(&guess, &mut model, &renewed);
        self.template.open(&mut model, 1e-3);
        Ok(model)
    }

    /// The fit with its faded outcomes brought back, and with one first state favoured: EM settles early on
    /// one, although each may lead to another optimum.
    pub fn perturb(&self, model: &Model, attempt: usize, rng: &mut Rng) -> Model {
        let (mut model, states) = (model.clone(), model.states());
        if let Some(startprob) = model.parts.start.parameter_mut()
            && !startprob.fixed
            && !startprob.is_constrained()
        {
            let favourite = (attempt > 0).then(|| rng.random_range(0..states));
            for (state, probability) in
                startprob.values_mut().iter_mut().enumerate().filter(|(_, p)| **p > 0.0)
            {
                *probability = if favourite.is_none_or(|favourite| state == favourite) { 1.0 } else { 1e-9 };
            }
        }
        self.template.open(&mut model, if attempt.is_multiple_of(2) { 0.02 } else { 0.2 });
        model
    }
}

/// The places of the values, smallest first.
fn ranking(values: impl Iterator<Item = f64>) -> Vec<usize> {
    let mut pairs: Vec<_> = values.enumerate().collect();
    pairs.sort_by(|a, b| a.1.total_cmp(&b.1));
    pairs.into_iter().map(|(place, _)| place).collect()
}
