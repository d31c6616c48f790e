//! Values worked out from the textbook formulas in arbitrary precision, with mpmath.

use rapidhmm::Runtime;
use rapidhmm::simd::levels;

use super::*;

const NEVER: f64 = f64::NEG_INFINITY;

/// A family, its parameters in order, an observation, and the log-density there.
const LOG_DENSITIES: &[(&str, &[f64], f64, f64)] = &[
    ("gaussian", &[1e8, 1.0], 100000000.7, -1.1639385352908354),
    ("gaussian", &[3e-4, 1e-8], 1e-4, 6.2914018387715105),
    ("gaussian", &[0.0, 1e12], 1e150, -5e287),
    ("poisson", &[3.5], 7.0, -3.2558205815978383),
    ("poisson", &[0.0], 0.0, 0.0),
    ("poisson", &[0.0], 1.0, NEVER),
    ("poisson", &[9990.0], 1e4, -5.52912038836143),
    ("poisson", &[2.0], 1e9, -19030118669.667038),
    ("poisson", &[1e9], 1000030000.0, -11.730581951603712),
    ("poisson", &[1e9], 3.0, -999999939.621962),
    ("poisson", &[1e9], 0.0, -1e9),
    ("poisson", &[2e4], 2.45e4, -478.02283405174416),
    ("bernoulli", &[0.0], 1.0, NEVER),
    ("bernoulli", &[1.0], 1.0, 0.0),
    ("bernoulli", &[0.3], 0.0, -0.35667494393873234),
    ("log-normal", &[1.0, 0.3], 2.5, -1.2449215988661342),
    ("log-normal", &[-9.0, 2.0], 1e150, -31744.32508528456),
    ("student-t", &[1e8, 2.0, 3.0], 99999991.0, -5.789421716913966),
    ("student-t", &[0.0, 1e-8, 0.7], 1e150, -601.5788625182197),
    ("student-t", &[0.0, 1.0, 1e12], 2.0, -2.918938533202923),
    ("student-t", &[0.0, 1.0, 19.5], 0.1, -0.9370085072037838),
    ("gamma", &[2.0, 0.3, 0.1], 1e-200, 320.5916185132247),
    ("gamma", &[2.0, 3.0, 0.1], 0.0, -2.3025850929940455),
    ("gamma", &[2.0, 3.0, 0.0], 0.0, NEVER),
    ("gamma", &[1e8, 1e16, 0.0], 100000001.5, -2.043938536954673),
    ("gamma", &[1e-4, 9.99, 0.0], 1.22e-4, 9.023724458423041),
    ("gamma", &[1e6, 2.0, 0.0], 1e150, -2e144),
    ("beta", &[0.3, 0.5], 1e-300, 584.9691686530452),
    ("beta", &[0.3, 7.0], 0.9999999999999991, -131.65844363610105),
    ("beta", &[0.3, 1e14], 0.3000001, 13.5985287226636),
    ("beta", &[1e-9, 1e10], 1.3e-9, 20.30856766736282),
    ("von-mises", &[3.0, 0.0], -3.0, -1.8378770664093456),
    ("von-mises", &[3.0, 24.9], -3.0, -0.30838988476191964),
    ("von-mises", &[-1.0, 25.1], 6.2, -9.142970296263684),
    ("von-mises", &[1.0, 1e8], 1.0002, 6.291401844188617),
    ("negative-binomial", &[4.0, 0.01], 0.0, -0.05993961427306569),
    ("negative-binomial", &[4.0, 2.5], 11.0, -4.256279146269404),
    ("negative-binomial", &[0.0, 2.0], 0.0, 0.0),
    ("negative-binomial", &[0.0, 2.0], 3.0, NEVER),
    ("negative-binomial", &[1e9, 1e9], 1000050000.0, -12.252166916757336),
    ("negative-binomial", &[1e9, 3.0], 2e9, -22.734281788882136),
    ("negative-binomial", &[5.0, 1e14], 8.0, -2.7290996032724424),
    ("negative-binomial", &[1e9, 0.2], 1.0, -6.075978662550203),
];

/// Probabilities, counts, and the log-density.
const MULTINOMIALS: &[([f64; 3], [f64; 3], f64)] = &[
    ([0.2, 0.3, 0.5], [1.0, 0.0, 4.0], -2.772588722239781),
    ([0.0, 0.4, 0.6], [0.0, 2.0, 4.0], -1.1678337577100628),
    ([0.0, 0.4, 0.6], [1.0, 2.0, 4.0], NEVER),
    ([0.0, 0.4, 0.6], [1.0, 2e9, 4.0], NEVER),
    ([0.1, 0.2, 0.7], [100009000.0, 2e8, 7e8], -20.79132242775458),
    ([0.0, 0.3, 0.7], [0.0, 3e8, 7e8], -10.500247633370188),
    ([0.2, 0.3, 0.5], [3.0, f64::NAN, 4.0], -1.548829790481542),
    ([0.2, 0.3, 0.5], [2e8, f64::NAN, 5e8], -10.307616377614508),
    ([0.2, 0.3, 0.5], [0.0, 0.0, 0.0], 0.0),
];

/// A family, its parameters in order, a value, and the probability of falling below it.
const LOWER_TAILS: &[(&str, &[f64], f64, f64)] = &[
    ("gaussian", &[0.0, 1.0], -30.0, 4.906713927e-198),
    ("poisson", &[1e9], 999950000.0, 5.692043816e-2),
    ("poisson", &[200.0], 20.0, 6.586907311e-61),
    ("gamma", &[1.0, 1e5, 0.0], 0.995, 5.674182321e-2),
    ("student-t", &[0.0, 1.0, 3.0], -1e6, 1.102657791e-18),
    ("student-t", &[0.0, 1.0, 1e12], -2.0, 2.275013195e-2),
    ("beta", &[0.25, 1e5], 0.2499, 4.713730577e-1),
    ("beta", &[0.25, 1e8], 0.2499, 1.045604360e-2),
    ("beta", &[1e-9, 1e10], 8e-10, 2.833757411e-1),
    ("negative-binomial", &[1e9, 3.0], 5e8, 1.911531697e-1),
];

#[test]
fn log_densities_are_exact_at_the_extremes() {
    for level in levels() {
        Runtime::new().level(level).install(|| {
            for case @ &(name, values, x, expected) in LOG_DENSITIES {
                assert_close(&log_densities(&single(name, values), &[x]), &[expected], 1e-11, case);
            }
            for case @ (probabilities, counts, expected) in MULTINOMIALS {
                let urn = emission("multinomial", json!({}), 1, 3, &[("probabilities", probabilities)]);
                assert_close(&log_densities(&urn, counts), &[*expected], 1e-11, case);
            }
        });
    }
}

#[test]
fn tails_are_accurate_far_out_and_at_large_parameters() {
    for case @ &(name, values, x, expected) in LOWER_TAILS {
        let below = single(name, values).density().unwrap().tails(0, 0, &[], x).below;
        assert_close(&[below / expected], &[1.0], 1e-7, case);
    }
}
