use std::f64::consts::PI;

use rapidhmm::Data;
use rapidhmm::emission::{Tails, VonMises};

use super::*;

#[test]
fn a_switching_autoregression_matches_a_sum_over_all_paths() {
    let (model, past, future) = (everything(), simulate_everything(30, 4), covariates(30..35));
    let data = Data::matrix(&past, 4).unwrap();
    let forecast = model.forecast(&data, 5, Some(&Data::matrix(&future, 2).unwrap())).unwrap();
    let (levels, parameters) = ([0.05, 0.5, 0.9], model.emissions[0].parameters());
    let quantiles = forecast.quantiles(&levels).unwrap();

    // Given its path, the pair of the last two levels is normal: (weight, state, means, variances, covariance).
    let filtered = model.last_filtered(&data).unwrap();
    let mut paths =
        [0, 1].map(|state| (filtered[state], state, [past[116], past[112]], [0.0; 2], 0.0)).to_vec();
    for (step, given) in future.chunks(2).enumerate() {
        let chances = model.transitions.at(&given[1..]).unwrap();
        let longer = paths.iter().flat_map(|&(weight, from, m, v, c)| {
            [0, 1].map(|to| {
                let &[push, a, b] = &parameters["coefficients"][3 * to..][..3] else { unreachable!() };
                let mean = parameters["mean"][to] + push * given[0] + a * m[0] + b * m[1];
                let variance = parameters["covariance"][to] + a * a * v[0] + b * b * v[1] + 2.0 * a * b * c;
                (weight * chances[2 * from + to], to, [mean, m[0]], [variance, v[0]], a * v[0] + b * c)
            })
        });
        paths = longer.collect();
        let second: f64 = paths.iter().map(|path| path.0 * path.1 as f64).sum();
        assert_near(&forecast.state_probabilities()[2 * step..][..2], &[1.0 - second, second], 1e-12);
        let level = paths.iter().map(|path| path.0 * path.2[0]).sum();
        assert_near(&forecast.mean()[2 * step..][..2], &[level, 1.0 + 3.0 * second], 1e-12);
        for (quantiles, level) in quantiles.chunks(10).zip(levels) {
            let below = paths
                .iter()
                .map(|p| p.0 * Tails::normal((quantiles[2 * step] - p.2[0]) / p.3[0].sqrt()).below);
            assert_near(&[below.sum()], &[level], if step == 0 { 1e-12 } else { 0.005 });

            let mass =
                |rate: f64, count: u32| (1..=count).fold((-rate).exp(), |mass, k| mass * rate / f64::from(k));
            let under = |count| {
                (0..count).map(|k| (1.0 - second) * mass(1.0, k) + second * mass(4.0, k)).sum::<f64>()
            };
            let count = quantiles[2 * step + 1] as u32;
            assert!(under(count) < level && level <= under(count + 1));
        }
    }
}

#[test]
fn quantiles_keep_their_digits_on_any_scale_and_in_both_tails() {
    for scale in [1e-100, 1.0, 1e100] {
        let model = Model::from_emissions(vec![gaussian(&[-3.0 * scale], &[scale * scale])]).unwrap();
        let forecast = model.forecast(&Data::column(&[0.0]).unwrap(), 1, None).unwrap();
        let levels = [Tails::normal(-20.0).below, 0.5, Tails::normal(4.0).below];
        let found: Vec<f64> = forecast.quantiles(&levels).unwrap().iter().map(|x| x / scale).collect();
        assert_near(&found, &[-23.0, -3.0, 1.0], 1e-10);
    }
}

#[test]
fn the_mean_of_angles_is_a_direction() {
    let angles = Emission::new(VonMises, 2, 1).unwrap().with("mean", &[3.0, -2.0]).unwrap();
    let model = Model::from_emissions(vec![angles.with("concentration", &[8.0, 0.7]).unwrap()]).unwrap();
    let (forecast, draws) = (
        model.forecast(&Data::column(&[0.0]).unwrap(), 1, None).unwrap(),
        model.sample(100_000, 0).unwrap().values,
    );
    let direction = mean(draws.iter().map(|x| x.sin())).atan2(mean(draws.iter().map(|x| x.cos())));
    assert!(direction.abs() > PI - 0.5);
    assert_near(forecast.mean(), &[direction], 0.01);
    let quartile = forecast.quantile(0.25).unwrap()[0];
    assert_near(&[mean(draws.iter().map(|&x| f64::from(x <= quartile)))], &[0.25], 0.005);
}

#[test]
fn what_a_forecast_lacks_is_named() {
    let (model, mut past, future) = (everything(), simulate_everything(9, 0), covariates(0..2));
    let refusal = |past: &[f64], steps, future: &[f64]| {
        let future = Data::matrix(future, 2).ok();
        model.forecast(&Data::matrix(past, 4).unwrap(), steps, future.as_ref()).err().unwrap().to_string()
    };
    assert!(refusal(&past, 2, &[]).contains("\"push\""));
    assert!(refusal(&past, 3, &future).contains("3 rows of covariates"));
    assert!(refusal(&past, usize::MAX, &future).contains("steps"));
    assert!(refusal(&past[..4], 2, &future).contains("the last 2 row(s)"));
    past[28] = f64::NAN;
    assert!(refusal(&past, 2, &future).contains("no value missing"));
}
