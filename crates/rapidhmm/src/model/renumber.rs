//! Other numbers for the same states.

use rand::SeedableRng;

use crate::emission::Trials;
use crate::error::require;
use crate::simd::{LANES, Row, Scratch, Vector};
use crate::{Density, Emission, End, Error, Frames, Model, Result, Rng, Start, vectorized};

/// The values that are drawn from each state to compare it with the others, in sets of [`LANES`].
const DRAWS: usize = 16;
/// The trials of each such value, for a binomial that reads them from a column.
const TRIALS: f64 = 20.0;
/// The most states that can be matched, since the time grows with their cube.
const MOST_ALIGNED: usize = 2000;

impl Model {
    /// Renumbers the states, so that state k is the old state `order[k]`. No likelihood changes.
    ///
    /// ```
    /// use rapidhmm::{Emission, Model, emission::Poisson};
    ///
    /// let original = Model::from_emissions(vec![Emission::new(Poisson, 3, 1)?.with("rate", &[1.0, 5.0, 20.0])?])?;
    /// let mut model = original.clone();
    /// model.permute(&[2, 0, 1])?;
    /// assert_eq!(model.parameter("rate")?.values(), [20.0, 1.0, 5.0]);
    /// assert_eq!(model.alignment(&original)?, [1, 2, 0]);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn permute(&mut self, order: &[usize]) -> Result<()> {
        let (states, mut sorted) = (self.states(), order.to_vec());
        sorted.sort_unstable();
        require!(
            sorted.into_iter().eq(0..states),
            "order must list each of the states 0 to {} once, but is {order:?}",
            states - 1
        );
        let parts = &mut self.parts;
        parts.transitions = parts.transitions.permuted(order)?;
        match &mut parts.start {
            Start::Free(startprob) => *startprob = startprob.permuted(order),
            Start::Regression(regression) => regression.permute(order),
            Start::Stationary => {}
        }
        parts.end.parameter_mut().into_iter().for_each(|endprob| *endprob = endprob.permuted(order));
        if let End::Weights(weights) = &mut parts.end {
            *weights = order.iter().map(|&state| weights[state]).collect();
        }
        parts.emissions.iter_mut().for_each(|emission| emission.permute(order));
        Ok(())
    }

    /// The order for [`permute`](Self::permute) under which each state is most like the state of `other` that has
    /// its number.
    ///
    /// Two states are compared by how well each one's distribution explains values drawn from the other's, so the
    /// models may have different families for the same columns. States that emit alike are told apart by how long
    /// they last, and then by how likely a sequence is to begin or end in them.
    pub fn alignment(&self, other: &Self) -> Result<Vec<usize>> {
        let (states, theirs) = (self.states(), other.states());
        require!(states == theirs, "a model of {states} states cannot be aligned with one of {theirs}");
        require!(states <= MOST_ALIGNED, "at most {MOST_ALIGNED} states can be aligned, not {states}");
        // A row for each of the other model's states, and a column for each of ours.
        let mut costs = vec![0.0; states * states];
        for (index, ours) in self.emissions.iter().enumerate() {
            let theirs = counterpart(ours, index, other)?;
            let (our_density, their_density) = (ours.density()?, theirs.density()?);
            let surprise_of_ours = cross_entropies(ours, &*their_density, &*our_density);
            let surprise_of_theirs = cross_entropies(ours, &*our_density, &*their_density);
            for (place, cost) in costs.iter_mut().enumerate() {
                *cost +=
                    surprise_of_ours[place] + surprise_of_theirs[place % states * states + place / states];
            }
        }
        if let Some((ours, theirs)) = self.dwell_times().zip(other.dwell_times()) {
            for (place, cost) in costs.iter_mut().enumerate() {
                *cost += 1e-3 * (ours[place % states].recip() - theirs[place / states].recip()).powi(2);
            }
        }
        let (starts, ends) = (
            [self, other].map(|model| model.start_probabilities().ok()),
            [self, other].map(Self::end_weights),
        );
        for (ours, theirs) in
            [starts[0].as_deref().zip(starts[1].as_deref()), ends[0].zip(ends[1])].into_iter().flatten()
        {
            for (place, cost) in costs.iter_mut().enumerate() {
                *cost += 1e-7 * (ours[place % states] - theirs[place / states]).powi(2);
            }
        }
        let matched = lsap::solve(states, states, &costs, false);
        matched
            .map(|(_, ours)| ours)
            .map_err(|_| Error::Input("the models' states cannot be compared".into()))
    }
}

/// The emission of `other` that describes the same columns as `ours`, which is emission `index` of its own model.
fn counterpart<'a>(ours: &Emission, index: usize, other: &'a Model) -> Result<&'a Emission> {
    let has_names = |emission: &Emission| !emission.columns().is_empty();
    let by_name = other.emissions.iter().find(|theirs| has_names(ours) && theirs.columns() == ours.columns());
    let by_place = other.emissions.get(index).filter(|theirs| !has_names(ours) || !has_names(theirs));
    let reads_alike = |theirs: &&Emission| {
        let inputs = |one: &Emission| (one.width(), one.family().lags(), one.family().covariates().len());
        inputs(ours) == inputs(theirs) && ours.symbols() == theirs.symbols()
    };
    let theirs = by_name.or(by_place).filter(reads_alike).ok_or_else(|| {
        Error::Input(format!(
            "the models cannot be aligned: the other has no emission with the same columns, symbols and \
             regressors as emission {index} ({})",
            ours.family().name()
        ))
    })?;
    ours.require_distribution().and(theirs.require_distribution()).map(|()| theirs)
}

/// The mean of -ln p under each state of `judge` (a column), of values drawn from each state of `source` (a row).
/// Both read the inputs of `emission`. Regressors are drawn from a standard normal about their origin, or
/// else about their centre.
fn cross_entropies(emission: &Emission, source: &dyn Density, judge: &dyn Density) -> Vec<f64> {
    /// What an impossible value counts as.
    const WORST: f64 = 1e6;
    let (states, width, family) = (emission.states(), emission.width(), emission.family());
    let stride = width * (family.lags() + 1) + family.covariates().len();
    let (mut step, mut logs) = (vec![Row::default(); stride], Scratch::new(DRAWS * states));
    let mut entropies = Vec::with_capacity(states * states);
    for state in 0..states {
        // Every state gets the same random numbers, so that equal distributions give equal results.
        let (mut rng, mut table) = (Rng::seed_from_u64(0), Vec::new());
        for _ in 0..DRAWS {
            let (observed, regressors) = step.split_at_mut(width);
            for (place, regressor) in regressors.iter_mut().enumerate() {
                let origin = source.origin().and_then(|origin| origin.get(place));
                let origin = origin.or(emission.parameters().centre().get(place)).copied().unwrap_or(0.0);
                *regressor = vectorized!(s => (Vector::draw_normal(s, &mut rng) + origin).row());
            }
            if let Some(Trials::Column(_)) = family.trials() {
                regressors[0] = Row::splat(TRIALS);
            }
            source.sample_in_lanes(state, regressors, &mut rng, observed);
            table.extend((0..LANES).flat_map(|lane| step.iter().map(move |column| column[lane])));
        }
        for value in table.chunks_exact_mut(stride).flat_map(|row| &mut row[..width]) {
            *value = if family.support().admits(*value) { *value } else { f64::NAN };
        }
        judge.log_density(&Frames::from_table(&table, stride), &mut logs);
        entropies.extend((0..states).map(|judged| {
            let draws = logs[judged..].iter().step_by(states).flat_map(|row| row.iter());
            draws.map(|log| (-log).min(WORST)).sum::<f64>() / (DRAWS * LANES) as f64
        }));
    }
    entropies
}
