//! Rows that are not in the order of time.

use crate::{Folder, NILE, NILE_FIT, assert_close, nile_rows};

fn reversed(table: &str) -> String {
    table
        .lines()
        .take(1)
        .chain(table.lines().skip(1).collect::<Vec<_>>().into_iter().rev())
        .map(|line| format!("{line}\n"))
        .collect()
}

#[test]
fn a_newest_first_file_gives_the_results_of_the_sorted_one() {
    type Spell = fn(i32) -> String;
    let spellings: [(_, Spell); 8] = [
        ("day", |row| format!("2023-{:02}-{:02}", 1 + row / 28, 1 + row % 28)),
        ("day", |row| format!("{}/{}/{}", 1 + row / 10 % 3, 1 + row % 10, 2020 + row / 30)),
        ("day", |row| format!("{}.{}.23", 1 + row % 28, 1 + row / 28)),
        ("day", |row| format!("{} {}", ["Jan", "Apr", "Dec"][row as usize % 3], 1990 + row / 3)),
        ("day,at", |row| {
            format!(
                "3/{}/2024,{}:00 {}",
                1 + row / 24,
                (row + 11) % 12 + 1,
                ["AM", "PM"][row as usize / 12 % 2]
            )
        }),
        ("year,month", |row| format!("{},{}", 1990 + row / 12, 1 + row % 12)),
        ("year", |row| (1871 + row).to_string()),
        ("timestamp", |row| (1_700_000_000 + 60 * row).to_string()),
    ];
    let folder = Folder::with_nile();
    for (header, time) in spellings {
        let table = format!(
            "{header},volume\n{}",
            nile_rows(|year, volume| format!("{},{volume}", time(year - 1871)))
        );
        folder.write("old.csv", &table).write("new.csv", reversed(&table));
        let both = |line: &str| ["old.csv", "new.csv"].map(|file| folder.run(&format!("{line} {file}")));
        for [old, new] in ["forecast -n 2 nile.json", "decode --segments nile.json"].map(both) {
            assert_eq!(old, new, "{}", time(0));
        }
        let [old, new] = both("decode -p nile.json");
        assert_eq!(old, reversed(&new));
    }
    assert_close(folder.log_likelihood("fit new.csv --states 2"), NILE_FIT, 1e-3);
    assert!(folder.log_likelihood("score nile.json new.csv --file-order") < NILE_FIT - 10.0);

    let filtered = |table: String| crate::column::<f64>(&table, "p_0");
    let old = filtered(folder.run("filter nile.json old.csv"));
    for (new, old) in filtered(reversed(&folder.run("filter nile.json new.csv"))).into_iter().zip(old) {
        assert_close(new, old, 1e-6);
    }
    let piped = folder
        .command("filter nile.json -")
        .stdin(std::fs::File::open(folder.path("new.csv")).unwrap())
        .output()
        .unwrap();
    assert!(!piped.status.success() && String::from_utf8_lossy(&piped.stderr).contains("newest first"));
}

#[test]
fn each_sequence_is_turned_round_on_its_own() {
    let folder = Folder::with_nile();
    let adjacent = ["a", "b"].map(|id| nile_rows(|year, volume| format!("{id},{year},{volume}"))).concat();
    for rows in [adjacent, nile_rows(|year, volume| format!("a,{year},{volume}\nb,{year},{volume}"))] {
        folder.write("a.csv", reversed(&format!("id,year,volume\n{rows}")));
        assert_close(folder.log_likelihood("score nile.json a.csv -g id"), 2.0 * NILE_FIT, 1e-3);
    }
}

#[test]
fn an_unclear_direction_is_refused() {
    let folder = Folder::with_nile();
    folder.write("a.csv", reversed(&NILE.replace("year", "left").replace("\n1", "\n")));
    folder.refuses("score nile.json a.csv", &["\"left\"", "--newest-first", "--file-order"]);
    assert_close(folder.log_likelihood("score nile.json a.csv --newest-first"), NILE_FIT, 1e-3);

    let rows = nile_rows(|year, volume| format!("{},{volume},{}", year - 1870, 1970 - year));
    folder.write("a.csv", format!("cycle,volume,left\n{rows}"));
    assert_close(folder.log_likelihood("score nile.json a.csv"), NILE_FIT, 1e-3);

    // Two exports, one after the other, of which the first is longer than the sample.
    let rows =
        (0..1500).rev().chain((1500..1600).rev()).map(|time| format!("{time},{}\n", 800 + time * 37 % 101));
    folder.write("a.csv", format!("time,volume\n{}", rows.collect::<String>()));
    folder.refuses("score nile.json a.csv", &["not throughout", "--file-order"]);
}

#[test]
fn mixed_sequences_prompt_for_a_group_and_a_voltage_never_does() {
    let folder = Folder::new();
    for (name, first, second) in [("user_id", "1001", "1002"), ("river", "Blue", "White")] {
        let rows = nile_rows(|year, volume| {
            format!("{year}-07-01,{first},{volume}\n{year}-07-01,{second},{volume}")
        });
        folder.write("a.csv", format!("day,{name},volume\n{rows}"));
        for line in ["fit a.csv -k 2", "fit a.csv -k 2 -c volume"] {
            folder.refuses(line, &[&format!("--group {name}"), "--one-sequence"]);
        }
        assert_eq!(folder.json("fit a.csv -k 1 --one-sequence")["sequences"], 1);
        assert_close(folder.log_likelihood(&format!("fit a.csv -k 2 -g {name}")), 2.0 * NILE_FIT, 1e-3);
    }
    for (name, volts, is_prompted) in [("trial", 1.0, true), ("mV", 3600.0, false), ("V", 3.6, false)] {
        let rows = nile_rows(|year, volume| format!("{},{volume}", volts + f64::from((year - 1871) / 25)));
        folder.write("a.csv", format!("{name},volume\n{rows}"));
        let fit = folder.command("fit a.csv -k 1 -f categorical").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&fit.stderr).contains("--group"), is_prompted, "{name}");
    }
}
