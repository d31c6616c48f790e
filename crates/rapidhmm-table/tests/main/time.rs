//! Which column is the time, and in what order the rows are read.

use rapidhmm_table::{FrontEnd, Reading, Request, RowOrder, TimeKind, parse_iso};

use crate::*;

type Spelling = fn(fn(usize) -> usize) -> Vec<(&'static str, Cells)>;

/// Ways to write a time, given the step in time at each row. The columns come from the coarsest to the finest.
const SPELLINGS: [Spelling; 13] = [
    |at| {
        vec![
            ("week", whole(|row| 1 + at(row) / 28)),
            ("dow", whole(|row| at(row) / 4 % 7)),
            ("hour", whole(|row| at(row) % 4 * 6)),
        ]
    },
    |at| vec![("day", text(|row| day(at(row))))],
    |at| {
        vec![("stamp", text(|row| format!("2024-10-27T00:{:02}:00+0{}:00", at(row) % 60, 2 - at(row) / 60)))]
    },
    |at| vec![("month", text(|row| format!("{}-{:02}", 1990 + at(row) / 12, 1 + at(row) % 12)))],
    |at| vec![("day", text(|row| day(at(row) / 24))), ("at", text(|row| format!("{:02}:30", at(row) % 24)))],
    |at| vec![("day", text(|row| day(at(row) / 2))), ("hour", whole(|row| 12 * (at(row) % 2)))],
    |at| vec![("year", whole(|row| 1990 + at(row) / 12)), ("month", whole(|row| 1 + at(row) % 12))],
    |at| vec![("Jahr", whole(|row| 1990 + at(row) / 12)), ("Monat", whole(|row| 1 + at(row) % 12))],
    |at| vec![("a", whole(|row| 1990 + at(row) / 3)), ("b", text(|row| ["Jan", "May", "Sep"][at(row) % 3]))],
    |at| vec![("day", whole(|row| 1 + at(row) / 24)), ("hour", whole(|row| at(row) % 24))],
    |at| vec![("clock", text(|row| format!("{:02}:00", at(row) % 24)))],
    |at| vec![("openTime", numbers(|row| 1.7e9 + (at(row) as f64).powf(1.3)))],
    |at| vec![("year", whole(|row| 1871 + at(row)))],
];

#[test]
fn every_spelling_of_time_is_set_apart_and_read_oldest_first() {
    for spelling in SPELLINGS {
        for at in [(|row| row) as fn(usize) -> usize, backwards] {
            let mut cells = spelling(at);
            let expected: Vec<_> = cells.iter().map(|column| column.0).collect();
            cells.push(("x", noise()));
            cells.reverse();
            let reading = read(&cells, &Request::for_fit()).unwrap();
            assert_eq!(names(&reading, reading.time_columns()), expected);
            assert_eq!(names(&reading, reading.rest()), ["x"], "{expected:?}");
            assert_eq!(order(&reading), Vec::from_iter((0..ROWS).map(at)), "{expected:?}");
            assert_eq!(reading.notes().iter().any(|note| note.is_warning), at(0) > 0, "{expected:?}");
        }
    }
}

#[test]
fn measurements_are_no_time_whatever_their_names() {
    let cells = [
        ("day", whole(|row| scrambled(row, 30))),
        ("second", whole(|row| scrambled(row + 500, 30))),
        ("time", noise()),
        ("stage", whole(|row| 5 + row / 40)),
        ("host", text(|row| format!("10.0.0.{}", scrambled(row, 3)))),
    ];
    let reading = read(&cells, &Request::for_fit()).unwrap();
    assert_eq!((reading.time_columns().len(), reading.rest().len()), (0, cells.len()));
}

#[test]
fn a_rising_column_is_modelled_if_it_is_asked_for_or_if_nothing_else_is_left() {
    let wear = || ("wear", numbers(|row| (row as f64).sqrt()));
    let (beside_x, beside_date) = ([wear(), ("x", noise())], [("day", text(day)), wear()]);
    assert_eq!(read(&beside_x, &Request::for_fit()).unwrap().rest(), [1]);
    assert_eq!(read(&beside_date, &Request::for_fit()).unwrap().rest(), [1]);
    assert_eq!(read(&[("time", whole(backwards))], &Request::for_fit()).unwrap().rest(), [0]);
    let asked = Request { columns: vec![Some("wear".into())], ..Request::for_fit() };
    assert!(read(&beside_x, &asked).unwrap().time_columns().is_empty());
}

#[test]
fn times_out_of_order_are_refused_in_each_front_ends_words_and_sorted_on_request() {
    let at = |row: usize| if row / 2 == 20 { row ^ 1 } else { row };
    let cells = [("day", text(|row| day(at(row)))), ("x", noise())];
    assert_refused(read(&cells, &Request::for_fit()), &["row 42", "2021-02-13", "--sort", "--file-order"]);
    let in_python = Reading::new(table(&cells, FrontEnd::Python), &Request::for_fit());
    assert_refused(in_python, &["row 41", "order=\"time\"", "order=\"rows\""]);

    let ordered = |order| crate::order(&read(&cells, &fit_with(|told| told.order = Some(order))).unwrap());
    assert_eq!(ordered(RowOrder::Time), Vec::from_iter((0..ROWS).map(at)));
    assert_eq!(ordered(RowOrder::Rows), Vec::from_iter(0..ROWS));
    assert_eq!(ordered(RowOrder::Reversed), Vec::from_iter((0..ROWS).rev()));
}

#[test]
fn an_unclear_direction_is_refused() {
    let (x, counter) = (|| ("x", noise()), || ("no", whole(|row| row)));
    let countdown = || ("remaining", whole(backwards));
    let falling_dates = || ("day", text(|row| day(backwards(row))));
    assert_refused(
        read(&[countdown(), x()], &Request::for_fit()),
        &["\"remaining\"", "countdown", "--time remaining"],
    );
    assert_refused(
        read(&[counter(), falling_dates(), x()], &Request::for_fit()),
        &["\"no\"", "\"day\"", "opposite"],
    );
    let foreign = ("day", text(|row| format!("2021年{}月{}日", 1 + row / 28, 1 + row % 28)));
    assert_refused(
        read(&[foreign, x()], &Request::for_fit()),
        &["2021年1月1日", "--time-format", "--file-order"],
    );

    let cells = [counter(), falling_dates(), x()];
    let first_row = |time| read(&cells, &fit_with(|told| told.time = strings(&[time]))).unwrap().input_row(0);
    assert_eq!((first_row("no"), first_row("day")), (0, ROWS - 1));
    let cells = [("day", text(day)), countdown(), x()];
    assert_eq!(read(&cells, &Request::for_fit()).unwrap().rest(), [2]);
}

#[test]
fn a_remembered_order_gives_way_to_a_later_tables_own_time() {
    let mut request = Request { columns: vec![Some("x".into())], ..Request::default() };
    request.remembered.order = Some(RowOrder::Reversed);
    assert!(read(&[("x", noise())], &request).unwrap().is_reordered());
    assert!(!read(&[("day", text(day)), ("x", noise())], &request).unwrap().is_reordered());

    request.remembered.order = Some(RowOrder::Rows);
    let cells = [("day", text(|row| day(backwards(row)))), ("x", noise())];
    let reading = read(&cells, &request).unwrap();
    assert!(!reading.is_reordered() && reading.notes()[0].is_warning);
}

#[test]
fn a_remembered_time_that_repeats_is_refined_by_a_later_tables_parts() {
    let mut request = Request { columns: vec![Some("x".into())], ..Request::default() };
    request.remembered.time = strings(&["year"]);
    let cells =
        [("year", whole(|row| 1990 + row / 12)), ("month", whole(|row| 1 + row % 12)), ("x", noise())];
    let reading = read(&cells, &request).unwrap();
    assert_eq!(reading.time_label(|column| reading.table().columns()[column].spelled(13)), "1991-02");
}

#[test]
fn iso_text_is_parsed_and_near_misses_are_not() {
    let seconds = |text| parse_iso(text).map(|(microseconds, kind)| (microseconds as f64 / 1e6, kind));
    for (text, expected) in [
        ("1970-01-02", 86_400.0),
        ("1970-02", 31.0 * 86_400.0),
        ("1970Q2", 90.0 * 86_400.0),
        ("1970-01-01T00:00:01.5Z", 1.5),
        ("1970-01-01 02:00:00+01:00[Europe/Berlin]", 3600.0),
        ("1969-12-31 23:59", -60.0),
    ] {
        assert_eq!(seconds(text), Some((expected, TimeKind::Date)), "{text}");
    }
    for text in
        ["", "1970", "1970-13", "1970-02-30", "25:00", "1234-5678", "12é-01", "1é2-01", "éé-Q1", "19700101"]
    {
        assert_eq!(seconds(text), None, "{text}");
    }
}
