//! Variations: starts that are made by changing one part of the best fit so far.

use rand::RngExt;

use super::state_split::StateSplit;
use crate::fit::init::{Initializer, Partition, copy_emissions};
use crate::{Axis, Model, Parameter, Result, Rng, Start, Status};

/// A log-density this far below a row's best counts as no worse, so that one outlier decides nothing.
const WORST: f64 = 100.0;
/// With at most this many states, each is split in turn, whatever the sample says that it would gain.
const FEW_STATES: usize = 5;
/// One attempt in this many makes a catch-all, which is expected to last this many rows.
const CATCH_ALL_EVERY: usize = 11;
const CATCH_ALL_DWELL: f64 = 4.0;

/// A move that is made fewer times than this may be confined to a narrow range of its covariates. It is steepened
/// until its log-odds have this standard deviation.
const RARE_MOVE: f64 = 25.0;
const STEEP: f64 = 16.0;

/// A fit, with its posteriors and expected moves on the sampled rows.
pub(in crate::fit) struct Decoding {
    model: Model,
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
    /// Decodes the sampled rows. With `smallest_first`, the states with least data are the first to be merged, whatever that costs.
    pub fn decode(&self, model: &Model, smallest_first: bool) -> Result<Decoding> {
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
        Ok(Decoding { model, states, posteriors, flows, labels, fits, merges })
    }

    /// Merges one state and splits another. The first attempts take the most promising pair; later ones are more random.
    pub fn merge_and_split(&self, decoding: &Decoding, attempt: usize, rng: &mut Rng) -> Result<Model> {
        let (states, cuts) = (decoding.states, self.cuts());
        let mut rank =
            |count: usize, wander: f64| (0..attempt).take_while(|_| rng.random_bool(wander)).count() % count;
        let (freed, partner) = decoding.merges[rank(states, 0.3)];
        // The sample may be too small to show which state to split.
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
        let block_of = &self.topology.block_of;
        splits.retain(|&state| state != freed && state != partner && block_of[state] == block_of[freed]);
        let split = splits.get(split_rank % (splits.len() + 1)).copied().unwrap_or(partner);
        for (row, &half) in weights.chunks_mut(states).zip(&halves.labels) {
            row[freed] = row[split] * if half / 2 == split { (half % 2) as f64 } else { 0.5 };
            row[split] -= row[freed];
        }
        halves.share(&mut flows, split, freed);
        self.rebuild(decoding, Partition { weights, flows, blur: 0.0 }, &[freed, partner, split], rng)
    }

    /// A start from a partition that differs from the fit's in the `changed` states. The other states keep their
    /// mixtures, since a new guess at each would be one more chance of a poor optimum.
    fn rebuild(
        &self,
        decoding: &Decoding,
        partition: Partition,
        changed: &[usize],
        rng: &mut Rng,
    ) -> Result<Model> {
        if self.components() == 1 || self.topology.order.is_some() {
            return self.build(partition, rng);
        }
        let kept = Vec::from_iter((0..decoding.states).filter(|state| !changed.contains(state)));
        let mut model = self.fit_states(partition, rng)?;
        copy_emissions(&decoding.model, &mut model, &kept);
        self.template.open(&mut model, 1e-3);
        Ok(model)
    }

    /// Gives each row the state that most of its neighbours have. This returns to a state a mixture component that
    /// another has taken, which the fit shows as rapid switching between the two.
    pub fn smooth_path(&self, decoding: &Decoding, rng: &mut Rng) -> Result<Model> {
        let (states, reach) = (decoding.states, rng.random_range(2..=5));
        let (mut labels, mut gained, mut rows) = (Vec::new(), vec![0; states], vec![0; states]);
        for (run, row) in
            self.table.runs().iter().flat_map(|run| run.clone().map(move |row| (run.clone(), row)))
        {
            let near =
                &decoding.labels[row.saturating_sub(reach).max(run.start)..run.end.min(row + reach + 1)];
            let votes = |state: &&usize| near.iter().filter(|other| other == state).count();
            let (own, majority) = (decoding.labels[row], near.iter().max_by_key(votes));
            let state = *majority.filter(|state| votes(state) > votes(&&own)).unwrap_or(&own);
            gained[state] += usize::from(state != own);
            rows[state] += 1;
            labels.push(state);
        }
        let changed = Vec::from_iter((0..states).filter(|&state| 10 * gained[state] > rows[state]));
        self.rebuild(decoding, Partition::hard(&labels, states, &self.table), &changed, rng)
    }

    /// Keeps the fit's division of the sequences among the chain's blocks, and groups each block's rows anew. The
    /// blocks may differ in size or form, so one attempt in three swaps two of them.
    pub fn regroup_blocks(&self, decoding: &Decoding, attempt: usize, rng: &mut Rng) -> Result<Model> {
        let count = self.topology.blocks.len();
        let mut numbers = Vec::from_iter(0..count);
        if attempt % 3 == 1 {
            let first = rng.random_range(0..count);
            numbers.swap(first, (first + rng.random_range(1..count)) % count);
        }
        let blocks = decoding.labels.iter().map(|&state| numbers[self.topology.block_of[state]]);
        self.by_exchange(&Vec::from_iter(blocks), attempt < 2, rng)
    }

    /// Makes the freed state broad and rare. EM then takes it to the rows that no state explains, even if the
    /// sample has none of them.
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
    /// elsewhere. The states whose rows are likelier under the new guess take it, or else one random state does.
    pub fn reseed(&self, decoding: &Decoding, attempt: usize, rng: &mut Rng) -> Result<Model> {
        let (states, mut model) = (decoding.states, decoding.model.clone());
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
        self.template.restart(&mut model, false)?;
        self.template.open(&mut model, 1e-3);
        Ok(model)
    }

    /// The moves that depend on covariates and are seldom made in data of so many `frames`, rarest first.
    pub fn rare_moves(&self, decoding: &Decoding, frames: usize) -> Vec<usize> {
        let (transitions, scale) = (&self.pooled.transitions, frames as f64 / self.table.rows() as f64);
        let Some(coefficients) = transitions.parameters().list().iter().find(|one| is_regression(one)) else {
            return Vec::new();
        };
        let (terms, flow) =
            (coefficients.shape()[1], |(from, to)| scale * decoding.flows[from * decoding.states + to]);
        let flows = Vec::from_iter(transitions.direct_moves().iter().map(flow));
        let is_free = |number: usize| {
            (number * terms..(number + 1) * terms).all(|index| coefficients.status(index) != Status::Held)
        };
        let mut rare = ranking(flows.iter().copied());
        rare.retain(|&number| flows[number] < RARE_MOVE && is_free(number));
        rare
    }

    /// The fit with one move's slopes made much steeper, and its mean odds kept. The few times that a rare move is
    /// made can often be explained either by a gentle trend or by a threshold, and EM does not cross between the two.
    pub fn steepen(&self, model: &Model, number: usize) -> Model {
        let (mut model, width) = (model.clone(), model.transitions.width());
        let covariates = self.table.columns(model.transition_columns());
        if let Some(coefficients) = model.parameters_mut().find(|one| is_regression(one)) {
            let terms = coefficients.row_len();
            let (intercept, slopes) = coefficients.values_mut()[number * terms..][..terms].split_at_mut(1);
            let effect =
                |row: &[f64]| row.iter().zip(&*slopes).map(|(value, slope)| value * slope).sum::<f64>();
            let effects =
                Vec::from_iter(covariates.chunks(width).map(effect).filter(|effect| effect.is_finite()));
            let mean = effects.iter().sum::<f64>() / effects.len() as f64;
            let variance =
                effects.iter().map(|effect| (effect - mean).powi(2)).sum::<f64>() / effects.len() as f64;
            let (factor, highest) =
                (STEEP / variance.sqrt(), effects.iter().copied().fold(f64::MIN, f64::max));
            let log_total = |factor: f64| {
                factor * highest
                    + effects.iter().map(|effect| (factor * (effect - highest)).exp()).sum::<f64>().ln()
            };
            if factor.is_finite() {
                intercept[0] += log_total(1.0) - log_total(factor);
                slopes.iter_mut().for_each(|slope| *slope *= factor);
            }
        }
        model
    }

    /// The fit with its probabilities moved away from zero, where EM hardly changes them. One first state is
    /// favoured, since EM soon settles on one although each may lead to another optimum.
    pub fn perturb(&self, model: &Model, attempt: usize, rng: &mut Rng) -> Model {
        let (mut model, states) = (model.clone(), model.states());
        if let Start::Free(startprob) = &mut model.parts.start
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

/// Whether a parameter has a free intercept and free slopes for each move.
fn is_regression(parameter: &Parameter) -> bool {
    !parameter.fixed && matches!(parameter.axes(), [Axis::Move(_), Axis::Term(_)])
}

/// The places of the values, smallest first.
fn ranking(values: impl Iterator<Item = f64>) -> Vec<usize> {
    let mut pairs: Vec<_> = values.enumerate().collect();
    pairs.sort_by(|a, b| a.1.total_cmp(&b.1));
    pairs.into_iter().map(|(place, _)| place).collect()
}
