//! Each command's answer.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::{Folder, NILE_FIT, assert_close, column, nile_rows};

#[test]
fn the_nile_falls_in_1899() {
    let folder = Folder::with_nile();
    assert_close(folder.run("score nile.json nile.csv").trim().parse().unwrap(), NILE_FIT, 1e-3);
    assert_eq!(
        folder.run("decode nile.json nile.csv --segments"),
        "start,end,rows,state\n1871,1898,28,1\n1899,1970,72,0\n"
    );
    let rows = folder.run("decode nile.json nile.csv --probabilities");
    assert!(rows.starts_with("year,volume,state,p_0,p_1\n1871,1120,1,"));
    let (states, high) = (column::<u8>(&rows, "state"), column::<f64>(&rows, "p_1"));
    assert!(states.iter().zip(high).all(|(&state, high)| (state == 1) == (high > 0.5)));
}

#[test]
fn a_range_of_state_counts_is_compared_and_the_best_is_kept() {
    let folder = Folder::with_nile();
    let fit = folder.json("fit nile.csv --states 1-3");
    assert_eq!((&fit["states"], &fit["converged"]), (&2.into(), &true.into()));
    assert_eq!(fit["selection"].as_array().unwrap().len(), 3);
    let summary = folder.run("fit nile.csv --states 1-3");
    assert!(["BIC", "volume", "gaussian", "year"].iter().all(|word| summary.contains(word)), "{summary}");
}

#[test]
fn one_seed_gives_one_model_on_any_number_of_threads() {
    let folder = Folder::with_nile();
    for threads in [1, 3] {
        folder.run(&format!("fit nile.csv --states 3 --seed 5 --threads {threads} -o {threads}.json"));
    }
    assert_eq!(folder.read("1.json"), folder.read("3.json"));
}

#[test]
fn labels_name_the_states() {
    let folder = Folder::new();
    let era = |year| match year {
        ..1890 => "before",
        1910.. => "since",
        _ => "",
    };
    folder.write(
        "data.csv",
        "volume,era\n".to_owned() + &nile_rows(|year, volume| format!("{volume},{}", era(year))),
    );
    assert_eq!(
        folder.json("fit data.csv --labels era -o model.json")["labels"],
        serde_json::json!(["before", "since"])
    );
    assert_eq!(
        folder.run("decode model.json data.csv --segments"),
        "start,end,rows,state\n1,28,28,before\n29,100,72,since\n"
    );
}

#[test]
fn the_model_remembers_its_groups_and_its_missing_values() {
    let folder = Folder::new();
    let row = |year: i32, volume| format!("{},{}", year / 50, if year == 1900 { -999 } else { volume });
    folder.write("data.csv", "id,volume\n".to_owned() + &nile_rows(row));
    let fit = folder.log_likelihood("fit data.csv --states 2 --group id --missing -999 -o model.json");
    assert_close(folder.log_likelihood("score model.json data.csv"), fit, 1e-9);
    assert_eq!(column::<usize>(&folder.run("score model.json data.csv --each"), "rows"), [29, 50, 21]);
    assert_eq!(column::<u8>(&folder.run("forecast model.json data.csv --steps 1"), "id"), [37, 38, 39]);
}

#[test]
fn each_family_fits_and_every_command_takes_its_model() {
    let folder = Folder::new();
    let row = |year: i32, volume: i32| {
        let share = f64::from(volume) / 1500.0;
        format!("{volume},{share},{},{},{}", ["no", "yes"][usize::from(volume > 900)], volume / 100, year % 7)
    };
    folder.write("data.csv", "volume,share,high,tens,day\n".to_owned() + &nile_rows(row));
    let choices = [
        "-c volume,share,tens -f volume=gamma,share=beta,tens=poisson",
        "-c volume,share,high -f volume=log-normal,share=von-mises,high=bernoulli",
        "-c volume,high,tens -f volume=student-t,tens=categorical",
        "-c volume,tens -f volume=gaussian-mixture,tens=negative-binomial",
        "-c volume,day --covariance tied --lags 1 --stationary",
    ];
    for choice in choices {
        let fit = folder.log_likelihood(&format!("fit data.csv --states 2 {choice} -o model.json"));
        assert_close(folder.log_likelihood("score model.json data.csv"), fit, 1e-6);
        folder.run("sample model.json --length 50 -o drawn.csv");
        assert_eq!(folder.json("score model.json drawn.csv")["rows"], 50);
        assert_eq!(folder.run("forecast model.json data.csv --steps 3").lines().count(), 4);
        assert_eq!(folder.run("filter model.json data.csv").lines().count(), 101);
        assert!(!folder.run("report model.json data.csv").contains("NaN"), "{choice}");
    }
}

#[test]
fn covariates_of_the_future_come_from_a_file() {
    let folder = Folder::new();
    folder.write(
        "data.csv",
        "volume,day\n".to_owned() + &nile_rows(|year, volume| format!("{volume},{}", year % 7)),
    );
    folder.write("future.csv", "day\n4\n5\n");
    for flag in ["--transition-covariates", "--covariates"] {
        let fit = folder.log_likelihood(&format!("fit data.csv --states 2 {flag} day -o model.json"));
        assert!(fit > NILE_FIT - 1e-3);
        folder.refuses("forecast model.json data.csv --steps 2", &["day", "--future"]);
        assert_eq!(folder.run("forecast model.json data.csv --future future.csv").lines().count(), 3);
        assert_eq!(column::<u8>(&folder.run("sample model.json --future future.csv"), "day"), [4, 5]);
        assert!(!folder.run("report model.json data.csv").contains("NaN"));
    }
}

#[test]
fn an_unseen_symbol_is_refused_unless_allowed() {
    let folder = Folder::new();
    folder.write("old.csv", "sky\nsun\nsun\nrain\nrain\nsun\n").run("fit old.csv --states 1 -o model.json");
    folder.write("new.csv", "sky\nsun\nsnow\nrain\n");
    for command in ["score", "filter"] {
        folder.refuses(&format!("{command} model.json new.csv"), &["line 3", "\"snow\"", "--allow-unseen"]);
    }
    assert_close(
        folder.log_likelihood("score model.json new.csv --allow-unseen"),
        (0.6_f64 * 0.4).ln(),
        1e-6,
    );
}

#[test]
fn unseen_moves_stay_possible_and_a_pseudocount_makes_them_likelier() {
    let folder = Folder::new();
    folder.write("old.csv", "word,tag\nthe,D\ndog,N\nthe,D\ndog,N\n").write("new.csv", "word\ndog\ndog\n");
    folder.run("fit old.csv --labels tag -o strict.json");
    assert!((-100.0..-10.0).contains(&folder.log_likelihood("score strict.json new.csv")));
    folder
        .run("fit old.csv --labels tag --fixed transmat=0,1,1,0 --fixed probabilities=0,1,1,0 -o held.json");
    folder.refuses("decode held.json new.csv", &["new.csv", "probability zero"]);
    let model = &folder.json("fit old.csv --labels tag --pseudocount 1 -o smooth.json")["model"];
    assert_close(model["transitions"]["rule"]["probabilities"]["values"][0][1].as_f64().unwrap(), 0.75, 1e-9);
    assert_eq!(folder.run("decode smooth.json new.csv").lines().count(), 3);
}

#[test]
fn a_pipe_is_answered_row_by_row() {
    let folder = Folder::with_nile();
    let mut child =
        folder.command("filter nile.json -").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut questions, mut answers) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut answered = String::new();
    for line in crate::NILE.lines() {
        writeln!(questions, "{line}").unwrap();
        answered += &(answers.next().unwrap().unwrap() + "\n");
    }
    drop(questions);
    assert!(child.wait().unwrap().success());

    let (live, whole) =
        (column::<f64>(&answered, "p_0"), column::<f64>(&folder.run("filter nile.json nile.csv"), "p_0"));
    live.iter().zip(whole).for_each(|(&live, whole)| assert_close(live, whole, 1e-9));
    // With nothing left to look ahead to, the filter and the smoother agree.
    assert_close(live[99], column(&folder.run("decode nile.json nile.csv -p"), "p_0")[99], 1e-9);
}

#[test]
fn the_forecast_stays_in_the_low_regime() {
    let forecast = Folder::with_nile().run("forecast nile.json nile.csv --steps 2");
    assert!(forecast.starts_with("step,p_0,p_1,volume_mean,volume_q5,volume_q50,volume_q95\n"));
    let first = |name| column::<f64>(&forecast, name)[0];
    assert_close(first("volume_mean"), 850.76, 0.1);
    assert_close(first("volume_q95") - first("volume_q50"), 1.6449 * 124.45, 0.5);
}

#[test]
fn wrong_arguments_and_wrong_files_are_told_apart() {
    let folder = Folder::with_nile();
    assert_eq!(folder.command("fit nile.csv --states 3-2").output().unwrap().status.code(), Some(2));
    folder.refuses("fit nile.csv --columns flow", &["\"flow\"", "\"volume\""]);
    folder.refuses("score nile.csv nile.json", &["model", "nile.csv"]);
    folder.refuses("score nile.json absent.csv", &["absent.csv"]);
    assert!(folder.run("completions bash").contains("--segments"));
}
