//! The tails of each distribution, and the draws that have to follow them.

use rapidhmm::emission::Tails;
use rapidhmm::simd::{Row, levels};
use rapidhmm::{Runtime, vectorized};
use statrs::function::{beta::beta_reg, gamma};

use super::*;

/// A family, its parameters in order, a value, and the probabilities below and above it, from mpmath.
const TAILS: &[(&str, &[f64], f64, f64, f64)] = &[
    ("gamma", &[1.0, 0.001, 0.0], 1e-297, 0.5014761980109, 0.4985238019891),
    ("gamma", &[1.0, 0.001, 0.0], 3000.0, 0.9999869268602, 1.307313980121e-5),
    ("gamma", &[1.0, 0.5, 0.0], 1e-100, 7.978845608029e-51, 1.0),
    ("gamma", &[1.0, 0.5, 0.0], 1200.0, 1.0, 6.099568814808e-263),
    ("gamma", &[1.0, 40.0, 0.0], 0.01, 1.002983093615e-64, 1.0),
    ("gamma", &[1.0, 40.0, 0.0], 1.01, 0.5460660474599, 0.4539339525401),
    ("gamma", &[1.0, 40.0, 0.0], 15.0, 1.0, 3.095703264482e-199),
    ("gamma", &[1.0, 900000.0, 0.0], 0.97, 4.549880708959e-182, 1.0),
    ("gamma", &[1.0, 900000.0, 0.0], 1.0, 0.5001401740299, 0.4998598259701),
    ("gamma", &[1.0, 900000.0, 0.0], 1.03, 1.0, 4.981271999963e-175),
    ("gamma", &[1.0, 1100000.0, 0.0], 0.97, 5.34888968947e-222, 1.0),
    ("gamma", &[1.0, 1100000.0, 0.0], 1.0, 0.5001267921805, 0.4998732078195),
    ("gamma", &[1.0, 1100000.0, 0.0], 1.0000000001, 0.5001268340219, 0.4998731659781),
    ("gamma", &[1.0, 1100000.0, 0.0], 1.001, 0.852859673269, 0.147140326731),
    ("gamma", &[1.0, 1100000.0, 0.0], 1.03, 1.0, 2.147408321335e-213),
    ("beta", &[0.3, 0.01], 1e-250, 0.1244838275784, 0.8755161724216),
    ("beta", &[0.3, 0.01], 0.9999, 0.718721557207, 0.281278442793),
    ("beta", &[0.3, 700.0], 0.01, 8.801319771238e-239, 1.0),
    ("beta", &[0.3, 700.0], 0.31, 0.7205812864072, 0.2794187135928),
    ("beta", &[0.3, 700.0], 0.8, 1.0, 1.000006324902e-179),
    ("beta", &[0.25, 3000000.0], 0.243, 5.472033755007e-175, 1.0),
    ("beta", &[0.25, 3000000.0], 0.25, 0.5000886538447, 0.4999113461553),
    ("beta", &[0.25, 3000000.0], 0.257, 1.0, 9.495417374725e-171),
    ("beta", &[0.25, 5000000.0], 0.244, 2.381357009682e-213, 1.0),
    ("beta", &[0.25, 5000000.0], 0.25, 0.5000686709714, 0.4999313290286),
    ("beta", &[0.25, 5000000.0], 0.2501, 0.6972557575444, 0.3027442424556),
    ("beta", &[0.25, 5000000.0], 0.256, 1.0, 6.694128014729e-209),
    ("student-t", &[0.0, 1.0, 0.5], 1e100, 1.0, 3.207009754142e-51),
    ("student-t", &[0.0, 1.0, 30.0], 1.7, 0.9502610622057, 0.04973893779426),
    ("student-t", &[0.0, 1.0, 30.0], 100000.0, 1.0, 1.036453420073e-129),
    ("student-t", &[0.0, 1.0, 1000000.0], 2.2, 0.986096438542, 0.01390356145801),
    ("student-t", &[0.0, 1.0, 1000000.0], 35.0, 1.0, 1.637491816338e-268),
    ("poisson", &[1e-09], 20.0, 1.0, 1.957294104471e-209),
    ("poisson", &[700.0], 1.0, 9.85967654376e-305, 1.0),
    ("poisson", &[700.0], 699.0, 0.4798969540316, 0.5050262400557),
    ("poisson", &[700.0], 1500.0, 1.0, 7.935802291377e-152),
    ("negative-binomial", &[4.0, 0.01], 3.0, 0.9559486376479, 0.04088849052216),
    ("negative-binomial", &[4.0, 0.01], 50000.0, 1.0, 5.058794063718e-59),
    ("negative-binomial", &[300.0, 50.0], 2.0, 2.438587451919e-41, 1.0),
    ("negative-binomial", &[300.0, 50.0], 2500.0, 1.0, 1.397011144638e-105),
    ("von-mises", &[1.0, 0.0], 0.5, 0.5795774715459, 0.4204225284541),
    ("von-mises", &[0.0, 17.0], 0.1, 0.6587378689474, 0.3412621310526),
    ("von-mises", &[0.0, 17.0], 3.0, 1.0, 4.198353951396e-16),
    ("von-mises", &[0.0, 24.0], -2.5, 2.625745889474e-20, 1.0),
    ("von-mises", &[2.8, 3.0], -3.0, 0.07203687515592, 0.9279631248441),
    ("von-mises", &[2.8, 3.0], 1.0, 0.2950770482286, 0.7049229517714),
    ("von-mises", &[-1.0, 400.0], -2.0, 3.28258125158e-82, 1.0),
    ("von-mises", &[-1.0, 400.0], -0.97, 0.7256768275318, 0.2743231724682),
    ("von-mises", &[-1.0, 400.0], 1.0, 1.0, 2.146283353188e-248),
];

#[test]
fn both_tails_keep_their_digits_far_out() {
    for level in levels() {
        for case @ &(name, values, x, below, above) in TAILS {
            let tails = || single(name, values).density().unwrap().tails(0, 0, &[], x);
            let found = Runtime::new().level(level).install(tails);
            // The larger a shape, the further a tail moves when the value is rounded.
            let tolerance = if values.iter().any(|&value| value > 1e5) { 1e-9 } else { 1e-10 };
            assert_close(&[found.below / below, found.above / above], &[1.0; 2], tolerance, case);
        }
    }
}

#[test]
fn the_normal_tail_and_its_inverse_are_good_to_the_last_digits() {
    for z in (0..3750).map(|i| f64::from(i) * 0.01) {
        let expected = 0.5 * libm::erfc(z * std::f64::consts::FRAC_1_SQRT_2);
        // Rounding z alone moves the tail by z² units in the last place.
        assert_close(&[Tails::normal(z).above / expected], &[1.0], f64::EPSILON * (5.0 + 2.0 * z * z), &z);
        let reach = vectorized!(s => Row::splat(expected).load(s).normal_reach().row()[3]);
        assert_close(&[reach], &[z], 2e-15, &z);
    }
}

#[test]
fn gamma_and_beta_tails_match_a_reference_over_wide_ranges() {
    let rng = &mut Rng::seed_from_u64(0);
    for _ in 0..4000 {
        let [a, b] = [(); 2].map(|()| 10_f64.powf(rng.random_range(-2.0..3.0)));
        let ratio = (rng.random_range(-6.0..6.0) / a.min(b).max(1.0).sqrt()).exp();
        let (x, share) = (a * ratio, a * ratio / (a * ratio + b));
        let pairs = [
            (Tails::gamma(a, x), gamma::gamma_lr(a, x), gamma::gamma_ur(a, x)),
            (Tails::beta(a, b, x, b), beta_reg(a, b, share), beta_reg(b, a, b / (x + b))),
        ];
        for (found, below, above) in pairs.into_iter().filter(|pair| pair.1.min(pair.2) > 1e-290) {
            assert_close(&[found.below / below, found.above / above], &[1.0; 2], 1e-8, &(a, b, x));
        }
    }
}

/// Kolmogorov's test, at a level of one in a million, and the mean.
#[test]
fn draws_follow_the_tails_by_every_method() {
    const ROWS: usize = 40_000;
    let plain: &[(&str, &[f64])] = &[
        ("gaussian", &[3.0, 4.0]),
        ("log-normal", &[1.0, 0.3]),
        ("student-t", &[1.0, 2.0, 5.0]),
        ("gamma", &[2.0, 0.05, 0.0]),
        ("gamma", &[2.0, 1.0, 0.2]),
        ("gamma", &[2.0, 1e18, 0.0]),
        ("beta", &[0.3, 0.9]),
        ("beta", &[0.8, 400.0]),
        ("von-mises", &[3.0, 0.3]),
        ("von-mises", &[-3.0, 0.6]),
        ("von-mises", &[1.0, 1e6]),
        ("bernoulli", &[0.3]),
        ("poisson", &[0.02]),
        ("poisson", &[31.9]),
        ("poisson", &[32.1]),
        ("poisson", &[1e12]),
        ("negative-binomial", &[30.0, 0.7]),
        ("negative-binomial", &[3.0, 1e9]),
    ];
    let mut cases: Vec<_> = plain.iter().map(|(name, values)| single(name, values)).collect();
    for trials in [7_u64, 150, 1 << 40] {
        let probabilities = [0.7, 0.0, 0.05, 0.25, 0.0];
        cases.push(emission(
            "multinomial",
            json!({ "trials": trials }),
            1,
            5,
            &[("probabilities", &probabilities)],
        ));
    }
    cases.push(emission(
        "categorical",
        json!({"symbols": 4}),
        1,
        1,
        &[("probabilities", &[0.0, 0.3, 0.7, 0.0])],
    ));
    let humps: [(_, &[f64]); 2] = [("weights", &[0.2, 0.0, 0.8]), ("mean", &[0.0, 50.0, 5.0])];
    cases.push(emission("gaussian-mixture", json!({"components": 3}), 1, 1, &humps));
    cases.push(gaussian("full", 1, 2, &[("covariance", &[2.0, -1.3, -1.3, 1.0])]));

    for (seed, case) in (0..).zip(cases) {
        let (density, values) = (case.density().unwrap(), model(&case).sample(ROWS, seed).unwrap().values);
        for column in 0..case.width() {
            let mut draws: Vec<f64> = values[column..].iter().step_by(case.width()).copied().collect();
            draws.sort_by(f64::total_cmp);
            let share = |count: usize| count as f64 / ROWS as f64;
            for &x in draws.iter().step_by(199) {
                let Tails { below, above } = density.tails(0, column, &[], x);
                let found = [draws.partition_point(|&y| y < x), ROWS - draws.partition_point(|&y| y <= x)];
                assert_close(&found.map(share), &[below, above], 2.7 / (ROWS as f64).sqrt(), &(x, &case));
            }
            let errors = || draws.iter().map(|x| x - density.mean(0, column, &[]));
            let is_centred =
                errors().sum::<f64>().abs() <= 5.0 * errors().map(|error| error * error).sum::<f64>().sqrt();
            assert!(is_centred || case.family().name() == "von-mises", "{case:?}");
        }
    }
}

#[test]
fn a_beta_of_tiny_concentration_is_drawn_at_its_ends() {
    let model = Model::from_emissions(vec![single("beta", &[0.3, 0.001])]).unwrap();
    let values = model.sample(20_000, 0).unwrap().values;
    let share =
        |range: std::ops::Range<f64>| values.iter().filter(|x| range.contains(x)).count() as f64 / 20_000.0;
    assert!(share(0.01..0.99) < 0.004 && (share(0.99..1.0) - 0.3).abs() < 0.02);
}

#[test]
fn a_negative_binomial_of_the_largest_shape_has_poisson_tails() {
    let tails = single("negative-binomial", &[1.0, f64::MAX]).density().unwrap().tails(0, 0, &[], 1.0);
    assert_close(&[tails.below], &[(-1_f64).exp()], 1e-12, &"below one");
}
