//! Nothing is lost: outputs are whole or absent, and never replace an input.

use std::io::Read;
use std::process::Stdio;

use crate::{Folder, NILE, nile_rows};

#[test]
fn an_input_is_never_overwritten() {
    let folder = Folder::with_nile();
    std::fs::hard_link(folder.path("nile.csv"), folder.path("alias.csv")).unwrap();
    for line in [
        "fit nile.csv --states 2 -o ./nile.csv",
        "decode nile.json nile.csv -o nile.json",
        "report nile.json nile.csv -o alias.csv",
    ] {
        folder.refuses(line, &["input"]);
    }
    assert_eq!(folder.read("nile.csv"), NILE);
}

#[test]
fn a_failed_command_leaves_the_old_output_and_nothing_else() {
    let folder = Folder::with_nile();
    folder.write("out.csv", "old").write("bad.csv", NILE.replace("1900,", "1900,x"));
    folder.refuses("decode nile.json bad.csv -o out.csv", &["line 31"]);
    assert_eq!(folder.read("out.csv"), "old");
    assert_eq!(folder.files(), ["bad.csv", "nile.csv", "nile.json", "out.csv"]);
}

#[test]
fn packed_output_reads_back() {
    let folder = Folder::with_nile();
    folder.run("decode nile.json nile.csv -o states.csv.gz");
    assert!(
        folder
            .run("decode nile.json states.csv.gz")
            .starts_with("year,volume,state,state_2\n1871,1120,1,1\n")
    );
}

#[test]
fn a_spreadsheet_finds_no_formula_and_the_model_still_knows_its_symbols() {
    let folder = Folder::new();
    folder.write(
        "data.csv",
        "@call\n".to_owned() + &nile_rows(|_, volume| if volume > 900 { "=1+1" } else { "-x" }.into()),
    );
    folder.run("fit data.csv --states 2 -o model.json");
    folder.run("decode model.json data.csv -o out.csv");
    assert!(folder.read("out.csv").starts_with("'@call,state\n'=1+1,"));
    assert_eq!(folder.run("score model.json out.csv"), folder.run("score model.json data.csv"));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let folder = Folder::with_nile();
    let mut command = folder.command("sample nile.json --length 1000000");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn a_table_opens_in_the_spreadsheet_that_made_its_input() {
    let folder = Folder::with_nile();
    folder.write(
        "local.csv",
        "Year;Volume;Note\n1871;1.120,5;a; b\n1872;963,25;\n".replace("a; b", "\"a; b\""),
    );
    let expected = "Year;Volume;Note;state\n1871;1120,5;\"a; b\";1\n1872;963,25;;1\n";
    assert_eq!(folder.run("decode nile.json local.csv"), expected);
    for line in
        ["decode nile.json local.csv -p", "filter nile.json local.csv", "forecast nile.json local.csv -n 1"]
    {
        let table = folder.run(line);
        assert!(table.contains(";0,") && !table.contains('.'), "{table}");
    }

    folder
        .write("marked.csv", format!("\u{feff}{NILE}"))
        .write("old.csv", [b"ann\xe9e", &NILE.as_bytes()[4..]].concat());
    for (input, start) in [
        ("nile.csv", "year,"),
        ("marked.csv", "\u{feff}year,"),
        ("old.csv --encoding windows-1252", "\u{feff}année,"),
    ] {
        folder.run(&format!("decode nile.json {input} -o out.csv"));
        assert!(folder.read("out.csv").starts_with(start), "{input}");
    }
}

#[test]
fn columns_that_are_not_modelled_are_copied_as_typed() {
    let folder = Folder::with_nile();
    let others = [
        "+4915123",
        "007",
        "1.50",
        "NA",
        "1 234 567",
        "12%",
        " a ",
        "(5)",
        "\"1,5\"",
        "1E5",
        "-",
        "03/04/05",
    ];
    let table = |volume: &str| others.map(|other| format!("{other},{volume}\n")).concat();
    folder.write("a.csv", format!("other,volume\n{}", table("\"$1,120.50\"")));
    assert_eq!(folder.run("decode nile.json a.csv"), format!("other,volume,state\n{}", table("1120.5,1")));
    folder.write("a.csv", "other,volume\n-2+3,1120\n =A1,1120\n");
    assert_eq!(folder.run("decode nile.json a.csv"), "other,volume,state\n'-2+3,1120,1\n' =A1,1120,1\n");
}
