//! Which column is the time, and how it is spelled.

use crate::{Folder, NILE_FIT, assert_close, column, nile_rows};

/// The Nile's volumes from the last to the first, with a time for each row.
fn newest_first(header: &str, time: impl Fn(i32) -> String) -> String {
    let rows = nile_rows(|year, volume| format!("{},{volume}", time(year - 1871)));
    format!("{header},volume\n{}\n", rows.lines().rev().collect::<Vec<_>>().join("\n"))
}

#[test]
fn any_spelling_of_falling_times_is_read_oldest_first_and_told_of() {
    let spellings: [fn(i32) -> String; 7] = [
        |row| format!("2023-{:02}-{:02} 16:00:00 EST", 1 + row / 28, 1 + row % 28),
        |row| format!("2023{:02}{:02}T160000", 1 + row / 28, 1 + row % 28),
        |row| format!("\"{} {}, 2023\"", ["January", "Feb", "Sept", "Dec"][row as usize / 28], 1 + row % 28),
        |row| format!("{}/{}/{:02}", 1 + row % 12, 15, (95 + row / 12) % 100),
        |row| format!("{}Q{}", 1990 + row / 4, 1 + row % 4),
        |row| format!("2024-10-27 02:{:02}:00+0{}:00", row % 50, 2 - row / 50),
        |row| format!("{}:{:02}:00.5", 23 + row / 50, row % 50),
    ];
    let folder = Folder::new();
    for time in spellings {
        let fit = folder.write("a.csv", newest_first("when", time)).json("fit a.csv -k 2");
        assert_close(fit["log_likelihood"].as_f64().unwrap(), NILE_FIT, 1e-3);
        assert!(fit["time"][0] == "when" && fit["notes"].to_string().contains("oldest first"), "{}", time(0));
    }
}

#[test]
fn times_that_do_not_parse_need_a_format_which_the_model_remembers() {
    let folder = Folder::new();
    folder.write("a.csv", newest_first("date", |row| format!("2023년{}월{}일", 1 + row / 28, 1 + row % 28)));
    folder.refuses("fit a.csv -k 2", &["\"date\"", "--time-format", "--file-order"]);
    folder.refuses("fit a.csv -k 2 --time-format %d/%m/%Y", &["--time-format"]);
    folder.run("fit a.csv -k 2 --time-format %Y년%m월%d일 -o a.json");
    assert_close(folder.log_likelihood("score a.json a.csv"), NILE_FIT, 1e-3);

    type Spelling = fn(i32) -> String;
    let unknown: [(_, Spelling); 3] = [
        ("date", |row| format!("2023-{:03}", 1 + row)),
        ("time", |row| format!("00:00:{:02}:{:02}", row / 30, row % 30)),
        ("a", |row| format!("09:30 {}/{}/2023", 1 + row % 28, 1 + row / 28)),
    ];
    for (name, time) in unknown {
        folder.write("a.csv", newest_first(name, time)).refuses("fit a.csv -k 2", &["--time-format"]);
    }

    folder.write("a.csv", newest_first("day", |row| format!("{:02}{:02}2023", 1 + row % 28, 1 + row / 28)));
    assert_close(folder.log_likelihood("fit a.csv -k 2 --time day --time-format %d%m%Y"), NILE_FIT, 1e-3);
}

#[test]
fn rows_below_the_first_thousand_settle_whether_the_day_comes_first() {
    let folder = Folder::with_nile();
    for is_day_first in [true, false] {
        let line = |row: usize| {
            let (day, month) = (1 + row / 200 % 28, 1 + row / 5600);
            let [a, b] = if is_day_first { [day, month] } else { [month, day] };
            format!(
                "{a:02}/{b:02}/2024 {:02}:{:02},{}\n",
                row % 200 / 60,
                row % 200 % 60,
                800 + row * 37 % 101
            )
        };
        folder.write("a.csv", format!("time,volume\n{}", (0..8000).map(line).collect::<String>()));
        assert_eq!(folder.run("score nile.json a.csv"), folder.run("score nile.json a.csv --file-order"));
    }
}

#[test]
fn dates_that_could_be_sorted_in_two_ways_are_refused() {
    let folder = Folder::with_nile();
    let rows = nile_rows(|year, volume| format!("{}/{}/2024,{volume}", 1 + year * 7 % 12, 1 + year * 3 % 11));
    folder.write("a.csv", format!("date,volume\n{rows}"));
    folder.refuses("score nile.json a.csv --sort", &["day or the month", "--time-format"]);
    let [day_first, month_first] = ["%d/%m/%Y", "%m/%d/%Y"]
        .map(|codes| folder.run(&format!("score nile.json a.csv --sort --time-format {codes}")));
    assert_ne!(day_first, month_first);
}

#[test]
fn shuffled_rows_are_refused_or_sorted_and_answered_in_their_own_order() {
    let (folder, sorted) = (Folder::with_nile(), nile_rows(|year, volume| format!("{year}-07-01,{volume}")));
    let lines: Vec<_> = sorted.lines().collect();
    folder.write(
        "a.csv",
        (0..100).fold("date,volume\n".to_owned(), |text, row| text + lines[row * 37 % 100] + "\n"),
    );
    folder.refuses("score nile.json a.csv", &["line 5", "--sort", "--file-order"]);
    assert_close(folder.log_likelihood("score nile.json a.csv --sort"), NILE_FIT, 1e-3);
    for command in ["decode -p", "filter"] {
        let [shuffled, expected] = ["a.csv --sort", "nile.csv"]
            .map(|file| column::<f64>(&folder.run(&format!("{command} nile.json {file}")), "p_0"));
        assert!((0..100).all(|row| shuffled[row] == expected[row * 37 % 100]), "{command}");
    }
}

#[test]
fn columns_that_a_large_file_does_not_need_may_hold_anything() {
    let folder = Folder::with_nile();
    let table = |header: &str, more: fn(usize) -> String| {
        let line = |row: usize| format!("{},{}{}\n", 60_000 - row, 800 + row * 37 % 101, more(row));
        format!("time,volume{header}\n{}", (0..60_000).map(line).collect::<String>())
    };
    let more = |row: usize| {
        format!(",{},k{row}", if row == 50_000 { "8O1".into() } else { (row * 7 % 13).to_string() })
    };
    folder.write("lean.csv", table("", |_| String::new())).write("wide.csv", table(",other,key", more));
    assert_eq!(folder.run("score nile.json wide.csv"), folder.run("score nile.json lean.csv"));
    assert_ne!(folder.run("score nile.json wide.csv"), folder.run("score nile.json wide.csv --file-order"));
}
