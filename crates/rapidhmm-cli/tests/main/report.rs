//! The report's content. `tests/test_report_browser.py` checks how it looks.

use crate::{Folder, nile_rows};

#[test]
fn the_report_has_every_section_and_the_fitted_means() {
    let folder = Folder::with_nile();
    let page = folder.run("report nile.json nile.csv");
    for section in [
        "states",
        "series",
        "probabilities",
        "distributions",
        "transitions",
        "dwell",
        "parameters",
        "residuals",
    ] {
        assert!(page.contains(&format!("<section id=\"{section}\">")), "{section}");
    }
    assert!(
        page.contains("1097 <small>± 26<") && page.contains("851 <small>± 15<") && page.contains(">1871<")
    );
    assert!(
        !page.contains("NaN")
            && !page.contains("<script")
            && !page.contains("http:")
            && !page.contains("https:")
    );
}

#[test]
fn names_and_symbols_stay_text() {
    let folder = Folder::new();
    let rows = nile_rows(|year, volume| format!("<u>{},{volume},<q>{}", year / 50, volume / 400));
    folder
        .write("data.csv", format!("<em>id,<em>flow,<em>level\n{rows}"))
        .run("fit data.csv -g <em>id --states 2 -o model.json");
    let page = folder.run("report model.json data.csv -g <em>id");
    assert!(page.contains("em&#62;flow") && ["<em>", "<u>", "<q>"].iter().all(|tag| !page.contains(tag)));
}

#[test]
fn the_page_stays_small_for_a_long_series() {
    let folder = Folder::with_nile();
    folder.run("sample nile.json --length 300000 -o long.csv");
    let page = folder.run("report nile.json long.csv");
    assert!(page.len() < 200_000 && page.contains(">100k<"));
}

#[test]
fn the_line_breaks_between_sequences() {
    let folder = Folder::with_nile();
    folder.write(
        "a.csv",
        format!("id,volume\n{}", nile_rows(|year, volume| format!("{},{volume}", year / 1920))),
    );
    let page = folder.run("report nile.json a.csv --group id");
    let line = page.split("<path").find(|path| path.contains("line thin")).unwrap();
    assert_eq!(line.split('>').next().unwrap().matches('M').count(), 2);
}

#[test]
fn a_single_row_or_a_column_of_gaps_still_gives_a_page() {
    let folder = Folder::with_nile();
    for rows in ["1871,1120\n", "1871,\n1872,\n", "1871,900\n1872,900\n"] {
        let page = folder.write("odd.csv", format!("year,volume\n{rows}")).run("report nile.json odd.csv");
        assert!(page.contains("</html>") && !page.contains("NaN"), "{rows}");
    }
}

#[test]
fn the_states_are_described_first() {
    let page = Folder::with_nile().run("report nile.json nile.csv");
    let first = page.split("<section").nth(1).unwrap();
    assert!(first.contains("1097 <small>(sd 134)<") && first.contains("851 <small>(sd 124)<"), "{first}");
}

#[test]
fn every_symbol_is_named_in_full_or_counted() {
    let folder = Folder::new();
    for (symbols, last) in [(5, "put item 4 in the shopping cart"), (12, "5 other symbols")] {
        let rows = nile_rows(|year, _| format!("put item {} in the shopping cart", year % symbols));
        folder.write("a.csv", format!("action\n{rows}")).run("fit a.csv -k 1 -o a.json");
        assert_eq!(folder.run("report a.json a.csv").matches(&format!(">{last}</span>")).count(), 2);
    }
}

#[test]
fn the_summary_and_the_report_say_how_many_starts_reached_the_winner() {
    let folder = Folder::with_nile();
    let fit = folder.json("fit nile.csv -k 2");
    assert!(fit["reached"].as_u64() > Some(1) && fit["doubtful"] == false);
    let told = format!("{} of {} starts reached this optimum", fit["reached"], fit["starts"]);
    for text in [folder.run("fit nile.csv -k 2"), folder.run("report nile.json nile.csv")] {
        assert!(text.contains(&told) && !text.contains("a better one may exist"));
    }

    // The search says nothing about a model that has been changed since.
    let mut file: serde_json::Value = serde_json::from_str(&folder.read("nile.json")).unwrap();
    file["emissions"][0]["parameters"]["mean"]["values"][0][0] = 900.0.into();
    assert!(
        !folder.write("a.json", file.to_string()).run("report a.json nile.csv").contains("starts reached")
    );
}

#[test]
fn a_doubtful_search_is_told_of_in_the_summary_and_the_report() {
    let folder = Folder::with_nile();
    // Eight states are far too many for a hundred rows, so the starts end in many different optima.
    let fit = |seed: &u8| format!("fit nile.csv -k 8 --starts 4 --seed {seed} -o a.json");
    let seed = (0..10).find(|seed| folder.json(&fit(seed))["doubtful"] == true).unwrap();
    let output = folder.command(&fit(&seed)).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("a better one may exist"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("--starts"));
    assert!(folder.run("report a.json nile.csv").contains("a better one may exist"));
}
