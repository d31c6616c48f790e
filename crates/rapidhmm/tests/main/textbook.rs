//! The textbook recursions against a sum over all paths.

use rand::{RngExt, SeedableRng};
use rapidhmm::textbook::{Method, Trellis, log_sum_exp};
use rapidhmm::{Error, Rng};

const METHODS: [Method; 3] = [Method::Plain, Method::Scaled, Method::Log];

struct Case {
    states: usize,
    start: Vec<f64>,
    /// One matrix for each frame after the first.
    transitions: Vec<f64>,
    logs: Vec<f64>,
}

fn simplex(rng: &mut Rng, len: usize, hostile: bool) -> Vec<f64> {
    let mut weights: Vec<f64> = (0..len)
        .map(|_| match rng.random_range(0..4) {
            0 if hostile => 0.0,
            1 if hostile => 1e-300,
            _ => rng.random_range(0.05..1.0),
        })
        .collect();
    weights[rng.random_range(0..len)] = 1.0;
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

impl Case {
    fn random(seed: u64, hostile: bool) -> Self {
        let rng = &mut Rng::seed_from_u64(seed);
        let (states, frames) = (rng.random_range(1..4), rng.random_range(1..7));
        let start = simplex(rng, states, hostile);
        let transitions = (0..(frames - 1) * states).flat_map(|_| simplex(rng, states, hostile)).collect();
        let logs = (0..frames * states).map(|_| match rng.random_range(0..8) {
            0 if hostile => f64::NEG_INFINITY,
            1..4 if hostile => rng.random_range(-900.0..0.0),
            _ => rng.random_range(-4.0..1.0),
        });
        Self { states, start, transitions, logs: logs.collect() }
    }

    fn trellis(&self) -> Trellis {
        Trellis::weighted(&self.start, &self.transitions, &self.logs).unwrap()
    }

    /// Every path through the first `frames` frames, with ln p(x, z).
    fn paths(&self, frames: usize) -> Vec<(Vec<usize>, f64)> {
        let k = self.states;
        let paths = (0..k.pow(frames as u32)).map(|code| {
            let z: Vec<usize> = (0..frames).map(|t| code / k.pow(t as u32) % k).collect();
            let moves = (1..frames).map(|t| self.transitions[((t - 1) * k + z[t - 1]) * k + z[t]].ln());
            let emissions = (0..frames).map(|t| self.logs[t * k + z[t]]);
            let log = self.start[z[0]].ln() + moves.chain(emissions).sum::<f64>();
            (z, log)
        });
        paths.collect()
    }
}

fn log_total(paths: &[(Vec<usize>, f64)], keep: impl Fn(&[usize]) -> bool + Clone) -> f64 {
    log_sum_exp(paths.iter().filter(|(z, _)| keep(z)).map(|&(_, log)| log))
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    let close = found == expected || (found - expected).abs() < 1e-10 * expected.abs().max(1.0);
    assert!(close, "{found} is not {expected}");
}

#[test]
fn each_recursion_gives_the_sum_over_all_paths_or_says_that_it_cannot() {
    let mut refused = 0;
    for (seed, hostile) in (0..600).zip([false, true].into_iter().cycle()) {
        let case = Case::random(seed, hostile);
        let trellis = case.trellis();
        let expected = log_total(&case.paths(trellis.frames()), |_| true);
        for method in METHODS {
            let forward = trellis.forward(method).map(|forward| forward.log_likelihood);
            for result in [forward, trellis.backward(method).map(|backward| backward.log_likelihood)] {
                match result {
                    Ok(found) => assert_close(found, expected),
                    Err(_) if hostile && method != Method::Log => refused += 1,
                    Err(error) => panic!("seed {seed}: {error}"),
                }
            }
        }
    }
    assert!((50..900).contains(&refused), "{refused}");
}

#[test]
fn the_tables_and_the_best_path_match_enumeration() {
    for (seed, hostile) in (0..600).zip([false, true].into_iter().cycle()) {
        let case = Case::random(seed, hostile);
        let trellis = case.trellis();
        let paths = case.paths(trellis.frames());
        let total = log_total(&paths, |_| true);
        if total == f64::NEG_INFINITY {
            assert!(matches!(trellis.expectations(), Err(Error::Impossible { .. })));
            assert!(matches!(trellis.viterbi(), Err(Error::Impossible { .. })));
            continue;
        }
        let (expected, filtered) = (trellis.expectations().unwrap(), trellis.filtered().unwrap());
        let alpha = trellis.forward(Method::Log).unwrap().alpha;
        let beta = trellis.backward(Method::Log).unwrap().beta;
        for t in 0..trellis.frames() {
            let prefixes = case.paths(t + 1);
            for j in 0..case.states {
                let (so_far, whole) = (log_total(&prefixes, |z| z[t] == j), log_total(&paths, |z| z[t] == j));
                assert_close(alpha[t][j], so_far);
                assert_close(alpha[t][j] + beta[t][j], whole);
                assert_close(filtered[t][j], (so_far - log_total(&prefixes, |_| true)).exp());
                assert_close(expected.gamma[t][j], (whole - total).exp());
                for i in (0..case.states).filter(|_| t > 0) {
                    let joint = log_total(&paths, |z| z[t - 1] == i && z[t] == j);
                    assert_close(expected.xi[t - 1][i][j], (joint - total).exp());
                }
            }
        }
        let possible = paths.iter().filter(|(_, log)| log.is_finite());
        let q = possible.map(|(_, log)| (log - total).exp() * log).sum();
        assert_close(trellis.q_function(&expected).unwrap(), q);

        let (score, path) = trellis.viterbi().unwrap();
        assert_close(score, paths.iter().map(|&(_, log)| log).fold(f64::MIN, f64::max));
        assert_close(score, log_total(&paths, |z| z == path));
    }
}

#[test]
fn an_outlier_does_not_round_away_the_other_frames() {
    let with_middle = |log| {
        Trellis::from_logs(&[0.3, 0.7], &[0.9, 0.1, 0.2, 0.8], &[-1.0, -4.0, log, log, -3.0, -2.5]).unwrap()
    };
    assert_eq!(with_middle(-5e17).expectations().unwrap(), with_middle(0.0).expectations().unwrap());
    assert_eq!(with_middle(-5e17).viterbi().unwrap().1, with_middle(0.0).viterbi().unwrap().1);
}

#[test]
fn only_the_log_form_follows_a_state_that_underflows_and_returns() {
    let data = [vec![0.0; 5], vec![5.0; 70], vec![0.0; 200]].concat();
    let log_density = |x: f64| -(x * x + std::f64::consts::TAU.ln()) / 2.0;
    let logs: Vec<f64> = data.iter().flat_map(|&x| [log_density(x), log_density(x - 5.0)]).collect();
    let trellis = Trellis::from_logs(&[1.0, 0.0], &[0.99, 0.01, 0.0, 1.0], &logs).unwrap();
    assert!((trellis.forward(Method::Log).unwrap().log_likelihood + 1130.46).abs() < 0.01);
    for method in [Method::Plain, Method::Scaled] {
        assert!(trellis.forward(method).unwrap_err().to_string().contains("underflows"));
    }
}

#[test]
fn baum_welch_never_lowers_q_or_the_likelihood() {
    let rng = &mut Rng::seed_from_u64(0);
    let symbols: Vec<usize> = (0..60).map(|_| rng.random_range(0..4)).collect();
    let build = |start: &[f64], transitions: &[Vec<f64>], emissions: &[Vec<f64>]| {
        let likelihoods: Vec<f64> =
            symbols.iter().flat_map(|&m| emissions.iter().map(move |row| row[m])).collect();
        Trellis::new(start, &transitions.concat(), &likelihoods).unwrap()
    };
    let mut rows = |len| [(); 3].map(|()| simplex(rng, len, false));
    let mut trellis = build(&rows(3)[0], &rows(3), &rows(4));
    for _ in 0..20 {
        let expected = trellis.expectations().unwrap();
        let estimates = expected.maximize(&symbols, 4).unwrap();
        let next = build(&estimates.start, &estimates.transitions, &estimates.emissions);
        let score = |trellis: &Trellis| trellis.forward(Method::Scaled).unwrap().log_likelihood;
        let gain_in_q = next.q_function(&expected).unwrap() - trellis.q_function(&expected).unwrap();
        assert!(gain_in_q > 0.0 && score(&next) - score(&trellis) >= gain_in_q);
        trellis = next;
    }
}

#[test]
fn bad_tables_are_refused_by_name() {
    let refusal = |start: &[f64], a: &[f64], b: &[f64]| Trellis::new(start, a, b).unwrap_err().to_string();
    assert!(refusal(&[], &[], &[]).contains("startprob"));
    assert!(refusal(&[0.5, 0.5], &[0.5, 0.4, 0.5, 0.5], &[1.0, 1.0]).contains("transmat must sum to 1"));
    assert!(refusal(&[0.5, 0.5], &[0.5; 4], &[1.0; 3]).contains("likelihoods"));
    assert!(refusal(&[0.5, 0.5], &[0.5; 4], &[1.0, -1.0]).contains("likelihoods"));
}
