//! Text files as people save them.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{Folder, NILE, NILE_FIT, assert_close, column, nile_rows};

fn thousands(volume: i32, mark: &str) -> String {
    if volume < 1000 { volume.to_string() } else { format!("{}{mark}{:03}", volume / 1000, volume % 1000) }
}

fn with_line(number: usize, text: &str) -> String {
    let mut lines: Vec<_> = NILE.lines().collect();
    lines[number - 1] = text;
    lines.join("\n")
}

#[test]
fn untidy_files_give_the_fit_of_the_clean_one() {
    let table = |header: &str, line: fn(i32, i32) -> String| header.to_owned() + &nile_rows(line);
    let files = [
        ("byte-order mark and CRLF", format!("\u{feff}{}", NILE.replace('\n', "\r\n"))),
        ("CR", NILE.replace('\n', "\r")),
        ("doubled CR", NILE.replace('\n', "\r\r\n")),
        ("tabs", NILE.replace(',', "\t")),
        ("padding", NILE.replace(',', " ,  ")),
        ("blank rows", NILE.replace("1900,", "\n,\n  \n1900,") + "\n,\n,\n"),
        ("title", format!("The Nile at Aswan\n\n{NILE}")),
        ("title with a delimiter", format!("The Nile, at Aswan\n\n{NILE}")),
        ("headings above the names", format!("Time,Flow\n{NILE}")),
        ("pasted from Markdown", format!("```csv\n{NILE}```\n")),
        ("padded title", format!("The Nile,\n{NILE}")),
        ("export details", format!("Exported,2024-03-01\nRows,100\n\n{NILE}")),
        ("comments", format!("# Exported: 2024-03-01\n# From: Aswan\n{NILE}")),
        ("title with no gap", format!("The Nile\n{NILE}")),
        ("dashes for units", NILE.replace("volume\n", "volume\n,-\n")),
        ("units in brackets", NILE.replace("volume\n", "volume\n(AD),(10^8 m3)\n")),
        ("a unit", NILE.replace("volume\n", "volume\n,m³\n")),
        ("Excel's hint", format!("sep=;\n{}", NILE.replace(',', ";"))),
        ("trailing delimiter", NILE.replace('\n', ",\n")),
        ("no header", table("", |year, volume| format!("{year},{volume}"))),
        ("one column", table("", |_, volume| format!("{volume}"))),
        ("one column of decimal commas", table("volume\n", |_, volume| format!("{volume},00"))),
        ("decimal commas", table("year;volume\n", |year, volume| format!("{year};{volume},0"))),
        ("decimal commas, no header", table("", |year, volume| format!("{year};{volume},0"))),
        ("thousands commas", table("y,v\n", |year, volume| format!("{year},\"{}\"", thousands(volume, ",")))),
        ("thousands points", table("y;v\n", |year, volume| format!("{year};{}", thousands(volume, ".")))),
        ("thousands spaces", table("v\n", |_, volume| thousands(volume, " "))),
        ("dates", table("day,volume\n", |year, volume| format!("31.12.{year},{volume}"))),
        ("pandas' index", table(",0\n", |year, volume| format!("{},{volume}", year - 1871))),
        ("pandas' shuffled index", table(",v\n", |year, volume| format!("{},{volume}", year * 37 % 100))),
        ("R's row names", table("\"v\"\n", |year, volume| format!("\"{}\",{volume}", year - 1870))),
        ("NumPy's text", table("# year volume\n", |year, volume| format!("{year:.3e} {volume:.6e}"))),
        ("aligned columns", table("year  volume\n", |year, volume| format!("{year}  {volume:6}"))),
        (
            "quoted cells and CRLF",
            table("\"y\",\"v\"\r\n", |year, volume| format!("\"{year}\",\"{volume}\"\r")),
        ),
        ("idle columns", table("site,v,note,id\n", |year, volume| format!("Aswan,{volume},,r{year}"))),
    ];
    let folder = Folder::new();
    for (name, text) in files {
        let fit = folder.write("data.csv", text).command("fit data.csv --states 2 --json").output().unwrap();
        let found = serde_json::from_slice::<serde_json::Value>(&fit.stdout)
            .ok()
            .and_then(|fit| fit["log_likelihood"].as_f64());
        assert!(
            found.is_some_and(|found| (found - NILE_FIT).abs() < 1e-3),
            "{name}: {found:?} {}",
            String::from_utf8_lossy(&fit.stderr)
        );
    }
}

#[test]
fn other_encodings_are_read_or_named() {
    let folder = Folder::with_nile();
    let clean = folder.run("score nile.json nile.csv");
    let wide: Vec<u8> = format!("\u{feff}{NILE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(folder.write("wide.txt", wide).run("score nile.json wide.txt"), clean);

    folder.write("old.csv", [b"ann\xe9e", &NILE.as_bytes()[4..]].concat());
    folder.refuses("score nile.json old.csv", &["line 1", "--encoding"]);
    assert_eq!(folder.run("score nile.json old.csv --encoding windows-1252"), clean);
}

#[test]
fn a_fault_is_named_with_its_place_and_the_way_out() {
    let folder = Folder::new();
    let cases: [(String, &[&str]); 12] = [
        (with_line(42, "1911,8O1"), &["line 42", "\"volume\"", "8O1"]),
        (with_line(2, "1871,11Z0"), &["line 2", "\"volume\"", "11Z0"]),
        (with_line(9, "1878,inf"), &["line 9", "inf", "--missing"]),
        (with_line(9, "1878,12,30"), &["line 9", "3 cells", "--skip 9"]),
        (with_line(9, "1878,\"1230"), &["line 9", "quotation mark"]),
        (format!("{NILE}Razem,90000\n"), &["line 102", "--skip 102"]),
        (NILE.replace("volume\n", "volume\nfehlt,fehlt\n"), &["line 1", "line 2", "--skip 2"]),
        (
            nile_rows(|year, volume| format!("{year};{:.3}", f64::from(volume) / 100.0)),
            &["line 1", "--decimal"],
        ),
        (format!("year,volume\n{}", "1871,7,1120\n".repeat(9)), &["line 2", "3 cells"]),
        (format!("year,volume\n{}", nile_rows(|year, _| format!("{year},"))), &["no column is left"]),
        ("year,volume\n".into(), &["no rows"]),
        (String::new(), &["empty"]),
    ];
    for (text, words) in cases {
        folder.write("data.csv", text).refuses("fit data.csv --states 2", words);
    }
    folder.write("data.csv", with_line(14, "1883,-3"));
    folder.refuses("fit data.csv --states 2 --family poisson", &["data.csv", "line 14", "-3 is not a count"]);
}

#[test]
fn skipped_lines_are_left_out() {
    let folder = Folder::with_nile();
    folder.write("data.csv", NILE.replace("volume\n", "volume\nAD,m3\n") + "Total,91935\n");
    assert_eq!(folder.run("decode nile.json data.csv --skip 2,103"), folder.run("decode nile.json nile.csv"));
}

#[test]
fn a_missing_value_keeps_its_place_in_time() {
    let folder = Folder::with_nile();
    let expected = folder.write("gap.csv", with_line(30, "1899,")).run("score nile.json gap.csv");
    for spelling in
        ["NA", "n/a", "NaN", "null", "-", "#N/A", "k.A.", "k. a.", "n/d", "N.D.", "#NV", "no data"]
    {
        assert_eq!(
            folder
                .write("gap.csv", with_line(30, &format!("1899,{spelling}")))
                .run("score nile.json gap.csv"),
            expected
        );
    }
    assert_eq!(
        folder.write("gap.csv", with_line(30, "1899,-999.0")).run("score nile.json gap.csv --missing -999"),
        expected
    );

    let lone = nile_rows(|year, volume| if year == 1899 { String::new() } else { volume.to_string() });
    folder.write("lone.csv", format!("volume\n{lone}\n\n"));
    assert_eq!(folder.run("score nile.json lone.csv"), expected);
    assert_eq!(column::<u8>(&folder.run("decode nile.json lone.csv"), "state").len(), 100);
    assert!(folder.run("fit lone.csv --states 2").contains("1 missing"));
    assert!(folder.json("fit lone.csv -k 1")["notes"].to_string().contains("line 30 is empty"));
}

fn cases() -> u32 {
    std::env::var("PROPTEST_CASES").map_or(300, |cases| cases.parse().unwrap())
}

proptest! {
    #![proptest_config(Config { cases: cases(), rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_text_crashes_the_reader(
        pieces in prop::collection::vec("[,;\t \"\n\n\r]|\n|,|[0-9]{1,4}|[.#>é\u{feff}\\-]|volume|NA|Total|sep=|2024-01-02", 0..60),
        flags in prop::sample::select(vec!["", " --header yes", " --header no", " --skip 1-2", " --group x1", " --delimiter space"]),
    ) {
        static MODEL: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| Folder::with_nile().read("nile.json"));
        let folder = Folder::new();
        folder.write("nile.json", &*MODEL).write("data.csv", pieces.concat());
        let output = folder.command(&format!("decode nile.json data.csv{flags}")).output().unwrap();
        prop_assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn points_that_may_group_thousands_are_not_taken_for_decimals() {
    let grouped =
        |volume: i32| if volume < 1000 { volume.to_string() } else { format!("1.{:03}", volume - 1000) };
    let folder = Folder::new();
    folder.write(
        "a.tsv",
        format!("Jahr\tWert\n{}", nile_rows(|year, volume| format!("{year}\t{}", grouped(volume)))),
    );
    folder.refuses("fit a.tsv --states 2", &["1.120", "--decimal"]);
    assert_close(folder.log_likelihood("fit a.tsv --states 2 --decimal comma"), NILE_FIT, 1e-3);
}

#[test]
fn a_group_typed_in_full_width_digits_is_the_same_group() {
    let folder = Folder::new();
    let rows = nile_rows(|year, volume| format!("{},{volume}", if year == 1900 { "７" } else { "7" }));
    folder.write("a.csv", format!("id,volume\n{rows}"));
    assert_close(folder.log_likelihood("fit a.csv --states 2 --group id"), NILE_FIT, 1e-3);
}

#[test]
fn words_for_missing_are_no_symbols() {
    let folder = Folder::new();
    let sky = |year: i32| ["sun", "rain", "k.A.", "sun", "n/d"][year as usize % 5];
    folder.write("sky.csv", format!("year,sky\n{}", nile_rows(|year, _| format!("{year},{}", sky(year)))));
    assert_eq!(folder.json("fit sky.csv --states 1")["columns"][0]["missing"], 40);

    let rows = nile_rows(
        |year, volume| if year % 3 == 0 { format!("{year},{volume}") } else { format!("{year},fehlt") },
    );
    folder.write("rare.csv", format!("year,volume\n{rows}"));
    folder.refuses("fit rare.csv --states 1", &["line 2", "fehlt", "--missing"]);
    assert_eq!(folder.json("fit rare.csv --states 1 --missing fehlt")["columns"][0]["family"], "gaussian");
}

#[test]
fn calendar_columns_are_not_modelled_unless_asked_for() {
    let table = |header: &str, time: fn(i32) -> String| {
        format!("{header},volume\n{}", nile_rows(|year, volume| format!("{},{volume}", time(year - 1871))))
    };
    let folder = Folder::new();
    for text in [
        table("Year,Month", |row| format!("{},{}", 1990 + row / 12, 1 + row % 12)),
        table("Jahr,Monat", |row| format!("{},{}", 1990 + row / 12, 1 + row % 12)),
        table("a,b", |row| format!("{},{}", 1990 + row / 3, ["Jan", "May", "Sep"][row as usize % 3])),
        table("year,quarter", |row| format!("{},{}", 1990 + row / 4, 1 + row % 4)),
        table("week,day_of_week,hour", |row| format!("{},{},{}", 1 + row / 28, row / 4 % 7, row % 4 * 6)),
    ] {
        assert_close(folder.write("a.csv", text).log_likelihood("fit a.csv --states 2"), NILE_FIT, 1e-3);
    }
    assert!(folder.run("fit a.csv --states 2").contains("week, day_of_week, hour"));
    folder.run("fit a.csv --states 2 -o a.json");
    assert!(folder.run("decode a.json a.csv --segments").contains("\n1 0 0,1 6 18,28,"));
    assert_eq!(folder.json("fit a.csv --states 1 --columns hour")["columns"][0]["family"], "gaussian");

    folder.write("a.csv", table("hour,count", |row| format!("{}.5,{}", row * 7 % 24, row * row % 7)));
    assert_eq!(folder.json("fit a.csv --states 1")["columns"].as_array().unwrap().len(), 3);
    folder.write("a.csv", table("year,month", |row| format!("{},{}", 1990 + row / 12, 1 + row % 12)));
    assert!(folder.run("decode a.json a.csv --segments").contains("\n1990-01,1992-04,28,"));
}

#[test]
fn the_model_remembers_the_flags_for_its_own_file_alone() {
    let folder = Folder::with_nile();
    folder.write("old.csv", [b"year,volume\nann\xe9e,eau\n", &NILE.as_bytes()[12..]].concat());
    folder.run("fit old.csv --states 2 --encoding windows-1252 --skip 2 -o old.json");
    let expected = folder.run("decode nile.json nile.csv");
    for line in ["decode old.json old.csv", "decode old.json nile.csv"] {
        assert_eq!(folder.run(line), expected);
    }
    assert_eq!(folder.run("filter old.json old.csv"), folder.run("filter nile.json nile.csv"));
}

#[test]
fn names_that_look_alike_are_joined_or_told_of() {
    let folder = Folder::new();
    let table = |odd: &str| {
        let rows =
            nile_rows(|year, volume| format!("{},{volume}", if year == 1900 { odd } else { "Café 1" }));
        format!("id,volume\n{rows}")
    };
    for same in ["Cafe\u{301} 1", "Café\u{a0}1"] {
        assert_eq!(
            folder.write("a.csv", table(same)).json("fit a.csv --states 1 --group id")["sequences"],
            1
        );
    }
    for (slip, flag) in [("CAFÉ 1", "--group"), ("Café 1.", "--group"), ("café 1", "--columns")] {
        let output = folder
            .write("a.csv", table(slip))
            .command(&format!("fit a.csv --states 1 {flag} id"))
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("{slip:?}")), "{slip}");
    }
}

#[test]
fn a_promised_header_is_still_found_below_a_title() {
    let folder = Folder::new();
    folder.write("a.csv", format!("The Nile,\n{NILE}"));
    assert_eq!(folder.json("fit a.csv --states 1 --header yes")["columns"][0]["name"], "volume");
}

#[test]
fn a_quotation_mark_may_be_a_word_where_cells_are_seldom_quoted() {
    let folder = Folder::new();
    folder.write(
        "a.tsv",
        format!("word\ttag\n{}", "He\tPRON\n\"\tPUNCT\nno\tINTJ\n\"\tPUNCT\n".repeat(30_000)),
    );
    assert_eq!(folder.json("fit a.tsv -k 1")["rows"], 120_000);
    for rows in ["He\n\"no\nway\"\nsaid\n", "7 He\n2 \"\n5 no\n4 \"\n", "7 He A\n2 \" B\n5 no A\n4 \" B\n"] {
        assert_eq!(folder.write("a.txt", rows.repeat(30)).json("fit a.txt -k 1")["rows"], 120, "{rows}");
    }
}

#[test]
fn a_first_row_of_numbers_unlike_the_rest_needs_the_header_flag() {
    let folder = Folder::new();
    let rows = nile_rows(|year, volume| format!("0.{volume},0.{}", year % 7));
    folder.write("a.csv", format!("2019,2020\n{rows}"));
    folder.refuses("fit a.csv -k 1", &["line 1", "--header yes"]);
    assert_eq!(folder.json("fit a.csv -k 1 --header yes -o a.json")["rows"], 100);
    folder.write("a.csv", format!("2019,2020\n{rows}{rows}"));
    assert_eq!(folder.json("score a.json a.csv")["rows"], 200);
}

#[test]
fn missing_values_at_the_top_and_columns_that_begin_late_are_kept() {
    let folder = Folder::new();
    folder.write("a.csv", format!("volume\n\"\"\n\n{}", nile_rows(|_, volume| volume.to_string())));
    assert_eq!(folder.json("fit a.csv -k 1")["rows"], 102);

    let line = |row: usize| {
        format!("{},{}\n", row * 37 % 101, if row < 1200 { "" } else { ["lo", "hi"][row / 7 % 2] })
    };
    folder.write("a.csv", format!("volume,alarm\n{}", (0..2000).map(line).collect::<String>()));
    assert_eq!(folder.json("fit a.csv -k 1")["columns"][1]["family"], "categorical");
}
