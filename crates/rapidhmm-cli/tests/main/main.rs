//! The built command, run on files in a scratch folder.

mod cells;
mod commands;
mod formats;
mod large;
mod order;
mod outputs;
mod report;
mod strays;
mod structure;
mod templates;
mod times;
mod untidy;

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

/// The Nile's yearly flow, with the header `year,volume`.
const NILE: &str = include_str!("../../../../examples/nile.csv");
/// The likelihood of its best fit with two states.
const NILE_FIT: f64 = -629.8045;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder with `nile.csv`, and its fit in `nile.json`.
    fn with_nile() -> Self {
        let folder = Self::new();
        folder.write("nile.csv", NILE).run("fit nile.csv --states 2 -o nile.json");
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rapidhmm"));
        command.args(line.split(' ')).current_dir(self.0.path()).env("TMPDIR", self.0.path());
        command
    }

    /// The output of a command that must succeed.
    fn run(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    fn log_likelihood(&self, line: &str) -> f64 {
        self.json(line)["log_likelihood"].as_f64().unwrap()
    }

    /// Checks that a command fails, with all of these words in its message.
    #[track_caller]
    fn refuses(&self, line: &str, words: &[&str]) {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{line}: {message}");
        assert!(words.iter().all(|word| message.contains(word)), "{line}: {message}");
    }
}

/// The Nile's rows, each written by `line` from its year and volume.
fn nile_rows(line: impl Fn(i32, i32) -> String) -> String {
    let rows = NILE.lines().skip(1).map(|row| row.split_once(',').unwrap());
    rows.map(|(year, volume)| line(year.parse().unwrap(), volume.parse().unwrap()) + "\n").collect()
}

/// One column of CSV that has no quotation marks.
fn column<T: std::str::FromStr<Err: std::fmt::Debug>>(csv: &str, name: &str) -> Vec<T> {
    let place = csv.lines().next().unwrap().split(',').position(|other| other == name).unwrap();
    csv.lines().skip(1).map(|line| line.split(',').nth(place).unwrap().parse().unwrap()).collect()
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "found {found}, expected {expected}");
}
