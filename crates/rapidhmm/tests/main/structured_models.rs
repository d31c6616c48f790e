//! Models whose transitions have a structure, against the same models with the full matrix.

use rapidhmm::emission::Poisson;
use rapidhmm::{Data, Emission, End, FitOptions, Likelihood, Model, ModelFile, Start, Transitions};

use crate::engine::{close, in_every_way};

const LENGTHS: [usize; 4] = [300, 1, 40, 59];

fn kinds() -> [Transitions; 2] {
    let jumping = Transitions::stay_or_jump(6).unwrap().with("jump", &[0.2]).unwrap();
    let product = Transitions::kronecker(&[2, 3]).unwrap().with("factor_0", &[0.95, 0.05, 0.1, 0.9]).unwrap();
    [
        jumping.with("target", &[0.1, 0.3, 0.1, 0.2, 0.25, 0.05]).unwrap(),
        product.with("factor_1", &[0.7, 0.3, 0.0, 0.1, 0.7, 0.2, 0.2, 0.1, 0.7]).unwrap(),
    ]
}

/// Each kind with a free and with a stationary start, and with probabilities of stopping.
fn models() -> impl Iterator<Item = Model> {
    kinds().into_iter().flat_map(|transitions| {
        let emission =
            Emission::new(Poisson, 6, 1).unwrap().with("rate", &[1.0, 8.0, 20.0, 40.0, 70.0, 110.0]);
        let model = Model::new(
            Start::given(&[0.1, 0.2, 0.3, 0.1, 0.2, 0.1]).unwrap(),
            transitions,
            vec![emission.unwrap()],
        )
        .unwrap();
        let stationary = model.clone().rebuilt(|parts| parts.start = Start::Stationary).unwrap();
        let stopping =
            model.clone().with_end(End::given(&[0.01, 0.02, 0.03, 0.01, 0.1, 0.01]).unwrap()).unwrap();
        [model, stationary, stopping]
    })
}

fn with_full_matrix(model: &Model) -> Model {
    let full = Transitions::dense(&model.transitions.constant().unwrap()).unwrap();
    model.clone().rebuilt(|parts| parts.transitions = full).unwrap()
}

fn draw(model: &Model) -> Data<'static> {
    let open = model.clone().with_end(End::Open).unwrap();
    let values = open.sample(LENGTHS.iter().sum(), 0).unwrap().values;
    Data::new([rapidhmm::Block::column(values)]).unwrap().with_lengths(&LENGTHS).unwrap()
}

#[test]
fn a_structure_gives_the_answers_of_its_full_matrix() {
    for model in models() {
        let (full, data) = (with_full_matrix(&model), draw(&model));
        let data = data.with_weights(vec![1.0, 2.0, 0.5, 3.0]).unwrap();
        let answers = |model: &Model| {
            let (score, path) = model.viterbi(&data).unwrap();
            let scores = vec![
                model.log_likelihood(&data).unwrap(),
                score,
                model.path_log_probability(&data, &path).unwrap(),
            ];
            let statistics = model.expect(&data).unwrap();
            let arrivals =
                model.transitions.kind().arrivals(model.transitions.parameters(), &statistics.moves);
            [scores, arrivals, model.posteriors(&data).unwrap(), model.residuals(&data).unwrap()].concat()
        };
        let expected = answers(&full);
        let by_move = full.expect(&data).unwrap().moves;
        let counts = model.transitions.kind().gather_counts(model.transitions.parameters(), by_move);
        let outcome = in_every_way(&|| {
            close("answers", &answers(&model), &expected, 1e-10, 1e-9)?;
            close("counts", &model.expect(&data).unwrap().moves, &counts, 1e-10, 1e-9)
        });
        assert_eq!(outcome, Ok(()), "{}", model.transitions.kind().name());
    }
}

#[test]
fn drawn_paths_follow_the_posterior() {
    const PATHS: usize = 2000;
    for model in models().step_by(3) {
        let data = Data::column(&[4_u8, 13, 14, 29, 30, 54, 3]).unwrap();
        let outcome = in_every_way(&|| {
            let mut visits = vec![0.0; 7 * 6];
            let paths = model.sample_paths(&data, PATHS, 0).unwrap();
            paths.iter().enumerate().for_each(|(at, state)| visits[at % 7 * 6 + state] += 1.0 / PATHS as f64);
            close("visits", &visits, &model.posteriors(&data).unwrap(), 0.0, 0.05)
        });
        assert_eq!(outcome, Ok(()));
    }
}

#[test]
fn a_stream_follows_a_structure_even_through_faint_states() {
    for (model, lag) in models().flat_map(|model| [(model.clone(), 0), (model, 3)]) {
        let counts: Vec<f64> =
            (0..60).map(|row| [2.0, 9.0, 900.0, 0.0, 25.0, 3000.0, 1.0][row / 2 % 7]).collect();
        let answers = |model: &Model| {
            let mut stream = model.stream(lag).unwrap();
            let mut answers: Vec<_> = [&counts[..1], &counts[1..5], &counts[5..6], &counts[6..]]
                .into_iter()
                .flat_map(|rows| stream.update(&Data::column(rows).unwrap()).unwrap())
                .collect();
            answers.extend(stream.flush().into_iter().chain([stream.log_likelihood()]));
            answers
        };
        assert_eq!(
            close("stream", &answers(&model), &answers(&with_full_matrix(&model)), 1e-10, 1e-10),
            Ok(())
        );
    }
}

#[test]
fn the_gradient_is_the_slope_of_the_likelihood() {
    for model in models() {
        let data = draw(&model);
        let likelihood = Likelihood::new(&model, &data);
        let point = likelihood.start();
        let slope = |index: usize| {
            let at = |step: f64| {
                let mut point = point.clone();
                point[index] += step;
                likelihood.model_at(&point).unwrap().log_likelihood(&data).unwrap()
            };
            (at(1e-6) - at(-1e-6)) / 2e-6
        };
        let slopes: Vec<_> = (0..point.len()).map(slope).collect();
        assert_eq!(
            close("gradient", &likelihood.value_and_gradient(&point).unwrap().1, &slopes, 1e-5, 1e-4),
            Ok(())
        );
    }
}

#[test]
fn steps_of_em_climb_to_a_point_where_the_gradient_vanishes() {
    for mut model in models() {
        let (data, mut before) = (draw(&model), f64::NEG_INFINITY);
        for _ in 0..150 {
            let mut statistics = model.expect(&data).unwrap();
            assert!(statistics.log_likelihood > before - 1e-9);
            before = statistics.log_likelihood;
            model.maximize(&mut statistics).unwrap();
        }
        let likelihood = Likelihood::new(&model, &data);
        let gradient = likelihood.value_and_gradient(&likelihood.start()).unwrap().1;
        assert!(gradient.iter().all(|slope| slope.abs() < 0.05), "{gradient:?}");
    }
}

#[test]
fn a_structure_is_fitted_from_no_values_and_is_saved_whole() {
    for (truth, blank) in
        models().step_by(3).zip([Transitions::stay_or_jump(6), Transitions::kronecker(&[2, 3])])
    {
        let data = draw(&truth);
        let mut model = truth.clone().rebuilt(|parts| parts.transitions = blank.unwrap()).unwrap();
        model.fit(&data, &FitOptions::default()).unwrap();
        let score = model.log_likelihood(&data).unwrap();
        assert!(score > truth.log_likelihood(&data).unwrap());
        let text = ModelFile::new(model).to_json().unwrap();
        assert_eq!(ModelFile::from_json(&text).unwrap().model.log_likelihood(&data).unwrap(), score);
    }
}
