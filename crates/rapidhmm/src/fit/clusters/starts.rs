//! The starts of a mixture's search. Each puts some sequences in groups, and fits a cluster to each group.
//!
//! Sequences are compared by their *scores*: the gradients of their log-likelihoods under one model. Those of one
//! cluster all pull its parameters the same way, whether they differ from the rest in their moves or in what they emit.

use nalgebra::DMatrix;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::Problem;
use crate::fit::FitOptions;
use crate::fit::bounds::REOPENED;
use crate::fit::em::unless_invalid;
use crate::fit::init::point_set::PointSet;
use crate::parameter::Coordinates;
use crate::{Data, Error, Mixture, Model, Result, Rng, Start, runtime};

/// The most sequences that are put in groups, and the most numbers that their scores may take.
const MOST_SEQUENCES: usize = 1024;
const MOST_SCORES: usize = 1 << 20;
/// A score counts as at most this many standard deviations, so that no group is a single odd sequence.
const FURTHEST: f64 = 4.0;
/// In a start, the events that a cluster's group never showed have this probability in all.
const UNSEEN: f64 = 0.02;
/// The EM steps that adapt a model to a group.
const ADAPTING_STEPS: usize = 3;

/// What a start is made from.
#[derive(Clone, Copy, PartialEq)]
enum Recipe {
    /// Groups of similar scores under a model of all the sequences.
    Scores,
    /// Random groups. EM then moves the clusters apart in whichever way gains most.
    Random,
    /// Frees a cluster, and gives it part of another's sequences.
    Split,
    /// Searches anew for the states of one cluster.
    Refit,
    /// Lets two clusters of different forms trade their sequences.
    Swap,
    /// Moves every probability away from zero, where EM hardly changes it.
    Perturb,
}

pub(super) struct Starts<'a> {
    problem: &'a Problem<'a>,
    rng: Rng,
    /// For each cluster, its model as fitted to all the sequences of the first stage.
    pooled: Vec<Model>,
    /// Some of those sequences, with their scores under the first cluster's pooled model.
    chosen: Vec<usize>,
    scores: DMatrix<f64>,
    /// The starts made so far.
    pub made: usize,
    /// How many of them split a cluster, and how many refitted one.
    splits: usize,
    refits: usize,
}

impl<'a> Starts<'a> {
    pub fn new(problem: &'a Problem<'a>, data: &Data, mut rng: Rng) -> Result<Self> {
        let mut pooled = Vec::<Model>::new();
        for (cluster, &form) in problem.forms.iter().enumerate() {
            let model = pooled.get(form).cloned();
            pooled.push(model.map_or_else(|| fitted(problem, cluster, data, 8, &mut rng), Ok)?);
        }
        let chosen = some_of(Vec::from_iter(0..data.sequences().count()), &pooled[0], &mut rng);
        let scores = scores(&pooled[0], &problem.original.view(0, data)?, &chosen)?;
        Ok(Self { problem, rng, pooled, chosen, scores, made: 0, splits: 0, refits: 0 })
    }

    /// Variations on the `optima`, which come best first, and on the first stage fresh starts too. Each comes with the
    /// number of starts that it counts as: none if it is too near an optimum to be evidence for it.
    pub fn make(
        &mut self,
        count: usize,
        optima: &[&Mixture],
        data: &Data,
        is_first: bool,
    ) -> Result<Vec<Result<(Mixture, usize)>>> {
        let (mut plans, has_forms) = (Vec::new(), self.problem.forms.iter().any(|&form| form > 0));
        for number in self.made..self.made + count {
            let recipe = match number % 8 {
                2 | 5 if optima.is_empty() => Recipe::Random,
                _ if optima.is_empty() => Recipe::Scores,
                0 if is_first => Recipe::Scores,
                4 if is_first => [Recipe::Random, Recipe::Scores][number / 8 % 2],
                1 | 5 => Recipe::Refit,
                7 if has_forms => Recipe::Swap,
                7 if number % 16 == 7 => Recipe::Perturb,
                _ => Recipe::Split,
            };
            let mut fresh = number;
            let turn = match recipe {
                Recipe::Split => &mut self.splits,
                Recipe::Refit => &mut self.refits,
                _ => &mut fresh,
            };
            plans.push((recipe, std::mem::replace(turn, *turn + 1), self.rng.random()));
        }
        self.made += count;
        let scored = |best: &&Mixture| Ok((best.cluster_scores(data)?, best.priors(data)?));
        let scored = optima.iter().take(2).map(scored).collect::<Result<Vec<_>>>()?;
        runtime::map(count, |place| {
            let (recipe, turn, seed) = plans[place];
            let rng = &mut Rng::seed_from_u64(seed);
            let start = if matches!(recipe, Recipe::Scores | Recipe::Random) {
                self.fresh(recipe, turn, data, rng)
            } else {
                let rank = usize::from(recipe == Recipe::Split && turn % 5 == 4).min(scored.len() - 1);
                let (scores, priors) = &scored[rank];
                let joint = scores.iter().zip(priors).map(|(score, prior)| score + prior.ln()).collect();
                self.vary(recipe, turn, Fit { mixture: optima[rank], joint }, data, rng)
            };
            Ok(start.map(|start| (start, usize::from(!matches!(recipe, Recipe::Refit | Recipe::Perturb)))))
        })
    }

    /// An optimum of a sample, ready for more data, which may show events that the sample did not.
    pub fn carried(&self, mixture: Mixture) -> Mixture {
        self.opened(mixture, 1e-3)
    }

    fn opened(&self, mut mixture: Mixture, share: f64) -> Mixture {
        let pairs = mixture.members.iter_mut().zip(&self.problem.original.members);
        pairs.for_each(|(member, original)| member.open(original, |_| share));
        mixture
    }

    fn fresh(&self, recipe: Recipe, turn: usize, data: &Data, rng: &mut Rng) -> Result<Mixture> {
        let (mut start, clusters) = (self.problem.original.clone(), self.pooled.len());
        let mut groups = match recipe {
            Recipe::Scores => grouped(&self.chosen, &self.scores, clusters, rng),
            _ => random_groups(&self.chosen, clusters, rng),
        };
        groups.shuffle(rng);
        // One model of all the sequences may have spent its states on telling the clusters apart.
        let is_refitted = if turn < 8 { turn % 2 == 1 } else { rng.random() };
        for (cluster, group) in groups.iter().enumerate() {
            let base = Some(&self.pooled[cluster]).filter(|_| !is_refitted);
            start.members[cluster + 1] = self.for_group(cluster, base, group, data, 2, rng)?;
        }
        start.members[0] = self.membership(groups.iter().map(|group| total_weight(group, data)));
        Ok(start)
    }

    fn vary(&self, recipe: Recipe, turn: usize, fit: Fit, data: &Data, rng: &mut Rng) -> Result<Mixture> {
        let (mut start, clusters) = (fit.mixture.clone(), self.pooled.len());
        match recipe {
            Recipe::Split => return self.split(turn, &fit, data, rng),
            Recipe::Refit => {
                let cluster = turn % clusters;
                start.members[cluster + 1] =
                    self.for_group(cluster, None, &fit.groups(None)[cluster], data, 8, rng)?;
            }
            Recipe::Swap => {
                let (forms, first) = (&self.problem.forms, rng.random_range(0..clusters));
                let others = Vec::from_iter((0..clusters).filter(|&other| forms[other] != forms[first]));
                let (second, mut groups) = (others[rng.random_range(0..others.len())], fit.groups(None));
                groups.swap(first, second);
                for cluster in [first, second] {
                    start.members[cluster + 1] =
                        self.for_group(cluster, None, &groups[cluster], data, 8, rng)?;
                }
                start.members[0] = self.membership(groups.iter().map(|group| total_weight(group, data)));
            }
            _ => return Ok(self.opened(start, 0.1)),
        }
        Ok(self.opened(start, 1e-3))
    }

    /// Hands one cluster's sequences to the others, and then gives it a group from among those of one of them.
    fn split(&self, turn: usize, fit: &Fit, data: &Data, rng: &mut Rng) -> Result<Mixture> {
        let (mut start, clusters) = (fit.mixture.clone(), self.pooled.len());
        let rank = (0..clusters - 1).take_while(|_| rng.random_bool(0.35)).count();
        let freed = fit.least_needed_first(data)[rank];
        let (mut groups, divided) = (fit.groups(Some(freed)), (freed + 1 + turn % (clusters - 1)) % clusters);
        let base = &fit.mixture.models()[divided];
        let chosen = some_of(groups[divided].clone(), base, rng);
        // A rare cluster shows only among many groups.
        let count = [2, 2, 2, 3, 5, 8][rng.random_range(0..6)];
        let mut parts = grouped(&chosen, &scores(base, &start.view(divided, data)?, &chosen)?, count, rng);
        parts.sort_by_key(Vec::len);
        parts.retain(|part| !part.is_empty());
        let taken = rng.random_range(0..parts.len().div_ceil(2).max(1));
        let taken = if parts.is_empty() { Vec::new() } else { parts.remove(taken) };
        let mut rest = parts.concat();
        rest.sort_unstable();

        let share = taken.len() as f64 / chosen.len().max(1) as f64;
        let mut sizes = Vec::from_iter(groups.iter().map(|group| total_weight(group, data)));
        (sizes[freed], sizes[divided]) = (share * sizes[divided], (1.0 - share) * sizes[divided]);
        (groups[freed], groups[divided]) = (taken, rest);
        let is_refitted: bool = rng.random();
        for cluster in [freed, divided] {
            let is_adapted = !is_refitted && self.problem.forms[cluster] == self.problem.forms[divided];
            let base = Some(base).filter(|_| is_adapted);
            start.members[cluster + 1] = self.for_group(cluster, base, &groups[cluster], data, 2, rng)?;
        }
        start.members[0] = self.membership(sizes.into_iter());
        Ok(self.opened(start, 1e-3))
    }

    /// A cluster's model for a group of sequences: adapted from a `base`, or else the best of so many `starts` of its own.
    fn for_group(
        &self,
        cluster: usize,
        base: Option<&Model>,
        group: &[usize],
        data: &Data,
        starts: usize,
        rng: &mut Rng,
    ) -> Result<Model> {
        let (original, mut model) = (&self.problem.original.models()[cluster], self.pooled[cluster].clone());
        let Some(data) = data.only(|sequence| group.binary_search(&sequence).is_ok())? else {
            return Ok(model);
        };
        match base {
            Some(base) => model = base.clone(),
            None => match fitted(self.problem, cluster, &data, starts, rng) {
                Err(error @ (Error::Interrupted | Error::OutOfMemory { .. })) => return Err(error),
                Ok(model) => return Ok(model),
                // A small group may lack what a fit needs, such as any value in some column.
                Err(_) => {}
            },
        }
        let own = self.problem.original.view(cluster, &data)?;
        model.open(original, |_| UNSEEN);
        let possible = model.score_sequences(&own)?;
        let own = own.reweighted(|sequence| f64::from(possible[sequence].is_finite()))?;
        // A Newton step has no check on it here, so a model that has one takes a single step.
        for _ in 0..if model.may_overshoot() { 1 } else { ADAPTING_STEPS } {
            let Some(mut statistics) = unless_invalid(model.expect(&own))? else { break };
            model.take_m_step(&mut statistics)?;
        }
        model.open(original, |_| UNSEEN);
        Ok(model)
    }

    /// The membership under which the clusters have about these sizes, whatever the covariates.
    fn membership(&self, sizes: impl Iterator<Item = f64>) -> Model {
        let (mut membership, mut shares) = (self.problem.membership.clone(), Vec::from_iter(sizes));
        let (total, clusters) = (shares.iter().sum::<f64>().max(f64::MIN_POSITIVE), shares.len() as f64);
        shares.iter_mut().for_each(|share| *share = *share / total + UNSEEN / clusters);
        let total: f64 = shares.iter().sum();
        let is_logit = !matches!(membership.start, Start::Free(_));
        if let Some(parameter) = membership.parts.start.parameter_mut() {
            let terms = parameter.state_len();
            for (row, share) in parameter.values_mut().chunks_mut(terms).zip(&shares) {
                row.fill(0.0);
                row[0] = if is_logit { (share / shares[0]).ln() } else { share / total };
            }
        }
        membership
    }
}

/// An optimum, with ln p(cluster, sequence) as sequences × clusters.
struct Fit<'a> {
    mixture: &'a Mixture,
    joint: Vec<f64>,
}

impl Fit<'_> {
    fn rows(&self) -> std::slice::Chunks<'_, f64> {
        self.joint.chunks(self.mixture.clusters())
    }

    fn best(row: &[f64], without: Option<usize>) -> usize {
        let clusters = (0..row.len()).filter(|&cluster| Some(cluster) != without);
        clusters.max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0)
    }

    /// The sequences that are likeliest in each cluster, if one is left out.
    fn groups(&self, without: Option<usize>) -> Vec<Vec<usize>> {
        let mut groups = vec![Vec::new(); self.mixture.clusters()];
        self.rows().enumerate().for_each(|(sequence, row)| groups[Self::best(row, without)].push(sequence));
        groups
    }

    /// The clusters, by how much their sequences would lose in the next best one.
    fn least_needed_first(&self, data: &Data) -> Vec<usize> {
        let mut losses = vec![0.0; self.mixture.clusters()];
        for (sequence, row) in self.rows().enumerate() {
            let best = Self::best(row, None);
            losses[best] += data.weight(sequence) * (row[best] - row[Self::best(row, Some(best))]).min(1e6);
        }
        let mut order = Vec::from_iter(0..losses.len());
        order.sort_by(|&a, &b| losses[a].total_cmp(&losses[b]));
        order
    }
}

fn total_weight(group: &[usize], data: &Data) -> f64 {
    group.iter().map(|&sequence| data.weight(sequence)).sum()
}

/// A cluster's model after a short search of its own on these data, ready to be part of a start.
fn fitted(problem: &Problem, cluster: usize, data: &Data, starts: usize, rng: &mut Rng) -> Result<Model> {
    let (n_init, n_iter) = (Some(starts), Some(4 + 3 * starts));
    let options = FitOptions { n_init, n_iter, seed: rng.random(), ..FitOptions::default() };
    let mut model = problem.fit_alone(cluster, data, &options)?;
    model.reopen(data, REOPENED);
    model.open(&problem.original.models()[cluster], |_| UNSEEN);
    problem.calibrate(cluster, &mut model)?;
    Ok(model)
}

/// As many of these sequences as can be put in groups, in ascending order.
fn some_of(mut sequences: Vec<usize>, model: &Model, rng: &mut Rng) -> Vec<usize> {
    sequences.shuffle(rng);
    sequences.truncate((MOST_SCORES / model.free_parameters().max(1)).clamp(64, MOST_SEQUENCES));
    sequences.sort_unstable();
    sequences
}

/// The standardised score of each of the `chosen` sequences, a row each. A model that has no gradient gives zeros.
fn scores(model: &Model, data: &Data, chosen: &[usize]) -> Result<DMatrix<f64>> {
    let coordinates = Coordinates::of(model.parameters());
    let (point, sequences) = (coordinates.read(model.parameters(), &[]), data.sequences());
    let usual = sequences.frames() as f64 / sequences.count() as f64;
    let rows = runtime::map(chosen.len(), |place| {
        let rows = sequences.rows(chosen[place]);
        // Dividing by the length alone would make the shortest sequences the most extreme.
        let own =
            data.excerpt(vec![rows.clone()])?.with_weights(vec![1.0 / (rows.len() as f64 + usual / 2.0)])?;
        let Some(statistics) = unless_invalid(model.expect(&own))? else { return Ok(Vec::new()) };
        let slopes = model.gradient(&statistics)?;
        Ok(slopes.map_or(Vec::new(), |slopes| coordinates.pull_back(model.parameters(), &point, &slopes)))
    })?;
    let value =
        |row: usize, column| rows[row].get(column).copied().filter(|x: &f64| x.is_finite()).unwrap_or(0.0);
    let mut scores = DMatrix::from_fn(chosen.len(), coordinates.len().max(1), value);
    for mut column in scores.column_iter_mut() {
        column.add_scalar_mut(-column.mean());
        let spread = (column.norm_squared() / chosen.len() as f64).sqrt();
        column
            .apply(|x| *x = if spread.is_normal() { (*x / spread).clamp(-FURTHEST, FURTHEST) } else { 0.0 });
    }
    Ok(scores)
}

/// The `chosen` sequences in so many groups, by k-means along a few directions of their scores. A random number of rounds
/// of subspace iteration turn those from random ones towards the principal axes.
fn grouped(chosen: &[usize], scores: &DMatrix<f64>, count: usize, rng: &mut Rng) -> Vec<Vec<usize>> {
    if chosen.len() <= count || scores.iter().all(|&score| score == 0.0) {
        return random_groups(chosen, count, rng);
    }
    let width = rng.random_range(count - 1..=count + 2).clamp(1, scores.ncols());
    let mut axes = DMatrix::from_fn(scores.ncols(), width, |_, _| rng.sample(rand_distr::StandardNormal));
    for _ in 0..[1, 2, 4, 8][rng.random_range(0..4)] {
        axes = scores.tr_mul(&(scores * axes)).qr().q();
    }
    let columns =
        Vec::from_iter((scores * axes).column_iter().map(|column| column.iter().copied().collect()));
    let mut groups = vec![Vec::new(); count];
    for (&sequence, group) in
        chosen.iter().zip(PointSet::from_columns(&columns, chosen.len()).cluster(count, rng))
    {
        groups[group].push(sequence);
    }
    groups
}

/// Groups of a random size. Small ones give clusters that are far apart, and large ones clusters that are nearly alike.
fn random_groups(chosen: &[usize], count: usize, rng: &mut Rng) -> Vec<Vec<usize>> {
    let (mut shuffled, mut groups) = (chosen.to_vec(), vec![Vec::new(); count]);
    let size = (chosen.len().div_ceil(count) as f64).powf(rng.random_range(0.3..1.0)).ceil() as usize;
    shuffled.shuffle(rng);
    (0..count).cycle().zip(shuffled).take(size * count).for_each(|(group, one)| groups[group].push(one));
    groups.iter_mut().for_each(|group| group.sort_unstable());
    groups
}
