use super::*;

fn read(text: &str) -> Vec<String> {
    let spell = |format: TimeFormat| {
        jiff::Timestamp::from_microsecond(format.parse(text).unwrap()).unwrap().to_string()
    };
    TimeFormat::fitting(&[text], TimeFormat::all()).into_iter().map(spell).collect()
}

#[test]
fn each_spelling_gives_its_instant() {
    for (text, instant) in [
        ("2024-03-21", "2024-03-21T00:00:00Z"),
        ("2024/3/21 9:30", "2024-03-21T09:30:00Z"),
        ("21.03.2024 09:30:05,25", "2024-03-21T09:30:05.25Z"),
        ("3/21/2024 12:30 AM", "2024-03-21T00:30:00Z"),
        ("Thursday, March 21st, 2024 1:00 pm", "2024-03-21T13:00:00Z"),
        ("Thu, 21 Mar 2024 09:30:00 +0100", "2024-03-21T08:30:00Z"),
        ("2024-03-21T09:30:00.123456789-05:30", "2024-03-21T15:00:00.123456Z"),
        ("2024-03-21 09:30:00+01", "2024-03-21T08:30:00Z"),
        ("2024-03-21T09:30:00+01:00[Europe/Berlin]", "2024-03-21T08:30:00Z"),
        ("2024-03-21 09:30 PDT", "2024-03-21T16:30:00Z"),
        ("2024-01-21 09:30 EST", "2024-01-21T14:30:00Z"),
        ("March 21, 2024 at 9:30 p.m. (EST)", "2024-03-22T02:30:00Z"),
        ("21. März 2024 09:30 Uhr", "2024-03-21T09:30:00Z"),
        ("21 de diciembre de 2024", "2024-12-21T00:00:00Z"),
        ("21 juil. 2024", "2024-07-21T00:00:00Z"),
        ("2024-03-21_09-30-05", "2024-03-21T09:30:05Z"),
        ("2024-03-21 13:30:05:250 America/Lima", "2024-03-21T13:30:05.25Z"),
        ("20240321T093000", "2024-03-21T09:30:00Z"),
        ("21/Mar/2024:09:30:00 +0000", "2024-03-21T09:30:00Z"),
        ("Thu Mar 21 09:30:00 2024", "2024-03-21T09:30:00Z"),
        ("2024年3月21日", "2024-03-21T00:00:00Z"),
        ("21MAR2024", "2024-03-21T00:00:00Z"),
        ("Sept 2024", "2024-09-01T00:00:00Z"),
        ("1954Q3", "1954-07-01T00:00:00Z"),
        ("2024-W02", "2024-01-08T00:00:00Z"),
        ("1 days 01:00:00", "1970-01-02T01:00:00Z"),
    ] {
        assert_eq!(read(text), [instant], "{text}");
    }
}

#[test]
fn summer_time_keeps_the_hours_in_order_as_the_clocks_go_back() {
    let format = TimeFormat::Date(DATES[0]);
    for [before, after] in [["01:30 EDT", "01:00 EST"], ["02:30 CEST", "02:00 CET"]] {
        let [before, after] =
            [before, after].map(|time| format.parse(&format!("2024-11-03 {time}")).unwrap());
        assert_eq!(after - before, HOUR / 2);
    }
}

#[test]
fn what_only_resembles_a_time_is_none() {
    for text in [
        "2024",
        "1.2.3",
        "10.0.0.1",
        "elk-115",
        "May",
        "10-20",
        "marker 3",
        "2024-02-30",
        "3:1",
        "9:30 or so",
    ] {
        assert!(!is_time(text), "{text}");
    }
}

#[test]
fn a_column_is_read_as_its_cells_are() {
    let format = TimeFormat::Date(DATES[0]);
    for first in ["2024-03-21 19:58:47", "2024-03-21 11:58:47 PM", "2024-03-21T19:58:47.5+01:00"] {
        for (place, other) in (0..first.len()).flat_map(|place| (' '..='~').map(move |other| (place, other)))
        {
            let (second, mut ticks) = (format!("{}{other}{}", &first[..place], &first[place + 1..]), [0; 2]);
            let is_read = format.parse_column(&[Cell::Text(first), Cell::Text(&second)], 1, &mut ticks);
            // A cell that the quick path declines is parsed on its own.
            assert!(is_read || second != first);
            assert!(!is_read || Some(ticks[1]) == format.parse(&second), "{second}");
        }
    }
}
