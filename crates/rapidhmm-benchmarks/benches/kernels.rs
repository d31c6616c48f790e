//! The engine's kernels on one thread, through the Rust interface.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use rand::{RngExt, SeedableRng};
use rapidhmm::emission::family;
use rapidhmm::{Data, Emission, Model, Result, Rng, Runtime};
use serde_json::{Value, json};

const FRAMES: usize = 50_000;
/// Enough rows to show every symbol, or the guess would call the others impossible.
const GUESSED_FROM: usize = 1000;

/// A model at a first guess from some counts, which every family here can read, and those counts.
fn case(name: &str, options: Value, states: usize, width: usize) -> Result<(Model, Vec<f64>)> {
    let rng = &mut Rng::seed_from_u64(0);
    let values: Vec<_> = (0..FRAMES * width).map(|_| f64::from(rng.random_range(0..20))).collect();
    let weights: Vec<f64> = (0..GUESSED_FROM * states).map(|_| rng.random()).collect();
    let (family, inputs) = (family(name, options)?, &values[..GUESSED_FROM * width]);
    let mut emission = Emission::of(family.clone(), states, width)?;
    family.calibrate(emission.parameters_mut(), inputs);
    family.guess(emission.parameters_mut(), inputs, &weights, rng)?;
    Ok((Model::from_emissions(vec![emission])?, values))
}

fn race(criterion: &mut Criterion, title: &str, model: &Model, data: &Data) {
    let mut group = criterion.benchmark_group(title);
    group.throughput(Throughput::Elements(FRAMES as u64));
    let (mut table, mut path) = (vec![0.0; FRAMES * model.states()], vec![0_u32; FRAMES]);
    let mut time = |operation: &str, run: &mut dyn FnMut() -> Result<f64>| {
        group.bench_function(BenchmarkId::new(operation, model.states()), |bencher| {
            Runtime::new().threads(1).install(|| bencher.iter(|| run().unwrap()));
        });
    };
    time("score", &mut || model.log_likelihood(data));
    time("posteriors", &mut || model.posteriors_into(data, &mut table));
    time("viterbi", &mut || model.viterbi_into(data, &mut path));
    time("expect", &mut || Ok(model.expect(data)?.log_likelihood));
}

fn recursions(criterion: &mut Criterion) {
    for states in [2, 5, 16, 64] {
        let (model, values) = case("categorical", json!({"symbols": 20}), states, 1).unwrap();
        let data = Data::column(&values).unwrap();
        race(criterion, "one sequence", &model, &data);
        race(criterion, "many sequences", &model, &data.with_lengths(&[50; FRAMES / 50]).unwrap());
    }
}

fn emissions(criterion: &mut Criterion) {
    for (title, name, options) in [
        ("poisson", "poisson", json!({})),
        ("diagonal", "gaussian", json!({"covariance_type": "diag"})),
        ("full", "gaussian", json!({"covariance_type": "full"})),
        ("mixture", "gaussian-mixture", json!({"components": 4})),
    ] {
        let (model, values) = case(name, options, 8, 12).unwrap();
        race(
            criterion,
            title,
            &model,
            &Data::matrix(&values, 12).unwrap().with_lengths(&[200; FRAMES / 200]).unwrap(),
        );
    }
}

criterion_group!(benches, recursions, emissions);
criterion_main!(benches);
