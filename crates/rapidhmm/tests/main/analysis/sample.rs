use rapidhmm::{Data, Runtime};

use super::*;

#[test]
fn moves_and_values_come_with_their_probabilities() {
    let moves = Moves::from_mask(&[true, false, true, true, true, false, false, true, true]).unwrap();
    let transitions = Transitions::sparse(moves, &[0.7, 0.3, 0.4, 0.6, 1.0, 0.0]).unwrap();
    let model = Model::new(Start::Stationary, transitions, vec![poisson(&[1.0, 5.0, 20.0])]).unwrap();
    let sample = model.sample(100_000, 1).unwrap();
    for (state, row) in [[0.7, 0.0, 0.3], [0.4, 0.6, 0.0], [0.0, 1.0, 0.0]].iter().enumerate() {
        let after = sample.states.windows(2).filter(|pair| pair[0] == state);
        assert_near(&[0, 1, 2].map(|to| mean(after.clone().map(|pair| f64::from(pair[1] == to)))), row, 0.01);
        let values = sample.values.iter().zip(&sample.states).filter(|(_, at)| **at == state);
        assert_near(&[mean(values.map(|(value, _)| *value)) / [1.0, 5.0, 20.0][state]], &[1.0], 0.02);
    }
}

#[test]
fn the_first_state_is_drawn_or_given() {
    let model = two_states(poisson(&[1.0, 2.0]));
    assert_near(&[mean((0..4000).map(|seed| model.sample(1, seed).unwrap().states[0] as f64))], &[0.7], 0.03);
    for seed in 0..20 {
        assert_eq!(model.sampler(seed).unwrap().starting_in(0).unwrap().draw(1, None).unwrap().states, [0]);
    }
    assert!(model.sampler(0).unwrap().starting_in(2).is_err());
}

#[test]
fn any_pieces_on_any_number_of_threads_make_the_same_sequence() {
    let draw = |pieces: &[std::ops::Range<usize>]| {
        let mut sampler = everything().sampler(3).unwrap();
        let piece = |rows: &std::ops::Range<usize>| {
            sampler
                .draw(rows.len(), Some(&Data::matrix(&covariates(rows.clone()), 2).unwrap()))
                .unwrap()
                .values
        };
        pieces.iter().flat_map(piece).collect::<Vec<_>>()
    };
    let whole = Runtime::new().threads(1).install(|| draw(std::slice::from_ref(&(0..40_000))));
    assert!(whole == Runtime::new().pretend_cores(3).threads(3).install(|| draw(&[0..1, 1..50, 50..40_000])));
}

#[test]
fn draws_are_independent_between_rows_states_and_seeds() {
    let model = two_states(gaussian(&[0.0; 2], &[1.0; 2]));
    let [first, second] = [0, 1].map(|seed| model.sample(100_000, seed).unwrap().values);
    for (other, lag) in (0..40).flat_map(|lag| [(&first, lag + 1), (&second, lag)]) {
        assert_near(&[mean(first.iter().zip(&other[lag..]).map(|(x, y)| x * y))], &[0.0], 0.015);
    }
    let mut all = [first, second].concat();
    all.sort_by(f64::total_cmp);
    assert!(all.windows(2).all(|pair| pair[0] < pair[1]));
}

#[test]
fn an_autoregression_begins_at_its_level_and_cannot_overflow_unseen() {
    let with_slope = |slope| {
        let emission = Emission::new(Gaussian { lags: 1, ..Gaussian::default() }, 1, 1).unwrap();
        Model::from_emissions(vec![
            emission.with("mean", &[100.0]).unwrap().with("coefficients", &[slope]).unwrap(),
        ])
    };
    assert_near(&with_slope(0.9).unwrap().sample(3, 0).unwrap().values, &[1000.0; 3], 8.0);
    assert_near(&with_slope(1.0).unwrap().sample(2, 0).unwrap().values, &[100.0, 200.0], 8.0);
    assert!(with_slope(3.0).unwrap().sample(5000, 0).unwrap_err().to_string().contains("without bound"));
}

#[test]
fn missing_covariates_are_named() {
    assert!(everything().sample(5, 0).unwrap_err().to_string().contains("\"push\""));
    let gap = Data::matrix(&[0.0, f64::NAN], 2).unwrap();
    assert!(
        everything().sampler(0).unwrap().draw(1, Some(&gap)).unwrap_err().to_string().contains("\"pull\"")
    );
}
