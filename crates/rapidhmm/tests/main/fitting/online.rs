//! Online EM.

use rapidhmm::fit::Online;

use super::*;

fn feed(model: &mut Model, online: &mut Online, truth: &Model, batches: std::ops::Range<u64>) {
    for seed in batches {
        model.partial_fit(&simulate(truth, 1, 200, seed), online, &FitOptions::default()).unwrap();
    }
}

#[test]
fn many_small_batches_find_the_truth() {
    for truth in KINDS.map(clouds) {
        let mut model = blank(&truth);
        feed(&mut model, &mut Online::default(), &truth, 0..300);
        assert_near(&values(&model), &values(&truth), 0.12);
    }
}

#[test]
fn a_saved_state_goes_on_as_if_nothing_had_happened() {
    let truth = clouds(CovarianceType::Full);
    let (mut model, mut online) = (blank(&truth), Online::default());
    feed(&mut model, &mut online, &truth, 0..3);
    let mut copy = rapidhmm::ModelFile::from_json(&model.to_json().unwrap()).unwrap().model;
    let mut restored: Online = serde_json::from_str(&serde_json::to_string(&online).unwrap()).unwrap();
    feed(&mut model, &mut online, &truth, 3..6);
    feed(&mut copy, &mut restored, &truth, 3..6);
    assert_eq!((values(&copy), restored.frames()), (values(&model), 1200));

    feed(&mut truth.clone(), &mut online, &truth, 6..7);
    assert_eq!(online.frames(), 200, "statistics about other parameters were kept");
}

#[test]
fn a_symbol_may_first_appear_in_a_later_batch() {
    let mut model =
        Model::from_emissions(vec![Emission::new(Categorical { symbols: 3 }, 1, 1).unwrap()]).unwrap();
    let mut online = Online::default();
    online.decay = 1.0;
    for batch in [&[0_u8, 1, 1][..], &[1, 1], &[2, 2, 0]] {
        model.partial_fit(&Data::column(batch).unwrap(), &mut online, &FitOptions::default()).unwrap();
    }
    assert_near(&model.emissions[0].parameters()["probabilities"], &[0.25, 0.5, 0.25], 1e-12);
}

#[test]
fn a_least_weight_follows_a_drift() {
    let [early, late] = [10.0, 16.0].map(|rate| model(&sticky(2, 0.9), counts(&[1.0, rate])));
    let (mut model, mut online) = (blank(&early), Online::default());
    online.least_weight = 0.3;
    feed(&mut model, &mut online, &early, 0..200);
    feed(&mut model, &mut online, &late, 200..215);
    assert_near(&model.emissions[0].parameters()["rate"], &[1.0, 16.0], 0.15);
}
