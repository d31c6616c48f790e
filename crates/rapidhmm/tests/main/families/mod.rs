//! The emission families: what all must satisfy, reference values, and awkward data.

mod awkward;
mod coherence;
mod reference;
mod tails;

use rand::{RngExt, SeedableRng};
use rapidhmm::emission::family;
use rapidhmm::{Data, Emission, Model, Rng, Start, Transitions};
use serde_json::{Value, json};

const COVARIANCE_TYPES: [&str; 4] = ["spherical", "diag", "tied", "full"];

fn emission(name: &str, options: Value, states: usize, width: usize, values: &[(&str, &[f64])]) -> Emission {
    let blank = Emission::of(family(name, options).unwrap(), states, width).unwrap();
    values.iter().fold(blank, |emission, (name, values)| emission.with(name, values).unwrap())
}

fn gaussian(kind: &str, states: usize, width: usize, values: &[(&str, &[f64])]) -> Emission {
    emission("gaussian", json!({ "covariance_type": kind }), states, width, values)
}

/// One state and column, with the parameters in order.
fn single(name: &str, values: &[f64]) -> Emission {
    let mut emission = emission(name, json!({}), 1, 1, &[]);
    for (parameter, &value) in emission.parameters_mut().list_mut().iter_mut().zip(values) {
        parameter.set(&[value]).unwrap();
    }
    emission
}

/// A model whose states follow each other at random.
fn model(emission: &Emission) -> Model {
    let states = emission.parameters().states();
    let uniform = vec![1.0 / states as f64; states * states];
    let (start, transitions) =
        (Start::given(&uniform[..states]).unwrap(), Transitions::dense(&uniform).unwrap());
    Model::new(start, transitions, vec![emission.clone()]).unwrap()
}

/// Rows of observed columns and then covariates.
#[derive(Clone)]
struct Rows {
    values: Vec<f64>,
    states: Vec<usize>,
}

impl Rows {
    fn draw(emission: &Emission, rows: usize, seed: u64) -> Self {
        let (density, family, width) = (emission.density().unwrap(), emission.family(), emission.width());
        let (mut rng, covariates) = (Rng::seed_from_u64(seed), family.covariates().len());
        let (mut regressors, mut row) = (vec![0.0; covariates + width * family.lags()], vec![0.0; width]);
        let states: Vec<_> = (0..rows).map(|_| rng.random_range(0..emission.parameters().states())).collect();
        let mut values = Vec::new();
        for &state in &states {
            regressors[..covariates].fill_with(|| rng.random_range(-1.0..3.0));
            density.sample(state, &regressors, &mut rng, &mut row);
            values.extend(row.iter().chain(&regressors[..covariates]));
            regressors.splice(covariates..covariates, row.iter().copied());
            regressors.truncate(covariates + width * family.lags());
        }
        Self { values, states }
    }

    fn stride(&self) -> usize {
        self.values.len() / self.states.len()
    }

    /// The same rows, with this share of the first `width` columns missing.
    fn with_gaps(mut self, width: usize, share: f64) -> Self {
        let (mut rng, stride) = (Rng::seed_from_u64(99), self.stride());
        for value in self.values.chunks_mut(stride).flat_map(|row| &mut row[..width]) {
            *value = if rng.random_bool(share) { f64::NAN } else { *value };
        }
        self
    }

    fn data(&self) -> Data<'_> {
        Data::matrix(&self.values, self.stride()).unwrap()
    }

    /// The rows with the lagged columns after them.
    fn inputs(&self, emission: &Emission) -> Vec<f64> {
        let (stride, mut inputs) = (self.stride(), Vec::new());
        for (t, row) in self.values.chunks(stride).enumerate() {
            inputs.extend(row);
            for lag in 1..=emission.family().lags() {
                let earlier = |j| t.checked_sub(lag).map_or(f64::NAN, |t| self.values[t * stride + j]);
                inputs.extend((0..emission.width()).map(earlier));
            }
        }
        inputs
    }

    /// A first guess, from the true states, for an emission like this one.
    fn guess(&self, like: &Emission) -> Emission {
        let (family, states) = (like.family(), like.parameters().states());
        let (mut emission, inputs) =
            (Emission::of(family.clone(), states, like.width()).unwrap(), self.inputs(like));
        let weights: Vec<_> =
            self.states.iter().flat_map(|&z| (0..states).map(move |j| f64::from(j == z))).collect();
        emission.calibrate(&inputs);
        family.guess(emission.parameters_mut(), &inputs, &weights, &mut Rng::seed_from_u64(1)).unwrap();
        emission
    }

    fn statistics(&self, emission: &Emission) -> Vec<f64> {
        model(emission).expect(&self.data()).unwrap().emissions.remove(0)
    }

    fn objective(&self, emission: &Emission) -> f64 {
        model(emission).log_likelihood(&self.data()).unwrap()
            + emission.family().log_prior(emission.parameters())
    }

    /// Takes EM steps, none of which may lower the objective or leave a parameter's domain.
    fn climb(&self, emission: &mut Emission, steps: usize) {
        let mut before = self.objective(emission);
        for step in 0..steps {
            let mut statistics = self.statistics(emission);
            emission.family().clone().maximize(emission.parameters_mut(), &mut statistics);
            emission
                .parameters()
                .list()
                .iter()
                .for_each(|parameter| parameter.check(parameter.values()).unwrap());
            let after = self.objective(emission);
            assert!(
                after >= before - 1e-8 * before.abs(),
                "step {step}: {before} to {after} for {emission:?}"
            );
            before = after;
        }
    }

    fn has_collapsed(&self, emission: &Emission) -> bool {
        let states = emission.family().collapse(emission.parameters(), &self.statistics(emission));
        states.iter().any(|&state| state != rapidhmm::emission::Collapse::None)
    }
}

fn log_densities(emission: &Emission, values: &[f64]) -> Vec<f64> {
    let data = Data::matrix(values, emission.width() + emission.family().covariates().len()).unwrap();
    let mut out = vec![0.0; data.rows() * emission.parameters().states()];
    model(emission).log_densities_into(&data, &mut out).unwrap();
    out
}

fn all_values(emission: &Emission) -> Vec<f64> {
    emission.parameters().list().iter().flat_map(|parameter| parameter.values().to_vec()).collect()
}

/// Within `tolerance`: relative for numbers above one, and absolute for the others.
#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, context: &dyn std::fmt::Debug) {
    assert_eq!(found.len(), expected.len(), "{context:?}");
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = expected.is_finite() && (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close || found == expected, "value {i} is {found}, not {expected}, for {context:?}");
    }
}
