//! Samples, streams, forecasts, residuals, standard errors and summaries.

mod every_family;
mod forecast;
mod own_family;
mod residuals;
mod sample;
mod stream;
mod summary;
mod uncertainty;

use rapidhmm::emission::{Gaussian, Poisson};
use rapidhmm::{Emission, Model, Moves, Start, Transitions};

fn gaussian(means: &[f64], variances: &[f64]) -> Emission {
    let emission = Emission::new(Gaussian::default(), means.len(), 1).unwrap();
    emission.with("mean", means).unwrap().with("covariance", variances).unwrap()
}

fn poisson(rates: &[f64]) -> Emission {
    Emission::new(Poisson, rates.len(), 1).unwrap().with("rate", rates).unwrap()
}

/// Two states, whose means depend on the covariate `push` and on two earlier rows.
fn autoregression() -> Emission {
    let family = Gaussian { lags: 2, covariates: vec!["push".into()], ..Gaussian::default() };
    let emission = Emission::new(family, 2, 1).unwrap().with("mean", &[0.0, 2.0]).unwrap();
    emission
        .with("covariance", &[0.5, 2.0])
        .unwrap()
        .with("coefficients", &[1.0, 0.7, 0.2, -0.5, -0.4, 0.1])
        .unwrap()
}

fn two_states(emission: Emission) -> Model {
    let transitions = Transitions::dense(&[0.9, 0.1, 0.2, 0.8]).unwrap();
    Model::new(Start::given(&[0.3, 0.7]).unwrap(), transitions, vec![emission]).unwrap()
}

/// Reads the columns: level, push, count, pull. The covariate `pull` drives the transitions.
fn everything() -> Model {
    let mut transitions = Transitions::logit(Moves::all(2).unwrap(), vec!["pull".into()]).unwrap();
    transitions.parameters_mut().list_mut()[0].set(&[0.0, 0.0, -2.0, 1.0, -1.5, -0.7, 0.0, 0.0]).unwrap();
    Model::new(Start::given(&[0.4, 0.6]).unwrap(), transitions, vec![autoregression(), poisson(&[1.0, 4.0])])
        .unwrap()
}

/// The covariates of [`everything`] for these rows.
fn covariates(rows: std::ops::Range<usize>) -> Vec<f64> {
    rows.flat_map(|row| [(row as f64).sin(), 2.0 * (row as f64 * 0.3).cos()]).collect()
}

/// A sample from [`everything`], with all four columns.
fn simulate_everything(rows: usize, seed: u64) -> Vec<f64> {
    let given = covariates(0..rows);
    let data = rapidhmm::Data::matrix(&given, 2).unwrap();
    let sample = everything().sampler(seed).unwrap().draw(rows, Some(&data)).unwrap();
    sample.values.chunks(2).zip(given.chunks(2)).flat_map(|(x, z)| [x[0], z[0], x[1], z[1]]).collect()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "at {index}, {found} is not {expected}");
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}
