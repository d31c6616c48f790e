use super::*;

fn split(text: &str, delimiter: u8) -> Result<Vec<(u64, String)>, BadQuote> {
    let (mut records, mut cells, mut rows) = (Records::new(text, delimiter, 1), Vec::new(), Vec::new());
    while !records.is_done() {
        let line = records.line;
        records.read(&mut cells)?;
        rows.push((line, cells.iter().map(|cell| format!("<{}>", cell.text())).collect()));
    }
    Ok(rows)
}

#[test]
fn quotes_padding_and_blank_lines_keep_their_line_numbers() {
    let rows = split("a , \"b,\n\"\"c\" ,\n \n5\" nail,é", b',').unwrap();
    assert_eq!(rows, [(1, "<a><b,\n\"c><>".into()), (3, String::new()), (4, "<5\" nail><é>".into())]);
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        cases: 5000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_plain_record_is_split_as_any_other(text in "(([1é \t\",]{0,3}|\"[1, ]\")[, ]([1é \t\"]{0,3})\r?\n){1,4}", delimiter in "[, \t]") {
        let [mut quick, mut general] = [(); 2].map(|()| Records::new(&text, delimiter.as_bytes()[0], 1));
        let (mut grid, mut cells) = (Grid::new(2), Vec::new());
        quick.read_plain(&mut grid, 3);
        for (row, &line) in grid.places.iter().enumerate() {
            assert_eq!((general.line, general.read(&mut cells)), (line, Ok(())));
            assert!(cells == grid.record(row) || (cells.is_empty() && grid.record(row) == [Cell::Empty; 2]));
        }
        let mut rest = Vec::new();
        assert_eq!((quick.read(&mut rest), quick.position), (general.read(&mut cells), general.position));
        assert_eq!(rest, cells);
    }
}

#[test]
fn a_run_of_spaces_is_one_delimiter() {
    assert_eq!(split("  1   \"a b\"  2 \n", b' ').unwrap(), [(1, "<1><a b><2>".into())]);
}

#[test]
fn a_stray_quote_does_not_swallow_rows() {
    assert_eq!(split("1,\"a\n2,b\n", b','), Err(BadQuote::Unclosed));
    assert_eq!(split("1,\"a\n2,\"b\n", b','), Err(BadQuote::TextAfterClosing));
}

#[test]
fn a_quote_may_be_a_word_of_a_tab_separated_file() {
    let rows = split("\"\tP\n\"no\tA\nway\"\tB\n\"a\" b\t\"\n\"x\ty\"\t\"1\n2\"\n", b'\t').unwrap();
    let rows: Vec<_> = rows.into_iter().map(|row| row.1).collect();
    assert_eq!(rows, ["<\"><P>", "<\"no><A>", "<way\"><B>", "<\"a\" b><\">", "<x\ty><1\n2>"]);
}
