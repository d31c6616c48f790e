//! The default fit.

use std::ops::Range;

use rapidhmm::emission::{Gamma, GaussianMixture};
use rapidhmm::fit::{Criterion, select};
use rapidhmm::{Block, Dataset, Moves, Result, Runtime, Statistics};

use super::*;

#[test]
fn every_kind_of_difference_between_states_is_found() {
    let own_symbols: Vec<_> = sticky(3, 0.9).iter().flat_map(|share| [share / 2.0; 2]).collect();
    let cycle = [0.05, 0.9, 0.05, 0.05, 0.05, 0.9, 0.9, 0.05, 0.05];
    let truths = [
        model(&sticky(7, 0.9), normals(&[0.0, 5.0, 10.0, 15.0, 20.0, 60.0, 300.0], &[1.0; 7])),
        model(&sticky(3, 0.99), normals(&[0.0; 3], &[1.0, 4.0, 25.0])),
        model(&sticky(4, 0.9), counts(&[0.2, 3.0, 12.0, 100.0])),
        model(&sticky(3, 0.95), dice(3, &own_symbols)),
        model(&cycle, dice(3, &own_symbols)),
        model(&sticky(2, 0.998), dice(2, &[0.3, 0.2, 0.2, 0.3, 0.2, 0.3, 0.3, 0.2])),
    ];
    for (seed, truth) in truths.into_iter().chain(KINDS.map(clouds)).enumerate() {
        assert_reaches(blank(&truth), &truth, &simulate(&truth, 1, 2500, seed as u64));
    }
}

#[test]
fn states_that_differ_only_in_their_slopes_are_found() {
    let family = Gaussian { lags: 1, ..Gaussian::default() };
    let emission = Emission::new(family, 2, 1).unwrap().with("coefficients", &[0.7, -0.7]).unwrap();
    let truth = model(&sticky(2, 0.98), emission);
    assert_reaches(blank(&truth), &truth, &simulate(&truth, 1, 1500, 1));
}

#[test]
fn components_that_lie_far_apart_are_joined_by_what_precedes_and_follows_them() {
    let (family, mut noise) = (GaussianMixture { components: 4, ..GaussianMixture::default() }, noise(5));
    let means: Vec<_> = (0..6 * 4 * 10).map(|_| 1.2 * noise()).collect();
    let truth = model(&sticky(6, 0.6), Emission::new(family, 6, 10).unwrap().with("mean", &means).unwrap());
    assert_reaches(blank(&truth), &truth, &simulate(&truth, 20, 300, 1));
}

#[test]
fn the_components_of_mixtures_are_found() {
    let family = GaussianMixture { components: 3, ..GaussianMixture::default() };
    let means = [0.0, 5.0, 40.0, 10.0, 15.0, 20.0, 2.5, 30.0, 35.0];
    let truth = model(&sticky(3, 0.95), Emission::new(family, 3, 1).unwrap().with("mean", &means).unwrap());
    let model = assert_reaches(blank(&truth), &truth, &simulate(&truth, 1, 1200, 1));
    assert!(model.emissions[0].parameters()["mean"].chunks(3).all(<[f64]>::is_sorted));
}

#[test]
fn a_fit_follows_the_units_and_the_offset() {
    let truth = clouds(CovarianceType::Full);
    let rows = truth.sample(600, 2).unwrap().values;
    let fit = |scales: [f64; 2], offset: f64| {
        let moved = rows.iter().zip(scales.iter().cycle()).map(|(value, scale)| value * scale + offset);
        let (model, report) = fitted(blank(&truth), &table(moved.collect(), 2), FitOptions::default());
        let means = model.emissions[0].parameters()["mean"].iter().zip(scales.iter().cycle());
        let score = report.log_likelihood + 600.0 * (scales[0] * scales[1]).ln();
        means.map(|(mean, scale)| (mean - offset) / scale).chain([score]).collect::<Vec<_>>()
    };
    for (scales, offset) in [([1e-30, 1e-30], 0.0), ([1e-4, 1e9], 0.0), ([1.0, 1.0], 1e8)] {
        assert_near(&fit(scales, offset), &fit([1.0; 2], 0.0), 1e-3);
    }
}

#[test]
fn states_come_in_ascending_order_unless_start_values_name_them() {
    let truth = model(&sticky(3, 0.9), counts(&[30.0, 2.0, 12.0]));
    let data = simulate(&truth, 1, 400, 3);
    for seed in 0..4 {
        let (model, report) = fitted(blank(&truth), &data, FitOptions { seed, ..Default::default() });
        assert_near(&model.emissions[0].parameters()["rate"], &[2.0, 12.0, 30.0], 0.15);
        assert_near(&[model.log_likelihood(&data).unwrap()], &[report.log_likelihood], 1e-12);
    }
    let named = Model::from_emissions(vec![counts(&[25.0, 1.0, 10.0])]).unwrap();
    assert_near(
        &assert_reaches(named, &truth, &data).emissions[0].parameters()["rate"],
        &[30.0, 2.0, 12.0],
        0.15,
    );
}

#[test]
fn no_state_collapses_onto_repeated_values() {
    let truth = model(&sticky(2, 0.8), normals(&[0.0, 9.0], &[9.0, 9.0]));
    let rounded = truth.sample(200, 4).unwrap().values.iter().map(|value| value.round()).collect();
    let start = Model::from_emissions(vec![Emission::new(Gaussian::default(), 4, 1).unwrap()]).unwrap();
    let (model, report) = fitted(start, &table(rounded, 1), FitOptions::default());
    assert!(!report.degenerate && model.emissions[0].parameters()["covariance"].iter().all(|&v| v > 0.05));
}

#[test]
fn data_with_nothing_in_them_are_refused() {
    let refusal = |lags: usize, data: &Data| {
        let emission = Emission::new(Gaussian { lags, ..Gaussian::default() }, 2, 2).unwrap();
        Model::from_emissions(vec![emission])
            .unwrap()
            .fit(data, &FitOptions::default())
            .unwrap_err()
            .to_string()
    };
    assert!(
        refusal(0, &table([1.0, f64::NAN].repeat(9000), 2)).starts_with("column 1 has only missing values")
    );
    let short = table([1.0, 2.0].repeat(6), 2).with_lengths(&[3, 3]).unwrap();
    assert!(refusal(3, &short).contains("needs a sequence of more than 3 row(s)"));
    let weekdays = (0..20_000).flat_map(|day| [if day % 7 < 5 { f64::from(day % 11) } else { f64::NAN }; 2]);
    assert!(refusal(5, &table(weekdays.collect(), 2)).contains("use fewer lags"));
    let mut given = model(&sticky(2, 0.9), normals(&[0.0, 1.0], &[1.0; 2]));
    assert!(given.fit(&table(vec![f64::NAN; 9], 1), &FitOptions::default()).is_err());
}

#[test]
fn a_column_whose_few_values_no_sample_holds_is_fitted_to_them() {
    let mut rows = vec![f64::NAN; 100_000];
    rows[99_900..99_960]
        .iter_mut()
        .zip(std::iter::repeat_with(noise(1)))
        .for_each(|(row, noise)| *row = 1e4 + noise);
    let start = Model::from_emissions(vec![Emission::new(Gaussian::default(), 1, 1).unwrap()]).unwrap();
    let (model, _) = fitted(start, &table(rows, 1), FitOptions::default());
    assert_near(&values(&model)[2..], &[1e4, 1.0], 0.4);
}

#[test]
fn states_and_components_that_start_alike_separate() {
    let levels = model(&sticky(3, 0.9), normals(&[0.0, 6.0, 12.0], &[1.0; 3]));
    let symbols = model(&sticky(2, 0.1), dice(2, &[0.45, 0.45, 0.05, 0.05, 0.05, 0.05, 0.45, 0.45]));
    let mixture = |means| {
        Emission::new(GaussianMixture::default(), 2, 1)
            .unwrap()
            .with("mean", means)
            .unwrap()
            .with("covariance", &[1.0; 4])
            .unwrap()
    };
    let humps = model(&sticky(2, 0.9), mixture(&[0.0, 6.0, 20.0, 26.0]));
    for (truth, alike) in [
        (&levels, normals(&[6.0; 3], &[20.0; 3])),
        (&symbols, dice(2, &[0.25; 8])),
        (&humps, mixture(&[3.0, 3.0, 23.0, 23.0]).with("weights", &[0.5; 4]).unwrap()),
    ] {
        let (data, states) = (simulate(truth, 20, 50, 1), truth.states());
        assert_reaches(Model::from_emissions(vec![alike.clone()]).unwrap(), truth, &data);
        assert_reaches(model(&sticky(states, 1.0 / states as f64), alike), truth, &data);
    }
    // A state that the start values do tell apart keeps its number.
    let partly = model(&sticky(3, 0.8), normals(&[3.0, 12.0, 3.0], &[9.0, 1.0, 9.0]));
    let model = assert_reaches(partly, &levels, &simulate(&levels, 1, 900, 2));
    assert_near(&[model.emissions[0].parameters()["mean"][1]], &[12.0], 0.05);
}

#[test]
fn data_with_next_to_nothing_in_them_give_a_valid_model() {
    let nan = f64::NAN;
    for rows in [&[4.0][..], &[4.0, 5.0], &[4.0; 30], &[0.0; 9], &[nan, 3.0, 2.0, nan, 1.0]] {
        for states in [1, 2, 5] {
            let emissions = [
                Emission::new(Gaussian::default(), states, 1),
                Emission::new(Gaussian { lags: 1.min(rows.len() - 1), ..Gaussian::default() }, states, 1),
                Emission::new(Poisson, states, 1),
                Emission::new(Gamma, states, 1),
                Emission::new(Categorical { symbols: 6 }, states, 1),
            ];
            for emission in emissions {
                let start = Model::from_emissions(vec![emission.unwrap()]).unwrap();
                let (model, report) = fitted(start, &Data::column(rows).unwrap(), FitOptions::default());
                assert!(report.log_likelihood.is_finite(), "{rows:?} {model:?}");
                model.parameters().for_each(|parameter| parameter.check(parameter.values()).unwrap());
            }
        }
    }
}

#[test]
fn chains_with_a_mask_get_starts_that_respect_it() {
    let means = [3.0, -2.0, 6.0, 0.0, 3.5, -5.0];
    for (stay, is_ring, sequences, length) in
        [(0.9, false, 30, 100), (0.996, false, 1, 2500), (0.8, true, 1, 1500)]
    {
        let mut matrix = vec![0.0; 36];
        for state in 0..6 {
            matrix[state * 6 + state] += stay;
            matrix[state * 6 + if is_ring { (state + 1) % 6 } else { (state + 1).min(5) }] += 1.0 - stay;
        }
        let moves = Moves::from_mask(&matrix.iter().map(|&p| p > 0.0).collect::<Vec<_>>()).unwrap();
        matrix.retain(|&probability| probability > 0.0);
        let start = Start::given(&[1.0, 0.0, 0.0, 0.0, 0.0, 0.0]).unwrap();
        let emissions = vec![normals(&means, &[1.0; 6])];
        let truth = Model::new(start, Transitions::sparse(moves, &matrix).unwrap(), emissions).unwrap();
        assert_reaches(blank(&truth), &truth, &simulate(&truth, sequences, length, 5));
    }
}

/// A model with nothing given, whose chain has these moves.
fn masked(emission: Emission, is_allowed: impl Fn(usize, usize) -> bool) -> Model {
    let states = emission.states();
    let mask: Vec<_> = (0..states * states).map(|cell| is_allowed(cell / states, cell % states)).collect();
    let transitions = Transitions::new(Moves::from_mask(&mask).unwrap()).unwrap();
    Model::new(Start::free(states).unwrap(), transitions, vec![emission]).unwrap()
}

#[test]
fn the_first_guess_keeps_uneven_segments_in_their_order() {
    let (levels, lengths, mut noise) = ([0.0, 3.0, -1.0, 2.0, 5.0], [80, 40, 2000, 60, 150], noise(1));
    let rows = levels.iter().zip(lengths).flat_map(|(&level, length)| vec![level; length]);
    let data = table(rows.map(|level| level + noise()).collect(), 1);
    let start = masked(Emission::new(Gaussian::default(), 5, 1).unwrap(), |a, b| b == a || b == a + 1);
    let (model, _) = fitted(start, &data, steps(0));
    assert_near(&model.emissions[0].parameters()["mean"], &levels, 0.4);
}

#[test]
fn a_sample_takes_sequences_by_their_weight() {
    let mut noise = noise(2);
    let level = |row: usize| match (row / 50, row % 50 / 10 % 2) {
        (0, _) => -500.0,
        (1234, side) => 30.0 + 9.0 * side as f64,
        (_, side) => 5.0 * side as f64,
    };
    let mut weights = vec![1.0; 2000];
    (weights[0], weights[1234]) = (1e-12, 5000.0);
    let data = table((0..100_000).map(|row| level(row) + noise()).collect(), 1);
    let data = data.with_lengths(&[50; 2000]).unwrap().with_weights(weights).unwrap();
    let start = Model::from_emissions(vec![Emission::new(Gaussian::default(), 4, 1).unwrap()]).unwrap();
    let (model, _) = fitted(start, &data, FitOptions::default());
    assert_near(&model.emissions[0].parameters()["mean"], &[0.0, 5.0, 30.0, 39.0], 0.05);
}

#[test]
fn a_panel_with_many_equal_sequences_is_fitted_as_a_whole() {
    let truth = model(&sticky(2, 0.8), dice(2, &[0.8, 0.15, 0.05, 0.1, 0.2, 0.7]));
    let data = simulate(&truth, 1500, 4, 3).with_weights([1.0, 2.5, 0.0].repeat(500)).unwrap();
    assert_reaches(blank(&truth), &truth, &data);
}

#[test]
fn the_blocks_of_a_mask_find_the_kinds_of_sequence() {
    let mut transmat = vec![0.0; 25];
    for (first, states) in [(0, 2), (2, 3)] {
        for (cell, probability) in sticky(states, 0.9).into_iter().enumerate() {
            transmat[(first + cell / states) * 5 + first + cell % states] = probability;
        }
    }
    let shares =
        [0, 3, 0, 1, 2].map(|own| [0, 1, 2, 3].map(|symbol| if symbol == own { 0.97 } else { 0.01 }));
    let truth = model(&transmat, dice(5, shares.as_flattened()));
    let start = masked(Emission::new(Categorical { symbols: 4 }, 5, 1).unwrap(), |a, b| (a < 2) == (b < 2));
    assert_reaches(start, &truth, &simulate(&truth, 100, 30, 4));
}

#[test]
fn the_report_lists_the_optima_and_the_starts_that_reached_them() {
    let truth = model(&sticky(3, 0.9), counts(&[2.0, 12.0, 40.0]));
    let (_, report) = fitted(blank(&truth), &simulate(&truth, 1, 400, 3), FitOptions::default());
    let reached: usize = report.optima.iter().map(|optimum| optimum.starts).sum();
    assert_eq!(report.optima[0].log_likelihood, report.log_likelihood);
    assert!(report.optima[0].starts > 2 && reached <= report.starts && !report.is_doubtful());

    let coins =
        Model::from_emissions(vec![Emission::new(Categorical { symbols: 2 }, 2, 1).unwrap()]).unwrap();
    let data = table(vec![0.0, 1.0, 1.0, 1.0], 1).with_labels(Block::column(vec![0_i64, 0, 1, 1])).unwrap();
    let (_, report) = fitted(coins, &data, FitOptions::default());
    let [only] = report.optima[..] else { panic!("{report:?}") };
    assert_eq!((only.log_likelihood, only.starts), (report.log_likelihood, 1));
    assert_near(&[only.log_likelihood], &[4.0 * 0.5_f64.ln()], 1e-4);
}

#[test]
fn a_few_labels_name_the_states_however_long_the_data() {
    let truth = model(&sticky(3, 0.95), normals(&[8.0, 0.0, 4.0], &[1.0; 3]));
    for rows in [500, 200_000] {
        let sample = truth.sample(rows, 6).unwrap();
        let mut labels = vec![-1_i64; rows];
        for state in 0..2 {
            let row = rows / 3 + sample.states[rows / 3..].iter().position(|&s| s == state).unwrap();
            labels[row] = state as i64;
        }
        let data = Data::column(&sample.values).unwrap().with_labels(Block::column(labels)).unwrap();
        let model = assert_reaches(blank(&truth), &truth, &data);
        assert_near(&model.emissions[0].parameters()["mean"], &[8.0, 0.0, 4.0], 0.3);
    }
}

#[test]
fn labels_for_every_state_go_with_a_mask() {
    let labels = [0_i64, 0, 0, 1, 1, 2, 2, 2];
    let data = table(vec![0.1, -0.1, 0.0, 5.0, 5.2, 9.0, 9.3, 8.7], 1);
    let moves = Moves::from_mask(&[true, true, true, false, true, true, false, false, true]).unwrap();
    let emissions = vec![Emission::new(Gaussian::default(), 3, 1).unwrap()];
    let start = Model::new(Start::free(3).unwrap(), Transitions::new(moves).unwrap(), emissions).unwrap();
    let (model, _) =
        fitted(start, &data.with_labels(Block::column(labels.to_vec())).unwrap(), FitOptions::default());
    assert_near(&model.transitions.constant().unwrap(), &[2.0 / 3.0, 1.0 / 3.0, 0.0, 0.5, 0.5, 1.0], 1e-4);
}

#[test]
fn outcomes_that_no_sample_holds_stay_possible() {
    let symbols = model(&sticky(2, 0.9), dice(2, &[0.8, 0.2, 0.0, 0.2, 0.8, 0.0]));
    let steps = Emission::new(Gamma, 2, 1).unwrap().with("mean", &[1.0, 20.0]).unwrap();
    for (truth, rare) in [(symbols, 2.0), (model(&sticky(2, 0.9), steps), 0.0)] {
        let mut rows = truth.sample(100_000, 7).unwrap().values;
        let (without, _) = fitted(blank(&truth), &Data::column(&rows).unwrap(), FitOptions::default());
        rows[99_998] = rare;
        let (with, report) = fitted(blank(&truth), &Data::column(&rows).unwrap(), FitOptions::default());
        assert!(report.converged && report.log_likelihood.is_finite());
        assert_eq!(with.free_parameters(), without.free_parameters() + 2);
    }
}

#[test]
fn a_state_too_rare_for_any_sample_is_found() {
    let mut rows =
        model(&sticky(2, 0.95), normals(&[0.0, 20.0], &[1.0; 2])).sample(150_000, 1).unwrap().values;

    rows[149_900..149_950]
        .iter_mut()
        .zip(std::iter::repeat_with(noise(1)))
        .for_each(|(row, noise)| *row = 10.0 + noise);
    let start = Model::from_emissions(vec![Emission::new(Gaussian::default(), 3, 1).unwrap()]).unwrap();
    let (model, _) = fitted(start, &table(rows, 1), FitOptions::default());
    assert_near(&model.emissions[0].parameters()["mean"], &[0.0, 10.0, 20.0], 0.1);
}

/// Data whose statistics are summed a sequence at a time, as on a cluster.
struct Scattered<'a>(&'a Data<'a>);

impl Dataset for Scattered<'_> {
    fn sequences(&self) -> &rapidhmm::Sequences<'_> {
        self.0.sequences()
    }

    fn excerpt(&self, runs: Vec<Range<usize>>) -> Result<Data<'_>> {
        let lengths: Vec<_> = runs.iter().map(Range::len).collect();
        table(runs.into_iter().flatten().flat_map(|row| self.0.row(row)).collect(), self.0.width())
            .with_lengths(&lengths)
    }

    fn expect(&self, model: &Model) -> Result<Statistics> {
        let mut parts = self.sequences().iter().map(|rows| model.expect(&self.0.excerpt(vec![rows])?));
        let mut total = parts.next().unwrap()?;
        parts.try_for_each(|part| part.map(|part| total.merge(&part)))?;
        Ok(total)
    }

    fn log_likelihood(&self, model: &Model) -> Result<f64> {
        Ok(self.expect(model)?.log_likelihood)
    }
}

#[test]
fn neither_threads_nor_the_holder_of_the_data_change_the_fit() {
    let overlapping = model(&sticky(3, 0.9), counts(&[2.0, 10.0, 14.0]));
    for (truth, length) in
        [(clouds(CovarianceType::Diag), 100), (clouds(CovarianceType::Full), 20_000), (overlapping, 20_000)]
    {
        let data = simulate(&truth, 5, length, 8);
        let on = |threads| {
            Runtime::new()
                .pretend_cores(threads)
                .threads(threads)
                .install(|| assert_reaches(blank(&truth), &truth, &data))
        };
        let (alone, mut scattered) = (on(1), blank(&truth));
        assert_eq!(values(&alone), values(&on(3)));
        scattered.fit(&Scattered(&data), &FitOptions::default()).unwrap();
        assert_near(&values(&scattered), &values(&alone), 1e-9);
    }
}

#[test]
fn each_criterion_finds_the_number_of_states() {
    let truth = model(&sticky(3, 0.9), counts(&[1.0, 9.0, 30.0]));
    let (data, unseen) = (simulate(&truth, 1, 500, 9), simulate(&truth, 1, 3000, 10));
    let build = |states| Model::from_emissions(vec![Emission::new(Poisson, states, 1)?]);
    for criterion in [Criterion::Bic, Criterion::Aic, Criterion::HeldOut(&unseen)] {
        let choice = select([1, 2, 3, 6], build, &data, criterion, &FitOptions::default()).unwrap();
        let best = &choice.candidates[choice.best];
        assert_eq!(best.model.states(), 3);
        assert_near(&[best.bic - best.aic], &[11.0 * (500_f64.ln() - 2.0)], 1e-12);
    }
}
