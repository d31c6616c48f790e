//! Cells that do not mean what they seem to.

use crate::{Folder, NILE, column, nile_rows};

fn with_cell(text: &str) -> String {
    NILE.replace("1899,774", &format!("1899,{text}"))
}

#[test]
fn a_fill_code_is_refused_until_it_is_called_missing_or_real() {
    let folder = Folder::with_nile();
    let gap = folder.write("a.csv", with_cell("")).run("score nile.json a.csv");
    for code in ["-999", "-999.9", "-99.9", "9999", "-32768", "1e+20"] {
        folder.write("a.csv", with_cell(code));
        for line in ["fit a.csv -k 2", "score nile.json a.csv", "filter nile.json a.csv"] {
            folder.refuses(line, &["line 30", &format!("--missing {code}"), &format!("--real {code}")]);
        }
        assert_eq!(folder.run(&format!("score nile.json a.csv --missing {code}")), gap);
    }
    folder.write("a.csv", with_cell("9999")).run("fit a.csv -k 2 --real 9999 -o real.json");
    assert_eq!(folder.json("score real.json a.csv")["rows"], 100);
    assert_eq!(folder.write("a.csv", with_cell("999.9")).json("fit a.csv -k 1")["columns"][0]["missing"], 0);

    folder.write("a.csv", with_cell("-999").replace("1900,840", "1900,-9999").replace("1901,874", "1901,NA"));
    folder.refuses("fit a.csv -k 1 --missing -999", &["line 31", "--missing -999,-9999"]);
    assert_eq!(folder.json("fit a.csv -k 1 --missing -999,-9999")["columns"][0]["missing"], 3);
}

#[test]
fn magnitudes_are_read_where_they_cannot_be_units() {
    let table = |cell: fn(i32) -> String| {
        format!("year,volume\n{}", nile_rows(|year, volume| format!("{year},{}", cell(volume))))
    };
    let folder = Folder::new();
    let expected =
        folder.write("a.csv", table(|volume| format!("{volume}000"))).log_likelihood("fit a.csv -k 2");
    for text in [
        table(
            |volume| if volume < 1000 { format!("{volume}.00K") } else { format!("1.{:03}M", volume - 1000) },
        ),
        table(|volume| format!("${volume}k")),
    ] {
        assert_eq!(folder.write("a.csv", text).log_likelihood("fit a.csv -k 2"), expected);
    }
    folder.write("a.csv", table(|volume| format!("{volume}K")));
    folder.refuses("fit a.csv -k 2", &["line 2", "1120K", "--magnitudes"]);
    assert_eq!(folder.log_likelihood("fit a.csv -k 2 --magnitudes"), expected);

    folder.write("a.csv", with_cell("7K")).refuses("fit a.csv -k 2", &["line 30", "7K"]);
    folder
        .write("a.csv", table(|volume| format!("{volume}kg")))
        .refuses("fit a.csv -k 2", &["1120kg", "letters"]);
    folder.write("a.csv", table(|volume| format!("{}B", volume % 3)));
    assert_eq!(folder.json("fit a.csv -k 1")["columns"][0]["family"], "categorical");
    folder.refuses("fit a.csv -k 1 -f log-normal", &["log-normal", "text"]);
}

#[test]
fn a_dash_is_zero_in_an_accounting_format() {
    let folder = Folder::with_nile();
    let [zero, gap] =
        ["0", ""].map(|cell| folder.write("a.csv", with_cell(cell)).run("score nile.json a.csv"));
    for cell in [" -   ", "\" -   \"", "\" $-   \"", "- €"] {
        assert_eq!(folder.write("a.csv", with_cell(cell)).run("score nile.json a.csv"), zero, "{cell}");
        assert_eq!(column::<i32>(&folder.run("decode nile.json a.csv"), "volume")[28], 0);
    }
    folder.write("a.csv", with_cell("-").replace("1900,840", "1900,(840)"));
    folder.refuses("score nile.json a.csv", &["line 30", "--zero -", "--missing -"]);
    folder.write("a.csv", with_cell("-").replace(",1", ",$1"));
    folder.refuses("score nile.json a.csv", &["line 30", "--zero -", "--missing -"]);
    assert_eq!(folder.run("score nile.json a.csv --zero -"), zero);
    assert_eq!(folder.run("score nile.json a.csv --missing -"), gap);
}

#[test]
fn a_bad_cell_is_given_the_way_out_that_fits() {
    let folder = Folder::new();
    let untimed = format!(
        "a,b\n{}",
        nile_rows(|year, volume| if year == 1899 {
            "A,V".into()
        } else {
            format!("{volume},{}", volume % 7)
        })
    );
    for (text, fitting, harmful) in [
        (with_cell("OVER"), "--missing OVER", "--skip"),
        (with_cell("T"), "--zero T", "categorical"),
        (with_cell("7O4"), "correct it", "--skip"),
        (untimed, "--skip 30", "categorical"),
    ] {
        let message = folder.write("a.csv", text).command("fit a.csv -k 1").output().unwrap().stderr;
        let message = String::from_utf8(message).unwrap();
        assert!(message.contains(fitting) && !message.contains(harmful), "{message}");
    }
}

#[test]
fn a_missing_code_may_hold_for_one_column() {
    let folder = Folder::new();
    let row = |year: i32, _| match year % 10 {
        0 => "99,99,calm".into(),
        other => format!("{other},{},{}", 90 + other, 1 + other),
    };
    folder.write("a.csv", format!("wind,humidity,gust\n{}", nile_rows(row)));
    let fit = folder.json("fit a.csv -k 1 --covariance diag --missing wind=99,gust=calm -o a.json");
    assert_eq!([0, 1, 2].map(|column| fit["columns"][column]["missing"].as_u64().unwrap()), [10, 0, 10]);
    assert_eq!(folder.json("score a.json a.csv")["log_likelihood"], fit["log_likelihood"]);
    folder.refuses("fit a.csv -k 1 --missing wnid=99,calm", &["wnid"]);
}
