//! Model files, whole or in part, as the templates of a fit.

use serde_json::{Value, json};

use crate::{Folder, NILE_FIT, assert_close, column, nile_rows};

/// The Nile in two sequences, with a covariate, a factor and a column of text.
fn folder() -> Folder {
    let rows = nile_rows(|year, volume| {
        let (site, level) = (["a", "b", "c"][year as usize % 3], if volume > 900 { "high" } else { "low" });
        format!("{},{},{site},{level},{volume}", (year - 1871) / 50, 1 + year * year % 7)
    });
    let folder = Folder::with_nile();
    folder.write("a.csv", format!("id,x,site,level,volume\n{rows}"));
    folder
}

fn fit(folder: &Folder, template: Value, arguments: &str) -> Value {
    folder.write("t.json", template.to_string()).json(&format!("fit {arguments} --template t.json"))
}

#[track_caller]
fn assert_same_fit(found: &Value, expected: &Value) {
    let [own, other] = [found, expected].map(|fit| fit["log_likelihood"].as_f64().unwrap());
    assert_close(own, other, 2e-3);
    assert_eq!(
        [&found["parameters"], &found["sequences"]],
        [&expected["parameters"], &expected["sequences"]]
    );
}

#[test]
fn a_saved_model_is_fitted_again_with_none_of_its_flags() {
    let folder = folder();
    for flags in [
        "-c volume,level --unknown missing --pseudocount 0.5",
        "-c volume --family gamma --stationary --end free",
        "-c volume --covariates site+log(x) --transition-covariates x",
        "-c volume --shared covariance --fixed mean=1100,_",
        "-c volume --family negative-binomial --covariates shared(site) --penalty 1",
    ] {
        let first = folder.json(&format!("fit a.csv -k 2 -g id {flags} -o a.json.gz"));
        let again = folder.json("fit a.csv --template a.json.gz -o b.json");
        let afresh = folder.json("fit a.csv --template a.json.gz --afresh");
        assert_same_fit(&again, &first);
        assert_same_fit(&afresh, &first);
        assert!(again["starts"] == 1 && afresh["starts"].as_u64() > Some(1), "{flags}");
        assert_close(
            folder.log_likelihood("score b.json a.csv"),
            again["log_likelihood"].as_f64().unwrap(),
            1e-6,
        );
        assert_eq!(folder.read("b.json").contains("unknown_missing"), flags.contains("--unknown"));
    }
}

#[test]
fn a_mask_goes_with_flags_for_the_rest() {
    let folder = folder();
    let template = json!({
        "start": {"probabilities": {"values": [1, 0]}},
        "transitions": {"moves": [[0, 1], [1]]},
    });
    let found = fit(&folder, template, "nile.csv --shared covariance -o a.json");
    assert_eq!([&found["states"], &found["parameters"]], [2, 4]);
    let states = column::<u8>(&folder.run("decode a.json nile.csv"), "state");
    assert_eq!(states, [vec![0; 28], vec![1; 72]].concat());
}

#[test]
fn given_zeros_and_held_values_outlast_a_fit_afresh() {
    let template = json!({
        "states": 2,
        "transitions": {"rule": {"probabilities": {"values": [[0.5, 0.5], [0, 1]]}}},
        "emissions": [{"family": "gaussian", "parameters": {"mean": {"values": [[1100], [5]], "held": [0]}}}],
    });
    let model = &fit(&folder(), template, "nile.csv --afresh")["model"];
    assert_eq!(model["transitions"]["rule"]["probabilities"]["values"][1], json!([0.0, 1.0]));
    let means = &model["emissions"][0]["parameters"]["mean"]["values"];
    assert_eq!(means[0][0], 1100.0);
    assert_close(means[1][0].as_f64().unwrap(), 850.76, 0.5);
}

#[test]
fn start_values_are_where_the_fit_starts() {
    let template = json!({"states": 2, "emissions": [{"family": "gaussian", "parameters": {"mean": {"values": [[1200], [700]]}}}]});
    let folder = folder();
    let means = |fit: Value| fit["model"]["emissions"][0]["parameters"]["mean"]["values"].clone();
    assert_eq!(means(fit(&folder, template.clone(), "nile.csv --max-steps 0")), json!([[1200.0], [700.0]]));
    assert_close(means(fit(&folder, template, "nile.csv"))[0][0].as_f64().unwrap(), 1097.15, 0.5);
}

#[test]
fn formulas_and_symbols_are_learned_from_the_data() {
    let folder = folder();
    let template = json!({
        "start": {"logit": {"covariates": "x"}},
        "transitions": {"rule": {"logit": {"covariates": "log(x)"}}},
        "emissions": [
            {"family": "categorical", "columns": ["site"]},
            {"family": "gamma", "columns": ["volume"], "options": {"regression": {"mean": "level"}}},
        ],
        "schema": {"groups": ["id"]},
    });
    let flags = "-g id -c site,volume --family gamma --covariates volume~level --start-covariates x";
    let expected = folder.json(&format!("fit a.csv -k 2 {flags} --transition-covariates log(x)"));
    assert_same_fit(&fit(&folder, template, "a.csv -k 2"), &expected);
}

#[test]
fn a_template_with_no_number_of_states_is_tried_with_each() {
    let template =
        json!({"emissions": [{"family": "gaussian", "parameters": {"covariance": {"shared": true}}}]});
    let folder = folder();
    let found = fit(&folder, template, "nile.csv -k 1-3");
    assert_same_fit(&found, &folder.json("fit nile.csv -k 1-3 --shared covariance"));
    assert_eq!(found["selection"].as_array().unwrap().len(), 3);
}

#[test]
fn a_template_gives_kinds_of_chain_that_have_no_flag() {
    let folder = folder();
    let jumping = fit(&folder, json!({"transitions": {"rule": "stay-or-jump"}}), "nile.csv -k 2");
    // With two states, every chain that tends to stay is of this kind.
    assert_close(jumping["log_likelihood"].as_f64().unwrap(), NILE_FIT, 0.01);
    let template = json!({"states": 4, "transitions": {"rule": {"kronecker": {"sizes": [2, 2]}}}});
    assert_eq!(fit(&folder, template, "nile.csv --starts 2")["parameters"], 3 + 4 + 8);
}

#[test]
fn columns_may_have_other_names_than_the_template_has() {
    let folder = folder();
    folder.write("b.csv", folder.read("nile.csv").replace("volume", "flow"));
    assert_close(folder.log_likelihood("fit b.csv --template nile.json -c flow"), NILE_FIT, 1e-3);
    folder.refuses("fit b.csv --template nile.json", &["\"volume\""]);
    folder.refuses("fit a.csv --template nile.json -c x,volume", &["reads 1 column", "--columns"]);
}

#[test]
fn a_bad_template_is_refused_with_its_fault() {
    let folder = folder();
    folder.refuses("fit nile.csv --template nile.json --family gamma", &["\"emissions\"", "--family"]);
    folder.refuses("fit nile.csv --template nile.json --stationary", &["\"start\"", "--stationary"]);
    folder.refuses("fit nile.csv --template nile.json -k 3", &["2 states", "--states"]);
    folder.refuses("fit nile.csv --template nile.csv", &["the template nile.csv", "JSON"]);
    let gaussian = |parameters| json!({"emissions": [{"family": "gaussian", "parameters": parameters}]});
    for (template, words) in [
        (json!({"mask": []}), "unknown field `mask`"),
        (json!({"version": 99}), "version 99"),
        (json!({"transitions": {"moves": [[0], [2]]}}), "2"),
        (json!({"transitions": {"rule": "leap"}}), "\"leap\""),
        (json!({"start": {"probabilities": {"values": [0.5, 0.6]}}}), "sum to 1"),
        (json!({"emissions": [{"family": "gamma"}, {"family": "beta"}]}), "\"columns\""),
        (gaussian(json!({"mean": {"values": [1, 2]}})), "shape [2, 1]"),
        (gaussian(json!({"mean": {"fix": true}})), "unknown field `fix`"),
        (gaussian(json!({"spread": {"values": [1]}})), "spread"),
    ] {
        folder.write("t.json", template.to_string());
        folder.refuses("fit nile.csv -k 2 --template t.json", &["the template t.json", words]);
    }
}
