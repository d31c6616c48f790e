//! Starts made from a fit: two states that say the same become one, and a state that says too much becomes two.

use rand::RngExt;

use super::guess::{Division, Guesser};
use super::starts::cuts;
use crate::{Model, Result, Rng, Start};

/// A log-density this far below a row's best counts as no worse, so that one outlier decides nothing.
const WORST: f64 = 100.0;

/// How a fit sees the rows of the table.
pub(super) struct Reading {
    states: usize,
    posteriors: Vec<f64>,
    flows: Vec<f64>,
    /// Each row's likeliest state, and its log-density there.
    labels: Vec<usize>,
    fits: Vec<f64>,
    /// Each state with the one that could best stand in for it, cheapest first.
    merges: Vec<(usize, usize)>,
}

impl Guesser {
    /// With `smallest_first`, the states with least data are the first to be merged, whatever that costs.
    pub fn read(&self, model: &Model, smallest_first: bool) -> Result<Reading> {
        let (states, rows, mut model) = (model.states(), self.table.rows(), model.clone());
        self.template.restart(&mut model, true)?;
        self.template.open(&mut model, 1e-6);
        let (mut posteriors, mut densities) = (vec![0.0; rows * states], vec![0.0; rows * states]);
        let statistics = model.expect_into(&self.table.data, &mut posteriors, None)?;
        model.log_densities_into(&self.table.data, &mut densities)?;
        let labels: Vec<_> =
            posteriors.chunks(states).map(|row| ranking(row.iter().map(|p| -p))[0]).collect();
        let fits = labels.iter().zip(densities.chunks(states)).map(|(&state, row)| row[state]).collect();

        let mut losses = vec![0.0; states * states];
        for (&state, row) in labels.iter().zip(densities.chunks(states)) {
            let lost = losses[state * states..].iter_mut().zip(row);
            lost.for_each(|(loss, other)| *loss += (row[state] - other).clamp(-WORST, WORST));
        }
        (0..states).for_each(|state| losses[state * states + state] = f64::INFINITY);
        let partners: Vec<_> = losses.chunks(states).map(|row| ranking(row.iter().copied())[0]).collect();
        let costs = match smallest_first {
            true => model.occupancy(&statistics),
            false => (0..states).map(|state| losses[state * states + partners[state]]).collect(),
        };
        let merges = ranking(costs.into_iter()).into_iter().map(|state| (state, partners[state])).collect();
        let flows = model.transitions.moves().to_dense(&statistics.moves)?;
        Ok(Reading { states, posteriors, flows, labels, fits, merges })
    }

    /// Merges one state and splits another. Attempt 0 takes the most promising pair; later ones wander.
    pub fn regroup(&self, reading: &Reading, attempt: usize, rng: &mut Rng) -> Result<Model> {
        let states = reading.states;
        let rank =
            |count: usize, rng: &mut Rng| (0..attempt).take_while(|_| rng.random_bool(0.5)).count() % count;
        let (freed, partner) = reading.merges[rank(states, rng)];
        let mut division =
            Division { weights: reading.posteriors.clone(), flows: reading.flows.clone(), blur: 0.0 };
        for row in division.weights.chunks_mut(states).chain(division.flows.chunks_mut(states)) {
            row[partner] += std::mem::take(&mut row[freed]);
        }
        for target in 0..states {
            division.flows[partner * states + target] +=
                std::mem::take(&mut division.flows[freed * states + target]);
        }

        let labels: Vec<_> =
            reading.labels.iter().map(|&state| if state == freed { partner } else { state }).collect();
        let (sides, switching) = self.halve(&labels, states, attempt, rng);
        let mut splits =
            ranking(self.gains(reading, &labels, &sides, &switching, rng)?.into_iter().map(|gain| -gain));
        splits.retain(|&state| state != freed && state != partner);
        splits.push(partner);
        let split = splits[rank(splits.len(), rng)];

        for ((row, &label), &side) in division.weights.chunks_mut(states).zip(&labels).zip(&sides) {
            row[freed] = row[split] * if label == split { f64::from(side) } else { 0.5 };
            row[split] -= row[freed];
        }
        let (flows, within) = (&mut division.flows, switching[split]);
        let staying = flows[split * states + split] / (within.as_flattened().iter().sum::<f64>());
        for other in 0..states {
            for (old, new) in [
                (split * states + other, freed * states + other),
                (other * states + split, other * states + freed),
            ] {
                flows[old] /= 2.0;
                flows[new] = flows[old];
            }
        }
        for (a, b) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            flows[[split, freed][a] * states + [split, freed][b]] = staying * within[a][b];
        }
        self.build(division, rng)
    }

    /// Cuts every state's rows in two. Returns each row's side, and for each state how often one side follows
    /// another.
    fn halve(
        &self,
        labels: &[usize],
        states: usize,
        attempt: usize,
        rng: &mut Rng,
    ) -> (Vec<bool>, Vec<[[f64; 2]; 2]>) {
        let (views, window) = (&self.views, self.window(rng));
        let kind = if views.is_symbolic && attempt.is_multiple_of(4) { 1 } else { attempt % 4 };
        let mut sides = vec![false; labels.len()];
        let mut members = vec![Vec::new(); states];
        labels.iter().enumerate().for_each(|(row, &state)| members[state].push(row));
        for rows in members.iter().filter(|rows| !rows.is_empty()) {
            let points = if kind == 2 { &views.spreads } else { &views.levels }.select(rows.iter().copied());
            let smoothed = || points.smoothed(std::slice::from_ref(&(0..rows.len())), window);
            let halves = match kind {
                0..=2 if self.layout.order.is_some() && self.table.places[0].length > labels.len() / 2 => {
                    points.segment(2)
                }
                0 => points.cluster(2, rng),
                1 | 2 => smoothed().cluster(2, rng),
                _ => points.slice(&cuts(2, false, rng), 1, rng),
            };
            rows.iter().zip(halves).for_each(|(&row, half)| sides[row] = half == 1);
        }
        let mut switching = vec![[[0.5; 2]; 2]; states];
        for (counts, rows) in switching.iter_mut().zip(&members) {
            rows.windows(2)
                .for_each(|pair| counts[usize::from(sides[pair[0]])][usize::from(sides[pair[1]])] += 1.0);
        }
        (sides, switching)
    }

    /// What each state's rows gain from having two states, less the cost of saying which.
    fn gains(
        &self,
        reading: &Reading,
        labels: &[usize],
        sides: &[bool],
        switching: &[[[f64; 2]; 2]],
        rng: &mut Rng,
    ) -> Result<Vec<f64>> {
        let states = reading.states;
        let cost = |&[a, b]: &[f64; 2]| a * (a / (a + b)).ln() + b * (b / (a + b)).ln();
        let mut gains: Vec<f64> = switching.iter().map(|counts| counts.iter().map(cost).sum()).collect();
        // With three states or fewer there is no choice to make.
        for side in [false, true].into_iter().filter(|_| states > 3) {
            let rows = (0..labels.len()).filter(|&row| sides[row] == side);
            let mut table = vec![0.0; labels.len() * states];
            rows.clone().for_each(|row| table[row * states + labels[row]] = 1.0);
            let halves =
                self.template.guess(&self.pooled, |model| self.guess_emissions(model, &table, 0.0, rng))?;
            halves.log_densities_into(&self.table.data, &mut table)?;
            for row in rows {
                gains[labels[row]] +=
                    (table[row * states + labels[row]] - reading.fits[row]).clamp(-WORST, WORST);
            }
        }
        Ok(gains)
    }

    /// The fit with its faded outcomes brought back, and with one first state favoured: EM settles early on
    /// one, although each may lead to another optimum.
    pub fn shake(&self, model: &Model, attempt: usize, rng: &mut Rng) -> Model {
        let (mut model, states) = (model.clone(), model.states());
        if let Start::Free(startprob) = &mut model.start
            && !startprob.fixed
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
