//! One start: its steps, its stopping, and its manners.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rapidhmm::fit::{Progress, fit_with};
use rapidhmm::{Error, Runtime};

use super::*;

fn vague() -> (Model, Data<'static>) {
    let truth = model(&sticky(2, 0.9), dice(2, &[0.6, 0.3, 0.1, 0.1, 0.3, 0.6]));
    (model(&sticky(2, 0.6), dice(2, &[0.4, 0.3, 0.3, 0.3, 0.3, 0.4])), simulate(&truth, 2, 800, 1))
}

#[test]
fn given_values_and_a_step_count_mean_plain_baum_welch() {
    let (mut expected, data) = vague();
    let (found, report) = fitted(expected.clone(), &data, steps(7));
    let mut history = Vec::new();
    for _ in 0..7 {
        let mut statistics = expected.expect(&data).unwrap();
        history.push(statistics.log_likelihood);
        expected.maximize(&mut statistics).unwrap();
    }
    assert_eq!((values(&found), &report.history), (values(&expected), &history));
    assert_eq!((report.steps, report.starts, report.converged), (7, 1, false));
    assert_eq!(report.log_likelihood, expected.log_likelihood(&data).unwrap());
}

#[test]
fn tol_stops_at_the_first_smaller_gain() {
    let (start, data) = vague();
    for n_iter in [Some(5000), None] {
        let (_, report) =
            fitted(start.clone(), &data, FitOptions { n_iter, tol: Some(1e-3), ..Default::default() });
        let gains: Vec<_> = report.history.windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert!(report.converged && gains.iter().position(|&gain| gain < 1e-3) == Some(gains.len() - 1));
    }
}

#[test]
fn acceleration_reaches_the_same_optimum_in_far_fewer_steps() {
    let truth = model(&sticky(3, 0.9), counts(&[2.0, 11.0, 13.0]));
    let (start, data) = (model(&sticky(3, 0.6), counts(&[1.0, 10.0, 15.0])), simulate(&truth, 1, 5000, 2));
    let (_, plain) = fitted(start.clone(), &data, steps(5000));
    let (_, quick) = fitted(start, &data, FitOptions::default());
    assert_rises(&plain.history);
    assert_rises(&quick.history);
    assert!(quick.converged && plain.log_likelihood - quick.log_likelihood < 1e-3);
    let needed = plain.history.iter().take_while(|&&score| score < quick.log_likelihood - 1e-3).count();
    assert!(3 * quick.steps < needed, "{} steps against {needed}", quick.steps);
}

#[test]
fn no_steps_only_guess_what_is_missing() {
    let truth = clouds(CovarianceType::Diag);
    let (data, mut start) = (simulate(&truth, 1, 300, 3), blank(&truth));
    start.set("transmat", &truth.transitions.constant().unwrap()).unwrap();
    let (guess, report) = fitted(start, &data, steps(0));
    assert_eq!(guess.transitions.constant(), truth.transitions.constant());
    assert!(report.history.is_empty() && !report.converged && guess.parameters().all(|p| p.given));
    assert!(report.log_likelihood > blank(&truth).log_likelihood(&data).unwrap());
}

#[test]
fn fixed_parameters_are_held_whether_given_or_guessed() {
    let truth = clouds(CovarianceType::Diag);
    let (data, mut start) = (simulate(&truth, 1, 300, 4), blank(&truth));
    start.set("transmat", &truth.transitions.constant().unwrap()).unwrap();
    start.hold("transmat").unwrap();
    start.hold("mean").unwrap();
    let (guess, _) = fitted(start.clone(), &data, steps(0));
    let (fit, _) = fitted(start, &data, FitOptions { n_init: Some(1), ..Default::default() });
    assert_eq!(fit.transitions.constant(), truth.transitions.constant());
    assert_near(&fit.emissions[0].parameters()["mean"], &truth.emissions[0].parameters()["mean"], 0.6);
    assert_ne!(fit.emissions[0].parameters()["covariance"], guess.emissions[0].parameters()["covariance"]);
    assert_eq!(fit.free_parameters(), 2 + 6);
}

#[test]
fn an_error_or_an_interruption_leaves_the_model_alone() {
    let (start, data) = vague();
    for mut model in [blank(&start), start] {
        let (before, polls) = (values(&model), AtomicUsize::new(0));
        let runtime = Runtime::new().interrupt_when(move || polls.fetch_add(1, Ordering::Relaxed) > 10);
        let outcome = runtime.install(|| model.fit(&data, &FitOptions::default()));
        assert!(matches!(outcome, Err(Error::Interrupted)));
        let outcome = model.fit(&Data::column(&[0_u8, 1, 7, 2]).unwrap(), &FitOptions::default());
        assert!(matches!(outcome, Err(Error::Observation { row: 2, .. })), "{outcome:?}");
        assert!(model.fit(&data, &FitOptions { n_init: Some(0), ..Default::default() }).is_err());
        assert_eq!(values(&model), before);
    }
}

#[test]
fn progress_tells_the_winners_history_once() {
    let ((start, data), told) = (vague(), Mutex::new(Vec::new()));
    let listen = |news| {
        if let Progress::Step { log_likelihood, .. } = news {
            told.lock().unwrap().push(log_likelihood);
        }
    };
    let (_, report) = fitted(blank(&start), &data, FitOptions { progress: Some(&listen), ..steps(12) });
    assert!(report.steps <= 12 && report.starts > 1);
    assert_eq!(*told.lock().unwrap(), report.history);
}

#[test]
fn a_callers_own_steps_get_the_best_start() {
    // Start k closes half of its gap to a peak of its own; one goes wrong on the way.
    let peaks = [3.0, 9.0, f64::NAN, 5.0];
    let step = |(gap, peak): &mut (f64, f64)| Ok(*peak - std::mem::replace(gap, *gap / 2.0));
    let options = FitOptions { n_init: Some(4), ..Default::default() };
    let ((gap, peak), report) = fit_with(&options, 100, |index, _| Ok((8.0, peaks[index])), step).unwrap();
    assert!(peak == 9.0 && gap < 1e-4 && report.converged && report.history[0] == 1.0);
}
