//! What every family must satisfy, with every covariance type.

use std::f64::consts::PI;

use rapidhmm::simd::levels;
use rapidhmm::{Domain, FitOptions, Prior, Runtime, Support};

use super::*;

/// A covariance of this type for so many components of three columns, `group` of which share a tied one.
fn covariances(kind: &str, components: usize, group: usize) -> Vec<f64> {
    let (pattern, count): (&[f64], _) = match kind {
        "spherical" => (&[1.0], components),
        "diag" => (&[1.0, 0.5, 1.5], components),
        _ => (
            &[1.0, 0.4, -0.5, 0.4, 0.5, 0.1, -0.5, 0.1, 1.5],
            components / if kind == "tied" { group } else { 1 },
        ),
    };
    (0..count).flat_map(|i| pattern.iter().map(move |value| value * (0.6 + 0.2 * i as f64))).collect()
}

/// Two states of every kind of emission.
fn cases() -> Vec<Emission> {
    let plain = |name, values: &[(&str, &[f64])]| emission(name, json!({}), 2, 2, values);
    let mut cases = vec![
        plain("bernoulli", &[("probability", &[0.1, 0.2, 0.9, 0.7])]),
        plain("beta", &[("mean", &[0.2, 0.5, 0.8, 0.1]), ("concentration", &[12.0, 5.0, 30.0, 40.0])]),
        plain(
            "gamma",
            &[
                ("mean", &[1.0, 30.0, 8.0, 2.0]),
                ("shape", &[2.0, 40.0, 5.0, 3.0]),
                ("zero_mass", &[0.1, 0.2, 0.05, 0.3]),
            ],
        ),
        plain("log-normal", &[("log_mean", &[0.0, 2.0, 2.0, -1.0]), ("log_variance", &[0.3, 0.1, 0.2, 0.4])]),
        plain("negative-binomial", &[("mean", &[2.0, 40.0, 20.0, 5.0]), ("shape", &[1.5, 12.0, 4.0, 0.7])]),
        plain("poisson", &[("rate", &[0.5, 20.0, 6.0, 9.0])]),
        plain("poisson", &[("rate", &[0.5, 2e4, 6.0, 2.03e4])]),
        plain(
            "student-t",
            &[
                ("mean", &[0.0, 1.0, 6.0, -4.0]),
                ("scale", &[1.0, 0.5, 0.8, 2.0]),
                ("df", &[3.0, 4.0, 2.5, 3.5]),
            ],
        ),
        plain("von-mises", &[("mean", &[0.3, -2.0, 2.8, 1.0]), ("concentration", &[4.0, 60.0, 2.0, 0.4])]),
        plain(
            "weibull",
            &[
                ("scale", &[1.0, 30.0, 8.0, 2.0]),
                ("shape", &[1.5, 9.0, 4.0, 2.0]),
                ("zero_mass", &[0.1, 0.2, 0.05, 0.3]),
            ],
        ),
        plain(
            "wrapped-cauchy",
            &[("mean", &[0.3, -2.0, 2.8, 1.0]), ("concentration", &[0.7, 0.95, 0.6, 0.4])],
        ),
        plain(
            "zero-inflated-poisson",
            &[("rate", &[2.0, 20.0, 9.0, 5.0]), ("zero_mass", &[0.3, 0.2, 0.1, 0.4])],
        ),
        plain(
            "zero-inflated-negative-binomial",
            &[
                ("mean", &[6.0, 40.0, 30.0, 8.0]),
                ("shape", &[3.0, 12.0, 4.0, 2.5]),
                ("zero_mass", &[0.3, 0.2, 0.15, 0.4]),
            ],
        ),
        emission(
            "multivariate-t",
            json!({}),
            2,
            3,
            &[
                ("mean", &[0.0, 1.0, -1.0, 4.0, -2.0, 3.0]),
                ("scale", &covariances("full", 2, 2)),
                ("df", &[3.0, 4.0]),
            ],
        ),
        emission(
            "multivariate-t",
            json!({"covariates": ["u"]}),
            2,
            1,
            &[("mean", &[0.0, 7.0]), ("coefficients", &[0.5, -1.0]), ("df", &[3.0, 4.0])],
        ),
        emission(
            "gaussian-mixture",
            json!({"covariates": ["u"]}),
            2,
            1,
            &[
                ("weights", &[0.3, 0.7, 0.6, 0.4]),
                ("mean", &[0.0, 6.0, 14.0, 21.0]),
                ("coefficients", &[0.5, -0.4, 0.2, 0.9]),
            ],
        ),
        emission(
            "categorical",
            json!({"symbols": 2, "lags": 1}),
            2,
            1,
            &[("probabilities", &[0.9, 0.1, 0.7, 0.3, 0.25, 0.75, 0.1, 0.9])],
        ),
        emission(
            "categorical",
            json!({"symbols": 3}),
            2,
            1,
            &[("probabilities", &[0.7, 0.2, 0.1, 0.1, 0.3, 0.6])],
        ),
        emission(
            "gaussian",
            json!({"covariance_type": "tied"}),
            2,
            1,
            &[("mean", &[0.0, 4.0]), ("covariance", &[0.7])],
        ),
        emission(
            "gaussian",
            json!({"lags": 2}),
            2,
            1,
            &[("mean", &[-3.0, 3.0]), ("coefficients", &[0.5, -0.3, 0.1, 0.4])],
        ),
    ];
    for trials in [12, 20_000] {
        let probabilities = [0.6, 0.3, 0.1, 0.2, 0.3, 0.5];
        cases.push(emission(
            "multinomial",
            json!({"trials": trials}),
            2,
            3,
            &[("probabilities", &probabilities)],
        ));
    }
    for kind in COVARIANCE_TYPES {
        let (mean, covariance) = ([0.0, 1.0, -1.0, 4.0, -2.0, 3.0], covariances(kind, 2, 2));
        cases.push(gaussian(kind, 2, 3, &[("mean", &mean), ("covariance", &covariance)]));

        let coefficients: Vec<_> = (0..24).map(|i| 0.1 * f64::from(i * 7 % 5 - 2)).collect();
        let options = json!({"covariance_type": kind, "lags": 1, "covariates": ["u"]});
        let values = [("mean", &mean[..]), ("covariance", &covariance), ("coefficients", &coefficients)];
        cases.push(emission("gaussian", options, 2, 3, &values));

        let mean = [0.0, 1.0, -1.0, 6.0, 5.0, 3.0, -7.0, 8.0, 0.0, -1.0, 13.0, 5.0];
        let values = [
            ("weights", &[0.3, 0.7, 0.6, 0.4][..]),
            ("mean", &mean),
            ("covariance", &covariances(kind, 4, 2)),
        ];
        cases.push(emission("gaussian-mixture", json!({"covariance_type": kind}), 2, 3, &values));
    }
    cases
}

/// Complete rows, and rows with gaps.
fn samples(truth: &Emission, rows: usize) -> [Rows; 2] {
    let complete = Rows::draw(truth, rows, 7);
    [complete.clone(), complete.with_gaps(truth.width(), 0.2)]
}

#[test]
fn a_fit_to_samples_recovers_the_parameters() {
    for truth in cases() {
        for rows in samples(&truth, 16_000) {
            let mut fitted = rows.guess(&truth);
            rows.climb(&mut fitted, 25);
            // Twice the gain is χ², with a degree of freedom for each parameter at most.
            let (gain, count) = (rows.objective(&fitted) - rows.objective(&truth), all_values(&truth).len());
            assert!(gain > -0.01 && gain < count as f64 + 6.0, "a gain of {gain} for {fitted:?}");
            let sorted = |emission| {
                let mut values = all_values(emission);
                values.sort_by(f64::total_cmp);
                values
            };
            assert_close(&sorted(&fitted), &sorted(&truth), 0.2, &fitted);
            assert!(!rows.has_collapsed(&fitted), "{fitted:?}");
        }
    }
}

#[test]
fn a_default_fit_is_as_likely_as_the_truth() {
    for truth in cases() {
        let rows = Rows::draw(&truth, 600, 11).with_gaps(truth.width(), 0.1);
        let blank = Emission::of(truth.family().clone(), 2, truth.width()).unwrap();
        let mut fitted = Model::from_emissions(vec![blank]).unwrap();
        fitted.fit(&rows.data(), &FitOptions::default()).unwrap();
        assert!(fitted.log_likelihood(&rows.data()).unwrap() >= rows.objective(&truth), "{fitted:?}");
    }
}

#[test]
fn em_climbs_to_a_stationary_point_with_any_parameters_fixed() {
    for truth in cases() {
        let count = truth.parameters().list().len().min(3);
        for (fixed, rows) in (0..1 << count).flat_map(|fixed| samples(&truth, 400).map(|rows| (fixed, rows)))
        {
            let mut fitted = truth.clone();
            for (i, parameter) in fitted.parameters_mut().list_mut().iter_mut().enumerate() {
                parameter.fixed |= fixed >> i & 1 == 1;
            }
            rows.climb(&mut fitted, 80);
            let gradient = fitted.family().gradient(fitted.parameters(), &rows.statistics(&fitted)).unwrap();
            let mut slopes = gradient.iter();
            for (parameter, before) in fitted.parameters().list().iter().zip(truth.parameters().list()) {
                let slopes: Vec<_> = slopes.by_ref().take(parameter.values().len()).copied().collect();
                if parameter.fixed {
                    assert_eq!(parameter.values(), before.values());
                } else if parameter.domain() != Domain::Simplex {
                    assert_close(&slopes, &vec![0.0; slopes.len()], 0.05, &fitted);
                }
            }
        }
    }
}

#[test]
fn em_climbs_to_the_peak_of_the_objective_under_priors() {
    for mut fitted in cases() {
        let rows = Rows::draw(&fitted, 80, 3).with_gaps(fitted.width(), 0.1);
        let with_priors =
            |parameter: &&mut rapidhmm::Parameter| !["coefficients", "origin"].contains(&parameter.name());
        for parameter in fitted.parameters_mut().list_mut().iter_mut().filter(with_priors) {
            let total = parameter.values().iter().map(|value| 5.0 * value).collect();
            parameter.set_prior(Prior { total, weight: vec![6.0; parameter.values().len()] }).unwrap();
        }
        if let Err(error) = fitted.density() {
            assert!(error.to_string().contains("takes no prior"));
            continue;
        }
        rows.climb(&mut fitted, 150);
        // The origin, which comes last, is not fitted.
        let free = all_values(&fitted).len()
            - fitted.parameters().get("origin").map_or(0, |origin| origin.values().len());
        for (_, up, down) in nudges(&fitted, 1e-3).into_iter().take(free) {
            assert!(
                rows.objective(&up).max(rows.objective(&down)) <= rows.objective(&fitted) + 1e-7,
                "{up:?}"
            );
        }
    }
}

/// For each value, a step that keeps probabilities summing to one, and the emission that far up and down.
fn nudges(emission: &Emission, size: f64) -> Vec<(Vec<f64>, Emission, Emission)> {
    let (mut found, mut first) = (Vec::new(), 0);
    for parameter in emission.parameters().list() {
        for (i, value) in parameter.values().iter().enumerate() {
            let (mut step, last) =
                (vec![0.0; all_values(emission).len()], *parameter.shape().last().unwrap());
            step[first + i] = size * value.abs().max(0.1);
            if parameter.domain() == Domain::Simplex {
                step[first + i / last * last + (i + 1) % last] = -step[first + i];
            }
            let moved = |sign: f64| {
                let mut moved = emission.clone();
                let values =
                    moved.parameters_mut().list_mut().iter_mut().flat_map(|parameter| parameter.values_mut());
                values.zip(&step).for_each(|(value, step)| *value += sign * step);
                moved
            };
            found.push((step.clone(), moved(1.0), moved(-1.0)));
        }
        first += parameter.values().len();
    }
    found
}

#[test]
fn gradients_match_finite_differences() {
    for truth in cases() {
        for rows in samples(&truth, 150) {
            let gradient = truth.family().gradient(truth.parameters(), &rows.statistics(&truth)).unwrap();
            assert_eq!(gradient.len(), all_values(&truth).len());
            for (step, up, down) in nudges(&truth, 1e-6) {
                let change: f64 = step.iter().zip(&gradient).map(|(step, slope)| step * slope).sum();
                let difference = (rows.objective(&up) - rows.objective(&down)) / 2.0;
                assert_close(&[change * 1e6], &[difference * 1e6], 1e-4, &(&step, &truth));
            }
        }
    }
}

#[test]
fn statistics_are_rewritten_about_the_new_parameters() {
    for truth in cases().into_iter().filter(|case| !case.family().name().ends_with("-t")) {
        let (mut fitted, family) = (truth.clone(), truth.family());
        let mut statistics = Rows::draw(&truth, 100, 5).statistics(&truth);
        family.maximize(fitted.parameters_mut(), &mut statistics);
        let once = all_values(&fitted);
        family.maximize(fitted.parameters_mut(), &mut statistics);
        assert_close(&all_values(&fitted), &once, 1e-9, &fitted);
    }
}

/// Points that cover a column's support, in ascending order, and the stretch that each stands for.
fn grid(support: Support) -> Vec<(f64, f64)> {
    let mapped = |reach: f64, map: &dyn Fn(f64) -> f64| {
        let at = |i: f64| map(reach * (i / 20_000.0 - 1.0));
        (0..40_000).map(f64::from).map(|i| (at(i + 0.5), at(i + 1.0) - at(i))).collect::<Vec<_>>()
    };
    let whole = |end: u32| (0..end).map(|count| (f64::from(count), 1.0)).collect();
    match support {
        Support::Binary => whole(2),
        Support::Symbol(symbols) => whole(symbols as u32),
        Support::Count => whole(25_000),
        Support::Angle => mapped(PI, &|t| t),
        Support::Proportion => mapped(15.0, &|t| 1.0 / (1.0 + (-t).exp())),
        Support::Positive => mapped(12.0, &f64::exp),
        Support::NonNegative => [vec![(0.0, 1.0)], mapped(12.0, &f64::exp)].concat(),
        _ => mapped(12.0, &f64::sinh),
    }
}

/// With all other columns missing, the density is that of one column.
#[test]
fn each_column_sums_to_one_and_agrees_with_its_tails_and_mean() {
    let stands_alone = |case: &Emission| case.family().name() != "multinomial" && !case.has_regressors();
    for case in cases().into_iter().filter(stands_alone) {
        let (support, width, density) = (case.family().support(), case.width(), case.density().unwrap());
        let grid = grid(support);
        for (state, column) in (0..2).flat_map(|state| (0..width).map(move |column| (state, column))) {
            let alone =
                |&(x, _): &(f64, f64)| (0..width).map(move |j| if j == column { x } else { f64::NAN });
            let logs = log_densities(&case, &grid.iter().flat_map(alone).collect::<Vec<_>>());
            let (mut total, mut mean) = (0.0, 0.0);
            for (i, &(x, stretch)) in grid.iter().enumerate() {
                let mass = logs[2 * i + state].exp() * stretch;
                if i < 30 || i % 97 == 0 {
                    let (tails, inside) =
                        (density.tails(state, column, &[], x), if stretch == 1.0 { 0.0 } else { mass / 2.0 });
                    assert_close(
                        &[tails.below, tails.above],
                        &[total + inside, 1.0 - total - mass + inside],
                        1e-5,
                        &(x, &case),
                    );
                }
                total += mass;
                mean += mass
                    * if support == Support::Angle {
                        (x - density.mean(state, column, &[])).sin()
                    } else {
                        x
                    };
            }
            let expected = if support == Support::Angle { 0.0 } else { density.mean(state, column, &[]) };
            assert_close(&[total, mean], &[1.0, expected], 1e-5, &case);
        }
    }
}

#[test]
fn multinomial_columns_are_binomial() {
    let case = emission("multinomial", json!({"trials": 9}), 1, 2, &[("probabilities", &[0.3, 0.7])]);
    let rows: Vec<_> = (0..=9).flat_map(|count| [f64::from(count), f64::from(9 - count)]).collect();
    let mut total = 0.0;
    for (count, log) in log_densities(&case, &rows).into_iter().enumerate() {
        let tails = case.density().unwrap().tails(0, 0, &[], count as f64);
        assert_close(&[tails.below, tails.above], &[total, 1.0 - total - log.exp()], 1e-12, &count);
        total += log.exp();
    }
}

#[test]
fn a_missing_row_has_a_density_of_one() {
    for case in cases() {
        let mut rows = Rows::draw(&case, 40, 2);
        let stride = rows.stride();
        rows.values[9 * stride..][..case.width()].fill(f64::NAN);
        let (logs, lost) = (log_densities(&case, &rows.values), 1 + case.family().lags());
        assert_close(&logs[18..][..2 * lost], &vec![0.0; 2 * lost], 1e-15, &case);
        assert_ne!(logs[18 + 2 * lost], 0.0);
    }
}

#[test]
fn every_instruction_set_gives_the_same_step() {
    for truth in cases() {
        for rows in samples(&truth, 700) {
            let step = || {
                let mut fitted = truth.clone();
                rows.climb(&mut fitted, 1);
                [log_densities(&truth, &rows.values), all_values(&fitted)].concat()
            };
            levels().into_iter().for_each(|level| {
                assert_close(&Runtime::new().level(level).install(step), &step(), 1e-10, &truth)
            });
        }
    }
}

/// States are worked on in blocks, whose sizes depend on how many there are.
#[test]
fn a_state_is_treated_alike_among_any_number_of_others() {
    let rows = Rows::draw(&gaussian("diag", 1, 2, &[]), 90, 1);
    for (states, rows) in
        (1..=7).flat_map(|states| [(states, rows.clone()), (states, rows.clone().with_gaps(2, 0.2))])
    {
        let means: Vec<_> = (0..2 * states).map(|i| 0.1 * i as f64).collect();
        let mut all = gaussian("diag", states, 2, &[("mean", &means)]);
        let (logs, weights) =
            (log_densities(&all, &rows.values), model(&all).posteriors(&rows.data()).unwrap());
        rows.climb(&mut all, 1);
        for state in 0..states {
            let own = |table: &[f64]| table.iter().skip(state).step_by(states).copied().collect::<Vec<_>>();
            let mut one = gaussian("diag", 1, 2, &[("mean", &means[2 * state..][..2])]);
            assert_close(&own(&logs), &log_densities(&one, &rows.values), 1e-14, &states);
            rapidhmm::emission::fit_weighted(
                &**all.family(),
                one.parameters_mut(),
                &rows.values,
                &own(&weights),
                1,
            )
            .unwrap();
            assert_close(
                &all.parameters()["covariance"][2 * state..][..2],
                &one.parameters()["covariance"],
                1e-12,
                &states,
            );
        }
    }
}

#[test]
fn options_are_saved_and_checked() {
    for case in cases() {
        let (name, options) = (case.family().name(), case.family().options());
        assert_eq!(family(name, options.clone()).unwrap().options(), options);
        assert!(family(name, json!({"colour": 1})).unwrap_err().to_string().contains("colour"));
    }
}
