//! Groups, panels and weights.

use rapidhmm_table::{Purpose, Request};

use crate::*;

fn grouped_by(groups: &[&str]) -> Request {
    fit_with(|told| told.groups = Some(strings(groups)))
}

#[test]
fn groups_come_in_the_order_of_their_first_rows_and_each_has_its_own_direction() {
    let step = |row: usize| if row % 3 == 1 { 39 - row / 3 } else { row / 3 };
    let cells =
        [("id", text(|row| ["z", "a", "m"][row % 3])), ("day", text(|row| day(step(row)))), ("x", noise())];
    let reading = read(&cells, &grouped_by(&["id"])).unwrap();
    let rows = |first| (first..ROWS).step_by(3);
    assert_eq!(order(&reading), Vec::from_iter(rows(0).chain(rows(1).rev()).chain(rows(2))));
    assert_eq!(reading.sequence_name(1).as_deref(), Some("a"));
    let positions = reading.positions().unwrap();
    assert!((0..ROWS).all(|row| reading.input_row(positions.get(row)) == row));
}

#[test]
fn several_group_columns_are_remembered_and_names_that_look_alike_are_one() {
    let site = text(|row| ["é", "b", "e\u{301}", "b"][row % 4]);
    let cells = [("Site", site), ("season", whole(|row| row / 60)), ("x", noise())];
    let fitted = read(&cells, &grouped_by(&["site", "season"])).unwrap();
    assert_eq!(Vec::from_iter(fitted.sequences().iter().map(|rows| rows.len())), [30; 4]);
    assert_eq!(fitted.schema().groups, Some(strings(&["Site", "season"])));

    let later = Request {
        remembered: fitted.schema().clone(),
        columns: vec![Some("x".into())],
        ..Request::default()
    };
    assert_eq!(order(&read(&cells, &later).unwrap()), order(&fitted));
    let alone = read(&cells[2..], &later).unwrap();
    assert!(alone.sequences().count() == 1 && alone.notes()[0].text.contains("one sequence"));
}

#[test]
fn a_row_without_a_group_is_refused() {
    for id in
        [numbers(|row| if row == 7 { f64::NAN } else { 1.0 }), text(|row| if row == 7 { "" } else { "a" })]
    {
        assert_refused(
            read(&[("id", id), ("x", noise())], &grouped_by(&["id"])),
            &["row 8", "\"id\"", "missing"],
        );
    }
}

#[test]
fn a_panel_is_refused_until_its_groups_are_named() {
    let store = |row: usize| (row + scrambled(row / 4, 4)) % 4;
    let cells = [("day", text(|row| day(row / 4))), ("store", text(store)), ("x", noise())];
    assert_refused(read(&cells, &Request::for_fit()), &["--group store", "--one-sequence"]);
    assert_eq!(read(&cells, &grouped_by(&["store"])).unwrap().sequences().count(), 4);
    assert_eq!(read(&cells, &grouped_by(&[])).unwrap().sequences().count(), 1);

    let waves = [("id", whole(|row| 1 + row / 6)), ("time", whole(|row| 1 + row % 6)), ("x", noise())];
    assert_refused(read(&waves, &Request::for_fit()), &["--group id"]);
    let mixed = [("user_id", whole(|row| scrambled(row, 5))), ("x", noise())];
    assert_refused(read(&mixed, &Request::for_fit()), &["--group user_id"]);
}

#[test]
fn counts_that_seldom_repeat_by_chance_make_no_panel() {
    for limit in [3, 30, 300, 3000] {
        let cells = [("day", text(|row| day(row / 4))), ("count", whole(|row| scrambled(row, limit)))];
        assert_eq!(read(&cells, &Request::for_fit()).unwrap().rest(), [1]);
    }
}

#[test]
fn a_sequence_has_one_weight() {
    let mut request = grouped_by(&["id"]);
    request.told.weights = Some("w".into());
    let cells = |weight| [("id", whole(|row| row % 2)), ("w", numbers(weight)), ("x", noise())];
    let sound = cells((|row| 0.5 + (row % 2) as f64) as fn(usize) -> f64);
    let reading = read(&sound, &request).unwrap();
    assert_eq!((reading.weights(), reading.rest()), (Some(&[0.5, 1.5][..]), &[2][..]));
    assert_refused(
        read(&cells(|row| if row == 27 { 2.0 } else { 1.0 }), &request),
        &["row 28", "\"w\"", "1 to 2"],
    );
    assert_refused(read(&cells(|_| -1.0), &request), &["-1 is not a weight"]);
    request.weights = Some(vec![1.0; 3]);
    assert_refused(read(&sound, &request), &["each of the 2 sequences"]);
}

#[test]
fn remembered_labels_count_in_a_score_and_not_in_a_decoding() {
    let cells = [("stage", text(|row| ["wake", "", "sleep", "-1"][row % 4])), ("x", noise())];
    let fitted = read(&cells, &fit_with(|told| told.labels = Some("stage".into()))).unwrap();
    assert_eq!(
        (&fitted.schema().states, fitted.labelled_states().unwrap()),
        (&strings(&["sleep", "wake"]), Some(2))
    );
    for (purpose, expected) in [(Purpose::Score, Some(0)), (Purpose::Decode, None)] {
        let later = Request {
            purpose,
            remembered: fitted.schema().clone(),
            columns: vec![None],
            ..Request::default()
        };
        let reading = read(&cells, &later).unwrap();
        assert_eq!((reading.label_column(), reading.requested()), (expected, &[1][..]));
    }
}
