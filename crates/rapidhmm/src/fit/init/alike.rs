//! Separates states whose start values are the same. EM treats such states alike at every step, so they would
//! never come apart.

use super::{Initializer, template};
use crate::{Axis, Data, Domain, Emission, Model, Result, Rng};

/// States are alike if their log-densities differ by less than this at every row.
const SAME_DENSITY: f64 = 1e-2;
/// The share of each row that is spread over all the states of a set, so that none begins with a zero.
const BLUR: f64 = 0.05;

/// The sets of states that these rows cannot tell apart, although a fit is free to. A state whose mixture has two
/// equal components is a set by itself.
pub(in crate::fit) fn alike_states(model: &Model, data: &Data) -> Result<Vec<Vec<usize>>> {
    let is_free = |emission: &&Emission| {
        emission.parameters().list().iter().any(|one| one.free_count() > 0 && !one.is_shared())
    };
    let (states, free) = (model.states(), Vec::from_iter(model.emissions.iter().filter(is_free)));
    let mut densities = vec![0.0; data.rows() * states];
    model.log_densities_into(data, &mut densities)?;
    let of = |state: usize| densities[state..].iter().step_by(states).map(|log| log.max(-1e12));
    // Sorting by an arbitrary projection of the densities brings alike states together.
    let keys: Vec<f64> = (0..states)
        .map(|state| of(state).zip(1..).map(|(log, row)| log * f64::from(row).sin()).sum())
        .collect();
    let mut order = Vec::from_iter(0..states);
    order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
    let can_separate = |set: &&[usize]| {
        free.iter().any(|emission| {
            let first = emission.distribution_of(set[0]);
            set.iter().any(|&state| emission.distribution_of(state) != first)
                || has_equal_components(emission, first)
        })
    };
    let sets = order.chunk_by(|&a, &b| of(a).zip(of(b)).all(|(a, b)| (a - b).abs() < SAME_DENSITY));
    Ok(sets.filter(can_separate).map(Vec::from).collect())
}

/// Whether two components of one distribution differ in nothing but their weights.
fn has_equal_components(emission: &Emission, distribution: usize) -> bool {
    let components = emission.family().components();
    let own = emission.parameters().list().iter().filter(|one| {
        matches!(one.axes(), [Axis::State(_), Axis::Component(_), ..]) && one.domain() != Domain::Simplex
    });
    let values = |component: usize| {
        own.clone().map(move |one| {
            let len = one.state_len() / components;
            &one.values()[(distribution * components + component) * len..][..len]
        })
    };
    (1..components).any(|component| values(component).eq(values(component - 1)))
}

impl Initializer {
    /// Divides the rows of each set of alike states among its states, and fits these anew. If all states are alike,
    /// the division is that of `weights`, a table of rows × states. The other states keep their values.
    pub(super) fn separate_alike_states(
        &self,
        model: &mut Model,
        weights: &[f64],
        rng: &mut Rng,
    ) -> Result<()> {
        let (states, sets, mut guess) =
            (model.states(), alike_states(model, &self.table.data)?, model.clone());
        let mut posteriors = vec![0.0; weights.len()];
        template::loosen_ends(&mut guess)?;
        guess.expect_into(&self.table.data, &mut posteriors, None)?;
        for set in &sets {
            let totals: Vec<f64> =
                posteriors.chunks(states).map(|row| set.iter().map(|&state| row[state]).sum()).collect();
            let mut shares: Vec<_> =
                weights.chunks(states).flat_map(|row| set.iter().map(|&state| row[state])).collect();
            let own: Vec<_> = (0..totals.len()).filter(|&row| totals[row] > 0.5).collect();
            if set.len() < states && !own.is_empty() {
                shares.fill(0.0);
                let clusters = self.features.levels.select(own.iter().copied()).cluster(set.len(), rng);
                own.into_iter()
                    .zip(clusters)
                    .for_each(|(row, cluster)| shares[row * set.len() + cluster] = 1.0);
            }
            for ((row, shares), total) in
                posteriors.chunks_mut(states).zip(shares.chunks(set.len())).zip(totals)
            {
                for (&state, share) in set.iter().zip(shares) {
                    row[state] = total * (share * (1.0 - BLUR) + BLUR / set.len() as f64);
                }
            }
        }
        for (emission, inputs) in guess.parts.emissions.iter_mut().zip(&self.table.inputs) {
            emission.guess(inputs, &posteriors, rng)?;
        }
        super::copy_emissions(&guess, model, &sets.concat());
        self.template.open(model, 1.0 / (self.table.rows() + 1) as f64);
        Ok(())
    }
}
