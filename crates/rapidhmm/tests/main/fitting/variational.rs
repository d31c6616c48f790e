//! Variational Bayes.

use rapidhmm::fit::Beliefs;

use super::*;

fn believed(mut model: Model, data: &Data, mut beliefs: Beliefs) -> (Model, Beliefs, FitReport) {
    let report = model.fit_variational(data, &mut beliefs, &FitOptions::default()).unwrap();
    (model, beliefs, report)
}

#[test]
fn the_bound_rises_to_a_posterior_near_the_truth() {
    for truth in KINDS.map(clouds).into_iter().chain([model(&sticky(2, 0.95), dice(2, &sticky(2, 0.9)))]) {
        let data = simulate(&truth, 4, 500, 1);
        let (_, beliefs, report) = believed(blank(&truth), &data, Beliefs::default());
        assert_rises(&report.history);
        assert!(report.converged && report.history[report.steps - 1] < report.log_likelihood);
        assert!(report.log_likelihood > truth.log_likelihood(&data).unwrap() - 2.0);
        let moves: f64 = beliefs.posterior.transmat.iter().sum();
        assert_near(&[moves], &[4.0 * 499.0 + truth.states() as f64], 1e-9);
    }
}

#[test]
fn with_one_state_the_bound_is_the_evidence() {
    let one = |emission: rapidhmm::Result<Emission>| Model::from_emissions(vec![emission.unwrap()]).unwrap();
    let mut beliefs = Beliefs::default();
    beliefs.prior.emissionprob = vec![1.0, 1.0];
    let coin = one(Emission::new(Categorical { symbols: 2 }, 1, 1));
    let (_, _, report) = believed(coin, &Data::column(&[0_u8, 1, 1]).unwrap(), beliefs);
    assert_near(&report.history[report.steps - 1..], &[(1.0_f64 / 12.0).ln()], 1e-12);

    // The evidence of one row is a Student t density: here with 2 degrees of freedom and a unit scale matrix.
    let mut beliefs = Beliefs::default();
    (beliefs.prior.means, beliefs.prior.dof, beliefs.prior.scale) =
        (vec![0.0; 2], vec![3.0], vec![1.0, 0.0, 0.0, 1.0]);
    let plane = one(Emission::new(Gaussian::new(CovarianceType::Full), 1, 2));
    let (_, _, report) = believed(plane, &Data::matrix(&[1.0, 2.0], 2).unwrap(), beliefs);
    let density = (1.0_f64 + 5.0 / 2.0).powi(-2) / std::f64::consts::TAU;
    assert_near(&report.history[report.steps - 1..], &[density.ln()], 1e-12);
}

#[test]
fn states_that_are_not_needed_fall_out_of_use() {
    let data = simulate(&model(&sticky(2, 0.9), normals(&[0.0, 6.0], &[1.0; 2])), 1, 600, 2);
    let start = Model::from_emissions(vec![Emission::new(Gaussian::default(), 5, 1).unwrap()]).unwrap();
    let (_, beliefs, _) = believed(start, &data, Beliefs::default());
    assert_eq!(beliefs.posterior.beta.iter().filter(|&&frames| frames > 5.0).count(), 2);
}

#[test]
fn bad_beliefs_and_missing_values_are_refused_by_name() {
    let truth = clouds(CovarianceType::Full);
    let refusal = |data: &Data, change: fn(&mut Beliefs)| {
        let mut beliefs = Beliefs::default();
        change(&mut beliefs);
        blank(&truth).fit_variational(data, &mut beliefs, &FitOptions::default()).unwrap_err().to_string()
    };
    let data = simulate(&truth, 1, 50, 3);
    assert!(refusal(&data, |beliefs| beliefs.prior.dof = vec![1.0; 3]).contains("dof_prior"));
    assert!(refusal(&data, |beliefs| beliefs.prior.scale = vec![1.0; 12]).contains("scale_prior"));
    assert!(refusal(&data, |beliefs| beliefs.posterior.beta = vec![1.0; 2]).contains("beta_posterior"));
    assert!(refusal(&table(vec![0.0, 1.0, f64::NAN, 2.0], 2), |_| ()).contains("row 1"));
}
