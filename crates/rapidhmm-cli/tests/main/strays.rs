//! Notes, totals and other rows that are not data.

use std::fmt::Write;

use crate::{Folder, NILE, NILE_FIT, assert_close, column, nile_rows};

fn with_row(table: &str, after_line: usize, row: &str) -> String {
    let mut lines: Vec<_> = table.lines().collect();
    lines.insert(after_line, row);
    lines.join("\n") + "\n"
}

#[test]
fn a_note_amid_timed_rows_is_left_out_and_told_of_once() {
    let folder = Folder::with_nile();
    let clean = format!("year,volume,remark\n{}", nile_rows(|year, volume| format!("{year},{volume},")));
    let expected = folder.write("a.csv", &clean).run("decode nile.json a.csv -p");
    for note in [
        "Dam built,,",
        "Maintenance",
        ",,new gauge",
        ",gauge was moved,",
        "Dam built in 1899, new datum",
        "# 5, 6",
    ] {
        let output = folder
            .write("a.csv", with_row(&clean, 29, note))
            .command("decode nile.json a.csv -p")
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), expected, "{note}: {message}");
        assert_eq!(message.matches("line 30").count(), 1, "{note}");
    }
    folder.write("a.csv", with_row(&clean, 29, "1899,,gauge was broken"));
    assert_eq!(folder.json("score nile.json a.csv")["rows"], 101);
    folder.write("a.csv", with_row(&clean, 29, "1899: dam built,,"));
    folder.refuses("score nile.json a.csv", &["line 30", "--skip 30", "--keep 30"]);
}

#[test]
fn words_alone_amid_untimed_rows_may_be_a_note_or_a_gap() {
    let folder = Folder::with_nile();
    let clean = format!("site,volume,remark\n{}", nile_rows(|_, volume| format!("Aswan,{volume},")));
    for note in ["Dam built here,,", ",,broken"] {
        folder.write("a.csv", with_row(&clean, 29, note));
        folder.refuses("score nile.json a.csv", &["line 30", "--skip 30", "--keep 30"]);
        assert_eq!(folder.run("score nile.json a.csv --skip 30"), folder.run("score nile.json nile.csv"));
        assert_eq!(folder.json("score nile.json a.csv --keep all")["rows"], 101);
    }
    folder.write("a.csv", with_row(&clean, 29, "Aswan,,"));
    assert_eq!(folder.json("score nile.json a.csv")["rows"], 101);
}

#[test]
fn totals_are_known_by_their_sums_whatever_their_label() {
    let table = |header: &str, line: fn(i32, i32) -> String| format!("{header}\n{}", nile_rows(line));
    let dated = table("Tag;Wert", |year, volume| format!("01.07.{year};{volume}"));
    let sited = table("site,volume", |_, volume| format!("Aswan,{volume}"));
    let named = table("id,volume", |year, volume| format!("r{year},{volume}"));
    let lone = table("volume", |_, volume| volume.to_string());
    let folder = Folder::new();
    for (table, footer) in [
        (NILE, "Total,91935"),
        (NILE, "Least,456\nMost,1370\nTotal,91935"),
        (NILE, "\nSource: Cobb (1978)"),
        (NILE, "\n\"Source: the river office, 1978\""),
        (&dated, "Gesamtergebnis;91935\nDurchschnitt;919"),
        (&dated, ";91935\nQuelle: Amt;"),
        (&sited, "Yhteensä,91935"),
        (&sited, "Razem,91935\nSource: the river office,"),
        (&sited, "Source: the river office,"),
        (&named, "Ukupno,91935\nProsjek,919.4"),
        (&lone, "\n91935"),
        (&lone, "\nSource: the river office"),
    ] {
        let fit = folder.write("a.csv", format!("{table}{footer}\n")).json("fit a.csv --states 2");
        assert_eq!(fit["rows"], 100, "{footer}");
        assert_close(fit["log_likelihood"].as_f64().unwrap(), NILE_FIT, 1e-3);
    }
    folder
        .write("a.csv", format!("{lone}91935\n"))
        .refuses("fit a.csv --states 1", &["line 102", "--skip 102"]);
    assert_eq!(folder.json("fit a.csv --states 1 --keep 102")["rows"], 101);

    for text in [
        format!("{dated}Jahr 1970;740\nEnde;\n"),
        format!("{sited}Razem,90000\nThe end,\n"),
        format!("{sited}Keskiarvo,919.35\nThe end,\n"),
        format!("{sited}Least,456\nRazem,91935\n"),
        format!("{sited}shut down,\nThe end,\n"),
    ] {
        folder.write("a.csv", text).refuses("fit a.csv --states 2", &["line 102", "--skip 102-103"]);
        assert_close(folder.log_likelihood("fit a.csv --states 2 --skip 102-103"), NILE_FIT, 1e-3);
    }
}

#[test]
fn a_last_row_that_only_happens_to_fit_is_data() {
    let folder = Folder::new();
    for text in
        ["n\n0\n1\n0\n0\n1\n0\n2\n", "n\n1\n2\n3\n1\n2\n3\n2\n", "s,n\na,1\na,3\nb,2\nb,1\nb,3\nb,2\nc,2\n"]
    {
        assert_eq!(folder.write("a.csv", text).json("fit a.csv --states 1")["rows"], 7, "{text}");
    }
}

#[test]
fn a_row_that_is_dated_or_numbered_like_the_rest_is_never_dropped() {
    let folder = Folder::with_nile();
    let dated = format!("day,volume\n{}", nile_rows(|year, volume| format!("{year}-07-01,{volume}")));
    for text in [format!("{NILE}1971,91935\n"), format!("{dated}1971-07-01,91935\n")] {
        assert_eq!(folder.write("a.csv", text).json("score nile.json a.csv")["rows"], 101);
    }
    for last in ["1971-07-01,8O1", "1971-13-01,800", "1971-07-01", ",800\nTotal,92735"] {
        folder.write("a.csv", format!("{dated}{last}\n")).refuses("score nile.json a.csv", &["line 102"]);
    }
}

#[test]
fn totals_are_found_wherever_the_blocks_end() {
    let folder = Folder::with_nile();
    // The second size puts the end of the first block inside the footer.
    for rows in [300_000, 65_534] {
        let (mut text, mut sum) = (String::from("volume\n"), 0);
        for volume in (0..rows).map(|row| 800 + row * 37 % 101) {
            writeln!(text, "{volume}").unwrap();
            sum += volume;
        }
        folder.write("a.csv", format!("{text}\n{sum}\nSource: the river office\n"));
        assert_eq!(folder.run("decode nile.json a.csv").lines().count(), rows + 1);
    }
}

/// The Nile's volumes by day, with a row after each 25 that `label` begins and their sum ends.
fn with_subtotals(label: fn(i32) -> String, padding: &str) -> String {
    let (mut text, mut sum) = (format!("day,volume{padding}\n"), 0);
    for (row, volume) in (0..).zip(column::<i32>(NILE, "volume")) {
        writeln!(text, "2021-{:02}-{:02},{volume}{padding}", 1 + row / 25, 1 + row % 25).unwrap();
        sum += volume;
        if row % 25 == 24 {
            writeln!(text, "{},{}{padding}", label(1 + row / 25), std::mem::take(&mut sum)).unwrap();
        }
    }
    text
}

#[test]
fn subtotals_are_left_out_by_their_label_and_refused_without_one() {
    let labels: [fn(i32) -> String; 3] = [
        |month| format!("{} Total", ["Jan", "Feb", "Mar", "Apr"][month as usize - 1]),
        |month| format!("2021-{month:02} TOTAL"),
        |_| "Subtotal".into(),
    ];
    let folder = Folder::with_nile();
    let clean = folder.run("score nile.json nile.csv");
    for (label, padding) in labels.into_iter().flat_map(|label| [(label, ""), (label, ",,")]) {
        folder.write("a.csv", with_subtotals(label, padding) + &format!("Grand Total,91935{padding}\n"));
        assert_eq!(folder.run("score nile.json a.csv"), clean, "{}", label(1));
    }
    for label in [|_| "Yhteensä".into(), |_| String::new()] as [fn(i32) -> String; 2] {
        folder
            .write("a.csv", with_subtotals(label, ""))
            .refuses("score nile.json a.csv", &["line 27", "--skip 27"]);
        assert_eq!(folder.run("score nile.json a.csv --skip 27,53,79,105"), clean);
    }
}

#[test]
fn any_other_row_without_a_time_is_refused() {
    let (folder, table) = (Folder::with_nile(), with_subtotals(|_| "Total".into(), ",,"));
    for time in ["Adjustment", "", "NA", "2021", "Q1 2021", "2021-01-09 revised figure"] {
        folder.write("a.csv", with_row(&table, 9, &format!("{time},1100,,")));
        folder.refuses("score nile.json a.csv", &["line 10", "in place of a time", "--skip 10", "--keep 10"]);
        assert_eq!(folder.json("score nile.json a.csv --keep 10")["rows"], 101);
    }
}

#[test]
fn rows_of_units_are_left_out_whatever_they_say() {
    let folder = Folder::with_nile();
    let rows = nile_rows(|year, volume| format!("{year},{volume},{}", volume % 7));
    for units in [",degC,", ",A,V", "AD,hPa,V\n,Avg,Max"] {
        folder.write("a.csv", format!("year,volume,rest\n{units}\n{rows}"));
        assert_eq!(folder.run("score nile.json a.csv"), folder.run("score nile.json nile.csv"), "{units}");
    }
}

#[test]
fn subtotals_of_a_table_with_no_times_must_add_up() {
    let folder = Folder::with_nile();
    let table = with_subtotals(|_| "Aswan Total".into(), "");
    let site = |line: &str| {
        if line.starts_with("2021") { format!("Aswan{}\n", &line[10..]) } else { format!("{line}\n") }
    };
    folder.write("a.csv", table.lines().map(site).collect::<String>() + "Grand Total,91935\n");
    assert_eq!(folder.run("score nile.json a.csv"), folder.run("score nile.json nile.csv"));

    let rows =
        nile_rows(|year, volume| format!("{},{volume}", if year % 9 == 0 { "total" } else { "partial" }));
    assert_eq!(
        folder.write("a.csv", format!("eclipse,volume\n{rows}")).json("score nile.json a.csv")["rows"],
        100
    );
}
