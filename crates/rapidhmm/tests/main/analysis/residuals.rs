use rapidhmm::emission::Tails;
use rapidhmm::{Data, Error, Runtime};

use super::*;

#[test]
fn they_are_standard_normal_and_independent_under_the_true_model() {
    let values = simulate_everything(40_000, 2);
    let residuals = everything().residuals(&Data::matrix(&values, 4).unwrap()).unwrap();
    assert!(residuals[0].is_nan() && residuals[2].is_nan() && residuals[4..].iter().all(|z| z.is_finite()));
    let levels: Vec<f64> = residuals[4..].iter().step_by(2).copied().collect();
    let moments = [1, 2, 3, 4].map(|power| mean(levels.iter().map(|z| z.powi(power))) / f64::from(power));
    assert_near(&moments, &[0.0, 0.5, 0.0, 0.75], 0.03);
    assert_near(&[mean(levels.windows(2).map(|pair| pair[0] * pair[1]))], &[0.0], 0.02);
    let mid_probabilities = residuals[1..].iter().step_by(2).map(|&z| Tails::normal(z).below);
    assert_near(&[mean(mid_probabilities)], &[0.5], 0.005);
}

#[test]
fn a_count_has_half_its_own_probability_below_it_far_into_both_tails() {
    let counts = [0.0, 3.0, 40.0, 150.0];
    let model = Model::from_emissions(vec![poisson(&[40.0])]).unwrap();
    let mass = |count: u32| (1..=count).fold((-40_f64).exp(), |mass, k| mass * 40.0 / f64::from(k));
    for (&count, z) in counts.iter().zip(model.residuals(&Data::column(&counts).unwrap()).unwrap()) {
        let (count, found) = (count as u32, Tails::normal(z));
        let below = (0..count).map(mass).sum::<f64>() + mass(count) / 2.0;
        let above = (count + 1..400).map(mass).sum::<f64>() + mass(count) / 2.0;
        assert_near(&[found.below / below, found.above / above], &[1.0; 2], 1e-8);
    }
}

#[test]
fn a_normal_value_is_its_own_residual() {
    let (model, values) =
        (Model::from_emissions(vec![gaussian(&[0.0], &[1.0])]).unwrap(), [-30.0, 0.0, 0.4, 9.0, 35.0]);
    assert_near(&model.residuals(&Data::column(&values).unwrap()).unwrap(), &values, 1e-9);
    assert_near(&model.residuals(&Data::column(&[1e9]).unwrap()).unwrap(), &[37.5], 0.03);
}

#[test]
fn each_sequence_begins_afresh_on_any_number_of_threads() {
    let (model, values, lengths) = (everything(), simulate_everything(5000, 3), [1, 2, 3000, 7, 1990]);
    let data = Data::matrix(&values, 4).unwrap().with_lengths(&lengths).unwrap();
    let bits = |data: &Data| model.residuals(data).unwrap().into_iter().map(f64::to_bits).collect::<Vec<_>>();
    let apart = data
        .sequences()
        .iter()
        .flat_map(|rows| bits(&Data::matrix(&values[rows.start * 4..rows.end * 4], 4).unwrap()));
    let apart: Vec<u64> = apart.collect();
    for threads in [1, 3] {
        assert!(Runtime::new().threads(threads).install(|| bits(&data)) == apart);
    }
}

#[test]
fn an_impossible_sequence_is_named() {
    let data = Data::column(&[0_u8, 0, 0, 1]).unwrap().with_lengths(&[2, 2]).unwrap();
    assert!(matches!(
        two_states(poisson(&[0.0, 0.0])).residuals(&data),
        Err(Error::Impossible { sequence: 1 })
    ));
}
