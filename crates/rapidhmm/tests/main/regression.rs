//! Regression in the emissions, the transitions and the start, against differences and plain loops.

use rand::{RngExt, SeedableRng};
use rapidhmm::emission::family;
use rapidhmm::fit::Online;
use rapidhmm::regression::Predictor;
use rapidhmm::{Block, Data, Emission, FitOptions, Likelihood, Model, Moves, Rng, Role, Start, Transitions};
use serde_json::{Value, json};

const LENGTH: usize = 150;
const SEQUENCES: usize = 20;

/// A family's name, its options and its width.
fn cases() -> Vec<(&'static str, Value, usize)> {
    let all = json!({"covariates": ["a"], "shared": ["b"], "offsets": ["c"]});
    let own = json!({"covariates": ["b"]});
    vec![
        ("bernoulli", json!({"regression": {"mean": all}}), 1),
        ("bernoulli", json!({"regression": {"mean": all}}), 2),
        ("poisson", json!({"regression": {"rate": all}}), 1),
        ("binomial", json!({"trials": 9}), 1),
        ("binomial", json!({"trials": "n", "regression": {"mean": all}}), 2),
        ("gaussian", json!({"regression": {"mean": all, "covariance": own}}), 2),
        ("gaussian", json!({"covariance_type": "tied", "regression": {"mean": all}}), 1),
        ("gaussian", json!({"covariance_type": "tied", "regression": {"covariance": own}}), 1),
        ("gamma", json!({"regression": {"mean": all, "zero_mass": own}}), 1),
        ("gamma", json!({"regression": {"shape": own}}), 1),
        ("negative-binomial", json!({"regression": {"mean": all}}), 1),
        ("negative-binomial", json!({"regression": {"mean": own, "shape": own}}), 1),
        (
            "categorical",
            json!({"symbols": 3, "regression": {"mean": {"covariates": ["a"], "shared": ["b"]}}}),
            1,
        ),
        ("multinomial", json!({"trials": 7, "regression": {"mean": own}}), 3),
    ]
}

fn blank(name: &str, options: &Value, width: usize) -> Model {
    let emission = Emission::of(family(name, options.clone()).unwrap(), 2, width).unwrap();
    let moves = Predictor { shared: vec!["b".into()], offsets: vec!["c".into()], ..Predictor::of(["a"]) };
    let transitions = Transitions::regression(Moves::all(2).unwrap(), moves).unwrap();
    Model::new(Start::regression(2, Predictor::of(["a"])).unwrap(), transitions, vec![emission]).unwrap()
}

/// The model with small random slopes, states that last, and states whose first parameters are well apart.
fn truth(mut model: Model, rng: &mut Rng) -> Model {
    let mut is_first = true;
    let randomize = |parameter: &mut rapidhmm::Parameter| {
        let (name, len) = (parameter.name(), parameter.values().len());
        let is_location =
            !name.starts_with("start") && !name.starts_with("transition") && std::mem::take(&mut is_first);
        let value = |index: usize| match (parameter.term(index), parameter.values()[index]) {
            (_, held) if parameter.is_held(index) => held,
            (Some("intercept"), _) if name.starts_with("transition") => -2.5,
            (Some("intercept"), _) if is_location => {
                if 2 * index < len {
                    -0.5
                } else {
                    2.0
                }
            }
            (Some(_), _) => rng.random_range(-0.5..0.5),
            (None, 0.0) if name != "mean" => 0.0,
            (None, _) if name == "probability" => [0.2, 0.7][index],
            (None, _) => {
                if is_location {
                    [1.0, 9.0][index]
                } else {
                    2.0
                }
            }
        };
        let values = Vec::from_iter((0..len).map(value));
        parameter.set(&values)
    };
    model.update_all(randomize).unwrap();
    model
}

fn draw(probabilities: &[f64], rng: &mut Rng) -> usize {
    usize::from(rng.random::<f64>() >= probabilities[0])
}

/// The model's columns, row after row.
fn simulate(model: &Model, rng: &mut Rng) -> Vec<f64> {
    let (density, columns, width) =
        (model.emissions[0].density().unwrap(), model.columns(), model.observed_width());
    let (mut table, mut state) = (Vec::new(), 0);
    for position in (0..LENGTH * SEQUENCES).map(|row| row % LENGTH) {
        let [a, b, c] = [1.5, 1.5, 0.3].map(|reach: f64| rng.random_range(-reach..reach));
        let n = f64::from(rng.random_range(0..20));
        let value =
            |name| [("a", a), ("b", b), ("c", c), ("n", n)].into_iter().find(|(own, _)| Some(*own) == name);
        let mut row =
            Vec::from_iter(columns.iter().map(|column| value(column.name).map_or(0.0, |(_, value)| value)));
        state = match position {
            0 => draw(&model.start_at(&[a]).unwrap(), rng),
            _ => draw(&model.transitions.at(&[a, b, c]).unwrap()[2 * state..], rng),
        };
        let (observed, rest) = row.split_at_mut(width);
        density.sample(state, &rest[..model.emissions[0].family().covariates().len()], rng, observed);
        if position % 17 == 3 {
            row[0] = f64::NAN;
        }
        table.extend(row);
    }
    table
}

fn data(model: &Model, table: Vec<f64>) -> Data<'static> {
    let block = Block::matrix(table, model.columns().len()).unwrap();
    Data::new([block]).unwrap().with_lengths(&[LENGTH; SEQUENCES]).unwrap()
}

fn for_each_case(mut check: impl FnMut(&str, Model, &Model, Vec<f64>)) {
    for (seed, (name, options, width)) in cases().into_iter().enumerate() {
        let (rng, blank) = (&mut Rng::seed_from_u64(seed as u64), blank(name, &options, width));
        let truth = truth(blank.clone(), rng);
        check(&format!("{name} {options}"), blank, &truth, simulate(&truth, rng));
    }
}

#[test]
fn the_gradient_is_that_of_the_likelihood() {
    for_each_case(|case, _, truth, table| {
        let (data, mut centred) = (data(truth, table), truth.clone());
        centred.set_centre(&[0.5; 12]);
        let likelihood = Likelihood::new(&centred, &data);
        let point = likelihood.start();
        for (place, slope) in likelihood.value_and_gradient(&point).unwrap().1.into_iter().enumerate() {
            let at = |change: f64| {
                let mut point = point.clone();
                point[place] += change;
                likelihood.model_at(&point).unwrap().log_likelihood(&data).unwrap()
            };
            let expected = (at(1e-5) - at(-1e-5)) / 2e-5;
            assert!(
                (slope - expected).abs() < 1e-4 * (1.0 + expected.abs()),
                "{case}, {place}: {slope}, {expected}"
            );
        }
    });
}

#[test]
fn a_default_fit_ends_on_a_peak_above_the_truth_and_survives_a_file() {
    for_each_case(|case, mut model, truth, table| {
        let data = data(truth, table);
        let report = model.fit(&data, &FitOptions::default()).unwrap();
        let gain = report.log_likelihood - truth.log_likelihood(&data).unwrap();
        assert!(
            report.converged && !report.degenerate && (0.0..25.0).contains(&gain),
            "{case}: {gain} {report:?}"
        );
        let mut opened = Model::from_json(&model.to_json().unwrap()).unwrap();
        assert_eq!(opened.log_likelihood(&data).unwrap(), model.log_likelihood(&data).unwrap(), "{case}");
        let further = opened.fit(&data, &FitOptions { n_iter: Some(100), ..FitOptions::default() }).unwrap();
        assert!(further.log_likelihood - report.log_likelihood < 0.02, "{case}: {further:?}");
    });
}

#[test]
fn the_units_and_the_origin_of_a_covariate_do_not_matter() {
    for_each_case(|case, blank, truth, mut table| {
        let fitted =
            |table: &[f64]| blank.clone().fit(&data(truth, table.to_vec()), &FitOptions::default()).unwrap();
        let plain = fitted(&table).log_likelihood;
        for (value, column) in table.iter_mut().zip(truth.columns().iter().cycle()) {
            *value = match column.name {
                Some("a") => 1.7e9 + 1e4 * *value,
                Some("b") => 1e-12 * (*value + 2000.0),
                _ => *value,
            };
        }
        let moved = fitted(&table).log_likelihood;
        assert!((moved - plain).abs() < 0.02, "{case}: {moved}, {plain}");
    });
}

#[test]
fn batches_go_most_of_the_way_from_the_truth_to_the_fit_of_all_rows() {
    for_each_case(|case, mut model, truth, table| {
        let data = data(truth, table);
        let best = model.fit(&data, &FitOptions::default()).unwrap().log_likelihood;
        let (mut model, mut online) = (truth.clone(), Online::default());
        for batch in (0..4).cycle().take(40) {
            let runs = (5 * batch..5 * batch + 5).map(|sequence| data.sequences().rows(sequence));
            model
                .partial_fit(&data.excerpt(runs.collect()).unwrap(), &mut online, &FitOptions::default())
                .unwrap();
        }
        let shortfall = best - model.log_likelihood(&data).unwrap();
        assert!(shortfall < (best - truth.log_likelihood(&data).unwrap()) / 2.0, "{case}: {shortfall}");
    });
}

#[test]
fn the_start_of_each_sequence_follows_its_first_row() {
    let rng = &mut Rng::seed_from_u64(1);
    let model = truth(blank("poisson", &json!({}), 1), rng);
    let (mut table, width) = (simulate(&model, rng), model.columns().len());
    let first_rows = Vec::from_iter(table.iter().skip(width - 1).step_by(LENGTH * width).copied());
    for (_, row) in table.chunks_mut(width).enumerate().filter(|(row, _)| row % LENGTH > 0) {
        row[width - 1] = f64::NAN;
    }
    let all = data(&model, table.clone());
    let (scores, posteriors) = (model.score_sequences(&all).unwrap(), model.posteriors(&all).unwrap());
    for (sequence, rows) in table.chunks(LENGTH * width).enumerate() {
        let start = Start::given(&model.start_at(&[first_rows[sequence]]).unwrap()).unwrap();
        let plain = model.clone().rebuilt(|parts| parts.start = start).unwrap();
        let rows = Vec::from_iter(rows.chunks(width).flat_map(|row| &row[..width - 1]).copied());
        let own = Data::new([Block::matrix(rows, width - 1).unwrap()]).unwrap();
        assert!((plain.log_likelihood(&own).unwrap() - scores[sequence]).abs() < 1e-9);
        assert!((plain.posteriors(&own).unwrap()[0] - posteriors[2 * LENGTH * sequence]).abs() < 1e-12);
    }
    let (best, path) = model.viterbi(&all).unwrap();
    assert!((model.path_log_probability(&all, &path).unwrap() - best).abs() < 1e-8);
    assert_eq!(model.columns().last().unwrap().role, Role::Start);

    table[LENGTH * width + width - 1] = f64::NAN;
    let message = model.log_likelihood(&data(&model, table)).unwrap_err().to_string();
    assert!(message.contains("150") && message.contains("\"a\""), "{message}");
}

fn one_state(name: &str, options: Value) -> Model {
    Model::from_emissions(vec![Emission::of(family(name, options).unwrap(), 1, 1).unwrap()]).unwrap()
}

fn rows<const N: usize>(rows: impl Iterator<Item = [f64; N]>) -> Data<'static> {
    Data::new([Block::matrix(Vec::from_iter(rows.flatten()), N).unwrap()]).unwrap()
}

#[test]
fn separated_rows_and_repeated_columns_end_in_a_finite_fit() {
    let mut model =
        one_state("bernoulli", json!({"regression": {"mean": {"covariates": ["x", "twice", "constant"]}}}));
    let data = rows((-50..50).map(f64::from).map(|x| [f64::from(x >= 0.0), x, 2.0 * x, 7.0]));
    assert!(model.fit(&data, &FitOptions::default()).unwrap().log_likelihood > -0.01);
    let slopes = model.parameter("probability_coefficients").unwrap().values();
    assert!(slopes[0].is_finite() && slopes[1..] == [0.0, 0.0], "{slopes:?}");
}

#[test]
fn holding_a_regressed_parameter_holds_its_intercept() {
    let mut model = one_state("poisson", json!({"regression": {"mean": {"covariates": ["x"]}}}));
    model.hold_values("rate", &[Some(2.0)]).unwrap();
    model.fit(&rows([[5.0, 1.0], [7.0, 1.0], [9.0, 0.0]].into_iter()), &FitOptions::default()).unwrap();
    assert_eq!(model.parameter("rate_intercept").unwrap().values(), [2_f64.ln()]);
    assert!((model.parameter("rate_coefficients").unwrap().values()[0] - 3_f64.ln()).abs() < 1e-4);
    assert_eq!(model.free_parameters(), 1);
}

#[test]
fn a_covariate_may_be_missing_only_where_nothing_is_observed() {
    let model = one_state("poisson", json!({"regression": {"mean": {"covariates": ["x"]}}}));
    let score = |y: f64| model.log_likelihood(&rows([[1.0, 3.0], [y, f64::NAN]].into_iter()));
    assert!((score(f64::NAN).unwrap() + 1.0).abs() < 1e-14);
    assert!(score(2.0).unwrap_err().to_string().contains("cannot be missing"));
}

#[test]
fn successes_past_the_trials_are_refused_by_row() {
    let model = one_state("binomial", json!({"trials": "n"}));
    for (bad, cause) in [([4.0, 3.0], "successes"), ([1.0, 2.5], "number of trials")] {
        let data = rows((0..40).map(|row| if row == 23 { bad } else { [1.0, 2.0] }));
        let message = model.log_likelihood(&data).unwrap_err().to_string();
        assert!(message.contains("23") && message.contains(cause), "{message}");
    }
}
