//! States that rest on one value, and data that were rounded.

use rapidhmm::emission::family;
use rapidhmm::fit::{Criterion, Online, select};
use serde_json::{Value, json};

use super::*;

fn unfitted(name: &str, options: &Value, states: usize, width: usize) -> Model {
    let emission = Emission::of(family(name, options.clone()).unwrap(), states, width).unwrap();
    Model::from_emissions(vec![emission]).unwrap()
}

/// States 0, 1 and 2 in turn, for 40 rows each.
fn shifts(rows: usize) -> Vec<usize> {
    (0..rows).map(|row| row / 40 % 3).collect()
}

/// Readings in thousandths: exactly 0.1 in state 0, and about 0.4 and 0.7 in the others.
fn readings(states: &[usize], seed: u64) -> Vec<f64> {
    let mut noise = noise(seed);
    let reading =
        |&state: &usize| 100.0 + 300.0 * state as f64 + if state > 0 { 20.0 * noise() } else { 0.0 };
    states.iter().map(reading).map(|reading| reading.round() / 1000.0).collect()
}

fn path(model: &Model, data: &Data) -> Vec<usize> {
    model.viterbi(data).unwrap().1
}

fn chosen_states(values: Vec<f64>) -> usize {
    let build = |states| Ok(unfitted("gaussian", &json!({}), states, 1));
    let choice = select(1..=4, build, &table(values, 1), Criterion::Bic, &FitOptions::default()).unwrap();
    choice.candidates[choice.best].model.states()
}

#[test]
fn every_family_finds_a_state_that_rests_on_one_value_and_keeps_it_as_wide_as_the_rounding() {
    let states = shifts(600);
    let data = table(readings(&states, 1), 1);
    for name in ["gaussian", "gaussian-mixture", "student-t", "log-normal", "gamma", "beta", "von-mises"] {
        let (model, report) = fitted(unfitted(name, &json!({}), 3, 1), &data, FitOptions::default());
        // These states are not mixtures, so a spare component may shrink onto the furthest row.
        assert!(
            (!report.degenerate || name == "gaussian-mixture") && path(&model, &data) == states,
            "{name}"
        );
        // Half a step is √3 standard deviations of the error of rounding.
        assert_near(
            &[model.emissions[0].density().unwrap().tails(0, 0, &[], 0.1005).above],
            &[0.0416],
            0.002,
        );
    }
}

#[test]
fn one_column_may_rest_under_any_covariance_and_in_a_regression() {
    let (states, mut noise) = (shifts(600), noise(3));
    let data = table(readings(&states, 2).into_iter().flat_map(|reading| [reading, noise()]).collect(), 2);
    for (name, options) in [
        ("gaussian", json!({"covariance_type": "diag"})),
        ("gaussian", json!({"covariance_type": "full"})),
        ("gaussian", json!({"covariance_type": "full", "lags": 1})),
        ("gaussian-mixture", json!({"covariance_type": "full"})),
        ("gaussian-mixture", json!({"covariance_type": "tied"})),
    ] {
        let (model, report) = fitted(unfitted(name, &options, 3, 2), &data, FitOptions::default());
        let (path, off) = (path(&model, &data), path(&model, &data)[1]);
        assert!((1..600).all(|row| (path[row] == off) == (states[row] == 0)), "{name} {options}");
        assert!(!report.degenerate || name == "gaussian-mixture", "{options}");
    }
}

#[test]
fn a_sensor_that_sticks_within_its_usual_range_has_a_state() {
    let (mut noise, is_stuck) = (noise(4), |row: usize| (300..340).contains(&row));
    let data =
        table((0..2000).map(|row| if is_stuck(row) { 1.0 } else { (4.0 * noise()).round() }).collect(), 1);
    let (model, report) = fitted(unfitted("gaussian", &json!({}), 2, 1), &data, FitOptions::default());
    let wrong =
        path(&model, &data).into_iter().enumerate().filter(|&(row, state)| is_stuck(row) != (state == 1));
    assert!(!report.degenerate && wrong.count() <= 8);
}

#[test]
fn neither_rounding_nor_a_few_equal_strays_add_a_state() {
    let mut noise = noise(5);
    let levels: Vec<_> = (0..1500).map(|row| 9.0 * (row / 50 % 2) as f64 + noise()).collect();
    for step in [0.5, 1.0, 1.5] {
        assert_eq!(chosen_states(levels.iter().map(|level| (level / step).round()).collect()), 2, "{step}");
    }
    let mut strayed = levels;
    strayed[70..75].fill(11.5);
    assert_eq!(chosen_states(strayed), 2);
}

#[test]
fn a_column_of_two_values_has_two_states() {
    assert_eq!(chosen_states((0..300).map(|row| 230.0 * (row / 15 % 2) as f64).collect()), 2);
}

#[test]
fn an_online_fit_keeps_to_the_finest_resolution_that_any_batch_has_shown() {
    let start = model(&sticky(3, 0.9), normals(&[0.1, 0.4, 0.7], &[1e-3; 3]));
    let (mut model, mut online) = (start, Online::default());
    for batch in [
        Vec::from_iter(shifts(120).iter().map(|&state| 0.1 + 0.3 * state as f64)),
        readings(&shifts(600), 6),
        [[0.1; 9], [0.7; 9]].concat(),
        vec![0.1; 50],
    ] {
        // Without labels, the wide states that the coarse first batch leaves would take in rows of their neighbours.
        let labels = Vec::from_iter(batch.iter().map(|reading| ((reading - 0.1) / 0.3).round() as i64));
        let batch = table(batch, 1).with_labels(rapidhmm::Block::column(labels)).unwrap();
        model.partial_fit(&batch, &mut online, &FitOptions::default()).unwrap();
    }
    assert_near(&[model.emissions[0].parameters()["covariance"][0] * 12e6], &[1.0], 1e-6);
}
