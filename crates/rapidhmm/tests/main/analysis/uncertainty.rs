use std::sync::Arc;

use nalgebra::DMatrix;
use rapidhmm::analysis::Uncertainty;
use rapidhmm::emission::CovarianceType;
use rapidhmm::{Data, Density, Family, Parameter, Parameters, Result, Support};

use super::*;

fn errors(model: &Model, data: &Data, emission: Option<usize>, name: &str) -> Vec<f64> {
    let errors = model.standard_errors(data).unwrap();
    errors.get(emission, name).unwrap().iter().map(|error| error.value()).collect()
}

#[track_caller]
fn assert_ratios(found: &[f64], expected: &[f64], tolerance: f64) {
    let ratios: Vec<f64> = found.iter().zip(expected).map(|(found, expected)| found / expected).collect();
    assert_near(&ratios, &vec![1.0; expected.len()], tolerance);
}

/// Standard errors from second differences of the likelihood, in parameters of about unit size.
fn by_differences(at: &[f64], log_likelihood: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    let information = DMatrix::from_fn(at.len(), at.len(), |a, b| {
        let corner = |(along_a, along_b): (f64, f64)| {
            let mut moved = at.to_vec();
            moved[a] += 1e-4 * along_a;
            moved[b] += 1e-4 * along_b;
            -along_a * along_b * log_likelihood(&moved) / 4e-8
        };
        [(1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)].map(corner).iter().sum()
    });
    information.try_inverse().unwrap().map_diagonal(f64::sqrt).as_slice().to_vec()
}

/// A family that gives no gradient.
#[derive(Debug)]
struct Reticent;

impl Family for Reticent {
    fn name(&self) -> &'static str {
        "reticent"
    }

    fn support(&self) -> Support {
        Support::Count
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        Poisson.parameters(states, width)
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        Poisson.density(parameters)
    }

    fn maximize(&self, _: &mut Parameters, _: &mut [f64]) {}
}

#[test]
fn a_stationary_start_counts_with_or_without_a_gradient() {
    for family in [Arc::new(Poisson) as Arc<dyn Family>, Arc::new(Reticent)] {
        let build = |x: &[f64]| {
            let transitions = Transitions::dense(&[1.0 - x[0], x[0], x[1], 1.0 - x[1]]).unwrap();
            let emission = Emission::of(family.clone(), 2, 1).unwrap().with("rate", &x[2..]).unwrap();
            Model::new(Start::Stationary, transitions, vec![emission]).unwrap()
        };
        let (truth, model) = ([0.1, 0.3, 1.0, 5.0], build(&[0.1, 0.3, 1.0, 5.0]));
        let counts = model.sample(1200, 0).unwrap().values;
        let data = Data::column(&counts).unwrap().with_lengths(&[4; 300]).unwrap();
        let e = by_differences(&truth, |x| build(x).log_likelihood(&data).unwrap());
        assert_ratios(&errors(&model, &data, None, "transmat"), &[e[0], e[0], e[1], e[1]], 1e-3);
        assert_ratios(&errors(&model, &data, Some(0), "rate"), &e[2..], 1e-3);
        // Away from the maximum, the delta method differs a little from a change of parameters.
        let by_share =
            |x: &[f64]| build(&[x[1] * (1.0 - x[0]) / x[0], x[1], x[2], x[3]]).log_likelihood(&data).unwrap();
        let share = by_differences(&[0.75, 0.3, 1.0, 5.0], by_share)[0];
        assert_ratios(&errors(&model, &data, None, "startprob"), &[share; 2], 0.1);
    }
}

#[test]
fn logit_transitions_and_regressions_match_differences_of_the_likelihood() {
    let (mut model, values) = (everything(), simulate_everything(1500, 6));
    model.hold("startprob").unwrap();
    let data = Data::matrix(&values, 4).unwrap();
    let found: Vec<Uncertainty> =
        model.standard_errors(&data).unwrap().0.into_iter().flat_map(|one| one.errors).collect();
    let is_free = |error: &Uncertainty| *error != Uncertainty::Fixed;
    let all = model.parameters().flat_map(Parameter::values).zip(&found);
    let truth: Vec<f64> = all.filter(|(_, error)| is_free(error)).map(|(value, _)| *value).collect();
    assert_eq!(truth.len(), 4 + 10 + 2);
    let expected = by_differences(&truth, |x| {
        let mut moved = model.clone();
        let (mut errors, mut x) = (found.iter(), x.iter());
        let change = |parameter: &mut Parameter| {
            let free = parameter.values_mut().iter_mut().filter(|_| is_free(errors.next().unwrap()));
            free.for_each(|value| *value = *x.next().unwrap());
            Ok(())
        };
        moved.update_all(change).unwrap();
        moved.log_likelihood(&data).unwrap()
    });
    assert_ratios(
        &found.into_iter().filter(is_free).map(Uncertainty::value).collect::<Vec<_>>(),
        &expected,
        1e-3,
    );
}

#[test]
fn a_covariance_matrix_has_the_errors_of_theory_in_any_units() {
    for (a, b, offset) in [(1.0, 1.0, 0.0), (1e-9, 1e7, 0.0), (1.0, 1e-3, 1e7)] {
        let signs = [(1.0, 1.0), (1.0, 1.0), (1.0, 1.0), (1.0, -1.0)].repeat(50);
        let values: Vec<f64> =
            signs.iter().flat_map(|(x, y)| [x * a, y * b, -x * a, -y * b].map(|v| v + offset)).collect();
        let emission = Emission::new(Gaussian::new(CovarianceType::Full), 1, 2)
            .unwrap()
            .with("mean", &[offset; 2])
            .unwrap();
        let emission = emission.with("covariance", &[a * a, a * b / 2.0, a * b / 2.0, b * b]).unwrap();
        let (model, data) =
            (Model::from_emissions(vec![emission]).unwrap(), Data::matrix(&values, 2).unwrap());
        assert_ratios(&errors(&model, &data, Some(0), "mean"), &[a / 20.0, b / 20.0], 1e-4);
        let (own, shared) = (2_f64.sqrt() / 20.0, 1.25_f64.sqrt() * a * b / 20.0);
        assert_ratios(
            &errors(&model, &data, Some(0), "covariance"),
            &[own * a * a, shared, shared, own * b * b],
            1e-4,
        );
    }
}

#[test]
fn a_covariate_far_from_zero_leaves_its_slope_as_sure() {
    let slopes = [0.0, 2000.0, 1e6].map(|offset| {
        let (mut model, mut values) = (everything(), simulate_everything(1500, 6));
        values.chunks_mut(4).for_each(|row| row[3] += offset);
        let mut coefficients = model.parameter("transition_coefficients").unwrap().values().to_vec();
        coefficients.chunks_mut(2).for_each(|x| x[0] -= offset * x[1]);
        model.set("transition_coefficients", &coefficients).unwrap();
        errors(&model, &Data::matrix(&values, 4).unwrap(), None, "transition_coefficients")[3]
    });
    assert_ratios(&slopes, &[slopes[0]; 3], 1e-3);
}

#[test]
fn values_without_an_error_say_why() {
    let transitions = Transitions::dense(&[0.98, 0.02, 0.0, 1e-7, 1.0 - 1e-7, 0.0, 0.2, 0.3, 0.5]).unwrap();
    let model =
        Model::new(Start::given(&[1.0, 0.0, 0.0]).unwrap(), transitions, vec![poisson(&[1e-9, 9.0, 4.0])])
            .unwrap();
    let counts = [[0_u8; 50], [9; 50]].concat();
    let errors = model.standard_errors(&Data::column(&counts).unwrap()).unwrap();
    let kinds = |emission, name| -> String {
        errors.get(emission, name).unwrap().iter().map(|error| format!("{error:?}").remove(0)).collect()
    };
    assert_eq!(
        [kinds(None, "startprob"), kinds(None, "transmat"), kinds(Some(0), "rate")],
        ["FFF", "EEFBBFUUU", "BEU"]
    );
    assert_ratios(&[errors.get(Some(0), "rate").unwrap()[1].value()], &[(9.0_f64 / 50.0).sqrt()], 1e-3);
}

#[test]
fn twin_states_leave_the_transitions_undetermined() {
    let counts = [2_u8, 3, 4].repeat(40);
    let errors = two_states(poisson(&[3.0, 3.0])).standard_errors(&Data::column(&counts).unwrap()).unwrap();
    assert_eq!(errors.get(None, "transmat").unwrap(), [Uncertainty::Undetermined; 4]);
}
