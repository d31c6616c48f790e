//! Held and shared values, tied emissions, ends, weights, and the numbers of the states.

use std::sync::Arc;

use rapidhmm::emission::{
    Bernoulli, Beta, Gamma, GaussianMixture, LogNormal, Multinomial, NegativeBinomial, StudentT, VonMises,
};
use rapidhmm::fit::Online;
use rapidhmm::{Block, End, Family, Likelihood, Moves, Parameter, Status};

use super::*;

/// The gradient equals differences of the likelihood. Returns it.
#[track_caller]
pub fn checked_gradient(model: &Model, data: &Data, tolerance: f64) -> Vec<f64> {
    let likelihood = Likelihood::new(model, data);
    let point = likelihood.start();
    let slope = |index: usize| {
        let [up, down] = [1e-5, -1e-5].map(|change| {
            let mut moved = point.clone();
            moved[index] += change;
            likelihood.model_at(&moved).unwrap().log_likelihood(data).unwrap()
        });
        (up - down) / 2e-5
    };
    let gradient = likelihood.value_and_gradient(&point).unwrap().1;
    assert_near(&gradient, &(0..point.len()).map(slope).collect::<Vec<_>>(), tolerance);
    gradient
}

/// EM from `start` never falls, ends where no free value can do better, and gives a model that saves whole.
#[track_caller]
pub fn assert_maximizes(start: &Model, data: &Data) -> Model {
    checked_gradient(start, data, 1e-4);
    let (model, report) = fitted(start.clone(), data, FitOptions { tol: Some(1e-10), ..Default::default() });
    assert_rises(&report.history);
    let gradient = checked_gradient(&model, data, 1e-4);
    assert!(gradient.iter().all(|slope| slope.abs() < 0.05), "{gradient:?} at {}", model.summary());
    for (after, before) in model.parameters().zip(start.parameters()) {
        let mut held = (0..after.values().len()).filter(|&index| before.is_held(index));
        assert!(held.all(|index| after.values()[index] == before.values()[index]), "{}", after.name());
        after.check(after.values()).unwrap();
    }
    model
}

fn emission(family: impl Family + 'static, width: usize, values: &[(&str, &[f64])]) -> Emission {
    let blank = Emission::new(family, 2, width).unwrap();
    values.iter().fold(blank, |emission, (name, values)| emission.with(name, values).unwrap())
}

/// Two states of every family. They differ in every parameter.
fn every_family() -> Vec<Emission> {
    let regression = Gaussian { lags: 2, ..Gaussian::default() };
    let full = [1.0, 0.5, 0.5, 2.0, 1.5, -0.3, -0.3, 1.0];
    vec![
        normals(&[0.0, 3.0], &[1.0, 2.0]),
        emission(
            Gaussian::new(CovarianceType::Full),
            2,
            &[("mean", &[0.0, 0.0, 2.0, 3.0]), ("covariance", &full)],
        ),
        emission(
            regression,
            1,
            &[("mean", &[0.0, 3.0]), ("covariance", &[1.0, 2.0]), ("coefficients", &[0.5, 0.2, 0.3, -0.1])],
        ),
        emission(
            GaussianMixture::default(),
            1,
            &[
                ("weights", &[0.3, 0.7, 0.5, 0.5]),
                ("mean", &[0.0, 6.0, 1.0, 8.0]),
                ("covariance", &[1.0, 0.7, 1.3, 1.0]),
            ],
        ),
        counts(&[2.0, 9.0]),
        dice(2, &[0.6, 0.3, 0.1, 0.1, 0.3, 0.6]),
        emission(
            serde_json::from_str::<Multinomial>(r#"{"trials": 5}"#).unwrap(),
            3,
            &[("probabilities", &[0.6, 0.3, 0.1, 0.1, 0.3, 0.6])],
        ),
        emission(Bernoulli, 1, &[("probability", &[0.2, 0.7])]),
        emission(Beta, 1, &[("mean", &[0.3, 0.6]), ("concentration", &[8.0, 20.0])]),
        emission(Gamma, 1, &[("mean", &[1.0, 4.0]), ("shape", &[2.0, 5.0]), ("zero_mass", &[0.3, 0.1])]),
        emission(LogNormal, 1, &[("log_mean", &[0.0, 1.5]), ("log_variance", &[0.5, 1.0])]),
        emission(NegativeBinomial, 1, &[("mean", &[3.0, 12.0]), ("shape", &[2.0, 5.0])]),
        emission(StudentT, 1, &[("mean", &[0.0, 3.0]), ("scale", &[1.0, 2.0]), ("df", &[3.0, 5.0])]),
        emission(VonMises, 1, &[("mean", &[3.0, -2.5]), ("concentration", &[2.0, 6.0])]),
    ]
}

/// An emission beside a column that tells the states apart, whatever is done to the emission.
fn beside_a_witness(emission: Emission) -> (Model, Data<'static>) {
    let names = ["a", "b", "c"][..emission.width()].to_vec();
    let witness = normals(&[0.0, 3.0], &[1.0, 1.0]).named(["witness"]).unwrap();
    let truth = model(&sticky(2, 0.85), emission.named(names).unwrap());
    let truth = truth.rebuilt(|parts| parts.emissions.push(witness)).unwrap();
    let data = simulate(&truth, 12, 50, 1);
    (truth, data)
}

fn free_names(model: &Model) -> Vec<String> {
    let own = model.named_parameters().filter(|(_, owner, one)| owner.emission() == Some(0) && !one.fixed);
    own.map(|(name, _, _)| name).collect()
}

#[test]
fn any_parameter_of_any_family_can_be_shared() {
    for (truth, data) in every_family().into_iter().map(beside_a_witness) {
        for name in free_names(&truth) {
            let mut start = truth.clone();
            start.share(&name).unwrap();
            let saved = truth.parameter(&name).unwrap().free_count() / 2;
            assert_eq!(start.free_parameters(), truth.free_parameters() - saved, "{name}");
            let model = assert_maximizes(&start, &data);
            assert_eq!(
                format!("{:?}", Model::from_json(&model.to_json().unwrap()).unwrap()),
                format!("{model:?}")
            );
        }
    }
}

#[test]
fn any_single_value_of_any_family_can_be_held() {
    for (truth, data) in every_family().into_iter().map(beside_a_witness) {
        for name in free_names(&truth).into_iter().chain(["startprob".into(), "transmat".into()]) {
            let (mut start, parameter) = (truth.clone(), truth.parameter(&name).unwrap());
            let count = if parameter.domain() == rapidhmm::Domain::Covariance { 4 } else { 1 };
            let held = |(index, value): (usize, &f64)| (index < count).then_some(0.8 * value + 0.05);
            start
                .hold_values(&name, &Vec::from_iter(parameter.values().iter().enumerate().map(held)))
                .unwrap();
            assert!(start.free_parameters() < truth.free_parameters(), "{name}");
            assert_maximizes(&start, &data);
        }
    }
}

#[test]
fn the_default_search_honours_held_and_shared_values() {
    // The states lie so far apart that the variance has the standard error of 800 known deviations.
    let truth = model(&sticky(2, 0.9), normals(&[14.0, 0.0], &[1.5, 1.5]));
    let mut start = blank(&truth);
    start.hold_values("mean", &[None, Some(0.0)]).unwrap();
    start.share("covariance").unwrap();
    let data = simulate(&truth, 1, 800, 2);
    let model = assert_reaches(start, &truth, &data);
    assert_eq!((model.parameter("mean").unwrap().values()[1], model.free_parameters()), (0.0, 5));
    let estimates = model.estimates(&data, 0.95).unwrap();
    let variance = estimates.table.last().unwrap();
    assert_eq!((estimates.table.len(), &*variance.parameter, variance.state), (5, "0.covariance", None));
    assert_near(&[estimates.covariance[24].sqrt() / variance.estimate], &[(2.0_f64 / 800.0).sqrt()], 5e-3);
    assert!(variance.lower < 1.5 && 1.5 < variance.upper);
}

#[test]
fn held_moves_work_with_a_stationary_start_and_with_covariates() {
    let truth = model(&[0.8, 0.15, 0.05, 0.1, 0.7, 0.2, 0.3, 0.1, 0.6], counts(&[1.0, 8.0, 25.0]));
    let mut start = truth.clone().rebuilt(|parts| parts.start = Start::Stationary).unwrap();
    start.hold_values("transmat", &Vec::from_iter((0..9).map(|index| (index == 2).then_some(0.3)))).unwrap();
    assert_maximizes(&start, &simulate(&truth, 150, 3, 1));

    let rows = truth.sample(900, 1).unwrap().values;
    let heat: Vec<_> = std::iter::repeat_with(noise(1)).take(900).map(|heat| heat + 5.0).collect();
    let data = Data::new([Block::column(rows), Block::column(heat)]).unwrap();
    let logit = Transitions::logit(Moves::all(3).unwrap(), vec!["heat".into()]).unwrap();
    let logit = logit.with("transition_coefficients", &[0.0; 18]).unwrap();
    let mut start = truth.rebuilt(|parts| parts.transitions = logit).unwrap();
    start.hold("startprob").unwrap();
    let held = (0..18).map(|index| [(2, -1.0), (7, 0.1)].iter().find(|one| one.0 == index).map(|one| one.1));
    start.hold_values("transition_coefficients", &held.collect::<Vec<_>>()).unwrap();
    assert_eq!(assert_maximizes(&start, &data).free_parameters(), 10 + 3);
}

#[test]
fn constraints_that_cannot_hold_are_refused_by_name() {
    let mut model = clouds(CovarianceType::Full);
    let one = |len: usize, value: f64| Vec::from_iter((0..len).map(|index| (index == 0).then_some(value)));
    let before = format!("{model:?}");
    for (outcome, cause) in [
        (model.hold_values("covariance", &one(12, 2.0)), "held in part"),
        (model.hold_values("transmat", &one(9, 1.5)), "sum to 1.5"),
        (model.hold_values("0,1.mean", &one(2, 0.0)), "0,1.mean must have shape [3, 2]"),
        (model.share("startprob"), "cannot be shared"),
        (model.share("spread"), "startprob, transmat, 0,1.mean, 0,1.covariance"),
        (model.permute(&[0, 0, 1]), "once"),
    ] {
        assert!(outcome.as_ref().unwrap_err().to_string().contains(cause), "{outcome:?}");
    }
    assert_eq!(format!("{model:?}"), before);
}

const RING: [f64; 9] = [0.7, 0.3, 0.0, 0.0, 0.8, 0.2, 0.1, 0.0, 0.9];

#[test]
fn tied_states_act_as_states_with_copies_and_are_fitted_together() {
    let copies = model(&RING, normals(&[0.0, 0.0, 3.0], &[1.0; 3]));
    let tied = normals(&[0.0, 3.0], &[1.0; 2]).tied(&[0, 0, 1]).unwrap();
    let tied = copies.clone().rebuilt(|parts| parts.emissions = vec![tied]).unwrap();
    let data = simulate(&copies, 4, 300, 1);
    assert_near(&tied.posteriors(&data).unwrap(), &copies.posteriors(&data).unwrap(), 1e-12);
    assert_near(&tied.residuals(&data).unwrap(), &copies.residuals(&data).unwrap(), 1e-12);
    assert_eq!(tied.sample(50, 1).unwrap(), copies.sample(50, 1).unwrap());
    let model = assert_maximizes(&tied, &data);
    assert_eq!(model.free_parameters(), 2 + 3 + 4);
    assert_eq!(format!("{:?}", Model::from_json(&model.to_json().unwrap()).unwrap()), format!("{model:?}"));
}

#[test]
fn the_probability_of_stopping_multiplies_every_path_and_is_estimated() {
    let open = model(&[0.9, 0.1, 0.3, 0.7], dice(2, &[1.0, 0.0, 0.0, 1.0]));
    let stopping = open.clone().with_end(End::given(&[0.2, 0.5]).unwrap()).unwrap();
    let data = Data::column(&[0_u8, 0, 1, 1, 0, 1]).unwrap().with_lengths(&[4, 2]).unwrap();
    let expected: f64 = (0.5 * 0.8 * 0.9 * 0.8 * 0.1 * 0.5 * 0.7 * 0.5) * (0.5 * 0.8 * 0.1 * 0.5);
    assert_near(
        &[stopping.log_likelihood(&data).unwrap(), stopping.viterbi(&data).unwrap().0],
        &[expected.ln(); 2],
        1e-12,
    );
    let (model, _) = fitted(stopping, &data, steps(1));
    assert_near(model.parameter("endprob").unwrap().values(), &[0.0, 2.0 / 3.0], 1e-12);
    let must_end_in_0 = open.with_end(End::within(2, &[0]).unwrap()).unwrap();
    assert_eq!(must_end_in_0.log_likelihood(&data).unwrap(), f64::NEG_INFINITY);

    let truth = super::model(&sticky(2, 0.8), counts(&[2.0, 9.0]));
    let mut start = truth.clone().with_end(End::given(&[0.1, 0.3]).unwrap()).unwrap();
    assert_maximizes(&start, &simulate(&truth, 60, 8, 1));
    start.share("endprob").unwrap();
    let model = assert_maximizes(&start, &simulate(&truth, 60, 8, 1));
    assert_near(model.parameter("endprob").unwrap().values(), &[0.125; 2], 1e-9);
}

#[test]
fn a_weight_counts_as_so_many_copies_at_any_scale() {
    let truth = model(&sticky(2, 0.85), normals(&[0.0, 3.0], &[1.0, 1.0]));
    let mut rows = truth.sample(400, 3).unwrap().values;
    rows[..20].fill(1e6);
    let weights = Vec::from_iter((0..20).map(|sequence| f64::from(sequence % 4)));
    let copies = rows.chunks(20).zip(&weights).flat_map(|(rows, &weight)| rows.repeat(weight as usize));
    let copies = table(copies.collect(), 1).with_lengths(&[20; 30]).unwrap();
    let weighted = |scale: f64| {
        let weights = Vec::from_iter(weights.iter().map(|weight| weight * scale));
        table(rows.clone(), 1).with_lengths(&[20; 20]).unwrap().with_weights(weights).unwrap()
    };
    let (expected, _) = fitted(blank(&truth), &copies, FitOptions::default());
    for scale in [1.0, 1e-3, 1e4] {
        let (model, report) = fitted(blank(&truth), &weighted(scale), FitOptions::default());
        assert!(!report.degenerate);
        assert_near(&values(&model), &values(&expected), 0.01);
    }
    assert_near(
        &[expected.criteria(&weighted(1.0)).unwrap().bic],
        &[expected.criteria(&copies).unwrap().bic],
        1e-12,
    );
}

#[test]
fn renumbering_the_states_changes_no_likelihood_and_alignment_undoes_it() {
    for file in crate::model_file::saved_models() {
        let (model, data) = (&file.model, crate::model_file::data_of(&file));
        let order = Vec::from_iter((1..model.states()).chain([0]));
        let mut moved = model.clone();
        if moved.permute(&order).is_err() {
            assert_eq!(model.transitions.kind().name(), "from-data");
            continue;
        }
        assert_near(&[moved.log_likelihood(&data).unwrap()], &[model.log_likelihood(&data).unwrap()], 1e-12);
        if model.emissions.iter().all(|emission| emission.family().has_distribution()) {
            moved.permute(&moved.alignment(model).unwrap()).unwrap();
            assert_eq!(values(&moved), values(model));
        }
    }
}

#[test]
fn order_by_sorts_the_states_unless_the_model_tells_them_apart() {
    let truth = model(&sticky(3, 0.8), normals(&[0.0, 6.0, 12.0], &[4.0, 0.25, 1.0]));
    let (data, options) =
        (simulate(&truth, 1, 900, 1), FitOptions { order_by: Some("covariance"), ..Default::default() });
    let (model, _) = fitted(blank(&truth), &data, options);
    assert_near(model.parameter("mean").unwrap().values(), &[6.0, 12.0, 0.0], 0.3);
    let mut ring = super::model(&RING, normals(&[0.0, 6.0, 12.0], &[1.0; 3]));
    assert!(ring.fit(&data, &options).unwrap_err().to_string().contains("zeros or the prior of transmat"));
}

#[test]
fn only_zeros_that_were_given_rule_an_event_out() {
    let truth = model(&[1.0, 0.0, 0.0, 1.0], dice(2, &[0.5, 0.5, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]));
    let data = table([[0.0, 1.0].repeat(50), vec![3.0; 100]].concat(), 1);
    let new = Data::column(&[3_u8, 2, 0]).unwrap();
    let (model, report) = fitted(blank(&truth), &data, FitOptions::default());
    assert!(model.log_likelihood(&new).unwrap().is_finite());
    let mut plain = model.clone();
    plain.fit(&data, &steps(50)).unwrap();
    assert!((0.0..1e-4).contains(&(plain.log_likelihood(&data).unwrap() - report.log_likelihood)));
    assert_eq!(plain.log_likelihood(&new).unwrap(), f64::NEG_INFINITY);

    // The symbol that never came is no parameter. The other estimated zeros are, and a later fit brings them back.
    for mut model in [model, plain] {
        assert_eq!(model.parameter("probabilities").unwrap().status(2), Status::Uninformed);
        assert_eq!(model.free_parameters(), 1 + 2 + 2 * 2);
        model.clone().partial_fit(&new, &mut Online::default(), &FitOptions::default()).unwrap();
        model.fit(&new, &FitOptions::default()).unwrap();
    }

    let given = super::model(&[0.5, 0.5, 0.0, 1.0], dice(2, &[0.4, 0.4, 0.2, 0.0, 0.2, 0.2, 0.2, 0.4]));
    let (model, _) = fitted(given, &data, FitOptions::default());
    assert_eq!(
        (model.transitions.constant().unwrap()[2], model.parameter("probabilities").unwrap().values()[3]),
        (0.0, 0.0)
    );
    assert_eq!(model.free_parameters(), 1 + 1 + 1 + 2);
}

#[test]
fn room_for_the_unseen_costs_next_to_nothing_however_many_trials_a_row_has() {
    let votes = Emission::new(Multinomial::default(), 1, 3).unwrap();
    let data = table([6e6, 4e6, 0.0].repeat(10), 3);
    let (model, report) = fitted(Model::from_emissions(vec![votes]).unwrap(), &data, FitOptions::default());
    let mut best = model.clone();
    best.set("probabilities", &[0.6, 0.4, 0.0]).unwrap();
    assert!(best.log_likelihood(&data).unwrap() - report.log_likelihood < 1e-4);
    assert!(model.parameter("probabilities").unwrap().values()[2] > 0.0);
}

#[test]
fn counting_fully_labelled_rows_agrees_with_the_recursions() {
    for (index, emission) in every_family().into_iter().enumerate() {
        let truth = model(&sticky(2, 0.8), emission).with_end(End::given(&[0.1, 0.2]).unwrap()).unwrap();
        // The symbols have enough rows for several tasks.
        let rows = if index == 5 { 140_000 } else { 700 };
        let mut sample = truth.sample(rows, 1).unwrap();
        sample.values[5] = f64::NAN;
        let labels = Vec::from_iter(sample.states.iter().map(|&state| state as u8));
        let data =
            table(sample.values, truth.observed_width()).with_lengths(&[1, 99, 30, rows - 130]).unwrap();
        let data =
            data.with_labels(Block::column(labels)).unwrap().with_weights(vec![2.0, 0.5, 0.0, 1.0]).unwrap();
        let mut counted = truth.expect(&data).unwrap();
        let mut expected = truth.expect_into(&data, &mut vec![0.0; 2 * rows], None).unwrap();
        assert_near(
            &[counted.log_likelihood, truth.log_likelihood(&data).unwrap()],
            &[expected.log_likelihood; 2],
            1e-10,
        );
        let [mut ours, mut theirs] = [truth.clone(), truth];
        ours.maximize(&mut counted).unwrap();
        theirs.maximize(&mut expected).unwrap();
        assert_near(&values(&ours), &values(&theirs), 1e-8);
    }
}

#[test]
fn a_fit_to_labelled_symbols_counts_once_and_still_names_bad_rows() {
    let start = blank(&model(&RING, dice(3, &[0.5; 6])));
    let labelled = |labels: [f64; 6]| {
        table(vec![0.0, 1.0, 1.0, 0.0, 0.0, 1.0], 1).with_labels(Block::column(labels.to_vec())).unwrap()
    };
    let (model, report) = fitted(start, &labelled([0.0, 0.0, 1.0, 2.0, 2.0, 2.0]), FitOptions::default());
    assert!(report.converged && report.steps == 1 && !report.degenerate);
    assert_near(
        model.parameter("probabilities").unwrap().values(),
        &[0.5, 0.5, 0.0, 1.0, 2.0 / 3.0, 1.0 / 3.0],
        1e-5,
    );
    let ring = super::model(&RING, dice(3, &[0.5; 6]));
    assert_eq!(ring.log_likelihood(&labelled([0.0, 2.0, 2.0, 2.0, 2.0, 2.0])).unwrap(), f64::NEG_INFINITY);
    assert!(
        ring.expect(&labelled([0.0, 0.0, 0.5, 1.0, 1.0, 7.0])).unwrap_err().to_string().contains("row 2")
    );
}

#[test]
fn statistics_and_covariates_of_another_model_are_refused() {
    let (mut wide, narrow) = (clouds(CovarianceType::Full), clouds(CovarianceType::Diag));
    let mut statistics = narrow.expect(&simulate(&narrow, 1, 30, 0)).unwrap();
    assert!(wide.maximize(&mut statistics).unwrap_err().to_string().contains("another model"));
    let logit = Transitions::logit(Moves::all(2).unwrap(), vec!["a".into(), "b".into()]).unwrap();
    assert!(
        logit.at(&[1.0]).is_err() && logit.at(&[1.0, f64::NAN]).is_err() && logit.at(&[1.0, 2.0]).is_ok()
    );
}

mod own_kinds {
    use std::borrow::Cow;

    use rapidhmm::emission::{LogDensity, Scalar};
    use rapidhmm::transition::ChainParameters;
    use rapidhmm::{Domain, ModelFile, Support, TransitionKind};

    use super::*;

    #[derive(Debug)]
    struct Bell;

    impl LogDensity for Bell {
        const NAME: &'static str = "bell";
        const SUPPORT: Support = Support::Real;
        const PARAMETERS: &'static [(&'static str, Domain, f64)] =
            &[("mean", Domain::Real, 0.0), ("covariance", Domain::Positive, 1.0)];

        fn log_density(x: f64, parameters: &[f64]) -> f64 {
            -0.5 * ((x - parameters[0]).powi(2) / parameters[1]
                + (std::f64::consts::TAU * parameters[1]).ln())
        }
    }

    #[derive(Debug)]
    struct Geometric;

    impl LogDensity for Geometric {
        const NAME: &'static str = "geometric";
        const SUPPORT: Support = Support::Count;
        const PARAMETERS: &'static [(&'static str, Domain, f64)] = &[("again", Domain::Probability, 0.5)];

        fn log_density(x: f64, parameters: &[f64]) -> f64 {
            x * parameters[0].ln() + (-parameters[0]).ln_1p()
        }

        fn cumulative(x: f64, parameters: &[f64]) -> Option<f64> {
            Some(1.0 - parameters[0].powf(x + 1.0))
        }

        fn mean(parameters: &[f64]) -> Option<f64> {
            Some(parameters[0] / (1.0 - parameters[0]))
        }
    }

    #[test]
    fn a_log_density_alone_fits_as_the_built_in_family_does_in_any_units() {
        let truth = model(&sticky(2, 0.9), normals(&[0.0, 3.0], &[1.0, 2.0]));
        let rows = truth.sample(400, 1).unwrap().values;
        for (unit, offset, shares) in [(1.0, 0.0, false), (1e-6, 0.0, true), (1e3, 1e7, false)] {
            let mut rows = Vec::from_iter(rows.iter().map(|x| x * unit + offset));
            rows[7] = f64::NAN;
            let data = table(rows, 1);
            let [own, built_in] = [emission(Scalar(Bell), 1, &[]), emission(Gaussian::default(), 1, &[])]
                .map(|one| {
                    let mut start = Model::from_emissions(vec![one]).unwrap();
                    shares.then(|| start.share("covariance").unwrap());
                    let (model, report) =
                        fitted(start, &data, FitOptions { n_init: Some(3), ..Default::default() });
                    let errors = model.standard_errors(&data).unwrap();
                    (report.log_likelihood, errors.get(Some(0), "mean").unwrap()[0].value() / unit, model)
                });
            assert!((own.0 - built_in.0).abs() < 1e-3 && (own.1 / built_in.1 - 1.0).abs() < 0.01, "{own:?}");
            assert!(own.2.sample(1, 0).unwrap_err().to_string().contains("likelihoods only"));
        }
    }

    #[test]
    fn a_cumulative_distribution_gives_samples_and_forecasts() {
        let truth = model(&sticky(2, 0.9), emission(Scalar(Geometric), 1, &[("again", &[0.3, 0.9])]));
        let data = simulate(&truth, 1, 2000, 1);
        assert_near(assert_maximizes(&truth, &data).parameter("again").unwrap().values(), &[0.3, 0.9], 0.04);
        let forecast = truth.forecast(&data, 200, None).unwrap();
        assert_near(&forecast.probability(0, 1.0).unwrap()[199..], &[(0.3 * 0.7 + 0.9 * 0.1) / 2.0], 1e-9);
    }

    /// The chain stays, or advances to the next state round a ring.
    #[derive(Debug)]
    struct Cycle;

    impl TransitionKind for Cycle {
        fn name(&self) -> &'static str {
            "cycle"
        }

        fn parameters(&self, _: &Moves) -> rapidhmm::Result<Vec<Parameter>> {
            Ok(vec![Parameter::new("advance", Domain::Probability, &[])?])
        }

        fn probabilities<'a>(&self, parameters: &'a ChainParameters, _: &[f64]) -> Cow<'a, [f64]> {
            let (states, advance) = (parameters.states(), parameters["advance"][0]);
            let by_distance =
                |(origin, target)| [1.0 - advance, advance, 0.0][(target + states - origin) % states];
            parameters.moves().iter().map(by_distance).collect()
        }
    }

    #[test]
    fn a_kind_of_transition_needs_only_its_probabilities() {
        let cycle = Transitions::of(Arc::new(Cycle), Moves::all(3).unwrap()).unwrap();
        let rates = vec![counts(&[20.0, 8.0, 1.0])];
        let truth =
            Model::new(Start::Stationary, cycle.clone().with("advance", &[0.2]).unwrap(), rates).unwrap();
        let data = simulate(&truth, 5, 200, 1);
        assert_maximizes(&truth, &data);
        let start =
            Model::new(Start::Stationary, cycle, vec![Emission::new(Poisson, 3, 1).unwrap()]).unwrap();
        let mut model = assert_reaches(start, &truth, &data);
        let advance = &model.estimates(&data, 0.95).unwrap().table[0];
        assert_near(&[advance.uncertainty.value()], &[(0.2 * 0.8 / 995.0_f64).sqrt()], 1e-3);
        assert!(model.summary().to_string().contains("advance: 0."));

        let text = model.to_json().unwrap();
        let read =
            ModelFile::from_json_with_kinds(&text, rapidhmm::emission::family, |_, _| Ok(Arc::new(Cycle)));
        assert_eq!(values(&read.unwrap().model), values(&model));
        assert!(model.permute(&[1, 2, 0]).is_ok() && model.permute(&[1, 0, 2]).is_err());
    }
}
