//! Data that break naive formulas: odd units, redundant columns, lone points and empty states.

use rapidhmm::Prior;
use rapidhmm::emission::{Tails, fit_weighted};

use super::*;

fn two_clouds() -> Rows {
    Rows::draw(&gaussian("diag", 2, 2, &[("mean", &[0.0, 0.0, 9.0, -8.0])]), 400, 4)
}

fn mapped(rows: &Rows, map: impl Fn(&[f64]) -> Vec<f64>) -> Rows {
    Rows { values: rows.values.chunks(rows.stride()).flat_map(map).collect(), states: rows.states.clone() }
}

fn fitted(rows: &Rows, like: &Emission) -> Emission {
    let mut emission = rows.guess(like);
    rows.climb(&mut emission, 3);
    emission
}

/// Blank emissions of real columns.
fn real_families(width: usize) -> Vec<Emission> {
    let of_kind = |kind| {
        let mixture = emission("gaussian-mixture", json!({"covariance_type": kind}), 2, width, &[]);
        let regression = emission("gaussian", json!({"covariance_type": kind, "lags": 1}), 2, width, &[]);
        [gaussian(kind, 2, width, &[]), mixture, regression]
    };
    COVARIANCE_TYPES
        .into_iter()
        .flat_map(of_kind)
        .chain([emission("student-t", json!({}), 2, width, &[])])
        .collect()
}

#[test]
fn fits_are_free_of_units_and_offsets() {
    for (like, gaps) in real_families(2).into_iter().flat_map(|like| [(like.clone(), 0.0), (like, 0.1)]) {
        let rows = two_clouds().with_gaps(2, gaps);
        let expected = log_densities(&fitted(&rows, &like), &rows.values);
        for (scale, offset) in [(1e-4, 0.0), (1e6, 0.0), (1.0, 1e8), (1e-60, 0.0)] {
            let moved = mapped(&rows, |row| row.iter().map(|x| x * scale + offset).collect());
            let found = log_densities(&fitted(&moved, &like), &moved.values);
            let odds = |logs: &[f64]| logs.chunks(2).map(|pair| pair[0] - pair[1]).collect::<Vec<_>>();
            assert_close(&odds(&found), &odds(&expected), 1e-4, &(scale, offset, &like));
        }
    }
}

#[test]
fn redundant_columns_give_a_usable_model_and_no_collapse() {
    for like in real_families(3) {
        for extra in [|_: &[f64]| 3.0, |_: &[f64]| 0.0, |_: &[f64]| f64::NAN, |row: &[f64]| row[0]] {
            let rows = mapped(&two_clouds(), |row| vec![row[0], row[1], extra(row)]);
            let emission = fitted(&rows, &like);
            assert!(rows.objective(&emission).is_finite() && !rows.has_collapsed(&emission), "{emission:?}");
        }
    }
}

#[test]
fn a_state_on_one_value_has_collapsed_only_if_its_rows_are_few() {
    let names = ["gaussian", "student-t", "log-normal", "gamma", "beta", "von-mises"];
    let mut likes = names.map(|name| emission(name, json!({}), 2, 2, &[])).to_vec();
    likes.extend(["spherical", "full"].map(|kind| gaussian(kind, 2, 2, &[])));
    let spread = emission("beta", json!({}), 1, 2, &[("concentration", &[9.0, 9.0])]);
    for (like, repeats) in likes.iter().flat_map(|like| [(like, 1), (like, 4), (like, 30)]) {
        let mut rows = Rows::draw(&spread, 200, 1);
        rows.values[..2 * repeats].fill(0.7);
        rows.states[..repeats].fill(1);
        assert_eq!(rows.has_collapsed(&fitted(&rows, like)), repeats < 8, "{repeats} points in {like:?}");
    }
}

#[test]
fn tight_levels_far_apart_keep_their_spread() {
    for kind in COVARIANCE_TYPES {
        let truth = gaussian(kind, 2, 2, &[("mean", &[0.0, 0.0, 1e9, -1e7])]);
        let rows = Rows::draw(&truth, 2000, 8);
        let emission = fitted(&rows, &truth);
        assert_close(&emission.parameters()["covariance"], &truth.parameters()["covariance"], 0.15, &kind);
        assert!(!rows.has_collapsed(&emission));
    }
}

#[test]
fn whole_readings_at_levels_far_apart_keep_their_spread() {
    let states: Vec<_> = (0..90).map(|t| t % 3).collect();
    let values = (0..90).map(|t| 1e6 * (t % 3) as f64 + (t / 3 % 2) as f64).collect();
    let emission = fitted(&Rows { values, states }, &gaussian("diag", 3, 1, &[]));
    assert_close(&emission.parameters()["covariance"], &[0.25; 3], 1e-9, &emission);
}

#[test]
fn values_that_differ_by_rounding_alone_are_one_point() {
    let mut rows = Rows::draw(&gaussian("diag", 1, 1, &[]), 200, 1);
    for t in 0..5 {
        let cents = f64::from(1 << (2 * t)) * 7.0;
        (rows.values[t], rows.states[t]) = ((cents + 1.0) / 100.0 - cents / 100.0, 1);
    }
    assert!(rows.has_collapsed(&fitted(&rows, &gaussian("diag", 2, 1, &[]))));
}

#[test]
fn a_state_with_no_weight_stays_as_it_is() {
    for kind in ["spherical", "diag", "full"] {
        let start = gaussian(kind, 2, 2, &[("mean", &[4.0, -4.0, 1e5, 1e5])]);
        let mut emission = start.clone();
        two_clouds().climb(&mut emission, 2);
        for (now, before) in emission.parameters().list().iter().zip(start.parameters().list()) {
            let half = now.values().len() / 2;
            assert_eq!(now.values()[half..], before.values()[half..]);
        }
    }
}

#[test]
fn a_floor_holds_in_every_direction() {
    let rows = mapped(&two_clouds(), |row| vec![row[0], row[0] + 0.1 * row[1]]);
    let mut emission = gaussian("full", 1, 2, &[("covariance", &[2.0, 0.0, 0.0, 2.0])]);
    let mut free = emission.clone();
    emission.parameters_mut().get_mut("covariance").unwrap().floor = vec![2.0; 2];
    rows.climb(&mut emission, 1);
    rows.climb(&mut free, 1);
    let eigenvalues = |emission: &Emission| {
        let &[a, b, _, d] = &emission.parameters()["covariance"] else { panic!("two columns") };
        [-1.0, 1.0].map(|sign| 0.5 * (a + d + sign * (a - d).hypot(2.0 * b)))
    };
    assert_close(&eigenvalues(&emission), &[2.0, eigenvalues(&free)[1]], 1e-12, &emission);
}

#[test]
fn priors_stand_for_more_data() {
    let rows = Rows { values: vec![1.0, 2.0, 3.0, 6.0], states: vec![0; 2] };
    // The means are (4 + 2 · 5, 8 + 2 · 1) / 4; the scatter about them, with the prior's, is [11, -5, 17].
    let expected: [&[f64]; 4] = [&[3.0], &[2.4, 3.6], &[2.4, -0.8, -0.8, 3.6], &[2.4, -0.8, -0.8, 3.6]];
    for (kind, expected) in COVARIANCE_TYPES.into_iter().zip(expected) {
        let mut emission = gaussian(kind, 1, 2, &[]);
        let [mean, covariance] = emission.parameters_mut().list_mut() else { panic!("two parameters") };
        mean.set_prior(Prior { total: vec![10.0, 2.0], weight: vec![2.0; 2] }).unwrap();
        covariance
            .set_prior(Prior { total: vec![1.0; expected.len()], weight: vec![3.0; expected.len()] })
            .unwrap();
        let mut statistics = rows.statistics(&emission);
        emission.family().clone().maximize(emission.parameters_mut(), &mut statistics);
        assert_close(&all_values(&emission), &[&[3.5, 2.5], expected].concat(), 1e-13, &kind);
    }
}

#[test]
fn a_partly_missing_row_has_the_density_of_its_other_columns() {
    const WIDTH: usize = 11;
    let entry = |i: usize, j: usize| (-0.8_f64).powi(i.abs_diff(j) as i32) * ((i + 1) * (j + 1)) as f64;
    let of_columns = |columns: &[usize]| {
        let covariance: Vec<_> =
            columns.iter().flat_map(|&i| columns.iter().map(move |&j| entry(i, j))).collect();
        let mean: Vec<_> = columns.iter().map(|&column| 1e8 + column as f64).collect();
        gaussian("full", 1, columns.len(), &[("mean", &mean), ("covariance", &covariance)])
    };
    let whole = of_columns(&Vec::from_iter(0..WIDTH));
    let values =
        [0.4, 0.15, 0.02].map(|share| Rows::draw(&whole, 600, 6).with_gaps(WIDTH, share).values).concat();
    for (row, found) in values.chunks(WIDTH).zip(log_densities(&whole, &values)) {
        let (columns, values): (Vec<_>, Vec<_>) =
            row.iter().copied().enumerate().filter(|(_, x)| !x.is_nan()).unzip();
        assert_close(&[found], &log_densities(&of_columns(&columns), &values), 1e-12, &row);
    }
}

#[test]
fn a_column_keeps_its_digits_when_its_near_twin_is_missing() {
    let almost = 1.0 - 1e-9;
    let twins = gaussian("full", 1, 2, &[("covariance", &[1.0, almost, almost, 1.0])]);
    let found = log_densities(&twins, &[0.0, f64::NAN, 3.7, f64::NAN]);
    assert_close(&[found[1] - found[0]], &[-0.5 * 3.7 * 3.7], 1e-10, &found);
}

#[test]
fn a_tied_covariance_gives_the_densities_of_equal_full_ones_however_far_apart_the_means() {
    let (mean, matrix) = ([0.0, 1.0, 30.0, -2.0, 1e9, 5.0, 1e9 + 3.0, 4.0, 2.0, 2.0], [2.0, -0.7, -0.7, 0.5]);
    let tied = gaussian("tied", 5, 2, &[("mean", &mean), ("covariance", &matrix)]);
    let full = gaussian("full", 5, 2, &[("mean", &mean), ("covariance", &matrix.repeat(5))]);
    let rows = Rows::draw(&full, 200, 0);
    for Rows { values, .. } in [rows.clone(), rows.with_gaps(2, 0.2)] {
        assert_close(&log_densities(&tied, &values), &log_densities(&full, &values), 1e-12, &tied);
    }
}

#[test]
fn the_largest_outliers_leave_finite_parameters() {
    for like in real_families(2) {
        let mut rows = two_clouds();
        let mut emission = fitted(&rows, &like);
        rows.values[100] = 1e150;
        assert!(log_densities(&emission, &rows.values).iter().all(|&log| log < f64::INFINITY));
        let mut statistics = rows.statistics(&emission);
        like.family().maximize(emission.parameters_mut(), &mut statistics);
        emission
            .parameters()
            .list()
            .iter()
            .for_each(|parameter| parameter.check(parameter.values()).unwrap());
    }
}

#[test]
fn an_outlier_does_not_draw_a_heavy_tailed_state_away() {
    let truth = emission("student-t", json!({}), 2, 1, &[("mean", &[0.0, 9.0])]);
    let mut rows = Rows::draw(&truth, 600, 3);
    rows.values[77] = 1e9;
    let mut fitted = Model::from_emissions(vec![emission("student-t", json!({}), 2, 1, &[])]).unwrap();
    fitted.fit(&rows.data(), &Default::default()).unwrap();
    assert_close(&fitted.emissions[0].parameters()["mean"], &[0.0, 9.0], 0.2, &fitted);
}

#[test]
fn no_parameters_or_values_give_nan() {
    let sizes =
        [0.0, f64::MIN_POSITIVE, 1e-200, 1e-17, 0.4, 1_f64.next_down(), 1.0, 3.0, 4e4, 1e15, 1e150, 1e300];
    let extremes: Vec<_> = sizes.into_iter().flat_map(|size| [size, -size]).collect();
    let names = "bernoulli beta gamma gaussian log-normal negative-binomial poisson student-t von-mises";
    let mut rng = Rng::seed_from_u64(0);
    for name in names.split(' ').flat_map(|name| [name; 200]) {
        let mut case = emission(name, json!({}), 1, 1, &[]);
        for parameter in case.parameters_mut().list_mut() {
            while parameter.set(&[extremes[rng.random_range(..extremes.len())]]).is_err() {}
        }
        let (family, context) = (case.family().clone(), (name, all_values(&case)));
        let values: Vec<_> = extremes.iter().copied().filter(|&x| family.support().admits(x)).collect();
        assert!(log_densities(&case, &values).iter().all(|&log| log < f64::INFINITY), "{context:?}");

        let density = case.density().unwrap();
        for &value in extremes.iter().chain(&[f64::INFINITY, f64::NEG_INFINITY]) {
            let Tails { below, above } = density.tails(0, 0, &[], value);
            let is_sound = below >= 0.0 && above >= 0.0 && below + above <= 1.0 + 1e-6;
            assert!(is_sound, "{below} and {above} about {value:e} for {context:?}");
        }
        let mut drawn = [0.0];
        density.sample(0, &[], &mut rng, &mut drawn);
        assert!(!drawn[0].is_nan() && !density.mean(0, 0, &[]).is_nan(), "{context:?}");
        drop(density);

        fit_weighted(&*family, case.parameters_mut(), &values, &vec![1.0; values.len()], 2).unwrap();
        assert!(case.parameters().list().iter().all(|one| one.check(one.values()).is_ok()), "{context:?}");
    }
}
