//! Mixtures of whole models, against one model whose matrix has a block for each cluster.

use rapidhmm::emission::Poisson;
use rapidhmm::{Data, Emission, FitOptions, Mixture, Model, Start, Transitions};

fn counts(start: &[f64], matrix: &[f64], rates: &[f64]) -> Model {
    let emission = Emission::new(Poisson, rates.len(), 1).unwrap().with("rate", rates).unwrap();
    Model::new(Start::given(start).unwrap(), Transitions::dense(matrix).unwrap(), vec![emission]).unwrap()
}

fn mixture() -> Mixture {
    let models =
        vec![counts(&[0.5, 0.5], &[0.9, 0.1, 0.2, 0.8], &[1.0, 9.0]), counts(&[1.0], &[1.0], &[4.0])];
    Mixture::new(models).unwrap().with_weights(&[0.7, 0.3]).unwrap()
}

fn drawn(sequences: u64, rows: usize) -> Vec<f64> {
    let mixture = mixture();
    (0..sequences).flat_map(|seed| mixture.sampler(seed).unwrap().draw(rows, None).unwrap().values).collect()
}

#[test]
fn em_steps_are_those_of_the_block_chain() {
    let (values, weights) = (drawn(40, 6), Vec::from_iter((0..40).map(|at| f64::from(at % 4))));
    let data = Data::column(&values).unwrap().with_lengths(&[6; 40]).unwrap().with_weights(weights).unwrap();
    let matrix = [0.9, 0.1, 0.0, 0.2, 0.8, 0.0, 0.0, 0.0, 1.0];
    let (mut mixture, mut blocks) = (mixture(), counts(&[0.35, 0.35, 0.3], &matrix, &[1.0, 9.0, 4.0]));
    let options = FitOptions { n_iter: Some(5), ..FitOptions::default() };
    let (ours, theirs) = (mixture.fit(&data, &options).unwrap(), blocks.fit(&data, &options).unwrap());
    assert_eq!(ours.history.len(), 5);
    assert!(ours.history.iter().zip(theirs.history).all(|(a, b)| (a - b).abs() < 1e-9));
    assert!((mixture.weights()[1] - blocks.start_probabilities().unwrap()[2]).abs() < 1e-12);
}

#[test]
fn the_search_finds_the_clusters_from_a_sample_of_large_data() {
    let values = drawn(4000, 12);
    let data = Data::column(&values).unwrap().with_lengths(&[12; 4000]).unwrap();
    let blank = |states| Model::from_emissions(vec![Emission::new(Poisson, states, 1).unwrap()]).unwrap();
    let mut fitted = Mixture::new(vec![blank(2), blank(1)]).unwrap();
    let report = fitted.fit(&data, &FitOptions::default()).unwrap();
    assert!((0.0..15.0).contains(&(report.log_likelihood - mixture().log_likelihood(&data).unwrap())));
    assert!((fitted.weights()[0] - 0.7).abs() < 0.03);
}

#[test]
fn a_mixtures_file_is_not_taken_for_one_model() {
    let text = mixture().to_json().unwrap();
    assert_eq!(Mixture::from_json(&text).unwrap().to_json().unwrap(), text);
    assert!(Model::from_json(&text).unwrap_err().to_string().contains("holds a mixture"));
    let damaged = Mixture::from_json(&text.replacen("\"states\": 1", "\"states\": 2", 1)).unwrap_err();
    assert!(damaged.to_string().contains("damaged: in cluster 1"), "{damaged}");
}
