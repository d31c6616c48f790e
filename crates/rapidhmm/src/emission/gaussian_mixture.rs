//! A mixture of normal distributions in each state.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use serde::{Deserialize, Serialize};

use super::collapse::judge;
use super::family::refuse_prior;
use super::normal::{NormalSet, Normals};
use super::{Collapse, CovarianceType, Density, Family, Points, Tails, fit_weighted, log_slope, sample_each};
use crate::error::require;
use crate::fit::init::point_set::PointSet;
use crate::limits::MAX_COMPONENTS;
use crate::simd::{Row, Scratch, Simd, Vector, exp_rows};
use crate::{Axis, Domain, Frames, Parameter, Parameters, Result, Rng, Support, vectorized};

/// The most seeds that a first guess takes beyond one for each component.
const MOST_SPARE_SEEDS: usize = 16;

/// A mixture of normal distributions in each state. `weights` is states × components; `mean` and
/// `covariance` are a [`Gaussian`](super::Gaussian)'s with an axis of components after the state's. A tied
/// matrix is shared by the components of one state. With covariates, each component is a regression with
/// `coefficients` of its own.
///
/// ```
/// use rapidhmm::Emission;
/// use rapidhmm::emission::GaussianMixture;
///
/// let humps = GaussianMixture { components: 2, ..GaussianMixture::default() };
/// let sizes = Emission::new(humps, 1, 1)?.with("weights", &[0.75, 0.25])?.with("mean", &[0.0, 8.0])?;
/// assert_eq!(sizes.density()?.mean(0, 0, &[]), 2.0);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct GaussianMixture {
    /// The number of components in each state; two by default.
    pub components: usize,
    /// The form of the components' covariances.
    pub covariance_type: CovarianceType,
    /// The names of further columns that the components' means depend on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub covariates: Vec<String>,
}

impl Default for GaussianMixture {
    fn default() -> Self {
        Self { components: 2, covariance_type: CovarianceType::default(), covariates: Vec::new() }
    }
}

impl GaussianMixture {
    fn layout_for(&self, states: usize, width: usize) -> NormalSet {
        let (kind, group) = (self.covariance_type, self.components);
        NormalSet { kind, components: states * group, group, width, regressors: self.covariates.len() }
    }

    fn layout(&self, parameters: &Parameters) -> NormalSet {
        self.layout_for(parameters.states(), parameters.width())
    }

    /// For each state, the observed columns less what one regression for the whole state puts down to the covariates.
    fn levels(&self, parameters: &Parameters, inputs: &[f64], weights: &[f64]) -> Result<Vec<Vec<f64>>> {
        let (states, layout) = (parameters.states(), self.layout(parameters));
        let whole = NormalSet { kind: CovarianceType::Diag, components: states, group: states, ..layout };
        let (mut list, origin) = (whole.declare(&[Axis::State(states)])?, &parameters["origin"]);
        list[3].values_mut().copy_from_slice(origin);
        whole.set_floors(&mut list, parameters.resolutions());
        whole.guess(&mut list, inputs, weights)?;
        let (regressions, width) = (whole.normals(&list)?.boxed(), layout.width);
        let level = |state: usize, row: &[f64], column: usize| {
            row[column] - regressions.mean(state, column, &row[width..])
                + regressions.mean(state, column, origin)
        };
        let rows = inputs.chunks_exact(width + layout.regressors);
        let of_state = |state| {
            rows.clone().flat_map(|row| (0..width).map(move |column| level(state, row, column))).collect()
        };
        Ok((0..states).map(of_state).collect())
    }
}

/// The parameters are the weights and then the components'. The statistics are likewise each component's
/// expected count and then the components' own.
impl Family for GaussianMixture {
    fn name(&self) -> &'static str {
        "gaussian-mixture"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn title(&self, width: usize) -> String {
        self.covariance_type.title(self.name(), width)
    }

    fn support(&self) -> Support {
        Support::Real
    }

    fn covariates(&self) -> &[String] {
        &self.covariates
    }

    fn with_covariates(&self, covariates: &[String]) -> Option<Arc<dyn Family>> {
        Some(Arc::new(Self { covariates: [&self.covariates, covariates].concat(), ..self.clone() }))
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        require!(
            (1..=MAX_COMPONENTS).contains(&self.components),
            "a mixture has 1 to {MAX_COMPONENTS} components in each state, not {}",
            self.components
        );
        let axes = [Axis::State(states), Axis::Component(self.components)];
        let mut list = vec![Parameter::new("weights", Domain::Simplex, &axes)?];
        list.extend(self.layout_for(states, width).declare(&axes)?);
        Ok(list)
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        for regression in &parameters.list()[3..] {
            refuse_prior(regression, self.name())?;
        }
        let weights = &parameters["weights"];
        Ok(Box::new(Mixtures {
            normals: self.layout(parameters).normals(&parameters.list()[1..])?,
            log_weights: weights.iter().map(|weight| weight.ln()).collect(),
            weights,
            states: parameters.states(),
            size: self.components,
        }))
    }

    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        let layout = self.layout(parameters);
        let (counts, statistics) = statistics.split_at_mut(layout.components);
        parameters.list_mut()[0].set_from_counts(counts);
        layout.maximize(&mut parameters.list_mut()[1..], statistics);
    }

    fn log_prior(&self, parameters: &Parameters) -> f64 {
        parameters.list()[0].dirichlet_log_prior()
            + self.layout(parameters).log_prior(&parameters.list()[1..])
    }

    fn gradient(&self, parameters: &Parameters, statistics: &[f64]) -> Option<Vec<f64>> {
        let layout = self.layout(parameters);
        let (counts, statistics) = statistics.split_at(layout.components);
        let weights =
            counts.iter().zip(&parameters["weights"]).map(|(&count, &weight)| log_slope(count, weight));
        Some(weights.chain(layout.gradient(&parameters.list()[1..], statistics)?).collect())
    }

    fn calibrate(&self, parameters: &mut Parameters, inputs: &[f64]) {
        self.layout(parameters).calibrate(&mut parameters.list_mut()[1..], inputs);
    }

    fn set_floors(&self, parameters: &mut Parameters) {
        let resolutions = parameters.resolutions.clone();
        self.layout(parameters).set_floors(&mut parameters.list_mut()[1..], &resolutions);
    }

    fn keep_to_resolution(&self, parameters: &mut Parameters) {
        self.layout(parameters).keep_to_floors(&mut parameters.list_mut()[1..]);
    }

    /// Shares out each state's rows among its components by k-means.
    fn guess(
        &self,
        parameters: &mut Parameters,
        inputs: &[f64],
        weights: &[f64],
        rng: &mut Rng,
    ) -> Result<()> {
        let (layout, states, size) = (self.layout(parameters), parameters.states(), self.components);
        let mean = parameters.get("mean")?;
        let levels =
            if layout.regressors > 0 { self.levels(parameters, inputs, weights)? } else { Vec::new() };
        let mut shares = vec![0.0; weights.len() * size];
        let mut counts = vec![0.0; layout.components];
        for (state, means) in mean.values().chunks_exact(size * layout.width).enumerate() {
            let own: Vec<_> = weights.iter().skip(state).step_by(states).copied().collect();
            let values = levels.get(state).map_or(inputs, Vec::as_slice);
            for (row, nearest) in divide(values, &own, size, mean.fixed.then_some(means), rng) {
                for component in 0..size {
                    // A trace of every row keeps a seed with few neighbours from starting collapsed.
                    let share = own[row] * if component == nearest { 1.0 } else { 0.01 / size as f64 };
                    shares[(row * states + state) * size + component] = share;
                    counts[state * size + component] += share;
                }
            }
        }
        parameters.list_mut()[0].set_from_counts(&counts);
        layout.guess(&mut parameters.list_mut()[1..], inputs, &shares)?;
        fit_weighted(self, parameters, inputs, weights, 2)
    }

    /// A state may rest on one value as a whole. A single component may do so only on a value that stands apart,
    /// since transitions cannot tell it from the state's other components.
    fn collapse(&self, parameters: &Parameters, statistics: &[f64]) -> Vec<Collapse> {
        let (layout, width, resolutions) =
            (self.layout(parameters), parameters.width(), parameters.resolutions());
        let mut spreads =
            layout.spreads(&parameters.list()[1..], &statistics[layout.components..], resolutions);
        let mut rests_as_a_whole = vec![false; parameters.states()];
        for (state, own) in spreads.chunks_mut(self.components * width).enumerate() {
            for column in (0..resolutions.len()).filter(|&column| resolutions[column].step().is_some()) {
                let parts = own[column..].iter().step_by(width).flatten();
                if parts.clone().all(|part| part.resting_value.is_some()) {
                    let rows = parts.map(|part| part.rows).sum();
                    own[column..].iter_mut().step_by(width).flatten().for_each(|part| part.rows = rows);
                    rests_as_a_whole[state] = true;
                }
            }
        }
        let worst = |(parts, rests): (&[Collapse], bool)| match parts.iter().max() {
            Some(Collapse::OntoGridValue) if !rests => Collapse::Unsupported,
            Some(Collapse::OntoIsolatedValue) if !rests => Collapse::None,
            worst => worst.copied().unwrap_or(Collapse::None),
        };
        judge(&spreads, width, resolutions).chunks(self.components).zip(rests_as_a_whole).map(worst).collect()
    }

    fn components(&self) -> usize {
        self.components
    }
}

/// The rows that have a weight in one state, each with its component: that of the nearest of the `given` means,
/// or else of the nearest centre that k-means finds.
fn divide(
    inputs: &[f64],
    weights: &[f64],
    size: usize,
    given: Option<&[f64]>,
    rng: &mut Rng,
) -> Vec<(usize, usize)> {
    let width = inputs.len() / weights.len();
    let columns = (0..width).map(|column| Points::new(inputs, width, column, weights, 1, 0));
    let scales: Vec<_> = columns.map(|points| (points.mean(), points.variance().sqrt())).collect();
    let rows: Vec<_> = (0..weights.len()).filter(|&row| weights[row] > 0.0).collect();
    let Ok(odds) = WeightedIndex::new(rows.iter().map(|&row| weights[row])) else { return Vec::new() };
    let values: Vec<_> = rows.iter().flat_map(|row| &inputs[row * width..][..width]).copied().collect();
    let points = PointSet::standardized(&values, &scales);
    let centres = given.map(|means| PointSet::standardized(means, &scales)).unwrap_or_else(|| {
        let seeds = rng.random_range(size..=size + (2 * size).min(MOST_SPARE_SEEDS));
        points.select((0..PointSet::enough_for(seeds)).map(|_| rng.sample(&odds))).centres(size, seeds, rng)
    });
    rows.into_iter().zip(points.nearest(&centres)).collect()
}

struct Mixtures<'a> {
    normals: Normals<'a>,
    weights: &'a [f64],
    log_weights: Vec<f64>,
    states: usize,
    /// The components in each state.
    size: usize,
}

impl Mixtures<'_> {
    fn components(&self, state: usize) -> Range<usize> {
        state * self.size..(state + 1) * self.size
    }

    /// Writes to `parts` the weighted density of each of a state's components, relative to the largest in its frame.
    /// Hands `keep` the logarithm of that largest one for each step.
    fn weigh(&self, state: usize, frames: &Frames, parts: &mut [Row], mut keep: impl FnMut(usize, Row)) {
        let log_weights = &self.log_weights[self.components(state)];
        self.normals.log_density_of(self.components(state), frames, parts);
        vectorized!(s => for (step, parts) in parts.chunks_exact_mut(self.size).enumerate() {
            let mut largest = Vector::splat(s, f64::MIN);
            for (part, &log_weight) in parts.iter().zip(log_weights) {
                largest = largest.max(part.load(s) + log_weight);
            }
            for (part, &log_weight) in parts.iter_mut().zip(log_weights) {
                *part = (part.load(s) + log_weight - largest).exp_argument().row();
            }
            keep(step, largest.row());
        });
        exp_rows(parts);
    }
}

/// The sum of some rows.
#[inline(always)]
fn total<S: Simd>(s: S, rows: &[Row]) -> Vector<S> {
    let mut sum = Vector::splat(s, 0.0);
    for row in rows {
        sum += row.load(s);
    }
    sum
}

impl Density for Mixtures<'_> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        let mut parts = Scratch::new(frames.len() * self.size);
        for state in 0..self.states {
            self.weigh(
                state,
                frames,
                &mut parts,
                #[inline(always)]
                |step, largest| out[step * self.states + state] = largest,
            );
            vectorized!(s => for (parts, out) in parts.chunks_exact(self.size).zip(out.chunks_exact_mut(self.states)) {
                out[state] = (out[state].load(s) + total(s, parts).ln()).row();
            });
        }
    }

    fn statistics_len(&self) -> usize {
        self.weights.len() + self.normals.density().statistics_len()
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        let (counts, statistics) = statistics.split_at_mut(self.weights.len());
        let mut parts = Scratch::new(frames.len() * self.size);
        for state in 0..self.states {
            self.weigh(state, frames, &mut parts, |_, _| ());
            vectorized!(s => {
                for (parts, weights) in parts.chunks_exact_mut(self.size).zip(weights.chunks_exact(self.states)) {
                    let scale = weights[state].load(s) / total(s, parts).max(1.0);
                    for part in parts {
                        *part = (part.load(s) * scale).row();
                    }
                }
                for (component, count) in counts[self.components(state)].iter_mut().enumerate() {
                    let mut sum = Vector::splat(s, 0.0);
                    for parts in parts.chunks_exact(self.size) {
                        sum += parts[component].load(s);
                    }
                    *count += sum.sum();
                }
            });
            self.normals.accumulate_of(self.components(state), frames, &parts, statistics);
        }
    }

    fn sample_in_lanes(&self, state: usize, regressors: &[Row], rng: &mut Rng, out: &mut [Row]) {
        let weights = &self.weights[self.components(state)];
        let components = vectorized!(s => {
            let mut left = Vector::draw_uniform(s, rng) * weights.iter().sum::<f64>();
            let mut components = Vector::splat(s, self.components(state).start as f64);
            for (component, &weight) in self.components(state).zip(weights).filter(|(_, weight)| **weight > 0.0) {
                components = left.gt(0.0).select(component as f64, components);
                left -= weight;
            }
            components.row()
        });
        sample_each(self.normals.density(), &components, regressors, rng, out);
    }

    fn mean(&self, state: usize, column: usize, regressors: &[f64]) -> f64 {
        self.components(state)
            .map(|part| self.weights[part] * self.normals.density().mean(part, column, regressors))
            .sum()
    }

    fn tails_in_lanes(&self, state: usize, column: usize, regressors: &[Row], values: &Row) -> Tails<Row> {
        let (first, normals) = (self.components(state).start, self.normals.density());
        let weights = self.weights[self.components(state)].iter().copied().map(Row::splat);
        vectorized!(s => {
            Tails::mixed(s, weights, #[inline(always)] |part| normals.tails_in_lanes(first + part, column, regressors, values).load(s)).rows()
        })
    }
}
