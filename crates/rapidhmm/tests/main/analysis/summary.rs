use rapidhmm::Data;
use rapidhmm::emission::{Categorical, CovarianceType};

use super::*;

#[test]
fn a_small_model_is_shown_whole() {
    let model = two_states(gaussian(&[1097.152, 850.76], &[17888.5, 15486.9]).named(["volume"]).unwrap());
    let expected = "\
Hidden Markov model with 2 states
Rows: 100

volume: gaussian
            state 0  state 1
  mean       1097.2   850.76
  variance    17888    15487

States
  state  start  stationary  mean dwell (rows)
  0        0.3      0.6667                 10
  1        0.7      0.3333                  5

Transitions
  from  to 0  to 1
  0      0.9   0.1
  1      0.2   0.8";
    assert_eq!(model.summary().with_fact("Rows", 100).to_string(), expected);
}

#[test]
fn coefficients_are_named_and_carry_their_errors() {
    let (model, values) = (everything(), simulate_everything(2000, 5));
    let text =
        model.summary_with(&model.standard_errors(&Data::matrix(&values, 4).unwrap()).unwrap()).to_string();
    for label in ["mean [intercept]", "mean [push]", "mean [column 0 lag 2]", "0 -> 1", "rate"] {
        let line = text.lines().find(|line| line.trim_start().starts_with(label));
        assert_eq!(line.map(|line| line.matches('±').count()), Some(2), "{label} in {text}");
    }
}

#[test]
fn names_and_symbols_stay_text() {
    let emission = Emission::new(Categorical { symbols: 2 }, 2, 1).unwrap().named(["<script>"]).unwrap();
    let summary =
        two_states(emission.with_symbols(vec!["<img>".into(), "\x1b[2J".into()]).unwrap()).summary();
    let html = summary.clone().with_fact("<i>", "<b>").to_html();
    assert!(["script", "img", "i", "b"].iter().all(|tag| html.contains(&format!("&lt;{tag}&gt;"))));
    assert!(!summary.to_string().contains('\x1b'));
}

#[test]
fn a_big_model_stays_readable() {
    let words = Emission::new(Categorical { symbols: 5000 }, 300, 1).unwrap();
    let sensors = Emission::new(Gaussian::new(CovarianceType::Full), 300, 40).unwrap();
    let text = Model::from_emissions(vec![words, sensors]).unwrap().summary().to_string();
    assert!(text.lines().count() < 280 && text.lines().all(|line| line.chars().count() < 120), "{text}");
    assert!(text.contains("Not shown: 276 more states."));
}
