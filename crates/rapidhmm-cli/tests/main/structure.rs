//! Weights, labels, ends, and parameters that are shared or held.

use serde_json::Value;

use crate::{Folder, NILE_FIT, assert_close, column, nile_rows};

/// The Nile in four sequences of 25 years, with a weight for each and a few known states.
fn folder() -> Folder {
    let era = |year| match year {
        1871..1885 => "before",
        1950.. => "since",
        _ => "-1",
    };
    let rows = nile_rows(|year, volume| {
        format!("{},{},{},{volume}", (year - 1871) / 25, 1 + (year - 1871) / 75 * 2, era(year))
    });
    let folder = Folder::with_nile();
    folder.write("a.csv", format!("id,w,era,volume\n{rows}"));
    folder
}

fn values(fit: &Value, parameter: &str) -> Vec<f64> {
    let text = fit["model"]["emissions"][0]["parameters"][parameter]["values"].to_string();
    text.split(['[', ']', ',']).filter_map(|value| value.parse().ok()).collect()
}

#[test]
fn a_weight_counts_as_copies_in_every_command() {
    let folder = folder();
    let last: String =
        folder.read("a.csv").lines().skip(76).map(|line| format!("{}\n", &line[1..])).collect();
    let copy = |id: u8| last.lines().map(|line| format!("{id}{line}\n")).collect::<String>();
    folder.write("copies.csv", folder.read("a.csv") + &copy(4) + &copy(5));
    let copied = folder.json("fit copies.csv -k 2 -g id -c volume");
    let weighted = folder.json("fit a.csv -k 2 -g id -c volume --weights w -o a.json");
    let [log_likelihood, bic] = ["log_likelihood", "bic"].map(|key| copied[key].as_f64().unwrap());
    assert_close(weighted["bic"].as_f64().unwrap(), bic, 1e-2);
    assert_close(folder.log_likelihood("score a.json a.csv"), log_likelihood, 1e-3);
    assert!(folder.run("report a.json a.csv").contains(&format!("{:.2}", weighted["bic"].as_f64().unwrap())));
    folder.refuses("fit a.csv -k 2 -c volume --weights w", &["line 77", "\"w\""]);
}

#[test]
fn labels_count_in_the_score_and_the_report_but_in_decoding_only_on_request() {
    let folder = folder();
    // One low year is labelled against its value.
    folder.write("a.csv", folder.read("a.csv").replace("-1,456", "before,456"));
    let fit = folder.log_likelihood("fit a.csv -c volume --labels era -o a.json");
    assert_close(folder.log_likelihood("score a.json a.csv"), fit, 1e-9);
    assert!(folder.run("report a.json a.csv").contains(&format!("{fit:.2}")));
    for command in ["decode", "filter"] {
        let [free, told] = ["", " --labels era"]
            .map(|flag| column::<String>(&folder.run(&format!("{command} a.json a.csv{flag}")), "state"));
        assert_eq!(free, column::<String>(&folder.run(&format!("{command} a.json nile.csv")), "state"));
        assert_eq!([&free[42], &told[42]], ["since", "before"]);
    }
}

#[test]
fn the_report_of_a_fully_labelled_fit_has_the_standard_errors_of_plain_means() {
    let folder = Folder::new();
    let rows = nile_rows(|year, volume| format!("{},{volume}", year % 2));
    folder.write("a.csv", format!("half,volume\n{rows}")).run("fit a.csv --labels half -o a.json");
    let page = folder.run("report a.json a.csv");
    for state in 0..2 {
        let own: Vec<f64> = column(crate::NILE, "volume").into_iter().skip(1 - state).step_by(2).collect();
        let mean = own.iter().sum::<f64>() / 50.0;
        let error = own.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt() / 50.0;
        assert!(page.contains(&format!("{mean:.0} <small>± {error:.0}<")), "{mean} ± {error}");
    }
}

#[test]
fn parameters_are_shared_held_and_ordered_as_asked() {
    let folder = folder();
    let shared = folder.json("fit nile.csv -k 2 --shared volume.covariance");
    assert_close(
        shared["log_likelihood"].as_f64().unwrap(),
        folder.log_likelihood("fit nile.csv -k 2 --covariance tied"),
        1e-3,
    );
    let held = folder.json("fit nile.csv -k 2 --fixed volume.mean=1100,_");
    assert_eq!((values(&held, "mean")[0], &held["parameters"]), (1100.0, &6.into()));
    assert_close(values(&held, "mean")[1], 850.76, 0.5);
    let ordered = folder.json("fit nile.csv -k 3 --order-by volume.covariance");
    assert!(values(&ordered, "covariance").is_sorted());

    folder.refuses("fit nile.csv -k 2 --shared volume.spread", &["--shared", "volume.spread"]);
    folder.refuses("fit nile.csv -k 3 --fixed volume.mean=1100,_", &["--fixed", "--states 3"]);
    folder.refuses("fit nile.csv -k 2 --end 2", &["--end"]);
    folder.refuses("fit nile.csv -k 2 --emission-of 0,0,1", &["--emission-of"]);
}

#[test]
fn every_command_takes_a_model_with_an_end_or_tied_states() {
    let folder = folder();
    for flags in [
        "-k 2 --end free",
        "-k 2 --end 1",
        "--emission-of 0,0,1",
        "-k 2 --shared covariance --fixed mean=_,1100",
    ] {
        let fit = folder.log_likelihood(&format!("fit a.csv -g id -c volume {flags} -o a.json"));
        assert_close(folder.log_likelihood("score a.json a.csv"), fit, 1e-6);
        let page = folder.run("report a.json a.csv");
        assert!(
            page.contains(&format!("{fit:.2}")) && page.contains('±') && !page.contains("NaN"),
            "{flags}"
        );
        assert_eq!(folder.run("filter a.json a.csv").lines().count(), 101);
        assert_eq!(folder.run("forecast a.json a.csv -n 2").lines().count(), 9);
        let drawn = column::<f64>(&folder.run("sample a.json -n 5"), "volume");
        assert!((1..=5).contains(&drawn.len()), "{flags}");
    }
    folder.run("fit a.csv -g id -c volume -k 2 --end 1 -o a.json");
    let states = column::<u8>(&folder.run("decode a.json a.csv"), "state");
    assert!(states.chunks(25).all(|sequence| sequence[24] == 1));
    assert!(folder.log_likelihood("fit nile.csv --emission-of 0,0,1") > NILE_FIT - 1e-3);
}

#[test]
fn the_usual_range_of_states_begins_where_the_last_state_exists() {
    let fit = folder().json("fit nile.csv --end 1 --starts 2");
    assert_eq!([&fit["selection"][0]["states"], &fit["states"]], [2, 2]);
}
