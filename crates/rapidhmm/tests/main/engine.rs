//! The tuned engine against the textbook, at each instruction set and under every plan, over shapes that straddle
//! lanes, tiles, segments and chunks.

use proptest::prelude::{ProptestConfig, any, prop_assert, proptest};
use proptest::test_runner::RngSeed;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rapidhmm::emission::{Categorical, Precomputed};
use rapidhmm::inference::ForcedPlan;
use rapidhmm::textbook::{Method, Trellis};
use rapidhmm::{Block, Data, Emission, Error, Model, Moves, Rng, Runtime, Start, Transitions, simd};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Chain {
    Mixing,
    Sticky,
    /// With zeros, and values down to 1e-300.
    Hostile,
    LeftToRight,
    Periodic,
    BlockDiagonal,
    Changing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    Mild,
    /// Too faint for the chain to forget.
    Faint,
    /// Long runs that make a state underflow, and then bring it back.
    Fading,
    Outliers,
    Forbidding,
    Symbols,
}

struct Case {
    states: usize,
    lengths: Vec<usize>,
    start: Vec<f64>,
    /// One matrix, or one a row.
    matrices: Vec<f64>,
    logs: Vec<f64>,
    model: Model,
    data: Data<'static>,
}

pub fn normalized(mut weights: Vec<f64>) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    weights
}

pub fn hostile_simplex(rng: &mut Rng, len: usize) -> Vec<f64> {
    let mut weights: Vec<_> =
        (0..len).map(|_| *[0.0, 1e-300, 1e-120, 1e-40, 1e-20, 0.3, 0.5, 1.0].choose(rng).unwrap()).collect();
    weights[rng.random_range(0..len)] = 1.0;
    normalized(weights)
}

fn matrix(rng: &mut Rng, chain: Chain, k: usize) -> Vec<f64> {
    let row = |i: usize| {
        if chain == Chain::Hostile || chain == Chain::Changing && rng.random_bool(0.1) {
            return hostile_simplex(rng, k);
        }
        let weight = |j: usize| match chain {
            Chain::Sticky if i != j => 1e-5,
            Chain::LeftToRight if j == i + 1 || j == i + 2 => 0.01,
            Chain::LeftToRight => f64::from(i == j),
            Chain::Periodic => f64::from(j == (i + 1) % k),
            Chain::BlockDiagonal if i % 2 != j % 2 => 0.0,
            _ => rng.random_range(0.05..1.0),
        };
        normalized((0..k).map(weight).collect())
    };
    (0..k).flat_map(row).collect()
}

pub fn log_likelihoods(rng: &mut Rng, evidence: Evidence, k: usize, rows: usize) -> Vec<f64> {
    let mut favoured = 0;
    // Only one outlier is huge: two could cancel, and leave an answer that rests on their last digits.
    let huge = rng.random_range(0..rows);
    let frame = |t| {
        if rng.random_bool(0.02) {
            favoured = rng.random_range(0..k);
        }
        let outlier = if t == huge { 1e17 } else { 900.0 * f64::from(rng.random_bool(0.01)) };
        let log = |j: usize| match evidence {
            Evidence::Faint => rng.random_range(-1.01..-1.0),
            Evidence::Fading if j != favoured => rng.random_range(-15.0..-10.0),
            Evidence::Outliers if outlier > 0.0 => -outlier * f64::from(1 + u8::from(rng.random_bool(0.3))),
            Evidence::Forbidding if rng.random_bool(0.1 / k as f64) && j > 0 => f64::NEG_INFINITY,
            _ => rng.random_range(-4.0..0.0),
        };
        (0..k).map(log).collect::<Vec<_>>()
    };
    (0..rows).flat_map(frame).collect()
}

impl Case {
    fn random(seed: u64) -> Self {
        use {Chain::*, Evidence::*};
        let rng = &mut Rng::seed_from_u64(seed);
        let chain =
            *[Mixing, Sticky, Hostile, LeftToRight, Periodic, BlockDiagonal, Changing].choose(rng).unwrap();
        let evidence = *[Mild, Faint, Fading, Outliers, Forbidding, Symbols].choose(rng).unwrap();
        let states = *[1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 35].choose(rng).unwrap();
        let budget = (60_000 / (states * states)).clamp(560, 4000);
        let count = *[1, 1, 2, 3, 15, 16, 17, 40, 180].choose(rng).unwrap();
        let mut lengths: Vec<_> = (0..count).map(|_| rng.random_range(1..=budget / count)).collect();
        if rng.random_bool(0.25) {
            let first = lengths[0];
            lengths.fill(first);
        }
        if rng.random_bool(0.4) {
            // Long enough to be cut into chunks.
            lengths[count / 2] = rng.random_range(3000..6000);
        }
        Self::new(rng, chain, evidence, states, lengths)
    }

    fn new(rng: &mut Rng, chain: Chain, evidence: Evidence, k: usize, lengths: Vec<usize>) -> Self {
        let rows = lengths.iter().sum();
        let start = if rng.random() { hostile_simplex(rng, k) } else { vec![1.0 / k as f64; k] };
        let (emission, logs, block) = if evidence == Evidence::Symbols {
            let mut rows_of = |_| if rng.random() { hostile_simplex(rng, 11) } else { vec![1.0 / 11.0; 11] };
            let table: Vec<_> = (0..k).flat_map(&mut rows_of).collect();
            let symbols: Vec<u8> = (0..rows).map(|_| rng.random_range(0..12)).collect();
            let log = |j: usize, x: u8| if x == 11 { 0.0 } else { table[j * 11 + usize::from(x)].ln() };
            let logs = symbols.iter().flat_map(|&x| (0..k).map(move |j| log(j, x))).collect();
            let emission =
                Emission::new(Categorical { symbols: 11 }, k, 1).unwrap().with("probabilities", &table);
            (emission.unwrap(), logs, Block::column(symbols).with_missing(11.0))
        } else {
            let logs = log_likelihoods(rng, evidence, k, rows);
            (Emission::new(Precomputed, k, k).unwrap(), logs.clone(), Block::matrix(logs, k).unwrap())
        };
        let mut blocks = vec![block];
        let matrices: Vec<_> = (0..if chain == Chain::Changing { rows } else { 1 })
            .flat_map(|_| matrix(rng, chain, k))
            .collect();
        let transitions = if chain == Chain::Changing {
            blocks.push(Block::matrix(matrices.clone(), k * k).unwrap());
            Transitions::from_data(Moves::all(k).unwrap())
        } else if rng.random_bool(0.3) {
            let moves = Moves::from_mask(&matrices.iter().map(|&p| p > 0.0).collect::<Vec<_>>()).unwrap();
            Transitions::sparse(moves, &matrices.iter().copied().filter(|&p| p > 0.0).collect::<Vec<_>>())
                .unwrap()
        } else {
            Transitions::dense(&matrices).unwrap()
        };
        let model = Model::new(Start::given(&start).unwrap(), transitions, vec![emission]).unwrap();
        let data = Data::new(blocks).unwrap().with_lengths(&lengths).unwrap();
        Self { states: k, lengths, start, matrices, logs, model, data }
    }

    fn trellises(&self) -> Vec<Trellis> {
        let (k, changes) = (self.states, self.model.transitions.constant().is_none());
        let trellis = |rows: std::ops::Range<usize>| {
            let matrices = if changes {
                &self.matrices[(rows.start + 1) * k * k..rows.end * k * k]
            } else {
                &self.matrices
            };
            Trellis::weighted(&self.start, matrices, &self.logs[rows.start * k..rows.end * k]).unwrap()
        };
        self.data.sequences().iter().map(trellis).collect()
    }

    /// ln p(path, data), with each frame's largest log-likelihood left out so that outliers hide nothing.
    fn merit(&self, path: &[usize]) -> f64 {
        let k = self.states;
        let mut merit = 0.0;
        for rows in self.data.sequences().iter() {
            for t in rows.clone() {
                let matrix = &self.matrices[t * k * k % self.matrices.len()..];
                let arrival =
                    if t == rows.start { self.start[path[t]] } else { matrix[path[t - 1] * k + path[t]] };
                let logs = &self.logs[t * k..][..k];
                merit += arrival.ln() + (logs[path[t]] - logs.iter().copied().fold(f64::MIN, f64::max));
            }
        }
        merit
    }

    /// Compares every result with the textbook's.
    fn verify(&self) -> Result<(), String> {
        let (trellises, model, data) = (self.trellises(), &self.model, &self.data);
        let scores: Vec<_> =
            trellises.iter().map(|t| t.forward(Method::Log).unwrap().log_likelihood).collect();
        in_every_way(&|| {
            close("scores", &model.score_sequences(data).unwrap(), &scores, 1e-10, 1e-11)?;
            close("total", &[model.log_likelihood(data).unwrap()], &[scores.iter().sum()], 1e-10, 1e-11)
        })?;
        if let Some(first) = scores.iter().position(|&score| score == f64::NEG_INFINITY) {
            let Err(Error::Impossible { row: offset, .. }) = trellises[first].filtered() else {
                return Err("the textbook found a way through".into());
            };
            let place = (first, data.sequences().rows(first).start + offset);
            let named = |error| matches!(error, Some(Error::Impossible { sequence, row }) if (sequence, row) == place);
            let refused = named(model.posteriors(data).err()) && named(model.viterbi(data).err());
            return refused.then_some(()).ok_or("an impossible sequence was not refused".into());
        }

        let filtered: Vec<_> = trellises.iter().flat_map(|t| t.filtered().unwrap().concat()).collect();
        let expected: Vec<_> = trellises.iter().map(|trellis| trellis.expectations().unwrap()).collect();
        let smoothed: Vec<_> = expected.iter().flat_map(|e| e.gamma.concat()).collect();
        let starts: Vec<_> = (0..self.states).map(|j| expected.iter().map(|e| e.gamma[0][j]).sum()).collect();
        let count = |(i, j): (usize, usize)| expected.iter().flat_map(|e| &e.xi).map(|xi| xi[i][j]).sum();
        let counts: Vec<_> = model.transitions.moves().iter().map(count).collect();
        let (best, paths): (Vec<_>, Vec<_>) =
            trellises.iter().map(|trellis| trellis.viterbi().unwrap()).unzip();
        in_every_way(&|| {
            close("filter", &model.filter(data).unwrap(), &filtered, 0.0, 1e-9)?;
            close(
                "last",
                &model.last_filtered(data).unwrap(),
                &filtered[filtered.len() - self.states..],
                0.0,
                1e-9,
            )?;
            close("posteriors", &model.posteriors(data).unwrap(), &smoothed, 0.0, 1e-9)?;
            let statistics = model.expect(data).unwrap();
            close("start counts", &statistics.start, &starts, 1e-9, 1e-9)?;
            close("move counts", &statistics.moves, &counts, 1e-9, 1e-9)?;
            let (score, path) = model.viterbi(data).unwrap();
            let rescored = model.path_log_probability(data, &path).unwrap();
            close("best score", &[score, rescored], &[best.iter().sum(); 2], 1e-10, 1e-11)?;
            close("best path", &[self.merit(&path)], &[self.merit(&paths.concat())], 1e-11, 1e-11)
        })
    }
}

/// Runs a check at each instruction set with the plan that the engine chooses, and then under every other plan.
pub fn in_every_way(check: &dyn Fn() -> Result<(), String>) -> Result<(), String> {
    simd::levels().into_iter().try_for_each(|level| Runtime::new().level(level).install(check))?;
    ForcedPlan::ALL.into_iter().try_for_each(|plan| {
        Runtime::new().force_plan(plan).install(check).map_err(|fault| format!("{fault} under {plan:?}"))
    })
}

pub fn close(
    what: &str,
    found: &[f64],
    expected: &[f64],
    relative: f64,
    absolute: f64,
) -> Result<(), String> {
    assert_eq!(found.len(), expected.len());
    let agree = |i: usize| {
        found[i] == expected[i]
            || (found[i] - expected[i]).abs() <= absolute + relative * found[i].abs().min(expected[i].abs())
    };
    match (0..found.len()).find(|&i| !agree(i)) {
        Some(i) => Err(format!("{what}[{i}] is {}, not {} at {:?}", found[i], expected[i], simd::level())),
        None => Ok(()),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default()
    })]

    #[test]
    fn the_engine_agrees_with_the_textbook(seed in any::<u64>()) {
        let case = Case::random(seed);
        let outcome = case.verify();
        prop_assert!(outcome.is_ok(), "{outcome:?}, {} states, lengths {:?}", case.states, case.lengths);
    }
}

#[test]
fn long_sequences_are_exact_whether_or_not_the_chain_forgets() {
    let rng = &mut Rng::seed_from_u64(0);
    for chain in [Chain::Mixing, Chain::Sticky, Chain::LeftToRight, Chain::Periodic, Chain::BlockDiagonal] {
        for evidence in [Evidence::Mild, Evidence::Faint, Evidence::Fading] {
            let outcome = Case::new(rng, chain, evidence, 3, vec![40_001, 7, 9000]).verify();
            assert_eq!(outcome, Ok(()), "{chain:?}, {evidence:?}");
        }
    }
}

#[test]
fn the_thread_count_changes_no_bit() {
    let lengths = [vec![150_000], vec![60; 1500]].concat();
    let case = Case::new(&mut Rng::seed_from_u64(0), Chain::Sticky, Evidence::Mild, 5, lengths);
    let results = [1, 2, 5].map(|threads| {
        let (model, data) = (&case.model, &case.data);
        Runtime::new()
            .pretend_cores(threads)
            .threads(threads)
            .install(|| (model.expect(data).unwrap(), model.posteriors(data).unwrap()))
    });
    assert!(results[0] == results[1] && results[0] == results[2]);
}

#[test]
fn no_more_threads_run_than_there_are_cores() {
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(Runtime::new().threads(100_000).thread_count(), cores);
}

#[test]
fn drawn_paths_follow_the_posterior_across_checkpoints() {
    const PATHS: usize = 1500;
    let kinds = [
        (Chain::Mixing, Evidence::Mild, 3, vec![4000, 5]),
        (Chain::LeftToRight, Evidence::Fading, 3, vec![4000, 5]),
        (Chain::Changing, Evidence::Mild, 3, vec![700, 5]),
        (Chain::Mixing, Evidence::Mild, 7, vec![3; 70]),
        (Chain::LeftToRight, Evidence::Mild, 20, vec![90]),
    ];
    for (chain, evidence, k, lengths) in kinds {
        let case = Case::new(&mut Rng::seed_from_u64(3), chain, evidence, k, lengths);
        let (rows, paths) = (case.data.rows(), case.model.sample_paths(&case.data, PATHS, 0).unwrap());
        let (mut visits, mut moves) = (vec![0.0; rows * k], vec![0.0; k * k]);
        for path in paths.chunks(rows) {
            path.iter().enumerate().for_each(|(t, state)| visits[t * k + state] += 1.0 / PATHS as f64);
            for pair in case.data.sequences().iter().flat_map(|rows| path[rows].windows(2)) {
                moves[pair[0] * k + pair[1]] += 1.0 / PATHS as f64;
            }
        }
        let counts =
            case.model.transitions.moves().to_dense(&case.model.expect(&case.data).unwrap().moves).unwrap();
        assert_eq!(close("visits", &visits, &case.model.posteriors(&case.data).unwrap(), 0.0, 0.06), Ok(()));
        assert_eq!(close("moves", &moves, &counts, 0.01, 0.5), Ok(()));
    }
}

#[test]
fn the_likeliest_states_are_those_with_the_largest_posteriors() {
    let case = Case::new(&mut Rng::seed_from_u64(0), Chain::Mixing, Evidence::Mild, 4, vec![900, 3, 40]);
    let (_, path) = case.model.likeliest_states(&case.data).unwrap();
    for (posteriors, state) in case.model.posteriors(&case.data).unwrap().chunks(4).zip(path) {
        assert!(posteriors.iter().all(|&posterior| posterior <= posteriors[state]));
    }
}

#[test]
fn a_known_label_rules_out_the_other_states() {
    let mut case = Case::new(&mut Rng::seed_from_u64(1), Chain::Mixing, Evidence::Mild, 3, vec![600, 30]);
    let labels: Vec<i64> = (0..630).map(|t| if t % 7 == 3 { t % 3 } else { -1 }).collect();
    for (logs, &label) in case.logs.chunks_mut(3).zip(&labels).filter(|&(_, &label)| label >= 0) {
        (0..3).filter(|&j| j != label as usize).for_each(|j| logs[j] = f64::NEG_INFINITY);
    }
    case.data = case.data.with_labels(Block::column(labels)).unwrap();
    assert_eq!(case.verify(), Ok(()));
}

#[test]
fn the_first_bad_value_is_named_wherever_it_stands() {
    let model =
        Model::from_emissions(vec![Emission::new(Categorical { symbols: 3 }, 2, 1).unwrap()]).unwrap();
    for (row, value) in [(0, 3.0), (777, -1.0), (4999, 0.5), (2500, f64::INFINITY)] {
        let mut symbols = vec![1.0; 5000];
        symbols[row] = value;
        let error = model.log_likelihood(&Data::column(&symbols).unwrap()).unwrap_err();
        assert_eq!(error.to_string(), format!("row {row}, column 0: {value} is not a symbol from 0 to 2"));
    }
}

#[test]
fn an_interrupt_stops_the_engine() {
    let case = Case::new(&mut Rng::seed_from_u64(0), Chain::Mixing, Evidence::Mild, 2, vec![100_000]);
    let outcome = Runtime::new().interrupt_when(|| true).install(|| case.model.expect(&case.data));
    assert!(matches!(outcome, Err(Error::Interrupted)));
}

#[test]
fn a_symbol_that_is_nearly_too_rare_for_scaling_leaves_no_segment_out() {
    for (rare, rows) in (30..50).flat_map(|digits| (960..976).map(move |rows| (10_f64.powi(-digits), rows))) {
        let table = [0.7, 0.3, rare, 0.3, 0.7, rare];
        let emission = Emission::new(Categorical { symbols: 3 }, 2, 1).unwrap().with("probabilities", &table);
        let transitions = Transitions::dense(&[0.9, 0.1, 0.1, 0.9]).unwrap();
        let model = Model::new(Start::free(2).unwrap(), transitions, vec![emission.unwrap()]).unwrap();
        let symbols: Vec<u8> = (1..=rows).map(|row| if row == rows { 2 } else { (row % 2) as u8 }).collect();
        let total: f64 = model.posteriors(&Data::column(&symbols).unwrap()).unwrap().iter().sum();
        assert!((total - f64::from(rows)).abs() < 1e-9, "{rare}, {rows} rows: {total}");
    }
}

#[test]
fn a_state_that_falls_far_behind_and_is_then_forced_stays_certain() {
    for (behind, rows, copies) in [(1e9, 40, 1), (1e17, 40, 5), (1e30, 40, 1), (1e17, 2000, 1)] {
        let rng = &mut Rng::seed_from_u64(1);
        let mut logs: Vec<f64> = (0..2 * rows).map(|_| rng.random_range(-50.0..50.0)).collect();
        (logs[rows / 2], logs[rows + 1]) = (-1.2345 * behind, f64::NEG_INFINITY);
        let transitions = Transitions::dense(&[0.9, 0.1, 0.0, 1.0]).unwrap();
        let emissions = vec![Emission::new(Precomputed, 2, 2).unwrap()];
        let model = Model::new(Start::given(&[1.0, 0.0]).unwrap(), transitions, emissions).unwrap();
        let logs = logs.repeat(copies);
        let data = Data::matrix(&logs, 2).unwrap().with_lengths(&vec![rows; copies]).unwrap();
        let (posteriors, statistics) = (model.posteriors(&data).unwrap(), model.expect(&data).unwrap());
        assert_eq!(close("forced", &posteriors[..rows], &[1.0, 0.0].repeat(rows / 2), 0.0, 1e-12), Ok(()));
        let totals = [statistics.start[0], statistics.moves.iter().sum()];
        assert_eq!(
            close("counts", &totals, &[copies as f64, (copies * (rows - 1)) as f64], 1e-12, 0.0),
            Ok(())
        );
    }
}

#[test]
fn rows_outside_an_excerpt_do_not_count() {
    let model =
        Model::from_emissions(vec![Emission::new(Categorical { symbols: 2 }, 2, 1).unwrap()]).unwrap();
    let data = Data::column(&[0_u8, 1, 1, 9, 0, 1, 1, 0, 0, 9]).unwrap();
    let score = model.log_likelihood(&data.excerpt(vec![0..3, 4..9]).unwrap()).unwrap();
    assert!((score - 8.0 * 0.5_f64.ln()).abs() < 1e-14);
}

#[test]
fn statistics_merge_into_the_default() {
    let case = Case::new(&mut Rng::seed_from_u64(0), Chain::Mixing, Evidence::Symbols, 9, vec![30]);
    let (statistics, mut merged) = (case.model.expect(&case.data).unwrap(), rapidhmm::Statistics::default());
    merged.merge(&statistics);
    assert_eq!(merged, statistics);
}

#[test]
fn a_crowd_of_short_sequences_is_exact() {
    let rng = &mut Rng::seed_from_u64(2);
    for (chain, count) in [(Chain::Mixing, 70_000), (Chain::LeftToRight, 3000), (Chain::Changing, 3000)] {
        let lengths = (0..count).map(|_| rng.random_range(1..4)).collect();
        assert_eq!(Case::new(rng, chain, Evidence::Mild, 3, lengths).verify(), Ok(()), "{chain:?}");
    }
}

#[test]
fn sequences_whose_scores_overflow_together_still_count() {
    let model = Model::from_emissions(vec![Emission::new(Precomputed, 2, 2).unwrap()]).unwrap();
    let mut logs = [vec![-1e308; 4], vec![0.0; 1996]].concat();
    let expect =
        |logs: &[f64]| model.expect(&Data::matrix(logs, 2).unwrap().with_lengths(&[1; 1000]).unwrap());
    assert_eq!(expect(&logs).unwrap().start, [500.0; 2]);
    logs[1400..1402].fill(f64::NEG_INFINITY);
    assert!(matches!(expect(&logs), Err(Error::Impossible { sequence: 700, row: 700 })));
}

#[test]
fn sequences_with_many_states_are_run_a_few_at_a_time() {
    // Each state leads to the next, and the data say where each sequence begins.
    let (states, len, count) = (2000, 45, 500);
    let ring: Vec<_> =
        (0..states * states).map(|index| (index / states + 1) % states == index % states).collect();
    let transitions = Transitions::sparse(Moves::from_mask(&ring).unwrap(), &vec![1.0; states]).unwrap();
    let emission = Emission::new(Categorical { symbols: 1 }, states, 1).unwrap();
    let model = Model::new(Start::free(states).unwrap(), transitions, vec![emission]).unwrap();
    let expected: Vec<_> = (0..count * len).map(|row| 3 * (row / len) + row % len).collect();
    let labels: Vec<_> = expected
        .iter()
        .enumerate()
        .map(|(row, &state)| if row % len == 20 { state as i64 } else { -1 })
        .collect();
    let data =
        Data::new([Block::column(vec![0_u8; count * len])]).unwrap().with_lengths(&vec![len; count]).unwrap();
    let data = data.with_labels(Block::column(labels)).unwrap();
    assert!(
        model.viterbi(&data).unwrap().1 == expected && model.sample_paths(&data, 1, 0).unwrap() == expected
    );
    assert_eq!(model.expect(&data).unwrap().moves.iter().sum::<f64>().round(), (count * (len - 1)) as f64);
}

#[test]
fn the_best_path_may_wait_in_a_state_that_is_far_behind() {
    let transitions = Transitions::dense(&[0.999, 0.001, 0.0, 1.0]).unwrap();
    let emissions = vec![Emission::new(Precomputed, 2, 2).unwrap()];
    let model = Model::new(Start::given(&[1.0, 0.0]).unwrap(), transitions, emissions).unwrap();
    // The first state loses for 9,000 rows, and then wins back either less than that or more.
    for (returns_for, is_worth_waiting) in [(0, false), (3000, false), (11_000, true)] {
        let logs = [[-1.0, 0.0].repeat(9000), [0.0, -1.0].repeat(returns_for)].concat();
        let (score, path) = model.viterbi(&Data::matrix(&logs, 2).unwrap()).unwrap();
        let (best, expected) =
            Trellis::weighted(&[1.0, 0.0], &[0.999, 0.001, 0.0, 1.0], &logs).unwrap().viterbi().unwrap();
        assert_eq!((path[8999] == 0, path == expected), (is_worth_waiting, true));
        assert_eq!(close("score", &[score], &[best], 1e-10, 0.0), Ok(()));
    }
}

#[test]
fn columns_of_one_matrix_read_as_separate_arrays_do() {
    let rng = &mut Rng::seed_from_u64(0);
    for (width, rows) in [(2, 1), (3, 37), (4, 2100), (6, 700)] {
        let table = [0.7, 0.2, 0.1, 0.1, 0.3, 0.6];
        let emission = Emission::new(Categorical { symbols: 3 }, 2, 1).unwrap().with("probabilities", &table);
        let model = Model::from_emissions(vec![emission.unwrap(); width]).unwrap();
        let values: Vec<u8> = (0..rows * width).map(|_| rng.random_range(0..3)).collect();
        let column =
            |first| Block::column(values.iter().copied().skip(first).step_by(width).collect::<Vec<_>>());
        let (together, apart) =
            (Data::matrix(&values, width).unwrap(), Data::new((0..width).map(column)).unwrap());
        assert_eq!(model.expect(&together).unwrap(), model.expect(&apart).unwrap());
    }
}

#[test]
fn a_large_table_of_symbols_reads_alike_in_a_short_call_and_a_long_one() {
    let (symbols, rng) = (9000, &mut Rng::seed_from_u64(0));
    let table = [hostile_simplex(rng, symbols), vec![1.0 / symbols as f64; symbols]].concat();
    let emission = Emission::new(Categorical { symbols }, 2, 1).unwrap().with("probabilities", &table);
    let model = Model::from_emissions(vec![emission.unwrap()]).unwrap();
    let words: Vec<_> =
        (0..40).map(|row| if row == 7 { f64::NAN } else { rng.random_range(0..symbols) as f64 }).collect();
    let answers = |copies: usize| {
        let text = words.repeat(copies);
        let data = Data::column(&text).unwrap().with_lengths(&vec![40; copies]).unwrap();
        let totals = [model.log_likelihood(&data).unwrap(), model.viterbi(&data).unwrap().0]
            .map(|total| total / copies as f64);
        [&totals[..], &model.posteriors(&data).unwrap()[80 * (copies - 1)..]].concat()
    };
    assert_eq!(close("answers", &answers(1), &answers(200), 1e-12, 1e-14), Ok(()));
}
