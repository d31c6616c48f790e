//! The M-steps of the start and the transitions.

use rapidhmm::{Block, Moves, Prior};

use super::*;

fn with_concentration(mut model: Model, concentration: f64) -> Model {
    for name in ["startprob", "transmat"] {
        let total = vec![concentration - 1.0; model.parameter(name).unwrap().values().len()];
        model.update(name, |parameter| parameter.set_prior(Prior { weight: total.clone(), total })).unwrap();
    }
    model
}

#[test]
fn a_dirichlet_prior_adds_to_the_counts_and_spares_zeros() {
    let echo = dice(3, &sticky(3, 1.0));
    let start = model(&[0.5, 0.5, 0.0, 0.3, 0.3, 0.4, 0.2, 0.2, 0.6], echo);
    let data = Data::column(&[0_u8, 0, 0, 1, 1, 0]).unwrap();
    let (plain, _) = fitted(start.clone(), &data, steps(1));
    let counted = [2.0 / 3.0, 1.0 / 3.0, 0.0, 0.5, 0.5, 0.0, 0.2, 0.2, 0.6];
    assert_near(&plain.transitions.constant().unwrap(), &counted, 1e-12);
    let (smoothed, _) = fitted(with_concentration(start, 2.0), &data, steps(1));
    let third = 1.0 / 3.0;
    let expected = [0.5, 0.25, 0.25, 0.6, 0.4, 0.0, 0.4, 0.4, 0.2, third, third, third];
    assert_near(&values(&smoothed)[..12], &expected, 1e-12);
}

#[test]
fn a_prior_below_one_never_makes_the_data_impossible() {
    let truth = model(&sticky(3, 0.7), dice(3, &sticky(3, 0.8)));
    for seed in 0..8 {
        let data = simulate(&truth, 3, 8, seed);
        for (start, options) in
            [(truth.clone(), steps(1)), (truth.clone(), steps(20)), (blank(&truth), FitOptions::default())]
        {
            let (model, report) = fitted(with_concentration(start, 0.05), &data, options);
            assert!(report.log_likelihood.is_finite());
            model.parameters().for_each(|parameter| parameter.check(parameter.values()).unwrap());
        }
    }
}

#[test]
fn a_stationary_start_ends_at_a_true_maximum() {
    let truth = model(&[0.8, 0.15, 0.05, 0.1, 0.7, 0.2, 0.3, 0.1, 0.6], counts(&[1.0, 8.0, 25.0]));
    // In many short sequences, the first states weigh as much as the moves.
    for (sequences, length) in [(1, 200), (150, 2)] {
        let data = simulate(&truth, sequences, length, 1);
        let start = truth.clone().rebuilt(|parts| parts.start = Start::Stationary).unwrap();
        let (best, report) = fitted(start, &data, steps(300));
        assert_rises(&report.history);
        for (from, to) in (0..9).flat_map(|from| (0..3).map(move |k| (from, from / 3 * 3 + k))) {
            let mut moved = best.clone();
            let mut matrix = best.transitions.constant().unwrap().into_owned();
            let share = 1e-3 * matrix[from];
            matrix[from] -= share;
            matrix[to] += share;
            moved.set("transmat", &matrix).unwrap();
            assert!(moved.log_likelihood(&data).unwrap() < report.log_likelihood + 1e-7);
        }
    }
}

/// Three levels, whose moves depend on two covariates.
fn driven() -> (Model, Vec<f64>, Vec<f64>) {
    let mut transitions = Transitions::logit(Moves::all(3).unwrap(), vec!["a".into(), "b".into()]).unwrap();
    let row = |i: usize| {
        if i.is_multiple_of(4) { [0.0; 3] } else { [-2.0, i as f64 / 3.0 - 1.2, (i % 3) as f64 - 1.0] }
    };
    transitions.parameters_mut().list_mut()[0].set(&(0..9).flat_map(row).collect::<Vec<_>>()).unwrap();
    let truth = model(&sticky(3, 0.5), normals(&[0.0, 3.0, 6.0], &[1.0; 3]))
        .rebuilt(|parts| parts.transitions = transitions)
        .unwrap();
    let covariates: Vec<_> = std::iter::repeat_with(noise(2)).take(2 * 1500).collect();
    let rows =
        truth.sampler(3).unwrap().draw(1500, Some(&Data::matrix(&covariates, 2).unwrap())).unwrap().values;
    (truth, rows, covariates)
}

fn beside(rows: &[f64], covariates: Vec<f64>) -> Data<'_> {
    Data::new([Block::column(rows), Block::matrix(covariates, 2).unwrap()]).unwrap()
}

#[test]
fn the_logit_gradient_matches_differences() {
    let (truth, rows, covariates) = driven();
    let data = beside(&rows, covariates.iter().map(|value| value + 2.0).collect());
    let (model, _) = fitted(truth, &data, steps(1));
    super::structure::checked_gradient(&model, &data, 1e-5);
}

#[test]
fn covariates_are_fitted_whatever_their_units_and_offsets() {
    let (truth, rows, covariates) = driven();
    let transitions = Transitions::logit(Moves::all(3).unwrap(), vec!["a".into(), "b".into()]).unwrap();
    let start = blank(&truth).rebuilt(|parts| parts.transitions = transitions).unwrap();
    let data = beside(&rows, covariates.clone());
    let best = assert_reaches(start.clone(), &truth, &data);
    let coefficients = best.transitions.parameters().list()[0].values();
    assert_near(coefficients, truth.transitions.parameters().list()[0].values(), 0.6);
    assert!(coefficients.chunks(3).step_by(4).all(|staying| staying == [0.0; 3]));

    let moved = covariates.chunks(2).flat_map(|pair| [pair[0] * 1e-9, pair[1] * 30.0 + 1e9]);
    let (_, report) = fitted(start, &beside(&rows, moved.collect()), FitOptions::default());
    assert!((report.log_likelihood - best.log_likelihood(&data).unwrap()).abs() < 1e-3);
}

#[test]
fn newton_steps_never_fall_from_a_wild_start_or_with_an_outlying_covariate() {
    let (mut start, rows, mut covariates) = driven();
    (covariates[100], covariates[701]) = (300.0, -1e4);
    let wild =
        Vec::from_iter(start.transitions.parameters().list()[0].values().iter().map(|value| value * -4.0));
    start.set("transition_coefficients", &wild).unwrap();
    let (_, report) = fitted(start, &beside(&rows, covariates), steps(60));
    assert_rises(&[&report.history[..], &[report.log_likelihood]].concat());
    assert!(report.log_likelihood > report.history[0] + 1000.0);
}
