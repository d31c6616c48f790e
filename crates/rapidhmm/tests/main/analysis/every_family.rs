use rapidhmm::{Block, Data, Domain, Support};

use super::*;
use crate::model_file::{data_of, saved_models};

/// The sampler, the forecast, the stream and the residuals are separate code, and have to tell one story.
#[test]
fn samples_forecasts_streams_and_residuals_agree() {
    for file in saved_models() {
        let (model, data) = (&file.model, data_of(&file));
        assert_near(&model.stream(0).unwrap().update(&data).unwrap(), &model.filter(&data).unwrap(), 1e-12);
        if model.columns().iter().any(|column| column.support == Support::LogLikelihood) {
            assert!(model.sample(1, 0).is_err() && model.residuals(&data).is_err());
            continue;
        }
        // Weights that do not sum to one describe no way to draw a sequence.
        let has_weights = model.transitions.parameters().list()[0].domain() == Domain::Probability;
        if has_weights || !model.covariate_columns().is_empty() {
            continue;
        }
        let (width, support) = (model.observed_width(), model.columns()[0].support);
        let draws = model.sample(30_000, 0).unwrap().values;
        let firsts = || draws.iter().step_by(width).copied();
        let forecast = model.forecast(&data, 300, None).unwrap();
        if let Support::Symbol(symbols) = support {
            let share = mean(firsts().map(|x| f64::from(x == 0.0)));
            assert_near(&[forecast.probabilities(0).unwrap()[299 * symbols]], &[share], 0.02);
            assert!(forecast.mean()[299 * width].is_nan());
        } else if support != Support::Angle {
            assert_near(&[forecast.mean()[299 * width]], &[mean(firsts())], 0.06);
        }
        let quantile = forecast.quantile(0.7).unwrap()[299 * width];
        assert!(mean(firsts().map(|x| f64::from(x < quantile))) < 0.72, "{model:?}");
        assert!(mean(firsts().map(|x| f64::from(x <= quantile))) > 0.68, "{model:?}");
        let residuals =
            model.residuals(&Data::new([Block::matrix(&draws[..], width).unwrap()]).unwrap()).unwrap();
        assert_near(
            &[mean(residuals.iter().map(|&z| rapidhmm::emission::Tails::normal(z).below))],
            &[0.5],
            0.006,
        );
    }
}

/// An estimate from 4,000 rows lies within a few of its standard errors of the truth.
#[test]
fn standard_errors_measure_how_far_a_fit_strays() {
    let mut scores = Vec::new();
    for (seed, file) in saved_models().into_iter().enumerate() {
        let (truth, mut fitted) = (&file.model, file.model.clone());
        let is_mixture = truth.emissions[0].family().name() == "gaussian-mixture";
        if is_mixture
            || !truth.covariate_columns().is_empty()
            || truth.transitions.moves().is_listed()
            || truth.transitions.parameters().list()[0].domain() != Domain::Simplex
        {
            continue;
        }
        let values = truth.sample(4000, seed as u64).unwrap().values;
        let data = Data::matrix(&values, truth.observed_width()).unwrap();
        fitted.fit(&data, &rapidhmm::FitOptions::default()).unwrap();
        let errors = fitted.standard_errors(&data).unwrap();
        for (found, expected) in fitted
            .parameters()
            .zip(truth.parameters())
            .filter(|(one, _)| !one.fixed && one.name() != "startprob")
        {
            let own = errors.get(None, found.name()).or(errors.get(Some(0), found.name())).unwrap();
            let strays =
                found.values().iter().zip(expected.values()).map(|(found, expected)| found - expected);
            scores.extend(strays.zip(own).map(|(stray, error)| stray / error.value()));
        }
    }
    assert!(scores.len() == 138 && scores.iter().all(|score| score.abs() < 4.5), "{scores:?}");
    assert_near(&[mean(scores.iter().map(|score| score * score)).sqrt()], &[1.0], 0.2);
}

#[test]
fn a_multinomial_forecasts_the_trials_of_its_latest_fit_and_judges_each_row_by_its_own() {
    let counts = Emission::new(rapidhmm::emission::Multinomial::new(None), 1, 2).unwrap();
    let mut model = Model::from_emissions(vec![counts]).unwrap();
    for (rows, trials) in [([3_u16, 3, 2, 4, 4, 2], 6.0), ([10, 10, 10, 10, 500, 500], 20.0)] {
        let data = Data::matrix(&rows, 2).unwrap();
        model.fit(&data, &Default::default()).unwrap();
        assert_eq!(model.sample(1, 0).unwrap().values.iter().sum::<f64>(), trials);
        assert_eq!(model.forecast(&data, 1, None).unwrap().quantile(0.5).unwrap(), [trials / 2.0; 2]);
        assert!(model.residuals(&data).unwrap().iter().all(|residual| residual.abs() < 1.3));
    }
}
