use rand::{RngExt, SeedableRng};
use rapidhmm::emission::{Categorical, Precomputed};
use rapidhmm::textbook::{Method, Trellis};
use rapidhmm::{Block, Data, Error, Rng, Runtime};

use super::*;

#[test]
fn every_lag_matches_the_textbook_on_hostile_input() {
    for seed in 0..60 {
        let rng = &mut Rng::seed_from_u64(seed);
        let (states, rows, lag) = (rng.random_range(1..5), 110, [0, 1, 3, 40, 70, 200][seed as usize % 6]);
        let mut simplex = |sure: usize| {
            let mut weights: Vec<f64> =
                (0..states).map(|_| [0.0, 1e-300, 0.3][rng.random_range(0..3)]).collect();
            weights[sure] = 1.0;
            weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect::<Vec<_>>()
        };
        let (start, matrix) = (simplex(0), (0..states).flat_map(simplex).collect::<Vec<_>>());
        let spread = if seed % 4 == 0 { 900.0 } else { 2.0 };
        let mut logs: Vec<f64> = (0..rows * states).map(|_| rng.random_range(-spread..0.0)).collect();
        logs[50 * states..51 * states].fill(-5e17);

        let emissions = vec![Emission::new(Precomputed, states, states).unwrap()];
        let model =
            Model::new(Start::given(&start).unwrap(), Transitions::dense(&matrix).unwrap(), emissions)
                .unwrap();
        let mut stream = model.stream(lag).unwrap();
        let pieces = logs.chunks(states * rng.random_range(1..40));
        let mut found: Vec<f64> =
            pieces.flat_map(|piece| stream.update(&Data::matrix(piece, states).unwrap()).unwrap()).collect();
        assert_eq!(found.len(), rows.saturating_sub(lag) * states);
        found.extend(stream.flush());

        let until =
            |end: usize| Trellis::from_logs(&start, &matrix, &logs[..end.min(rows) * states]).unwrap();
        for row in (0..rows).step_by(3) {
            let expected = until(row + lag + 1).expectations().unwrap().gamma.swap_remove(row);
            assert_near(&found[row * states..][..states], &expected, 1e-9);
        }
        let expected = until(rows).forward(Method::Log).unwrap().log_likelihood;
        assert_near(&[stream.log_likelihood() / expected], &[1.0], 1e-12);
    }
}

#[test]
fn lags_covariates_gaps_and_labels_are_read_as_the_filter_reads_them() {
    let (model, mut values) = (everything(), simulate_everything(3000, 1));
    values.chunks_mut(4).step_by(11).for_each(|row| row[0] = f64::NAN);
    let labels: Vec<i32> = (0..3000).map(|row| if row % 50 == 7 { row / 50 % 2 } else { -1 }).collect();
    let data = Data::matrix(&values, 4).unwrap().with_labels(Block::column(&labels[..])).unwrap();
    let mut stream = model.stream(0).unwrap();
    let pieces = [0..1, 1..2, 2..3000].map(|rows| stream.update(&data.excerpt(vec![rows]).unwrap()).unwrap());
    assert_near(&pieces.concat(), &model.filter(&data).unwrap(), 1e-10);
    assert_near(&[stream.log_likelihood()], &[model.log_likelihood(&data).unwrap()], 1e-7);
}

#[test]
fn many_rows_at_once_get_the_answers_of_single_rows_on_any_number_of_threads() {
    let band = |states: usize| {
        let mask: Vec<bool> =
            (0..states * states).map(|i| (0..2).contains(&(i % states).wrapping_sub(i / states))).collect();
        let weights = [[0.99, 0.01].repeat(states - 1), vec![1.0]].concat();
        let transitions = Transitions::sparse(Moves::from_mask(&mask).unwrap(), &weights).unwrap();
        let means: Vec<f64> = (0..states).map(|state| 2.0 * state as f64).collect();
        let start = Start::given(&vec![1.0 / states as f64; states]).unwrap();
        Model::new(start, transitions, vec![gaussian(&means, &vec![1.0; states])]).unwrap()
    };
    let means: Vec<f64> = (0..19).map(f64::from).collect();
    let rows = (0..19 * 19).map(|i| 0.01 + if i % 19 == (i / 19 * 2) % 19 { 0.81 } else { 0.0 });
    let dense = Transitions::dense(&rows.collect::<Vec<_>>()).unwrap();
    let dense = Model::new(Start::Stationary, dense, vec![gaussian(&means, &[9.0; 19])]).unwrap();
    let cases = [
        (dense.clone(), dense.sample(8000, 0).unwrap().values, 1),
        (everything(), simulate_everything(50_000, 5), 4),
        (band(37), band(37).sample(8000, 0).unwrap().values, 1),
    ];
    for ((model, values, width), lag) in cases.iter().flat_map(|case| [0, 2, 60].map(|lag| (case, lag))) {
        let feed = |rows: usize| {
            let mut stream = model.stream(lag).unwrap();
            let pieces = values.chunks(rows * width).map(|piece| Data::matrix(piece, *width).unwrap());
            let answers: Vec<f64> = pieces.flat_map(|piece| stream.update(&piece).unwrap()).collect();
            [answers, stream.flush()].concat()
        };
        let [one, three] = [1, 3].map(|threads| {
            Runtime::new().pretend_cores(threads).threads(threads).install(|| feed(values.len()))
        });
        assert!(one == three);
        assert_near(&one, &feed(1), 1e-12);
        let (states, until) =
            (model.states(), Data::matrix(&values[..(7001 + lag) * width], *width).unwrap());
        assert_near(
            &one[7000 * states..][..states],
            &model.posteriors(&until).unwrap()[7000 * states..][..states],
            1e-10,
        );
    }
}

#[test]
fn a_bad_value_after_earlier_rows_is_named_by_its_own_row() {
    let (mut stream, mut values) = (everything().stream(1).unwrap(), simulate_everything(9, 0));
    stream.update(&Data::matrix(&values, 4).unwrap()).unwrap();
    values[4 * 5 + 2] = -1.0;
    assert!(matches!(
        stream.update(&Data::matrix(&values, 4).unwrap()),
        Err(Error::Observation { row: 5, column: 2, .. })
    ));
}

#[test]
fn a_refused_row_changes_nothing() {
    let table = [0.9, 0.1, 0.0, 0.3, 0.7, 0.0];
    let model = two_states(
        Emission::new(Categorical { symbols: 3 }, 2, 1).unwrap().with("probabilities", &table).unwrap(),
    );
    let feed =
        |stream: &mut rapidhmm::analysis::Stream, rows: &[u8]| stream.update(&Data::column(rows).unwrap());
    let mut stream = model.stream(2).unwrap();
    feed(&mut stream, &[0, 1, 1]).unwrap();
    let mut untroubled = stream.clone();
    assert!(matches!(feed(&mut stream, &[2]), Err(Error::Impossible { .. })));
    assert!(matches!(feed(&mut stream, &[0, 0, 2]), Err(Error::Impossible { .. })));
    assert!(matches!(feed(&mut stream, &[0, 3]), Err(Error::Observation { row: 1, .. })));
    assert!(matches!(
        feed(&mut stream, &[vec![1; 200_000], vec![2]].concat()),
        Err(Error::Impossible { .. })
    ));
    assert_eq!(feed(&mut stream, &[1, 0]).unwrap(), feed(&mut untroubled, &[1, 0]).unwrap());
    assert_eq!((stream.flush(), stream.log_likelihood()), (untroubled.flush(), untroubled.log_likelihood()));
}

#[test]
fn the_sequence_goes_on_after_a_flush() {
    let (model, values) = (two_states(gaussian(&[0.0, 1.0], &[1.0, 1.0])), [0.2, 1.4, -0.3, 0.9, 0.1]);
    let mut stream = model.stream(3).unwrap();
    stream.update(&Data::column(&values[..2]).unwrap()).unwrap();
    assert_eq!((stream.flush().len(), stream.flush().len()), (4, 0));
    assert!(stream.update(&Data::column(&values[2..]).unwrap()).unwrap().is_empty());
    assert_near(&stream.flush(), &model.posteriors(&Data::column(&values).unwrap()).unwrap()[4..], 1e-12);
}
