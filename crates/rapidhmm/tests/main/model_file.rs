//! Saving and opening models.

use std::fs;

use rand::{RngExt, SeedableRng};
use rapidhmm::emission::Categorical;
use rapidhmm::{Block, Data, Emission, Error, Model, ModelFile, Moves, Prior, Rng, Start, Transitions};
use serde_json::json;

/// One model for each kind of start and of transitions.
fn models() -> Vec<Model> {
    let table = [1.0 / 3.0, 2.0 / 3.0, 5e-324, 0.1 + 0.2, 0.7, 0.0];
    let plain = Emission::new(Categorical { symbols: 3 }, 2, 1).unwrap();
    let mut named = plain.clone().with("probabilities", &table).unwrap().named(["a, \"b\""]).unwrap();
    named = named.with_symbols(["x,y", "é", "</script>"].map(String::from).to_vec()).unwrap();
    let parameter = named.parameters_mut().get_mut("probabilities").unwrap();
    parameter.set_prior(Prior { total: vec![0.5; 6], weight: vec![0.0; 6] }).unwrap();
    (parameter.fixed, parameter.floor) = (true, vec![1e-9]);

    let (all, onward) = (Moves::all(2).unwrap(), Moves::from_mask(&[true, true, false, true]).unwrap());
    let mut logit = Transitions::logit(onward.clone(), vec!["depth".into()]).unwrap();
    logit.parameters_mut().list_mut()[0].set(&[0.0, -0.0, -2.5, 1e300, 0.0, 0.0]).unwrap();
    let parts = [
        (Start::given(&[0.25, 0.75]).unwrap(), Transitions::dense(&[0.9, 0.1, 0.3, 0.7]).unwrap()),
        (Start::Stationary, Transitions::sparse(onward, &[0.9, 0.1, 1.0]).unwrap()),
        (Start::free(2).unwrap(), logit),
        (
            Start::unnormalized(&[0.2, 0.3]).unwrap(),
            Transitions::unnormalized(all.clone(), &[0.4; 4]).unwrap(),
        ),
        (Start::free(2).unwrap(), Transitions::from_data(all)),
    ];
    let emissions = vec![named, plain];
    parts.map(|(start, transitions)| Model::new(start, transitions, emissions.clone()).unwrap()).to_vec()
}

fn refusal(text: &str) -> String {
    Model::from_json(text).unwrap_err().to_string()
}

#[test]
fn every_part_of_a_model_comes_back_bit_for_bit() {
    for model in models() {
        let mut file = ModelFile::new(model);
        file.notes.insert("settings".into(), serde_json::json!({"tol": 0.1 + 0.7, "seed": u64::MAX}));
        let text = file.to_json().unwrap();
        for text in [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text] {
            assert_eq!(format!("{:?}", ModelFile::from_json(&text).unwrap()), format!("{file:?}"));
        }
    }
}

#[test]
fn what_version_1_kept_in_its_notes_becomes_the_schema() {
    let mut file = ModelFile::new(models().remove(0));
    let data_file = json!({
        "fingerprint": "440-df456027", "delimiter": 59, "decimal": "comma", "header": null, "encoding": "windows-1252",
        "skip": [{"start": 1, "end": 2}], "keep": [], "file_order": false, "newest_first": true,
    });
    let notes =
        json!({"group": "id", "states": ["a", "b"], "missing": ["-999"], "file": data_file, "real": "other"});
    file.notes = serde_json::from_value(notes).unwrap();
    let text = file.to_json().unwrap();
    assert!(ModelFile::from_json(&text).unwrap().schema.is_empty());

    let old = ModelFile::from_json(&text.replace("\"version\": 2", "\"version\": 1")).unwrap();
    let format = json!({
        "fingerprint": "440-df456027", "delimiter": 59, "decimal": "comma", "encoding": "windows-1252",
        "skip": [{"start": 1, "end": 2}],
    });
    assert_eq!(
        serde_json::to_value(&old.schema).unwrap(),
        json!({"groups": ["id"], "states": ["a", "b"], "missing": ["-999"], "order": "reversed", "text": format})
    );
    assert_eq!(Vec::from_iter(old.notes.keys()), ["real"]);
    assert_eq!(ModelFile::from_json(&old.to_json().unwrap()).unwrap().schema, old.schema);
}

#[test]
fn a_matrix_is_written_a_row_to_a_line() {
    assert!(models()[0].to_json().unwrap().contains("  [0.9, 0.1],\n"));
}

#[test]
fn a_refusal_names_its_cause() {
    let text = models()[0].to_json().unwrap();
    for (old, new, cause) in [
        ("\"version\": 2", "\"version\": 3, \"novelty\": 0", "upgrade rapidhmm"),
        ("\"rapidhmm\"", "\"other\"", "not a rapidhmm model file"),
        ("[0.9, 0.1]", "[0.9, 0.2]", "transmat must sum to 1"),
        ("[0.9, 0.1]", "[0.9]", "differ in length at line"),
        ("[0.9, 0.1]", "[0.9, null]", "expected a number"),
        ("\"fixed\"", "\"fixd\"", "unknown field `fixd`"),
        ("\"categorical\"", "\"cauchy\"", "no family named \"cauchy\""),
        ("\"symbols\": 3", "\"symbols\": 60000000", "must hold 1 to 65536 values"),
        ("\"states\": 2", "\"states\": 11000", "must hold 1 to 65536 values"),
    ] {
        let message = refusal(&text.replacen(old, new, 1));
        assert!(message.contains(cause), "{message}");
    }
    assert!(refusal(&text[..text.len() / 2]).contains("damaged: EOF"));
    assert!(refusal("year,volume\n1871,1120\n").contains("not a rapidhmm model file"));
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut model) = (folder.path().join("model.json"), models().remove(0));
    model.save(&path).unwrap();
    let saved = model.to_json().unwrap();
    fs::create_dir(folder.path().join("taken")).unwrap();
    assert!(matches!(model.save(folder.path().join("taken")), Err(Error::File { .. })));
    model = model
        .rebuilt(|parts| parts.transitions.parameters_mut().list_mut()[0].values_mut()[0] = f64::NAN)
        .unwrap();
    assert!(model.save(&path).unwrap_err().to_string().contains("transmat"));
    assert_eq!(Model::load(&path).unwrap().to_json().unwrap(), saved);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(rapidhmm::limits::MAX_FILE_BYTES + 1).unwrap();
    assert!(Model::load(&file).unwrap_err().to_string().contains("at most 1073741824 bytes"));
}

#[test]
fn a_mutated_file_is_refused_or_opens_as_a_valid_model() {
    let tokens =
        ["0", "1", "3", "-1", "1e308", "1e-320", "99999", "18446744073709551615", "null", "[]", "{}", ""];
    let files = [saved_models(), saved_in("v2")].concat();
    let texts: Vec<_> = files.iter().map(|file| (file.model.to_json().unwrap(), data_of(file))).collect();
    let (rng, mut opened) = (&mut Rng::seed_from_u64(0), 0);
    for (text, data) in texts.iter().cycle().take(20_000) {
        let mut words: Vec<&str> = text.split_inclusive([' ', ',', '[', ']', '\n']).collect();
        words.retain(|word| !word.trim().is_empty());
        let (at, other) = (rng.random_range(0..words.len()), rng.random_range(0..words.len()));
        let ending = words[at].trim_start_matches(|c| !" ,]\n".contains(c));
        let replaced = format!("{}{ending}", tokens[rng.random_range(0..tokens.len())]);
        words[at] = if rng.random_bool(0.8) { &replaced } else { words[other] };
        if let Ok(model) = Model::from_json(&words.concat()) {
            model.to_json().unwrap();
            assert!(!model.log_likelihood(data).is_ok_and(f64::is_nan), "{model:?}");
            assert!(model.summary().to_string().contains("state 0"));
            _ = (
                model.sample(3, 0),
                model.residuals(data),
                model.forecast(data, 1, None).and_then(|f| f.quantile(0.9)),
            );
            opened += 1;
        }
    }
    assert!((200..10_000).contains(&opened), "{opened}");
}

#[test]
fn the_example_in_the_manual_opens() {
    let manual =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/model-file.md")).unwrap();
    let model = Model::from_json(manual.split("```").nth(1).unwrap().trim_start_matches("json")).unwrap();
    assert_eq!(model.emissions[0].symbols(), ["dry", "wet"]);
}

/// The models that were saved in one version of the format; these files are never rewritten. The notes of each
/// hold a few rows of data, and their log-likelihood as worked out from SciPy's densities.
fn saved_in(version: &str) -> Vec<ModelFile> {
    let entries = fs::read_dir(format!("{}/tests/models/{version}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| !path.ends_with("mixture.json"));
    paths.sort();
    assert!(!paths.is_empty());
    paths.iter().map(|path| ModelFile::load(path).unwrap()).collect()
}

/// A model of every family and of every kind that the first version had.
pub fn saved_models() -> Vec<ModelFile> {
    let models = saved_in("v1");
    assert_eq!(models.len(), 22);
    models
}

/// The data in a saved model's notes.
pub fn data_of(file: &ModelFile) -> Data<'static> {
    let cells = file.notes["data"].as_str().unwrap().split([' ', ';']);
    let values: Vec<f64> = cells.filter_map(|cell| cell.parse().ok()).collect();
    Data::new([Block::matrix(values, file.model.columns().len()).unwrap()]).unwrap()
}

#[test]
fn a_saved_model_of_every_kind_opens_and_scores_as_it_did() {
    for file in saved_models().into_iter().chain(saved_in("v2")) {
        assert_eq!(
            format!("{:?}", ModelFile::from_json(&file.to_json().unwrap()).unwrap()),
            format!("{file:?}")
        );
        let (found, expected) =
            (file.model.log_likelihood(&data_of(&file)), file.notes["log_likelihood"].as_f64());
        assert!((found.unwrap() - expected.unwrap()).abs() < 1e-10, "{file:?}");
    }
}

#[test]
fn a_saved_mixture_opens_and_scores_as_it_did() {
    let file =
        ModelFile::load_any(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/models/v2/mixture.json")).unwrap();
    let layout = ModelFile { notes: file.notes.clone(), ..ModelFile::new(file.model.layout().clone()) };
    let found = file.model.mixture().unwrap().log_likelihood(&data_of(&layout)).unwrap();
    assert!((found - file.notes["log_likelihood"].as_f64().unwrap()).abs() < 1e-10);
}
