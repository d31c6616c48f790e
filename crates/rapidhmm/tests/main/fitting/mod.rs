//! Fitting, on simulated data.

mod chain;
mod online;
mod resolution;
mod search;
mod steps;
mod structure;
mod variational;

use rand::{RngExt, SeedableRng};
use rapidhmm::emission::{Categorical, CovarianceType, Gaussian, Poisson};
use rapidhmm::{Data, Emission, FitOptions, FitReport, Model, Rng, Start, Transitions};

fn sticky(states: usize, stay: f64) -> Vec<f64> {
    let leave = (1.0 - stay) / (states - 1) as f64;
    (0..states * states).map(|i| if i / states == i % states { stay } else { leave }).collect()
}

fn model(transmat: &[f64], emission: Emission) -> Model {
    let states = emission.parameters().states();
    let start = Start::given(&vec![1.0 / states as f64; states]).unwrap();
    Model::new(start, Transitions::dense(transmat).unwrap(), vec![emission]).unwrap()
}

fn normals(means: &[f64], variances: &[f64]) -> Emission {
    let blank = Emission::new(Gaussian::default(), means.len(), 1).unwrap();
    blank.with("mean", means).unwrap().with("covariance", variances).unwrap()
}

fn counts(rates: &[f64]) -> Emission {
    Emission::new(Poisson, rates.len(), 1).unwrap().with("rate", rates).unwrap()
}

fn dice(states: usize, table: &[f64]) -> Emission {
    let blank = Emission::new(Categorical { symbols: table.len() / states }, states, 1).unwrap();
    blank.with("probabilities", table).unwrap()
}

/// Three states in two columns.
fn clouds(kind: CovarianceType) -> Model {
    let covariance: &[f64] = match kind {
        CovarianceType::Spherical => &[1.0, 0.5, 2.0],
        CovarianceType::Diag => &[1.0, 2.0, 0.5, 0.5, 2.0, 1.0],
        CovarianceType::Tied => &[1.0, 0.5, 0.5, 2.0],
        CovarianceType::Full => &[1.0, 0.5, 0.5, 2.0, 1.0, -0.8, -0.8, 1.0, 0.5, 0.0, 0.0, 0.5],
    };
    let blank = Emission::new(Gaussian::new(kind), 3, 2).unwrap();
    let emission = blank.with("mean", &[0.0, 0.0, 2.0, 3.0, 4.0, -1.0]).unwrap();
    model(&sticky(3, 0.9), emission.with("covariance", covariance).unwrap())
}

const KINDS: [CovarianceType; 4] =
    [CovarianceType::Spherical, CovarianceType::Diag, CovarianceType::Tied, CovarianceType::Full];

/// A model of the same families and moves, with nothing given.
fn blank(like: &Model) -> Model {
    let states = like.states();
    let emissions =
        like.emissions.iter().map(|e| Emission::of(e.family().clone(), states, e.width()).unwrap());
    let transitions = Transitions::new(like.transitions.moves().clone()).unwrap();
    Model::new(Start::free(states).unwrap(), transitions, emissions.collect()).unwrap()
}

/// Sequences of one length.
fn simulate(truth: &Model, sequences: usize, length: usize, seed: u64) -> Data<'static> {
    let draw = |index| truth.sample(length, 1000 * seed + index as u64).unwrap().values;
    let values: Vec<_> = (0..sequences).flat_map(draw).collect();
    let width = values.len() / (sequences * length);
    table(values, width).with_lengths(&vec![length; sequences]).unwrap()
}

fn table(values: Vec<f64>, width: usize) -> Data<'static> {
    Data::new([rapidhmm::Block::matrix(values, width).unwrap()]).unwrap()
}

fn noise(seed: u64) -> impl FnMut() -> f64 {
    let mut rng = Rng::seed_from_u64(seed);
    move || (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0
}

fn fitted(mut model: Model, data: &Data, options: FitOptions) -> (Model, FitReport) {
    let report = model.fit(data, &options).unwrap();
    (model, report)
}

fn steps(count: usize) -> FitOptions<'static> {
    FitOptions { n_iter: Some(count), ..FitOptions::default() }
}

fn values(model: &Model) -> Vec<f64> {
    model.parameters().flat_map(|parameter| parameter.values()).copied().collect()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_near),
        "{found:?} is not {expected:?}"
    );
}

#[track_caller]
fn assert_rises(history: &[f64]) {
    assert!(history.windows(2).all(|pair| pair[1] >= pair[0] - 1e-11 * pair[0].abs()), "{history:?}");
}

/// The default fit of `start` is at least as likely as the truth.
#[track_caller]
fn assert_reaches(start: Model, truth: &Model, data: &Data) -> Model {
    let (model, report) = fitted(start, data, FitOptions::default());
    let shortfall = truth.log_likelihood(data).unwrap() - report.log_likelihood;
    assert!(shortfall < 0.0 && report.converged && !report.degenerate, "{shortfall} short: {report:?}");
    assert_near(&[report.log_likelihood], &[model.log_likelihood(data).unwrap()], 1e-10);
    assert_rises(&report.history);
    model
}
