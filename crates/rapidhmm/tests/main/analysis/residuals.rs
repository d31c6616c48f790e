use std::f64::consts::PI;

use rapidhmm::emission::{Categorical, Gamma, Tails, VonMises};
use rapidhmm::{Data, Error, Runtime};

use super::*;

#[test]
fn they_are_standard_normal_and_independent_under_the_true_model() {
    let values = simulate_everything(40_000, 2);
    let residuals = everything().residuals(&Data::matrix(&values, 4).unwrap()).unwrap();
    assert!(residuals[0].is_nan() && residuals[2].is_nan() && residuals[4..].iter().all(|z| z.is_finite()));
    for column in 0..2 {
        let own: Vec<f64> = residuals[4 + column..].iter().step_by(2).copied().collect();
        let moments = [1, 2, 3, 4].map(|power| mean(own.iter().map(|z| z.powi(power))) / f64::from(power));
        assert_near(&moments, &[0.0, 0.5, 0.0, 0.75], 0.03);
        assert_near(&[mean(own.windows(2).map(|pair| pair[0] * pair[1]))], &[0.0], 0.02);
    }
}

/// Checks that the shares are those of a uniform distribution between 0 and 1.
#[track_caller]
fn assert_uniform(shares: impl Iterator<Item = f64>) {
    let mut shares: Vec<_> = shares.collect();
    shares.sort_by(f64::total_cmp);
    assert!(shares[0] > -1e-6 && shares[shares.len() - 1] < 1.0 + 1e-6);
    assert_near(&shares, &Vec::from_iter((0..shares.len()).map(|i| i as f64 / shares.len() as f64)), 0.06);
}

#[test]
fn a_count_is_spread_evenly_over_its_own_probability_far_into_both_tails() {
    let model = Model::from_emissions(vec![poisson(&[40.0])]).unwrap();
    let mass = |count: u32| (1..=count).fold((-40_f64).exp(), |mass, k| mass * 40.0 / f64::from(k));
    for count in [0, 3, 40, 150] {
        let share = |z: f64| match count <= 40 {
            true => (Tails::normal(z).below - (0..count).map(mass).sum::<f64>()) / mass(count),
            false => (Tails::normal(z).above - (count + 1..400).map(mass).sum::<f64>()) / mass(count),
        };
        assert_uniform(
            model
                .residuals(&Data::column(&[f64::from(count); 1000]).unwrap())
                .unwrap()
                .into_iter()
                .map(share),
        );
    }
}

#[test]
fn the_seed_alone_decides_where_ties_are_placed() {
    let (model, counts) = (Model::from_emissions(vec![poisson(&[0.5])]).unwrap(), [0_u8; 5000]);
    let whole = Data::column(&counts).unwrap();
    let cut = Data::column(&counts).unwrap().with_lengths(&[7, 3000, 1993]).unwrap();
    assert_near(
        &model.residuals_with_seed(&cut, 1).unwrap(),
        &model.residuals_with_seed(&whole, 1).unwrap(),
        1e-12,
    );
    assert_ne!(model.residuals_with_seed(&whole, 2).unwrap(), model.residuals_with_seed(&whole, 1).unwrap());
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
    let (model, values, lengths) = (everything(), simulate_everything(50_000, 3), [1, 2, 30_000, 7, 19_990]);
    let data = Data::matrix(&values, 4).unwrap().with_lengths(&lengths).unwrap();
    let of =
        |data: &Data| model.residuals(data).unwrap().into_iter().map(|z| if z.is_nan() { 99.0 } else { z });
    let apart = data
        .sequences()
        .iter()
        .flat_map(|rows| of(&Data::matrix(&values[rows.start * 4..rows.end * 4], 4).unwrap()));
    let [one, three] = [1, 3].map(|threads| {
        Runtime::new().pretend_cores(threads).threads(threads).install(|| of(&data).collect::<Vec<_>>())
    });
    assert!(one == three);
    // The second column holds counts, whose draws go by the row.
    assert_near(&Vec::from_iter(one.into_iter().step_by(2)), &Vec::from_iter(apart.step_by(2)), 1e-11);
}

#[test]
fn they_follow_from_the_filter_for_any_lengths_and_number_of_states() {
    for (states, lengths) in [(3, vec![700]), (3, [1, 4, 2].repeat(300)), (40, vec![300, 9])] {
        let means: Vec<f64> = (0..states).map(|state| state as f64).collect();
        let share =
            |i: usize| 0.2 / states as f64 + if i % states == (i / states + 1) % states { 0.8 } else { 0.0 };
        let matrix: Vec<f64> = (0..states * states).map(share).collect();
        let (start, transitions) =
            (Start::given(&matrix[..states]).unwrap(), Transitions::dense(&matrix).unwrap());
        let model = Model::new(start, transitions, vec![gaussian(&means, &vec![1.0; states])]).unwrap();
        let values = model.sample(lengths.iter().sum(), 0).unwrap().values;
        let data = Data::column(&values).unwrap().with_lengths(&lengths).unwrap();
        let (filtered, residuals) = (model.filter(&data).unwrap(), model.residuals(&data).unwrap());
        for (first, row) in
            data.sequences().iter().flat_map(|rows| rows.clone().map(move |row| (rows.start, row)))
        {
            let before =
                |i: usize| if row == first { f64::from(i == 0) } else { filtered[(row - 1) * states + i] };
            let term = |i: usize| {
                before(i / states) * matrix[i] * Tails::normal(values[row] - means[i % states]).below
            };
            assert_near(
                &[Tails::normal(residuals[row]).below],
                &[(0..states * states).map(term).sum()],
                1e-12,
            );
        }
    }
}

#[test]
fn a_state_that_has_all_but_underflowed_counts_for_just_what_it_is() {
    // The first value leaves the upper state e⁻³⁰⁰, all of which lies above the second.
    let stay = Transitions::dense(&[1.0, 0.0, 0.0, 1.0]).unwrap();
    let model = Model::new(Start::given(&[0.5, 0.5]).unwrap(), stay, vec![gaussian(&[0.0, 60.0], &[1.0; 2])])
        .unwrap();
    let residuals = model.residuals(&Data::column(&[25.0, 28.0]).unwrap()).unwrap();
    assert_near(&[Tails::normal(residuals[1]).above.ln()], &[-300.0], 1e-9);
}

#[test]
fn a_rare_symbol_or_zero_is_spread_evenly_over_its_own_probability() {
    let symbols =
        Emission::new(Categorical { symbols: 3 }, 1, 1).unwrap().with("probabilities", &[0.5, 0.5, 1e-40]);
    let amounts = Emission::new(Gamma, 1, 1).unwrap().with("zero_mass", &[1e-30]);
    let model = Model::from_emissions(vec![symbols.unwrap(), amounts.unwrap()]).unwrap();
    let residuals = model.residuals(&Data::matrix(&[2.0, 0.0].repeat(1000), 2).unwrap()).unwrap();
    assert_uniform(residuals.chunks(2).map(|z| Tails::normal(z[0]).above / 1e-40));
    assert_uniform(residuals.chunks(2).map(|z| Tails::normal(z[1]).below / 1e-30));
}

#[test]
fn an_angle_on_the_cut_has_no_residual() {
    let model = Model::from_emissions(vec![Emission::new(VonMises, 1, 1).unwrap()]).unwrap();
    let angles = [PI, -PI, f64::from(PI as f32), 2.0 * PI, 3.1, 3.1 - 2.0 * PI];
    let residuals = model.residuals(&Data::column(&angles).unwrap()).unwrap();
    assert!(residuals[..3].iter().all(|z| z.is_nan()));
    assert_near(&residuals[3..], &[0.0, residuals[5], 2.891], 1e-3);
}

#[test]
fn an_impossible_sequence_is_named() {
    let data = Data::column(&[0_u8, 0, 0, 1]).unwrap().with_lengths(&[2, 2]).unwrap();
    assert!(matches!(
        two_states(poisson(&[0.0, 0.0])).residuals(&data),
        Err(Error::Impossible { sequence: 1, .. })
    ));
}
